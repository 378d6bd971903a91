"""The order of a column's changes. Times tie when a workflow sets two values in one second, or a
file has days alone."""

from typing import NamedTuple

import numpy as np

from app.engine.features.combining.event_log import stable_order
from app.engine.stats.arrays import Floats, Integers, Mask

_UNSETTLED = -2


class CodedChanges(NamedTuple):
    """For each change: its lead's code, its time in days, and the codes of its values."""

    leads: Integers
    days: Floats
    new: Integers
    old: Integers | None

    def take(self, rows: Integers | Mask) -> "CodedChanges":
        old = None if self.old is None else self.old[rows]
        return CodedChanges(self.leads[rows], self.days[rows], self.new[rows], old)

    @property
    def are_first(self) -> Mask:
        """Once they are in order."""
        return np.not_equal(np.diff(self.leads, prepend=-1), 0)

    @property
    def are_last(self) -> Mask:
        return np.not_equal(np.diff(self.leads, append=-1), 0)


def in_order(changes: CodedChanges, exported: Integers) -> CodedChanges:
    """By lead and time. `exported` is each lead's value today."""
    changes = changes.take(stable_order(changes.leads))
    steps = np.diff(changes.days)[np.diff(changes.leads) == 0]
    is_newest_first = np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0)
    if is_newest_first:
        changes = changes.take(np.arange(len(changes.leads))[::-1])
    changes = changes.take(stable_order(changes.leads, changes.days))
    if (ties := _ties(changes)).max(initial=-1) == len(ties) - 1:
        return changes
    if changes.old is None:
        is_final = np.isin(ties, ties[changes.are_last])
        return changes.take(stable_order(ties, is_final & (changes.new == exported[changes.leads])))
    changes = changes.take(~_are_copies_by_id(changes, changes.old, ties, exported))
    return _chained(changes)


def _ties(changes: CodedChanges) -> Integers:
    """A number that the changes of one lead at one time share."""
    ties: Integers = np.cumsum(changes.are_first | (np.diff(changes.days, prepend=np.nan) != 0)) - 1
    return ties


def _count(ties: Integers, values: Integers, among: Integers) -> Integers:
    """For each change, how often its value is `among` those of its tie."""
    tie = ties.astype(np.int64) << 32
    known, wanted = np.sort(tie + among), tie + values
    return np.searchsorted(known, wanted, "right") - np.searchsorted(known, wanted)


def _are_copies_by_id(
    changes: CodedChanges, old: Integers, ties: Integers, exported: Integers
) -> Mask:
    """A change of owner is logged twice, by name and by id. The export shows which kind counts."""
    is_native = np.isin(changes.new, exported[exported >= 0]) | np.isin(
        old, exported[exported >= 0]
    )
    stands_alone = _count(ties, changes.new, old) + _count(ties, old, changes.new) == 0
    copies: Mask = ~is_native & stands_alone & np.isin(ties, ties[is_native])
    return copies


def _chained(changes: CodedChanges) -> CodedChanges:
    """A tie is a path. It ends on the value that it enters more often than it leaves, and starts
    on the one that it leaves more often. With no such values it ends where it began."""
    new, old, ties = changes.new, changes.old, _ties(changes)
    assert old is not None
    ends = _count(ties, new, new) > _count(ties, new, old)
    starts = _count(ties, old, old) > _count(ties, old, new)
    result = np.full(ties[-1] + 1, _UNSETTLED)
    result[ties[ends]] = new[ends]
    is_loop = (result == _UNSETTLED)[ties]
    is_own = result != _UNSETTLED
    is_own[ties[changes.are_first]] = True
    before = result[np.maximum.accumulate(np.arange(len(result)) * is_own)][ties]
    ends |= is_loop & (new == before)
    starts |= is_loop & (old == before)
    rank = np.zeros(len(ties), np.int8)
    rank[_last_of_each(ties, ends, ~starts)] = 1
    rank[_last_of_each(ties, starts & (rank == 0), ~ends)] = -1
    return changes.take(stable_order(ties, rank))


def _last_of_each(ties: Integers, among: Mask, preferred: Mask) -> Integers:
    rows = np.flatnonzero(among)
    rows = rows[stable_order(ties[rows], preferred[rows])]
    return rows.compress(np.diff(ties[rows], append=-1) != 0)
