"""What customers without a contract will buy, and what that is worth.

A purchase is discounted from the moment at which it is made, so the value of a year is the same
whether it is asked for in weeks or in quarters.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from app.engine.money.lifetime import PER_YEAR, Period
from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.measures import Z95, Interval
from app.engine.stats.purchase_process import Histories, PurchaseProcess
from app.engine.stats.spend import Spend, Spending

WEEKS_A_YEAR = PER_YEAR["week"]
# Enough for six digits of a discounted sum over a century.
_MOMENTS = 24
# The parameters' error is worked out on so many customers, since they all share it.
_CUSTOMERS_FOR_THE_RANGE = 300
# A backtest of less than a year is judged in so many parts too, lest a season cancel out in it.
_PARTS_OF_A_SHORT_BACKTEST = 3
# The backtest's error grows with the root of a longer horizon, up to this multiple.
_MOST_GROWTH = 2.0
# A stretch with almost no sales counts as having had this share of the forecast.
_WORST_SHORTFALL = 0.2
# One backtest may be close by chance, and no shop stays the same to within less than this.
_UNSEEN_CHANGE = 0.05
# A log of less than a year has not met every season. This is the error of sales that swing by a
# fifth either way.
_UNSEEN_SEASON = 0.15


def weeks_in(periods: float, period: Period) -> float:
    return periods * WEEKS_A_YEAR / PER_YEAR[period]


class Buyers(NamedTuple):
    histories: Histories
    spending: Spending

    def take(self, rows: Integers) -> "Buyers":
        return Buyers(self.histories.take(rows), self.spending.take(rows))


class Prospect(NamedTuple):
    """Each customer's future. The purchases are those of a customer who is alive."""

    alive: Floats
    purchases_if_alive: Floats
    discounted_purchases: Floats
    spend: Floats

    def take(self, rows: Integers) -> "Prospect":
        return Prospect(*(each[rows] for each in self))

    @property
    def purchases(self) -> Floats:
        return self.alive * self.purchases_if_alive

    @property
    def value_if_alive(self) -> Floats:
        return self.discounted_purchases * self.spend

    @property
    def value(self) -> Floats:
        return self.alive * self.value_if_alive


@dataclass(frozen=True)
class Buying:
    """How often customers buy, and for how much. With no `spend`, a purchase is worth 1."""

    process: PurchaseProcess
    spend: Spend | None

    def spend_of(self, buyers: Buyers) -> Floats:
        spending = buyers.spending
        return self.spend.expected(spending) if self.spend else np.ones(len(spending.means))

    def prospect(self, buyers: Buyers, weeks: float, annual_discount_rate: float = 0) -> Prospect:
        histories = buyers.histories
        plain, discounted = self.process.purchases(
            histories, *_discounting(weeks, annual_discount_rate)
        ).T
        return Prospect(self.process.alive(histories), plain, discounted, self.spend_of(buyers))

    def squared_value(self, buyers: Buyers, prospect: Prospect, weeks: float) -> Floats:
        """E[value²] of a customer who is alive, with every purchase at the average discount."""
        pairs = self.process.pairs_of_purchases(buyers.histories, weeks)
        purchases = prospect.purchases_if_alive
        of_a_purchase = (prospect.value_if_alive / purchases) ** 2
        if self.spend is None:
            return of_a_purchase * (purchases + pairs)
        of_a_purchase *= 1 + self.spend.doubt(buyers.spending)
        return of_a_purchase * (purchases * (1 + 1 / self.spend.p) + pairs)


def _discounting(weeks: float, annual_rate: float) -> tuple[Floats, Floats]:
    """Times, and the weights that turn N(t) at those times into a plain and a discounted sum.

    ∫ exp(−δt) dN = exp(−δH)·N(H) + δ ∫ exp(−δt)·N(t) dt, by Gauss's rule in log(1 + t).
    """
    if not annual_rate:
        return np.array([weeks]), np.ones((1, 2))
    force, half = math.log1p(annual_rate) / WEEKS_A_YEAR, math.log1p(weeks) / 2
    nodes, masses = special.roots_legendre(_MOMENTS)
    times = np.append(np.expm1(half * (nodes + 1)), weeks)
    discounted = np.exp(-force * times) * np.append(force * half * masses * (1 + times[:-1]), 1)
    return times, np.column_stack([np.arange(len(times)) == _MOMENTS, discounted])


