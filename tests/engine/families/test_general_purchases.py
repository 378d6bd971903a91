"""The default model of an order log, on synthetic shops whose future is known."""

from datetime import date
from functools import cache

import numpy as np
import pandas as pd
import pytest

from app.demo.shop import OPENING, Shop
from app.engine.families.purchases import choice
from app.engine.families.purchases.model import PurchasesModel
from app.engine.money.purchases import period_ends
from app.engine.stats.attribute_effects import NotConverged
from app.errors import Problem
from tests.support.orders import as_log, fit_log, in_a_market, live, log_of, valued
from tests.support.training import by_term, notes, table_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

DAYS, YEARS_AHEAD = 912, 3


@cache
def shop(kind):
    """Every order with its day. The log ends after `DAYS`, on 2026-06-30."""
    rng, count = np.random.default_rng(len(kind)), 2500
    joined, channel = rng.uniform(0, DAYS, count), rng.choice(["ads", "friends"], count)
    rate, drop = rng.gamma(2, 0.009, count), rng.beta(2, 9, count)
    basket, leaves = rng.lognormal(3.5, 0.6, count), np.full(count, np.inf)
    match kind:
        case "fading":
            drop, leaves = np.zeros(count), rng.exponential(600, count)
        case "channels":
            drop = np.where(channel == "ads", rng.beta(2, 2, count), drop)
        case "worse cohort":
            drop = np.where(joined > DAYS - 240, rng.beta(6, 3, count), drop)
        case "traders":
            rate[::50], drop[::50], basket[::50] = 0.06, 0.015, 900
        case "old shop":
            joined, drop = rng.uniform(-2 * DAYS, DAYS, count), drop / 3
    regularity = 4 if kind == "regular" else 1
    who, since = live(rng, rate, drop, leaves, 3 * DAYS + 364 * YEARS_AHEAD, regularity)
    day = joined[who] + since
    if kind == "summer":
        days = np.arange(6000)
        months = (OPENING + days).astype("datetime64[M]").astype(int) % 12
        day = np.interp(day, np.cumsum(np.where(np.isin(months, (5, 6, 7)), 2, 2 / 3)), days + 1)
    amounts = (basket[who] * rng.gamma(8, 1 / 8, len(who))).round(2)
    orders = pd.DataFrame(
        {"customer": who + 1, "day": np.floor(day).astype(int), "amount": amounts}
    )
    orders = orders.assign(channel=channel[who], since=since).query("day >= 0")
    return orders.assign(date=(OPENING + orders.day.to_numpy()).astype(str))


@cache
def log(kind):
    return table_of(shop(kind).query("day < @DAYS")[["customer", "date", "amount", "channel"]])


@cache
def trained(kind):
    return fit_log(log(kind))


def to_come(kind, weeks):
    orders = shop(kind)
    known = orders.customer.isin(orders.customer[orders.day < DAYS])
    return orders[known & orders.day.between(DAYS, DAYS + 7 * weeks - 1)]


def kept(kind):
    return {each.addition for each in trained(kind).figures.habits.candidates if each.kept}


@pytest.mark.parametrize(
    ("kind", "weeks", "additions", "textbook_misses"),
    [
        ("plain", 52, set(), False),
        ("summer", 13, {"season"}, True),
        ("fading", 156, {"drifting_away"}, True),
        ("regular", 52, {"regular_timing"}, False),
        ("worse cohort", 52, set(), True),
        ("traders", 104, set(), False),
    ],
)
def test_it_keeps_what_the_shop_has_and_forecasts_what_comes(
    kind, weeks, additions, textbook_misses
):
    figures, _ = valued(trained(kind).model, log(kind), horizon=weeks)
    came = to_come(kind, weeks).amount.sum() / figures.customers
    # Loyal traders who buy often look like leaving with time, which the forecast must bear.
    assert kept(kind) - ({"drifting_away"} if kind == "traders" else set()) == additions
    assert figures.mean_clv == pytest.approx(came, rel=0.12)
    assert 0.55 * came < figures.mean_clv_low < came < figures.mean_clv_high < 1.7 * came
    if textbook_misses:
        textbook, _ = valued(fit_log(log(kind), variant="mbg").model, log(kind), horizon=weeks)
        assert textbook.mean_clv != pytest.approx(came, rel=0.15)


