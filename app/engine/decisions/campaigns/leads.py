"""The leads on a list who may be contacted for a sale, with their scores and contributions."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from app.engine.decisions.campaigns.deal_size import ask_if_wins_differ_in_size
from app.engine.decisions.campaigns.eligibility import (
    leave_out_closed,
    odds_left,
    share_still_to_come,
)
from app.engine.decisions.campaigns.list_shift import require_known_on_arrival
from app.engine.decisions.campaigns.terms import CampaignTerms
from app.engine.decisions.campaigns.win_values import value_of_each_win
from app.engine.decisions.eligible_rows import EligibleRows
from app.engine.decisions.version import TrainedVersion
from app.engine.families.equation_model import VALUE_IF_WON, EquationModel
from app.engine.features.frame import Frame
from app.engine.money.economics import Economics
from app.engine.roles.role import Role
from app.engine.scorecard.table_scores import Scores, score_table
from app.engine.scorecard.unfamiliar import check_list
from app.engine.stats.arrays import Floats, Integers
from app.engine.tables.table import Table
from app.engine.tables.values import name_key
from app.engine.training.figures import Figures
from app.engine.training.findings import Study
from app.errors import Note, Problem, note

# A lead with less than this share of its odds left is worth a note.
_NOTABLY_AGED = 0.9


@dataclass(frozen=True)
class EligibleLeads:
    """`odds_left` is the factor on each lead's odds for the time that it has been open.

    A real contribution strays from its own by the standard deviation `scatter`.
    The `discount` goes to every contacted lead who buys, also one who would have anyway.
    """

    frame: Frame
    probabilities: Floats
    odds_left: Floats
    contributions: Floats
    scatter: float
    economics: Economics
    discount: float

    @property
    def stakes(self) -> Floats:
        return self.economics.stake_of(self.contributions)

    def variance_of_stakes(self, leads: Integers, wins: Floats) -> float:
        return self.economics.variance_of_stakes(wins, self.contributions[leads], self.scatter)


def eligible_leads(
    terms: CampaignTerms, version: TrainedVersion, eligible: EligibleRows, ids: pl.Series
) -> EligibleLeads:
    """Those among the eligible rows once this returns."""
    model, table = version.model, eligible.table
    assert terms.economics is not None
    scores = score_table(model, table, reasons=False)
    if not terms.include_closed:
        still_to_come = share_still_to_come(model.study, table)
        leave_out_closed(eligible, ids, version, scores.values, still_to_come)
    anybody_eligible = eligible.used.any()
    eligible.leave_out_unscored(scores.errors)
    usual = terms.economics.contribution
    contributions, scatter = _contributions(terms, usual, model, version.figures, eligible, scores)
    eligible.leave_out_repeats(ids)
    if anybody_eligible:
        eligible.require_somebody()
        # Rows that fail `where` count too: a filter narrows a list, and shows no leak.
        waiting = np.flatnonzero(eligible.used | ~eligible.matching)
        kept = {name_key(name) for name in (*terms.keep, *version.request.keep)}
        kept.update(map(name_key, table.origin.measured if table.origin else ()))
        keep = [name for name, source in model.sources.items() if name_key(source.column) in kept]
        by_size = terms.win_values and any(each.is_band for each in terms.win_values.groups)
        if terms.contribution_column is None and not by_size:
            leads, chances = table.take(eligible.used), scores.values[eligible.used]
            ask_if_wins_differ_in_size(leads, chances, usual, version.figures.features)
        require_known_on_arrival(version, scores.frame.take(waiting), keep)
    rows = np.flatnonzero(eligible.used)
    eligible.notes += check_list(model, scores.frame, eligible.used)
    factors = odds_left(model, table, scores)[rows]
    eligible.notes += _age_notes(model.study, table, factors)
    return EligibleLeads(
        scores.frame.take(rows),
        scores.values[rows],
        factors,
        contributions[rows],
        scatter,
        terms.economics,
        terms.discount,
    )


def uses_value_if_won(terms: CampaignTerms, model: EquationModel, table: Table) -> bool:
    """Never by default: a second stage may predict months, or revenue instead of margin."""
    name = terms.contribution_column
    if name != VALUE_IF_WON or table.find(name):
        return False
    if VALUE_IF_WON not in model.follow_ups:
        raise Problem(
            "wrong_model_kind",
            "The model does not predict what a win brings.",
            remedy=f"`{VALUE_IF_WON}` needs a `second_stage`, or a column of that name.",
            fields=["contribution_column"],
        )
    return True


def _contributions(
    terms: CampaignTerms,
    contribution: float,
    model: EquationModel,
    trained: Figures,
    eligible: EligibleRows,
    scores: Scores,
) -> tuple[Floats, float]:
    """Each row's contribution, and how far a real one strays from it."""
    column, predicted = terms.contribution_column, model.value_if_won(trained)
    if uses_value_if_won(terms, model, eligible.table):
        assert predicted is not None
        return scores.follow_ups[VALUE_IF_WON], predicted.standard_deviation
    usual, scatter = np.full(eligible.table.rows, contribution), 0.0
    if terms.win_values:
        # Lifetimes are about exponential, so one strays from its mean by as much as that mean.
        usual, scatter = value_of_each_win(terms.win_values, eligible), contribution
    if not column:
        if predicted and column is None:
            finding = f"Every win is worth the same, whatever '{predicted.column}' it should bring."
            remedy = f"To go by that prediction, send `contribution_column: {VALUE_IF_WON}`."
            eligible.notes.append(note("value_if_won_not_used", finding, remedy=remedy))
        return usual, scatter
    own = eligible.amounts(column)
    eligible.roles.append(Role.stated("amount", column, "contribution_column"))
    if blanks := np.count_nonzero(np.isnan(own) & eligible.used):
        finding = f"'{column}' is blank for {blanks:,} leads, so the usual contribution stands in."
        eligible.notes.append(note("blank_contribution", finding, column))
    return np.where(np.isnan(own), usual, own), scatter


def _age_notes(study: Study, table: Table, factors: Floats) -> list[Note]:
    column = study.date_column
    if not (study.sales_cycle and column):
        return []
    if not table.find(column):
        message = f"The list has no '{column}', so every lead counts as new."
        return [Note(code="all_taken_as_new", message=message, column=column)]
    aged = np.count_nonzero(factors < _NOTABLY_AGED)
    message = (
        f"{aged:,} leads have been open for longer than many winners take, so their chances here "
        "are lower than their scores."
    )
    return [Note(code="open_leads_aged", message=message, column=column)] if aged else []
