"""Numbers as a reason shows them. One number and an array of them come out in the same digits."""

from functools import cache
from typing import Any

import numpy as np
import polars as pl

from app.engine.stats.arrays import Floats, Mask

# Outside these, a number is shown in three significant digits, with an exponent if need be.
_SMALLEST, _LARGEST = 0.01, 1e15
# From here on a number is shown whole. Below, it keeps its cents, and below 1 four decimals.
_THOUSAND = 1000
_FIRST_YEAR, _LAST_YEAR = 1800, 2100

# A change in a probability is counted in hundredths of a percentage point.
STEPS = 10_000
# An uplift lies between −1 and 1, so it can change by 2.
_MOST_STEPS = 2 * STEPS


def may_be_a_year(value: Any) -> Any:
    """Such a value of a column has no thousands separator. For one number or an array."""
    return (value >= _FIRST_YEAR) & (value <= _LAST_YEAR)


def numeral(value: float) -> str:
    size = abs(value)
    if size and not _SMALLEST <= size < _LARGEST:
        return f"{value:.3g}"
    scale = 1 if size >= _THOUSAND else 100 if size >= 1 else 10_000
    rounded = round(value * scale) / scale
    if not rounded.is_integer():
        return repr(rounded)
    return str(int(rounded)) if may_be_a_year(rounded) else f"{int(rounded):,}"


def numerals(values: Floats) -> pl.Series:
    """`numeral` for an array."""
    sizes = np.abs(values)
    extreme = np.flatnonzero((sizes >= _LARGEST) | ((sizes < _SMALLEST) & (sizes > 0)))
    scales = np.where(sizes >= _THOUSAND, 1.0, np.where(sizes >= 1, 100.0, 10_000.0))
    rounded = np.rint(values * scales) / scales
    rounded[extreme] = 0
    whole = rounded == np.floor(rounded)
    kinds = [np.flatnonzero(whole), np.flatnonzero(~whole), extreme]
    texts = [
        _with_commas(rounded[kinds[0]], but_for=may_be_a_year(rounded[kinds[0]])),
        pl.Series(rounded[kinds[1]]).cast(pl.String),
        pl.Series([numeral(value) for value in values[extreme].tolist()], dtype=pl.String),
    ]
    places = np.empty(len(values), np.uint32)
    start = 0
    for rows in kinds:
        places[rows] = np.arange(start, start := start + len(rows))
    return pl.concat(texts, rechunk=True).gather(places)


def _with_commas(whole: Floats, but_for: Mask | bool = False) -> pl.Series:
    texts = pl.Series(whole.astype(np.int64)).cast(pl.String)
    if len(large := np.flatnonzero((np.abs(whole) >= _THOUSAND) & np.logical_not(but_for))):
        thousands = _with_commas(np.trunc(whole[large] / _THOUSAND))
        texts.scatter(large, thousands + "," + texts.gather(large).str.tail(3))
    return texts


def points(steps: int) -> str:
    """So many hundredths of a percentage point, to two digits."""
    shown = f"{round(steps / 100, 0 if steps >= 1000 else 1 if steps >= 100 else 2):g}"
    return "1 point" if shown == "1" else f"{shown} points"


@cache
def all_points() -> list[str]:
    """`points` by its argument."""
    return [points(steps) for steps in range(_MOST_STEPS + 1)]


@cache
def all_points_as_series() -> pl.Series:
    return pl.Series(all_points())
