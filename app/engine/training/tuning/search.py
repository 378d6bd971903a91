"""Fits of a sample in which terms compete for a place, and the test between two such fits."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.engine.features.recipe import Recipe
from app.engine.features.terms import Term
from app.engine.stats.arrays import Floats
from app.engine.stats.cell_tests import Residuals
from app.engine.stats.design import Design
from app.engine.stats.likelihood import Regression
from app.engine.stats.links import Identity, Link, RowTerms
from app.engine.stats.matrices import independent_columns, invert
from app.engine.stats.maximum_likelihood import fit_likelihood, fit_penalised
from app.engine.stats.newton import Maximum
from app.engine.stats.relevance import Kind, PriorGroup, learn_relevance
from app.engine.stats.shrinkage import leave_one_out, penalty_of
from app.engine.training.sample import Sample
from app.engine.training.tuning.priors import prior_root, priors_of
from app.engine.training.tuning.proposals import Proposals

# Terms and variances are chosen on a sample of so many rows; the coefficients are fitted on all.
_SEARCH_ROWS = 60_000
# A rare outcome takes more rows, until the sample has these events or the most rows.
_SEARCH_EVENTS = 3000
_MOST_SEARCH_ROWS = 300_000
# The variances are still moving, so an exact maximum would be wasted.
_ROUGH_TOLERANCE = 0.3
# A gain must exceed its standard error, and this many units of log-likelihood.
_LEAST_GAIN = 2.0
# A fit that leaves less than this share of an amount unexplained needs no help.
_EXACT = 1e-7


class Entrant(NamedTuple):
    """A term's place in a contest, as `PriorGroup` describes it."""

    kind: Kind
    price: float
    least_variance: float


@dataclass(frozen=True)
class CandidateFit:
    """A fit of the sample, in which each row counts `1 / dispersion` times.

    `information` is what the rows alone say of each coefficient.
    """

    recipe: Recipe
    variances: dict[Term, float]
    gains: dict[Term, float]
    information: Floats
    regression: Regression
    top: Maximum
    dispersion: float

    @cached_property
    def scores(self) -> Floats:
        return self.regression.design.times(self.top.coefficients)

    @cached_property
    def rows(self) -> RowTerms:
        return self.regression.terms_at(self.scores)

    @cached_property
    def loss(self) -> float:
        """Minus the log-likelihood, or half an amount's squared errors."""
        return -float(self.regression.weights @ self.rows.value) * self.dispersion

    @cached_property
    def degrees_of_freedom(self) -> dict[Term, float]:
        priors = zip(self.recipe.terms, priors_of(self.recipe, self.variances), strict=True)
        return {term: prior.degrees_of_freedom(self.top.inverse) for term, prior in priors}


