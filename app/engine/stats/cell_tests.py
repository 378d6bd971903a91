"""Cheap tests of what a fit has left over: do a column's bins, or a pair's cells, explain it?

The evidence is the log Bayes factor of giving each cell a normal effect:
`Σ (G² / (H + λ) − log(1 + H / λ)) / 2`, with G and H the cell's slopes and curvatures added up.
It only nominates terms, and a joint fit then decides.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from app.engine.stats.arrays import Floats, Integers, sums_by

# Prior variances tried for a cell's effect, as multiples of one row's error variance.
_PRIOR_VARIANCES = np.array([0.002, 0.015, 0.1, 0.7])


class Bins(NamedTuple):
    """Each row's bin. `coarse` gives the wider bin that each of them is part of."""

    codes: Integers
    coarse: Integers

    @property
    def size(self) -> int:
        return len(self.coarse)


class Residuals:
    def __init__(self, slopes: Floats, curvatures: Floats) -> None:
        self._slopes, self._curvatures = slopes, curvatures
        self._ridges = float(curvatures.mean()) / _PRIOR_VARIANCES

    def by_column(self, bins: Bins) -> float:
        """The evidence at the grain that has most."""
        fine = self._sums(bins.codes, bins.size)
        coarse = (sums_by(bins.coarse, each) for each in fine)
        return max(float(self._evidence(*sums).sum(axis=1).max()) for sums in (fine, coarse))

    def by_pair(self, columns: Sequence[Bins]) -> Floats:
        """Above the diagonal of a matrix, each pair's evidence at the grain that has most."""
        edges = np.cumsum([0, *(bins.size for bins in columns)])
        pull, weight = np.zeros((2, edges[-1], edges[-1]))
        for a, b in combinations(range(len(columns)), 2):
            shape = columns[a].size, columns[b].size
            cells = columns[a].codes * np.intp(shape[1])
            cells += columns[b].codes
            block = slice(*edges[a : a + 2]), slice(*edges[b : b + 2])
            sums = self._sums(cells, shape[0] * shape[1])
            pull[block], weight[block] = (each.reshape(shape) for each in sums)
        # What each column explains alone is not the pair's doing.
        margins = [self._sums(bins.codes, bins.size) for bins in columns]
        alone = np.concatenate([own / (total + self._ridges[-1]) for own, total in margins])
        pull -= weight * (alone + alone[:, None])
        starts = [np.flatnonzero(np.diff(bins.coarse, prepend=-1)) for bins in columns]
        merging = np.concatenate([edge + own for edge, own in zip(edges, starts, strict=False)])
        coarse_edges = np.cumsum([0, *map(len, starts)])
        coarse = self._by_block(_merged(pull, merging), _merged(weight, merging), coarse_edges)
        return np.maximum(coarse, self._by_block(pull, weight, edges))

    def _sums(self, codes: Integers, size: int) -> tuple[Floats, Floats]:
        codes = codes.astype(np.intp, copy=False)
        return sums_by(codes, self._slopes, size), sums_by(codes, self._curvatures, size)

    def _evidence(self, pull: Floats, weight: Floats) -> Floats:
        ridges = self._ridges[:, None]
        evidence: Floats = (pull**2 / (weight + ridges) - np.log1p(weight / ridges)) / 2
        return evidence

    def _by_block(self, pull: Floats, weight: Floats, edges: Integers) -> Floats:
        # The columns' own terms have already used up the margins of a table.
        free = 1 - 1 / np.diff(edges)
        by_ridge = [
            _merged(pull**2 / (weight + ridge), edges[:-1])
            - _merged(np.log1p(weight / ridge), edges[:-1]) * free * free[:, None]
            for ridge in self._ridges
        ]
        best: Floats = np.max(by_ridge, axis=0) / 2
        return best


def _merged(table: Floats, starts: Integers) -> Floats:
    return np.add.reduceat(np.add.reduceat(table, starts, axis=0), starts, axis=1)
