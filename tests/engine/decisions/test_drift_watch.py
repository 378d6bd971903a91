"""A healthy year raises no alarm, and a real shift raises one, once."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from app.engine.decisions.drift import drift
from app.engine.decisions.drift_watch import DriftWatch
from tests.support.training import as_version, draw, fit, table_of

START, TRAINED_ON, SHIFT_ON = date(2024, 1, 1), 364, 490
WEEKS = range(TRAINED_ON, TRAINED_ON + 365, 7)


class Market:
    """Visits add up for two months, the mix wobbles by the month, and dead leads stay open."""

    def __init__(self, seed, leads_a_day=10):
        random = np.random.default_rng(seed)
        self.arrived = np.repeat(np.arange(730), random.poisson(leads_a_day, 730))
        rows = len(self.arrived)
        referred = 0.3 * np.exp(random.normal(0, 0.1, 25))[self.arrived // 30]
        others = random.choice(["web", "fair"], rows)
        self.source = np.where(random.random(rows) < referred, "referral", others)
        self.size, self.visits = random.lognormal(3, 1, rows).round(1), random.poisson(8, rows)
        self.visit_days = random.uniform(0, 60, (rows, 30))
        score = 1.6 * (self.source == "referral") + 0.7 * np.log(self.size) + 0.25 * self.visits
        self.wins = draw(random, score - 6)
        self.takes = np.where(self.wins, random.gamma(2, 10, rows), random.gamma(2, 30, rows))
        self.takes[(self.wins == 0) & (random.random(rows) < 0.4)] = np.inf

    def export(self, day):
        ages = day - self.arrived
        made = (self.visit_days < ages[:, None]) & (np.arange(30) < self.visits[:, None])
        return pd.DataFrame(
            {
                "created": np.datetime64(START) + self.arrived,
                "source": self.source,
                "size": self.size,
                "visits": made.sum(axis=1),
                "stage": np.where(self.takes > ages, "open", np.where(self.wins, "won", "lost")),
            }
        )[ages > 0]


def trained_on(market):
    outcome = {"positive": ["won"], "negative": ["lost"]}
    return fit(market.export(TRAINED_ON), "stage", features=["source", "size", "visits"], **outcome)


def weekly(trained, market, change=lambda leads, day: leads, days=WEEKS):
    """Each run's drifted drivers."""
    watch = DriftWatch()
    for day in days:
        leads = change(market.export(day), day)
        watch = DriftWatch.model_validate_json(watch.model_dump_json())
        watch.read_export(
            trained.model,
            trained.figures.drivers,
            table_of(leads),
            among=np.ones(len(leads), bool),
            is_open=(leads.stage == "open").to_numpy(),
            day=START + timedelta(day),
        )
        yield watch.drifted


@pytest.fixture(scope="module")
def market():
    return Market(0)


@pytest.fixture(scope="module")
def trained(market):
    return trained_on(market)


VIEWS = {
    "whole": lambda leads, day: leads,
    "open": lambda leads, day: leads[leads.stage == "open"],
    "undated": lambda leads, day: leads.drop(columns="created"),
}
SHIFTS = {
    "renamed": ("source", lambda leads: leads.source.replace("referral", "partner")),
    "blank": ("size", lambda leads: leads["size"] * np.nan),
    "mix": ("size", lambda leads: leads["size"] / 2.5),
    "count_blank": ("visits", lambda leads: leads.visits * np.nan),
    "count_fell": ("visits", lambda leads: leads.visits // 4),
}


def shifted(shift, until=np.inf):
    column, values = SHIFTS[shift]

    def change(leads, day):
        since = leads.created >= np.datetime64(START) + SHIFT_ON
        return leads.assign(**{column: leads[column].mask(since & (day < until), values(leads))})

    return change


def test_open_leads_differ_from_past_ones_by_nature(trained, market):
    leads = VIEWS["open"](market.export(TRAINED_ON), TRAINED_ON)
    assert any(each.status != "stable" for each in drift(trained.model, table_of(leads)))


@pytest.mark.parametrize("view", VIEWS)
def test_a_healthy_year_raises_no_alarm(trained, market, view):
    assert not any(weekly(trained, market, VIEWS[view], WEEKS[::3]))


@pytest.mark.parametrize("shift", SHIFTS)
def test_a_real_shift_is_named_until_it_is_mended(trained, market, shift):
    days = [TRAINED_ON, *range(SHIFT_ON, SHIFT_ON + 98, 14)]
    found = list(weekly(trained, market, shifted(shift, until=days[-1]), days))
    assert found[:2] == [[], []] and found[-1] == []
    assert found[-3:-1] == [[SHIFTS[shift][0]]] * 2


def test_a_few_new_leads_a_run_add_up_to_a_reading(trained, market):
    watch, leads, found = DriftWatch(), market.export(SHIFT_ON + 35), []
    leads = shifted("renamed")(leads, 0).assign(visits=0).tail(700)
    for start in range(0, 700, 20):
        new = table_of(leads[start : start + 20])
        watch.read_arrivals(trained.model, trained.figures.drivers, new)
        found.append(watch.drifted)
    assert not any(found[:15]) and found[-5:] == [["source"]] * 5


def test_customers_who_stayed_are_held_against_themselves_and_not_against_the_leavers():
    random, size = np.random.default_rng(0), 4000
    plan = random.choice(["monthly", "yearly"], size)
    left = random.random(size) < np.where(plan == "monthly", 0.75, 0.15)
    past = table_of({"plan": plan, "churned": left * 1})
    version, watch = as_version(fit(past, "churned"), past), DriftWatch()

    def drifted(week, plans):
        everybody, day = np.ones(len(plans), bool), date(2025, 1, 1) + timedelta(7 * week)
        table, drivers = table_of({"plan": plans}), version.figures.drivers
        watch.read_export(
            version.model, drivers, table, among=everybody, is_open=everybody, day=day
        )
        return watch.drifted

    assert not any(drifted(week, plan[~left]) for week in range(8))
    assert [drifted(week, plan[left]) for week in range(8, 13)][-1] == ["plan"]
