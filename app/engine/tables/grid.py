"""From the rows that any parser yields to one set of named cells, with a note for each repair."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import polars as pl

from app.engine.tables import layout
from app.engine.tables.limits import ReadLimits
from app.engine.tables.non_data_rows import FOOTER_ROWS, NonDataRows
from app.engine.tables.note_phrases import all_rows, counted, quoted
from app.engine.tables.table import ROW_NUMBER
from app.errors import Note, Problem, note

IN_MEMORY_BYTES = 512 * 2**20
# Parsers that hold rows as Python objects hand them over at this size.
CELLS_A_FRAME = 500_000
# So many characters take as much memory as one more such object.
CHARACTERS_A_CELL = 64
# A longer one is rows swallowed by a stray quote.
_LONGEST_NAME = 1000
# Polars keeps this much for a cell beside its text.
_BYTES_A_CELL = 16


def _row_list() -> "array[int]":
    return array("I")


@dataclass
class Grid:
    """A parser's output. Frames have text columns "0", "1", … and ROW_NUMBER.

    The parser may add to `names` and to its lists of repairs until `frames` is exhausted.
    """

    names: list[str]
    frames: Iterator[pl.DataFrame]
    is_report: bool = False  # Laid out for people: it may have a footer or repeat its header.
    title: list[list[str]] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    empty_rows: int = 0
    short_rows: "array[int]" = field(default_factory=_row_list)
    trimmed_rows: "array[int]" = field(default_factory=_row_list)


@dataclass(frozen=True)
class Cells:
    frame: pl.LazyFrame
    rows: int
    names: list[str]
    notes: list[Note]
    not_leads: pl.DataFrame | None


def no_rows(cause: str) -> Problem:
    detail = f"The file {cause}. It needs a row of column names and at least one row of data."
    return Problem("empty_file", detail)


def assemble(
    grid: Grid, *, limits: ReadLimits, workspace: Path | None, keep_rows: bool = False
) -> Cells:
    """Large tables go to `workspace`, which must outlive the result.

    With `keep_rows`, rows that are not leads stay among the cells, and `not_leads` lists them.
    """
    report = NonDataRows(grid.names) if grid.is_report else None
    cells, rows, in_memory = _gathered(grid, report, limits, workspace, keep_rows=keep_rows)
    notes = grid.notes + _header_notes(grid)
    not_leads = None
    if report:
        cells = report.tidied(cells, keep_rows=keep_rows)
        notes += report.notes(empty_lines=grid.empty_rows)
        if keep_rows:
            not_leads = report.not_leads()
        else:
            rows = report.leads
        if rows == 0:
            raise no_rows("has only totals or a footer under its header")
    limits.check_shape(rows=rows)
    names, renamed = _names(grid.names, cells)
    if not names:
        raise no_rows("has only blank cells")
    notes += _ragged_notes(grid, report.skipped_rows() if report else set()) + renamed
    cells = cells.select(*names, ROW_NUMBER).rename(names)
    if in_memory:  # Or else each later query would plan and make the repairs again.
        cells = cells.collect().lazy()
    return Cells(cells, rows, [*names.values()], notes, not_leads)


def _gathered(
    grid: Grid,
    report: NonDataRows | None,
    limits: ReadLimits,
    workspace: Path | None,
    *,
    keep_rows: bool,
) -> tuple[pl.LazyFrame, int, bool]:
    """The frames as one, its rows, and whether they all stayed in memory."""
    parts: list[pl.DataFrame] = []
    files: list[Path] = []
    rows = filled = seen = held = 0
    for frame in grid.frames:
        seen += frame.height
        limits.check_unpacked(seen * len(grid.names))
        screened = report.screened(frame) if report else frame
        frame = frame if keep_rows else screened
        rows, filled = rows + frame.height, filled + screened.height
        limits.check_shape(rows=rows - FOOTER_ROWS)
        parts.append(frame)
        held += int(frame.estimated_size()) + _BYTES_A_CELL * frame.height * frame.width
        while workspace and held > IN_MEMORY_BYTES and parts:
            files.append(workspace / f"part-{len(files)}.parquet")
            parts.pop(0).write_parquet(files[-1], compression="lz4", statistics=False)
    if filled == 0 or not grid.names:
        raise no_rows("has no rows of data" + (" under its header" if grid.is_report else ""))
    schema = pl.Schema({str(place): pl.String for place in range(len(grid.names))})
    schema[ROW_NUMBER] = pl.UInt32
    if files:
        # One scan of them all, because a slice of joined scans reads every row before it.
        scan = pl.scan_parquet(files, glob=False, schema=schema, missing_columns="insert")
        return scan, rows, False
    return pl.concat(parts, how="diagonal").select(schema.names()).lazy(), rows, True


def _names(written: list[str], cells: pl.LazyFrame) -> tuple[dict[str, str], list[Note]]:
    """A distinct name for each position, leaving out columns with neither name nor content."""
    tidy = [" ".join(name.replace("\0", "").strip().splitlines()) for name in written]
    taken = set(tidy)
    names: dict[str, str] = {}
    used: set[str] = set()
    notes: list[Note] = []
    for position, name in enumerate(tidy):
        if len(name) > _LONGEST_NAME:
            detail = f"The column name {quoted(name)} is over {_LONGEST_NAME:,} characters."
            raise Problem("column_name_too_long", f"{detail} Check the header for a stray quote.")
        if not name and not _has_content(cells, position):
            continue
        # Polars takes these for patterns wherever a column is named.
        pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
        if not name or name in used or pattern:
            cause = f"is named {quoted(name)}" if name else "has no name"
            cause += " like an earlier one" if name in used else ""
            stem, start = (name, 2) if name in used else ("column", position + 1)
            name = next(new for n in count(start) if (new := f"{stem}_{n}") not in taken)
            taken.add(name)
            message = f"Column {position + 1} {cause}, so it is called '{name}'."
            notes.append(Note(code="column_renamed", message=message, column=name))
        names[str(position)] = name
        used.add(name)
    return names, notes


def _has_content(cells: pl.LazyFrame, position: int) -> bool:
    return bool(
        cells.select((pl.col(str(position)).str.strip_chars() != "").any()).collect().item()
    )


def _header_notes(grid: Grid) -> list[Note]:
    notes = []
    if grid.title:
        finding = (
            f"Skipped {counted(len(grid.title), 'row')} above the header, starting "
            f"{quoted(layout.filled_cells(grid.title[0])[0])}."
        )
        notes.append(note("title_skipped", finding, remedy="If that is wrong, give `header_row`."))
    values = [name for name in grid.names if name.strip() and not layout.is_name(name)]
    if grid.is_report and values:
        finding = f"The row taken as the header holds {quoted(values[0])}, which looks like data."
        remedy = "If the file has no header, give `header_row` 0."
        notes.append(note("header_like_data", finding, remedy=remedy))
    return notes


def _ragged_notes(grid: Grid, skipped: set[int]) -> list[Note]:
    messages: dict[str, str] = {}
    if short := [row for row in grid.short_rows if row not in skipped]:
        messages["short_rows"] = (
            f"Fewer cells than the header in {all_rows(short)}; the last ones count as blank."
        )
    if grid.trimmed_rows:
        messages["spare_cells"] = (
            f"Dropped empty cells beyond the last column in {all_rows(grid.trimmed_rows)}."
        )
    return [Note(code=code, message=message) for code, message in messages.items()]
