"""From a test to a list, to its measured result, and to the next model."""

import numpy as np
import pandas as pd
import pytest

from app.demo import synthetic
from tests.support.api import ok, refused, train, unique_name, upload
from tests.support.databases import sqlite_only
from tests.support.downloads import csv_rows, numbers
from tests.support.markets import randomised_test
from tests.support.pages import Report

FEATURES = ["channel", "interest", "thrift"]


def store(client, frame):
    return upload(client, frame.to_csv(index=False))["id"]


def ask(client, **request):
    return client.post("/v1/campaigns?wait=120", json=request)


def lists(client, campaign):
    address = f"/v1/campaigns/{campaign['id']}"
    return (csv_rows(client.get(f"{address}/{part}")) for part in ("rows", "holdout"))


def send_results(client, campaign, outcomes, **request):
    body = {"dataset_id": store(client, outcomes), **request}
    return client.post(f"/v1/campaigns/{campaign['id']}/results", json=body)


def page(client, campaign):
    return Report(client.get(f"/v1/campaigns/{campaign['id']}/report"))


def test_a_campaign_on_a_test_is_measured_and_teaches_the_next_model(client):
    past, new, chances = randomised_test(0, "each suits some", rows=8000)
    model = train(client, store(client, past), "won", treatment_column="offer", features=FEATURES)
    assert (model["control"], model["treatment_column"]) == ("none", "offer")
    assert (
        "Who is persuaded by call"
        in Report(client.get(f"/v1/models/{model['name']}/report")).texts["h2"]
    )
    score = ok(client.post(f"/v1/models/{model['name']}/score", json=new.iloc[0].to_dict()))
    file = {"file": ("new.csv", new[:5].to_csv(index=False))}
    row = csv_rows(client.post(f"/v1/models/{model['name']}/score/file", files=file))[0]
    assert (float(row["leadlift_uplift"]), row["leadlift_treatment"]) == (
        score["uplift"],
        score["treatment"],
    )

    costs = {"call": 40, "Voucher": 10}
    terms = {"economics": {"contribution": 500}, "treatment_costs": costs, "holdout_fraction": 0.3}
    campaign = ok(ask(client, model=model["name"], dataset_id=store(client, new), **terms), 201)
    contacted, withheld = lists(client, campaign)
    assert (len(contacted), len(withheld)) == (campaign["targeted"], campaign["holdout"]["leads"])
    assert not {row["ref"] for row in contacted} & {row["ref"] for row in withheld}
    refused(client.get(f"/v1/campaigns/{campaign['id']}/results"), 404, "results_not_found")

    given = new.ref.map({row["ref"]: row["leadlift_treatment"] for row in contacted}).fillna("none")
    truly = chances.to_numpy()[np.arange(len(new)), chances.columns.get_indexer(given)]
    won = np.random.default_rng(1).random(len(new)) < truly
    assert client.delete(f"/v1/models/{model['name']}").status_code == 204
    results = ok(send_results(client, campaign, new[["ref"]].assign(won=won)), 201)
    effect, added = results["effect"], (truly - chances["none"])[given != "none"]
    assert effect["low"] < added.mean() < effect["high"]
    profit = 500 * added.sum() - campaign["contact_spend"]
    assert effect["added_profit_low"] < profit < effect["added_profit_high"]
    assert results["promised_profit"] == pytest.approx(campaign["expected_profit"])
    assert results["ids"]["unknown"] == len(new) - len(contacted) - len(withheld)
    assert ok(client.get(f"/v1/campaigns/{campaign['id']}"))["results"] == results
    assert results["verdict"] in page(client, campaign).text
    assert results["verdict"].startswith("The campaign paid.") == (effect["added_profit_low"] > 0)

    request = {"name": unique_name(), **results["training"], "fit": "plain"}
    learnt = ok(client.post("/v1/models?wait=120", json=request), 201)
    assert learnt["rows_used"] == results["ids"]["matched"] and learnt["id_column"] == "ref"
    measured = learnt["validation"]["uplift"]["effects"][0]
    assert measured["low"] < added.mean() < measured["high"]


