"""What a grade stands for. It is a rank, so where few leads win, even an A is a long shot."""

import numpy as np

from app.engine.scorecard.reason_numbers import STEPS, numeral, points
from app.engine.scorecard.scorecard import Scorecard, rank_between

_QUARTERS = ("bottom quarter", "third quarter", "second quarter", "top quarter")
# A chance above this would be rounded to a certainty.
_NEARLY_CERTAIN = 0.99


def grade_meanings(model: Scorecard) -> list[str]:
    """For each of `model.grades`: its place, and the mean score of the training leads in it."""
    if model.unvalidated:
        return ["not ranked: the model has not been checked on any leads"] * len(_QUARTERS)
    ranks = np.array(model.ranks)
    values = ranks if model.treatments else model.link.mean(ranks)
    if model.unreliable:
        return [f"not ranked: {_in_words(model, values.mean())} on average"] * len(_QUARTERS)
    _, grades = rank_between(ranks.searchsorted(ranks, "left"), ranks.searchsorted(ranks, "right"))
    meanings = []
    for grade, quarter in enumerate(np.array_split(values, len(_QUARTERS))):
        # Where many leads have one score, a grade may have had none.
        graded = values[grades == grade] if grade in grades else quarter
        meanings.append(f"{_QUARTERS[grade]}: {_in_words(model, graded.mean())} on average")
    return meanings


def _in_words(model: Scorecard, value: float) -> str:
    if model.treatments:
        return f"{'-' if value < 0 else '+'}{points(round(abs(value) * STEPS))} of uplift"
    if model.kind == "linear":
        return numeral(float(value))
    if value > _NEARLY_CERTAIN:
        return "over 99% chance"
    return f"{100 * value:.2g}% chance" if value >= 1 / STEPS else "under 0.01% chance"
