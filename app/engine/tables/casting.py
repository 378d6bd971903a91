"""Columns of text as numbers, yes/no values or dates.

Plain values take a vectorised path. The rest go through `values`, once for each distinct
spelling, so a cell always means exactly what the same value means in a single lead.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from app.engine.stats.arrays import Floats, Integers
from app.engine.tables.calendar_text import (
    COMPACT_HOUR,
    DAY_THEN_TIME,
    FIRST_UNIX_SECOND,
    LAST_UNIX_SECOND,
    SECONDS_A_DAY,
    SIGNS_OF_A_TIME,
    UNIX_UNITS,
    order_shown,
    read_day,
    read_time,
    split_time,
    unix_days,
)
from app.engine.tables.spellings import FEW_CELLS, as_text, spellings_of
from app.engine.tables.values import (
    WRAPPED,
    parse_boolean,
    parse_date,
    parse_number,
)

# No parser returns infinity, so it can stand for "unreadable" while NaN stands for "blank".
_UNREADABLE = np.inf
_FIRST_ROWS = 20_000
_PLAIN_AMOUNT = {
    ".": r"^-?[$€£]?(?:[0-9]{1,15}|[1-9][0-9]{0,2}(?:,[0-9]{3}){1,5})(?:\.[0-9]+)?$",
    ",": r"^-?(?:[0-9]{1,15}|[1-9][0-9]{0,2}(?:\.[0-9]{3}){1,5})(?:,[0-9]+)?(?: ?€)?$",
}
_ISO_MOMENT = (
    r"^[12][0-9]{3}-[0-9]{2}-[0-9]{2}[T ](?:[01][0-9]|2[0-3]):[0-5][0-9]"
    r"(?::[0-5][0-9](?:\.[0-9]+)?)?Z?$"
)
_UNIX_TIME = r"^[0-9]{9,19}(?:\.[0-9]+)?$"


@dataclass(frozen=True)
class Parsed:
    """`values` is NaN where a cell is blank or unreadable; `unreadable` lists the latter rows."""

    values: Floats
    unreadable: Integers
    has_percent: bool = False


def to_numbers(text: pl.Series, decimal: str) -> Parsed:
    if decimal == ".":
        values = text.cast(pl.Float64, strict=False).to_numpy(writable=True)
    else:
        values = np.full(len(text), np.nan)
    rest = np.flatnonzero(~np.isfinite(values))
    if text.null_count():
        rest = rest[text.is_not_null().to_numpy()[rest]]
    if rest.size == 0:
        return Parsed(values, rest)
    written = text[rest]
    if len(written) > FEW_CELLS:
        plain = written.str.contains(_PLAIN_AMOUNT[decimal])
        dropped = ["$", "€", "£", " ", "," if decimal == "." else "."]
        bare = written.filter(plain).str.replace_many([*dropped, decimal], [""] * 5 + ["."])
        values[rest[plain.to_numpy()]] = bare.cast(pl.Float64).to_numpy()
        rest, written = rest[~plain.to_numpy()], written.filter(~plain)
    values[rest] = _each_spelling(written, lambda cell: parse_number(cell, decimal))
    # Only a cell that was read can be a percentage.
    read = written.filter(np.isfinite(values[rest]))
    has_percent = len(read) > 0 and read.str.contains("%", literal=True).any()
    return replace(_parsed(values), has_percent=has_percent)


def once_a_spelling(stored: pl.Series, cast: Callable[[pl.Series], Parsed]) -> Parsed:
    """`cast` of a column's text. Of one that is held as codes, only the spellings are cast."""
    if not isinstance(stored.dtype, pl.Enum) or len(stored.dtype.categories) > len(stored):
        return cast(as_text(stored))
    spellings, positions = spellings_of(stored)
    parsed = cast(spellings)
    lookup = np.append(parsed.values, np.nan)
    lookup[parsed.unreadable] = _UNREADABLE
    return replace(_parsed(lookup.take(positions)), has_percent=parsed.has_percent)


def to_booleans(text: pl.Series) -> Parsed:
    return _parsed(_each_spelling(text, parse_boolean))


def to_dates(text: pl.Series, order: str | None) -> Parsed:
    """One order holds for the whole column: a date written the other way round is unreadable."""
    if len(text) == 1:
        return _parsed(_written_dates(text, order))
    first = text.head(_FIRST_ROWS).drop_nulls()
    digits = first.filter(first.str.contains(_UNIX_TIME))
    if len(digits) and 2 * (~digits.str.contains(COMPACT_HOUR)).sum() > len(first):
        values = _unix_times(text)
    elif first.str.contains(_ISO_MOMENT).any():
        values = _iso_seconds(text)
        if len(rest := np.flatnonzero(np.isnan(values))):
            values[rest] = _iso_moments(text.gather(rest))
    else:
        return _parsed(_written_dates(text, order))
    rest = np.flatnonzero(np.isnan(values))
    values[rest] = _written_dates(text.gather(rest), order)
    return _parsed(values)


