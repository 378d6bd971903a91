"""From the files of changes and today's export to the history of each column."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from app.engine.features.calendar import calendar_day, day_number
from app.engine.features.combining.history.fields import ChangeFile
from app.engine.features.combining.history.order import CodedChanges, in_order
from app.engine.features.combining.history.states import ColumnHistory, Opening, column_history
from app.engine.features.combining.history.values import BLANK, Values, learn_spellings, read_values
from app.engine.features.combining.leads import Leads
from app.engine.features.combining.recipe import CombinationRecipe, HistoryRecipe, Rewound
from app.engine.features.combining.spans import Span, recorded_span, to_the_last_row
from app.engine.features.combining.times import read_days
from app.engine.stats.arrays import Floats, Integers, Mask
from app.engine.stats.threads import heartbeat
from app.engine.tables.filters import check_values
from app.engine.tables.note_phrases import counted, quoted
from app.engine.tables.selection import RowSelection
from app.engine.tables.table import Column, Table
from app.errors import Note, Problem, note

# A column that has a value for this share of the leads has one from the day they come in.
_FILLED = 0.9
# A history logs that first value if this share of the leads' first rows have no old one.
_FIRST_VALUES = 0.98
# So many leads that never changed, this share of them alike, show what all leads start with.
_FEWEST_UNCHANGED, _ALIKE = 20, 0.9
# A few changes fall between the two exports. With more, the history has gaps.
_MANY_DIFFER = 0.05
_NAMED = 3


class ColumnHistories(NamedTuple):
    """`leads` have their starts from the first changes, if the export has none."""

    columns: list[ColumnHistory]
    leads: Leads
    notes: list[Note]


def read_histories(
    recipe: CombinationRecipe, tables: Mapping[str, Table], leads: Leads, *, whole: bool = True
) -> ColumnHistories:
    """Completes `recipe.history`. Unless the files are `whole`, nothing is learnt from them."""
    notes, columns = list[Note](), dict[str, _Column]()
    for place, each in enumerate(recipe.history):
        part = f"history[{place}]"
        file = _read_file(tables[each.dataset_id], each, leads, part, notes, whole=whole)
        is_new = each.columns is None
        if each.columns is None:
            fixed = {leads.id_column, recipe.column_of("start_column") or "", *columns}
            each.columns, unused = file.match_columns(leads, fixed, part)
            notes += unused
        for rewound in each.columns:
            heartbeat()
            if rewound.column in (leads.id_column, *columns):
                finding = f"'{rewound.column}' is the leads' id, or has another history already."
                field = f"{part}.column"
                raise Problem(
                    "invalid_history", finding, remedy=f"Check `{field}`.", fields=[field]
                )
            column = columns[rewound.column] = _read_column(file, rewound, leads, whole=whole)
            if is_new:
                column.learn_openings(leads.starts_by_code)
    arrivals = [each.arrivals() for each in columns.values() if each.recipe.shows_arrival]
    starts = leads.starts_by_code
    if starts is None and arrivals:
        starts = np.fmin.reduce(arrivals)
        leads = replace(leads, starts=np.append(starts, np.nan)[leads.keys.codes])
    notes += [made for each in columns.values() if whole for made in each.notes()]
    built = [each.history(starts, for_today=recipe.is_for_today) for each in columns.values()]
    return ColumnHistories(built, leads, notes)


def _read_file(
    table: Table, recipe: HistoryRecipe, leads: Leads, part: str, notes: list[Note], *, whole: bool
) -> ChangeFile:
    time_column, id_column = recipe.time_column or "", recipe.id_column or leads.id_column
    selection = RowSelection(table, recipe.where)
    days = selection.require(
        read_days(table, time_column, f"{part}.time_column"), time_column, "time"
    )
    owners = leads.owners_in(table, id_column, "history", f"{part}.id_column", needed=whole)
    notes += check_values(table, recipe.where) if whole else []
    known = int(selection.used.sum())
    selection.leave_out(~owners.among(table.rows), "no_lead", "their id is blank or no lead's")
    if whole and not selection.used.any():
        finding = f"No change passes the conditions and has a time in '{time_column}'."
        raise Problem("no_rows", finding, remedy=f"Check `{part}.where`.", column=time_column)
    recipe.matched = float(np.count_nonzero(selection.used) / max(known, 1))
    for each in selection.exclusions:
        message = f"{counted(len(each.rows), 'change')} did not count: {each.why}."
        notes.append(Note(code=f"changes_{each.reason}", message=message))
    return ChangeFile(table, recipe, owners.only(selection.used[owners.rows]), days)


def _read_column(file: ChangeFile, rewound: Rewound, leads: Leads, *, whole: bool) -> "_Column":
    field, name, export = file.field(rewound.field), rewound.column, leads.table
    rows, codes, _ = file.owners.only(field.rows[file.owners.rows])
    sides = [field.new_column, *filter(None, [file.recipe.old_column or None])]
    cells = pl.concat([file.table.text(side).gather(rows) for side in sides])
    logged = Table.of_cells([cells], [Column(name=name)], file.table.read_as)
    own = export.find(name)
    today = pl.Series([None] * leads.keys.size, dtype=pl.String)
    if own:
        today = export.text(name).gather(leads.first_places)
    column = own.model_copy(update={"name": name}) if own else Column(name=name)
    exported = Table.of_cells([today], [column], export.read_as)

    def read() -> tuple[Values, CodedChanges]:
        values = read_values(rewound, exported, logged)
        new, old = values.logged[: len(rows)], values.logged[len(rows) :]
        changes = CodedChanges(codes, file.days[rows], new, old if sides[1:] else None)
        return values, in_order(changes, values.exported)

    values, changes = read()
    if not whole:
        since = day_number(rewound.known_from) if rewound.known_from else -np.inf
        return _Column(rewound, own, values, changes, Span(since, np.inf, since, np.inf))
    last = changes.take(changes.are_last)
    if rewound.type == "category" and (
        learnt := learn_spellings(values, last.new, values.exported[last.leads])
    ):
        rewound.spellings |= learnt
        values, changes = read()
    # Each field is tracked from a day of its own, and the file ends for all at once.
    own_days = np.where(field.rows, file.days, np.nan)
    span = recorded_span(file.recipe, own_days, rows, codes, leads.starts_by_code)
    if not file.recipe.recorded_until:
        span = to_the_last_row(span, file.days)
    rewound.known_from = calendar_day(span.since) if span.starts_late else None
    return _Column(rewound, own, values, changes, span)


@dataclass
class _Column:
    """`export` is the leads' own column, if they have it."""

    recipe: Rewound
    export: Column | None
    values: Values
    changes: CodedChanges
    span: Span

    def __post_init__(self) -> None:
        self._first = self.changes.take(self.changes.are_first)
        self._last = self.changes.take(self.changes.are_last)
        self._unchanged = np.ones(len(self.values.exported), bool)
        self._unchanged[self._first.leads] = False

    def learn_openings(self, starts: Floats | None) -> None:
        """What the file says of a lead's time before its first change."""
        recipe, exported, first = self.recipe, self.values.exported, self._first
        is_newer = ~self._are_older(starts)
        is_filled = self.export is None or np.mean(exported != BLANK) >= _FILLED
        from_nothing = self._from_nothing()[is_newer[first.leads]]
        share = from_nothing.mean() if is_filled and len(from_nothing) else 0
        recipe.shows_arrival = bool(starts is None and share >= 0.5)
        recipe.logs_first_values = bool(first.old is not None and share >= _FIRST_VALUES)
        still = exported[self._unchanged & is_newer & (exported != BLANK)]
        if first.old is None and recipe.type == "category" and len(still) >= _FEWEST_UNCHANGED:
            usual = int(np.bincount(still).argmax())
            if (
                np.mean(still == usual) >= _ALIKE
                and np.mean(self.changes.new == usual) < 1 - _ALIKE
            ):
                recipe.first_value = self.values.labels[usual]

    def arrivals(self) -> Floats:
        days, first = np.full(len(self._unchanged), np.nan), self._first.take(self._from_nothing())
        days[first.leads] = first.days
        return days

    def history(self, starts: Floats | None, *, for_today: bool) -> ColumnHistory:
        """Only `for_today` does the export's value stand in for a missing or an older one."""
        changes, undated = self.changes, np.zeros(len(self.changes.leads), bool)
        if for_today and len((unlogged := self._unlogged()).leads):
            places = np.searchsorted(changes.leads, unlogged.leads, "right")
            undated = np.insert(undated, places, True)
            changes = changes.take(np.insert(np.arange(len(changes.leads)), places, places - 1))
            changes.new[undated] = self.values.exported[unlogged.leads]
        table = self.values.table(self.recipe, self.export)
        opening = self._opening(starts, for_today=for_today)
        return column_history(
            self.recipe, table, self.values.numbers, self.span, opening, changes, undated
        )

    def notes(self) -> list[Note]:
        name, notes = self.recipe.column, []
        if self.span.starts_late:
            finding = f"'{name}' is blank before {self.recipe.known_from}, when its history begins."
            remedy = "If nothing changed earlier, give the history's `recorded_from`."
            notes.append(note("history_starts_late", finding, name, remedy=remedy))
        if spellings := self.recipe.spellings:
            pairs = [f"{quoted(key)} is {quoted(label)}" for key, label in spellings.items()]
            finding = f"The history spells '{name}' its own way: {', '.join(pairs[:_NAMED])}."
            notes.append(note("history_spellings", finding, name))
        if self.values.unreadable:
            values = counted(self.values.unreadable, "value")
            finding = f"The history of '{name}' has {values} that cannot be read, taken as blank."
            notes.append(note("unreadable_changes", finding, name))
        if differing := len(self._unlogged().leads):
            finding = (
                f"For {counted(differing, 'lead')}, the export has a value of '{name}' that the "
                "history never reaches. It may be the older file, or lack some changes. Past "
                "cut-offs go by the history, and today's by the export."
            )
            notes.append(note("history_differs", finding, name))
            if differing > _MANY_DIFFER * len(self._last.leads):
                notes[-1]["caution"] = True
        return notes

    def _opening(self, starts: Floats | None, *, for_today: bool) -> Opening:
        recipe, first, unchanged = self.recipe, self._first, self._unchanged
        is_older, values = self._are_older(starts), self.values.exported.copy()
        known_from = np.full(len(values), self.span.since)
        if first.old is None:
            # To know it only of those that never changed would tell a model which ones will.
            values[:] = self.values.code_of(recipe.first_value) if recipe.first_value else BLANK
            known_from[is_older | (values == BLANK)] = np.inf
        else:
            values[first.leads] = first.old
            known_from[unchanged] = self.span.first_day if self.export else np.inf
            if recipe.logs_first_values:
                known_from[(values == BLANK) | (unchanged & ~is_older)] = np.inf
        values[known_from == np.inf] = BLANK
        if for_today and self.export:
            values[unchanged], known_from[unchanged] = self.values.exported[unchanged], -np.inf
        return Opening(
            values, known_from, np.full(len(values), np.nan) if starts is None else starts
        )

    def _are_older(self, starts: Floats | None) -> Mask:
        """The leads that came in before the history begins."""
        return np.zeros(len(self._unchanged), bool) if starts is None else starts < self.span.since

    def _from_nothing(self) -> Mask:
        old = self._first.old
        return np.ones(len(self._first.leads), bool) if old is None else np.equal(old, BLANK)

    def _unlogged(self) -> CodedChanges:
        """The last changes of the leads whose export is ahead of the history.

        If it has a value that the lead had earlier, it is the history that is ahead.
        """
        changes, exported = self.changes, self.values.exported
        had: Integers = changes.new == exported[changes.leads]
        if changes.old is not None:
            had |= changes.old == exported[changes.leads]
        is_reached = np.bincount(changes.leads, had, len(exported)) > 0
        return self._last.take(~is_reached[self._last.leads] & (self.export is not None))
