"""Each column's type, and a summary of what it holds."""

from collections.abc import Collection

import numpy as np
import polars as pl

from app.engine.roles import names
from app.engine.stats.arrays import Floats, Integers, Mask
from app.engine.stats.threads import in_parallel
from app.engine.tables import casting, conventions
from app.engine.tables.calendar_text import iso_date
from app.engine.tables.casting import Parsed
from app.engine.tables.levels import category_keys, levels_of
from app.engine.tables.note_phrases import NAMED_ROWS, counted, named_rows
from app.engine.tables.spellings import count_spellings, matching
from app.engine.tables.table import Column, Table, ValueCount
from app.engine.tables.tally import Tally, tally_with_sample
from app.engine.tables.values import BLANK_MARKS, CURRENCY, parse_boolean
from app.errors import Note, note

_COMMONEST = 5
_LONGEST_SHOWN = 200
# Any column typed by hand has this many typos,
_FEW_CELLS = 3
# and a long one this share.
_FEW_SHARE = 0.05
# "Unknown", "ask sales" and the like, which may fill any share of a column of amounts.
_MOST_STOCK_PHRASES = 5
# More different values than a drop-down offers.
_MANY_VALUES = 20
_HOURS_A_DAY = 24
# Postcodes, long ids and phone numbers: as numbers they would lose digits or mean nothing.
_CODE = r"""^\s*(?:="|')?(?:0[0-9]+|[0-9]{16,}|\+[0-9][0-9 ]{8,})"?\s*$"""

# Web analytics joins two long numbers with a point to make a visitor's id. No float holds it.
_LONG_DECIMAL = r"^\s*[0-9]{8,}\.[0-9]{9,}\s*$"
_MANY_DECIMALS = r"\.[0-9]{9}"

_YEAR_2050 = 29_220
_UNIX_2001 = 1e9


def profile_table(table: Table, as_text: Collection[str] = ()) -> tuple[list[Column], list[Note]]:
    """Of the columns that are to stay `as_text`, only the blanks are counted."""

    def profile(column: Column) -> tuple[Column, list[Note]]:
        if column.name not in as_text:
            return _Profiler(table, column).run()
        return column.model_copy(update={"missing": table.as_stored(column.name).null_count()}), []

    profiles = in_parallel(profile, table.columns)
    return [column for column, _ in profiles], [note for _, notes in profiles for note in notes]


