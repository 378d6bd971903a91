from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Path, Response
from fastapi.concurrency import run_in_threadpool

from app.api.models import service, versions
from app.api.models.examples import TRAINING
from app.api.models.schemas import (
    ModelName,
    ModelReference,
    PromoteRequest,
    TrainBody,
    VersionAnswer,
    VersionSummary,
)
from app.api.report_links import LinksDep
from app.platform.paging import Page, PagingDep
from app.platform.runtime import RuntimeDep
from app.platform.search import Search
from app.platform.web.examples import offering
from app.platform.web.waiting import Wait, answer_when_done, still_working

router = APIRouter(prefix="/v1/models", tags=["Models"])


@router.post("", status_code=201, responses=still_working(VersionAnswer))
async def train_model(
    runtime: RuntimeDep,
    links: LinksDep,
    body: Annotated[TrainBody, offering(TRAINING)],
    response: Response,
    wait: Wait = 30,
) -> VersionAnswer:
    """Learn from past prospects. Only `name`, `dataset_id` and `target` are needed.

    In the answer, read `verdict` first and open `report_url`. `study`, `left_out` and `notes` say
    more. A model's first ready version goes live; a later one does when you promote it.

    The list of examples has the other jobs: churn, an amount, a test of offers, an order log.
    """
    version = await run_in_threadpool(service.start_training, runtime, body=body)
    assert version.job_id is not None
    reference = version.reference
    return await answer_when_done(
        runtime,
        response,
        job_id=version.job_id,
        wait=wait,
        location=f"{router.prefix}/{quote(reference, safe='@')}",
        read=lambda: links.add(service.describe(runtime, reference)),
        discard=lambda: versions.discard_failed(runtime, failed=version),
    )


@router.get("")
def list_models(
    runtime: RuntimeDep, links: LinksDep, paging: PagingDep, search: Search = ""
) -> Page[VersionSummary]:
    """Every model by name, with its live version or, until there is one, its newest."""
    items, cursor = service.list_models(runtime, paging=paging, search=search)
    return Page(items=list(map(links.add, items)), next_cursor=cursor)


@router.get("/{model}")
def get_model(runtime: RuntimeDep, links: LinksDep, model: ModelReference) -> VersionAnswer:
    """A version's coefficients, validation and notes, or its progress."""
    return links.add(service.describe(runtime, model))


@router.get("/{name}/versions")
def list_versions(
    runtime: RuntimeDep, links: LinksDep, name: ModelName, paging: PagingDep
) -> Page[VersionSummary]:
    """Every version of a model, newest first."""
    items, cursor = service.list_versions(runtime, name=name, paging=paging)
    return Page(items=list(map(links.add, items)), next_cursor=cursor)


@router.put("/{name}/live")
def promote_version(
    runtime: RuntimeDep, links: LinksDep, name: ModelName, body: PromoteRequest
) -> VersionAnswer:
    """Make a version the one that the model's name scores with. An older one is a rollback."""
    versions.promote(runtime, name=name, version=body.version, change_meaning=body.change_meaning)
    return links.add(service.describe(runtime, f"{name}@{body.version}"))


@router.delete("/{model}", status_code=204, response_class=Response)
def delete_model(
    runtime: RuntimeDep,
    model: Annotated[str, Path(description="`name` for all its versions, or `name@3` for one.")],
) -> None:
    """Delete a model, or one version that is not live."""
    versions.delete(runtime, reference=model)
