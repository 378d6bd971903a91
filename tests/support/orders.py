"""Order logs with a known truth, and models and valuations of them in the test's own process."""

import io

import numpy as np
import polars as pl

from app.demo.shop import OPENING
from app.engine.decisions.buyer_valuation import value_buyers
from app.engine.decisions.valuation_terms import ValuationTerms
from app.engine.families.registry import ModelOptions, train
from tests.support.training import table_of

COLUMNS = {"id_column": "customer", "date_column": "date", "amount_column": "amount"}


def as_log(purchases):
    """A simulated shop's purchases as the columns of its export."""
    return {
        "customer": purchases["customer"].to_numpy() + 1,
        "date": (OPENING + purchases["day"].to_numpy()).astype(str),
        "amount": purchases["amount"].to_numpy(),
    }


def fit_log(table, **options):
    return train(table, ModelOptions(kind="purchases", **COLUMNS | options))


def valued(model, table, period="week", horizon=52, **terms):
    """The figures and the rows."""
    asked = ValuationTerms(None, period, horizon=horizon, **terms)
    result = value_buyers(asked, model, table, lambda _: None)
    return result.figures, pl.concat(result.rows)


def log_of(text):
    """From the rows of a CSV of customer, date and amount."""
    rows = pl.read_csv(io.StringIO(f"customer,date,amount\n{text}"), infer_schema=False)
    return table_of(rows.to_dict(as_series=False))


def live(rng, rate, drop, leaves, days, regularity=1):
    """Wait by wait: the customer and the day since their first, of each purchase within `days`.

    Each has their own mean `rate` a day, chance to `drop` out after a purchase, and day on which
    they drift away.
    """
    who, now = np.arange(len(rate)), np.zeros(len(rate))
    found, ends = [], np.minimum(leaves, days) + now
    while len(who):
        found.append((who, now))
        later = now + rng.gamma(regularity, 1 / (regularity * rate[who]))
        stays = (rng.random(len(who)) >= drop[who]) & (later < ends[who])
        who, now = who[stays], later[stays]
    return map(np.concatenate, zip(*found, strict=True))


def in_a_market(sold, swing, trend, seed):
    """With repeat purchases that follow a season and a yearly trend, by thinning them."""
    rng, years = np.random.default_rng([seed, 1]), sold["day"].to_numpy() / 364
    demand = (1 + swing * np.sin(2 * np.pi * (years + rng.random()))) * np.exp(trend * years)
    made = pl.Series(rng.random(len(years)) < demand / demand.max())
    return sold.filter(pl.col("customer").is_first_distinct() | made)
