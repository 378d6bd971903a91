"""Runs that repeat a model's lineage, from a real Postgres to a table."""

from datetime import UTC, datetime

import polars as pl

from app.api.syncs.tables import Sync
from app.platform.db import utc_now
from tests.api.syncs.firm import (
    DATED_BY,
    Firm,
    assert_same,
    by_hand,
    day,
    faults,
    leads_table,
    own_rows,
    pulled,
    scores_in,
    table_sync,
)
from tests.api.syncs.leads import (
    counts,
    open_leads,
    prospects,
    run,
    runs,
)
from tests.support.api import ok, refused, train, upload
from tests.support.needs import eventually
from tests.test_manual import run_page

TODAY = 147  # A Monday


def dataset_ids(api):
    return {each["id"] for each in ok(api.get("/v1/datasets?limit=200"))["items"]}


def test_a_run_gives_what_the_same_steps_give_by_hand_and_stops_at_a_bad_feed(api, warehouse):
    firm = Firm(days=TODAY + 40)
    connection, model = firm.set_up(api, warehouse, TODAY)
    name, lineage = model["name"], model["lineage"]
    for dataset_id in (model["dataset_id"], *lineage["sources"]):
        assert api.delete(f"/v1/datasets/{dataset_id}").status_code == 204
    sync, stored = table_sync(api, connection, name), dataset_ids(api)
    firm.deliver(warehouse, TODAY + 10)
    as_of = str(day(TODAY + 8))

    dry = run(api, sync, as_of=as_of, dry_run=True)
    assert dry["leads"][0]["outcome"] == "would_write"
    assert warehouse.rows("SELECT to_regclass('scores')") == [(None,)]
    result = run(api, sync, as_of=as_of)
    written = scores_in(warehouse)
    assert counts(dry) == counts(result) and result["written"] == written.height
    assert result["read"] == warehouse.rows("SELECT count(*) FROM leads")[0][0]
    assert result["as_of"] == as_of and dataset_ids(api) == stored

    ids = {each: pulled(api, connection, table=each) for each in (*firm.tables, "accounts")}
    like = {
        "like": model["dataset_id"],
        "as_of": as_of,
        "dataset_id": ids["leads"],
        "joins": [{"dataset_id": ids["accounts"]}],
        "events": [{"dataset_id": ids["events"]}],
        "outcome": {"dataset_id": ids["deals"]},
    }
    expected = by_hand(api, name, ok(api.post("/v1/datasets/combine", json=like), 201)["id"])
    assert_same(written, expected, ["probability", "grade", "reasons", "version"])
    ours = {column for column in expected.columns if column.startswith("leadlift_")}
    assert set(written.columns) == {"lead_id", *ours, "leadlift_scored_at"}

    def stopped_by(breaking, mending):
        warehouse.execute(*breaking)
        found = faults(api, sync, as_of=as_of)
        assert scores_in(warehouse).equals(written)
        warehouse.execute(*mending)
        return found

    def without(table, condition):
        breaking = f"CREATE TABLE aside AS SELECT * FROM {table} WHERE {condition}"
        mending = (f"INSERT INTO {table} SELECT * FROM aside", "DROP TABLE aside")
        return stopped_by((breaking, f"DELETE FROM {table} WHERE {condition}"), mending)

    assert without("events", f"at >= '{day(TODAY - 2)}'") == {"source_quiet"}
    assert without("events", "lead_id % 2 = 0") == without("deals", "true") == {"source_shrunk"}
    assert without("events", "type = 'demo_request'") == {"event_type_vanished"}
    rename = "ALTER TABLE leads RENAME {} TO {}".format
    assert stopped_by([rename("source", "origin")], [rename("origin", "source")]) == {
        "column_vanished"
    }
    # Every source is whole, but no lead finds its account.
    move = (
        "UPDATE accounts SET account_id = account_id + {} WHERE account_id NOT IN (0, 1, 2)".format
    )
    assert stopped_by([move(100)], [move(-100)]) == {"column_vanished"}

    # The log goes on, but its new rows are nobody's.
    renumber = f"UPDATE events SET lead_id = -lead_id WHERE at >= '{day(TODAY - 2)}'"
    assert stopped_by([renumber], [renumber]) == {"values_changed"}

    warehouse.execute("DELETE FROM events WHERE type = 'email_open'")
    assert "source_shrunk" in faults(api, sync, as_of=as_of)
    accepted = run(api, sync, as_of=as_of, accept_changes=True)
    assert "change_accepted" in {each["code"] for each in accepted["notes"]}
    assert run(api, sync, as_of=as_of)["written"] == scores_in(warehouse).height


