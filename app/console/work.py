"""What a job is for, in words, and where its result and its form are."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from fastapi import Response

from app.api.datasets import combining
from app.api.datasets.lineage import remembered
from app.api.datasets.service import names_of
from app.api.decisions.kind import DecisionKind
from app.api.decisions.registry import KINDS
from app.api.erasures import erasing
from app.api.models import service as models
from app.api.models.checking import checks, comparing
from app.api.models.schemas import TrainRequest
from app.api.models.versions import discard_failed
from app.api.record import uploads
from app.api.syncs.connections import get_connection
from app.api.syncs.pulls import get_pull
from app.api.syncs.sync_answers import sync_of_run
from app.console.addresses import address
from app.console.deletions import form_of
from app.console.forms.form import Body, Form
from app.console.pages import form_page, see
from app.console.visit import Visit
from app.errors import Problem
from app.platform.jobs.queue import get_job
from app.platform.jobs.tables import Job, Status
from app.platform.runtime import Runtime

STOPPED: tuple[Status, ...] = ("failed", "cancelled")
KINDS_WITH_A_FORM = ("train", "combine", uploads.JOB_KIND, *KINDS)


@dataclass(frozen=True)
class JobPurpose:
    """`form` leads back to the form, filled in with `request`, unless its subject is gone."""

    job: Job
    title: str
    result: str
    form: str | None = None
    request: dict[str, Any] | None = None
    discard: Callable[[], object] = lambda: None


def work_of(runtime: Runtime, job: Job) -> JobPurpose:
    if job.kind == "train":
        return _training(runtime, job)
    if job.kind == "combine":
        return _combining(runtime, job)
    if job.kind in KINDS:
        return _deciding(runtime, job, KINDS[job.kind])
    if job.kind == comparing.JOB_KIND:
        name, _ = comparing.asked_for(runtime, job.resource_id)
        result = address("models", name, "compare", after=job.resource_id)
        return JobPurpose(job, f"Comparing two versions of {name}", result)
    if job.kind == checks.EVALUATE:
        reference = checks.get_check(runtime, job.resource_id).name
        versions = address("models", reference.partition("@")[0], "versions")
        return JobPurpose(job, f"Checking {reference} on newer leads", versions)
    if job.kind == uploads.JOB_KIND:
        return _reading_outcomes(runtime, job)
    if job.kind == erasing.JOB_KIND:
        again = address("erasures", after=job.resource_id)
        return JobPurpose(job, "Erasing a person", address("erasures", job.resource_id), again)
    if job.kind == "pull":
        return _pulling(runtime, job)
    sync = sync_of_run(runtime, job.resource_id)
    result = address("syncs", sync.id)
    return JobPurpose(job, f"Writing the scores of {sync.model}", result, form=result)


def _reading_outcomes(runtime: Runtime, job: Job) -> JobPurpose:
    upload = uploads.get_upload(runtime, job.resource_id)
    return JobPurpose(
        job,
        f"Reading the outcomes of {upload.model}",
        result=address("models", upload.model, "track-record"),
        form=address("models", upload.model, "outcomes", after=job.id),
        request=upload.request,
        discard=partial(uploads.discard, runtime, upload),
    )


def _pulling(runtime: Runtime, job: Job) -> JobPurpose:
    pull = get_pull(runtime, pull_id=job.resource_id)
    return JobPurpose(
        job,
        f"Pulling from {get_connection(runtime, pull.connection_id).name}",
        result=address("files", pull.dataset_id),
        form=address("connections", pull.connection_id, "pull", after=job.id),
        request=pull.request,
    )


def _training(runtime: Runtime, job: Job) -> JobPurpose:
    version = models.get_version(runtime, job.resource_id)
    if version is None:
        raise Problem("model_not_found", "The model has been deleted.", status=404)
    dataset_id = version.request["dataset_id"]
    form = address("files", dataset_id, "train", after=job.id)
    return JobPurpose(
        job,
        f"Training {version.name}",
        result=address("models", version.reference),
        form=form if names_of(runtime, [dataset_id]) else None,
        request=TrainRequest.model_validate(version.request).model_dump(
            mode="json", exclude_defaults=True
        ),
        discard=partial(discard_failed, runtime, failed=version),
    )


def _combining(runtime: Runtime, job: Job) -> JobPurpose:
    dataset = combining.describe(runtime, job.resource_id)
    assert dataset.recipe is not None
    recipe = dataset.recipe.model_dump(mode="json") | {"name": dataset.name}
    form: str | None = address("combine", after=job.id)
    if like := dataset.recipe.like:
        with runtime.database.read() as session:
            is_known = remembered(session, like).recipe is not None
        form = address("files", like, "rebuild", after=job.id) if is_known else None
    return JobPurpose(
        job,
        f"Making {dataset.name}",
        result=address("files", dataset.id),
        form=form,
        request=recipe,
        discard=partial(combining.discard_pending, runtime, dataset.id),
    )


def _deciding(runtime: Runtime, job: Job, kind: DecisionKind[Any, Any]) -> JobPurpose:
    decision = kind.get(runtime, job.resource_id)
    return JobPurpose(
        job,
        f"{kind.words.at_work} with {decision.model}",
        result=address(kind.plural, decision.id),
        form=form_of(runtime, decision, after=job.id),
        request=decision.request,
        discard=partial(kind.delete, runtime, decision.id),
    )


class Attempt:
    """A job that failed or was cancelled, and whose form is being filled in again."""

    def __init__(self, visit: Visit, job_id: str | None, kind: str) -> None:
        self._visit, runtime = visit, visit.runtime
        self._work: JobPurpose | None = None
        try:
            job = get_job(runtime, job_id) if job_id else None
            if job and job.kind == kind and job.status in STOPPED:
                self._work = work_of(runtime, job)
        except Problem as problem:
            if problem.status != 404:  # It is gone once its form has been sent again.
                raise

    @property
    def request(self) -> dict[str, Any] | None:
        return self._work.request if self._work else None

    def answer(
        self,
        form: Form,
        check: Callable[[dict[str, Any]], Body],
        start: Callable[[Body], str | None],
    ) -> Response:
        """The form, or once it is accepted, the job that takes this one's place."""

        def replace(body: Body) -> str | None:
            if self._work:
                self._work.discard()  # First, so that a version's number is free again.
            return start(body)

        if form.is_fresh and self._work and not self._visit.uploaded:
            if error := self._work.job.error:
                form.ask(Problem.from_data(error))
            else:
                form.news = "It was cancelled. Your answers are below, to change or send again."
        job_id = form.submit(check, replace)
        return see("jobs", job_id) if job_id else form_page(self._visit, form)
