from datetime import datetime
from typing import Any

from pydantic import ConfigDict, Field

from app.platform.jobs.tables import Job, Status
from app.platform.schemas import Answer


class JobError(Answer):
    model_config = ConfigDict(extra="allow")

    code: str = Field(description="A stable name for the cause, for programs.")
    detail: str = Field(description="The cause and what to do about it.")


_NEXT_STEPS: dict[Status, str] = {
    "queued": "The work is waiting its turn. {ask} in a few seconds, until `status` is "
    "`ready`. Do not send the request again.",
    "running": "The work is under way. {ask} in a few seconds, until `status` is `ready`. "
    "Do not send the request again.",
    "failed": "The work failed. Read `error`, and send the request again once that is put right.",
    "cancelled": "The work was cancelled. Send the request again if you still want it.",
}


class Guided(Answer):
    """A base of its own, so that an answer can put other fields between this and the state."""

    next_step: str | None = Field(
        default=None,
        exclude_if=lambda step: step is None,
        description="What to do now, in words. It is there only while `status` is not `ready`.",
    )


class JobState(Guided):
    """The fields shared by everything that is made in the background."""

    status: Status = Field(description="How far the work is. Results appear once it is `ready`.")
    progress: float = Field(description="The share of the work that is done, from 0 to 1.")
    error: JobError | None = Field(default=None, description="Why the work failed, if it did.")
    job_id: str | None = Field(
        default=None, description="The job doing the work; `POST /v1/jobs/{id}/cancel` stops it."
    )


def job_state(job: Job | None) -> dict[str, Any]:
    """The values of `JobState`. Something made with no job of its own is ready."""
    if job is None:
        return {"status": "ready", "progress": 1.0}
    return {
        "next_step": next_step(job.status),
        "status": job.status,
        "progress": job.progress,
        "error": job.error,
        "job_id": job.id,
    }


def next_step(status: Status, location: str | None = None) -> str | None:
    step = _NEXT_STEPS.get(status)
    return step and step.format(ask=f"Call GET {location}" if location else "Ask again")


class JobAnswer(Answer):
    id: str = Field(description="The job's id.")
    kind: str = Field(description="What sort of work it is.")
    resource_id: str = Field(description="What it works on.")
    status: Status = Field(description="How far the work is.")
    progress: float = Field(description="The share of the work that is done, from 0 to 1.")
    error: JobError | None = Field(description="Why the work failed, if it did.")
    crashes: int = Field(description="How often a worker died while running it.")
    created_at: datetime = Field(description="When it was queued.")
    finished_at: datetime | None = Field(description="When it ended.")
