from typing import Annotated

from fastapi import APIRouter, Path, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from app.api.decisions import service as decisions
from app.api.decisions.examples import LIFETIME_VALUES, VALUATIONS
from app.api.decisions.responses import CSV_ROUTE, OfModel, answer_or_discard
from app.api.decisions.tables import Valuation
from app.api.decisions.valuations import service
from app.api.decisions.valuations.clv import value_customers
from app.api.decisions.valuations.clv_schemas import ClvAnswer, ClvRequest
from app.api.decisions.valuations.schemas import HistoryPoint, ValuationAnswer, ValuationRequest
from app.api.report_links import LinksDep
from app.platform.paging import Page, PagingDep
from app.platform.runtime import RuntimeDep
from app.platform.web.downloads import csv_download
from app.platform.web.examples import offering
from app.platform.web.waiting import Wait, still_working

router = APIRouter(prefix="/v1", tags=["Customer value"])

_ID = "The valuation's `id`."
ValuationId = Annotated[str, Path(description=_ID, examples=["demo-valuation"])]


@router.post("/clv")
def calculate_clv(body: Annotated[ClvRequest, offering(LIFETIME_VALUES)]) -> ClvAnswer:
    """Lifetime value from churn or retention rates that you already have. Nothing is stored."""
    return value_customers(request=body)


@router.post("/valuations", status_code=201, responses=still_working(ValuationAnswer))
async def create_valuation(
    runtime: RuntimeDep,
    links: LinksDep,
    body: Annotated[ValuationRequest, offering(VALUATIONS)],
    response: Response,
    wait: Wait = 30,
) -> ValuationAnswer:
    """Value every customer: of a list with a churn model, or of an order log with its model."""
    started = await run_in_threadpool(service.start, runtime, request=body)
    answer = await answer_or_discard(
        runtime, response, started, wait=wait, describe=service.describe
    )
    return await run_in_threadpool(links.add, answer)


@router.get("/valuations")
def list_valuations(
    runtime: RuntimeDep, links: LinksDep, paging: PagingDep, model: OfModel = None
) -> Page[ValuationAnswer]:
    """Every valuation, newest first."""
    valuations, cursor = decisions.list_page(runtime, Valuation, paging=paging, model=model)
    answers = [links.add(service.as_answer(each)) for each in valuations]
    return Page(items=answers, next_cursor=cursor)


@router.get("/valuations/history")
def list_clv_history(
    runtime: RuntimeDep, paging: PagingDep, model: OfModel = None
) -> Page[HistoryPoint]:
    """Mean lifetime value over successive valuations, oldest first."""
    ready, cursor = decisions.list_page(
        runtime, Valuation, paging=paging, model=model, history=True
    )
    points = [HistoryPoint.model_validate(decisions.answer_fields(each)) for each in ready]
    return Page(items=points, next_cursor=cursor)


@router.get("/valuations/{valuation_id}")
def get_valuation(
    runtime: RuntimeDep, links: LinksDep, valuation_id: ValuationId
) -> ValuationAnswer:
    """A valuation's figures, or its progress."""
    return links.add(service.describe(runtime, valuation_id))


@router.get("/valuations/{valuation_id}/rows", **CSV_ROUTE)
def download_valued_customers(runtime: RuntimeDep, valuation_id: ValuationId) -> StreamingResponse:
    """Your rows that meet `where`, in order, with each customer's risk, value, rank and group.

    A row that was not valued has the cause in `leadlift_error`. An order log gives a row for each
    customer: the id, `leadlift_clv`, `leadlift_expected_purchases`, `leadlift_alive` and more.
    """
    valuation = decisions.get(runtime, Valuation, valuation_id)
    return csv_download(decisions.rows_as_csv(runtime, valuation), "customers")


@router.delete("/valuations/{valuation_id}", status_code=204, response_class=Response)
def delete_valuation(
    runtime: RuntimeDep, valuation_id: Annotated[str, Path(description=_ID)]
) -> None:
    """Delete a valuation with its rows, stopping it if it is still at work."""
    decisions.delete(runtime, Valuation, decision_id=valuation_id)