class _Profiler:
    def __init__(self, table: Table, column: Column) -> None:
        self.table = table
        self.column = column.model_copy()
        self.notes: list[Note] = []
        self.tally, self.sample = tally_with_sample(table.as_stored(column.name))

    def run(self) -> tuple[Column, list[Note]]:
        if not (
            self._as_boolean() or self._as_serial_date() or self._as_number() or self._as_date()
        ):
            self._as_words()
        return self.column, self.notes

    def _as_boolean(self) -> bool:
        try:
            for cell in self.sample.listed:
                parse_boolean(cell)
        except ValueError:
            return False
        parsed = casting.to_booleans(self.tally.cells)
        read, unreadable = self.tally.count(parsed)
        # Beside 0 or `no`, a + is more likely an answer than a blank.
        if unreadable or not read or self._marks(parsed).size:
            return False
        sides = [side for value in (0, 1) if (side := np.flatnonzero(parsed.values == value)).size]
        counts = [
            ValueCount(
                value=self.tally.cells[int(side[self.tally.rows[side].argmax()])].strip(),
                rows=int(self.tally.rows[side].sum()),
            )
            for side in sides
        ]
        self.column.type = "boolean"
        self.column.missing = self.table.rows - read
        self.column.distinct = len(sides)
        self.column.commonest = sorted(counts, key=lambda count: -count.rows)
        return True

    def _as_number(self) -> bool:
        if not _might_be(self.sample, casting.to_numbers(self.sample.cells, ".")):
            return False
        name = self.column.name
        long_rows = self.sample.rows_like(_LONG_DECIMAL) if self.sample.shows(_MANY_DECIMALS) else 0
        if 2 * long_rows > self.sample.total and not names.is_money(name):
            return False
        mark = self.table.decimal_of(name)
        parsed = casting.to_numbers(self.tally.cells, mark.value or ".")
        if not self._mostly(parsed):
            read, unreadable = self.tally.count(parsed)
            if read > unreadable > 0:
                self._note_cells(
                    "mixed_column",
                    self._strays(parsed),
                    "is not read as numbers: it has {} of other text",
                )
            return False
        if self._holds_codes(parsed) or not self._suits_hours(parsed):
            return False
        self.column.type, self.column.decimal = "number", mark.value
        values, rows = self._summarise(parsed, "number")
        self._note_mixed_currencies(parsed)
        if doubt := conventions.mixed_scales(name, self.tally.cells, parsed):
            self._note("mixed_scales", doubt)
            return True
        if mark.doubt and mark.value is None:
            self.notes.append(conventions.ambiguous_number(name, mark.doubt).as_note())
            return True
        if mark.doubt and (mark.value == "," or self.table.read_as.separator != ","):
            self._note(
                "decimal_assumed",
                f"In column '{name}', '{mark.doubt}' is read with '{mark.value}' as the decimal "
                "mark, going by the rest of the file.",
                remedy="If that is wrong, give `decimal`.",
            )
        self.column.minimum, self.column.maximum = float(values[0]), float(values[-1])
        self.column.median = _median(values, rows)
        return True

    def _holds_codes(self, parsed: Parsed) -> bool:
        is_whole = parsed.values == np.floor(parsed.values)
        if not is_whole.any():
            return False
        whole, rows = self.tally.cells.filter(is_whole), self.tally.rows[is_whole]
        is_code = matching(whole, _CODE)
        if not is_code.any() or self._are_typos(whole, rows, is_code):
            return False
        reason = "is kept as written, not as numbers: it has {} with leading zeros or many digits"
        self._note_cells("digits_kept_as_text", whole.filter(is_code), reason)
        return True

    def _are_typos(self, whole: pl.Series, rows: Integers, is_code: Mask) -> bool:
        """Whether the cells that look like codes are amounts, such as one 05 among hundreds."""
        name = self.column.name
        few = rows[is_code].sum() <= max(1, _FEW_SHARE * rows.sum())
        if not few or names.is_id(name) or names.is_code(name):
            return False
        # Codes are padded to the length of the others, and phone numbers are longer.
        lengths = whole.str.strip_chars().str.len_bytes().to_numpy()
        shorter = lengths[is_code].max() < np.bincount(lengths, rows).argmax()
        return bool(shorter) or names.is_money(name)

    def _suits_hours(self, parsed: Parsed) -> bool:
        """False if cells such as 9:30 are in the column, but are not a number of hours."""
        if not self.sample.shows(":(?<=[0-9]:)[0-9]"):
            return True
        cells = self.tally.cells.filter(~np.isnan(parsed.values))
        colons = cells.str.count_matches(":", literal=True)
        if {1, 2} <= set(colons.unique()):
            reason = "is not read as hours: beside h:mm:ss it has {} that may be h:mm or mm:ss"
            self._note_cells("mixed_column", cells.filter(colons == 1), reason)
            return False
        time_slots = np.nanmax(parsed.values) < _HOURS_A_DAY and cells.n_unique() <= _MANY_VALUES
        return not (time_slots and 2 * cells.n_unique() <= self.tally.count(parsed)[0])

    def _note_mixed_currencies(self, parsed: Parsed) -> None:
        if not (self.sample.shows(r"[^-0-9.,\n]") and self.sample.rows_like(CURRENCY)):
            return
        cells = self.tally.cells.filter(~np.isnan(parsed.values))
        currencies = cells.str.extract(CURRENCY, 0)
        if currencies.drop_nulls().n_unique() > 1:
            others = cells.filter(currencies != currencies.drop_nulls().mode().min())
            self._note_cells("mixed_units", others, "has {} in another currency, not converted")

    def _as_serial_date(self) -> bool:
        """Excel and CRM APIs write dates as numbers. Only the column's name gives them away."""
        name = self.column.name
        if not (names.is_date(name) or names.is_time(name)):
            return False
        sample = casting.to_numbers(self.sample.cells, ".")
        # A smaller number under a name such as `time` is a duration.
        may_be_a_duration = not names.is_date(name) and (sample.values < _UNIX_2001).any()
        if sample.unreadable.size or may_be_a_duration:
            return False
        parsed = casting.to_dates(self.tally.cells, None)
        days = parsed.values[~np.isnan(parsed.values)]
        if parsed.unreadable.size or not days.size or days.min() < 0 or days.max() > _YEAR_2050:
            return False
        self.column.type = "date"
        days, _ = self._summarise(parsed, "date")
        self.column.earliest, self.column.latest = iso_date(days[0]), iso_date(days[-1])
        span = f"from {self.column.earliest} to {self.column.latest}"
        self._note("serial_dates", f"The numbers in column '{name}' are read as dates, {span}.")
        return True

    def _as_date(self) -> bool:
        # Bare digits do not count: postcodes and ids would pass for serial dates.
        if not self.sample.shows("[0-9]"):
            return False
        written = self.sample.where(~matching(self.sample.cells, r"^\s*[0-9]*\.?[0-9]*\s*$"))
        has_digits = written.shows("[0-9]")
        if not has_digits or not _might_be(written, self._dates_in_any_order(written.cells)):
            return False
        order = self.table.order_of(self.column.name)
        if order.value:
            parsed = casting.to_dates(self.tally.cells, order.value)
        else:
            parsed = self._dates_in_any_order(self.tally.cells)
        if not self._mostly(parsed) and not (
            order.value and self._mostly(self._dates_in_any_order(self.tally.cells))
        ):
            return False
        self.column.type, self.column.date_order = "date", order.value
        values, _ = self._summarise(parsed, "date")
        if order.doubt:
            self.notes.append(conventions.ambiguous_date(self.column.name, order).as_note())
        elif values.size:
            self.column.earliest, self.column.latest = iso_date(values[0]), iso_date(values[-1])
        return True

    def _dates_in_any_order(self, cells: pl.Series) -> Parsed:
        parsed = casting.to_dates(cells, self.table.read_as.date_order or "dmy")
        # Only a date that starts with a digit can read another way, and ids are spared two passes.
        if not cells.gather(parsed.unreadable).str.contains(r"^\W*[0-9]").any():
            return parsed
        for order in ("mdy", "dmy"):
            again = casting.to_dates(cells.gather(parsed.unreadable), order)
            parsed.values[parsed.unreadable] = again.values
            parsed = Parsed(parsed.values, parsed.unreadable[again.unreadable])
        return parsed

    def _as_words(self) -> None:
        keys = category_keys(self.tally.cells)
        words = self.tally.where(keys.is_not_null().to_numpy()) if keys.has_nulls() else self.tally
        # Among ten million values, two share a hash in one column of 400,000. Only a count is off.
        hashes = (keys.drop_nulls() if keys.has_nulls() else keys).hash().to_numpy()
        values, sizes = np.unique(hashes, return_counts=True)
        filled, distinct = words.total, len(values)
        self.column.missing, self.column.distinct = self.table.rows - filled, distinct
        mostly_distinct = 2 * distinct > filled and (
            distinct > _MANY_VALUES or 2 < distinct == filled
        )
        self.column.type = "text" if mostly_distinct else "category"
        if not mostly_distinct:
            if not words.is_counted and distinct > _COMMONEST:
                leading = values[sizes >= np.sort(sizes)[-_COMMONEST]]
                words = words.where(
                    pl.Series(hashes).is_in(pl.Series(leading).implode()).to_numpy()
                )
            self.column.commonest = _commonest(words)

    def _mostly(self, parsed: Parsed) -> bool:
        """Whether the cells that could not be read are typos, and not values of another type."""
        # Many marks, as in a scale of +, 0 and ++, are values too.
        parsed = Parsed(parsed.values, np.concatenate([parsed.unreadable, self._marks(parsed)]))
        read, unreadable = self.tally.count(parsed)
        if read <= unreadable:
            return False
        if unreadable <= max(_FEW_CELLS, _FEW_SHARE * (read + unreadable)):
            return True
        few_phrases = self._strays(parsed).n_unique() <= _MOST_STOCK_PHRASES
        return few_phrases and np.unique(parsed.values).size > _MANY_VALUES

    def _marks(self, parsed: Parsed) -> Integers:
        """The cells that are blank only for being punctuation."""
        blank = np.isnan(parsed.values)
        blank[parsed.unreadable] = False
        if not blank.any():
            return np.zeros(0, np.intp)
        cells = self.tally.cells.filter(blank).str.strip_chars().str.to_lowercase()
        is_stock: Mask = cells.is_in([*BLANK_MARKS, '=""']).to_numpy()
        return np.flatnonzero(blank)[~is_stock]

    def _summarise(self, parsed: Parsed, noun: str) -> tuple[Floats, Integers]:
        """Count blanks, strays and distinct values. Returns the values in order, and their rows."""
        read, self.column.unreadable = self.tally.count(parsed)
        self.column.missing = self.table.rows - read - self.column.unreadable
        if self.column.unreadable:
            reason = f"is read as {noun}s, but for {{}} that will count as blank in training"
            self._note_cells("unreadable_values", self._strays(parsed), reason)
        if (marks := self._marks(parsed)).size:
            reason = "has {} of punctuation alone, taken as blank"
            self._note_cells("marks_as_blank", self.tally.cells.gather(marks), reason)
        known = int(np.count_nonzero(~np.isnan(parsed.values)))
        rows: Integers
        # NaNs sort last.
        if read == known:
            values, rows = np.sort(parsed.values)[:known], np.ones(known, np.int8)
        else:
            order = parsed.values.argsort()[:known]
            values, rows = parsed.values[order], self.tally.rows[order]
        self.column.distinct = int(np.count_nonzero(values[1:] != values[:-1])) + bool(read)
        return values, rows

    def _strays(self, parsed: Parsed) -> pl.Series:
        return self.tally.cells.gather(parsed.unreadable)

    def _note_cells(self, code: str, cells: pl.Series, reason: str) -> None:
        text = self.table.text(self.column.name)
        rows = text.is_in(cells.implode()).arg_true()
        first = rows.head(NAMED_ROWS).to_list()
        named = named_rows(self.table.row_numbers(first), len(rows), text[first].to_list())
        reason = reason.format(counted(len(rows), "cell"))
        self._note(code, f"Column '{self.column.name}' {reason}: {named}.")

    def _note(self, code: str, finding: str, remedy: str = "") -> None:
        self.notes.append(note(code, finding, self.column.name, remedy=remedy))


def _commonest(words: Tally) -> list[ValueCount]:
    spellings = words if words.is_counted else Tally(*count_spellings(words.cells))
    levels = levels_of(spellings.cells, spellings.rows)
    sizes = np.bincount(levels.codes, spellings.rows)[:_COMMONEST]
    return [
        ValueCount(value=label[:_LONGEST_SHOWN], rows=int(rows))
        for label, rows in zip(levels.labels, sizes, strict=False)
    ]


def _might_be(sample: Tally, parsed: Parsed) -> bool:
    """Whether a sample reads well enough for the whole column to be worth trying."""
    read, unreadable = sample.count(parsed)
    return 2 * read > unreadable


def _median(ordered: Floats, rows: Integers) -> float:
    total = int(rows.sum())
    middle = np.array([(total - 1) // 2, total // 2])
    if total > len(rows):
        middle = np.searchsorted(np.cumsum(rows), middle, side="right")
    return float((ordered[middle] / 2).sum())
