"""The leads and customers of a synthetic firm that sells software, the same on every run.

A lead's `won` is what happens if sales calls it, as it did with every past lead.
"""

from collections.abc import Collection
from datetime import date, timedelta

import numpy as np
import polars as pl
from scipy.special import expit

from app.engine.stats.arrays import Floats, Mask

# Each level has its share of the rows and its effect on the log-odds.
SOURCES = {
    "web": (0.38, 0.0),
    "referral": (0.12, 1.1),
    "event": (0.15, 0.4),
    "partner": (0.10, 0.7),
    "outbound": (0.25, -0.7),
}
INDUSTRIES = {
    "software": (0.30, 0.4),
    "retail": (0.20, -0.4),
    "manufacturing": (0.20, -0.1),
    "finance": (0.15, 0.2),
    "health": (0.15, 0.0),
}
PLANS = {"basic": (0.50, 0.0), "team": (0.35, -0.5), "enterprise": (0.15, -1.1)}
USUAL_SEATS = {"basic": 3, "team": 12, "enterprise": 45}
PRICE_PER_SEAT = {"basic": 19, "team": 29, "enterprise": 39}
MONTHS_IN_BUSINESS = 60
# The share of the wins that would come without a call.
ANYWAY_SHARE = 0.2
_HALF_A_YEAR = 181


def prospects() -> pl.DataFrame:
    """Two years of leads whose outcome is known."""
    return _leads(seed=1, rows=4000, prefix="P", first_day="2024-01-01", days=731)


def leads() -> pl.DataFrame:
    """The next half year's leads, not yet contacted."""
    return _new_leads().drop("won", "first_order")


def closed_leads() -> pl.DataFrame:
    """Those leads with their outcomes if all are called, to judge a model on."""
    return _new_leads()


def outcomes(called: Collection[str] | None = None) -> pl.DataFrame:
    """What becomes of those leads if only these ids are called, or else all."""
    new = _new_leads().select("lead_id", "won")
    if called is None:
        return new
    needs_no_call = pl.Series(np.random.default_rng(11).random(new.height) < ANYWAY_SHARE)
    can_win = pl.col("lead_id").is_in(called) | needs_no_call
    return new.with_columns(won=pl.when(can_win).then("won").otherwise(pl.lit("no")))


def recent_leads(today: date) -> pl.DataFrame:
    """Those that sales has called in the last half year, for a track record that stays fresh."""
    first_day = str(today - timedelta(days=_HALF_A_YEAR))
    return _leads(seed=10, rows=3000, prefix="R", first_day=first_day, days=_HALF_A_YEAR)


def randomised_test() -> pl.DataFrame:
    """Leads who got a call, a discount or nothing, by lot.

    A call helps large firms. A discount helps small ones, and puts off those who asked for a demo.
    """
    past = _leads(seed=4, rows=9000, prefix="T", first_day="2025-01-01", days=365)
    rng = np.random.default_rng(5)
    offer = rng.choice(["none", "call", "discount"], past.height)
    size, keen = np.log(past["employees"].to_numpy()) - 4.4, past["requested_demo"] == "yes"
    added = np.select(
        [offer == "call", offer == "discount"],
        [0.4 + 0.45 * size, 0.7 - 0.4 * size - 1.4 * keen.to_numpy()],
    )
    alone = -2.2 + 0.2 * size + 0.1 * past["site_visits"].to_numpy() + 1.2 * keen.to_numpy()
    won = _yes_no(rng.random(past.height) < expit(alone + added))
    known = past.select("lead_id", "source", "employees", "site_visits", "requested_demo")
    return known.with_columns(offer=offer, won=pl.Series(won))


def _new_leads() -> pl.DataFrame:
    return _leads(seed=2, rows=1000, prefix="L", first_day="2026-01-01", days=_HALF_A_YEAR)


