"""Champion and challenger: whether training again on newer outcomes beats the version in use.

Half of the leads that the champion has not seen teach the challenger, and the other half judge
both. After a change in the market the old rows mislead, so the challenger forgets them if that
makes it clearly better. Only once it has won is it fitted again, with the rows that judged it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from app.engine.decisions.comparison import read_test, require_alike, unfair_columns
from app.engine.decisions.head_to_head import (
    FEWEST_EVENTS,
    Fold,
    HeadToHead,
    Referee,
    mean_and_error,
)
from app.engine.decisions.refitting import HALVES, lead_keys
from app.engine.decisions.unseen import Novelty
from app.engine.decisions.version import TrainedVersion
from app.engine.families.equation_model import EquationModel
from app.engine.families.family import Trained
from app.engine.features.calendar import calendar_day
from app.engine.stats.arrays import Floats, Mask
from app.engine.stats.held_out import HeldOut
from app.engine.tables.table import Table
from app.engine.training.specification import Specification
from app.errors import Problem, note

# The level is tested at every look of every retraining, so chance has to be ruled out firmly.
_BEYOND_CHANCE = 3.0
# A total can fall short by this share only because the slowest wins have not come yet.
_MATERIAL_MISS = 0.1

# Each step back in memory keeps this share of the leads: few enough steps, and each a real change.
_SHARE_REMEMBERED = 1 / 3
# What is remembered has so many events to learn from, and spans so many slow sales. With less, its
# level and its timing would rest on the quick wins alone.
_FEWEST_EVENTS_REMEMBERED = 100
_FEWEST_SALES_CYCLES = 3

# From the rows, and further columns to leave out.
Train = Callable[[Table, Sequence[str]], Trained[Any]]


class LevelMiss(NamedTuple):
    """The mean outcome that the champion expected of the leads new to it, and the one that came."""

    expected: float
    actual: float


@dataclass(frozen=True)
class Challenge:
    """`winner` is the challenger fitted on all that it remembers, or None if the champion stays.

    `leaks` are columns that it was denied, since they may be known only after the outcome. With
    a day in `since`, it forgot the leads from before.
    """

    result: HeadToHead
    level: LevelMiss | None
    winner: Trained[Any] | None
    leaks: Sequence[str] = ()
    since: date | None = None


def challenge(
    champion: TrainedVersion,
    table: Table,
    spec: Specification,
    *,
    new: Novelty,
    days: Floats,
    train: Train,
) -> Challenge:
    model, leaks = champion.model, list[str]()

    def train_fairly(rows: Table) -> Trained[Any]:
        """A leak would win any test on decided leads."""
        while True:
            trained = train(rows, leaks)
            require_alike(model, trained.model)
            rival = TrainedVersion(trained.model, trained.figures, spec, lambda: None)
            found = unfair_columns(rival, champion, table, spec, older=False)
            columns = {trained.model.sources[each["column"]].column for each in found}
            if not (further := sorted(columns - {*leaks, *spec.named_terms})):
                return trained
            leaks.extend(further)

    keys = lead_keys([model], [table])[0]
    referee, held = Referee(read_test([model], table, spec), model, keys), keys % HALVES == 0
    if model.keep_time_since_training(referee.test):
        # Every customer's latest periods are new, and not only those of new customers.
        everybody = np.ones(table.rows, bool)
        new, days = Novelty(everybody, everybody), np.full(table.rows, np.nan)
    judged = new.unseen & held
    referee.admit(model)
    referee.require_enough(judged)
    teaching, remembered = ~(new.later & held), np.ones(table.rows, bool)
    challenger = train_fairly(table.take(teaching)).model
    referee.admit(challenger)
    referee.require_enough(judged)
    while (newer := _newest_part(referee, challenger, remembered, teaching, days)) is not None:
        try:
            rival = train_fairly(table.take(newer & teaching)).model
        except Problem as problem:
            if problem.status != 422:
                raise
            break  # These rows alone cannot settle what training asks.
        if not _is_clearly_better(referee, Fold(challenger, rival, judged & newer), days):
            break
        challenger, remembered = rival, newer
    judged &= remembered
    looks = referee.looks(judged, days)
    for span in looks:
        result = referee.judge([Fold(model, challenger, judged)], span, len(looks))
        level = level_miss(*(referee.scores(x, new.unseen & span) for x in (model, challenger)))
        if result.is_clear or has_won(result, level):
            break
    if not has_won(result, level):
        return Challenge(result, level, None, leaks)
    since = None if remembered.all() else calendar_day(days[remembered].min())
    winner = train_fairly(table.take(remembered) if since else table)
    if since:
        finding = f"It learnt only from the leads since {since}, as the older ones made it worse."
        winner.figures.notes.append(note("old_leads_forgotten", finding))
    return Challenge(result, level, winner, leaks, since)


def _newest_part(
    referee: Referee, model: EquationModel, rows: Mask, teaching: Mask, days: Floats
) -> Mask | None:
    """None if it is too little to learn from. A tenure model needs its old customers."""
    dated = days[rows & referee.test.used & ~np.isnan(days)]
    if model.clock_column or not len(dated):
        return None
    start, cycle = np.floor(np.quantile(dated, 1 - _SHARE_REMEMBERED)), model.study.sales_cycle
    newer: Mask = days >= start
    slow_sale = cycle.nine_in_ten_days if cycle else 0
    is_long_enough = dated.min() < start <= np.nanmax(days) - _FEWEST_SALES_CYCLES * slow_sale
    has_enough = referee.events(newer & teaching) >= _FEWEST_EVENTS_REMEMBERED
    return newer if is_long_enough and has_enough else None


def _is_clearly_better(referee: Referee, fold: Fold, days: Floats) -> bool:
    """The second model, on the newest leads that can tell. It must still serve forecasts."""
    first, second = fold.first, fold.second
    if first.study.pipeline and not second.study.pipeline:
        return False
    referee.admit(second)
    if referee.events(fold.rows) < FEWEST_EVENTS:
        return False
    looks = referee.looks(fold.rows, days)
    results = (referee.judge([fold], span, len(looks)) for span in looks)
    return next((each.winner == 1 for each in results if each.is_clear), False)


def has_won(result: HeadToHead, level: LevelMiss | None) -> bool:
    return result.gain.low > 0 or (level is not None and result.gain.value > 0)


def level_miss(champion: HeldOut, challenger: HeldOut) -> LevelMiss | None:
    """The champion's total, if it is clearly off and the challenger mends most of that.

    A shift δ in the log-odds is δ·√I standard errors in the total of leads with information I. In
    the gain in loss it is half that, and only half of the leads are left to show it. So a market
    that has moved in level alone shows here on an eighth of the leads.
    """
    miss, error = mean_and_error(champion.scores - champion.outcomes, champion)
    left, _ = mean_and_error(challenger.scores - challenger.outcomes, challenger)
    actual = float(np.average(champion.outcomes, weights=champion.weights))
    is_off = abs(miss) > max(_BEYOND_CHANCE * error, _MATERIAL_MISS * abs(actual + miss))
    return LevelMiss(actual + miss, actual) if is_off and abs(left) < abs(miss) / 2 else None
