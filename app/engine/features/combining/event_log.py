"""A log's events, and what each lead had done by its cut-off."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from app.engine.features.combining.keys import UNMATCHED
from app.engine.features.combining.leads import Leads
from app.engine.features.combining.options import Events
from app.engine.features.combining.times import DAY, Coverage, coverage_of, happened_at, read_days
from app.engine.stats.arrays import Floats, Integers, Mask
from app.engine.stats.threads import in_parallel
from app.engine.tables.currencies import require_one_currency
from app.engine.tables.filters import check_values
from app.engine.tables.selection import RowSelection
from app.engine.tables.table import Levels, Parsed, Table
from app.engine.tables.wording import counted
from app.errors import Note, Problem

# One integer orders the events: the lead's code, and below it so many bits for the second.
# They reach from the year 881 to 3058, and leave room for 134 million leads.
_TIME_BITS = 36
_EPOCH = 2 ** (_TIME_BITS - 1)
# Sums of larger amounts could overflow.
_LARGEST_AMOUNT = 1e100
# The steps of a pass over the log stay in a core's cache for so many events.
_CHUNK = 65_536


@dataclass(frozen=True)
class Timeline:
    """`moments` are sorted. Any `amounts` have a 0 after the last event's."""

    moments: Integers
    amounts: Floats | None = None


@dataclass(frozen=True)
class EventLog:
    """The events that count, in the file's order."""

    moments: Integers
    types: Levels | None
    amounts: Floats | None
    coverage: Coverage
    matched: float
    notes: list[Note]

    def timeline(self, events: Mask | None = None) -> Timeline:
        # On a mask with no long runs, `compress` is several times as fast as indexing.
        moments = self.moments.copy() if events is None else self.moments.compress(events)
        moments.sort()
        return Timeline(moments)

    def priced_timeline(self, events: Mask | None = None) -> Timeline:
        """Of those with an amount. To carry one along makes a sort several times as slow."""
        assert self.amounts is not None
        priced = np.flatnonzero((self.amounts != 0) & (True if events is None else events))
        # A stable sort, so that a lead's amounts add up in one order whatever else the log holds.
        by_moment = pl.arg_sort_by("at", maintain_order=True)
        order = pl.DataFrame({"at": self.moments[priced]}).select(by_moment).to_series().to_numpy()
        return Timeline(self.moments[priced[order]], np.append(self.amounts[priced[order]], 0.0))

    def seen_by(self, codes: Integers, cut_offs: Integers) -> Mask:
        """The events that are in the past of one of these rows."""
        last_lead = max(self.moments.max(initial=0) >> _TIME_BITS, codes.max())
        latest = np.zeros(last_lead + 1, np.int64)
        np.maximum.at(latest, codes, moments_of(codes, cut_offs))

        def seen(part: Integers) -> Mask:
            return np.less(part, latest.take(part >> _TIME_BITS))

        return np.concatenate(in_parallel(seen, _in_chunks(self.moments)))


def moments_of(codes: Integers, seconds: Integers) -> Integers:
    within = np.clip(seconds + _EPOCH, 0, 2 * _EPOCH - 1)
    moments: Integers = (codes.astype(np.int64) << _TIME_BITS) + within
    return moments


def seconds_at(moments: Integers) -> Integers:
    seconds: Integers = (moments & (2 * _EPOCH - 1)) - _EPOCH
    return seconds


def read_log(table: Table, options: Events, leads: Leads) -> EventLog:
    time_column = table.column(options.time_column or "").name
    selection, priced_by = RowSelection(table, options.where), options.amount_column
    parsed, codes, numbers, types = _side_by_side(
        lambda: read_days(table, time_column, "time_column"),
        lambda: leads.find(table, options.id_column, "log"),
        lambda: table.numbers(priced_by) if priced_by else None,
        lambda: table.levels(options.type_column) if options.type_column else None,
    )
    selection.require(parsed, time_column, "time")
    known = selection.used
    selection.leave_out(codes == UNMATCHED, "no_lead", "their id is blank or no lead's")
    notes = check_values(table, options.where)
    for each in selection.exclusions:
        message = f"{counted(len(each.rows), 'event')} did not count: {each.why}."
        notes.append(Note(code=f"events_{each.reason}", message=message))
    if not known.any():
        detail = f"No event passes `where` and has a time in '{time_column}'."
        raise Problem("no_rows", detail, column=time_column)
    rows = np.flatnonzero(selection.used)

    def place(part: Integers) -> Integers:
        return moments_of(codes[part], happened_at(parsed.values[part]))

    moments, amounts, types, coverage = _side_by_side(
        lambda: np.concatenate(list(map(place, _in_chunks(rows)))),
        lambda: _amounts(selection, priced_by, numbers, notes)[rows] if priced_by else None,
        lambda: types and Levels(types.codes[rows], types.keys, types.labels),
        lambda: coverage_of(parsed.values),
    )
    return EventLog(moments, types, amounts, coverage, float(len(rows) / known.sum()), notes)


def _side_by_side(*jobs: Callable[[], Any]) -> list[Any]:
    """The longest first, so that the cores finish together."""
    return in_parallel(lambda job: job(), jobs)


def _in_chunks(events: Integers) -> list[Integers]:
    return np.array_split(events, 1 + len(events) // _CHUNK)


def _amounts(selection: RowSelection, name: str, parsed: Parsed, notes: list[Note]) -> Floats:
    table = selection.table
    if np.count_nonzero(~np.isnan(parsed.values)) < len(parsed.unreadable):
        detail = f"`amount_column` needs numbers, but most of '{name}' is other text."
        raise Problem("not_a_number_column", detail, column=name)
    require_one_currency(table, name, selection.used)
    selection.refuse(
        np.abs(parsed.values) > _LARGEST_AMOUNT, "number_too_large", name, "must be below 10^100"
    )
    unreadable = np.zeros(table.rows, bool)
    unreadable[parsed.unreadable] = True
    if (unreadable & selection.used).any():
        message = f"'{name}' cannot be read in {selection.name_rows(unreadable)}, taken as 0."
        notes.append(Note(code="unreadable_amounts", message=message))
    return np.where(np.isnan(parsed.values), 0.0, parsed.values)


class Past:
    """One timeline as seen from each row's cut-off. Nothing here reads an event at or after it."""

    def __init__(self, timeline: Timeline, codes: Integers, cut_offs: Integers) -> None:
        self._timeline, self._codes, self._cut_offs = timeline, codes, cut_offs
        self.first = np.searchsorted(timeline.moments, codes.astype(np.int64) << _TIME_BITS)
        self.end = self.since(0)

    def since(self, days: int | None, rows: Integers | slice = slice(None)) -> Integers:
        """Each row's first event in so many days before its cut-off, or in all time."""
        if days is None:
            return self.first[rows]
        start = moments_of(self._codes[rows], self._cut_offs[rows] - days * DAY)
        return np.searchsorted(self._timeline.moments, start)

    def total(self, days: int | None) -> Floats:
        """Each sum is added up by itself: a running total would carry other rows' rounding."""
        assert self._timeline.amounts is not None
        starts = self.since(days)
        edges = np.column_stack([starts, self.end]).ravel()
        return np.where(starts < self.end, np.add.reduceat(self._timeline.amounts, edges)[::2], 0.0)

    def days_since(self, events: Integers) -> Floats:
        """In calendar days. NaN for a row that has no event."""
        days, some = np.full(len(events), np.nan), self.first < self.end
        seconds = seconds_at(self._timeline.moments[events[some]])
        days[some] = self._cut_offs[some] // DAY - seconds // DAY
        return days
