"""How the training leads score along a number, with every other column as it really is.

An effect holds the other columns still. Where they move with the number, as a contract's length
does with tenure, the leads themselves can show the opposite.
"""

import numpy as np
from pydantic import BaseModel, Field

from app.engine.features.encodings import Filled
from app.engine.scorecard.scorecard import Equation
from app.engine.stats.arrays import Floats
from app.engine.stats.links import Link
from app.engine.training.sample import Sample

# Two thousand leads in each decile settle its mean more finely than a chart shows.
_MOST_ROWS = 20_000
_DECILE_EDGES = np.arange(1, 10) / 10
# A column is named if it moves the score at least this share as far as the one that moves it most.
_LEAST_SHARE_OF_STRONGEST = 1 / 3
_MOST_NAMED = 3


class Profile(BaseModel):
    """The training leads in deciles of a number, with their other columns as they really are."""

    values: list[float] = Field(description="The number's mean in each decile. Ties merge them.")
    scores: list[float] = Field(description="The mean probability, or amount, in each.")
    std_errors: list[float] = Field(description="How far each of those means may be off.")
    moves_with: list[str] = Field(
        description="The other columns whose part of the score differs most between the deciles."
    )


class Profiles:
    def __init__(self, equation: Equation, sample: Sample, link: Link) -> None:
        sample, parts = sample.at_most(_MOST_ROWS), equation.contributions
        self._columns, self._weights = parts.columns, sample.weights
        self._encoded = equation.recipe.encode(sample.frame)
        self._parts = parts.by_column(self._encoded, sample.frame.rows)
        self._scores = link.mean(parts.total(self._parts))

    def along(self, column: str) -> Profile | None:
        number = self._encoded[column]
        assert isinstance(number, Filled)
        shares = _shares_by_decile(number.values, self._weights * ~number.blank)
        if len(shares) < 2:
            return None
        scores = shares @ self._scores
        departures = shares * (self._scores - scores[:, None])
        return Profile(
            values=(shares @ number.values).tolist(),
            scores=scores.tolist(),
            std_errors=np.hypot.reduce(departures, axis=1).tolist(),
            moves_with=self._moving_with(column, shares),
        )

    def _moving_with(self, column: str, shares: Floats) -> list[str]:
        moves = dict(zip(self._columns, np.ptp(shares @ self._parts.T, axis=0), strict=True))
        del moves[column]
        least = _LEAST_SHARE_OF_STRONGEST * max(moves.values(), default=0.0)
        ranked = sorted(moves, key=lambda name: -moves[name])
        return [name for name in ranked[:_MOST_NAMED] if moves[name] > least]


def _shares_by_decile(values: Floats, weights: Floats) -> Floats:
    """A row for each decile that holds anybody, with each lead's share of its weight."""
    if not weights.any():
        return np.empty((0, len(values)))
    edges = np.quantile(values, _DECILE_EDGES, weights=weights, method="inverted_cdf")
    deciles = np.searchsorted(edges, values)
    members = (deciles == np.unique(deciles[weights > 0])[:, None]) * weights
    shares: Floats = members / members.sum(axis=1, keepdims=True)
    return shares
