"""Writing to a CRM: read its records, write the scores that differ, and record how far it got."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial

import polars as pl
import sqlalchemy as sa
from pydantic import BaseModel
from sqlalchemy.orm import Session

from app.api.datasets.erased import erased_leads
from app.api.models.stored import LoadedVersion
from app.api.syncs.catalogue import Catalogue
from app.api.syncs.connectors.base import Connector, Lead, Refusal, chunks
from app.api.syncs.crm_batches import BATCH_LEADS, in_batches
from app.api.syncs.planning import LeadScores, PlannedWrites, SyncPlan
from app.api.syncs.recording import log_changes
from app.api.syncs.run_record import RunRecord
from app.api.syncs.tables import PendingLead, RunLead, Sync
from app.api.syncs.tally import Outcome, Tally
from app.engine.decisions.drift_watch import DRIFT_SAMPLE
from app.platform.db import new_id, utc_now

# Allows for HubSpot's late search index, Salesforce's long transactions and clocks that differ.
OVERLAP = timedelta(minutes=15)


class Checkpoint(BaseModel):
    """A pass reads, in id order, the leads changed `since` a time; at first, all of them.

    One that is under way has a `started_at`, and has dealt with all leads up to `cursor`.
    """

    basis: str
    since: datetime | None = None
    started_at: datetime | None = None
    started_by: str | None = None
    cursor: str | None = None


def write_to_crm(
    record: RunRecord, version: LoadedVersion, catalogue: Catalogue, scores: LeadScores
) -> None:
    plan = SyncPlan(catalogue, scores, record.settings, dry_run=record.request.dry_run)
    _Passes(record, version, catalogue.connector).carry_out(plan)


class _Passes:
    def __init__(self, record: RunRecord, version: LoadedVersion, connector: Connector) -> None:
        self._log_changes = partial(log_changes, record, version)
        self._runtime, self._run, self._sync = record.runtime, record.run, record.sync
        self._request, self._result, self._meter = record.request, record.result, record.meter
        self._saving, self._connector = record.saving, connector
        self._tally = Tally(record.run, record.result)
        # Drift is read on new leads, unless the run is the first or is asked to read them all.
        self._samples_all = record.request.full or not record.drift_watch.pooled
        self._sample: list[Lead] = []
        self._open_seen, self._random = 0, random.Random(0)

    def carry_out(self, plan: SyncPlan) -> None:
        dry_run, result = self._request.dry_run, self._result
        result.notes += plan.scores.notes
        if plan.has_new_fields:
            self._sync.checkpoint = None
        with self._saving() as session:
            self._tally.forget(session, this_run_too=dry_run)
            if dry_run:
                session.execute(sa.delete(RunLead).where(RunLead.run_id == self._run.id))
            elif plan.has_new_fields:
                session.get_one(Sync, self._sync.id).checkpoint = None
        if self._run.trigger != "webhook":
            self._read_changed(plan)
        self._read_pending(plan)
        with self._runtime.database.read() as session:
            result.notes += self._tally.notes(session)
        plan.scores.sum_up(result, self._sample)

    def _read_changed(self, plan: SyncPlan) -> None:
        point = Checkpoint.model_validate(self._sync.checkpoint or {"basis": plan.basis})
        if point.basis != plan.basis:
            point = Checkpoint(basis=plan.basis)
        if point.started_by == self._run.id:
            if point.started_at:
                self._read_pass(plan, point)
            return
        # A dry run cannot first write what an unfinished pass owes, so it looks at it all at once.
        if point.started_at and not (self._request.full or self._request.dry_run):
            point = self._read_pass(plan, point)
        since = None if self._request.full or plan.changes_unseen else point.since
        fresh = Checkpoint(
            basis=plan.basis, since=since, started_at=utc_now(), started_by=self._run.id
        )
        self._read_pass(plan, fresh)

    def _read_pass(self, plan: SyncPlan, point: Checkpoint) -> Checkpoint:
        assert point.started_at
        # Whatever changes during the pass, even behind its cursor, is newer than its start.
        ended = Checkpoint(
            basis=plan.basis, since=point.started_at - OVERLAP, started_by=point.started_by
        )
        pages = self._connector.read(
            plan.field_names, open_only=True, since=point.since, cursor=point.cursor
        )
        for batch in in_batches(pages, self._meter):
            reached = point.model_copy(update={"cursor": batch.cursor}) if batch.cursor else ended
            with self._settling(plan, batch.leads) as session:
                if not self._request.dry_run:
                    checkpoint = reached.model_dump(mode="json")
                    session.get_one(Sync, self._sync.id).checkpoint = checkpoint
        return ended

    def _read_pending(self, plan: SyncPlan) -> None:
        waiting: sa.ColumnElement[bool] = PendingLead.failed_in.is_(None)
        if self._run.trigger != "webhook":
            waiting |= PendingLead.failed_in != self._run.id
        with self._runtime.database.read() as session:
            query = sa.select(PendingLead.id, PendingLead.lead_id).filter_by(sync_id=self._sync.id)
            rows = session.execute(query.where(waiting).order_by(PendingLead.lead_id)).all()
        for batch in chunks(rows, BATCH_LEADS):
            lead_ids = sorted({row.lead_id for row in batch})
            with self._settling(plan, self._connector.fetch(lead_ids, plan.field_names)) as session:
                if not self._request.dry_run:
                    handled = PendingLead.id.in_([row.id for row in batch])
                    session.execute(sa.delete(PendingLead).where(handled))

    @contextmanager
    def _settling(self, plan: SyncPlan, leads: Sequence[Lead]) -> Iterator[Session]:
        """Bring these leads up to date, then give the transaction that records it."""
        id_of, model = self._connector.lead_id, self._sync.settings["model"]
        erased = erased_leads(self._runtime, model, list(map(id_of, leads)))
        leads = [lead for lead in leads if id_of(lead) not in erased]
        changes, lead_ids = plan.changes(leads), list(map(id_of, leads))
        to_write = [] if self._request.dry_run else list(changes.after)
        held = {i: score for i, score in changes.scores.items() if i not in changes.errors}
        # Each call is recorded as it returns, so a run that stops still says what it wrote.
        for batch in chunks(to_write, self._connector.write_batch):
            refusals = self._connector.write({i: changes.after[i] for i in batch})
            with self._saving() as session:
                self._record(session, changes, batch, refusals)
            for refusal in refusals:
                held.pop(refusal.lead_id, None)
        if held:
            scores = pl.DataFrame(list(held.values()), infer_schema_length=None)
            self._log_changes(scores.insert_column(0, pl.Series(" id", list(held))))
        sent = set(to_write)
        with self._saving() as session:
            self._record(session, changes, [i for i in lead_ids if i not in sent])
            if not self._request.dry_run:
                self._drop_old_failures(session, lead_ids)
            yield session

    def _record(
        self,
        session: Session,
        changes: PlannedWrites,
        lead_ids: Sequence[str],
        refusals: Sequence[Refusal] = (),
    ) -> None:
        refused = {refusal.lead_id: refusal for refusal in refusals}
        outcomes = {i: _outcome(i, changes, refused.get(i)) for i in lead_ids}
        met_first = self._tally.count(session, outcomes, changes.notes)
        sampled = changes.open_leads if self._samples_all else changes.never_scored - refused.keys()
        for lead_id in outcomes:
            if lead_id in met_first and lead_id in sampled:
                self._add_to_sample(changes.open_leads[lead_id])
            if lead_id in changes.errors:
                session.add(self._report(lead_id, "failed", reason=changes.errors[lead_id]))
            if self._request.dry_run and lead_id in changes.after:
                before, after = changes.before[lead_id], changes.after[lead_id]
                session.add(self._report(lead_id, "would_write", before=before, after=after))
        for lead_id, refusal in refused.items():
            outcome = "skipped" if refusal.gone else "failed"
            session.add(self._report(lead_id, outcome, reason=refusal.reason))
            if not refusal.gone:
                retry = PendingLead(id=new_id("pending"), sync_id=self._sync.id)
                retry.lead_id, retry.failed_in = lead_id, self._run.id
                session.add(retry)

    def _drop_old_failures(self, session: Session, lead_ids: list[str]) -> None:
        earlier = PendingLead.failed_in != self._run.id
        ours = sa.delete(PendingLead).where(PendingLead.sync_id == self._sync.id, earlier)
        session.execute(ours.where(PendingLead.lead_id.in_(lead_ids)))

    def _report(self, lead_id: str, outcome: str, **details: object) -> RunLead:
        return RunLead(run_id=self._run.id, lead_id=lead_id, outcome=outcome, **details)

    def _add_to_sample(self, lead: Lead) -> None:
        """Reservoir sampling: leads come oldest first, so the first so many would be biased."""
        self._open_seen += 1
        if len(self._sample) < DRIFT_SAMPLE:
            self._sample.append(lead)
        elif (place := self._random.randrange(self._open_seen)) < DRIFT_SAMPLE:
            self._sample[place] = lead


def _outcome(lead_id: str, changes: PlannedWrites, refusal: Refusal | None) -> Outcome:
    if lead_id not in changes.open_leads:
        return "not_open"
    if lead_id in changes.errors:
        return "failed"
    if refusal:
        return "skipped" if refusal.gone else "failed"
    return "written" if lead_id in changes.after else "unchanged"
