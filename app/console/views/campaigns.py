"""The forms that plan a contact list or an offer."""

from typing import Any

from fastapi import APIRouter, Response

from app.api.decisions import service as decisions
from app.api.decisions.campaigns.learning import measured_anyway
from app.api.decisions.campaigns.schemas import CampaignRequest
from app.api.decisions.campaigns.service import CAMPAIGNS
from app.api.decisions.tables import Valuation
from app.api.decisions.valuations.service import VALUATIONS
from app.api.models.registry import load_version
from app.api.models.stored import LoadedVersion
from app.console.addresses import address
from app.console.decision_form import DecisionForm, add_name
from app.console.forms import choices, files
from app.console.forms.conditions import add_conditions_section
from app.console.forms.fields import Choice, Number, Option, Percent, Ticks
from app.console.forms.form import Form, Hyperlink
from app.console.visit import Admin, Visit
from app.engine.explaining.number_formats import money
from app.engine.families.equation_model import VALUE_IF_WON
from app.engine.roles.consent import propose_opt_outs, states_of
from app.engine.tables.table import Table
from app.platform.paging import Paging

router = APIRouter(prefix="/console")

_LATEST = Paging(limit=20)
_CONTROL_GROUPS = [Option(0.0, "None"), *(Option(n / 100, f"{n}%") for n in (5, 10, 20, 50))]


@router.api_route("/models/{model}/campaign", methods=["GET", "POST"])
def plan_contacts(
    visit: Admin,
    model: str,
    file: str | None = None,
    like: str | None = None,
    after: str | None = None,
    holdout: float | None = None,
) -> Response:
    version, title = load_version(visit.runtime, model), "Make a contact list"
    hint = "It picks the leads whose contact should pay."
    form = DecisionForm(
        visit, CAMPAIGNS, version, title, hint=hint, button="Make the list", like=like, after=after
    )
    table = form.add_list("Leads to choose from", files.to_score(version), default=file)
    is_history = form.value_of("dataset_id") == version.request.dataset_id
    if is_history:
        form.add(_past_leads(version, in_sight=True))
    _add_contribution(visit, form)
    if treatments := version.scorecard.treatments:
        usual = (form.earlier.get("economics") or {}).get("contact_cost")
        for arm in treatments.arms:
            form.add(
                Number(("treatment_costs", arm), f"Cost of “{arm}”", default=usual, required=True)
            )
    else:
        form.add(Number("economics.contact_cost", hint="For one lead, won or not.", required=True))
        hint = "Your guess. If you leave it empty, every win is credited to the contact."
        if measured := measured_anyway(visit.runtime, version):
            hint = f"Leave it empty for the {measured.share:.0%} that control groups have measured."
        form.add(Percent("anyway_share", hint=hint))
    _add_limits(form, table, version, holdout)
    if table:
        amounts = choices.columns(table, "number")
        if version.request.second_stage:
            amounts.insert(0, Option(VALUE_IF_WON, "The amount that the model predicts"))
        amounts.insert(0, Option(False, "The same for all"))
        form.add(Choice("contribution_column", options=amounts, empty="Ask me if it matters"))
    hint = "Those who would have bought anyway get it too."
    if treatments:
        for arm in treatments.arms:
            label = f"Discount on each sale with “{arm}”"
            usual = (form.earlier.get("economics") or {}).get("discount") or None
            form.add(Number(("treatment_discounts", arm), label, hint=hint, default=usual))
    else:
        form.add(Number("economics.discount", hint=hint, default=0))
    form.add(Number("economics.contribution_sd", hint="How unsure you are of the value of a win."))
    form.add(Number("economics.sales_cost", default=0))
    form.add(Percent("economics.direct_selling", default=1, hint="Partners close the rest."))
    form.add(Percent("economics.commission", default=0))
    hint = "From below the cut-off, so that the next model learns about them too."
    form.add(Percent("explore_fraction", default=0, hint=hint))
    if not is_history:
        form.add(_past_leads(version, in_sight=False))
    return _start(form, version)


@router.api_route("/valuations/{valuation_id}/offer", methods=["GET", "POST"])
def plan_an_offer(
    visit: Admin,
    valuation_id: str,
    after: str | None = None,
    like: str | None = None,
    holdout: float | None = None,
) -> Response:
    valuation = VALUATIONS.describe(visit.runtime, valuation_id)
    version = load_version(visit.runtime, f"{valuation.model}@{valuation.version}")
    hint = "It goes to the customers for whom it should pay. Use one currency throughout."
    form = DecisionForm(
        visit,
        CAMPAIGNS,
        version,
        "Plan an offer",
        hint=hint,
        button="Make the list",
        like=like,
        after=after,
    )
    form.set("retention.valuation_id", valuation_id)
    need = files.to_apply(
        version, also=[valuation.request.value_column, valuation.request.cost_column]
    )
    table = form.add_list("Customers", need, default=valuation.dataset_id)
    hint = "The share of those who would be lost that the offer keeps or wins back."
    form.add(Percent("retention.save_rate", hint=hint, required=True))
    hint = "For each customer who takes it. Those who would have stayed take it too."
    form.add(Number("retention.offer_cost", hint=hint, required=True))
    form.add(Number("retention.contact_cost", required=True))
    _add_limits(form, table, version, holdout)
    form.add(Number("retention.periods", unit=f"{valuation.assumptions.period}s"))
    return _start(form, version)


