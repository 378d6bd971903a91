"""Queueing, reading and cancelling jobs, from any process."""

from collections.abc import Collection
from functools import cache

import sqlalchemy as sa
from dbos import DBOSClient, EnqueueOptions
from sqlalchemy.orm import Session

from app.errors import Problem, no_such
from app.platform.db import Database, new_id, utc_now
from app.platform.jobs.engine import APPLICATION, APPLICATION_VERSION, WORKFLOW
from app.platform.jobs.handlers import JOB_KINDS
from app.platform.jobs.tables import UNFINISHED, Job, Status
from app.platform.paging import Paging, read_page
from app.platform.runtime import Runtime


def enqueue_job(runtime: Runtime, session: Session, *, kind: str, resource_id: str) -> Job:
    """Queue a job in the caller's write transaction: it exists only if that commits."""
    runtime.database.lock(session, "queued jobs")
    queued = session.scalar(sa.select(sa.func.count()).where(Job.status == "queued")) or 0
    if queued >= runtime.settings.max_queued_jobs:
        raise Problem(
            "too_many_jobs",
            f"{queued:,} jobs are already waiting, which is the limit "
            "(LEADLIFT_MAX_QUEUED_JOBS). Try again when some have finished.",
            status=429,
        )
    job = Job(id=new_id("job"), kind=kind, resource_id=resource_id)
    session.add(job)
    session.flush([job])
    options: EnqueueOptions = {
        "workflow_name": WORKFLOW,
        "workflow_id": job.id,
        "queue_name": JOB_KINDS[kind].queue,
        "app_version": APPLICATION_VERSION,
    }
    engine_client(runtime.database).enqueue_in_transaction(session, options, job.id)
    return job


def get_job(runtime: Runtime, job_id: str) -> Job:
    with runtime.database.read() as session:
        job = session.get(Job, job_id)
    if job is None:
        raise no_such("job", job_id, listed_at="/v1/jobs")
    return job


def list_jobs(
    runtime: Runtime,
    *,
    paging: Paging,
    statuses: Collection[Status] | None = None,
    kinds: Collection[str] | None = None,
) -> tuple[list[Job], str | None]:
    query = sa.select(Job)
    if statuses:
        query = query.where(Job.status.in_(statuses))
    if kinds:
        query = query.where(Job.kind.in_(kinds))
    with runtime.database.read() as session:
        return read_page(session, query, paging, order=(Job.created_at, Job.id))


def stop_job(runtime: Runtime, job_id: str) -> Job:
    with runtime.database.write() as session:
        cancel_job(session, job_id)
    job = get_job(runtime, job_id)
    if job.status != "cancelled":
        raise Problem("job_finished", f"The job has already ended as {job.status}.", status=409)
    return job


def cancel_job(session: Session, job_id: str) -> None:
    """Cancel a job unless it has finished. A running handler stops at its next report."""
    session.execute(
        sa.update(Job)
        .where(Job.id == job_id, Job.status.in_(UNFINISHED))
        .values(status="cancelled", finished_at=utc_now())
    )


def delete_job(session: Session, job_id: str) -> None:
    """Stop and forget a job, after deleting the row that points to it."""
    session.execute(sa.delete(Job).where(Job.id == job_id))


@cache
def engine_client(database: Database) -> DBOSClient:
    return DBOSClient(
        system_database_engine=database.writer,
        application_name=APPLICATION,
        lazy=True,
        retry_connection_errors=False,
    )
