import numpy as np
import pytest
from scipy.special import expit

from tests.support.api import ok, train, upload
from tests.support.pages import Report


@pytest.mark.parametrize("tied", [True, False])
def test_a_curve_that_runs_against_the_file_says_so(demo_client, tied):
    """Within a plan, years raise the risk. If long stayers have the safe plan, it falls overall."""
    random, rows = np.random.default_rng(0), 3000
    years = random.integers(0, 11, rows)
    is_fixed = random.random(rows) < (years / 10 if tied else 0.5)
    left = random.random(rows) < expit(0.1 * years - 3 * is_fixed)
    records = [
        {"years": int(y), "plan": "fixed" if fixed else "monthly", "churned": bool(gone)}
        for y, fixed, gone in zip(years, is_fixed, left, strict=True)
    ]
    model = train(demo_client, upload(demo_client, records), "churned", features=["years", "plan"])
    answer = ok(demo_client.post(f"/v1/models/{model['name']}/effects"))
    report = Report(demo_client.get(model["report_url"]))

    assert "(years 5)" in answer["typical_lead"] and "in plan" in answer["typical_lead"]
    assert answer["typical_lead"] in report.text and "Real customers, on average" in report.text
    effect = next(each for each in answer["effects"] if each["column"] == "years")
    assert effect["marginal_effect"] > 0
    assert effect["profile"]["scores"][-1] == pytest.approx(left[years == 10].mean(), abs=0.06)
    cautions = [note["message"] for note in answer["notes"] if note["code"] == "against_the_data"]
    assert len(cautions) == tied == ("do not read that as a trend" in report.text)
    for caution in cautions:
        assert "falls among the real customers, who also differ in plan" in caution
        assert caution in report.text


def test_telcos_risk_is_not_said_to_rise_with_tenure(demo_client, shared_data):
    customers = upload(demo_client, shared_data / "telco-churn.csv")
    request = {"tenure_column": "tenure", "tenure_unit": "month", "leavers_within": "all"}
    model = train(demo_client, customers, "Churn", features=["Contract"], **request)
    text = Report(demo_client.get(model["report_url"])).text
    assert "falls among the real customers, who also differ in Contract" in text