def _add_contribution(visit: Visit, form: Form) -> None:
    """It is typed, or else taken from one of the latest valuations that know a new customer."""
    latest, _ = decisions.list_page(visit.runtime, Valuation, paging=_LATEST)
    options = [
        Option(
            each.id,
            f"A new customer, at {money(new['value'])}: {each.title}",
        )
        for each in latest
        if (new := each.figures.get("new_customer"))
    ]
    earlier = (form.earlier.get("contribution_from") or {}).get("valuation_id")
    if all(option.value != earlier for option in options):
        form.earlier.pop("contribution_from", None)
    source = Choice("contribution_from.valuation_id", "Value a win by", options=options)
    source.empty = "A figure that I give"
    if options and form.add(source):
        hint = "The share of that value which is left after costs, if none were taken off."
        form.add(Percent("contribution_from.margin", "Margin", hint=hint))
    else:
        hint = "The margin that a new customer brings on average. Use one currency throughout."
        form.add(Number("economics.contribution", hint=hint, required=True))


def _past_leads(version: LoadedVersion, *, in_sight: bool) -> Choice:
    """It is `in_sight` if the list is the one that the model learnt from."""
    options = [
        Option(False, "Leave them out"),
        Option(True, "Consider them too, for a repeat mailing"),
    ]
    field = Choice(
        "include_closed", options=options, default=False, required=True, in_sight=in_sight
    )
    field.hint = "Those who are won or lost already, or whom the model learnt from."
    if in_sight and not files.has_open_leads(version) and version.figures.meaning != "churn":
        field.hint = "The model learnt from all of this file. To reach new leads, upload those."
    return field


def _add_opt_outs(form: Form, table: Table, version: LoadedVersion) -> list[str]:
    """A field for each column that needs an answer or had one. Gives all that may hold opt-outs."""
    if isinstance(stated := form.earlier.get("opt_outs"), list):
        form.earlier["opt_outs"] = {each["column"]: each["values"] for each in stated}
    roles = [each.role for each in propose_opt_outs(table)]
    outcome = table.find(version.request.target)
    unsure = [r.column for r in roles if not (r.certain or table.find(r.column) is outcome)]
    for name in dict.fromkeys([*unsure, *(form.earlier.get("opt_outs") or ())]):
        if table.find(name):
            options = [Option(each, each or "(blank)") for each in states_of(table, name)]
            label = f"Which values of “{name}” mean: do not contact?"
            hint = "If none does, set the column aside under “Opt-outs that do not apply”."
            form.add(
                Ticks(("opt_outs", name), label, options=options[: choices.MOST_VALUES], hint=hint)
            )
    return [role.column for role in roles]


def _as_request(sent: dict[str, Any]) -> CampaignRequest:
    stated = [{"column": name, "values": each} for name, each in sent.get("opt_outs", {}).items()]
    return CampaignRequest.model_validate(sent | {"opt_outs": stated or None})


def _add_limits(
    form: Form, table: Table | None, version: LoadedVersion, holdout: float | None
) -> None:
    """The fields of every campaign. It ends in the section of further options.

    `holdout` is the control group that an earlier list proposed.
    """
    opt_outs = _add_opt_outs(form, table, version) if table else []
    form.add(Number("budget", hint="Optional. The most to spend on contacts."))
    if holdout:
        form.earlier["holdout_fraction"] = holdout
    hint = "A random share of the chosen is left alone, so that you can measure what contact adds."
    form.add(
        Choice(
            "holdout_fraction",
            options=_CONTROL_GROUPS,
            default=0.0,
            hint=hint,
            required=True,
            in_sight=True,
        )
    )
    add_name(form)
    if table:
        add_conditions_section(form, table)
    form.section("More options", folded=True)
    form.add(Number("capacity", hint="As many as your team can handle."))
    if table:
        label, hint = "That many for each", "Such as the owner, so that everybody gets a list."
        form.add(Choice("capacity_by", label, options=choices.columns(table), hint=hint))
    if opt_outs:
        hint = "Such as “Do not call”, for an e-mail."
        form.add(Ticks("ignore_opt_outs", options=[Option(n, n) for n in opt_outs], hint=hint))
    if version.model.scores_rows:
        hint = "This list really differs in these, and they are not filled in later."
        form.add(Ticks("keep", options=[Option(n, n) for n in version.figures.features], hint=hint))


def _start(form: DecisionForm, version: LoadedVersion) -> Response:
    retraining = ("models", version.reference, "retrain")
    without_it = Hyperlink("Train again without it", address(*retraining))
    form.remedies = {
        "randomised_test": Hyperlink(
            "Train again, as a test", address(*retraining, question="test")
        ),
        "wrong_meaning": Hyperlink("Train again", address(*retraining)),
        "column_shifted": without_it,
        "column_out_of_range": without_it,
    }
    return form.answer(_as_request)
