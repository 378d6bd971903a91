import numpy as np
import pandas as pd
import pytest

from app.engine.decisions.campaigns.eligibility import odds_left
from app.engine.decisions.forecasts.chances import chances_today
from app.engine.scorecard.table_scores import score_table
from app.engine.stats.survival import chance_while_open
from tests.support.markets import (
    ECONOMICS,
    campaign,
    days_ago,
    plain_market,
    slow_market,
)
from tests.support.model_years import ModelYear, as_table
from tests.support.training import (
    draw,
    fit,
    table_of,
)


def skipped(figures):
    counted = {}
    for cause in figures.skipped:
        counted[cause.reason] = counted.get(cause.reason, 0) + cause.rows
    return counted


@pytest.fixture(scope="module")
def market():
    past, new, _ = plain_market(0, rows=1000)
    return past, new, table_of(past), fit(past)


def test_leads_that_the_model_learnt_from_are_left_out(market):
    old, new, past, trained = market
    for export in (pd.concat([old, new.assign(won=0)]), pd.concat([old.drop(columns="won"), new])):
        figures, rows = campaign(trained, export, past)
        assert skipped(figures) == {
            "already_won": old.won.sum(),
            "learnt_as_lost": (1 - old.won).sum(),
        }
        assert rows["ref"].str.starts_with("N").all()
    assert campaign(trained, export, past, include_closed=True)[0].leads == len(export)


def test_a_no_is_final_on_a_list_that_has_played_out_or_beside_an_open_state(market):
    old, new, past, trained = market
    later = plain_market(1, rows=1000)[0].assign(ref=new.ref)
    assert campaign(trained, later, past)[0].leads == 0
    staged = pd.concat(
        [old.assign(won=np.where(old.won, "Won", "Dropped")), new.assign(won="Open")]
    )
    by_stage = fit(staged, positive=["Won"], negative=["Dropped"])
    leads = new.assign(won=np.where(new.index < 50, "Dropped", "Open"))
    assert skipped(campaign(by_stage, leads, table_of(staged))[0]) == {"already_lost": 50}


def test_the_sales_cycle_gives_young_non_winners_a_real_chance():
    old, _, _ = slow_market(0)
    past = table_of(old)
    figures, rows = campaign(fit(past), old, past)
    young = (old.won == 0) & (old.day_a > days_ago(np.array(215.0)))
    assert figures.leads == pytest.approx(young.sum(), rel=0.15)
    assert figures.targeted > 100 and set(rows["won"]) == {"0"}


def test_a_list_is_chosen_on_the_probabilities_that_it_promises():
    random = np.random.default_rng(0)
    past, new = (
        pd.DataFrame(random.normal(size=(rows, 60))).add_prefix("x") for rows in (500, 3000)
    )
    past["won"] = draw(random, past.x0 - 1.5)
    figures, rows = campaign(fit(past), new)
    assert "forecast_corrected" in {note["code"] for note in figures.notes}
    assert rows["leadlift_probability"].min() > ECONOMICS.break_even_probability
    assert figures.expected_profit == pytest.approx(rows["leadlift_expected_profit"].sum())


def test_an_open_lead_has_the_chance_that_a_sync_gives_it():
    year = ModelYear(0, leads_a_day=6, cycle_days=60)
    leads, model = as_table(year.frame(20, since=-40).filter(status="Open")), year.version.model
    assert model.study.pipeline
    chances = chances_today(model, leads, score_table(model, leads), year.date(20)).values
    odds = odds_left(model, leads, scores := score_table(model, leads, reasons=False))
    assert chance_while_open(scores.values, odds) == pytest.approx(chances)
