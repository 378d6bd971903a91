"""Customer lifetime value: CLV = Σ V·S(t) / (1 + d)^t over periods t = 1 … T.

V is the value per period, d the discount per period and S(t) the chance of being active, with
S(0) = 1 and S(t) = S(t − 1)·(1 − churn) + (1 − S(t − 1))·reactivation.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import islice, repeat
from typing import Literal, TypeAlias

import numpy as np
from dateutil.relativedelta import relativedelta

from app.engine.stats.arrays import Floats
from app.errors import Problem

Period: TypeAlias = Literal["week", "month", "quarter", "year"]
TimeUnit: TypeAlias = Literal["day", "week", "month", "quarter", "year"]

PER_YEAR: dict[TimeUnit, int] = {"day": 365, "week": 52, "month": 12, "quarter": 4, "year": 1}
# After so long, neither a further change of the risk nor its time of year moves a value much.
YEARS_FOLLOWED = 10
LONGEST_HORIZON = 10**9
LARGEST_VALUE = 1e100


def discount_per_period(annual_rate: float, period: Period) -> float:
    return math.expm1(math.log1p(annual_rate) / PER_YEAR[period])


def listed_periods(period: Period, horizon: int | None) -> int:
    """How many periods a valuation gives one by one."""
    return min(horizon or LONGEST_HORIZON, YEARS_FOLLOWED * PER_YEAR[period])


def period_starts(first: date, period: Period, count: int) -> list[date]:
    months = 12 // PER_YEAR[period]
    step = relativedelta(weeks=1) if period == "week" else relativedelta(months=months)
    return [first + step * number for number in range(count)]


def churn_per_period(probability: Floats, window: float) -> Floats:
    """The level risk per period that adds up to `probability` over `window` periods."""
    with np.errstate(divide="ignore", over="ignore"):
        return -np.expm1(np.log1p(-probability) / window)


@dataclass(frozen=True)
class _Tail:
    """The periods after the last change in risk, summed in closed form."""

    active: Floats
    churn: Floats
    reactivation: Floats
    discount: float

    def active_periods(self, periods: float) -> Floats:
        """Σ S(j) / (1 + d)^j for j = 1 … periods.

        S(j) = L + (S(0) − L)·q^j, with q = 1 − churn − reactivation and the long-run level
        L = reactivation / (churn + reactivation): two geometric series.
        """
        turnover = self.churn + self.reactivation
        level = np.divide(
            self.reactivation, turnover, out=np.zeros(len(turnover)), where=turnover > 0
        )
        growth = 1 + self.discount
        lasting = _geometric_sum(level, np.array([self.discount / growth]), periods)
        fading = _geometric_sum(self.active - level, (self.discount + turnover) / growth, periods)
        with np.errstate(invalid="ignore"):
            return lasting + fading


def _geometric_sum(scale: Floats, gap: Floats, periods: float) -> Floats:
    """scale·Σ x^j for j = 1 … periods. Given as gap = 1 − x, x can be close to 1 without loss."""
    ratio = 1 - gap
    with np.errstate(all="ignore"):
        filled = -np.expm1(periods * np.log1p(-gap))  # 1 − x^periods
        if (ratio <= 0).any():
            filled = np.where(ratio > 0, filled, 1 - ratio**periods)
        return np.where(scale == 0, 0.0, scale * np.where(gap == 0, periods, ratio * filled / gap))


def _at_least(periods: int, churn_by_period: Iterable[Floats]) -> Iterator[Floats]:
    """With the last risk repeated, if there are fewer."""
    for churn in churn_by_period:
        periods -= 1
        yield churn
    yield from repeat(churn, periods)


class Projection:
    """What customers are expected to bring, period by period.

    `churn_by_period` gives everybody's risk in the next period, the one after, and so on; its
    last entry holds from then on. A value without end is infinite or NaN in `clv`. For the first
    `listed` periods, `period_values` has the total and `period_variances` that of its luck.
    """

    def __init__(
        self,
        values: Floats,
        churn_by_period: Iterable[Floats],
        *,
        reactivation: Floats | float = 0.0,
        discount: float = 0.0,
        horizon: int | None = None,
        listed: int = 0,
    ) -> None:
        active, periods = np.ones(len(values)), np.zeros(len(values))
        self._totals = [0.0]
        self._weight = 1.0
        variances: list[float] = []
        for churn in islice(_at_least(listed, churn_by_period), horizon):
            active = active * (1 - churn) + (1 - active) * reactivation
            self._weight /= 1 + discount
            periods += self._weight * active
            self._totals.append(float(np.sum(values * periods)))
            if len(variances) < listed:
                variances.append(self._weight**2 * float(values**2 @ (active * (1 - active))))
        self.period_values: Floats = np.diff(self._totals[: listed + 1])
        self.period_variances: Floats = np.array(variances)
        self._values = values
        self._tail = _Tail(active, churn, np.broadcast_to(reactivation, len(values)), discount)
        self._tail_length = math.inf if horizon is None else horizon - (len(self._totals) - 1)
        if self._tail_length:
            periods += self._weight * self._tail.active_periods(self._tail_length)
        with np.errstate(invalid="ignore", over="ignore"):
            self.clv: Floats = values * periods + 0.0

    def payback_periods(self, cost_per_customer: float) -> int | None:
        """The first period by which these customers have earned the cost back, on average."""
        cost = cost_per_customer * len(self._values)
        for period, total in enumerate(self._totals):
            if total >= cost:
                return period

        def is_paid_back(periods: int) -> bool:
            later = self._weight * np.sum(self._values * self._tail.active_periods(periods))
            return bool(self._totals[-1] + later >= cost)

        longest = int(min(self._tail_length, LONGEST_HORIZON))
        unpaid = 0
        while unpaid < longest:
            upper = min(2 * unpaid + 1, longest)
            if is_paid_back(upper):
                tail = bisect_left(range(upper), True, lo=unpaid + 1, key=is_paid_back)
                return len(self._totals) - 1 + tail
            unpaid = upper
        return None


def lifetime_values(
    values: Floats,
    churn_lists: Sequence[Sequence[float]],
    *,
    reactivation: Floats,
    discount: float,
    horizon: int | None,
) -> Floats:
    """CLV of customers who each have their own list of risks, the last of which repeats."""
    clv = np.empty(len(values))
    # Lists of like length go together, so that one long list does not slow down all the rest.
    sizes = np.array([len(rates).bit_length() for rates in churn_lists])
    for size in np.unique(sizes):
        rows = np.flatnonzero(sizes == size)
        lists = [churn_lists[row] for row in rows.tolist()]
        longest = max(map(len, lists))
        padded = np.array([[*rates, *[rates[-1]] * (longest - len(rates))] for rates in lists])
        clv[rows] = Projection(
            values[rows],
            padded.T,
            reactivation=reactivation[rows],
            discount=discount,
            horizon=horizon,
        ).clv
    require_finite(clv)
    return clv


def require_finite(clv: Floats) -> None:
    endless = np.flatnonzero(~(np.abs(clv) < LARGEST_VALUE))
    if len(endless):
        raise Problem(
            "horizon_required",
            f"Customer number {endless[0] + 1} never leaves for good, so the value has no end.",
            remedy="Give a `horizon`, or a higher `annual_discount_rate`.",
            fields=["horizon", "annual_discount_rate"],
        )
