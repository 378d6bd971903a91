"""When purchases come: in which season, on what trend, and how evenly spaced.

All three are read from the purchases *between* a customer's first and last. The customer was alive
all that time, so that neither dropout, nor their own rate, nor the shop's growth plays a part.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from app.engine.stats.arrays import Floats, Integers, sums_by
from app.engine.stats.purchase_process import DAYS_A_WEEK

DAYS_A_YEAR = 365.25
MONTHS = 12
# Beyond the log, a trend fades with this time constant: it adds half a year's change at most.
_TREND_FADES_IN_YEARS = 0.5
# Gaps then vary by about a third, which is as even as people buy.
_MOST_STAGES = 8
_SWEEPS = 12
_FORTNIGHT = 14
# A burst has so many times the purchases that were due, and is so many standard errors above them.
_BURST, _CLEAR_BURST = 1.5, 4.0
# With a larger share of the purchases, they are the shop's rhythm, such as its days of billing.
_MOST_IN_BURSTS = 0.5
# A month of the year has come twice once the log has half of it again.
_DAYS_OF_A_MONTH_SEEN_TWICE = 45


@dataclass(frozen=True)
class TradingClock:
    """Trading time, which runs faster when trade is brisk. Days count from 1970.

    `season` is the speed in each calendar month. `trend` is the yearly change in its log between
    the days `start` and `end`. `bursts` multiply the speed in each fortnight back from `end`, as
    promotions do. Their mean is 1, so a forecast has as many of them as the log, evenly spread.
    """

    season: tuple[float, ...] = (1.0,) * MONTHS
    trend: float = 0.0
    start: int = 0
    end: int = 0
    bursts: tuple[float, ...] = ()

    def speeds(self, days: Integers) -> Floats:
        years = (np.maximum(days, self.start) - self.end) / DAYS_A_YEAR
        fading = -_TREND_FADES_IN_YEARS * np.expm1(-np.maximum(years, 0) / _TREND_FADES_IN_YEARS)
        speeds: Floats = np.exp(self.trend * (np.minimum(years, 0) + fading))
        speeds *= np.array(self.season)[_months(days) % MONTHS]
        if self.bursts:
            fortnights = (self.end - days) // _FORTNIGHT
            speeds *= np.take([1, *self.bursts, 1], fortnights + 1, mode="clip")
        return speeds

    def weeks_between(self, earlier: Integers, later: Integers) -> Floats:
        """From the end of one day to the end of another."""
        origin = earlier.min(initial=later.max(initial=0))
        passed = np.cumsum(self.speeds(np.arange(origin, later.max(initial=0) + 1))) / DAYS_A_WEEK
        weeks: Floats = passed[later - origin] - passed[earlier - origin]
        return weeks

    def weeks_after(self, today: int, weeks: Floats) -> Floats:
        """The trading time that passes in so many weeks of the calendar."""
        days = np.arange(int(DAYS_A_WEEK * weeks.max()) + 2)
        passed = np.append(0, np.cumsum(self.speeds(today + days[1:]))) / DAYS_A_WEEK
        return np.asarray(np.interp(DAYS_A_WEEK * weeks, days, passed))

    def burst_on(self, day: int) -> float:
        """The factor of the log's last fortnight, if `day` is so near that it may still hold."""
        return self.bursts[0] if self.bursts and 0 <= day - self.end < _FORTNIGHT else 1.0

    @property
    def without_one_offs(self) -> "TradingClock":
        """With the usual speed in each month that has come only once, and may not be so again."""
        days = np.bincount(_months(np.arange(self.start, self.end + 1)) % MONTHS, minlength=MONTHS)
        season = np.where(days < _DAYS_OF_A_MONTH_SEEN_TWICE, np.median(self.season), self.season)
        return replace(self, season=tuple(season.tolist()))


CALENDAR = TradingClock()


class Gaps(NamedTuple):
    """An entry for each repeat purchase, by customer and then by day, with the day before it."""

    customers: Integers
    starts: Integers
    ends: Integers

    def until(self, day: int) -> "Gaps":
        return Gaps(*(each[self.ends <= day] for each in self))

    def log_density(self, clock: TradingClock, stages: int) -> Floats:
        """The part of each one's log-likelihood that no parameter of a customer touches."""
        speeds = DAYS_A_WEEK * clock.weeks_between(self.ends - 1, self.ends)
        lengths = clock.weeks_between(self.starts, self.ends)
        found: Floats = np.log(speeds) + (stages - 1) * np.log(lengths) - special.gammaln(stages)
        return found


def _months(days: Integers) -> Integers:
    return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)


