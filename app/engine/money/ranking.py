"""How many leads, and how many winners, lie at or above each score."""

import numpy as np
from scipy import optimize

from app.engine.stats.arrays import Floats, Integers

NOBODY = np.inf
"""The threshold that no score reaches."""


class _Tally:
    """Sorted scores with the weight at or above each of them."""

    def __init__(self, scores: Floats, weights: Floats | None) -> None:
        self._from_top: Floats | None = None
        if weights is None:
            # Sorting values is several times quicker than sorting indices.
            self.scores = np.sort(scores)
        else:
            order = np.argsort(scores)
            self.scores = scores[order]
            self._from_top = np.append(0.0, np.cumsum(weights[order[::-1]]))
        self.total = float(self.weight_from(np.array([0]))[0])

    def weight_from(self, positions: Integers) -> Floats:
        rows = len(self.scores) - positions
        return rows.astype(np.float64) if self._from_top is None else self._from_top[rows]

    def at_or_above(self, thresholds: Floats) -> Floats:
        return self.weight_from(np.searchsorted(self.scores, thresholds))

    def score_reaching(self, amounts: Floats) -> Floats:
        """The score of the row at which the weight, counted from the top, reaches each amount."""
        if self._from_top is None:
            rows = np.ceil(amounts).astype(np.int64)
        else:
            rows = np.searchsorted(self._from_top, amounts)
        return self.scores[-np.clip(rows, 1, len(self.scores))]


class Ranking:
    """Leads ordered by score. A threshold takes every lead at or above it, so ties go together."""

    def __init__(self, outcomes: Floats, scores: Floats, weights: Floats | None = None) -> None:
        if weights is not None and (weights == weights[0]).all():
            weights = None
        winners = np.flatnonzero(outcomes == 1)
        self._leads = _Tally(scores, weights)
        self._wins = _Tally(scores[winners], None if weights is None else weights[winners])
        self.total = self._leads.total

    def counts(self, thresholds: Floats) -> tuple[Floats, Floats]:
        """The winners and the leads contacted at each threshold."""
        return self._wins.at_or_above(thresholds), self._leads.at_or_above(thresholds)

    def thresholds_near(self, fractions: Floats) -> Floats:
        """The thresholds that come closest to contacting these fractions of the list."""
        wanted = fractions * self.total
        scores = self._leads.scores
        enough = self._leads.score_reaching(wanted)
        above = np.searchsorted(scores, enough, side="right")
        fewer = np.where(above < len(scores), scores[np.minimum(above, len(scores) - 1)], NOBODY)
        excess = self._leads.at_or_above(enough) - wanted
        return np.where(excess < wanted - self._leads.weight_from(above), enough, fewer)

    def corners(self) -> tuple[Floats, Floats, Floats]:
        """Thresholds, winners and leads contacted, from nobody down through each winner's score.

        Going on past a winner without reaching the next adds only losers, so no other cut-off
        can be the most profitable.
        """
        scores = self._wins.scores
        starts_a_tie = np.ones(len(scores), dtype=bool)
        starts_a_tie[1:] = scores[1:] != scores[:-1]
        starts = np.flatnonzero(starts_a_tie)
        thresholds = scores[starts]
        return (
            np.append(NOBODY, thresholds[::-1]),
            np.append(0.0, self._wins.weight_from(starts)[::-1]),
            np.append(0.0, self._leads.at_or_above(thresholds)[::-1]),
        )

    def hull(self) -> tuple[Floats, Floats, Floats]:
        """The corners that lie on the convex hull of the ROC curve.

        Pooling neighbouring steps until their win rates fall is isotonic regression, and the
        edges of its blocks are the hull's vertices.
        """
        thresholds, wins, contacted = self.corners()
        if len(thresholds) == 1:
            return thresholds, wins, contacted
        # A row of zero or negligible weight makes a step of no width.
        steps = np.maximum(np.diff(contacted), self.total * 1e-18)
        edges = optimize.isotonic_regression(
            np.diff(wins) / steps, weights=steps, increasing=False
        ).blocks
        return thresholds[edges], wins[edges], contacted[edges]
