"""The rows of totals that a report, or Excel's Subtotal and AutoSum, put among the leads.

A company may be called Total and a rating may be Average, so such a word is never enough.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from app.engine.stats.arrays import Floats, Integers
from app.engine.tables import layout
from app.engine.tables.casting import to_numbers
from app.engine.tables.conventions import decimal_of_column
from app.engine.tables.layout import Row
from app.engine.tables.options import ReadAs
from app.engine.tables.table import ROW_NUMBER
from app.engine.tables.values import is_blank_mark

_SUM = "totals?|totale|totales|totaal|sum|summe|somme|suma|gesamt|ergebnis"
_MEAN = "average|avg|mean|mittelwert|moyenne|promedio"
_COUNT = "count|anzahl"
_WORD = f"{_SUM}|{_MEAN}|{_COUNT}|unique count|max|min"
_OF_WHAT = "grand |sub-? ?|sous-|zwischen|gesamt|eind"

_BARE = re.compile(rf"(?:{_WORD}):?", re.IGNORECASE)
_IS_SUM, _IS_MEAN, _IS_COUNT = (re.compile(rf"(?i)(?:{w})\b") for w in (_SUM, _MEAN, _COUNT))
_UNMISTAKABLE = re.compile(
    rf"(?:(?:{_OF_WHAT})(?:{_WORD})|total g[ée]n[ée]ral)[\s:]*(?:\(.*\)|[0-9].*)?"
    rf"|(?:{_SUM}|{_COUNT})(?: (?:of )?(?:rows|records|count)[\s:]*[0-9.,]*"
    r"|[\s:]*\([0-9].*\)|\s*:\s*[0-9].*| [0-9.,]+ (?:rows|records|leads))",
    re.IGNORECASE,
)
_OF_A_GROUP = re.compile(rf"(.+) (?:{_SUM}|sub-?total)|(?:{_SUM}|sub-?total):? (.+)", re.IGNORECASE)
# One pass with this over all labels leaves few for the patterns above.
_SUSPECT = rf"(?i)^ *(?:{_OF_WHAT})?(?:{_WORD})\b| (?:{_SUM}|sub-?total) *$"
# Totals are often rounded, or sums of unrounded amounts.
_TOLERANCE = 1e-3
# Without a label a sum has to be exact, but for the last digit shown.
_UNLABELLED_TOLERANCE = 1e-4
# Fewer figures give their own mean, or the next one's value, by chance.
_FEWEST_TERMS = 3
# A word that leads have so often is one of their values, such as a product's name.
_MOST_USES = 100
# Enough of a column to see what it holds.
_SAMPLE_CELLS = 50
# An id, a name or a stage is nearly always among so many.
_LEADING_COLUMNS = 4


def find_suspects(frame: pl.DataFrame) -> dict[int, str]:
    """The rows whose first word is one for totals: each one's number, and that label."""
    cells = frame.drop(ROW_NUMBER)
    # Sums may stand to the left of the label, in a row that is otherwise blank.
    gappy = cells.select(pl.any_horizontal(pl.all().is_null())).to_series()
    words = pl.when(pl.all() >= "A").then(pl.all())
    found: dict[int, str] = {}
    for numbers, labels in (
        (frame[ROW_NUMBER].filter(gappy), _first_in_row(cells, words, gappy)),
        (frame[ROW_NUMBER], _first_in_row(cells, pl.all())),
    ):
        rows = labels.str.contains(_SUSPECT).arg_true()
        found.update(zip(numbers.gather(rows), map(str.strip, labels.gather(rows)), strict=True))
    return found


def _first_in_row(cells: pl.DataFrame, each: pl.Expr, rows: pl.Series | None = None) -> pl.Series:
    """The first value of `each` that is not null. The leading columns usually have one."""
    for part in (cells[:, :_LEADING_COLUMNS], cells):
        first = (part if rows is None else part.filter(rows)).select(pl.coalesce(each)).to_series()
        if not first.has_nulls():
            break
    return first


