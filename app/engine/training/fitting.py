"""One equation from a sample: the single path behind every kind of model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from app.engine.features.frame import Source
from app.engine.features.recipe import Recipe, Scaling, learn_recipe
from app.engine.features.squares import Squares
from app.engine.features.terms import Term, columns_of
from app.engine.money.economics import Economics
from app.engine.money.profit_fit import fit_for_profit
from app.engine.scorecard.scorecard import Equation
from app.engine.stats.arrays import Floats
from app.engine.stats.likelihood import Regression
from app.engine.stats.matrices import normal_draws
from app.engine.stats.maximum_likelihood import (
    Estimate,
    Fit,
    fit_likelihood,
    fit_reweighted,
    with_cluster_covariance,
)
from app.engine.stats.newton import NoMaximumError
from app.engine.training.outcome_type import Attained, OutcomeType
from app.engine.training.sample import Sample
from app.engine.training.tuning.tuning import Tuning
from app.engine.training.tuning.weak_pairs import WeakPair
from app.errors import Problem


@dataclass(frozen=True)
class FitPlan:
    """How to fit. An `optional` column leaves the model if it does not help.

    A caller that needs the Hessian of all coefficients does without `weak_pairs`.
    """

    outcome: OutcomeType
    terms: list[Term]
    sources: Mapping[str, Source]
    max_terms: int
    tuned: bool = False
    optional: frozenset[str] = frozenset()
    pool_few: bool = False
    scores_only: bool = False
    for_profit: Economics | None = None
    weak_pairs: bool = True


@dataclass(frozen=True)
class Fitted:
    """An equation with its `fit` in the data's own units, and the terms that added nothing.

    `selected` says that the outcome shaped the terms or the penalty, which voids p-values.
    The covariance is `error_variance` times the inverse Hessian. It stops short of the
    `weak_pairs`, which are the last terms: each has a covariance of its own.
    """

    equation: Equation
    fit: Fit
    redundant: list[str]
    selected: bool
    error_variance: float = 1.0
    redundant_columns: Sequence[str] = ()
    weak_pairs: Mapping[Term, WeakPair] = field(default_factory=dict)

    @property
    def attained(self) -> Attained:
        return Attained(self.fit.log_likelihood, self.fit.parameters)

    @property
    def whole_covariance(self) -> Floats:
        own = (pair.root @ pair.root.T for pair in self.weak_pairs.values())
        return linalg.block_diag(self.fit.covariance, *own)

    @cached_property
    def weak_pairs_root(self) -> "sparse.csr_array[np.float64]":
        """A square root of their covariance, with a row for each of the equation's coefficients."""
        above = np.zeros((len(self.fit.covariance), 0))
        roots = [above, *(pair.root for pair in self.weak_pairs.values())]
        return sparse.csr_array(sparse.block_diag(roots))

    def error_draws(self, count: int) -> Floats:
        """Seeded draws of how far the coefficients may be off, one a row."""
        root = self.weak_pairs_root
        draws = np.asarray(root @ np.random.default_rng(0).normal(size=(root.shape[1], count))).T
        draws[:, : len(self.fit.covariance)] = normal_draws(self.fit.covariance, count)
        return draws


def fit_equation(sample: Sample, plan: FitPlan) -> Fitted:
    learnt = learn_recipe(*sample.by_lead, plan.sources, plan.terms, pool_few=plan.pool_few)
    recipe = learnt = learnt.reaching_over(sample.frame) if sample.leads else learnt
    centre, unit = plan.outcome.centre_and_unit(sample.outcomes)
    if (centre, unit) != (0, 1):
        sample = replace(sample, outcomes=(sample.outcomes - centre) / unit)
    try:
        tuning = _start_tuning(sample, recipe, plan)
        recipe, scaling, fit, selected, weak = _solve(sample, recipe, plan, tuning)
    except (NoMaximumError, np.linalg.LinAlgError) as error:
        raise Problem(
            "not_converged",
            "The fit did not converge. Some columns may be nearly copies of each other, or hold "
            "extreme values. Use fewer columns, or the tuned fit.",
            remedy="Name fewer in `features`, or send `fit: tuned`.",
            fields=["features", "exclude", "fit"],
        ) from error
    parameters = fit.parameters + sum(pair.degrees_of_freedom for pair in weak.values())
    fit = replace(fit, parameters=parameters)
    attained = Attained(fit.log_likelihood, fit.parameters)
    variance = plan.outcome.error_variance(attained, sample.counts.sum()) * unit**2
    # The sandwich of a clustered fit has the error variance in its residuals already.
    scale = unit**2 if _has_sandwich(sample, plan, fit) else variance

    def in_own_units(estimate: Estimate) -> Estimate:
        coefficients = scaling.to_own_units(estimate.coefficients) * unit
        coefficients[0] += centre
        covariance = scaling.to_own_units(scaling.to_own_units(estimate.covariance).T)
        return Estimate(coefficients, covariance * scale)

    fit = replace(
        fit,
        **in_own_units(Estimate(fit.coefficients, fit.covariance))._asdict(),
        unshrunk=fit.unshrunk and in_own_units(fit.unshrunk),
        log_likelihood=fit.log_likelihood * unit**2,
    )
    redundant = [] if fit.method == "ridge" else _redundant_names(recipe, fit)
    repeating = tuning.redundant if tuning and plan.tuned else _idle_terms(recipe, fit)
    recipe, fit = _without_idle_terms(recipe, fit)
    weak = {term: pair.times(unit) for term, pair in weak.items()}
    recipe, fit = _with_weak_pairs(recipe, fit, weak, learnt)
    squares = Squares.among(plan.sources, recipe.encodings)
    equation = Equation(
        recipe=recipe.holding_curved_columns(squares.with_their_columns),
        squares=squares,
        coefficients=fit.coefficients.tolist(),
    )
    return Fitted(equation, fit, redundant, selected, variance, columns_of(repeating), weak)


