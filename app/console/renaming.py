"""The form that gives a file or a decision another name."""

from collections.abc import Callable

from fastapi import Response

from app.api.datasets.schemas import RenameRequest
from app.console.forms.fields import Text
from app.console.forms.form import Form, Hyperlink
from app.console.pages import form_page, go_to
from app.console.visit import Visit


def rename_page(visit: Visit, name: str, rename: Callable[[str], object], *, back: str) -> Response:
    form = Form(visit, f"Rename {name}", button="Rename")
    form.links.append(Hyperlink("Leave it as it is", back))
    form.add(Text("name", default=name, required=True))
    renamed = form.submit(RenameRequest.model_validate, lambda request: rename(request.name))
    return go_to(back) if renamed else form_page(visit, form)
