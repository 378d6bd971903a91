"""What a campaign's results take as outcomes, when they judge, and what they keep."""

import io
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from app.demo import shop
from tests.support.api import ok, refused, train, unique_name, upload
from tests.support.markets import plain_market, slow_market

ECONOMICS = {"contribution": 500, "contact_cost": 60}


def store(client, frame):
    text = frame.write_csv() if isinstance(frame, pl.DataFrame) else frame.to_csv(index=False)
    return upload(client, text)["id"]


def chosen(client, campaign):
    """The contacted leads, and then the control group."""
    files = (client.get(f"/v1/campaigns/{campaign['id']}/{part}") for part in ("rows", "holdout"))
    return [pl.read_csv(io.BytesIO(each.raise_for_status().content)) for each in files]


def send(client, campaign, outcomes, **request):
    body = {"dataset_id": store(client, outcomes), **request}
    return client.post(f"/v1/campaigns/{campaign['id']}/results", json=body)


def planned(client, past, new):
    model = train(client, store(client, past), "won", fit="plain")["name"]
    body = {"model": model, "dataset_id": store(client, new), "economics": ECONOMICS}
    return ok(client.post("/v1/campaigns", json=body | {"holdout_fraction": 0.3}), 201)


def test_a_list_without_ids_gets_ours_and_its_results_keep_one_copy_of_it(client):
    past, new, _ = plain_market(0, rows=600)
    campaign = planned(client, past.drop(columns="ref"), new.drop(columns="ref"))
    contacted, control = chosen(client, campaign)
    outcomes = pl.concat(
        each.select("leadlift_id", won=won) for each, won in ((contacted, 1), (control, 0))
    )
    first, second = (ok(send(client, campaign, outcomes)) for _ in range(2))
    assert (second["conversions"], second["control_conversions"]) == (contacted.height, 0)
    refused(client.get(f"/v1/datasets/{first['dataset_id']}"), 404)
    for deleted in (f"datasets/{campaign['dataset_id']}", f"campaigns/{campaign['id']}"):
        assert second["dataset_id"] in client.delete(f"/v1/{deleted}").headers["Leadlift-Note"]


def test_results_wait_for_the_sales_cycle(sqlite_client):
    client, (past, new, _) = sqlite_client, slow_market(0, rows=2500)
    campaign = planned(client, past, new)
    outcomes = new[["ref"]].assign(won=np.arange(len(new)) % 4 == 0)
    early = ok(send(client, campaign, outcomes))
    assert (early["mature"], early["effect"]["added_profit"]) == (False, None)
    assert "too early" in client.get(f"/v1/campaigns/{campaign['id']}/report").text
    late = ok(send(client, campaign, outcomes, as_of=early["mature_on"]))
    assert late["mature"] and late["effect"]["added_profit"] < 0
    refused(send(client, campaign, outcomes, as_of="2020-01-01"), 422, "invalid_dates")


def test_a_win_back_spares_refusers_and_takes_the_next_export_of_orders(sqlite_client):
    client, orders = sqlite_client, shop.orders()
    refusers = orders["customer_id"].unique(maintain_order=True)[::3]
    # As in a shop's export, consent stands on an order's first line only.
    first_lines = orders.with_row_index("order").with_columns(
        opt_in=pl.when(pl.col("customer_id").is_in(refusers.implode())).then(False).otherwise(True)
    )
    lines = pl.concat([first_lines, first_lines.with_columns(opt_in=None, amount=None)])
    lines = lines.sort("order", maintain_order=True)
    log = store(client, lines.filter(pl.col("date") < "2025-07"))
    columns = {"id_column": "customer_id", "date_column": "date", "amount_column": "amount"}
    body = {"name": unique_name(), "kind": "purchases", "dataset_id": log, **columns}
    model = ok(client.post("/v1/models", json=body), 201)
    body = {"model": model["name"], "dataset_id": log, "period": "week", "horizon": 104}
    valuation = ok(client.post("/v1/valuations", json=body), 201)
    offer = {"valuation_id": valuation["id"], "save_rate": 0.3, "offer_cost": 1, "contact_cost": 1}
    body = {"retention": offer, "holdout_fraction": 0.3}
    campaign = ok(client.post("/v1/campaigns", json=body), 201)
    groups = [set(each["customer_id"]) for each in chosen(client, campaign)]
    assert len(groups[0]) > 50 and not set.union(*groups) & set(refusers)

    start = date.fromisoformat(valuation["as_of"]) + timedelta(1)
    in_time = pl.col("date").str.to_date().is_between(start, start + timedelta(90))
    buyers = set(orders.filter(in_time, pl.col("amount") >= 0)["customer_id"])
    for export in (lines, lines.filter(pl.col("date") >= "2025-07")):
        results = ok(send(client, campaign, export))
        counted = [results["conversions"], results["control_conversions"]]
        assert results["mature"] and counted == [len(group & buyers) for group in groups]
    assert not ok(send(client, campaign, lines.filter(pl.col("date") < "2025-08")))["mature"]
    asked = refused(send(client, campaign, lines.filter(pl.col("date") >= "2025-11")), 422)
    assert asked["questions"][0]["field"] == "contacted_on"


def test_the_next_campaign_goes_by_the_control_group_unless_told_otherwise(client):
    past, new, _ = plain_market(0, rows=1500)
    first = planned(client, past, new)
    assert first["counts"] == "all_wins" and 0 < first["break_even_anyway_share"] < 1
    lists = chosen(client, first)

    def at_level(level):
        rate = level * first["expected_conversions"] / first["targeted"]
        place = pl.int_range(pl.len())
        groups = zip(lists, (rate, rate / 2), strict=True)
        return pl.concat(each.select("ref", won=place < own * pl.len()) for each, own in groups)

    outcomes = at_level(1)
    share = ok(send(client, first, outcomes))["effect"]["anyway_share"]
    body = {key: first["request"][key] for key in ("model", "dataset_id", "economics")}
    learnt, stated = (
        ok(client.post("/v1/campaigns", json=body | more), 201)
        for more in ({}, {"anyway_share": share})
    )
    assert learnt["anyway_share"] == pytest.approx(share) and learnt["counts"] == "added_wins"
    assert (learnt["measured_anyway"]["campaigns"], stated["measured_anyway"]) == (1, None)
    assert learnt["expected_profit"] == pytest.approx(stated["expected_profit"])
    assert learnt["expected_profit_low"] < stated["expected_profit_low"]
    earned = [ok(send(client, each, outcomes))["earned_profit"] for each in (learnt, stated)]
    assert earned[0] == pytest.approx(earned[1])

    for each in (learnt, stated):
        client.delete(f"/v1/campaigns/{each['id']}").raise_for_status()
    ok(send(client, first, at_level(0.6)))
    cooled = ok(client.post("/v1/campaigns", json=body), 201)
    assert cooled["measured_anyway"]["level"] == pytest.approx(0.6, abs=0.02)

    name = body["model"].partition("@")[0]
    client.delete(f"/v1/models/{name}").raise_for_status()
    train(client, store(client, past), "won", fit="plain", name=name)
    assert (
        ok(client.post("/v1/campaigns", json=body | {"model": name}), 201)["counts"] == "all_wins"
    )
