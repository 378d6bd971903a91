"""Maximum-likelihood fits that survive redundant columns, separation and any units."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.clusters import cluster_covariance
from app.engine.stats.design import Design, Sums
from app.engine.stats.firth import inverse_information, maximise_firth
from app.engine.stats.likelihood import Regression
from app.engine.stats.links import BinaryLink
from app.engine.stats.matrices import independent_columns, invert
from app.engine.stats.newton import Maximum, NoMaximumError, maximise
from app.engine.stats.threads import in_parallel

Method = Literal["mle", "firth", "ridge", "ols"]

# A fit of so many rows starts the full one within a step or two of its maximum.
_SAMPLE_ROWS = 30_000
# The last Newton step of a fit that is reported: its coefficients are then right to six digits.
_EXACT = 1e-6
# The last step of a fit that only scores held-out rows.
_ROUGH = 0.01


class Estimate(NamedTuple):
    coefficients: Floats
    covariance: Floats


@dataclass(frozen=True)
class Fit:
    """Coefficients outside `free` are redundant and zero. `separated` ones had no finite best.

    A penalised fit has each coefficient's share of its `degrees_of_freedom`, and the `unshrunk`
    estimate that intervals need: shrinkage pulls an estimate off the truth that it should cover.
    """

    method: Method
    coefficients: Floats
    covariance: Floats
    free: Integers
    log_likelihood: float
    parameters: float
    separated: Integers = field(default_factory=lambda: np.zeros(0, int))
    degrees_of_freedom: Floats | None = None
    unshrunk: Estimate | None = None


def fit_likelihood(regression: Regression, *, rough: bool = False) -> Fit:
    """Maximum likelihood, or Firth's estimate under separation. A linear fit has unit variance.

    A `rough` fit of many rows is good for scoring only: its covariance may be a sample's.
    """
    sample = _sample(regression)
    free, gram = independent_coefficients(regression.design, regression.weights)
    step_size = _step_size(regression.design, gram)
    binary = isinstance(regression.link, BinaryLink)
    separated = _one_sided_levels(regression) if binary else np.zeros(0, int)
    # Until every free coefficient has rows in the sample, a faint ridge stands in for them.
    start, guess = _warm_start(
        regression, sample, free, step_size, np.diag(_units(gram) ** 2) / 100
    )
    rough = rough and guess is not None
    if not len(separated):
        try:
            top = maximise(
                regression.sums,
                start,
                free=free,
                step_size=step_size,
                inverse_guess=guess,
                tolerance=_ROUGH if rough else _EXACT,
                rough=rough,
            )
            method: Method = "mle" if binary else "ols"
            return Fit(
                method, top.coefficients, _full_covariance(top, free), free, top.value, len(free)
            )
        except NoMaximumError as error:
            if not binary:
                raise
            movement = np.abs(error.direction[1:]) * _units(gram)[1:]
            separated = 1 + np.flatnonzero(movement >= 0.1 * movement.max())
    coefficients, penalised = maximise_firth(regression, free, start, step_size)
    covariance, log_determinant = inverse_information(regression, coefficients, free)
    log_likelihood = penalised - log_determinant / 2
    return Fit("firth", coefficients, covariance, free, log_likelihood, len(free), separated)


def independent_coefficients(design: Design, weights: Floats) -> tuple[Integers, Floats]:
    """The coefficients that earlier ones do not determine, and an estimate of the Gram matrix."""
    if (rows := _sampled_rows(design)) is not None:
        gram = design.take(rows).gram(weights[rows] * (weights.sum() / weights[rows].sum()))
        if _redundant_throughout(design, gram, free := independent_columns(gram)):
            return free, gram
    gram = design.gram(weights)
    return independent_columns(gram), gram


def fit_penalised(
    regression: Regression,
    penalty: Floats,
    start: Floats,
    *,
    tolerance: float = 1e-5,
    inverse_guess: Floats | None = None,
    rough: bool = False,
) -> Maximum:
    """The maximum of the log-likelihood less `½·bᵀ·penalty·b`, for columns of about unit size."""
    free = np.arange(regression.design.width)
    if inverse_guess is None:
        sample = _sample(regression)
        if sample is not regression:
            start, inverse_guess = _warm_start(regression, sample, free, _largest, penalty)
    return maximise(
        partial(_penalised_sums, regression, penalty),
        start,
        free=free,
        step_size=_largest,
        tolerance=tolerance,
        inverse_guess=inverse_guess,
        rough=rough,
    )


def fit_reweighted(regression: Regression, lead_weights: Floats) -> Fit:
    """A fit whose weights are counts times `lead_weights`, which differ between the two outcomes.

    The covariance is the sandwich `H⁻¹·(Σ count·weight²·s·sᵀ)·H⁻¹`.
    """
    # Firth adds about half a win for each term. That must be half of a real one, or it would
    # swamp winners who were weighted down to a rare population rate.
    unit = float(lead_weights.min())
    scaled, lead_weights = regression.reweighted(1 / unit), lead_weights / unit
    fit, link = fit_likelihood(scaled), regression.link
    scores = scaled.design.times(fit.coefficients)
    squares = lead_weights * link.likelihood(scores, scaled.outcomes).slope ** 2
    if fit.method == "firth":
        # A group with one outcome has no residuals to speak of, so expected squares stand in.
        squares = np.zeros(len(scores))
        for outcome in (0.0, 1.0):
            terms = link.likelihood(scores, np.full(len(scores), outcome))
            weight = lead_weights[scaled.outcomes == outcome].mean()
            squares += np.exp(terms.value) * weight * terms.slope**2
    covariance = fit.covariance @ scaled.design.gram(scaled.weights * squares) @ fit.covariance
    return replace(fit, covariance=covariance, log_likelihood=fit.log_likelihood * unit)


def with_cluster_covariance(regression: Regression, fit: Fit, groups: Integers) -> Fit:
    """For a fit by maximum likelihood. The covariance is in the outcome's own unit."""
    curvature = regression.sums(fit.coefficients, curvature=True).curvature
    assert curvature is not None
    free, inverse = np.ix_(fit.free, fit.free), np.zeros(curvature.shape)
    inverse[free] = invert(curvature[free])[0]
    slopes = regression.weights * regression.row_terms(fit.coefficients).slope
    return replace(fit, covariance=cluster_covariance(regression.design, slopes, groups, inverse))


