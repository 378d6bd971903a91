"""Models of an order log, on a synthetic shop whose customers behave as MBG/NBD says."""

import time
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

from app.demo.shop import OPENING, Shop, with_a_peak
from app.engine.decisions.buyer_valuation import value_buyers
from app.engine.decisions.valuation_figures import ValuationFigures
from app.engine.decisions.valuation_terms import ValuationTerms
from app.engine.families.purchases.choice import Contest
from app.engine.families.purchases.layout import LogColumns, find_layout
from app.engine.families.purchases.order_log import OrderLog, read_log
from app.engine.families.purchases.textbook_fit import fit_buying
from app.engine.families.registry import ModelOptions, train
from app.engine.money.purchases import Buyers
from app.engine.stats.arrays import Floats
from app.engine.tables.reading import read_file
from app.engine.tables.table import Table
from benchmarks.harness import OURS, Work, race, report
from tests.support.orders import in_a_market

CUSTOMERS = 1_000_000
SHOPS = 40
_DAYS = 730
_OPTIONS = ModelOptions(
    kind="purchases", id_column="customer", date_column="date", amount_column="amount"
)
# The weeks of the log and of the horizon, the swing of the season, and the trend a year.
_MARKETS = [
    (26, 26, 0.0, 0.0),
    (104, 52, 0.0, 0.0),
    (104, 260, 0.0, 0.0),
    (26, 13, 0.3, 0.0),
    (52, 26, 0.3, 0.0),
    (104, 13, 0.3, 0.0),
    (104, 52, 0.0, 0.25),
    (104, 52, 0.0, -0.25),
]


def fit(folder: Path, customers: int = CUSTOMERS) -> None:
    """MBG/NBD and Gamma-Gamma with standard errors, 1M customers"""
    log = _read(Shop().purchases(customers, _DAYS, _DAYS, seed=0), folder)
    buyers = log.summary(log.as_of).buyers
    contestants = {OURS: partial(_ours, buyers), "lifetimes": partial(_lifetimes, buyers)}
    results = race(contestants, rounds=3, warm_up=False)
    ours = results[OURS].value
    report(results, lambda value: f"differs by {np.abs(value / ours - 1).max():.0e} at most")


def choose_and_fit(folder: Path, customers: int = CUSTOMERS) -> None:
    """The default model of 1M customers, with its choice, against one fit by lifetimes"""
    sold = Shop().purchases(customers, _DAYS, _DAYS, seed=0)
    lives = np.random.default_rng(1).exponential(_DAYS, customers)[sold["customer"]]
    fading = sold.filter(pl.col("day") - pl.col("day").first().over("customer") <= pl.Series(lives))
    for name, each in (("A plain shop", sold), ("A season, and drift", with_a_peak(fading, 2))):
        log = _read(each.filter(pl.col("day") < _DAYS), folder)
        buyers = log.summary(log.as_of).buyers
        contestants = {
            OURS: partial(_chosen, replace(log, orders=None), buyers),  # type: ignore[arg-type]
            "lifetimes": partial(_lifetimes, buyers),
        }
        print(name)
        results = race(contestants, rounds=3, warm_up=False)
        report(
            results, lambda value: f"kept {value or 'nothing'}" if isinstance(value, str) else ""
        )


def train_and_value(folder: Path, customers: int = CUSTOMERS) -> None:
    """From a stored log of 1M customers to a model with its backtest, then to a valuation"""
    table = _as_table(Shop().purchases(customers, _DAYS, _DAYS, seed=0), folder)
    started = time.perf_counter()
    model = train(table, _OPTIONS).model
    trained = time.perf_counter()
    terms = ValuationTerms(None, "month", horizon=36, annual_discount_rate=0.1)
    value_buyers(terms, model, table, lambda _: None)
    valued = time.perf_counter()
    print(
        f"{table.rows:,} orders: model {trained - started:.1f} s, values {valued - trained:.1f} s"
    )


def ranges(folder: Path, shops: int = SHOPS) -> None:
    """A valuation's total and range against the revenue that came, 2,000 customers a shop"""
    for variant, (weeks, horizon, swing, trend) in product(("mbg", "auto"), _MARKETS):
        options = _OPTIONS.model_copy(update={"variant": variant})
        ratios, covered, reaches = [], [], []
        for seed in range(shops):
            sold = Shop().purchases(2000, 7 * (weeks + horizon), 6 * weeks, seed)
            sold = in_a_market(sold, swing, trend, seed)
            table = _as_table(sold.filter(pl.col("day") < 7 * weeks), folder)
            terms = ValuationTerms(None, "week", horizon=horizon)
            found = value_buyers(terms, train(table, options).model, table, lambda _: None).figures
            assert isinstance(found, ValuationFigures)
            came = sold.filter(pl.col("day") >= 7 * weeks)["amount"].sum() / found.customers
            ratios.append(found.mean_clv / came)
            covered.append(found.mean_clv_low <= came <= found.mean_clv_high)
            reaches.append(found.mean_clv_high / found.mean_clv)
        print(
            f"{variant:4} log {weeks:3} weeks, horizon {horizon:3}, season {swing:4.0%}, "
            f"trend {trend:+4.0%}: forecast / actual {np.mean(ratios):.2f}, "
            f"covered {sum(covered)} of {shops}, high end {np.median(reaches):.2f}x",
            flush=True,
        )


def _as_table(sold: pl.DataFrame, folder: Path) -> Table:
    path, dates = folder / "orders.csv", pl.Series(OPENING + sold["day"].to_numpy())
    sold.select(pl.col("customer") + 1, "amount", date=dates).write_csv(path)
    with path.open("rb") as file:
        table = read_file(file, workspace=folder)
    return table.slice(0, table.rows)


def _read(sold: pl.DataFrame, folder: Path) -> OrderLog:
    table, columns = _as_table(sold, folder), LogColumns("customer", "date", "amount")
    return read_log(table, columns, find_layout(table, columns, _OPTIONS), None, None)


def _chosen(log: OrderLog, buyers: Buyers) -> Work:
    def work() -> str:
        chosen = Contest(replace(log), []).best_for(buyers)  # A copy has nothing cached.
        chosen.fit.coefficients()
        return ", ".join(sorted(chosen.form))

    return work


def _ours(buyers: Buyers) -> Work:
    def work() -> Floats:
        by_equation = fit_buying(buyers, "mbg", has_amounts=True).coefficients()
        return np.array([each.estimate for rows in by_equation.values() for each in rows])

    return work


def _lifetimes(buyers: Buyers) -> Work:
    from lifetimes import GammaGammaFitter, ModifiedBetaGeoFitter

    (repeats, last, age), means = buyers.histories, buyers.spending.means

    def work() -> Floats:
        purchases = ModifiedBetaGeoFitter().fit(repeats, last / 7, age / 7)
        spend = GammaGammaFitter().fit(repeats[means > 0], means[means > 0])
        return np.array([*purchases.params_[["r", "alpha", "a", "b"]], *spend.params_])

    return work