@dataclass(frozen=True)
class TrackRecord:
    """A backtest's money, week by week. `variances` are what luck alone gives each week.

    A second fit saw the first half of those weeks too. It had more to learn from, and a trend shows
    more plainly in what it forecast for the rest, which is `predicted_later`.
    """

    predicted: list[float]
    actual: list[float]
    variances: list[float]
    predicted_later: float
    log_has_a_year: bool

    def error(self, weeks: float) -> float:
        """The standard deviation of log(actual / forecast) that it suggests for such a horizon.

        That is its own miss in total or, if larger, what shorter stretches or the second fit missed
        beyond luck. An allowance comes on top for what it cannot have seen.
        """
        length = len(self.actual)
        longest = length if length >= WEEKS_A_YEAR else length / _PARTS_OF_A_SHORT_BACKTEST
        total, _ = _misses(sum(self.predicted), sum(self.actual), 0.0)
        stretch = np.ones(math.ceil(min(weeks, longest)))
        weekly = (self.predicted, self.actual, self.variances)
        _, in_stretches = _misses(*(np.convolve(each, stretch, "valid") for each in weekly))
        rest = slice(length // 2, None)
        _, later = _misses(self.predicted_later, sum(self.actual[rest]), sum(self.variances[rest]))
        growth = min(math.sqrt(max(weeks / length, 1)), _MOST_GROWTH)
        seen = math.sqrt(max(growth**2 * total, in_stretches, later))
        return math.hypot(seen, _UNSEEN_CHANGE if self.log_has_a_year else _UNSEEN_SEASON)


def _misses(
    predicted: Floats | float, actual: Floats | float, variances: Floats | float
) -> tuple[float, float]:
    """The mean of log(actual / predicted)², and how much of it luck does not explain."""
    actual = np.maximum(actual, _WORST_SHORTFALL * predicted)
    squares = float(np.mean(np.log(actual / predicted) ** 2))
    return squares, squares - float(np.mean(variances / np.maximum(actual, predicted) ** 2))


@dataclass(frozen=True)
class Forecaster:
    """The best fit, others that the log supports as well, and how the backtest went."""

    best: Buying
    plausible: Sequence[Buying]
    record: TrackRecord

    def total(
        self,
        buyers: Buyers,
        prospect: Prospect,
        weeks: float,
        annual_discount_rate: float,
        *,
        of_the_gone: float | None = None,
    ) -> Interval:
        """What they will bring in all, with a 95% range for luck and for both kinds of error.

        With `of_the_gone`, it is what that share of those who are gone would bring if they came
        back. The range is even on a log scale, so it never reaches below 0.
        """

        def chances(each: Prospect) -> Floats:
            return each.alive if of_the_gone is None else of_the_gone * (1 - each.alive)

        values = chances(prospect) * prospect.value_if_alive
        total = float(values.sum())
        if not total**2 > 0:
            return Interval(total, total, total)
        squares = chances(prospect) * self.best.squared_value(buyers, prospect, weeks)
        luck = max(float((squares - values**2).sum()), 0) / total**2
        # Evenly spaced by value, so that they stand for all.
        some = np.argsort(-values, kind="stable")[:: 1 + len(values) // _CUSTOMERS_FOR_THE_RANGE]
        others = (
            each.prospect(buyers.take(some), weeks, annual_discount_rate) for each in self.plausible
        )
        totals = np.array([chances(each) @ each.value_if_alive for each in others])
        parameters = float(np.mean((totals / values[some].sum() - 1) ** 2))
        variance = math.log1p(luck + parameters) + self.record.error(weeks) ** 2
        factor = math.exp(Z95 * math.sqrt(variance))
        return Interval(total, total / factor, total * factor)