@sqlite_only
def test_an_ordinary_campaign_says_what_it_counts_and_is_compared_with_it(client, model):
    leads = pd.DataFrame(synthetic.leads().to_dicts())
    terms = {"economics": {"contribution": 400, "contact_cost": 50}}
    terms["contribution_column"] = "acq_spend"
    campaign = ok(ask(client, model=model, dataset_id=store(client, leads), **terms), 201)
    assert campaign["counts"] == "all_wins" and campaign["holdout"] is None
    assert "counts all wins of contacted leads" in page(client, campaign).text
    contacted, withheld = lists(client, campaign)
    outcomes = pd.DataFrame(synthetic.outcomes().to_dicts())
    results = ok(send_results(client, campaign, outcomes), 201)
    won = outcomes.set_index("lead_id").won[[row["lead_id"] for row in contacted]] == "yes"
    earned = np.array(numbers(contacted, "acq_spend")) @ won.to_numpy() - 50 * len(won)
    assert (results["conversions"], results["effect"], withheld) == (won.sum(), None, [])
    assert results["earned_profit"] == pytest.approx(earned)
    assert "treatment_column" not in results["training"]
    refused(send_results(client, campaign, outcomes.assign(lead_id="x")), 422, "no_matching_ids")
    assert ok(client.get(f"/v1/campaigns/{campaign['id']}/results")) == results


@sqlite_only
def test_on_hillstroms_test_only_added_visits_are_promised(client, shared_data):
    test = upload(client, shared_data / "hillstrom.csv")
    features = ["recency", "history", "mens", "womens", "newbie"]
    terms = {"dataset_id": test["id"], "include_closed": True}
    terms["economics"] = {"contribution": 10, "contact_cost": 1.2}
    ordinary = train(client, test, "visit", features=features)
    problem = refused(ask(client, model=ordinary["name"], **terms), 422, "randomised_test")
    assert "`treatment_column` 'segment'" in problem["detail"]
    uplift = train(client, test, "visit", features=features, treatment_column="segment")
    rates = pd.read_csv(shared_data / "hillstrom.csv").groupby("segment").visit.mean()
    for each in uplift["validation"]["uplift"]["effects"]:
        difference = rates[each["treatment"]] - rates["No E-Mail"]
        assert each["effect"] == pytest.approx(difference, abs=0.002)
    campaign = ok(ask(client, model=uplift["name"], **terms), 201)
    assert campaign["target_fraction"] < 0.15 and campaign["expected_profit"] < 1500
    assert campaign["baselines"]["everybody"]["expected_profit"] < -20_000


def test_a_retention_offer_goes_from_a_valuation_to_its_measured_save_rate(client):
    customers = pd.DataFrame(synthetic.customers(6000).to_dicts())
    by_tenure = {"tenure_column": "tenure_months", "leavers_within": "all"}
    dataset_id = store(client, customers)
    model = train(client, dataset_id, "churned", features=["plan", "support_tickets"], **by_tenure)
    valued = {"model": model["name"], "dataset_id": dataset_id, "value_column": "monthly_revenue"}
    valued |= {"period": "month", "horizon": 36}
    valuation = ok(client.post("/v1/valuations?wait=120", json=valued), 201)
    offer = {"valuation_id": valuation["id"], "save_rate": 0.5, "offer_cost": 50, "contact_cost": 5}
    refused(ask(client, retention=offer, model="another"), 422, "valuation_mismatch")
    refused(ask(client, retention=offer, anyway_share=0.5), 422, "invalid_request")
    refused(ask(client, retention=offer | {"periods": 37}), 422, "invalid_request")
    refused(ask(client, retention=offer | {"valuation_id": "gone"}), 404, "valuation_not_found")
    campaign = ok(ask(client, retention=offer | {"periods": 12}, holdout_fraction=0.4), 201)
    assert 0 < campaign["retention"]["break_even_save_rate"] < 0.5
    assert "This list breaks even at a save rate of" in page(client, campaign).text

    contacted, withheld = lists(client, campaign)
    risks = np.array(numbers(contacted + withheld, "leadlift_churn_probability"))
    risks[: len(contacted)] *= 0.5
    left = np.random.default_rng(0).random(len(risks)) < risks
    ids = [row["customer_id"] for row in contacted + withheld]
    outcomes = pd.DataFrame({"Customer ID": ids, "churned": np.where(left, "Yes", "No")})
    results = ok(send_results(client, campaign, outcomes), 201)
    effect = results["effect"]
    assert effect["save_rate"] == pytest.approx(0.5, abs=0.15)
    assert effect["added_profit_low"] < campaign["expected_profit"] < effect["added_profit_high"]
    request = {"name": unique_name(), **results["training"], "features": ["plan"]}
    learnt = ok(client.post("/v1/models?wait=120", json=request), 201)
    assert learnt["validation"]["uplift"]["effects"][0]["low"] > 0
