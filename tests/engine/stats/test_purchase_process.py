import mpmath
import numpy as np
import pytest
from lifetimes import BetaGeoFitter, GammaGammaFitter, ModifiedBetaGeoFitter
from scipy import integrate

from app.engine.money.purchase_attributes import Arrivals
from app.engine.money.purchases import Buyers, TextbookBuying
from app.engine.stats.bounded import fit_bounded
from app.engine.stats.purchase_process import PurchaseHistories, PurchaseLikelihood, PurchaseProcess
from app.engine.stats.spend import Spend, Spending, SpendLikelihood

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def simulate(rng, customers, variant, r, alpha, a, b):
    """Wait by wait, with no merging of days, and so apart from the demo's shop."""
    rates, dropout = rng.gamma(r, 1 / (7 * alpha), customers), rng.beta(a, b, customers)
    age, now = rng.integers(200, 700, customers), np.zeros(customers)
    repeats = np.zeros(customers, int)
    active = rng.random(customers) >= dropout * (variant == "mbg")
    while active.any():
        arrival = now + rng.exponential(size=customers) / np.maximum(rates, 1e-12)
        active &= arrival < age
        now, repeats = np.where(active, arrival, now), repeats + active
        active &= rng.random(customers) >= dropout
    return PurchaseHistories(repeats, np.round(now).astype(int), age)


def one(repeats, last, age):
    return PurchaseHistories(*np.array([[repeats], [last], [age]]))


@pytest.mark.parametrize(
    ("variant", "oracle"), [("bg", BetaGeoFitter), ("mbg", ModifiedBetaGeoFitter)]
)
def test_the_true_parameters_are_recovered_with_the_errors_of_lifetimes(variant, oracle):
    truth = np.array([0.7, 8.0, 0.9, 3.0])
    histories = simulate(np.random.default_rng(1), 12_000, variant, *truth)
    fit = fit_bounded(PurchaseLikelihood(variant, histories))
    errors = fit.standard_errors()
    assert (np.abs(fit.parameters - truth) < 3 * errors).all() and (errors < 0.15 * truth).all()
    assert np.std(fit.plausible_parameters(), axis=0) == pytest.approx(errors, rel=0.5)
    columns = histories.repeats, histories.last / 7, histories.age / 7
    theirs, terms = oracle().fit(*columns), ["r", "alpha", "a", "b"]
    assert fit.parameters == pytest.approx(theirs.params_[terms].to_numpy(), rel=1e-3)
    assert errors == pytest.approx(theirs.standard_errors_[terms].to_numpy(), rel=1e-2)
    alive = PurchaseProcess(variant, *fit.parameters).alive(histories)
    assert alive == pytest.approx(theirs.conditional_probability_alive(*columns), abs=1e-4)


def test_the_true_spend_is_recovered_with_the_errors_of_lifetimes():
    rng, truth = np.random.default_rng(2), np.array([5.0, 3.5, 20.0])
    counts = rng.geometric(0.3, 4000)
    means = rng.gamma(5 * counts, 1 / rng.gamma(3.5, 1 / 20, 4000)) / counts
    fit, theirs = fit_bounded(SpendLikelihood(counts, means)), GammaGammaFitter().fit(counts, means)
    assert (np.abs(fit.parameters - truth) < 3 * fit.standard_errors()).all()
    assert fit.parameters == pytest.approx(theirs.params_.to_numpy(), rel=1e-3)
    assert fit.standard_errors() == pytest.approx(theirs.standard_errors_.to_numpy(), rel=1e-2)
    in_cents = fit_bounded(SpendLikelihood(counts, 1e6 * means))
    assert in_cents.parameters == pytest.approx(fit.parameters * [1, 1, 1e6], rel=1e-4)


def test_a_maximum_on_the_boundary_is_found_and_has_no_standard_error():
    """Buyers at steady intervals, all of whom have just bought."""
    repeats = np.arange(1, 41).repeat(5)
    histories = PurchaseHistories(repeats, np.full(200, 364), np.full(200, 365))
    fit = fit_bounded(PurchaseLikelihood("mbg", histories))
    assert np.isnan(fit.standard_errors()).tolist() == [False, False, True, True]
    assert PurchaseProcess("mbg", *fit.parameters).alive(histories).min() > 0.9999


@pytest.mark.parametrize("a", [1e-9, 0.01, 0.8, 1.0, 2.5, 3000.0])
@pytest.mark.parametrize(
    ("b", "repeats", "age", "weeks"),
    [(2.4, 2, 272, 39), (1e-4, 0, 0, 52), (0.3, 0, 3, 5200), (40.0, 1500, 1800, 520)],
)
def test_expected_purchases_are_the_published_formula_at_any_size(a, b, repeats, age, weeks):
    process = PurchaseProcess("bg", 0.5, 2.0, a, b)
    (ours,) = process.purchases(one(repeats, age, age), np.array([weeks]), np.ones(1))
    with mpmath.workdps(60):
        shape, exact = mpmath.mpf(0.5) + repeats, mpmath.mpf(a) + mpmath.mpf(10) ** -25
        both, z = exact + b + repeats - 1, weeks / (2 + mpmath.mpf(age) / 7 + weeks)
        series = mpmath.hyp2f1(shape, mpmath.mpf(b) + repeats, both, z, maxterms=10**6)
        assert ours == pytest.approx(float(both / (exact - 1) * (1 - (1 - z) ** shape * series)))


def test_the_discounted_value_and_its_square_are_those_of_a_simulated_customer():
    buying = TextbookBuying(PurchaseProcess("mbg", 0.7, 8, 0.9, 3), spend=Spend(5, 4, 20, 33, 1))
    spending = Spending(np.array([3]), np.array([50.0]), np.zeros(1))
    buyers = Buyers(
        one(3, 100, 140), spending, Arrivals(np.array([0]), np.ones(1), np.ones((1, 0)))
    )
    rng, draws = np.random.default_rng(0), 400_000
    bought = np.minimum(
        rng.poisson(52 * rng.gamma(3.7, 1 / 28, draws)), rng.geometric(rng.beta(0.9, 7, draws))
    )
    revenue = rng.gamma(5 * bought, 1 / rng.gamma(19, 1 / 170, draws))
    year = buying.prospect(buyers, 52)
    assert year.value_if_alive == pytest.approx(revenue.mean(), rel=0.005)
    assert buying.squared_value(buyers, year, 52) == pytest.approx((revenue**2).mean(), rel=0.01)

    weeks = np.linspace(0, 520, 4001)
    so_far = buying.process.purchases(buyers.histories, weeks, np.eye(len(weeks)))[0]
    by_steps = integrate.trapezoid(1.2 ** (-weeks / 52), so_far)
    assert buying.prospect(buyers, 520, 0.2).discounted_purchases == pytest.approx(by_steps, 1e-5)
    by_year = buying.by_period(buyers, np.ones((1, 1)), 52.0 * np.arange(1, 11), 0.2)[0]
    assert by_year.sum() == pytest.approx(by_steps, 1e-4)
    assert by_year[0] == pytest.approx(buying.prospect(buyers, 52, 0.2).discounted_purchases, 1e-4)


@pytest.mark.parametrize("q", [0.4, 1.0, 1.01])
def test_a_tail_with_no_mean_is_held_to_the_observed_one(q):
    spending = Spending(np.array([0, 1, 50]), np.array([0.0, 10.0, 900.0]), np.zeros(3))
    unknown, small, large = Spend(2, q, 30, 400, 1).expected(spending)
    assert unknown == pytest.approx(400) and 10 < small < 50 and 890 < large < 900
