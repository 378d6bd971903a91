"""CSV in any usual dialect, a block at a time.

Polars reads a block only once it is proved regular, because on stray quotes and ragged rows it
can join or pad rows without a word. Other blocks go through Python's reader, which says where.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, BinaryIO, NamedTuple

import numpy as np
import polars as pl

from app.engine.tables import layout
from app.engine.tables.dialect import find_dialect, notes_on_one_column, unevenly_aligned
from app.engine.tables.grid import CELLS_A_FRAME, CHARACTERS_A_CELL, Grid, no_rows
from app.engine.tables.limits import LONGEST_ROW, ReadLimits
from app.engine.tables.note_phrases import counted, quoted
from app.engine.tables.options import ReadOptions
from app.engine.tables.table import ROW_NUMBER
from app.engine.tables.unpacking import as_text
from app.errors import Problem

BLOCK_BYTES = 16 * 2**20
# Enough to get past any title and see what rows look like.
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 2**20
_QUOTE, _LF, _CR = b'"\n\r'
# Polars would take these first bytes of a block for a byte-order mark, gzip, zlib or zstd.
_SIGNATURES = (b"\xef\xbb\xbf", b"\x1f\x8b", b"x^", b"x\x01", b"x\x9c", b"x\xda", b"(\xb5/")
_EXCEL_HINT = re.compile(r'"?sep=([\t -/:-@|~^])"?[,;\t]*\s*', re.IGNORECASE)
_ESCAPE_FINDING = " A backslash may be escaping quotes and separators, as in a database's export."
_ESCAPE_REMEDY = " If a backslash escapes them, give `escape` 'backslash'."

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))


class _Block(NamedTuple):
    data: bytes
    rows: int
    lines: int
    separators: int


class DelimitedFile:
    """A UTF-8 file whose separator and header have been found."""

    def __init__(self, file: BinaryIO, options: ReadOptions, limits: ReadLimits) -> None:
        self._file = file
        self._saw_escape = False
        separator, header_row = options.separator, options.header_row
        lines = self._first_lines(_SAMPLE_LINES + (header_row or 0))
        # The position of the next row: in bytes, in lines, and in rows as a spreadsheet counts.
        self._offset = self._line = self._row = 0
        if lines and lines[0].startswith("\ufeff"):
            lines[0] = lines[0][1:]
            self._offset = 3
        if lines and (hint := _EXCEL_HINT.fullmatch(lines[0])) and hint[1] != '"':
            separator = separator or hint[1]
            self._pass([lines.pop(0)])
        self.dialect = find_dialect(
            lines[max(0, (header_row or 0) - 1) :],
            separator=separator,
            backslash=options.escape == "backslash",
        )
        self.separator = self.dialect.separator
        self._ends_in_cr = any(line.endswith("\r") for line in lines[:3])
        rows = self.dialect.rows(lines)
        self.header_row = _header_row(rows, header_row)
        header = self._pass_header(lines)
        body = [row for row in rows[self.header_row :] if any(map(str.strip, row))]
        self._named = len(header) if self.header_row else len(body[0])
        while self.header_row and self._named > 1 and not header[self._named - 1].strip():
            self._named -= 1
        self._width = _width(header, body, self._named)
        limits.check_shape(columns=self._width)
        # Where the last column is never blank, a shifted row cannot end in a blank spare cell.
        self._may_trim = all("".join(row[self._named - 1 : self._named]).strip() for row in body)
        self.grid = Grid(
            names=(header + [""] * self._width)[: self._width],
            frames=self._frames(),
            is_report=True,
            title=[row for row in rows[: max(0, self.header_row - 1)] if any(map(str.strip, row))],
            notes=notes_on_one_column([header, *body]) if self._width == 1 else [],
        )

    def _first_lines(self, count: int) -> list[str]:
        lines: list[str] = []
        size = 0
        with as_text(self._file) as text:
            for line in _lines(text):
                lines.append(line)
                size += len(line)
                if len(lines) >= count or (size > _SAMPLE_CHARACTERS and len(lines) > 2):
                    break
        return lines

    def _pass(self, lines: list[str]) -> None:
        self._offset += sum(len(line.encode()) for line in lines)
        self._line += len(lines)

    def _pass_header(self, lines: list[str]) -> list[str]:
        reader = self.dialect.reader(lines, strict=False)
        header: list[str] = []
        for _ in range(self.header_row):
            start = reader.line_num
            header = next(reader)
            own_lines = lines[start : reader.line_num]
            if len(own_lines) > 1:  # A name with a line break, or a stray quote swallowing rows.
                try:
                    next(self.dialect.reader(own_lines, strict=True))
                except csv.Error:
                    raise self._unbalanced_quote() from None
            self._pass(own_lines)
            self._row += 1
        return header

    def _frames(self) -> Iterator[pl.DataFrame]:
        with ThreadPoolExecutor(1) as ahead:
            coming = ahead.submit(self._block_at, self._offset)
            while block := coming.result():
                self._offset += len(block.data)
                coming = ahead.submit(self._block_at, self._offset)
                frame = self._regular(block.data, block.rows, block.separators)
                if frame is None:
                    yield from self._careful(io.StringIO(block.data.decode(), newline=""))
                else:
                    self._row += block.rows
                    self._line += block.lines
                    yield frame
        # The line end that the last block may have been given leaves the offset past the end.
        with as_text(self._file, start=self._offset) as rest:
            yield from self._careful(_lines(rest))

    def _block_at(self, offset: int) -> _Block | None:
        # An escaped quote or line end would mislead the search for where a block's rows end.
        if self._ends_in_cr or self.dialect.backslash:
            return None
        # A block that ends with its last row need not be copied to cut it there.
        self._file.seek(offset + BLOCK_BYTES)
        size = BLOCK_BYTES + len(self._file.readline(LONGEST_ROW))
        self._file.seek(offset)
        data = self._file.read(size)
        if 0 < len(data) < size and not data.endswith(b"\n"):
            data += b"\n"
        return _survey(data, ord(self.separator))

    def _regular(self, block: bytes, rows: int, separators: int) -> pl.DataFrame | None:
        # With the total right, a short row implies a long one, and polars refuses those.
        if separators != rows * (self._width - 1) or not self.dialect.is_standard:
            return None
        if block.startswith(_SIGNATURES):
            return None
        has_quotes = b'"' in block
        try:
            frame = pl.read_csv(
                block,
                has_header=False,
                separator=self.separator,
                schema=dict.fromkeys(map(str, range(self._width)), pl.String),
                # Each option costs a third or more again. An unquoted empty cell is null anyway.
                quote_char='"' if has_quotes else None,
                null_values=[""] if has_quotes else None,
                row_index_name=ROW_NUMBER,
                row_index_offset=self._row + 1,
            )
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            return None
        return frame if frame.height == rows else None

    def _careful(self, lines: Iterable[str]) -> Iterator[pl.DataFrame]:
        reader = self.dialect.reader(self._watched(lines), strict=True)
        first_line, size = self._line, 0
        rows: list[list[str]] = []
        numbers: list[int] = []
        try:
            for cells in reader:
                # With one column, an empty line is how a row with a blank is written.
                if cells or self._width == 1:
                    rows.append(cells if len(cells) == self._width else self._fitted(cells))
                    numbers.append(self._row + 1)
                    size += self._width + sum(map(len, cells)) // CHARACTERS_A_CELL
                else:
                    self.grid.empty_rows += 1
                self._row += 1
                self._line = first_line + reader.line_num
                if size > CELLS_A_FRAME:
                    yield _frame(rows, numbers)
                    rows, numbers, size = [], [], 0
        except csv.Error:
            raise self._unbalanced_quote() from None
        if rows:
            yield _frame(rows, numbers)

    def _watched(self, lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            if "\\" in line and not self.dialect.backslash:
                self._saw_escape |= '\\"' in line or f"\\{self.separator}" in line
            yield line

    def _fitted(self, cells: list[str]) -> list[str]:
        if not "".join(cells).strip():
            cells = []
        elif self.dialect.aligned:
            raise unevenly_aligned(self._place())
        elif len(cells) < self._named:
            self.grid.short_rows.append(self._row + 1)
        elif len(cells) > self._width:
            if layout.starts_small_print(cells[0]):
                cells = [self.separator.join(cells)]
            elif self._may_trim and not "".join(cells[self._width :]).strip():
                self.grid.trimmed_rows.append(self._row + 1)
            else:
                raise Problem(
                    "too_many_cells",
                    f"{self._place()} has {len(cells)} cells, but the header has {self._named}: "
                    f"{quoted(self.separator.join(cells))}. Put quotes around a cell that holds "
                    f"{self.separator!r}, or say which is the separator or the header's row."
                    + _ESCAPE_FINDING
                    * self._saw_escape,
                    remedy="Those go in `separator` and `header_row`."
                    + _ESCAPE_REMEDY * self._saw_escape,
                    fields=["escape"] * self._saw_escape + ["separator", "header_row"],
                )
        return (cells + [""] * (self._width - len(cells)))[: self._width]

    def _unbalanced_quote(self) -> Problem:
        return Problem(
            "unbalanced_quote",
            f"{self._place()} has a quoted cell that is not closed, or has text after its "
            'closing quote. Inside a quoted cell, write each quote twice: "5"" pipe".'
            + _ESCAPE_FINDING
            * self._saw_escape,
            remedy=_ESCAPE_REMEDY.strip() * self._saw_escape,
            fields=["escape"] * self._saw_escape,
        )

    def _place(self) -> str:
        line, row = self._line + 1, self._row + 1
        return f"Line {line}" if line == row else f"Line {line} (row {row} in a spreadsheet)"


def _lines(file: IO[str]) -> Iterator[str]:
    while line := file.readline(LONGEST_ROW):
        if len(line) == LONGEST_ROW:
            detail = f"The line that starts {quoted(line[:80])} is over {LONGEST_ROW:,} characters."
            raise Problem("row_too_long", detail, status=413)
        yield line


def _header_row(rows: list[list[str]], stated: int | None) -> int:
    if not any(cell.strip() for row in rows for cell in row):
        raise no_rows("is empty")
    if stated is None:
        return layout.find_header(rows) + 1
    if stated and (stated > len(rows) or not "".join(rows[stated - 1]).strip()):
        raise Problem(
            "invalid_header_row",
            f"Row {stated} cannot be the header: it is empty, or beyond the "
            f"{counted(len(rows), 'row')} searched. Rows count from 1.",
            remedy="Correct `header_row`.",
            fields=["header_row"],
        )
    return stated


def _width(header: list[str], body: list[list[str]], named: int) -> int:
    """The usual width of a row, where it differs from the header's only by blank cells."""
    usual = Counter(map(len, body)).most_common(1)[0][0] if body else named
    if usual >= named and not any("".join(row[named:]).strip() for row in body):
        return usual
    return max(len(header), named)