def customers(rows: int = 2000, seed: int = 3) -> pl.DataFrame:
    """Everybody who ever signed up, with the months until they left or until today."""
    rng = np.random.default_rng(seed)
    plan, _ = _draw(rng, PLANS, rows)
    seats = np.ceil([USUAL_SEATS[name] for name in plan] * rng.lognormal(0, 0.5, rows))
    tickets = rng.poisson(rng.gamma(2, 1, rows))
    revenue = seats * [PRICE_PER_SEAT[name] for name in plan]
    accounts = pl.DataFrame(
        {
            "customer_id": [f"C{number:05}" for number in range(1, rows + 1)],
            "plan": plan,
            "seats": seats.astype(int),
            "support_tickets": tickets,
        }
    )
    months = np.arange(1, MONTHS_IN_BUSINESS + 1)
    leaves = rng.random((rows, len(months))) < monthly_churn(accounts, months.astype(np.float64))
    month_of_leaving = np.where(leaves.any(axis=1), leaves.argmax(axis=1) + 1, np.inf)
    signed_up_ago = rng.choice(months, rows)
    return accounts.with_columns(
        tenure_months=np.minimum(month_of_leaving, signed_up_ago).astype(int),
        monthly_revenue=revenue,
        monthly_cost=(8 + 0.2 * revenue + 4 * tickets).round(2),
        churned=pl.Series(_yes_no(month_of_leaving <= signed_up_ago)),
    )


def monthly_churn(accounts: pl.DataFrame, month_of_tenure: Floats) -> Floats:
    """The true risk of each account (rows) in given months (columns). It falls, then levels."""
    own = (
        np.array([PLANS[name][1] for name in accounts["plan"]])
        - 0.006 * accounts["seats"].to_numpy()
        + 0.16 * accounts["support_tickets"].to_numpy()
    )
    risk: Floats = expit(-4.3 + own[:, None] + 1.5 * np.exp(-month_of_tenure / 9))
    return risk


def _leads(*, seed: int, rows: int, prefix: str, first_day: str, days: int) -> pl.DataFrame:
    rng = np.random.default_rng(seed)
    source, source_effect = _draw(rng, SOURCES, rows)
    industry, industry_effect = _draw(rng, INDUSTRIES, rows)
    employees = np.ceil(rng.lognormal(4.4, 1.2, rows))
    size = np.log(employees) - 4.4
    interest = rng.gamma(2, 0.5, rows)
    visits = rng.poisson(4 * interest)
    requested_demo = rng.random(rows) < expit(-2.2 + 0.9 * interest)
    spend = 10 * np.round(100 * rng.beta(1.3, 2, rows))
    # Spend helps less and less, and not at all beyond 750.
    response = 0.0048 * spend - 3.2e-6 * spend**2
    behaviour = 0.11 * visits + 1.2 * requested_demo
    log_odds = -4.0 + source_effect + industry_effect + 0.35 * size + behaviour + response
    won = rng.random(rows) < expit(log_odds)
    order = 2400 + 450 * size + 900 * industry_effect + rng.normal(0, 500, rows)
    created = np.datetime64(first_day) + np.sort(rng.integers(0, days, rows))
    return pl.DataFrame(
        {
            "lead_id": [f"{prefix}{number:05}" for number in range(1, rows + 1)],
            "created": created.astype(str),
            "source": source,
            "industry": industry,
            "employees": employees.astype(int),
            "annual_revenue": (employees * rng.lognormal(11.9, 0.5, rows)).round(-3).astype(int),
            "site_visits": visits,
            "requested_demo": _yes_no(requested_demo),
            "acq_spend": spend.astype(int),
            "opted_out": _yes_no(rng.random(rows) < 0.06),
            "won": _yes_no(won),
            "first_order": np.where(won, np.maximum(order, 200).round(2), np.nan),
        },
        nan_to_null=True,
    )


def _draw(
    rng: np.random.Generator, levels: dict[str, tuple[float, float]], rows: int
) -> tuple[list[str], Floats]:
    shares, effects = np.array(list(levels.values())).T
    drawn = rng.choice(len(levels), rows, p=shares)
    return np.array(list(levels))[drawn].tolist(), effects[drawn]


def _yes_no(flags: Mask) -> list[str]:
    return ["yes" if flag else "no" for flag in flags]
