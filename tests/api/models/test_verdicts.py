"""A verdict opens with its conclusion, and its evidence is the answer's own figures."""

import pytest

from app.engine.explaining.number_formats import percent
from tests.support.api import ok
from tests.support.pages import Report


def test_a_model_of_wins_sets_its_best_leads_against_all(demo_client):
    found = ok(demo_client.get("/v1/models/demo@1"))["validation"]
    best, overall = percent(found["deciles"][0]["actual"]), percent(found["calibration"]["actual"])
    assert found["verdict"].startswith("The model is good at picking out the leads that will be")
    assert f"the 10% it scored highest, {best} were won, against {overall} of" in found["verdict"]


def test_a_tenure_model_speaks_of_customers_and_of_one_period(demo_client):
    verdict = ok(demo_client.get("/v1/models/demo-churn@1"))["validation"]["verdict"]
    assert "customers who will leave" in verdict and "most at risk" in verdict
    assert verdict.endswith("These figures are for one month at a time.")
    headline = Report(demo_client.get("/v1/models/demo-churn@1/report")).headline
    assert "most at risk" in headline and headline.endswith("of all departures.")


def test_an_uplift_model_sets_its_better_half_against_a_random_one(demo_client):
    found = ok(demo_client.get("/v1/models/demo-uplift@1"))["validation"]
    added = {point["fraction"]: point["added"] for point in found["uplift"]["curve"]}
    conclusion = found["verdict"].split(". ")[0]
    assert f"adds {found['uplift']['gain']:.1f} wins for every 1,000 leads" in conclusion
    assert f"added {added[0.5]:.1f} for every 1,000" in found["verdict"]
    assert found["verdict"].endswith(f"against {added[1] / 2:.1f} for a random half.")


def test_a_backtest_opens_with_how_close_it_came(demo_client):
    found = ok(demo_client.get("/v1/models/demo-purchases@1"))["backtest"]
    assert found["verdict"].split(". ")[0].endswith("came close")
    assert found["revenue_error"] == pytest.approx(-0.05, abs=0.05)
    assert f"the forecast was {percent(-found['revenue_error'])} too low" in found["verdict"]