def test_only_open_leads_are_written_and_a_file_needs_to_be_told_where_it_lives(api, warehouse):
    leads = leads_table(prospects(400) + open_leads(30))
    warehouse.load("leads", leads)
    connection = warehouse.connect(api)
    coding = {"positive": ["won"], "negative": ["lost"], "features": ["size", "source"]}
    name = train(api, upload(api, leads.head(400).to_dicts()), "stage", **coding)["name"]
    body = {"connection_id": connection, "model": name}
    assert refused(api.post("/v1/syncs", json=body), 422)["fields"] == ["write_to"]
    body["write_to"] = "scores"
    assert refused(api.post("/v1/syncs", json=body), 422)["fields"] == ["sources.leads"]
    refused(api.post("/v1/syncs", json=body | {"sources": {"x": {"table": "leads"}}}), 422)
    body["sources"] = {"leads": {"table": "leads"}}
    refused(api.post("/v1/syncs", json=body | {"write_to": "leads"}), 409, "table_not_ours")
    sync = ok(api.post("/v1/syncs", json=body), 201)
    refused(api.post("/v1/syncs", json=body), 409, "table_in_use")

    assert counts(run(api, sync)) == {"read": 430, "not_open": 400, "written": 30}
    expected = by_hand(api, name, upload(api, leads.tail(30).to_dicts())["id"])
    assert_same(scores_in(warehouse), expected, ["probability", "percentile", "grade"])

    warehouse.execute(
        "ALTER TABLE leads ALTER size TYPE text",
        "UPDATE leads SET size = 'big' WHERE lead_id = 429",
    )
    result = run(api, sync)
    assert (result["failed"], result["leads"][0]["lead_id"]) == (1, "429")
    assert scores_in(warehouse)["leadlift_error"].count() == 1
    warehouse.execute("UPDATE leads SET size = 'big'")
    assert faults(api, sync) == {"column_vanished"}
    warehouse.execute("UPDATE leads SET size = '5', stage = replace(stage, 'won', 'signed')")
    assert faults(api, sync) == {"event_type_vanished"}
    warehouse.execute("UPDATE leads SET stage = 'won' WHERE stage <> 'lost'")
    assert counts(run(api, sync)) == {"read": 430, "not_open": 430}
    assert warehouse.rows("SELECT count(*) FROM scores") == [(0,)]


def test_a_joined_file_is_kept_while_a_sync_needs_it(api, warehouse):
    warehouse.load("leads", leads_table(prospects(400) + open_leads(10)))
    connection = warehouse.connect(api)
    costs = upload(api, "source,cost\nweb,1\nreferral,9\nevent,4\n")["id"]
    recipe = {
        "dataset_id": pulled(api, connection, table="leads"),
        "joins": [{"dataset_id": costs, "key": "source"}],
    }
    combined = ok(api.post("/v1/datasets/combine", json=recipe), 201)
    model = train(api, combined, "stage", positive=["won"], negative=["lost"], features=["cost"])
    sync = table_sync(api, connection, model["name"])
    refused(api.delete(f"/v1/datasets/{costs}"), 409, "dataset_in_use")
    assert run(api, sync)["written"] == 10
    assert api.delete(f"/v1/syncs/{sync['id']}").status_code == 204
    assert api.delete(f"/v1/datasets/{costs}").status_code == 204


def test_the_manuals_calls_lead_to_a_table_of_scores(
    sqlite_service, warehouse, tmp_path, monkeypatch
):
    later = datetime.now(UTC).date() - day(TODAY)
    for name, table in Firm(days=TODAY, leads_a_day=8).tables.items():
        past = table.filter(pl.col(DATED_BY[name]) < day(TODAY))
        warehouse.load(name, past.with_columns(pl.col(DATED_BY[name]) + later))
    monkeypatch.setenv("CONNECTION", warehouse.connect(sqlite_service.client))
    *_, result = run_page("docs/run-unattended.md", sqlite_service, tmp_path)
    assert scores_in(warehouse, "lead_scores").height == result["written"] > 0


def test_a_retraining_that_a_bad_feed_stopped_comes_with_the_next_run(
    sqlite_service, api, warehouse
):
    leads = leads_table(prospects(400) + open_leads(10))
    warehouse.load("leads", leads)
    connection = warehouse.connect(api)
    dataset = pulled(api, connection, table="leads")
    name = train(api, dataset, "stage", positive=["won"], negative=["lost"], fit="plain")["name"]
    sync = table_sync(api, connection, name, every_minutes=60, retrain_every_days=30)

    def falls_due(schedule, status):
        with own_rows(sqlite_service) as session:
            setattr(session.get(Sync, sync["id"]), schedule, utc_now())
        return eventually(lambda: [each for each in runs(api, sync) if each["status"] == status])[0]

    warehouse.execute("DELETE FROM leads WHERE lead_id < 200")
    assert falls_due("next_retraining_at", "failed")["error"]["code"] == "bad_feed"
    warehouse.load("leads", leads.head(200))
    assert falls_due("next_run_at", "ready")["retraining"]["code"] == "too_few_new_outcomes"
