"""What a version keeps for forecasts. None of it is any one deal's."""

from collections.abc import Sequence
from datetime import date

import numpy as np
from pydantic import BaseModel
from scipy import special

from app.engine.stats.arrays import Floats, Mask
from app.engine.stats.measures import Interval
from app.engine.training.pipeline.curves import States, WinCurves
from app.engine.training.pipeline.panel import StageClock

# No market stands still, and no rewind could show a miss as small as this share.
LEAST_DRIFT = 0.04
# What a forecast may miss by if no rewind could be made.
_UNTESTED_MISS = 0.25
# A range leaves out this share at either end.
TAIL = 0.025


def likely_range(expected: float, variance: float, miss: float = 0.0) -> Interval:
    """The middle 95% of a gamma distribution, since a total is skewed and never below 0."""
    variance += (miss**2 + LEAST_DRIFT**2) * expected**2
    if variance <= 0 or expected <= 0:
        return Interval(expected, expected, expected)
    shape = max(expected**2 / variance, 1e-300)
    low, high = special.gammaincinv(shape, [TAIL, 1 - TAIL]) * variance / expected
    # The shape is about the number of wins, and Poisson's law gives the chance of none.
    return Interval(expected, 0.0 if np.exp(-shape) > TAIL else low, max(high, expected))


class Check(BaseModel, frozen=True):
    """A rewind's total beside what came. `variance` has the deals' luck and the model's error."""

    expected: float
    variance: float
    actual: float
    by_stage_rates: float

    @property
    def range(self) -> Interval:
        return likely_range(self.expected, self.variance)

    @property
    def held(self) -> bool:
        return round(self.range.low) <= round(self.actual) <= round(self.range.high)

    @property
    def standard_miss(self) -> float:
        variance = self.variance + (LEAST_DRIFT * self.expected) ** 2
        return float((self.actual - self.expected) / np.sqrt(max(variance, 1e-300)))

    @property
    def excess(self) -> float:
        """The squared relative miss, less what chance explains. It can be negative."""
        squared_middle = max((self.expected + self.actual) ** 2 / 4, 1e-300)
        return ((self.actual - self.expected) ** 2 - self.variance) / squared_middle


def miss_of(checks: Sequence[Check]) -> float:
    """By what share forecasts err beyond chance. The newest rewind, the first, counts for half."""
    if not checks:
        return _UNTESTED_MISS
    excesses = [each.excess for each in checks]
    return float(np.sqrt(max((excesses[0] + np.mean(excesses[1:] or excesses)) / 2, 0)))


class Rewind(BaseModel, frozen=True):
    """The whole job, done on an earlier `day` for the next `days`. `revenue` is by column.

    `expected_by_step` and `actual_by_step` divide the wins among equal steps of those days.
    """

    day: date
    days: float
    deals: float
    wins: Check
    revenue: dict[str, Check]
    expected_by_step: list[float]
    actual_by_step: list[float]
    auc: float | None
    auc_by_stage_rates: float | None


class WonAmounts(BaseModel, frozen=True):
    """What past wins brought by one column: `typical`, give or take `scatter`.

    A column that is not `known_while_open` is filled in on closing. Wins brought `factor` times
    what the chances and the open deals' amounts foretold, give or take `factor_error`. With
    `zero_is_blank`, a deal at 0 has no amount yet.
    """

    typical: float
    scatter: float
    known_while_open: bool
    zero_is_blank: bool = False
    factor: float = 1.0
    factor_error: float = 0.0

    def lacks(self, amounts: Floats) -> Mask:
        zero_is_blank = self.zero_is_blank or not self.known_while_open
        lacking: Mask = np.isnan(amounts) | ((amounts == 0) & zero_is_blank)
        return lacking


class Market(BaseModel, frozen=True):
    """How far the log-odds of leads that came in on these `days` lie above a score's."""

    days: list[float] = [0.0]
    above_score: list[float] = [0.0]

    def at(self, arrivals: Floats) -> Floats:
        return np.interp(np.nan_to_num(arrivals), self.days, self.above_score, right=0.0)


class Pipeline(BaseModel, frozen=True):
    """The record ends before `today`. It has so many `winners`, and follows deals for `days`.

    `odds_shift` brings the curves to a rate of wins that the user stated. `half_life` is there if
    newer days count for more. A record of `only_closed` deals shows none that was left open.
    Unless `no_is_final`, an outcome of no without a close date means "not yet".
    For each stage, nearly all winners had moved on within `stale_after` days.
    """

    clock: StageClock
    today: date
    days: float
    winners: int
    curves: WinCurves
    market: Market
    odds_shift: float
    half_life: float | None
    only_closed: bool
    no_is_final: bool
    stage_win_rates: list[float]
    stale_after: list[float]
    amounts: dict[str, WonAmounts]
    rewinds: list[Rewind]

    def are_stale(self, states: States) -> Mask:
        stale: Mask = states.stays > np.array(self.stale_after)[states.stages]
        return stale
