"""From a model, a list of leads and the terms to a contact list with its figures."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from app.engine.decisions.buyer_valuation import require_terms_for_a_log
from app.engine.decisions.campaigns.added_wins import UpliftProspects, arm_costs
from app.engine.decisions.campaigns.all_wins import WinProspects
from app.engine.decisions.campaigns.eligibility import leave_out_opt_outs, with_their_copies
from app.engine.decisions.campaigns.figures import Outcome
from app.engine.decisions.campaigns.leads import eligible_leads
from app.engine.decisions.campaigns.outlook import Outlook
from app.engine.decisions.campaigns.prospects import Prospects
from app.engine.decisions.campaigns.retention import (
    RetentionProspects,
    offer_periods,
    require_within_horizon,
)
from app.engine.decisions.campaigns.terms import CampaignTerms
from app.engine.decisions.campaigns.win_back import WinBackProspects, customers_to_contact
from app.engine.decisions.result import Report, Result
from app.engine.decisions.roster import Roster, with_results
from app.engine.decisions.valuation import require_churn_risk, require_terms_for_a_list
from app.engine.decisions.version import TrainedVersion
from app.engine.families.equation_model import EquationModel
from app.engine.families.family import Model, Purchases
from app.engine.scorecard.table_scores import score_table
from app.engine.scorecard.wording import NOT_RELIABLE
from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.held_out import HeldOut
from app.engine.tables.selection import read_ids
from app.engine.tables.table import Table
from app.engine.training.figures import Figures
from app.errors import Note, Problem


def require_win_chance(model: Model, name: str) -> None:
    need = (
        ", and whom to contact depends on the chance of a win. Use a logit or probit of who buys, "
        "with no `tenure_column`. If its yes was wrongly taken for leaving, send `meaning: win`."
    )
    if "uplift" in model.outputs:
        need = (
            ". A campaign picks its leads, and its report takes `contribution` and `contact_cost`."
        )
    elif "churn_risk" in model.outputs:
        need += " To keep customers, send a campaign with `retention`."
    elif "purchases" in model.outputs:
        need = (
            ", and not the chance of a win. To choose customers for an offer, make a valuation "
            "with it, and send a campaign with `retention`."
        )
    model.require("win_chance", name, need)


def require_an_offer_to_buyers(terms: CampaignTerms, model: Model, name: str) -> None:
    if terms.retention is None:
        return require_win_chance(model, name)
    require_terms_for_a_log(terms.retention.valuation, model.purchases(), name)
    require_within_horizon(terms.retention)
    if not (model.purchases().amount_column or terms.retention.valuation.order_value):
        raise Problem(
            "order_value_required",
            "The valuation counts purchases, which cannot be set against the offer's costs. Make "
            "one with an `order_value`.",
        )


def require_a_suitable_model(terms: CampaignTerms, model: EquationModel, name: str) -> None:
    if terms.retention:
        require_churn_risk(model, name)
        require_terms_for_a_list(terms.retention.valuation, name)
        offer_periods(terms.retention, model)
        return
    if model.treatments:
        if terms.anyway_share is not None:
            detail = f"'{name}' has measured who would win anyway. Leave out `anyway_share`."
            raise Problem("wrong_model_kind", detail)
        arm_costs(model.treatments, terms.treatment_costs or {}, terms.contact_cost)
        return
    require_win_chance(model, name)
    if terms.treatment_costs:
        detail = f"`treatment_costs` need a model with a `treatment_column`, and '{name}' has none."
        raise Problem("wrong_model_kind", detail)
    if (test := model.study.control_group) and terms.anyway_share is None:
        raise Problem(
            "randomised_test",
            f"'{name}' learnt from a randomised test: '{test.column}' has the control "
            f"'{test.control}'. This campaign would count the wins that come without a contact "
            f"too. Train again with `treatment_column` '{test.column}', to count only those that a "
            "contact adds. If that test was of something else, give an `anyway_share`.",
            column=test.column,
        )


def ranking_notes(trained: Figures) -> list[Note]:
    return [NOT_RELIABLE] if trained.validation and trained.validation.ranks_by_chance else []


def plan(
    terms: CampaignTerms, version: TrainedVersion, held_out: HeldOut, table: Table, report: Report
) -> Result:
    model, valued = version.model, terms.retention and terms.retention.valuation.where
    roster = Roster(table, [*(valued or ()), *(terms.where or ())])
    ids = read_ids(table, model.id_column)
    why = "Another row with the same id does not meet `where`."
    roster.leave_out(with_their_copies(~roster.matching, ids), "duplicate_filtered", why)
    leave_out_opt_outs(roster, ids, terms.ignore_opt_outs)
    report(0.2)
    prospects = _prospects(terms, version, held_out, roster, ids, report)
    report(0.5)
    outlook = Outlook(terms, prospects)
    figures = outlook.figures()
    report(0.6)
    figures.rows, figures.skipped = table.rows, roster.skipped
    figures.notes = [*ranking_notes(version.figures), *roster.notes, *figures.notes]
    figures.outcome = Outcome(
        id_column=model.id_column if ids.is_not_null().any() else None,
        column=model.target,
        positive=model.positive,
        negative=model.negative,
        meaning=version.figures.meaning or "win",
    )
    if terms.holdout_fraction and figures.outcome.id_column is None:
        message = "The model has no id column on this list. Results will need one, in `id_column`."
        figures.notes.append(Note(code="no_id_column", message=message))

    def explain(part: Table, arms: Integers) -> dict[str, Floats | pl.Series]:
        scores = score_table(model, part, arms=arms)
        return {
            "percentile": scores.percentiles,
            "grade": scores.grades,
            "reasons": scores.reasons,
            "notes": scores.notes,
        }

    return Result(figures, _rows(roster, prospects, outlook, explain), sort_by="leadlift_rank")


def plan_for_buyers(terms: CampaignTerms, model: Purchases, table: Table, report: Report) -> Result:
    """Its rows are the log's customers."""
    assert terms.retention is not None
    customers = model.customers(
        table, terms.retention.valuation.where, terms.retention.valuation.as_of
    )
    roster = customers_to_contact(terms, model, table, customers)
    report(0.2)
    prospects = WinBackProspects(terms.retention, model.forecaster, customers, roster)
    report(0.5)
    outlook = Outlook(terms, prospects)
    figures = outlook.figures()
    report(0.6)
    figures.rows, figures.skipped = roster.table.rows, roster.skipped
    figures.notes = [*roster.notes, *figures.notes]
    figures.outcome = Outcome(
        id_column=model.id_column, column="bought", positive=["yes"], negative=["no"], meaning="win"
    )
    rows = _rows(roster, prospects, outlook, lambda part, arms: {})
    return Result(figures, rows, sort_by="leadlift_rank")