def test_the_periods_follow_the_season_and_say_where_the_tests_end():
    figures, _ = valued(trained("summer").model, log("summer"), "quarter", 8)
    later = to_come("summer", 52)
    came = later.groupby((later.day - DAYS) // 91).amount.sum()
    for period, amount in zip(figures.periods, came, strict=False):
        assert period.value_low < amount < period.value_high
        assert period.value == pytest.approx(amount, rel=0.2)
    assert sum(each.value for each in figures.periods) == pytest.approx(figures.total_clv)
    assert [each.extrapolated for each in figures.periods] == [False] * 4 + [True] * 4
    assert figures.periods[1].start == date(2026, 10, 1)
    assert "extrapolated" in {each["code"] for each in figures.notes}
    index = trained("summer").figures.habits.seasonal_index
    assert index == pytest.approx([2 / 3] * 5 + [2] * 3 + [2 / 3] * 4, rel=0.2)


def with_busy_days(days, speeds):
    """The model, a year's valuation and each quarter's revenue, of the plain shop on a clock."""
    orders, calendar = shop("plain"), np.arange(4000)
    day = np.interp(orders.day, np.cumsum(speeds(calendar)), calendar + 1).astype(int)
    orders = orders.assign(day=day, date=(OPENING + day).astype(str))
    past = orders[orders.day < days]
    table = table_of(past[["customer", "date", "amount"]])
    made = fit_log(table)
    later = orders[orders.customer.isin(past.customer) & orders.day.between(days, days + 363)]
    came = later.groupby((later.day - days) // 91).amount.sum()
    return made, valued(made.model, table, "quarter", 4)[0], came


def test_a_promotion_at_the_end_of_the_log_is_not_forecast_but_may_last():
    made, figures, came = with_busy_days(600, lambda day: np.where(abs(day - 585) < 15, 3, 1))
    assert "ends_in_a_burst" in notes(made) and "ends_in_a_burst" not in notes(trained("plain"))
    # The log's average pace is a tenth above that without the promotion.
    assert figures.total_clv == pytest.approx(1.1 * came.sum(), rel=0.15)
    _, figures, came = with_busy_days(600, lambda day: np.where(day > 555, 2, 1))
    assert figures.mean_clv_low < came.sum() / figures.customers < figures.mean_clv_high


def test_the_range_allows_for_a_busy_month_that_came_once_not_coming_again():
    """Every February is busy, and so was the September of 2024 alone."""
    made, figures, came = with_busy_days(
        540, lambda day: np.where((abs(day % 365 - 45) < 15) | (abs(day - 259) < 15), 4, 1)
    )
    assert made.figures.habits.seasonal_index[8] > 1.8 and "season_seen_once" in notes(made)
    for period, amount in zip(figures.periods, came, strict=True):
        assert period.value_low < amount < period.value_high
    assert "season_seen_once" not in notes(trained("summer"))


def test_the_range_holds_a_season_that_a_log_of_one_year_cannot_show():
    held = 0
    for seed in range(10):
        sold = in_a_market(Shop().purchases(2000, 7 * 78, 312, seed), 0.3, 0, seed)
        past, later = sold.filter(sold["day"] < 364), sold.filter(sold["day"] >= 364)
        table = table_of(as_log(past))
        figures, _ = valued(fit_log(table).model, table, horizon=26)
        came = later["amount"].sum() / figures.customers
        held += figures.mean_clv_low < came < figures.mean_clv_high
    assert held >= 9


def test_the_backtest_is_the_whole_job_done_on_the_earlier_log():
    test = trained("summer").figures.backtest
    rigged = shop("summer").query(
        "day < @DAYS and (date <= @cut_off or day % 7 < 3 or day > 900)",
        local_dict={"DAYS": DAYS, "cut_off": str(test.cut_off)},
    )
    known = rigged.customer.isin(rigged.customer[rigged.date <= str(test.cut_off)])
    again = fit_log(table_of(rigged[known | (rigged.day > 900)][["customer", "date", "amount"]]))
    assert again.figures.backtest.predicted_revenue == pytest.approx(test.predicted_revenue)
    assert again.figures.backtest.actual_revenue < 0.6 * test.actual_revenue


def test_a_stored_model_gives_the_same_values():
    made = fit_log(log("summer"), features=["channel"])
    stored = PurchasesModel.model_validate_json(
        made.model.model_dump_json()[:-1] + ', "estimates": {}}'
    )
    stored = stored.model_copy(update={"estimates": by_term(made)})
    assert valued(stored, log("summer"))[0] == valued(made.model, log("summer"))[0]


def test_a_larger_first_order_is_worth_more():
    amounts = [5, 20, 21, 90, 5000]
    _, rows = valued(
        trained("plain").model, log_of("\n".join(f"c{n},2026-06-30,{n}" for n in amounts))
    )
    values = rows["leadlift_clv"].to_numpy()
    assert (np.diff(values) > 0).all() and values[-1] > 50 * values[0]


def first_year(orders):
    """Of a customer, with their first order."""
    return orders.amount[orders.since < 364].sum() / orders.customer.nunique()


@pytest.mark.parametrize("features", [None, ["channel"]])
def test_a_new_customer_is_worth_what_those_of_their_channel_bring(features):
    made = fit_log(log("channels"), features=features)
    figures, rows = valued(made.model, log("channels"), group_by="channel", acquisition_cost=100)
    for group in figures.groups:
        new, truth = (
            group.new_customer,
            first_year(shop("channels").query("channel == @group.group")),
        )
        assert new.value_low < truth < new.value_high and new.value == pytest.approx(
            truth, rel=0.13
        )
    assert sum(each.total_clv for each in figures.groups) == pytest.approx(
        rows["leadlift_clv"].sum()
    )
    assert figures.acquisition.clv_to_cost == pytest.approx(
        first_year(shop("channels")) / 100, rel=0.1
    )
    if features:
        effects = {each.value: each for each in made.figures.habits.attributes}
        assert effects["ads"].dropout / effects["friends"].dropout == pytest.approx(4.5, rel=0.35)
        assert effects["ads"].spend == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("kind", ["worse cohort", "old shop"])
def test_earlier_customers_do_not_stand_for_new_ones(kind):
    orders = shop(kind)
    newest = orders[orders.day - orders.since > (DAYS - 240 if kind == "worse cohort" else 0)]
    new = valued(trained(kind).model, log(kind))[0].new_customer
    assert new.value_low < first_year(newest) < new.value_high
    assert new.value == pytest.approx(first_year(newest), rel=0.2)


def test_features_of_any_kind_are_used_or_noted_and_an_unseen_value_is_average():
    orders = shop("channels").query("day < @DAYS")[["customer", "date", "amount", "channel"]]
    age = (20 + orders.customer % 47).where(orders.customer % 9 > 0)
    table = table_of(orders.assign(age=age, shop="x", channel=orders.channel.replace("ads", "")))
    made = fit_log(table, features=["Channel", "age", "shop", "date"])
    assert made.figures.features[3:] == ["channel", "age"] and "feature_unused" in notes(made)
    ages = [each for each in made.figures.habits.attributes if each.attribute == "age"]
    assert len(ages) == 5 and all(0.85 < each.rate < 1.15 for each in ages)
    new = {"customer": ["a", "b", "c"], "date": "2026-06-30", "amount": 40, "age": 30}
    _, rows = valued(
        made.model, table_of(pd.DataFrame(new | {"channel": ["", "radio", "FRIENDS"]}))
    )
    assert (np.diff(rows["leadlift_clv"].to_numpy()) > 0).all()


def test_a_fit_that_does_not_converge_gives_no_figure(monkeypatch):
    fit_purchases = choice.fit_purchases

    def failing(buyers, structure, *, drifts, near):
        if drifts or everything:
            raise NotConverged
        return fit_purchases(buyers, structure, drifts=drifts, near=near)

    monkeypatch.setattr(choice, "fit_purchases", failing)
    everything = False
    made = fit_log(log("fading"))
    drift = next(e for e in made.figures.habits.candidates if e.addition == "drifting_away")
    assert (drift.kept, drift.gain) == (False, None) and "mu" not in by_term(made)
    everything = True
    with pytest.raises(Problem) as refusal:
        fit_log(log("fading"))
    assert refusal.value.code == "not_converged"


def forecast_by_quarter(path, cut_off, quarters):
    """The miss over the quarters, and the error in a customer's purchases."""
    orders = pd.read_csv(path, dtype={"customer": str})
    table = table_of(orders)
    amounts = "amount" if "amount" in orders else None
    model = fit_log(table, as_of=cut_off, amount_column=amounts).model
    buyers, best = model.customers(table, None, cut_off), model.forecaster.best
    ids = table.text("customer").gather(buyers.last_rows).to_list()
    prospect = best.prospect(buyers.buyers, 13 * quarters)
    (forecast,) = best.by_period(
        buyers.buyers, prospect.alive[None], period_ends(quarters, "quarter")
    )
    orders["day"] = (pd.to_datetime(orders.date.str[:10]) - pd.Timestamp(cut_off)).dt.days
    sales = orders.query("amount >= 0") if amounts else orders
    later = sales[sales.customer.isin(ids) & sales.day.between(1, 91 * quarters)]
    later = later.drop_duplicates(["customer", "day"])
    came, each = (
        np.bincount((later.day - 1) // 91),
        later.groupby("customer").size().reindex(ids, fill_value=0),
    )
    found = (
        np.abs(forecast - came).sum() / came.sum(),
        np.sqrt(np.mean((prospect.purchases - each) ** 2)),
    )
    print(f"{path.name} {cut_off}: miss {found[0]:.1%}, RMSE {found[1]:.3f}")
    return found


def test_real_logs_are_forecast_better_than_by_the_textbook(shared_data):
    """Beside each task is the RMSE of lifetimes' MBG/NBD, which misses by 38% on average."""
    tasks = {
        ("seasonal-orders.csv.gz", date(2013, 12, 31), 4): 0.492,
        ("seasonal-orders.csv.gz", date(2014, 9, 30), 4): 0.482,
        ("seasonal-orders.csv.gz", date(2014, 12, 31), 4): 0.451,
        ("grocery-orders.csv.gz", date(2006, 12, 31), 4): 3.209,
        ("online-retail-invoices.csv", date(2011, 6, 9), 2): 2.492,
    }
    misses, errors = np.transpose(
        [forecast_by_quarter(shared_data / name, *rest) for name, *rest in tasks]
    )
    assert misses.mean() < 0.14 and (errors < list(tasks.values())).all()
    miss, error = forecast_by_quarter(shared_data / "cdnow-orders.csv", date(1997, 9, 30), 3)
    assert miss < 0.163 and error < 1.607


@pytest.mark.parametrize("prices", [[29.0], [19.0, 49.0, 99.0], np.arange(20, 200, 0.37)])
def test_a_shop_whose_customers_always_pay_the_same_gets_a_value_and_a_useful_range(prices):
    orders = shop("plain")
    orders = orders.assign(amount=np.random.default_rng(1).choice(prices, 2501)[orders.customer])
    past = table_of(orders.query("day < @DAYS")[["customer", "date", "amount"]])
    figures, _ = valued(fit_log(past).model, past)
    came = orders.amount[to_come("plain", 52).index].sum() / figures.customers
    assert figures.mean_clv == pytest.approx(came, rel=0.1)
    assert came / 1.5 < figures.mean_clv_low < came < figures.mean_clv_high < came * 1.5