def fit_clock(gaps: Gaps, start: int, end: int, *, seasonal: bool, trending: bool) -> TradingClock:
    """Given a customer's first and last purchase, those between fall in proportion to the speed.

    Each sweep shares them out so, and moves the clock to where they were counted. A month's index
    is drawn towards 1 by as much as chance, or its differences from year to year, could explain.
    Bursts are sought only without a season, since they would take its peaks out of the forecast.
    """
    firsts = np.flatnonzero(np.diff(gaps.customers, prepend=-1))
    lasts = np.append(firsts[1:], len(gaps.ends))[: len(firsts)] - 1
    between = np.delete(gaps.ends, lasts)
    if len(between) < MONTHS:
        return CALENDAR
    some = lasts > firsts
    origin = gaps.starts.min()
    opens, closes = gaps.starts[firsts[some]] + 1 - origin, gaps.ends[lasts[some]] - origin
    inner, days = (lasts - firsts)[some], np.arange(origin, end + 1)
    counts = np.bincount(between - origin, minlength=len(days)).astype(np.float64)
    months, years = _months(days) - _months(days[:1]), np.maximum(days, start) / DAYS_A_YEAR
    calendar, season, trend = _months(days) % MONTHS, np.ones(MONTHS), 0.0
    fortnights = (end - days) // _FORTNIGHT
    bursts = np.ones(fortnights[0] + 1)

    def expected() -> Floats:
        speeds = bursts[fortnights] * season[calendar] * np.exp(trend * (years - years[-1]))
        passed = np.append(0, np.cumsum(speeds))
        rates = inner / (passed[closes] - passed[opens])
        changes = sums_by(opens, rates, len(days)) - sums_by(closes, rates, len(days))
        return np.asarray(speeds * np.maximum(np.cumsum(changes), 0))

    for _ in range(_SWEEPS):
        if seasonal:
            # One purchase more on both sides keeps a month without any above 0.
            came, due = (sums_by(calendar, each, MONTHS) for each in (counts, expected()))
            season *= (came + 1) / (due + season)
        else:
            came, due = sums_by(fortnights, counts), sums_by(fortnights, expected()) / bursts + 1
            stands_out = came > np.maximum(_BURST * due, due + _CLEAR_BURST * np.sqrt(due))
            stands_out &= came[stands_out].sum() <= _MOST_IN_BURSTS * came.sum()
            bursts = np.where(stands_out, came / due, 1)
            if not (trending or stands_out.any()):
                return CALENDAR
        if trending:
            # Newton's step, with the information of an even spread, and a prior of N(0, 1).
            spread = inner @ ((closes - opens) / DAYS_A_YEAR) ** 2 / 12
            trend += ((counts - expected()) @ (years - years[-1]) - trend) / (spread + 1)
    if seasonal:
        season = _shrunk(season, sums_by(months, counts), sums_by(months, expected()), calendar[0])
    found = tuple((bursts / bursts[fortnights].mean()).tolist()) if bursts.max() > 1 else ()
    return TradingClock(tuple((season / season.mean()).tolist()), float(trend), start, end, found)


def _shrunk(season: Floats, counted: Floats, expected: Floats, first_month: int) -> Floats:
    """`counted` and `expected` are by month of the log."""
    seen = expected > 1
    spare = int(seen.sum()) - MONTHS
    misfit = ((counted - expected)[seen] ** 2 / expected[seen]).sum()
    dispersion = max(misfit / spare, 1) if spare > 1 else 1
    calendar = (first_month + np.arange(len(counted))) % MONTHS
    noise = dispersion / (sums_by(calendar, expected / season[calendar], MONTHS) + 1)
    index = season / np.average(season, weights=1 / noise)
    signal = max(float(np.average((index - 1) ** 2 - noise, weights=1 / noise)), 0)
    shrunk: Floats = 1 + (index - 1) * signal / (signal + noise)
    return shrunk


def fit_stages(gaps: Gaps, clock: TradingClock) -> int:
    """The k of Erlang gaps. Given their sum, a customer's gaps are Dirichlet(k, …, k) shares."""
    lengths = clock.weeks_between(gaps.starts, gaps.ends)
    log_shares = np.log(lengths / sums_by(gaps.customers, lengths)[gaps.customers]).sum()
    customers = np.bincount(np.bincount(gaps.customers), minlength=1)[1:]
    repeats, k = np.arange(1, len(customers) + 1), np.arange(1, _MOST_STAGES + 1)[:, None]
    constants = (special.gammaln(k * repeats) - repeats * special.gammaln(k)) @ customers
    return 1 + int(np.argmax(constants + (k[:, 0] - 1) * log_shares))
