"""Rows that belong together although no column says so: they agree on several columns at once."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from app.engine.features.frame import Frame
from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.folds import fingerprints

# The search looks at so many rows. A sample keeps a smaller share of the pairs than of the rows.
_SEARCH_ROWS = 20_000
_FEWEST_PAIRS = 50
# With fewer rows in company, validation hardly changes.
_LEAST_SHARE = 0.1
# The search starts from each of so many columns, those with the most distinct values.
_ANCHORS = 4
# A column joins the key if rows that share the key agree on it this much more often than any two,
# and that is this many standard errors.
_LEAST_LIFT = 1.15
_BEYOND_CHANCE = 4.0
# An attribute of the account differs among its rows only by typos, and by accounts that look alike.
_NEARLY_ALWAYS = 0.85
# Rows must share the key so many times as often as chance would have it. Past the second figure,
# nearly all who share it do belong together.
_LEAST_EXCESS = 2.0
_PURE = 10.0
# A larger group is a common kind of lead.
_LARGEST_GROUP = 60


class SharedKey(NamedTuple):
    columns: list[str]
    keys: Integers


def find_shared_attributes(frame: Frame, columns: list[str]) -> SharedKey | None:
    if len(columns) < 2:
        return None
    random = np.random.default_rng(0)
    rows = random.choice(frame.rows, min(frame.rows, _SEARCH_ROWS), replace=False)
    # As bits, so that two blanks are equal.
    cells = np.array([frame.raw(name)[rows].astype(float) for name in columns]).view(np.int64)
    fewest = max(_FEWEST_PAIRS, _LEAST_SHARE / 2 * len(rows) ** 2 / frame.rows)
    repeats = (np.diff(np.sort(cells, axis=1), axis=1) == 0).sum(axis=1)
    anchors = [each for each in np.argsort(repeats, kind="stable") if repeats[each] >= fewest]
    search = _Search(cells, fewest, random)
    grown = [search.grow([int(anchor)]) for anchor in anchors[:_ANCHORS]]
    found = [key for key in grown if len(key) > 1 and search.excess(key) >= _LEAST_EXCESS]
    if not found:
        return None
    names = [columns[place] for place in sorted(max(found, key=search.merit))]
    keys = fingerprints(map(frame.raw, names), frame.rows)
    _, kind, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    small = sizes[kind] <= _LARGEST_GROUP
    if (small & (sizes[kind] > 1)).mean() < _LEAST_SHARE:
        return None
    return SharedKey(names, np.where(small, kind, -1))


class _Search:
    def __init__(self, cells: Integers, fewest: float, random: np.random.Generator) -> None:
        self._cells, self._fewest = cells, fewest
        self._shuffled = cache(lambda place: random.permutation(cells[place]))
        # The rows are in random order, so neighbours are any two.
        agreeing = (cells[:, 1:] == cells[:, :-1]).sum(axis=1)
        self._by_chance = (agreeing + 0.5) / cells.shape[1]

    def grow(self, key: list[int]) -> list[int]:
        """Adds the column on which those who share the key agree most surprisingly, and so on."""
        is_pure = False
        while True:
            agreement, pairs = self._agreement(key)
            chance = self._by_chance
            error = np.sqrt(chance * (1 - chance) / max(pairs, 1))
            joins = (agreement >= _LEAST_LIFT * chance) & (agreement * pairs >= self._fewest)
            joins &= agreement - chance > _BEYOND_CHANCE * error
            if is_pure := is_pure or (len(key) > 1 and self.excess(key) >= _PURE):
                joins &= agreement >= _NEARLY_ALWAYS
            joins[key] = False
            if not joins.any():
                return key
            surprise = special.rel_entr(agreement, chance) + special.rel_entr(
                1 - agreement, 1 - chance
            )
            key = [*key, int(np.where(joins, surprise, -1).argmax())]

    def excess(self, key: list[int]) -> float:
        """How many times as many pairs share the key as would if its columns were unrelated."""
        shuffled = [self._shuffled(place) for place in key]
        return _pairs(list(self._cells[key])) / (_pairs(shuffled) + 1)

    def merit(self, key: list[int]) -> float:
        """The rows in company that chance does not explain."""
        return self._agreement(key)[1] * (1 - 1 / self.excess(key))

    def _agreement(self, key: list[int]) -> tuple[Floats, int]:
        """How often each column agrees in pairs of rows that share the key, and in how many."""
        keys = fingerprints(self._cells[key], self._cells.shape[1])
        order = np.argsort(keys, kind="stable")
        same = np.flatnonzero(np.diff(keys[order]) == 0)
        agreeing = self._cells[:, order[same]] == self._cells[:, order[same + 1]]
        return agreeing.sum(axis=1) / max(len(same), 1), len(same)


def _pairs(columns: list[Integers]) -> float:
    _, sizes = np.unique(fingerprints(columns, len(columns[0])), return_counts=True)
    return float(sizes @ (sizes - 1)) / 2
