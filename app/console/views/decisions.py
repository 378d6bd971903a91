"""Finished decisions of every kind: their lists, reports and files."""

from typing import Any

from fastapi import APIRouter, Response

from app.api.datasets.service import names_of
from app.api.decisions import service
from app.api.decisions.campaigns import service as campaigns
from app.api.decisions.kind import DecisionKind
from app.api.decisions.registry import KINDS
from app.api.report_links import LinksDep
from app.api.reports.pages import in_turn
from app.api.reports.service import decision_report
from app.console.addresses import address
from app.console.deletions import form_of, has_its_model
from app.console.pages import list_page, report_page, see
from app.console.renaming import rename_page
from app.console.visit import Admin, Viewer
from app.platform.paging import PagingDep
from app.platform.search import Search
from app.platform.web.downloads import csv_download

router = APIRouter(prefix="/console")


def _add_pages_of(kind: DecisionKind[Any, Any]) -> None:
    one, words = f"/{kind.plural}/{{decision_id}}", kind.words

    @router.get(f"/{kind.plural}")
    def list_all(visit: Viewer, paging: PagingDep, search: Search = "") -> Response:
        found, cursor = service.list_page(visit.runtime, kind.table, paging=paging, search=search)
        return list_page(visit, kind.plural, found, cursor, search, how_to_begin=words.how_to_begin)

    @router.get(one)
    async def show(visit: Viewer, links: LinksDep, decision_id: str) -> Response:
        def draw() -> Response:
            stored = kind.get(visit.runtime, decision_id)
            answer = links.add(kind.as_answer(stored))
            if answer.status != "ready":
                return see("jobs", answer.job_id)
            report = decision_report(visit.runtime, kind, decision_id)
            results = stored.figures.get("results") or {}
            return report_page(
                visit,
                f"{kind.name}_page",
                report,
                answer=answer,
                variation=form_of(visit.runtime, stored, like=stored.id),
                has_model=has_its_model(visit.runtime, stored),
                has_results_file=bool(results and names_of(visit.runtime, [results["dataset_id"]])),
            )

        return await in_turn(draw)

    @router.get(f"{one}/{words.rows}")
    def download(visit: Viewer, decision_id: str) -> Response:
        name = kind.file_name(visit.runtime, decision_id)
        return csv_download(kind.download(visit.runtime, decision_id), name)

    @router.api_route(f"{one}/rename", methods=["GET", "POST"])
    def rename(visit: Admin, decision_id: str) -> Response:
        return rename_page(
            visit,
            kind.get(visit.runtime, decision_id).title,
            lambda name: service.rename(visit.runtime, kind.table, decision_id, name=name),
            back=address(kind.plural, decision_id),
        )

    @router.post(f"{one}/delete")
    def delete(visit: Admin, decision_id: str) -> Response:
        kind.delete(visit.runtime, decision_id)
        return see(kind.plural)


for _kind in KINDS.values():
    _add_pages_of(_kind)


@router.get("/campaigns/{campaign_id}/holdout")
def download_control_group(visit: Viewer, campaign_id: str) -> Response:
    name = campaigns.CAMPAIGNS.file_name(visit.runtime, campaign_id, "control group")
    return csv_download(campaigns.holdout_list(visit.runtime, campaign_id), name)


@router.get("/campaigns/{campaign_id}/skipped")
def download_skipped(visit: Viewer, campaign_id: str) -> Response:
    name = campaigns.CAMPAIGNS.file_name(visit.runtime, campaign_id, "left out")
    return csv_download(campaigns.skipped_list(visit.runtime, campaign_id), name)
