"""/docs in Chromium. It is here for the stand-ins, which its CRM calls need."""

import json
from contextlib import closing

import pytest
from playwright.sync_api import expect

from app.demo import synthetic
from tests.support.api import ok
from tests.support.servers import Installation

# These destroy something, so the user has to say what. Only HubSpot can sign the last two.
LEFT_EMPTY = {"cancel_job", "receive_hubspot_events", "run_hubspot_action"}
AUTHORIZE = ".auth-wrapper button.authorize"
PATH_BOX = "tr[data-param-in=path] input"
STANDARD_FIELDS = {
    "hubspot": {"numemployees": 10, "lifecyclestage": "lead"},
    "salesforce": {"NumberOfEmployees": 10, "Status": "Open"},
}


@pytest.fixture(scope="module")
def site(tmp_path_factory, stand_ins, receiver):
    origins = ",".join(crm.url for crm in stand_ins.values())
    folder = tmp_path_factory.mktemp("docs")
    settings = {"crm_origins": origins, "alert_origins": receiver.url, "NO_PROXY": "127.0.0.1"}
    with closing(Installation(folder, **settings)) as installation:
        yield installation.serve("--demo")


@pytest.fixture
def docs(tab, site):
    page = DocsPage(tab, site)
    yield page
    inside = (f"{site.url}/", "data:", "blob:")
    assert [address for address in tab.requested if not address.startswith(inside)] == []
    assert tab.errors == []


class DocsPage:
    def __init__(self, tab, site):
        self.tab = tab
        tab.goto(f"{site.url}/docs")
        tab.locator(AUTHORIZE).click()
        tab.locator(".modal-ux input").fill(f"Bearer {site.installation.key}")
        tab.locator(".modal-ux button.authorize").click()
        tab.locator(".modal-ux button.btn-done").click()
        paths = ok(site.client.get("/openapi.json"))["paths"].values()
        self.calls = [call | {"method": verb} for path in paths for verb, call in path.items()]

    def show_only(self, tag):
        """Every click redraws all the calls in sight."""
        self.tab.locator(".opblock-tag").evaluate_all(
            """(headings, tag) => headings
                .filter(({dataset}) => (dataset.tag == tag) != (dataset.isOpen == "true"))
                .forEach(heading => heading.click())""",
            tag,
        )

    def toggle(self, operation):
        block = self.tab.locator(f".opblock[id$='-{operation}']")
        block.locator(".opblock-summary-control").dispatch_event("click")
        return block

    def open(self, operation):
        block = self.toggle(operation)
        # The button is there a moment before the rest of the call.
        block.locator(".responses-wrapper").wait_for()
        return block

    def execute(self, block):
        with self.tab.expect_response("**") as answered:
            block.locator("button.execute").dispatch_event("click")
        assert answered.value.ok, (answered.value.url, answered.value.text())
        return answered.value

    def click_through(self, calls, crm=None, receiver=None):
        """In the page's order. It types only what no example can know: a file, a key or a URL."""
        for call in calls:
            self.show_only(*call["tags"])
            operation, examples = call["operationId"], named_examples(call)
            block = self.open(operation)
            if call["method"] in ("delete", "patch") or operation in LEFT_EMPTY:
                expect(block.locator(PATH_BOX)).to_have_value("")
                self.toggle(operation)
                continue
            if "multipart/form-data" in call.get("requestBody", {}).get("content", {}):
                leads = synthetic.leads().head(50).write_csv().encode()
                file = {"name": "leads.csv", "mimeType": "text/csv", "buffer": leads}
                block.locator("input[type=file]").set_input_files(file)
            if operation == "create_alert_target":
                block.locator("textarea").fill(json.dumps({"url": receiver.url}))
            if "HubSpot" in examples:
                examples = {n: e for n, e in examples.items() if n.lower() == crm.account()["crm"]}
            for name, example in examples.items():
                block.locator(
                    ".opblock-section-request-body .examples-select select"
                ).select_option(name)
                expect(block.locator("textarea")).to_have_value(json.dumps(example, indent=2))
                if "crm" in example:
                    example = {field: crm.account()[field] for field in [*example, "url"]}
                    block.locator("textarea").fill(json.dumps(example))
                response = self.execute(block)
                assert response.request.post_data_json == example
                assert response.status != 202 and response.json().get("ok", True), response.text()
            if not examples:
                self.execute(block)
            self.toggle(operation)


def named_examples(call):
    body = call.get("requestBody", {}).get("content", {}).get("application/json", {})
    return {name: each["value"] for name, each in body.get("examples", {}).items()}


def test_every_example_runs_against_the_demo(docs, receiver):
    docs.click_through((call for call in docs.calls if call["tags"] != ["CRM"]), receiver=receiver)


def test_the_crm_examples_lead_from_a_connection_to_scores_in_the_crm(docs, crm):
    leads = synthetic.leads().head(5).drop("lead_id", "created").to_dicts()
    ids = crm.load([lead | STANDARD_FIELDS[crm.account()["crm"]] for lead in leads])
    docs.show_only("CRM")
    for looked_at in ("get_connection", "create_sync"):
        docs.open(looked_at)
        docs.toggle(looked_at)
    docs.click_through((call for call in docs.calls if call["tags"] == ["CRM"]), crm)
    assert all(0 < crm.score(lead_id) < 1 for lead_id in ids)


def test_the_page_guides_from_the_key_to_a_report(docs, tab, site, hubspot):
    """In one visit, since each takes seconds to load."""
    console = tab.get_by_role("link", name="the console").evaluate("link => link.href")
    assert console == f"{site.url}/"
    tab.reload()

    for operation in ("get_campaign", "report_on_campaign"):
        docs.execute(block := docs.open(operation))
        with tab.expect_popup() as opened:
            block.get_by_role("link", name="Open the report").click()
        expect(opened.value).to_have_title("Calls to the new leads (synthetic) · Leadlift")
    verdict = ok(site.client.get("/v1/campaigns/demo-campaign"))["verdict"]
    expect(tab.locator(".gist").first).to_contain_text(verdict)

    # A listed connection may be in real use, so the example must not replace its credentials.
    connection = ok(site.client.post("/v1/connections", json=hubspot.account()), 201)
    reading, replacing = (
        docs.open(operation).locator(PATH_BOX)
        for operation in ("get_connection", "replace_connection")
    )
    docs.execute(docs.open("list_connections"))
    expect(reading).to_have_value(connection["id"])
    expect(replacing).to_have_value("")

    (block := docs.open("get_model")).locator(PATH_BOX).fill("<i>mine")
    block.locator("button.execute").click()
    expect(block.locator(".gist")).to_contain_text("There is no model '<i>mine'")
    assert "404" in tab.errors.pop()

    assert tab.evaluate("[localStorage.length, sessionStorage.length]") == [0, 1]
    tab.locator(AUTHORIZE).click()
    tab.locator(".modal-ux").get_by_text("Logout").click()
    assert tab.evaluate("sessionStorage.length") == 0