class Search:
    def __init__(self, sample: Sample, recipe: Recipe, link: Link):
        self.recipe, self._link = recipe, link
        self._linear = isinstance(link, Identity)
        rare = 0 if self._linear else _SEARCH_EVENTS * sample.frame.rows / max(sample.events, 1)
        self._sample = sample = sample.at_most(int(np.clip(rare, _SEARCH_ROWS, _MOST_SEARCH_ROWS)))
        self.encoded = recipe.encode(sample.frame)
        self._weights = weights = informative_weights(sample)
        # Copies of a lead repeat its evidence. The weights of accounts allow for that already.
        self._copies = 1.0 if sample.clustered else weights.sum() / (weights @ (1 / sample.copies))
        events = sample.counts.sum() / 4 if self._linear else sample.events
        self.events = events * sample.informative_counts.sum() / sample.counts.sum()
        self.proposals = Proposals(recipe, self.encoded, self.events)

    def without_terms(self) -> CandidateFit:
        recipe, design = self._design([])
        regression = self._regression(design, self._copies)
        start = regression.null_coefficients()
        top = fit_penalised(regression, np.zeros((1, 1)), start, tolerance=_ROUGH_TOLERANCE)
        return CandidateFit(recipe, {}, {}, np.zeros(1), regression, top, self._copies)

    def residuals(self, fit: CandidateFit) -> Residuals:
        weights = self._weights / self._dispersion(fit)
        return Residuals(weights * fit.rows.slope, weights * fit.rows.curvature)

    def fit_exactly(self, terms: list[Term]) -> bool:
        """Whether an amount is a formula of these terms, with rows to spare."""
        if not self._linear:
            return False
        fit = fit_likelihood(self._regression(self._design(terms)[1], 1.0))
        unexplained = -2 * fit.log_likelihood / self._weights.sum()
        return unexplained < _EXACT and fit.parameters < self._sample.frame.rows

    def redundant(self, terms: list[Term]) -> list[Term]:
        """Those that earlier ones determine. A penalty would share the effect among them all."""
        recipe, design = self._design(terms)
        free = np.zeros(recipe.width, bool)
        free[independent_columns(design.gram(self._sample.counts))] = True
        return [term for term, span in recipe.spans.items() if not free[span].any()]

    def compete(
        self, earlier: CandidateFit, entrants: Mapping[Term, Entrant], settled: Mapping[Term, float]
    ) -> CandidateFit:
        """The fit with the entrants that are worth their price, and the `settled` variances."""
        pool, design = self._design([*settled, *entrants])
        dispersion = self._dispersion(earlier)
        information, pull = self._approximation(design, earlier, dispersion)
        groups = [
            PriorGroup(pool.spans[t], prior_root(pool, t), *each) for t, each in entrants.items()
        ]
        penalty = penalty_of(priors_of(pool, settled), pool.width)
        found = learn_relevance(information + penalty, pull, groups)
        learnt = zip(entrants, found.variances.tolist(), strict=True)
        variances = {**settled, **{term: variance for term, variance in learnt if variance}}
        gains = earlier.gains | dict(zip(entrants, found.gains.tolist(), strict=True))
        recipe = pool
        if len(variances) < len(pool.terms):
            recipe, design = self._design(list(variances))
        kept = np.array([0, *(place for term in recipe.terms for place in pool.spans[term])])
        information = information[np.ix_(kept, kept)]
        regression = self._regression(design, dispersion)
        penalty = penalty_of(priors_of(recipe, variances), recipe.width)
        top = fit_penalised(
            regression,
            penalty,
            found.coefficients[kept],
            tolerance=_ROUGH_TOLERANCE,
            inverse_guess=invert(information + penalty)[0],
            rough=True,
        )
        return CandidateFit(
            recipe, variances, gains, information.diagonal(), regression, top, dispersion
        )

    def holds_up(
        self,
        candidate: CandidateFit,
        over: CandidateFit,
        leverages: Floats | float = 0.0,
        learnt: float = 0.0,
    ) -> bool:
        """Whether rows that were left out are predicted better, beyond chance.

        That needs no test where no row can say much. But a few large amounts, or a few leads with
        large weights, can lend any term its evidence.

        `leverages` and the variances `learnt` are those of terms outside the candidate's design.
        """
        sample, weights = self._sample, self._weights
        if not self._linear and np.ptp(sample.lead_weights) == 0:
            return True
        lead_weights = weights / sample.counts * sample.copies
        new, old = (
            leave_one_out(fit.regression, fit.top, lead_weights / fit.dispersion, further)
            for fit, further in ((candidate, leverages), (over, 0.0))
        )
        variance = max(-2 * np.average(old, weights=weights), _EXACT) if self._linear else 1.0
        differences = (new - old) / variance
        # Each new variance was itself learnt from these rows, which is worth about one unit.
        learnt += sum(
            min(used, 1)
            for term, used in candidate.degrees_of_freedom.items()
            if term not in over.variances
        )
        error = float(np.sqrt(weights * lead_weights @ differences**2))
        return float(weights @ differences) - learnt > max(error, _LEAST_GAIN)

    def _approximation(
        self, design: Design, around: CandidateFit, dispersion: float
    ) -> tuple[Floats, Floats]:
        """The information and the pull of the likelihood's quadratic at these scores."""
        weights = self._weights / dispersion
        curvature = weights * around.rows.curvature
        pull = weights * around.rows.slope + curvature * around.scores
        # An amount can be known so precisely that rounding would swamp the priors.
        information = design.gram(curvature) if self._linear else design.rough_gram(curvature)
        return information, design.transposed_times(pull)

    def _dispersion(self, fit: CandidateFit) -> float:
        if not self._linear:
            return self._copies
        spare = self._weights.sum() / self._copies - 1 - sum(fit.degrees_of_freedom.values())
        return max(2 * fit.loss / max(spare, 1), _EXACT)

    def _design(self, terms: list[Term]) -> tuple[Recipe, Design]:
        recipe = Recipe.of(self.recipe.encodings, terms)
        return recipe, recipe.design(self.encoded, self._sample.frame.rows, scaled=True)[0]

    def _regression(self, design: Design, dispersion: float) -> Regression:
        sample, weights = self._sample, self._weights / dispersion
        return Regression(design, sample.outcomes, weights, self._link, sample.baseline)


def informative_weights(sample: Sample) -> Floats:
    """The weights, scaled so that the likelihood's curvature matches the sample's information."""
    if np.ptp(sample.lead_weights) == 0:
        return sample.informative_counts
    weights = sample.informative_counts * sample.lead_weights
    squares = (sample.outcomes - np.average(sample.outcomes, weights=weights)) ** 2
    return weights * float(weights @ squares / (weights * sample.lead_weights @ squares))
