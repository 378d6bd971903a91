"""What a run writes for each kind of model, to a table and to a CRM."""

import json
import time

import numpy as np
import polars as pl
import pytest

from app.api.syncs.tables import PendingLead
from tests.api.syncs.firm import (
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
    connect,
    counts,
    new_sync,
    pull,
    run,
    runs,
    start,
)
from tests.api.syncs.test_hooks import call, event
from tests.support import deals as pipelines
from tests.support.api import ok, refused, train, upload


@pytest.fixture
def customers(warehouse, hubspot):
    """In the database, under the ids that they have in the CRM."""
    draw, size = np.random.default_rng(0), 1500
    seats, offer = draw.integers(1, 50, size), draw.choice(["none", "call", "gift"], size)
    table = pl.DataFrame(
        {
            "customer_id": [*map(int, hubspot.load([{}] * 20)), *range(10**6, 10**6 + size - 20)],
            "seats": seats,
            "offer": offer,
            "fee": 10.0 * seats + draw.normal(50, 5, size),
            "upgraded": draw.random(size) < 0.1 + (offer == "call") * seats / 80,
            "churned": draw.random(size) < 0.4 - seats / 150,
        }
    )
    warehouse.load("customers", table)
    return table


def test_amounts_uplifts_and_values_reach_a_table_and_a_crm(
    sqlite_service, api, warehouse, hubspot, customers
):
    database = warehouse.connect(api)
    crm = ok(api.post("/v1/connections", json=hubspot.account()), 201)["id"]
    dataset = pulled(api, database, table="customers")
    terms = {"value_column": "fee", "period": "month", "horizon": 12, "churn_window": 12}
    families = [
        ("fee", {"kind": "linear"}, {}, ["prediction", "grade"]),
        ("upgraded", {"treatment_column": "offer", "control": "none"}, {}, ["uplift", "treatment"]),
        ("churned", {}, {"valuation": terms}, ["clv", "quadrant"]),
    ]
    for target, options, settings, parts in families:
        name = train(api, dataset, target, features=["seats"], **options)["name"]
        run(api, table_sync(api, database, name, write_to=target, **settings))
        if settings:
            body = {"model": name, "dataset_id": dataset, **terms}
            valuation = ok(api.post("/v1/valuations", json=body), 201)["id"]
            expected = pl.read_csv(api.get(f"/v1/valuations/{valuation}/rows").content)
        else:
            expected = by_hand(api, name, dataset)
        expected = expected if target == "fee" else expected.filter(~customers[target])
        written = scores_in(warehouse, target)
        assert_same(written, expected, parts)

        body = {"connection_id": crm, "model": name, **settings}
        refused(api.post("/v1/syncs", json=body), 422, "id_column_required")
        sync = ok(api.post("/v1/syncs", json=body | {"id_column": "customer_id"}), 201)
        result, in_crm = run(api, sync), written.filter(pl.col("customer_id") < 10**6)
        assert result["written"] == in_crm.height
        assert "not_in_crm" in {each["code"] for each in result["notes"]}
        for part in parts:
            held = [hubspot.score(str(each), part) for each in in_crm["customer_id"]]
            held = list(map(float, held)) if part == parts[0] else held
            assert held == pytest.approx(in_crm[f"leadlift_{part}"].to_list(), abs=0.005)
        assert run(api, sync)["unchanged"] == in_crm.height
        # A webhook must not set off a pull of every source.
        ok(call(sqlite_service, hubspot, f"/v1/hooks/hubspot/events/{crm}", [event(1)]), 202)
        with own_rows(sqlite_service) as session:
            assert not session.query(PendingLead).filter_by(sync_id=sync["id"]).count()
        assert len(runs(api, sync)) == 2
        assert api.delete(f"/v1/syncs/{sync['id']}").status_code == 204


