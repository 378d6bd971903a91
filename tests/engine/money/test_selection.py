import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.special import expit

from app.engine.money.forecast import HeldOutCalibration
from app.engine.money.selection import (
    OwnerLimit,
    affordable_contacts,
    allocate,
    select,
    total_spend,
)
from app.engine.stats.held_out import HeldOut


def test_a_budget_buys_as_many_contacts_as_fit_and_is_never_exceeded():
    rng = np.random.default_rng(0)
    for cents, contacts, spare in rng.integers([2, 0, 0], [999, 9999, 2], (2000, 3)).tolist():
        budget = (cents * contacts + spare) / 100
        assert affordable_contacts(budget, cents / 100) == contacts
        assert total_spend(np.zeros(contacts, int), [cents / 100]) <= budget
    assert affordable_contacts(0, 0) is None


def test_a_selection_is_the_best_leads_and_a_sample_of_the_rest_within_the_limit():
    for seed in range(500):
        rng = np.random.default_rng(seed)
        profits = rng.normal(rng.uniform(-3, 3), 1, rng.integers(0, 200)).round(1)
        limit, share = rng.choice([None, 0, 1, 30, 150]), rng.choice([0, 0.1, 0.5, 0.99])
        chosen = select(profits, limit=limit, explore_fraction=share)
        contacted, best = chosen.contacted, profits[chosen.ranked[: chosen.best]]
        room = len(profits) if limit is None else limit
        assert min(room, (profits > 0).sum()) <= len(set(contacted)) == len(contacted) <= room
        assert (best > 0).all()
        assert list(best) == sorted(profits, reverse=True)[: chosen.best]
        assert list(profits[contacted]) == sorted(profits[contacted], reverse=True)
        if len(contacted) < len(profits):
            assert abs(len(chosen.explored) - share * len(contacted)) <= 1


def test_equals_at_a_limit_are_drawn_by_lot_and_the_same_each_time():
    first, second = (select(np.ones(1000), limit=200, explore_fraction=0) for _ in range(2))
    assert list(first.contacted) == list(second.contacted)
    assert 400 < first.contacted.mean() < 600


@pytest.mark.parametrize("overconfidence", [1, 2])
def test_the_range_of_a_forecast_holds_what_happens(overconfidence):
    def leads(rng, rows):
        signal = rng.normal(0, 1, rows)
        won = rng.random(rows) < expit(-2 + signal)
        return won.astype(float), expit(-2 + overconfidence * signal)

    covered = refuted = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        record = HeldOutCalibration(HeldOut.unweighted(*leads(rng, 1000)))
        won, scores = leads(rng, 5000)
        taken = scores > 0.125
        forecast = record.forecast(scores[taken], np.ones(taken.sum()))
        covered += forecast.low <= won[taken].sum() <= forecast.high
        refuted += forecast.is_refuted
    assert 180 <= covered < 200
    assert refuted <= 15 if overconfidence == 1 else refuted >= 190


def test_arms_of_unequal_cost_are_shared_out_as_a_linear_programme_would():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        costs, leads = rng.choice([0, 1, 2.5, 7], 3, replace=False).tolist(), 60
        # Every other list has only three kinds of lead.
        incomes = rng.normal(5, 4, (3, leads))[:, np.arange(leads) % (3 if seed % 2 else leads)]
        budget, capacity = int(rng.integers(0, 200)), rng.choice([None, 25])
        allocation = allocate(incomes, costs, budget, capacity)
        chosen = select(allocation.priorities, limit=allocation.limit, explore_fraction=0).contacted
        arms, profits = allocation.arms[chosen], incomes - np.array(costs)[:, None]
        assert total_spend(arms, costs) <= budget and len(chosen) <= (capacity or leads)
        limits = [np.repeat(costs, leads), np.ones(3 * leads), *np.tile(np.eye(leads), 3)]
        best = linprog(-profits.ravel(), limits, [budget, capacity or leads, *[1] * leads])
        assert profits[arms, chosen].sum() >= -best.fun - profits.max()


def test_each_owner_gets_their_best_leads_and_never_more_than_their_places():
    for seed in range(300):
        rng = np.random.default_rng(seed)
        leads, places = rng.integers(0, 200), int(rng.choice([0, 1, 8, 500]))
        owners = rng.choice(5, leads, p=[0.6, 0.2, 0.1, 0.1, 0])
        profits = rng.normal(0.5 * owners, 1).round(1)
        limit, share = rng.choice([None, 12]), rng.choice([0, 0.25])
        chosen = select(
            profits, limit=limit, explore_fraction=share, by_owner=OwnerLimit(places, owners)
        ).contacted
        assert len(set(chosen)) == len(chosen) <= (limit or leads)
        assert np.bincount(owners[chosen], minlength=1).max() <= places
        if not share:
            own_best = [sorted(profits[owners == each])[::-1][:places] for each in range(5)]
            best = np.sort(np.concatenate(own_best))[::-1][:limit]
            assert profits[chosen].sum() == pytest.approx(best[best > 0].sum())


def test_owners_with_few_places_still_explore_their_share():
    rng = np.random.default_rng(0)
    limit = OwnerLimit(3, rng.integers(0, 400, 20_000))
    chosen = select(rng.normal(size=20_000), limit=None, explore_fraction=0.1, by_owner=limit)
    assert len(chosen.explored) == pytest.approx(120, rel=0.25)


def test_arms_are_shared_out_among_owners_as_a_linear_programme_would():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        costs, leads, budget = [1, 2.5, 7], 60, int(rng.integers(0, 150))
        owners = rng.integers(0, 4, leads)
        incomes = rng.normal([[4], [6], [11]], 4, (3, leads))
        incomes = incomes[:, np.arange(leads) % (3 if seed % 2 else leads)]
        by_owner = OwnerLimit(6, owners)
        allocation = allocate(incomes, costs, budget, None, by_owner)
        chosen = select(
            allocation.priorities, limit=allocation.limit, explore_fraction=0, by_owner=by_owner
        ).contacted
        arms, profits = allocation.arms[chosen], incomes - np.array(costs)[:, None]
        assert total_spend(arms, costs) <= budget and by_owner.load(chosen).max() <= 6
        limits = [np.repeat(costs, leads), *np.tile([*np.eye(4)[owners].T, *np.eye(leads)], 3)]
        best = linprog(-profits.ravel(), limits, [budget, *[6] * 4, *[1] * leads])
        assert profits[arms, chosen].sum() >= -best.fun - profits.max()


def test_a_tie_for_the_last_place_never_breaks_the_budget():
    costs = [10, 40]
    for seed in range(60):
        rng = np.random.default_rng(seed)
        incomes, budget = rng.normal([[20], [60]], 30, (2, 200)), int(rng.integers(600, 1800))
        allocation = allocate(incomes, costs, budget, 50)
        chosen = select(allocation.priorities, limit=allocation.limit, explore_fraction=0).contacted
        assert total_spend(allocation.arms[chosen], costs) <= budget
