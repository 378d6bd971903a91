"""What tuning expects of a term's coefficients: levels vary freely, and near knots are alike."""

from collections.abc import Mapping
from functools import cache, reduce

import numpy as np

from app.engine.features.recipe import Recipe
from app.engine.features.terms import Term
from app.engine.stats.arrays import Floats
from app.engine.stats.shrinkage import Prior


def prior_root(recipe: Recipe, term: Term) -> Floats | None:
    """A square root of the prior's correlations. None stands for the identity."""
    if not any(factor.knots for factor in term):
        return None
    return _joined([_root(len(f.knots)) if f.knots else np.eye(recipe.size(f)) for f in term])


def priors_of(recipe: Recipe, variances: Mapping[Term, float]) -> list[Prior]:
    def shape(term: Term) -> Floats:
        return _joined(
            [_precision(len(f.knots)) if f.knots else np.eye(recipe.size(f)) for f in term]
        )

    terms = [term for term in recipe.terms if term in variances]
    return [Prior(recipe.spans[term], shape(term), 1 / variances[term]) for term in terms]


def _correlations(knots: int) -> Floats:
    """They fall to 1/e from one end of the curve to the other."""
    places = np.linspace(0, 1, knots)
    return np.exp(-np.abs(places - places[:, None]))


@cache
def _root(knots: int) -> Floats:
    return np.linalg.cholesky(_correlations(knots)).astype(np.float64)


@cache
def _precision(knots: int) -> Floats:
    return np.linalg.inv(_correlations(knots)).astype(np.float64)


def _joined(parts: list[Floats]) -> Floats:
    return reduce(lambda a, b: np.kron(a, b).astype(np.float64), parts)
