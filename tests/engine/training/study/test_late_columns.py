import numpy as np
import pandas as pd
import pytest

from app.api.reports.svg import draw as draw_chart
from app.engine.explaining.reconciliations import reconciliation_chart
from app.engine.families.registry import ModelOptions, train
from app.engine.training.training import TrainingContext
from app.errors import Problem
from tests.support.markets import (
    CHANNELS,
    assert_promise_kept,
    campaign,
    plain_market,
)
from tests.support.training import (
    draw,
    fit,
    left_out,
    table_of,
)


def with_new_leads(past, new, **request):
    options = ModelOptions(target="won", fit="plain", **request)
    return train(table_of(past), options, TrainingContext(new_leads=table_of(new)))


def with_touches(seed=0):
    past, new, chances = plain_market(seed)
    random = np.random.default_rng(seed)
    past["touches"] = random.poisson(np.where(past.won, 7, 3))
    return past, new.assign(touches=random.poisson(0.5, len(new))), chances


def with_gate():
    past, new, chances = plain_market(0)
    licensed, new_licensed = np.random.default_rng(1).random((2, len(past))) < 0.5
    past = past.assign(licensed=licensed, won=past.won * licensed)
    return past, new.assign(licensed=new_licensed), chances * new_licensed


def test_new_leads_catch_a_leak_that_only_shifts_the_odds():
    past, new, chances = with_touches()
    assert "touches" in fit(past).figures.features
    trained = with_new_leads(past, new)
    assert left_out(trained) == {"ref": "identifier", "touches": "leakage"}
    assert_promise_kept(trained, new, chances)
    assert "touches" in with_new_leads(past, new, keep=["touches"]).figures.features


def test_open_leads_in_the_file_are_witnesses_too():
    for make, column, held in ((with_touches, "touches", True), (with_gate, "licensed", False)):
        past, new, _ = make()
        assert (column in left_out(fit(pd.concat([past, new.head(500)])))) == held


def test_new_leads_clear_a_gate_and_nothing_else_does():
    past, new, chances = with_gate()
    assert left_out(fit(past))["licensed"] == "leakage"
    assert left_out(with_new_leads(past, new.assign(licensed=False)))["licensed"] == "leakage"
    assert_promise_kept(with_new_leads(past, new), new, chances)


def test_leads_that_are_decided_or_carry_the_leak_clear_nothing():
    past = plain_market(0)[0]
    past["invoice"] = np.where(past.won, "sent", "none")
    with pytest.raises(Problem, match="`new_dataset_id`"):
        with_new_leads(past, past)
    assert left_out(with_new_leads(past, past.drop(columns="won")))["invoice"] == "leakage"


def test_a_column_that_new_leads_lack_is_held_back():
    past, new, _ = plain_market(0, rows=600)
    assert left_out(with_new_leads(past, new.drop(columns="pages")))["pages"] == "leakage"


def test_a_source_that_never_wins_is_a_fact_unless_it_is_a_verdict_or_comes_later():
    past, new, chances = plain_market(0, channels={**CHANNELS, "rented": -9})
    assert_promise_kept(fit(past), new, chances)
    assert "channel" in left_out(fit(past.replace("rented", "Disqualified")))
    assert "status" in left_out(fit(past.rename(columns={"channel": "status"})))
    assert "channel" in left_out(with_new_leads(past, new[new.channel != "rented"]))


def test_another_models_score_of_the_outcome_is_held_back():
    past = plain_market(0)[0]
    rating = (50 + 20 * past.won + np.random.default_rng(0).normal(0, 15, len(past))).round()
    for name, held in (("Win Score", True), ("Probability", True), ("credit_score", False)):
        assert (name in left_out(fit(past.assign(**{name: rating})))) == held


@pytest.mark.parametrize("leak", ["touches", "quiet_days", "grade"])
def test_a_campaign_stops_where_a_main_driver_is_still_at_its_start(leak):
    (past, new, _), random = with_touches(), np.random.default_rng(1)
    if leak != "touches":
        past, new = past.drop(columns="touches"), new.drop(columns="touches")
    if leak == "quiet_days":
        past[leak] = random.exponential(np.where(past.won, 15, 90)).round()
        new[leak] = random.integers(0, 4, len(new))
    if leak == "grade":
        past[leak] = np.where(random.random(len(past)) < 0.2 + 0.5 * past.won, "hot", "cold")
        new[leak] = "Unrated"
    trained = fit(past)
    with pytest.raises(Problem, match=f"'{leak}'.*`keep`"):
        campaign(trained, new)
    assert campaign(trained, new, keep=[leak])[0].leads == len(new)


