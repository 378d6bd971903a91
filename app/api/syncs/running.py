"""One run of a sync: read the sources, check them, retrain if asked, score, and write."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

import polars as pl
import sqlalchemy as sa
from sqlalchemy.orm import Session

from app.api.datasets.lineage import LEADS
from app.api.models.stored import LoadedVersion
from app.api.syncs.alerting import note_failed_run, note_good_run
from app.api.syncs.catalogue import Catalogue
from app.api.syncs.connections import connect
from app.api.syncs.connectors.base import Connector
from app.api.syncs.crm_passes import write_to_crm
from app.api.syncs.feeds import FeedCheck
from app.api.syncs.planning import OwnFields, ReadyScores, load_scoring_version
from app.api.syncs.recording import log_changes, outcomes_from_crm, outcomes_from_sources
from app.api.syncs.retraining import retrain, retrain_on_lineage
from app.api.syncs.retraining_verdict import Retraining
from app.api.syncs.run_record import RunRecord
from app.api.syncs.score_tables import check_score_table, write_score_table
from app.api.syncs.scoring import Scored, require_suitable, score_all
from app.api.syncs.sources import Sources, replays
from app.api.syncs.tables import Run, RunLead, Sync
from app.api.syncs.tally import Tally
from app.platform.actor import acting_as
from app.platform.db import utc_now
from app.platform.jobs.handlers import job_handler
from app.platform.jobs.progress import JobStopped, Progress
from app.platform.runtime import Runtime

JOB_KIND = "sync"
# The table itself has every lead's error, so a run keeps only a sample.
MOST_LISTED = 1000
_PULLED, _SCORED = 0.5, 0.7  # A run's progress after these steps.


@job_handler(JOB_KIND, queue="network", on_failure=note_failed_run)
def run_sync(runtime: Runtime, run_id: str, progress: Progress) -> None:
    with runtime.database.read() as session:
        run = session.get(Run, run_id)
        if run is None:
            raise JobStopped
        record = RunRecord(runtime, run, session.get_one(Sync, run.sync_id), progress)
    version = load_scoring_version(runtime, record.settings.model)
    require_suitable(version, record.settings)
    feeds = FeedCheck(record.sync.last_good_feeds, record.as_of)
    if replays(version, record.settings):
        _replay_lineage(record, version, feeds)
    else:
        _score_own_fields(record, version)
    with record.saving() as session:
        Tally(run, record.result).forget(session, this_run_too=True)
        if not record.request.dry_run:
            session.get_one(Sync, run.sync_id).last_good_feeds = feeds.readings
            note_good_run(record, session)
        progress.finish(session)


def _score_own_fields(record: RunRecord, version: LoadedVersion) -> None:
    runtime, settings = record.runtime, record.settings
    with _crm(record) as connector:
        catalogue = Catalogue(connector)
        if _must_retrain(record):
            retrain(runtime, catalogue, settings, record.meter, partial(_verdict, record))
            version = load_scoring_version(runtime, settings.model)
        record.result.version, record.result.notes = version.version, []
        scores = OwnFields(catalogue, version, settings, record.as_of, record.watch_drift(version))
        write_to_crm(record, version, catalogue, scores)
        outcomes_from_crm(record, version, catalogue)


def _replay_lineage(record: RunRecord, version: LoadedVersion, feeds: FeedCheck) -> None:
    """After a crash it starts again from the sources. Only a retraining is not repeated."""
    runtime, settings, result = record.runtime, record.settings, record.result
    as_of, accept_changes, beat = record.as_of, record.request.accept_changes, record.meter.beat
    with runtime.storage.workspace() as workspace:
        sources = Sources(runtime, version, settings, workspace, beat)
        result.sources = feeds.of_sources(sources)
        record.save()
        record.share_done = _PULLED
        feeds.require_sound(accept_changes=accept_changes)
        if _must_retrain(record):
            recording = partial(_verdict, record)
            retrain_on_lineage(
                runtime,
                live=version,
                sources=sources,
                as_of=as_of,
                heartbeat=beat,
                recording=recording,
            )
            sources.follow(version := load_scoring_version(runtime, settings.model))
        table = sources.today(as_of)
        scored = score_all(
            runtime,
            version,
            settings,
            table,
            id_column=sources.id_column,
            watch=record.watch_drift(version),
            as_of=as_of,
            heartbeat=beat,
        )
        record.share_done = _SCORED
        feeds.of_scores(scored)
        feeds.require_sound(accept_changes=accept_changes)
        result.version, result.notes = version.version, feeds.notes + scored.notes
        if settings.write_to:
            _write_to_table(record, settings.write_to, scored, sources)
            log_changes(record, version, scored.rows)
        else:
            with _crm(record) as connector:
                scores = ReadyScores(connector, version, settings, scored, as_of)
                write_to_crm(record, version, Catalogue(connector), scores)
        outcomes_from_sources(record, version, sources)


def _write_to_table(record: RunRecord, table: str, scored: Scored, sources: Sources) -> None:
    runtime, sync, result, rows = record.runtime, record.sync, record.result, scored.rows
    if record.request.dry_run:
        check_score_table(runtime, sync.connection_id, table, sync_id=sync.id)
    else:
        write_score_table(
            runtime,
            sync.connection_id,
            table,
            rows.with_columns(leadlift_scored_at=pl.lit(utc_now())),
            sync_id=sync.id,
            leads=sources.all[0].pull,
            heartbeat=record.meter.beat,
        )
    failed = rows.filter(pl.col(scored.value_column).is_null())
    # Combining has already left out those who are closed or out of play.
    combined = sources.version.lineage.recipe is not None
    leads = [each.rows for each in result.sources if each.part == LEADS and combined]
    result.read = max([scored.read, *leads])
    result.not_open, result.drift = result.read - rows.height, scored.drift
    result.written, result.failed = rows.height - failed.height, failed.height
    id_column = rows.columns[0]
    listed = [
        RunLead(lead_id=row[id_column], outcome="failed", reason=row["leadlift_error"])
        for row in failed.head(MOST_LISTED).iter_rows(named=True)
    ]
    if record.request.dry_run:
        shown = rows.drop_nulls(scored.value_column).head(MOST_LISTED)
        shown = shown.cast({pl.selectors.temporal(): pl.String})
        listed += [
            RunLead(lead_id=row.pop(id_column), outcome="would_write", after=row)
            for row in shown.iter_rows(named=True)
        ]
    with record.saving() as session:
        session.execute(sa.delete(RunLead).filter_by(run_id=record.run.id))
        for lead in listed:
            lead.run_id = record.run.id
        session.add_all(listed)


def _crm(record: RunRecord) -> AbstractContextManager[Connector]:
    return connect(
        record.runtime,
        record.sync.connection_id,
        object=record.settings.object or "leads",
        heartbeat=record.meter.beat,
    )


def _must_retrain(record: RunRecord) -> bool:
    return record.request.retrain and record.result.retraining is None


@contextmanager
def _verdict(record: RunRecord, retraining: Retraining) -> Iterator[Session]:
    record.result.retraining = retraining
    with acting_as(f"sync {record.sync.id}"), record.saving() as session:
        yield session
        session.get_one(Sync, record.sync.id).last_retraining = retraining.model_dump(mode="json")
