"""Every form keeps its answers. The forms are found among the console's own routes."""

import json
import re
from contextlib import ExitStack, closing
from urllib.parse import urlencode

import polars as pl
import pytest
from fastapi.routing import iter_route_contexts
from playwright.sync_api import expect

from app.console.site import create_console
from app.console.visit import COOKIE
from tests.api.syncs.leads import new_sync, stage_model
from tests.api.syncs.stand_ins.hubspot import HubSpotStandIn
from tests.support.api import finished, ok, unique_name, upload
from tests.support.console import Person, as_file, watched_tab
from tests.support.leads import leads_csv

ROUTES = list(iter_route_contexts(create_console(None).routes))
FORMS = sorted(x.path for x in ROUTES if x.methods >= {"GET", "POST"} and "sign-in" not in x.path)
OVERVIEWS = sorted(
    x.path for x in ROUTES if x.methods == {"GET"} and re.fullmatch(r"/(console/\w+)?", x.path)
)
# What stands for each parameter of a form's path. A form with a new one fails until it is here.
SAMPLES = {
    "model": "demo",
    "name": "demo-versions",
    "dataset_id": "demo-prospects",
    "campaign_id": "demo-campaign",
    "valuation_id": "demo-valuation",
}
MODELS_BY_FORM = {"valuation": "demo-churn", "forecast": "demo-deals"}
# A day that was true of the old file says nothing about the new one.
LAPSE_WITH_THEIR_FILE = {"The file is complete from"}
SECRET = "kept-by-no-browser"

# Gives an answer that is not the default in each field that has had none, as a person's hand would.
FILL_IN = """({secret, withChoices}) => {
  const form = document.getElementById("form"), done = (window.filledIn ??= new Set());
  const tell = (control, what) => control.dispatchEvent(new Event(what, {bubbles: true}));
  let choice = null;
  for (const field of form.querySelectorAll(".field")) {
    const controls = [...field.querySelectorAll("select, textarea, input:not([type=hidden])")];
    const [first] = controls;
    if (!first || first.type === "file" || done.has(field.id)) continue;
    const leadsOn = first.matches("select, [type=radio], [type=date]");
    if (leadsOn && !withChoices) continue;
    done.add(field.id);
    if (first.type === "checkbox") controls.at(-1).checked = !controls.at(-1).checked;
    else if (first.type === "radio") (controls.find((x) => !x.checked) ?? first).checked = true;
    else if (first.type === "date") first.value = "2025-03-04";
    else if (!first.options) first.value = "private" in field.dataset ? secret : String(done.size);
    else if (!first.value) first.selectedIndex = Math.min(1, first.options.length - 1);
    tell(first, "input");
    if (leadsOn) choice = first;
  }
  if (choice) tell(choice, "change");
}"""
ANSWERS = """() => [...document.querySelectorAll("#form .field:not([data-private])")].map(
  (field) => [
    field.querySelector("bdi").textContent,
    [...field.querySelectorAll(":checked, textarea, [type=text], [type=date]")].map((x) => x.value),
  ])"""


@pytest.fixture(scope="module")
def server(demo_server):
    """The demo, through a second process that may reach a CRM. What the tests add is deleted."""

    def listed(kind):
        return {x["id"] for x in ok(demo_server.client.get(f"/v1/{kind}?limit=1000"))["items"]}

    with ExitStack() as stack:
        crm = stack.enter_context(HubSpotStandIn())
        crm.reset()
        before = {kind: listed(kind) for kind in ("syncs", "connections", "datasets")}
        found = demo_server.installation.serve(
            "--no-worker", crm_origins=crm.url, NO_PROXY="127.0.0.1"
        )
        stack.callback(found.kill)
        client, model = found.client, stage_model(found.client, fit="plain")
        sync = new_sync(client, crm, model)
        recipe = {"dataset_id": "demo-deals", "id_column": "deal_id", "joins": [joined(client)]}
        combined = client.post("/v1/datasets/combine", json=recipe)
        found.combined = finished(client, f"/v1/datasets/{ok(combined)['id']}")["id"]
        found.samples = SAMPLES | {"sync_id": sync["id"], "connection_id": sync["connection_id"]}
        yield found
        for kind, kept in before.items():
            for each in listed(kind) - kept:
                client.delete(f"/v1/{kind}/{each}")
        client.delete(f"/v1/models/{model}")


def joined(client):
    teams = rows_of(client, "demo-deals").select("team").unique().with_row_index("floor")
    return {"dataset_id": upload(client, teams.write_csv(), "teams.csv")["id"], "key": "team"}


