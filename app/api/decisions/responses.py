"""The parts that the campaign and valuation routes have in common."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from fastapi import Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from app.api.decisions import service
from app.api.decisions.tables import Decision
from app.errors import Problem
from app.platform.jobs.schemas import JobState
from app.platform.runtime import Runtime
from app.platform.web.waiting import answer_when_done

T = TypeVar("T", bound=JobState)

OfModel = Annotated[str | None, Query(description="Only those made with the model of this name.")]
CSV_ROUTE: dict[str, Any] = {
    "response_class": StreamingResponse,
    "responses": {200: {"description": "A CSV file.", "content": {"text/csv": {}}}},
}


async def answer_or_discard(
    runtime: Runtime,
    response: Response,
    decision: Decision,
    *,
    wait: float,
    describe: Callable[[Runtime, str], T],
) -> T:
    """Nothing is kept of work whose caller has been told why it failed."""
    assert decision.job_id is not None
    try:
        return await answer_when_done(
            runtime,
            response,
            job_id=decision.job_id,
            wait=wait,
            location=f"/v1/{decision.__tablename__}/{decision.id}",
            read=lambda: describe(runtime, decision.id),
        )
    except Problem as problem:
        if problem.status == 422:
            await run_in_threadpool(
                service.delete, runtime, type(decision), decision_id=decision.id
            )
        raise
