from typing import Any

from fastapi import APIRouter, Response

from app.api.datasets.service import delete_dataset
from app.api.datasets.tables import Dataset
from app.api.datasets.uploads import FileForm, store_upload
from app.console.addresses import address, own_address
from app.console.forms.choices import words
from app.console.forms.fields import Choice, Files, Number, Option, Text
from app.console.forms.form import Form
from app.console.pages import form_page, go_to
from app.console.visit import Admin, Visit
from app.errors import Problem
from app.platform.runtime import Runtime

router = APIRouter()

_FOUND = "Find it for me"
_SEPARATORS = words(comma="Comma", semicolon="Semicolon", tab="Tab", pipe="|", space="Space")


@router.api_route("/upload", methods=["GET", "POST"])
def upload(visit: Admin, next: str = "") -> Response:
    form = upload_form(visit)
    stored = form.submit(file_forms, lambda files: _store_all(visit.runtime, files))
    if stored is None:
        return form_page(visit, form)
    # Of several exports, the widest is the one with the leads and their outcomes.
    widest = max(stored, key=lambda each: (len(each.columns), each.rows))
    beside = len(stored) - 1 or None
    return go_to(own_address(next) or address("files", widest.id, beside=beside))


def upload_form(visit: Visit) -> Form:
    form = Form(visit, "Upload files", button="Upload")
    hint = "CSV, Excel, Parquet or JSON Lines, just as they were exported. You can choose several."
    form.add(Files("files", "Files", hint=hint, required=True, several=True))
    add_read_options(form)
    return form


def add_read_options(form: Form) -> None:
    form.section("How to read them", "All of this is found from the file itself.", folded=True)
    form.add(Text("sheet", hint="Of a workbook: its name, or its number from 1."))
    form.add(Number("header_row", hint="0 if the columns have no names."))
    orders = words(dmy="Day first: 01/02 is 1 February", mdy="Month first: 01/02 is January 2")
    form.add(Choice("date_order", options=orders, empty=_FOUND))
    marks = [Option(".", "Point: 1,234.5"), Option(",", "Comma: 1.234,5")]
    form.add(Choice("decimal", options=marks, empty=_FOUND))
    form.add(Choice("separator", options=_SEPARATORS, empty=_FOUND))
    form.add(Choice("escape", options=words(backslash="After a backslash"), empty=_FOUND))
    form.add(Text("encoding", hint="Such as cp1250 or shift_jis."))


def file_forms(sent: dict[str, Any]) -> list[FileForm]:
    return [FileForm.model_validate(sent | {"file": file}) for file in sent.pop("files")]


def _store_all(runtime: Runtime, files: list[FileForm]) -> list[Dataset]:
    """All or none, so that the same files can be sent again with an answer."""
    stored: list[Dataset] = []
    for form in files:
        try:
            stored.append(store_upload(runtime, form))
        except Problem as problem:
            for each in stored:
                delete_dataset(runtime, dataset_id=each.id)
            detail = f"'{form.file.filename}' cannot be read, so nothing was uploaded. "
            raise Problem(problem.code, detail + problem.detail, status=problem.status) from None
    return stored
