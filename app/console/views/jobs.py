from fastapi import APIRouter, Response

from app.console.pages import go_to, page, see
from app.console.visit import Admin, Viewer
from app.console.work import STOPPED, work_of
from app.errors import Problem
from app.platform.jobs import queue

router = APIRouter(prefix="/console/jobs/{job_id}")


@router.get("")
def follow_job(visit: Viewer, job_id: str) -> Response:
    """Its progress while it runs. Then its result, or its form with the service's question."""
    work = work_of(visit.runtime, queue.get_job(visit.runtime, job_id))
    if work.job.status == "ready":
        return go_to(work.result)
    # A form says itself that its job was cancelled. Any other page would not.
    is_explained = work.job.error or work.request is not None
    if work.job.status in STOPPED and work.form and is_explained and visit.is_admin:
        return go_to(work.form)
    return page(visit, "job", work=work)


@router.post("/cancel")
def cancel_job(visit: Admin, job_id: str) -> Response:
    try:
        queue.stop_job(visit.runtime, job_id)
    except Problem as problem:
        if problem.code != "job_finished":
            raise
        work = work_of(visit.runtime, queue.get_job(visit.runtime, job_id))
        return page(visit, "job", work=work, too_late=True)
    return see("jobs", job_id)


@router.post("/discard")
def discard_job(visit: Admin, job_id: str) -> Response:
    job = queue.get_job(visit.runtime, job_id)
    if job.status in STOPPED:
        work_of(visit.runtime, job).discard()
    return go_to("/")
