"""A model's page and its versions."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from app.api.datasets.service import names_of
from app.api.economics import EconomicsInput
from app.api.models import service, versions
from app.api.models.checking.service import list_evaluations
from app.api.models.registry import load_version
from app.api.report_links import LinksDep
from app.api.reports.pages import in_turn
from app.api.reports.schemas import EconomicsQuery, LinkQuery
from app.api.reports.service import model_report
from app.api.syncs.sync_answers import syncs_of_model
from app.console.addresses import address
from app.console.forms import files
from app.console.forms.fields import Number
from app.console.forms.form import Form
from app.console.forms.lists import add_file
from app.console.pages import form_page, go_to, list_page, page, report_page, see
from app.console.uses import main_use
from app.console.views.syncs import state_of
from app.console.visit import Admin, Viewer
from app.errors import Problem
from app.platform.paging import Paging, PagingDep
from app.platform.search import Search

router = APIRouter(prefix="/console/models")

_LATEST_CHECKS = Paging(limit=24)


@router.get("")
def list_models(visit: Viewer, paging: PagingDep, search: Search = "") -> Response:
    runtime = visit.runtime
    found, cursor = service.list_models(runtime, paging=paging, newest_first=True, search=search)
    sources = names_of(runtime, (each.dataset_id for each in found))
    begin = "Open a file and ask it a question."
    return list_page(visit, "models", found, cursor, search, sources=sources, how_to_begin=begin)


@router.get("/{model}")
async def show_model(
    visit: Viewer, links: LinksDep, model: str, economics: Annotated[LinkQuery, Query()]
) -> Response:
    def draw() -> Response:
        answer = links.add(service.describe(visit.runtime, model))
        if answer.status != "ready":
            return see("jobs", answer.job_id)
        answer.report_url = f"{answer.report_url}{economics.for_link()}"
        reference = f"{answer.name}@{answer.version}"
        report = model_report(visit.runtime, reference=reference, query=economics)
        use = main_use(load_version(visit.runtime, reference))
        syncs = [state_of(visit.runtime, x) for x in syncs_of_model(visit.runtime, answer.name)]
        return report_page(visit, "model_page", report, answer=answer, use=use, syncs=syncs)

    return await in_turn(draw)


@router.api_route("/{model}/share", methods=["GET", "POST"])
def ask_for_the_share(visit: Viewer, model: str) -> Response:
    reference = load_version(visit.runtime, model).reference
    hint = "It is worked out on past leads, so you need no list."
    form = Form(visit, "What share of leads is worth contacting?", hint=hint, button="Work it out")
    form.add(Number("contribution", hint="The margin that a new customer brings.", required=True))
    form.add(Number("contact_cost", required=True))
    if economics := form.submit(EconomicsInput.model_validate, lambda stated: stated):
        query = EconomicsQuery(**economics.model_dump(exclude_unset=True)).for_link()
        return go_to(address("models", reference) + query)
    return form_page(visit, form)


@router.api_route("/{model}/retrain", methods=["GET", "POST"])
def choose_a_newer_file(visit: Admin, model: str, question: str | None = None) -> Response:
    version = load_version(visit.runtime, model)
    hint = f"The settings of version {version.version} come next, and you can change them."
    form = Form(visit, f"Train {version.name} again", hint=hint, button="Go on")
    need = files.to_train_like(version)
    add_file(visit, form, "File to learn from", need, upload="Upload a newer export")
    if dataset_id := form.submit(dict, lambda sent: sent["dataset_id"]):
        return see("files", dataset_id, "train", like=version.reference, question=question)
    return form_page(visit, form)


@router.get("/{name}/versions")
def list_versions(visit: Viewer, name: str, paging: PagingDep) -> Response:
    found, cursor = service.list_versions(visit.runtime, name=name, paging=paging)
    checks, _ = list_evaluations(visit.runtime, reference=name, paging=_LATEST_CHECKS)
    current = service.describe(visit.runtime, name)
    scores_leads = current.live and load_version(visit.runtime, name).model.scores_rows
    return page(
        visit,
        "versions",
        current=current,
        versions=found,
        cursor=cursor,
        checks=checks,
        scores_leads=scores_leads,
        sources=names_of(visit.runtime, (each.dataset_id for each in found)),
    )


@router.post("/{name}/live/{version}")
def promote(visit: Admin, name: str, version: int, change_meaning: bool = False) -> Response:
    try:
        versions.promote(visit.runtime, name=name, version=version, change_meaning=change_meaning)
    except Problem as problem:
        if problem.code != versions.OTHER_MEANING:
            raise
        return page(visit, "promotion", name=name, version=version, problem=problem.as_data())
    return see("models", name, "versions")


@router.post("/{model}/delete")
def delete(visit: Admin, model: str) -> Response:
    versions.delete(visit.runtime, reference=model)
    return see("models")
