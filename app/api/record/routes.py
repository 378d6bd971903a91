from functools import partial
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Path, Query, Response
from fastapi.concurrency import run_in_threadpool

from app.api.decisions.kind import DecisionKind
from app.api.decisions.routes import id_in_path, path_of
from app.api.models.schemas import ModelName
from app.api.record import outturns, track_records, uploads
from app.api.record.history import score_history
from app.api.record.schemas import (
    DatedOutcomeFile,
    OutcomesRequest,
    ScoreHistory,
    TrackRecordAnswer,
)
from app.api.report_links import LinksDep
from app.engine.decisions.record.outturns import Outturn
from app.platform.paging import PagingDep
from app.platform.runtime import RuntimeDep
from app.platform.web.examples import offering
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
    body: Annotated[OutcomesRequest, offering({"Scored leads": {"dataset_id": "demo-closed"}})],
    response: Response,
    wait: Wait = 30,
) -> TrackRecordAnswer:
    """Say what became of leads that were scored, and get the track record.

    A newer export of the leads will do. It adds to earlier outcomes, and corrects them.
    """
    job = await run_in_threadpool(uploads.start, runtime, name=name, request=body)
    answer = partial(uploads.answer, runtime, name=name, job_id=job.id, links=links)
    found = await answer_when_done(
        runtime,
        response,
        job_id=job.id,
        wait=wait,
        location=f"/v1/jobs/{job.id}",
        read=answer,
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
    return track_records.read(runtime, name, links)


def _add_routes_of(kind: DecisionKind[Any, Any]) -> None:
    path = path_of(kind).removeprefix(router.prefix)
    source = next(iter(kind.examples.values()))["dataset_id"]
    example = offering({"A newer export of its file": {"dataset_id": source}})

    @router.post(f"{path}/outcomes", name=f"add_{kind.name}_outcomes")
    def add(
        runtime: RuntimeDep,
        decision_id: Annotated[str, id_in_path(kind)],
        body: Annotated[DatedOutcomeFile, example],
    ) -> Outturn:
        """Hold it against what came, by a newer export. This replaces earlier outcomes."""
        return outturns.record_outturn(runtime, kind, decision_id, body)

    @router.get(f"{path}/track-record", name=f"get_{kind.name}_track_record")
    def get(runtime: RuntimeDep, decision_id: Annotated[str, id_in_path(kind)]) -> Outturn:
        """What it promised for the time that has passed, against what came."""
        decision = kind.get(runtime, decision_id)
        none_yet = Outturn(verdict="No outcomes have come yet.", as_of=decision.created_at.date())
        return outturns.outturn_of(decision) or none_yet


for _kind in outturns.KINDS_WITH_OUTCOMES:
    _add_routes_of(_kind)
