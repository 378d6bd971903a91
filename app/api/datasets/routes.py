from typing import Annotated

from fastapi import APIRouter, Path, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from app.api.datasets import combining, service
from app.api.datasets.rows import Cell, as_file, page_of_rows
from app.api.datasets.schemas import (
    CombineRequest,
    DatasetAnswer,
    RecordsRequest,
    RenameRequest,
    UploadForm,
)
from app.api.datasets.tables import Dataset
from app.api.datasets.uploads import MULTIPART, store_upload
from app.engine.scorecard.messages import listed
from app.engine.tables.options import ReadOptions
from app.platform.paging import Page, PagingDep
from app.platform.runtime import Runtime, RuntimeDep
from app.platform.search import Search
from app.platform.web.downloads import csv_download, without_extension
from app.platform.web.waiting import Wait, answer_when_done, still_working

router = APIRouter(prefix="/v1/datasets", tags=["Datasets"])

_ID = "The data set's `id`."
DatasetId = Annotated[str, Path(description=_ID, examples=["demo-prospects"])]


@router.post("", status_code=201)
def upload_dataset(
    runtime: RuntimeDep, form: Annotated[UploadForm, MULTIPART], response: Response
) -> DatasetAnswer:
    """Upload an export as it is. Only `file` is needed; read the answer's `notes`."""
    return _created(runtime, store_upload(runtime, form, name=form.name), response)


@router.post("/records", status_code=201)
def upload_records(runtime: RuntimeDep, body: RecordsRequest, response: Response) -> DatasetAnswer:
    """Send the rows as JSON instead of a file."""
    options = ReadOptions(decimal=body.decimal, date_order=body.date_order)
    dataset = service.store_records(
        runtime, records=body.records, name=body.name or "records", options=options
    )
    return _created(runtime, dataset, response)


@router.post("/combine", status_code=201, responses=still_working(DatasetAnswer))
async def combine_datasets(
    runtime: RuntimeDep, body: CombineRequest, response: Response, wait: Wait = 30
) -> DatasetAnswer:
    """Make one row a lead, as it stood at the time, from several exports and activity logs.

    Train on the result. To score, send newer exports with `like` for the same columns.
    """
    pending = await run_in_threadpool(combining.start, runtime, request=body)
    return await answer_when_done(
        runtime,
        response,
        job_id=pending.job_id,
        wait=wait,
        location=f"{router.prefix}/{pending.id}",
        read=lambda: combining.describe(runtime, pending.id),
        discard=lambda: combining.discard_pending(runtime, pending.id),
    )


@router.get("")
def list_datasets(
    runtime: RuntimeDep, paging: PagingDep, search: Search = ""
) -> Page[DatasetAnswer]:
    """Every data set, newest first."""
    datasets, cursor = service.list_datasets(runtime, paging=paging, search=search)
    return Page(items=[combining.as_answer(runtime, one) for one in datasets], next_cursor=cursor)


@router.get("/{dataset_id}")
def get_dataset(runtime: RuntimeDep, dataset_id: DatasetId) -> DatasetAnswer:
    """A data set's columns, and how its file was read or how far its combining is."""
    return combining.describe(runtime, dataset_id)


@router.patch("/{dataset_id}")
def rename_dataset(
    runtime: RuntimeDep, dataset_id: Annotated[str, Path(description=_ID)], body: RenameRequest
) -> DatasetAnswer:
    """Give a data set another name. Its id stays."""
    return combining.as_answer(runtime, service.rename_dataset(runtime, dataset_id, name=body.name))


@router.get("/{dataset_id}/rows")
def list_dataset_rows(
    runtime: RuntimeDep, dataset_id: DatasetId, paging: PagingDep
) -> Page[dict[str, Cell]]:
    """The rows in the file's order, as they were understood. A blank is null."""
    rows, cursor = page_of_rows(service.open_table(runtime, dataset_id), paging)
    return Page(items=rows, next_cursor=cursor)


@router.get(
    "/{dataset_id}/file",
    response_class=StreamingResponse,
    responses={200: {"description": "Its rows.", "content": {"text/csv": {}}}},
)
def download_dataset(runtime: RuntimeDep, dataset_id: DatasetId) -> StreamingResponse:
    """All the rows as CSV. Uploading it gives the same data set."""
    table = service.open_table(runtime, dataset_id)
    return csv_download(as_file(table), without_extension(table.name))


@router.delete("/{dataset_id}", status_code=204, response_class=Response)
def delete_dataset(
    runtime: RuntimeDep, dataset_id: Annotated[str, Path(description=_ID)], response: Response
) -> None:
    """Erase the rows, those of the decisions made from it too. Models keep working.

    Data sets that were made from it, by combining or as a campaign's results, stay. The header
    `Leadlift-Note` names them.
    """
    if combining.discard_pending(runtime, dataset_id):
        return
    service.delete_dataset(runtime, dataset_id=dataset_id)
    if kept := service.copies_of(runtime, dataset_id):
        response.headers["Leadlift-Note"] = (
            f"Data sets made from it keep what they took until you delete them: {listed(kept)}."
        )


def _created(runtime: Runtime, dataset: Dataset, response: Response) -> DatasetAnswer:
    response.headers["Location"] = f"{router.prefix}/{dataset.id}"
    return combining.as_answer(runtime, dataset)
