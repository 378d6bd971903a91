"""Scores for rows that the model making them had not seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from app.engine.scorecard.scorecard import ARM, Scorecard
from app.engine.stats.arrays import Floats, Integers, Mask
from app.engine.stats.folds import alike_groups, copies_in_groups, deal, fingerprints
from app.engine.stats.held_out import HeldOut
from app.engine.stats.threads import in_parallel, two_at_a_time
from app.engine.training.figures import ValidationMethod
from app.engine.training.outcome_type import OutcomeType
from app.engine.training.sample import Sample

Result = TypeVar("Result")

FOLDS = 5
# One hold-out will do past so many rows and events; a tuned fit costs more, so it stops sooner.
_FOLDED_ROWS = 100_000
_TUNED_FOLDED_ROWS = 20_000
_HOLD_OUT_EVENTS = 2500
_HELD_OUT_SHARE = 0.25
# A hold-out needs no more rows or events than these. Its model learns from three times as many.
_MOST_HELD_OUT = 125_000
_ENOUGH_EVENTS = 10_000
_LEARNT_PARTS = 3
# A row that stands for many leads is cut in so many pieces, so that each fold gets several.
_PIECES = 5 * FOLDS
# The hashes of so many rows stay in a core's cache from one column to the next.
_HASHED_ROWS = 50_000
# A fit of more rows uses every core by itself.
_SMALL_ROWS = 16_000
# A second fit at the same time then takes some 500 MB more.
_MOST_CELLS_FITTED_TWICE = 25_000_000


@dataclass(frozen=True)
class Splits:
    """Pairs of rows to learn from and rows to judge on."""

    sample: Sample
    method: ValidationMethod
    pairs: Sequence[tuple[Integers, Integers]]


def with_groups(
    sample: Sample, ids: Integers | None, dates: Floats | None = None
) -> tuple[Sample, Mask]:
    """The sample with its copies grouped, by id or by equal features, and its common kinds.

    Leads that only look alike and came in on different days are not copies: grouping them would
    pull the newest leads back among the old.
    """
    if sample.clustered:
        return sample, np.zeros(sample.frame.rows, bool)
    rows, columns = sample.frame.rows, list(map(sample.frame.raw, sample.frame.columns))
    columns += [] if dates is None else [dates]

    def hashed(start: int) -> Integers:
        size = min(_HASHED_ROWS, rows - start)
        return fingerprints((column[start : start + size] for column in columns), size)

    keys = np.concatenate(in_parallel(hashed, range(0, rows, _HASHED_ROWS)))
    groups, common = alike_groups(keys, sample.counts, sample.outcomes)
    if ids is not None:
        by_id, _ = alike_groups(ids, np.ones(rows), sample.outcomes)
        repeated = np.bincount(by_id)[by_id] > 1
        groups, common = np.where(repeated, by_id, groups), common & ~repeated
    return replace(sample, groups=groups, copies=copies_in_groups(groups, sample.outcomes)), common


def make_splits(sample: Sample, common: Mask, outcome: OutcomeType, *, tuned: bool) -> Splits:
    sample = _with_counts_divided(sample, common)
    rows = sample.frame.rows
    positive, events = outcome.strata(sample.outcomes), outcome.rare_events(sample)
    plenty = events is None or events >= _HOLD_OUT_EVENTS
    if plenty and rows > (_TUNED_FOLDED_ROWS if tuned else _FOLDED_ROWS):
        held = max(_MOST_HELD_OUT / rows, _ENOUGH_EVENTS / events if events else 0)
        parts = round(1 / min(_HELD_OUT_SHARE, held))
        fold = deal(sample.groups, positive, parts)
        learnt = (fold > 0) & (fold <= _LEARNT_PARTS)
        return Splits(sample, "hold_out", [(np.flatnonzero(learnt), np.flatnonzero(fold == 0))])
    fold = deal(sample.groups, positive, FOLDS)
    pairs = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]
    return Splits(sample, "out_of_fold", pairs)


def run_fits(sample: Sample, fits: Sequence[Callable[[], Result]]) -> list[Result]:
    """Side by side, as far as memory allows.

    A large fit uses every core in its passes over the rows, but only one between them.
    """
    frame = sample.frame
    if frame.rows < _SMALL_ROWS:
        return in_parallel(lambda fit: fit(), fits)
    if frame.rows * len(frame.columns) <= _MOST_CELLS_FITTED_TWICE:
        return two_at_a_time(fits)
    return [fit() for fit in fits]


def scored_by(model: Scorecard, sample: Sample) -> HeldOut:
    """A lead of a randomised test is scored for the arm that it was in."""
    if model.treatments is None:
        return as_held_out(sample, model.values(sample.frame))
    arms, chances = sample.frame.numbers(ARM).astype(int), model.chances_by_arm(sample.frame).T
    held_out = as_held_out(sample, chances[np.arange(len(arms)), arms])
    return replace(held_out, arms=arms, chances_by_arm=chances)


def as_held_out(sample: Sample, scores: Floats) -> HeldOut:
    variances = sample.weights * sample.lead_weights * sample.copies
    return HeldOut(
        sample.outcomes, scores, sample.weights, variances, sample.groups, sample.clustered
    )


def newest_rows(
    sample: Sample, dates: Floats, outcome: OutcomeType, fewest: float
) -> Splits | None:
    """The newest quarter against the rest, unless a side has under `fewest` events."""
    first_seen = np.full(len(dates), np.inf)
    np.minimum.at(first_seen, sample.groups, dates)
    dates = first_seen[sample.groups]
    cut = np.quantile(dates, 1 - _HELD_OUT_SHARE, method="higher")
    newest = dates >= cut if cut > dates.min() else dates > cut
    for side in (newest, ~newest):
        if outcome.events(sample.outcomes[side], sample.counts[side]) < fewest:
            return None
    return Splits(sample, "newest_rows", [(np.flatnonzero(~newest), np.flatnonzero(newest))])


def _with_counts_divided(sample: Sample, common: Mask) -> Sample:
    """In a table of counts, the leads behind one row go to different folds, as their rows would."""
    heavy = common & (sample.counts >= 2)
    if not heavy.any():
        return sample
    whole = np.floor(sample.counts[heavy])
    pieces = np.random.default_rng(0).multinomial(whole.astype(int), [1 / _PIECES] * _PIECES) * 1.0
    pieces[:, 0] += sample.counts[heavy] - whole
    rows = np.concatenate([np.flatnonzero(~heavy), np.flatnonzero(heavy).repeat(_PIECES)])
    counts = np.concatenate([sample.counts[~heavy], pieces.ravel()], dtype=np.float64)
    groups = np.concatenate([sample.groups[~heavy], len(heavy) + np.arange(pieces.size)])
    kept = counts > 0
    return replace(sample.take(rows[kept]), counts=counts[kept], groups=groups[kept])
