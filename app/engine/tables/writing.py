"""CSV that a spreadsheet opens correctly and never runs."""

import codecs
import io
from collections.abc import Iterable, Iterator

import polars as pl

from app.engine.stats.threads import in_parallel
from app.engine.tables.values import CURRENCY

_FORMULA = r"^(?:\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r])"
# A sign before nothing but an amount, or standing alone as a blank, computes nothing.
_SIGNED_AMOUNT = (
    rf"^ *(?:-+|[-+] ?{CURRENCY}? ?[0-9.,][0-9.,'\u00a0\u202f ]*(?:[eE][-+]?[0-9]+)?"
    rf"(?:%|{CURRENCY})?|- *{CURRENCY}) *$"
)
_CELLS_A_SEARCH = 65_536


def write_csv(frames: Iterable[pl.DataFrame], *, separator: str, decimal: str) -> Iterator[bytes]:
    """UTF-8 with a byte-order mark, a chunk for each frame. Floats are not rounded."""
    for position, frame in enumerate(frames):
        if position == 0:
            names = _inert(pl.Series(frame.columns, dtype=pl.String))
            yield codecs.BOM_UTF8 + _lines([names[i : i + 1] for i in range(len(names))], separator)
        if frame.height:
            text = [each for each in frame if each.dtype in (pl.String, pl.Categorical, pl.Enum)]
            inert = _inert_columns(text, frame.height)
            columns = [inert[x.name] if x.name in inert else _with_mark(x, decimal) for x in frame]
            yield _lines(columns, separator)


def _with_mark(column: pl.Series, decimal: str) -> pl.Series:
    if not column.dtype.is_float():
        return column
    numbers = column.fill_nan(None)
    if decimal == ".":
        return numbers
    return numbers.cast(pl.String).str.replace(".", decimal, literal=True)


def _inert_columns(columns: list[pl.Series], rows: int) -> dict[str, pl.Series]:
    """Short columns are searched end to end, since each search has a fixed cost."""

    def of_block(block: list[pl.Series]) -> dict[str, pl.Series]:
        cells = _inert(pl.concat([each.cast(pl.String) for each in block], rechunk=len(block) > 1))
        return {each.name: cells.slice(place * rows, rows) for place, each in enumerate(block)}

    width = max(_CELLS_A_SEARCH // rows, 1)
    blocks = [columns[start : start + width] for start in range(0, len(columns), width)]
    return {name: cells for done in in_parallel(of_block, blocks) for name, cells in done.items()}


def _inert(text: pl.Series) -> pl.Series:
    """A leading apostrophe makes a spreadsheet show a cell instead of running it."""
    formulas = _formula_rows(text)
    if formulas.is_empty():
        return text
    return text.clone().scatter(formulas, "'" + text.gather(formulas))


def without_apostrophes(text: pl.Series) -> pl.Series:
    """The cells as they were before `write_csv` made them inert."""
    rows = text.str.starts_with("'").arg_true()
    if rows.is_empty():
        return text
    bare = text.gather(rows).str.slice(1)
    formulas = _formula_rows(bare)
    return text.clone().scatter(rows.gather(formulas), bare.gather(formulas))


def _formula_rows(text: pl.Series) -> pl.Series:
    # Patterns are slow, so they see only cells that neither start with a letter nor are numbers.
    suspects = (text < "A") | (text >= "\x80")
    if not suspects.any():
        return suspects.arg_true()
    suspects = (
        suspects & ~text.cast(pl.Float64, strict=False).is_finite().fill_null(False)
    ).arg_true()
    suspects = suspects.filter(text.gather(suspects).str.contains(_FORMULA))
    return suspects.filter(~text.gather(suspects).str.contains(_SIGNED_AMOUNT))


def _lines(columns: list[pl.Series], separator: str) -> bytes:
    buffer = io.BytesIO()
    frame = pl.DataFrame({str(position): column for position, column in enumerate(columns)})
    frame.write_csv(buffer, include_header=False, separator=separator)
    return buffer.getvalue()
