"""Charts of how a model did on rows that it had not seen."""

import numpy as np

from app.engine.explaining.charts import Axis, Chart, Layer, cut_off, reference
from app.engine.explaining.number_formats import money, percent
from app.engine.money.profit import CurvePoint, Targeting
from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.held_out import HeldOut
from app.engine.training.figures import Validation

MOST_DOTS = 400
_DECILE_EDGES = np.linspace(0, 1, 11)


def gains(validation: Validation, people: str) -> Chart:
    reached = [0.0, *(decile.cumulative_gain or 0.0 for decile in validation.deciles)]
    return Chart(
        "Gains",
        f"The top 30% of {people} hold {percent(reached[3])} of the outcomes.",
        Axis(f"Share of {people}, highest score first", "percent", (0, 1)),
        Axis("Share of outcomes", "percent", (0, 1.02)),
        [Layer("line", _DECILE_EDGES, reached, "By score"), reference([0, 1], [0, 1], "At random")],
    )


def lift(validation: Validation, people: str) -> Chart:
    lifts = [decile.lift or 0.0 for decile in validation.deciles]
    return Chart(
        "Lift",
        f"The top tenth's rate is {lifts[0]:.1f} times the average.",
        Axis(f"Share of {people}, highest score first", "percent", (0, 1)),
        Axis("Against the average", "times"),
        [
            Layer("bars", _DECILE_EDGES, lifts, "Each tenth"),
            reference([0, 1], [1, 1], "The average"),
        ],
    )


def calibration(validation: Validation, axis: Axis) -> Chart:
    predicted, actual = np.array([(each.predicted, each.actual) for each in validation.deciles]).T
    shares, error = axis.unit == "percent", validation.calibration.error
    ends = [0 if shares else min(*predicted, *actual), max(*predicted, *actual)]
    gap = f"{100 * error:.2g} percentage points" if shares else money(error)
    axes = [Axis(title, axis.unit) for title in ("Predicted", "Actual")]
    return Chart(
        "Calibration",
        f"Over the ten tenths, predicted and actual differ by {gap} on average.",
        axes[0],
        axes[1],
        [Layer("dots", predicted, actual, "Each tenth"), reference(ends, ends, "Exactly right")],
    )


def predicted_and_actual(held_out: HeldOut) -> Chart:
    rows = some_rows(held_out.weights)
    predicted, actual = held_out.scores[rows], held_out.outcomes[rows]
    ends = [predicted.min(), predicted.max()]
    part = "" if len(rows) == len(held_out.scores) else f", in a random sample of {len(rows)}"
    return Chart(
        "Predicted against actual",
        f"Each dot is a row that the model had not seen{part}.",
        Axis("Predicted"),
        Axis("Actual"),
        [Layer("cloud", predicted, actual, "Rows"), reference(ends, ends, "Exactly right")],
    )


def profit(best: Targeting) -> Chart:
    shares, profits = np.array([(each.fraction, each.profit_per_lead) for each in best.curve]).T
    chosen = at_cut_off(best)
    return Chart(
        "Profit curve",
        "Profit in hindsight, for each lead on the whole list.",
        Axis("Share contacted, highest score first", "percent", (0, 1)),
        Axis("Profit per lead"),
        [
            Layer("line", shares, profits, "By score"),
            reference([0, 1], [0, best.profit_per_lead_if_all], "At random"),
            *cut_off(
                chosen.fraction, chosen.profit_per_lead, f"Cut-off at {percent(chosen.fraction)}"
            ),
        ],
    )


def at_cut_off(best: Targeting) -> CurvePoint:
    return next(point for point in best.curve if point.threshold == best.threshold)


def some_rows(weights: Floats) -> Integers:
    """All the rows that weigh anything, or as many of them as a scatter plot can show."""
    rows = np.flatnonzero(weights)
    if len(rows) <= MOST_DOTS:
        return rows
    chances = weights[rows] / weights[rows].sum()
    return np.sort(np.random.default_rng(0).choice(rows, MOST_DOTS, replace=False, p=chances))
