"""Outcomes from a stored data set, which the worker reads."""

import time
from datetime import timedelta

import sqlalchemy as sa

from app.api.datasets.service import get_dataset, open_table
from app.api.models.scoring.score_log import score_log
from app.api.record import track_records
from app.api.record.schemas import OutcomesRequest, TrackRecordAnswer
from app.api.record.tables import OutcomeUpload
from app.api.report_links import Links
from app.errors import Problem
from app.platform.db import new_id, utc_now
from app.platform.jobs.handlers import job_handler, periodic
from app.platform.jobs.progress import Progress
from app.platform.jobs.queue import delete_job, enqueue_job, get_job
from app.platform.jobs.schemas import job_state
from app.platform.jobs.tables import Job
from app.platform.runtime import Runtime

JOB_KIND = "outcomes"
_KEPT_FOR = timedelta(days=1)
# By then a helper process has written the batch that it scored before the request.
_SETTLED = timedelta(seconds=0.5)


def start(runtime: Runtime, *, name: str, request: OutcomesRequest) -> Job:
    live = track_records.live_version(runtime, name)
    open_table(runtime, request.dataset_id)
    score_log(runtime).flush()
    upload = OutcomeUpload(id=new_id("outcomes"), model=live.name)
    upload.request = request.model_dump(mode="json")
    with runtime.database.write() as session:
        track_records.hold_model(runtime, session, live.name)
        upload.job = enqueue_job(runtime, session, kind=JOB_KIND, resource_id=upload.id)
        session.add(upload)
    return upload.job


def answer(runtime: Runtime, *, name: str, job_id: str, links: Links) -> TrackRecordAnswer:
    state = job_state(get_job(runtime, job_id))
    return track_records.read(runtime, name, links).model_copy(update=state)


def get_upload(runtime: Runtime, upload_id: str) -> OutcomeUpload:
    with runtime.database.read() as session:
        upload = session.get(OutcomeUpload, upload_id)
    if upload is None:
        raise Problem("model_not_found", "The model has been deleted.", status=404)
    return upload


def discard(runtime: Runtime, upload: OutcomeUpload) -> None:
    with runtime.database.write() as session:
        delete_job(session, upload.job_id)


@job_handler(JOB_KIND)
def _take_outcomes(runtime: Runtime, upload_id: str, progress: Progress) -> None:
    upload = get_upload(runtime, upload_id)
    request = OutcomesRequest.model_validate(upload.request)
    time.sleep(max((upload.created_at + _SETTLED - utc_now()).total_seconds(), 0))
    track_records.take_outcomes(
        runtime,
        track_records.live_version(runtime, upload.model),
        open_table(runtime, request.dataset_id),
        request.terms(),
        exported_by=get_dataset(runtime, request.dataset_id).created_at.date(),
        maturity_days=request.maturity_days,
        heartbeat=lambda: progress(0.5),
    )


@periodic(seconds=3600)
def forget_old_uploads(runtime: Runtime) -> None:
    old = sa.select(Job.id).where(Job.kind == JOB_KIND, Job.finished_at < utc_now() - _KEPT_FOR)
    with runtime.database.write() as session:
        for job_id in session.scalars(old).all():
            delete_job(session, job_id)