def _survey(block: bytes, separator: int) -> _Block | None:
    """A block's whole rows, unless it has none or is irregular."""
    data = np.frombuffer(block, dtype=np.uint8)[: block.rfind(b"\n") + 1]
    breaks = ends = np.flatnonzero(data == _LF)
    between_cells = data == separator
    returns = np.flatnonzero(data == _CR) if b"\r" in block else breaks[:0]
    if b'"' in block:
        is_quote = data == _QUOTE
        quotes = np.flatnonzero(is_quote)
        # A quote opens at the start of a cell and closes at its end, or is half of a pair.
        opens = np.isin(data[quotes[0::2] - 1], [separator, _LF, _QUOTE])
        closes = np.isin(data[quotes[1::2] + 1], [separator, _LF, _CR, _QUOTE])
        if not (opens.all() and closes.all()):
            return None
        outside = ~np.logical_xor.accumulate(is_quote)
        ends, returns = breaks[outside[breaks]], returns[outside[returns]]
        between_cells &= outside
    if ends.size == 0 or (data[returns + 1] != _LF).any():
        return None
    size = int(ends[-1]) + 1
    lines = int(np.searchsorted(breaks, size))
    return _Block(block[:size], len(ends), lines, int(np.count_nonzero(between_cells[:size])))


def _frame(rows: list[list[str]], numbers: list[int]) -> pl.DataFrame:
    columns = {str(position): cells for position, cells in enumerate(zip(*rows, strict=True))}
    frame = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
    return frame.select(
        pl.when(pl.all() != "").then(pl.all()), pl.Series(ROW_NUMBER, numbers, dtype=pl.UInt32)
    )
