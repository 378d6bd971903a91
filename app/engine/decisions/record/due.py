"""Which leads of the ledger are a fair test, and how many of their wins are due by now.

No rule here may treat a lead by how it ended after its score: that would bias the record.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from app.engine.decisions.record.ledger import NEGLIGIBLE, READ_IN_TIME
from app.engine.decisions.record.promises import Horizon, Promiser
from app.engine.decisions.result import Skipped
from app.engine.training.pipeline.curves import log_odds_of

_CAUSES = {
    "trained_on": "The version that scored them had learnt from them.",
    "closed_before_score": "They had closed before they were first scored.",
    "among_closed": "They were first scored together with leads that had been won already, and "
    "nothing shows how much of their own chance was left.",
    "old_when_scored": "Much of their time had passed when they were first scored.",
    "read_too_late": "Their outcomes have no dates, and were read long after the days that the "
    "score was for.",
}
# With no curve to allow for it, a lead may have used up this share of its wait.
_FRESH = 0.25
# A win may take so many days to be entered in the CRM.
_DAYS_TO_RECORD = 2

# Each adds up over leads. `luck` is a variance. The last three are errors that all leads share.
SUMS = ("leads", "wins", "due", "to_come", "luck", "level", "slope", "timing")


class Due(NamedTuple):
    """`cells` has the `SUMS` for each `scored_on`, `version` and `grade`.

    The leads `in_play` have a part of their time ahead. Without a sales cycle they are in no cell.
    """

    cells: pl.DataFrame
    in_play: int
    skipped: list[Skipped]


def wins_due(
    ledger: pl.DataFrame, horizon: Horizon, promisers: Mapping[int, Promiser], *, final_no: bool
) -> Due:
    """`promisers` has every version in the ledger. `final_no` says that a no is a loss."""
    age = (pl.col("scored_on") - pl.col("arrived_on")).clip(0)
    is_replay = pl.col("export") == "replay"
    # A replay's time runs from the lead's arrival, and is all over if that is unknown.
    began = pl.when(is_replay).then("arrived_on").otherwise("scored_on")
    leads = ledger.with_columns(age=pl.when(~is_replay).then(age), waited=pl.col("read_on") - began)
    leads = leads.with_columns(cause=_cause(horizon))
    counts = dict(leads["cause"].value_counts().iter_rows())
    skipped = [
        Skipped(reason=c, rows=counts[c], message=m) for c, m in _CAUSES.items() if c in counts
    ]
    leads = leads.filter(pl.col("cause").is_null()).with_columns(
        ripe=_is_ripe(horizon, final_no=final_no), wins=_has_won(horizon)
    )
    is_open = pl.col("outcome").is_null() & (not horizon.open_counts)
    is_timed = (pl.col("export") != "closed_only") & pl.col("waited").is_not_null()
    by_curve = is_timed & (horizon.cycle is not None)
    leads = leads.with_columns(by_curve=by_curve, counts=(pl.col("ripe") | by_curve) & ~is_open)
    is_lost = (pl.col("outcome") == 0) & (pl.col("export") != "yeses_only") & final_no
    is_decided = (pl.col("outcome") == 1) | is_lost
    undecided = ~(pl.col("ripe") | is_decided.fill_null(False))
    in_play = leads.filter(~pl.col("counts") | undecided).height
    keys = ["scored_on", "version", "grade"]
    parts = [
        _sums(own, horizon, promisers[number]).group_by(keys).agg(pl.col(SUMS).sum())
        for (number,), own in leads.filter("counts").group_by("version")
    ]
    none = ledger.clear().select(keys).with_columns(pl.lit(0.0).alias(name) for name in SUMS)
    return Due(pl.concat([none, *parts]), in_play, skipped)


def _cause(horizon: Horizon) -> pl.Expr:
    cycle, age, aged = horizon.cycle, pl.col("age"), pl.col("allows_for_age")
    before = pl.col("shown_closed") | (pl.col("closed_on") < pl.col("scored_on")).fill_null(False)
    if horizon.window:
        ended_on = pl.when(outcome=1).then("scored_on").min().over("lead_id")
        before |= (ended_on < pl.col("scored_on")).fill_null(False) & ~pl.col("dated")
    causes = {"trained_on": pl.col("trained_on"), "closed_before_score": before}
    if horizon.window:
        is_late = (pl.col("waited") > READ_IN_TIME * horizon.days).fill_null(False)
        causes["read_too_late"] = is_late & ~pl.col("dated")
    else:
        # Without the winners that had closed, the rest of that day's leads would look worse.
        new = ~pl.col("trained_on")
        gone = (before & new & (pl.col("outcome") == 1)).sum().over("scored_on")
        are_old = gone > NEGLIGIBLE * (pl.col("value") * new).sum().over("scored_on")
        can_allow = aged | (pl.col("dated") & age.is_not_null() & (cycle is not None))
        causes["among_closed"] = are_old & ~can_allow
        if cycle:
            fresh = max(float(np.interp(NEGLIGIBLE, cycle.shares_won, cycle.days)), 1)
            oldest = pl.when(can_allow).then(cycle.nine_in_ten_days).otherwise(fresh)
            causes["old_when_scored"] = age > oldest
        elif horizon.days:
            causes["old_when_scored"] = age > max(_FRESH * horizon.days, 1)
    return pl.coalesce(pl.when(holds).then(pl.lit(cause)) for cause, holds in causes.items())


def _is_ripe(horizon: Horizon, *, final_no: bool) -> pl.Expr:
    export, read_on = pl.col("export"), pl.col("read_on")
    # Such an export shows a lead only once it has closed, so the newest says how long all have had.
    since = pl.when(export == "closed_only").then(read_on.max() - read_on).otherwise(0)
    ripe = (pl.col("waited") + since >= horizon.days).fill_null(True)
    if horizon.window or horizon.cycle or not final_no:
        return ripe
    week = pl.col("scored_on") // 7
    nearly_all_closed = pl.col("outcome").is_null().mean().over(week) <= NEGLIGIBLE
    return ripe | (nearly_all_closed & (export == "whole"))


def _has_won(horizon: Horizon) -> pl.Expr:
    won = (pl.col("outcome") == 1).fill_null(False)
    if horizon.window:
        won &= (pl.col("closed_on") < pl.col("scored_on") + horizon.days).fill_null(True)
    return won.cast(pl.Float64)


def _sums(leads: pl.DataFrame, horizon: Horizon, promiser: Promiser) -> pl.DataFrame:
    """With a cycle F, a lead that is scored at age a and read at age t has had this share of its
    chance: (F(t) − F(a)) / (1 − F(a)).
    """
    chances, study = leads["value"].to_numpy().copy(), promiser.model.study
    shares, timing = np.ones(leads.height), np.zeros(leads.height)
    if cycle := horizon.cycle:
        # Where wins have no dates, the early ones stay in, so the wait counts from arrival.
        is_conditional = (leads["dated"] | leads["allows_for_age"]).to_numpy()
        ages, by_curve = leads["age"].fill_null(0).to_numpy() * 1.0, leads["by_curve"].to_numpy()
        waiting = (ages > 0) & is_conditional & ~leads["allows_for_age"].to_numpy()
        chances[waiting] = promiser.chances_at_age(chances[waiting], ages[waiting], cycle)
        gone = cycle.share_won(ages - 1) * is_conditional
        read_at = ages + leads["waited"].fill_null(0).to_numpy()
        shares, recorded = (
            np.where(by_curve, (cycle.share_won(day) - gone).clip(0) / (1 - gone).clip(1e-9), 1)
            for day in (read_at, read_at - _DAYS_TO_RECORD)
        )
        of_the_curve = np.hypot(
            np.sqrt(shares * (1 - shares) / promiser.wins), shares * cycle.error
        )
        timing = chances * np.hypot(of_the_curve, (shares - recorded) / 2)
    due = chances * shares
    per_log_odds = due * (1 - chances)
    return leads.with_columns(
        leads=1.0,
        due=due,
        to_come=chances - due,
        luck=due * (1 - due) * study.design_effect,
        level=per_log_odds * promiser.level,
        slope=per_log_odds * promiser.slope * (log_odds_of(chances) - promiser.centre),
        timing=timing,
    )


def variance(sums: Mapping[str, Any]) -> Any:
    """Of the wins about those that are due, for numbers or for arrays of them."""
    return sums["luck"] + sums["level"] ** 2 + sums["slope"] ** 2 + sums["timing"] ** 2
