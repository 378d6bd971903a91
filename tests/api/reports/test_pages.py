import re

import pytest

from app.engine.explaining.number_formats import money
from tests.support.api import ok, refused, train, upload
from tests.support.leads import leads_csv
from tests.support.pages import Report

ECONOMICS = {"contribution": 2000, "contact_cost": 300}


@pytest.fixture(scope="module")
def client(demo_client):
    return demo_client


def report_of(client, model, **economics):
    report = Report(client.get(f"/v1/models/{model['name']}/report", params=economics))
    assert not re.search(r"\b(None|nan|inf)\b|<code|`", report.text)
    return report


def test_a_model_report_repeats_the_apis_figures_and_invents_no_money(client):
    model = ok(client.get("/v1/models/demo"))
    report = report_of(client, model)
    assert f"hold {model['validation']['deciles'][2]['cumulative_gain']:.0%} of" in report.headline
    assert model["validation"]["verdict"] in report.text
    assert "profit" not in report.text.lower()
    curves = {"employees", "site_visits", "acq_spend"}
    assert {"Gains", "Lift", "Calibration", *curves} <= set(report.texts["h3"])
    for effect in ok(client.post("/v1/models/demo/effects", json={}))["effects"]:
        if effect["level"] == "referral":
            size, low, high = (100 * effect[x] for x in ("marginal_effect", "ci_low", "ci_high"))
            row = f"referral instead of web {size:+.1f} {low:+.1f} to {high:+.1f}"
    assert row in report.text


def test_the_profit_curve_marks_the_cut_off_that_targeting_gives(client):
    best = ok(client.post("/v1/models/demo/targeting", json={"economics": ECONOMICS}))
    report = report_of(client, {"name": "demo"}, **ECONOMICS)
    assert f"the best {best['target_fraction']:.0%} of leads" in report.headline
    assert f"profit of {money(best['expected_profit_per_lead'])} for" in report.headline
    assert f"Cut-off at {best['target_fraction']:.0%}" in report.text


def test_the_address_overrides_the_economics_of_training(client):
    model = train(client, "demo-prospects", "won", features=["source"], economics=ECONOMICS)
    stored = money(model["validation"]["expected_profit_per_lead"])
    assert stored in report_of(client, model).headline
    dear = report_of(client, model, contact_cost=5000)
    assert dear.headline == "At these costs, no lead is worth contacting."
    assert f"profit is {stored}" not in dear.text


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("demo/report?contribution=400", "contact_cost"),
        ("demo/report?contribution=400&contact_cost=5&commission=10", "commission"),
        ("demo/report?contribution=nan&contact_cost=5", "contribution"),
        ("demo/report?contribution=400&contact_cost=5&sales_costs=9", "sales_costs"),
        ("demo-churn/report?contribution=400&contact_cost=5", "tenure"),
    ],
)
def test_economics_that_cannot_be_used_are_refused(client, address, words):
    assert words in refused(client.get(f"/v1/models/{address}"), 422)["detail"]


def test_a_tuned_model_shows_columns_and_no_p_values(client):
    model = train(client, "demo-prospects", "won", features=["acq_spend", "employees"], fit="tuned")
    assert any("@" in each["term"] for each in model["coefficients"])
    report = report_of(client, model)
    assert {"acq_spend", "employees"} <= set(report.texts["h3"])
    assert "p-value" not in report.text and "@" not in report.text


def test_a_tenure_model_shows_its_baseline_as_a_curve(client):
    report = report_of(client, {"name": "demo-churn"})
    assert "customer-months" in report.headline and "tenure_months" in report.texts["h3"]
    assert "plan=team" in report.text and not re.search(r"@|log1p|log\(", report.text)


def test_a_level_dropped_as_redundant_is_not_shown_as_having_no_effect(client):
    records = [
        {"plan": "paid" if row % 3 else "free", "tier": ["none", "low", "top"][row % 3], "won": won}
        for row, won in enumerate([0, 1, 1, 0, 0, 1, 0] * 30)
    ]
    records += [{"plan": "paid", "tier": "top", "won": 1}] * 5
    model = train(client, upload(client, records), "won", features=["plan", "tier"])
    text = report_of(client, model).text
    assert "low instead of top" in text and "none instead of top" not in text


