"""The general model of a buyer, against the textbook, numerical integration and simulation."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, stats

from app.engine.stats.attribute_effects import (
    AttributeRegression,
    NormalPrior,
    NotConverged,
    climb,
    supported_spread,
)
from app.engine.stats.purchase_lives import Lives, Pasts
from app.engine.stats.purchase_process import PurchaseHistories, PurchaseLikelihood, PurchaseProcess
from app.engine.stats.purchase_timing import CALENDAR, Gaps, fit_clock, fit_stages
from app.engine.stats.spend import SpendLikelihood, spend_slopes

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

PASTS = Pasts(np.array([0, 1, 4, 30]), np.array([0.0, 9, 40, 50]), np.array([30.0, 10, 52, 70]))


def lives(stages=1, mu=None, pasts=PASTS):
    each = np.ones(len(pasts.age))
    return Lives(pasts, stages, 1.3, 9 / stages * each, 0.9, 5 * each, mu and mu * each, 0.6)


def test_its_simplest_case_is_the_textbook_s():
    days = PurchaseHistories(PASTS.repeats, *(7 * np.array(PASTS[1:])).astype(int))
    textbook, times = PurchaseProcess("mbg", 1.3, 9, 0.9, 5), np.array([4.0, 52, 520])
    expected, _ = PurchaseLikelihood("mbg", days).at(np.array([1.3, 9, 0.9, 5]))
    assert lives().log_likelihood()[0].sum() == pytest.approx(expected)
    assert lives().alive() == pytest.approx(textbook.alive(days))
    assert (
        pytest.approx(textbook.purchases(days, times, np.eye(3)), 5e-3)
        == lives().purchases(times).T
    )
    assert lives().pairs_of_purchases(times)[1] == pytest.approx(
        textbook.pairs_of_purchases(days, 52), 1e-2
    )


@pytest.mark.parametrize("stages", [1, 3])
def test_the_likelihood_is_the_integral_over_everything_unseen(stages):
    ours, drift = lives(stages, 0.01), stats.lomax(1 / 0.6, scale=1 / (0.6 * 0.01))
    rates, dropout = np.geomspace(1e-6, 30, 1500), stats.beta(0.9, 5)
    for n, (x, last, age) in enumerate(zip(*PASTS, strict=True)):
        weights = (
            stats.gamma.pdf(rates, 1.3, scale=stages / 9)
            * rates ** (stages * x)
            * np.exp(-rates * last)
        )
        moments = np.linspace(last, age, 301)
        waits = stats.poisson.cdf(stages - 1, np.outer(moments - last, rates))
        waiting = integrate.simpson(waits * weights, x=rates)
        stays, drops = (dropout.expect(lambda p, n=n: (1 - p) ** n) for n in (x + 1, x))
        alive = stays * drift.sf(age) * waiting[-1]
        gone = (drops - stays) * drift.sf(last) * waiting[0]
        gone += stays * integrate.simpson(drift.pdf(moments) * waiting, x=moments)
        assert ours.log_likelihood()[0][n] == pytest.approx(np.log(alive + gone), abs=1e-3)
        assert ours.alive()[n] == pytest.approx(alive / (alive + gone), rel=1e-3)


@pytest.mark.parametrize(("stages", "mu"), [(1, None), (1, 0.02), (4, 0.005)])
def test_the_slopes_are_those_of_the_likelihood(stages, mu):
    ours = lives(stages, mu)
    for name, slope in zip(
        ["r", "alpha", "a", "b", "mu", "v"], ours.log_likelihood()[1], strict=True
    ):
        if (value := getattr(ours, name)) is not None:
            up, down = (
                replace(ours, **{name: value * np.exp(h)}).log_likelihood()[0]
                for h in (1e-5, -1e-5)
            )
            assert slope == pytest.approx((up - down) / 2e-5, abs=2e-3)


def test_the_slopes_of_spend_add_up_to_the_textbook_s():
    counts, means, at = np.array([1, 3, 8]), np.array([20.0, 55, 31]), np.array([5.0, 3, 20])
    value, gradient = SpendLikelihood(counts, means).at(at)
    assert spend_slopes(counts, means, 5, 3, np.full(3, 20.0)).sum(axis=1) == pytest.approx(
        [value, *gradient * at]
    )


@pytest.mark.parametrize(("stages", "mu"), [(1, 0.01), (2, 1e-9), (6, 0.01)])
@pytest.mark.parametrize(("x", "last", "age"), [(0, 0.0, 0.0), (3, 30.0, 42.0)])
def test_forecasts_are_those_of_simulated_customers_with_that_past(stages, mu, x, last, age):
    rng, draws, times = np.random.default_rng(0), 150_000, np.geomspace(2, 156, 16)
    rate = rng.gamma(1.3 + stages * x, 1 / (9 / stages + last), draws)
    drop = rng.beta(0.9, 5 + x + 1, draws)
    leaves = age + rng.exponential(1 / rng.gamma(1 / 0.6, 1 / (1 / (0.6 * mu) + age), draws))
    now = last + rng.gamma(stages, 1 / rate)
    silent, counts = now > age, np.zeros((len(times), draws))
    who = np.flatnonzero(silent)
    while len(who := who[now[who] < np.minimum(leaves[who], age + times[-1])]):
        counts[:, who] += now[who] <= age + times[:, None]
        who = who[rng.random(len(who)) >= drop[who]]
        now[who] += rng.gamma(stages, 1 / rate[who])
    ours, counts = (
        lives(stages, mu, Pasts(*(np.array([each]) for each in (x, last, age)))),
        counts[:, silent],
    )
    assert ours.chance_to_buy(times)[:, 0] == pytest.approx((counts > 0).mean(axis=1), abs=0.01)
    close = 0.03 if stages <= 2 else 0.05
    assert ours.purchases(times)[:, 0] == pytest.approx(counts.mean(axis=1), rel=close, abs=0.005)


def gaps_of(days):
    customers, ends = np.nonzero(days)
    again = np.flatnonzero(np.diff(customers) == 0) + 1
    return Gaps(customers[again], ends[again - 1], ends[again])


@pytest.mark.parametrize(("peak", "trend"), [(1, 0), (2.5, 0), (2.5, -0.3)])
def test_a_season_and_a_trend_are_told_from_growth_and_dropout(peak, trend):
    rng, days = np.random.default_rng(1), np.arange(1095)
    season = np.where(np.arange(12) == 5, peak, 1.0)
    speeds = season[days.astype("datetime64[D]").astype("datetime64[M]").astype(int) % 12]
    first = (1095 * rng.random((3000, 1)) ** 0.5).astype(int)
    there = (days > first) & (days < first + rng.exponential(600, first.shape))
    chances = rng.gamma(2, 0.012, first.shape) * speeds * np.exp(trend * days / 365)
    gaps = gaps_of((days == first) | (there & (rng.random(there.shape) < chances)))
    clock = fit_clock(gaps, 0, 1094, seasonal=True, trending=True)
    assert clock.season == pytest.approx(season / season.mean(), rel=0.13)
    assert clock.trend == pytest.approx(trend, abs=0.08) and fit_stages(gaps, clock) == 1


def test_even_gaps_are_found():
    rng = np.random.default_rng(2)
    days = rng.gamma(4, rng.uniform(5, 30, (500, 1)), (500, 6)).cumsum(axis=1).astype(int)
    assert (
        fit_stages(
            Gaps(np.arange(500).repeat(5), days[:, :-1].ravel(), days[:, 1:].ravel()), CALENDAR
        )
        == 4
    )


def test_a_normal_regression_gets_the_ridge_estimate_and_loses_its_noise():
    rng = np.random.default_rng(3)
    design = rng.normal(size=(2, 8000))
    y = 1 + 0.3 * design[0] + rng.normal(size=8000)

    def kernel(own, sums, rows):
        misses = y[rows] - own[0] - sums
        return -(misses[0] ** 2) / 2, misses, misses

    fit = climb(
        AttributeRegression(kernel, design, 1), NormalPrior(np.zeros(3), np.ones(3)), np.zeros(3)
    )
    full = np.vstack([np.ones(8000), design])
    covariance = np.linalg.inv(full @ full.T + np.eye(3))
    assert fit.point == pytest.approx(covariance @ full @ y, abs=0.004)
    assert fit.covariance.diagonal() == pytest.approx(covariance.diagonal(), rel=0.1)
    assert supported_spread(fit, [(np.array([1]), 2), (np.array([2]), 2)]).tolist() == [1, 0.25, 0]
    with pytest.raises(NotConverged):  # Its slopes point away from its maximum.
        wrong = AttributeRegression(lambda *at: (-kernel(*at)[0], *kernel(*at)[1:]), design, 1)
        climb(wrong, fit.prior, np.zeros(3))
