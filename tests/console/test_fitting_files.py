"""Which files a menu offers, and which of them it preselects."""

from datetime import timedelta

import pytest
import sqlalchemy as sa

from app.api.datasets.service import delete_dataset, store_table
from app.api.datasets.tables import Dataset
from app.api.models.schemas import TrainRequest
from app.api.models.service import train_now
from app.console.forms import files
from app.console.forms.outcomes import likely_history
from app.engine.decisions.campaigns.figures import CampaignOutcome
from app.platform.db import utc_now
from tests.support.training import prospects, table_of

PAST = prospects().assign(won=lambda x: x.won.map({1: "yes", 0: "no"}))
WAITING = PAST.drop(columns="won")


@pytest.fixture
def database_url():
    return None


@pytest.fixture
def store(runtime):
    def store(name, frame, days_ago=0, **values):
        dataset = store_table(runtime, table=table_of(frame), name=name, dataset_id=name)
        values["created_at"] = utc_now() - timedelta(days=days_ago)
        with runtime.database.write() as session:
            session.execute(sa.update(Dataset).filter_by(id=name).values(values))
        return dataset

    return store


@pytest.fixture
def version(runtime, store):
    store("own", PAST, 30)
    features = ["visits", "source"]
    request = TrainRequest(name="m", dataset_id="own", target="won", features=features, fit="plain")
    return train_now(runtime, request=request)


def menu(runtime, need):
    found = files.fitting(runtime, need)
    return {each.id for each in found}, need.likeliest(found)


def test_training_again_starts_from_its_own_file_or_a_newer_one_like_it(runtime, store, version):
    need = files.to_train_like(version)
    store("older", PAST, 60)
    store("another table", PAST[["source", "won"]].assign(a=1, b=2), 3)
    store("outcomes", PAST[["won"]].assign(id=1), 2)
    store("waiting", PAST.assign(won=None), 1)
    store("results", PAST, results_of="a campaign")
    assert menu(runtime, need) == ({"own", "older", "another table"}, "own")
    store("combined from it", PAST, recipe={"dataset_id": "own"})
    store("far wider", PAST.assign(**dict.fromkeys("abcdefg", 1)))
    assert menu(runtime, need)[1] == "own"
    store("newer", PAST.drop(columns="demo").rename(columns=str.upper), 10)
    assert menu(runtime, need)[1] == "newer"


def test_a_list_is_made_from_the_leads_that_wait(runtime, store, version):
    need = files.to_score(version)
    store("older", PAST, 60)
    store("lacks a column", WAITING.drop(columns="visits"))
    store("results", PAST, results_of="a campaign")
    assert menu(runtime, need) == ({"own", "older"}, "own")
    store("came with it", WAITING, 30.001)
    assert menu(runtime, need)[1] == "came with it"
    store("this week's", WAITING, 2)
    assert menu(runtime, need)[1] == "this week's"
    store("what became of them", PAST, 1)
    assert menu(runtime, need)[1] == "this week's"


def test_outcomes_are_in_a_later_file_that_has_the_id_or_the_outcome(runtime, store):
    known = CampaignOutcome(
        id_column="id", column="won", positive=["yes"], negative=["no"], meaning="win"
    )
    need = files.of_outcomes(known).since(utc_now() - timedelta(days=10))
    store("from before", PAST.assign(id=1), 20)
    store("unrelated", WAITING)
    assert menu(runtime, need) == ({"from before", "unrelated"}, None)
    store("buyers", WAITING.assign(id=1), 2)
    assert menu(runtime, need)[1] == "buyers"
    store("next export", PAST.assign(id=1), 3)
    assert menu(runtime, need)[1] == "next export"


def test_a_version_is_checked_on_other_leads_and_compared_on_outcomes(runtime, store, version):
    check, compare = (files.to_judge(version, with_outcomes=each) for each in (False, True))
    assert menu(runtime, check) == (set(), None)
    store("decided", PAST, 2)
    store("waiting", WAITING, 1)
    assert menu(runtime, check) == ({"decided", "waiting"}, "decided")
    assert menu(runtime, compare) == ({"own", "decided"}, "decided")


def test_its_own_file_is_offered_however_old_and_no_profile_is_read(
    runtime, store, version, monkeypatch
):
    monkeypatch.setattr(files, "_MOST_FILES", 1)
    store("unrelated", PAST[["spend"]])
    (own,) = files.fitting(runtime, files.to_apply(version))
    assert own.id == "own" and "columns" in sa.inspect(own).unloaded
    delete_dataset(runtime, dataset_id="own")
    assert menu(runtime, files.to_apply(version)) == (set(), None)


def test_namesakes_of_one_minute_are_told_apart(runtime):
    noon = utc_now().replace(hour=12, minute=0, second=0)
    made = [("a", 0), ("a", 7), ("a", 60), ("b", 8)]
    found = [Dataset(name=n, rows=1, created_at=noon + timedelta(seconds=s)) for n, s in made]
    times = [each.label.split()[-2] for each in files.as_options(found)]
    assert times == ["12:00:00", "12:00:07", "12:01", "12:00"]


@pytest.mark.parametrize(
    "other",
    [
        WAITING,
        PAST.assign(won=None),
        PAST.assign(won="open"),
        WAITING.assign(owner="a", region="b"),
        PAST[["source", "spend"]].rename(columns={"spend": "at"}),
    ],
    ids=["no outcome", "a blank one", "all open", "more columns", "a log"],
)
def test_of_two_uploads_the_one_to_learn_from_opens(store, other):
    both = [store("history", PAST.head(150)), store("other", other)]
    assert likely_history(both).id == likely_history(both[::-1]).id == "history"
