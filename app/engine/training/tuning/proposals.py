"""The columns, curves and pairs that cheap tests find worth a fit, the likeliest first."""

import math
from collections.abc import Sequence

import numpy as np

from app.engine.features.encodings import Filled, curve_knots
from app.engine.features.recipe import Encoded, Recipe
from app.engine.features.terms import Factor, Term
from app.engine.stats.arrays import Floats
from app.engine.stats.cell_tests import Bins, Residuals

# A curve gets a knot for every so many events, which is about what can place one.
_EVENTS_PER_KNOT = 25
# Fewer knots cannot both rise and fall; more add time and no accuracy.
_FEWEST_KNOTS = 4
_MOST_KNOTS = 16
# A pair's table grows with the product of its sides, so each is coarser than a curve.
_COARSE_KNOTS = 3
_FINE_KNOTS = 8
_WEAK_PAIR_KNOTS = 5
_PAIR_CELLS = 200
# The search takes time with the square of the columns, so only the strongest are paired.
_PAIRED_COLUMNS = 20
_MOST_PAIRED_LEVELS = _PAIR_CELLS // 2
# Pairs are fitted together, so that one fit judges several.
PAIRS_A_ROUND = 5
_EVENTS_PER_PAIR = 30
# Enough evidence to be worth a fit, which then decides.
_CURVE_EVIDENCE = -1.0
_PAIR_EVIDENCE = 0.0
# A number is skewed if it reaches so many times as far above its median as below.
_SKEWED = 3.0


