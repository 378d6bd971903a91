"""BG/NBD (Fader, Hardie and Lee) and MBG/NBD (Batislam, Denizel and Filiztekin).

While alive, a customer buys at a Poisson rate λ ~ Gamma(r, alpha) a week, and drops out after a
purchase with a chance p ~ Beta(a, b). In MBG/NBD that can happen after the first purchase too. With
x repeat purchases, a customer has thus had n = x + 1 chances to drop out there, and x in BG/NBD.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special

from app.engine.stats.arrays import Floats, Integers, sums_by
from app.engine.stats.bounded import Likelihood
from app.engine.stats.threads import heartbeat, in_parallel

Variant: TypeAlias = Literal["bg", "mbg"]
# Of the chance p, the shape of λ, and the weeks ahead over the rate parameter of λ.
Integrand: TypeAlias = Callable[[Floats, Floats | float, Floats], Floats]

DAYS_A_WEEK = 7
# At this r or a + b, customers are alike for every purpose.
LARGEST_SHAPE = 1e4
SMALLEST_DROPOUT = 1e-9
# The coordinates are log(value + offset): linear near the boundary at 0, and a log far from it.
_OFFSETS = np.array([0.0, 0.1, 0.01, 0.05])
_NODES = (8, 16, 32, 64, 128, 256, 512, 1024)
_QUADRATURE_ERROR = 1e-6
# The likelihood works on so many histories at a time, which fit a core's cache.
_CHUNK = 16_384


class PurchaseHistories(NamedTuple):
    """x, and the days from each customer's first purchase to the last and to today."""

    repeats: Integers
    last: Integers
    age: Integers

    def take(self, rows: Integers | slice) -> "PurchaseHistories":
        return PurchaseHistories(*(each[rows] for each in self))


@dataclass(frozen=True)
class PurchaseProcess:
    variant: Variant
    r: float
    alpha: float
    a: float
    b: float

    def alive(self, histories: PurchaseHistories) -> Floats:
        repeats, last, age = histories
        silence = np.log1p((age - last) / (DAYS_A_WEEK * self.alpha + last))
        return special.expit(-self.log_odds_of_gone(repeats, silence))

    def log_odds_of_gone(self, repeats: Integers, silence: Floats) -> Floats:
        """a / (b + n − 1) · ((alpha + T) / (alpha + t_x))^(r + x), whose base is exp(`silence`)."""
        chances = self.chances_to_drop_out(np.arange(repeats.max(initial=0) + 1))
        at_once = np.log(self.a / (self.b + np.maximum(chances - 1, 0)))
        log_odds: Floats = np.where(chances > 0, at_once, -np.inf)[repeats]
        log_odds += (self.r + repeats) * silence
        return log_odds

    def chances_to_drop_out(self, repeats: Integers) -> Integers:
        return repeats + 1 if self.variant == "mbg" else repeats

    def weekly_rate(self, histories: PurchaseHistories) -> Floats:
        """That of a customer who is alive. So too in the methods below."""
        return (self.r + histories.repeats) / (self.alpha + histories.age / DAYS_A_WEEK)

    def chance_to_buy(self, histories: PurchaseHistories, weeks: float) -> Floats:
        scaled_time = weeks / (self.alpha + histories.age / DAYS_A_WEEK)
        log_of_none: Floats = -(self.r + histories.repeats) * np.log1p(scaled_time)
        return -np.expm1(log_of_none)

    def purchases(self, histories: PurchaseHistories, weeks: Floats, weights: Floats) -> Floats:
        """Σ weights·E[N(weeks)], where N(t) counts the purchases of the next t weeks.

        `weights` has a row for each of `weeks`, and may have columns, as the answer then has.
        """
        return self._average(mean_purchases, histories, weeks, weights)

    def pairs_of_purchases(self, histories: PurchaseHistories, weeks: float) -> Floats:
        """E[N(N − 1)], for the variance."""
        return self._average(_pairs, histories, np.array([weeks]), np.ones(1))

    def _average(
        self, integrand: Integrand, histories: PurchaseHistories, weeks: Floats, weights: Floats
    ) -> Floats:
        """The mean over p ~ Beta(a, b + n), by Gauss's rule, once for each distinct x and T.

        The published closed form divides by a − 1, and its hypergeometric function overflows for
        frequent buyers. This is a sum of positive terms, whatever the parameters.
        """
        span = int(histories.age.max()) + 1
        keys, places = np.unique(histories.repeats * span + histories.age, return_inverse=True)
        repeats, ages = np.divmod(keys, span)
        counts, firsts = np.unique(repeats, return_index=True)
        parts = []
        for count, chances, days in zip(
            counts, self.chances_to_drop_out(counts), np.split(ages, firsts[1:]), strict=True
        ):
            heartbeat()
            shape, scaled_time = self.r + count, weeks / (self.alpha + days[:, None] / DAYS_A_WEEK)
            nodes, masses = rule_for(integrand, self.a, self.b + chances, shape, scaled_time.max())
            parts.append(integrand(nodes, shape, scaled_time[..., None]) @ masses @ weights)
        return np.concatenate(parts)[places]


