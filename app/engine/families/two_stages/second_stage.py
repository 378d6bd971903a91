"""An amount among the leads who were won, corrected for how they came to be won."""

from dataclasses import replace

import numpy as np

from app.engine.families.amount.outcome_type import AMOUNTS
from app.engine.features.terms import Factor, Term
from app.engine.scorecard.scorecard import INVERSE_MILLS
from app.engine.stats.arrays import Floats
from app.engine.stats.design import Design
from app.engine.stats.heckman import Correction, FirstStage, heckman_correction
from app.engine.stats.links import inverse_mills
from app.engine.training.fitting import FitPlan, Fitted, fit_equation
from app.engine.training.outcome_type import FEWEST_EVENTS
from app.engine.training.sample import Sample
from app.errors import Problem


def won_sample(sample: Sample, first: Fitted, amounts: Floats, target: str) -> Sample:
    rows = np.flatnonzero((sample.outcomes > 0) & ~np.isnan(amounts))
    if len(rows) < FEWEST_EVENTS or np.ptp(amounts[rows]) == 0:
        raise Problem(
            "too_few_events",
            f"The second stage needs differing numbers in '{target}' for at least {FEWEST_EVENTS} "
            f"won leads; {len(rows):,} have a number.",
            column=target,
        )
    # Heckman's correction starts from the errors of independent leads.
    won = replace(sample.take(rows).unweighted(), clustered=False)
    mills = {INVERSE_MILLS: inverse_mills(first.equation.scores(won.frame))}
    return replace(won, frame=won.frame.with_columns(mills), outcomes=amounts[rows])


def fit_second_stage(
    won: Sample, first: Fitted, plan: FitPlan, design_effect: float
) -> tuple[Fitted, Correction]:
    mills: Term = (Factor(INVERSE_MILLS),)
    plan = replace(plan, outcome=AMOUNTS, terms=[*plan.terms, mills], weak_pairs=False)
    second = fit_equation(won, plan)
    span = second.equation.recipe.spans.get(mills)
    if span is None or second.fit.parameters >= won.frame.rows or not second.error_variance:
        raise Problem(
            "second_stage_not_identified",
            "The won leads cannot tell the second stage's terms from the chance of winning. Use "
            "fewer terms there, and give the first stage a column that the second lacks.",
        )
    correction = heckman_correction(
        _design(second, won),
        won.counts,
        inverse_gram=second.fit.covariance / second.error_variance,
        residuals=won.outcomes - second.equation.scores(won.frame),
        mills_coefficient=float(second.fit.coefficients[span.start]),
        first_stage=FirstStage(
            _design(first, won), first.equation.scores(won.frame), first.whole_covariance
        ),
    )
    covariance = correction.covariance * design_effect
    return replace(second, fit=replace(second.fit, covariance=covariance)), correction


def _design(fitted: Fitted, sample: Sample) -> Design:
    recipe = fitted.equation.recipe
    return recipe.design(recipe.encode(sample.frame), sample.frame.rows, scaled=False)[0]
