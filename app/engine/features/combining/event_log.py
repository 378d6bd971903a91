"""A log's events, and what each lead had done by its cut-off."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from app.engine.features.combining.leads import Leads, Owners
from app.engine.features.combining.options import Events
from app.engine.features.combining.repeats import repeated_events
from app.engine.features.combining.spans import NO_SPAN, Span, recorded_span
from app.engine.features.combining.times import DAY, happened_at, read_days
from app.engine.roles.role import Role
from app.engine.stats.arrays import Floats, Integers, Mask
from app.engine.stats.threads import in_parallel
from app.engine.tables.currencies import require_one_currency
from app.engine.tables.filters import check_values
from app.engine.tables.note_phrases import counted
from app.engine.tables.selection import RowSelection
from app.engine.tables.table import Levels, Parsed, Table
from app.errors import Note, Problem

# One integer orders the events: the lead's code, and below it so many bits for the second.
# They reach from the year 881 to 3058, and leave room for 134 million leads.
_TIME_BITS = 36
_EPOCH = 2 ** (_TIME_BITS - 1)
# Sums of larger amounts could overflow.
_LARGEST_AMOUNT = 1e100
# The steps of a pass over the log stay in a core's cache for so many events.
_CHUNK = 65_536
# NumPy has sorted so many before Polars has planned its faster sort.
_FEW_ROWS = 1000
# A log has no events from before a lead came in if under this share of them are.
_BEFORE_ARRIVAL = 0.01


@dataclass(frozen=True)
class Timeline:
    """`moments` are sorted. Any `amounts` have a 0 after the last event's."""

    moments: Integers
    amounts: Floats | None = None


@dataclass(frozen=True)
class EventLog:
    """The events that count. `event_id` is a column that was found to be their own id."""

    moments: Integers
    types: Levels | None
    amounts: Floats | None
    span: Span
    matched: float
    event_id: Role | None
    notes: list[Note]

    @cached_property
    def whole(self) -> Timeline:
        return self.timeline()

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
        order = stable_order(self.moments[priced])
        return Timeline(self.moments[priced[order]], np.append(self.amounts[priced[order]], 0.0))

    def seen_by(self, codes: Integers, cut_offs: Integers) -> Mask:
        """The events that are in the past of one of these rows."""
        last_lead = max(self.moments.max(initial=0) >> _TIME_BITS, codes.max())
        latest = np.zeros(last_lead + 1, np.int64)
        for own, seconds in zip(_in_chunks(codes), _in_chunks(cut_offs), strict=True):
            np.maximum.at(latest, own, moments_of(own, seconds))

        def seen(part: Integers) -> Mask:
            return np.less(part, latest.take(part >> _TIME_BITS))

        return np.concatenate(in_parallel(seen, _in_chunks(self.moments)))


def stable_order(*keys: Integers | Floats | Mask) -> Integers:
    if len(keys[0]) <= _FEW_ROWS:
        return np.lexsort(keys[::-1])
    frame = pl.DataFrame({str(place): key for place, key in enumerate(keys)})
    return frame.select(pl.arg_sort_by(frame.columns, maintain_order=True)).to_series().to_numpy()


def moments_of(codes: Integers, seconds: Integers) -> Integers:
    within = np.minimum(np.maximum(seconds + _EPOCH, 0), 2 * _EPOCH - 1)
    moments: Integers = (codes.astype(np.int64) << _TIME_BITS) + within
    return moments


def seconds_at(moments: Integers) -> Integers:
    seconds: Integers = (moments & (2 * _EPOCH - 1)) - _EPOCH
    return seconds