def test_the_buyers_of_an_order_log_are_valued_as_of_the_day(api, warehouse):
    draw, buyers = np.random.default_rng(0), 400
    first, life = draw.uniform(0, 300, buyers), draw.exponential(250, buyers)
    repeats = np.repeat(np.arange(buyers), draw.poisson(life * draw.gamma(2, 0.01, buyers)))
    days = np.append(first, first[repeats] + draw.uniform(0, life[repeats])).astype(int)
    orders = {
        "customer_id": np.append(np.arange(buyers), repeats),
        "order_date": list(map(day, days.tolist())),
        "amount": draw.gamma(4, 10, len(days)).round(2),
    }
    warehouse.load("orders", pl.DataFrame(orders).filter(days < 400))
    connection = warehouse.connect(api)
    dataset = pulled(api, connection, table="orders")
    request = {"name": "buyers-in-sql", "dataset_id": dataset, "kind": "purchases"}
    request |= {"id_column": "customer_id", "date_column": "order_date", "amount_column": "amount"}
    name = ok(api.post("/v1/models?wait=300", json=request), 201)["name"]
    body = {"connection_id": connection, "model": name, "write_to": "scores"}
    refused(api.post("/v1/syncs", json=body), 422, "valuation_required")
    terms = {"period": "month", "horizon": 12, "margin": 0.3}
    sync = table_sync(api, connection, name, valuation=terms)
    for as_of in ({"as_of": str(day(350))}, {"as_of": str(day(400))}):
        run(api, sync, **as_of)
        stated = as_of if as_of["as_of"] < str(day(400)) else {}
        body = {"model": name, "dataset_id": dataset, **terms, **stated}
        valuation = ok(api.post("/v1/valuations", json=body), 201)["id"]
        expected = pl.read_csv(api.get(f"/v1/valuations/{valuation}/rows").content)
        assert_same(scores_in(warehouse), expected, ["clv", "alive", "quadrant"])
    assert faults(api, sync, as_of=str(day(430))) == {"source_quiet"}
    refused(start(api, sync, as_of="0001-01-01"), 422)


def test_a_lead_that_stays_open_fades_in_a_table_and_in_a_crm(api, warehouse, hubspot):
    draw, size = np.random.default_rng(0), 3000
    arrived, is_big = draw.integers(0, 400, size), draw.random(size) < 0.5
    closed = arrived + draw.exponential(20, size).astype(int)
    won = (draw.random(size) < 0.2 + 0.3 * is_big) & (closed < 400)
    rows = [
        {
            "created": str(day(int(arrived[n]))),
            "won_on": str(day(int(closed[n]))) if won[n] else None,
            "stage": "won" if won[n] else "open",
            "segment": "big" if is_big[n] else "small",
        }
        for n in range(size)
    ]
    warehouse.load("leads", leads_table(rows))
    connection = warehouse.connect(api)
    dates = {"date_column": "created", "close_column": "won_on"}
    dataset = upload(api, leads_table(rows).to_dicts())
    name = train(api, dataset, "stage", positive=["won"], features=["segment"], **dates)["name"]
    some = np.flatnonzero(~won & (arrived > 360))[:30]
    ids = hubspot.load(rows[n] for n in some)
    to_table = table_sync(api, connection, name, sources={"leads": {"table": "leads"}})
    to_crm = new_sync(api, hubspot, name)
    for today in (400, 402):
        for sync in (to_table, to_crm):
            run(api, sync, as_of=str(day(today)))
        written = dict(scores_in(warehouse).select("lead_id", "leadlift_probability").iter_rows())
        chances = np.array([written[n] for n in some])
        on_arrival, to_come = 0.2 + 0.3 * is_big[some], np.exp((arrived[some] - today) / 20)
        truth = on_arrival * to_come / (1 - on_arrival * (1 - to_come))
        assert chances == pytest.approx(truth, abs=0.06)
        assert list(map(hubspot.score, ids)) == pytest.approx(chances, abs=1e-6)
        hubspot.let_time_pass()
    for n in some[:5]:
        body = {"lead": rows[n], "as_of": str(day(402))}
        raw = ok(api.post(f"/v1/models/{name}/score/raw", json=body))
        assert raw["probability"] == pytest.approx(written[n], abs=1e-9)
    undated = ok(
        api.post(f"/v1/models/{name}/score/raw", json={"lead": rows[0] | {"created": None}})
    )
    assert "wait_unknown" in [each["code"] for each in undated["notes"]]

    run(api, to_table, as_of=str(day(300)))
    open_then = np.flatnonzero((arrived <= 300) & ~(won & (closed <= 300)))
    assert scores_in(warehouse)["lead_id"].to_list() == open_then.tolist()
    warehouse.execute("UPDATE leads SET segment = 'S' || length(segment)")
    assert faults(api, to_table, as_of=str(day(400))) == {"values_changed"}


