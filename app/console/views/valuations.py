"""The form that values customers."""

from fastapi import APIRouter, Response

from app.api.decisions.valuations.service import VALUATIONS
from app.api.models.registry import load_version
from app.api.models.stored import LoadedVersion
from app.console.addresses import address
from app.console.decision_form import DecisionForm, add_name, add_period
from app.console.forms import choices, files
from app.console.forms.conditions import add_conditions_section
from app.console.forms.fields import Choice, Date, Number, Percent
from app.console.forms.form import Form, Hyperlink
from app.console.visit import Admin
from app.engine.tables.table import Table

router = APIRouter(prefix="/console")


@router.api_route("/models/{model}/valuation", methods=["GET", "POST"])
def value_customers(
    visit: Admin,
    model: str,
    file: str | None = None,
    like: str | None = None,
    after: str | None = None,
) -> Response:
    version, title = load_version(visit.runtime, model), "Value your customers"
    form = DecisionForm(
        visit, VALUATIONS, version, title, button="Value them", like=like, after=after
    )
    of_a_log = version.model.reads_orders
    retraining = address("models", version.reference, "retrain")
    form.remedies = {"has_ever_left": Hyperlink("Train again, with tenure", retraining)}
    label = "Order log" if of_a_log else "Customers"
    table = form.add_list(label, files.to_apply(version), default=file)
    period = add_terms(form, version, table)
    if table:
        hint = "Optional. Such as the channel, to see where the best customers come from."
        form.add(Choice("group_by", "Also by", options=choices.columns(table), hint=hint))
    add_name(form)
    if table:
        add_conditions_section(form, table)
    form.section("More options", folded=True)
    form.add(Number("acquisition_cost", hint="To compare with what a new customer is worth."))
    if of_a_log:
        form.add(Date("as_of", hint="The last day that counts. Empty: the newest in the log."))
    else:
        hint = f"For a customer who has left, in any one {period}."
        form.add(Percent("reactivation_probability", hint=hint, default=0))
    return form.answer()


def add_terms(form: Form, version: LoadedVersion, table: Table | None) -> str:
    """What any valuation needs. Gives the period."""
    period = add_period(form)
    form.add(Number("horizon", unit=f"{period}s", required=True))
    if version.model.reads_orders:
        _add_spend(form, version)
    else:
        _add_revenue(form, version, table, period)
    hint = "How much less money is worth a year later."
    form.add(Percent("annual_discount_rate", hint=hint, default=0))
    return period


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
