"""Columns that give the outcome away because they were filled in after it was known.

Strength alone is no evidence. A leak shows as a large group of rows (one value, the blanks, the
zeros) in which one of the outcomes all but never occurs.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from app.engine.features.encodings import PRIVATE_BELOW_LEADS
from app.engine.features.frame import Values, take
from app.engine.roles.outcomes import is_verdict, is_verdict_column
from app.engine.stats.arrays import Floats, Integers, Mask, sums_by
from app.engine.tables.table import Levels

# A group is settled when the other outcome is this many times rarer there than overall.
_RARER = 25
# The p-value of a group as one-sided as this: for each group, and for a column's together.
_P_VALUE_OF_A_GROUP = 1e-3
_P_VALUE_OF_A_COLUMN = 1e-7
# Settled groups must hold this share of their outcome's rows to be worth losing a column for.
_LARGE_SHARE = 0.1
# A smaller share will do if it has no exception and the evidence is overwhelming.
_LARGE_SHARE_IF_PURE = 0.02
_P_VALUE_IF_PURE = 1e-50
# A number with no more values than this may be a set of codes.
_NUMBER_CODES = 20
# Any strong number has one-sided values at its ends, so its codes must settle nearly all rows.
_CODES_SHARE = 0.9
# A cut-off that errs on less of each outcome than this is too good to be true.
_OVERLAP = 0.01
# With fewer rows of an outcome, a clean cut can be chance.
_FEWEST_ROWS = 10
# A category's dead ends are few: at most so many values, this share of its values, and this share
# of those who did not win.
_MOST_DEAD_ENDS = 2
_DEAD_SHARE_OF_VALUES = 1 / 3
_DEAD_SHARE_OF_LOSERS = 0.5


class ValueGroups(NamedTuple):
    codes: Integers
    phrases: list[str]
    least_share: float | None = None


def find_leak(values: Values, outcomes: Floats, counts: Floats) -> str | None:
    """The evidence that a column settles the outcome, as a sentence, or None."""
    positive = outcomes > 0
    for grouping in _groupings(values):
        cells = sums_by(2 * grouping.codes + positive, counts, 2 * len(grouping.phrases))
        if evidence := _settled(cells.reshape(-1, 2), grouping):
            return evidence
    return None if isinstance(values, Levels) else _clean_cut(values, outcomes)


def dead_ends(name: str, values: Levels, outcomes: Floats, counts: Floats) -> list[int]:
    """The codes of an ordinary category's one or two values that all but never win.

    A bought list that does not convert is a fact about the source, and known from the start.
    """
    if is_verdict_column(name):
        return []
    cells = sums_by(2 * (values.codes + 1) + (outcomes > 0), counts, 2 * len(values.keys) + 2)
    cells = cells.reshape(-1, 2)
    dead = np.flatnonzero(_settled_groups(cells, 0)[1:])
    few = len(dead) <= min(_MOST_DEAD_ENDS, _DEAD_SHARE_OF_VALUES * cells[1:].any(axis=1).sum())
    minor = cells[dead + 1, 0].sum() < _DEAD_SHARE_OF_LOSERS * cells[:, 0].sum()
    verdicts = any(is_verdict(values.keys[code]) for code in dead[:_MOST_DEAD_ENDS])
    return dead.tolist() if few and minor and not verdicts else []


def find_leak_beyond_facts(
    name: str, values: Values, outcomes: Floats, counts: Floats
) -> str | None:
    """As `find_leak`, unless the only evidence is a dead end."""
    evidence = find_leak(values, outcomes, counts)
    if (
        evidence
        and isinstance(values, Levels)
        and (dead := dead_ends(name, values, outcomes, counts))
    ):
        rest = np.flatnonzero(~np.isin(values.codes, dead))
        if not find_leak(take(values, rest), outcomes[rest], counts[rest]):
            return None
    return evidence


def _groupings(values: Values) -> Iterator[ValueGroups]:
    if isinstance(values, Levels):
        yield ValueGroups((values.codes < 0).astype(np.intp), ["filled", "blank"])
        yield ValueGroups(values.codes + 1, ["blank", *(f"'{label}'" for label in values.labels)])
        return
    blank = np.isnan(values)
    if blank.any():
        yield ValueGroups(blank.astype(np.intp), ["filled", "blank"])
    seen, sizes = np.unique(values[:: 1 + len(values) // 1000], return_counts=True)
    # A value in most rows, such as −1 or 999, stands for "none" just as zero does.
    for none in dict.fromkeys([0.0, *seen[sizes > sizes.sum() / 2]]):
        if (unset := values == none).any():
            yield ValueGroups(unset + 2 * blank, [f"not {none:g}", f"{none:g}", "blank"])
    if len(seen) <= _NUMBER_CODES:
        distinct, codes = np.unique(values, return_inverse=True)
        phrases = ["blank" if np.isnan(value) else f"{value:g}" for value in distinct]
        yield ValueGroups(codes, phrases, _CODES_SHARE)


def _settled(cells: Floats, grouping: ValueGroups) -> str | None:
    totals, sizes = cells.sum(axis=0), cells.sum(axis=1)
    for outcome, word in ((1, "positive"), (0, "negative")):
        exceptions, settled = cells[:, 1 - outcome], _settled_groups(cells, outcome)
        if not settled.any():
            continue
        size, missed = sizes[settled].sum(), exceptions[settled].sum()
        share, p_value = (
            (size - missed) / totals[outcome],
            _p_value(cells[settled].sum(axis=0), totals),
        )
        large = share >= (grouping.least_share or _LARGE_SHARE) and p_value < _P_VALUE_OF_A_COLUMN
        pure = missed == 0 and share >= _LARGE_SHARE_IF_PURE and p_value < _P_VALUE_IF_PURE
        if large or (pure and grouping.least_share is None):
            groups = sorted(np.flatnonzero(settled), key=lambda group: -sizes[group])
            common = [group for group in groups[:3] if sizes[group] >= PRIVATE_BELOW_LEADS]
            named = " or ".join(grouping.phrases[group] for group in common) or "a rare value"
            return (
                f"It is {named}{' or the like' if groups[3:] else ''} in {size - missed:,.0f} of "
                f"the {totals[outcome]:,.0f} {word} rows and in {missed:,.0f} of the other "
                f"{totals[1 - outcome]:,.0f}."
            )
    return None


def _settled_groups(cells: Floats, outcome: int) -> Mask:
    """The groups that all but always have this outcome. `cells` has each one's losses and wins."""
    totals, sizes = cells.sum(axis=0), cells.sum(axis=1)
    exceptions, usual = cells[:, 1 - outcome], totals[1 - outcome] / totals.sum()
    settled: Mask = (exceptions <= sizes * usual / _RARER) & (sizes > 0)
    settled[settled] = _p_value(cells[settled], totals) < _P_VALUE_OF_A_GROUP
    return settled