def _penalised_sums(
    regression: Regression, penalty: Floats, coefficients: Floats, *, curvature: bool
) -> Sums:
    sums, pull = regression.sums(coefficients, curvature=curvature), penalty @ coefficients
    return Sums(
        sums.value - float(coefficients @ pull) / 2,
        sums.gradient - pull,
        None if sums.curvature is None else sums.curvature + penalty,
    )


def _sampled_rows(design: Design) -> Integers | None:
    stride = design.rows // max(_SAMPLE_ROWS, 100 * design.width)
    return np.arange(0, design.rows, stride) if stride >= 3 else None


def _sample(regression: Regression) -> Regression:
    """Evenly spaced rows, weighted to stand for all; or all of them if they are few."""
    rows = _sampled_rows(regression.design)
    if rows is None or np.ptp(regression.outcomes[rows]) == 0:
        return regression
    sample = regression.take(rows)
    return sample.reweighted(regression.weights.sum() / sample.weights.sum())


def _warm_start(
    regression: Regression,
    sample: Regression,
    free: Integers,
    step_size: Callable[[Floats], float],
    penalty: Floats,
) -> tuple[Floats, Floats | None]:
    """Rough coefficients and an inverse Hessian from the sample, to save passes over all rows."""
    start = regression.null_coefficients()
    if sample is regression:
        return start, None
    objective = partial(_penalised_sums, sample, penalty)
    try:
        top = maximise(objective, start, free=free, step_size=step_size, tolerance=0.1)
    except NoMaximumError:
        return start, None
    return top.coefficients, top.inverse


def _redundant_throughout(design: Design, gram: Floats, free: Integers) -> bool:
    """Whether the dependencies among a sample's columns hold in all rows.

    One arbitrary blend of the dependencies is zero in every row only if each of them is.
    """
    dropped = np.setdiff1d(np.arange(design.width), free)
    if not len(dropped):
        return True
    blend = np.zeros(design.width)
    blend[dropped] = np.random.default_rng(0).uniform(1, 2, len(dropped)) / _units(gram)[dropped]
    blend[free] = -invert(gram[np.ix_(free, free)])[0] @ (gram[free] @ blend)
    return bool(gram.diagonal().min() > 0 and np.abs(design.times(blend)).max() < 1e-6)


def _one_sided_levels(regression: Regression) -> Integers:
    """Levels whose rows all have one outcome: the usual separation, and cheap to see."""
    design = regression.design
    spans = design.spans[: len(design.spans) - len(design.values)]
    levels = np.array([place for span in spans for place in span], np.intp)
    if not len(levels):
        return levels
    sides = (regression.outcomes, 1 - regression.outcomes)
    wins, losses = (counts[levels] for counts in in_parallel(design.transposed_times, sides))
    one_sided: Integers = levels[(wins == 0) != (losses == 0)]
    return one_sided


def _units(gram: Floats) -> Floats:
    """Each column's root mean square, or 1 for an empty one."""
    return np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal() / gram[0, 0], 1.0))


def _step_size(design: Design, gram: Floats) -> Callable[[Floats], float]:
    """How far a step moves the rows' scores, whatever the units of the columns."""
    column_scale = _units(gram)
    for span in design.spans:
        column_scale[span] = 1.0
    for span, values in zip(design.spans[::-1], design.values[::-1], strict=False):
        column_scale[span] = np.abs(values).max()

    def size(step: Floats) -> float:
        # Nearly collinear columns take large steps that cancel, which only the second measure sees.
        return min(_largest(step * column_scale), float(np.sqrt(abs(step @ gram @ step))))

    return size


def _largest(step: Floats) -> float:
    return float(np.abs(step).max())


def _full_covariance(top: Maximum, free: Integers) -> Floats:
    covariance = np.zeros((len(top.coefficients),) * 2)
    covariance[np.ix_(free, free)] = top.inverse
    return covariance