class _Column:
    def __init__(self, text: pl.Series) -> None:
        self.text = text
        self._filled = text.is_not_null().arg_true().to_numpy()

    def last_above(self, at: int, count: int) -> list[str]:
        end = int(np.searchsorted(self._filled, np.uint32(at)))
        return self.text.gather(self._filled[max(0, end - count) : end]).to_list()

    @cached_property
    def values(self) -> Floats:
        decimal = decimal_of_column(self.text, ReadAs(format="csv")).value
        return to_numbers(self.text, decimal or ".").values

    @cached_property
    def _running(self) -> tuple[Floats, Integers]:
        terms = np.append(0, np.nan_to_num(self.values))
        return terms.cumsum(), (terms != 0).cumsum()

    def figure(self, at: int, start: int = 0, totals: Sequence[int] = ()) -> "_Figure":
        """The number at a position, against those from `start` that are not `totals`."""
        sums, terms = self._running
        counted_twice = np.nan_to_num(self.values[list(totals)])
        return _Figure(
            value=float(self.values[at]),
            sum=float(sums[at] - sums[start] - counted_twice.sum()),
            terms=int(terms[at] - terms[start] - np.count_nonzero(counted_twice)),
            rows=at - start - len(totals),
        )


@dataclass(frozen=True)
class _Figure:
    """A number in a suspect row, and the numbers above it in its column."""

    value: float
    sum: float
    terms: int
    rows: int

    @property
    def is_sum(self) -> bool:
        return self.terms > 0 and math.isclose(self.value, self.sum, rel_tol=_TOLERANCE)

    @property
    def is_mean(self) -> bool:
        means = [self.sum / count for count in (self.terms, self.rows) if count]
        return any(
            math.isclose(self.value, shown, rel_tol=_TOLERANCE)
            for mean in means
            for shown in (mean, round(mean, 1), round(mean, 2))
        )


@dataclass(frozen=True)
class _Suspect:
    row: Row
    label: str
    at: int
    is_last: bool  # No row below it is plainly a lead.
    a_lead_has_it: bool  # A lead above has the same label.
    is_unique: bool  # No other row has.

    @property
    def has_blanks(self) -> bool:
        return any(is_blank_mark((cell or "").strip()) for cell in self.row)


