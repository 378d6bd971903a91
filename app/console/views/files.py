from fastapi import APIRouter, Response

from app.api.datasets import combining, service
from app.api.datasets.rows import as_file, page_of_rows
from app.api.datasets.tables import Dataset
from app.api.models.registry import load_version
from app.api.models.service import list_models
from app.console.addresses import address
from app.console.forms.files import to_score
from app.console.forms.form import Hyperlink
from app.console.pages import list_page, page, see
from app.console.renaming import rename_page
from app.console.uses import main_use
from app.console.views.questions import QUESTIONS
from app.console.visit import MOST_FILES, Admin, Viewer
from app.platform.paging import Paging, PagingDep
from app.platform.runtime import Runtime
from app.platform.search import Search
from app.platform.web.downloads import csv_download, without_extension

router = APIRouter(prefix="/console/files")

_FIRST_ROWS = Paging(limit=5)
_NEWEST_MODELS = Paging(limit=10)


@router.get("")
def list_files(visit: Viewer, paging: PagingDep, search: Search = "") -> Response:
    runtime = visit.runtime
    found, cursor = service.list_datasets(runtime, paging=paging, search=search, profiles=False)
    sources = service.sources_of(runtime, (each.id for each in found))
    return list_page(visit, "files", found, cursor, search, sources=sources)


@router.get("/{dataset_id}")
def show_file(visit: Viewer, dataset_id: str, beside: str = "") -> Response:
    """`beside` has the ids of the other files that came in the same upload."""
    dataset = combining.describe(visit.runtime, dataset_id)
    if dataset.status != "ready":
        return see("jobs", dataset.job_id)
    table = service.open_table(visit.runtime, dataset_id)
    others = beside.split(",")[:MOST_FILES]
    still_there = service.names_of(visit.runtime, others)
    return page(
        visit,
        "file",
        dataset=dataset,
        rows=page_of_rows(table, _FIRST_ROWS)[0],
        questions=QUESTIONS,
        uses=_uses(visit.runtime, service.get_dataset(visit.runtime, dataset_id)),
        sources=service.sources_of(visit.runtime, [dataset_id]).get(dataset_id, {}),
        beside=[combining.describe(visit.runtime, each) for each in others if each in still_there],
    )


@router.get("/{dataset_id}/file")
def download_file(visit: Viewer, dataset_id: str) -> Response:
    table = service.open_table(visit.runtime, dataset_id)
    return csv_download(as_file(table), without_extension(table.name))


@router.api_route("/{dataset_id}/rename", methods=["GET", "POST"])
def rename_file(visit: Admin, dataset_id: str) -> Response:
    return rename_page(
        visit,
        service.get_dataset(visit.runtime, dataset_id).name,
        lambda name: service.rename_dataset(visit.runtime, dataset_id, name=name),
        back=address("files", dataset_id),
    )


@router.post("/{dataset_id}/delete")
def delete_file(visit: Admin, dataset_id: str) -> Response:
    service.delete_dataset(visit.runtime, dataset_id=dataset_id)
    return see("files")


def _uses(runtime: Runtime, file: Dataset) -> list[tuple[str, Hyperlink]]:
    """Of the newest models, those that learnt from another file and can read this one."""
    found = []
    for each in list_models(runtime, paging=_NEWEST_MODELS, newest_first=True)[0]:
        if each.live and each.dataset_id != file.id:
            version = load_version(runtime, each.name)
            use = main_use(version, file.id)
            if use and version.columns and to_score(version).is_met_by(file):
                found.append((each.name, use))
    return found
