"""What a column's cells prove about its decimal mark, and about the order of day and month."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from app.engine.tables.calendar_text import AmbiguousDateError, order_shown, read_day
from app.engine.tables.casting import Parsed, split_times
from app.engine.tables.note_phrases import quoted
from app.engine.tables.options import DateOrder, DecimalMark, ReadAs
from app.engine.tables.spellings import as_text, matches_by_column
from app.engine.tables.values import CURRENCY, TWO_READINGS
from app.errors import Problem

_A_MARK = "[.,]"
_AROUND = rf"(?:[\s()%+\-\u2212=\x22']|{CURRENCY})*"
_TWO_READINGS = rf"^{_AROUND}{TWO_READINGS}{_AROUND}$"
_WRITTEN_WITH: dict[DecimalMark, str] = {
    ".": rf"^{_AROUND}(?:[0-9,'\s]*\.[0-9]+(?:[eE][-+]?[0-9]+)?"
    rf"|[1-9][0-9]{{0,2}}(?:,[0-9]{{2,3}})+,[0-9]{{3}}){_AROUND}$",
    ",": rf"^{_AROUND}(?:[0-9.'\s]*,[0-9]+(?:[eE][-+]?[0-9]+)?"
    rf"|[1-9][0-9]{{0,2}}(?:\.[0-9]{{3}}){{2,}}){_AROUND}$",
}
# A column that shows its mark at all has shown it by then.
_FIRST_ROWS = 1000
# So many cells with one mark and none with the other spare a look at the rest.
_ENOUGH_PROOF = 20
# A typo does not outweigh the rest of its column.
_MAJORITY_OF_CELLS = 10
# Columns are few, and one may come from another system.
_MAJORITY_OF_COLUMNS = 2


@dataclass(frozen=True)
class Convention:
    """`value` is None if nothing settles it. `doubt` is a cell whose meaning depends on it."""

    value: str | None
    doubt: str | None = None
    source: Literal["column", "file", "conflict"] = "column"


@dataclass(frozen=True)
class Marks:
    """Of a column's cells with a point or a comma, those that prove each, or read either way."""

    cells: int
    dots: int
    commas: int
    doubts: int

    @property
    def beyond_doubt(self) -> DecimalMark | None:
        if min(self.dots, self.commas) or max(self.dots, self.commas) < _ENOUGH_PROOF:
            return None
        return "." if self.dots else ","

    @property
    def majority(self) -> DecimalMark | None:
        return _clear_majority(self.dots, self.commas, times=_MAJORITY_OF_CELLS)


def first_marks(cells: pl.LazyFrame) -> dict[str, Marks]:
    """Those in the first rows of each column of text."""
    first = cells.head(_FIRST_ROWS).select(pl.col(pl.String)).collect()
    return dict(zip(first.columns, _count_marks(first), strict=True)) if first.width else {}


def decimal_of_column(cells: pl.Series, read_as: ReadAs, first: Marks | None = None) -> Convention:
    """The column's own proof comes first, then the other columns', then the separator's."""
    marks = first or _count_marks(as_text(cells.head(_FIRST_ROWS)).to_frame())[0]
    if mark := marks.beyond_doubt:
        return Convention(mark)
    # Where the cells are held as codes, their few spellings show that none has a mark.
    if isinstance(cells.dtype, pl.Enum) and not cells.dtype.categories.str.contains(_A_MARK).any():
        cells = cells.clear()
    text = as_text(cells)
    if len(text) > _FIRST_ROWS:
        (marks,) = _count_marks(text.to_frame())
    if mark := marks.majority:
        return Convention(mark)
    doubt = text.filter(text.str.contains(_TWO_READINGS))[0] if marks.doubts else None
    if marks.dots and doubt:
        return Convention(None, doubt, "conflict")
    return Convention(read_as.decimal or _customary_mark(doubt, read_as), doubt, "file")


def _customary_mark(doubt: str | None, read_as: ReadAs) -> DecimalMark | None:
    if read_as.format == "csv" and read_as.separator == ",":
        return "."
    if doubt is None:
        return None
    # Semicolons go with either mark, but nobody who groups thousands by commas uses them.
    if read_as.separator == ";" and "," in doubt:
        return ","
    if doubt.lstrip(" (-").startswith(("$", "£")):
        return "."
    return "," if "€" in doubt and "." in doubt and not doubt.startswith("€") else None


