from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from app.api.datasets.uploads import MULTIPART, FileForm
from app.api.models.registry import load_version
from app.api.models.schemas import ModelReference
from app.api.models.scoring import service
from app.api.models.scoring.schemas import (
    BatchAnswer,
    BatchRequest,
    Lead,
    RawRequest,
    RawScore,
    Score,
)
from app.api.models.scoring.stored_rows import scores_name
from app.errors import Problem
from app.platform.runtime import RuntimeDep
from app.platform.web.downloads import csv_download

router = APIRouter(prefix="/v1/models/{model}/score", tags=["Scoring"])


# The spec names only JSON, since a generated client cannot tell two bodies of one shape apart.
@router.post("")
def score_lead(model: ModelReference, lead: Lead) -> Score:
    """Score one flat lead, as JSON or a form, with the columns in the model's `features`.

    `Annual Revenue` and `annual_revenue` are one field, numbers may be text, and extra fields are
    ignored. Send null for a value that you do not know.
    """
    raise AssertionError("This route only describes the call, which `ScoreOneLead` answers.")


@router.post("/raw", response_model=RawScore)
def score_raw(runtime: RuntimeDep, model: ModelReference, body: RawRequest) -> Response:
    """Score a lead with its events and changes, as combining and then scoring would.

    None of them is stored.
    """
    score = service.score_raw(runtime, load_version(runtime, model), body)
    return Response(to_json(score), media_type="application/json")


async def _count_leads(runtime: RuntimeDep, request: Request) -> None:
    """A dependency runs on the parsed body before validation, which would copy every lead."""
    leads = None
    with suppress(ValueError, AttributeError):  # Validation says what else is wrong.
        leads = (await request.json()).get("leads")
    if isinstance(leads, list) and len(leads) > (limit := runtime.settings.max_batch_leads):
        raise Problem(
            "too_many_leads",
            f"A batch may hold {limit:,} leads (LEADLIFT_MAX_BATCH_LEADS), and this has "
            f"{len(leads):,}. Split it, or score a file.",
            status=413,
        )


@router.post("/batch", response_model=BatchAnswer, dependencies=[Depends(_count_leads)])
def score_batch(runtime: RuntimeDep, model: ModelReference, body: BatchRequest) -> Response:
    """Score many leads. One that cannot be scored gets an `error`, and does not stop the others."""
    scores = service.score_batch(runtime, reference=model, leads=body.leads)
    return Response(to_json({"scores": scores}), media_type="application/json")


@router.post(
    "/file",
    response_class=StreamingResponse,
    responses={200: {"description": "Your rows with their scores.", "content": {"text/csv": {}}}},
)
def score_file(
    runtime: RuntimeDep, model: ModelReference, form: Annotated[FileForm, MULTIPART]
) -> StreamingResponse:
    """Score a file. You get your rows back in order, as CSV, with `leadlift_` columns added."""
    version = load_version(runtime, model)
    pieces = service.score_file(runtime, version=version, form=form)
    return csv_download(pieces, scores_name(version, form.file.filename), version.header)
