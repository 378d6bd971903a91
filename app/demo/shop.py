"""Synthetic shops, whose customers behave as MBG/NBD and Gamma-Gamma say."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from app.engine.stats.purchase_process import DAYS_A_WEEK

OPENING = np.datetime64("2024-01-01")


@dataclass(frozen=True)
class Shop:
    """The true parameters, with time in weeks."""

    r: float = 0.9
    alpha: float = 9.0
    a: float = 0.8
    b: float = 4.0
    p: float = 6.0
    q: float = 4.0
    gamma: float = 30.0
    variant: str = "mbg"

    def purchases(self, customers: int, days: int, joining_days: int, seed: int) -> pl.DataFrame:
        """`day` counts from the opening. `last` marks the purchase after which one drops out."""
        rng = np.random.default_rng(seed)
        joined = rng.uniform(0, joining_days, customers)
        daily_rates = rng.gamma(self.r, 1 / self.alpha, customers) / DAYS_A_WEEK
        dropout = np.maximum(rng.beta(self.a, self.b, customers), 1e-12)
        lifetime_purchases = rng.geometric(dropout) + (self.variant == "bg")
        # Purchases come at a steady rate until the end; those after dropping out are then cut.
        counts = 1 + rng.poisson(daily_rates * (days - joined))
        customer, firsts = np.arange(customers).repeat(counts), np.cumsum(counts) - counts
        times = rng.uniform(joined[customer], days)
        times[firsts] = joined
        times = times[np.lexsort((times, customer))]
        ordinal = np.arange(len(times)) - firsts[customer] + 1
        scales = 1 / rng.gamma(self.q, 1 / self.gamma, customers)
        return pl.DataFrame(
            {
                "customer": customer,
                "day": times.astype(int),
                "amount": rng.gamma(self.p, scales[customer]).round(2),
                "last": ordinal == lifetime_purchases[customer],
            }
        ).filter(ordinal <= lifetime_purchases[customer])


def with_a_peak(sold: pl.DataFrame, strength: float) -> pl.DataFrame:
    """With time that runs so many times as fast in November and December."""
    days = np.arange(sold["day"].to_numpy().max() + 366)
    speeds = np.where((OPENING + days).astype("datetime64[M]").astype(int) % 12 >= 10, strength, 1)
    passed = np.cumsum(speeds / speeds[:365].mean())
    within_the_day = np.random.default_rng(0).random(sold.height)
    return sold.with_columns(day=np.searchsorted(passed, sold["day"].to_numpy() + within_the_day))


def orders() -> pl.DataFrame:
    """Two years of the firm's add-ons: three channels, a busy year-end, returns and guests."""
    channels = {"search": Shop(), "referral": Shop(alpha=6, b=7), "voucher": Shop(b=1.2, gamma=22)}
    sold = pl.concat(
        shop.purchases(customers=500, days=731, joining_days=700, seed=6 + n).with_columns(
            customer=len(channels) * pl.col("customer") + n, channel=pl.lit(name)
        )
        for n, (name, shop) in enumerate(channels.items())
    )
    sold = with_a_peak(sold, 1.8)
    rng = np.random.default_rng(7)
    returns = sold.filter(rng.random(sold.height) < 0.03).with_columns(
        day=pl.col("day") + 9, amount=-pl.col("amount")
    )
    log = pl.concat([sold, returns]).filter(pl.col("day") < 731).sort("day", maintain_order=True)
    is_guest = pl.Series(rng.random(log.height) < 0.02)
    return pl.DataFrame(
        {
            "order_id": [f"O{number:05}" for number in range(1, log.height + 1)],
            "customer_id": pl.Series([f"B{n + 1:04}" for n in log["customer"]]).set(is_guest, None),
            "date": (OPENING + log["day"].to_numpy()).astype(str),
            "amount": log["amount"],
            "channel": log["channel"],
        }
    )
