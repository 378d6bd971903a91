"""The log in the test's own process, where the database can be made to fail."""

from contextlib import closing
from datetime import timedelta

import polars as pl
import pytest
import sqlalchemy as sa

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
from app.engine.features.calendar import today
from app.platform import bulk
from app.platform.db import utc_now
from app.platform.runtime import Runtime
from tests.support.training import fit, prospects, table_of

LEAD = {"visits": 3, "spend": 100, "source": "web", "demo": 0}


@pytest.fixture
def version(runtime):
    table = table_of(prospects())
    with storing_table(runtime, table=table, name="past") as (_, dataset):
        request = TrainRequest(name="leads", dataset_id=dataset.id, target="won")
    with runtime.database.write() as session:
        versions.add_trained(runtime, session, request=request, trained=fit(table))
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


def test_rows_go_when_they_are_old_or_their_model_goes(runtime, version, monkeypatch):
    monkeypatch.setattr(bulk, "ROWS_A_TURN", 7)
    leads = prospects(40, seed=1).assign(id=[f"{number}@example.com" for number in range(40)])
    kept_for = (utc_now() - log_rows.oldest_kept(runtime)) // timedelta(1)
    days = today() - 10 - kept_for * (leads.index.to_numpy() % 2)
    backdate(runtime, version=version, leads=table_of(leads), days=days)
    assert track_records.read(runtime, "leads").leads == 40

    issue_score(runtime, version, {**LEAD, "id": "1@example.com"})
    score_log.score_log(runtime).flush()
    log_rows.forget_old_scores(runtime)
    erasing.forget_old_outcomes(runtime)
    left = sorted([*leads.id[::2], "1@example.com"])
    assert stored(runtime) == stored(runtime, LeadOutcome.lead_id) == left

    versions.delete(runtime, reference="leads")
    issue_score(runtime, version, {**LEAD, "id": "late"})
    score_log.score_log(runtime).flush()
    for column in (LoggedScore.model, LeadOutcome.model, StoredRecord.model):
        assert stored(runtime, column) == []
