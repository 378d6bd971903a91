"""Who on a list has been decided already, and how much time the others still have."""

from datetime import date
from functools import partial

import numpy as np
import polars as pl

from app.engine.decisions.eligible_rows import EligibleRows, with_their_copies
from app.engine.decisions.forecasts.chances import chances_today
from app.engine.decisions.seen import outcomes_as_learnt
from app.engine.decisions.valuation import leave_out_leavers
from app.engine.decisions.version import TrainedVersion
from app.engine.families.equation_model import EquationModel
from app.engine.features.calendar import calendar_day, day_number, newest_day, today
from app.engine.roles.outcomes import says_lost
from app.engine.scorecard.table_scores import Scores
from app.engine.stats.arrays import Floats
from app.engine.tables.table import Table
from app.engine.training.findings import Study
from app.errors import Note

# A lead has a real chance while this share of winners take longer than it has been open.
_REAL_CHANCE = 0.05
# A list has had most of its wins once it shows this share of those that the model expects.
_PLAYED_OUT = 0.6


def leave_out_closed(
    eligible: EligibleRows,
    ids: pl.Series,
    version: TrainedVersion,
    chances: Floats,
    still_to_come: Floats,
) -> None:
    model, table = version.model, eligible.table
    if version.figures.meaning == "churn":  # Those who stayed can be kept again.
        leave_out_leavers(eligible, model)
        return
    leave_out = partial(eligible.leave_out, remedy="`include_closed` takes such leads too.")
    learnt, final = np.full(table.rows, np.nan), _no_is_final(version)
    if past := version.past():
        learnt = outcomes_as_learnt(past, table, model.id_column, model.target)
    else:
        message = (
            "The training data is not stored, so the leads it held cannot be told on this list."
        )
        eligible.notes.append(Note(code="past_leads_unknown", message=message))
    in_play = (still_to_come >= _REAL_CHANCE) & (_has_ages(model.study, table) and not final)
    if table.find(model.target):
        outcomes, blank = model.read_outcomes(table)
        why = f"'{model.target}' says that the lead is won already."
        leave_out(with_their_copies(outcomes == 1, ids), "already_won", why)
        # A list that has had most of its wins is history, in which a no is as final as in training.
        stated = np.isnan(learnt) & ~np.isnan(outcomes + chances)
        played_out = outcomes[stated].sum() > _PLAYED_OUT * chances[stated].sum()
        lost = (outcomes == 0) & ~blank & ~in_play & (final or played_out)
        leave_out(lost, "already_lost", f"'{model.target}' says that the lead is lost.")
    leave_out(learnt == 1, "already_won", "The model learnt the lead as won.")
    why = "The model learnt the lead as one that did not win."
    leave_out((learnt == 0) & ~in_play, "learnt_as_lost", why)


def share_still_to_come(study: Study, table: Table) -> Floats:
    """For each lead, the share of winners who take at least as long as it has been open."""
    if not (_has_ages(study, table) and study.sales_cycle and study.as_of and study.date_column):
        return np.ones(table.rows)
    ages = day_number(_export_day(study, table)) - np.floor(table.dates(study.date_column).values)
    return 1 - study.sales_cycle.share_won(np.nan_to_num(ages) - 1)


def odds_left(model: EquationModel, table: Table, scores: Scores) -> Floats:
    """The factor on each lead's odds for the time that it has been open, as a forecast has it.

    As a factor, it also serves for scores that are corrected later, and for each arm of a test.
    """
    if model.treatments:
        return share_still_to_come(model.study, table)
    chances = chances_today(model, table, scores, _export_day(model.study, table)).values
    with np.errstate(divide="ignore", invalid="ignore"):
        factors = chances * (1 - scores.values) / ((1 - chances) * scores.values)
    return np.where(np.isfinite(factors), factors, 1.0)


def _export_day(study: Study, table: Table) -> date:
    """That of the newer export: the list's, or the training data's."""
    day = day_number(study.as_of) if study.as_of else today()
    if study.as_of and (arrival := table.find(study.date_column or "")):
        day = np.fmax(newest_day(np.floor(table.dates(arrival.name).values)), day)
    return calendar_day(day)


def _has_ages(study: Study, table: Table) -> bool:
    return bool(study.sales_cycle and table.find(study.date_column or ""))


def _no_is_final(version: TrainedVersion) -> bool:
    """In a checkbox, no may mean "not yet". It does not beside a third state, or as "Lost"."""
    has_third_state = version.model.study.stale_after_days is not None or any(
        rows.reason == "open" for rows in version.figures.rows_left_out
    )
    return has_third_state or any(map(says_lost, filter(None, version.model.negative)))
