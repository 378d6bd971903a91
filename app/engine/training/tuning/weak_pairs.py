"""Pairs that are too weak to show one by one, and add up: coarse tables, all fitted at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress
from operator import add
from typing import NamedTuple

import numpy as np

from app.engine.features.encodings import Filled
from app.engine.features.recipe import Encoded, Recipe, basis
from app.engine.features.terms import Factor, Term, columns_of
from app.engine.stats.all_pairs import (
    SCREENED_VARIANCES,
    Costs,
    PairFit,
    Products,
    Singles,
    fit_pairs,
    pair_evidence,
)
from app.engine.stats.arrays import Floats, Integers, Mask
from app.engine.stats.shrinkage import penalty_of
from app.engine.training.sample import Sample
from app.engine.training.tuning.priors import prior_root, priors_of
from app.engine.training.tuning.proposals import PAIRS_A_ROUND
from app.engine.training.tuning.search import CandidateFit, Search

# A pass over the rows takes time with the square of the features.
_MOST_FEATURES = 100
# So many rows of features fit a core's cache, and show how a column is spread.
_CHUNK_ROWS = 4096
# A feature that varies less than a level with this share of the rows would learn next to nothing.
_LEAST_VARIANCE = 0.01
# By this factor, the two ends of a curve are expected to differ about as much as two levels do.
_CURVE_SCALE = 1.3
# The log Bayes factor that is worth a fit, or that brings in a column with no term so far.
_LEAST_EVIDENCE = 4.0
# The screen sees only what the terms so far have left, and variances settle sooner from above.
_HEAD_START = 2.5


class Side(NamedTuple):
    """A column as one side of its pairs. `features` has a row for each of the factor's entries.

    The features are uncorrelated, and average zero, so a pair says little of either column alone.
    """

    factor: Factor
    features: Floats

    def at(self, column: Filled | Integers, rows: slice) -> Singles:
        features = self.features.astype(np.float32)
        if not isinstance(column, Filled):
            return features.take(column[rows], axis=0)
        entries = basis(self.factor, Filled(column.values[rows], column.blank[rows]))
        parts: list[Singles] = [
            features.take(np.broadcast_to(at, len(x)), axis=0) * x.astype(np.float32)[:, None]
            for at, x in entries
        ]
        return reduce(add, parts)


class WeakPair(NamedTuple):
    """A table's coefficients, whose covariance given all other terms is `root·rootᵀ`."""

    coefficients: Floats
    root: Floats
    wald_statistic: float
    degrees_of_freedom: float

    def times(self, unit: float) -> "WeakPair":
        return self._replace(coefficients=self.coefficients * unit, root=self.root * unit)


@dataclass(frozen=True)
class WeakPairs:
    """`others` is the fit of the other terms beside them. `recipe` reads the columns of `sides`."""

    tables: dict[Term, WeakPair]
    others: CandidateFit
    recipe: Recipe
    sides: Sequence[Side]
    matrix: Floats

    def scores(self, sample: Sample) -> Floats:
        """A chunk at a time, since the features of a long file would fill the memory."""
        frame = sample.frame
        chunks = (frame.slice(start, _CHUNK_ROWS) for start in range(0, frame.rows, _CHUNK_ROWS))
        products = (_products(self.sides, self.recipe.encode(each), each.rows) for each in chunks)
        return np.concatenate([each.times(self.matrix) for each in products])


class Screened(NamedTuple):
    """The columns whose pairs are worth a fit, and the prior variance to start from.

    It `is_led_by_few` if the pairs that one round would take have more evidence than all others.
    """

    sides: list[Side]
    variance: float
    is_led_by_few: bool


def screen_weak_pairs(search: Search, fit: CandidateFit, columns: Sequence[str]) -> Screened | None:
    """None unless the pairs explain the residuals together, even without the strongest few."""
    sides = _sides(search, fit, columns)
    if len(sides) < 2:
        return None
    products = _products(sides, search.encoded, len(fit.scores))
    evidence = pair_evidence(products, fit.regression, fit.top) * _untaken(sides, fit)
    # The best of many columns would pass by luck, so each pays for their number.
    by_column = evidence.sum(axis=1) + evidence.sum(axis=2) - np.log(len(sides))
    is_in = np.array([side.factor.column in fit.recipe.encodings for side in sides])
    is_in |= by_column.max(axis=0) > _LEAST_EVIDENCE
    by_pair = evidence[:, is_in][:, :, is_in].reshape(len(evidence), is_in.sum() ** 2)
    order = np.argsort(-by_pair.max(axis=0))
    of_few = by_pair[:, order[:PAIRS_A_ROUND]].max(axis=0).sum()
    of_others = by_pair[:, order[PAIRS_A_ROUND:]].sum(axis=1).max()
    if of_others <= _LEAST_EVIDENCE:
        return None
    variance = _HEAD_START * float(SCREENED_VARIANCES[by_pair.sum(axis=1).argmax()])
    return Screened(list(compress(sides, is_in)), variance, bool(of_few > of_others))


