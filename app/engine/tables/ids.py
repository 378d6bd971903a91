"""When two cells are the same id. Order logs, joins and results all go by this.

An id is the same to the letter, but for what a spreadsheet or an export does to it on the way, and
for the case of an e-mail address or a UUID.
"""

from decimal import Decimal

import polars as pl

from app.engine.tables.note_phrases import counted, quoted
from app.engine.tables.values import BLANK_MARKS, WRAPPED
from app.errors import Problem

ADDRESS = r"^[^@\s]+@[^@\s]+$"

_UUID = r"^\{?[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\}?$"
# Three zeros could be a thousand.
_WHOLE_AS_DECIMAL = r"^(-?[0-9]+)[.,]00?$"
# Without the plus, 12e34 is as likely a piece of a hash.
_SCIENTIFIC = r"^[1-9](?:[.,]([0-9]+))?[eE]\+([0-9]{1,2})$"
# Excel rounds from this power of ten. Below it, 1e+05 is how R writes exactly 100000.
_FIRST_ROUNDED_POWER = 11
_DRESSED = r"""^[\s=']|\s$|[.,]00?$|[eE]\+"""


def as_ids(cells: pl.Series) -> pl.Series:
    """The one spelling of each id, and null for a blank. One that was rounded stays as it is."""
    ids = undressed(cells)
    lower = ids.str.to_lowercase()
    ids = lower.zip_with(ids.str.contains(f"{ADDRESS}|{_UUID}"), ids)
    return ids.set(lower.is_in(list(BLANK_MARKS)), None)


def undressed(cells: pl.Series) -> pl.Series:
    """Without the spaces, wrappers, `.0` and exponents that a cell picks up in a spreadsheet."""
    cells = cells.cast(pl.String)
    rows = cells.str.contains(_DRESSED).arg_true()
    if rows.is_empty():
        return cells
    bare = cells.gather(rows).str.strip_chars().str.replace(WRAPPED, "${1}${2}")
    bare = bare.str.replace(_WHOLE_AS_DECIMAL, "${1}")
    exact = bare.filter(bare.str.contains(_SCIENTIFIC) & ~are_rounded(bare)).unique()
    in_digits = {cell: format(Decimal(cell.replace(",", ".")), "f") for cell in exact}
    return cells.clone().scatter(rows, bare.replace(in_digits))


def are_rounded(cells: pl.Series) -> pl.Series:
    """Which cells have lost digits, as 4.10123E+15 has."""
    rounded = cells.cast(pl.String).str.contains(_SCIENTIFIC).fill_null(False)
    if (rows := rounded.arg_true()).is_empty():
        return rounded
    parts = cells.gather(rows).cast(pl.String).str.extract_groups(_SCIENTIFIC).struct.unnest()
    kept, power = parts.to_series(0).str.len_bytes().fill_null(0), parts.to_series(1).cast(int)
    return rounded.scatter(rows, (power >= _FIRST_ROUNDED_POWER) & (kept < power))


def require_unrounded(cells: pl.Series, column: str) -> None:
    """Refuse a rounded id that stands in several rows, which may be those of several people."""
    if not (is_rounded := are_rounded(cells)).any():
        return
    rounded = cells.filter(is_rounded).cast(pl.String)
    if (shared := rounded.filter(rounded.is_duplicated())).is_empty():
        return
    raise Problem(
        "rounded_ids",
        f"A spreadsheet has rounded the ids in '{column}' to the like of {quoted(shared[0])}, in "
        f"{counted(len(rounded), 'row')}. Their last digits are lost, so different people would "
        "be taken for one. Export the file again, and upload it without saving it in a "
        "spreadsheet, or import that column there as text.",
        column=column,
    )
