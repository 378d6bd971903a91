"""A column of text as a category, in which the spellings of one value are one level."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from app.engine.stats.arrays import Floats, Integers, sums_by
from app.engine.tables.spellings import FEW_CELLS, spellings_of
from app.engine.tables.values import (
    CHANGE_OF_CASE,
    SALESFORCE_ID,
    SHORTEST_CASED_ID,
    SIGNS_OF_A_TOKEN,
    category_key,
)

_NEEDS_FOLDING = r"[^ -~]|^ | $|  |^$|^-?[0-9]+(?:,[0-9]+|\.[0-9]*0)$"


@dataclass(frozen=True)
class Levels:
    """A code for each row (-1 for blank) into `keys` and `labels`, commonest value first."""

    codes: NDArray[np.int32]
    keys: list[str]
    labels: list[str]

    @cached_property
    def rows(self) -> Integers:
        """How many are blank, and then how many have each level."""
        return np.bincount(self.codes + 1, minlength=len(self.keys) + 1)

    def leads(self, counts: Floats) -> Floats:
        """As `rows`, where a row stands for `counts` leads."""
        if (counts == 1).all():
            return self.rows.astype(np.float64)
        return sums_by(self.codes + 1, counts, len(self.keys) + 1)


def to_levels(text: pl.Series) -> Levels:
    spellings, positions = spellings_of(text)
    levels = levels_of(spellings, np.bincount(positions, minlength=len(spellings) + 1)[:-1])
    return replace(levels, codes=np.append(levels.codes, np.int32(-1)).take(positions))


def levels_of(spellings: pl.Series, rows: Integers) -> Levels:
    """Of distinct spellings that have so many rows each. A level's label is its commonest one."""
    if len(spellings) <= FEW_CELLS:
        return _few_levels(spellings.to_list(), rows.tolist())
    keys = category_keys(spellings)
    places = np.flatnonzero(keys.is_not_null().to_numpy() & (rows > 0))
    places = places[keys[places].arg_sort().to_numpy()]
    keys = keys[places]
    starts = keys.ne_missing(keys.shift()).to_numpy()
    level = np.cumsum(starts) - 1
    sizes, labelled = np.bincount(level, rows[places]), places[starts]
    if len(shared := np.flatnonzero(np.bincount(level)[level] > 1)):
        rivals = places[shared]
        ranking = {"level": level[shared], "rarity": -rows[rivals], "cell": spellings[rivals]}
        best = (
            pl.DataFrame({**ranking, "place": rivals}).sort(*ranking).unique("level", keep="first")
        )
        labelled[best["level"].to_numpy()] = best["place"].to_numpy()
    order = np.argsort(-sizes, kind="stable")
    codes, code_of = np.full(len(spellings), -1, np.int32), np.empty_like(order)
    code_of[order] = np.arange(len(order))
    codes[places] = code_of[level]
    labels = spellings[labelled[order]].str.strip_chars()
    return Levels(codes, keys.filter(starts)[order].to_list(), labels.to_list())


def _few_levels(spellings: list[str], rows: list[int]) -> Levels:
    keys = [category_key(cell) if n else None for cell, n in zip(spellings, rows, strict=True)]
    labels, sizes = dict[str, str](), dict[str, int]()
    for at in sorted(range(len(rows)), key=lambda at: (-rows[at], spellings[at])):
        if (key := keys[at]) is not None:
            labels.setdefault(key, spellings[at].strip())
            sizes[key] = sizes.get(key, 0) + rows[at]
    ordered = sorted(sizes, key=lambda key: (-sizes[key], key))
    code_of = {None: -1} | {key: code for code, key in enumerate(ordered)}
    codes = np.array([code_of[key] for key in keys], np.int32)
    return Levels(codes, ordered, [labels[key] for key in ordered])


def category_keys(text: pl.Series) -> pl.Series:
    if len(text) <= FEW_CELLS:
        return pl.Series(text.name, map(category_key, text.to_list()), pl.String)
    keys = text.str.to_lowercase()
    # One pass finds the few cells for which lower case may not be the whole answer.
    rows = text.str.contains(f"{_NEEDS_FOLDING}|{SALESFORCE_ID}|{CHANGE_OF_CASE}").arg_true()
    if rows.is_empty():
        return keys
    cells = text.gather(rows)
    is_id = _are_cased_ids(cells)
    keys = keys.scatter(rows.filter(is_id), cells.filter(is_id))
    unusual = rows.filter(cells.str.contains(_NEEDS_FOLDING))
    spellings, positions = spellings_of(text.gather(unusual))
    folded = pl.Series([category_key(cell) for cell in spellings], dtype=pl.String)
    return keys.scatter(unusual, folded.gather(positions))


def _are_cased_ids(cells: pl.Series) -> pl.Series:
    is_token = cells.str.len_bytes() >= SHORTEST_CASED_ID
    for sign in SIGNS_OF_A_TOKEN:
        is_token &= cells.str.contains(sign)
    return is_token | cells.str.contains(SALESFORCE_ID)
