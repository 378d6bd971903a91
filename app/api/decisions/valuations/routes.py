from typing import Annotated

from fastapi import APIRouter

from app.api.decisions import service as decisions
from app.api.decisions.examples import LIFETIME_VALUES
from app.api.decisions.routes import OfModel, add_collection_routes, add_item_routes
from app.api.decisions.tables import Valuation
from app.api.decisions.valuations.clv import ClvAnswer, ClvRequest, value_customers
from app.api.decisions.valuations.schemas import HistoryPoint
from app.api.decisions.valuations.service import VALUATIONS
from app.platform.paging import Page, PagingDep
from app.platform.runtime import RuntimeDep
from app.platform.web.examples import offering

router = APIRouter(tags=["Customer value"])


@router.post("/v1/clv")
def calculate_clv(body: Annotated[ClvRequest, offering(LIFETIME_VALUES)]) -> ClvAnswer:
    """Lifetime value from churn or retention rates that you already have. Nothing is stored."""
    return value_customers(request=body)


add_collection_routes(router, VALUATIONS)


@router.get("/v1/valuations/history")
def list_clv_history(
    runtime: RuntimeDep, paging: PagingDep, model: OfModel = None
) -> Page[HistoryPoint]:
    """Mean lifetime value over successive valuations, oldest first."""
    ready, cursor = decisions.list_page(
        runtime, Valuation, paging=paging, model=model, history=True
    )
    points = [HistoryPoint.model_validate(decisions.answer_fields(each)) for each in ready]
    return Page(items=points, next_cursor=cursor)


add_item_routes(router, VALUATIONS)
