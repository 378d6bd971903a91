"""Validation must not flatter, and `evaluate` and drift must not cry wolf."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from app.engine.money.economics import Economics
from app.engine.training import validation
from tests.support.training import draw, fit, notes, prospects, table_of


def noise(seed, rows=400, wins=40):
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 30)).round(3))
    return frame.add_prefix("x").assign(won=(np.arange(rows) < wins) * 1)


@pytest.mark.parametrize("tuning", ["plain", "tuned"])
@pytest.mark.slow
def test_noise_earns_neither_an_auc_nor_a_profit(tuning):
    features = [f"x{number}" for number in range(30)] if tuning == "plain" else None
    request = {"fit": tuning, "features": features, "economics": Economics(400, 50)}
    found = [fit(noise(seed), **request).figures.validation for seed in range(10)]
    assert np.mean([each.auc for each in found]) == pytest.approx(0.5, abs=0.04)
    assert sum(each.expected_profit_low > 0 for each in found) <= 1
    assert sum(each.verdict.startswith("Do not spend") for each in found) >= 9


@pytest.mark.parametrize(("times", "ids"), [(2, None), (2, 200), (2, 400), (8, None)])
def test_copies_of_a_lead_stay_together_and_add_no_certainty(times, ids):
    frame = noise(0, rows=200)
    copies = pd.concat([frame] * times, ignore_index=True)
    if ids:
        copies["lead_id"] = copies.index % ids
    if ids == 200:
        copies.loc[200:, "x0"] += 0.01
    once, copied = fit(frame).figures.validation, fit(copies).figures.validation
    assert copied.auc == pytest.approx(once.auc, abs=0.02)
    assert copied.auc_high - copied.auc_low == pytest.approx(once.auc_high - once.auc_low, rel=0.1)


@pytest.mark.parametrize("digits", [6, 2], ids=["distinct leads", "leads that look alike"])
def test_with_a_date_column_the_newest_leads_judge_the_older_ones(digits):
    rng, day = np.random.default_rng(0), np.arange(4000)
    x = rng.uniform(-2, 2, 4000).round(digits)
    won = draw(rng, np.where(day < 3000, 2 * x, -2 * x))
    frame = {"x": x, "won": won, "created": np.datetime64("2012-01-01") + day}
    found = fit(frame, date_column="created").figures.validation
    assert (found.method, found.rows) == ("newest_rows", 1000)
    assert found.auc == pytest.approx(roc_auc_score(won[3000:], x[3000:]))


def test_dates_that_cannot_split_the_leads_fall_back_to_folds():
    trained = fit(prospects().assign(created="2026-01-15"), date_column="created")
    assert trained.figures.validation.method == "out_of_fold" and "dates_not_used" in notes(trained)


def test_large_data_is_judged_on_one_hold_out_and_fitted_on_all(monkeypatch):
    table = table_of(prospects(8000))
    folded = fit(table).figures
    monkeypatch.setattr(validation, "_FOLDED_ROWS", 5000)
    single = fit(table).figures
    assert (folded.validation.method, single.validation.method) == ("out_of_fold", "hold_out")
    assert single.validation.rows == pytest.approx(2000, rel=0.02)
    assert single.validation.auc_low < folded.validation.auc < single.validation.auc_high
    assert single.coefficients == folded.coefficients
