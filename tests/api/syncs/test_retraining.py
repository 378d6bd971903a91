"""A new version goes live only if it wins on leads that neither version has seen."""

import time

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

from tests.api.syncs.firm import pulled, table_sync
from tests.api.syncs.leads import (
    api_scores,
    assert_scored,
    connect,
    each_crm_on_one_database,
    new_sync,
    open_leads,
    prospects,
    pull,
    run,
    stage_model,
    start,
)
from tests.support.api import ok, refused, train
from tests.support.changing_markets import priced_orders
from tests.support.markets import days_ago, plain_market
from tests.support.orders import COLUMNS

CODING = {"positive": ["won"], "negative": ["lost"]}


def versions(api, model):
    listed = ok(api.get(f"/v1/models/{model}/versions"))["items"]
    return {version["version"]: version["live"] for version in listed}


def cancellations(api):
    return ok(api.get("/v1/audit", params={"search": "job.cancelled"}))["items"]


@each_crm_on_one_database
def test_a_better_model_is_promoted_and_its_scores_are_written(service, crm):
    api = service.client
    crm.load(prospects(300))
    ids = crm.load(open_leads(20))
    model = stage_model(api, features=["log(size)", "source"])
    later = prospects(1200, seed=2, size_effect=-0.04)
    crm.load(later, at=time.time() + 1)
    sync, datasets = new_sync(api, crm, model), ok(api.get("/v1/datasets"))["items"]
    cancelled_by_other_tests = cancellations(api)
    result = run(api, sync, retrain=True)

    verdict = result["retraining"]
    assert (verdict["promoted"], verdict["version"], result["version"]) == (True, 2, 2)
    assert versions(api, model) == {1: False, 2: True}
    assert_scored(api, crm, f"{model}@2", ids)

    new = ok(api.get(f"/v1/models/{model}"))
    assert "log(size)" in [row["term"] for row in new["coefficients"]]
    # Whether the first 300 do clear harm depends on which leads judge, and so on the CRM's ids.
    assert new["rows_used"] == (1200 if verdict["learnt_since"] else 1500)
    assert new["dataset_deleted"]
    changes = ok(api.get("/v1/audit", params={"search": f"{model}@2"}))["items"]
    assert {each["action"] for each in changes} == {"version.created", "version.promoted"}
    assert {each["key_name"] for each in changes} == {new["created_by"], f"sync {sync['id']}"}
    assert cancellations(api) == cancelled_by_other_tests
    assert ok(api.get("/v1/datasets"))["items"] == datasets
    # Half of the new leads judge, and the champion's loss on them is near that on all.
    assert 0 < verdict["compared_on"] < 660
    chances = [score["probability"] for score in api_scores(api, f"{model}@1", later)]
    loss = log_loss([lead["stage"] == "won" for lead in later], chances)
    assert verdict["live_log_loss"] == pytest.approx(loss, rel=0.2)
    assert verdict["new_log_loss"] < verdict["live_log_loss"]
    assert run(api, sync, retrain=True)["retraining"]["code"] == "too_few_new_outcomes"


def test_a_model_that_is_no_better_leaves_nothing_behind(api, salesforce):
    model = stage_model(api, prospects(3000))
    salesforce.load(prospects(400, seed=3), at=time.time() + 1)
    datasets = ok(api.get("/v1/datasets"))["items"]
    verdict = run(api, new_sync(api, salesforce, model), retrain=True)["retraining"]
    assert verdict["compared_on"] > 150
    assert (verdict["promoted"], versions(api, model)) == (False, {1: True})
    assert ok(api.get("/v1/datasets"))["items"] == datasets


def test_only_leads_that_closed_since_the_pull_count_as_unseen(api, crm):
    crm.load(prospects(300))
    ids = crm.load(open_leads(900))
    dataset_id = ok(pull(api, connect(api, crm), ["size", "source", "stage"]))["dataset_id"]
    model = train(api, dataset_id, "stage", fit="plain", **CODING)["name"]
    sync = new_sync(api, crm, model)
    early = run(api, sync, retrain=True)
    assert early["retraining"]["code"] == "too_few_new_outcomes"
    assert early["written"] == 900

    for lead_id, row in zip(ids, prospects(900, seed=4, size_effect=-0.05), strict=True):
        crm.edit(lead_id, **row)
    verdict = run(api, sync, retrain=True)["retraining"]
    assert verdict["promoted"]
    assert 400 < verdict["compared_on"] < 500
    assert sorted(ok(api.get(f"/v1/models/{model}"))["features"]) == ["size", "source"]


