from fastapi import APIRouter, Response

from app.api.datasets import combining, service
from app.api.datasets.rows import as_file, page_of_rows
from app.api.models.registry import load_version
from app.api.models.service import list_models
from app.console.forms.choices import newest_files
from app.console.forms.form import Hyperlink
from app.console.pages import page, see
from app.console.uses import main_use
from app.console.views.questions import QUESTIONS
from app.console.visit import Admin, Viewer
from app.engine.tables.table import Table
from app.platform.paging import Paging, PagingDep
from app.platform.runtime import Runtime
from app.platform.web.downloads import csv_download

router = APIRouter(prefix="/console/files")

_FIRST_ROWS = Paging(limit=5)
_NEWEST_MODELS = Paging(limit=10)


@router.get("")
def list_files(visit: Viewer, paging: PagingDep) -> Response:
    found, cursor = service.list_datasets(visit.runtime, paging=paging)
    return page(visit, "list", kind="files", items=found, cursor=cursor)


@router.get("/{dataset_id}")
def show_file(visit: Viewer, dataset_id: str, beside: str = "") -> Response:
    """`beside` has the ids of the other files that came in the same upload."""
    dataset = combining.describe(visit.runtime, dataset_id)
    if dataset.status != "ready":
        return see("jobs", dataset.job_id)
    table = service.open_table(visit.runtime, dataset_id)
    return page(
        visit,
        "file",
        dataset=dataset,
        rows=page_of_rows(table, _FIRST_ROWS)[0],
        questions=QUESTIONS,
        uses=_uses(visit.runtime, dataset_id, table),
        beside=[each for each in newest_files(visit.runtime) if each.id in beside]
        if beside
        else [],
    )


@router.get("/{dataset_id}/file")
def download_file(visit: Viewer, dataset_id: str) -> Response:
    return csv_download(as_file(service.open_table(visit.runtime, dataset_id)), "rows")


@router.post("/{dataset_id}/delete")
def delete_file(visit: Admin, dataset_id: str) -> Response:
    service.delete_dataset(visit.runtime, dataset_id=dataset_id)
    return see("files")


def _uses(runtime: Runtime, dataset_id: str, table: Table) -> list[tuple[str, Hyperlink]]:
    """Of the newest models, those that learnt from another file and can read this one."""
    found = []
    for each in list_models(runtime, paging=_NEWEST_MODELS, newest_first=True)[0]:
        if each.live and each.dataset_id != dataset_id:
            version = load_version(runtime, each.name)
            use, features = main_use(version, dataset_id), version.figures.features
            if use and features and all(map(table.find, features)):
                found.append((each.name, use))
    return found
