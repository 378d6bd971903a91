"""A run's request, and its result so far."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.orm import Session

from app.api.models.stored import LoadedVersion
from app.api.syncs.crm_batches import Meter
from app.api.syncs.schemas import RunRequest, RunResult, SyncSettings
from app.api.syncs.tables import Run, Sync
from app.engine.decisions.drift_watch import DriftWatch
from app.platform.jobs.progress import Progress
from app.platform.runtime import Runtime


class RunRecord:
    def __init__(self, runtime: Runtime, run: Run, sync: Sync, progress: Progress) -> None:
        self.runtime, self.run, self.sync = runtime, run, sync
        self._progress, self.share_done = progress, 0.0
        self.meter = Meter(lambda rest: progress(self.share_done + (1 - self.share_done) * rest))
        self.request = RunRequest.model_validate(run.request)
        self.settings = SyncSettings.model_validate(sync.settings)
        self.as_of = run.as_of
        # A dry run moves no checkpoint, so after a crash it starts again.
        self.result = RunResult.model_validate({} if self.request.dry_run else run.result)
        self.drift_watch = DriftWatch.model_validate(sync.drift_watch or {})

    def watch_drift(self, version: LoadedVersion) -> DriftWatch:
        """It starts afresh with another version, or other leads."""
        chosen_by = self.settings.model_dump_json(include={"where", "sources", "field_map"})
        basis = hashlib.sha256(f"{version.id} {chosen_by}".encode()).hexdigest()
        if self.drift_watch.basis != basis:
            self.drift_watch = DriftWatch(basis=basis)
        return self.drift_watch

    @contextmanager
    def saving(self) -> Iterator[Session]:
        """A transaction that also stores the result so far, unless the job is no longer ours."""
        with self.runtime.database.write() as session:
            # The sync's row is locked before the job's, in the order that deleting it takes.
            session.get(Sync, self.sync.id, with_for_update={"key_share": True})
            self._progress.update(session, status="running")
            yield session
            session.get_one(Run, self.run.id).result = self.result.model_dump(mode="json")

    def save(self) -> None:
        with self.saving():
            pass
