"""The values that a column has held, lead by lead, and what it held at a cut-off."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from app.engine.features.combining.columns import compact
from app.engine.features.combining.event_features import LONGEST_WINDOW
from app.engine.features.combining.event_log import moments_of
from app.engine.features.combining.history.order import CodedChanges
from app.engine.features.combining.history.values import BLANK
from app.engine.features.combining.recipe import Rewound
from app.engine.features.combining.spans import Span
from app.engine.features.combining.times import ALL_TIME, DAY, happened_at
from app.engine.stats.arrays import Floats, Integers, Mask
from app.engine.tables.table import Table


class Opening(NamedTuple):
    """For each lead: its value before any change, the day from which that is known, and the day
    on which the lead came in."""

    values: Integers
    known_from: Floats
    starts: Floats


class Held(NamedTuple):
    """For each row: its state, the code of its value, and whether the history shows that."""

    states: Integers
    values: Integers
    known: Mask


@dataclass(frozen=True)
class ColumnHistory:
    """A state is a lead's time at one value. Each lead has an opening one, from the dawn of time.

    `values` are rows of `table`, and places in `numbers`. A state has lasted since the day
    `began`, or longer if that is not `exact`.
    """

    recipe: Rewound
    table: Table
    numbers: Floats | None
    span: Span
    leads: Integers
    moments: Integers
    values: Integers
    known_from: Floats
    began: Floats
    exact: Mask

    @property
    def name(self) -> str:
        return self.recipe.column

    @property
    def days_column(self) -> str:
        return f"days at the present {self.name}"

    def at(self, codes: Integers, cut_offs: Integers) -> Held:
        """Nothing here reads a change at or after the cut-off."""
        states = np.searchsorted(self.moments, moments_of(codes, cut_offs)) - 1
        known = cut_offs >= self.known_from[states] * DAY
        return Held(states, np.where(known, self.values[states], BLANK), known)

    def days_held(self, held: Held, cut_offs: Integers) -> Floats:
        """A mere lower bound is no guide until it is long."""
        days = np.maximum(cut_offs / DAY - self.began[held.states], 0)
        is_guide = self.exact[held.states] | (days >= LONGEST_WINDOW)
        return np.where(is_guide & (held.values != BLANK), days, np.nan)

    def features(self, held: Held, cut_offs: Integers) -> dict[str, pl.Series]:
        name, states = self.name, held.states
        opening = np.flatnonzero(np.diff(self.leads, prepend=-1))[self.leads[states]]
        is_filled = self.values != BLANK
        # To get a first value is no change, so the states that were left are counted.
        filled = np.append(0, np.cumsum(is_filled))
        changes = np.where(held.known, filled[states] - filled[opening], np.nan)
        numbers = {
            self.days_column: self.days_held(held, cut_offs),
            f"changes of {name} so far": changes,
        }
        if self.numbers is not None:
            first = np.append(self.values[is_filled], BLANK)[filled[opening]]
            present = self.numbers[held.values]
            if self.recipe.type == "date":
                numbers[f"days until {name}"] = np.floor(present) - cut_offs // DAY
                numbers[f"days that {name} moved"] = np.floor(present) - np.floor(
                    self.numbers[first]
                )
            else:
                numbers[f"net change in {name}"] = present - self.numbers[first]
        return {title: compact(each) for title, each in numbers.items()}


def column_history(
    recipe: Rewound,
    table: Table,
    numbers: Floats | None,
    span: Span,
    opening: Opening,
    changes: CodedChanges,
    undated: Mask,
) -> ColumnHistory:
    """`changes` are in order. The `undated` ones came at some time after the day that they have."""
    everybody = np.arange(len(opening.values))
    places = np.searchsorted(changes.leads, everybody)
    is_whole = opening.starts >= span.since
    # A change with a day and no time is at the day's end, but not later than the next one.
    moments = np.minimum.accumulate(moments_of(changes.leads, happened_at(changes.days))[::-1])[
        ::-1
    ]
    # A full row may be there for a change to another column.
    exact = ~changes.are_first | is_whole[changes.leads] | (changes.old is not None)
    leads = np.insert(changes.leads, places, everybody)
    values = np.insert(changes.new, places, opening.values)
    known_from = np.insert(np.full(len(moments), span.since), places, opening.known_from)
    # A lead with no start may have come in on any day, so not even a lower bound is known.
    opened = np.maximum(opening.starts, span.since)
    is_new = (np.diff(leads, prepend=-1) != 0) | (np.diff(values, prepend=0) != 0)
    is_new[1:] |= known_from[:-1] == np.inf
    return ColumnHistory(
        recipe,
        table,
        numbers,
        span,
        leads[is_new],
        np.insert(moments, places, moments_of(everybody, np.asarray(-ALL_TIME)))[is_new],
        values[is_new],
        known_from[is_new],
        np.insert(np.where(undated, np.nan, changes.days), places, opened)[is_new],
        np.insert(exact, places, is_whole)[is_new],
    )
