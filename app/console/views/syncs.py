"""Syncs and their runs."""

from datetime import date
from typing import NamedTuple

from fastapi import APIRouter, Response

from app.api.syncs import sync_answers, syncs
from app.api.syncs.connection_tables import Connection
from app.api.syncs.connections import get_connection, list_connections
from app.api.syncs.schemas import RunAnswer, RunRequest, SyncAnswer
from app.console.addresses import address
from app.console.forms import choices
from app.console.forms.fields import Choice, Date, Option
from app.console.forms.form import Form, Hyperlink
from app.console.pages import form_page, page, see
from app.console.visit import Admin, Viewer
from app.platform.paging import Paging, PagingDep
from app.platform.runtime import Runtime

router = APIRouter(prefix="/console/syncs")

_LAST, _NEWEST = Paging(limit=1), Paging(limit=choices.MOST_VALUES)
_RUNS_A_PAGE = 10


class SyncState(NamedTuple):
    sync: SyncAnswer
    connection: Connection
    last: RunAnswer | None


def state_of(runtime: Runtime, sync: SyncAnswer) -> SyncState:
    runs = sync_answers.list_runs(runtime, sync_id=sync.id, paging=_LAST).items
    return SyncState(sync, get_connection(runtime, sync.connection_id), next(iter(runs), None))


@router.get("")
def list_syncs(visit: Viewer, paging: PagingDep) -> Response:
    found = sync_answers.list_syncs(visit.runtime, paging=paging)
    return page(
        visit,
        "syncs",
        states=[state_of(visit.runtime, sync) for sync in found.items],
        cursor=found.next_cursor,
        connections=list_connections(visit.runtime, paging=_NEWEST)[0],
    )


@router.get("/{sync_id}")
def show_sync(visit: Viewer, sync_id: str, cursor: str | None = None) -> Response:
    state = state_of(visit.runtime, sync_answers.get_sync(visit.runtime, sync_id))
    paging = Paging(limit=_RUNS_A_PAGE, cursor=cursor)
    runs = sync_answers.list_runs(visit.runtime, sync_id=sync_id, paging=paging)
    return page(visit, "sync", state=state, runs=runs.items, cursor=runs.next_cursor)


@router.post("/{sync_id}/run")
def run_sync(
    visit: Admin,
    sync_id: str,
    dry_run: bool = False,
    retrain: bool = False,
    accept_changes: bool = False,
    as_of: date | None = None,
) -> Response:
    asked = RunRequest(
        dry_run=dry_run, retrain=retrain and not dry_run, accept_changes=accept_changes, as_of=as_of
    )
    syncs.start_run(visit.runtime, sync_id=sync_id, request=asked)
    return see("syncs", sync_id)


@router.api_route("/{sync_id}/run-as-of", methods=["GET", "POST"])
def run_as_of_another_day(visit: Admin, sync_id: str) -> Response:
    sync = sync_answers.get_sync(visit.runtime, sync_id)
    hint = f"The sync of {sync.model} scores as it would have at the start of that day."
    form = Form(visit, "Run as of another day", hint=hint, button="Start the run")
    form.links.append(Hyperlink("Back to the sync", address("syncs", sync_id)))
    form.add(Date("as_of", required=True))
    options = [
        Option(True, "Count what would change"),
        Option(False, "Write that day's scores", "They replace those that are there now."),
    ]
    form.add(Choice("dry_run", "Then", options=options, default=True, required=True, in_sight=True))
    started = form.submit(
        RunRequest.model_validate,
        lambda request: syncs.start_run(visit.runtime, sync_id=sync_id, request=request),
    )
    return see("syncs", sync_id) if started else form_page(visit, form)


@router.post("/{sync_id}/delete")
def delete_sync(visit: Admin, sync_id: str) -> Response:
    syncs.delete_sync(visit.runtime, sync_id=sync_id)
    return see("syncs")
