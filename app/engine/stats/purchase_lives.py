"""The general model of a buyer's life, of which MBG/NBD is the simplest case. Time is in weeks.

While alive, a customer passes stages at a rate λ ~ Gamma(r, alpha), and buys at every k-th: so
gaps are Erlang, and more even for a higher k (Platzer and Reutterer). They drop out after a
purchase with a chance p ~ Beta(a, b), as in MBG/NBD. They also drift away at any time, as in
Pareto/NBD, at a rate that is Gamma with the mean mu and the squared coefficient of variation v.

alpha, b and mu have an entry for each customer, since attributes move them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.purchase_process import Integrand, mean_purchases, rule_for

# Gauss's rule for the moment at which a silent customer drifted away.
_NODES, _MASSES = np.polynomial.legendre.leggauss(5)
_NODES, _MASSES = (_NODES + 1) / 2, _MASSES / 2  # From (−1, 1) to (0, 1).
# Customers whose b + n is within about a fifth share one rule for p, scaled to their own mean.
_SHAPE_STEP = 0.2
_QUADRATURE_ERROR = 3e-4
_TINY = 1e-300


class Pasts(NamedTuple):
    """x, and the trading weeks from each customer's first purchase to the last and to today."""

    repeats: Integers
    last: Floats
    age: Floats

    def take(self, rows: Integers | slice) -> "Pasts":
        return Pasts(self.repeats[rows], self.last[rows], self.age[rows])


class _Wait(NamedTuple):
    """The chance of no purchase for some time, and the stages passed in that case, on average."""

    chance: Floats
    stages: Floats
    by_shape: Floats


