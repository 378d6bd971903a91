from collections.abc import Callable
from functools import partial
from string import punctuation
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Header, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse
from pydantic import ValidationError

from app.api.decisions.kind import DecisionKind
from app.api.decisions.registry import KINDS
from app.api.decisions.routes import id_in_path, path_of
from app.api.models import service as models
from app.api.models.schemas import ModelName, ModelReference
from app.api.record import track_records
from app.api.report_links import Links, LinksDep, Reported
from app.api.reports import service
from app.api.reports.pages import HEADERS, Report, in_turn
from app.api.reports.record_page import record_page
from app.api.reports.schemas import EconomicsQuery, LinkQuery
from app.api.reports.withdrawing import withdraw
from app.platform.faults import as_problem
from app.platform.runtime import RuntimeDep
from app.platform.web.problems import invalid_request

router = APIRouter(tags=["Reports"], default_response_class=HTMLResponse)

_LINK_HEADER = "Leadlift-Report-Url"
_LINK = {
    "description": "Opens this report in a browser, with no key.",
    "schema": {"type": "string"},
}
_WITH_LINK: dict[int | str, dict[str, Any]] = {
    200: {"description": "The report.", "headers": {_LINK_HEADER: _LINK}}
}


async def _page(report: Callable[[], Report], status: int = 200) -> HTMLResponse:
    return HTMLResponse(await in_turn(lambda: report().as_file()), status, HEADERS)


async def _page_with_link(
    report: Callable[[], Report], links: Links, subject: Callable[[], Reported], query: str = ""
) -> HTMLResponse:
    page = await _page(report)
    if link := await run_in_threadpool(lambda: links.add(subject()).report_url):
        # LEADLIFT_PUBLIC_URL may have letters that a header cannot hold.
        page.headers[_LINK_HEADER] = quote(link, safe=punctuation) + query
    return page


@router.get("/v1/models/{model}/report", responses=_WITH_LINK)
async def report_on_model(
    runtime: RuntimeDep,
    links: LinksDep,
    model: ModelReference,
    economics: Annotated[EconomicsQuery, Query()],
) -> HTMLResponse:
    """One HTML file with the verdict, gains, calibration, drivers and response curves.

    To see it in a browser, open the link that comes with it, or the model's `report_url`, which
    takes the same parameters.
    """
    report = partial(service.model_report, runtime, reference=model, query=economics)
    subject = partial(models.describe, runtime, model)
    return await _page_with_link(report, links, subject, economics.for_link())


@router.delete("/v1/models/{model}/report/links", status_code=204, response_class=Response)
def withdraw_model_links(
    runtime: RuntimeDep,
    model: Annotated[str, Path(description="`name` for all its versions, or `name@3` for one.")],
) -> None:
    """End every link to the report that was given out so far. `report_url` is then a new one."""
    withdraw(runtime, "model", model)


@router.get("/v1/models/{name}/track-record/report", responses=_WITH_LINK)
async def report_on_track_record(
    runtime: RuntimeDep, links: LinksDep, name: ModelName
) -> HTMLResponse:
    """One HTML file with promised against won, by grade and month. It names no lead."""
    record = await run_in_threadpool(track_records.read, runtime, name)
    if not record.id:
        return await _page(partial(record_page, record))
    return await _page_with_link(partial(record_page, record), links, lambda: record)


@router.delete(
    "/v1/models/{name}/track-record/report/links",
    description=withdraw_model_links.__doc__,
    status_code=204,
    response_class=Response,
)
def withdraw_track_record_links(
    runtime: RuntimeDep, name: Annotated[str, Path(description="The model's name.")]
) -> None:
    withdraw(runtime, "record", name)


def _add_routes_of(kind: DecisionKind[Any, Any]) -> None:
    @router.get(
        f"{path_of(kind)}/report",
        name=f"report_on_{kind.name}",
        description=f"One HTML file with {kind.words.reporting}.\n\nTo see it in a browser, open "
        f"the link that comes with it, or the {kind.name}'s `report_url`.",
        responses=_WITH_LINK,
    )
    async def report(
        runtime: RuntimeDep, links: LinksDep, decision_id: Annotated[str, id_in_path(kind)]
    ) -> HTMLResponse:
        page = partial(service.decision_report, runtime, kind, decision_id)
        return await _page_with_link(page, links, partial(kind.describe, runtime, decision_id))

    @router.delete(
        f"{path_of(kind)}/report/links",
        name=f"withdraw_{kind.name}_links",
        description=withdraw_model_links.__doc__,
        status_code=204,
        response_class=Response,
    )
    def withdraw_links(
        runtime: RuntimeDep, decision_id: Annotated[str, id_in_path(kind, destroys=True)]
    ) -> None:
        withdraw(runtime, kind.name, decision_id)


for _kind in KINDS.values():
    _add_routes_of(_kind)


@router.get("/reports/{token}", include_in_schema=False)
async def open_report_link(
    runtime: RuntimeDep, request: Request, token: str, accept: Annotated[str, Header()] = ""
) -> HTMLResponse:
    """It reads its own parameters, so that a browser gets a page for a bad one too."""
    try:
        query = _link_query(request)
        return await _page(partial(service.linked_report, runtime, token=token, query=query))
    except Exception as error:
        if "text/html" not in accept:
            raise
        problem = as_problem(error)
        return await _page(partial(Report.of, "refusal", detail=problem.finding), problem.status)


def _link_query(request: Request) -> LinkQuery:
    try:
        return LinkQuery.model_validate(dict(request.query_params))
    except ValidationError as error:
        raise invalid_request(error.errors()) from None