def _unix_times(text: pl.Series) -> Floats:
    """NaN for any other cell. Among them, one that happens to read as a day and an hour is none."""
    numbers = text.set(~text.str.contains(_UNIX_TIME).fill_null(True), None)
    numbers, values = numbers.cast(pl.Float64), np.full(len(text), np.nan)
    for per_second in UNIX_UNITS:
        seconds = numbers.to_numpy() / per_second
        rows = np.flatnonzero((seconds >= FIRST_UNIX_SECOND) & (seconds < LAST_UNIX_SECOND))
        values[rows] = unix_days(numbers.to_numpy()[rows], per_second)
    return values


def _iso_seconds(text: pl.Series) -> Floats:
    """The commonest form of a log's millions of timestamps. NaN for any other cell."""
    first = text.drop_nulls().first()
    if not isinstance(first, str) or not re.fullmatch(r"[0-9-]{10}[T ][0-9:]{8}", first):
        return np.full(len(text), np.nan)
    cell = pl.first()
    form = f"%Y-%m-%d{first[10]}%H:%M:%S"
    seconds = cell.str.to_datetime(form, strict=False, cache=False).dt.epoch("s")
    usual = (cell.str.len_bytes() == len(first)) & ~cell.str.ends_with("60")
    query = text.to_frame().lazy().select(pl.when(usual).then(seconds).cast(pl.Float64))
    total = query.collect().to_series().to_numpy()
    days = np.floor(total / SECONDS_A_DAY)
    moments: Floats = days + (total - days * SECONDS_A_DAY) / SECONDS_A_DAY
    return moments


def _iso_moments(text: pl.Series) -> Floats:
    """Other ISO timestamps, by the very sums of `read_time`. NaN for any other cell."""
    cell = pl.first()

    def number(start: int, digits: int | None) -> pl.Expr:
        return cell.str.slice(start, digits).str.strip_suffix("Z").cast(pl.Float64, strict=False)

    parts = (
        text.to_frame()
        .lazy()
        .select(
            valid=cell.str.contains(_ISO_MOMENT).fill_null(False),
            day=cell.str.head(10).str.to_date("%Y-%m-%d", strict=False).cast(pl.Float64),
            seconds=(number(11, 2) * 60 + number(14, 2)) * 60 + number(17, None).fill_null(0),
        )
    )
    valid, day, seconds = (each.to_numpy() for each in parts.collect().get_columns())
    return np.where(valid, day + seconds / SECONDS_A_DAY, np.nan)


def _written_dates(text: pl.Series, order: str | None) -> Floats:
    def in_order(day: str) -> str:
        if order in ("dmy", "mdy") and order_shown(day.strip()) not in (None, order):
            raise ValueError("day and month are the other way round")
        return day

    def alone(cell: str) -> float | None:
        in_order(split_time(cell)[0])
        return parse_date(cell, order)

    if len(text) <= FEW_CELLS:
        return _each_spelling(text, alone)
    # Timestamps are nearly all distinct, but their days and their times are few.
    days, times = split_times(text)
    timed = times.is_not_null()
    values = _each_spelling(days.filter(timed), lambda day: read_day(in_order(day), order))
    values += _each_spelling(times.filter(timed), read_time)
    result = np.empty(len(text))
    result[timed.to_numpy()] = values
    result[~timed.to_numpy()] = _each_spelling(days.filter(~timed), alone)
    # Rarer forms do not come apart so, as a zone with summer time needs its day.
    rest = np.flatnonzero(timed.to_numpy() & (result == _UNREADABLE))
    result[rest] = _each_spelling(text.gather(rest), alone)
    return result


def split_times(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each cell's day, and its time or null."""
    trimmed = text.str.strip_chars()
    if trimmed.str.starts_with('="').any() or trimmed.str.starts_with("'").any():
        trimmed = trimmed.str.replace(WRAPPED, "${1}${2}").str.strip_chars()
    if not trimmed.str.contains_any(list(SIGNS_OF_A_TIME)).any():
        return trimmed, trimmed.clear(len(text))
    days, times = trimmed.str.extract_groups(DAY_THEN_TIME).struct.unnest().get_columns()
    return days.fill_null(trimmed), times


def _each_spelling(text: pl.Series, parse: Callable[[str], float | None]) -> Floats:
    if text.is_empty():
        return np.zeros(0)
    spellings, positions = spellings_of(text)
    lookup = np.full(len(spellings) + 1, np.nan)
    for position, spelling in enumerate(spellings.to_list()):
        try:
            if (value := parse(spelling)) is not None:
                lookup[position] = value
        except ValueError:
            lookup[position] = _UNREADABLE
    return lookup.take(positions)


def _parsed(values: Floats) -> Parsed:
    unreadable = np.flatnonzero(values == _UNREADABLE)
    values[unreadable] = np.nan
    return Parsed(values, unreadable)
