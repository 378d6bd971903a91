"""JSON records as rows: from a request, from JSON Lines, or from one array in a file."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from math import isfinite
from typing import IO, BinaryIO

import polars as pl

from app.engine.tables.grid import CELLS_A_FRAME, CHARACTERS_A_CELL, Grid
from app.engine.tables.limits import LONGEST_ROW, ReadLimits
from app.engine.tables.note_phrases import quoted
from app.engine.tables.table import ROW_NUMBER
from app.engine.tables.unpacking import as_text
from app.engine.tables.values import cell_text
from app.errors import Problem

_BETWEEN_RECORDS = re.compile(r"[\s,\ufeff]*")
_LOOKS_LIKE_JSON = re.compile(r'[\s\ufeff]*(?:\[\s*(?:\{|\]\s*$|\[)|\{\s*(?:"|\}))')
# Under a comment or a title. A CSV would have put quotes around such a line.
_JSON_FURTHER_DOWN = re.compile(
    r'\ufeff?(?:.*\n){1,10}? *(?:\[\s*)?\{\s*"[^"\n]*" *:[^\t\n]*(?:\}[,\]]?\s*\n|\Z)'
)
_DIGITS_OF_A_FLOAT = 17
_COMMENTS = re.compile(r"\ufeff?(?:(?:#|//).*\n\s*)*")


def is_json(start: str) -> bool:
    if _LOOKS_LIKE_JSON.match(_COMMENTS.sub("", start, count=1)):
        return True
    return '"' not in start.partition("{")[0] and _JSON_FURTHER_DOWN.match(start) is not None


def records_grid(records: Iterable[object], limits: ReadLimits) -> Grid:
    names: list[str] = []
    return Grid(names=names, frames=_frames(records, names, limits))


def _frames(
    records: Iterable[object], names: list[str], limits: ReadLimits
) -> Iterator[pl.DataFrame]:
    positions: dict[str, int] = {}
    rows: list[dict[str, str | None]] = []
    number = size = 0
    for number, record in enumerate(records, start=1):
        row = record_cells(record, number)
        if not row.keys() <= positions.keys():
            for name in row:
                if positions.setdefault(name, len(names)) == len(names):
                    names.append(name)
            limits.check_shape(columns=len(names))
        rows.append(row)
        size += sum(len(cell) for cell in row.values() if cell) // CHARACTERS_A_CELL + 1
        if size + len(rows) * len(names) > CELLS_A_FRAME:
            yield _frame(rows, names, last_number=number)
            rows, size = [], 0
    if rows:
        yield _frame(rows, names, last_number=number)


def _frame(rows: list[dict[str, str | None]], names: list[str], last_number: int) -> pl.DataFrame:
    numbers = range(last_number - len(rows) + 1, last_number + 1)
    columns = [
        pl.Series(str(position), [row.get(name) or None for row in rows], dtype=pl.String)
        for position, name in enumerate(names)
    ]
    return pl.DataFrame([*columns, pl.Series(ROW_NUMBER, numbers, dtype=pl.UInt32)])


def record_cells(record: object, number: int, prefix: str = "") -> dict[str, str | None]:
    """A nested object becomes columns such as `company.size`; a list stays JSON text."""
    if not isinstance(record, Mapping):
        detail = f"Record {number} is not an object of column names and values."
        raise Problem("invalid_record", detail)
    cells: dict[str, str | None] = {}
    for key, value in record.items():
        name = f"{prefix}{key}"
        if type(value) is str and value.isascii() and name.isascii():
            cells[name] = value
            continue
        try:
            if isinstance(value, dict):
                cells |= record_cells(value, number, f"{name}.")
                continue
            if isinstance(value, list):
                value = json.dumps(value, ensure_ascii=False, allow_nan=False) if value else None
            cell = cells[name] = cell_text(value)
            if not name.isascii() or (cell and not cell.isascii()):
                f"{name}{cell}".encode()  # JSON can spell half a character, which is not text.
        except (ValueError, RecursionError) as error:
            cause = "NaN or infinite" if isinstance(value, float) else "not valid as a cell"
            shown = name.encode(errors="replace").decode()
            raise Problem(
                "invalid_value",
                f"In record {number}, {quoted(shown)} is {cause}. Use null for a blank.",
                column=shown,
            ) from error
    return cells


def records_in_file(file: BinaryIO) -> Iterator[object]:
    with as_text(file, newline=None) as text:
        records = _values(text)
        first, second = next(records, None), next(records, records)
        if second is not records:
            yield from (first, second)
            yield from records
        elif first is not None:
            yield from _unwrapped(first)


def _unwrapped(only: object) -> list[object]:
    """An API's answer holds its records in one list: `{"total": 2, "records": [{…}, {…}]}`."""
    values = only.values() if isinstance(only, dict) else ()
    lists = [value for value in values if value and isinstance(value, list)]
    lists = [value for value in lists if isinstance(value[0], dict)]
    return lists[0] if len(lists) == 1 else [only]


def _number(written: str) -> float | str:
    """One with more digits than a float holds may be an id, and stays as it was written."""
    number = float(written)
    is_longer = len(written) > _DIGITS_OF_A_FLOAT and repr(number) != written
    return written if is_longer and isfinite(number) else number


def _values(file: IO[str]) -> Iterator[object]:
    """The top-level values of a file, or those of its one array, without loading it whole.

    The standard decoder does the parsing. ijson would stream too, but it gives no line for a
    fault, and it turns half a character into `?` without a word.
    """
    decode = json.JSONDecoder(parse_float=_number).raw_decode
    text, position, lines_before = "", 0, 0
    started = in_array = False
    while True:
        position = _BETWEEN_RECORDS.match(text, position).end()  # type: ignore[union-attr]
        if len(text) - position < LONGEST_ROW and (more := file.read(2 * LONGEST_ROW)):
            lines_before += text.count("\n", 0, position)
            text, position = text[position:] + more, 0
            continue
        if position == len(text) and not in_array:
            return
        if text.startswith("]" if in_array else "[", position) and (in_array or not started):
            in_array, started, position = not in_array, True, position + 1
            continue
        started = True
        try:
            value, position = decode(text, position)
        except (ValueError, RecursionError) as error:
            line = lines_before + text.count("\n", 0, position) + 1
            cause = error.msg if isinstance(error, json.JSONDecodeError) else "Too large or deep"
            start = quoted(text[position : position + 80].partition("\n")[0])
            raise Problem(
                "invalid_json",
                f"What starts on line {line}, {start}, is not valid JSON ({cause}). Send one "
                f"object a line, or one array of them, each under {LONGEST_ROW:,} characters, "
                "with no comments.",
            ) from None
        yield value
