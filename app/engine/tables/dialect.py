"""How a text file separates, quotes and escapes its cells."""

import csv
import re
from _csv import Reader
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from app.engine.tables import layout
from app.engine.tables.note_phrases import quoted
from app.errors import Note, Problem, note

_RUN_OF_SPACES = re.compile(r"\S {2,}\S")
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)
_OTHER_SEPARATORS = " :^~#!\x01\x1f"
# Two words are as likely a name, and so is one line.
_FEWEST_CELLS, _FEWEST_LINES = 3, 2
# Aligned columns leave a run of spaces in nearly every line.
_ALIGNED_SHARE = 0.8


@dataclass(frozen=True)
class Dialect:
    separator: str
    padded: bool = False  # Typed as `a, "b, c"`, with a space before the opening quote.
    aligned: bool = False  # Any number of spaces stands between two cells.
    backslash: bool = False  # A database's \" for a quote and \N for a blank.

    @property
    def is_standard(self) -> bool:
        return not (self.padded or self.aligned or self.backslash)

    def reader(self, lines: Iterable[str], *, strict: bool) -> Reader:
        if self.aligned:
            lines = (line.strip() + "\n" for line in lines)
        if self.backslash:
            lines = (_ESCAPED.sub(self._for_reader, line) for line in lines)
        return csv.reader(
            lines,
            delimiter=self.separator,
            skipinitialspace=self.padded or self.aligned,
            escapechar="\\" if self.backslash else None,
            strict=strict,
        )

    def _for_reader(self, escape: re.Match[str]) -> str:
        """Python's reader drops every backslash, which would make \\N a letter."""
        line, edges = escape.string, ("", self.separator, "\r", "\n")
        start, end = escape.span()
        before, after = line[start - 1 : start], line[end : end + 1]
        if escape[1] == "N" and before in edges and after in edges:
            return ""
        return "\\" * escape[1].isalnum() + escape[0]

    def rows(self, lines: Sequence[str]) -> list[list[str]]:
        """A forgiving reading of the first lines, for looking at and not for keeping."""
        rows: list[list[str]] = []
        with suppress(csv.Error):
            rows.extend(self.reader(lines, strict=False))
        return rows


def find_dialect(lines: Sequence[str], *, separator: str | None, backslash: bool) -> Dialect:
    """From a file's first lines, and what the user said."""
    if separator in (None, " ") and _look_aligned(lines):
        aligned = Dialect(" ", aligned=True, backslash=backslash)
        if _is_even(aligned.rows(lines)):
            return aligned
        if separator or not any(mark in line for line in lines for mark in layout.SEPARATORS):
            raise unevenly_aligned("The file")
    separator = separator or layout.best_separator(
        {mark: Dialect(mark).rows(lines) for mark in layout.SEPARATORS}
    )
    unquoted = re.sub(r'"[^"]*"', '"', "".join(lines))
    plain = Dialect(separator, padded=separator != " " and f'{separator} "' in unquoted)
    escaped = replace(plain, backslash=True)
    return escaped if backslash or _needs_backslashes(lines, plain, escaped) else plain


def _look_aligned(lines: Sequence[str]) -> bool:
    filled = [line for line in lines if line.strip()]
    if len(filled) < _FEWEST_LINES or set(filled[0]) & set(layout.SEPARATORS):
        return False
    # A title has no separator either, but then the rows below it have.
    separated = max(sum(mark in line for line in filled) for mark in layout.SEPARATORS)
    runs = sum(bool(_RUN_OF_SPACES.search(line)) for line in filled)
    header_like_rows = bool(_RUN_OF_SPACES.search(filled[0])) and runs > separated
    return header_like_rows or (not separated and runs >= _ALIGNED_SHARE * len(filled))


def _is_even(rows: list[list[str]]) -> bool:
    return len({len(row) for row in rows if row}) == 1


def _needs_backslashes(lines: Sequence[str], plain: Dialect, escaped: Dialect) -> bool:
    """Only where the standard reading fails: a path may end in a backslash, as in "C:\\"."""
    if not any('\\"' in line for line in lines):
        return False
    return _sound_lines(lines, escaped) == len(lines) > _sound_lines(lines, plain)


def _sound_lines(lines: Sequence[str], dialect: Dialect) -> int:
    reader, sound = dialect.reader(lines, strict=True), 0
    with suppress(csv.Error):
        for _ in reader:
            sound = reader.line_num
    return sound


def unevenly_aligned(place: str) -> Problem:
    return Problem(
        "aligned_columns",
        f"{place} has columns aligned with spaces, and a cell that is blank or holds a space hides "
        "where they part. Save it with commas or tabs between the cells. If it is one column, "
        "say that its separator is a comma.",
        remedy="That goes in `separator`.",
        fields=["separator"],
    )


def notes_on_one_column(rows: Sequence[Sequence[str]]) -> list[Note]:
    """A note if the only column would split evenly at a character that is never guessed."""
    cells = [row[0].strip() for row in rows if row]
    for mark in _OTHER_SEPARATORS:
        counts = {cell.count(mark) + 1 for cell in cells}
        if len(counts) == 1 and counts.pop() >= (_FEWEST_CELLS if mark == " " else 2):
            finding = f"The file is read as one column, {quoted(cells[0])}."
            remedy = f"If {mark!r} stands between its cells, give that as `separator`."
            return [note("one_column", finding, remedy=remedy)]
    return []
