"""What a contact adds, by the campaigns so far that had a control group."""

from collections.abc import Sequence

import numpy as np

from app.engine.decisions.campaigns.figures import MeasuredAnyway
from app.engine.decisions.campaigns.results_figures import ResultFigures
from app.engine.stats.arrays import Floats
from app.engine.stats.measures import Z95

# With a larger standard error, the range would be wider than all that a share can be.
_LARGEST_ERROR = 0.3
# Results count as mature with up to 5% of their wins still to come.
_ERROR_FROM_LATE_WINS = 0.025
# Where more outcomes are unknown, the known ones need not win as often as the whole list.
_FEWEST_KNOWN = 0.9


def pooled_anyway_share(results: Sequence[ResultFigures]) -> MeasuredAnyway | None:
    """Mantel and Haenszel's ratio of the control groups' win rates to the contacted leads'.

    Each campaign is a stratum, since their lists and their shares of control differ.
    """
    counts = [
        (each.leads, each.conversions, each.control_leads, each.control_conversions)
        for each in results
        if _is_sound(each)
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


def with_level(
    measured: MeasuredAnyway, results: Sequence[tuple[ResultFigures, float]]
) -> MeasuredAnyway:
    """The share is one of contacted leads' wins, and a model need not have learnt from such leads.

    The `results` are of one version, each with the level that its own promise went by.
    """
    counts = [
        (each.leads, each.conversions, each.promised_conversions / level)
        for each, level in results
        if _is_sound(each) and _is_complete(each) and each.promised_conversions
    ]
    leads, wins, promised = np.array(counts, float).reshape(-1, 3).T
    if not wins.any():
        return measured
    level, parts = wins.sum() / promised.sum(), promised / promised.sum()
    rates = (np.maximum(wins, promised) + 1) / (leads + 2)
    variances = rates * (1 - np.minimum(rates, 0.5)) * leads / promised**2
    luck = parts**2 @ variances + _ERROR_FROM_LATE_WINS**2
    between = _variance_between(wins / promised, variances) * (1 + parts @ parts)
    if abs(level - 1) <= Z95 * np.sqrt(luck):
        level, luck = 1.0, 0.0  # The model's own range has the error of its level.
    return measured.model_copy(
        update={"level": float(level), "level_error": float(np.sqrt(luck + between))}
    )


def _is_sound(results: ResultFigures) -> bool:
    is_fair = all(note["code"] != "unequal_follow_up" for note in results.notes)
    return results.mature and results.control_leads > 0 and is_fair


def _is_complete(results: ResultFigures) -> bool:
    ids = results.ids
    chosen = ids.matched + ids.missing + ids.undecided + ids.conflicting
    return results.leads + results.control_leads >= _FEWEST_KNOWN * chosen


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
