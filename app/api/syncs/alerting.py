"""What a run's end means for its sync's alerts. A dry run means nothing."""

import sqlalchemy as sa
from sqlalchemy.orm import Session

from app.api.alerts.service import set_alert
from app.api.alerts.tables import AlertCode
from app.api.syncs.connection_tables import Connection
from app.api.syncs.run_record import RunRecord
from app.api.syncs.tables import Run, Sync
from app.engine.scorecard.messages import listed
from app.engine.tables.values import name_key
from app.errors import Problem
from app.platform.jobs.tables import Job
from app.platform.runtime import Runtime

# A problem's own words may quote a cell or a database's error, so an alert goes by its code.
_FEED_FAULTS = {
    "source_quiet": "a source has no new rows",
    "source_shrunk": "a source has lost rows",
    "source_grown": "a log's past has grown",
    "event_type_vanished": "a type of event no longer comes",
    "column_vanished": "a column is gone or blank",
    "values_changed": "a column's values have changed",
}


def note_failed_run(runtime: Runtime, session: Session, run_id: str, problem: Problem) -> None:
    run = session.get(Run, run_id)
    if run is None or run.request.get("dry_run"):
        return
    alerts = _SyncAlerts(runtime, session, run)
    if problem.code == "bad_feed":
        codes = dict.fromkeys(each["code"] for each in problem.extensions["faults"])
        message = (
            f"A feed of {alerts.title} stopped: {listed([_FEED_FAULTS.get(c, c) for c in codes])}."
        )
        alerts.set("feed_stopped", f"{message} No new scores were written.")
    else:
        alerts.set("run_failed", f"A run of {alerts.title} failed ({problem.code}).")


def note_good_run(record: RunRecord, session: Session) -> None:
    run, watch = record.run, record.drift_watch
    session.get_one(Sync, run.sync_id).drift_watch = watch.model_dump(mode="json")
    alerts = _SyncAlerts(record.runtime, session, run)
    # A column that the sync filters by differs from training because the user wants it to.
    filtered = {name_key(each.column) for each in record.settings.where or ()}
    drifted = [f"'{name}'" for name in watch.drifted if name_key(name) not in filtered]
    message = (
        f"In {alerts.title}, new leads differ from those that the model learnt from in "
        f"{listed(drifted)}, on which its scores rest. Look for a renamed value or a field that is "
        "no longer filled in. If the change is real, train again."
    )
    alerts.set("driver_drifted", message if drifted else None)
    # A webhook's run fetches a few leads, which does not show that a whole one would succeed.
    whole = sa.select(Job.status).join(Run).where(Run.sync_id == run.sync_id)
    whole = whole.where(Run.trigger != "webhook").order_by(Run.created_at.desc()).limit(1)
    if run.trigger != "webhook" or session.scalar(whole) != "failed":
        alerts.set("run_failed", None)
        alerts.set("feed_stopped", None)


class _SyncAlerts:
    def __init__(self, runtime: Runtime, session: Session, run: Run) -> None:
        self._runtime, self._session, self._sync_id = runtime, session, run.sync_id
        sync = session.get_one(Sync, run.sync_id)
        self._model = sync.model_name
        connection = session.get_one(Connection, sync.connection_id)
        self.title = f"the sync of '{self._model}' to '{connection.name}'"

    def set(self, code: AlertCode, message: str | None) -> None:
        about = {"model": self._model, "sync_id": self._sync_id}
        set_alert(self._runtime, self._session, code, message, **about)