def _prospects(
    terms: CampaignTerms,
    version: TrainedVersion,
    held_out: HeldOut,
    roster: Roster,
    ids: pl.Series,
    report: Report,
) -> Prospects:
    if terms.retention:
        return RetentionProspects(terms.retention, version, roster, report)
    model, leads = version.model, eligible_leads(terms, version, roster, ids)
    if model.treatments:
        costs = arm_costs(model.treatments, terms.treatment_costs or {}, terms.contact_cost)
        return UpliftProspects(leads, model, held_out, costs)
    return WinProspects(leads, held_out, model.study, terms.anyway_share)


def _rows(
    roster: Roster,
    prospects: Prospects,
    outlook: Outlook,
    explain: Callable[[Table, Integers], dict[str, Floats | pl.Series]],
) -> Iterator[pl.DataFrame]:
    """The chosen leads, of whom the withheld have no rank, and the rows that were left out."""
    chosen, causes = outlook.chosen, roster.causes()
    rank = pl.Series(np.cumsum(~outlook.withheld)).set(pl.Series(outlook.withheld), None)
    own = {"rank": rank, **prospects.columns(chosen)}
    promise: dict[str, Floats | pl.Series] = {
        "expected_profit": outlook.lead_profits[chosen.leads],
        "explore": pl.Series(np.arange(len(rank)) >= outlook.selected.best),
    }
    places = np.full(roster.table.rows, -1)
    places[np.flatnonzero(roster.used)[chosen.leads]] = np.arange(len(rank))
    arms = np.append(chosen.arms, 0)[places]
    for rows, part in roster.batches((places >= 0) | (roster.matching & ~roster.used)):
        said = explain(part, arms[rows])
        notes = {"notes": said.pop("notes")} if said else {}
        among_chosen = pl.Series(places[rows]).replace(-1, None)
        yield with_results(
            part,
            **{name: pl.Series(each).gather(among_chosen) for name, each in own.items()},
            **said,
            **{name: pl.Series(each).gather(among_chosen) for name, each in promise.items()},
            **notes,
            error=causes.gather(rows),
        )
