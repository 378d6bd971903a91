"""The worker process: runs queued jobs and periodic tasks until it is told to stop."""

import signal
import threading
import time
from datetime import timedelta
from functools import partial

import structlog
from dbos import DBOS

from app.platform.db import new_id, utc_now
from app.platform.jobs.attempts import Attempts
from app.platform.jobs.engine import APPLICATION, APPLICATION_VERSION, WORKFLOW, engine_url
from app.platform.jobs.handlers import PERIODIC_TASKS, Task, periodic
from app.platform.jobs.presence import Presence
from app.platform.jobs.queue import engine_client
from app.platform.runtime import Runtime

log = structlog.get_logger()

NETWORK_CONCURRENCY = 4
# A task that runs as rarely as this runs at the start too: a worker may not live that long.
_RARELY = 3600


def run_worker(runtime: Runtime) -> None:
    """Work until SIGTERM or SIGINT, then drain. The process must exit afterwards."""
    if runtime.database.is_sqlite:
        # One worker at a time, always under one name: on starting, it resumes that name's jobs.
        with runtime.database.exclusive("worker"):
            _work(runtime, worker_id="local", presence=None)
    else:
        worker_id = new_id("worker")
        grace = runtime.settings.takeover_seconds
        presence = Presence(runtime.database, worker_id, grace_seconds=grace)
        presence.hold()
        _work(runtime, worker_id=worker_id, presence=presence)


def _work(runtime: Runtime, *, worker_id: str, presence: Presence | None) -> None:
    signals: list[int] = []

    def stop(number: int, _frame: object) -> None:
        signals.append(number)
        if len(signals) == 1:
            runtime.stop_from_signal()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    attempts = Attempts(runtime)
    _launch_engine(runtime, attempts, worker_id)
    if presence:
        runtime.repeat(presence.take_over_from_the_dead, seconds=0.5, name="presence")
    for task, seconds in PERIODIC_TASKS.items():
        turn = partial(_take_turn, runtime, task)
        runtime.repeat(turn, seconds=seconds, name=task.__name__, at_once=seconds >= _RARELY)
    log.info("worker_ready", worker_id=worker_id)
    runtime.stopping.wait()

    # `destroy` stops taking jobs at once, but looks only once a second whether the rest are done.
    drain = runtime.settings.drain_seconds
    stop_engine = partial(DBOS.destroy, workflow_completion_timeout_sec=int(drain) + 60)
    threading.Thread(target=stop_engine, daemon=True).start()
    deadline = time.monotonic() + drain
    while time.monotonic() < deadline:
        time.sleep(0.1)
        if not attempts.running or signals.count(signal.SIGINT) > 1:  # Ctrl+C again: do not wait.
            break
    attempts.hand_back()
    log.info("worker_stopped", worker_id=worker_id)


def _launch_engine(runtime: Runtime, attempts: Attempts, worker_id: str) -> None:
    @DBOS.step(name="attempt")
    def attempt(job_id: str) -> None:
        attempts.run(job_id)

    # `Attempts` gives up on a crashing job itself, so that the job's row can say why.
    @DBOS.workflow(name=WORKFLOW, max_recovery_attempts=None)
    def run_job(job_id: str) -> None:
        attempt(job_id)

    DBOS(
        config={
            "name": APPLICATION,
            "application_version": APPLICATION_VERSION,
            "executor_id": worker_id,
            "system_database_url": engine_url(runtime.database),
            "sys_db_pool_size": 8,
            "run_migrations": False,
            "log_level": "ERROR",
        }
    )
    # Before the launch, after which DBOS looks for new queues only once a second.
    register = partial(engine_client(runtime.database).register_queue, on_conflict="always_update")
    slots = runtime.settings.worker_concurrency
    register("compute", worker_concurrency=slots, polling_interval_sec=0.1)
    register("network", worker_concurrency=NETWORK_CONCURRENCY, polling_interval_sec=0.2)
    register("erasure", worker_concurrency=1, polling_interval_sec=0.5)
    DBOS.launch()


def _take_turn(runtime: Runtime, task: Task) -> None:
    with runtime.database.exclusive(task.__name__):
        task(runtime)


@periodic(seconds=60)
def remove_leftovers(runtime: Runtime) -> None:
    runtime.storage.remove_loose_files()
    done = DBOS.list_workflows(
        status="SUCCESS",
        end_time=(utc_now() - timedelta(hours=1)).isoformat(),
        limit=5_000,
        load_input=False,
        load_output=False,
    )
    if done:
        DBOS.delete_workflows([workflow.workflow_id for workflow in done])
