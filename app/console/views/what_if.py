"""Scores under other values of a column, and the spend on a lead that pays best."""

from fastapi import APIRouter, Response

from app.api.models.explaining import service
from app.api.models.explaining.schemas import SpendAnswer, SpendRequest, WhatIfRequest
from app.api.models.registry import load_version
from app.api.models.stored import LoadedVersion
from app.console.addresses import address
from app.console.forms import choices, files
from app.console.forms.fields import Choice, Number, Option
from app.console.forms.form import Form, Hyperlink
from app.console.forms.lead import BLANKS, add_lead, field_for, own_sources
from app.console.forms.lists import add_file
from app.console.pages import form_page
from app.console.visit import Viewer, Visit
from app.engine.explaining.charts import Axis, Chart, Layer, cut_off
from app.engine.explaining.number_formats import money

router = APIRouter(prefix="/console/models/{model}")

_SUBJECTS = choices.words(list="The leads in a file", lead="One lead")
_SCENARIOS = ("Were", "Or were", "Or else were")
_ONE_LEAD = ("The lead", BLANKS)


@router.api_route("/what-if", methods=["GET", "POST"])
def what_if(visit: Viewer, model: str) -> Response:
    version = load_version(visit.runtime, model)
    form = _form(visit, version, "What if?", "See what other values of one column would change.")
    sources = {each.name: each for each in own_sources(version)}
    options = [Option(name, name) for name in sources]
    column = form.add(Choice("column", "If this column", options=options, required=True))
    form.set("column", None)
    if source := sources.get(column):
        for place, label in enumerate(_SCENARIOS):
            field = field_for(version.scorecard, source, ("changes", place, source.name), label)
            field.required, field.hint = not place, "" if place else field.hint
            if isinstance(field, Choice):
                field.empty = "–"
            form.add(field)
    subject = Choice("subject", "For", options=_SUBJECTS, default="list", in_sight=True)
    subject.required = True
    if form.add(subject) == "lead":
        form.section(*_ONE_LEAD)
        add_lead(visit.runtime, form, version)
    else:
        add_file(visit, form, "Leads", files.to_score(version))
    form.set("subject", None)
    found = form.submit(
        WhatIfRequest.model_validate,
        lambda request: service.what_if(visit.runtime, version=version, request=request),
    )
    return form_page(visit, form, "what_if", found=found, meaning=version.figures.meaning)


@router.api_route("/best-spend", methods=["GET", "POST"])
def best_spend(visit: Viewer, model: str) -> Response:
    version = load_version(visit.runtime, model)
    form = _form(visit, version, "Best spend", "Find what to spend on one lead to earn the most.")
    numbers = [Option(x.name, x.name) for x in own_sources(version) if x.type == "number"]
    if not numbers:
        form.warn("This model reads no number. Train one on a file with each past lead's spend.")
    hint = "What was spent on each past lead."
    spend = Choice("spend_column", "Column with the spend", options=numbers, hint=hint)
    spend.required = True
    column = form.add(spend)
    form.add(Number("contribution", hint="The margin that this lead would bring.", required=True))
    form.section(*_ONE_LEAD)
    add_lead(visit.runtime, form, version, but_not=[column])
    found = form.submit(
        SpendRequest.model_validate,
        lambda request: service.optimal_spend(version=version, request=request),
    )
    return form_page(visit, form, "best_spend", found=found, chart=found and _profit_curve(found))


def _form(visit: Visit, version: LoadedVersion, title: str, purpose: str) -> Form:
    hint = f"{purpose} With version {version.version} of {version.name}."
    form = Form(visit, title, hint=hint, button="Work it out")
    form.links.append(Hyperlink("Back to the model", address("models", version.reference)))
    return form


def _profit_curve(best: SpendAnswer) -> Chart:
    spends, profits = [x.spend for x in best.curve], [x.expected_profit for x in best.curve]
    peak = cut_off(best.spend, best.expected_profit, f"Best: {money(best.spend)}")
    return Chart(
        "Expected profit at each spend",
        "Over the spends that past leads had.",
        Axis("Spend"),
        Axis("Expected profit"),
        [Layer("line", spends, profits), *peak],
    )