def require_room(recipe: Recipe, max_terms: int) -> None:
    if recipe.width > max_terms:
        raise Problem(
            "too_many_terms",
            f"These columns make {recipe.width:,} terms, and the limit is {max_terms:,} "
            "(LEADLIFT_MAX_TERMS). Use fewer columns.",
            remedy="Name fewer in `features`, or some in `exclude`.",
            fields=["features", "exclude"],
        )


def _start_tuning(sample: Sample, recipe: Recipe, plan: FitPlan) -> Tuning | None:
    """A plain fit needs it only to learn which optional columns help."""
    optional = plan.optional.intersection(recipe.encodings)
    squares = Squares.among(plan.sources, recipe.encodings)
    optional -= squares.with_their_columns
    if not (plan.tuned or optional) or (np.ptp(sample.outcomes) == 0 and not sample.baseline):
        return None
    required = [term for term in plan.terms if optional.isdisjoint(columns_of([term]))]
    require_room(Recipe.of(recipe.encodings, required), plan.max_terms)
    own = [name for name in squares.without_squares(recipe.encodings) if name in plan.sources]
    return Tuning(
        sample,
        recipe,
        plan.outcome.link,
        required=required,
        flexible=own if plan.tuned else [],
        max_terms=plan.max_terms,
        overlapping={name for name in own if plan.sources[name].trait},
    )


def _solve(
    sample: Sample, recipe: Recipe, plan: FitPlan, tuning: Tuning | None
) -> tuple[Recipe, Scaling, Fit, bool, dict[Term, WeakPair]]:
    link, tuned, weak = plan.outcome.link, None, dict[Term, WeakPair]()
    if tuning and plan.tuned:
        weak_pairs = plan.weak_pairs and not plan.for_profit
        tuned = tuning.finish(intervals=not plan.scores_only, weak_pairs=weak_pairs)
    if tuned:
        recipe, scaling, regression, fit, penalty, weak = tuned
    else:
        if tuning and not plan.tuned:
            useless = plan.optional.difference(tuning.columns)
            terms = [term for term in recipe.terms if useless.isdisjoint(columns_of([term]))]
            recipe = Recipe.of(recipe.encodings, terms)
        require_room(recipe, plan.max_terms)
        design, scaling = recipe.design(recipe.encode(sample.frame), sample.frame.rows, scaled=True)
        regression = Regression(design, sample.outcomes, sample.weights, link)
        penalty = np.zeros((design.width, design.width))
        if np.ptp(sample.lead_weights):
            fit = fit_reweighted(regression, sample.lead_weights)
        else:
            fit = fit_likelihood(regression, rough=plan.scores_only)
    if plan.for_profit:
        fit = fit_for_profit(regression, fit, penalty, plan.for_profit, sample.groups)
        fit = replace(fit, unshrunk=None)
    if _has_sandwich(sample, plan, fit):
        fit = with_cluster_covariance(regression, fit, sample.groups)
    elif sample.clustered and not tuned:
        # A group with one outcome has no residuals to speak of, so the design effect stands in.
        fit = replace(fit, covariance=fit.covariance * sample.copies.mean())
    return recipe, scaling, fit, bool(tuned or plan.for_profit), weak


def _has_sandwich(sample: Sample, plan: FitPlan, fit: Fit) -> bool:
    return sample.clustered and not plan.scores_only and fit.method in ("mle", "ols")


def _redundant_names(recipe: Recipe, fit: Fit) -> list[str]:
    """The coefficients that were dropped, apart from each table's reference entries."""
    dropped = np.ones(recipe.width, bool)
    dropped[fit.free] = False
    for term, span in recipe.spans.items():
        table = dropped[span.start : span.stop].reshape(recipe.shape(term))
        for axis, factor in enumerate(term):
            if not factor.is_number:
                np.moveaxis(table, axis, 0)[-1] = False
    names = recipe.coefficient_names() if dropped.any() else []
    return [names[index] for index in np.flatnonzero(dropped)]


def _idle_terms(recipe: Recipe, fit: Fit) -> list[Term]:
    is_free = np.zeros(recipe.width, bool)
    is_free[fit.free] = True
    return [term for term, span in recipe.spans.items() if not is_free[span].any()]


def _without_idle_terms(recipe: Recipe, fit: Fit) -> tuple[Recipe, Fit]:
    """Drop terms with no free coefficient, so that a lead need not bring their columns."""
    idle = _idle_terms(recipe, fit)
    active = {term: span for term, span in recipe.spans.items() if term not in idle}
    kept = np.array([0, *(index for span in active.values() for index in span)])
    covariance: Floats = fit.covariance[np.ix_(kept, kept)]
    return Recipe.of(recipe.encodings, list(active)), replace(
        fit,
        coefficients=fit.coefficients[kept],
        covariance=covariance,
        free=np.flatnonzero(np.isin(kept, fit.free)),
        separated=np.flatnonzero(np.isin(kept, fit.separated)),
    )


def _with_weak_pairs(
    recipe: Recipe, fit: Fit, weak: Mapping[Term, WeakPair], learnt: Recipe
) -> tuple[Recipe, Fit]:
    """`learnt` has the encodings of all columns."""
    terms = [*recipe.terms, *weak]
    whole = Recipe(encodings={n: learnt.encodings[n] for n in columns_of(terms)}, terms=terms)
    return whole, replace(
        fit,
        coefficients=np.concatenate([fit.coefficients, *(x.coefficients for x in weak.values())]),
        free=np.append(fit.free, np.arange(recipe.width, whole.width)),
    )
