"""Whether the newest leads have left the range that their scores promised.

A change may have begun on any day, so each stretch from some day to the newest is tested, as in a
CUSUM. The marks allow for that, and for a look every day: `benchmarks/record.py` measures them.
"""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from app.engine.decisions.record.due import SUMS, variance
from app.engine.training.pipeline.findings import LEAST_DRIFT

Standing: TypeAlias = Literal["too_early", "in_range", "below", "above"]

# The mark is 2.55 + 6 / √(wins due) standard errors. A year holds many more short stretches than
# long ones, so a short one has to be further off.
_LEAST_MARK, _FOR_FEW_WINS = 2.55, 6.0
# A shortfall of all leads matters most, so other misses need so many errors more. The top grade is
# tested alone since that shows a ranking that has failed.
_FOR_OTHER_MISSES = 0.8
# An alarm ends only well inside its mark, or it would come and go.
_SHARE_TO_RETURN = 0.6
_FEWEST_DUE = 10
# With this many wins due, the model's own error outweighs luck, and older leads add nothing.
_ENOUGH_DUE = 800
_WAITS_TESTED, _MOST_DAYS = 2, 365


class Stretch(NamedTuple):
    """The leads of a `grade`, or all, scored `since` a day. A `miss` of 1 is the mark."""

    since: int
    grade: str | None
    wins: float
    due: float
    miss: float


def judge(cells: pl.DataFrame, wait: float, was: Standing) -> tuple[Standing, Stretch | None]:
    """With the stretch that is furthest off."""
    tested = [_furthest_off(cells, None, wait), _furthest_off(cells.filter(grade="A"), "A", wait)]
    overall, top = tested
    if overall is None:
        return "too_early", None
    # If all leads are off, to name the top grade would mislead.
    worst = top if top and overall.miss < 1 and top.miss > overall.miss else overall
    side: Standing = "below" if worst.wins < worst.due else "above"
    return side if worst.miss >= (_SHARE_TO_RETURN if was == side else 1) else "in_range", worst


def _furthest_off(cells: pl.DataFrame, grade: str | None, wait: float) -> Stretch | None:
    if cells.is_empty():
        return None
    days = cells["scored_on"].to_numpy()
    back = days.max() - days
    sums = {name: np.bincount(back, cells[name].to_numpy()).cumsum() for name in SUMS}
    enough = np.searchsorted(sums["due"], _ENOUGH_DUE)
    longest = min(max(enough, _WAITS_TESTED * wait), _MOST_DAYS)
    tested = np.unique(back[(back <= longest) & (sums["due"][back] >= _FEWEST_DUE)])
    if not len(tested):
        return None
    wins, due = sums["wins"][tested], sums["due"][tested]
    # On the scale of square roots a count is nearly normal (Anscombe).
    error = np.sqrt(variance(sums)[tested] / due + LEAST_DRIFT**2 * due)
    z = 2 * (np.sqrt(wins + 3 / 8) - np.sqrt(due + 1 / 8)) / error
    is_other = (z > 0) | (grade is not None)
    misses = np.abs(z) / (_LEAST_MARK + _FOR_FEW_WINS / np.sqrt(due) + _FOR_OTHER_MISSES * is_other)
    worst = misses.argmax()
    return Stretch(int(days.max() - tested[worst]), grade, wins[worst], due[worst], misses[worst])