def test_a_two_stage_probit_shows_both_equations(client):
    stage = {"target": "first_order", "features": ["log(employees)"]}
    model = train(client, "demo-prospects", "won", features=["source"], second_stage=stage)
    text = report_of(client, model).text
    assert f"first_order from {model['second_stage']['rows']} won leads" in text
    assert "log(employees)" in text and "source=referral" in text


def test_a_model_that_learnt_nothing_recommends_nothing(client):
    model = train(client, "demo-prospects", "won", features=[])
    report = report_of(client, model, **ECONOMICS)
    assert report.headline == "This model does not rank leads reliably better than chance."
    assert "What drives the score" not in report.texts["h2"]


def test_a_linear_report_loses_only_its_dots_with_the_data_set(client):
    dataset = upload(client, leads_csv(300))
    model = train(client, dataset, "spend", kind="linear", features=["visits"], segment_by="source")
    before = report_of(client, model)
    assert client.delete(f"/v1/datasets/{dataset['id']}").status_code == 204
    after = report_of(client, model)
    assert before.texts == after.texts and "Predicted against actual" in after.texts["h3"]
    assert {text.split()[0] for text in after.texts["h3"]} >= {"web", "referral", "event"}
    assert 280 <= before.tags.count("use") - after.tags.count("use") <= 300
    assert "since been deleted" in after.text


def test_a_campaign_report_gives_its_figures_and_both_baselines(client):
    campaign = ok(client.get("/v1/campaigns/demo-campaign"))
    report = Report(client.get("/v1/campaigns/demo-campaign/report"))
    assert report.headline == "The campaign paid."
    assert (
        f"Contact {campaign['targeted']} of {campaign['leads']} leads, "
        f"for an expected profit of {campaign['expected_profit']:,.0f}. It stops paying if "
        f"{campaign['break_even_anyway_share']:.0%} of its wins would come anyway."
    ) in report.text
    low, high = campaign["expected_profit_low"], campaign["expected_profit_high"]
    assert f"{low:,.0f} to {high:,.0f}" in report.text
    for baseline in campaign["baselines"].values():
        assert f"would earn {baseline['expected_profit']:,.0f}" in report.text
    assert f"Cut-off at {campaign['cut_off']['contacted']} leads" in report.text
    assert f"{campaign['rows'] - campaign['leads']} rows." in report.text


def test_a_campaign_that_contacts_nobody_says_so(client):
    economics = {"contribution": 100, "contact_cost": 300}
    request = {"model": "demo", "dataset_id": "demo-leads", "economics": economics}
    campaign = ok(client.post("/v1/campaigns", json=request), 201)
    report = Report(client.get(campaign["report_url"]))
    assert report.headline == "Contact nobody."
    loss = -campaign["baselines"]["everybody"]["expected_profit"]
    assert f"everybody would lose {loss:,.0f}." in report.text

    request["where"] = [{"column": "source", "op": "eq", "value": "pigeon"}]
    empty = ok(client.post("/v1/campaigns", json=request), 201)
    assert "No row of the file could be" in Report(client.get(empty["report_url"])).text


def test_a_valuation_report_gives_its_figures_and_assumptions(client):
    valuation = ok(client.get("/v1/valuations/demo-valuation"))
    report = Report(client.get("/v1/valuations/demo-valuation/report"))
    assert f"{valuation['total_clv']:,.0f} in all" in report.headline
    assert valuation["acquisition"]["verdict"] in report.text
    assert "Horizon 60 months Discount 10% a year" in report.text
    for group in valuation["quadrants"]:
        title = f"{group['value'].title()} value, {group['retention']} retention"
        assert f"{title} {group['customers']} customers" in report.texts["h3"]


def test_one_customer_who_loses_money_has_a_report(client):
    row = {"plan": "team", "seats": 3, "support_tickets": 1, "tenure_months": 4, "margin": -500}
    request = {"model": "demo-churn", "dataset_id": upload(client, [row])["id"], "horizon": 12}
    request |= {"value_column": "margin", "period": "month", "acquisition_cost": 0}
    valuation = ok(client.post("/v1/valuations", json=request), 201)
    report = Report(client.get(valuation["report_url"]))
    assert f"1 customer is worth −{-valuation['total_clv']:,.0f}" in report.headline
