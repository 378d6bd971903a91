"""Many pairs that each do little, on a synthetic market whose true chances are known."""

import sqlite3
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from app.engine.scorecard.sql.query import scoring_query
from app.engine.scorecard.table_scores import score_table
from app.engine.stats import all_pairs
from app.engine.stats.design import Design
from app.engine.stats.likelihood import Regression
from app.engine.stats.links import LINKS
from app.engine.stats.maximum_likelihood import fit_penalised
from app.engine.training.tuning import tuning
from tests.support.training import assert_back_ends_agree, draw, fit, table_of
from tests.support.weak_pairs import Market

NOISE = [f"noise {number}" for number in range(8)]


class Case(NamedTuple):
    market: Market
    past: object
    new: object
    trained: object


def with_noise(leads, random):
    return leads.assign(**{name: random.choice(list("abc"), len(leads)) for name in NOISE})


def pairs_of(trained):
    return [term for term in trained.model.main.recipe.terms if len(term) > 1]


def predicted(trained, leads):
    return score_table(trained.model, table_of(leads), reasons=False).values


@pytest.fixture(scope="module")
def case():
    market = Market(0)
    past, new = (with_noise(market.leads(rows), market.random) for rows in (5000, 10_000))
    past["left"] = draw(market.random, market.log_odds(past))
    return Case(market, past, new, fit(past, "left", fit="tuned", meaning="churn"))


def test_weak_pairs_together_beat_the_strongest_alone_and_bring_in_no_noise(case, monkeypatch):
    monkeypatch.setattr(tuning, "_EVENTS_FOR_WEAK_PAIRS", np.inf)
    strongest = fit(case.past, "left", fit="tuned", meaning="churn")
    truth = expit(case.market.log_odds(case.new))
    with_weak, without = (
        np.mean((predicted(each, case.new) - truth) ** 2) for each in (case.trained, strongest)
    )
    assert with_weak < 0.85 * without
    assert len(pairs_of(case.trained)) > 40
    assert set(case.trained.figures.features).intersection(NOISE) <= set(strongest.figures.features)


def test_they_stay_calibrated_and_do_not_flatter_the_validation(case):
    chances, validation = predicted(case.trained, case.new), case.trained.figures.validation
    outcomes = draw(np.random.default_rng(1), case.market.log_odds(case.new))
    log_odds = np.log(chances / (1 - chances))[:, None]
    slope = LogisticRegression(C=np.inf).fit(log_odds, outcomes).coef_[0, 0]
    assert slope == pytest.approx(1, abs=0.1)
    assert validation.auc == pytest.approx(roc_auc_score(outcomes, chances), abs=0.02)


def test_effects_keep_their_coverage(case):
    covered, past = [], case.past[:1500]
    for effect in case.trained.effects["main"]:
        if effect.level and effect.column not in NOISE:
            changed, base = (
                expit(case.market.log_odds(past.assign(**{effect.column: level}))).mean()
                for level in (effect.level, effect.reference)
            )
            covered.append(effect.ci_low < changed - base < effect.ci_high)
    assert len(covered) > 25 and np.mean(covered) >= 0.85


def test_plausible_models_stray_about_as_far_as_the_truth_does(case):
    model, frame = case.trained.model, score_table(case.trained.model, table_of(case.new)).frame
    scores = model.scores(frame)
    strays = np.mean([np.var(each.scores(frame) - scores) for each in model.plausible_models()])
    assert 0.5 < strays / np.var(case.market.log_odds(case.new) - scores) < 2


def test_all_back_ends_write_them(case):
    leads, model = case.new[:60].astype(object), case.trained.model
    leads.loc[:4, "c1"], leads.loc[3:8, "n0"], leads.loc[7:9, "c4"] = "unseen", None, None
    assert_back_ends_agree(model, table_of(leads))
    with closing(sqlite3.connect(":memory:")) as connection:
        leads.to_sql("leads", connection, index=False)
        rows = connection.execute(scoring_query(model, "sqlite", "leads")).fetchall()
    assert [row[-1] for row in rows] == pytest.approx(predicted(case.trained, leads), abs=1e-11)


def test_amounts_get_them_too():
    market = Market(1)
    past, new = market.leads(3000), market.leads(3000)
    past["amount"] = 100 * (market.log_odds(past) + market.random.normal(0, 1.2, len(past)))
    trained = fit(past, "amount", kind="linear", fit="tuned")
    truth = 100 * market.log_odds(new)
    assert len(pairs_of(trained)) > 40
    assert np.mean((predicted(trained, new) - truth) ** 2) < 0.2 * truth.var()


def test_one_strong_pair_brings_no_weak_ones():
    market = Market(2, spread=0)
    past = market.leads(4000)
    odds = market.log_odds(past) + 1.5 * (past.flag ^ (past.c0 == "v0"))
    assert len(pairs_of(fit(past.assign(won=draw(market.random, odds)), fit="tuned"))) <= 3


def test_the_solver_agrees_with_a_ridge_on_the_products_written_out(monkeypatch):
    monkeypatch.setattr(all_pairs, "_TOLERANCE", 1e-12)
    monkeypatch.setattr(all_pairs, "_MOST_STEPS", 50)
    monkeypatch.setattr(all_pairs, "_updated", lambda squares, _: np.full(squares.shape, 0.05))
    random, sizes = np.random.default_rng(0), [2, 1, 3]
    z = (random.normal(size=(500, 6)) + random.normal(size=(500, 1)) / 2).astype(np.float32)
    owners = np.repeat(range(3), sizes)
    first, second = np.nonzero(owners[:, None] < owners)
    written = np.c_[z, z[:, first] * z[:, second]].astype(float)
    outcomes = draw(random, written @ random.normal(0, 0.2, written.shape[1]))
    regression = Regression(Design.of(written[:, :6]), outcomes * 1.0, np.ones(500), LINKS["logit"])
    penalty, ones = np.diag([0.0, *[1 / 0.05] * 6]), np.ones((3, 3))
    found = all_pairs.fit_pairs(
        all_pairs.Products([z[:300], z[300:]], sizes),
        regression,
        penalty,
        fit_penalised(regression, penalty, np.zeros(7)),
        np.triu(0.05 * ones, 1),
        all_pairs.Costs(0 * ones, ones, room=9),
    )
    oracle = LogisticRegression(C=0.05, tol=1e-10).fit(written, outcomes)
    ours = np.append(found.coefficients, found.matrix[first, second])
    assert ours == pytest.approx(np.append(oracle.intercept_, oracle.coef_), abs=1e-4)