def read_log(
    table: Table, options: Events, leads: Leads, part: str, *, whole: bool = True
) -> EventLog:
    """`part` is its place in the request. Unless the log is `whole`, it may well have no events."""
    time_column, id_column = table.column(options.time_column or "").name, options.id_column
    id_column = id_column or leads.id_column
    selection, priced_by = RowSelection(table, options.where), options.amount_column
    parsed, owners, numbers, types = _side_by_side(
        lambda: read_days(table, time_column, f"{part}.time_column"),
        lambda: leads.owners_in(table, id_column, "log", f"{part}.id_column", needed=whole),
        lambda: table.numbers(priced_by) if priced_by else None,
        lambda: table.levels(options.type_column) if options.type_column else None,
    )
    days = selection.require(parsed, time_column, "time")
    if whole and not selection.used.any():
        finding = f"No event passes the conditions and has a time in '{time_column}'."
        raise Problem("no_rows", finding, remedy=f"Check `{part}.where`.", column=time_column)
    field = f"{part}.event_id_column"
    repeats, event_id = repeated_events(table, options, id_column, days, selection.used, field)
    if repeats.any():
        why = (
            f"'{event_id.column if event_id else options.event_id_column}' shows them to be copies"
        )
        selection.leave_out(repeats, "repeated", why)
    known = max(int(np.count_nonzero(selection.used)), 1)
    selection.leave_out(~owners.among(table.rows), "no_lead", "their id is blank or no lead's")
    matched = float(np.count_nonzero(selection.used) / known)
    owners = owners.only(selection.used[owners.rows])
    if owners.as_contact.any():
        owners = _while_a_lead(owners, np.floor(days[owners.rows]), leads)
        why = "they are a contact's, from before the lead came in or after it was converted"
        selection.leave_out(~owners.among(table.rows), "of_the_contact", why)
    notes = check_values(table, options.where) if whole else []
    for each in selection.exclusions:
        message = f"{counted(len(each.rows), 'event')} did not count: {each.why}."
        notes.append(Note(code=f"events_{each.reason}", message=message))
    rows, codes, field = owners.rows, owners.codes, f"{part}.amount_column"

    def place(own: Integers, events: Integers) -> Integers:
        return moments_of(own, happened_at(days[events]))

    moments, amounts, types, span = _side_by_side(
        lambda: np.concatenate(list(map(place, _in_chunks(codes), _in_chunks(rows)))),
        lambda: (
            usable_amounts(selection, priced_by, numbers, notes, field)[rows] if priced_by else None
        ),
        lambda: types and Levels(types.codes[rows], types.keys, types.labels),
        lambda: (
            recorded_span(options, days, rows, codes, leads.starts_by_code) if whole else NO_SPAN
        ),
    )
    return EventLog(moments, types, amounts, span, matched, event_id, notes)


def _while_a_lead(owners: Owners, days: Floats, leads: Leads) -> Owners:
    """Only leads that converted have a contact, so its other events would give them away.

    A contact may be older than the lead. If the log has events from before arrival under the
    leads' own ids too, such events give nothing away.
    """
    outside = np.zeros(len(days), bool)
    if leads.starts_by_code is not None:
        earlier = days < np.floor(leads.starts_by_code[owners.codes])
        own = earlier[~owners.as_contact]
        outside |= earlier & (own.sum() <= _BEFORE_ARRIVAL * len(own))
    if leads.conversions is not None:
        outside |= days > leads.by_code(leads.conversions)[owners.codes]
    return owners.only(~(outside & owners.as_contact))


def _side_by_side(*jobs: Callable[[], Any]) -> list[Any]:
    """The longest first, so that the cores finish together."""
    return in_parallel(lambda job: job(), jobs)


def _in_chunks(events: Integers) -> list[Integers]:
    return np.array_split(events, 1 + len(events) // _CHUNK)


def usable_amounts(
    selection: RowSelection, name: str, parsed: Parsed, notes: list[Note], field: str
) -> Floats:
    table = selection.table
    if np.count_nonzero(~np.isnan(parsed.values)) < len(parsed.unreadable):
        finding = f"Amounts are needed, but most of '{name}' is other text."
        remedy = f"Name another column in `{field}`."
        raise Problem("not_a_number_column", finding, remedy=remedy, fields=[field], column=name)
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


def sums_between(amounts: Floats, starts: Integers, ends: Integers) -> Floats:
    """Each sum is added up by itself: a running total would carry other rows' rounding.

    `amounts` have a 0 after the last. It is quick only if the starts ascend.
    """
    edges = np.column_stack([starts, ends]).ravel()
    return np.where(starts < ends, np.add.reduceat(amounts, edges)[::2], 0.0)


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
        assert self._timeline.amounts is not None
        return sums_between(self._timeline.amounts, self.since(days), self.end)

    def days_since(self, events: Integers) -> Floats:
        """In calendar days. NaN for a row that has no event."""
        days, some = np.full(len(events), np.nan), self.first < self.end
        seconds = seconds_at(self._timeline.moments[events[some]])
        days[some] = self._cut_offs[some] // DAY - seconds // DAY
        return days
