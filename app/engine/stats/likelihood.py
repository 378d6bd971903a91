"""A regression's rows, and its log-likelihood as a function of the coefficients."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.design import Chunk, Design, Sums
from app.engine.stats.links import Link, RowTerms


class Baseline(NamedTuple):
    """What other equations have settled: a row's score is `offsets + multipliers·(x·b)`."""

    offsets: Floats
    multipliers: Floats

    def take(self, rows: Integers | slice) -> "Baseline":
        return Baseline(self.offsets[rows], self.multipliers[rows])


@dataclass(frozen=True)
class Regression:
    """Only a penalised fit allows for a `baseline`."""

    design: Design
    outcomes: Floats
    weights: Floats
    link: Link
    baseline: Baseline | None = None

    def take(self, rows: Integers | slice) -> "Regression":
        baseline = self.baseline and self.baseline.take(rows)
        return Regression(
            self.design.take(rows), self.outcomes[rows], self.weights[rows], self.link, baseline
        )

    def reweighted(self, factor: float) -> "Regression":
        return replace(self, weights=self.weights * factor)

    def offset_by(self, offsets: Floats) -> "Regression":
        """With these added to the rows' scores, in place of any baseline."""
        return replace(self, baseline=Baseline(offsets, np.ones(len(offsets))))

    def null_coefficients(self) -> Floats:
        """The best fit that has an intercept alone. A baseline is taken to have that in it."""
        coefficients = np.zeros(self.design.width)
        if self.baseline is None:
            rate = float(self.weights @ self.outcomes / self.weights.sum())
            coefficients[0] = self.link.score_of(rate)
        return coefficients

    def row_terms(self, coefficients: Floats) -> RowTerms:
        """Each row's terms, before weights."""
        return self.terms_at(self.design.times(coefficients))

    def terms_at(self, products: Floats, rows: slice = slice(None)) -> RowTerms:
        """Those of these rows, as functions of their `x·b`."""
        if self.baseline is None:
            return self.link.likelihood(products, self.outcomes[rows])
        offsets, multipliers = self.baseline.take(rows)
        terms = self.link.likelihood(offsets + multipliers * products, self.outcomes[rows])
        return RowTerms(terms.value, terms.slope * multipliers, terms.curvature * multipliers**2)

    def sums(self, coefficients: Floats, *, curvature: bool) -> Sums:
        def weighted_terms(chunk: Chunk) -> RowTerms:
            terms = self.terms_at(chunk.times(coefficients), chunk.rows)
            for term in terms:
                term *= self.weights[chunk.rows]
            return terms

        return self.design.sweep(weighted_terms, curvature=curvature)
