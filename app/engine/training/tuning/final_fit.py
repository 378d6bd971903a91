"""The fit of all rows, with the terms and the variances that the search chose."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.engine.features.recipe import Recipe, Scaling
from app.engine.features.terms import Term
from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.likelihood import Regression
from app.engine.stats.links import Identity, Link
from app.engine.stats.matrices import invert
from app.engine.stats.maximum_likelihood import Estimate, Fit, fit_penalised
from app.engine.stats.shrinkage import penalty_of
from app.engine.training.sample import Sample
from app.engine.training.tuning.priors import priors_of
from app.engine.training.tuning.search import CandidateFit, informative_weights
from app.engine.training.tuning.weak_pairs import WeakPair, WeakPairs

_TOLERANCE = 0.01
# Intervals rest on a prior standard deviation of two units of score: wider than any real effect.
_LOOSE = 0.25
# A cell of a pair is left out if it adds less than this to a score, and has less than this z.
_SLIGHT = 0.1
_SLIGHT_Z = 0.3


class Tuned(NamedTuple):
    """The `weak_pairs` are not in the recipe. They are an offset in the regression."""

    recipe: Recipe
    scaling: Scaling
    regression: Regression
    fit: Fit
    penalty: Floats
    weak_pairs: dict[Term, WeakPair]


def final_fit(
    sample: Sample, best: CandidateFit, weak: WeakPairs | None, link: Link, *, intervals: bool
) -> Tuned:
    recipe, priors = best.recipe, priors_of(best.recipe, best.variances)
    design, scaling = recipe.design(recipe.encode(sample.frame), sample.frame.rows, scaled=True)
    weights = informative_weights(sample) / best.dispersion
    regression = Regression(design, sample.outcomes, weights, link, sample.baseline)
    if weak:
        regression = regression.offset_by(weak.scores(sample))
    penalty = penalty_of(priors, recipe.width)
    # A fit that only scores held-out rows can do without a fresh Hessian.
    rough = not intervals and design.rows == best.regression.design.rows
    top = fit_penalised(
        regression,
        penalty,
        best.top.coefficients,
        tolerance=_TOLERANCE,
        inverse_guess=best.top.inverse if rough else None,
        rough=rough,
    )
    free = _without_slight_cells(recipe, top.coefficients, best.information)
    coefficients = np.zeros(recipe.width)
    coefficients[free] = top.coefficients[free]
    # The caller scales an amount's covariance by its error variance.
    unit = best.dispersion if isinstance(link, Identity) else 1.0
    fit = Fit(
        method="ridge",
        coefficients=coefficients,
        covariance=top.inverse / unit,
        free=free,
        log_likelihood=float(sample.weights @ regression.row_terms(coefficients).value),
        parameters=1 + sum(prior.degrees_of_freedom(top.inverse) for prior in priors),
    )
    if intervals:
        assert top.curvature is not None
        loose = [
            replace(prior, strength=min(prior.strength, _LOOSE)) if len(term) < 2 else prior
            for term, prior in zip(recipe.terms, priors, strict=True)
        ]
        # One Newton step from the maximum, with the penalty on each column's own terms let go.
        released = penalty - penalty_of(loose, recipe.width)
        inverse, _ = invert(top.curvature - released)
        unshrunk = top.coefficients + inverse @ released @ top.coefficients
        fit = replace(
            fit,
            degrees_of_freedom=1 - np.einsum("ij,ji->i", top.inverse, penalty),
            unshrunk=Estimate(unshrunk, inverse / unit),
        )
    return Tuned(recipe, scaling, regression, fit, penalty, weak.tables if weak else {})


def _without_slight_cells(recipe: Recipe, coefficients: Floats, information: Floats) -> Integers:
    """Most cells of two categories have few rows or none, and would only lengthen the table."""
    slight = (np.abs(coefficients) < _SLIGHT) & (coefficients**2 * information < _SLIGHT_Z**2)
    kept = np.ones(recipe.width, bool)
    for term, span in recipe.spans.items():
        if len(term) > 1 and any(factor.form == "levels" for factor in term):
            kept[span] = ~slight[span]
    return np.flatnonzero(kept)
