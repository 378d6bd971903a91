"""The synthetic firm's deals. Those that will be lost linger, and some are never closed."""

from functools import cache

import numpy as np
import polars as pl
from scipy.special import expit

from app.demo.synthetic import SOURCES

_OPENING, _DAYS, _DEALS = np.datetime64("2025-01-01", "s"), 546, 1500
# The days that a deal spends in each stage if it goes on. One that fails takes so many times that.
_STAGES = {"Qualifying": 14, "Demo": 21, "Proposal": 28}
_LINGERING, _NEVER_CLOSED = 2.0, 0.25
_TEAMS = ("North", "South", "East", "West")


def deals() -> pl.DataFrame:
    """As a CRM exports them: with today's stage, and a close date once they are closed."""
    return _history()[0]


def changes() -> pl.DataFrame:
    return _history()[1]


@cache
def _history() -> tuple[pl.DataFrame, pl.DataFrame]:
    rng = np.random.default_rng(9)
    shares, effects = np.array(list(SOURCES.values())).T
    source, size = rng.choice(len(shares), _DEALS, p=shares), rng.normal(size=_DEALS)
    own = pl.DataFrame(
        {
            "deal_id": [f"D{number + 1:04}" for number in range(_DEALS)],
            "team": rng.choice(_TEAMS, _DEALS),
            "source": np.array(list(SOURCES))[source],
            "amount": np.exp(9 + 0.7 * size).round(-2).astype(int),
        }
    )
    day, alive = np.sort(rng.uniform(0, _DAYS, _DEALS)), np.ones(_DEALS, bool)
    moves = [own.select("deal_id", day=day, old_stage=pl.lit(""), new_stage=pl.lit("Qualifying"))]
    for (stage, usual), following in zip(_STAGES.items(), [*_STAGES, "Won"][1:], strict=True):
        goes_on = rng.random(_DEALS) < expit(0.7 + 0.7 * effects[source] - 0.3 * size)
        day = day + rng.gamma(3, usual / 3, _DEALS) * np.where(goes_on, 1, _LINGERING)
        to = pl.Series(np.where(goes_on, following, "Lost"))
        move = own.select("deal_id", day=day, old_stage=pl.lit(stage), new_stage=to)
        moves.append(move.filter(alive & (goes_on | (rng.random(_DEALS) > _NEVER_CLOSED))))
        alive &= goes_on
    seen = pl.concat(moves).filter(pl.col("day") < _DAYS).sort("day")
    moments = (_OPENING + (seen["day"].to_numpy() * 86_400).astype(int)).astype(str)
    log = seen.drop("day").with_columns(changed_at=pl.Series(moments))
    when, now = pl.col("changed_at").str.head(10), pl.col("new_stage").last()
    today = log.group_by("deal_id").agg(
        stage=now,
        created=when.first(),
        closed=pl.when(now.is_in(["Won", "Lost"])).then(when.last()),
    )
    return own.join(today, on="deal_id", maintain_order="left"), log