def rows_of(client, dataset_id):
    return pl.read_csv(client.get(f"/v1/datasets/{dataset_id}/file").content, infer_schema=False)


@pytest.fixture(scope="module")
def person(browser, server):
    with closing(browser.new_context()) as context:
        yield Person(watched_tab(context), server).sign_in()


def address_of(form, server):
    kind, job = form.split("/")[2].removesuffix("s"), form.rpartition("/")[2]
    samples = server.samples | {"model": MODELS_BY_FORM.get(job, "demo")}
    samples["decision_id"] = f"demo-{kind}"
    return form.format(**samples | ({"dataset_id": server.combined} if job == "rebuild" else {}))


def answers(person):
    person.waits_for_the_form()
    return person.tab.evaluate(ANSWERS)


def stored_in(tab):
    return tab.evaluate("JSON.stringify([sessionStorage, localStorage, history.state])")


def newest_file(client):
    return ok(client.get("/v1/datasets?limit=1"))["items"][0]["id"]


@pytest.mark.parametrize("form", FORMS)
def test_a_form_outlasts_back_reload_and_an_upload_and_a_new_visit_starts_afresh(person, form):
    tab, client, address = person.tab, person.server.client, address_of(form, person.server)
    assert person.go(address).status == 200
    at_first = answers(person)
    for with_choices in (True, True, False):
        tab.evaluate(FILL_IN, {"secret": SECRET, "withChoices": with_choices})
        filled = answers(person)
    assert tab.evaluate("window.filledIn.size") or not at_first
    assert SECRET not in stored_in(tab) and tab.evaluate("localStorage.length") == 0

    person.go(address)
    assert answers(person) == at_first
    tab.go_back()
    assert answers(person) == filled
    tab.reload()
    assert answers(person) == filled
    tab.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    person.inspects_at_both_widths()

    files = {json.dumps(x["id"]) for x in ok(client.get("/v1/datasets?limit=1000"))["items"]}
    chosen = next((x for _, values in filled for x in values if x in files), None)
    link = person.main.locator("a[href*='/console/upload?next=']")
    if link.count():
        link.first.click()
    else:
        here = tab.url.removeprefix(person.server.url)
        person.go(f"/console/upload?{urlencode({'next': here})}")
    newer = rows_of(client, json.loads(chosen)) if chosen else "colour,size\nred,1\nblue,2\n"
    with tab.expect_navigation():
        person.upload(as_file("newer.csv", newer))
    person.sees("'newer.csv' is uploaded")
    new = json.dumps(added := newest_file(client))
    assert answers(person) == [
        [label, [""] if label in LAPSE_WITH_THEIR_FILE else [new if x == chosen else x for x in xs]]
        for label, xs in filled
    ]
    client.delete(f"/v1/datasets/{added}")

    sent = {"csrf": tab.locator("#form [name=csrf]").input_value(), "refresh": "yes"}
    as_a_browser = {"headers": {"Accept": "text/html"}, "max_redirects": 0}
    assert tab.request.post(tab.url, form=sent, **as_a_browser).status == 303


def test_every_overview_is_accessible_at_both_widths(person):
    assert len(OVERVIEWS) > 8
    for address in (*OVERVIEWS, "/console/models/demo/track-record"):
        assert person.go(address).status == 200
        person.inspects_at_both_widths()
        cards = person.main.locator("a.card").all_inner_texts()
        assert len(set(cards)) == len(cards)
    expect(person.main.locator("figure > svg")).to_contain_text(
        re.compile(r"[A-Z][a-z]{2}\s+20\d\d")
    )


def test_a_form_follows_an_answer_that_takes_its_file_away(person):
    name = unique_name()
    person.go("/console/import")
    person.type("Its name here", name)
    person.tick("It is", "Coefficients from another tool")
    person.type("Coefficients", "Intercept -1\nvisits 0.2")
    with person.tab.expect_navigation():
        person.click("Import")
    assert person.server.client.delete(f"/v1/models/{name}").is_success


def test_the_column_that_was_unticked_is_still_the_one_after_back(person):
    person.go("/console/files/demo-prospects/train?question=buy")
    person.tick("Which column says who bought?", "won")
    person.sees("Values that mean yes")
    person.tick("Would you know this", "site_visits", False)
    person.click("See the file")
    person.sees("Its columns")
    person.tab.go_back()
    person.sees("What you had entered is back")
    group = person.main.get_by_role("group", name="Would you know this")
    expect(group.locator("input:not(:checked)")).to_have_value('"site_visits"')
    person.click("Start afresh")
    expect(person.box("Would you know this", "site_visits")).to_be_checked()


