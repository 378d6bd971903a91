"""A model's track record: taking outcomes in, and reading it."""

import math
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from functools import cache

import polars as pl
import sqlalchemy as sa
from sqlalchemy.orm import Session, aliased

from app.api.alerts.service import set_alert
from app.api.models.checking.traces import with_its_trace
from app.api.models.references import not_found
from app.api.models.registry import load_version
from app.api.models.scoring.log_rows import without_erased
from app.api.models.scoring.tables import LoggedScore
from app.api.models.stored import LoadedVersion
from app.api.models.versions import lock_model
from app.api.record.schemas import TrackRecordAnswer
from app.api.record.tables import LeadOutcome, StoredRecord
from app.api.report_links import Links
from app.engine.decisions.record import ledger as ledgers
from app.engine.decisions.record import vetting
from app.engine.decisions.record.figures import TrackRecord
from app.engine.decisions.record.outcomes import OutcomeTerms, read_outcomes
from app.engine.decisions.record.promises import Horizon, Promiser, horizon_of
from app.engine.decisions.record.track_record import track_record
from app.engine.decisions.result import Skipped
from app.engine.decisions.version import TrainedVersion
from app.engine.families.equation_model import EquationModel
from app.engine.features.calendar import day_number, today
from app.engine.tables.calendar_text import SECONDS_A_DAY
from app.engine.tables.table import Table
from app.engine.tables.values import name_key
from app.errors import Problem
from app.platform import bulk
from app.platform.db import new_id
from app.platform.jobs.schemas import job_state
from app.platform.runtime import Runtime

_ONE_AT_A_TIME = "track records"
_READY = job_state(None)
_IS_OFF = "The score log is switched off, so there is no track record."
_MICROSECONDS_A_DAY = int(SECONDS_A_DAY * 10**6)


def has_a_track_record(version: LoadedVersion) -> bool:
    model = version.model
    return isinstance(model, EquationModel) and not (model.treatments or "amount" in model.outputs)


def live_version(runtime: Runtime, name: str) -> LoadedVersion:
    """It says how outcomes are read. `name@3` stands for the whole model too."""
    version = load_version(runtime, load_version(runtime, name).name)
    if has_a_track_record(version):
        return version
    instead = "Hold a valuation against the orders that came."
    if "uplift" in version.model.outputs:
        instead = "Only a control group can test that: give a campaign its results."
    elif "amount" in version.model.outputs:
        instead = "Evaluate it on newer rows."
    finding = (
        f"A track record is for chances, and '{version.name}' predicts {version.model.predicts}."
    )
    raise Problem("wrong_model_kind", f"{finding} {instead}")


def read(runtime: Runtime, name: str, links: Links | None = None) -> TrackRecordAnswer:
    live = live_version(runtime, name)
    if stored := stored_record(runtime, live.name):
        return links.add(as_answer(stored)) if links else as_answer(stored)
    verdict = "No outcomes have come yet. Add a newer export, or let a sync bring them."
    if not runtime.settings.score_log_days:
        verdict = _IS_OFF
    meaning = live.figures.meaning or "win"
    return TrackRecordAnswer(id="", model=live.name, verdict=verdict, meaning=meaning, **_READY)


def record_with_id(runtime: Runtime, record_id: str) -> TrackRecordAnswer:
    with runtime.database.read() as session:
        stored = session.scalar(sa.select(StoredRecord).filter_by(id=record_id))
    if stored is None:
        raise Problem("record_not_found", "The track record was deleted.", status=404)
    return as_answer(stored)


def as_answer(stored: StoredRecord) -> TrackRecordAnswer:
    return TrackRecordAnswer(**stored.figures, **_READY, id=stored.id, model=stored.model)


def stored_record(runtime: Runtime, name: str) -> StoredRecord | None:
    with runtime.database.read() as session:
        return session.get(StoredRecord, name)


