"""What the held-out rows of a randomised test show of a model's uplift."""

from dataclasses import replace

import numpy as np

from app.engine.stats.arrays import Floats, Integers, Mask, sums_by
from app.engine.stats.held_out import HeldOut
from app.engine.stats.measures import Interval, mean_with_interval

# Each fold's ranking was learnt from the other folds' outcomes, so their errors go together. The
# variance is up to twice the plain one, and that much when there is nothing to learn.
SHARED_LEARNING = 2**0.5


class HeldOutTest:
    """`predicted` and `measured` have a row for each arm but the control, and a column a lead.

    No lead shows its own uplift, but this doubly robust term has it as its mean, where `p` are the
    model's chances and `π` the arms' shares:
    `p₁ − p₀ + [treated]·(y − p₁)/π₁ − [control]·(y − p₀)/π₀`.
    `direction` is −1 if the treatment is meant to prevent the outcome.
    """

    def __init__(self, held_out: HeldOut, direction: int) -> None:
        self.held_out, chances = held_out, held_out.chances_by_arm.T
        arms, weights = held_out.arms, held_out.weights
        shares = sums_by(arms, weights, len(chances)) / weights.sum()
        surprises = (held_out.outcomes - held_out.scores) / shares[arms]
        corrected = chances + surprises * (arms == np.arange(len(chances))[:, None])
        self.predicted: Floats = direction * (chances[1:] - chances[0])
        self.measured: Floats = direction * (corrected[1:] - corrected[0])
        self.folds: Integers = held_out.folds if len(held_out.folds) else np.zeros(len(arms), int)

    @staticmethod
    def is_complete(held_out: HeldOut) -> bool:
        """Whether every arm has rows."""
        return len(np.unique(held_out.arms)) == len(held_out.chances_by_arm.T)

    def under_best_arms(self) -> tuple[Floats, Floats]:
        """The predicted and the measured uplift, if each lead gets the arm predicted to be best."""
        arms = self.predicted.argmax(axis=0)
        leads = np.arange(len(arms))
        return self.predicted[arms, leads], self.measured[arms, leads]

    def mean(self, values: Floats, among: Mask | None = None) -> Interval:
        held_out = self.held_out
        if among is not None:
            weights, variances = held_out.weights * among, held_out.variance_weights * among
            held_out = replace(held_out, weights=weights, variance_weights=variances)
        return mean_with_interval(values, held_out)

    def mean_of_learnt(self, values: Floats) -> Interval:
        """For values that depend on whom the folds' models picked."""
        mean, low, _ = self.mean(values)
        half_width = SHARED_LEARNING * (mean - low)
        return Interval(mean, mean - half_width, mean + half_width)

    def percentiles(self, scores: Floats) -> Floats:
        """Each lead's mid-rank in its own fold, from 0 to 1.

        A fold that was lucky is scored by a model of the unlucky rest, so ranking across folds
        would make any model look worse than chance.
        """
        percentiles = np.empty(len(scores))
        for fold in np.unique(self.folds):
            rows = self.folds == fold
            places = np.unique(scores[rows], return_inverse=True)[1]
            sizes = sums_by(places, self.held_out.weights[rows])
            percentiles[rows] = ((np.cumsum(sizes) - sizes / 2) / sizes.sum())[places]
        return percentiles

    def area(self, scores: Floats, measured: Floats) -> Interval:
        """Between the uplift curve of this ranking and the random line, in wins a lead."""
        above_average = measured - self.mean(measured).value
        return self.mean_of_learnt(above_average * (self.percentiles(scores) - 0.5))

    def curve(self, scores: Floats, measured: Floats, shares: Floats) -> Floats:
        """The wins added for each lead on the list, if these shares of it are treated."""
        weights = self.held_out.weights / self.held_out.weights.sum()
        places = np.unique(-self.percentiles(scores), return_inverse=True)[1]
        reached, added = (
            np.append(0, np.cumsum(sums_by(places, each))) for each in (weights, weights * measured)
        )
        return np.asarray(np.interp(shares, reached, added))

    def within_folds(self, values: Floats) -> Floats:
        """Less the mean of each lead's fold."""
        weights = self.held_out.weights
        means = sums_by(self.folds, weights * values) / sums_by(self.folds, weights)
        return values - means[self.folds]
