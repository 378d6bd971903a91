"""The log of the synthetic firm's website, in which visitors who look closely go on to buy."""

import numpy as np
import polars as pl
from scipy.special import expit

_OPENING, _DAYS, _VISITORS = np.datetime64("2025-01-01", "s"), 365, 1500
# Each type's events for an average visitor, and what it adds to the log-odds by their logarithm.
_TYPES = {"page_view": (3.0, 0.4), "email_open": (1.0, 0.2), "pricing_visit": (0.4, 1.4)}
# Visitors look around for so many days, and buy within the other figure after that.
_LOOKING_DAYS, _BUYING_DAYS = 14, 45


def activity() -> pl.DataFrame:
    """Buyers keep visiting after their purchase, so counts of all time would give them away."""
    rng = np.random.default_rng(8)
    visitors, arrived = np.arange(_VISITORS), rng.uniform(0, _DAYS, _VISITORS)
    interest, log_odds = rng.lognormal(-0.3, 0.8, _VISITORS), np.full(_VISITORS, -2.6)

    def events(kind: str, who: np.ndarray, days: np.ndarray) -> pl.DataFrame:
        return pl.DataFrame({"visitor": who, "day": days, "type": kind})

    log = [events("page_view", visitors, arrived)]
    for kind, (usual, effect) in _TYPES.items():
        counts = rng.poisson(usual * interest)
        who = visitors.repeat(counts)
        log.append(events(kind, who, arrived[who] + rng.uniform(0, _LOOKING_DAYS, len(who))))
        log_odds += effect * np.log1p(counts)
    buyers = visitors[rng.random(_VISITORS) < expit(log_odds)]
    bought = arrived[buyers] + _LOOKING_DAYS + rng.uniform(0, _BUYING_DAYS, len(buyers))
    later = bought.repeat(4) + rng.exponential(20, 4 * len(buyers))
    log += [events("purchase", buyers, bought), events("page_view", buyers.repeat(4), later)]
    seen = pl.concat(log).filter(pl.col("day") < _DAYS).sort("day")
    return pl.DataFrame(
        {
            "visitor_id": [f"V{number + 1:04}" for number in seen["visitor"]],
            "at": (_OPENING + (seen["day"].to_numpy() * 86_400).astype(int)).astype(str),
            "type": seen["type"],
        }
    )
