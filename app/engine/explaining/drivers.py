"""Each column's effects as rows of a table, with intervals on one scale."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from app.engine.explaining.number_formats import column_value
from app.engine.features.encodings import LABEL_WORDS, CategoryEncoding
from app.engine.scorecard.scorecard import Equation
from app.engine.training.effects import MarginalEffect, Swing
from app.engine.training.figures import Driver


@dataclass(frozen=True)
class Contrast:
    """What `value` in place of `against` goes with, in the page's unit.

    The columns `along_with` change too, and do not stay.
    """

    value: str
    against: str
    effect: float
    low: float | None
    high: float | None
    along_with: Sequence[str] = field(default=(), kw_only=True)

    @property
    def direction(self) -> str:
        if self.low is None or self.high is None or self.low <= 0 <= self.high:
            return "unclear"
        return "up" if self.effect > 0 else "down"


@dataclass(frozen=True)
class ColumnEffects:
    column: str
    share: float
    contrasts: list[Contrast]
    not_shown: int


@dataclass(frozen=True)
class Scale:
    low: float
    high: float

    @classmethod
    def spanning(cls, columns: Iterable[ColumnEffects]) -> "Scale":
        rows = [row for column in columns for row in column.contrasts]
        ends = [0.0, *(end or 0.0 for row in rows for end in (row.low, row.effect, row.high))]
        return cls(min(ends), max(ends))

    def place(self, value: float) -> str:
        """As a share of the drawing's width, with room for a dot at either end."""
        along = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return f"{4 + 92 * along:.1f}%"


def column_effects(
    drivers: Sequence[Driver],
    equation: Equation,
    effects: Sequence[MarginalEffect],
    *,
    unit: float,
    most_levels: int,
) -> list[ColumnEffects]:
    """Of a category's levels, those that move the most leads the furthest."""

    def weight(effect: MarginalEffect) -> float:
        encoding = equation.recipe.encodings[effect.column]
        if not isinstance(encoding, CategoryEncoding):
            return 0.0
        share = encoding.shares[encoding.labels.index(effect.level or "")]
        return share * abs(_size(effect))

    found = []
    for driver in drivers:
        own = [effect for effect in effects if effect.column == driver.column]
        shown = sorted(own, key=weight, reverse=True)[:most_levels]
        shown.sort(key=lambda effect: (effect.level is not None, -_size(effect)))
        if shown:
            contrasts = [row for effect in shown for row in _contrasts(effect, unit)]
            found.append(
                ColumnEffects(driver.column, driver.share, contrasts, len(own) - len(shown))
            )
    return found


def _size(effect: MarginalEffect) -> float:
    return effect.joint.effect if effect.joint else effect.marginal_effect


def _contrasts(effect: MarginalEffect, unit: float) -> list[Contrast]:
    """A curve that turns has two, since its ends alone would show no effect."""
    legs = [_contrast(effect, leg, unit) for leg in effect.legs]
    return legs or [_contrast(effect, effect.swing, unit)]


def _contrast(effect: MarginalEffect, swing: Swing | None, unit: float) -> Contrast:
    value, against = "yes", "no"
    size, ends = effect.marginal_effect, (effect.ci_low, effect.ci_high)
    if effect.level:
        value, against = (LABEL_WORDS.get(x, x) for x in (effect.level, effect.reference or ""))
    elif swing:
        value, against = column_value(swing.high), column_value(swing.low)
        size, ends = swing.effect, (swing.ci_low, swing.ci_high)
    if joint := effect.joint:
        size, ends = joint.effect, (joint.ci_low, joint.ci_high)
    low, high = (None if end is None else end / unit for end in ends)
    return Contrast(
        value, against, size / unit, low, high, along_with=joint.columns if joint else ()
    )
