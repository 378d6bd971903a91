"""The rows of a list by the values of any one column, for figures by owner, channel or size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.engine.decisions.result import Described
from app.engine.explaining.number_formats import column_value
from app.engine.stats.arrays import Floats, Integers
from app.engine.tables.table import Table
from app.engine.tables.values import category_key

# More than anybody reads. The smallest of the others are pooled.
MOST_GROUPS = 200
# A column of amounts with more values than this is cut into bands. Whole numbers may be the ids of
# owners or shops, so they stay apart as long as there is room.
_MOST_AMOUNTS = 12
_BANDS = 5
# Dates that span more months than this go by year.
_MOST_MONTHS = 36
_OTHERS = "(all others)"


class Group(Described):
    group: str | None
    """The column's value, a band of its numbers, or the month or year of its dates. Null for a
    blank."""
    at_least: float | None = None
    """Of a band: its lower end; null for the lowest."""
    below: float | None = None
    """Of a band: its upper end; null for the highest."""

    @property
    def is_band(self) -> bool:
        return self.at_least is not None or self.below is not None


@dataclass(frozen=True)
class Grouping:
    """`codes` has each row's place in `groups`. No group is empty."""

    groups: list[Group]
    codes: Integers

    def members(self) -> list[Integers]:
        """The rows of each group, in their order."""
        order = np.argsort(self.codes, kind="stable")
        return [*np.split(order, np.cumsum(np.bincount(self.codes)))[:-1]]


def group_rows(table: Table, column: str) -> Grouping:
    """Values come largest group first, bands and dates in their order, and blanks last."""
    kind = table.column(column).type
    if kind == "date":
        groups, codes = _by_calendar(table.dates(column).values)
    elif kind == "number" and _needs_bands(numbers := table.numbers(column).values):
        groups, codes = _by_band(numbers)
    else:
        return group_by_value(table, column)
    return _with_blanks(groups, codes)


def group_by_value(table: Table, column: str, most: int = MOST_GROUPS) -> Grouping:
    levels = table.levels(column)
    labels = levels.labels
    if len(labels) > most:
        labels = [*labels[: most - 1], _OTHERS]
    codes = np.minimum(levels.codes, most - 1).astype(np.int64)
    return _with_blanks([Group(group=label) for label in labels], codes)


def _with_blanks(groups: list[Group], codes: Integers) -> Grouping:
    """A blank has the code -1."""
    codes = np.where(codes < 0, len(groups), codes)
    filled = np.bincount(codes) > 0
    groups.append(Group(group=None))
    return Grouping([groups[each] for each in np.flatnonzero(filled)], filled.cumsum()[codes] - 1)


def place_in_groups(table: Table, column: str, groups: Sequence[Group]) -> Integers:
    """Each row's place among the groups of another table, or -1 if it belongs to none."""
    blank = next((place for place, each in enumerate(groups) if each.group is None), -1)
    if not any(each.is_band for each in groups):
        levels = table.levels(column)
        places = {category_key(each.group): place for place, each in enumerate(groups)}
        found: Integers = np.array([*(places.get(key, -1) for key in levels.keys), blank])
        return found[levels.codes]
    numbers = table.numbers(column).values
    codes = np.where(np.isnan(numbers), blank, -1)
    for place, band in enumerate(groups):
        if band.is_band:
            low = -np.inf if band.at_least is None else band.at_least
            high = np.inf if band.below is None else band.below
            codes[(numbers >= low) & (numbers < high)] = place
    return codes


def _needs_bands(numbers: Floats) -> bool:
    distinct = np.unique(numbers[~np.isnan(numbers)])
    return len(distinct) > (_MOST_AMOUNTS if (distinct % 1).any() else MOST_GROUPS)


def _by_band(numbers: Floats) -> tuple[list[Group], Integers]:
    known = numbers[~np.isnan(numbers)]
    # The lowest value is a band of its own where it fills one, as 0 often does.
    above_lowest = known[known > known.min()].min()
    quantiles = np.quantile(known, np.arange(1, _BANDS) / _BANDS, method="higher")
    cuts: list[float] = np.unique(np.maximum(quantiles, above_lowest)).tolist()
    groups = [Group(group=f"under {column_value(cuts[0])}", below=cuts[0])]
    for low, high in zip(cuts, [*cuts[1:], None], strict=True):
        end = "and over" if high is None else f"to under {column_value(high)}"
        label = f"{column_value(low)} {end}"
        groups.append(Group(group=label, at_least=low, below=high))
    return groups, np.where(np.isnan(numbers), -1, np.searchsorted(cuts, numbers, side="right"))


def _by_calendar(days: Floats) -> tuple[list[Group], Integers]:
    dated = ~np.isnan(days)
    stamps = np.floor(days[dated]).astype(np.int64).astype("datetime64[D]").astype("datetime64[M]")
    if len(np.unique(stamps)) > _MOST_MONTHS:
        stamps = stamps.astype("datetime64[Y]")
    periods, places = np.unique(stamps, return_inverse=True)
    codes = np.full(len(days), -1)
    codes[dated] = places
    return [Group(group=str(period)) for period in periods], codes
