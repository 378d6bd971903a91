from collections.abc import Iterator
from typing import Any

import polars as pl

from app.api.datasets.service import open_table
from app.api.datasets.tables import Dataset
from app.api.decisions import examples
from app.api.decisions import service as decisions
from app.api.decisions.campaigns.learning import measured_anyway
from app.api.decisions.campaigns.schemas import CampaignAnswer, CampaignRequest, ContributionFrom
from app.api.decisions.kind import DecisionKind, KindWords
from app.api.decisions.tables import Campaign, Decision, Valuation
from app.api.decisions.valuations.schemas import ValuationRequest
from app.api.decisions.valuations.service import VALUATIONS
from app.api.models.registry import load_version
from app.api.models.service import load_held_out, with_its_past
from app.engine.decisions.campaigns.figures import MeasuredAnyway, WinValues
from app.engine.decisions.campaigns.leads import uses_value_if_won
from app.engine.decisions.campaigns.planning import plan, plan_for_buyers
from app.engine.decisions.campaigns.suitability import (
    require_a_suitable_model,
    require_an_offer_to_buyers,
    require_money,
)
from app.engine.decisions.campaigns.terms import CampaignTerms
from app.engine.decisions.campaigns.win_values import win_values
from app.engine.decisions.result import OnProgress, Result
from app.engine.decisions.valuation_terms import ValuationTerms
from app.engine.scorecard.messages import listed
from app.errors import Problem, question
from app.platform.runtime import Runtime

_ERROR, _RANK = "leadlift_error", "leadlift_rank"
# The valuation's terms stay with a retention campaign, which may outlive it.
_VALUATION = "valuation_request"
_WIN_VALUES = "win_values"
_MEASURED = "measured_anyway"


class Campaigns(DecisionKind[CampaignRequest, CampaignAnswer]):
    table, request, answer = Campaign, CampaignRequest, CampaignAnswer
    examples = examples.CAMPAIGNS
    words = KindWords(
        creating="Pick the leads worth contacting, within a budget, and say what that should earn.",
        downloading="The leads to contact, best first, with your own columns: ready for a CRM "
        "import.",
        reporting="the expected profit, the cut-off, and what other plans would earn",
        download_operation="download_contact_list",
        rows="contacts",
        at_work="Choosing whom to contact",
        next_step="contact those in “{}”, and add the results once they are in.",
        how_to_begin="Open a model of who buys, and make a contact list.",
    )

    def draft(self, runtime: Runtime, request: CampaignRequest) -> Campaign:
        figures: dict[str, Any] = {}
        if request.retention:
            valuation = decisions.get(runtime, Valuation, request.retention.valuation_id)
            request, kept = _on_the_valuation(request, valuation), valuation.request
            if request.dataset_id != kept["dataset_id"]:
                kept = kept | {"as_of": None}  # A newer log counts up to its own last day.
            figures = {_VALUATION: kept}
        if request.contribution_from:
            figures = {_WIN_VALUES: _win_values(runtime, request.contribution_from).model_dump()}
        version = load_version(runtime, request.model)
        if (
            request.economics
            and request.anyway_share is None
            and (measured := measured_anyway(runtime, version))
        ):
            figures[_MEASURED] = measured.model_dump()
        terms = _terms(request, figures)
        if version.model.reads_orders:
            require_an_offer_to_buyers(terms, version.model, version.name)
        else:
            require_a_suitable_model(terms, version.scorecard, version.figures, version.name)
        table = open_table(runtime, request.dataset_id)
        if terms.retention:
            valued_by = terms.retention.valuation
            amounts = {"valuation_id": [valued_by.value_column, valued_by.cost_column]}
        else:
            predicted = uses_value_if_won(terms, version.scorecard, table)
            amounts = {
                "contribution_column": [None if predicted else terms.contribution_column or None]
            }
        campaign = decisions.draft(
            Campaign,
            request=request,
            title="Offer to" if request.retention else "Contact list from",
            version=version,
            table=table,
            columns={
                **amounts,
                "capacity_by": [request.capacity_by],
                "keep": request.keep,
                "opt_outs": [each.column for each in request.opt_outs or ()],
                "ignore_opt_outs": request.ignore_opt_outs,
            },
        )
        campaign.figures = figures
        return campaign

    def work_out(self, runtime: Runtime, decision: Decision, progress: OnProgress) -> Result:
        request = CampaignRequest.model_validate(decision.request)
        version = load_version(runtime, decision.reference)
        table = open_table(runtime, request.dataset_id)
        terms = _terms(request, decision.figures)
        if version.model.reads_orders:
            return plan_for_buyers(terms, version.model.purchases(), table, progress)
        held_out = load_held_out(runtime, version)
        return plan(
            terms, with_its_past(runtime, version), held_out, table, progress, request.dataset_id
        )

    def download(self, runtime: Runtime, decision_id: str) -> Iterator[bytes]:
        def contacts(rows: pl.DataFrame) -> pl.DataFrame:
            return chosen(rows.filter(rows[_RANK].is_not_null()))

        return decisions.rows_as_csv(runtime, self.get(runtime, decision_id), contacts)

    def delete(self, runtime: Runtime, decision_id: str) -> str | None:
        """The data set of its results stays, for models to learn from."""
        results = self.describe(runtime, decision_id).results
        super().delete(runtime, decision_id)
        with runtime.database.read() as session:
            if not (results and session.get(Dataset, results.dataset_id)):
                return None
        return (
            "The data set of its results keeps a copy of the leads until you delete it: "
            f"{listed([results.dataset_id])}."
        )


