"""How far a forecast of purchases may be off: by luck, by its parameters, and as backtests were."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from app.engine.money.purchases import WEEKS_A_YEAR, Buyers, Buying, Prospect
from app.engine.stats.arrays import Floats, Integers, sums_by
from app.engine.stats.measures import Z95, Interval

# What a fit expects of each customer.
Measure: TypeAlias = Callable[[Buying, Buyers], Floats]

# The parameters' error is worked out on so many customers, since they all share it.
_CUSTOMERS_FOR_THE_RANGE = 300
# So many customers, drawn by their value, show how a total is spread over time.
_CUSTOMERS_FOR_THE_PERIODS = 20_000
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
# Discounts and dropout leave the far future so little weight that the allowance stops here.
_MOST_UNSEEN = 0.2
# No range says more beyond this standard deviation of a log, and a square below this is 0.
_WIDEST, _NOTHING = 10.0, 1e-100


@dataclass(frozen=True)
class BacktestErrors:
    """A backtest's money, week by week. `variances` are what luck alone gives each week.

    A second fit saw the first half of those weeks too. It had more to learn from, and a trend shows
    more plainly in what it forecast for the rest, which is `predicted_later`.
    """

    predicted: list[float]
    actual: list[float]
    variances: list[float]
    predicted_later: float
    log_has_a_year: bool

    @property
    def tested_weeks(self) -> int:
        return len(self.actual)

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
        seen = math.sqrt(max(_growth(weeks, length) ** 2 * total, in_stretches, later))
        return math.hypot(seen, _UNSEEN_CHANGE if self.log_has_a_year else _UNSEEN_SEASON)


@dataclass(frozen=True)
class RewoundWeeks:
    """The money of a forecast from an earlier day, week by week, as in `BacktestErrors`.

    `learnt` counts the repeat purchases that its fit had seen, as a share of the log's.
    """

    predicted: list[float]
    actual: list[float]
    variances: list[float]
    learnt: float


@dataclass(frozen=True)
class Rewinds:
    """Forecasts from several cut-offs, each up to the end of the log.

    `season_was_tested` if one of them had a year to learn from.
    """

    rewinds: list[RewoundWeeks]
    log_has_a_year: bool
    season_was_tested: bool

    @property
    def tested_weeks(self) -> int:
        return max(len(each.actual) for each in self.rewinds)

    def error(self, weeks: float) -> float:
        """As `BacktestErrors.error`: what they missed by that horizon, beyond luck.

        One that had learnt more is more like the model in use, and counts for more. The allowance
        for what they cannot have seen grows with the root of the years ahead.
        """
        ahead = math.ceil(weeks)
        misses = [
            _misses(*(sum(part[:ahead]) for part in (each.predicted, each.actual, each.variances)))
            for each in self.rewinds
        ]
        beyond_luck = [miss[1] for miss in misses]
        if self.season_was_tested:
            seen = np.average(beyond_luck, weights=[each.learnt for each in self.rewinds])
        else:
            # What a season makes a forecast miss depends on its month, so the worst shows its size.
            growths = [_growth(weeks, len(each.actual)) for each in self.rewinds]
            seen = max(np.square(growths) * beyond_luck)
        season = 0 if self.log_has_a_year else _UNSEEN_SEASON**2
        unseen = _UNSEEN_CHANGE**2 * max(weeks / min(self.tested_weeks, WEEKS_A_YEAR), 1)
        return math.sqrt(max(seen, 0) + min(unseen, _MOST_UNSEEN**2) + season)


def _growth(weeks: float, tested_weeks: int) -> float:
    return min(math.sqrt(max(weeks / tested_weeks, 1)), _MOST_GROWTH)


def _misses(
    predicted: Floats | float, actual: Floats | float, variances: Floats | float
) -> tuple[float, float]:
    """The mean of log(actual / predicted)², and how much of it luck does not explain."""
    actual = np.maximum(actual, _WORST_SHORTFALL * predicted)
    squares = float(np.mean(np.log(actual / predicted) ** 2))
    return squares, squares - float(np.mean(variances / np.maximum(actual, predicted) ** 2))


def around(value: float, variance: float, or_times: float = 1.0) -> Interval:
    """The 95% range for a variance on the log scale, so it never reaches below 0.

    It takes in that of a rival forecast, which is the value `or_times` a factor.
    """
    factor = math.exp(Z95 * math.sqrt(min(variance, _WIDEST**2)))
    return Interval(value, value * min(or_times, 1) / factor, value * max(or_times, 1) * factor)


def beyond_chance(miss: float, variance: float) -> float:
    """James and Stein's shrinkage, doubled, so that a miss within 1.4 standard errors is none."""
    return miss - 2 * variance / miss if miss**2 > 2 * variance else 0.0


def _by_size(sizes: Floats, count: int) -> tuple[Integers, Floats]:
    """At most `count` rows, drawn evenly by their sizes, and how many rows each stands for."""
    if len(sizes) <= count or not sizes.sum() > 0:
        return np.arange(min(len(sizes), count)), np.ones(min(len(sizes), count))
    order = np.argsort(sizes, kind="stable")
    so_far = np.cumsum(sizes[order])
    marks = (np.arange(count) + 0.5) * so_far[-1] / count
    rows, times = np.unique(order[np.searchsorted(so_far, marks)], return_counts=True)
    return rows, times * so_far[-1] / count / sizes[rows]


