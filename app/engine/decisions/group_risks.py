"""Subscribers' groups, held against their own leavers where the model does not know the column.

Such a model gives every group the average risk, so a channel whose customers leave at once would
look as good as any. The leavers in the list show that. But a column that no training has screened
may have changed as they left, and one ratio does not hold at every tenure, since the fickle groups
thin out. So the range allows for no correction, and for twice as much.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from app.engine.decisions.eligible_rows import EligibleRows
from app.engine.decisions.groups import Grouping, place_in_groups
from app.engine.decisions.model_error import spread_evenly
from app.engine.decisions.valuation_figures import GroupValue
from app.engine.decisions.valuation_terms import ValuationTerms
from app.engine.decisions.version import TrainedVersion
from app.engine.features.frame import Frame
from app.engine.scorecard.table_scores import read_leads
from app.engine.stats.arrays import Floats, sums_by
from app.engine.stats.attribute_effects import drawn_together
from app.engine.stats.measures import Z95
from app.engine.tables.table import Table
from app.errors import Problem, note

# So many rows of a list show any difference that matters.
_MOST_ROWS = 50_000
# Groups that are alike are taken to differ in so few lists.
_BY_CHANCE = 0.05
# A column of the frame. A user's names are trimmed, so none can be this one.
_GROUP = " group"


class _Leavers(NamedTuple):
    """Of each group: how many left, and how many the model expects, scaled to the same sum."""

    counted: Floats
    expected: Floats


def held_against_leavers(
    groups: list[GroupValue],
    terms: ValuationTerms,
    version: TrainedVersion,
    eligible: EligibleRows,
    grouping: Grouping,
    customers: Frame,
    margins: Floats,
) -> list[GroupValue]:
    """`eligible` gets a note if the groups' figures move, or cannot be checked."""
    assert terms.group_by
    risks = _relative_risks(version, eligible, eligible.table.column(terms.group_by).name, grouping)
    if risks is None:
        return groups
    today = version.model.churn_risk(terms.period, terms.churn_window)
    of_today, of_new = (
        _value_factors(terms, risk.by_period, customers, margins, grouping, risks).T
        for risk in (today, version.model.risk_from_joining(terms.period) or today)
    )
    return list(map(_allowing_for, groups, of_today, of_new))


def _relative_risks(
    version: TrainedVersion, eligible: EligibleRows, column: str, grouping: Grouping
) -> Floats | None:
    """Each group's risk over the model's: a row for the estimate, and one for each end.

    None if the model knows the column, or the list shows no difference beyond chance.
    """
    leaks = {each.column for each in version.figures.left_out if each.reason == "leakage"}
    if column in version.model.sources or len(grouping.groups) < 2:
        return None
    rows = np.flatnonzero(eligible.matching)
    table = eligible.table.take(rows[:: 1 + len(rows) // _MOST_ROWS])
    leavers = None if column in leaks else _leavers(version, table, column, grouping)
    unknown = f"The model does not use '{column}'"
    if leavers is None:
        finding = (
            f"{unknown}, and this list cannot show whether its groups leave at different rates. "
            "Their values and ranges allow for no such difference."
        )
        eligible.notes.append(note("groups_unchecked", finding, column))
        return None
    # Half a leaver on both sides keeps a group that was never at risk at the average.
    counted, expected = (each + 0.5 for each in leavers)
    if special.chdtrc(len(counted) - 1, ((counted - expected) ** 2 / expected).sum()) > _BY_CHANCE:
        return None
    risks, doubts = drawn_together(counted / expected, 1 / expected)
    finding = (
        f"{unknown}, yet its groups leave at different rates. A group's new customer follows its "
        "leavers. The values of today's customers do not, and only their groups' ranges allow for "
        "it. If the column is fixed on joining, train the model with it."
    )
    eligible.notes.append(note("groups_differ", finding, column))
    half_width = np.hypot(Z95 * np.sqrt(doubts), np.log(risks))
    return np.asarray(risks * np.exp(np.outer([0, -1, 1], half_width)))


def _leavers(
    version: TrainedVersion, table: Table, column: str, grouping: Grouping
) -> _Leavers | None:
    """None unless the table has leavers in these groups, with all that training needed of them."""
    model = version.model
    spec = version.request.model_copy(update={"where": None, "weight_column": None})
    try:
        history = model.read_history(table, model.as_studied(table, spec))
    except Problem:
        return None
    leads, places = read_leads(model, table), place_in_groups(table, column, grouping.groups)
    history.leave_out(leads.failed | (places < 0), "not_scored", "they have no score or no group")
    if not history.outcomes[history.used].any():
        return None
    frame = leads.frame.with_columns({_GROUP: places.astype(np.float64)})
    sample = model.expand(history.sample(frame.take(np.flatnonzero(history.used))))
    codes = sample.frame.numbers(_GROUP).astype(np.int64)
    counted, expected = (
        sums_by(codes, sample.counts * each, len(grouping.groups))
        for each in (sample.outcomes, model.values(sample.frame))
    )
    return _Leavers(counted, expected * counted.sum() / (expected.sum() or 1))


def _value_factors(
    terms: ValuationTerms,
    by_period: Callable[[Frame], Iterator[Floats]],
    customers: Frame,
    margins: Floats,
    grouping: Grouping,
    risks: Floats,
) -> Floats:
    """What the groups' values are multiplied by, if their hazards are by these `risks`."""
    sizes = np.abs(margins)
    rows = np.concatenate([each[spread_evenly(sizes[each])] for each in grouping.members()])
    codes, churn = grouping.codes[rows], list(by_period(customers.take(rows)))

    def totals(powers: Floats | float) -> Floats:
        moved = (1 - (1 - each) ** powers for each in churn)
        return sums_by(codes, terms.project(sizes[rows], moved).clv)

    plain, moved = totals(1.0), np.array([totals(each[codes]) for each in risks])
    return np.asarray(np.divide(moved, plain, out=np.ones_like(moved), where=plain > 0))


def _allowing_for(group: GroupValue, of_today: Floats, of_new: Floats) -> GroupValue:
    """With its value factors. `mean_clv` stays the mean of the group's rows."""

    def reaching(figures: object, name: str, factors: Floats) -> dict[str, Any]:
        low, high = getattr(figures, f"{name}_low"), getattr(figures, f"{name}_high")
        if low is None:
            return {}
        ends = np.outer([low, high], factors)
        return {f"{name}_low": float(ends.min()), f"{name}_high": float(ends.max())}

    if new := group.new_customer:
        moved = {"value": float(new.value * of_new[0])}
        new = new.model_copy(update=reaching(new, "value", of_new) | moved)
    return group.model_copy(update=reaching(group, "mean_clv", of_today) | {"new_customer": new})
