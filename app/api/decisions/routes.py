"""The calls that every kind of decision has."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from app.api.datasets.schemas import RenameRequest
from app.api.decisions import service
from app.api.decisions.kind import DecisionKind
from app.api.decisions.schemas import DecisionAnswer
from app.api.report_links import LinksDep
from app.platform.paging import Page, PagingDep
from app.platform.runtime import RuntimeDep
from app.platform.search import Search
from app.platform.web.downloads import csv_download
from app.platform.web.examples import offering
from app.platform.web.waiting import Wait, answer_when_done, still_working

OfModel = Annotated[str | None, Query(description="Only those made with the model of this name.")]
CSV_ROUTE: dict[str, Any] = {
    "response_class": StreamingResponse,
    "responses": {200: {"description": "A CSV file.", "content": {"text/csv": {}}}},
}


def path_of(kind: DecisionKind[Any, Any]) -> str:
    return f"/v1/{kind.plural}/{{{kind.name}_id}}"


def id_in_path(kind: DecisionKind[Any, Any], *, destroys: bool = False) -> Any:
    """A call that `destroys` something has no example, so that one click on /docs does no harm."""
    return Path(
        alias=f"{kind.name}_id",
        description=f"The {kind.name}'s `id`.",
        examples=None if destroys else [f"demo-{kind.name}"],
    )


def add_collection_routes(router: APIRouter, kind: DecisionKind[Any, Any]) -> None:
    """Making one, and listing them."""
    answer_type: Any = kind.answer

    async def create(
        runtime: RuntimeDep, links: LinksDep, body: Any, response: Response, wait: Wait = 30
    ) -> DecisionAnswer:
        decision = await run_in_threadpool(kind.start, runtime, body)
        assert decision.job_id is not None
        answer: DecisionAnswer = await answer_when_done(
            runtime,
            response,
            job_id=decision.job_id,
            wait=wait,
            location=f"/v1/{kind.plural}/{decision.id}",
            read=lambda: kind.describe(runtime, decision.id),
            discard=lambda: kind.delete(runtime, decision.id),
        )
        return await run_in_threadpool(links.add, answer)

    create.__annotations__["body"] = Annotated[kind.request, offering(kind.examples)]
    router.post(
        f"/v1/{kind.plural}",
        name=f"create_{kind.name}",
        description=kind.words.creating,
        status_code=201,
        response_model=answer_type,
        responses=still_working(answer_type),
    )(create)

    @router.get(
        f"/v1/{kind.plural}",
        name=f"list_{kind.plural}",
        description=f"Every {kind.name}, newest first. `q` also finds its model and data set.",
        response_model=Page[answer_type],
    )
    def list_all(
        runtime: RuntimeDep,
        links: LinksDep,
        paging: PagingDep,
        model: OfModel = None,
        search: Search = "",
    ) -> object:
        found, cursor = service.list_page(
            runtime, kind.table, paging=paging, model=model, search=search
        )
        answers = [links.add(kind.as_answer(each)) for each in found]
        return Page[answer_type](items=answers, next_cursor=cursor)


def add_item_routes(router: APIRouter, kind: DecisionKind[Any, Any]) -> None:
    """Reading, renaming, downloading and deleting one. Add a path such as `/history` before."""
    path, words = path_of(kind), kind.words

    @router.get(
        path,
        name=f"get_{kind.name}",
        description=f"A {kind.name}'s figures, or its progress.",
        response_model=kind.answer,
    )
    def get(
        runtime: RuntimeDep, links: LinksDep, decision_id: Annotated[str, id_in_path(kind)]
    ) -> object:
        return links.add(kind.describe(runtime, decision_id))

    @router.patch(
        path,
        name=f"rename_{kind.name}",
        description=f"Give a {kind.name} another name. Its id stays.",
        response_model=kind.answer,
    )
    def rename(
        runtime: RuntimeDep,
        links: LinksDep,
        decision_id: Annotated[str, id_in_path(kind, destroys=True)],
        body: RenameRequest,
    ) -> object:
        renamed = service.rename(runtime, kind.table, decision_id, name=body.name)
        return links.add(kind.as_answer(renamed))

    @router.get(
        f"{path}/rows", name=words.download_operation, description=words.downloading, **CSV_ROUTE
    )
    def download(
        runtime: RuntimeDep, decision_id: Annotated[str, id_in_path(kind)]
    ) -> StreamingResponse:
        return csv_download(
            kind.download(runtime, decision_id), kind.file_name(runtime, decision_id)
        )

    @router.delete(
        path,
        name=f"delete_{kind.name}",
        description=f"Delete a {kind.name} with its rows, stopping it if it is still at work.\n\n"
        "If a data set keeps a copy of the rows, the header `Leadlift-Note` names it.",
        status_code=204,
        response_class=Response,
    )
    def delete(
        runtime: RuntimeDep,
        decision_id: Annotated[str, id_in_path(kind, destroys=True)],
        response: Response,
    ) -> None:
        if note := kind.delete(runtime, decision_id):
            response.headers["Leadlift-Note"] = note
