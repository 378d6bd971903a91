"""A model's track record, a lead's scores, and the forms that bring outcomes."""

from datetime import datetime, timedelta
from functools import partial
from typing import Any

from fastapi import APIRouter, Response

from app.api.decisions.kind import DecisionKind
from app.api.models.registry import load_version
from app.api.models.service import list_versions
from app.api.models.stored import LoadedVersion
from app.api.record import outturns, track_records, uploads
from app.api.record.history import score_history
from app.api.record.schemas import DatedOutcomeFile, OutcomesRequest, PastScore
from app.api.report_links import LinksDep
from app.api.reports.pages import in_turn
from app.api.reports.record_page import record_page
from app.api.reports.withdrawing import withdraw
from app.console.addresses import address
from app.console.forms import choices, files
from app.console.forms.fields import Choice, Date, Number, Option, Text
from app.console.forms.form import Form, Hyperlink
from app.console.forms.lists import add_file
from app.console.pages import form_page, report_page, see
from app.console.views.results import add_outcome_columns, add_outcome_values
from app.console.visit import Admin, Viewer, Visit
from app.console.work import Attempt
from app.engine.decisions.record.outcomes import known_outcome
from app.engine.explaining.charts import Axis, Chart, Layer
from app.platform.paging import Paging

router = APIRouter(prefix="/console")

_NEWEST_SCORES, _ALL_VERSIONS = Paging(limit=200), Paging(limit=1000)


@router.get("/models/{name}/track-record")
async def show_track_record(visit: Viewer, links: LinksDep, name: str) -> Response:
    def draw() -> Response:
        record = track_records.read(visit.runtime, name, links)
        return report_page(visit, "record_page", record_page(record))

    return await in_turn(draw)


@router.post("/models/{name}/track-record/withdraw-links")
def withdraw_record_links(visit: Admin, name: str) -> Response:
    withdraw(visit.runtime, "record", name)
    return see("models", name, "track-record")


@router.post("/models/{name}/track-record/delete")
def forget_outcomes(visit: Admin, name: str) -> Response:
    track_records.forget_outcomes(visit.runtime, name)
    return see("models", name, "track-record")


@router.api_route("/models/{name}/outcomes", methods=["GET", "POST"])
def add_outcomes(visit: Admin, name: str, after: str | None = None) -> Response:
    runtime, attempt = visit.runtime, Attempt(visit, after, uploads.JOB_KIND)
    live = track_records.live_version(runtime, name)
    hint = "Say what became of the leads that were scored. It adds to earlier outcomes."
    title, button = f"Add outcomes for {live.name}", "Update the track record"
    form = Form(visit, title, hint=hint, button=button, earlier=attempt.request)
    form.remedies = {
        "no_scores": Hyperlink("Score a file", address("models", name, "score", "file"))
    }
    versions, _ = list_versions(runtime, name=live.name, paging=_ALL_VERSIONS)
    first_trained = min(each.created_at for each in versions)
    if (
        _add_outcome_file(visit, form, live, since=first_trained)
        and not live.scorecard.study.sales_cycle
    ):
        hint = "Empty: as before. 0 if these outcomes are final."
        form.add(Number("maturity_days", "Days that an outcome takes", hint=hint))
    return attempt.answer(
        form,
        OutcomesRequest.model_validate,
        lambda request: uploads.start(runtime, name=name, request=request).id,
    )


def _add_form_of(kind: DecisionKind[Any, Any]) -> None:
    @router.api_route(f"/{kind.plural}/{{decision_id}}/outcomes", methods=["GET", "POST"])
    def add_what_came(visit: Admin, decision_id: str) -> Response:
        decision = kind.get(visit.runtime, decision_id)
        version = load_version(visit.runtime, f"{decision.model}@{decision.version}")
        hint = f"Hold the {kind.name} against a newer export, for the time that has passed."
        form = Form(visit, "Add what came", hint=hint, button="Compare")
        _add_outcome_file(visit, form, version, since=decision.created_at)
        record = partial(outturns.record_outturn, visit.runtime, kind, decision_id)
        if form.submit(DatedOutcomeFile.model_validate, record):
            return see(kind.plural, decision_id)
        return form_page(visit, form)


for _kind in outturns.KINDS_WITH_OUTCOMES:
    _add_form_of(_kind)


def _add_outcome_file(visit: Visit, form: Form, version: LoadedVersion, *, since: datetime) -> bool:
    """Whether one is chosen. Further fields go under "More options"."""
    label, upload = "File with the outcomes", "Upload a newer export"
    if version.model.reads_orders:
        need = files.to_apply(version).since(since)
        return bool(add_file(visit, form, label, need, upload=upload))
    known, recipe = known_outcome(version.scorecard), version.lineage.recipe
    hint = "It needs the ids, and is best with the open ones and the dates too."
    need = files.of_outcomes(known).since(since)
    if not (table := add_file(visit, form, label, need, hint=hint, upload=upload)):
        return False
    is_made = bool(recipe and recipe.outcome and recipe.outcome.name == known.column)
    without = "None: it lists the deals or orders" if is_made else None
    outcome = add_outcome_columns(form, table, known, without_outcome=without)
    form.section("More options", folded=True)
    dates = [x for x in choices.columns(table) if table.column(str(x.value)).type == "date"]
    options = [*dates, Option(False, "None")]
    form.add(Choice("close_column", options=options, empty="Find it", depends_on=["dataset_id"]))
    form.add(Date("as_of", "Day on which the outcomes were read", hint="Empty: as the file shows."))
    add_outcome_values(form, table, outcome, known)
    return True


@router.api_route("/models/{name}/scores", methods=["GET", "POST"])
def look_up_scores(visit: Viewer, name: str) -> Response:
    version = load_version(visit.runtime, name)
    hint = f"All that {version.name} has given to one lead: in files, by syncs and to programs."
    form = Form(visit, "A lead's scores", hint=hint, button="Look them up")
    form.links.append(Hyperlink("Back to the model", address("models", version.name)))
    hint = f"As in '{version.scorecard.id_column or 'id'}'."
    form.add(Text("id", "The lead's id", hint=hint, required=True, private=True))
    look_up = partial(score_history, visit.runtime, name=name, paging=_NEWEST_SCORES)
    history = form.submit(dict, lambda sent: look_up(lead_id=sent["id"]))
    trend = _trend(history.items) if history and len(history.items) > 1 else None
    return form_page(visit, form, "scores", history=history, trend=trend)


def _trend(scores: list[PastScore]) -> Chart:
    days = [(each.scored_at - scores[-1].scored_at) / timedelta(1) for each in scores]
    values = [each.probability or each.prediction or 0.0 for each in scores]
    axis = Axis("Score", "number" if scores[0].probability is None else "percent")
    layers = [Layer("line", days, values), Layer("dots", days, values)]
    return Chart("Its trend", "", Axis("Days since the first of them"), axis, layers)
