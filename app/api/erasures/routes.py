from typing import Annotated

from fastapi import APIRouter, Path, Response
from fastapi.concurrency import run_in_threadpool

from app.api.erasures import erasing, service
from app.api.erasures.schemas import ErasureAnswer, ErasureRequest
from app.errors import Problem
from app.platform.paging import Page, PagingDep
from app.platform.runtime import RuntimeDep
from app.platform.web.waiting import Wait, answer_when_done, still_working

router = APIRouter(prefix="/v1/erasures", tags=["Privacy"])

ErasureId = Annotated[str, Path(description="The erasure's `id`.")]


@router.post("", status_code=201, responses=still_working(ErasureAnswer))
async def erase_person(
    runtime: RuntimeDep, body: ErasureRequest, response: Response, wait: Wait = 30
) -> ErasureAnswer:
    """Erase somebody from every data set, list, result and log. It cannot be undone.

    Their rows go, and so do rows that are tied to those only by id. In other people's rows their
    address and id are replaced. Later pulls, syncs and hooks leave them out. Where the same id
    could be somebody else's, you are asked before anything is erased.
    """
    erasure = await run_in_threadpool(erasing.start, runtime, request=body)
    try:
        answer = await answer_when_done(
            runtime,
            response,
            job_id=erasure.job_id,
            wait=wait,
            location=f"{router.prefix}/{erasure.id}",
            read=lambda: service.describe(runtime, erasure.id),
        )
    except Problem as problem:
        if problem.questions:
            await run_in_threadpool(service.discard_if_it_only_asked, runtime, erasure.id)
        raise
    await run_in_threadpool(runtime.refresh_caches)  # A model may have held their address.
    return answer


@router.get("")
def list_erasures(runtime: RuntimeDep, paging: PagingDep) -> Page[ErasureAnswer]:
    """Every erasure, newest first. None of them says who was erased."""
    items, cursor = service.list_erasures(runtime, paging=paging)
    return Page(items=items, next_cursor=cursor)


@router.get("/{erasure_id}")
def get_erasure(runtime: RuntimeDep, erasure_id: ErasureId) -> ErasureAnswer:
    """What an erasure has touched, or its progress."""
    return service.describe(runtime, erasure_id)


@router.delete("/{erasure_id}", status_code=204, response_class=Response)
def delete_erasure(runtime: RuntimeDep, erasure_id: ErasureId) -> None:
    """Let pulls and syncs take this person again, as when they return. Nothing is restored."""
    service.delete(runtime, erasure_id)
