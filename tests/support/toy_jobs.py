"""`leadlift` with one more kind of job, which does what the test says."""

import os
import signal
import time
from pathlib import Path

import sqlalchemy as sa
from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool

from app.api.datasets.service import open_table
from app.cli import main
from app.errors import Problem
from app.main import ROUTERS
from app.platform.jobs import attempts
from app.platform.jobs.handlers import job_handler
from app.platform.jobs.queue import enqueue_job, get_job
from app.platform.jobs.schemas import JobState, job_state
from app.platform.runtime import Runtime, RuntimeDep
from app.platform.web.waiting import Wait, answer_when_done

router = APIRouter()


class Toy(JobState):
    id: str


@job_handler("toy")
@job_handler("toy-network", queue="network")
def run_toy(runtime, order, progress):
    action, _, argument = order.partition(":")
    if action == "refuse":
        raise Problem("toy_refused", "The toy refuses.", column="colour")
    if action == "bug":
        raise ValueError(argument)
    if action == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if action == "quote":
        dataset_id, _, argument = argument.partition(":")
        cell = open_table(runtime, dataset_id).text("email")[0]
    while action in ("until", "quote") and not Path(argument).exists():
        progress(0.5)
        time.sleep(0.02)
    if action == "quote":
        raise Problem("toy_refused", f"The toy refuses {cell}.", value=cell)
    with runtime.database.write() as session:
        if action == "sql":
            session.execute(sa.text(argument))
        progress.finish(session)


@router.post("/v1/toys", status_code=201)
async def create_toy(
    runtime: RuntimeDep, response: Response, order: str, kind: str = "toy", wait: Wait = 30
):
    def enqueue():
        with runtime.database.write() as session:
            return enqueue_job(runtime, session, kind=kind, resource_id=order).id

    job_id = await run_in_threadpool(enqueue)
    if order == "fail after queueing":
        raise RuntimeError
    return await answer_when_done(
        runtime,
        response,
        job_id=job_id,
        wait=wait,
        location=f"/v1/jobs/{job_id}",
        read=lambda: Toy(id=job_id, **job_state(get_job(runtime, job_id))),
    )


def close_slowly(runtime, close=Runtime.close):
    """As on a busy host: a job that was handed back has time to notice before its worker exits."""
    time.sleep(1)
    close(runtime)


if __name__ == "__main__":
    Runtime.close = close_slowly
    attempts.RETRY_SECONDS = 0.1
    ROUTERS.append(router)
    main()
