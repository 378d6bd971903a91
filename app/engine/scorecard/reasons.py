"""Which columns a score gives as its reasons, and how large each is.

A reason's size is what the lead would lose if that column alone were typical: the difference of
two probabilities, amounts or uplifts, with the lead's other values as they are.

A pair or a bend in a curve can turn a column's effect round for some leads. Told like any other,
such effects would say that high and low values both raise the score. So each column has one trend,
and an effect against it is either too small to tell or is called an exception.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from app.engine.features.encodings import CategoryEncoding, Encoding
from app.engine.scorecard.contributions import Contributions
from app.engine.scorecard.reason_numbers import STEPS
from app.engine.scorecard.reason_phrases import Phrase, phrases
from app.engine.scorecard.scorecard import Equation, Scorecard
from app.engine.stats.arrays import Floats

# As many as fit a reader's glance.
REASONS = 3
SEPARATOR = "; "
# A CRM's text field holds so many characters, and would cut a further reason short.
MOST_CHARACTERS = 255
EXCEPTION = " (an exception to its trend)"


@dataclass(frozen=True)
class ReasonColumn:
    """A column that may be a reason. `phrases` and `trend` go by its state.

    `trend` is 1 where the state usually raises the outcome, and −1 where it lowers it. An effect
    against it that is smaller than the column's `mean_size` is a wobble of the fit.
    """

    name: str
    encoding: Encoding
    phrases: list[Phrase]
    trend: list[float]
    mean_size: float


class Reasons:
    """For one equation. An arm's equation adds to the main one, and so needs that one's effects.

    `places` say where `columns` stand among the equation's contributions, and `main_places` among
    the main equation's, with −1 for one that it lacks.
    """

    def __init__(self, model: Scorecard, equation: Equation, arm: str | None = None) -> None:
        self._model, self._mean, self._equation = model, model.link.mean, equation
        self._is_arm = arm is not None
        self.in_points = model.kind != "linear"
        self.unit = " of uplift" if self._is_arm else ""
        if model.treatments and len(model.treatments.arms) > 1:
            self.unit += f" from {arm}"
        # Half a step would be shown as 0. For amounts, the training rows' range stands for 100%.
        self.smallest = 0.5 / STEPS * (1.0 if self.in_points else float(np.ptp(model.ranks or 0)))
        sources, names = model.sources, equation.contributions.columns
        self.places = [place for place, gives in enumerate(model.gives_reason(equation)) if gives]
        self.columns = []
        for name in (names[place] for place in self.places):
            encoding = equation.recipe.encodings[name]
            words = phrases(sources[name], encoding)
            self.columns.append(ReasonColumn(name, encoding, words, *self._trend(name, encoding)))
        in_main = {name: place for place, name in enumerate(model.main.contributions.columns)}
        self.main_places = [in_main.get(column.name, -1) for column in self.columns]

    def sizes(self, score: Any, effects: Floats) -> Floats:
        """From a lead's score and its columns' effects, or from arrays with a row a column."""
        sizes: Floats = self._mean(score) - self._mean(score - effects)
        return sizes

    def uplift_sizes(self, score: Any, effects: Floats, added: Any, on_added: Floats) -> Floats:
        """The same, where the arm has `added` to the main score."""
        sizes: Floats = self._uplift(score, added) - self._uplift(score - effects, added - on_added)
        return sizes

    def _uplift(self, score: Any, added: Any) -> Any:
        return self._model.uplift(self._mean(score + added), self._mean(score))

    def _trend(self, name: str, encoding: Encoding) -> tuple[list[float], float]:
        """By what the column does to a lead that is otherwise typical."""
        if isinstance(encoding, CategoryEncoding):
            sizes = self._alone(self._equation, name, encoding)
            mean_size = float(np.abs(sizes[:-1]) @ encoding.shares)
            return _signs([*sizes[:-1], 0.0, sizes[-1]]), mean_size
        # All segments share the pooled trend, so that a file's reasons agree with each other.
        main, spread = self._model.main, self._model.spreads.get(name)
        pooled = not self._is_arm and name in main.contributions.columns
        equation = main if pooled else self._equation
        seen = equation.recipe.number(name)
        deciles = spread.edges if spread and len(spread.edges) > 1 else [seen.low, seen.high]
        sizes = self._alone(equation, name, np.array([*deciles, np.nan]))
        rise = sizes[:-1] @ np.sign(np.array(deciles) - seen.typical)
        up, blank = _signs([rise, sizes[-1]])
        return [-up, up, blank, -up, up], float(np.abs(sizes[:-1]).mean())

    def _alone(self, equation: Equation, name: str, values: Floats | CategoryEncoding) -> Floats:
        parts, main = equation.contributions, self._model.main.contributions
        effects = _effects(parts, name, values)
        if not self._is_arm:
            return self.sizes(parts.base + effects, effects)
        on_main = _effects(main, name, values) if name in main.columns else np.zeros_like(effects)
        return self.uplift_sizes(main.base + on_main, on_main, parts.base + effects, effects)


def _effects(parts: Contributions, name: str, values: Floats | CategoryEncoding) -> Floats:
    """Of these numbers, or of each level of this encoding and then of a blank."""
    if not isinstance(values, CategoryEncoding):
        return parts.alone(name, values)
    own = parts.recipe.category(name)
    places = {label: code for code, label in enumerate(own.labels)}
    codes = [places.get(label, own.unlisted_code) for label in values.labels]
    return parts.alone_as_encoded(name, np.array([*codes, own.blank_code]))


def _signs(sizes: list[float]) -> list[float]:
    return [1.0 if size >= 0 else -1.0 for size in sizes]


def reasons_by_equation(model: Scorecard) -> dict[str, Reasons]:
    """For the equations that give any: the arms', or else the main one and the segments'."""
    if treatments := model.treatments:
        arms = zip(treatments.equations, treatments.arms, strict=True)
        return {name: Reasons(model, model.equations[name], arm) for name, arm in arms}
    return {
        name: Reasons(model, equation)
        for name, equation in model.equations.items()
        if name not in model.follow_ups.values()
    }
