"""The form that gives a campaign its outcomes."""

from fastapi import APIRouter, Response

from app.api.decisions.campaigns.results import record_results
from app.api.decisions.campaigns.schemas import ResultsRequest
from app.api.decisions.campaigns.service import CAMPAIGNS
from app.console.forms import choices, files
from app.console.forms.fields import Choice, Date, Option, Ticks
from app.console.forms.form import Form
from app.console.forms.lists import add_file
from app.console.pages import form_page, see
from app.console.visit import Admin
from app.engine.decisions.campaigns.figures import CampaignOutcome
from app.engine.tables.table import Column, Table

router = APIRouter(prefix="/console")


@router.api_route("/campaigns/{campaign_id}/results", methods=["GET", "POST"])
def add_results(visit: Admin, campaign_id: str) -> Response:
    runtime = visit.runtime
    campaign = CAMPAIGNS.describe(runtime, campaign_id)
    hint = "Compare what the campaign promised with what it earned."
    form = Form(visit, "Add the results", hint=hint, button="Work out the results")
    wins_back = bool(campaign.retention and campaign.retention.wins_back)
    hint = "It needs the leads' ids, those of the control group too."
    if wins_back:
        hint = "Your next export of orders, or the customers' ids with who bought."
    known, since = campaign.outcome, (campaign.results or campaign).created_at
    label, need = "File with the outcomes", files.of_outcomes(known).since(since)
    if table := add_file(visit, form, label, need, hint=hint, upload="Upload the outcomes"):
        without = "None: it is a log of orders" if wins_back else None
        outcome = add_outcome_columns(form, table, known, without_outcome=without)
        form.add(Date("contacted_on", hint="Empty: the day on which the list was made."))
        form.section("More options", folded=True)
        form.add(Date("as_of", "Day on which the outcomes were read", hint="Empty: today."))
        add_outcome_values(form, table, outcome, known)
    if form.submit(
        ResultsRequest.model_validate,
        lambda request: record_results(runtime, campaign_id=campaign_id, request=request),
    ):
        return see("campaigns", campaign_id)
    return form_page(visit, form)


def add_outcome_columns(
    form: Form, table: Table, known: CampaignOutcome | None, *, without_outcome: str | None
) -> Column | None:
    """`without_outcome` labels the choice of no outcome column, where a file of events will do."""

    def pick(name: str, usual: str | None) -> str | None:
        found = table.find(usual or "")
        field = Choice(
            name, options=choices.columns(table), required=True, depends_on=["dataset_id"]
        )
        if without_outcome and name == "outcome_column":
            field.required, field.empty = False, without_outcome
        field.default = found and found.name
        chosen = form.add(field)
        return None if chosen is None else str(chosen)

    pick("id_column", known.id_column if known else None)
    return table.find(pick("outcome_column", known.column if known else None) or "")


def add_outcome_values(
    form: Form, table: Table, outcome: Column | None, known: CampaignOutcome | None
) -> None:
    if outcome and outcome.type != "date":
        options, premises = choices.values(table, outcome.name), ["dataset_id", "outcome_column"]
        hint = "With none ticked, they are read as in training."
        form.add(Ticks("positive", options=options, depends_on=premises, hint=hint))
        form.add(Ticks("negative", options=options, depends_on=premises))
    of_leads = not known or known.meaning == "win"
    good, bad = ("A win", "A loss") if of_leads else ("That they stayed", "That they left")
    meanings = [Option("win", good), Option("churn", bad)]
    ask = "Ask me if it matters"
    form.add(Choice("meaning", options=meanings, empty=ask, depends_on=["outcome_column"]))
    missing = [Option(True, "Count as no: it marks only the yeses"), Option(False, "Are unknown")]
    form.add(Choice("missing_means_no", options=missing, empty=ask))
