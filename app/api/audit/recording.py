"""What an actor writes to any table is recorded, in the transaction that writes it.

So the API and the console say the same, a new route or table needs no code here, and a request
that is refused or only calculates leaves nothing. Of a row, only its id and its name are read.
"""

from collections.abc import Collection, Mapping
from typing import Any, Literal, TypeAlias

import sqlalchemy as sa
from sqlalchemy.orm import ORMExecuteState, Session

from app.api.audit.tables import AuditEntry
from app.platform.actor import Actor, current_actor
from app.platform.db import Base

Verb: TypeAlias = Literal["created", "changed", "deleted"]

# Their rows are part of a change that is recorded, or are no change to what users keep.
_BOOKKEEPING = {
    "alert_deliveries",
    "alerts",
    "audit_entries",
    "coefficients",
    "crm_counted_leads",
    "crm_pending_leads",
    "crm_run_leads",
    "dataset_sources",
    "deleted_models",
    "erased_digests",
    "idempotent_requests",
    "job_inputs",
    "kept_pages",
    "lead_outcomes",
    "loose_files",
    "score_log",
    "sign_ins",
    "version_traces",
}
# Any other table's rows go by its name in the singular.
_NOUNS = {
    "api_keys": "key",
    "combinations": "dataset",
    "model_versions": "version",
}
# Where a row's fate is not the name of what happened. None is nothing to record.
_ACTIONS: dict[str, str | None] = {
    "check.created": "model.checked",
    "check.changed": None,
    "check.deleted": None,
    "job.created": None,
    "job.changed": "job.cancelled",
    "job.deleted": None,
    "key.changed": "key.revoked",
    "link_withdrawal.created": "links.withdrawn",
    "link_withdrawal.changed": "links.withdrawn",
    "model.created": None,
    "model.changed": "version.promoted",
    "model.deleted": None,
    "outcome_upload.created": "outcomes.submitted",
    "outcome_upload.deleted": None,
    "run.created": "run.started",
    "run.changed": None,
    "run.deleted": None,
    "track_record.created": None,
    "track_record.changed": None,
    "track_record.deleted": "outcomes.deleted",
    "version.changed": None,
}
_SUBJECTS = {
    "model.checked": "{name}",
    "outcomes": "{model}",
    "version": "{name}@{version}",
    "version.promoted": "{name}@{live_version}",
}
_NAMING_COLUMNS = ("id", "subject_id", "name", "title", "model", "version", "live_version")
# The service keeps these up by itself.
_COUNTERS = {"last_version", "last_retraining"}


@sa.event.listens_for(Session, "after_flush")
def _record_objects(session: Session, _flush: object) -> None:
    if not ((actor := current_actor.get()) and actor.name):
        return
    changed = [row for row in session.dirty if _changed_columns(row) - _COUNTERS]
    fates: dict[Verb, Collection[Any]] = {
        "created": session.new,
        "changed": changed,
        "deleted": session.deleted,
    }
    for verb, rows in fates.items():
        for row in rows:
            if action := _action(row.__tablename__, verb):
                named = {name: getattr(row, name, None) for name in _NAMING_COLUMNS}
                _record(session, actor, action, named)


@sa.event.listens_for(Session, "do_orm_execute")
def _record_statement(state: ORMExecuteState) -> None:
    statement = state.statement
    if not ((actor := current_actor.get()) and actor.name):
        return
    if not isinstance(statement, sa.Insert | sa.Update | sa.Delete):
        return
    verb: Verb = "created" if state.is_insert else "changed" if state.is_update else "deleted"
    table = statement.table
    if not (action := _action(table.description, verb)):
        return
    if action == "job.cancelled" and statement.compile().params.get("status") != "cancelled":
        return  # A sync's run reports its progress.
    naming = [column for column in table.columns if column.name in _NAMING_COLUMNS]
    if isinstance(statement, sa.Insert) or not naming:
        _record(state.session, actor, action, {})
        return
    where = sa.true() if statement.whereclause is None else statement.whereclause
    for row in state.session.execute(sa.select(*naming).where(where)).all():
        _record(state.session, actor, action, row._asdict())


def _changed_columns(row: Any) -> set[str]:
    state = sa.inspect(row)
    return {key for key in state.mapper.columns.keys() if state.attrs[key].history.has_changes()}  # noqa: SIM118


def _action(table: str, verb: Verb) -> str | None:
    if table in _BOOKKEEPING or table not in Base.metadata.tables:  # The job engine has its own.
        return None
    action = f"{_NOUNS.get(table) or table.removeprefix('crm_').removesuffix('s')}.{verb}"
    return _ACTIONS.get(action, action)


def _record(session: Session, actor: Actor, action: str, row: Mapping[str, Any]) -> None:
    noun, _, verb = action.partition(".")
    if form := _SUBJECTS.get(action) or _SUBJECTS.get(noun):
        subject, name = form.format_map(row), None
    else:
        subject = str(row.get("id") or row.get("subject_id") or actor.path)
        name = row.get("title") or row.get("name")
    if (action, subject) in actor.entries:
        return
    # Through the connection, so that the entry is not itself taken for something created.
    connection = session.connection()
    if verb == "deleted" and (made := actor.entries.pop((f"{noun}.created", subject), None)):
        # Work that fails is discarded by the request that asked for it.
        connection.execute(sa.delete(AuditEntry).filter_by(number=made))
        return
    entry = {"key_name": actor.name, "action": action, "subject": subject, "subject_name": name}
    adding = sa.insert(AuditEntry).values(entry).returning(AuditEntry.number)
    actor.entries[action, subject] = connection.execute(adding).scalar_one()
