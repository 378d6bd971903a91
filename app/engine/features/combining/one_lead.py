"""One lead as a recipe would combine it, by the code that does so for whole tables.

Its few rows can show nothing about the files, so all that was found out is taken from the recipe.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from app.engine.features.calendar import calendar_day, day_number, newest_day, today
from app.engine.features.combining.columns import Columns
from app.engine.features.combining.conditions import Conditions
from app.engine.features.combining.event_log import EventLog, read_log, seconds_at
from app.engine.features.combining.features import add_ages, add_events, add_own_columns
from app.engine.features.combining.history.reading import ColumnHistories, read_histories
from app.engine.features.combining.leads import Leads, Snapshots, read_leads
from app.engine.features.combining.options import Dated
from app.engine.features.combining.recipe import CombinationRecipe, for_scoring
from app.engine.features.combining.rows import RowChoice
from app.engine.features.combining.schedule import Schedule
from app.engine.features.combining.times import DAY, read_days
from app.engine.stats.threads import on_one_thread
from app.engine.tables.filters import Condition
from app.engine.tables.json_records import record_cells
from app.engine.tables.options import ReadAs
from app.engine.tables.table import Column, ColumnType, Table
from app.engine.tables.values import name_key
from app.errors import Note, Problem, note

Record: TypeAlias = Mapping[str, Any]
# For each log or file of changes, its rows.
Files: TypeAlias = Sequence[Sequence[Record]]

_NO_ID = "this lead"
_DATE = re.compile(r"\d+[-/.]\d+[-/.]\d+")


class RawLead(NamedTuple):
    """`lead` has its joined attributes too. `read_as` settles values that read two ways."""

    lead: Record
    events: Files | None = None
    changes: Files | None = None
    as_of: date | None = None
    read_as: ReadAs = ReadAs(format="json")


class CombinedLead(NamedTuple):
    fields: dict[str, Any]
    as_of: date | None
    notes: list[Note]


def combine_lead(
    stored: CombinationRecipe | None, raw: RawLead, never_blank: Collection[str] = ()
) -> CombinedLead:
    """A date may be absent unless the days since it are `never_blank`."""
    events = _one_for_each(raw.events, len(stored.events) if stored else 0, "events")
    changes = _one_for_each(raw.changes, len(stored.history) if stored else 0, "changes")
    if stored is None or not stored.has_cut_off:
        return CombinedLead(dict(raw.lead), None, [])
    recipe = for_scoring(stored, None)
    with on_one_thread():
        reader = _Reader(recipe, raw, never_blank)
        histories = reader.histories(changes)
        logs = [reader.log(place, rows, histories.leads) for place, rows in enumerate(events)]
        recipe.replayed_on = day = raw.as_of or _day_after_news(histories, logs)
        first = np.zeros(1, np.int32)
        rows = Snapshots(first, first, np.array([int(day_number(day)) * DAY]))
        columns = Columns(1, ReadAs(format="json"))
        add_own_columns(columns, histories, rows)
        add_ages(columns, recipe, histories, rows, columns.names)
        add_events(columns, recipe, logs, rows)
        made = columns.first_row([*columns.measured, *(each.name for each in histories.columns)])
        notes = [*columns.notes, *histories.notes, *_why_left_out(recipe, histories, logs, columns)]
    for each in histories.columns:
        if each.recipe.logs_first_values and len(each.values) == 1:
            finding = f"No change of '{each.name}' was sent, so it counts as never having changed."
            notes.append(note("no_changes", finding, each.name, remedy="Send them in `changes`."))
        if made[each.name] is None and not histories.leads.table.find(each.name):
            del made[each.name]  # The model says whether it may be absent.
    replaced = set(map(name_key, made))
    own = {name: value for name, value in raw.lead.items() if name_key(name) not in replaced}
    return CombinedLead(own | made, day, notes)


class _Reader:
    """Makes tables of the columns that the recipe reads."""

    def __init__(
        self, recipe: CombinationRecipe, raw: RawLead, never_blank: Collection[str]
    ) -> None:
        self._recipe, self._read_as = recipe, raw.read_as
        self._id_column = id_column = recipe.id_column or ""
        cells = _columns_of([raw.lead])
        self._id = cells.get(name_key(id_column), [None])[0]
        dates = recipe.days_since or []
        for name in dates:
            if name_key(name) not in cells and f"days since {name}" in never_blank:
                finding = f"The lead lacks '{name}'. Send null if it is unknown."
                raise Problem("missing_field", finding, column=name)
        start, contact = recipe.column_of("start_column"), recipe.column_of("contact_id_column")
        converted = recipe.column_of("conversion_date_column")
        types = _types_tested(each for each in recipe.where if name_key(each.column) in cells)
        types |= {name: "date" for name in (*dates, start, converted) if name}
        types |= {name: "text" for name in (id_column, contact) if name}
        for rewound in (each for file in recipe.history for each in file.columns or ()):
            if name_key(rewound.column) in cells:
                types[rewound.column] = rewound.type
        table = self._table(cells | {name_key(id_column): [self._id or _NO_ID]}, types)
        starts, conversions = (
            read_days(table, name, "lead").values if name else None for name in (start, converted)
        )
        keys = read_leads(table, id_column).keys
        self._leads = Leads(table, id_column, keys, starts, contact, conversions)

    def histories(self, changes: Files) -> ColumnHistories:
        tables = {}
        for place, (file, rows) in enumerate(zip(self._recipe.history, changes, strict=True)):
            full = [each.field for each in file.columns or () if not file.new_column]
            needed = [file.field_column, file.new_column, *full]
            file.dataset_id = part = f"changes[{place}]"
            tables[part] = self._file(rows, file, part, needed, [file.old_column])
        return read_histories(self._recipe, tables, self._leads, whole=False)

    def log(self, place: int, rows: Sequence[Record], leads: Leads) -> EventLog:
        log, part = self._recipe.events[place], f"events[{place}]"
        log.event_id_column = self._recipe.column_of(f"{part}.event_id_column") or False
        optional = [log.amount_column, log.event_id_column]
        table = self._file(rows, log, part, [log.type_column], optional)
        return read_log(table, log, leads, part, whole=False)

    def _file(
        self,
        rows: Sequence[Record],
        file: Dated,
        part: str,
        needed: Sequence[str | bool | None],
        optional: Sequence[str | bool | None],
    ) -> Table:
        """A row with no id is the lead's."""
        cells, id_column = _columns_of(rows), file.id_column or self._id_column
        for name in (file.time_column, *needed):
            if rows and isinstance(name, str) and name_key(name) not in cells:
                finding = f"None of the rows in `{part}` has '{name}'."
                raise Problem("missing_field", finding, column=name)
        ids = cells.get(name_key(id_column)) if self._id else None
        cells[name_key(id_column)] = [
            each or self._id or _NO_ID for each in ids or [None] * len(rows)
        ]
        names = (id_column, *needed, *optional)
        types: dict[str, ColumnType] = {name: "text" for name in names if isinstance(name, str)}
        return self._table(
            cells, types | _types_tested(file.where) | {file.time_column or "": "date"}
        )

    def _table(
        self, cells: Mapping[str, list[str | None]], types: Mapping[str, ColumnType]
    ) -> Table:
        blank = [None] * max(map(len, cells.values()))
        columns = {name_key(name): Column(name=name, type=kind) for name, kind in types.items()}
        series = [pl.Series(cells.get(key, blank), dtype=pl.String) for key in columns]
        return Table.of_cells(series, list(columns.values()), self._read_as)


