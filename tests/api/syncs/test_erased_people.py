"""Somebody who was erased does not come back with a pull, a run or a hook."""

import secrets

import polars as pl

from tests.api.erasures.test_erasing_a_person import erase, holding, leads, rows_of
from tests.api.syncs.firm import pulled, scores_in, table_sync
from tests.api.syncs.leads import connect, new_sync, open_leads, prospects, pull, run, runs
from tests.api.syncs.test_hooks import call, event
from tests.support.api import ok, train
from tests.support.needs import eventually


def test_a_database_gives_neither_their_row_nor_their_log_again(postgres_service, warehouse):
    api, tag = postgres_service.client, f"t{secrets.token_hex(4)}"
    first = 10_000_000 + secrets.randbelow(80_000_000)
    ids, address = pl.Series("lead_id", range(first + 1, first + 601)), f"person17@{tag}.example"
    table = leads(tag).with_columns(ids).with_row_index()
    won = pl.when(pl.col("index") > 99).then("won")
    warehouse.load("leads", table.with_columns(won, remarks=pl.lit(f"Ask {address}")).drop("index"))
    warehouse.load("visits", pl.DataFrame({"lead_id": [*ids] * 2, "page": "home"}))
    warehouse.load("products", pl.DataFrame({"id": ids, "price": 5}))
    connection = warehouse.connect(api)
    model = train(api, pulled(api, connection, table="leads"), "won", fit="plain")["name"]
    sync = table_sync(api, connection, model)
    run(api, sync, dry_run=True)
    run(api, sync)
    history = f"/v1/models/{model}/scores?id={first + 17}"
    assert ok(api.get(history))["items"]

    answer = ok(erase(api, address), 201)

    assert {"dataset", "scores", "sync"} <= {each["kind"] for each in answer["erased"]}
    assert run(api, sync)["written"] == scores_in(warehouse).height == 99
    again = {name: pulled(api, connection, table=name) for name in ("leads", "visits", "products")}
    rows = {name: rows_of(api, {"id": each}).height for name, each in again.items()}
    assert rows == {"leads": 599, "visits": 1198, "products": 600}
    assert holding(postgres_service, address) == ok(api.get(history))["items"] == []
    assert api.delete(f"/v1/erasures/{answer['id']}").status_code == 204
    assert rows_of(api, {"id": pulled(api, connection, table="leads")}).height == 600


def test_the_numbers_of_their_calls_are_not_taken_for_other_leads(postgres_service, warehouse):
    api, tag = postgres_service.client, f"t{secrets.token_hex(4)}"
    first = 10_000_000 + secrets.randbelow(80_000_000)
    ids = pl.Series("id", range(first + 1, first + 601))
    warehouse.load("leads", leads(tag).drop("lead_id").with_columns(ids))
    calls = pl.DataFrame({"id": ids.reverse(), "lead_id": [*ids[:300]] * 2, "minutes": 5})
    warehouse.load("calls", calls)
    connection = warehouse.connect(api)
    past = pulled(api, connection, table="leads")
    model = train(api, past, "won", fit="plain")["name"]
    pulled(api, connection, table="calls")
    api.post(f"/v1/models/{model}/score/dataset", json={"dataset_id": past}).raise_for_status()
    eventually(lambda: ok(api.get(f"/v1/models/{model}/scores?id={first + 584}"))["items"])

    answer = ok(erase(api, f"person17@{tag}.example"), 201)

    assert [each["rows"] for each in answer["erased"] if each["kind"] == "scores"] == [1]
    assert rows_of(api, {"id": pulled(api, connection, query="SELECT * FROM calls")}).height == 598


def test_a_crm_record_is_no_longer_pulled_scored_or_queued(install, hubspot):
    """On an installation of its own, since the stand-in numbers every test's records alike."""
    service = install(crm_origins=hubspot.url, NO_PROXY="127.0.0.1").serve()
    api, ids = service.client, hubspot.load(open_leads(5))
    hubspot.load(prospects(300))
    fields = ["size", "source", "stage"]
    past = ok(pull(api, connect(api, hubspot), fields), 201)["dataset_id"]
    coding = {"positive": ["won"], "negative": ["lost"], "fit": "plain"}
    sync = new_sync(api, hubspot, train(api, past, "stage", **coding)["name"])
    assert ok(erase(api, ids[0]), 201)["rows"] == 1
    hook = f"/v1/hooks/hubspot/events/{sync['connection_id']}"
    ok(call(service, hubspot, hook, [event(each, "creation") for each in ids[:2]]), 202)
    eventually(lambda: [each["status"] for each in runs(api, sync)] == ["ready"])
    run(api, sync, full=True)
    assert {lead_id for lead_id, _ in hubspot.writes} == set(ids[1:])
    connection = ok(api.get(f"/v1/datasets/{past}"))["pull"]["connection_id"]
    assert ok(pull(api, connection, fields), 201)["rows"] == 304
