"""What needs attention, what is running, and where each of the main jobs stands."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from operator import attrgetter
from typing import NamedTuple

from fastapi import APIRouter, Response

from app.api.alerts.service import open_alerts
from app.api.datasets.service import list_datasets
from app.api.datasets.tables import Dataset
from app.api.decisions import service as decisions
from app.api.decisions.registry import KINDS
from app.api.decisions.tables import Decision
from app.api.models.registry import load_version
from app.api.models.schemas import VersionSummary
from app.api.models.service import list_models
from app.api.models.stored import LoadedVersion
from app.api.record.track_records import stored_record
from app.api.syncs.sync_answers import list_syncs
from app.console.addresses import address
from app.console.pages import go_to, page
from app.console.views.syncs import state_of
from app.console.views.uploading import upload_form
from app.console.visit import Admin, Viewer
from app.console.work import KINDS_WITH_A_FORM, STOPPED, JobPurpose, work_of
from app.engine.families.family import Model
from app.errors import Problem
from app.platform.db import utc_now
from app.platform.jobs.queue import list_jobs
from app.platform.jobs.tables import UNFINISHED, Job
from app.platform.paging import Paging
from app.platform.runtime import Runtime

router = APIRouter()

_NEWEST, _LATEST, _JOBS = Paging(limit=1), Paging(limit=10), Paging(limit=20)
# After this, nobody means to add a campaign's results any more.
_RESULTS_AWAITED_FOR = timedelta(days=180)
_MOST_AWAITED = 3
# By kind of decision: whether a model can make one.
_CAN_MAKE: dict[str, Callable[[Model], bool]] = {
    "campaign": attrgetter("prices_contacts"),
    "forecast": attrgetter("forecasts_deals"),
    "valuation": attrgetter("values_customers"),
}


class Advice(NamedTuple):
    """The user's `name` for something goes where `text` has {}."""

    text: str
    name: str
    address: str


class Standing(NamedTuple):
    """Of a job: the live version to go on with, the latest result, and the model's track record."""

    version: LoadedVersion | None
    latest: Decision | None
    record: str | None = None


@router.get("/")
def home(visit: Viewer) -> Response:
    runtime = visit.runtime
    running, _ = list_jobs(runtime, paging=_JOBS, statuses=UNFINISHED)
    stopped, _ = list_jobs(runtime, paging=_JOBS, statuses=STOPPED, kinds=KINDS_WITH_A_FORM)
    files, _ = list_datasets(runtime, paging=_NEWEST, profiles=False)
    models = [x for x in list_models(runtime, paging=_LATEST, newest_first=True)[0] if x.live]
    made = {
        name: [x for x in decisions.list_page(runtime, kind.table, paging=_LATEST)[0] if x.rows_key]
        for name, kind in KINDS.items()
    }
    return page(
        visit,
        "home",
        form=upload_form(visit),
        alerts=open_alerts(runtime),
        running=_described(runtime, running),
        stopped=_described(runtime, stopped) if visit.is_admin else [],
        awaited=_awaiting_results(made["campaign"]) if visit.is_admin else [],
        advice=_advice(files, models, [each for found in made.values() for each in found]),
        standing={kind: _standing(runtime, kind, models, made[kind]) for kind in _CAN_MAKE},
        syncs=[state_of(runtime, each) for each in list_syncs(runtime, paging=_NEWEST).items],
    )


@router.get("/console")
@router.get("/console/")
def to_home() -> Response:
    return go_to("/")


@router.get("/console/admin")
def administration(visit: Admin) -> Response:
    return page(visit, "admin")


def _described(runtime: Runtime, jobs: list[Job]) -> list[JobPurpose]:
    found = []
    for job in jobs:
        with suppress(Problem):  # It was deleted meanwhile.
            found.append(work_of(runtime, job))
    return found


def _awaiting_results(campaigns: list[Decision]) -> list[Decision]:
    """Several lists from one file are variations. The one with results, or the last, was used."""
    used: dict[str | None, Decision] = {}
    for each in sorted(campaigns, key=lambda each: not each.figures.get("results")):
        used.setdefault(each.dataset_id, each)
    awaited = (
        each
        for each in used.values()
        if each.dataset_id
        and each.figures.get("targeted")
        and not each.has_final_results
        and utc_now() - each.created_at < _RESULTS_AWAITED_FOR
    )
    return list(awaited)[:_MOST_AWAITED]


def _standing(
    runtime: Runtime, kind: str, models: list[VersionSummary], made: list[Decision]
) -> Standing:
    """Of the models that can do the job, the one that was last trained or used for it."""
    latest = next(iter(made), None)
    times = [(x.created_at, x.name) for x in models] + [(x.created_at, x.model) for x in made]
    for name in dict.fromkeys(name for _, name in sorted(times, reverse=True)):
        with suppress(Problem):  # A decision outlives its model.
            if _CAN_MAKE[kind]((version := load_version(runtime, name)).model):
                return Standing(version, latest, _track_record(runtime, name))
    return Standing(None, latest)


def _track_record(runtime: Runtime, name: str) -> str | None:
    """The sentence that opens it."""
    stored = stored_record(runtime, name)
    return stored.figures["verdict"].partition(". ")[0].rstrip(".") if stored else None


def _advice(
    files: list[Dataset], models: list[VersionSummary], made: list[Decision]
) -> Advice | None:
    """The step that follows whatever was finished last."""
    steps = {
        each.created_at: Advice(
            "look at {}, and put it to use.", each.name, address("files", each.id)
        )
        for each in files
        if not each.results_of
    }
    for model in models:
        text = "read what {} has learnt, and put it to use."
        steps[model.created_at] = Advice(text, model.name, address("models", model.name))
    for decision in made:
        text, target = (
            KINDS[decision.kind].words.next_step,
            address(decision.__tablename__, decision.id),
        )
        if decision.figures.get("results"):
            text = "read what came of “{}”."
        elif decision.figures.get("targeted") == 0:
            text = "read why “{}” is empty."
        if decision.dataset_id:
            steps[decision.created_at] = Advice(text, decision.title, target)
    return steps[max(steps)] if steps else None
