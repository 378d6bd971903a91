import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from app.demo.shop import Shop
from app.engine.decisions.campaigns.planning import plan_for_buyers
from app.engine.decisions.campaigns.terms import CampaignTerms, RetentionTerms
from app.engine.decisions.valuation_terms import ValuationTerms
from app.engine.tables.filters import Condition
from app.errors import Problem
from tests.support.orders import as_log, fit_log, in_a_market, log_of, valued
from tests.support.training import by_term, notes, table_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

DAYS, LAST_DAY = 546, date(2025, 6, 29)


@pytest.fixture(scope="module")
def sold():
    """The last year is the future."""
    return Shop().purchases(4000, DAYS + 364, DAYS - 7, seed=0)


@pytest.fixture(scope="module")
def past(sold):
    return pd.DataFrame(as_log(sold.filter(pl.col("day") < DAYS)))


@pytest.fixture(scope="module")
def table(past):
    return table_of(past)


@pytest.fixture(scope="module")
def trained(table):
    return fit_log(table, variant="mbg")


@pytest.mark.parametrize(
    ("variant", "parameters", "customer"),
    [
        ("bg", [0.24259, 4.4136, 0.79292, 2.4259], [1.2260, 0.7266]),
        ("mbg", [0.52484, 6.1831, 0.89136, 1.6140], [1.2628, 0.7061]),
    ],
)
def test_cdnow_gives_the_published_values(shared_data, variant, parameters, customer):
    table, as_of = table_of(shared_data / "cdnow-orders.csv"), date(1997, 9, 30)
    trained = fit_log(table, as_of=as_of, variant=variant)
    expected = [*parameters, 6.2496, 3.7442, 15.444]
    assert list(by_term(trained).values()) == pytest.approx(expected, rel=2e-4)
    _, rows = valued(trained.model, table, horizon=39, as_of=as_of)
    first = rows.select("leadlift_expected_purchases", "leadlift_alive", "leadlift_expected_spend")
    assert first.row(0) == pytest.approx([*customer, 24.654], rel=2e-4)


@pytest.mark.parametrize(
    ("file", "as_of", "weeks", "error_of_lifetimes"),
    [
        ("cdnow-orders.csv", date(1997, 9, 30), 39, 1.607),
        ("online-retail-invoices.csv", date(2011, 6, 9), 26, 2.503),
    ],
)
def test_real_customers_later_orders(shared_data, file, as_of, weeks, error_of_lifetimes):
    table, orders = table_of(shared_data / file), pd.read_csv(shared_data / file, dtype=str)
    orders = orders.assign(day=orders.date.str[:10], amount=orders.amount.astype(float))
    later = orders[orders.day > str(as_of)]
    for variant in ("mbg", "bg"):
        model = fit_log(table, as_of=as_of, variant=variant).model
        figures, rows = valued(model, table, horizon=weeks, as_of=as_of)
        ids = rows["customer"].to_list()
        bought = later[later.amount > 0].groupby("customer").day.nunique().reindex(ids).fillna(0)
        error = np.sqrt(np.mean((rows["leadlift_expected_purchases"].to_numpy() - bought) ** 2))
        came = later.amount[later.customer.isin(ids)].sum()
        low, high = len(ids) * figures.mean_clv_low, len(ids) * figures.mean_clv_high
        print(f"{file} {variant}: RMSE {error:.3f}, {figures.total_clv:,.0f} ", end="")
        print(f"({low:,.0f} to {high:,.0f}) against {came:,.0f}")
        assert error <= 1.01 * error_of_lifetimes and low < came < high


def test_a_simulated_shop_gets_its_parameters_and_its_next_year(sold, table, trained):
    for each in trained.figures.coefficients:
        assert abs(each.estimate - getattr(Shop, each.term)) < 3 * each.std_error
    figures, rows = valued(trained.model, table)
    came = sold.filter(pl.col("day") >= DAYS)["amount"].sum() / figures.customers
    gone = sold.filter(pl.col("day") < DAYS)["last"].sum()
    assert figures.mean_clv == pytest.approx(came, rel=0.06)
    assert 0.75 * came < figures.mean_clv_low < came < figures.mean_clv_high < 1.3 * came
    assert figures.expected_alive == pytest.approx(rows.height - gone, rel=0.06)


