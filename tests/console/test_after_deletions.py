"""Whatever has been deleted, every link leads somewhere and no page shows an id."""

import html
import re
from collections import deque

from app.console.addresses import DRAFT, with_query
from app.demo import synthetic
from tests.console.test_sessions import csrf_in, signed_in
from tests.support.api import finished, ok, train, upload
from tests.support.pages import Report

RAW_ID = re.compile(r"\b[a-z]+_[0-9a-f]{20}\b")
ECONOMICS = {"contribution": 2000, "contact_cost": 300}


def crawl(browser):
    """The text of every page that can be reached from the home page, by its address."""
    pages, seen, waiting = {}, {"/"}, deque([("/", None)])
    while waiting:
        address, origin = waiting.popleft()
        answer = browser.get(address, follow_redirects=True)
        assert answer.status_code == 200, f"{origin} links to {address}"
        if not answer.headers["content-type"].startswith("text/html"):
            continue
        title = re.search(r"<title>(.*?)</title>", answer.text, re.S)[1]
        pages[address] = f"{title} {Report(answer).text}"
        for link in re.findall(r'<a [^>]*href="(/console/[^"#]*)', answer.text):
            link = with_query(html.unescape(link), next=None, **{DRAFT: None})
            # A file's questions all lead to one form.
            if (key := with_query(link, question=None)) not in seen:
                seen.add(key)
                waiting.append((link, address))
    return pages


def test_no_link_leads_to_what_was_deleted_and_no_page_shows_an_id(install):
    server = install().serve()
    client = server.client

    def made(kind, **body):
        return ok(client.post(f"/v1/{kind}", json=body), 201)

    def failed(kind, **body):
        started = client.post(f"/v1/{kind}", params={"wait": 0}, json=body)
        assert finished(client, started.headers["Location"])["status"] == "failed"

    def stored(frame, name):
        return upload(client, frame.write_csv(), name)["id"]

    past = synthetic.prospects().head(800).drop("created")
    fields, outcomes = (
        stored(past.drop("won"), "Past.csv"),
        stored(past["lead_id", "won"], "Won.csv"),
    )
    joins = [{"dataset_id": outcomes, "key": "lead_id"}]
    combined = made("datasets/combine", dataset_id=fields, id_column="lead_id", joins=joins)["id"]
    plain = {"fit": "plain", "features": ["source", "site_visits"], "id_column": "lead_id"}
    train(client, combined, "won", name="Kept", new_dataset_id=fields, **plain)
    train(client, combined, "won", name="Gone", **plain)
    leads, later = stored(synthetic.leads(), "New.csv"), stored(synthetic.outcomes(), "Later.csv")
    request = {"dataset_id": leads, "economics": ECONOMICS}
    measured = made("campaigns", model="Gone", holdout_fraction=0.2, **request)["id"]
    results = made(f"campaigns/{measured}/results", dataset_id=later)["dataset_id"]
    spare = stored(synthetic.leads().head(300), "Spare.csv")
    made("campaigns", model="Kept", **request | {"dataset_id": spare})
    unclear = stored(synthetic.leads().rename({"opted_out": "Consent lapsed"}), "Unclear.csv")
    failed("campaigns", model="Gone", dataset_id=unclear, economics=ECONOMICS)
    failed("models", name="Failed", dataset_id=spare, target="source")

    customers = stored(synthetic.customers(600).drop("tenure_months"), "Customers.csv")
    terms = {"dataset_id": customers, "value_column": "monthly_revenue", "churn_window": 12}
    terms |= {"period": "month", "horizon": 12}
    for name in ("Leavers", "Old leavers"):
        train(client, customers, "churned", name=name, fit="plain", features=["plan"])
    made("valuations", model="Old leavers", **terms)
    valuation = made("valuations", model="Leavers", **terms)["id"]
    offer = {"valuation_id": valuation, "save_rate": 0.3, "offer_cost": 9, "contact_cost": 1}
    made("campaigns", retention=offer)

    files = (f"datasets/{each}" for each in (fields, results, spare))
    for place in (*files, "models/Gone", "models/Old leavers", f"valuations/{valuation}"):
        assert client.delete(f"/v1/{place}").status_code == 204

    browser = signed_in(server, "admin")
    pages = crawl(browser)
    assert {f"/console/campaigns/{measured}", f"/console/files/{combined}/rebuild"} <= set(pages)
    assert "Needs attention" in pages["/"] and "Training Failed" in pages["/"]
    assert {place: found[0] for place in pages if (found := RAW_ID.search(pages[place]))} == {}

    # A bookmark, or a second tab, can still ask for what is gone.
    form = {"csrf": csrf_in(browser.get("/"))}
    for answer in (
        browser.get(f"/console/files/{spare}"),
        browser.get(f"/console/valuations/{valuation}"),
        browser.post(f"/console/files/{spare}/delete", data=form, follow_redirects=True),
    ):
        assert answer.status_code == 404
        assert not RAW_ID.search(re.sub("<[^>]*>", "", answer.text))
