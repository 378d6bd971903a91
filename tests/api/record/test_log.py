"""The log in the test's own process, where the database can be made to fail."""

from contextlib import closing
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
import sqlalchemy as sa

from app.api.alerts.service import open_alerts
from app.api.datasets.service import storing_table
from app.api.models import versions
from app.api.models.registry import load_version
from app.api.models.schemas import TrainRequest
from app.api.models.scoring import log_rows, score_log
from app.api.models.scoring.service import issue_score
from app.api.models.scoring.tables import LoggedScore
from app.api.record import erasing, track_records
from app.api.record.backdating import backdate
from app.api.record.tables import LeadOutcome, StoredRecord
from app.api.syncs.connection_tables import Connection
from app.api.syncs.recording import forget_leads_of_old_runs
from app.api.syncs.tables import Run, RunLead, Sync
from app.engine.decisions.record.outcomes import OutcomeTerms
from app.engine.features.calendar import calendar_day, today
from app.platform import bulk
from app.platform.db import utc_now
from app.platform.jobs.tables import Job
from app.platform.runtime import Runtime
from tests.support.training import fit, prospects, table_of

LEAD = {"visits": 3, "spend": 100, "source": "web", "demo": 0}


def add_model(runtime, table, target):
    with storing_table(runtime, table=table, name="past") as (_, dataset):
        request = TrainRequest(name="leads", dataset_id=dataset.id, target=target)
    with runtime.database.write() as session:
        versions.add_trained(runtime, session, request=request, trained=fit(table, target))
    return request.name


@pytest.fixture
def version(runtime):
    add_model(runtime, table_of(prospects()), "won")
    return load_version(runtime, "leads")


def stored(runtime, column=LoggedScore.lead_id):
    with runtime.database.read() as session:
        return sorted(session.scalars(sa.select(column)))


def test_scores_outlast_an_outage_within_a_bound_and_are_written_at_a_stop(
    runtime, version, monkeypatch
):
    def down():
        raise sa.exc.TimeoutError

    with closing(Runtime(runtime.settings)) as replica:
        with monkeypatch.context() as outage:
            outage.setattr(replica.database, "write", down)
            outage.setattr(score_log, "_MOST_BYTES", 500)
            for ids in (["kept"], range(100)):
                for lead_id in ids:
                    assert issue_score(replica, version, {**LEAD, "id": lead_id})["grade"]
                with pytest.raises(sa.exc.TimeoutError):
                    score_log.score_log(replica).flush()
        issue_score(replica, version, {**LEAD, "id": "last"})
    assert {"kept", "last"} <= set(stored(runtime))
    assert "99" not in stored(runtime)


def test_a_log_that_is_off_keeps_nothing(runtime, version):
    with closing(Runtime(runtime.settings.model_copy(update={"score_log_days": 0}))) as replica:
        issue_score(replica, version, {**LEAD, "id": "a"})
    assert stored(runtime) == []


def test_only_changes_are_written_for_a_sync(runtime, version):
    for time, values in enumerate([(0.2, 0.5), (0.200001, 0.6), (0.2, 0.5)]):
        rows = {"lead_id": ["same", "moves"], "scored_at": time, "value": values, "grade": "B"}
        rows = pl.DataFrame(rows | {"allows_for_age": True, "shown_closed": False})
        log_rows.write_scores(runtime, "leads", 1, rows, changes_only=True)
    assert stored(runtime) == ["moves"] * 3 + ["same"]
    for day in (29, 31):
        later = rows.with_columns(scored_at=pl.lit(day * 86_400 * 10**6, pl.Int64))
        log_rows.write_scores(runtime, "leads", 1, later, changes_only=True, window_days=30)
    assert stored(runtime) == ["moves"] * 4 + ["same"] * 2


