"""What each column does: its odds ratio at a chosen point, its marginal effect, and a sentence."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from app.engine.explaining.vocabulary import Vocabulary
from app.engine.features.encodings import LABEL_WORDS, CategoryEncoding, Filled
from app.engine.features.recipe import Encoded
from app.engine.scorecard.lead_reading import LeadValues
from app.engine.scorecard.messages import plain_number
from app.engine.scorecard.scorecard import Equation
from app.engine.stats.arrays import Floats
from app.engine.stats.links import Link
from app.engine.training.effects import MarginalEffect
from app.engine.training.figures import Figure, optional


class Effect(MarginalEffect):
    odds_ratio: Figure = optional(
        "What the same change multiplies the odds by, at the chosen point. For a tuned curve "
        "with no point chosen, the average over its `swing`. Only a logit has one."
    )
    sentence: str = Field(description="The effect in words.")


class Point:
    """One lead: the given values, and otherwise medians and the average of each category."""

    def __init__(self, equation: Equation, values: LeadValues) -> None:
        self._equation, self._values = equation, values

    def is_given(self, column: str) -> bool:
        return self._values.get(column) is not None

    def number(self, column: str) -> float:
        value = self._values.get(column)
        return self._equation.recipe.number(column).typical if value is None else float(value)

    def scores(self, column: str, values: Floats, *, blank: bool = False) -> Floats:
        """The score with a number, or a category's code, set to each of these values."""
        rows, parts = len(values), self._equation.contributions
        encoded = self._encoded(rows)
        is_number = isinstance(encoded[column], Filled)
        changed = Filled(values, np.full(rows, blank)) if is_number else values.astype(int)
        encoded = {**encoded, column: changed}
        encoded = self._equation.squares.follow(encoded)
        return parts.total(parts.by_column(encoded, rows))

    def _encoded(self, rows: int) -> Encoded:
        encoded: dict[str, Filled | np.ndarray] = {}
        for name, encoding in self._equation.recipe.encodings.items():
            if isinstance(encoding, CategoryEncoding):
                key = self._values.get(name)
                code = encoding.code_of(key) if key else encoding.average_code
                encoded[name] = np.full(rows, code)
            else:
                number = np.full(rows, self.number(name)).clip(*encoding.bounds)
                encoded[name] = Filled(number, np.zeros(rows, bool))
        return encoded


def describe_effects(
    words: Vocabulary,
    link: Link,
    equation: Equation,
    stored: Sequence[MarginalEffect],
    at: LeadValues,
) -> list[Effect]:
    point, effects = Point(equation, at), []
    for effect in stored:
        with np.errstate(over="ignore"):
            odds = np.exp(_score_change(equation, point, effect)) if link.is_log_odds else None
        sentence = _sentence(words, equation, effect)
        effects.append(Effect(**dict(effect), odds_ratio=odds, sentence=sentence))
    return effects


def _score_change(equation: Equation, point: Point, effect: MarginalEffect) -> float:
    """Through all the column's terms, so that squares and interactions count."""
    column, encoding = effect.column, equation.recipe.encodings[effect.column]
    if isinstance(encoding, CategoryEncoding):
        ends = [len(encoding.labels) - 1, encoding.labels.index(effect.level or "")]
        return float(np.diff(point.scores(column, np.array(ends, float)))[0])
    if effect.level:
        typical = np.array([encoding.typical])
        return float(
            point.scores(column, typical, blank=True)[0] - point.scores(column, typical)[0]
        )
    curved = any(f.column == column and f.knots for term in equation.recipe.terms for f in term)
    swing = effect.swing
    if curved and swing and swing.high > swing.low and not point.is_given(column):
        # The slope between two knots is noisy, and may run against the curve as a whole.
        rise = np.diff(point.scores(column, np.array([swing.low, swing.high])))[0]
        return float(rise / (swing.high - swing.low))
    start = (
        0.0
        if encoding.kind == "boolean"
        else float(np.clip(point.number(column), *encoding.bounds))
    )
    return float(np.diff(point.scores(column, np.array([start, start + 1])))[0])


def _sentence(words: Vocabulary, equation: Equation, effect: MarginalEffect) -> str:
    column, size, ends = effect.column, effect.marginal_effect, (effect.ci_low, effect.ci_high)
    if effect.legs:
        before, after = effect.legs
        first, second = (words.describe_change(abs(x.effect), _way(x.effect)) for x in effect.legs)
        return (
            f"The effect of {column} turns. On average, {plain_number(before.high)} instead of "
            f"{plain_number(before.low)} goes with {first}, and {plain_number(after.high)} instead "
            f"of {plain_number(after.low)} with {second}."
        )
    if effect.level:
        level = LABEL_WORDS.get(effect.level, effect.level)
        change = f"{column} being {level} instead of {effect.reference}"
    elif effect.swing is None:
        change = f"{column} being yes instead of no"
    else:
        swing = effect.swing
        size, ends = swing.effect, (swing.ci_low, swing.ci_high)
        change = f"{column} being {plain_number(swing.high)} instead of {plain_number(swing.low)}"
    if joint := effect.joint:
        return (
            f"On average, {change}, with what comes with that in {' and '.join(joint.columns)}, "
            f"goes with {words.describe_change(abs(joint.effect), _way(joint.effect))}. The data "
            "cannot tell which of these columns it is due to."
        )
    result = words.describe_change(abs(size), _way(size))
    unclear = math.prod(end or 0.0 for end in ends) <= 0
    curved = effect.swing is not None and equation.recipe.number(column).held
    return (
        f"On average, {change} goes with {result}"
        + (", along a curve" if curved else "")
        + (", though the data does not rule out no effect." if unclear else ".")
    )


def _way(change: float) -> str:
    return "higher" if change > 0 else "lower"