def test_answers_about_the_old_file_lapse_only_where_the_new_one_lacks_them(person):
    outcomes = rows_of(person.server.client, "demo-outcomes")
    person.go("/console/campaigns/demo-campaign/results")
    person.click("Upload the outcomes")
    person.upload(as_file("first.csv", outcomes.with_columns(key="lead_id", bought="won")))
    person.choose("Id", "key")
    person.choose("Outcome", "bought")
    person.click("Upload the outcomes")
    person.upload(as_file("second.csv", outcomes.with_columns(key="lead_id")))
    person.sees("'second.csv' is uploaded, and chosen")
    expect(person.field("Id")).to_have_value('"key"')
    expect(person.field("Outcome")).to_have_value('"won"')


def test_a_new_file_that_does_not_fit_never_leaves_the_old_one_chosen(person):
    person.go("/console/models/demo-churn/valuation")
    person.type("Periods to look ahead", 7)
    person.click("Upload another file")
    person.upload(as_file("unrelated.csv", leads_csv()))
    person.sees("does not seem to have the columns")
    expect(person.field("Customers")).to_have_value(json.dumps(newest_file(person.server.client)))
    expect(person.field("Periods to look ahead")).to_have_value("7")


def test_a_key_is_made_once_and_shown_once(person):
    tab, name = person.tab, unique_name("Finance")
    for leave in (tab.reload, lambda: (person.go("/"), tab.go_back())):
        person.go("/console/keys")
        person.type("Who will use it", name)
        person.click("Make a key")
        key = person.field(f"The key for {name}").input_value()
        leave()
        expect(person.field("Who will use it")).to_have_value("")
        assert key not in tab.content() + tab.url + stored_in(tab) + person.server.log
    keys = ok(person.server.client.get("/v1/keys"))["items"]
    assert [each["name"] for each in keys].count(name) == 2


def test_a_score_comes_back_unsent_and_its_lead_is_in_no_address_log_or_database(person):
    tab, private = person.tab, "4321987"
    person.go("/console/models/demo/score")
    person.type("employees", private)
    person.click("Score")
    person.sees("Chance of a win")
    posts = []
    tab.on("request", note := lambda request: posts.append(request.method == "POST"))
    person.click("Back to the model")
    person.sees("What drives the score")
    for come_back in (tab.go_back, tab.reload):
        come_back()
        person.sees("Chance of a win")
        expect(person.field("employees")).to_have_value(private)
    tab.remove_listener("request", note)
    assert not any(posts)
    assert private not in "".join(tab.requested) + person.server.log
    stored = person.server.installation.data_dir.glob("*.db*")
    assert {private.encode() in each.read_bytes() for each in stored} == {False}

    with closing(tab.context.browser.new_context()) as context:
        colleague = Person(context.new_page(), person.server).sign_in()
        colleague.tab.goto(tab.url)
        expect(colleague.field("employees")).to_have_value("")


def test_an_ended_session_leads_back_to_the_filled_form_and_signing_out_forgets_it(person):
    person.go("/console/models/demo/share")
    person.type("Value of a win", "2,000")
    person.type("Cost of a contact", "300")
    person.tab.context.clear_cookies(name=COOKIE)
    person.click("Work it out")
    person.sees("Your session had ended")
    person.type("API key", person.server.installation.key)
    person.click("Sign in")
    person.sees("What you had entered is back")
    person.click("Work it out")
    person.sees("What the profit rests on")
    link = person.main.get_by_role("link", name="Link to share").get_attribute("href")
    assert "What the profit rests on" in person.server.client_with(None).get(link).text

    person.tab.get_by_role("button", name="Sign out").click()
    person.sees("API key")
    assert person.tab.evaluate("sessionStorage.length") == 0
    person.sign_in()


def test_a_refusal_is_gone_after_a_later_success(person):
    alert = person.main.get_by_role("alert")
    person.go("/console/models/demo/sql")
    person.type("Table", "a.b.c.d.e")
    person.click("Write the query")
    expect(alert).to_be_visible()
    person.type("Table", "leads")
    person.click("Write the query")
    person.sees("The query")
    expect(alert).to_have_count(0)
    person.tab.go_back()
    expect(person.field("Table")).to_be_visible()
    expect(alert).to_have_count(0)

    person.go("/console/models/demo/score/file")
    person.field("File").set_input_files(as_file("photo.webp", b"RIFF\0\0\0\0WEBPVP8 \x9d"))
    person.click("Download the scores")
    expect(alert).to_contain_text("is an image")
    leads = rows_of(person.server.client, "demo-leads").head(5)
    person.field("File").set_input_files(as_file("leads.csv", leads))
    assert len(person.download("Download the scores")) == 5
    expect(alert).to_have_count(0)
