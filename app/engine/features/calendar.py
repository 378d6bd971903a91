"""Dates as days since 1970."""

import time
from datetime import date, timedelta

import numpy as np

from app.engine.stats.arrays import Floats
from app.engine.tables.calendar_text import SECONDS_A_DAY
from app.engine.tables.table import Table

_EPOCH = date(1970, 1, 1)


def today() -> float:
    return time.time() // SECONDS_A_DAY


def day_number(day: date) -> float:
    return float((day - _EPOCH).days)


def calendar_day(number: float) -> date:
    """Exports write "never" as the calendar's first or last day, so a step beyond stays there."""
    return _EPOCH + timedelta(
        days=int(min(max(number, day_number(date.min)), day_number(date.max)))
    )


def newest_day(*dates: Floats) -> float:
    """The day of an export: its newest date, unless that is a plan or a typo. NaN without one."""
    days = np.floor(np.concatenate(dates))
    # The user's clock may be a day ahead of ours.
    past = days[days <= today() + 1]
    return float(past.max() if len(past) else np.fmax.reduce(days, initial=np.nan))


def export_day(table: Table, *columns: str | None) -> float:
    """By the newest date in those of these columns that the table has. NaN if there is none."""
    found = (table.find(name) for name in columns if name)
    dates = [table.dates(each.name).values for each in found if each and each.type == "date"]
    return newest_day(np.zeros(0), *dates)
