from typing import Annotated

from fastapi import APIRouter, Path

from app.api.models.checking import service
from app.api.models.checking.schemas import (
    CompareRequest,
    Comparison,
    EvaluateRequest,
    EvaluationAnswer,
    PastEvaluation,
)
from app.api.models.schemas import ModelName, ModelReference
from app.platform.paging import Page, PagingDep
from app.platform.runtime import RuntimeDep

router = APIRouter(prefix="/v1/models", tags=["Models"])

_WithVersions = Annotated[str, Path(description="The model's name.", examples=["demo-versions"])]


@router.post("/{model}/evaluate")
def evaluate_model(
    runtime: RuntimeDep, model: ModelReference, body: EvaluateRequest
) -> EvaluationAnswer:
    """Judge a version on leads that it has not seen: predicted against actual, and drift.

    The version's `where`, `weight_column` and `maturity_days` apply if their columns are there.
    """
    return service.evaluate_version(runtime, reference=model, request=body)


@router.get("/{name}/evaluations")
def list_evaluations(
    runtime: RuntimeDep, name: ModelName, paging: PagingDep
) -> Page[PastEvaluation]:
    """Every evaluation of a model's versions, with its drift, newest first."""
    items, cursor = service.list_evaluations(runtime, reference=name, paging=paging)
    return Page(items=items, next_cursor=cursor)


@router.post("/{name}/compare")
def compare_versions(runtime: RuntimeDep, name: _WithVersions, body: CompareRequest) -> Comparison:
    """Judge two versions on the same leads, which neither has learnt from."""
    return service.compare_versions(runtime, name=name, request=body)
