"""Erasing a person, and who changed what."""

from typing import Any

from fastapi import APIRouter, Response

from app.api.audit.routes import Search, list_changes
from app.api.erasures import erasing, service
from app.api.erasures.schemas import ErasureRequest
from app.console.forms.fields import LongText, Option, Ticks
from app.console.forms.form import Form
from app.console.pages import form_page, page, see
from app.console.visit import Admin
from app.errors import Problem
from app.platform.paging import PagingDep

router = APIRouter(prefix="/console")


@router.get("/audit")
def show_changes(visit: Admin, paging: PagingDep, search: Search = "") -> Response:
    return page(visit, "audit", changes=list_changes(visit.runtime, paging, search), search=search)


@router.api_route("/erasures", methods=["GET", "POST"])
def erase(visit: Admin, paging: PagingDep, after: str | None = None) -> Response:
    """`after` is an erasure that stopped. Its values are gone, so they are typed again."""
    runtime = visit.runtime
    erasures, cursor = service.list_erasures(runtime, paging=paging)
    error = next((each.error for each in erasures if each.id == after), None)
    hint = (
        "Their rows go from every file, list, result and log, with the rows that are tied to them "
        "by id. Later pulls and syncs leave them out. It cannot be undone."
    )
    form = Form(visit, "Erase a person", hint=hint, button="Erase for good")
    one_a_line = "One on each line. They are not kept" + ", so enter them again" * bool(error) + "."
    label = "Their e-mail addresses and ids"
    form.add(LongText("values", label, hint=one_a_line, required=True, private=True))
    if places := getattr(error, "places", None):
        options = [Option(place, words) for place, words in places.items()]
        ticks = Ticks(
            "also_in", "It is this person in", hint="If nowhere, tick none.", options=options
        )
        form.set("also_in", form.add(ticks) or [])
    if error and form.is_fresh:
        form.ask(Problem.from_data(error.model_dump()))

    def check(sent: dict[str, Any]) -> ErasureRequest:
        lines = filter(None, map(str.strip, sent["values"].splitlines()))
        return ErasureRequest.model_validate(sent | {"values": list(lines)})

    def start(request: ErasureRequest) -> str:
        if after and error:
            service.discard_if_it_only_asked(runtime, after)
        return erasing.start(runtime, request=request).job_id

    if job_id := form.submit(check, start):
        return see("jobs", job_id)
    return form_page(visit, form, "erasures", erasures=erasures, cursor=cursor)


@router.get("/erasures/{erasure_id}")
def show_erasure(visit: Admin, erasure_id: str) -> Response:
    return page(visit, "erasure", erasure=service.describe(visit.runtime, erasure_id))


@router.post("/erasures/{erasure_id}/delete")
def let_in_again(visit: Admin, erasure_id: str) -> Response:
    service.delete(visit.runtime, erasure_id)
    return see("erasures")
