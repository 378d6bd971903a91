"""What exists, what is running and what to do next."""

from contextlib import suppress
from typing import NamedTuple

from fastapi import APIRouter, Response

from app.api.datasets.service import list_datasets
from app.api.datasets.tables import Dataset
from app.api.decisions import service as decisions
from app.api.decisions.registry import KINDS
from app.api.decisions.tables import Decision
from app.api.models.schemas import VersionSummary
from app.api.models.service import list_models
from app.console.addresses import address
from app.console.pages import go_to, page
from app.console.views.syncs import stopped_syncs
from app.console.views.uploading import upload_form
from app.console.visit import Viewer
from app.console.work import KINDS_WITH_A_FORM, STOPPED, JobPurpose, work_of
from app.errors import Problem
from app.platform.jobs.queue import list_jobs
from app.platform.jobs.tables import UNFINISHED, Job
from app.platform.paging import Paging
from app.platform.runtime import Runtime

router = APIRouter()

_FEW = Paging(limit=5)
_JOBS = Paging(limit=20)


class Advice(NamedTuple):
    """The user's `name` for something goes where `text` has {}."""

    text: str
    name: str
    address: str


@router.get("/")
def home(visit: Viewer) -> Response:
    runtime = visit.runtime
    running, _ = list_jobs(runtime, paging=_JOBS, statuses=UNFINISHED)
    stopped, _ = list_jobs(runtime, paging=_JOBS, statuses=STOPPED, kinds=KINDS_WITH_A_FORM)
    files, _ = list_datasets(runtime, paging=_FEW)
    models, _ = list_models(runtime, paging=_FEW, newest_first=True)
    made = {
        kind.plural: decisions.list_page(runtime, kind.table, paging=_FEW, model=None)[0]
        for kind in KINDS.values()
    }
    return page(
        visit,
        "home",
        form=upload_form(visit),
        running=_described(runtime, running),
        stopped=_described(runtime, stopped),
        stopped_syncs=stopped_syncs(runtime),
        advice=_advice(files, models, [each for found in made.values() for each in found]),
        latest={"files": files, "models": models, **made},
    )


@router.get("/console")
@router.get("/console/")
def to_home() -> Response:
    return go_to("/")


def _described(runtime: Runtime, jobs: list[Job]) -> list[JobPurpose]:
    found = []
    for job in jobs:
        with suppress(Problem):  # It was deleted meanwhile.
            found.append(work_of(runtime, job))
    return found


def _advice(
    files: list[Dataset], models: list[VersionSummary], made: list[Decision]
) -> Advice | None:
    """The step that follows whatever was finished last."""
    steps = {
        each.created_at: Advice(
            "look at {}, and put it to use.", each.name, address("files", each.id)
        )
        for each in files
    }
    for model in models:
        if model.status == "ready":
            text = "read what {} has learnt, and put it to use."
            steps[model.created_at] = Advice(text, model.name, address("models", model.name))
    for decision in made:
        if decision.rows_key:
            text = KINDS[decision.kind].words.next_step
            target = address(decision.__tablename__, decision.id)
            steps[decision.created_at] = Advice(text, decision.model, target)
    return steps[max(steps)] if steps else None
