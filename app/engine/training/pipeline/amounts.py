"""What wins brought, by each column that a forecast may be told to take for a deal's amount."""

from typing import NamedTuple

import numpy as np

from app.engine.money.economics import LARGEST_AMOUNT
from app.engine.roles.amounts import is_deal_size
from app.engine.stats.arrays import Floats, Integers, sums_by
from app.engine.tables.table import Table
from app.engine.training.pipeline.findings import WonAmounts
from app.engine.training.pipeline.panel import Known, Panel

_MOST_COLUMNS = 8
# A column is filled in on closing if fewer of the deals that were not won have an amount in it.
_FILLED = 0.1
# A 0 stands for "not known" if wins have it under this share as often as was foretold.
_SELDOM_WON_AT_ZERO = 0.5
# Revenue is corrected only by a factor that is so many standard errors from 1.
_BEYOND_CHANCE = 3.0


class PanelAmounts(NamedTuple):
    """For each row of a panel: the amount as it stood, and the last that the deal had."""

    stated: Floats
    final: Floats


class Priced(NamedTuple):
    """What each deal should bring if it is won, and the variance of that."""

    amounts: Floats
    variances: Floats


def amount_columns(table: Table, besides: list[str]) -> list[str]:
    """Those named like a deal's size come first, then those with the largest numbers."""
    barred = {*besides, *(table.origin.worked_out if table.origin else ())}
    numbers = [
        each
        for each in table.columns
        if each.type == "number"
        and each.name not in barred
        and 1 < (each.maximum or 0) <= LARGEST_AMOUNT
    ]
    numbers.sort(key=lambda each: (not is_deal_size(each.name), -(each.maximum or 0)))
    return [each.name for each in numbers[:_MOST_COLUMNS]]


def last_rows(panel: Panel) -> Integers:
    """For each row, that of the same deal on its last day."""
    order = np.argsort(panel.days, kind="stable")
    last = np.zeros(panel.deals.max() + 1, int)
    last[panel.deals[order]] = order
    return last[panel.deals]


def priced(stated: Floats, past: WonAmounts) -> Priced:
    """A deal with no amount yet is taken for a typical win."""
    unknown = past.lacks(stated)
    amounts = np.where(unknown, past.typical, stated * past.factor)
    return Priced(amounts, np.where(unknown, past.scatter**2, 0.0))


def learn_amounts(
    panel: Panel, known: Known, amounts: PanelAmounts, chances_so_far: Floats
) -> WonAmounts | None:
    """`chances_so_far` are the known rows' chances of having been won by the known day.

    The factor shows what no chance can: deals that shrink before they are signed, or large ones
    that win less often than the model has it.
    """
    stated, final = amounts.stated[known.rows], amounts.final[known.rows]
    deals, won = panel.deals[known.rows], np.isfinite(known.waits)
    paid = np.flatnonzero(won & ~np.isnan(final))
    if not len(paid):
        return None
    brought = final[paid[np.unique(deals[paid], return_index=True)[1]]]
    filled = np.nan_to_num(stated[~won]) != 0
    # Some CRMs show 0 until there is a quote, and some set it as a deal is lost.
    zeros = np.average(stated == 0, weights=known.weights * chances_so_far + 1e-300)
    found = WonAmounts(
        typical=brought.mean(),
        scatter=brought.std(),
        known_while_open=filled.sum() >= _FILLED * len(filled),
        zero_is_blank=np.mean(brought == 0) < _SELDOM_WON_AT_ZERO * zeros,
    )
    weights = known.weights * ~(found.lacks(stated) | (won & np.isnan(final)))
    wins, chances = weights * won, weights * chances_so_far
    came, foretold = wins * np.nan_to_num(final), chances * np.nan_to_num(stated)
    if not found.known_while_open or min(came.sum(), foretold.sum()) <= 0:
        return found
    # The ratio of two weighted means, with each deal's part in its logarithm.
    factor = (came.sum() / wins.sum()) / (foretold.sum() / chances.sum())
    parts = came / came.sum() - wins / wins.sum() - foretold / foretold.sum()
    error = float(np.linalg.norm(sums_by(deals, parts + chances / chances.sum())))
    if abs(np.log(factor)) <= _BEYOND_CHANCE * error:
        factor, error = 1.0, max(error, abs(np.log(factor)) / 2)
    return found.model_copy(update={"factor": float(factor), "factor_error": float(error)})
