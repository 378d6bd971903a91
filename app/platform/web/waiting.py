"""`?wait=`: answer with a job's result if it ends in time, and with where to look if not.

@router.post("", status_code=201, responses=still_working(CampaignAnswer))
async def create_campaign(runtime: RuntimeDep, body: ..., response: Response, wait: Wait = 30):
    campaign = await run_in_threadpool(service.start_campaign, runtime, request=body)
    return await answer_when_done(
        runtime, response, job_id=campaign.job_id, wait=wait,
        location=f"/v1/campaigns/{campaign.id}", read=lambda: service.describe(...),
    )
"""

import asyncio
import time
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from fastapi import Query, Response
from fastapi.concurrency import run_in_threadpool

from app.errors import Problem
from app.platform.jobs.queue import get_job
from app.platform.jobs.schemas import JobState, next_step
from app.platform.jobs.tables import UNFINISHED, Job
from app.platform.runtime import Runtime
from app.platform.web.claims import current_claim

T = TypeVar("T", bound=JobState)

Wait = Annotated[
    float,
    Query(
        ge=0,
        le=300,
        description="Seconds to wait for the result. If the work takes longer it carries on, and "
        "the answer is 202 with a `Location` to ask again.",
    ),
]


def still_working(answer: type) -> dict[int | str, dict[str, Any]]:
    return {202: {"model": answer, "description": "Not ready: `next_step` says what to do."}}


async def answer_when_done(
    runtime: Runtime,
    response: Response,
    *,
    job_id: str,
    wait: float,
    location: str,
    read: Callable[[], T],
    discard: Callable[[], object] = lambda: None,
) -> T:
    """201 when ready, 422 when the data made the job fail, otherwise 202. Holds no thread.

    `discard` runs before a 422: nothing is kept of work whose caller is told why it failed.
    """
    if claim := current_claim.get():
        await run_in_threadpool(claim.note_location, location)
    job = await job_when_done(runtime, job_id, wait=wait)
    if job.error and job.error["status"] < 500:
        await run_in_threadpool(discard)
        raise Problem.from_data(job.error | {"status": 422})
    response.status_code = 201 if job.status == "ready" else 202
    response.headers["Location"] = location
    answer = await run_in_threadpool(read)
    answer.next_step = next_step(answer.status, location)
    return answer


async def job_when_done(runtime: Runtime, job_id: str, *, wait: float) -> Job:
    """Or as it stands after `wait` seconds, or when the server stops."""
    started = time.monotonic()
    job = await run_in_threadpool(get_job, runtime, job_id)
    while job.status in UNFINISHED and not runtime.stopping.is_set():
        waited = time.monotonic() - started
        if waited >= wait:
            break
        await asyncio.sleep(min(0.02 + waited / 40, 0.5, wait - waited))
        job = await run_in_threadpool(get_job, runtime, job_id)
    return job
