"""How the score of a typical lead moves with each column of numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from app.engine.explaining.charts import MUTED, PALE, SERIES, Axis, Chart, Layer, reference
from app.engine.explaining.effects import Point
from app.engine.explaining.typical_lead import against_the_data
from app.engine.explaining.vocabulary import Vocabulary
from app.engine.features.frame import Frame
from app.engine.scorecard.scorecard import MAIN, Scorecard
from app.engine.stats.arrays import Floats
from app.engine.training.effects import MarginalEffect

MOST_CURVES = 6
_STEPS = 80


@dataclass(frozen=True)
class Dots:
    """Some of a model's training rows."""

    frame: Frame
    outcomes: Floats


def response_curves(
    model: Scorecard,
    words: Vocabulary,
    columns: Sequence[str],
    effects: Mapping[str, Sequence[MarginalEffect]],
    dots: Dots | None,
) -> list[Chart]:
    """For the first few of `columns` that are numbers, with a line for each large segment."""
    of_numbers = {effect.column: effect for effect in effects[MAIN] if effect.swing}
    shown = [of_numbers[column] for column in columns if column in of_numbers][:MOST_CURVES]
    charts = [
        _curve(model, words, effect, _caution(model, words, effect.column, effects), dots)
        for effect in shown
    ]
    if words.axis.unit != "percent" or not charts:
        return charts
    # One scale for all, so that a weak column looks weak.
    top = max(np.max(each.y) for chart in charts for each in chart.layers if each.shape == "line")
    return [replace(chart, y=replace(chart.y, limits=(0, 1.04 * top))) for chart in charts]


def _caution(
    model: Scorecard,
    words: Vocabulary,
    column: str,
    effects: Mapping[str, Sequence[MarginalEffect]],
) -> str:
    for label, name in _lines(model):
        for effect in effects[name]:
            if effect.column == column and (
                caution := against_the_data(words, model.link, model.equations[name], effect)
            ):
                return f"{label}: {caution}" if label else caution
    return ""


def _lines(model: Scorecard) -> list[tuple[str, str]]:
    """The label and the equation of each, as far as there are colours."""
    segments = [(each.label, each.equation) for each in model.segments.values()]
    return segments[: len(SERIES)] or [("", MAIN)]


def _curve(
    model: Scorecard, words: Vocabulary, effect: MarginalEffect, caption: str, dots: Dots | None
) -> Chart:
    column, swing = effect.column, effect.swing
    assert swing is not None
    seen = model.main.recipe.number(column)
    # A few extreme values would squeeze all the others into a corner.
    margin = (swing.high - swing.low) * 0.75
    low, high = max(seen.low, swing.low - margin), min(seen.high, swing.high + margin)
    layers = [Layer("band", [swing.low, swing.high], colour=PALE)]
    typical = f"Typical {words.one}"
    for (label, name), (colour, dashes) in zip(_lines(model), SERIES, strict=False):
        equation = model.equations[name]
        if column in equation.recipe.encodings:
            own = equation.recipe.number(column)
            if max(low, own.low) < min(high, own.high):
                values = np.linspace(max(low, own.low), min(high, own.high), _STEPS)
                means = model.link.mean(Point(equation, {}).scores(column, values))
                layers.append(Layer("line", values, means, label or typical, colour, dashes))
    if len(layers) == 1:
        values = np.linspace(low, high, _STEPS)
        means = model.link.mean(Point(model.main, {}).scores(column, values))
        layers.append(Layer("line", values, means, "All segments together"))
    if profile := effect.profile:
        layers.append(reference(profile.values, profile.scores, f"Real {words.one}s, on average"))
    if dots:
        layers += _clouds(model, dots, column, low, high)
    return Chart(column, caption, Axis(limits=(low, high)), words.axis, layers)


def _clouds(model: Scorecard, dots: Dots, column: str, low: float, high: float) -> list[Layer]:
    colours = {
        segment.equation: colour
        for segment, (colour, _) in zip(model.segments.values(), SERIES, strict=False)
    }
    clouds = []
    for _, equation, rows, part in model.routes(dots.frame):
        colour = next(
            (c for name, c in colours.items() if model.equations[name] is equation), MUTED
        )
        x, y = part.numbers(column), dots.outcomes[rows]
        inside = (x >= low) & (x <= high)
        clouds.append(Layer("cloud", x[inside], y[inside], colour=colour))
    return clouds