def mean_purchases(p: Floats, shape: Floats | float, scaled_time: Floats) -> Floats:
    """(1 − exp(−λpt)) / p, averaged over λ."""
    return -np.expm1(-shape * np.log1p(p * scaled_time)) / p


def _pairs(p: Floats, shape: Floats | float, scaled_time: Floats) -> Floats:
    """2(1 − p)/p² · (1 − exp(−λpt)·(1 + λpt)), averaged over λ."""
    pairs: Floats = (
        2 * (1 - p) / p**2 * special.betainc(2, shape, p * scaled_time / (1 + p * scaled_time))
    )
    return pairs


def rule_for(
    integrand: Integrand,
    a: float,
    b: float,
    shape: float,
    scaled_time: Floats,
    error: float = _QUADRATURE_ERROR,
) -> tuple[Floats, Floats]:
    """The first rule that a finer one confirms, at the longest time, which bends most."""

    def mean(size: int) -> float:
        nodes, masses = _beta_rule(a, b, size)
        return float(integrand(nodes, shape, scaled_time) @ masses)

    sizes = _NODES[:-1] if error <= _QUADRATURE_ERROR else (2, 3, 5, *_NODES[:-1])
    settled = (n for n in sizes if abs(mean(n) / mean(2 * n) - 1) < error)
    return _beta_rule(a, b, next(settled, _NODES[-1]))


@lru_cache(maxsize=4096)
def _beta_rule(a: float, b: float, size: int) -> tuple[Floats, Floats]:
    """Gauss's nodes and masses for Beta(a, b), as eigenvalues (Golub and Welsch).

    The Jacobi matrix comes from the distribution's canonical moments, which lie between 0 and 1.
    SciPy's own rule overflows at large shapes.
    """
    j = np.arange(size)
    odd, even = (a + j) / (a + b + 2 * j), (j + 1) / (a + b + 2 * j + 1)
    up, down = odd * np.append(1, 1 - even[:-1]), even * (b + j) / (a + b + 2 * j)
    nodes, vectors = linalg.eigh_tridiagonal(up + np.append(0, down[:-1]), np.sqrt(up * down)[:-1])
    return np.maximum(nodes, 1e-30), vectors[0] ** 2  # Rounding may take a node to 0.


