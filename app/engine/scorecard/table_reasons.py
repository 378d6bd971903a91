"""The reasons for the rows of a table, in the words that `lead_reasons` gives one lead's."""

import numpy as np
import polars as pl

from app.engine.features.encodings import CategoryEncoding
from app.engine.features.frame import Frame, Values
from app.engine.scorecard.reason_numbers import STEPS, all_points_as_series, numerals
from app.engine.scorecard.reason_phrases import BLANK, number_state, rare_value
from app.engine.scorecard.reasons import (
    EXCEPTION,
    MOST_CHARACTERS,
    REASONS,
    SEPARATOR,
    ReasonColumn,
    Reasons,
)
from app.engine.stats.arrays import Floats, Integers
from app.engine.tables.table import Levels


def table_reasons(reasons: Reasons, sizes: Floats, frame: Frame) -> pl.Series:
    """`sizes` has a row for each of `reasons.columns`. A lead without a reason gets a null."""
    if not sizes.size:
        return pl.repeat(None, frame.rows, dtype=pl.String, eager=True)
    # Each column's states are numbered on from those of the column before.
    states, first_state = np.empty(sizes.shape, np.int32), 0
    strengths = np.abs(sizes)
    for index, column in enumerate(reasons.columns):
        state = _states(column, frame.columns[column.name])
        against_trend = np.flatnonzero(sizes[index] * np.take(column.trend, state) < 0)
        wobbles = against_trend[strengths[index, against_trend] < column.mean_size]
        strengths[index, wobbles] = 0
        states[index] = state
        states[index] += first_state
        first_state += len(column.phrases)
    strengths, rows = np.ascontiguousarray(strengths.T), np.arange(frame.rows)
    sentences, parts = _Sentences(reasons, frame), []
    for _ in range(min(REASONS, len(sizes))):
        strongest = strengths.argmax(axis=1)
        told = strengths[rows, strongest] > reasons.smallest
        strengths[rows, strongest] = 0
        state = np.where(told, states[strongest, rows], first_state)
        parts.append(sentences.of(strongest, state, np.where(told, sizes[strongest, rows], 0.0)))
    return _joined_to_fit(parts)


def _states(column: ReasonColumn, values: Values) -> Integers:
    if isinstance(column.encoding, CategoryEncoding):
        assert isinstance(values, Levels)
        return np.where(values.codes < 0, len(column.phrases) - 1, column.encoding.encode(values))
    assert not isinstance(values, Levels)
    states: Integers = number_state(column.encoding, values)
    states[np.isnan(values)] = BLANK
    return states


class _Sentences:
    """The words for each state of each column. After the last comes a null, for no reason."""

    def __init__(self, reasons: Reasons, frame: Frame) -> None:
        self._reasons = reasons
        self._values = [frame.columns[column.name] for column in reasons.columns]
        phrases = [phrase for column in reasons.columns for phrase in column.phrases]
        self._shows_value = np.array([*(each.after is not None for each in phrases), False])
        self._trend = np.concatenate([*(column.trend for column in reasons.columns), [0.0]])
        self._before = pl.Series([*(each.before for each in phrases), None], dtype=pl.String)
        self._after = pl.Series(
            [f"{each.after or ''}: {sign}" for each in phrases for sign in "-+"] + ["", ""]
        )
        self._ending = pl.Series([reasons.unit, reasons.unit + EXCEPTION])

    def of(self, columns: Integers, states: Integers, sizes: Floats) -> pl.Series:
        """One reason for each row."""
        if self._reasons.in_points:
            amounts = all_points_as_series().gather(np.rint(np.abs(sizes) * STEPS).astype(int))
        else:
            amounts = numerals(np.abs(sizes))
        parts = [
            self._before.gather(states),
            self._own_values(np.where(self._shows_value[states], columns, -1)),
            self._after.gather(2 * states + (sizes > 0)),
            amounts,
        ]
        is_exception = sizes * self._trend[states] < 0
        if self._reasons.unit or is_exception.any():
            parts.append(self._ending.gather(is_exception.astype(np.uint32)))
        return pl.select(pl.concat_str(parts)).to_series()

    def _own_values(self, columns: Integers) -> pl.Series:
        """Each row's value in the column of this index, and no text for −1."""
        places, start = np.zeros(len(columns), np.uint32), 1
        numbers, words = [np.zeros(0)], list[str]()
        for index, values in enumerate(self._values):
            if not isinstance(values, Levels):
                rows = np.flatnonzero(columns == index)
                places[rows] = np.arange(start, start := start + len(rows))
                numbers.append(values[rows])
        for index, values in enumerate(self._values):
            if isinstance(values, Levels):
                rows = np.flatnonzero(columns == index)
                codes, place = np.unique(values.codes[rows], return_inverse=True)
                places[rows] = start + len(words) + place
                words += [rare_value(values.keys[code]) for code in codes]
        texts = [
            pl.Series([""]),
            numerals(np.concatenate(numbers)),
            pl.Series(words, dtype=pl.String),
        ]
        return pl.concat(texts, rechunk=True).gather(places)


def _joined_to_fit(parts: list[pl.Series]) -> pl.Series:
    """The first reason, and as many more as stay within `MOST_CHARACTERS`."""
    joined = pl.select(pl.concat_str(parts, separator=SEPARATOR, ignore_nulls=True)).to_series()
    # Bytes are quicker to count than characters, and never fewer.
    long = (joined.str.len_bytes() > MOST_CHARACTERS).arg_true()
    long = long.filter(joined.gather(long).str.len_chars() > MOST_CHARACTERS)
    if len(parts) > 1 and len(long):
        joined.scatter(long, _joined_to_fit([part.gather(long) for part in parts[:-1]]))
    return joined.set(parts[0].is_null(), None) if parts[0].has_nulls() else joined