def horizon_for(runtime: Runtime, live: LoadedVersion, stated: float | None = None) -> Horizon:
    stored = stored_record(runtime, live.name)
    known = (stated, stored.maturity_days if stored else None, live.request.maturity_days)
    days = next((each for each in known if each is not None), None)
    return horizon_of(live.scorecard, live.lineage.recipe, days)


def take_outcomes(
    runtime: Runtime,
    live: LoadedVersion,
    table: Table,
    terms: OutcomeTerms,
    *,
    exported_by: date,
    maturity_days: float | None = None,
    by_sync: bool = False,
    heartbeat: Callable[[], None] = lambda: None,
) -> None:
    """Doing it twice changes nothing."""
    name, database = live.name, runtime.database

    @cache
    def loaded(number: int) -> LoadedVersion | None:
        with suppress(Problem):  # A deleted version's scores were promises all the same.
            if has_a_track_record(version := load_version(runtime, f"{name}@{number}")):
                return version
        return None

    def trained(number: int) -> TrainedVersion | None:
        version = loaded(number)
        return with_its_trace(runtime, version) if version else None

    with database.exclusive(_ONE_AT_A_TIME):
        horizon, stored = horizon_for(runtime, live, maturity_days), stored_record(runtime, name)
        with database.read() as session:
            ledger, first_scores = _ledger(session, name), _first_scores(session, name, horizon)
        scored = pl.concat([ledger.select(first_scores.columns), first_scores])
        if scored.is_empty():
            finding = f"No score by '{name}' is on record. A score is kept if its lead has an id."
            raise Problem("no_scores", finding if runtime.settings.score_log_days else _IS_OFF)
        judged, recipe = with_its_trace(runtime, live), live.lineage.recipe
        reading = read_outcomes(terms, judged.model, recipe, scored, table, day_number(exported_by))
        if not by_sync:
            reading = vetting.vetted(reading, terms, scored, judged, horizon, today())
        changed = ledgers.entries(ledger, first_scores, reading, horizon, trained, today())
        ledger = ledgers.with_entries(ledger, changed)
        versions = {number: loaded(number) or live for number in ledger["version"].unique()}
        alike = {n: v for n, v in versions.items() if _promise_of(v) == _promise_of(live)}
        tested = ledger.filter(pl.col("version").is_in(list(alike)))
        record = track_record(
            tested,
            horizon,
            {number: Promiser.of(each.scorecard, each.figures) for number, each in alike.items()},
            live.figures,
            as_answer(stored).standing if stored else "too_early",
        )
        if by_sync or terms.missing_means_no is None:
            vetting.ask_if_chosen_by_outcome(record, reading, scored, ledger, judged, horizon)
        if terms.as_of is None:
            vetting.ask_how_long_a_replay_had(record, reading, horizon)
        record.roles = reading.roles
        record.notes += vetting.notes_on_absence(reading, scored, ledger)
        if others := ledger.height - tested.height:
            why = "The version that scored them predicts another outcome than the live one."
            record.skipped.append(Skipped(reason="other_outcome", rows=others, message=why))
        _store_entries(runtime, name, changed, heartbeat)
        with database.write() as session:
            row = _store_record(runtime, session, name, record)
            row.maturity_days = row.maturity_days if maturity_days is None else maturity_days
            row.synced_on = exported_by if by_sync else row.synced_on


def _promise_of(version: LoadedVersion) -> tuple[str, str | None, float | None]:
    """A version of another outcome, or of another window, is not tested by the live one's."""
    horizon = horizon_of(version.scorecard, version.lineage.recipe, None)
    outcome = name_key(version.scorecard.target)
    return outcome, version.figures.meaning, horizon.days if horizon.window else None


def forget_outcomes(runtime: Runtime, name: str) -> None:
    name = live_version(runtime, name).name
    with runtime.database.exclusive(_ONE_AT_A_TIME):
        key = (LeadOutcome.lead_id, LeadOutcome.scored_on)
        bulk.delete_in_turns(runtime.database, key, LeadOutcome.model == name)
        with runtime.database.write() as session:
            session.execute(sa.delete(StoredRecord).filter_by(model=name))
            set_alert(runtime, session, "track_record_off", None, model=name)


