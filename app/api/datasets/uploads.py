"""An uploaded file and its read options, for any route that takes one.

def score_file(runtime: RuntimeDep, form: Annotated[FileForm, MULTIPART]):
    with uploaded_table(runtime, form, for_scoring=True) as table: ...
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from fastapi import Form, UploadFile
from pydantic import Field

from app.api.datasets.service import read_limits, store_table
from app.api.datasets.tables import LONGEST_NAME, Dataset
from app.engine.tables.reading import ReadOptions, read_file
from app.engine.tables.table import Table
from app.engine.tables.unpacking import may_unpack_beyond
from app.platform.runtime import Runtime

MULTIPART = Form(media_type="multipart/form-data")

_LARGE_BYTES = 16 * 2**20
# Reading one large file uses every core, so more at once would only add up their memory.
_LARGE_READS = threading.BoundedSemaphore(2)


class FileForm(ReadOptions):
    file: UploadFile = Field(
        description="CSV, Excel, HTML, Parquet or JSON Lines, plain or gzipped, with a row a lead."
    )


@contextmanager
def uploaded_table(
    runtime: Runtime, form: FileForm, *, for_scoring: bool = False
) -> Iterator[Table]:
    """The table, usable until the block ends. It blocks, so call it off the event loop.

    For scoring it keeps every row, and leaves the columns' types to the model.
    """
    limits = read_limits(runtime.settings)
    turn = _LARGE_READS if may_unpack_beyond(form.file.file, _LARGE_BYTES) else nullcontext()
    with runtime.storage.workspace() as workspace:
        with turn, form.file.file as file:
            table = read_file(
                file,
                options=form,
                limits=limits,
                workspace=workspace,
                profile=not for_scoring,
                keep_rows=for_scoring,
            )
        yield table


def store_upload(runtime: Runtime, form: FileForm, *, name: str | None = None) -> Dataset:
    name = name or (form.file.filename or "").replace("\0", "")[:LONGEST_NAME] or "upload"
    with uploaded_table(runtime, form) as table:
        return store_table(runtime, table=table, name=name)
