"""Which values of the outcome column mean yes, which no, and which a lead still open."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.engine.roles.ids import require_not_an_id
from app.engine.roles.outcomes import is_obvious_yes
from app.engine.stats.arrays import Floats, Integers, Mask
from app.engine.tables.table import Levels, Table
from app.engine.tables.values import (
    BLANK_MARKS,
    BOOLEANS,
    WRAPPER_STARTS,
    category_key,
    cell_text,
    parse_boolean,
)
from app.errors import Problem, question

# A refusal lists so many of the outcome's values.
_LISTED = 12
# A CRM has fewer stages than this.
_MOST_CHOICES = 50
# A column with more values than this is first judged by so many rows.
_FIRST_ROWS = 10_000

# Stands in `positive` where the outcome is a date: filled means yes.
ANY_DATE = "(any date)"

Key = str | bool | None


class Coding(NamedTuple):
    """The values in the user's spelling. None is a blank."""

    positive: list[str | None]
    negative: list[str | None]


class AnswerColumn:
    """A column of a few answers, in which yes and no may be spelt in any way."""

    def __init__(self, table: Table, name: str) -> None:
        self.name, self._table = table.column(name).name, table

    @cached_property
    def _levels(self) -> Levels:
        return self._table.levels(self.name)

    @property
    def _codes(self) -> Integers:
        return self._levels.codes

    @cached_property
    def _keys(self) -> list[Key]:
        """Each level's answer, and a blank's last. Any other level's key is its answer already."""
        keys: list[Key] = [*self._levels.keys, None]
        for code, key in enumerate(self._levels.keys):
            if key in BOOLEANS or key in BLANK_MARKS or key[0] in WRAPPER_STARTS:
                keys[code] = answer_key(key)
        return keys

    def blank(self) -> Mask:
        return np.array([key is None for key in self._keys]).take(self._codes)

    def places(self, values: Sequence[object]) -> Integers:
        """Where each row's answer stands among these values, or −1."""
        known = {answer_key(value): place for place, value in enumerate(values)}
        return np.array([known.get(key, -1) for key in self._keys]).take(self._codes)

    def answers(self, rows: Mask) -> list[str]:
        """Those that these rows give, commonest first."""
        return [label or "" for label, _ in self.tally(rows)]

    def tally(self, rows: Mask) -> list[tuple[str | None, int]]:
        """Each answer with the number of these rows that give it, commonest first."""
        return list(self._counts(rows).values())

    def listing(self, rows: Mask, least: int = 1) -> str:
        """An answer that fewer than `least` of the rows give is not named."""
        found = self.tally(rows)
        named = [f"'{label}' ({count:,})" for label, count in found[:_LISTED] if count >= least]
        if not named:
            return "rare values" if found else "none"
        more = len(found) - len(named)
        return ", ".join(named) + f" and {more:,} more" * bool(more)

    def _counts(self, rows: Mask) -> dict[Key, tuple[str | None, int]]:
        sizes = np.bincount(self._codes[rows & (self._codes >= 0)])
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        keys, labels = self._keys, self._levels.labels
        counts: dict[Key, tuple[str | None, int]] = {}
        for code, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
            if (key := keys[code]) is not None:
                label, count = counts.get(key) or (labels[code], 0)
                counts[key] = label, count + size
        return counts


