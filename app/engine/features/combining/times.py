"""Times as whole seconds since 1970, which compare exactly, and the days that a file covers."""

from typing import NamedTuple

import numpy as np
import polars as pl

from app.engine.features.calendar import today
from app.engine.stats.arrays import Floats, Integers, Mask
from app.engine.tables.table import Parsed, Table
from app.errors import Problem

DAY = 86_400
# A file's usual silence is measured over so many of its days, and needs the fewest.
_RECENT_DAYS = 30
_FEWEST_DAYS = 5
# At a steady rate, one gap in a hundred is so many times the mean.
_LONG_GAP = 4.6


class Coverage(NamedTuple):
    """A file has every row from the day `since` up to, but not on, the day `until`.

    No export says where it was cut. A busy log ends with its last row, and one with a row a week
    may just be quiet, so each is trusted for as long as its silence is an ordinary one.
    """

    since: float
    until: float
    last_day: float


def read_days(table: Table, column: str, field: str) -> Parsed:
    parsed = table.dates(column)
    if np.count_nonzero(~np.isnan(parsed.values)) < len(parsed.unreadable):
        example = table.text(column)[int(parsed.unreadable[0])][:60]
        detail = f"`{field}` needs dates, but '{column}' holds values such as '{example}'."
        raise Problem("not_a_date_column", detail, column=column)
    return parsed


def seconds_of(days: Floats) -> Integers:
    """Rounded to milliseconds first, since a float of days is a hair off. NaN gives 0."""
    return np.rint(np.nan_to_num(days) * (DAY * 1000)).astype(np.int64) // 1000


def happened_at(days: Floats) -> Integers:
    """What has a day and no time may have happened at its very end, so it is taken to."""
    return seconds_of(days) + np.where(days == np.floor(days), DAY - 1, 0)


def is_after(days: Floats, cut_offs: Integers) -> Mask:
    """For a record's date. It may equal the cut-off, as the lead's own does after 0 days."""
    return (seconds_of(days) > cut_offs) & ~np.isnan(days)


def coverage_of(days: Floats) -> Coverage:
    whole = pl.Series(days).drop_nans().floor().cast(pl.Int32).unique().sort().to_numpy()
    if not len(whole):
        return Coverage(-np.inf, np.inf, -np.inf)
    # Later days are plans and slips, unless the user's clock is far ahead of ours.
    past = whole[whole <= today() + 1]
    distinct = past if len(past) else whole
    first, last = float(distinct[0]), float(distinct[-1])
    if len(distinct) < _FEWEST_DAYS:
        return Coverage(-np.inf, np.inf, last)
    before, after = (_silence(end) for end in (distinct[:_RECENT_DAYS], distinct[-_RECENT_DAYS:]))
    return Coverage(first + 1 - before, last + after, last)


def _silence(days: Integers) -> float:
    gaps = np.diff(days)
    return float(max(gaps.max(), np.floor(1 + _LONG_GAP * (gaps.mean() - 1))))