def test_a_crms_deals_are_scored_on_their_own_activities(api, crm):
    crm.use_deals()
    draw, midnight = np.random.default_rng(0), time.time() // 86_400 * 86_400
    calls = draw.poisson(2, 300)
    stages = np.where(draw.random(300) < calls / 6, "won", "lost")
    stages[-20:] = "open"
    ids = crm.load({"stage": str(each)} for each in stages)
    for deal in np.repeat(ids, calls):
        crm.log("call", [str(deal)], at=midnight - 86_400 * draw.uniform(0, 60))
    connection = connect(api, crm)
    deals, log = (
        ok(pull(api, connection, fields, object="deals", **part), 201)["dataset_id"]
        for fields, part in ((["stage"], {}), ([], {"part": "activities"}))
    )
    today = time.strftime("%Y-%m-%d", time.gmtime(midnight))
    recipe = {"dataset_id": deals, "events": [{"dataset_id": log}], "as_of": today}
    combined = ok(api.post("/v1/datasets/combine", json=recipe), 201)
    coding = {"positive": ["won"], "negative": ["lost"], "features": ["events so far"]}
    name = train(api, combined, "stage", **coding)["name"]
    assert ok(
        api.post(f"/v1/connections/{connection}/test", json={"model": name, "object": "deals"})
    )["ok"]
    sync = ok(api.post("/v1/syncs", json={"connection_id": connection, "model": name}), 201)
    assert sync["object"] == "deals"
    assert counts(run(api, sync, as_of=today)) == {"read": 300, "not_open": 280, "written": 20}
    expected = by_hand(api, name, combined["id"])["leadlift_probability"].tail(20)
    assert list(map(crm.score, ids[-20:])) == pytest.approx(expected.to_list(), abs=1e-6)

    for _ in range(3):
        crm.log("call", ids[-1:], at=midnight - 3600)
    assert counts(run(api, sync, as_of=today))["written"] == 1
    assert crm.score(ids[-1]) > expected[-1]


def test_open_deals_get_the_chances_of_a_forecast(api, warehouse):
    funnel = pipelines.Funnel(deals=1500, span=300)
    for name, frame in (("deals", funnel.export), ("changes", funnel.changes)):
        warehouse.load(name, pl.read_csv(frame.to_csv(index=False).encode(), try_parse_dates=True))
    connection = warehouse.connect(api)
    changes = {"dataset_id": pulled(api, connection, table="changes"), "time_column": "at"}
    recipe = {
        "dataset_id": pulled(api, connection, table="deals"),
        "every_days": 14,
        "where": pipelines.OPEN,
        "history": [{**changes, "column": "phase", "old_column": "from", "new_column": "to"}],
        "outcome": {**changes, "name": "won", "where": pipelines.SIGNED},
    }
    past = ok(api.post("/v1/datasets/combine?wait=300", json=recipe), 201)
    name, as_of = train(api, past, "won", fit="plain")["name"], str(pipelines.TODAY.date())
    sync = table_sync(api, connection, name)
    assert run(api, sync, as_of=as_of)["written"] > 100

    today = ok(api.post("/v1/datasets/combine?wait=300", json={"like": past["id"]}), 201)
    body = {"model": name, "dataset_id": today["id"], "period": "week", "horizon": 4}
    forecast = ok(api.post("/v1/forecasts?wait=300", json=body), 201)["id"]
    expected = pl.read_csv(api.get(f"/v1/forecasts/{forecast}/rows").content)
    assert_same(scores_in(warehouse), expected, ["probability", "grade"])
    written, scored = scores_in(warehouse), by_hand(api, name, today["id"])
    assert_same(written, scored, ["probability", "grade", "reasons"])
    snapshots = scored.drop(pl.selectors.starts_with("leadlift_")).to_dicts()
    batch = ok(api.post(f"/v1/models/{name}/score/batch", json={"leads": [{}, *snapshots]}))
    chances = [each["probability"] for each in batch["scores"][1:]]
    assert chances == pytest.approx(scored["leadlift_probability"].to_list(), abs=1e-6)
    for row in written.head(5).iter_rows(named=True):
        deal, rows = (
            json.loads(each[each.id == row["id"]].to_json(orient="records", date_format="iso"))
            for each in (funnel.export, funnel.changes)
        )
        body = {"lead": deal[0], "changes": [rows], "as_of": as_of}
        raw = ok(api.post(f"/v1/models/{name}/score/raw", json=body))
        assert raw["probability"] == pytest.approx(row["leadlift_probability"], abs=1e-5)
        assert "; ".join(raw["reasons"]) == (row["leadlift_reasons"] or "")
    warehouse.execute("""UPDATE changes SET "to" = 'Won' WHERE "to" = 'Signed'""")
    assert faults(api, sync, as_of=as_of) == {"event_type_vanished"}
