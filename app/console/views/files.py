from fastapi import APIRouter, Response

from app.api.datasets import combining, service
from app.api.datasets.rows import page_of_rows
from app.console.pages import page, see
from app.console.views.questions import QUESTIONS
from app.console.visit import Admin, Viewer
from app.platform.paging import Paging, PagingDep

router = APIRouter(prefix="/files")

_FIRST_ROWS = Paging(limit=5)


@router.get("")
def list_files(visit: Viewer, paging: PagingDep) -> Response:
    found, cursor = service.list_datasets(visit.runtime, paging=paging)
    return page(visit, "list", kind="files", title="Files", items=found, cursor=cursor)


@router.get("/{dataset_id}")
def show_file(visit: Viewer, dataset_id: str, beside: int = 0) -> Response:
    """`beside` is how many other files came in the same upload."""
    dataset = combining.describe(visit.runtime, dataset_id)
    if dataset.status != "ready":
        return see("jobs", dataset.job_id)
    rows, _ = page_of_rows(service.open_table(visit.runtime, dataset_id), _FIRST_ROWS)
    return page(visit, "file", dataset=dataset, rows=rows, questions=QUESTIONS, beside=beside)


@router.post("/{dataset_id}/delete")
def delete_file(visit: Admin, dataset_id: str) -> Response:
    service.delete_dataset(visit.runtime, dataset_id=dataset_id)
    return see("files")
