from collections.abc import Callable
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Header, Query
from fastapi.responses import HTMLResponse

from app.api.decisions.campaigns.routes import CampaignId
from app.api.decisions.valuations.routes import ValuationId
from app.api.models.schemas import ModelReference
from app.api.reports import service
from app.api.reports.pages import HEADERS, Report, in_turn
from app.api.reports.schemas import EconomicsQuery, LinkQuery
from app.errors import Problem
from app.platform.runtime import RuntimeDep

router = APIRouter(tags=["Reports"], default_response_class=HTMLResponse)


async def _page(report: Callable[[], Report], status: int = 200) -> HTMLResponse:
    return HTMLResponse(await in_turn(lambda: report().as_file()), status, HEADERS)


@router.get("/v1/models/{model}/report")
async def report_on_model(
    runtime: RuntimeDep, model: ModelReference, economics: Annotated[EconomicsQuery, Query()]
) -> HTMLResponse:
    """One HTML file with the verdict, gains, calibration, drivers and response curves.

    To see it in a browser, open the model's `report_url`, which takes the same parameters.
    """
    return await _page(partial(service.model_report, runtime, reference=model, query=economics))


@router.get("/v1/campaigns/{campaign_id}/report")
async def report_on_campaign(runtime: RuntimeDep, campaign_id: CampaignId) -> HTMLResponse:
    """One HTML file with the expected profit, the cut-off, and what other plans would earn.

    To see it in a browser, open the campaign's `report_url`.
    """
    return await _page(partial(service.campaign_report, runtime, campaign_id=campaign_id))


@router.get("/v1/valuations/{valuation_id}/report")
async def report_on_valuation(runtime: RuntimeDep, valuation_id: ValuationId) -> HTMLResponse:
    """One HTML file with the spread of lifetime value, the four groups and the assumptions.

    To see it in a browser, open the valuation's `report_url`.
    """
    return await _page(partial(service.valuation_report, runtime, valuation_id=valuation_id))


@router.get("/reports/{token}", include_in_schema=False)
async def open_report_link(
    runtime: RuntimeDep,
    token: str,
    economics: Annotated[LinkQuery, Query()],
    accept: Annotated[str, Header()] = "",
) -> HTMLResponse:
    try:
        return await _page(partial(service.linked_report, runtime, token=token, query=economics))
    except Problem as problem:
        if "text/html" not in accept:
            raise
        return await _page(partial(Report.of, "refusal", detail=problem.detail), problem.status)
