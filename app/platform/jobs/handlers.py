"""How a resource declares background work."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from sqlalchemy.orm import Session

from app.errors import Problem
from app.platform.jobs.progress import Progress
from app.platform.runtime import Runtime

# Work that waits on other services has slots of its own, so that it never holds up training.
# An erasure waits for other jobs, so it must not take a slot or a turn that they need.
QueueName = Literal["compute", "network", "erasure"]
Handler = Callable[[Runtime, str, Progress], None]
OnFailure = Callable[[Runtime, Session, str, Problem], None]
Task = Callable[[Runtime], None]


@dataclass(frozen=True)
class JobKind:
    handler: Handler
    queue: QueueName
    on_failure: OnFailure | None


JOB_KINDS: dict[str, JobKind] = {}
PERIODIC_TASKS: dict[Task, float] = {}


def job_handler(
    kind: str, *, queue: QueueName = "compute", on_failure: OnFailure | None = None
) -> Callable[[Handler], Handler]:
    """Register `handler(runtime, resource_id, progress)`. After a crash it runs again from the top.

    Returning makes the job ready. A `Problem` fails it with that code and detail.
    `on_failure(runtime, session, resource_id, problem)` runs in the transaction that fails it.
    """

    def register(handler: Handler) -> Handler:
        JOB_KINDS[kind] = JobKind(handler, queue, on_failure)
        return handler

    return register


def periodic(*, seconds: float) -> Callable[[Task], Task]:
    """Register `task(runtime)`, which every worker then runs this often, one worker at a time."""

    def register(task: Task) -> Task:
        PERIODIC_TASKS[task] = seconds
        return task

    return register
