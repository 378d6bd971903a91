"""Feeding a campaign its outcomes."""

from datetime import date

from app.api.datasets.service import erase, open_table, storing_table
from app.api.datasets.tables import LONGEST_NAME
from app.api.decisions import service as decisions
from app.api.decisions.campaigns.schemas import ResultsAnswer, ResultsRequest
from app.api.decisions.campaigns.service import CAMPAIGNS, chosen, valued
from app.api.decisions.tables import Campaign
from app.api.models.registry import load_version
from app.engine.decisions.campaigns.figures import OWN_ID
from app.engine.decisions.campaigns.later_orders import match_orders
from app.engine.decisions.campaigns.matching import Matched, match_outcomes
from app.engine.decisions.campaigns.maturity import Maturity, maturity_of, offer_wait
from app.engine.decisions.campaigns.next_test import CONTROL, GROUP_COLUMN, with_outcomes
from app.engine.decisions.campaigns.results import measure, read_ledger
from app.engine.roles.names import is_own_output
from app.engine.tables.reading import read_frame
from app.engine.tables.table import Table
from app.errors import Problem
from app.platform.db import utc_now
from app.platform.runtime import Runtime


def record_results(runtime: Runtime, *, campaign_id: str, request: ResultsRequest) -> ResultsAnswer:
    """They replace any earlier ones, and their copy of the leads, since outcomes keep coming in."""
    stored = decisions.get(runtime, Campaign, campaign_id)
    everything, source = decisions.stored_rows(runtime, stored)
    campaign, rows = CAMPAIGNS.as_answer(stored), chosen(everything.collect())
    asked, outcome = campaign.request, campaign.outcome
    if outcome is None:
        detail = "The campaign's model was deleted before it could say how to read outcomes."
        raise Problem("model_not_found", detail, status=404)
    if rows.is_empty():
        raise Problem("no_rows", "The campaign chose nobody, so it has no results.")
    own = rows.drop([name for name in rows.columns if is_own_output(name) and name != OWN_ID])
    listed = read_frame(own, source, profile=False)
    matched, maturity = _read_outcomes(runtime, stored, request, listed)
    deal = asked.deal(campaign.win_values)
    ledger = read_ledger(rows, campaign, deal, asked.anyway_share, asked.terms().discount)
    figures = measure(ledger, matched, maturity, of_churn=outcome.meaning == "churn")

    cells = with_outcomes(listed, ledger.contacted, matched.wins, outcome.column, outcome.meaning)
    name = f"Results of {campaign.title}"[:LONGEST_NAME]
    sources = {request.dataset_id, campaign.request.dataset_id}
    copy = storing_table(runtime, table=read_frame(cells, source), name=name, made_from=[*sources])
    with copy as (session, dataset):
        dataset.results_of = campaign_id
        training = {"dataset_id": dataset.id, "target": outcome.column, "meaning": outcome.meaning}
        if figures.effect:
            training |= {"treatment_column": GROUP_COLUMN, "control": CONTROL}
        results = ResultsAnswer(
            **dict(figures),
            dataset_id=dataset.id,
            training=training,
            created_at=utc_now(),
            request=request,
        )
        earlier = decisions.replace_figure(
            session, stored, "results", results.model_dump(mode="json")
        )
        if earlier:
            erase(runtime, session, earlier["dataset_id"])
    return results


def _read_outcomes(
    runtime: Runtime, stored: Campaign, request: ResultsRequest, listed: Table
) -> tuple[Matched, Maturity]:
    campaign, outcomes = CAMPAIGNS.as_answer(stored), open_table(runtime, request.dataset_id)
    known, offer, planned_on = campaign.outcome, campaign.retention, campaign.created_at.date()
    assert known is not None
    today, terms = utc_now().date(), request.terms()
    if offer and offer.wins_back and not (request.outcome_column or outcomes.find(known.column)):
        model = load_version(runtime, f"{campaign.model}@{campaign.version}").model.purchases()
        if outcomes.find(model.id_column) and outcomes.find(model.date_column):

            def valued_as_of() -> date:
                log, valuation = open_table(runtime, campaign.request.dataset_id), valued(stored)
                return model.customers(log, valuation.where, valuation.as_of).as_of

            return match_orders(
                terms,
                model,
                listed,
                outcomes,
                wait=offer_wait(offer),
                planned_on=planned_on,
                valued_as_of=valued_as_of,
                today=today,
            )
    days = request.contacted_on or planned_on, request.as_of or today
    maturity = maturity_of(known.wait, *days, stated=request.contacted_on is not None)
    return match_outcomes(terms, known, listed, outcomes), maturity


def latest_results(runtime: Runtime, campaign_id: str) -> ResultsAnswer:
    if results := CAMPAIGNS.describe(runtime, campaign_id).results:
        return results
    detail = "The campaign has no results yet. POST a data set of outcomes to this address."
    raise Problem("results_not_found", detail, status=404)