def test_the_range_widens_to_cover_most_seasons_and_trends():
    misses, covered = [], []
    for seed, (swing, trend) in enumerate([(0.4, 0), (0, 0.4), (0, -0.4)] * 3):
        sold = in_a_market(Shop().purchases(2000, DAYS + 182, DAYS - 7, seed), swing, trend, seed)
        table = table_of(as_log(sold.filter(pl.col("day") < DAYS)))
        figures, _ = valued(fit_log(table, variant="mbg").model, table, horizon=26)
        came = sold.filter(pl.col("day") >= DAYS)["amount"].sum() / figures.customers
        misses.append(abs(figures.mean_clv / came - 1))
        covered.append(figures.mean_clv_low < came < figures.mean_clv_high)
    assert np.median(misses) > 0.15 and sum(covered) >= 8


def test_every_period_gives_the_same_money(table, trained):
    found = [
        valued(trained.model, table, period, 2 * count, annual_discount_rate=0.1, margin=0.4)[0]
        for period, count in {"week": 52, "month": 12, "quarter": 4, "year": 1}.items()
    ]
    assert len({(each.total_clv, each.mean_clv_low, each.mean_clv_high) for each in found}) == 1
    plain, _ = valued(trained.model, table, "year", 2)
    assert 0.4 / 1.1 < found[0].total_clv / plain.total_clv < 0.4 / 1.03


def test_payback_is_the_first_horizon_that_covers_the_cost(table, trained):
    cost = valued(trained.model, table, "month", 7)[0].new_customer.value - 0.05
    for horizon, payback in ((24, 7), (6, None)):
        figures, _ = valued(trained.model, table, "month", horizon, acquisition_cost=cost)
        assert figures.acquisition.payback_periods == payback


def test_the_backtest_is_a_model_of_the_earlier_log_judged_on_the_rest(past, table, trained):
    test = trained.figures.backtest
    earlier = fit_log(table, as_of=test.cut_off, variant="mbg").model
    figures, rows = valued(earlier, table, horizon=len(test.over_time), as_of=test.cut_off)
    later = past[(past.date > str(test.cut_off)) & past.customer.astype(str).isin(rows["customer"])]
    assert (test.cut_off, test.end) == (LAST_DAY - timedelta(weeks=39), LAST_DAY)
    assert test.predicted_revenue == pytest.approx(figures.total_clv)
    assert test.actual_revenue == pytest.approx(later.amount.sum())
    assert test.actual_purchases == len(later.drop_duplicates(["customer", "date"]))
    for parts in (test.over_time, test.deciles):
        for name in ("predicted_purchases", "actual_purchases", "predicted_revenue"):
            assert sum(getattr(each, name) for each in parts) == pytest.approx(getattr(test, name))
    assert test.rmse < test.last_period.rmse and "better than assuming" in test.verdict
    assert "season_unknown" in notes(trained)


def test_a_log_as_shops_export_it_gives_the_model_of_the_clean_one(sold, past, trained):
    """Order lines, guests, cancelled orders, later orders, and a German spreadsheet's spelling."""
    future = pd.DataFrame(as_log(sold.filter(pl.col("day") >= DAYS)))
    lines = [past.assign(amount=past.amount - 0.5), past.assign(amount=0.5), future]
    lines += [past[:300].assign(customer=name) for name in ("", "Guest", 0, 0, 0)]
    log = pd.concat([*(each.assign(status="paid") for each in lines), past[:50].assign(status="x")])
    log = log.sample(frac=1, random_state=0)
    log["date"] = pd.to_datetime(log.date).dt.strftime("%d.%m.%Y 23:30")
    log["amount"] = log.amount.map(lambda amount: f"{amount:.2f} €".replace(".", ","))
    table, paid = table_of(log), [{"column": "status", "op": "eq", "value": "paid"}]
    messy = fit_log(table, as_of=LAST_DAY, where=paid, variant="mbg")
    assert by_term(messy) == pytest.approx(by_term(trained), rel=1e-4)
    counts = {each.reason: each.rows for each in messy.figures.rows_left_out}
    assert counts == {"where": 50, "no_customer": 1500, "after_as_of": len(future)}
    figures, _ = valued(messy.model, table, as_of=LAST_DAY)
    assert (figures.skipped[0].reason, figures.skipped[0].rows) == ("filtered", 50)


def test_returns_lower_a_value_and_never_below_zero(trained):
    bought = ["{},2025-01-01,100", "{},2025-03-01,100"]
    lines = [line.format(name) for name in ("007", "some", "all", "more") for line in bought]
    lines += ["some,2025-03-09,-100", "all,2025-03-09,-200", "more,2025-03-09,-900"]
    lines += ["once,2025-03-01,80", "undone,2025-03-01,80", "undone,2025-03-01,-80"]
    lines += ["stranger,2025-03-09,-5", "unpriced,2025-01-01,100", "unpriced,2025-03-01,"]
    figures, rows = valued(trained.model, log_of("\n".join(lines)))
    clv = dict(rows.select("customer", "leadlift_clv").rows())
    assert clv["007"] > clv["some"] > clv["all"] == clv["more"] > 0
    assert clv["once"] > clv["undone"] > 0 and clv["007"] > clv["unpriced"] > clv["all"]
    assert rows["leadlift_past_purchases"].to_list() == [2, 2, 2, 2, 1, 1, 2]
    assert [(each.reason, each.rows) for each in figures.skipped] == [("only_returns", 1)]
    assert {"returns", "amounts_unknown"} <= {note["code"] for note in figures.notes}


