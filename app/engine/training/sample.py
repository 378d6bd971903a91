"""Leads as arrays, ready for a fit."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from app.engine.features.frame import Frame
from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.likelihood import Baseline


class Leads(NamedTuple):
    """The leads behind a sample in which each has several rows. `of_rows` says whose a row is."""

    frame: Frame
    counts: Floats
    of_rows: Integers

    def take(self, rows: Integers) -> "Leads":
        own, of_rows = np.unique(self.of_rows[rows], return_inverse=True)
        return Leads(self.frame.take(own), self.counts[own], of_rows)


@dataclass(frozen=True)
class Sample:
    """A row stands for `counts` leads, each of which weighs `lead_weights` in the population.

    Rows of one of `groups` stay on one side of a split; `copies` of them tell as much as one lead.
    In a `clustered` sample the groups are accounts, and `copies` are their design effects.
    A `baseline` is for tuned fits only.
    """

    frame: Frame
    outcomes: Floats
    counts: Floats
    lead_weights: Floats
    groups: Integers
    copies: Floats
    clustered: bool = False
    baseline: Baseline | None = None
    leads: Leads | None = None

    @property
    def by_lead(self) -> tuple[Frame, Floats]:
        """The columns and the counts by which to describe the leads, each of them once."""
        own = self.leads or self
        return own.frame, own.counts

    @property
    def weights(self) -> Floats:
        return self.counts * self.lead_weights

    @property
    def informative_counts(self) -> Floats:
        """The counts, less what the leads of one account repeat of each other."""
        return self.counts / self.copies if self.clustered else self.counts

    @property
    def events(self) -> float:
        """How many leads have the rarer of two outcomes."""
        wins = float(self.counts @ self.outcomes)
        return min(wins, float(self.counts.sum()) - wins)

    def take(self, rows: Integers) -> "Sample":
        arrays = ("outcomes", "counts", "lead_weights", "groups", "copies")
        taken: dict[str, Any] = {name: getattr(self, name).take(rows) for name in arrays}
        baseline = self.baseline and self.baseline.take(rows)
        leads = self.leads and self.leads.take(rows)
        return replace(self, frame=self.frame.take(rows), baseline=baseline, leads=leads, **taken)

    def at_most(self, rows: int) -> "Sample":
        if self.frame.rows <= rows:
            return self
        chosen = np.random.default_rng(0).choice(self.frame.rows, rows, replace=False)
        return self.take(np.sort(chosen))

    def at_rate(self, true_rate: float | None) -> "Sample":
        """With yes and no weighed against each other, so that this share is yes."""
        if (
            true_rate is None
            or not 0 < (rate := self.weights @ self.outcomes / self.weights.sum()) < 1
        ):
            return self
        scales = np.where(self.outcomes > 0, true_rate / rate, (1 - true_rate) / (1 - rate))
        return replace(self, lead_weights=self.lead_weights * scales)

    def unweighted(self) -> "Sample":
        return replace(self, lead_weights=np.ones(self.frame.rows))
