"""The one way in for users' data: a file or JSON records to a `Table`."""

import codecs
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from app.engine.tables import json_records, unpacking
from app.engine.tables.compacting import compacted
from app.engine.tables.conventions import decimal_of_file, first_marks
from app.engine.tables.converter import convert
from app.engine.tables.delimited import DelimitedFile
from app.engine.tables.grid import Cells, Grid, assemble
from app.engine.tables.limits import ReadLimits
from app.engine.tables.options import ReadAs, ReadOptions
from app.engine.tables.profiling import profile_table
from app.engine.tables.table import ROW_NUMBER, Column, Table
from app.engine.tables.writing import without_apostrophes
from app.errors import note

__all__ = ["ReadLimits", "ReadOptions", "read_file", "read_records"]

_DEFAULT_OPTIONS = ReadOptions()
_DEFAULT_LIMITS = ReadLimits()
_MARKUP = re.compile(
    r"[\s\ufeff]*<(?:!--|(?:\?xml|!doctype|html|table|head|meta|body|div|style)\b)", re.IGNORECASE
)
# Enough to tell JSON and HTML from CSV.
_TELLING_CHARACTERS = 4096


def read_file(
    file: BinaryIO,
    *,
    options: ReadOptions = _DEFAULT_OPTIONS,
    limits: ReadLimits = _DEFAULT_LIMITS,
    workspace: Path,
    profile: bool = True,
    keep_rows: bool = False,
) -> Table:
    """Read a file of any supported format, told by its content.

    The table may be backed by files in `workspace`, so use or store it before removing that.
    Without `profile` every column has the type `text`, for a model to cast as it was trained.
    With `keep_rows`, totals and the like stay in the table, and `Table.why_not_a_lead` marks them.
    """
    folder = Path(tempfile.mkdtemp(dir=workspace))
    with ExitStack() as open_files:
        parser = _Parser(folder, open_files, options, limits)
        try:
            cells = assemble(
                parser.grid(file), limits=limits, workspace=folder, keep_rows=keep_rows
            )
        except UnicodeDecodeError as error:
            raise unpacking.wrong_encoding("utf_8", error) from None
    read_as = parser.read_as
    if read_as.encoding == "cp1252" and options.encoding is None:
        finding = "Read as Windows-1252. If accented letters look wrong, it has another encoding."
        cells.notes.insert(0, note("encoding_assumed", finding, remedy="Give it as `encoding`."))
    return _table(cells, read_as, options, profile=profile)


def read_records(
    records: Iterable[object],
    *,
    options: ReadOptions = _DEFAULT_OPTIONS,
    limits: ReadLimits = _DEFAULT_LIMITS,
    profile: bool = True,
) -> Table:
    """Read JSON objects, one a row. A key that a record lacks is a blank."""
    cells = assemble(json_records.records_grid(records, limits), limits=limits, workspace=None)
    return _table(cells, ReadAs(format="json"), options, profile=profile)


def read_cells(cells: Cells, *, as_text: Collection[str] = ()) -> Table:
    """Rows from a database, read as its comma-separated export would be."""
    read_as = ReadAs(format="sql", separator=",", decimal=".")
    return _table(cells, read_as, _DEFAULT_OPTIONS, profile=True, as_text=as_text)


def read_frame(text: pl.DataFrame, like: Table, *, profile: bool = True) -> Table:
    """Cells that came from another table, with its decimal mark and its order of dates."""
    numbered = (
        text.lazy()
        .with_row_index(ROW_NUMBER, offset=2)
        .select(pl.nth(range(1, text.width + 1)), ROW_NUMBER)
    )
    cells = Cells(numbered, text.height, text.columns, [], None)
    options = ReadOptions(decimal=like.read_as.decimal, date_order=like.read_as.date_order)
    return _table(cells, like.read_as.model_copy(), options, profile=profile)


