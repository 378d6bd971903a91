"""How good held-out scores are."""

from typing import NamedTuple

import numpy as np
from scipy import special

from app.engine.stats.arrays import Floats, Integers, sums_by
from app.engine.stats.held_out import HeldOut

Z95 = 1.959963984540054


class Interval(NamedTuple):
    value: float
    low: float
    high: float


class Ranked(NamedTuple):
    """Weights added up for each distinct score, from the lowest up, and each row's place there."""

    scores: Floats
    weights: Floats
    outcomes: Floats
    variance_weights: Floats
    outcome_variance_weights: Floats
    held_out: HeldOut
    places: Integers


def rank(held_out: HeldOut) -> Ranked:
    scores, place = np.unique(held_out.scores, return_inverse=True)
    weights, variances, outcomes = held_out.weights, held_out.variance_weights, held_out.outcomes
    return Ranked(
        scores,
        weights=sums_by(place, weights),
        outcomes=sums_by(place, weights * outcomes),
        variance_weights=sums_by(place, variances),
        outcome_variance_weights=sums_by(place, variances * outcomes),
        held_out=held_out,
        places=place,
    )


def auc(ranked: Ranked) -> Interval:
    """The chance that a positive outscores a negative, with DeLong's interval in log-odds."""
    wins, losses = ranked.outcomes, ranked.weights - ranked.outcomes
    beaten = (np.cumsum(losses) - losses / 2) / losses.sum()
    beaten_by = 1 - (np.cumsum(wins) - wins / 2) / wins.sum()
    value = float(np.clip(wins @ beaten / wins.sum(), 0, 1))
    win_variances = ranked.outcome_variance_weights
    loss_variances = ranked.variance_weights - win_variances
    variance = win_variances @ (beaten - value) ** 2 / wins.sum() ** 2
    variance += loss_variances @ (beaten_by - value) ** 2 / losses.sum() ** 2
    held_out = ranked.held_out
    if held_out.clustered:
        # Obuchowski's form: the influences of an account's leads are added up before squaring.
        of_win, of_loss = (beaten - value) / wins.sum(), (beaten_by - value) / losses.sum()
        influence = np.where(held_out.outcomes > 0, of_win[ranked.places], of_loss[ranked.places])
        variance = max(
            variance, (sums_by(held_out.groups, held_out.weights * influence) ** 2).sum()
        )
    if not 1e-12 < value < 1 - 1e-12:
        # DeLong's variance is zero here. But k separate pairs all go one way with chance AUCᵏ.
        pairs = min(wins.sum() ** 2 / win_variances.sum(), losses.sum() ** 2 / loss_variances.sum())
        half_width = 1 - 0.025 ** (1 / float(pairs))
        return Interval(value, max(value - half_width, 0.0), min(value + half_width, 1.0))
    odds = value / (1 - value)
    factor = float(np.exp(Z95 * np.sqrt(max(variance, 0)) / (value * (1 - value))))
    high = odds * factor / (1 + odds * factor) + held_out.auc_shortfall
    return Interval(value, odds / (odds + factor), min(high, 1.0))


def deciles(ranked: Ranked) -> tuple[Floats, Floats]:
    """The mean score and mean outcome in each decile, best first.

    Rows with equal scores that straddle a boundary are shared between its two sides.
    """
    reached = np.concatenate([[0], np.cumsum(ranked.weights)])
    edges = np.linspace(0, reached[-1], 11)

    def means(sums: Floats) -> Floats:
        running = np.interp(edges, reached, np.concatenate([[0], np.cumsum(sums)]))
        return np.asarray(np.diff(running) / np.diff(edges))[::-1]

    return means(ranked.scores * ranked.weights), means(ranked.outcomes)


def log_losses(outcomes: Floats, probabilities: Floats) -> Floats:
    # A probability that rounded to 0 or 1 stands for one as close to it as a float can tell.
    chance = np.where(outcomes > 0, probabilities, 1 - probabilities)
    losses: Floats = -np.log(np.maximum(chance, np.finfo(float).epsneg))
    return losses


def mean_with_interval(values: Floats, held_out: HeldOut) -> Interval:
    mean = float(np.average(values, weights=held_out.weights))
    margin = (
        Z95 * np.sqrt(held_out.variance_weights @ (values - mean) ** 2) / held_out.weights.sum()
    )
    return Interval(mean, mean - float(margin), mean + float(margin))


def stability_index(expected: Floats, known_rows: float, counts: Floats) -> tuple[float, float]:
    """The population stability index less what chance adds to it, and its p-value.

    With no change, the index of n rows against m is `χ²·(1/n + 1/m)`, on one degree of freedom
    less than there are bins. Both sides get half a row in each bin, so an empty bin stays finite.
    """
    rows = counts.sum()
    half_row = 0.5 / min(rows, known_rows)
    seen, known = counts / rows + half_row, expected + half_row
    seen, known = seen / seen.sum(), known / known.sum()
    index, unit = float((seen - known) @ np.log(seen / known)), 1 / rows + 1 / known_rows
    degrees_of_freedom = max(np.count_nonzero(expected + counts) - 1, 1)
    return max(index - degrees_of_freedom * unit, 0.0), float(
        special.chdtrc(degrees_of_freedom, index / unit)
    )
