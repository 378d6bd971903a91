"""How far a table's columns have moved from those that a model learnt from."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from app.engine.scorecard.scorecard import RANKS, Scorecard
from app.engine.scorecard.spread import Spread
from app.engine.scorecard.table_scores import read_leads
from app.engine.stats.arrays import Floats, sums_by
from app.engine.stats.measures import stability_index
from app.engine.tables.table import Table
from app.engine.training.history import History

# With fewer rows, most bins are empty.
FEWEST_ROWS = 30
# The index's conventional marks.
MODERATE = 0.1
LARGE = 0.25
# A column with less of the scores' variation cannot move a total by much.
MAIN_DRIVER = 0.1
# Strict, since every column of a model is tested.
_BY_CHANCE = 0.01
# Leaving out fewer leads than this moves no index past its first mark.
_LOWEST_CUT_OFF = 0.1
# Percentiles are even if their lower half is at most so many times as wide as the upper.
_EVEN = 1.3
# Scores are matched in so many bands, on so many training rows.
_SCORE_BANDS = 20
_COMPARED_ROWS = 100_000

Status = Literal["stable", "moderate", "large", "too few rows", "selected", "varies with time"]


class Drift(BaseModel):
    column: str = Field(description="A column of the model.")
    psi: float | None = Field(description="The population stability index. 0 is no change.")
    status: Status = Field(
        description="Moderate from 0.1, large from 0.25. It takes 30 rows to tell, and more if "
        "chance could explain the index. `selected` leads were chosen by score, and cannot be "
        "compared once the training data is deleted. In a sync, a column that grows with a "
        "lead's age `varies with time` until it has stayed unusual for three weeks."
    )


def drift(
    model: Scorecard,
    table: Table,
    counts: Floats | None = None,
    spreads: Mapping[str, Spread] | None = None,
) -> list[Drift]:
    """Against the training rows, or against other `spreads`."""
    frame = read_leads(model, table).frame
    counts = np.ones(table.rows) if counts is None else counts
    if counts.sum() < FEWEST_ROWS:
        return too_few_rows(model)
    found = []
    for name, spread in (spreads or model.spreads).items():
        binned = spread.counted(frame.columns[name], counts)
        psi, p_value = stability_index(np.array(spread.shares), spread.leads, binned)
        found.append(Drift(column=name, psi=psi, status=status_of(psi, p_value)))
    return found


def too_few_rows(model: Scorecard) -> list[Drift]:
    return [Drift(column=name, psi=None, status="too few rows") for name in model.spreads]


def were_chosen_by_score(model: Scorecard, table: Table, scores: Floats) -> bool:
    """A campaign's list has its ranks. Without them it still starts sharply, at its cut-off.

    Among the training leads' percentiles it is then even from there to the top, where a market
    that has really shifted thins out gradually.
    """
    if table.find("leadlift_rank"):
        return True
    if len(scores) < FEWEST_ROWS:
        return False
    percentiles = np.searchsorted(model.ranks, scores) / RANKS
    low, middle, high = np.quantile(percentiles, [0.15, 0.5, 0.85])
    cut_off = 1 - 2 * (1 - middle)
    return bool(cut_off >= _LOWEST_CUT_OFF and middle - low <= _EVEN * (high - middle))


def spreads_at_like_scores(model: Scorecard, past: History, scores: Floats) -> dict[str, Spread]:
    """Those of the training rows, weighted to have the same scores as these leads."""
    rows = np.flatnonzero(past.used)
    rows = rows[:: 1 + len(rows) // _COMPARED_ROWS]
    frame = read_leads(model, past.table.take(rows)).frame
    edges = np.unique(np.quantile(scores, np.linspace(0, 1, _SCORE_BANDS + 1)[:-1]))
    both = (model.ranking_scores(frame), scores)
    then, now = (np.searchsorted(edges, each, "right") for each in both)
    size = len(edges) + 1
    wanted = np.bincount(now, minlength=size) / np.maximum(
        sums_by(then, past.counts[rows], size), 1e-9
    )
    weights = past.counts[rows] * wanted[then]
    if not weights.any():
        return model.spreads
    leads = weights.sum() ** 2 / (weights * wanted[then]).sum()
    return {
        name: spread.model_copy(
            update={
                "shares": (spread.counted(frame.columns[name], weights) / weights.sum()).tolist(),
                "leads": leads,
            }
        )
        for name, spread in model.spreads.items()
    }


def status_of(psi: float, p_value: float) -> Status:
    if psi < MODERATE:
        return "stable"
    if p_value > _BY_CHANCE:
        return "too few rows"
    return "large" if psi >= LARGE else "moderate"
