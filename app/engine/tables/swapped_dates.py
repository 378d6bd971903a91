"""Dates that a spreadsheet opened in the wrong order of day and month.

It turns 02/01/2025 into a date, the wrong one, and leaves 13/01/2025 as text. So the column has
real dates, none past the 12th, and dates as text, all past it.
"""

import re
from collections.abc import Sequence

import polars as pl

from app.engine.tables.note_phrases import counted, quoted
from app.engine.tables.repairs import Repair
from app.engine.tables.spellings import matches_by_column
from app.engine.tables.table import ROW_NUMBER
from app.errors import Note

_EARLY, _LATE = "(?:0?[1-9]|1[0-2])", "(?:1[3-9]|2[0-9]|3[01])"
_CONVERTED = r"^([0-9]{4})-([0-9]{2})-(0[1-9]|1[0-2])\b"
_LEFT_AS_TEXT = [
    rf"^{day_and_month}[-/.](?:[0-9]{{2}})?([0-9]{{2}})\b"
    for day_and_month in (rf"{_LATE}[-/.]({_EARLY})", rf"({_EARLY})[-/.]{_LATE}")
]
_EITHER = re.compile("|".join([_CONVERTED, *_LEFT_AS_TEXT]))
_ANY_DATE = r"^[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}\b"
# Sound columns nearly always show another kind of date by then, and are spared a full pass.
_FIRST_ROWS = 200
# In a sound column, 12 days in 30 are this early: so many in a row have a chance of 1%.
_FEWEST_CONVERTED = 5


def swapped_dates(leads: pl.LazyFrame, names: Sequence[str]) -> Repair:
    repair = Repair()
    first_rows = leads.head(_FIRST_ROWS).drop(ROW_NUMBER).collect()
    for first, is_date in zip(first_rows, matches_by_column(first_rows, _ANY_DATE), strict=True):
        dates = first.filter(is_date)
        is_candidate = len(dates) and all(map(_EITHER.match, dates))
        if is_candidate or first.null_count() == _FIRST_ROWS:
            _examine(leads.select(first.name, ROW_NUMBER).collect(), names[int(first.name)], repair)
    return repair


def _examine(column: pl.DataFrame, name: str, repair: Repair) -> None:
    text = column.to_series()
    if not text.str.contains("|".join(_LEFT_AS_TEXT)).any():
        return
    dates = text.unique(maintain_order=False).sort()
    dates = dates.filter(dates.str.contains(_ANY_DATE))
    converted = dates.filter(dates.str.contains(_CONVERTED))
    rest = dates.filter(~dates.str.contains(_CONVERTED))
    form = next((form for form in _LEFT_AS_TEXT if rest.str.contains(form).all()), None)
    if converted.is_empty() or rest.is_empty() or form is None:
        return
    days = converted.str.extract_groups(_CONVERTED).struct.unnest().cast(pl.Int32).unique().rows()
    if all(month == day for _, month, day in days):
        return
    # Swapped back, the dates should fall in the months that the others are in.
    months = set(rest.str.extract_groups(form).struct.unnest().cast(pl.Int32).unique().rows())
    restored = {(day, year % 100) for year, _, day in days}
    same_months = 2 * len(months & restored) >= max(len(months), len(restored))
    cause = (
        f"Column {quoted(name)} has dates as text, such as {quoted(rest[0])}, only where day and "
        "month cannot be swapped. A spreadsheet leaves them so when it has swapped the others"
    )
    if not same_months or len(days) < _FEWEST_CONVERTED:
        message = (
            f"{cause}. Too little shows that here, so they are read as they stand: check them."
        )
        repair.notes.append(Note(code="dates_may_be_swapped", message=message))
        return
    swapped = column.filter(text.str.contains(_CONVERTED))
    back = pl.col(text.name).str.replace(_CONVERTED, "${1}-${3}-${2}")
    repair.cells[text.name] = swapped.with_columns(back)
    message = f"{cause}, so {counted(swapped.height, 'date')} had day and month put back."
    repair.notes.append(Note(code="swapped_dates_restored", message=message))