@pytest.mark.parametrize(
    "narrower",
    ["channel == 'fair'", "interest > 0.5", "interest < -0.3", "pages <= 3", "pages > 6"],
)
def test_a_list_that_is_merely_narrower_goes_through(narrower):
    past, new, _ = plain_market(0)
    past["won"] = draw(np.random.default_rng(1), 0.6 * past.interest + 0.4 * past.pages - 3)
    assert campaign(fit(past), new.query(narrower))[0].leads == len(new.query(narrower))
    assert left_out(with_new_leads(past, new.query(narrower))) == {"ref": "identifier"}


def changed_by_the_outcome(how):
    """A column that says nothing on arrival, and is changed for some once they are decided."""
    (past, new, chances), random = plain_market(0), np.random.default_rng(1)

    def on_arrival():
        if how == "raised":
            return random.lognormal(2, 0.5, len(past)).round(1)
        return random.choice(["a", "b", ""] if how == "filled" else ["a", "b", "c"], len(past))

    before, touched = on_arrival(), random.random(len(past)) < 0.7
    if how == "raised":
        after = np.where(past.won, 1.7 * before, before)
    elif how == "filled":
        after = np.where(touched & (past.won == 1) & (before == ""), "a", before)
    elif how == "marked up and down":
        marked = np.where(past.won, "a", "c")
        after = np.where(random.random(len(past)) < 0.4, marked, before)
    else:
        after = np.where(touched & (past.won == 0), "c", before)
    return past.assign(extra=after), new.assign(extra=on_arrival()), chances


@pytest.mark.parametrize("how", ["raised", "filled", "overwritten", "marked up and down"])
def test_a_column_that_is_spread_as_among_one_outcome_changed_later(how):
    past, new, chances = changed_by_the_outcome(how)
    with pytest.raises(Problem) as asked:
        campaign(fit(past), new)
    assert (asked.value.code, asked.value.extensions["column"]) == ("column_shifted", "extra")
    trained = with_new_leads(past, new)
    assert left_out(trained) == {"ref": "identifier", "extra": "leakage"}
    assert [each.agrees for each in trained.figures.reconciliations] == [False]
    assert_promise_kept(trained, new, chances)


@pytest.mark.parametrize("seed", range(4))
def test_a_list_of_losers_is_worse_in_every_column_and_shows_no_leak(seed):
    past, new, chances = plain_market(seed)
    losers = new[np.random.default_rng(seed + 9).random(len(new)) > chances]
    assert left_out(with_new_leads(past, losers)) == {"ref": "identifier"}
    assert campaign(fit(past), losers)[0].leads == len(losers)


@pytest.mark.parametrize("seed", range(3))
def test_a_list_with_more_of_the_middling_sources_shows_no_leak(seed):
    past, new, _ = plain_market(seed)
    middling = new[new.channel.isin(["search", "fair"]) | (new.index % 2 == 0)]
    assert left_out(with_new_leads(past, middling)) == {"ref": "identifier"}


@pytest.mark.parametrize("seed", range(6))
def test_a_file_that_lacks_losses_does_not_make_a_fair_list_look_like_losers(seed):
    past, new, chances = plain_market(seed)
    kept = past[(past.won == 1) | (past.index % 2 == 0)]
    assert campaign(fit(kept, population_rate=chances.mean()), new)[0].leads == len(new)


def test_a_columns_name_stays_out_of_the_drawing():
    past, new, _ = plain_market(0, rows=600)
    odd = {name: f"$ {name}_^_ $" for name in ("channel", "interest", "pages")}
    trained = with_new_leads(past.rename(columns=odd), new.rename(columns=odd))
    chart = reconciliation_chart(trained.figures.reconciliations[0])
    assert "$" in chart.caption and "$" not in draw_chart(chart)