def test_a_column_that_was_of_no_use_is_offered_again_and_an_excluded_one_is_not(api, hubspot):
    past = [row | {"source": "web"} for row in prospects(300)]
    model = stage_model(api, past, features=None, fit="plain", exclude=["size"])
    # Which leads judge depends on the time of loading. With so many, the gain is clear in any half.
    hubspot.load(prospects(4000, seed=5), at=time.time() + 1)
    assert run(api, new_sync(api, hubspot, model), retrain=True)["retraining"]["promoted"]
    new = ok(api.get(f"/v1/models/{model}"))
    assert (new["features"], new["request"]["exclude"]) == (["source"], ["size"])


def test_a_fixed_version_is_not_retrained(api, hubspot, model):
    refused(start(api, new_sync(api, hubspot, f"{model}@1"), retrain=True), 422, "version_fixed")


def table_model(api, warehouse, rows, **request):
    """A model of a database's table, and a sync of it."""
    warehouse.load("leads", pl.DataFrame(rows.to_dict("list")))
    connection = warehouse.connect(api)
    model = train(api, pulled(api, connection, table="leads"), **request)
    return model, table_sync(api, connection, model["name"])


def test_each_champion_is_judged_on_new_leads_though_none_has_its_rows_stored(api, warehouse):
    def leads(seed, rows, sign):
        past = plain_market(seed, rows)[0]
        return past.assign(ref=past.ref + f"-{seed}", interest=sign * past.interest)

    model, sync = table_model(api, warehouse, leads(0, 500, 1), target="won", fit="plain")
    datasets = ok(api.get("/v1/datasets"))["items"]
    warehouse.execute("ALTER TABLE leads ADD COLUMN signed bigint")
    for version, rows, sign in ((2, 2000, -1), (3, 1000, 1)):
        later = leads(version, rows, sign)
        warehouse.load("leads", pl.DataFrame(later.assign(signed=later.won).to_dict("list")))
        verdict = run(api, sync, retrain=True, accept_changes=True)["retraining"]
        assert (verdict["code"], verdict["version"]) == ("promoted", version)
        assert verdict["compared_on"] == pytest.approx(rows / 2, rel=0.15)
    new = ok(api.get(f"/v1/models/{model['name']}"))
    assert new["rows_used"] == 3500 and new["features"] == model["features"]
    assert ok(api.get("/v1/datasets"))["items"] == datasets
    today = pulled(api, sync["connection_id"], table="leads")
    judged = ok(api.post(f"/v1/models/{model['name']}@2/evaluate", json={"dataset_id": today}))
    assert judged["validation"]["rows"] == 1000


def test_a_question_of_training_is_passed_on_and_the_run_still_scores(api, warehouse):
    leads = plain_market(0, 6000)[0]
    age = np.linspace(500, 0, len(leads))
    # The newest leads have stopped winning: a cooler market, or wins that are still to come?
    leads = leads.assign(created=days_ago(age), won=leads.won * (age > 60))
    model, sync = table_model(api, warehouse, leads[:2500], target="won", fit="plain")
    warehouse.load("leads", pl.DataFrame(leads[2500:].to_dict("list")))
    result = run(api, sync, retrain=True, as_of="2025-07-01")
    verdict = result["retraining"]
    assert (verdict["code"], verdict["questions"][0]["field"]) == ("question", "maturity_days")
    assert "`" not in verdict["finding"] and result["written"] > 0
    assert versions(api, model["name"]) == {1: True}


def test_a_model_of_an_order_log_is_retrained(api, warehouse):
    log = priced_orders(rise=1.5)
    request = {"kind": "purchases", "target": None, **COLUMNS}
    warehouse.load("orders", pl.DataFrame(log[log.date < "2024-10-07"].to_dict("list")))
    connection = warehouse.connect(api)
    name = train(api, pulled(api, connection, table="orders"), **request)["name"]
    sync = table_sync(api, connection, name, valuation={"period": "month", "horizon": 12})
    warehouse.load("orders", pl.DataFrame(log[log.date >= "2024-10-07"].to_dict("list")))
    result = run(api, sync, retrain=True, as_of="2025-02-24")
    assert (result["retraining"]["code"], result["version"]) == ("promoted", 2)
    assert ok(api.get(f"/v1/models/{name}"))["as_of"] == "2025-02-23"