def decimal_of_file(columns: Iterable[Marks]) -> DecimalMark | None:
    """The mark that the file's columns of numbers show."""
    # Addresses and lists hold the odd cell that looks like a number.
    votes = [c.majority for c in columns if 2 * (c.dots + c.commas + c.doubts) > c.cells]
    return _clear_majority(votes.count("."), votes.count(","), times=_MAJORITY_OF_COLUMNS)


def _count_marks(text: pl.DataFrame) -> list[Marks]:
    has_a_mark = matches_by_column(text, _A_MARK)
    if not has_a_mark.any():
        return [Marks(0, 0, 0, 0)] * text.width
    marked = pl.concat(text.get_columns()).filter(has_a_mark.ravel())
    forms = (*_WRITTEN_WITH.values(), _TWO_READINGS)
    dot, comma, either = (marked.str.contains(form).to_numpy() for form in forms)
    columns = np.nonzero(has_a_mark)[0]
    kinds = (columns, columns[dot & ~either], columns[comma & ~either], columns[either])
    counts = (np.bincount(kind, minlength=text.width).tolist() for kind in kinds)
    return list(map(Marks, *counts))


def _clear_majority(dots: int, commas: int, *, times: int) -> DecimalMark | None:
    if dots > times * commas:
        return "."
    return "," if commas > times * dots else None


def order_of_column(text: pl.Series, stated: DateOrder | None) -> Convention:
    """The order that the column's dates prove, or else the one stated with the upload."""
    if stated == "ymd":
        return Convention(stated)
    year_last = text.filter(text.str.contains(r"^[^0-9]*[0-9]{1,2}[-/.]"))
    if year_last.is_empty():
        return Convention(stated) if stated else Convention(None, None, "file")
    days = split_times(year_last)[0].drop_nulls().unique().sort()
    days = days.filter(days.str.contains(r"^[0-9]{1,2}[-/.] ?[0-9]{1,2}[-/.] ?[0-9]{2,4}$"))
    shown = {order_shown(day) for day in days} - {None}
    if len(shown) == 1:
        return Convention(shown.pop())
    if stated:
        return Convention(stated)
    doubt = next((day for day in days if _reads_two_ways(day)), None)
    return Convention(None, doubt, "conflict" if shown else "file")


def _reads_two_ways(day: str) -> bool:
    try:
        read_day(day, None)
    except ValueError as error:
        return isinstance(error, AmbiguousDateError)
    return False


def mixed_scales(column: str, text: pl.Series, parsed: Parsed) -> str | None:
    """Why a column's numbers are not on one scale, if they are not."""
    if not parsed.has_percent:
        return None
    percent = text.str.contains("%", literal=True) & pl.Series(~np.isnan(parsed.values))
    # Beside 16%, 0.24 is a fraction, but 24 may have lost its sign or may mean 2,400%.
    bare = text.filter(~percent & pl.Series(np.abs(parsed.values) > 1))
    if bare.is_empty() or not percent.any():
        return None
    return (
        f"In column '{column}', {quoted(bare[0])} stands beside {quoted(text.filter(percent)[0])}, "
        "so its scale is unknown. Write % in all of its cells or in none, or leave the column out."
    )


def ambiguous_number(column: str, doubt: str) -> Problem:
    return Problem(
        "ambiguous_number",
        f"In column '{column}', '{doubt}' reads two ways: its mark could start the decimals or "
        "group the thousands. Upload the file again, and say which is its decimal mark.",
        remedy="Set `decimal` to '.' or ','.",
        fields=["decimal"],
        column=column,
    )


def ambiguous_date(column: str, order: Convention) -> Problem:
    cause = (
        "some dates put the day first and others the month"
        if order.source == "conflict"
        else "no date shows whether the day or the month comes first"
    )
    return Problem(
        "ambiguous_date",
        f"In column '{column}', {cause}, so '{order.doubt}' reads two ways. Upload the file "
        "again, and say which comes first.",
        remedy="Set `date_order` to dmy or mdy.",
        fields=["date_order"],
        column=column,
    )
