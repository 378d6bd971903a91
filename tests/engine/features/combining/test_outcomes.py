import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from app.engine.scorecard.lead_scores import LeadScorer
from app.engine.scorecard.table_scores import score_table
from app.errors import Problem
from tests.support.combining import LOG, Combined, daily, events
from tests.support.training import fit, left_out, table_of

WON = {"name": "won", "dataset_id": "deals"}


def test_appearing_in_a_file_is_yes_and_nothing_else_of_it_gets_in():
    deals = {"id": ["b", "b", "z"], "amount": [5, 6, 7], "closed": ["2025-03-02"] * 3}
    made = Combined({"leads": {"id": ["a", "b"]}, "deals": deals}, outcome=WON)
    assert made.rows == [
        {"id": "a", "won": False, "won date": None},
        {"id": "b", "won": True, "won date": "2025-03-02"},
    ]


def test_a_window_runs_from_the_cut_off_and_is_blank_until_it_has_closed():
    leads = {"id": [*"abcde", "busy"]}
    days = ["2025-02-28", "2025-03-01", "2025-03-30", "2025-03-31"]
    deals = events(*zip("abcd", days, strict=True))
    sources = {"leads": leads, "deals": deals, "log": events(*daily("2025-01-01", "2025-04-10"))}
    outcome = {**WON, "within_days": 30}
    made = Combined(sources, events=[LOG], as_of=["2025-03-01", "2025-03-20"], outcome=outcome)
    assert made.column("id") == [*"bcde", "busy", *"cde", "busy"]
    assert made.column("won") == [True, True, False, False, False, *[None] * 4]
    assert "3 rows" in made.notes["already_converted"] and "2025-04-10" in made.notes["window_open"]


def test_absence_is_churn_and_keeps_those_who_came_before():
    log = events(*daily("2025-01-01", "2025-06-30"), ("a", "2025-02-01", "visit"))
    outcome = {"name": "quiet", "dataset_id": "log", "within_days": 60, "when": "absent"}
    made = Combined({"log": log}, events=[LOG], as_of="2025-03-01", outcome=outcome)
    assert made.column("quiet") == [True, False]


def test_a_busy_file_that_ends_early_gives_no_false_noes():
    deals = events(*daily("2025-01-01", "2025-03-10", lead="a"))
    sources = {"log": events(*daily("2025-01-01", "2025-09-01", lead="a")), "deals": deals}
    outcome = {**WON, "within_days": 30, "when": "absent"}
    made = Combined(sources, events=[LOG], as_of="2025-04-01", outcome=outcome)
    assert made.column("won") == [None]


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        ({"events": [LOG], "outcome": WON}, "cut_off_required"),
        ({"as_of": "2025-02-01", "outcome": WON}, "time_column_required"),
        ({"after_days": 3, "events": [LOG]}, "start_column_required"),
        ({"outcome": {**WON, "name": "ID"}}, "column_exists"),
    ],
)
def test_what_the_files_cannot_settle_is_asked(request_, code):
    deals = {"id": ["a"], "one": ["2025-01-01"], "other": ["2025-03-01"]}
    sources = {"leads": {"id": ["a"]}, "deals": deals, "log": events(("a", "2025-01-01", "x"))}
    with pytest.raises(Problem) as refusal:
        Combined(sources, **request_)
    assert refusal.value.code == code


@pytest.fixture(scope="module")
def market():
    """Visits in the first week foretell a win. Winners then visit far more, as customers."""
    random, size = np.random.default_rng(0), 3000
    created = pd.Timestamp("2025-01-01") + pd.to_timedelta(random.integers(0, 300, size), "D")
    early = random.poisson(random.lognormal(0.3, 1.1, size))
    chance = expit(-2.5 + 1.2 * np.log1p(early))
    won, delay = random.random(size) < chance, random.integers(7, 37, size)
    lead = np.append(np.repeat(np.arange(size), early), np.repeat(np.flatnonzero(won), 8))
    age = random.uniform(0, 7, len(lead))
    age[early.sum() :] += delay[lead[early.sum() :]]
    at = (created[lead] + pd.to_timedelta(age, "D")).floor("s")
    closed = (created + pd.to_timedelta(delay, "D")).where(won)
    end = pd.Timestamp("2025-10-28")
    tables = {
        "leads": {"id": range(size), "created": created, "won_on": closed.where(closed < end)},
        "log": pd.DataFrame({"id": lead, "at": at, "type": "visit"})[at < end],
        "deals": pd.DataFrame({"id": range(size), "closed": closed})[closed < end],
    }
    return {name: table_of(each) for name, each in tables.items()}, chance


@pytest.mark.parametrize("how", ["plain", "tuned"])
def test_a_model_of_a_combined_table_gives_new_leads_their_true_chance(market, how):
    sources, chance = market
    made = Combined(sources, events=[LOG], after_days=7, outcome={**WON, "within_days": 30})
    trained = fit(made.table, fit=how)
    assert left_out(trained)["won_on"] == "after_cut_off"
    assert trained.figures.sales_cycle.median_days == pytest.approx(15, abs=2)
    scores = score_table(trained.model, made.table).values
    assert np.abs(scores - chance[made.column("id")]).mean() < 0.03
    with pytest.raises(Problem, match='"like": "ds_made"'):
        score_table(trained.model, sources["leads"])
    with pytest.raises(Problem, match='"like": "ds_made"'):
        LeadScorer(trained.model).score({"id": 1, "created": "2025-01-01"})


def test_an_outcome_from_the_leads_own_export_is_not_learnt_from_later_events(market):
    sources, _ = market
    with pytest.raises(Problem) as refusal:
        fit(Combined(sources, events=[LOG]).table, "won_on")
    assert refusal.value.code == "cut_off_required"
    trained = fit(Combined(sources, events=[LOG], after_days=14).table, "won_on")
    assert "closed_before" in [each.reason for each in trained.figures.rows_left_out]
    assert trained.figures.validation.auc < 0.8


def test_a_lead_s_rows_at_several_dates_are_tested_together_and_all_count(market):
    outcome = {"name": "visited", "dataset_id": "log", "within_days": 30}
    dates = ["2025-04-01", "2025-06-01", "2025-08-01"]
    made = Combined(market[0], events=[LOG], as_of=dates, outcome=outcome)
    trained = fit(made.table, "visited")
    assert trained.figures.group_column == trained.figures.id_column == "id"
    assert trained.figures.base_rate == pytest.approx(np.mean(made.column("visited")))
    assert len(set(trained.held_out.groups)) == len(set(made.column("id")))
