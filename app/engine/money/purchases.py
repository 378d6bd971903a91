"""What customers without a contract will buy, and what that is worth.

A purchase is discounted from the moment at which it is made, so the value of a year is the same
whether it is asked for in weeks or in quarters.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import interpolate, special

from app.engine.money.lifetime import PER_YEAR, Period
from app.engine.money.purchase_attributes import Arrivals
from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.purchase_process import DAYS_A_WEEK, PurchaseHistories, PurchaseProcess
from app.engine.stats.purchase_timing import CALENDAR, TradingClock
from app.engine.stats.spend import Spend, Spending
from app.engine.stats.threads import in_parallel

WEEKS_A_YEAR = PER_YEAR["week"]
# Enough for six digits of a discounted sum over a century.
_MOMENTS = 24
# A customer's purchases so far are worked out at times so far apart in log(1 + weeks / 4), and a
# spline gives those between to about four digits.
_TIME_STEP, _TIME_UNIT = 0.22, 4.0
# So many customers' curves at a time fit a core's cache.
_CHUNK = 8192
# And so many bound the memory of a sum over all of them.
_BATCH = 200_000


def weeks_in(periods: float, period: Period) -> float:
    return periods * WEEKS_A_YEAR / PER_YEAR[period]


def period_ends(count: int, period: Period) -> Floats:
    """In weeks from today."""
    return np.linspace(0, weeks_in(count, period), count + 1)[1:]


class Buyers(NamedTuple):
    """Customers as they stand on one day."""

    histories: PurchaseHistories
    spending: Spending
    arrivals: Arrivals

    def take(self, rows: Integers | slice) -> "Buyers":
        return Buyers(self.histories.take(rows), self.spending.take(rows), self.arrivals.take(rows))

    @property
    def today(self) -> int:
        return int(self.arrivals.days[0] + self.histories.age[0])

    def in_chunks(self, work: Callable[["Buyers"], Floats]) -> list[Floats]:
        starts = range(0, len(self.arrivals.days), _CHUNK)
        return in_parallel(lambda start: work(self.take(slice(start, start + _CHUNK))), starts)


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


@dataclass(frozen=True, kw_only=True)
class Buying(ABC):
    """How often customers buy, and for how much. With no `spend`, a purchase is worth 1."""

    spend: Spend | None
    clock: TradingClock = CALENDAR

    @abstractmethod
    def alive(self, buyers: Buyers) -> Floats: ...

    @abstractmethod
    def weekly_rate(self, buyers: Buyers) -> Floats:
        """That of a customer who is alive, in an average week. So too in the next four methods."""

    @abstractmethod
    def chance_to_buy(self, buyers: Buyers, weeks: float) -> Floats: ...

    @abstractmethod
    def purchases(self, buyers: Buyers, times: Floats, weights: Floats) -> Floats:
        """Σ weights·E[N(times)], with a row for each customer. See `schedule`."""

    @abstractmethod
    def pairs_of_purchases(self, buyers: Buyers, weeks: float) -> Floats:
        """E[N(N − 1)], for the variance."""

    def spend_of(self, buyers: Buyers) -> Floats:
        spending = buyers.spending
        return self.spend.expected(spending) if self.spend else np.ones(len(spending.means))

    def times_until(self, today: int, weeks: float) -> Floats:
        """Trading weeks, ever further apart. A longer horizon only adds later ones."""
        end = self.clock.weeks_after(today, np.array([weeks]))[0]
        steps = max(math.ceil(math.log1p(end / _TIME_UNIT) / _TIME_STEP), 3)
        times: Floats = _TIME_UNIT * np.expm1(_TIME_STEP * np.arange(1, steps + 1))
        return times

    def schedule(self, today: int, ends: Floats, annual_rate: float) -> tuple[Floats, Floats]:
        """Times, and weights that turn N at those into the discounted purchases by each end."""
        times = self.times_until(today, ends.max())
        knots = np.log1p(np.append(0, times) / _TIME_UNIT)
        spline = interpolate.CubicSpline(knots, np.eye(len(knots))[:, 1:])
        weeks = np.union1d(np.arange(0, ends.max(), 1 / DAYS_A_WEEK), ends)
        passed = np.log1p(self.clock.weeks_after(today, weeks) / _TIME_UNIT)
        discounts = (1 + annual_rate) ** (-(weeks[1:] + weeks[:-1]) / 2 / WEEKS_A_YEAR)
        steps = np.diff(spline(passed), axis=0) * discounts[:, None]
        so_far = np.vstack([np.zeros(len(times)), np.cumsum(steps, axis=0)])
        return times, so_far[np.searchsorted(weeks, ends)].T

    def _plain_and_discounted(self, today: int, weeks: float, rate: float) -> tuple[Floats, Floats]:
        (times, plain), (_, discounted) = (
            self.schedule(today, np.array([weeks]), each) for each in (0, rate)
        )
        return times, np.hstack([plain, discounted])

    def prospect(self, buyers: Buyers, weeks: float, annual_discount_rate: float = 0) -> Prospect:
        schedule = self._plain_and_discounted(buyers.today, weeks, annual_discount_rate)
        plain, discounted = np.maximum(self.purchases(buyers, *schedule).T, 0)
        return Prospect(self.alive(buyers), plain, discounted, self.spend_of(buyers))

    def by_period(self, buyers: Buyers, weights: Floats, ends: Floats, rate: float = 0) -> Floats:
        """The discounted purchases in each period, if alive, summed with each row of `weights`."""
        times, so_far = self.schedule(buyers.today, ends, rate)
        batches = (slice(start, start + _BATCH) for start in range(0, weights.shape[1], _BATCH))
        each = np.eye(len(times))
        curves = sum(
            weights[:, rows] @ self.purchases(buyers.take(rows), times, each) for rows in batches
        )
        by_period: Floats = np.maximum(np.diff(curves @ so_far, prepend=0), 0)
        return by_period

    def squared_value(self, buyers: Buyers, prospect: Prospect, weeks: float) -> Floats:
        """E[value²] of a customer who is alive, with every purchase at the average discount."""
        pairs, purchases = self.pairs_of_purchases(buyers, weeks), prospect.purchases_if_alive
        of_a_purchase = (prospect.value_if_alive / np.where(purchases > 0, purchases, 1)) ** 2
        if self.spend is None:
            return of_a_purchase * (purchases + pairs)
        of_a_purchase *= 1 + self.spend.doubt(buyers.spending)
        return of_a_purchase * (purchases * (1 + 1 / self.spend.p) + pairs)


@dataclass(frozen=True)
class TextbookBuying(Buying):
    """BG/NBD or MBG/NBD, with Gamma-Gamma."""

    process: PurchaseProcess

    def alive(self, buyers: Buyers) -> Floats:
        return self.process.alive(buyers.histories)

    def weekly_rate(self, buyers: Buyers) -> Floats:
        return self.process.weekly_rate(buyers.histories)

    def chance_to_buy(self, buyers: Buyers, weeks: float) -> Floats:
        return self.process.chance_to_buy(buyers.histories, weeks)

    def purchases(self, buyers: Buyers, times: Floats, weights: Floats) -> Floats:
        return self.process.purchases(buyers.histories, times, weights)

    def pairs_of_purchases(self, buyers: Buyers, weeks: float) -> Floats:
        return self.process.pairs_of_purchases(buyers.histories, weeks)

    def schedule(self, today: int, ends: Floats, annual_rate: float) -> tuple[Floats, Floats]:
        """A few undiscounted ends need no spline."""
        if annual_rate or len(ends) > WEEKS_A_YEAR:
            return super().schedule(today, ends, annual_rate)
        return ends, np.eye(len(ends))

    def _plain_and_discounted(self, today: int, weeks: float, rate: float) -> tuple[Floats, Floats]:
        """With no season, ∫ exp(−δt) dN = exp(−δH)·N(H) + δ ∫ exp(−δt)·N(t) dt is smooth enough
        for Gauss's rule in log(1 + t).
        """
        if not rate:
            return np.array([weeks]), np.ones((1, 2))
        force, half = math.log1p(rate) / WEEKS_A_YEAR, math.log1p(weeks) / 2
        nodes, masses = special.roots_legendre(_MOMENTS)
        times = np.append(np.expm1(half * (nodes + 1)), weeks)
        discounted = np.exp(-force * times) * np.append(force * half * masses * (1 + times[:-1]), 1)
        return times, np.column_stack([np.arange(len(times)) == _MOMENTS, discounted])
