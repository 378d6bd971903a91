"""A synthetic market in which every two columns act together a little."""

from itertools import combinations

import numpy as np
import pandas as pd

_LEVELS = (2, 3, 4, 5, 6, 4, 3, 7, 5, 4)


class Market:
    """Categories `c0`…, numbers `n0` and `n1` and a `flag`, all of which go together somewhat.

    `spread` is the standard deviation of the log-odds in one cell of one pair.
    """

    def __init__(self, seed, spread=0.22):
        self.random = random = np.random.default_rng(seed)
        sizes = [*_LEVELS, 2, 2, 1]
        self._own = [random.normal(0, 0.4, size) for size in sizes]
        self._pairs = {
            (a, b): random.normal(0, spread, (sizes[a], sizes[b]))
            for a, b in combinations(range(len(sizes)), 2)
        }

    def leads(self, rows):
        shared = 0.6 * self.random.normal(size=rows)
        leanings = (shared + self.random.normal(size=rows) for _ in range(len(_LEVELS) + 3))
        columns = {}
        for number, size in enumerate(_LEVELS):
            codes = np.searchsorted(np.linspace(-1.6, 1.6, size + 1)[1:-1], next(leanings))
            columns[f"c{number}"] = np.char.add("v", codes.astype(str))
        columns |= {name: next(leanings).round(2) for name in ("n0", "n1")}
        return pd.DataFrame(columns).assign(flag=(next(leanings) > 0) * 1)

    def log_odds(self, leads):
        features = [
            (leads[f"c{n}"].to_numpy(str)[:, None] == [f"v{i}" for i in range(size)]) - 1 / size
            for n, size in enumerate(_LEVELS)
        ]
        for name in ("n0", "n1"):
            features.append(np.c_[np.tanh(leads[name]), np.cos(leads[name]) / 2 - 0.25])
        features.append(leads[["flag"]].to_numpy() - 0.5)
        score = sum(x @ own for x, own in zip(features, self._own, strict=True)) - 0.5
        for (a, b), table in self._pairs.items():
            score = score + ((features[a] @ table) * features[b]).sum(axis=1)
        return score