class Proposals:
    """The fewer the `events`, the fewer knots and pairs are on offer."""

    def __init__(self, recipe: Recipe, encoded: Encoded, events: float) -> None:
        self._recipe, self._encoded = recipe, encoded
        self._most_knots = int(np.clip(events / _EVENTS_PER_KNOT, _FEWEST_KNOTS, _MOST_KNOTS))
        self._most_pairs = min(int(events / _EVENTS_PER_PAIR), PAIRS_A_ROUND)
        self._known_knots: dict[tuple[str, int], tuple[float, ...]] = {}
        self._known_bins: dict[tuple[str, int], Bins] = {}

    def by_evidence(self, columns: Sequence[str], residuals: Residuals) -> dict[str, float]:
        """How much each column alone explains of the residuals, the most first."""
        evidence = {
            name: residuals.by_column(self._bins(name, self._most_knots)) for name in columns
        }
        return dict(sorted(evidence.items(), key=lambda each: -each[1]))

    def logarithm(self, name: str) -> list[Term]:
        """Counts and sizes mostly act by their ratios, which takes one coefficient to say."""
        knots = self._knots(name, self._most_knots)
        if len(knots) < _FEWEST_KNOTS or self._recipe.number(name).low < 0:
            return []
        middle = max(self._recipe.number(name).typical, knots[1])
        is_skewed = knots[-1] - middle > _SKEWED * (middle - knots[0])
        return [(Factor(name, "log1p"),)] if is_skewed else []

    def curves(self, columns: Sequence[str], residuals: Residuals) -> list[Term]:
        bendable = [name for name in columns if len(self._knots(name, self._most_knots)) > 2]
        return [
            (Factor(name, "curve", knots=self._knots(name, self._most_knots)),)
            for name, evidence in self.by_evidence(bendable, residuals).items()
            if evidence > _CURVE_EVIDENCE
        ]

    def pairs(
        self, strongest_first: Sequence[str], terms: Sequence[Term], residuals: Residuals
    ) -> tuple[list[Term], int]:
        """With the number of pairs that were tested."""
        bins: dict[str, Bins] = {}
        for name in strongest_first:
            if len(bins) < _PAIRED_COLUMNS and self._most_pairs:
                bins[name] = self._bins(name, _FINE_KNOTS)
        names = [name for name, own in bins.items() if 1 < own.size <= _MOST_PAIRED_LEVELS]
        if len(names) < 2:
            return [], 0
        taken = {frozenset(factor.column for factor in term) for term in terms}
        evidence, pairs = (
            np.triu(residuals.by_pair([bins[name] for name in names]), 1),
            list[list[Term]](),
        )
        places = np.argwhere(evidence > _PAIR_EVIDENCE)
        for a, b in sorted(places.tolist(), key=lambda pair: -evidence[*pair]):
            if len(pairs) < self._most_pairs and frozenset((names[a], names[b])) not in taken:
                pairs.append(self._tables(names[a], names[b]))
        return [table for tables in pairs for table in tables], math.comb(len(names), 2)

    def weak_factor(self, name: str) -> Factor:
        """The column as a side of any weak pair."""
        return self._factor(name, _WEAK_PAIR_KNOTS)

    def _tables(self, first: str, second: str) -> list[Term]:
        """A coarse one and a fine one, between which the fit chooses."""
        grains = (_COARSE_KNOTS, _FINE_KNOTS)
        tables = dict.fromkeys((self._factor(first, k), self._factor(second, k)) for k in grains)
        return [each for each in tables if math.prod(self._recipe.shape(each)) <= _PAIR_CELLS]

    def _factor(self, name: str, most_knots: int) -> Factor:
        if not isinstance(self._encoded[name], Filled):
            return Factor(name, "levels")
        knots = self._knots(name, min(most_knots, self._most_knots))
        if self._recipe.number(name).kind == "boolean" or len(knots) < 2:
            return Factor(name, origin=self._recipe.number(name).typical)
        return Factor(name, "curve", knots=knots)

    def _knots(self, name: str, most: int) -> tuple[float, ...]:
        column = self._encoded[name]
        if isinstance(column, Filled) and (name, most) not in self._known_knots:
            self._known_knots[name, most] = curve_knots(column.values[~column.blank], most)
        return self._known_knots.get((name, most), ())

    def _bins(self, name: str, most_knots: int) -> Bins:
        """A number has a bin around each knot, and one for its blanks."""
        column = self._encoded[name]
        if not isinstance(column, Filled):
            return Bins(column, np.arange(len(self._recipe.category(name).labels)))
        if (name, most_knots) not in self._known_bins:
            knots = np.array(self._knots(name, most_knots) or [0.0])
            codes = np.full(len(column.values), len(knots), np.int8)
            filled = np.flatnonzero(~column.blank)
            codes[filled] = np.searchsorted(knots[1:] / 2 + knots[:-1] / 2, column.values[filled])
            coarse = np.arange(len(knots)) * min(_COARSE_KNOTS, len(knots)) // len(knots)
            if len(filled) < len(codes):
                coarse = np.append(coarse, coarse[-1] + 1)
            self._known_bins[name, most_knots] = Bins(codes, coarse)
        return self._known_bins[name, most_knots]


def thinned(term: Term, heights: Floats, most: int) -> Term:
    """With at most so many knots a side: those that best keep the shape of these heights."""
    return tuple(
        _thinned(factor, np.moveaxis(heights, axis, 0).reshape(len(factor.knots), -1), most)
        if len(factor.knots) > most
        else factor
        for axis, factor in enumerate(term)
    )


def _thinned(curve: Factor, heights: Floats, most: int) -> Factor:
    """The knot that is nearest to the line between its neighbours goes first, and so on."""
    knots = np.array(curve.knots)
    kept = np.arange(len(knots))
    while len(kept) > most:
        x, y = knots[kept, None], heights[kept]
        on_the_line = y[:-2] + (y[2:] - y[:-2]) * (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
        # Knots lie at quantiles, so their distance in the list measures the rows between them.
        loss = ((y[1:-1] - on_the_line) ** 2).sum(axis=1) * (kept[2:] - kept[:-2])
        kept = np.delete(kept, 1 + loss.argmin())
    return Factor(curve.column, "curve", knots=tuple(knots[kept].tolist()))