@dataclass
class _Parser:
    """Finds the parser for a file, and records in `read_as` what it found."""

    folder: Path
    open_files: ExitStack
    options: ReadOptions
    limits: ReadLimits
    read_as: ReadAs = field(default_factory=lambda: ReadAs(format="csv"))

    def grid(self, file: BinaryIO) -> Grid:
        container = unpacking.container_of(file)
        if container == "gzip":
            if self.read_as.gzip:
                raise unpacking.unsupported("is gzipped twice")
            self.read_as.gzip = True
            return self.grid(unpacking.gunzip(file, self._scratch("unpacked"), self.limits))
        if container == "workbook":
            return self._workbook(file)
        return self._parquet(file) if container == "parquet" else self._text(file)

    def _text(self, file: BinaryIO) -> Grid:
        encoding = self.read_as.encoding = self.options.encoding or unpacking.encoding_of(file)
        if encoding != "utf_8":
            file = unpacking.as_utf8(file, encoding, self._scratch("text"))
        with unpacking.as_text(file) as text:
            start = text.read(_TELLING_CHARACTERS)
        if _MARKUP.match(start):
            return self._html(file)
        if json_records.is_json(start):
            self.read_as.format = "json"
            return json_records.records_grid(json_records.records_in_file(file), self.limits)
        file.seek(0)
        has_mark = file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8
        file.seek(0)
        table = DelimitedFile(file, self.options, self.limits)
        self.read_as.separator, self.read_as.header_row = table.separator, table.header_row
        # Only a file with a byte-order mark can be one of our own downloads.
        return _as_before_download(table.grid) if has_mark else table.grid

    def _html(self, file: BinaryIO) -> Grid:
        self.read_as.format = "html"
        sheet = self._scratch("sheet")
        self._convert("html_table", "HTML file", file, target=sheet.name)
        return self._sheet(sheet)

    def _workbook(self, file: BinaryIO) -> Grid:
        self.read_as.format = "workbook"
        sheet, wanted = self._scratch("sheet"), self.options.sheet
        taken, names = self._convert("workbook", "workbook", file, target=sheet.name, sheet=wanted)
        self.read_as.sheet = taken
        grid = self._sheet(sheet)
        if wanted is None and len(names) > 1:
            others = ", ".join(f"'{name}'" for name in names if name != taken)
            finding = f"Read the sheet '{taken}' and not {others}."
            grid.notes.append(note("sheet_chosen", finding, remedy="Give `sheet` for another."))
        return grid

    def _sheet(self, sheet: BinaryIO) -> Grid:
        written_as = ReadOptions(separator=",", header_row=self.options.header_row)
        table = DelimitedFile(sheet, written_as, self.limits)
        self.read_as.header_row = table.header_row
        table.grid.notes.clear()  # They are about the dialect, which is our own here.
        return table.grid

    def _parquet(self, file: BinaryIO) -> Grid:
        self.read_as.format = "parquet"
        names, parts = self._convert("parquet", "Parquet file", file, folder=str(self.folder))

        def frames() -> Iterator[pl.DataFrame]:
            rows = 0
            for part in parts:
                frame = pl.read_parquet(part, glob=False)
                yield frame.with_row_index(ROW_NUMBER, offset=rows + 1)
                rows += frame.height

        return Grid(names=names, frames=frames())

    def _convert(self, module: str, kind: str, file: BinaryIO, **arguments: str | None) -> Any:
        source = unpacking.saved_as(file, self.folder / module)
        module = f"app.engine.tables.{module}"
        return convert(module, kind=kind, limits=self.limits, source=source, **arguments)

    def _scratch(self, name: str) -> BinaryIO:
        return self.open_files.enter_context((self.folder / name).open("w+b"))


def _as_before_download(grid: Grid) -> Grid:
    grid.names[:] = without_apostrophes(pl.Series(grid.names, dtype=pl.String))
    grid.frames = (
        frame.with_columns(map(without_apostrophes, frame.drop(ROW_NUMBER)))
        for frame in grid.frames
    )
    return grid


def _table(
    cells: Cells,
    read_as: ReadAs,
    options: ReadOptions,
    *,
    profile: bool,
    as_text: Collection[str] = (),
) -> Table:
    marks = {} if options.decimal else first_marks(cells.frame)
    read_as.decimal = options.decimal or read_as.decimal or decimal_of_file(marks.values())
    read_as.date_order = options.date_order
    columns = [Column(name=name, decimal=options.decimal) for name in cells.names]
    frame = compacted(cells.frame, cells.rows) if profile else cells.frame
    table = Table(
        frame,
        rows=cells.rows,
        columns=columns,
        read_as=read_as,
        notes=cells.notes,
        not_leads=cells.not_leads,
        first_marks=marks,
    )
    if not profile:
        return table
    columns, notes = profile_table(table, as_text)
    return Table(
        frame,
        rows=cells.rows,
        columns=columns,
        read_as=read_as,
        notes=cells.notes + notes,
        not_leads=cells.not_leads,
    )