def test_with_many_returns_the_total_is_the_net_revenue(sold):
    back = sold.filter(np.random.default_rng(0).random(sold.height) < 0.3)
    net = pl.concat([sold, back.with_columns(pl.col("day") + 5, -pl.col("amount"))])
    table = table_of(as_log(net.filter(pl.col("day") < DAYS)))
    came = net.filter(pl.col("day") >= DAYS)["amount"].sum()
    assert valued(fit_log(table).model, table)[0].total_clv == pytest.approx(came, rel=0.08)


def test_a_log_with_no_amounts_counts_purchases(table, trained):
    bare = fit_log(table, amount_column=None, variant="mbg")
    assert list(by_term(bare).items()) == list(by_term(trained).items())[:4]
    assert bare.figures.backtest.actual_revenue is None and "no_amounts" in notes(bare)
    figures, _ = valued(bare.model, table, order_value=30)
    assert figures.total_clv == pytest.approx(30 * figures.expected_purchases)


@pytest.mark.parametrize(
    ("change", "code", "cause"),
    [
        (lambda log: log[log.date < "2024-02-10"], "log_too_short", "40 days"),
        (lambda log: log.assign(customer=range(len(log))), "too_few_repeat_buyers", "the order"),
        (lambda log: log.assign(customer=""), "no_rows", "names no customer"),
        (lambda log: log.assign(date="soon"), "not_a_date_column", "`date_column`"),
        (lambda log: log.assign(amount=-log.amount), "no_amounts", "`amount_column`"),
        (lambda log: log.assign(amount=log.amount[:9]), "too_few_amounts", "Leave out"),
        (lambda log: log.assign(currency=log.index % 2).replace({"currency": {0: "EUR", 1: "USD"}}),
         "mixed_currencies", "`where`"),
        (lambda log: log.assign(date=["2025-12-24", *log.date[1:]]), "as_of_unknown", "2025-06-29"),
    ],
)  # fmt: skip
def test_a_log_that_will_not_do_is_told_what_it_lacks(past, change, code, cause):
    with pytest.raises(Problem) as refusal:
        fit_log(table_of(change(past)))
    assert refusal.value.code == code and cause in refusal.value.detail


def test_the_end_of_an_export_is_not_taken_for_silence(past, table, trained):
    until = [Condition(column="date", op="le", value="2024-12-31")]
    assert valued(trained.model, table, where=until)[0].as_of == date(2024, 12, 31)
    one = [Condition(column="customer", op="eq", value=1)]
    assert valued(trained.model, table, where=one)[0].as_of == LAST_DAY
    by_year = table_of(past.assign(year=past.date.str[:4]))
    with pytest.raises(Problem, match="Up to which day"):
        fit_log(by_year, where=[{"column": "year", "op": "eq", "value": 2024}])
    with pytest.raises(Problem, match="nobody has bought since"):
        fit_log(table, as_of=date(2026, 6, 1))


@pytest.mark.parametrize("variants", [["bg", "mbg"], ["auto"]])
@pytest.mark.parametrize("seed", range(12))
def test_any_shop_gives_finite_values_or_a_refusal(seed, variants):
    rng = np.random.default_rng(seed)
    sizes = {name: rng.choice([0.05, 0.9, 30, 1e5]) for name in ("r", "a", "b", "p", "q")}
    sizes["q"] = max(sizes["q"], 0.5)
    shop = Shop(
        **sizes, alpha=sizes["r"] / rng.choice([0.2, 5]), gamma=50 * sizes["q"] / sizes["p"]
    )
    sold = shop.purchases(80, days := rng.choice([70, 400]), days * rng.choice([0.01, 1]), seed)
    if seed % 4 == 0:
        sold = sold.with_columns(amount=9.99)
    table = table_of(as_log(sold))
    try:
        trained = fit_log(table, variant=rng.choice(variants), guest_ids=[])
    except Problem as problem:
        assert problem.code in ("too_few_repeat_buyers", "too_few_amounts", "log_too_short")
        return
    figures, rows = valued(trained.model, table, "year", 2, annual_discount_rate=0.1)
    for part in (trained.figures, trained.model, figures):
        json.dumps(part.model_dump(), allow_nan=False, default=str)
    assert (rows["leadlift_clv"].to_numpy() >= 0).all()
    assert rows["leadlift_alive"].is_between(0, 1).all()
    assert 0 <= figures.mean_clv_low <= figures.mean_clv <= figures.mean_clv_high
    for each in (*figures.periods, figures.new_customer):
        assert 0 <= each.value_low <= each.value <= each.value_high