def fit_weak_pairs(
    search: Search, fit: CandidateFit, screened: Screened, prices: tuple[float, float], room: int
) -> WeakPairs | None:
    """None if none is worth its place. `prices` are those of a pair, and of each of its cells."""
    sides = screened.sides
    products = _products(sides, search.encoded, len(fit.scores))
    entries = np.array([len(side.features) for side in sides], float)
    cells = np.outer(entries, entries)
    found = fit_pairs(
        products,
        fit.regression,
        penalty_of(priors_of(fit.recipe, fit.variances), fit.recipe.width),
        fit.top,
        np.where(_untaken(sides, fit), screened.variance, 0.0),
        Costs(prices[0] + prices[1] * cells, cells, room),
    )
    others = replace(
        fit,
        regression=fit.regression.offset_by(products.times(found.matrix)),
        top=fit.top._replace(coefficients=found.coefficients),
    )
    learnt = float(found.learnt.sum())
    if not found.kept.any() or not search.holds_up(others, fit, found.leverages, learnt):
        return None
    tables: dict[Term, WeakPair] = {
        (sides[a].factor, sides[b].factor): _table(found, products, sides, a, b)
        for a, b in np.argwhere(found.kept).tolist()
    }
    recipe = Recipe.of(search.recipe.encodings, [(side.factor,) for side in sides])
    return WeakPairs(tables, others, recipe, sides, found.matrix)


def _table(found: PairFit, products: Products, sides: Sequence[Side], a: int, b: int) -> WeakPair:
    block, cells = products.block(a, b), np.kron(sides[a].features, sides[b].features)
    estimates, variances = found.matrix[block].ravel(), found.variances[block].ravel()
    return WeakPair(
        cells @ estimates,
        cells * np.sqrt(variances),
        float(estimates**2 @ (1 / variances)),
        float(found.degrees_of_freedom[a, b]),
    )


def _sides(search: Search, fit: CandidateFit, columns: Sequence[str]) -> list[Side]:
    """As many as there is room for, in this order."""
    rows = slice(None, None, 1 + len(fit.scores) // _CHUNK_ROWS)
    weights = (fit.regression.weights * fit.rows.curvature)[rows]
    sides, room = [], _MOST_FEATURES
    for name in columns[:_MOST_FEATURES]:
        side = _side(search, search.proposals.weak_factor(name), rows, weights / weights.sum())
        if 0 < side.features.shape[1] <= room:
            sides.append(side)
            room -= side.features.shape[1]
        if not room:
            break
    return sides


def _side(search: Search, factor: Factor, rows: slice, shares: Floats) -> Side:
    recipe = search.recipe
    if factor.is_number:
        # It is measured from its typical value, and its two ends differ as much as two levels do.
        encoding = recipe.number(factor.column)
        root = np.full((1, 1), np.sqrt(2) / (encoding.high - encoding.low or 1.0))
    elif (correlated := prior_root(recipe, (factor,))) is not None:
        root = correlated * _CURVE_SCALE
    else:
        root = np.eye(recipe.size(factor))
    values = Side(factor, root).at(search.encoded[factor.column], rows).astype(np.float64)
    mean = shares @ values
    values -= mean
    variances, directions = np.linalg.eigh(values.T @ (values * shares[:, None]))
    # The weights of levels and of curves add up to 1, so the mean can be taken from each entry.
    centred = root if factor.is_number else root - mean
    return Side(factor, centred @ directions[:, variances > _LEAST_VARIANCE])


def _products(sides: Sequence[Side], encoded: Encoded, rows: int) -> Products:
    chunks = [
        np.hstack([s.at(encoded[s.factor.column], slice(at, at + _CHUNK_ROWS)) for s in sides])
        for at in range(0, rows, _CHUNK_ROWS)
    ]
    return Products(chunks, [side.features.shape[1] for side in sides])


def _untaken(sides: Sequence[Side], fit: CandidateFit) -> Mask:
    """Above the diagonal, the pairs that have no table in this fit."""
    names = [side.factor.column for side in sides]
    taken = {frozenset(columns_of([term])) for term in fit.recipe.terms}
    return np.triu([[frozenset((a, b)) not in taken for b in names] for a in names], 1)
