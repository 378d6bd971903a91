from typing import Annotated

from fastapi import APIRouter

from app.api.models.explaining import service
from app.api.models.explaining.schemas import (
    EFFECTS,
    SCENARIOS,
    EffectsAnswer,
    EffectsRequest,
    SpendAnswer,
    SpendRequest,
    WhatIfAnswer,
    WhatIfRequest,
)
from app.api.models.registry import load_version
from app.api.models.schemas import ModelReference
from app.platform.runtime import RuntimeDep
from app.platform.web.examples import offering

router = APIRouter(prefix="/v1/models/{model}", tags=["Explain"])


@router.post("/effects")
def explain_effects(
    runtime: RuntimeDep,
    model: ModelReference,
    body: Annotated[EffectsRequest | None, offering(EFFECTS)] = None,
) -> EffectsAnswer:
    """What each column does to the outcome: as an odds ratio, in points, and in a sentence."""
    return service.effects(
        runtime, version=load_version(runtime, model), at=body.at if body else {}
    )


@router.post("/what-if")
def what_if(
    runtime: RuntimeDep, model: ModelReference, body: Annotated[WhatIfRequest, offering(SCENARIOS)]
) -> WhatIfAnswer:
    """A lead's probability, or a list's conversions, under other marketing actions.

    A difference is what the action causes only if past leads were given the action at random.
    """
    return service.what_if(runtime, version=load_version(runtime, model), request=body)


@router.post("/optimal-spend")
def optimal_spend(runtime: RuntimeDep, model: ModelReference, body: SpendRequest) -> SpendAnswer:
    """The spend on one lead that should earn the most, with the response curve."""
    return service.optimal_spend(version=load_version(runtime, model), request=body)
