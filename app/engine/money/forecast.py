"""What a contact list should bring, checked against how the model did on held-out leads."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize
from scipy.special import expit, logit

from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.held_out import HeldOut
from app.engine.stats.measures import Z95
from app.engine.stats.survival import chance_while_open

# A band's record needs some wins, and a finer one than this changes no total.
MOST_BANDS = 20
WINS_PER_BAND = 10
# Folds share most of their training rows, so their errors go together, and the plain standard
# error of their record is too small by about this factor.
_SHARED_TRAINING = 1.2
# Log-odds are finite this far from 0 and 1.
_EDGE = 1e-12


@dataclass(frozen=True)
class ExpectedTotal:
    """A sum over leads, with its 95% range."""

    promised: float
    """By the model's probabilities as they stand."""
    corrected: float
    """Had those probabilities come true as often as they did on held-out leads."""
    model_error: float
    """The standard error of `corrected`."""
    low: float
    high: float

    @property
    def is_refuted(self) -> bool:
        """Whether the held-out leads contradict the promise by more than chance explains."""
        return abs(self.promised - self.corrected) > Z95 * self.model_error


@dataclass(frozen=True)
class Doubts:
    """What the held-out leads do not show.

    `odds_left` is the factor on each lead's odds for the time that it has been open.
    `level_error` is the standard error of the log-odds that all leads share.
    """

    odds_left: Floats | float = 1.0
    design_effect: float = 1.0
    level_error: float = 0.0
    other_variance: float = 0.0


class HeldOutCalibration:
    """Actual over predicted wins on held-out leads, in bands of score with equal predicted wins."""

    def __init__(self, held_out: HeldOut) -> None:
        order = np.argsort(held_out.scores)
        scores, outcomes = held_out.scores[order], held_out.outcomes[order]
        weights, variance_weights = held_out.weights[order], held_out.variance_weights[order]
        # (Σw)² / Σv is the number of independent wins that the weighted ones are worth.
        wins = np.sum(weights * outcomes) ** 2 / max(np.sum(variance_weights * outcomes), 1e-300)
        count = int(np.clip(wins // WINS_PER_BAND, 1, MOST_BANDS))
        running = np.cumsum(weights * scores)
        tops = np.unique(
            scores[np.searchsorted(running, running[-1] * np.arange(1, count) / count)]
        )
        self._tops = tops[tops < scores[-1]]
        band = self._band(scores)
        predicted = np.maximum(np.bincount(band, weights * scores), 1e-100)
        self._ratio = np.bincount(band, weights * outcomes) / predicted
        seen = np.bincount(band, variance_weights * (outcomes - self._ratio[band] * scores) ** 2)
        # A band in which nobody or everybody won shows no scatter, yet is no more certain for it.
        expected = np.bincount(band, variance_weights * scores * (1 - scores))
        self._ratio_variance = np.maximum(seen, expected) / predicted**2
        self._sizes = sizes = np.maximum(np.bincount(band, weights), 1e-100)
        rates = optimize.isotonic_regression(self._ratio * predicted / sizes, weights=sizes).x
        self._predicted_and_actual = predicted / sizes, rates

    def _band(self, probabilities: Floats) -> Integers:
        return np.searchsorted(self._tops, probabilities)

    def corrected(self, probabilities: Floats) -> Floats:
        return np.minimum(probabilities * self._ratio[self._band(probabilities)], 1.0)

    def shrunk(self, probabilities: Floats, slope: float) -> Floats:
        """With their log-odds drawn together by this factor, and the average lead's chance kept."""
        sizes, predicted = self._sizes, self._predicted_and_actual[0].clip(_EDGE, 1 - _EDGE)

        def excess(shift: float) -> float:
            return float(sizes @ (expit(shift + slope * logit(predicted)) - predicted))

        shift = optimize.brentq(excess, -2 * logit(1 - _EDGE), 2 * logit(1 - _EDGE))
        shrunk: Floats = expit(shift + slope * logit(probabilities.clip(_EDGE, 1 - _EDGE)))
        return shrunk

    def recalibrated(self, probabilities: Floats) -> Floats:
        """As `corrected`, but rising smoothly with the score, so that leads can be chosen by it."""
        predicted, actual = self._predicted_and_actual
        # Past the outer bands' means, the odds are off by as much as there.
        edge = np.clip(probabilities, predicted[0], predicted[-1])
        rate = np.interp(edge, predicted, actual)
        wins, losses = rate * probabilities * (1 - edge), (1 - rate) * (1 - probabilities) * edge
        return np.divide(wins, wins + losses, out=rate, where=wins + losses > 0)

    def forecast(
        self, probabilities: Floats, stakes: Floats, doubts: Doubts | None = None
    ) -> ExpectedTotal:
        """The sum of the stakes of those who convert.

        Luck in who converts averages out over a long list. An error of the model does not: it is
        shared by all the leads of a band.
        """
        doubts = doubts or Doubts()
        promised = chance_while_open(probabilities, doubts.odds_left)
        corrected = chance_while_open(self.corrected(probabilities), doubts.odds_left)
        variances = corrected * (1 - corrected)
        sampling = np.sum(stakes**2 * variances) * doubts.design_effect
        level = (np.sum(stakes * variances) * doubts.level_error) ** 2
        by_band = np.bincount(self._band(probabilities), stakes * promised, len(self._ratio))
        model = _SHARED_TRAINING**2 * np.sum(by_band**2 * self._ratio_variance)
        total = float(np.sum(stakes * corrected))
        half_width = Z95 * float(np.sqrt(sampling + model + level + doubts.other_variance))
        return ExpectedTotal(
            promised=float(np.sum(stakes * promised)),
            corrected=total,
            model_error=float(np.sqrt(model + level)),
            low=total - half_width,
            high=total + half_width,
        )
