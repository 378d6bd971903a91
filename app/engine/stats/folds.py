"""Which rows must stay together, and how they are dealt into folds."""

from collections.abc import Iterable

import numpy as np

from app.engine.stats.arrays import Floats, Integers, Mask, sums_by

_MIXER = np.uint64(0x9E3779B97F4A7C15)
# More rows alike than this, in number and as a share, are a common kind of lead and not copies.
MOST_COPIES = 4
_COMMON_SHARE = 0.005
# So many repeated kinds do not each have a single outcome by chance.
_MANY_KINDS = 50


def fingerprints(columns: Iterable[Floats | Integers], rows: int) -> Integers:
    """A 64-bit hash of each row."""
    hashes = np.zeros(rows, np.uint64)
    for column in columns:
        hashes ^= hashes >> np.uint64(29)
        hashes += column.view(f"u{column.itemsize}")
        hashes *= _MIXER
    return hashes


def alike_groups(keys: Integers, counts: Floats, outcomes: Floats) -> tuple[Integers, Mask]:
    """Each row's group, named by its first row, and whether the row is of a common kind."""
    own = np.arange(len(keys))
    ordered = np.sort(keys)
    first, sizes = own, counts
    if (ordered[1:] == ordered[:-1]).any():
        _, firsts, kind = np.unique(keys, return_index=True, return_inverse=True)
        first, sizes = firsts[kind], sums_by(kind, counts)[kind]
        # Many kinds, repeated and never with two outcomes, are copies however often they occur.
        repeated = (first != own).mean() >= 0.5
        if repeated and len(firsts) >= _MANY_KINDS and (outcomes == outcomes[first]).all():
            return first, np.zeros(len(keys), bool)
    common = sizes > max(MOST_COPIES, _COMMON_SHARE * counts.sum())
    return np.where(common, own, first), common


def copies_in_groups(groups: Integers, outcomes: Floats) -> Floats:
    """How often each row occurs, where a group with one outcome is taken as one lead.

    If some groups have two outcomes, leads do look alike, and only a small group counts as one.
    """
    if (groups == np.arange(len(groups))).all():
        return np.ones(len(groups))
    sizes = np.bincount(groups)[groups]
    mixed = np.bincount(groups, outcomes != outcomes[groups])[groups] > 0
    return np.where(mixed | ((sizes > MOST_COPIES) & mixed.any()), 1.0, sizes)


def deal(groups: Integers, positive: Mask, folds: int) -> Integers:
    """Each row's fold: seeded, with groups whole and the positives spread evenly."""
    present = np.bincount(groups) > 0
    has_positive = np.bincount(groups, positive) > 0
    order = np.random.default_rng(0).permutation(np.flatnonzero(present))
    order = order[np.argsort(has_positive[order], kind="stable")]
    fold = np.zeros(len(present), np.int32)
    fold[order] = np.arange(len(order)) % folds
    return fold[groups]