class OutcomeColumn(AnswerColumn):
    def values(self, coding: Coding) -> Floats:
        """1, 0, or NaN for a value in neither list."""
        if ANY_DATE in coding.positive:
            return self._filled_with_a_date()
        meaning = dict.fromkeys(map(answer_key, coding.negative), 0.0)
        meaning |= dict.fromkeys(map(answer_key, coding.positive), 1.0)
        return np.array([meaning.get(key, np.nan) for key in self._keys]).take(self._codes)

    def coding(
        self,
        rows: Mask,
        positive: Sequence[object] | None,
        negative: Sequence[object] | None,
        field: str = "target",
    ) -> Coding:
        """`field` is the one that named this column."""
        require_not_an_id(self._table, self.name, field)
        holds_dates = self._table.column(self.name).type == "date"
        if holds_dates and list(positive or [ANY_DATE]) == [ANY_DATE]:
            return self._date_coding(rows)
        if not (positive or negative):
            self._refuse_countless_values(rows)
        counts = self._counts(rows)
        yes, no = ([answer_key(value) for value in values or ()] for values in (positive, negative))
        if set(yes) & set(no):
            raise Problem(
                "invalid_outcome",
                "A value counts as both yes and no.",
                remedy="Take it out of `positive` or `negative`.",
                fields=["positive", "negative"],
            )
        rest = [key for key in counts if key not in yes + no]
        if not yes and not no and len(rest) == 2:
            yes = [key for key, other in (rest, rest[::-1]) if _is_yes(key, other)]
            rest = [key for key in rest if key not in yes]
        if bool(yes) != bool(no) and len(rest) == 1:
            yes, no = yes or rest, no or rest
        present = {*counts, *([None] if self.blank()[rows].any() else [])}
        if not (present & set(yes) and present & set(no)):
            raise self._refusal(rows, one_sided=len(counts) < 2 or bool(yes and no))
        spelt = {
            answer_key(value): cell_text(value) for value in [*(positive or ()), *(negative or ())]
        }
        spelt |= {key: label for key, (label, _) in counts.items()}
        return Coding([spelt[key] for key in yes], [spelt[key] for key in no])

    def _refuse_countless_values(self, rows: Mask) -> None:
        """An amount or a remark that was named by mistake is not worth telling apart in full."""
        if (distinct := self._table.column(self.name).distinct) <= _FIRST_ROWS:
            return
        first = self._table.take(np.flatnonzero(rows)[:_FIRST_ROWS])
        answers = AnswerColumn(first, self.name).answers(np.ones(first.rows, bool))
        if len(answers) > _MOST_CHOICES:
            named = ", ".join(f"'{answer}'" for answer in answers[:_LISTED])
            found = f"The outcome '{self.name}' has {distinct:,} different values, such as {named}."
            raise self._which_count(found, answers)

    def _date_coding(self, rows: Mask) -> Coding:
        if not 0 < self.blank()[rows].sum() < rows.sum():
            detail = (
                f"The outcome '{self.name}' holds dates, so filled means yes and blank no. A model "
                "needs rows of both, and only one is here."
            )
            raise Problem("single_outcome", detail, column=self.name)
        return Coding([ANY_DATE], [None])

    def _filled_with_a_date(self) -> Floats:
        """A word is neither yes nor no."""
        is_date = has_a_date(self._table, self.name)
        return np.where(self.blank(), 0.0, np.where(is_date, 1.0, np.nan))

    def _refusal(self, rows: Mask, *, one_sided: bool) -> Problem:
        if not one_sided:
            return self.question(rows)
        return Problem(
            "single_outcome",
            f"{self._found(rows)} A model needs rows of both outcomes, but only one value or none "
            "is here. If a blank means no, count it as one.",
            remedy='Check `positive`, `negative` and `where`; a blank is "negative": [null].',
            fields=["positive", "negative"],
            column=self.name,
        )

    def question(self, rows: Mask) -> Problem:
        """Which of these rows' values count as yes, and which as no."""
        return self._which_count(self._found(rows), self.answers(rows))

    def _found(self, rows: Mask) -> str:
        return f"The values of the outcome '{self.name}' are: {self.listing(rows)}."

    def _which_count(self, found: str, answers: list[str]) -> Problem:
        return question(
            "ambiguous_outcome",
            f"{found} Which count as yes, and which as no? Any others are open leads.",
            field="positive",
            several=True,
            other_fields=["negative"],
            column=self.name,
            choices=answers[:_MOST_CHOICES],
            remedy="Answer in `positive` and `negative`. For an amount, use `kind: linear`.",
        )


def has_a_date(table: Table, name: str) -> Mask:
    """In a column of dates. Which of day and month comes first makes no difference here."""
    return table.text(name).str.contains("[0-9]").fill_null(False).to_numpy()


def answer_key(value: object) -> Key:
    """The form in which the spellings of one answer agree. None is a blank."""
    key = category_key(value)
    # `None` or `nil` may well be an outcome, as in a column of purchases.
    if key is None or (key in BLANK_MARKS and key not in ("none", "nil")):
        return None
    with suppress(ValueError):
        if (flag := parse_boolean(key)) is not None:
            return flag
    return key


def _is_yes(key: Key, other: Key) -> bool:
    if isinstance(key, str) and isinstance(other, str):
        return is_obvious_yes(key, other)
    return key is True and other is False
