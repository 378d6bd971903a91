"""Rows that say nothing of how ordinary leads end: an import, and leads that nobody worked."""

import numpy as np

from app.engine.features.calendar import calendar_day
from app.engine.roles.coding import AnswerColumn
from app.engine.roles.effort import names_an_effort, says_unworked
from app.engine.stats.arrays import Floats, Mask
from app.engine.tables.filters import Condition, matching_rows
from app.engine.tables.table import Column, Table
from app.engine.training.history import History
from app.engine.training.specification import Specification
from app.errors import ask_later, question

# An import holds this share of the leads or of the wins, and so many times a usual day's leads.
_LEAST_SHARE, _USUAL_DAYS = 0.05, 15
_FEWEST_DAYS = _FEWEST_LEADS = 30
# Its share of wins differs if it does so by this factor, and by so many standard errors.
_DIFFERENT, _BEYOND_CHANCE = 1.2, 4.0
_NEARLY_ALL = 0.9
# Unworked leads win so many times less often. A counter that merely starts at 0 has about as many
# leads at 1; one that shows who was passed over has this many times more at 0.
_RARER, _PILED_AT_ZERO = 20, 1.5


def set_imports_aside(history: History) -> None:
    """The day of an import is no lead's own. If its leads also end unlike the rest, they go."""
    if history.dates is None:
        return
    days, won = np.floor(history.dates), history.outcomes == 1
    leads = history.used if history.open_leads is None else history.used | history.open_leads
    distinct, sizes = np.unique(days[leads & ~np.isnan(days)], return_counts=True)
    if len(distinct) < _FEWEST_DAYS:
        return
    for day in distinct[sizes >= max(_USUAL_DAYS * np.median(sizes), _FEWEST_LEADS)]:
        batch, rest = leads & (days == day), leads & (days != day)
        if max(batch.sum() / leads.sum(), won[batch].sum() / won[leads].sum()) < _LEAST_SHARE:
            continue
        own, usual = (np.average(won[x], weights=history.counts[x]) for x in (batch, rest))
        error = np.sqrt(won[leads].var() * (1 / batch.sum() + 1 / rest.sum()))
        alike = abs(own - usual) < max(_BEYOND_CHANCE * error, (_DIFFERENT - 1) * usual)
        if alike or won[rest].sum() < _FEWEST_LEADS:
            history.dates = np.where(batch, np.nan, history.dates)
            finding = (
                f"{batch.sum():,} leads were entered on {calendar_day(day)}, and count as old."
            )
            history.find("import", finding, history.study.date_column)
        elif own > _NEARLY_ALL or not _has_own_value(history.table, batch, rest):
            why = (
                f"they were all entered on {calendar_day(day)}, and won {own:.0%} of the time "
                f"against {usual:.0%}, for no reason that a column shows"
            )
            _leave_out(history, batch, "imported", why)
        else:
            history.batches = history.batches | batch


def set_unworked_aside(history: History, spec: Specification) -> None:
    """A lead that nobody called could not win, whatever it would have done if called."""
    if history.open_leads is not None and history.open_leads.any():
        states = AnswerColumn(history.table, spec.target)
        unworked = [each for each in states.answers(history.open_leads) if says_unworked(each)]
        history.open_leads = history.open_leads & (states.places(unworked) < 0)
    decided = {spec.target, *spec.exclude, *spec.named_terms, *(x.column for x in spec.where)}
    decided.update(history.table.origin.added if history.table.origin else ())
    for column in history.table.columns:
        if column.name in decided or not names_an_effort(column.name):
            continue
        if (worked := _shows_work(history, column)) is None:
            continue
        idle = ~matching_rows(history.table, [worked])
        if not _never_win(history, idle):
            continue
        if (idle & history.used).sum() >= _LEAST_SHARE * history.used.sum():
            text = (
                f"By '{column.name}', nobody worked on {(idle & history.used).sum():,} of the "
                "leads, and they all but never won. Counted as losses, they would make every lead "
                "look worse than it is once contacted. Learn only from the leads that were worked?"
            )
            remedy = "To do so, filter them in `where`. To count all, name the column in `exclude`."
            ask_later(
                question(
                    "leads_not_worked",
                    text,
                    field="where",
                    remedy=remedy,
                    other_fields=["exclude"],
                    column=column.name,
                    suggested=[worked.model_dump(exclude_none=True)],
                )
            )
        _leave_out(history, idle, "not_worked", f"by '{column.name}', nobody worked on them")


def _leave_out(history: History, rows: Mask, reason: str, why: str) -> None:
    history.leave_out(rows, reason, why)
    if history.open_leads is not None:
        history.open_leads = history.open_leads & ~rows


def _has_own_value(table: Table, batch: Mask, rest: Mask) -> bool:
    """As the leads of a trade show have their source, from which a model learns how they differ."""
    for column in table.columns:
        if column.type in ("category", "boolean"):
            codes = table.levels(column.name).codes + 1
            usual = codes == np.bincount(codes[batch]).argmax()
            if usual[batch].mean() > _NEARLY_ALL and usual[rest].mean() < 1 - _NEARLY_ALL:
                return True
    return False


def _shows_work(history: History, column: Column) -> Condition | None:
    """The test that a lead passes once somebody has worked on it."""
    name = column.name
    if column.type == "boolean":
        return Condition(column=name, op="eq", value=True)
    if column.type == "number":
        efforts: Floats = history.table.numbers(name).values[history.matching]
        piled = (~(efforts > 0)).sum() > _PILED_AT_ZERO * (efforts == 1).sum()
        return Condition(column=name, op="gt", value=0) if piled else None
    values = history.table.levels(name).labels if column.type == "category" else []
    if unworked := [each for each in values if says_unworked(each)]:
        return Condition(column=name, op="not_in", value=[*unworked, None])
    return Condition(column=name, op="not_blank")


def _never_win(history: History, idle: Mask) -> bool:
    leads = history.used if history.open_leads is None else history.used | history.open_leads
    won, idle, worked = history.outcomes == 1, idle & leads, ~idle & leads
    if idle.sum() < _LEAST_SHARE * leads.sum() or not worked.any():
        return False
    expected = idle.sum() * won[worked].mean()
    return bool(expected >= _RARER and won[idle].sum() <= expected / _RARER)
