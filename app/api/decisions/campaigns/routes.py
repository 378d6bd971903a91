from typing import Annotated

from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from app.api.decisions.campaigns import results, service
from app.api.decisions.campaigns.schemas import ResultsAnswer, ResultsRequest
from app.api.decisions.campaigns.service import CAMPAIGNS
from app.api.decisions.routes import CSV_ROUTE, add_collection_routes, add_item_routes, id_in_path
from app.platform.runtime import RuntimeDep
from app.platform.web.downloads import csv_download

router = APIRouter(tags=["Campaigns"])
add_collection_routes(router, CAMPAIGNS)
add_item_routes(router, CAMPAIGNS)

CampaignId = Annotated[str, id_in_path(CAMPAIGNS)]


@router.get("/v1/campaigns/{campaign_id}/skipped", **CSV_ROUTE)
def download_skipped_leads(runtime: RuntimeDep, campaign_id: CampaignId) -> StreamingResponse:
    """The rows that met `where` but were left out, such as opt-outs, with `leadlift_error`."""
    name = CAMPAIGNS.file_name(runtime, campaign_id, "left out")
    return csv_download(service.skipped_list(runtime, campaign_id), name)


@router.get("/v1/campaigns/{campaign_id}/holdout", **CSV_ROUTE)
def download_control_group(runtime: RuntimeDep, campaign_id: CampaignId) -> StreamingResponse:
    """The chosen leads who are not to be contacted, so that the effect can be measured."""
    name = CAMPAIGNS.file_name(runtime, campaign_id, "control group")
    return csv_download(service.holdout_list(runtime, campaign_id), name)


@router.post("/v1/campaigns/{campaign_id}/results", status_code=201)
def record_results(
    runtime: RuntimeDep, campaign_id: CampaignId, body: ResultsRequest
) -> ResultsAnswer:
    """Compare what was promised with what was earned, and measure the effect of the contact."""
    return results.record_results(runtime, campaign_id=campaign_id, request=body)


@router.get("/v1/campaigns/{campaign_id}/results")
def get_results(runtime: RuntimeDep, campaign_id: CampaignId) -> ResultsAnswer:
    """The campaign's latest results."""
    return results.latest_results(runtime, campaign_id)
