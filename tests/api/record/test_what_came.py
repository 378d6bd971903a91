"""Forecasts and valuations against futures that are known."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from app.demo import shop
from tests.support.api import ok, refused, train, upload
from tests.support.deals import TODAY, Funnel
from tests.support.subscribers import live


def stored(client, frame):
    is_polars = isinstance(frame, pl.DataFrame)
    return upload(client, frame.write_csv() if is_polars else frame.to_csv(index=False))["id"]


def decide(client, kind, model, **request):
    body = {"model": model["name"], "dataset_id": model["dataset_id"], **request}
    made = ok(client.post(f"/v1/{kind}?wait=200", json=body), 201)

    def send(frame, **more):
        body = {"dataset_id": stored(client, frame), **more}
        return client.post(f"/v1/{kind}/{made['id']}/outcomes", json=body)

    return made, send


def test_a_forecast_is_held_against_the_part_of_it_that_is_due(sqlite_client):
    client, funnel = sqlite_client, Funnel(seed=1)
    coding = {"positive": ["Signed"], "negative": ["Dropped"], "fit": "plain"}
    model = train(client, stored(client, funnel.export), "phase", **coding)
    forecast, send = decide(client, "forecasts", model, amount_column="value", as_of=f"{TODAY:%F}")
    won = funnel.future[funnel.future.wait < 45]
    later = funnel.export.copy()
    later.loc[won.index, "phase"] = "Signed"
    later.loc[won.index, "closed"] = (TODAY + pd.to_timedelta(won.wait, "D")).dt.floor("s")

    assert ok(send(funnel.export))["measures"] == []
    found = ok(send(later))
    wins, revenue = found["measures"]
    assert (wins["actual"], revenue["actual"]) == (len(won), won.value.sum())
    assert [each["actual"] for each in wins["periods"]] == [sum(won.wait < 30), sum(won.wait >= 30)]
    first, second = (each["expected_wins"] for each in forecast["periods"][:2])
    assert first < wins["expected"] < first + 0.6 * second
    assert wins["in_range"] and revenue["in_range"]
    assert ok(client.get(f"/v1/forecasts/{forecast['id']}/track-record")) == found
    assert found["verdict"] in client.get(forecast["report_url"]).text

    [wins, _] = ok(send(later, as_of=forecast["periods"][-1]["end"]))["measures"]
    for end in ("", "_low", "_high"):
        assert wins[f"expected{end}"] == forecast["within_horizon"][f"expected_wins{end}"]

    refused(send(later[::2]), 422, "leads_absent")
    later.loc[won.index[won.index % 3 > 0], "phase"] = "Dropped"
    undated = ok(send(later[["id", "phase"]], as_of=found["as_of"]))["measures"][0]
    assert (undated["in_range"], undated["periods"]) == (False, [])


def test_a_valuation_of_buyers_is_held_against_their_later_orders(sqlite_client):
    client, orders = sqlite_client, shop.orders()
    customer, day, amount = "customer_id", "date", "amount"
    days = orders[day].str.to_date()
    cut = days.max() - pd.Timedelta(days=100)
    columns = {"id_column": customer, "date_column": day, "amount_column": amount}
    past = orders.filter(days <= cut)
    model = train(client, stored(client, past), None, kind="purchases", variant="bg", **columns)
    valuation, send = decide(client, "valuations", model, period="month", horizon=12, margin=0.5)

    found = ok(send(orders))
    [value] = found["measures"]
    theirs = orders.filter(days > cut, pl.col(customer).is_in(past[customer].implode()))
    assert value["actual"] == pytest.approx(0.5 * theirs[amount].sum())
    assert value["in_range"] and len(value["periods"]) == 4
    assert found["verdict"] in client.get(valuation["report_url"]).text
    refused(send(orders.filter(days > cut + pd.Timedelta(days=40))), 422, "log_starts_later")

    over, send = decide(client, "valuations", model, period="month", horizon=3, margin=0.5)
    [value] = ok(send(orders))["measures"]
    for end in ("", "_low", "_high"):
        assert value[f"expected{end}"] == pytest.approx(over[f"mean_clv{end}"] * over["customers"])


def test_a_valuation_of_subscribers_is_held_against_those_who_stayed(sqlite_client):
    client, random = sqlite_client, np.random.default_rng(0)
    plan = random.integers(0, 2, 4000)
    base = live(
        random, random.integers(1, 48, 4000), np.where(plan, 0.02, 0.05)[:, None], plan=plan
    )
    model = train(
        client,
        stored(client, base.undated),
        "churned",
        tenure_column="months",
        leavers_within="all",
        fit="plain",
    )
    valuation, send = decide(
        client, "valuations", model, period="month", horizon=12, value_column="fee"
    )
    starts = pd.to_datetime([each["start"] for each in valuation["periods"]])
    stayed = random.geometric(base.ahead[:, 0]) - 1
    later = base.table[base.table.churned == 0][["customer_id"]].assign(churned=(stayed < 4) * 1)
    later["cancelled_on"] = (starts[stayed.clip(max=4)] + pd.Timedelta(days=9)).where(stayed < 4)
    as_of = f"{starts[4] - pd.Timedelta(days=1):%F}"

    [value] = ok(send(later, as_of=as_of))["measures"]
    assert (value["actual"], value["in_range"]) == (50 * stayed.clip(max=4).sum(), True)
    refused(send(later[later.churned == 0], as_of=as_of), 422, "leads_absent")
    [rate] = ok(send(later, as_of=as_of, close_column=False))["measures"]
    assert (rate["actual"], rate["in_range"]) == (50 * (stayed >= 4).sum(), True)
    assert rate["expected"] == pytest.approx(valuation["periods"][3]["value"])
