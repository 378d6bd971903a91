import io

import polars as pl
import pytest

from app.demo import shop
from app.engine.explaining.number_formats import number
from tests.support.api import ok, refused, unique_name, upload
from tests.support.pages import Report

COLUMNS = {"id_column": "Customer ID", "date_column": "date", "amount_column": "amount"}
OFFER = {"save_rate": 0.2, "offer_cost": 5, "contact_cost": 1}
ECONOMICS = {"contribution": 400, "contact_cost": 50}


def train_on(client, dataset_id, **request):
    body = {"name": unique_name(), "kind": "purchases", "dataset_id": dataset_id, **COLUMNS}
    return client.post("/v1/models", json=body | request)


def value(client, model, dataset_id, **request):
    body = {"model": model, "dataset_id": dataset_id, "period": "month", "horizon": 12}
    return client.post("/v1/valuations", json=body | request)


def csv(client, path):
    return pl.read_csv(io.BytesIO(client.get(path).raise_for_status().content))


def test_from_an_order_log_to_a_measured_win_back(client):
    orders = shop.orders().with_columns(pl.format("<b>{}", "customer_id").alias("customer_id"))
    orders = orders.with_columns(pl.col("channel").replace("search", "<b>search"))
    old = upload(client, orders.filter(pl.col("date") < "2025-07").write_csv())["id"]
    model = ok(train_on(client, old, features=["channel"]), 201)
    name, terms = model["name"], [each["term"] for each in model["coefficients"]]
    assert (model["kind"], model["target"], model["variant"]) == ("purchases", None, "auto")
    assert {"r", "alpha", "a", "b", "p", "q", "gamma", "dropout:channel=voucher"} <= set(terms)
    assert ok(client.post("/v1/models", json=model["request"]))["backtest"] == model["backtest"]
    assert len(ok(client.get(f"/v1/models/{name}/versions"))["items"]) == 2
    ok(client.put(f"/v1/models/{name}/live", json={"version": 2}))
    client.delete(f"/v1/datasets/{old}").raise_for_status()

    new = upload(client, orders.write_csv())["id"]
    valuation = ok(value(client, name, new, margin=0.4, annual_discount_rate=0.1), 201)
    rows = csv(client, f"/v1/valuations/{valuation['id']}/rows")
    ours = ["leadlift_clv", "leadlift_expected_purchases", "leadlift_alive"]
    assert rows.columns[:4] == ["customer_id", *ours] and rows["customer_id"].is_unique().all()
    assert rows["leadlift_clv"].sum() == pytest.approx(valuation["total_clv"])
    assert valuation["mean_clv_low"] < valuation["mean_clv"] < valuation["mean_clv_high"]
    assert valuation["as_of"] == "2025-12-31" and valuation["customers"] > model["customers"]

    retention = {"valuation_id": valuation["id"], **OFFER}
    body = {"retention": retention, "holdout_fraction": 0.3}
    campaign = ok(client.post("/v1/campaigns", json=body), 201)
    address = f"/v1/campaigns/{campaign['id']}"
    contacts = csv(client, f"{address}/rows")
    risk, worth = contacts["leadlift_churn_probability"], contacts["leadlift_value_if_saved"]
    profits = risk * 0.2 * (worth - 5) - (1 - risk) * 5 - 1
    assert profits.to_list() == pytest.approx(contacts["leadlift_expected_profit"].to_list())
    assert profits.sum() == pytest.approx(campaign["expected_profit"])
    buyers = upload(client, contacts[:20].select("customer_id", bought=pl.lit("yes")).write_csv())
    body = {"dataset_id": buyers["id"], "missing_means_no": True}
    effect = ok(client.post(f"{address}/results", json=body))["effect"]
    assert effect["save_rate"] == pytest.approx(20 / risk.sum(), rel=0.05)
    leavers = number(round(campaign["retention"]["expected_leavers"], 1))
    assert (
        f"{leavers} of these customers would not buy"
        in Report(client.get(f"{address}/report")).text
    )

    gone = rows.filter("leadlift_probably_gone").sort("leadlift_past_spend")["customer_id"]
    keyed = Report(client.get(f"/v1/valuations/{valuation['id']}/report"))
    assert gone[-1] in keyed.text and len(gone) == valuation["probably_gone"]["customers"]
    assert gone[-1] not in Report(client.get(valuation["report_url"])).text
    client.delete(f"/v1/datasets/{new}").raise_for_status()
    for path in (f"valuations/{valuation['id']}", f"models/{name}"):
        report = Report(client.get(f"/v1/{path}/report"))
        assert "Value by decile" in report.texts["h2"] and "<b>B" not in report.text
        assert model["backtest"]["verdict"] in report.text
    assert "<b>search" in report.text and "What sets customers apart" in report.texts["h2"]
    client.delete(f"/v1/models/{name}").raise_for_status()