class TotalRows:
    """Judges a table's suspect rows, from the top. `rows` are the numbers of its totals."""

    def __init__(self, cells: pl.LazyFrame, suspects: dict[int, str], *, tail: int) -> None:
        """From the row numbered `tail` on, no row is plainly a lead."""
        self.rows: list[int] = []
        self.doubtful: list[int] = []
        self._cells, self._tail = cells, tail
        self._columns: dict[int, _Column] = {}
        self._positions: list[int] = []
        self._labels: set[str] = set()
        if suspects:
            self._numbers = cells.select(ROW_NUMBER).collect().to_series().to_numpy()
            self._judge(suspects)

    def _judge(self, suspects: dict[int, str]) -> None:
        numbers = sorted(suspects)
        uses, of_leads = Counter(suspects.values()), set[str]()
        rows = self._cells.filter(pl.col(ROW_NUMBER).is_in(numbers)).drop(ROW_NUMBER).collect()
        for index, at in enumerate(np.searchsorted(self._numbers, numbers).tolist()):
            number, label = numbers[index], suspects[numbers[index]]
            is_last = number >= self._tail
            # A common value is not worth a look at each of its rows.
            is_common = label in of_leads and uses[label] > _MOST_USES and not is_last
            if not is_common and _only_figures(row := rows.row(index)):
                suspect = _Suspect(row, label, at, is_last, label in of_leads, uses[label] == 1)
                if self._is_total(suspect):
                    self.rows.append(number)
                    self._positions.append(at)
                    self._labels.add(label)
                    continue
                if (
                    is_last
                    and suspect.is_unique
                    and _BARE.fullmatch(label)
                    and _IS_SUM.match(label)
                ):
                    self.doubtful.append(number)
            of_leads.add(label)

    def _is_total(self, suspect: _Suspect) -> bool:
        label, at = suspect.label, suspect.at
        if _UNMISTAKABLE.fullmatch(label):
            return True
        column = self._column([(cell or "").strip() for cell in suspect.row].index(label))
        if not _BARE.fullmatch(label):
            group = _OF_A_GROUP.fullmatch(label)
            if group and self._is_named_above(group[1] or group[2], column, at):
                return suspect.has_blanks or self._adds_up(suspect)
            is_grand = suspect.is_last and suspect.has_blanks and bool(_IS_SUM.match(label))
            return is_grand and layout.is_foreign(label, self._leads_above(column, at))
        if layout.is_foreign(label, self._leads_above(column, at)):
            return True
        continues = self._follows_a_total(at)
        set_apart = suspect.is_last and self._is_set_apart(at)
        if not suspect.a_lead_has_it and (set_apart or (continues and suspect.has_blanks)):
            return True
        if _IS_SUM.match(label):
            alone = suspect.has_blanks and len(layout.filled_cells(suspect.row)) == 1
            return (alone and not suspect.a_lead_has_it) or self._adds_up(suspect)
        return (continues or (suspect.is_last and suspect.is_unique)) and self._describes(suspect)

    def _leads_above(self, column: _Column, at: int) -> list[str]:
        cells = column.last_above(at, _SAMPLE_CELLS)
        return [cell for cell in cells if cell.strip() not in self._labels]

    def _follows_a_total(self, at: int) -> bool:
        return self._positions[-1:] == [at - 1]

    def _is_set_apart(self, at: int) -> bool:
        """By an empty row, in a file that does not have one after every row."""
        gaps = np.diff(self._numbers[max(0, at - 2) : at + 1]) > 1
        return bool(len(gaps) and gaps[-1] and not gaps[:-1].any())

    def _is_named_above(self, group: str, column: _Column, at: int) -> bool:
        # A report may name its group only in the group's first row.
        if group in map(str.strip, self._leads_above(column, at)[-1:]):
            return True
        above = self._cells.slice(max(0, at - 1), 1).drop(ROW_NUMBER).collect().row(0)
        return group in layout.filled_cells(above)

    def _adds_up(self, suspect: _Suspect) -> bool:
        is_the_last = suspect.is_last and not suspect.a_lead_has_it
        for figures in self._figures(suspect):
            sums = [figure for figure in figures if figure.is_sum]
            all_agree = all(figure.is_sum or figure.is_mean for figure in figures)
            # The sum of one number is that number, as a lead's may be.
            sums_several = any(figure.terms > 1 for figure in sums)
            # A report's total may cover rows that the export left out.
            exceeds = any(f.terms > 1 and f.value > f.sum > 0 for f in figures)
            stands_out = suspect.has_blanks and not suspect.a_lead_has_it
            if sums_several and (all_agree or is_the_last or stands_out):
                return True
            if suspect.has_blanks and ((sums and all_agree) or (exceeds and is_the_last)):
                return True
        return False

    def _describes(self, suspect: _Suspect) -> bool:
        """Whether a row called Average or Count holds just that."""

        def agrees(figure: _Figure) -> bool:
            if figure.rows < _FEWEST_TERMS:
                return False
            if _IS_COUNT.match(suspect.label):
                return figure.value in (figure.rows, figure.terms)
            return bool(_IS_MEAN.match(suspect.label)) and figure.is_mean

        return any(figures and all(map(agrees, figures)) for figures in self._figures(suspect))

    def _figures(self, suspect: _Suspect) -> Iterator[list[_Figure]]:
        """The row's numbers against the leads since the last total, then against all leads."""
        at, totals = suspect.at, self._positions
        columns = [self._column(index) for index, cell in enumerate(suspect.row) if cell]
        columns = [column for column in columns if not math.isnan(column.values[at])]
        yield [column.figure(at, totals[-1] + 1 if totals else 0) for column in columns]
        if totals and suspect.is_last:
            yield [column.figure(at, 0, totals) for column in columns]

    def is_unlabelled_total(self, last: Sequence[Row], at: int) -> bool:
        """Whether the `last` rows end, at this position, in sums as AutoSum leaves them."""
        *above, row = last
        lacks_the_usual = any(
            cell is None and all(other[column] for other in above)
            for column, cell in enumerate(row)
        )
        if len(above) < _FEWEST_TERMS or not lacks_the_usual:
            return False
        if any(map(layout.is_name, layout.filled_cells(row))):
            return False
        figures = (self._column(index).figure(at) for index, cell in enumerate(row) if cell)
        return any(
            figure.terms >= _FEWEST_TERMS
            and math.isclose(figure.value, figure.sum, rel_tol=_UNLABELLED_TOLERANCE)
            for figure in figures
        )

    def _column(self, index: int) -> _Column:
        if index not in self._columns:
            self._columns[index] = _Column(self._cells.select(pl.nth(index)).collect().to_series())
        return self._columns[index]


def _only_figures(row: Row) -> bool:
    """Whether the row has no words but its label and others such as Sum."""
    words = [cell for cell in layout.filled_cells(row) if layout.is_name(cell)]
    others = [word for word in words if not is_blank_mark(word)][1:]
    return all(_BARE.fullmatch(word) or layout.starts_small_print(word) for word in others)