def _one_for_each(files: Files | None, count: int, field: str) -> Files:
    if not files or not any(files):
        return [[]] * count
    if len(files) != count:
        raise Problem(
            "recipe_differs",
            f"The model's data set was made with {count} such files, and {len(files)} are given.",
            remedy=f"`{field}` needs a list for each, in the order of its `recipe`.",
            fields=[field],
        )
    return files


def _columns_of(records: Sequence[Record]) -> dict[str, list[str | None]]:
    """By the key of each name."""
    rows = [record_cells(record, number) for number, record in enumerate(records, 1)]
    columns: dict[str, list[str | None]] = {}
    keys = {name: name_key(name) for name in {name for row in rows for name in row}}
    for place, row in enumerate(rows):
        for name, cell in row.items():
            if (key := keys[name]) not in columns:
                columns[key] = [None] * len(rows)
            columns[key][place] = cell or columns[key][place]
    return columns


def _types_tested(conditions: Iterable[Condition]) -> dict[str, ColumnType]:
    """A few cells do not show a column's type, but what it is compared with does."""
    types: dict[str, ColumnType] = {}
    for each in conditions:
        if isinstance(each.value, str) and each.op != "contains" and _DATE.match(each.value):
            types[each.column] = "date"
        elif each.op in ("lt", "le", "gt", "ge"):
            types[each.column] = "number"
        else:
            types.setdefault(each.column, "category")
    return types


def _day_after_news(histories: ColumnHistories, logs: Sequence[EventLog]) -> date:
    """Today, as for a sync. If the lead has done something today, tomorrow, so that it counts."""
    moments = [*(log.moments for log in logs), *(each.moments for each in histories.columns)]
    days = [seconds_at(each) / DAY for each in moments]
    days += [] if histories.leads.starts is None else [histories.leads.starts]
    return calendar_day(newest_day(np.array([today() - 1]), *days) + 1)


def _why_left_out(
    recipe: CombinationRecipe,
    histories: ColumnHistories,
    logs: Sequence[EventLog],
    columns: Columns,
) -> list[Note]:
    where = [each for each in recipe.where if columns.has(each.column)]
    conditions = Conditions(where, histories.leads, histories.columns)
    schedule = Schedule(recipe, histories.leads, logs, histories.columns, None, [])
    (rows,) = RowChoice(schedule, conditions).by_cut_off()
    if not rows.left_out:
        conditions.choose_by_columns(rows, columns)
    doubt = "The model did not learn from leads like this one, and combining would leave it out"
    return [
        note("outside_recipe", f"{doubt}: {why}.") | {"caution": True} for _, why in rows.left_out
    ]
