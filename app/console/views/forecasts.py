"""The form that forecasts the open deals."""

from fastapi import APIRouter, Response

from app.api.decisions.forecasts.service import FORECASTS
from app.api.models.registry import load_version
from app.console.decision_form import DecisionForm, add_name, add_period
from app.console.forms import choices, files
from app.console.forms.conditions import add_conditions_section
from app.console.forms.fields import Choice, Date, Number, Option
from app.console.visit import Admin
from app.engine.decisions.forecasts.open_deals import named_as_amounts

router = APIRouter(prefix="/console")


@router.api_route("/models/{model}/forecast", methods=["GET", "POST"])
def forecast_open_deals(
    visit: Admin,
    model: str,
    file: str | None = None,
    like: str | None = None,
    after: str | None = None,
) -> Response:
    version, title = load_version(visit.runtime, model), "Forecast the open deals"
    hint = "Closed deals are left out."
    form = DecisionForm(
        visit, FORECASTS, version, title, hint=hint, button="Forecast", like=like, after=after
    )
    pipeline = version.scorecard.study.pipeline
    need = files.to_apply(version, also=pipeline.clock.columns if pipeline else ())
    table = form.add_list("Deals", need, default=file)
    form.add(Number("horizon", unit=f"{add_period(form)}s", default=6, required=True))
    if table:
        amounts = [*choices.columns(table, "number"), Option(False, "There is none")]
        likely = next(iter(named_as_amounts(table)), None)
        hint = "What a deal brings if it is won."
        form.add(Choice("amount_column", options=amounts, default=likely, hint=hint))
        hint = "Optional. Such as the owner or the stage."
        form.add(Choice("group_by", "Also by", options=choices.columns(table), hint=hint))
    add_name(form)
    if table:
        add_conditions_section(form, table)
    form.section("More options", folded=True)
    form.add(Date("as_of", hint="The first day of the forecast. Empty: the day after the export."))
    return form.answer()
