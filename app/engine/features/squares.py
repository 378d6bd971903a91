"""Ready-made squares: columns such as `spend_sq` that a file brings beside `spend`.

A square is no fact of its own. It is worked out where it is missing or stale, moves when its
column does, and its part of a score is its column's.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Self, TypeVar

import numpy as np
from pydantic import RootModel

from app.engine.features.encodings import Filled
from app.engine.features.frame import Frame, Source
from app.engine.stats.arrays import Floats, Mask

Moved = TypeVar("Moved")

# So many rows show whether one column is another's square.
_SAMPLE_ROWS = 500
# So many rule out nearly every pair, of which a wide table has millions.
_FIRST_ROWS = 8
# Any two columns of fewer values, such as a yes and a no, can be squares by accident.
_FEWEST_VALUES = 4
# What the rounding of a saved file may cost a square: of itself, and of the column's mean.
_ROUNDING = 2e-3
_ROUNDING_OF_MEAN = 1e-3
# A lead's square that is further off than this was not renewed with its column.
STALE = 0.01
# The square of anything larger overflows.
LARGEST_BASE = 1e150


class Squares(RootModel[dict[str, str]], frozen=True):
    """Each square, with the column that it is the square of."""

    @classmethod
    def among(cls, sources: Mapping[str, Source], names: Collection[str]) -> Self:
        bases = {name: sources[name].square_of for name in names if name in sources}
        return cls({name: base for name, base in bases.items() if base and base in names})

    def __contains__(self, column: str) -> bool:
        return column in self.root

    @property
    def with_their_columns(self) -> set[str]:
        return {*self.root, *self.root.values()}

    def owner(self, column: str) -> str:
        """The column that answers for this one's part of a score."""
        return self.root.get(column, column)

    def without_squares(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name not in self.root]

    def follow(self, changes: Mapping[str, Moved]) -> dict[str, Moved]:
        """These new values of some columns, and of their squares."""
        moved = {name: changes[base] for name, base in self.root.items() if base in changes}
        return {**changes, **{name: _squared(values) for name, values in moved.items()}}

    def settle_lead(self, values: dict[str, Any]) -> None:
        for name, column in self.root.items():
            base, given = values[column], values[name]
            if base is not None and (given is None or not _is_fresh(given, base)):
                values[name] = base * base

    def settle_frame(self, frame: Frame) -> Frame:
        for name, column in self.root.items():
            base, given = frame.numbers(column), frame.numbers(name)
            with np.errstate(over="ignore", invalid="ignore"):
                square = np.where(np.isnan(base) | _is_fresh(given, base), given, base * base)
            frame = frame.with_columns({name: square})
        return frame


def mark_squares(frame: Frame, sources: Mapping[str, Source]) -> dict[str, Source]:
    """The sources, with `square_of` on each column that is another's square."""
    every = slice(None, None, 1 + frame.rows // _SAMPLE_ROWS)
    numbers = [name for name, source in sources.items() if source.type == "number"]
    samples = {name: frame.numbers(name)[every] for name in numbers}
    varied = {name: x for name, x in samples.items() if len(np.unique(x)) >= _FEWEST_VALUES}
    stacked, found = np.array(list(varied.values())), {}
    names, first = list(varied), stacked[..., :_FIRST_ROWS].copy()
    with np.errstate(over="ignore", invalid="ignore"):
        for base, values in varied.items():
            square = values**2
            slack = _ROUNDING * square + _ROUNDING_OF_MEAN * np.nanmean(square)
            likely = np.flatnonzero(_agree(first, square[:_FIRST_ROWS], slack[:_FIRST_ROWS]))
            for place in likely[_agree(stacked[likely], square, slack)]:
                if names[place] != base:
                    found[names[place]] = base
    return dict(sources) | {
        name: sources[name].model_copy(update={"square_of": base})
        for name, base in found.items()
        if base not in found
    }


def _agree(columns: Floats, square: Floats, slack: Floats) -> Mask:
    close = (np.abs(columns - square) <= slack) | (np.isnan(columns) & np.isnan(square))
    return np.asarray(close.all(axis=1))


def _is_fresh(given: Any, base: Any) -> Any:
    """For a number or an array of them. A NaN is not."""
    return abs(given - base * base) <= STALE * base * base


def _squared(values: Any) -> Any:
    if isinstance(values, Filled):
        return Filled(_squared(values.values), values.blank)
    return values.clip(-LARGEST_BASE, LARGEST_BASE) ** 2