def test_rows_go_when_they_are_old_or_their_model_goes(runtime, version, monkeypatch):
    monkeypatch.setattr(bulk, "ROWS_A_TURN", 7)
    leads = prospects(40, seed=1).assign(id=[f"{number}@example.com" for number in range(40)])
    kept_for = (utc_now() - log_rows.oldest_kept(runtime)) // timedelta(1)
    days = today() - 10 - kept_for * (leads.index.to_numpy() % 2)
    backdate(runtime, version=version, leads=table_of(leads), days=days)
    assert track_records.read(runtime, "leads").leads == 40

    issue_score(runtime, version, {**LEAD, "id": "1@example.com"})
    score_log.score_log(runtime).flush()
    erasing.forget_old_leads(runtime)
    left = sorted([*leads.id[::2], "1@example.com"])
    assert stored(runtime) == stored(runtime, LeadOutcome.lead_id) == left

    versions.delete(runtime, reference="leads")
    issue_score(runtime, version, {**LEAD, "id": "late"})
    score_log.score_log(runtime).flush()
    for column in (LoggedScore.model, LeadOutcome.model, StoredRecord.model):
        assert stored(runtime, column) == []


def test_switching_the_log_off_takes_every_id_and_closes_the_alert(runtime, version):
    leads = prospects(400, seed=1).assign(id=[f"N{number}" for number in range(400)], won=0)
    days = today() + np.where(leads.index == 0, 5, -10)
    backdate(runtime, version=version, leads=table_of(leads), days=days)
    assert [each.code for each in open_alerts(runtime)] == ["track_record_off"]
    with closing(Runtime(runtime.settings.model_copy(update={"score_log_days": 0}))) as off:
        erasing.forget_old_leads(off)
    assert stored(runtime) == stored(runtime, LeadOutcome.lead_id) == open_alerts(runtime) == []


def test_a_customer_counts_once_for_each_window(runtime):
    name = add_model(runtime, table_of(prospects().rename(columns={"won": "churned"})), "churned")
    live, first = load_version(runtime, name), int(today()) - 100
    for day in (0, 10, 29, 31, 45, 61, 95):
        rows = {"lead_id": ["stays", "leaves"], "scored_at": (first + day) * 86_400 * 10**6}
        rows |= {"value": 0.1, "grade": "B", "allows_for_age": False, "shown_closed": False}
        log_rows.write_scores(runtime, name, 1, pl.DataFrame(rows))
    left = [None, f"{calendar_day(first + 40)}"]
    outcomes = table_of({"id": ["stays", "leaves"], "churned": [0, 1], "cancelled_on": left})
    terms = OutcomeTerms(as_of=utc_now().date())
    for _ in range(2):
        track_records.take_outcomes(
            runtime, live, outcomes, terms, exported_by=terms.as_of, maturity_days=30
        )
        record = track_records.read(runtime, name)
        assert (record.leads, record.wins, record.in_play) == (5, 1, 1)
    assert set(stored(runtime, LeadOutcome.scored_on - first)) == {0, 31, 61, 95}


def test_a_version_of_another_outcome_is_not_held_against_this_one(runtime, version):
    add_model(runtime, table_of(prospects().rename(columns={"won": "replied"})), "replied")
    issue_score(runtime, load_version(runtime, "leads@2"), {**LEAD, "id": "N0"})
    score_log.score_log(runtime).flush()
    leads = prospects(40, seed=1).assign(id=[f"N{number}" for number in range(40)])
    backdate(runtime, version=version, leads=table_of(leads), days=np.full(40, today() + 1))
    skipped = track_records.read(runtime, "leads").skipped
    assert [(each.reason, each.rows) for each in skipped] == [("other_outcome", 1)]


def test_the_leads_that_a_run_lists_go_with_the_log(runtime):
    rows = [
        Connection(id="c", name="CRM", crm="hubspot", url="", sealed_secrets=b""),
        Sync(id="s", connection_id="c", destination="leadlift", settings={}),
        Job(id="j", kind="run", resource_id="r", status="ready"),
    ]
    for name, days in (("old", 2), ("new", 0)):
        run = Run(id=name, sync_id="s", job_id="j", trigger="request", request={}, result={})
        run.created_at = utc_now() - timedelta(days)
        rows += [run, RunLead(run_id=name, lead_id=name, outcome="failed")]
    for row in rows:
        with runtime.database.write() as session:
            session.add(row)
    forget_leads_of_old_runs(runtime)
    assert stored(runtime, RunLead.lead_id) == ["new", "old"]
    with closing(Runtime(runtime.settings.model_copy(update={"score_log_days": 0}))) as off:
        forget_leads_of_old_runs(off)
    assert stored(runtime, RunLead.lead_id) == ["new"]
