"""The control's equation, and one for what each treatment adds to its score."""

from dataclasses import replace

import numpy as np

from app.engine.features.recipe import Recipe
from app.engine.features.squares import Squares
from app.engine.features.terms import Factor, Term
from app.engine.scorecard.scorecard import ARM, MAIN, Equation, Treatments
from app.engine.stats.arrays import Floats, Integers, sums_by
from app.engine.stats.likelihood import Baseline
from app.engine.training.fitting import FitPlan, Fitted, fit_equation
from app.engine.training.sample import Sample


def fit_arms(treatments: Treatments, sample: Sample, plan: FitPlan) -> dict[str, Fitted]:
    fits = (_tuned if plan.tuned else _plain)(treatments, sample, plan)
    return dict(zip([MAIN, *treatments.equations], fits, strict=True))


def _tuned(treatments: Treatments, sample: Sample, plan: FitPlan) -> list[Fitted]:
    """An R-learner on the link's scale (Nie and Wager; Gao and Hastie).

    What drives the outcome is learnt from all arms together. An arm's own equation then only has to
    explain how it differs from the control, and is shrunk towards one effect for everybody. Tuning
    each arm apart would pass the noise of both fits off as uplift.
    """
    arms, weights, ones = _arms(sample), sample.weights, np.ones(sample.frame.rows)
    size = 1 + len(treatments.arms)
    # Half a win and half a loss keep the score of an arm with one outcome finite.
    rates = (sums_by(arms, weights * sample.outcomes, size) + 0.5) / (
        sums_by(arms, weights, size) + 1
    )
    levels = np.array([plan.outcome.link.score_of(rate) for rate in rates])

    def fit_on(rows: Sample, offsets: Floats, multipliers: Floats) -> Fitted:
        return fit_equation(replace(rows, baseline=Baseline(offsets, multipliers)), plan)

    offsets = levels[arms]
    pooled = offsets + fit_on(sample, offsets, ones).equation.scores(sample.frame)
    effects = []
    for arm in range(1, size):
        rows = np.flatnonzero((arms == arm) | (arms == 0))
        part, treated = sample.take(rows), arms[rows] == arm
        # Centred, the treatment is unrelated to every column, so errors of `pooled` do no harm.
        effect = fit_on(part, pooled[rows], treated - np.average(treated, weights=part.weights))
        offsets[rows[treated]] += effect.equation.scores(part.frame)[treated]
        effects.append(_raised(effect, levels[arm] - levels[0]))
    control = _raised(fit_on(sample, offsets, ones), levels[0])
    parameters = sum(each.fit.parameters for each in (control, *effects))
    return [replace(control, fit=replace(control.fit, parameters=parameters)), *effects]


def _raised(fitted: Fitted, level: float) -> Fitted:
    fit, change = fitted.fit, np.zeros(len(fitted.fit.coefficients))
    change[0] = level
    unshrunk = fit.unshrunk and fit.unshrunk._replace(
        coefficients=fit.unshrunk.coefficients + change
    )
    fit = replace(fit, coefficients=fit.coefficients + change, unshrunk=unshrunk)
    return replace(fitted, equation=fitted.equation.moved_by(change), fit=fit)


def _plain(treatments: Treatments, sample: Sample, plan: FitPlan) -> list[Fitted]:
    """One fit in which every term interacts with every treatment, taken apart."""
    flags = {
        Factor(f" {name}"): (_arms(sample) == arm) * 1.0
        for arm, name in enumerate(treatments.equations, 1)
    }
    frame = sample.frame.with_columns({flag.column: values for flag, values in flags.items()})
    interactions = [(flag, *term) for flag in flags for term in [(), *plan.terms]]
    joint = fit_equation(
        replace(sample, frame=frame), replace(plan, terms=[*plan.terms, *interactions])
    )
    spans = joint.equation.recipe.spans
    own = {term: span for term, span in spans.items() if term[0] not in flags}
    parts: list[dict[Term, range]] = [{(): range(1), **own}]
    parts += [{term[1:]: span for term, span in spans.items() if term[0] == f} for f in flags]
    return [_part(joint, part, plan) for part in parts]


def _part(joint: Fitted, spans: dict[Term, range], plan: FitPlan) -> Fitted:
    """`spans` say where the part's terms stand in the joint fit. The empty one is its intercept."""
    recipe = Recipe.of(joint.equation.recipe.encodings, [term for term in spans if term])
    kept = np.array([place for term in [(), *recipe.terms] for place in spans[term]])
    fit = replace(
        joint.fit,
        coefficients=joint.fit.coefficients[kept],
        covariance=joint.fit.covariance[np.ix_(kept, kept)],
        free=np.flatnonzero(np.isin(kept, joint.fit.free)),
        separated=np.flatnonzero(np.isin(kept, joint.fit.separated)),
    )
    squares = Squares.among(plan.sources, recipe.encodings)
    equation = Equation(recipe=recipe, squares=squares, coefficients=fit.coefficients.tolist())
    return replace(joint, equation=equation, fit=fit)


def _arms(sample: Sample) -> Integers:
    return sample.frame.numbers(ARM).astype(np.intp)
