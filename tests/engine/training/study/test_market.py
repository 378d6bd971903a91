import numpy as np
import pytest
from scipy.special import expit

from app.engine.stats.trend import DailyLevels, find_trend, rewind
from app.errors import Problem
from tests.support.markets import assert_promise_kept, days_ago, enquiries, findings
from tests.support.training import draw, fit


def market(shift, span=900, column="received", rows=9000):
    """`shift` gives the log-odds of a month and an age. The export is of the last of June."""
    random = np.random.default_rng(0)
    (past, odds), (new, new_odds) = enquiries(random, rows, "P"), enquiries(random, 3000, "N")
    age = random.uniform(0, span, rows)
    month = days_ago(age).astype("datetime64[M]").astype(int) % 12 + 1
    past = past.assign(**{column: days_ago(age)}, won=draw(random, odds + shift(month, age)))
    return past, new.assign(**{column: days_ago(np.array(0.0))}), expit(new_odds + shift(7, -15))


@pytest.mark.parametrize(
    ("shift", "code"),
    [
        (lambda month, age: 0.8 * np.isin(month, [4, 5, 6]), "season"),
        (lambda month, age: -0.9 * np.isin(month, [5, 6]), "season"),
        (lambda month, age: 0.8 * np.isin(month, [7, 8]), "season"),
        (lambda month, age: 0.6 * np.sin(2 * np.pi * age / 365), "season"),
        (lambda month, age: 0.8 * (age < 120), "market_moved"),
    ],
)
def test_a_season_is_not_a_moved_market(shift, code):
    past, new, chances = market(shift)
    trained = fit(past)
    assert {"season", "market_moved"} & set(findings(trained)) == {code}
    assert trained.figures.base_rate == pytest.approx(chances.mean(), abs=0.03)
    assert_promise_kept(trained, new, chances)


@pytest.mark.parametrize("column", ["Client Since", "account_opened", "Mitglied seit"])
def test_how_long_somebody_has_been_known_moves_no_score(column):
    past, *_ = market(lambda month, age: age / 1500 - 0.6, span=2000, column=column, rows=4000)
    trained = fit(past)
    assert trained.figures.date_column is None
    assert trained.figures.base_rate == pytest.approx(past.won.mean())
    stated = fit(past, date_column=column, maturity_days=0)
    assert stated.figures.base_rate < past.won.mean() - 0.05


def test_a_date_that_wins_do_not_follow_is_no_arrival():
    past, *_ = market(lambda month, age: age / 1500 - 0.6, span=2000, column="d1", rows=4000)
    recently = days_ago(np.random.default_rng(1).uniform(0, 5, 4000))
    trained = fit(past.assign(won_on=np.where(past.won, recently, "")))
    assert trained.figures.base_rate == pytest.approx(past.won.mean())


def test_a_trend_on_a_date_of_unknown_sense_is_asked_about():
    past, *_ = market(lambda month, age: -age / 700, column="d1", rows=4000)
    with pytest.raises(Problem) as asked:
        fit(past)
    assert asked.value.code == "date_meaning_unknown"
    assert fit(past, date_column=False).figures.base_rate == pytest.approx(past.won.mean())


@pytest.mark.parametrize("wander", [0, 0.12])
def test_with_the_rewinds_misses_the_range_holds_the_next_level(wander):
    days, held, shaped = np.arange(19_000.0, 19_800), [], []
    for seed in range(150):
        random = np.random.default_rng(seed)
        truth = np.cumsum(random.normal(0, wander, 41))
        periods = np.arange(800) // 20
        levels = DailyLevels(
            days, truth[periods] + random.normal(0, 0.8, 800), np.full(800, 0.8**-2), periods
        )
        trend, coming = find_trend(levels), days[-1:] + 10
        error = np.hypot(trend.error_of_mean(coming), rewind(levels, trend).missed)
        held.append(abs(trend.at(coming)[0] - truth[-1]) < 1.96 * error)
        shaped.append(trend.moves or trend.has_season)
    assert np.mean(held) >= 0.88
    assert wander or np.mean(shaped) <= 0.03
