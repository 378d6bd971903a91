"""A level that moves with the calendar, from its noisy estimate on each day."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from app.engine.stats.arrays import Floats, Integers, Mask, sums_by

# The χ² that a shape must gain. Chance gives the best of all shapes that once in 200 files.
_LEAST_GAIN = 15.0
# A straight line is one shape and not the best of many, so it needs this much less.
_CREDIT_FOR_A_LINE = 6.0
# Enough for a season beside a fall, a rise and a jump.
_MOST_SHAPES = 4
# A change needs so many periods on either side, or one odd week would set today's level.
_FEWEST_PERIODS = 4
# Some months are a season only if they came round twice, and so lie more than this far apart.
_SEEN_TWICE_DAYS = 300
_YEAR_DAYS = 365.25
# The rewind forecasts the newer half of the periods, in so many steps.
_REWINDS = 5


class DailyLevels(NamedTuple):
    """For each day, oldest first: an estimate, its precision, and the period that it is in."""

    days: Floats
    values: Floats
    precisions: Floats
    periods: Integers

    def take(self, kept: Mask) -> "DailyLevels":
        return DailyLevels(
            self.days[kept], self.values[kept], self.precisions[kept], self.periods[kept]
        )

    def by_period(self, values: Floats) -> Floats:
        """The mean of each row of daily values in each period."""
        starts = np.flatnonzero(np.diff(self.periods, prepend=-1))
        sums: Floats = np.add.reduceat(values * self.precisions, starts, axis=-1)
        return sums / np.add.reduceat(self.precisions, starts)


@dataclass(frozen=True)
class _Shapes:
    """A constant, a line, slopes since or until a knot, jumps at one, and then the seasons."""

    newest: float
    knots: Floats

    @property
    def first_season(self) -> int:
        return 2 + 3 * len(self.knots)

    def at(self, days: Floats) -> Floats:
        """A row for each shape. Only seasons go on past the newest day."""
        ages, knots = np.maximum(self.newest - days, 0), self.newest - self.knots[:, None]
        months = days.astype("datetime64[D]").astype("datetime64[M]").astype(int)
        starts = np.arange(12)[:, None]
        return np.vstack(
            [
                np.ones(len(days)),
                ages / _YEAR_DAYS,
                np.minimum(ages, knots) / _YEAR_DAYS,
                np.maximum(ages - knots, 0) / _YEAR_DAYS,
                ages > knots,
                *((months - starts) % 12 < length for length in range(1, 7)),
                np.cos(2 * np.pi * (days / _YEAR_DAYS - starts / 24)),
            ]
        )

    def can_show(self, days: Floats) -> Mask:
        """A season must have been seen to come, to go and to come again."""
        values = self.at(days)
        seen = [
            np.where(side, days, -np.inf).max(axis=1) - np.where(side, days, np.inf).min(axis=1)
            for side in (values > 0, values <= 0)
        ]
        twice: Mask = np.minimum(*seen) > _SEEN_TWICE_DAYS
        twice[: self.first_season] = True
        return twice


@dataclass(frozen=True)
class Trend:
    """The constant and the `chosen` shapes that the levels call for."""

    shapes: _Shapes
    chosen: Integers
    coefficients: Floats
    covariance: Floats

    @property
    def moves(self) -> bool:
        return bool((self.chosen[1:] < self.shapes.first_season).any())

    @property
    def has_season(self) -> bool:
        return bool(self.chosen.max() >= self.shapes.first_season)

    def at(self, days: Floats) -> Floats:
        return self.coefficients @ self.shapes.at(days)[self.chosen]

    def season_at(self, days: Floats) -> Floats:
        seasonal = self.coefficients * (self.chosen >= self.shapes.first_season)
        return seasonal @ self.shapes.at(days)[self.chosen]

    def error_of_mean(self, days: Floats) -> float:
        mean = self.shapes.at(days)[self.chosen].mean(axis=1)
        return float(np.sqrt(mean @ self.covariance @ mean))


class RewoundLevels(NamedTuple):
    """For each step: its middle day, the level foreseen and the level that came.

    `missed` is the root mean square of the misses, less the luck of the leads that came.
    `z` says how far beyond chance they were.
    """

    days: Floats
    foreseen: Floats
    came: Floats
    missed: float
    z: float


def find_trend(levels: DailyLevels) -> Trend:
    """Adds shapes one by one while they explain more than the periods' own scatter would."""
    starts = levels.days[np.diff(levels.periods, prepend=-1) > 0]
    shapes = _Shapes(levels.days[-1], starts[_FEWEST_PERIODS : 1 - _FEWEST_PERIODS] - 0.5)
    roots = np.sqrt(sums_by(levels.periods, levels.precisions))
    offered, seen = (levels.by_period(x) * roots for x in (shapes.at(levels.days), levels.values))
    allowed, chosen = shapes.can_show(levels.days), [0]
    while True:
        basis, _ = np.linalg.qr(offered[chosen].T)
        new, left = (each - each @ basis @ basis.T for each in (offered, seen))
        sizes = (new**2).sum(axis=1)
        usable = allowed & (sizes > 1e-9 * (offered**2).sum(axis=1))
        gains = usable * (new @ left) ** 2 / np.where(usable, sizes, 1)
        spare = max(len(seen) - len(chosen) - 1, 1)
        # Periods differ by more than sampling explains when leads come in batches.
        gains /= np.maximum((left @ left - gains) / spare, 1)
        gains[1] += _CREDIT_FOR_A_LINE
        if gains.max() < _LEAST_GAIN or len(chosen) > _MOST_SHAPES:
            break
        chosen.append(int(gains.argmax()))
    inverse = np.linalg.pinv(offered[chosen] @ offered[chosen].T, hermitian=True)
    dispersion = max(float(left @ left) / (spare + 1), 1)
    return Trend(shapes, np.array(chosen), inverse @ offered[chosen] @ seen, inverse * dispersion)


def rewind(levels: DailyLevels, today: Trend) -> RewoundLevels:
    """Finds the trend as on earlier days, and holds its forecasts against what came next.

    They are given `today`'s season, since a miss for want of a second year would not recur.
    """
    levels = levels._replace(values=levels.values - today.season_at(levels.days))
    periods = levels.periods[-1] + 1
    cuts = np.unique(np.linspace(periods // 2, periods, _REWINDS + 1).astype(int))
    steps = []
    for start, end in pairwise(cuts):
        trend = find_trend(levels.take(levels.periods < start))
        days, values, precisions, _ = levels.take(
            (levels.periods >= start) & (levels.periods < end)
        )
        season = today.season_at(days)
        means = np.average(
            [days, trend.at(days) + season, values + season], axis=1, weights=precisions
        )
        steps.append([*means, 1 / precisions.sum(), trend.error_of_mean(days) ** 2])
    days, foreseen, came, by_chance, own = np.array(steps).T
    squares = (came - foreseen) ** 2
    excess = np.average(squares - by_chance, weights=1 / by_chance)
    z = (np.sum(squares / (by_chance + own)) - len(days)) / np.sqrt(2 * len(days))
    # So few misses may well understate their size, which Student's t allows for.
    missed = np.sqrt(max(excess, 0)) * special.stdtrit(len(days), 0.975) / special.ndtri(0.975)
    return RewoundLevels(days, foreseen, came, float(missed), float(z))
