"""Ridge penalties, one for each group of coefficients, and how such a fit does on unseen rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.engine.stats.arrays import Floats
from app.engine.stats.likelihood import Regression
from app.engine.stats.newton import Maximum

# How far leaving out one lead may move its own score.
_LONGEST_MOVE = 4.0


@dataclass(frozen=True)
class Prior:
    """The coefficients in `span` are normal around zero with precision `strength·shape`."""

    span: range
    shape: Floats
    strength: float

    @property
    def block(self) -> slice:
        return slice(self.span.start, self.span.stop)

    def degrees_of_freedom(self, covariance: Floats) -> float:
        """How many of the coefficients the data determine, as against the prior."""
        held = self.strength * float(np.vdot(covariance[self.block, self.block], self.shape))
        return max(len(self.span) - held, 0.0)


def penalty_of(priors: Sequence[Prior], width: int) -> Floats:
    penalty = np.zeros((width, width))
    for prior in priors:
        penalty[prior.block, prior.block] = prior.strength * prior.shape
    return penalty


def leave_one_out(
    regression: Regression, top: Maximum, lead_weights: Floats, further: Floats | float = 0.0
) -> Floats:
    """Each row's log-likelihood under the fit without that lead, by one Newton step away from it.

    Taking out a lead of weight `u` moves its score by `−u·slope·q / (1 − u·curvature·q)`, where
    `q = xᵀ·H⁻¹·x` (Rad and Maleki's approximate leave-one-out; exact for a linear fit). Terms
    that were fitted outside the design add `further` to `q`.
    """
    score = regression.design.times(top.coefficients)
    own = regression.design.by_row(lambda chunk: chunk.quadratic_form(top.inverse))
    leverage = (own + further) * lead_weights
    terms = regression.terms_at(score)
    move = terms.slope * leverage / np.maximum(1 - terms.curvature * leverage, 0.01)
    # One step overshoots for a lone extreme value, which would then decide every comparison.
    return regression.terms_at(score - move.clip(-_LONGEST_MOVE, _LONGEST_MOVE)).value
