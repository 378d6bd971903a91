"""What runs, promotions and deletions do to alerts, on a live service."""

import time

import pytest
from standardwebhooks import Webhook

from tests.api.syncs.firm import faults, leads_table, pulled, table_sync
from tests.api.syncs.leads import new_sync, open_leads, prospects, run, stage_model, start
from tests.support.api import ok, refused, train
from tests.support.needs import eventually

OUTCOME = {"positive": ["won"], "negative": ["lost"], "features": ["size", "source"]}


def states(api, model):
    """Oldest first: each alert's code, and whether it is open."""
    items = ok(api.get("/v1/alerts", params={"model": model}))["items"]
    return [(each["code"], each["closed_at"] is None) for each in reversed(items)]


@pytest.fixture
def firm(service, warehouse):
    api = service.client
    warehouse.load("leads", leads_table(prospects(400) + open_leads(200)))
    connection = warehouse.connect(api)
    dataset = pulled(api, connection, table="leads")
    model = train(api, dataset, "stage", fit="plain", **OUTCOME)["name"]
    return api, dataset, model, table_sync(api, connection, model)


def test_each_opens_once_and_closes_once_and_is_sent(service, firm, warehouse, receiver):
    api, dataset, model, sync = firm
    target = ok(api.post("/v1/alert-targets", json={"url": f"{receiver.url}/T0KEN"}), 201)
    address = f"/v1/alert-targets/{target['id']}"
    run(api, sync)
    warehouse.execute("ALTER TABLE leads RENAME TO gone")
    assert start(api, sync, dry_run=True).is_error and states(api, model) == []
    assert start(api, sync).is_error and start(api, sync).is_error
    assert states(api, model) == [("run_failed", True)]
    assert 'leadlift_alerts_open{code="run_failed"} 0.0' not in api.get("/metrics").text
    warehouse.execute("ALTER TABLE gone RENAME TO leads")
    run(api, sync)
    warehouse.execute("UPDATE leads SET source = 'ann@example.com'")
    assert faults(api, sync) == faults(api, sync)
    assert states(api, model) == [("run_failed", False), ("feed_stopped", True)]
    assert api.delete(f"/v1/syncs/{sync['id']}").is_success

    train(api, dataset, "stage", name=model, fit="plain", **OUTCOME)
    for _ in range(2):
        ok(api.put(f"/v1/models/{model}/live", json={"version": 2}))
    assert states(api, model)[1:] == [("feed_stopped", False), ("version_promoted", True)]
    assert api.delete(f"/v1/models/{model}").is_success
    assert states(api, model)[2:] == [("version_promoted", False)]

    def sent():
        ours = [each for each in receiver.received if model.encode() in each.body]
        return [Webhook(target["secret"]).verify(each.body, each.headers) for each in ours]

    eventually(lambda: len(sent()) == 5, 30)
    assert all(model in each["text"] and "ann@" not in str(each) for each in sent())
    assert ok(api.post(f"{address}/test"))["status"] == "delivered"
    listing = api.get("/v1/alert-targets")
    assert ok(listing)["items"][0]["last_delivery"]["status"] == "delivered"
    stored = b"".join(each.read_bytes() for each in service.installation.data_dir.glob("*.db*"))
    for secret in ("T0KEN", target["secret"]):
        assert secret not in listing.text + service.log and secret.encode() not in stored
    assert api.delete(address).status_code == 204
    refused(api.get(address), 404, "alert_target_not_found")


def test_drift_goes_by_new_leads_and_not_by_those_that_change(api, salesforce):
    model = stage_model(api, fit="plain")
    sync = new_sync(api, salesforce, model)
    salesforce.load(open_leads(100))
    run(api, sync)
    for seed in (2, 3):
        salesforce.load([lead | {"size": None} for lead in open_leads(100, seed)], at=time.time())
        run(api, sync)
    assert states(api, model) == [("driver_drifted", True)]
    # This run also reads the blank ones again, since their scores were just written.
    salesforce.load(open_leads(300, 4), at=time.time())
    assert {each["status"] for each in run(api, sync)["drift"]} == {"stable"}
    assert states(api, model) == [("driver_drifted", False)]
