from contextlib import suppress

from fastapi import APIRouter, Response

from app.api.datasets.service import list_datasets
from app.api.decisions import service as decisions
from app.api.decisions.tables import Campaign, Valuation
from app.api.models.service import list_models
from app.console.pages import go_to, page
from app.console.views.uploading import upload_form
from app.console.visit import Viewer
from app.console.work import KINDS_WITH_A_FORM, STOPPED, Work, work_of
from app.errors import Problem
from app.platform.jobs.queue import list_jobs
from app.platform.jobs.tables import UNFINISHED, Job
from app.platform.paging import Paging
from app.platform.runtime import Runtime

router = APIRouter()

_FEW = Paging(limit=5)
_JOBS = Paging(limit=20)


@router.get("/")
def home(visit: Viewer) -> Response:
    runtime = visit.runtime
    running, _ = list_jobs(runtime, paging=_JOBS, statuses=UNFINISHED)
    stopped, _ = list_jobs(runtime, paging=_JOBS, statuses=STOPPED, kinds=KINDS_WITH_A_FORM)
    return page(
        visit,
        "home",
        form=upload_form(visit),
        running=_described(runtime, running),
        stopped=_described(runtime, stopped),
        files=list_datasets(runtime, paging=_FEW)[0],
        models=list_models(runtime, paging=_FEW, newest_first=True)[0],
        campaigns=decisions.list_page(runtime, Campaign, paging=_FEW, model=None)[0],
        valuations=decisions.list_page(runtime, Valuation, paging=_FEW, model=None)[0],
    )


@router.get("/console")
@router.get("/console/")
def to_home() -> Response:
    return go_to("/")


def _described(runtime: Runtime, jobs: list[Job]) -> list[Work]:
    found = []
    for job in jobs:
        with suppress(Problem):  # It was deleted meanwhile.
            found.append(work_of(runtime, job))
    return found
