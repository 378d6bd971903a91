"""What a treatment should add, going by what it added for held-out leads."""

import numpy as np
from scipy import special

from app.engine.stats.arrays import Floats, Integers, sums_by
from app.engine.stats.measures import Z95, Interval
from app.engine.stats.uplift import SHARED_LEARNING, HeldOutTest

# Predictions that vary by less than this are all alike, and have no slope.
_LEAST_VARIANCE = 1e-12


class UpliftRecord:
    """For each arm, the straight line from predicted to measured uplift on held-out leads.

    This is the best linear predictor of Chernozhukov and others. A list is picked from the highest
    predictions, where their errors pile up, so it is promised only what this line gives.
    """

    def __init__(self, test: HeldOutTest) -> None:
        held_out, arms = test.held_out, len(test.predicted)
        shares = held_out.weights / held_out.weights.sum()
        departures = np.array([test.within_folds(each) for each in test.predicted])
        variances = (departures**2 @ shares)[:, None]
        leverage = departures / variances.clip(_LEAST_VARIANCE) * (variances > _LEAST_VARIANCE)
        self._centres, self._effects = test.predicted @ shares, test.measured @ shares
        self._slopes = (leverage * test.measured) @ shares
        residuals = test.measured - self._effects[:, None] - self._slopes[:, None] * departures
        influences = np.vstack([residuals, SHARED_LEARNING * leverage * residuals])
        influences *= np.sqrt(held_out.variance_weights) / held_out.weights.sum()
        self._covariance = influences @ influences.T
        # The list takes whichever arm looks best, so the range must hold for all of them at once.
        self._standard_errors = -float(special.ndtri(0.025 / arms))

    def calibrated(self, predicted: Floats) -> Floats:
        """From a row of uplifts for each arm. The model's order is never reversed or stretched."""
        departures = predicted - self._centres[:, None]
        kept: Floats = self._slopes.clip(0, 1)[:, None] * departures
        return self._shrunk_effects()[:, None] + kept

    def forecast(
        self, arms: Integers, predicted: Floats, stakes: Floats, other_variance: float
    ) -> Interval:
        """The sum of the stakes that these leads' arms add, by the lines as they were measured."""
        departures, size = predicted - self._centres[arms], len(self._centres)
        exposure = np.append(sums_by(arms, stakes, size), sums_by(arms, stakes * departures, size))
        total = float(exposure @ np.append(self._effects, self._slopes))
        model = self._standard_errors**2 * float(exposure @ self._covariance @ exposure)
        half_width = float(np.sqrt(model + Z95**2 * other_variance))
        return Interval(total, total - half_width, total + half_width)

    def _shrunk_effects(self) -> Floats:
        """The best of several arms was partly lucky. Only differences beyond noise are kept."""
        arms, mean = len(self._effects), self._effects.mean()
        covariance = self._covariance[:arms, :arms]
        noise = covariance.trace() - covariance.sum() / arms
        scatter = float(((self._effects - mean) ** 2).sum())
        kept = max(1 - noise / scatter, 0.0) if scatter else 0.0
        effects: Floats = mean + kept * (self._effects - mean)
        return effects
