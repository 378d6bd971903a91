import polars as pl
import sqlalchemy as sa

from app.api.alerts.service import open_alerts
from app.api.datasets.service import delete_dataset
from app.api.decisions.campaigns.service import CAMPAIGNS
from app.api.models import service as models
from app.api.models import versions
from app.api.models.registry import load_version
from app.api.models.schemas import TrainRequest
from app.api.record import track_records
from app.demo import install, synthetic
from app.platform.db import Base


def row_counts(runtime):
    with runtime.database.read() as session:
        return {
            name: session.scalar(sa.select(sa.func.count()).select_from(Base.metadata.tables[name]))
            for name in ("datasets", "model_versions", "campaigns", "valuations", "forecasts")
        }


def assert_a_call_does_something(runtime):
    effect = CAMPAIGNS.describe(runtime, "demo-campaign").results.effect
    truth = (1 - synthetic.ANYWAY_SHARE) * won_if_called(runtime)
    assert 0 < effect.low < truth < effect.high and effect.added_profit_low > 0
    record = track_records.read(runtime, "demo")
    assert sum(each.leads for each in record.grades) == 3000
    assert open_alerts(runtime) == []


def won_if_called(runtime):
    called = pl.read_csv(b"".join(CAMPAIGNS.download(runtime, "demo-campaign")))
    return (synthetic.outcomes().join(called, on="lead_id")["won"] == "yes").mean()


def test_the_demo_adds_only_what_is_missing(runtime):
    install(runtime)
    whole = {"datasets": 11, "model_versions": 7, "campaigns": 1, "valuations": 1, "forecasts": 1}
    assert row_counts(runtime) == whole
    contacts = b"".join(CAMPAIGNS.download(runtime, "demo-campaign"))
    assert contacts.count(b"\n") == 1 + 160
    assert_a_call_does_something(runtime)

    delete_dataset(runtime, dataset_id="demo-leads")
    versions.delete(runtime, reference="demo")
    install(runtime)
    assert row_counts(runtime) == whole
    assert b"".join(CAMPAIGNS.download(runtime, "demo-campaign")) == contacts
    assert_a_call_does_something(runtime)

    delete_dataset(runtime, dataset_id="demo-leads")
    versions.delete(runtime, reference="demo")
    own = TrainRequest(
        name="demo", dataset_id="demo-customers", target="churned", features=["plan"]
    )
    models.train_now(runtime, request=own)
    install(runtime)
    assert row_counts(runtime) == whole
    assert load_version(runtime, "demo").model.target == "churned"
