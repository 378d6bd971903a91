"""Maximum likelihood for a few positive parameters, whose maximum may lie on a boundary.

The search runs in coordinates in which each limiting case, such as "nobody drops out", is the face
of a box and is reached with a slope that does not vanish. In the logs of the parameters it would
lie at infinity, at the end of a plateau.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.threads import heartbeat

# So many customers show which of several maxima is the highest, and how unsure it is.
_SAMPLE = 10_000
# The changes in the mean log-likelihood at which a search ends.
_EXACT = 1e-14
_ROUGH = 1e-9
_DIFFERENCE = 1e-5
_COMPLEX_STEP = 1e-30
# With less curvature, a coordinate's standard error would be wider than the whole box.
_FLAT = 1e-3
# A parameter whose standard error is so many times its size has no normal approximation.
_UNDETERMINED = 2.0
# As many as the other models have. The spread of a total is then known to about a sixth.
_DRAWS = 20


class Likelihood(ABC):
    """That of some `customers`. `bounds` and `starts` are in coordinates."""

    bounds: ClassVar[Floats]
    customers: int

    @property
    @abstractmethod
    def starts(self) -> Sequence[Floats]: ...

    @abstractmethod
    def parameters(self, point: NDArray[Any]) -> NDArray[Any]:
        """It must take complex coordinates too, by which it is differentiated."""

    @abstractmethod
    def at(self, parameters: Floats) -> tuple[float, Floats]:
        """The log-likelihood, and its gradient in the parameters."""

    @abstractmethod
    def take(self, customers: Integers) -> Self: ...

    def jacobian(self, point: Floats) -> Floats:
        steps = point + 1j * _COMPLEX_STEP * np.eye(len(point))
        return np.column_stack([self.parameters(each).imag / _COMPLEX_STEP for each in steps])

    def loss(self, point: Floats) -> tuple[float, Floats]:
        """Minus the mean log-likelihood, and its gradient in the coordinates."""
        heartbeat()
        value, gradient = self.at(self.parameters(point))
        return -value / self.customers, -gradient @ self.jacobian(point) / self.customers


@dataclass(frozen=True)
class BoundedFit:
    likelihood: Likelihood
    point: Floats
    log_likelihood: float

    @property
    def parameters(self) -> Floats:
        return self.likelihood.parameters(self.point)

    def standard_errors(self) -> Floats:
        """From the observed Hessian. NaN for a parameter that a boundary or a plateau decides."""
        likelihood, point = self.likelihood, self.point
        low, high = likelihood.bounds.T
        inside = np.flatnonzero((point - low > _DIFFERENCE) & (high - point > _DIFFERENCE))
        hessian = np.zeros((len(point), len(point)))
        for coordinate, step in zip(inside, _DIFFERENCE * np.eye(len(point))[inside], strict=True):
            change = likelihood.loss(point + step)[1] - likelihood.loss(point - step)[1]
            hessian[coordinate] = likelihood.customers * change / (2 * _DIFFERENCE)
        free = hessian.diagonal() > _FLAT
        curvature = (hessian + hessian.T)[np.ix_(free, free)] / 2
        if not (np.linalg.eigvalsh(curvature) > 0).all():
            return np.full(len(point), np.nan)
        jacobian = likelihood.jacobian(point)
        slopes = jacobian[:, free]
        errors = np.sqrt((slopes @ np.linalg.inv(curvature) * slopes).sum(axis=1))
        undetermined = jacobian[:, ~free].any(axis=1) | (errors > _UNDETERMINED * self.parameters)
        return np.where(undetermined, np.nan, errors)

    def plausible_parameters(self) -> list[Floats]:
        """Those of bootstrap samples, which unlike the Hessian can leave a boundary.

        A sample of m of the n customers strays √(n/m) times too far, and is drawn in by as much.
        """
        whole, rng = self.likelihood, np.random.default_rng(0)
        size = min(whole.customers, _SAMPLE)
        samples = (whole.take(rng.integers(whole.customers, size=size)) for _ in range(_DRAWS))
        strays = (_climb(each, self.point, _ROUGH).point - self.point for each in samples)
        shrinkage = np.sqrt(size / whole.customers)
        return [whole.parameters(self.point + shrinkage * stray) for stray in strays]


def fit_bounded(likelihood: Likelihood) -> BoundedFit:
    sample = likelihood
    if likelihood.customers > _SAMPLE:
        rng = np.random.default_rng(0)
        sample = likelihood.take(rng.integers(likelihood.customers, size=_SAMPLE))
    summits = [_climb(sample, start, _ROUGH) for start in likelihood.starts]
    highest = max(summits, key=lambda summit: summit.log_likelihood)
    return _climb(likelihood, highest.point, _EXACT)


def _climb(likelihood: Likelihood, start: Floats, tolerance: float) -> BoundedFit:
    found = optimize.minimize(
        likelihood.loss,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=likelihood.bounds.tolist(),
        options={"ftol": tolerance, "gtol": 1e-7, "maxls": 50},
    )
    return BoundedFit(likelihood, found.x, -float(found.fun) * likelihood.customers)
