"""Finished campaigns and valuations: their lists, reports and files."""

from collections.abc import Callable

from fastapi import APIRouter, Response

from app.api.decisions import service
from app.api.decisions.campaigns import service as campaigns
from app.api.decisions.schemas import DecisionAnswer
from app.api.decisions.tables import Campaign, Decision, Valuation
from app.api.decisions.valuations import service as valuations
from app.api.report_links import LinksDep
from app.api.reports.pages import Report, in_turn
from app.api.reports.service import campaign_report, valuation_report
from app.console.pages import page, report_page, see
from app.console.visit import Admin, Viewer, Visit
from app.console.work import form_of
from app.platform.paging import Paging, PagingDep
from app.platform.web.downloads import csv_download

router = APIRouter(prefix="/console")


@router.get("/campaigns")
def list_campaigns(visit: Viewer, paging: PagingDep) -> Response:
    return _listed(visit, Campaign, paging)


@router.get("/campaigns/{campaign_id}")
async def show_campaign(visit: Viewer, links: LinksDep, campaign_id: str) -> Response:
    def draw() -> Response:
        stored = service.get(visit.runtime, Campaign, campaign_id)
        answer = links.add(campaigns.as_answer(stored))
        return _shown(
            visit, stored, answer, lambda: campaign_report(visit.runtime, campaign_id=campaign_id)
        )

    return await in_turn(draw)


@router.get("/campaigns/{campaign_id}/contacts")
def download_contacts(visit: Viewer, campaign_id: str) -> Response:
    return csv_download(campaigns.contact_list(visit.runtime, campaign_id), "contacts")


@router.get("/campaigns/{campaign_id}/holdout")
def download_control_group(visit: Viewer, campaign_id: str) -> Response:
    return csv_download(campaigns.holdout_list(visit.runtime, campaign_id), "holdout")


@router.get("/campaigns/{campaign_id}/skipped")
def download_skipped(visit: Viewer, campaign_id: str) -> Response:
    return csv_download(campaigns.skipped_list(visit.runtime, campaign_id), "skipped")


@router.post("/campaigns/{campaign_id}/delete")
def delete_campaign(visit: Admin, campaign_id: str) -> Response:
    service.delete(visit.runtime, Campaign, decision_id=campaign_id)
    return see("campaigns")


@router.get("/valuations")
def list_valuations(visit: Viewer, paging: PagingDep) -> Response:
    return _listed(visit, Valuation, paging)


@router.get("/valuations/{valuation_id}")
async def show_valuation(visit: Viewer, links: LinksDep, valuation_id: str) -> Response:
    def draw() -> Response:
        stored = service.get(visit.runtime, Valuation, valuation_id)
        answer = links.add(valuations.as_answer(stored))
        return _shown(
            visit,
            stored,
            answer,
            lambda: valuation_report(visit.runtime, valuation_id=valuation_id),
        )

    return await in_turn(draw)


@router.get("/valuations/{valuation_id}/customers")
def download_customers(visit: Viewer, valuation_id: str) -> Response:
    valuation = service.get(visit.runtime, Valuation, valuation_id)
    return csv_download(service.rows_as_csv(visit.runtime, valuation), "customers")


@router.post("/valuations/{valuation_id}/delete")
def delete_valuation(visit: Admin, valuation_id: str) -> Response:
    service.delete(visit.runtime, Valuation, decision_id=valuation_id)
    return see("valuations")


def _listed(visit: Visit, kind: type[Decision], paging: Paging) -> Response:
    found, cursor = service.list_page(visit.runtime, kind, paging=paging, model=None)
    return page(visit, "list", kind=kind.__tablename__, items=found, cursor=cursor)


def _shown(
    visit: Visit, stored: Decision, answer: DecisionAnswer, report: Callable[[], Report]
) -> Response:
    if answer.status != "ready":
        return see("jobs", answer.job_id)
    variation = form_of(stored, like=stored.id)
    return report_page(visit, f"{stored.kind}_page", report(), answer=answer, variation=variation)
