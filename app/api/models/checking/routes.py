from functools import partial
from typing import Annotated

from fastapi import APIRouter, Path, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from app.api.models.checking import comparing, service
from app.api.models.checking.schemas import (
    CompareRequest,
    Comparison,
    EvaluateRequest,
    EvaluationAnswer,
    PastEvaluation,
)
from app.api.models.schemas import ModelName, ModelReference
from app.platform.jobs.queue import get_job
from app.platform.jobs.schemas import JobState, job_state
from app.platform.jobs.tables import UNFINISHED
from app.platform.paging import Page, PagingDep
from app.platform.runtime import RuntimeDep
from app.platform.web.waiting import Wait, answer_when_done, still_working

router = APIRouter(prefix="/v1/models", tags=["Models"])

_WithVersions = Annotated[str, Path(description="The model's name.", examples=["demo-versions"])]


@router.post("/{model}/evaluate")
async def evaluate_model(
    runtime: RuntimeDep, model: ModelReference, body: EvaluateRequest
) -> EvaluationAnswer:
    """Judge a version on leads that it has not seen: predicted against actual, and drift.

    The version's `where`, `weight_column` and `maturity_days` apply if their columns are there.
    """
    return await service.evaluation_when_done(runtime, reference=model, request=body)


@router.get("/{name}/evaluations")
def list_evaluations(
    runtime: RuntimeDep, name: ModelName, paging: PagingDep
) -> Page[PastEvaluation]:
    """Every evaluation of a model's versions, with its drift, newest first."""
    items, cursor = service.list_evaluations(runtime, reference=name, paging=paging)
    return Page(items=items, next_cursor=cursor)


@router.post("/{name}/compare", response_model=Comparison, responses=still_working(JobState))
async def compare_versions(
    runtime: RuntimeDep,
    name: _WithVersions,
    body: CompareRequest,
    wait: Wait = 300,
) -> Comparison | Response:
    """Judge two versions on the same leads, held out from both.

    A version that has learnt from them is fitted again without them, which takes longer.
    """
    ask = partial(comparing.compare_versions, runtime, name=name, request=body)
    found = await run_in_threadpool(ask)
    if isinstance(found, Comparison):
        return found
    job_id, location = found.id, f"/v1/jobs/{found.id}"
    state = await answer_when_done(
        runtime,
        Response(),
        job_id=job_id,
        wait=wait,
        location=location,
        read=lambda: JobState(**job_state(get_job(runtime, job_id))),
    )
    if state.status == "ready" and isinstance(found := await run_in_threadpool(ask), Comparison):
        return found
    if state.status in UNFINISHED:
        state.next_step = f"Send the same request again once GET {location} says `ready`."
    return JSONResponse(state.model_dump(mode="json"), 202, {"Location": location})
