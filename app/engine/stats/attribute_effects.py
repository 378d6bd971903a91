"""A likelihood in which attributes move some parameters, fitted under normal priors.

A point is the model's own coordinates, followed by the attributes' effects on each parameter that
they move. The search is BFGS. It starts from the sum of the customers' squared scores, which is
close to the Hessian (Berndt, Hall, Hall and Hausman), so that a few steps are enough.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from app.engine.stats.arrays import Floats, Integers, Mask
from app.engine.stats.threads import in_parallel

# Of the own coordinates, the attributes' sums and some rows: each customer's log-likelihood, its
# slopes in those coordinates, and its slopes in those sums.
Kernel: TypeAlias = Callable[[Floats, Floats, slice], tuple[Floats, Floats, Floats]]

# The customers at a time, whose arrays fit a core's cache.
_CHUNK = 6000
# The search ends when a full step would gain less, which is a quarter of a standard error away.
_SETTLED = 0.03
# With very many customers, so little for each is below any difference that could matter.
_SETTLED_FOR_EACH = 1e-5
_MOST_STEPS, _MOST_HALVINGS = 150, 12
_LONGEST_STEP = 1.5
# The sizes that an attribute's effects may have, as standard deviations on a log scale.
SCALES = (0.03, 0.06, 0.12, 0.25, 0.5, 1.0, 2.0)


class NotConverged(ArithmeticError):
    pass


class NormalPrior(NamedTuple):
    """Independent normals. A coordinate with no spread is held at its centre."""

    centre: Floats
    spread: Floats


@dataclass(frozen=True)
class AttributeRegression:
    """`design` has a row for each column of the attributes, and they move so many `parameters`."""

    kernel: Kernel
    design: Floats
    parameters: int

    @property
    def customers(self) -> int:
        return len(self.design.T)

    def each(self, point: Floats) -> Floats:
        """The customers' log-likelihoods."""
        return np.concatenate(in_parallel(lambda rows: self._at(point, rows)[0], self._chunks()))

    def total(self, point: Floats) -> tuple[float, Floats]:
        """The log-likelihood and its gradient."""

        def part(rows: slice) -> Floats:
            values, own, moved = self._at(point, rows)
            effects = moved @ self.design[:, rows].T
            return np.concatenate([[values.sum()], own.sum(axis=1), effects.ravel()])

        sums = np.sum(in_parallel(part, self._chunks()), axis=0)
        return float(sums[0]), sums[1:]

    def information(self, point: Floats) -> Floats:
        def part(rows: slice) -> Floats:
            _, own, moved = self._at(point, rows)
            scores = np.vstack([own, *(each * self.design[:, rows] for each in moved)])
            return scores @ scores.T

        information: Floats = np.sum(in_parallel(part, self._chunks()), axis=0)
        return information

    def _chunks(self) -> list[slice]:
        return [slice(start, start + _CHUNK) for start in range(0, self.customers, _CHUNK)]

    def _at(self, point: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
        own = len(point) - self.parameters * len(self.design)
        sums = point[own:].reshape(self.parameters, -1) @ self.design[:, rows]
        with np.errstate(all="ignore"):  # A step that is too long gives no number, and is halved.
            return self.kernel(point[:own], sums, rows)


class Summit(NamedTuple):
    """The most probable point. `information` is the likelihood's alone."""

    point: Floats
    prior: NormalPrior
    information: Floats
    log_likelihood: float

    @property
    def free(self) -> Mask:
        return self.prior.spread > 0

    @property
    def log_posterior(self) -> float:
        strays = (self.point - self.prior.centre)[self.free] / self.prior.spread[self.free]
        return self.log_likelihood - float(strays @ strays) / 2

    @property
    def covariance(self) -> Floats:
        return _covariance(self.information, self.prior.spread)


def _covariance(information: Floats, spread: Floats) -> Floats:
    """The inverse of information + 1 / spread², in a form that allows a spread of 0."""
    both = np.outer(spread, spread)
    covariance: Floats = both * np.linalg.inv(np.eye(len(spread)) + both * information)
    return covariance


def climb(
    regression: AttributeRegression,
    prior: NormalPrior,
    start: Floats,
    information: Floats | None = None,
) -> Summit:
    """Given the `information`, as from a sample of the customers, it takes no pass to find it."""
    free = prior.spread > 0
    precision = free / np.where(free, prior.spread, 1) ** 2
    settled = max(_SETTLED, _SETTLED_FOR_EACH * regression.customers)

    def posterior(at: Floats) -> tuple[float, Floats, float]:
        value, gradient = regression.total(at)
        pull = precision * (at - prior.centre)
        return value - pull @ (at - prior.centre) / 2, free * (gradient - pull), value

    def curvature() -> Floats:
        return regression.information(point) if information is None else information

    point = np.where(free, start, prior.centre)
    height, slope, value = posterior(point)
    if not np.isfinite(height + slope.sum()):
        raise NotConverged
    inverse = _covariance(curvature(), prior.spread)
    for _ in range(_MOST_STEPS):
        step = inverse @ slope
        if slope @ step / 2 < settled:
            return Summit(point, prior, curvature(), value)
        step /= max(np.abs(step).max() / _LONGEST_STEP, 1)
        for _ in range(_MOST_HALVINGS):
            higher, new_slope, value = posterior(point + step)
            if higher > height and np.isfinite(new_slope).all():
                break
            step /= 2
        else:
            raise NotConverged
        if (bend := (change := slope - new_slope) @ step) > 0:
            turn = np.eye(len(point)) - np.outer(step, change) / bend
            inverse = turn @ inverse @ turn.T + np.outer(step, step) / bend
        point, height, slope = point + step, higher, new_slope
    raise NotConverged


def supported_spread(wide: Summit, blocks: Sequence[tuple[Integers, float]]) -> Floats:
    """The prior's spread, with each block of effects at the scale that the data make likeliest.

    A block is its coordinates, and the log Bayes factor that it needs to have any effect at all.
    The likelihood is taken as normal about the `wide` fit, so no further pass is needed.
    """
    information, (centre, spread) = wide.information, wide.prior
    strays = wide.point - centre
    pull = information @ strays + wide.free * strays / np.where(wide.free, spread, 1) ** 2
    spread = spread.copy()

    def evidence(rows: Integers, scale: float) -> float:
        spread[rows] = scale
        matrix = np.eye(len(spread)) + np.outer(spread, spread) * information
        explained = spread * pull @ np.linalg.solve(matrix, spread * pull)
        return float(explained - np.linalg.slogdet(matrix)[1]) / 2

    # The second round judges each block beside the others as they were left by the first.
    for rows, needed in [*blocks, *blocks]:
        gains = [evidence(rows, 0) + needed, *(evidence(rows, scale) for scale in SCALES)]
        spread[rows] = (0, *SCALES)[int(np.argmax(gains))]
    return spread


def drawn_together(ratios: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Groups' ratios, drawn towards 1 by as much as their variances, the `noise`, could explain.

    With each comes its squared relative error. The true spread is DerSimonian and Laird's.
    """
    weights = 1 / noise
    excess = weights @ (ratios - np.average(ratios, weights=weights)) ** 2 - (len(ratios) - 1)
    spread = max(excess, 0) / (weights.sum() - weights @ weights / weights.sum())
    trust = spread / (spread + noise)
    factors = 1 + trust * (ratios - 1)
    return factors, trust * noise / factors**2