@dataclass(frozen=True)
class Lives:
    """Customers with their pasts and their parameters. `mu` is None if nobody drifts away."""

    pasts: Pasts
    stages: int
    r: float
    alpha: Floats
    a: float
    b: Floats
    mu: Floats | None
    v: float

    @property
    def _shape(self) -> Floats:
        return self.r + self.stages * self.pasts.repeats.astype(np.float64)

    def _wait(self, weeks: Floats) -> _Wait:
        """From the last purchase. The stages passed are negative binomial, and must be below k.

        `by_shape` is the derivative of the chance's log in the shape of λ.
        """
        shape, scaled_time = self._shape, weeks / (self.alpha + self.pasts.last)
        growth = np.log1p(scaled_time)
        if self.stages == 1:
            return _Wait(np.exp(-shape * growth), np.zeros(1), -growth)
        share, term, total = (
            scaled_time / (1 + scaled_time),
            np.ones_like(scaled_time),
            np.ones_like(scaled_time),
        )
        passed, slope, harmonic = (
            np.zeros_like(scaled_time),
            np.zeros_like(scaled_time),
            np.zeros_like(shape),
        )
        for stage in range(1, self.stages):
            term *= share * ((shape + stage - 1) / stage)
            harmonic += 1 / (shape + stage - 1)
            total += term
            passed += stage * term
            slope += harmonic * term
        return _Wait(np.exp(-shape * growth) * total, passed / total, slope / total - growth)

    def _stays(self, since: Floats, weeks: Floats) -> Floats:
        """The chance of not drifting away within `weeks`, for one still there at `since`."""
        if self.mu is None:
            return np.ones(1)
        return np.exp(-np.log1p(weeks / (since + 1 / (self.v * self.mu))) / self.v)

    def _silences(self) -> tuple[Floats, Floats, _Wait, Floats]:
        """The ways in which the silence since the last purchase can have come about.

        These are the chance of having dropped out at once, and then, in a row for each moment of
        drifting away and a last row for being alive: the weeks waited, the wait, and the chance.
        """
        repeats, last, age = self.pasts
        at_once, silence = self.a / (self.a + self.b + repeats), (age - last)[None]
        if self.mu is None:
            wait = self._wait(silence)
            return at_once, silence, wait, (1 - at_once) * wait.chance
        # The nodes crowd where the integrand is, since it falls like a power of 1 + weeks / scale.
        scale, hazard = self.alpha + last, self.mu / (1 + self.v * self.mu * last)
        power = (self._shape / self.stages + hazard * scale) / 3
        covered = -np.expm1(-power * np.log1p(silence / scale))
        left = 1 - _NODES[:, None] * covered
        stretch = np.exp(-np.log(left) / power)
        moments = scale * (stretch - 1)
        widths = _MASSES[:, None] * stretch / left * (covered * scale / power)
        weeks = np.vstack([moments, silence])
        wait = self._wait(weeks)
        chances = (1 - at_once) * wait.chance * self._stays(last, weeks)
        chances[:-1] *= widths * hazard / (1 + self.v * hazard * moments)
        return at_once, weeks, wait, chances

    def alive(self) -> Floats:
        at_once, _, _, chances = self._silences()
        alive: Floats = chances[-1] / (at_once + chances.sum(axis=0))
        return alive

    def log_likelihood(self) -> tuple[Floats, Floats]:
        """Each customer's, but for `Gaps.log_density`, and its slopes in the parameters' logs.

        The slopes have a row for each of r, alpha, a, b, mu and v.
        """
        (x, last, _), r, alpha, a, b = self.pasts, self.r, self.alpha, self.a, self.b
        shape, scale = self._shape, alpha + last
        at_once, weeks, wait, chances = self._silences()
        silent = at_once + chances.sum(axis=0)
        shares, gone = chances / silent, at_once / silent
        counts = r + self.stages * np.arange(x.max(initial=0) + 1)
        ageing = np.log1p(last / alpha)
        value = (special.gammaln(counts) - special.gammaln(r))[x] - shape * ageing
        value += np.log(silent) - self.stages * x * np.log(alpha)
        slopes = np.zeros((6, len(x)))
        slopes[0] = (special.digamma(counts) - special.digamma(r))[x] - ageing
        slopes[0] = r * (slopes[0] + (shares * wait.by_shape).sum(axis=0))
        waited = (shares * (shape * weeks - wait.stages * scale) / (scale + weeks)).sum(axis=0)
        slopes[1] = r + alpha * (waited - shape) / scale
        slopes[2] = gone - at_once
        slopes[3] = b * ((1 - gone) / (b + x) - at_once / a)
        # Those who came back outlasted x chances to drop out: B(a, b + x) / B(a, b).
        back = np.flatnonzero(x)
        shapes = b[back] + np.array([x[back], a + x[back], np.full(len(back), a), 0 * back])
        logs, digammas = special.gammaln(shapes), special.digamma(shapes)
        value[back] += logs[0] - logs[1] + logs[2] - logs[3]
        slopes[2, back] += a * (digammas[2] - digammas[1])
        slopes[3, back] += b[back] * (digammas[0] - digammas[1] + digammas[2] - digammas[3])
        if self.mu is not None:
            # Survival to the age t is (1 + e)^(−1/v), with e = v·mu·t.
            exposure = self.v * self.mu * np.vstack([last, last + weeks])
            logs, parts = np.log1p(exposure), exposure / (1 + exposure)
            shares = np.vstack([gone, shares])
            part, drifted = (shares * parts).sum(axis=0), (shares * parts)[1:-1].sum(axis=0)
            value -= logs[0] / self.v
            slopes[4] = shares[1:-1].sum(axis=0) - drifted - part / self.v
            slopes[5] = ((shares * logs).sum(axis=0) - part) / self.v - drifted
        return value, slopes

    def weekly_rate(self) -> Floats:
        """That of a customer who is alive. So too in the methods below."""
        _, last, age = self.pasts
        rate: Floats = (self._shape + self._wait(age - last).stages) / (self.alpha + age)
        return rate / self.stages

    def chance_to_buy(self, times: Floats) -> Floats:
        """By each of the rising `times`, in a row for each. So too below."""
        silence = self.pasts.age - self.pasts.last
        now, then = self._wait(silence).chance, self._wait(silence + times[:, None]).chance
        return self._while_staying(times, 1 - then / np.maximum(now, _TINY))

    def purchases(self, times: Floats) -> Floats:
        """Exact for k = 1, and close otherwise.

        Dropout then takes the same share of the purchases after the next as it does of a Poisson
        buyer's.
        """
        _, last, age = self.pasts
        now = self._wait(age - last)
        shape, scaled_time = (
            self._shape + now.stages,
            times[:, None] / (self.alpha + age) / self.stages,
        )
        expected = self._over_dropout(mean_purchases, shape, scaled_time)
        if self.stages > 1:
            first, later = self._without_dropout(
                times, now, now.stages + self.stages * shape * scaled_time
            )
            poisson_first = -np.expm1(-shape * np.log1p(scaled_time))
            kept = (expected - poisson_first) / np.maximum(
                shape * scaled_time - poisson_first, _TINY
            )
            expected = first + later * kept.clip(0, 1)
        return self._while_staying(times, expected)

    def pairs_of_purchases(self, times: Floats) -> Floats:
        """E[N(N − 1)], for the variance. It is that of a Poisson buyer, so too high for k > 1."""
        scale = self.alpha + self.pasts.age
        shape = self.weekly_rate() * scale * self.stages
        pairs = self._over_dropout(_pairs, shape, times[:, None] / scale / self.stages)
        return self._while_staying(times, pairs)

    def _without_dropout(self, times: Floats, now: _Wait, passed: Floats) -> tuple[Floats, Floats]:
        """The chance of the next purchase, and the number of later ones, of `passed` stages in all.

        The stages since the last purchase are negative binomial, and those of them before today
        binomial. That settles the next two purchases. From then on, (k − 1) / 2 stages are taken to
        be left over after the last.
        """
        k, shape, silence = self.stages, self._shape, self.pasts.age - self.pasts.last
        weeks = silence + times[:, None]
        scaled_time, before = weeks / (self.alpha + self.pasts.last), silence / weeks
        share, chance = scaled_time / (1 + scaled_time), np.exp(-shape * np.log1p(scaled_time))
        chance /= np.maximum(now.chance, _TINY)
        # The chances that under k of them, and that just k − 1, were passed before today.
        under_k, just_under = np.ones_like(scaled_time), before ** (k - 1)
        bought, passed = [np.ones_like(scaled_time)], passed.copy()
        for stage in range(2 * k):
            if stage == k:
                bought.append(bought[0].copy())
            if stage >= k:
                under_k -= before * just_under
                just_under *= (1 - before) * (stage / (stage - k + 1))
            bought[-1] -= (exactly := chance * under_k)
            passed -= stage * exactly
            chance *= share * ((shape + stage) / (stage + 1))
        once, twice = (each.clip(0, 1) for each in bought)
        return once, np.maximum((passed - twice * (k - 1) / 2) / k - twice, twice)

    def _while_staying(self, times: Floats, so_far: Floats) -> Floats:
        """What each step of time adds counts only if the customer is still there at its middle."""
        if self.mu is None:
            return so_far
        middles = times - np.diff(times, prepend=0) / 2
        stays = self._stays(self.pasts.age, middles[:, None])
        return np.cumsum(np.diff(so_far, axis=0, prepend=0) * stays, axis=0)

    def _over_dropout(self, integrand: Integrand, shape: Floats, scaled_time: Floats) -> Floats:
        """The mean over p ~ Beta(a, b + x + 1), by Gauss's rule."""
        own, means = self.b + self.pasts.repeats + 1, np.zeros(scaled_time.shape)
        for b, rows in _alike(own):
            most = rows[np.argmax(shape[rows] * scaled_time[-1, rows])]
            nodes, masses = rule_for(
                integrand, self.a, b, shape[most], scaled_time[-1, most], _QUADRATURE_ERROR
            )
            to_own_mean, shapes, reaches = (
                (self.a + b) / (self.a + own[rows]),
                shape[rows],
                scaled_time[:, rows],
            )
            means[:, rows] = sum(
                mass * integrand(node * to_own_mean, shapes, reaches)
                for node, mass in zip(nodes, masses, strict=True)
            )
        return means


def _alike(shapes: Floats) -> Iterator[tuple[float, Integers]]:
    steps = np.round(np.log(shapes) / _SHAPE_STEP).astype(np.int16)
    order = np.argsort(steps, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(steps[order])) + 1):
        yield float(np.exp(_SHAPE_STEP * steps[rows[0]])), rows


def _pairs(p: Floats, shape: Floats | float, scaled_time: Floats) -> Floats:
    """As `purchase_process` has it, with the incomplete beta function in closed form."""
    exposure = np.maximum(p, 1e-9) * scaled_time
    twice = -np.expm1(np.log1p(shape * exposure / (1 + exposure)) - shape * np.log1p(exposure))
    pairs: Floats = (
        2 * np.maximum(1 - p, 1e-9) * np.maximum(twice, _TINY) / np.maximum(p, 1e-9) ** 2
    )
    return pairs
