"""Evaluations and comparisons are the worker's. A `Check` takes the request there and back."""

from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.orm import Session

from app.api.models.checking.schemas import JudgingRequest
from app.api.models.checking.tables import Check
from app.errors import Problem
from app.platform.db import utc_now
from app.platform.jobs.handlers import periodic
from app.platform.jobs.queue import delete_job, enqueue_job
from app.platform.jobs.tables import Job
from app.platform.runtime import Runtime
from app.platform.schemas import Answer

EVALUATE, COMPARE = "evaluate", "compare"
_KEPT_FOR = timedelta(days=1)


def start_check(
    runtime: Runtime, *, kind: str, check_id: str, name: str, request: JudgingRequest
) -> Check:
    """The one with this id, if it is under way or has its answer. Otherwise a new one."""
    with runtime.database.write() as session:
        runtime.database.lock(session, check_id)
        check = session.get(Check, check_id)
        if check and check.job.status not in ("failed", "cancelled"):
            return check
        job = enqueue_job(runtime, session, kind=kind, resource_id=check_id)
        check = check or Check(id=check_id, name=name, dataset_id=request.dataset_id)
        check.job, check.request = job, request.model_dump(mode="json", exclude_unset=True)
        session.add(check)
    return check


def get_check(runtime: Runtime, check_id: str) -> Check:
    with runtime.database.read() as session:
        check = session.get(Check, check_id)
    if check is None:
        raise Problem("check_not_found", "This result is no longer kept.", status=404)
    return check


def store_answer(session: Session, check_id: str, answer: Answer) -> None:
    stored = sa.update(Check).filter_by(id=check_id)
    session.execute(stored.values(answer=answer.model_dump(mode="json")))


@periodic(seconds=3600)
def forget_old_checks(runtime: Runtime) -> None:
    is_old = Job.finished_at < utc_now() - _KEPT_FOR
    old = sa.select(Job.id).where(Job.kind.in_((EVALUATE, COMPARE)), is_old)
    with runtime.database.write() as session:
        for job_id in session.scalars(old).all():
            delete_job(session, job_id)
