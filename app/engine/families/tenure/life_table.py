"""The life table: who left and who stayed at each tenure, by plain counts that need no model."""

from typing import NamedTuple

import numpy as np
from scipy import special

from app.engine.families.tenure.periods import Exposure, Periods
from app.engine.money.lifetime import PER_YEAR
from app.engine.stats.arrays import Floats, Integers, sums_by
from app.engine.training.sample import Sample

# So many customers settle the table more finely than any of its uses needs.
_MOST_CUSTOMERS = 50_000
_FITTING_ROUNDS = 40
# Later years add little to a value.
_YEARS_AHEAD = 5


class Counts(NamedTuple):
    """Each has a row for a group of customers, and a column for a band of tenure.

    `survived` counts periods. An `active` customer stands in the last band that they survived.
    """

    leavers: Floats
    survived: Floats
    active: Floats

    @property
    def risks(self) -> Floats:
        """Of all groups together, in each band."""
        risks: Floats = self.leavers.sum(0) / np.maximum(
            (self.leavers + self.survived).sum(0), 1e-9
        )
        return risks


class LifeTable:
    def __init__(self, sample: Sample, periods: Periods) -> None:
        self.sample, self.periods = sample.at_most(_MOST_CUSTOMERS), periods
        self.exposure = exposure = Exposure(self.sample, periods.tenure)
        self.weights = self.sample.informative_counts * self.sample.lead_weights
        self.customers, self.bands, self.lengths = periods.survivals(exposure)
        spells = exposure.spells
        staying = (self.sample.outcomes[spells.customers] == 0) & (spells.ends > 0)
        self.active, self.tenures = spells.customers[staying], spells.ends[staying]
        self._active_bands = periods.band_of(np.ceil(self.tenures) - 1)
        self._leaving_bands = periods.band_of(exposure.last_periods)

    def counts(self, groups: Integers | None = None) -> Counts:
        """`groups` numbers the customers from 0. Without it, all are one group."""
        codes = np.zeros(len(self.weights), int) if groups is None else groups
        shape = (int(codes.max()) + 1, len(self.periods.middles))

        def table(customers: Integers, bands: Integers, lengths: Floats | int = 1) -> Floats:
            cells, weights = codes[customers] * shape[1] + bands, self.weights[customers] * lengths
            return sums_by(cells, weights, shape[0] * shape[1]).reshape(shape)

        return Counts(
            table(self.exposure.leavers, self._leaving_bands),
            table(self.customers, self.bands, self.lengths),
            table(self.active, self._active_bands),
        )

    def time_to_come(self, tenures: Floats, weights: Floats, risks: Floats) -> float:
        """How long some customers stay in all, as far as the table reaches, at these risks.

        `risks` have a column for each band, and a row for each customer or one for everybody.
        """
        edges, years = self.periods.edges, _YEARS_AHEAD * PER_YEAR[self.periods.tenure.unit]
        years_to_edge = (edges[1:] - tenures[:, None]).clip(0, years)
        spans = np.diff(years_to_edge, axis=1, prepend=0)
        hazards = -np.log1p(-risks.clip(1e-9, 0.999))
        entering = np.exp(hazards * spans - np.cumsum(hazards * spans, axis=1))
        return float(weights @ (entering * -np.expm1(-hazards * spans) / hazards).sum(axis=1))


def additive_log_odds(events: Floats, others: Floats) -> tuple[Floats, Floats]:
    """The effects of rows and of columns on the log-odds of an event, by turns of Newton steps."""
    totals = events + others
    rows, columns = np.zeros(len(events)), np.log((events.sum(0) + 0.1) / (others.sum(0) + 0.1))
    for _ in range(_FITTING_ROUNDS):
        for axis, effects in ((1, rows), (0, columns)):
            chances = special.expit(rows[:, None] + columns)
            slope = (events - totals * chances).sum(axis)
            effects += (slope / ((totals * chances * (1 - chances)).sum(axis) + 0.1)).clip(-1, 1)
    return rows, columns
