"""Coefficients that minimise the expected acquisition cost, calibrated back to probabilities."""

from dataclasses import replace

import numpy as np
from scipy import optimize, special

from app.engine.money.economics import Economics
from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.design import Chunk, Design
from app.engine.stats.folds import deal
from app.engine.stats.likelihood import Regression
from app.engine.stats.links import RowTerms
from app.engine.stats.maximum_likelihood import Fit, fit_likelihood, fit_penalised

# Inner folds only choose among three ties, so a few will do.
_FOLDS = 3
# The tie keeps the search near its start, where it gains little after so many steps.
_STEPS = 15
# How firmly the coefficients are tied to the likelihood's, from firm to loose.
_TIES = (2.0, 0.4, 0.08)
# The cost of a soft decision is lowest for a sharp one, so the search starts this much sharper.
_SHARPNESS = 2.0
_FAINT_RIDGE = 0.01


def fit_for_profit(
    regression: Regression,
    likeliest: Fit,
    penalty: Floats,
    economics: Economics,
    groups: Integers,
) -> Fit:
    """The expected cost `p·(−B·y + c·(1 − y))` is `−(B + c)·p·(y − t)`, with t the break-even.

    Left alone, that objective drives every `p` to 0 or 1, so the coefficients are tied to the
    likelihood's. Rows that a fit has not seen choose the tie and calibrate its scores.
    """
    threshold, free = economics.break_even_probability, likeliest.free
    # Steps are taken in standard errors of the likelihood fit, where the tie is a plain ridge.
    axes = np.zeros((regression.design.width, len(free)))
    axes[free] = np.linalg.cholesky(likeliest.covariance[np.ix_(free, free)])
    ridge = penalty + _FAINT_RIDGE * np.eye(len(penalty))
    folds = deal(groups, regression.outcomes > 0, _FOLDS)
    scores = np.zeros((len(_TIES), len(folds)))
    for fold in range(_FOLDS):
        seen, unseen = (regression.take(np.flatnonzero(s)) for s in (folds != fold, folds == fold))
        start = fit_penalised(seen, ridge, likeliest.coefficients, tolerance=0.01).coefficients
        for row, tie in zip(scores, _TIES, strict=True):
            row[folds == fold] = unseen.design.times(_cheapest(seen, start, axes, threshold, tie))
    profits = special.expit(_SHARPNESS * scores) @ (
        regression.weights * (regression.outcomes - threshold)
    )
    best = int(profits.argmax())
    calibration = fit_likelihood(replace(regression, design=Design.of(scores[best][:, None])))
    offset, slope = calibration.coefficients
    coefficients = slope * _cheapest(
        regression, likeliest.coefficients, axes, threshold, _TIES[best]
    )
    coefficients[0] += offset
    log_likelihood = float(regression.weights @ regression.row_terms(coefficients).value)
    return replace(
        likeliest,
        method="ridge",
        coefficients=coefficients,
        log_likelihood=log_likelihood,
        separated=np.zeros(0, int),
    )


def _cheapest(
    regression: Regression, likeliest: Floats, axes: Floats, threshold: float, tie: float
) -> Floats:
    link, gains = regression.link, regression.weights * (regression.outcomes - threshold)
    start = _SHARPNESS * likeliest
    start[0] -= _SHARPNESS * link.score_of(threshold)

    def cost(steps: Floats) -> tuple[float, Floats]:
        coefficients = start + axes @ steps

        def earnings(chunk: Chunk) -> RowTerms:
            score, gain = chunk.times(coefficients), gains[chunk.rows]
            return RowTerms(gain * link.mean(score), gain * link.density(score), gain)

        sums = regression.design.sweep(earnings, curvature=False)
        return tie * float(steps @ steps) / 2 - sums.value, tie * steps - sums.gradient @ axes

    found = optimize.minimize(
        cost, np.zeros(axes.shape[1]), jac=True, method="L-BFGS-B", options={"maxiter": _STEPS}
    )
    return start + axes @ found.x