def offer(model, table, **terms):
    valuation = ValuationTerms(None, "month", horizon=12, margin=0.5)
    asked = RetentionTerms(save_rate=0.3, offer_cost=4, contact_cost=1, valuation=valuation)
    result = plan_for_buyers(CampaignTerms(retention=asked, **terms), model, table, lambda _: None)
    return result.figures, pl.concat(result.rows)


@pytest.mark.parametrize("variant", ["mbg", "auto"])
def test_a_win_back_earns_its_promise_if_the_saved_buy_like_their_living_peers(
    sold, table, variant
):
    model = fit_log(table, variant=variant).model
    figures, rows = offer(model, table)
    listed = sold.filter((pl.col("customer") + 1).cast(str).is_in(rows["customer"].implode()))
    truth = listed.group_by("customer").agg(
        gone=pl.col("last").filter(pl.col("day") < DAYS).any(),
        later=pl.col("amount").filter(pl.col("day") >= DAYS).sum(),
        soon=pl.col("day").is_between(DAYS, DAYS + 90).any(),
        basket=pl.col("amount").mean(),
    )
    _, values = valued(model, table)
    chances = values.select(pl.col("customer").cast(int) - 1, alive="leadlift_alive")
    truth = truth.join(chances, on="customer")
    # Each one who is alive stands for (1 − alive) / alive with the same history who have gone.
    gone, soon = pl.col("gone"), pl.col("soon")
    gain = ~gone * (pl.col("later") * (1 / pl.col("alive") - 1) + ~soon * pl.col("basket"))
    truth = truth.with_columns(earned=0.3 * 0.5 * gain - 4 * (soon + 0.3 * ~soon) - 1)
    earned, silent = truth["earned"].sum(), (~truth["soon"]).sum()
    # Too few of the nearly hopeless are alive to stand for the others.
    hopeful = truth.filter(pl.col("alive") > 0.1)
    promised = rows.filter((pl.col("customer").cast(int) - 1).is_in(hopeful["customer"].implode()))
    assert figures.targeted == rows.height > 500
    assert figures.expected_profit_low < earned < figures.expected_profit_high
    assert promised["leadlift_expected_profit"].sum() == pytest.approx(
        hopeful["earned"].sum(), rel=0.12
    )
    assert figures.retention.expected_leavers == pytest.approx(silent, rel=0.03)
    assert rows["leadlift_purchase_probability"].sum() == pytest.approx(
        truth["soon"].sum(), rel=0.15
    )


def test_the_long_silent_are_won_back_even_where_nobody_seems_to_leave():
    sold = Shop(r=0.6, alpha=6, a=1e-3, b=50).purchases(1500, 365, 150, seed=1)
    table = table_of(as_log(sold))
    trained = fit_log(table)
    _, values = valued(trained.model, table)
    silent = values.filter(pl.col("leadlift_last_purchase") < "2024-06-30")
    _, rows = offer(trained.model, table)
    assert "no_dropout" in notes(trained) and silent["leadlift_alive"].mean() > 0.9
    assert silent["customer"].is_in(rows["customer"].implode()).mean() > 0.9
    busy = values.filter(pl.col("leadlift_past_purchases") > 25)["customer"]
    assert len(busy) > 10 and busy.is_in(rows["customer"].implode()).mean() < 0.2


def test_an_opt_out_on_any_order_holds_and_a_filter_changes_no_history(past, table, trained):
    _, everybody = offer(trained.model, table)
    best, second = everybody.sort("leadlift_rank")["customer"].cast(int)[:2]
    first_order = (past.customer == best) & ~past.customer.duplicated()
    log = table_of(past.assign(unsubscribed=np.where(first_order, "yes", "no")))
    figures, rows = offer(trained.model, log, where=[Condition(column="amount", op="gt", value=0)])
    assert [(each.reason, each.rows) for each in figures.skipped] == [("opted_out", 1)]
    assert rows.filter(leadlift_rank=1)["customer"].item() == str(second)
    nobody, _ = offer(trained.model, log, where=[Condition(column="amount", op="lt", value=0)])
    assert (nobody.targeted, nobody.expected_profit_high) == (0, 0)
