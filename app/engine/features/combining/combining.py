"""The steps from a recipe and its tables to the combined table."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from app.engine.features.calendar import calendar_day, day_number
from app.engine.features.combining.column_roles import ColumnRoles
from app.engine.features.combining.columns import Columns
from app.engine.features.combining.conditions import Conditions
from app.engine.features.combining.event_features import (
    LONGEST_WINDOW,
    column_count,
)
from app.engine.features.combining.event_log import read_log
from app.engine.features.combining.features import AS_OF, add_ages, add_events, add_own_columns
from app.engine.features.combining.history.reading import read_histories
from app.engine.features.combining.history.set_on_closing import Stages, bar_set_on_closing
from app.engine.features.combining.joins import join
from app.engine.features.combining.leads import Snapshots
from app.engine.features.combining.options import OutcomeSource
from app.engine.features.combining.outcomes import Occurrences, add_outcome, read_outcome
from app.engine.features.combining.recipe import CombinationRecipe, ask_for_a_cut_off
from app.engine.features.combining.rows import RowChoice
from app.engine.features.combining.schedule import Schedule
from app.engine.features.combining.spans import to_the_last_row
from app.engine.features.combining.times import ALL_TIME, DAY, as_text
from app.engine.features.combining.young_logs import still_filling
from app.engine.stats.arrays import Integers
from app.engine.tables.limits import ReadLimits
from app.engine.tables.note_phrases import counted
from app.engine.tables.origin import Origin, OutcomeOrigin, StageOrigin
from app.engine.tables.table import Table
from app.errors import (
    Note,
    Problem,
    ask_later,
    gathering_questions,
    note,
    question,
    require_answers,
)

# The peak, as measured: for a row, for each cell copied from a file, and for each number of a log.
_BYTES_A_ROW, _BYTES_A_CELL, _BYTES_A_NUMBER = 150, 20, 4
# A rewound column brings up to four, some of them with decimals.
_NUMBERS_A_HISTORY = 8
# A lead is still like one of the age learnt until this share of the wins has come. After a
# fortnight it is not in any case, since its recent counts have changed.
_WINS_GONE = 0.2
_LONGEST_ALIKE = 14
# A log is too short to score with if it lacks the past of this share of the leads.
_MANY_LEADS = 0.1
# An older file of outcomes misses enough conversions to say so after so many days.
_OLD_OUTCOMES = 7


def check_columns(recipe: CombinationRecipe, tables: Mapping[str, Table]) -> None:
    """Refuses what can be refused without reading a row."""
    if recipe.dataset_id:
        leads = tables[recipe.dataset_id]
        if leads.origin and leads.origin.as_of_column:
            finding = "These leads are combined as of a date already. Start from their export."
            remedy = "Give that as `dataset_id`."
            raise Problem("already_combined", finding, remedy=remedy, fields=["dataset_id"])
        own = (recipe.start_column, recipe.contact_id_column, recipe.conversion_date_column)
        _require(leads, "the leads", recipe.id_column, *own)
    for place, each in enumerate(recipe.joins, 1):
        _require(tables[each.dataset_id], f"join {place}", each.key, *(each.columns or ()))
    for place, log in enumerate(recipe.events, 1):
        # With no file of leads, the id is the first log's.
        whose = log.id_column or (None if recipe.dataset_id or place > 1 else recipe.id_column)
        names = (whose, log.time_column, log.type_column, log.event_id_column, log.amount_column)
        _require(tables[log.dataset_id], f"log {place}", *names)
    for place, file in enumerate(recipe.history, 1):
        names = (
            file.id_column,
            file.time_column,
            file.field_column,
            file.old_column,
            file.new_column,
        )
        _require(tables[file.dataset_id], f"history {place}", *names)


def _require(table: Table, whose: str, *names: str | bool | None) -> None:
    try:
        for name in names:
            if isinstance(name, str):
                table.column(name)
    except Problem as problem:
        raise problem.after(f"In the data set of {whose}:") from None


def combine(
    recipe: CombinationRecipe,
    tables: Mapping[str, Table],
    *,
    dataset_id: str,
    limits: ReadLimits,
    memory: int,
    progress: Callable[[float], None] = lambda _: None,
) -> tuple[Table, CombinationRecipe]:
    """`tables` are by data set, and the rows may take `memory` bytes.

    The recipe comes back with what the data showed.
    """
    check_columns(recipe, tables)
    recipe = recipe.model_copy(deep=True)
    with gathering_questions():
        combining = _Combining(recipe, tables, limits)
        progress(0.3)
        rows = combining.choose_rows(memory)
    progress(0.4)
    return combining.table(rows, dataset_id, progress), recipe


class _Combining:
    def __init__(
        self, recipe: CombinationRecipe, tables: Mapping[str, Table], limits: ReadLimits
    ) -> None:
        self._recipe, self._tables, self._limits = recipe, tables, limits
        self._days_in_play: int | None = None
        ask_for_a_cut_off(recipe)
        self._histories = read_histories(recipe, tables, ColumnRoles(recipe, tables).settle())
        self._leads = leads = self._histories.leads
        self._conditions = Conditions(recipe.where, leads, self._histories.columns)
        self._logs = [
            read_log(tables[each.dataset_id], each, leads, f"events[{place}]")
            for place, each in enumerate(recipe.events)
        ]
        recipe.roles += [log.event_id for log in self._logs if log.event_id]
        self._outcome = self._read(recipe.outcome, needed=True) if recipe.outcome else None
        recipe.outcome = self._outcome.options if self._outcome else None
        conversions = [self._outcome] if self._outcome else self._read_conversions()
        self._schedule = Schedule(
            recipe, leads, self._logs, self._histories.columns, self._outcome, conversions
        )

    def choose_rows(self, memory: int) -> Snapshots:
        recipe, schedule = self._recipe, self._schedule
        recipe.exports_end = calendar_day(schedule.exports_end) if recipe.has_cut_off else None
        choice = RowChoice(schedule, self._conditions)
        if recipe.in_play_days is None and recipe.every_days:
            recipe.in_play_days = choice.days_in_play()
        elif recipe.in_play_days is None and recipe.as_of and not recipe.active_days:
            self._days_in_play = choice.days_in_play()
        if recipe.in_play_days and recipe.every_days:
            schedule.start_with_every_age(recipe.in_play_days)
        recipe.cut_offs, recipe.spans = schedule.dates, schedule.spans()
        if recipe.as_of and recipe.dates_chosen_on:
            recipe.as_of = schedule.dates
        room, parts, size = memory // self._bytes_a_row(), [], 0
        for part in choice.by_cut_off():
            parts.append(part)
            if (size := size + len(part.places)) > min(room, self._limits.rows):
                raise self._too_large(room)
        rows = Snapshots.joined(parts)
        if not size:
            raise choice.nobody_left(rows)
        self._require_long_logs(rows)
        require_answers()
        return rows

    def table(self, rows: Snapshots, dataset_id: str, progress: Callable[[float], None]) -> Table:
        recipe, leads, schedule = self._recipe, self._leads, self._schedule
        columns = self._attributes(rows)
        own = [name for name in columns.names if leads.table.find(name) and name != AS_OF]
        age_column, of_logs = None, []
        if rows.cut_offs is not None:
            age_column = add_ages(columns, recipe, self._histories, rows, own)
            if schedule.dates:
                columns.add_days(AS_OF, rows.cut_offs / DAY)
            else:
                columns.add_text(AS_OF, as_text(rows.cut_offs))
            columns.bar(AS_OF, "date_column", "It is the cut-off.")
            of_logs = add_events(columns, recipe, self._logs, rows)
        self._conditions.choose_by_columns(rows, columns)
        if not columns.rows:
            raise RowChoice(schedule, self._conditions).nobody_left(rows)
        columns.notes[:0] = [*self._notes_on_leads(), *schedule.notes(), *rows.notes]
        columns.notes += [*self._histories.notes, *self._conditions.notes]
        if rows.cut_offs is not None:
            columns.notes += self._note_outside_logs(rows.cut_offs)
        progress(0.7)
        outcome = self._add_outcome(columns, rows, self._outcome) if self._outcome else None
        self._limits.check_shape(columns=len(columns.names))
        table, earlier, stage = columns.finished(), leads.table.origin, self._conditions.stage
        table.origin = Origin(
            dataset_id=dataset_id,
            id_column=leads.id_column,
            added=[name for name in columns.names if name not in own],
            measured=columns.measured,
            as_of_column=None if rows.cut_offs is None else AS_OF,
            stated=recipe.has_dates,
            logs_cover=schedule.logs_cover(),
            outcome=outcome,
            not_features=(earlier.not_features if earlier else {}) | columns.not_features,
            rewound=[each.name for each in self._histories.columns],
            stage=StageOrigin(column=stage.name, days_column=stage.days_column) if stage else None,
            age_column=age_column,
            still_filling=still_filling(schedule, rows, of_logs),
        )
        return table

    def _add_outcome(
        self, columns: Columns, rows: Snapshots, outcome: Occurrences
    ) -> OutcomeOrigin:
        recipe, until, lost = self._recipe, self._schedule.outcomes_until, None
        ends_deals = not outcome.options.repeats and outcome.options.time_column
        if self._histories.columns and ends_deals and rows.cut_offs is not None:
            won = outcome.between(rows.codes, -ALL_TIME, ALL_TIME)
            if (days := self._conditions.days_lost(outcome, until)) is not None:
                is_later = days[rows.codes] >= rows.cut_offs // DAY
                lost = np.where(is_later & ~won, days[rows.codes], np.nan)
            is_lost = np.zeros(len(won), bool) if lost is None else ~np.isnan(lost)
            fixed = [
                columns.table().column(n, "`fixed_columns`").name for n in recipe.fixed_columns
            ]
            names = [name for name in self._as_exported(columns) if name not in fixed]
            stages = None
            if stage := self._conditions.stage:
                today = np.full(len(won), int(min(until, self._schedule.exports_end + 1)) * DAY)
                stages = Stages(*(stage.at(rows.codes, at).values for at in (rows.cut_offs, today)))
            bar_set_on_closing(columns, names, rows.codes, won, is_lost, stages)
        if recipe.after_days is not None and len(waits := outcome.days_until(rows)):
            alike = min(int(np.quantile(waits, _WINS_GONE)), _LONGEST_ALIKE)
            recipe.oldest_alike = recipe.after_days + alike
        return add_outcome(columns, rows, outcome, until, lost, self._histories.columns)

    def _as_exported(self, columns: Columns) -> list[str]:
        """The columns that a model may read, and that hold today's values."""
        rewound = (each.name for each in self._histories.columns)
        others = {self._leads.id_column, *rewound, *columns.measured, *columns.not_features}
        return [
            c.name for c in columns.table().columns if c.type != "date" and c.name not in others
        ]

    def _read(self, outcome: OutcomeSource, *, needed: bool) -> Occurrences:
        recipe, table = self._recipe, self._tables[outcome.dataset_id]
        log = next((each for each in recipe.events if each.dataset_id == outcome.dataset_id), None)
        in_a_history = outcome.dataset_id in (each.dataset_id for each in recipe.history)
        # A deal that was reopened, or edited once it was won, has still been won only once.
        if outcome.repeats is None and in_a_history:
            outcome = outcome.model_copy(update={"repeats": False})
        found = read_outcome(table, outcome, self._leads, log=log, needed=needed)
        if in_a_history and outcome.time_column and not outcome.recorded_until:
            days = table.dates(outcome.time_column).values
            found = replace(found, span=to_the_last_row(found.span, days))
        return found.before(day) if (day := recipe.replayed_on) else found

    def _read_conversions(self) -> list[Occurrences]:
        """An earlier recipe's file may be gone, and a newer export may lack its columns."""
        found = []
        for each in self._recipe.converted_in:
            table = self._tables.get(each.dataset_id)
            names = [each.id_column or self._leads.id_column, *each.columns_read]
            if table and all(map(table.find, names)) and not each.repeats:
                found.append(self._read(each, needed=False))
        return found

    def _bytes_a_row(self) -> int:
        joined = (self._tables[each.dataset_id] for each in self._recipe.joins)
        cells = sum(len(table.columns) for table in (self._leads.table, *joined))
        numbers = sum(map(column_count, self._logs))
        numbers += _NUMBERS_A_HISTORY * len(self._histories.columns)
        return _BYTES_A_ROW + _BYTES_A_CELL * cells + _BYTES_A_NUMBER * numbers

    def _too_large(self, room: int) -> Problem:
        leads, dates = self._leads.table.rows, len(self._recipe.cut_offs)
        most, is_memory = min(room, self._limits.rows), room < self._limits.rows
        fewer = f"Any {counted(most // leads, 'date')} would fit. " * (0 < most // leads < dates)
        return Problem(
            "combination_too_large" if is_memory else "too_many_rows",
            f"{counted(leads, 'lead')} at {counted(max(dates, 1), 'date')} make more than "
            f"{most:,} rows, which is all there is room for. {fewer}Take fewer dates, or only the "
            "leads that were active lately.",
            remedy="See `as_of`, `every_days` and `in_play_days`, or raise "
            f"LEADLIFT_MAX_{'COMBINING_MEMORY' if is_memory else 'ROWS'}.",
            fields=["as_of", "every_days", "in_play_days"],
        )

    def _require_long_logs(self, rows: Snapshots) -> None:
        """To score, counts must reach as far back as those that the model learnt from."""
        recipe, starts = self._recipe, self._leads.starts
        if rows.cut_offs is None:
            return
        latest = rows.cut_offs.max() / DAY
        for place, (log, own) in enumerate(zip(self._logs, recipe.events, strict=True)):
            days = int(np.clip(latest - log.span.since, 0, LONGEST_WINDOW))
            if not recipe.is_for_today:
                own.days_recorded = days
            if starts is None or own.recorded_from or days + 1 >= (own.days_recorded or 0):
                continue
            if np.mean(starts[rows.places] < log.span.since) >= _MANY_LEADS:
                text = (
                    f"A log has only the last {counted(days, 'day')}, and many leads are older. "
                    f"The earlier data set counted {own.days_recorded} days or more, so these "
                    "leads would be scored on part of their events. Is there a longer export? "
                    "If nothing happened earlier, from which day is this one complete?"
                )
                field = f"events[{place}].recorded_from"
                ask_later(question("log_starts_late", text, field=field))

    def _attributes(self, rows: Snapshots) -> Columns:
        recipe, leads = self._recipe, self._leads.table
        columns = Columns(len(rows.places), leads.read_as)
        add_own_columns(columns, self._histories, rows)
        rewound = {each.name for each in self._histories.columns}
        for name in sorted({*self._read_for_outcome(recipe.dataset_id)} - rewound):
            columns.bar(name, "leakage", "The outcome is made from it.")
        if contact := self._leads.contact_column:
            columns.bar(
                contact, "leakage", "It is a second id, which a lead may get as it converts."
            )
        for place, each in enumerate(recipe.joins):
            table, taboo = self._tables[each.dataset_id], self._read_for_outcome(each.dataset_id)
            field = f"joins[{place}].key"
            recipe.joins[place] = join(columns, table, each, rows.cut_offs, taboo, field)
        if recipe.has_dates and self._as_exported(columns):
            finding = (
                "Own and joined columns without a history are as exported, not as of the cut-off. "
                "When you train, leave out those that have changed since, such as totals."
            )
            remedy = "Name them in `exclude`, or give their changes in `history`."
            columns.notes.append(note("attributes_as_exported", finding, remedy=remedy))
        return columns

    def _notes_on_leads(self) -> list[Note]:
        recipe, notes = self._recipe, []
        if recipe.dataset_id and recipe.has_cut_off and recipe.start_column is None:
            if start := recipe.column_of("start_column"):
                notes.append(
                    note("start_column", f"'{start}' is taken as the day each lead came in.")
                )
            elif self._leads.starts is not None:
                finding = "A lead's first change is taken as the day it came in."
                notes.append(note("start_column", finding))
            else:
                finding = (
                    "No column says when each lead came in, so all are taken to have existed at "
                    "the cut-off."
                )
                remedy = "If one does, name it in `start_column`."
                notes.append(note("start_column", finding, remedy=remedy))
        if days := self._days_in_play:
            finding = (
                f"Many leads had been quiet for over {days} days, and hardly any of those won. "
                "They are easy to rank last, so a model will look better than it is on live leads, "
                "and give most of those its best grade."
            )
            remedy = f"To leave them out, send `in_play_days: {days}`."
            notes.append(note("many_dormant_leads", finding, remedy=remedy))
        if recipe.converted_in and not (newest := recipe.converted_in[-1]).repeats:
            spans = [each.span for each in self._schedule.conversions]
            latest = day_number(recipe.cut_offs[-1]) if recipe.cut_offs else -np.inf
            if not spans or all(span.until + _OLD_OUTCOMES < latest for span in spans):
                since = f" after {calendar_day(max(s.last_day for s in spans))}" if spans else ""
                finding = (
                    f"No file says who had '{newest.name}'{since}, so such leads are still here."
                )
                remedy = "Give a newer one as `outcome.dataset_id`."
                notes.append(note("conversions_unknown", finding, remedy=remedy))
        return notes

    def _read_for_outcome(self, dataset_id: str | None) -> list[str]:
        if self._outcome is None or self._outcome.options.dataset_id != dataset_id:
            return []
        table = self._tables[self._outcome.options.dataset_id]
        return [table.column(name).name for name in self._outcome.options.columns_read]

    def _note_outside_logs(self, cut_offs: Integers) -> list[Note]:
        first, last = self._schedule.logs_cover() or (-np.inf, np.inf)
        outside = int(((cut_offs <= first * DAY) | (cut_offs > last * DAY)).sum())
        finding = (
            f"The logs do not cover the time before the cut-off of {counted(outside, 'row')}, "
            "so their counts may be too low. Training leaves them out."
        )
        return [note("outside_logs", finding)] * bool(outside)
