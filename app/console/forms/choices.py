"""Options that come from the data: columns, and a column's values."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from app.api.datasets import service as datasets
from app.console.forms.fields import Option
from app.console.wording import contents
from app.engine.explaining.number_formats import counted
from app.engine.roles.coding import AnswerColumn
from app.engine.tables.options import ReadAs
from app.engine.tables.table import Column, ColumnType, Table
from app.errors import Problem
from app.platform.runtime import Runtime

# Nobody picks from a longer list.
MOST_VALUES = 100


def words(**labels: str) -> list[Option]:
    return [Option(value, label) for value, label in labels.items()]


def described(found: Iterable[Column]) -> list[Option]:
    return [Option(column.name, column.name, contents(column)) for column in found]


def columns(table: Table, *types: ColumnType) -> list[Option]:
    return described(each for each in table.columns if not types or each.type in types)


def amounts(table: Table) -> list[Option]:
    """A column of nothing but 0 and 1 is read as yes or no, and may still be a count."""
    return columns(table, "number", "boolean")


def values(table: Table, name: str) -> list[Option]:
    """The commonest, with a blank last."""
    column = AnswerColumn(table, name)
    tally = column.tally(np.ones(table.rows, bool))[:MOST_VALUES]
    options = [Option(label, str(label), counted(rows, "row")) for label, rows in tally]
    if blanks := int(column.blank().sum()):
        options.append(Option(None, "(blank)", counted(blanks, "row")))
    return options


def the_only(options: Sequence[Option]) -> object:
    return options[0].value if len(options) == 1 else None


def outline(columns: list[Column]) -> Table:
    """A table with no rows, for a form that knows only the columns."""
    return Table(pl.LazyFrame(), rows=0, columns=columns, read_as=ReadAs(format="json"), notes=[])


def table_of(runtime: Runtime, chosen: object) -> Table | None:
    """None if no file is chosen, or if it has been deleted: sending the form will say so."""
    try:
        return datasets.open_table(runtime, str(chosen)) if chosen else None
    except Problem as problem:
        if problem.status != 404:
            raise
        return None
