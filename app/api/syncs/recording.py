"""What a run adds to the record: the scores that changed, and the outcomes in its own source."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta

import polars as pl
import sqlalchemy as sa

from app.api.models.scoring.log_rows import microseconds, moment_at, oldest_kept, write_scores
from app.api.models.scoring.tables import LoggedScore
from app.api.models.stored import LoadedVersion
from app.api.record import track_records
from app.api.syncs.binding import Binding
from app.api.syncs.catalogue import Catalogue
from app.api.syncs.crm_batches import in_batches, table_of
from app.api.syncs.run_record import RunRecord
from app.api.syncs.sources import Sources
from app.api.syncs.tables import Run, RunLead
from app.engine.decisions.record.outcomes import OutcomeTerms, holds_events
from app.engine.tables.table import Table
from app.errors import Problem, note
from app.platform.bulk import delete_in_turns
from app.platform.db import utc_now
from app.platform.jobs.handlers import periodic
from app.platform.runtime import Runtime

# These only say that there is nothing to learn yet.
_NOTHING_YET = ("no_scores", "no_matching_ids", "no_rows")
# Somebody has to be able to read a dry run or a failure, even where the log is off.
_TIME_TO_READ = timedelta(days=1)


def log_changes(record: RunRecord, version: LoadedVersion, rows: pl.DataFrame) -> None:
    """`rows` have the id and then the `leadlift_` columns. A valuation's are no scores."""
    runtime, now = record.runtime, utc_now()
    if record.request.dry_run or record.settings.valuation or not runtime.settings.score_log_days:
        return
    if day := record.request.as_of:
        now = datetime.combine(day, now.timetz())
    scores = rows.select(
        lead_id=pl.nth(0),
        scored_at=pl.lit(microseconds(now), pl.Int64),
        value=pl.col(f"leadlift_{version.scorecard.value_name}").cast(pl.Float64),
        grade=pl.col("leadlift_grade").cast(pl.String),
        allows_for_age=True,
        shown_closed=False,
    )
    window = None
    if track_records.has_a_track_record(version):
        horizon = track_records.horizon_for(runtime, version)
        window = horizon.days if horizon.window else None
    write_scores(
        runtime, version.name, version.version, scores, changes_only=True, window_days=window
    )


@periodic(seconds=3600)
def forget_leads_of_old_runs(runtime: Runtime) -> None:
    """They have ids and scores, so they are kept as long as the log. A run's counts stay."""
    oldest = min(oldest_kept(runtime), utc_now() - _TIME_TO_READ)
    old = sa.select(Run.id).where(Run.created_at < oldest)
    delete_in_turns(runtime.database, (RunLead.number,), RunLead.run_id.in_(old))


def outcomes_from_sources(record: RunRecord, version: LoadedVersion, sources: Sources) -> None:
    """The table of leads has them, or the one from which combining made them."""
    if not _wants_outcomes(record, version):
        return
    model, recipe = version.scorecard, version.lineage.recipe
    made = recipe and recipe.outcome
    with _noting_refusals(record):
        if recipe and made and made.name == model.target:
            pulled = (x for x in sources.all if x.pull and x.trained.dataset_id == made.dataset_id)
            table = next(map(sources.read, pulled), None)
            if table and holds_events(model, recipe, table):
                return _take(record, version, table, OutcomeTerms())
        elif (table := sources.read(sources.all[0])).find(model.target):
            terms = OutcomeTerms(id_column=sources.id_column, missing_means_no=False)
            return _take(record, version, table, terms)
        raise Problem("no_outcomes", "The sync's sources do not show them by the leads' own ids.")


def outcomes_from_crm(record: RunRecord, version: LoadedVersion, catalogue: Catalogue) -> None:
    """This reads closed records too, which costs calls, so a schedule does it once a day."""
    if record.run.trigger == "webhook" or not _wants_outcomes(record, version):
        return
    runtime, settings, connector = record.runtime, record.settings, catalogue.connector
    model, stored = version.scorecard, track_records.stored_record(runtime, version.name)
    synced_on = stored and stored.synced_on
    binding = Binding(catalogue, model, version.request, settings.field_map, settings.where)
    if not binding.has(model.target) or (
        synced_on == record.as_of and record.run.trigger != "request"
    ):
        return
    with runtime.database.read() as session:
        oldest = sa.select(sa.func.min(LoggedScore.scored_at))
        first = session.scalar(oldest.where(LoggedScore.model == version.name))
    if first is None:
        return
    since = moment_at(first) - timedelta(1)
    if synced_on:
        # Writing a score changes a record, so all the leads in play have changed since then.
        longest = track_records.horizon_for(runtime, version).longest_days
        since = max(since, datetime.combine(synced_on, time(), UTC) - timedelta(longest + 1))
    with _noting_refusals(record):
        dates = filter(None, (model.study.date_column, model.study.close_column))
        binding.require(model.target, *filter(binding.has, dates))
        batches = in_batches(connector.read(binding.field_names, since=since), record.meter)
        leads = (binding.record(lead) for batch in batches for lead in batch.leads)
        terms = OutcomeTerms(id_column=connector.id_field, missing_means_no=False)
        _take(record, version, table_of(runtime, leads, "There are no records"), terms)


def _wants_outcomes(record: RunRecord, version: LoadedVersion) -> bool:
    is_real = not (record.request.dry_run or record.settings.valuation)
    is_on = record.runtime.settings.score_log_days > 0
    return is_real and is_on and track_records.has_a_track_record(version)


def _take(record: RunRecord, version: LoadedVersion, table: Table, terms: OutcomeTerms) -> None:
    model = version.scorecard
    track_records.take_outcomes(
        record.runtime,
        track_records.live_version(record.runtime, version.name),
        table,
        replace(
            terms, as_of=record.request.as_of, positive=model.positive, negative=model.negative
        ),
        exported_by=record.as_of,
        by_sync=True,
        heartbeat=record.meter.beat,
    )


@contextmanager
def _noting_refusals(record: RunRecord) -> Iterator[None]:
    """Scores matter more than their record, so a run goes on without it."""
    try:
        yield
    except Problem as problem:
        if problem.code not in _NOTHING_YET:
            finding = f"No outcomes were read for the track record. {problem.finding}"
            record.result.notes.append(note("outcomes_not_read", finding))
