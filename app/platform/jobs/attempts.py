"""One attempt at one job: claim its row, run its handler, record how it ended."""

import threading
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import TypeVar, get_args

import structlog
from sqlalchemy.orm import Session

from app.errors import Problem
from app.platform.db import is_database_full, is_outage, utc_now
from app.platform.faults import as_problem
from app.platform.jobs.handlers import JOB_KINDS, QueueName
from app.platform.jobs.inputs import current_job, erased, lost_an_input
from app.platform.jobs.progress import JobStopped, Progress
from app.platform.jobs.tables import UNFINISHED, Job
from app.platform.runtime import Runtime

log = structlog.get_logger()
T = TypeVar("T")

MOST_CRASHES = 3
# A job waits out an outage of any length. One that meets this many is probably their cause.
MOST_OUTAGES = 5
RETRY_SECONDS = 1


class Attempts:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.running: set[Progress] = set()
        self._leaving = False
        self._turns = {queue: threading.Lock() for queue in get_args(QueueName)}

    def run(self, job_id: str) -> None:
        # Jobs that were running when a worker died take turns, so that the one to blame cannot
        # keep taking the others down with it.
        crashed_in = _until_stored(partial(self._queue_if_crashed, job_id))
        with self._turns[crashed_in] if crashed_in else nullcontext():
            self._attempt(job_id)
        if self._leaving:
            # Wait for the exit. On a return the engine would count a job that was handed back as
            # done, and no worker would ever run it.
            threading.Event().wait()

    def hand_back(self) -> None:
        """Return unfinished jobs to the queue, so that an orderly stop is not taken for a crash."""
        self._leaving = True
        for progress in self.running.copy():
            with suppress(JobStopped), self._runtime.database.write() as session:
                progress.update(session, status="queued", progress=0.0)

    def _attempt(self, job_id: str) -> None:
        job = _until_stored(partial(self._claim, job_id))
        if job is None:
            return
        progress = Progress(self._runtime.database, job.id, job.attempt)
        self.running.add(progress)
        started, outer = time.monotonic(), current_job.set(progress)
        with structlog.contextvars.bound_contextvars(job_id=job.id, kind=job.kind):
            log.info("job_started", attempt=job.attempt)
            try:
                problem = self._handle(job, progress)
                _until_stored(partial(self._record, job, progress, problem))
                outcome = problem.code if problem else "ready"
            except JobStopped:
                outcome = "stopped"
            finally:
                self.running.discard(progress)
                current_job.reset(outer)
            log.info("job_ended", outcome=outcome, seconds=round(time.monotonic() - started, 3))

    def _queue_if_crashed(self, job_id: str) -> QueueName | None:
        with self._runtime.database.read() as session:
            job = session.get(Job, job_id)
        return JOB_KINDS[job.kind].queue if job and job.status == "running" else None

    def _claim(self, job_id: str) -> Job | None:
        with self._runtime.database.write() as session:
            job = session.get(Job, job_id, with_for_update=True)
            if job is None or job.status not in UNFINISHED:
                return None
            job.crashes += job.status == "running"
            if job.crashes >= MOST_CRASHES:
                log.error("job_crashed", job_id=job.id, kind=job.kind)
                job.status, job.finished_at, job.error = "failed", utc_now(), _CRASHED.as_data()
                self._tell_of_failure(session, job, _CRASHED)
                return None
            job.status, job.progress, job.attempt = "running", 0.0, job.attempt + 1
            return job

    def _handle(self, job: Job, progress: Progress) -> Problem | None:
        outages = 0
        while True:
            try:
                JOB_KINDS[job.kind].handler(self._runtime, job.resource_id, progress)
            except JobStopped:
                raise
            except BaseException as error:  # A panic inside Polars is not an Exception.
                outages += 1
                if not is_outage(error) or outages == MOST_OUTAGES:
                    return as_problem(error)
            else:
                return None
            time.sleep(RETRY_SECONDS)
            _until_stored(partial(self._restart, progress))

    def _restart(self, progress: Progress) -> None:
        with self._runtime.database.write() as session:
            progress.update(session, progress=0.0)

    def _record(self, job: Job, progress: Progress, problem: Problem | None) -> None:
        # The handler may have finished the job itself.
        with suppress(JobStopped), self._runtime.database.write() as session:
            if problem is None:
                progress.finish(session)
            else:
                error = problem.as_data()
                if lost_an_input(self._runtime.database, session, progress.job_id):
                    error = erased(error)
                progress.update(session, status="failed", error=error, finished_at=utc_now())
                self._tell_of_failure(session, job, problem)

    def _tell_of_failure(self, session: Session, job: Job, problem: Problem) -> None:
        if on_failure := JOB_KINDS[job.kind].on_failure:
            on_failure(self._runtime, session, job.resource_id, problem)


_CRASHED = Problem(
    "job_crashed",
    f"The worker died {MOST_CRASHES} times while running this job. The usual cause is too little "
    "memory: give the worker more, or use fewer rows or columns.",
    status=500,
)


def _until_stored(write: Callable[[], T]) -> T:
    while True:
        try:
            return write()
        except Exception as error:
            if not (is_outage(error) or is_database_full(error)):
                raise
        time.sleep(RETRY_SECONDS)
