"""Columns that reach further back than their log, and so grow as the log gets older.

With a log of 50 days, "in the last 90 days" counts only 50. A model that learnt from such counts
takes everybody for busier once the log is longer.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from app.engine.features.combining.event_features import days_reached
from app.engine.features.combining.leads import Snapshots
from app.engine.features.combining.schedule import Schedule
from app.engine.features.combining.times import DAY

# A column must have had this share of the days behind it that it would have as the exports end.
_FILLED = 0.85


def still_filling(schedule: Schedule, rows: Snapshots, names: Sequence[Sequence[str]]) -> list[str]:
    """Of the columns with these `names`, a list for each log."""
    cover, starts = schedule.logs_cover(), schedule.leads.starts
    if cover is None or rows.cut_offs is None or not any(x.span.starts_late for x in schedule.logs):
        return []
    learnt = rows.cut_offs > cover[0] * DAY
    days = rows.cut_offs[learnt] / DAY
    ages = np.full(len(days), np.inf) if starts is None else days - starts[rows.places[learnt]]

    @cache
    def is_short(since: float, window_days: float) -> bool:
        wanted = np.fmin(ages, window_days)
        then, now = (np.minimum(wanted, x - since).sum() for x in (days, schedule.exports_end + 1))
        return bool(then < _FILLED * now)

    return [
        name
        for log, own in zip(schedule.logs, names, strict=True)
        for name in own
        if log.span.starts_late and is_short(log.span.since, days_reached(name))
    ]