def value_within(weeks: float, annual_discount_rate: float) -> Measure:
    return lambda buying, buyers: buying.prospect(buyers, weeks, annual_discount_rate).value


class Stakes(NamedTuple):
    """What each customer is expected to bring, and the variance of their luck."""

    values: Floats
    variances: Floats

    def take(self, rows: Integers) -> "Stakes":
        return Stakes(self.values[rows], self.variances[rows])

    @property
    def luck(self) -> float:
        """The squared coefficient of variation of their total."""
        return max(float(self.variances.sum()), 0) / (float(self.values.sum()) ** 2 or math.inf)


@dataclass(frozen=True)
class Forecaster:
    """The best fit, others that the log supports as well, and how the backtests went."""

    best: Buying
    plausible: Sequence[Buying]
    record: BacktestErrors | Rewinds

    def stakes(self, buyers: Buyers, prospect: Prospect, weeks: float) -> Stakes:
        squares = prospect.alive * self.best.squared_value(buyers, prospect, weeks)
        return Stakes(prospect.value, squares - prospect.value**2)

    def totals(
        self,
        buyers: Buyers,
        stakes: Stakes,
        groups: Sequence[Integers],
        weeks: float,
        measure: Measure,
    ) -> list[Interval]:
        """Of each group, with a range for luck and for both kinds of error."""
        parameters = self.errors_of_parameters(buyers, stakes.values, groups, measure)
        missed = self.record.error(weeks) ** 2
        (one_off,) = self.one_offs(buyers.today, np.array([weeks]))
        return [
            around(float(own.values.sum()), math.log1p(own.luck + error) + missed, one_off)
            for own, error in zip(map(stakes.take, groups), parameters, strict=True)
        ]

    def one_offs(self, today: int, ends: Floats) -> list[float]:
        """The factor on each stretch up to `ends`, if the clock has mistaken what comes again.

        Months that came once may be no season, and a burst at the log's end may be there to stay.
        """
        expected, otherwise = (
            np.diff(clock.weeks_after(today, ends), prepend=0)
            for clock in (self.best.clock, self.best.clock.without_one_offs)
        )
        otherwise *= self.best.clock.burst_on(today)
        return list(np.divide(otherwise, expected, out=np.ones(len(ends)), where=expected > 0))

    def errors_of_parameters(
        self, buyers: Buyers, values: Floats, groups: Sequence[Integers], measure: Measure
    ) -> Floats:
        """The squared relative error of each group's total. `values` are the best fit's."""
        count = max(_CUSTOMERS_FOR_THE_RANGE // math.isqrt(len(groups)), 1)
        # Evenly spaced by value, so that they stand for all.
        some = [
            rows[np.argsort(-values[rows], kind="stable")[:: 1 + len(rows) // count]]
            for rows in groups
        ]
        rows, codes = np.concatenate(some), np.arange(len(some)).repeat(list(map(len, some)))
        totals = np.array(
            [sums_by(codes, measure(each, buyers.take(rows))) for each in self.plausible]
        )
        best = sums_by(codes, values[rows])
        errors: Floats = np.mean((totals - best) ** 2, axis=0) / np.maximum(best**2, _NOTHING)
        return errors

    def periods(
        self, buyers: Buyers, stakes: Stakes, ends: Floats, weeks: float, rate: float
    ) -> list[Interval]:
        """The total of `weeks`, in the periods up to `ends`.

        A period has the luck of its own purchases, beside that of the customers' habits.
        """
        best, ends = self.best, np.append(ends, weeks)

        def in_each(buying: Buying, count: int) -> Floats:
            rows, weights = _by_size(stakes.values, count)
            some = buyers.take(rows)
            spend = buying.spend_of(some)
            weights = weights * buying.alive(some) * spend
            return buying.by_period(some, np.array([weights, weights * spend]), ends, rate)

        values, squares = in_each(best, _CUSTOMERS_FOR_THE_PERIODS)
        drawn = [in_each(each, _CUSTOMERS_FOR_THE_RANGE)[0] for each in (best, *self.plausible)]
        discounts = (1 + rate) ** (-ends / WEEKS_A_YEAR)
        luck = squares * discounts * (1 + 1 / best.spend.p if best.spend else 1)
        habits = max(stakes.luck - luck.sum() / (values.sum() ** 2 or math.inf), 0)
        luck = habits + luck / np.maximum(values**2, _NOTHING)
        parameters = np.mean((drawn[1:] - drawn[0]) ** 2, axis=0) / np.maximum(
            drawn[0] ** 2, _NOTHING
        )
        values *= stakes.values.sum() / (values.sum() or 1)
        errors = [max(self.record.error(ends[0]), self.record.error(end)) for end in ends]
        variances = np.log1p(luck + parameters) + np.square(errors)
        one_offs = self.one_offs(buyers.today, ends[:-1])
        return list(map(around, values[:-1].tolist(), variances[:-1].tolist(), one_offs))
