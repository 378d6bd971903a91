"""The form that values customers."""

from typing import get_args

from fastapi import APIRouter, Response

from app.api.decisions.tables import Valuation
from app.api.decisions.valuations.schemas import ValuationRequest
from app.api.decisions.valuations.service import VALUATIONS
from app.api.models.registry import load_version
from app.api.models.stored import LoadedVersion
from app.console.addresses import address
from app.console.forms import choices
from app.console.forms.conditions import add_conditions_section
from app.console.forms.fields import Choice, Date, Number, Option, Percent, Text
from app.console.forms.form import Form, Hyperlink
from app.console.forms.lists import add_list
from app.console.visit import Admin
from app.console.work import Attempt
from app.engine.money.lifetime import Period
from app.engine.tables.table import Table

router = APIRouter(prefix="/console")

_PERIODS = [Option(period, period.title()) for period in get_args(Period)]


@router.api_route("/models/{model}/valuation", methods=["GET", "POST"])
def value_customers(
    visit: Admin,
    model: str,
    file: str | None = None,
    like: str | None = None,
    after: str | None = None,
) -> Response:
    """It starts from a file, an earlier valuation (`like`) or a stopped job."""
    version = load_version(visit.runtime, model)
    of_a_log = "purchases" in version.model.outputs
    attempt = Attempt(visit, after, Valuation.kind)
    earlier = attempt.request_or_that_of(Valuation, like)
    hint = f"With version {version.version} of {version.name}."
    form = Form(visit, "Value your customers", hint=hint, button="Value them", earlier=earlier)
    retraining = address("models", version.reference, "retrain")
    form.remedies = {"has_ever_left": Hyperlink("Train again, with tenure", retraining)}
    form.set("model", version.reference)
    label = "Order log" if of_a_log else "Customers"
    table = add_list(visit, form, version, label, default=file or version.request.dataset_id)
    period = add_terms(form, version, table)
    if table:
        hint = "Optional. Such as the channel, to see where the best customers come from."
        form.add(Choice("group_by", "Also by", options=choices.columns(table), hint=hint))
    form.add(Text("name", hint="Optional."))
    if table:
        add_conditions_section(form, table)
    form.section("More options", folded=True)
    form.add(Number("acquisition_cost", hint="To compare with what a new customer is worth."))
    if of_a_log:
        form.add(Date("as_of", hint="The last day that counts. Empty: the newest in the log."))
    else:
        hint = f"For a customer who has left, in any one {period}."
        form.add(Percent("reactivation_probability", hint=hint, default=0))
    return attempt.answer(
        form,
        ValuationRequest.model_validate,
        lambda request: VALUATIONS.start(visit.runtime, request).job_id,
    )


def add_terms(form: Form, version: LoadedVersion, table: Table | None) -> str:
    """What any valuation needs. Gives the period."""
    period = (
        form.add(Choice("period", options=_PERIODS, default="month", required=True)) or "period"
    )
    form.add(Number("horizon", unit=f"{period}s", required=True))
    if "purchases" in version.model.outputs:
        _add_spend(form, version)
    else:
        _add_revenue(form, version, table, period)
    hint = "How much less money is worth a year later."
    form.add(Percent("annual_discount_rate", hint=hint, default=0))
    return str(period)


def _add_spend(form: Form, version: LoadedVersion) -> None:
    if not version.figures.amount_column:
        form.add(Number("order_value", hint="If you leave it empty, the values count purchases."))
    hint = "The share of revenue that is left after costs."
    form.add(Percent("margin", hint=hint, default=1, required=True))


def _add_revenue(form: Form, version: LoadedVersion, table: Table | None, period: str) -> None:
    amounts = choices.columns(table, "number") if table else []
    hint = f"What each customer pays in one {period}."
    form.add(Choice("value_column", options=amounts, hint=hint, required=True))
    form.add(Choice("cost_column", options=amounts, hint=f"For one {period}."))
    if not version.scorecard.clock_column:
        hint = (
            f"Within how many {period}s did those with a yes in '{version.request.target}' leave?"
        )
        form.add(Number("churn_window", unit=f"{period}s", hint=hint, required=True))
