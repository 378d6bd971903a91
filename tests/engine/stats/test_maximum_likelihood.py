"""The solver against statsmodels, firthmodels and finite differences."""

import numpy as np
import pytest
import statsmodels.api as sm
from firthmodels import FirthLogisticRegression
from numpy.testing import assert_allclose
from scipy import optimize, stats

from app.engine.stats import maximum_likelihood
from app.engine.stats.design import Design, Slot
from app.engine.stats.likelihood import Regression
from app.engine.stats.links import LINKS, inverse_mills
from app.engine.stats.maximum_likelihood import fit_likelihood
from tests.support.training import draw

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ORACLES = {"logit": sm.Logit, "probit": sm.Probit}


def solve(columns, outcomes, kind="logit", slots=()):
    design = Design.of(columns, slots)
    return fit_likelihood(Regression(design, outcomes * 1.0, np.ones(len(outcomes)), LINKS[kind]))


def assert_like_statsmodels(fit, columns, outcomes, kind):
    oracle = ORACLES[kind](outcomes, sm.add_constant(columns)).fit(disp=0, tol=1e-12)
    assert fit.method == "mle"
    assert_allclose(fit.coefficients[fit.free], oracle.params, rtol=1e-6)
    assert_allclose(np.sqrt(fit.covariance.diagonal()[fit.free]), oracle.bse, rtol=1e-6)
    assert fit.log_likelihood == pytest.approx(oracle.llf, rel=1e-10)


@pytest.mark.parametrize("kind", LINKS)
@pytest.mark.parametrize("outcome", [0.0, 1.0])
def test_slope_and_curvature_are_derivatives_far_into_the_tails(kind, outcome):
    scores, step = np.linspace(-300.1, 300.1, 241), 1e-4
    below, here, above = (
        LINKS[kind].likelihood(scores + shift, np.full(241, outcome)) for shift in (-step, 0, step)
    )
    assert_allclose(here.slope, (above.value - below.value) / (2 * step), 1e-5, 1e-300)
    assert_allclose(here.curvature, (below.slope - above.slope) / (2 * step), 1e-3, 1e-9)


def test_the_inverse_mills_ratio_holds_its_digits_in_both_tails():
    scores = np.array([-200.0, -30, -1, 0, 5, 30])
    expected = np.exp(stats.norm.logpdf(scores) - stats.norm.logcdf(scores))
    assert_allclose(inverse_mills(scores), expected, rtol=1e-9)


@pytest.mark.parametrize("kind", ORACLES)
@pytest.mark.parametrize("seed", range(5))
def test_estimates_and_errors_equal_statsmodels(kind, seed):
    rng = np.random.default_rng(seed)
    columns = rng.standard_t(4, size=(400, 4)) @ rng.normal(size=(4, 4))
    outcomes = draw(rng, columns @ rng.normal(size=4) - 1)
    assert_like_statsmodels(solve(columns, outcomes, kind), columns, outcomes, kind)


@pytest.mark.parametrize("kind", ORACLES)
def test_a_warm_start_from_a_sample_changes_nothing(kind, monkeypatch):
    monkeypatch.setattr(maximum_likelihood, "_SAMPLE_ROWS", 1000)
    rng = np.random.default_rng(0)
    x, level = rng.normal(size=10_000), rng.integers(1, 3, 10_000)
    # The sample is every tenth row. It misses level 0, and all rows in which the twin differs.
    level[1:400:10] = 0
    twin = x + (np.arange(10_000) % 10 == 3) * rng.normal(size=10_000)
    outcomes = draw(rng, x - level)
    fit = solve(np.column_stack([x, twin, 2 * x]), outcomes, kind, [Slot(range(4, 7), level)])
    assert fit.free.tolist() == [0, 1, 2, 4, 5]
    assert_like_statsmodels(fit, np.column_stack([x, twin, level == 0, level == 1]), outcomes, kind)


def separated(shape, seed):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(80, 3))
    outcomes = draw(rng, columns[:, 0])
    if shape == "complete":
        return columns, (columns[:, 0] + columns[:, 1] > 0) * 1
    columns[:, 2] = (
        outcomes * (rng.random(80) < 0.3) * (1 if shape == "flag" else columns[:, 2] ** 2)
    )
    return columns, outcomes


@pytest.mark.filterwarnings("ignore:Step-halving failed")  # The oracle, at rounding level.
@pytest.mark.parametrize("shape", ["complete", "flag", "amount"])
@pytest.mark.parametrize("seed", range(3))
def test_separation_gives_the_estimates_of_firthmodels(shape, seed):
    columns, outcomes = separated(shape, seed)
    fit = solve(columns, outcomes)
    oracle = FirthLogisticRegression(backend="numpy", max_iter=500, gtol=1e-8, xtol=1e-8)
    oracle.fit(columns, outcomes)
    assert fit.method == "firth"
    assert_allclose(fit.coefficients, [oracle.intercept_, *oracle.coef_], rtol=1e-4, atol=1e-5)
    assert shape == "complete" or fit.separated.tolist() == [3]


def test_a_separated_probit_maximises_the_penalised_likelihood():
    columns, outcomes = separated("flag", 0)
    full = sm.add_constant(columns)

    def loss(coefficients):
        z = full @ coefficients
        weights = stats.norm.pdf(z) ** 2 / (stats.norm.cdf(z) * stats.norm.sf(z))
        penalty = np.linalg.slogdet(full.T @ (full * weights[:, None]))[1] / 2
        return -stats.norm.logcdf((2 * outcomes - 1) * z).sum() - penalty

    expected = optimize.minimize(loss, np.zeros(4)).x
    assert_allclose(solve(columns, outcomes, "probit").coefficients, expected, atol=1e-4)


@pytest.mark.parametrize("kind", ORACLES)
def test_one_overlapping_pair_is_not_separation(kind):
    x = np.linspace(-1, 1, 200)[:, None]
    outcomes = (x[:, 0] > 0) * 1
    outcomes[[98, 101]] = 1, 0
    assert_like_statsmodels(solve(x + 0.3, outcomes, kind), x + 0.3, outcomes, kind)