@pytest.mark.parametrize(
    ("path", "body", "remedy"),
    [
        ("score", {"amount": 3}, "/v1/valuations"),
        ("score/batch", {"leads": [{"amount": 3}]}, "/v1/valuations"),
        ("evaluate", {"dataset_id": "demo-orders"}, "`backtest`"),
        ("effects", {}, "/v1/valuations"),
        ("what-if", {"lead": {"amount": 3}, "changes": [{"amount": 4}]}, "/v1/valuations"),
        ("optimal-spend", {"lead": {}, "spend_column": "x", "contribution": 9}, "/v1/valuations"),
        ("targeting", {"economics": ECONOMICS}, "`retention`"),
    ],
)
def test_a_call_for_leads_says_what_to_do_instead(demo_client, path, body, remedy):
    answer = demo_client.post(f"/v1/models/demo-purchases/{path}", json=body)
    assert remedy in refused(answer, 422, "wrong_model_kind")["detail"]


def test_terms_that_do_not_suit_the_model_are_refused_by_name(demo_client):
    client, log = demo_client, ("demo-purchases", "demo-orders")
    churn = ("demo-churn", "demo-customers")
    campaign = {"model": log[0], "dataset_id": log[1], "economics": ECONOMICS}
    bare = ok(train_on(client, log[1], amount_column=None))
    counting = ok(value(client, bare["name"], log[1]))
    assert "purchases in all" in Report(client.get(counting["report_url"])).headline
    assert "forecast of purchases" in Report(client.get(bare["report_url"])).headline
    retention = {"valuation_id": counting["id"], **OFFER}
    for answer, cause in [
        (client.post("/v1/campaigns", json={"retention": retention}), "`order_value`"),
        (value(client, *log, value_column="amount"), "`value_column`"),
        (value(client, *log, order_value=5), "`order_value`"),
        (value(client, *log, margin=40), "`margin`"),
        (value(client, *log, horizon=None, annual_discount_rate=0.1), "`horizon`"),
        (value(client, *log, horizon=1201), "1,200 months"),
        (value(client, *log, as_of="2020-01-01"), "after 2020-01-01"),
        (value(client, log[0], "demo-leads"), "customer_id"),
        (value(client, *churn), "`value_column`"),
        (value(client, *churn, value_column="seats", margin=0.3), "`cost_column`"),
        (value(client, *log, group_by="nothing"), "`group_by`"),
        (value(client, bare["name"], log[1], acquisition_cost=9), "`order_value`"),
        (train_on(client, log[1], features=["nothing"]), "`features`"),
        (train_on(client, log[1], features=["channel"], variant="mbg"), "`features`"),
        (train_on(client, log[1], economics=ECONOMICS), "`economics`"),
        (train_on(client, log[1], new_dataset_id="demo-leads"), "`new_dataset_id`"),
        (client.post("/v1/campaigns", json=campaign), "`retention`"),
        (client.get(f"/v1/models/{log[0]}/report?contribution=9"), "`retention`"),
        (client.post(f"/v1/models/{log[0]}/score/file", files={"file": b"a\n1"}), "valuations"),
    ]:
        assert cause in refused(answer, 422)["detail"]