def _p_value(cells: Floats, totals: Floats) -> Floats:
    """The hypergeometric chance of a group's two counts, which need not be whole.

    For a group this one-sided, the outcomes still more extreme add next to nothing.
    """

    def log_choose(n: Floats, k: Floats) -> Floats:
        ways: Floats = -np.log1p(n) - special.betaln(np.maximum(n - k, 0) + 1, k + 1)
        return ways

    ways = log_choose(totals, cells).sum(axis=-1)
    return np.asarray(np.exp(ways - log_choose(totals.sum(), cells.sum(axis=-1))), np.float64)


def _clean_cut(values: Floats, outcomes: Floats) -> str | None:
    filled = ~np.isnan(values)
    sides = {
        "positive": values[filled & (outcomes > 0)],
        "negative": values[filled & (outcomes == 0)],
    }
    if min(map(len, sides.values())) < _FEWEST_ROWS:
        return None
    for upper, lower in (("positive", "negative"), ("negative", "positive")):
        if sides[upper].mean() > sides[lower].mean():
            cut = np.quantile(sides[lower], 1 - _OVERLAP, method="higher")
            if (sides[upper] <= cut).mean() <= _OVERLAP:
                return (
                    f"It is above {cut:g} in {(sides[upper] > cut).sum():,} of "
                    f"{len(sides[upper]):,} {upper} rows and in {(sides[lower] > cut).sum():,} of "
                    f"{len(sides[lower]):,} {lower} ones."
                )
    return None
