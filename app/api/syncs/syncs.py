"""Syncs, and when their runs start. A sync has one run at a time."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Literal

import sqlalchemy as sa
from sqlalchemy.orm import Session

from app.api.alerts.service import close_alerts
from app.api.datasets.erased import erased_leads
from app.api.models.references import find_version
from app.api.models.registry import load_version
from app.api.models.stored import LoadedVersion
from app.api.models.versions import lock_model
from app.api.syncs.connection_tables import Connection
from app.api.syncs.connections import find_connection
from app.api.syncs.planning import load_scoring_version
from app.api.syncs.running import JOB_KIND
from app.api.syncs.schemas import RunRequest, SyncSettings
from app.api.syncs.score_tables import check_score_table
from app.api.syncs.scoring import require_suitable
from app.api.syncs.sources import find_id_column, find_sources, replays, sources_of
from app.api.syncs.tables import PendingLead, Run, Sync
from app.errors import Problem, no_such, question
from app.platform.db import new_id, utc_now
from app.platform.jobs.handlers import periodic
from app.platform.jobs.queue import delete_job, enqueue_job
from app.platform.jobs.tables import UNFINISHED
from app.platform.runtime import Runtime

RUNS_KEPT = 100  # of each trigger, so that webhooks do not push out the others
REST_AFTER_FAILURE = timedelta(minutes=5)  # Else waiting events restart a failing run at once.
DUE_CHECK_SECONDS = 2  # Gathers a burst of events into one run, with no delay that people notice.


def save_sync(runtime: Runtime, *, settings: SyncSettings, sync_id: str | None = None) -> Sync:
    """Create a sync, or replace the settings of one."""
    version = load_scoring_version(runtime, settings.model)
    sync_id, is_new = sync_id or new_id("sync"), sync_id is None
    if not is_new:
        with runtime.database.read() as session:
            if find_sync(session, sync_id).connection_id != settings.connection_id:
                raise Problem(
                    "connection_changed", "A sync keeps its connection. Create another one."
                )
    settings = _checked(runtime, version, settings, sync_id)
    with runtime.database.write() as session:
        # Under the model's lock, a deletion either came first or will see this sync.
        lock_model(runtime, session, version.name)
        find_version(session, settings.model)
        find_connection(session, settings.connection_id, lock=True)
        sync = Sync(id=sync_id) if is_new else find_sync(session, sync_id, lock=True)
        _refuse_while_running(session, sync)
        sync.destination = _free_destination(session, settings, sync.id)
        sync.connection_id = settings.connection_id
        sync.settings = settings.model_dump(mode="json")
        sync.next_run_at = _in(minutes=settings.every_minutes)
        sync.next_retraining_at = _in(days=settings.retrain_every_days)
        session.add(sync)
    return sync


def _checked(
    runtime: Runtime, version: LoadedVersion, settings: SyncSettings, sync_id: str
) -> SyncSettings:
    """Refuses or asks all that can be known without reading a row, and settles `object`."""
    with runtime.database.read() as session:
        connection = find_connection(session, settings.connection_id)
        _require_a_destination(connection, settings)
        require_suitable(version, settings)
        if not (settings.write_to or settings.object):
            pull = next(sources_of(version.lineage)).pull
            learnt_from = pull.request.object if pull else "leads"
            settings = settings.model_copy(update={"object": learnt_from})
        if replays(version, settings):
            find_id_column(session, version, settings, find_sources(session, version, settings)[0])
        _free_destination(session, settings, sync_id)
    if settings.write_to:
        check_score_table(runtime, connection.id, settings.write_to, sync_id=sync_id)
    return settings


def _require_a_destination(connection: Connection, settings: SyncSettings) -> None:
    if connection.is_database and not settings.write_to:
        text = "Which table is to hold the scores? The sync makes it."
        raise question("write_to_required", text, field="write_to", suggested="leadlift_scores")
    kind, misplaced = ("a database", "object") if connection.is_database else ("a CRM", "write_to")
    if getattr(settings, misplaced):
        finding = f"The connection '{connection.name}' is to {kind}."
        remedy = f"Leave out `{misplaced}`."
        raise Problem("invalid_request", finding, remedy=remedy, fields=[misplaced])


def _free_destination(session: Session, settings: SyncSettings, sync_id: str) -> str:
    destination = settings.write_to or f"{settings.object}.{settings.field_prefix}"
    same = sa.select(Sync.id).filter_by(
        connection_id=settings.connection_id, destination=destination
    )
    if other := session.scalar(same.where(Sync.id != sync_id)):
        what, field = ("table", "write_to") if settings.write_to else ("fields", "field_prefix")
        finding = f"The sync {other} writes to the same {what}."
        remedy = f"Change that sync, or give another `{field}`."
        raise Problem(f"{what}_in_use", finding, remedy=remedy, fields=[field], status=409)
    return destination


def find_sync(session: Session, sync_id: str, *, lock: bool = False) -> Sync:
    # `key_share` leaves a running job free to add rows that point to the sync.
    sync = session.get(Sync, sync_id, with_for_update={"key_share": True} if lock else None)
    if sync is None:
        raise no_such("sync", sync_id, listed_at="/v1/syncs")
    return sync


def delete_sync(runtime: Runtime, *, sync_id: str) -> None:
    with runtime.database.write() as session:
        sync = find_sync(session, sync_id, lock=True)
        _delete_runs(session, Run.sync_id == sync_id)
        close_alerts(runtime, session, model=sync.model_name, sync_id=sync_id)
        session.delete(sync)


def start_run(runtime: Runtime, *, sync_id: str, request: RunRequest) -> Run:
    with runtime.database.write() as session:
        sync = find_sync(session, sync_id, lock=True)
        _refuse_while_running(session, sync)
        if request.retrain and "@" in sync.settings["model"]:
            raise Problem("version_fixed", "`retrain` needs a sync whose `model` has no @version.")
        return _enqueue(runtime, session, sync, "request", request)


def find_run(session: Session, *, sync_id: str, run_id: str) -> Run:
    run = session.get(Run, run_id)
    if run is None or run.sync_id != sync_id:
        raise Problem("run_not_found", f"This sync has no run {run_id!r}.", status=404)
    return run


def announce(runtime: Runtime, *, connection_id: str, lead_ids: Collection[str]) -> None:
    """Store leads that a webhook named. `start_due_runs` then scores many events in one run."""
    with runtime.database.read() as session:
        found = session.scalars(sa.select(Sync).filter_by(connection_id=connection_id)).all()
    listening = {
        sync.id: set(lead_ids) - erased_leads(runtime, sync.settings["model"], lead_ids)
        for sync in found
        if _scores_one_contact(runtime, sync)
    }
    with runtime.database.write() as session:
        syncs = sa.select(Sync.id).where(Sync.id.in_(listening))
        session.add_all(
            PendingLead(id=new_id("pending"), sync_id=sync_id, lead_id=lead_id)
            for sync_id in session.scalars(syncs.with_for_update(read=True, key_share=True)).all()
            for lead_id in listening[sync_id]
        )


def _scores_one_contact(runtime: Runtime, sync: Sync) -> bool:
    """Pulling all of a model's sources for every event would spend the CRM's quota."""
    settings = SyncSettings.model_validate(sync.settings)
    try:
        return settings.object != "deals" and not replays(
            load_version(runtime, settings.model), settings
        )
    except Problem:
        return True  # Its run then says what is wrong.


@periodic(seconds=DUE_CHECK_SECONDS)
def start_due_runs(runtime: Runtime) -> None:
    now = utc_now()
    announced = sa.exists().where(PendingLead.sync_id == Sync.id, PendingLead.failed_in.is_(None))
    due = sa.select(Sync.id).where(
        (Sync.next_run_at <= now) | (Sync.next_retraining_at <= now) | announced
    )
    with runtime.database.read() as session:
        sync_ids = session.scalars(due).all()
    for sync_id in sync_ids:
        with runtime.database.write() as session:
            locked = sa.select(Sync).where(Sync.id == sync_id).with_for_update(key_share=True)
            if sync := session.scalar(locked):
                _start_if_idle(runtime, session, sync, now)


def _start_if_idle(runtime: Runtime, session: Session, sync: Sync, now: datetime) -> None:
    last = _last_run(session, sync)
    if last and last.job.status in UNFINISHED:
        return
    retrain = sync.next_retraining_at is not None and sync.next_retraining_at <= now
    if retrain:
        sync.next_retraining_at = _in(days=sync.settings["retrain_every_days"])
    if retrain or (sync.next_run_at and sync.next_run_at <= now):
        sync.next_run_at = _in(minutes=sync.settings["every_minutes"])
        # A bad feed puts off the retraining only until the next run.
        if last and last.trigger == "schedule" and not last.result.get("retraining"):
            retrain |= bool(last.request["retrain"] and sync.settings["retrain_every_days"])
        _enqueue(runtime, session, sync, "schedule", RunRequest(retrain=retrain))
        return
    stopped_at = last.job.finished_at if last and last.job.status != "ready" else None
    if stopped_at is None or now - stopped_at > REST_AFTER_FAILURE:
        _enqueue(runtime, session, sync, "webhook", RunRequest())


def _enqueue(
    runtime: Runtime,
    session: Session,
    sync: Sync,
    trigger: Literal["request", "schedule", "webhook"],
    request: RunRequest,
) -> Run:
    alike = sa.select(Run.id).filter_by(sync_id=sync.id, trigger=trigger)
    old = alike.order_by(Run.created_at.desc()).offset(RUNS_KEPT - 1)
    _delete_runs(session, Run.id.in_(old))
    run = Run(
        id=new_id("run"),
        sync_id=sync.id,
        trigger=trigger,
        request=request.model_dump(mode="json"),
        result={},
    )
    run.job = enqueue_job(runtime, session, kind=JOB_KIND, resource_id=run.id)
    session.add(run)
    return run


def _delete_runs(session: Session, which: sa.ColumnElement[bool]) -> None:
    for job_id in session.scalars(sa.delete(Run).where(which).returning(Run.job_id)).all():
        delete_job(session, job_id)


def _last_run(session: Session, sync: Sync) -> Run | None:
    runs = sa.select(Run).where(Run.sync_id == sync.id)
    return session.scalar(runs.order_by(Run.created_at.desc()).limit(1))


def _refuse_while_running(session: Session, sync: Sync) -> None:
    run = _last_run(session, sync)
    if run and run.job.status in UNFINISHED:
        raise Problem(
            "sync_running",
            "The last run of this sync has not ended. Wait for it, or cancel its job.",
            remedy=f"It is {run.id}.",
            status=409,
            run_id=run.id,
            job_id=run.job_id,
        )


def _in(*, minutes: int | None = None, days: int | None = None) -> datetime | None:
    wait = timedelta(minutes=minutes or 0, days=days or 0)
    return utc_now() + wait if wait else None
