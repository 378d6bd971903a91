"""The model's rewinds as a forecast reports them, and what they add to its ranges."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from app.engine.decisions.forecasts.figures import ForecastBacktest, ForecastRewind
from app.engine.explaining.number_formats import counted, money, percent
from app.engine.training.pipeline.findings import Check, Pipeline, Rewind, miss_of

# Rewinds have missed if the newest one did, or if chance would miss as widely this seldom.
_BY_CHANCE = 0.01
# Holidays and the ends of quarters move wins between weeks by at least this share.
_LEAST_UNEVENNESS = 0.1


def revenue_miss(pipeline: Pipeline, column: str | None) -> float:
    of_wins = miss_of([each.wins for each in pipeline.rewinds])
    checks = [each.revenue[column] for each in pipeline.rewinds if column in each.revenue]
    return max(of_wins, miss_of(checks)) if checks else of_wins


def unevenness(pipeline: Pipeline, days: float) -> float:
    """By what share the wins of so many days stray from their part of the total, beyond chance."""
    excess = squares = 0.0
    step = days
    for rewind in pipeline.rewinds:
        expected, actual = np.array(rewind.expected_by_step), np.array(rewind.actual_by_step)
        due = expected * actual.sum() / max(expected.sum(), 1e-300)
        excess += float(np.sum((actual - due) ** 2) - due.sum() * (1 - 1 / len(due)))
        squares, step = squares + float(due @ due), rewind.days / len(due)
    measured = max(excess, 0) / max(squares, 1e-300) * min(step / days, 1)
    return float(np.sqrt(measured + _LEAST_UNEVENNESS**2))


def describe_backtest(pipeline: Pipeline, column: str | None) -> ForecastBacktest:
    rewinds, miss = pipeline.rewinds, miss_of([each.wins for each in pipeline.rewinds])
    if not rewinds:
        verdict = (
            "The past deals have too few early wins for a rewind, so this forecast is untested. "
            f"Its ranges allow for a miss of {percent(miss)}."
        )
        return ForecastBacktest(verdict=verdict, held=None, miss=miss, rewinds=[])
    wins = [each.wins for each in rewinds]
    revenues = [each.revenue[column] for each in rewinds if column in each.revenue]
    held, newest = _held(wins) and _held(revenues), rewinds[0]
    verdict = (
        f"Rewound to {newest.day}, the forecast expected {counted(round(wins[0].expected), 'win')} "
        f"in {counted(newest.days, 'day')}, and {wins[0].actual:,.0f} came. Win rates by stage "
        f"promised {wins[0].by_stage_rates:,.0f}."
    )
    if revenue := newest.revenue.get(column or ""):
        verdict += (
            f" It expected {money(round(revenue.expected))} of revenue, and "
            f"{money(round(revenue.actual))} came."
        )
    if held:
        verdict += " That is within its range."
    else:
        which = "That" if not _describe(newest, column).held else "An earlier rewind"
        verdict += (
            f" {which} missed by more than chance, so the ranges allow for a further error of "
            f"{percent(revenue_miss(pipeline, column))} either way, and twice that at their ends."
        )
    described = [_describe(each, column) for each in rewinds]
    return ForecastBacktest(verdict=verdict, held=held, miss=miss, rewinds=described)


def _held(checks: Sequence[Check]) -> bool:
    if not checks or all(each.held for each in checks):
        return True
    squares = sum(each.standard_miss**2 for each in checks)
    return checks[0].held and bool(special.chdtrc(len(checks), squares) > _BY_CHANCE)


def _describe(rewind: Rewind, column: str | None) -> ForecastRewind:
    checks = {"wins": rewind.wins}
    checks |= {"revenue": rewind.revenue[column]} if column in rewind.revenue else {}
    figures: dict[str, Any] = {}
    for what, check in checks.items():
        figures |= {
            f"expected_{what}": check.expected,
            f"expected_{what}_low": check.range.low,
            f"expected_{what}_high": check.range.high,
            f"actual_{what}": check.actual,
            f"stage_rate_{what}": check.by_stage_rates,
        }
    return ForecastRewind(
        as_of=rewind.day,
        days=rewind.days,
        deals=rewind.deals,
        auc=rewind.auc,
        stage_rate_auc=rewind.auc_by_stage_rates,
        held=all(each.held for each in checks.values()),
        **figures,
    )
