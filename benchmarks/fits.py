"""The numerics alone, on arrays already in memory. A fit gives estimates and standard errors."""

from functools import partial
from pathlib import Path

import numpy as np
from scipy import special

from app.engine.money.economics import Economics
from app.engine.money.profit import targeting
from app.engine.stats.arrays import Floats
from app.engine.stats.design import Design, Slot
from app.engine.stats.likelihood import Regression
from app.engine.stats.links import LINKS, Kind
from app.engine.stats.maximum_likelihood import fit_likelihood
from benchmarks import synthetic
from benchmarks.harness import OURS, Result, Work, race, report


def logit(_: Path) -> None:
    """logit with standard errors, 1M rows of 50 numbers"""
    contestants = {OURS: partial(_ours, "logit"), "glum": _glum}
    for solver in ("lbfgs", "newton-cholesky"):
        contestants[f"scikit-learn {solver}"] = partial(_scikit_learn, solver)
    _report(race(contestants))


def probit(_: Path) -> None:
    """probit with standard errors, 1M rows of 50 numbers"""
    _report(race({OURS: partial(_ours, "probit"), "statsmodels": _statsmodels}, rounds=3))


def categories(_: Path) -> None:
    """logit with standard errors, 1M rows of 10 numbers and 10 categories"""
    _report(race({OURS: _ours_with_categories, "glum": _glum_with_categories}))


def empa(_: Path) -> None:
    """EMPA and its fraction, 1M scores"""
    _report(race({OURS: _our_empa, "Empulse": _empulse}))


def _report(results: dict[str, Result]) -> None:
    ours = results[OURS].value
    report(results, lambda value: f"differs by {np.abs(value / ours - 1).max():.0e} at most")


def _fit(design: Design, outcomes: Floats, kind: Kind) -> Floats:
    fit = fit_likelihood(Regression(design, outcomes, np.ones(design.rows), LINKS[kind]))
    return np.array([fit.coefficients, np.sqrt(fit.covariance.diagonal())])[:, fit.free]


def _ours(kind: Kind) -> Work:
    numbers, outcomes = synthetic.numbers_only()
    return lambda: _fit(Design.of(numbers), outcomes, kind)


def _ours_with_categories() -> Work:
    numbers, codes, outcomes = synthetic.mixed()
    starts = 1 + numbers.shape[1] + synthetic.LEVELS * np.arange(len(codes))
    # Our reference level is the last and glum's the first, so the codes turn by one.
    slots = [
        Slot(range(start, start + synthetic.LEVELS), (row - 1) % synthetic.LEVELS)
        for start, row in zip(starts, codes, strict=True)
    ]
    return lambda: _fit(Design.of(numbers, slots), outcomes, "logit")


def _glum_fit(columns: object, outcomes: Floats) -> Floats:
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family="binomial", alpha=0, drop_first=True, gradient_tol=1e-8, robust=False
    ).fit(columns, outcomes)
    covariance = model.covariance_matrix(columns, outcomes, dispersion=1)
    # glum's covariance carries a factor n / (n − p) for small samples.
    variances = covariance.diagonal() * (1 - (len(model.coef_) + 1) / len(outcomes))
    return np.array([np.r_[model.intercept_, model.coef_], np.sqrt(variances)])


def _glum() -> Work:
    return partial(_glum_fit, *synthetic.numbers_only())


def _glum_with_categories() -> Work:
    import pandas as pd

    numbers, codes, outcomes = synthetic.mixed()
    frame = pd.DataFrame(numbers, columns=synthetic.NUMBERS)
    for name, row in zip(synthetic.CATEGORIES, codes, strict=True):
        frame[name] = pd.Categorical(row)
    return partial(_glum_fit, frame, outcomes)


def _scikit_learn(solver: str) -> Work:
    from sklearn.linear_model import LogisticRegression

    numbers, outcomes = synthetic.numbers_only()

    def fit() -> Floats:
        model = LogisticRegression(C=np.inf, solver=solver, tol=1e-8).fit(numbers, outcomes)
        chances = special.expit(model.decision_function(numbers))
        roots = np.sqrt(chances * (1 - chances))
        rooted = numbers * roots[:, None]
        edge = roots @ rooted
        hessian = np.block([[roots @ roots, edge], [edge[:, None], rooted.T @ rooted]])
        errors = np.sqrt(np.linalg.inv(hessian).diagonal())
        return np.array([np.r_[model.intercept_, model.coef_[0]], errors])

    return fit


def _statsmodels() -> Work:
    import statsmodels.api as sm

    numbers, outcomes = synthetic.numbers_only()
    columns = sm.add_constant(numbers)

    def fit() -> Floats:
        result = sm.Probit(outcomes, columns, check_rank=False).fit(disp=False)
        return np.array([result.params, result.bse])

    return fit


def _scores() -> tuple[Floats, Floats]:
    random = np.random.default_rng(0)
    scores = special.expit(random.normal(-4, 1.5, synthetic.ROWS))
    return (random.random(len(scores)) < scores) * 1.0, scores


def _our_empa() -> Work:
    outcomes, scores = _scores()
    economics = Economics(8000, 50, contribution_sd=8000 / np.sqrt(12), sales_cost=500)

    def measure() -> Floats:
        result = targeting(outcomes, scores, economics)
        return np.array([result.max_profit_per_lead, result.target_fraction])

    return measure


def _empulse() -> Work:
    from empulse.metrics import empa_score

    outcomes, scores = _scores()
    money = {"alpha": 12, "beta": 8000 / 12, "contact_cost": 50, "sales_cost": 500}
    money |= {"direct_selling": 1, "commission": 0}
    measures = (empa_score, empa_score.optimal_rate)
    return lambda: np.array([measure(outcomes, scores, **money) for measure in measures])
