"""A `where` filter: conditions on columns, all of which must hold."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from app.engine.stats.arrays import Floats, Mask
from app.engine.tables.calendar_text import split_time
from app.engine.tables.casting import to_booleans
from app.engine.tables.currencies import require_one_currency
from app.engine.tables.levels import category_keys
from app.engine.tables.note_phrases import quoted
from app.engine.tables.table import Column, Table
from app.engine.tables.values import category_key, name_key, parse_boolean, parse_date, parse_number
from app.errors import Note, Problem

Value: TypeAlias = str | bool | int | Annotated[float, Field(allow_inf_nan=False)]
Operator: TypeAlias = Literal[
    "eq", "ne", "lt", "le", "gt", "ge", "in", "not_in", "blank", "not_blank", "contains",
    "lte", "gte", "=", "==", "!=", "<", "<=", ">", ">=",
]  # fmt: skip

MOST_CONDITIONS = 100
OPERATOR_WORDS = {
    "eq": "is",
    "ne": "is not",
    "lt": "is below",
    "le": "is at most",
    "gt": "is above",
    "ge": "is at least",
    "in": "is one of",
    "not_in": "is none of",
    "blank": "is blank",
    "not_blank": "is not blank",
    "contains": "contains",
}

_SYNONYMS: dict[str, Operator] = {"=": "eq", "==": "eq", "!=": "ne", "<": "lt", ">": "gt"}
_SYNONYMS |= {"<=": "le", "lte": "le", ">=": "ge", "gte": "ge"}
_SAME_WORDS: dict[str | None, list[str]] = {"true": ["yes"], "false": ["no"]}
_ORDERINGS: dict[str, Callable[[Floats, float], Mask]] = {
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}


class Condition(BaseModel):
    """A test that a row must pass."""

    model_config = ConfigDict(extra="forbid")

    column: str = Field(description="The column to look at.")
    op: Operator = Field(
        description="The comparison. A blank cell passes only `blank`, `ne` and `not_in`, so "
        "`opted_out ne yes` keeps the people who never answered."
    )
    value: Value | Annotated[list[Value | None], Field(fail_fast=True)] | None = Field(
        None,
        description="What to compare with: a list for `in` and `not_in`, nothing for `blank` and "
        "`not_blank`. Case is ignored, and true equals yes.",
    )

    @field_validator("op")
    @classmethod
    def _one_spelling(cls, op: Operator) -> Operator:
        return _SYNONYMS.get(op, op)

    @model_validator(mode="after")
    def _value_suits_operator(self) -> Self:
        if self.op in ("blank", "not_blank"):
            if self.value not in (None, "", True):
                raise ValueError(f"`{self.op}` takes no value")
        elif isinstance(self.value, list) != (self.op in ("in", "not_in")):
            raise ValueError("`in` and `not_in` take a list of values; other operators take one")
        elif self.value is None:
            raise ValueError(f"`{self.op}` needs a value; to find empty cells, use `blank`")
        return self


def matching_rows(table: Table, conditions: Sequence[Condition] | None) -> Mask:
    matching = np.ones(table.rows, dtype=np.bool_)
    comparisons = []
    for condition in conditions or ():
        column = table.column(condition.column, "`where`")
        passes = _passes(table, column, condition)
        if _compares_amounts(table, column, condition):
            comparisons.append((column, passes))
        else:
            matching &= passes
    # The other conditions may have narrowed the rows to one currency, in whatever order they came.
    for column, _ in comparisons:
        require_one_currency(table, column.name, matching)
    for _, passes in comparisons:
        matching &= passes
    return matching


def _compares_amounts(table: Table, column: Column, condition: Condition) -> bool:
    """Whether the result could depend on a currency. Against zero or a blank it cannot."""
    if column.type != "number" or condition.op in ("contains", "blank", "not_blank"):
        return False
    values = condition.value if isinstance(condition.value, list) else [condition.value]
    return any(_as_type_of(table, column, value) for value in values)


def check_values(table: Table, conditions: Sequence[Condition] | None) -> list[Note]:
    """Notes on words that no row has. An exclusion that was plainly meant to hit is refused."""
    notes: list[Note] = []
    for condition in conditions or ():
        column, given = table.column(condition.column, "`where`"), condition.value
        values = given if isinstance(given, list) else [given]
        if (
            column.type not in ("category", "text")
            or condition.op not in ("eq", "ne", "in", "not_in")
            or not column.distinct
            or _equal_as_words(table, column, values).any()
        ):
            continue
        present = [count.value for count in column.commonest]
        cause = f"has no row with {' or '.join(map(repr, values[:5])) or 'any value listed'}"
        cause += f". Its commonest values are {', '.join(map(quoted, present))}" * bool(present)
        refusal = _refusal(column, cause)
        if condition.op in ("ne", "not_in") and any(_stands_for(v, present) for v in values):
            raise refusal
        notes.append({**refusal.as_note(), "code": "filter_value_absent"})
    return notes


def _stands_for(value: object, words: list[str]) -> bool:
    """Whether this is a yes or no for a column that has other words, or one of them misspelt."""
    key = name_key(category_key(value) or "")
    if not np.isnan(to_booleans(pl.Series([key])).values[0]):
        return to_booleans(pl.Series(words, dtype=pl.String)).unreadable.size > 0
    pairs = (sorted((key, name_key(word)), key=len) for word in words)
    return any(re.fullmatch(f"{re.escape(stem)}(?:e?[ds])?", longer) for stem, longer in pairs)


def _passes(table: Table, column: Column, condition: Condition) -> Mask:
    op, value = condition.op, condition.value
    if op == "contains":
        keys = category_keys(table.text(column.name)).str.to_lowercase()
        found = keys.str.contains((category_key(value) or "").lower(), literal=True)
        return found.fill_null(False).to_numpy()
    if op in _ORDERINGS:
        return _ordered(table, column, op, value)
    wanted = [None] if op in ("blank", "not_blank") else value
    equal = _equal(table, column, wanted if isinstance(wanted, list) else [wanted])
    return ~equal if op in ("ne", "not_in", "not_blank") else equal


def _ordered(table: Table, column: Column, op: str, value: object) -> Mask:
    if column.type in ("category", "text") and column.distinct:
        raise _refusal(column, "holds words, which have no order", "Use `eq` or `in` in `where`.")
    if column.type in ("category", "text"):
        return np.zeros(table.rows, dtype=np.bool_)
    bound = _as_type_of(table, column, value)
    if bound is None:
        raise _refusal(column, f"cannot be ordered against the blank {value!r}")
    cells = table.typed(column.name).values
    return _ORDERINGS[op](np.floor(cells) if _is_whole_day(value, column) else cells, bound)


def _equal(table: Table, column: Column, values: Sequence[object]) -> Mask:
    if column.type in ("category", "text"):
        return _equal_as_words(table, column, values)
    cells = table.typed(column.name)
    equal = np.zeros(table.rows, dtype=np.bool_)
    exact: list[float] = []
    whole_days: list[float] = []
    for value in values:
        if (target := _as_type_of(table, column, value)) is not None:
            (whole_days if _is_whole_day(value, column) else exact).append(target)
        elif not equal.any():
            equal = np.isnan(cells.values)
            equal[cells.unreadable] = False
    return equal | np.isin(cells.values, exact) | np.isin(np.floor(cells.values), whole_days)


def _equal_as_words(table: Table, column: Column, values: Sequence[object]) -> Mask:
    levels = table.levels(column.name)
    keys = pl.Series(levels.keys, dtype=pl.String)
    wanted = {category_key(value) for value in values}
    meant = to_booleans(pl.Series(list(wanted), dtype=pl.String)).values
    if not np.isnan(meant).all():
        answers = to_booleans(keys).values
        rows = np.bincount(levels.codes + 1, minlength=len(keys) + 1)[1:]
        # One "unsure" makes an opt-out column a category; `ne true` must still drop its "Y" rows.
        if 2 * rows[~np.isnan(answers)].sum() >= rows.sum():
            wanted |= set(keys.filter(np.isin(answers, meant)).unique())
    wanted |= {same for key in wanted for same in _SAME_WORDS.get(key, ())}
    found = keys.is_in([key for key in wanted if key is not None])
    return np.append(found.to_numpy(), None in wanted)[levels.codes]


def _is_whole_day(value: object, column: Column) -> bool:
    """A date without a time stands for its whole day."""
    return column.type == "date" and split_time(str(value).strip())[1] is None


def _as_type_of(table: Table, column: Column, value: object) -> float | None:
    try:
        if column.type == "date":
            return parse_date(value, column.date_order)
        if column.type == "boolean":
            return parse_boolean(value)
        return parse_number(value, column.decimal or table.decimal)
    except ValueError as error:
        raise _refusal(column, f"cannot be compared with {value!r}: {error}") from None


def _refusal(column: Column, cause: str, remedy: str = "Check `where`.") -> Problem:
    finding = f"In the filter, the {column.type} column '{column.name}' {cause}."
    return Problem("invalid_filter", finding, remedy=remedy, fields=["where"], column=column.name)
