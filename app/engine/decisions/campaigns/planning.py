"""From a model, a list of leads and the terms to a contact list with its figures."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from app.engine.decisions.campaigns.added_wins import UpliftProspects, arm_terms
from app.engine.decisions.campaigns.all_wins import WinProspects
from app.engine.decisions.campaigns.figures import OWN_ID, CampaignFigures, CampaignOutcome
from app.engine.decisions.campaigns.leads import eligible_leads
from app.engine.decisions.campaigns.maturity import offer_wait, wait_for_wins
from app.engine.decisions.campaigns.opt_outs import leave_out_opt_outs
from app.engine.decisions.campaigns.outlook import Outlook
from app.engine.decisions.campaigns.prospects import Prospects
from app.engine.decisions.campaigns.retention import (
    RetentionProspects,
)
from app.engine.decisions.campaigns.suitability import MEANING_IN_DOUBT
from app.engine.decisions.campaigns.terms import CampaignTerms
from app.engine.decisions.campaigns.win_back import WinBackProspects, customers_to_contact
from app.engine.decisions.eligible_rows import EligibleRows, with_results, with_their_copies
from app.engine.decisions.result import OnProgress, Result
from app.engine.decisions.version import TrainedVersion, standing_cautions
from app.engine.families.family import Purchases
from app.engine.scorecard.table_scores import score_table
from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.held_out import HeldOut
from app.engine.tables.selection import read_ids
from app.engine.tables.table import Table
from app.errors import gathering_questions


def plan(
    terms: CampaignTerms,
    version: TrainedVersion,
    held_out: HeldOut,
    table: Table,
    progress: OnProgress,
    list_id: str = "list",
) -> Result:
    """`list_id` goes into the ids that leads are given if they bring none."""
    model, valued = version.model, terms.retention and terms.retention.valuation.where
    terms = replace(terms, where=[*(valued or ()), *(terms.where or ())])
    eligible, ids = EligibleRows(table, terms.where), read_ids(table, model.id_column)
    why = "Another row with the same id does not pass the filter."
    eligible.leave_out(with_their_copies(~eligible.matching, ids), "duplicate_filtered", why)
    with gathering_questions():
        leave_out_opt_outs(eligible, ids, terms, model.target)
        progress(0.2)
        prospects = _prospects(terms, version, held_out, eligible, ids, progress)
    figures, outlook = _figures(terms, prospects, eligible, progress)
    # A campaign is made only once any doubt about the model's meaning has been answered.
    cautions = standing_cautions(version.figures)
    figures.notes[:0] = [each for each in cautions if each["code"] != MEANING_IN_DOUBT]
    figures.roles[:0] = [role for role in version.figures.roles if role.field == "meaning"]
    figures.outcome = CampaignOutcome(
        id_column=model.id_column if ids.is_not_null().any() else OWN_ID,
        column=model.target,
        positive=model.positive,
        negative=model.negative,
        meaning=version.figures.meaning or "win",
        wait=offer_wait(figures.retention) if figures.retention else wait_for_wins(version, table),
    )
    lacks_ids = ids.filter(eligible.used).has_nulls() and not table.find(OWN_ID)

    def explain(part: Table, arms: Integers) -> dict[str, Floats | pl.Series]:
        scores = score_table(model, part, arms=arms)
        return {
            "percentile": scores.percentiles,
            "grade": scores.grades,
            "reasons": scores.reasons,
            "notes": scores.notes,
        }

    rows = _rows(eligible, prospects, outlook, explain, list_id if lacks_ids else None)
    return Result(figures, rows, sort_by="leadlift_rank")


def plan_for_buyers(
    terms: CampaignTerms, model: Purchases, table: Table, progress: OnProgress
) -> Result:
    """Its rows are the log's customers."""
    assert terms.retention is not None
    valuation = terms.retention.valuation
    with gathering_questions():
        customers = model.customers(table, valuation.where, valuation.as_of)
        eligible = customers_to_contact(terms, model, customers)
    progress(0.2)
    prospects = WinBackProspects(terms.retention, model.forecaster, customers, eligible)
    figures, outlook = _figures(terms, prospects, eligible, progress)
    figures.outcome = CampaignOutcome(
        id_column=model.id_column,
        column="bought",
        positive=["yes"],
        negative=["no"],
        meaning="win",
        wait=figures.retention and offer_wait(figures.retention),
    )
    rows = _rows(eligible, prospects, outlook, lambda part, arms: {})
    return Result(figures, rows, sort_by="leadlift_rank")


def _figures(
    terms: CampaignTerms, prospects: Prospects, eligible: EligibleRows, progress: OnProgress
) -> tuple[CampaignFigures, Outlook]:
    progress(0.5)
    outlook = Outlook(terms, prospects, eligible.table.take(eligible.used))
    figures = outlook.figures()
    progress(0.6)
    figures.rows, figures.skipped, figures.roles = (
        eligible.table.rows,
        eligible.skipped,
        eligible.roles,
    )
    figures.notes = [*eligible.notes, *figures.notes]
    return figures, outlook


def _prospects(
    terms: CampaignTerms,
    version: TrainedVersion,
    held_out: HeldOut,
    eligible: EligibleRows,
    ids: pl.Series,
    progress: OnProgress,
) -> Prospects:
    if terms.retention:
        return RetentionProspects(terms.retention, version, eligible, progress)
    model, leads = version.model, eligible_leads(terms, version, eligible, ids)
    if model.treatments:
        return UpliftProspects(leads, model, held_out, *arm_terms(model.treatments, terms))
    return WinProspects(leads, held_out, model.study, terms)


def _rows(
    eligible: EligibleRows,
    prospects: Prospects,
    outlook: Outlook,
    explain: Callable[[Table, Integers], dict[str, Floats | pl.Series]],
    list_id: str | None = None,
) -> Iterator[pl.DataFrame]:
    """The chosen leads, of whom the withheld have no rank, and the rows that were left out.

    With a `list_id`, each gets an id from it and the row's place, for its results to come back by.
    """
    chosen, causes = outlook.chosen, eligible.causes()
    rank = pl.Series(np.cumsum(~outlook.withheld)).set(pl.Series(outlook.withheld), None)
    own = {"rank": rank, **prospects.columns(chosen)}
    promise: dict[str, Floats | pl.Series] = {
        "expected_profit": outlook.lead_profits[chosen.leads],
        "explore": pl.Series(np.arange(len(rank)) >= outlook.selected.best),
    }
    places = np.full(eligible.table.rows, -1)
    places[np.flatnonzero(eligible.used)[chosen.leads]] = np.arange(len(rank))
    arms = np.append(chosen.arms, 0)[places]
    for rows, part in eligible.batches((places >= 0) | (eligible.matching & ~eligible.used)):
        said = explain(part, arms[rows])
        notes = {"notes": said.pop("notes")} if said else {}
        among_chosen = pl.Series(places[rows]).replace(-1, None)
        yield with_results(
            part,
            **{name: pl.Series(each).gather(among_chosen) for name, each in own.items()},
            **said,
            **{name: pl.Series(each).gather(among_chosen) for name, each in promise.items()},
            **notes,
            **({"id": f"{list_id}-" + pl.Series(rows + 1).cast(pl.String)} if list_id else {}),
            error=causes.gather(rows),
        )
