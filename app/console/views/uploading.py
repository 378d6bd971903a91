from contextlib import ExitStack
from typing import Any

from fastapi import APIRouter, Response

from app.api.datasets.service import delete_dataset
from app.api.datasets.tables import Dataset
from app.api.datasets.uploads import FileForm, store_upload
from app.console.addresses import UPLOADED, address, own_address, with_query
from app.console.forms.choices import words
from app.console.forms.fields import Choice, Files, Number, Option, Text
from app.console.forms.form import Form, Hyperlink
from app.console.forms.outcomes import likely_history
from app.console.pages import form_page, go_to
from app.console.visit import Admin, Visit
from app.console.wording import FOUND
from app.errors import Problem
from app.platform.runtime import Runtime

router = APIRouter(prefix="/console")


@router.api_route("/upload", methods=["GET", "POST"])
def upload(visit: Admin, next: str = "") -> Response:
    """`next` is the form that needs a file."""
    form, back = upload_form(visit), own_address(next)
    if back:
        form.links.append(Hyperlink("Back to the form", back))
    stored = form.submit(file_forms, lambda files: _store_all(visit.runtime, files))
    if stored is None:
        return form_page(visit, form)
    first = likely_history(stored)
    others = [each.id for each in stored if each is not first]
    if back:
        return go_to(with_query(back, **{UPLOADED: ",".join([first.id, *others])}))
    return go_to(address("files", first.id, beside=",".join(others) or None))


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
    form.add(Choice("date_order", options=orders, empty=FOUND))
    marks = [Option(".", "Point: 1,234.5"), Option(",", "Comma: 1.234,5")]
    form.add(Choice("decimal", options=marks, empty=FOUND))
    hint = "The character between cells, such as ; or ~. Write “tab” or “space” as a word."
    form.add(Text("separator", hint=hint))
    form.add(Choice("escape", options=words(backslash="After a backslash"), empty=FOUND))
    form.add(Text("encoding", hint="Such as cp1250 or shift_jis."))


def file_forms(sent: dict[str, Any]) -> list[FileForm]:
    return [FileForm.model_validate(sent | {"file": file}) for file in sent.pop("files")]


def _store_all(runtime: Runtime, files: list[FileForm]) -> list[Dataset]:
    """All or none, so that the same files can be sent again with an answer."""
    stored: list[Dataset] = []
    with ExitStack() as undo:
        for form in files:
            try:
                stored.append(store_upload(runtime, form))
            except Problem as problem:
                opening = f"'{form.file.filename}' was refused, so nothing was uploaded."
                raise problem.after(opening) from None
            undo.callback(delete_dataset, runtime, dataset_id=stored[-1].id)
        undo.pop_all()
    return stored
