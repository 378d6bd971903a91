"""Which rows of a file laid out for people are not leads. A row that could be one always is."""

from collections.abc import Sequence
from enum import Enum

import polars as pl

from app.engine.tables import grouping, layout
from app.engine.tables.note_phrases import all_rows, counted, named_rows, quoted
from app.engine.tables.repairs import Repair
from app.engine.tables.swapped_dates import swapped_dates
from app.engine.tables.table import ROW_NUMBER
from app.engine.tables.totals import TotalRows, find_suspects
from app.errors import Note

# No report has a longer footer.
FOOTER_ROWS = 40


class _Kind(Enum):
    """With what a scored file says of such a row."""

    EMPTY = "the row is empty"
    HEADER = "the row repeats the header"
    UNITS = "the row gives the columns' units"
    SUBTOTAL = "the row is a subtotal"
    FOOTER = "the row is a total or part of the footer"
    HEADING = "the row is a group's heading"
    CONTINUATION = "the row continues the lead above"


class NonDataRows:
    """Is shown each frame as it is read, and then all of them together."""

    def __init__(self, names: Sequence[str]) -> None:
        self.leads = 0
        self._names = [name.strip() for name in names]
        self._skipped: dict[_Kind, list[int]] = {kind: [] for kind in _Kind}
        self._suspects: dict[int, str] = {}
        self._notes: list[Note] = []

    def screened(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The frame without empty rows and repeated headers."""
        frame = self._without_clutter(frame)
        self._suspects |= find_suspects(frame)
        self.leads += frame.height
        return frame

    def _without_clutter(self, frame: pl.DataFrame) -> pl.DataFrame:
        names = self._names
        # One column picks the few rows that are worth a look at every cell.
        probe = next((position for position, name in enumerate(names) if name), 0)
        first = frame[str(probe)].str.strip_chars(" \t\ufeff\u00a0").fill_null("")
        suspects = frame.filter((first == "") | (first == names[probe]))
        if suspects.is_empty():
            return frame
        suspects = suspects.with_columns(pl.exclude(ROW_NUMBER).str.strip_chars().fill_null(""))
        empty = suspects.filter(pl.all_horizontal(pl.exclude(ROW_NUMBER) == ""))[ROW_NUMBER]
        headers = empty.clear()
        if sum(map(bool, names)) > 1:
            same = [pl.col(str(i)) == name for i, name in enumerate(names) if i != probe]
            headers = suspects.filter(pl.col(str(probe)) != "", *same)[ROW_NUMBER]
        self._skipped[_Kind.EMPTY].extend(empty)
        self._skipped[_Kind.HEADER].extend(headers)
        return _without(frame.lazy(), [*empty, *headers]).collect()

    def tidied(self, cells: pl.LazyFrame, *, keep_rows: bool) -> pl.LazyFrame:
        """From all frames, screened unless `keep_rows`, to the repaired leads, or all rows."""
        leads = _without(cells, sorted(self.skipped_rows())) if keep_rows else cells
        leads = self._without_units(self._without_totals(leads))
        repairs = []
        if self.leads:
            groups = grouping.group_values(leads, self._names, self._skipped[_Kind.SUBTOTAL])
            more = Repair() if groups.cells else grouping.continuations(leads, self._names)
            repairs = [groups, more, swapped_dates(leads, self._names)]
            self._skip(_Kind.HEADING, groups.spent_rows)
            self._skip(_Kind.CONTINUATION, more.spent_rows)
        cells = cells if keep_rows else leads
        for repair in repairs:
            cells = repair.applied_to(cells)
            self._notes += repair.notes
        spent = [row for repair in repairs for row in repair.spent_rows]
        return cells if keep_rows else _without(cells, spent)

    def _without_totals(self, leads: pl.LazyFrame) -> pl.LazyFrame:
        last = leads.slice(max(0, self.leads - FOOTER_ROWS)).collect()
        rows, numbers = last.drop(ROW_NUMBER).rows(), last[ROW_NUMBER].to_list()
        start = layout.start_of_tail(rows, [number in self._suspects for number in numbers])
        tail = numbers[start] if start < len(numbers) else numbers[-1] + 1
        totals = TotalRows(leads, self._suspects, tail=tail)
        size = layout.count_footer_rows(rows, numbers, [n in totals.rows for n in numbers])
        if size < len(rows):
            size += totals.is_unlabelled_total(rows[: len(rows) - size], self.leads - size - 1)
        footer = numbers[len(numbers) - size :]
        subtotals = [row for row in totals.rows if row not in footer]
        self._skip(_Kind.FOOTER, footer)
        leads = _without(leads.head(self.leads), subtotals)
        self._skip(_Kind.SUBTOTAL, subtotals)
        if subtotals:
            self._note("subtotals_skipped", f"Skipped the subtotals in {all_rows(subtotals)}.")
        if footer:
            starts = [layout.filled_cells(row)[:1] or [""] for row in rows[len(rows) - size :]]
            named = named_rows(footer, size, [start for (start,) in starts])
            self._note("footer_skipped", f"Skipped a footer of {counted(size, 'row')}: {named}.")
        if kept := [row for row in totals.doubtful if row not in footer]:
            named = named_rows(kept, len(kept), [self._suspects[row] for row in kept])
            message = f"Kept {named} as a lead: its figures are not the sums of the rows above."
            self._note("total_kept", message)
        return leads

    def _without_units(self, leads: pl.LazyFrame) -> pl.LazyFrame:
        first = leads.head(FOOTER_ROWS).collect()
        rows = first.drop(ROW_NUMBER).rows()
        if not rows or not layout.is_units_row(rows[0], rows[1:]):
            return leads
        self._skip(_Kind.UNITS, [first[ROW_NUMBER][0]])
        start = quoted("".join(layout.filled_cells(rows[0])[:1]))
        self._note(
            "units_row_skipped", f"Skipped a row of units under the header, starting {start}."
        )
        return leads.slice(1, self.leads)

    def _skip(self, kind: _Kind, rows: list[int]) -> None:
        self._skipped[kind] += rows
        self.leads -= len(rows)

    def _note(self, code: str, message: str) -> None:
        self._notes.append(Note(code=code, message=message))

    def skipped_rows(self) -> set[int]:
        return {row for rows in self._skipped.values() for row in rows}

    def not_leads(self) -> pl.DataFrame | None:
        """The number of each row that is not a lead, and why it is not."""
        parts = [
            pl.DataFrame({ROW_NUMBER: pl.Series(rows, dtype=pl.UInt32)}).with_columns(
                why=pl.lit(f"Not scored: {kind.value}.")
            )
            for kind, rows in self._skipped.items()
            if rows
        ]
        return pl.concat(parts) if parts else None

    def notes(self, *, empty_lines: int) -> list[Note]:
        """`empty_lines` are those that the parser left out of its frames."""
        messages: dict[str, str] = {}
        if empty := empty_lines + len(self._skipped[_Kind.EMPTY]):
            messages["empty_rows_skipped"] = f"Skipped {counted(empty, 'empty row')}."
        if headers := self._skipped[_Kind.HEADER]:
            messages["repeated_header_skipped"] = (
                f"Skipped the header again in {all_rows(headers)}."
            )
        return [Note(code=code, message=text) for code, text in messages.items()] + self._notes


def _without(cells: pl.LazyFrame, numbers: list[int]) -> pl.LazyFrame:
    return cells.filter(~pl.col(ROW_NUMBER).is_in(numbers)) if numbers else cells