class PurchaseLikelihood(Likelihood):
    """Its coordinates: the mean rate r/alpha, 1/r, the mean of p, and 1/(1 + a + b)."""

    bounds = np.log(
        _OFFSETS[:, None]
        + [
            [1e-6, 1e3],
            [1 / LARGEST_SHAPE, 1e3],
            [SMALLEST_DROPOUT, 1 - 1e-6],
            [1 / (1 + LARGEST_SHAPE), 1 - 1 / LARGEST_SHAPE],
        ]
    )

    def __init__(self, variant: Variant, histories: PurchaseHistories) -> None:
        self._variant, self._histories = variant, histories
        self.customers = len(histories.age)
        # Customers with the same history count once, with a weight.
        span = int(histories.age.max()) + 1
        keys = (histories.repeats * span + histories.last) * span + histories.age
        keys, counts = np.unique(keys, return_counts=True)
        self._repeats, self._weights = keys // span**2, counts.astype(np.float64)
        self._last, self._age = keys // span % span / DAYS_A_WEEK, keys % span / DAYS_A_WEEK
        self._with_repeats = sums_by(self._repeats, self._weights)

    @property
    def starts(self) -> list[Floats]:
        """Silence can mean dropping out or slow buying, and either may be a local maximum."""
        weeks = max(float(self._weights @ self._age), 1.0)
        rate = max(float(self._weights @ self._repeats), 1.0) / weeks
        guesses = [[rate, 1, 0.02, 0.1], [2 * rate, 1, 0.3, 0.2], [2 * rate, 0.5, 0.3, 0.8]]
        return list(np.log(guesses + _OFFSETS))

    def take(self, customers: Integers) -> Self:
        return type(self)(self._variant, self._histories.take(customers))

    def parameters(self, point: NDArray[Any]) -> NDArray[Any]:
        rate, diversity, dropout, polarity = np.exp(point) - _OFFSETS
        r, size = 1 / diversity, 1 / polarity - 1
        return np.array([r, r / rate, dropout * size, (1 - dropout) * size])

    def at(self, parameters: Floats) -> tuple[float, Floats]:
        """L = Π(r + j)·alpha^r / (alpha + T)^(r + x) · Π(b + j)/(a + b + j) · (1 + odds of gone).

        The products run over j < x and j < n. Unlike ratios of Γ, they lose nothing at any size.
        """
        r, alpha, a, b = parameters
        process = PurchaseProcess(self._variant, *parameters)
        j = np.arange(len(self._with_repeats))
        more_repeats = self.customers - np.cumsum(self._with_repeats)
        more_chances = more_repeats + self._with_repeats * (self._variant == "mbg")
        sums = np.array(
            [
                more_repeats @ np.log(r + j) - more_chances @ np.log1p(a / (b + j)),
                more_repeats @ (1 / (r + j)),
                self.customers * r / alpha,
                -more_chances @ (1 / (a + b + j)),
                more_chances @ (a / (b + j) / (a + b + j)),
            ]
        )
        chunks = [slice(start, start + _CHUNK) for start in range(0, len(self._weights), _CHUNK)]
        sums += sum(in_parallel(partial(self._sums_over_time, process), chunks))
        return float(sums[0]), sums[1:]

    def _sums_over_time(self, process: PurchaseProcess, rows: slice) -> Floats:
        """The part of the value and the gradient that depends on t_x and T."""
        r, alpha, a, b = process.r, process.alpha, process.a, process.b
        weights, repeats = self._weights[rows], self._repeats[rows]
        until_last, until_now = alpha + self._last[rows], alpha + self._age[rows]
        silence, ageing = np.log(until_now / until_last), np.log(until_now / alpha)
        log_odds, shape = process.log_odds_of_gone(repeats, silence), r + repeats
        lesser_odds = np.exp(-np.abs(log_odds))
        gone = weights * np.where(log_odds > 0, 1, lesser_odds) / (1 + lesser_odds)
        log_either = np.maximum(log_odds, 0) + np.log1p(lesser_odds)
        earlier_chances = np.maximum(process.chances_to_drop_out(repeats) - 1, 0)
        return np.array(
            [
                weights @ (log_either - shape * ageing - repeats * np.log(alpha)),
                gone @ silence - weights @ ageing,
                -shape @ ((weights - gone) / until_now + gone / until_last),
                gone.sum() / a,
                -gone @ (1 / (b + earlier_chances)),
            ]
        )
