"""What a customer who is won today is worth: one like the newest, with their whole life to come."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.engine.money.purchase_attributes import days_to_show
from app.engine.money.purchase_ranges import Forecaster, around, beyond_chance, value_within
from app.engine.money.purchases import Buyers, Buying
from app.engine.stats.arrays import Floats, Integers, sums_by
from app.engine.stats.attribute_effects import drawn_together
from app.engine.stats.measures import Interval
from app.engine.stats.purchase_process import DAYS_A_WEEK, PurchaseHistories
from app.engine.stats.spend import Spending

# The newest fifth, but enough for a steady average and no more than it takes.
_NEWEST_SHARE, _FEWEST, _MOST = 0.2, 200, 20_000


class Newcomer(NamedTuple):
    """`total` includes the `first_order`."""

    total: Interval
    first_order: float
    based_on: int


def _on_their_first_day(buyers: Buyers) -> Buyers:
    nothing = np.zeros(len(buyers.arrivals.days), np.int64)
    spending = Spending(nothing, nothing.astype(np.float64), buyers.spending.returned)
    return Buyers(PurchaseHistories(nothing, nothing, nothing), spending, buyers.arrivals)


class Newcomers:
    """The newest customers of each group, as if they had all come today.

    The model is held against plain counts of what customers have spent since their first day. Its
    values move where the newest have spent otherwise, or groups differ by more than it knows.
    """

    def __init__(
        self,
        forecaster: Forecaster,
        buyers: Buyers,
        groups: Sequence[Integers],
        weeks: float,
        rate: float,
    ) -> None:
        self._forecaster, self._weeks, self._rate = forecaster, weeks, rate
        self._buyers, self._groups = buyers, groups
        newest = [self._newest(rows) for rows in groups]
        self._rows, sizes = np.concatenate(newest), list(map(len, newest))
        self._places = np.split(np.arange(len(self._rows)), np.cumsum(sizes)[:-1])
        new = _on_their_first_day(buyers.take(self._rows))
        today = np.full(len(self._rows), buyers.today)
        self._new = new._replace(arrivals=new.arrivals._replace(days=today))
        self._prospect = forecaster.best.prospect(self._new, weeks, rate)
        # A first order of unknown size counts as the customer's next one would.
        firsts = new.arrivals.amounts * (1 - new.spending.returned)
        self._firsts = np.where(np.isnan(firsts), self._prospect.spend, firsts)
        ages = buyers.histories.age
        watched = self._newest(
            np.flatnonzero(ages >= min(days_to_show(buyers.histories) / 2, ages.max()))
        )
        level, doubt = _shortfall(*_since_the_first_day(forecaster.best, buyers.take(watched)))
        factors, doubts = self._differences()
        self._doubts = doubt + doubts
        self._later = level * factors.repeat(sizes) * self._prospect.value

    def _newest(self, rows: Integers) -> Integers:
        count = max(round(_NEWEST_SHARE * len(rows)), _FEWEST)
        newest = rows[np.argsort(self._buyers.arrivals.days[rows], kind="stable")[-count:]]
        return newest[:: 1 + len(newest) // _MOST]

    @property
    def each(self) -> Floats:
        return self._firsts + self._later

    def so_far(self, ends: Floats) -> Floats:
        """What the average one has brought on the first day, and by each of the `ends`."""
        weights = self._prospect.alive * self._prospect.spend
        later = self._forecaster.best.by_period(self._new, weights[None], ends, self._rate)[
            0
        ].cumsum()
        later *= self._later.mean() / (later[-1] or 1)
        so_far: Floats = self._firsts.mean() + np.append(0, later)
        return so_far

    def values(self) -> list[Newcomer]:
        """The range is for the error of the forecast, and for the luck of whom it is based on."""
        forecaster = self._forecaster
        measure = value_within(self._weeks, self._rate)
        parameters = forecaster.errors_of_parameters(
            self._new, self._prospect.value, self._places, measure
        )
        variances = np.log1p(parameters) + self._doubts + forecaster.record.error(self._weeks) ** 2
        # One customer shows no spread, so everybody's counts as one more, and as 100% at least.
        usual = max(float(self.each.var()) / (float(self.each.mean()) ** 2 or 1), 1)
        (one_off,) = forecaster.one_offs(self._buyers.today, np.array([self._weeks]))
        found = []
        for rows, variance in zip(self._places, variances, strict=True):
            repeats, each = (
                around(self._later[rows].mean(), variance, one_off),
                self._firsts[rows] + self._later[rows],
            )
            value = float(each.mean())
            mix = around(
                value, math.log1p((each.var() / (value**2 or 1) + usual / len(rows)) / len(rows))
            )
            low = value - math.hypot(repeats.value - repeats.low, value - mix.low)
            high = value + math.hypot(repeats.high - repeats.value, mix.high - value)
            total = Interval(value, max(low, 0), high)
            found.append(Newcomer(total, float(self._firsts[rows].mean()), len(rows)))
        return found

    def _differences(self) -> tuple[Floats, Floats]:
        """Each group's spend over that expected, against all groups', and its squared error."""
        some = [rows[:: 1 + len(rows) // _MOST] for rows in self._groups]
        none = np.ones(len(some)), np.zeros(len(some))
        if len(some) < 2:
            return none
        codes = np.arange(len(some)).repeat(list(map(len, some)))
        buyers = self._buyers.take(np.concatenate(some))
        came, expected = _since_the_first_day(self._forecaster.best, buyers)
        if not came.sum() * expected.sum() > 0:
            return none
        expected *= came.sum() / expected.sum()
        squares, due = (came - expected) ** 2, sums_by(codes, expected) + came.mean() / len(came)
        ratios = sums_by(codes, came) / due
        # A group's own squares allow for one very large buyer, and everybody's for a small group.
        noise = np.maximum(sums_by(codes, squares) / due**2, squares.sum() / came.sum() / due)
        return drawn_together(ratios, noise) if noise.all() else none


def _since_the_first_day(buying: Buying, buyers: Buyers) -> tuple[Floats, Floats]:
    """What each has spent on repeat purchases, and what was to be expected on their first day."""
    new, first, (repeats, _, age) = (
        _on_their_first_day(buyers),
        buyers.arrivals.days,
        buyers.histories,
    )
    times = buying.times_until(int(first.min()), age.max() / DAYS_A_WEEK)
    curves = np.pad(buying.purchases(new, times, np.eye(len(times))), ((0, 0), (1, 0)))
    places = np.interp(
        buying.clock.weeks_between(first, first + age), [0, *times], range(len(times) + 1)
    )
    below, rows = np.minimum(places.astype(np.int64), len(times) - 1), np.arange(len(first))
    purchases = curves[rows, below] + (places - below) * np.diff(curves)[rows, below]
    spend = buying.spend_of(new)
    sizes = np.where(buyers.spending.counts > 0, buyers.spending.means, spend)
    return sizes * repeats.astype(np.float64), buying.alive(new) * purchases * spend


def _shortfall(came: Floats, expected: Floats) -> tuple[float, float]:
    """Came over expected in all, as far as it stands out from luck, and the variance of its log.

    Half of such a correction counts as error too, since it comes from the customers' first weeks.
    """
    if not came.sum() * expected.sum() > 0:
        return 1.0, 0.0
    ratio = came.sum() / expected.sum()
    luck = float(((came - ratio * expected) ** 2).sum() / came.sum() ** 2)
    lasting = beyond_chance(math.log(ratio), luck)
    return math.exp(lasting), (lasting / 2) ** 2 + luck * bool(lasting)