def _ledger(session: Session, name: str) -> pl.DataFrame:
    columns = (getattr(LeadOutcome, column) for column in ledgers.EMPTY.columns)
    return bulk.read_rows(session, sa.select(*columns).where(LeadOutcome.model == name))


def _first_scores(session: Session, name: str, horizon: Horizon) -> pl.DataFrame:
    """Those that the ledger lacks: each lead's first, and its first after each window."""
    log = aliased(LoggedScore)
    first = sa.select(log.lead_id, sa.func.min(log.scored_at).label("at")).where(log.model == name)
    first = first.group_by(log.lead_id)
    if horizon.window:
        firsts = _firsts_of_windows(name, first.subquery().c.lead_id, math.ceil(horizon.days))
    else:
        found = first.subquery()
        own = (LeadOutcome.model == name, LeadOutcome.lead_id == found.c.lead_id)
        firsts = sa.select(found).where(~sa.exists().where(*own)).subquery()
    columns = (getattr(LoggedScore, each, LoggedScore.scored_at) for each in ledgers.FIRST_SCORE)
    is_first = (LoggedScore.lead_id == firsts.c.lead_id) & (LoggedScore.scored_at == firsts.c.at)
    query = sa.select(*columns).join(firsts, is_first).where(LoggedScore.model == name)
    rows = bulk.read_rows(session, query).rename({"scored_at": "scored_on"})
    return rows.with_columns(pl.col("scored_on") // _MICROSECONDS_A_DAY)


def _firsts_of_windows(name: str, lead_id: sa.ColumnElement[str], days: int) -> sa.FromClause:
    """Each step is one look-up by the log's key, however often a lead was scored."""
    a_day = sa.literal(_MICROSECONDS_A_DAY, sa.BigInteger)

    def first_from(lead: sa.ColumnElement[str], day: sa.ColumnElement[int]) -> sa.Label[int]:
        log = aliased(LoggedScore)
        later = (log.model == name, log.lead_id == lead, log.scored_at >= day * a_day)
        return sa.select(sa.func.min(log.scored_at)).where(*later).scalar_subquery().label("at")

    own = (LeadOutcome.model == name, LeadOutcome.lead_id == lead_id)
    last = sa.select(sa.func.max(LeadOutcome.scored_on)).where(*own).correlate_except(LeadOutcome)
    start = first_from(lead_id, sa.func.coalesce(last.scalar_subquery() + days, 0))
    firsts = sa.select(lead_id, start).cte(recursive=True)
    step = sa.select(firsts.c.lead_id, first_from(firsts.c.lead_id, firsts.c.at // a_day + days))
    return firsts.union_all(step.where(firsts.c.at.is_not(None)))


def _store_entries(
    runtime: Runtime, name: str, rows: pl.DataFrame, heartbeat: Callable[[], None]
) -> None:
    database = runtime.database
    for part in rows.sort("lead_id").iter_slices(bulk.ROWS_A_TURN):
        heartbeat()
        with bulk.write_in_turn(database) as session:
            hold_model(runtime, session, name)
            new = bulk.as_relation(
                database, without_erased(runtime, session, part, name), LeadOutcome
            )
            own = sa.select(new, sa.literal(name).label("model"))
            session.execute(
                bulk.insert_from(database, LeadOutcome, own, replacing=[*ledgers.OUTCOME])
            )


def _store_record(
    runtime: Runtime, session: Session, name: str, record: TrackRecord
) -> StoredRecord:
    hold_model(runtime, session, name)
    row = session.get(StoredRecord, name) or StoredRecord(model=name, id=new_id("record"))
    row.figures = record.model_dump(mode="json")
    session.add(row)
    is_off = record.standing in ("below", "above")
    message = f"The track record of '{name}' has left its range. {record.verdict}"
    set_alert(runtime, session, "track_record_off", message if is_off else None, model=name)
    return row


def hold_model(runtime: Runtime, session: Session, name: str) -> None:
    if lock_model(runtime, session, name) is None:
        raise not_found(name)
