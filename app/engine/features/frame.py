"""The columns that a model reads, cast to the types it was trained on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from pydantic import BaseModel

from app.engine.features.calendar import today
from app.engine.features.traits import trait_values
from app.engine.stats.arrays import Floats, Integers, Mask
from app.engine.tables.levels import category_keys
from app.engine.tables.table import Levels, Table
from app.errors import Problem

SourceType = Literal["number", "boolean", "category", "date"]

# Numbers and yes/no answers are floats with NaN for a blank.
Values: TypeAlias = Floats | Levels

# The day of the week is the part of a date that still means the same on next year's leads.
WEEKDAYS = ["thursday", "friday", "saturday", "sunday", "monday", "tuesday", "wednesday"]


class Source(BaseModel, frozen=True):
    """How one column is read. `square_of` names the column of which it is a ready-made square.

    `blank_words` stood among its numbers in training, and were taken as blank. A yes/no column
    that was written `in_digits` may be a count that never passed 1. With `days_a_unit`, a date is
    read as the time since then.

    A `trait` is a yes or no that is read from the title or the address in `trait_of`.
    `combined_in` is the data set for which the column was made from other tables.
    """

    name: str
    type: SourceType
    decimal: str = "."
    date_order: str | None = None
    had_blanks: bool = False
    square_of: str | None = None
    blank_words: tuple[str, ...] = ()
    in_digits: bool = False
    days_a_unit: float | None = None
    trait: str | None = None
    trait_of: str | None = None
    combined_in: str | None = None

    @property
    def column(self) -> str:
        """The column or field that a lead has to bring."""
        return self.trait_of or self.name

    def require_in(self, table: Table) -> str:
        """The table's own spelling of its column."""
        if self.combined_in and table.find(self.column) is None:
            raise self.not_combined("unknown_column", table.lacks(self.column, "the model"))
        return table.column(self.column, "the model").name

    def not_combined(self, code: str, absence: str) -> Problem:
        return Problem(
            code,
            f"{absence} The model learnt from a combined data set, and that column is not in a raw "
            "export of leads. Combine your newer exports in the same way first.",
            remedy=f'POST /v1/datasets/combine with "like": "{self.combined_in}".',
            column=self.column,
        )

    def time_since(self, day: Any) -> Any:
        """For one day or an array of them. A day that is still to come counts as today."""
        assert self.days_a_unit
        return np.maximum(today() - np.floor(day), 0.0) / self.days_a_unit

    def constant(self, value: float | str | None, rows: int) -> Values:
        """One number, category key or blank, so many times over."""
        if self.type in ("number", "boolean") or self.days_a_unit:
            return np.full(rows, np.nan if value is None else value)
        keys = [] if value is None else [str(value)]
        return Levels(np.full(rows, len(keys) - 1, np.int32), keys, keys)


@dataclass(frozen=True)
class Frame:
    rows: int
    columns: Mapping[str, Values]

    def take(self, rows: Integers) -> "Frame":
        return Frame(len(rows), {name: take(values, rows) for name, values in self.columns.items()})

    def slice(self, start: int, size: int) -> "Frame":
        rows = slice(start, start + size)
        columns = {name: take(values, rows) for name, values in self.columns.items()}
        return Frame(min(size, self.rows - start), columns)

    def with_columns(self, columns: Mapping[str, Values]) -> "Frame":
        return Frame(self.rows, {**self.columns, **columns})

    def only(self, names: list[str]) -> "Frame":
        return Frame(self.rows, {name: self.columns[name] for name in names})

    def raw(self, name: str) -> Floats | Integers:
        values = self.columns[name]
        return values.codes if isinstance(values, Levels) else values

    def numbers(self, name: str) -> Floats:
        values = self.columns[name]
        assert not isinstance(values, Levels)
        return values

    def levels(self, name: str) -> Levels:
        values = self.columns[name]
        assert isinstance(values, Levels)
        return values


def take(values: Values, rows: Integers | slice) -> Values:
    if isinstance(values, Levels):
        return Levels(values.codes[rows], values.keys, values.labels)
    return values[rows]


def is_blank(values: Values) -> Mask:
    return values.codes < 0 if isinstance(values, Levels) else np.isnan(values)


def read_column(table: Table, source: Source) -> tuple[Values, Integers]:
    """A column's values, and the rows whose cell is not of the source's type."""
    name = source.require_in(table)
    if source.trait:
        return trait_values(source.trait, table.levels(name)), np.zeros(0, np.intp)
    if source.type == "category":
        return table.levels(name), np.zeros(0, np.intp)
    if source.type == "date":
        dates = table.dates(name, source.date_order)
        if source.days_a_unit:
            return source.time_since(dates.values), dates.unreadable
        codes = np.nan_to_num(np.floor(dates.values) % 7, nan=-1).astype(np.int32)
        return Levels(codes, WEEKDAYS, [day.title() for day in WEEKDAYS]), dates.unreadable
    parsed = (
        table.booleans(name) if source.type == "boolean" else table.numbers(name, source.decimal)
    )
    values, unreadable = parsed.values, parsed.unreadable
    if len(unreadable) and source.in_digits:
        numbers = table.take(unreadable).numbers(name, source.decimal)
        values = values.copy()
        values[unreadable], unreadable = numbers.values, unreadable[numbers.unreadable]
    if len(unreadable) and source.blank_words:
        words = category_keys(table.text(name).gather(unreadable))
        unreadable = unreadable[~words.is_in(source.blank_words).to_numpy()]
    return values, unreadable
