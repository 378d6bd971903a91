"""Two values of a column whose leads hardly overlap in another column.

If all leads of one form also have one source, no row shows the form with the source held still.
Its effect then has a wide interval, however much better those leads do, and so has the source's.
"""

from functools import cached_property

import numpy as np

from app.engine.features.encodings import Filled
from app.engine.features.recipe import Encoded
from app.engine.stats.arrays import Floats, Integers, Mask, sums_by
from app.engine.stats.measures import Z95
from app.engine.training.sample import Sample

# A standard error that is so many times a plain comparison's has lost three quarters of the rows.
_INFLATED = 2.0
# The share of either group that has no counterpart in the other: their total variation distance.
_APART = 0.7
# Each takes two passes over the rows to try.
_MOST_COLUMNS = 5
_DECILE_EDGES = np.arange(1, 10) / 10


class Overlap:
    """The `sample` is this `share` of the rows that were fitted."""

    def __init__(self, sample: Sample, encoded: Encoded, share: float) -> None:
        self._share = share
        self._sample, self._encoded, self._weights = sample, encoded, sample.weights

    def columns_apart(self, groups: tuple[Mask, Mask], error: float) -> list[str]:
        """Those that part the two groups, the most first.

        None, unless the groups' outcomes plainly differ, and an effect's standard `error` is much
        larger than that of the plain difference.
        """
        outcomes, weights = self._sample.outcomes, self._weights
        if not all(weights @ rows for rows in groups):
            return []
        first, second = (weights * rows / (weights @ rows) for rows in groups)
        contrast = first - second
        variance = np.cov(outcomes, aweights=weights, ddof=0)
        plain_error = np.sqrt(variance * (contrast**2 / self._sample.informative_counts).sum())
        is_inflated = error > _INFLATED * plain_error * np.sqrt(self._share)
        if not is_inflated or abs(contrast @ outcomes) < Z95 * plain_error:
            return []
        apart = {n: np.abs(sums_by(bins, contrast)).sum() / 2 for n, bins in self._bins.items()}
        ranked = sorted(apart, key=lambda name: -apart[name])
        return [name for name in ranked[:_MOST_COLUMNS] if apart[name] >= _APART]

    def as_among(self, rows: Mask, columns: list[str]) -> dict[str, Filled | Integers]:
        """For every row, these columns of a lead who is drawn from `rows`."""
        chances: Floats = self._weights * rows
        drawn = np.random.default_rng(0).choice(len(rows), len(rows), p=chances / chances.sum())
        own = {name: self._encoded[name] for name in columns}
        return {
            name: Filled(x.values[drawn], x.blank[drawn]) if isinstance(x, Filled) else x[drawn]
            for name, x in own.items()
        }

    @cached_property
    def _bins(self) -> dict[str, Integers]:
        return {name: _binned(column) for name, column in self._encoded.items()}


def _binned(column: Filled | Integers) -> Integers:
    if not isinstance(column, Filled):
        return column
    deciles = np.searchsorted(np.quantile(column.values, _DECILE_EDGES), column.values)
    return np.where(column.blank, len(_DECILE_EDGES) + 1, deciles)
