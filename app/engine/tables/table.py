"""A user's rows, kept as the text of their cells and cast on demand.

Keeping text lets a model's stored types decide when it scores a table, and keeps ids exact.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from app.engine.stats.arrays import Integers, Mask
from app.engine.tables import casting, conventions
from app.engine.tables.casting import Parsed
from app.engine.tables.column_reader import ColumnReader
from app.engine.tables.conventions import Convention, Marks
from app.engine.tables.levels import Levels, to_levels
from app.engine.tables.options import ReadAs
from app.engine.tables.origin import Origin
from app.engine.tables.spellings import as_text
from app.engine.tables.typos import meant_by
from app.engine.tables.values import name_key
from app.errors import Note, Problem

__all__ = ["ROW_NUMBER", "Column", "ColumnType", "Levels", "Parsed", "Table", "ValueCount"]

ColumnType: TypeAlias = Literal["number", "boolean", "category", "date", "text"]

# Users' column names are trimmed, so none of them can be this one.
ROW_NUMBER = " row"
# Enough to find the right one among, and few enough to read.
_MOST_COLUMNS_NAMED = 30


class ValueCount(BaseModel):
    value: str = Field(description="The value, in its commonest spelling.")
    rows: int = Field(description="How many rows have it.")


class Column(BaseModel):
    """One column of a data set, and what it holds."""

    name: str = Field(description="The column's name in your file.")
    type: ColumnType = Field(
        "text", description="A category repeats a few values; text is mostly distinct, like ids."
    )
    missing: int = Field(0, description="How many cells are blank.")
    distinct: int = Field(0, description="How many different values it has, whatever their case.")
    unreadable: int = Field(0, description="How many cells are not of the column's type.")
    decimal: str | None = Field(None, description="The decimal mark of its numbers, if known.")
    date_order: str | None = Field(None, description="The order of day and month, if it matters.")
    minimum: float | None = Field(None, description="The smallest number.")
    maximum: float | None = Field(None, description="The largest number.")
    median: float | None = Field(None, description="The middle number.")
    earliest: str | None = Field(None, description="The first date.")
    latest: str | None = Field(None, description="The last date.")
    commonest: list[ValueCount] = Field([], description="The values that most rows have.")


class Table:
    """`cells` has a column of text, or an Enum of it, for each of `columns`, and ROW_NUMBER.

    A part of a table (`take`, `batches`) shares the whole table's column profiles, decimal marks
    and date orders, so a row means the same in any part. Methods are safe to call from threads.
    """

    def __init__(
        self,
        cells: pl.LazyFrame,
        *,
        rows: int,
        columns: list[Column],
        read_as: ReadAs,
        notes: list[Note],
        not_leads: pl.DataFrame | None = None,
        origin: Origin | None = None,
        name: str | None = None,
        first_marks: Mapping[str, Marks] | None = None,
    ) -> None:
        self.name = name
        self.origin = origin
        self.rows = rows
        self.columns = columns
        self.read_as = read_as
        self.notes = notes
        self.separator: str = read_as.separator or ","
        self.decimal: str = read_as.decimal or "."
        self._cells = cells
        self._read: Callable[[str], pl.Series] = ColumnReader(cells, rows)
        self._read_whole: Callable[[str], pl.Series] = self._read
        self._not_leads = not_leads
        self._by_name = {column.name: column for column in columns}
        self._by_key = {name_key(column.name): column for column in reversed(columns)}
        self._first_marks = first_marks or {}
        self._decimals: dict[str, Convention] = {}
        self._orders: dict[str, Convention] = {}
        self._scales: dict[str, str | None] = {}

    @classmethod
    def of_cells(
        cls, cells: Sequence[pl.Series], columns: list[Column], read_as: ReadAs | None = None
    ) -> "Table":
        """Text that is in memory already, with what is known of its columns."""
        named = [each.alias(column.name) for each, column in zip(cells, columns, strict=True)]
        numbers = pl.Series(ROW_NUMBER, np.arange(1, len(cells[0]) + 1, dtype=np.uint32))
        frame, read_as = pl.DataFrame([*named, numbers]), read_as or ReadAs(format="json")
        table = cls(frame.lazy(), rows=frame.height, columns=columns, read_as=read_as, notes=[])
        table._read = table._read_whole = frame.get_column
        return table

    def find(self, name: str) -> Column | None:
        return self._by_name.get(name) or self._by_key.get(name_key(name))

    def column(self, name: str, asked_by: str = "") -> Column:
        """`asked_by` is the request's field in backticks, or whatever else wants the column."""
        if column := self.find(name):
            return column
        near = [self._by_key[key].name for key in meant_by(name_key(name), self._by_key)]
        listed = ", ".join(f"'{name}'" for name in (near or [*self._by_name])[:_MOST_COLUMNS_NAMED])
        hint = f"Did you mean {listed}?" if near else f"Its columns include {listed}."
        field = asked_by.strip("`") if asked_by.startswith("`") else ""
        raise Problem(
            "unknown_column",
            f"{self.lacks(name, '' if field else asked_by)} {hint}",
            remedy=f"Correct it in `{field}`." if field else "",
            fields=[field] if field else [],
            column=name,
        )

    def lacks(self, column: str, asked_by: str) -> str:
        data = f"The data set '{self.name}'" if self.name else "The data"
        need = f", which {asked_by} asks for" if asked_by else ""
        return f"{data} has no column '{column}'{need}."

    def text(self, name: str) -> pl.Series:
        """The cells as the user wrote them; an empty one is null."""
        return as_text(self.as_stored(name))

    def as_stored(self, name: str) -> pl.Series:
        cells = self._read(self.column(name).name)
        # Some versions of Polars give a stored Enum back as a Categorical, whose codes are shared.
        return cells.cast(pl.String) if cells.dtype == pl.Categorical else cells

    def levels(self, name: str) -> Levels:
        return to_levels(self.as_stored(name))

    def booleans(self, name: str) -> Parsed:
        return casting.to_booleans(self.as_stored(name))

    def numbers(self, name: str, decimal: str | None = None) -> Parsed:
        """`decimal` serves only where the file does not show its own mark."""
        mark = self.decimal_of(name)
        if mark.value is None and mark.doubt and (decimal is None or mark.source == "conflict"):
            raise conventions.ambiguous_number(name, mark.doubt)
        if doubt := self._mixed_scales(self.column(name)):
            raise Problem("mixed_scales", doubt, column=name)
        cast = partial(casting.to_numbers, decimal=mark.value or decimal or ".")
        return casting.once_a_spelling(self.as_stored(name), cast)

    def _mixed_scales(self, column: Column) -> str | None:
        if column.type != "text":  # Profiled, which left a note if there was cause.
            own = (note for note in self.notes if note.get("column") == column.name)
            return next((note["message"] for note in own if note["code"] == "mixed_scales"), None)
        if column.name not in self._scales:
            text, doubt = self._whole_text(column), None
            if text.str.ends_with("%").any():
                parsed = casting.to_numbers(text, self.decimal_of(column.name).value or ".")
                doubt = conventions.mixed_scales(column.name, text, parsed)
            self._scales[column.name] = doubt
        return self._scales[column.name]

    def dates(self, name: str, order: str | None = None) -> Parsed:
        """`order` serves only where the file does not show its own."""
        own = self.order_of(name)
        if own.value is None and own.doubt and (order is None or own.source == "conflict"):
            raise conventions.ambiguous_date(name, own)
        # With no doubtful date, each one shows its own order and the fallback has nothing to add.
        cast = partial(casting.to_dates, order=own.value or (order if own.doubt else None))
        return casting.once_a_spelling(self.as_stored(name), cast)

    def typed(self, name: str) -> Parsed:
        """A column of numbers, yes/no values or dates, cast to its own type."""
        kind = self.column(name).type
        if kind == "boolean":
            return self.booleans(name)
        return self.dates(name) if kind == "date" else self.numbers(name)

    def decimal_of(self, name: str) -> Convention:
        column = self.column(name)
        if column.decimal:
            return Convention(column.decimal)
        if column.name not in self._decimals:
            whole, first = self._read_whole(column.name), self._first_marks.get(column.name)
            self._decimals[column.name] = conventions.decimal_of_column(whole, self.read_as, first)
        return self._decimals[column.name]

    def order_of(self, name: str) -> Convention:
        column = self.column(name)
        # A column has its first date only if none of them is in doubt.
        if column.date_order or column.earliest:
            return Convention(column.date_order)
        if column.name not in self._orders:
            stored = self._read_whole(column.name)
            text = (stored.unique() if stored.dtype == pl.Enum else stored).cast(pl.String)
            self._orders[column.name] = conventions.order_of_column(text, self.read_as.date_order)
        return self._orders[column.name]

    def row_numbers(self, rows: Integers | Sequence[int]) -> list[int]:
        """Where a spreadsheet shows these rows of the user's file; in JSON, which records."""
        return self._read(ROW_NUMBER)[np.asarray(rows, dtype=np.int64)].to_list()

    def why_not_a_lead(self) -> pl.Series:
        """For a total or the like that was kept in the table, the reason; null for a lead."""
        if self._not_leads is None:
            return pl.repeat(None, self.rows, dtype=pl.String, eager=True)
        numbers, reasons = self._not_leads.get_columns()
        own = self._read(ROW_NUMBER)
        return own.replace_strict(numbers, reasons, default=None, return_dtype=pl.String)

    def frame(self) -> pl.DataFrame:
        return self._cells.drop(ROW_NUMBER).cast(pl.String).collect()

    def take(self, rows: Integers | Mask | list[int]) -> "Table":
        """These rows in this order, gathered only when a column is asked for."""
        indices = pl.Series(np.arange(self.rows, dtype=np.uint32)[rows])
        cells = self._cells.gather(indices)
        return self._part(cells, len(indices), lambda name: self._read(name)[indices])

    def filled_down(self, names: Sequence[str], groups: Integers) -> "Table":
        """With each blank of these columns filled from another row of its group."""
        stored = self._cells.collect_schema().names()
        cells = [pl.nth(stored.index(name)) for name in names]
        group = pl.lit(pl.Series(groups))
        filled = (each.forward_fill().backward_fill().over(group) for each in cells)
        whole = self._cells.with_columns(filled)
        return self._part(whole, self.rows, ColumnReader(whole, self.rows))

    def slice(self, start: int, size: int) -> "Table":
        """Up to `size` rows from `start`, in memory."""
        cells = self._cells.slice(start, size).collect()
        return self._part(cells.lazy(), cells.height, cells.get_column)

    def batches(self, size: int) -> Iterator["Table"]:
        for start in range(0, self.rows, size):
            yield self.slice(start, size)

    def write_parquet(self, path: Path) -> None:
        self._cells.sink_parquet(path, compression="lz4", statistics=False, row_group_size=262_144)

    def _whole_text(self, column: Column) -> pl.Series:
        return as_text(self._read_whole(column.name))

    def _part(self, cells: pl.LazyFrame, rows: int, read: Callable[[str], pl.Series]) -> "Table":
        part = copy(self)
        part._cells, part.rows, part._read = cells, rows, read
        return part