CAMPAIGNS = Campaigns()


def _on_the_valuation(request: CampaignRequest, valuation: Valuation) -> CampaignRequest:
    """The customers may be a newer list. The model must be the one whose values the user saw."""
    reference = f"{valuation.model}@{valuation.version}"
    if request.model not in ("", valuation.model, reference):
        detail = (
            f"The valuation was made with '{reference}'. Name that as `model`, or leave it out."
        )
        raise Problem("valuation_mismatch", detail)
    dataset_id = request.dataset_id or valuation.request["dataset_id"]
    return request.model_copy(update={"model": reference, "dataset_id": dataset_id})


def _win_values(runtime: Runtime, source: ContributionFrom) -> WinValues:
    valuation = VALUATIONS.describe(runtime, source.valuation_id)
    if valuation.status != "ready":
        finding = f"The valuation is {valuation.status}, so it has no figures."
        raise Problem("valuation_not_ready", finding, status=409)
    require_money(valuation.assumptions.basis != "purchases")
    values = win_values(valuation, valuation.request.group_by, source.margin or 1)
    if valuation.assumptions.basis == "revenue" and source.margin is None:
        text = (
            "The valuation took no cost off, so it gives revenue. What share of that is left "
            "after the costs of goods and service?"
        )
        raise question("margin_required", text, field="contribution_from.margin")
    return values


def _terms(request: CampaignRequest, figures: dict[str, Any]) -> CampaignTerms:
    kept, values = figures.get(_VALUATION), figures.get(_WIN_VALUES)
    measured = figures.get(_MEASURED)
    return request.terms(
        ValuationRequest.model_validate(kept).terms() if kept else None,
        WinValues.model_validate(values) if values else None,
        MeasuredAnyway.model_validate(measured) if measured else None,
    )


def valued(campaign: Decision) -> ValuationTerms:
    """The terms on which a retention campaign valued its customers."""
    return ValuationRequest.model_validate(campaign.figures[_VALUATION]).terms()


def chosen(rows: pl.DataFrame) -> pl.DataFrame:
    """Of the stored rows: the contacted leads, and the control group, which has no rank."""
    return rows.filter(rows[_ERROR].is_null()).drop(_ERROR)


def holdout_list(runtime: Runtime, campaign_id: str) -> Iterator[bytes]:
    def withheld(rows: pl.DataFrame) -> pl.DataFrame:
        return chosen(rows.filter(rows[_RANK].is_null())).drop(_RANK)

    return decisions.rows_as_csv(runtime, decisions.get(runtime, Campaign, campaign_id), withheld)


def skipped_list(runtime: Runtime, campaign_id: str) -> Iterator[bytes]:
    def skipped(rows: pl.DataFrame) -> pl.DataFrame:
        results = [name for name in rows.columns if name.startswith("leadlift_") and name != _ERROR]
        return rows.filter(rows[_ERROR].is_not_null()).drop(results)

    return decisions.rows_as_csv(runtime, decisions.get(runtime, Campaign, campaign_id), skipped)
