"""The share of wins that would come without a contact, from the control groups so far."""

from collections.abc import Sequence

import numpy as np

from app.engine.decisions.campaigns.figures import MeasuredAnyway
from app.engine.decisions.campaigns.results_figures import ResultFigures
from app.engine.stats.arrays import Floats

# With a larger standard error, the range would be wider than all that a share can be.
_LARGEST_ERROR = 0.3


def pooled_anyway_share(results: Sequence[ResultFigures]) -> MeasuredAnyway | None:
    """Mantel and Haenszel's ratio of the control groups' win rates to the contacted leads'.

    Each campaign is a stratum, since their lists and their shares of control differ.
    """
    counts = [
        (each.leads, each.conversions, each.control_leads, each.control_conversions)
        for each in results
        if each.mature
        and each.control_leads
        and not any(note["code"] == "unequal_follow_up" for note in each.notes)
    ]
    leads, wins, controls, control_wins = np.array(counts, float).reshape(-1, 4).T
    if not wins.any():
        return None
    weights = leads * controls / (leads + controls)
    scale = weights @ (wins / leads)
    # Whether there is enough to go by must not depend on which group did better.
    overall = (wins + control_wins + 1) / (leads + controls + 2)
    if np.sqrt(weights @ (overall * (1 - overall))) > _LARGEST_ERROR * (weights @ overall):
        return None
    share = weights @ (control_wins / controls) / scale
    treated, untreated = (wins + 1) / (leads + 2), (control_wins + 1) / (controls + 2)
    # Those of each campaign's `untreated - share * treated`.
    variances = untreated * (1 - untreated) / controls + share**2 * treated * (1 - treated) / leads
    between = _variance_between(untreated / treated, variances / treated**2)
    parts = weights * wins / leads / scale
    return MeasuredAnyway(
        share=min(share, 1.0),
        error=np.sqrt(weights**2 @ variances / scale**2 + between * (1 + parts @ parts)),
        win_rate=scale / weights.sum(),
        campaigns=len(counts),
        control_leads=int(controls.sum()),
    )


def error_for_a_list(measured: MeasuredAnyway, mean_chance: float) -> float:
    """On likelier leads than were measured, a contact may keep its odds ratio and not its share."""
    share, then = measured.share, measured.win_rate
    odds_ratio = share * (1 - then) / max(1 - share * then, 1e-12)
    by_odds = odds_ratio / max(1 - mean_chance * (1 - odds_ratio), 1e-12)
    return float(np.hypot(measured.error, by_odds - share))


def _variance_between(shares: Floats, variances: Floats) -> float:
    """DerSimonian and Laird's: the next campaign may differ as much as the past ones did."""
    if len(shares) < 2:
        return 0.0
    weights = 1 / variances
    excess = weights @ (shares - np.average(shares, weights=weights)) ** 2 - (len(shares) - 1)
    return max(float(excess / (weights.sum() - weights @ weights / weights.sum())), 0.0)
