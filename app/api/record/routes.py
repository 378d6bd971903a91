from functools import partial
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Path, Query, Response
from fastapi.concurrency import run_in_threadpool

from app.api.models.schemas import ModelName
from app.api.record import track_records, uploads
from app.api.record.history import score_history
from app.api.record.schemas import OutcomesRequest, ScoreHistory, TrackRecordAnswer
from app.api.report_links import LinksDep
from app.platform.paging import PagingDep
from app.platform.runtime import RuntimeDep
from app.platform.web.waiting import Wait, answer_when_done, still_working

router = APIRouter(prefix="/v1", tags=["Track record"])

_ToForget = Annotated[str, Path(description="The model's name.")]


@router.get("/models/{name}/scores")
def list_scores(
    runtime: RuntimeDep,
    name: ModelName,
    id: Annotated[str, Query(description="The lead's id.", examples=["L-1001"])],
    paging: PagingDep,
) -> ScoreHistory:
    """The scores that one lead was given, by any version and any route, newest first."""
    return score_history(runtime, name=name, lead_id=id, paging=paging)


@router.post("/models/{name}/outcomes", status_code=201, responses=still_working(TrackRecordAnswer))
async def add_outcomes(
    runtime: RuntimeDep,
    links: LinksDep,
    name: ModelName,
    body: OutcomesRequest,
    response: Response,
    wait: Wait = 30,
) -> TrackRecordAnswer:
    """Say what became of leads that were scored, and get the track record.

    A newer export of the leads will do. It adds to earlier outcomes, and corrects them.
    """
    job = await run_in_threadpool(uploads.start, runtime, name=name, request=body)
    answer = partial(uploads.answer, runtime, name=name, job_id=job.id)
    found = await answer_when_done(
        runtime,
        response,
        job_id=job.id,
        wait=wait,
        location=f"/v1/jobs/{job.id}",
        read=lambda: links.add(answer()),
    )
    if found.status == "ready":
        response.headers["Location"] = f"/v1/models/{quote(found.model)}/track-record"
    return found


@router.delete("/models/{name}/outcomes", status_code=204, response_class=Response)
def forget_outcomes(runtime: RuntimeDep, name: _ToForget) -> None:
    """Start the track record again, as after a wrong file. The scores stay, and its links end."""
    track_records.forget_outcomes(runtime, name)


@router.get("/models/{name}/track-record")
def get_track_record(runtime: RuntimeDep, links: LinksDep, name: ModelName) -> TrackRecordAnswer:
    """What the scores promised against what came, by grade, month and version."""
    record = track_records.read(runtime, name)
    return links.add(record) if record.id else record
