"""A fitted equation as a table of coefficients, statistics and notes."""

import numpy as np
from scipy import special

from app.engine.scorecard.messages import listed
from app.engine.scorecard.scorecard import Equation
from app.engine.training.figures import Coefficient, Driver
from app.engine.training.fitting import Fitted
from app.engine.training.outcome_type import OutcomeType
from app.engine.training.sample import Sample
from app.errors import Note, note

# Below this, simulations find a logit's estimates and intervals unsteady.
_EVENTS_PER_TERM = 5
# A column dominates with this share of the scores' variation, and so many times the next one's.
_DOMINANT_SHARE = 0.5
_DOMINANT_RATIO = 3
# The chance that any column of pure noise is given as a reason.
_NOISE_PASSES = 0.05
# A column with this share of the scores' variation is a reason whatever its test says.
_SPEAKING_SHARE = 0.25
# A sandwich of few groups is singular.
_JITTER = 1e-9


def coefficient_table(fitted: Fitted, outcome: OutcomeType, leads: float) -> list[Coefficient]:
    """A row for each free coefficient."""
    fit, names = fitted.fit, fitted.equation.recipe.coefficient_names()
    estimates = fit.coefficients[fit.free]
    degrees_of_freedom = outcome.residual_degrees_of_freedom(fit.parameters, leads)
    with np.errstate(all="ignore"):
        errors = np.full(len(estimates), np.nan)
        if not fitted.selected:
            errors = np.sqrt(fit.covariance.diagonal()[fit.free])
        p_values = 2 * special.stdtr(degrees_of_freedom, -np.abs(estimates / errors))
        margins = special.stdtrit(degrees_of_freedom, 0.975) * errors
        odds = np.exp(estimates) * (1 if outcome.link.is_log_odds else np.nan)
    return [
        Coefficient(
            term=names[place],
            estimate=estimates[row],
            std_error=errors[row],
            p_value=p_values[row],
            ci_low=estimates[row] - margins[row],
            ci_high=estimates[row] + margins[row],
            odds_ratio=odds[row],
        )
        for row, place in enumerate(fit.free)
    ]


def fit_notes(fitted: Fitted, sample: Sample, outcome: OutcomeType, where: str = "") -> list[Note]:
    notes, fit = [], fitted.fit
    if fit.method == "firth":
        names = fitted.equation.recipe.coefficient_names()
        culprits = listed([names[index] for index in fit.separated])
        message = (
            f"{where}A group of rows has only one outcome: see {culprits}. Plain estimates "
            "would be infinite, so Firth's penalty keeps them finite."
        )
        notes.append(Note(code="separation", message=message))
    if fitted.redundant:
        message = f"{where}Dropped, as earlier terms say the same: {listed(fitted.redundant)}."
        notes.append(Note(code="redundant_terms", message=message))
    events = outcome.rare_events(sample)
    few = events is not None and events < _EVENTS_PER_TERM * (fit.parameters - 1)
    if few and not fitted.selected:
        message = (
            f"{where}{events:,.0f} leads with the rarer outcome are few for "
            f"{fit.parameters:,.0f} coefficients, so expect the estimates to be unsteady."
        )
        notes.append(Note(code="few_events", message=message))
    return notes


def drivers(equation: Equation, sample: Sample) -> list[Driver]:
    parts, frame = equation.contributions, sample.frame
    by_column = parts.by_column(equation.recipe.encode(frame), frame.rows)
    by_column -= np.average(by_column, axis=1, weights=sample.weights)[:, None]
    variances = by_column**2 @ sample.weights
    shares = variances / (variances.sum() or 1)
    order = np.argsort(-shares, kind="stable")
    return [Driver(column=parts.columns[index], share=shares[index]) for index in order]


def columns_without_clear_effect(fitted: Fitted, ranked: list[Driver]) -> list[str]:
    """Those for which Wald's test of all their terms together cannot tell them from noise."""
    fit, equation = fitted.fit, fitted.equation
    unclear = []
    # Two columns that say the same share their evidence, so a large share speaks for itself.
    for column in (driver.column for driver in ranked if driver.share < _SPEAKING_SHARE):
        spans = equation.recipe.spans
        terms = [t for t in spans if any(equation.squares.owner(f.column) == column for f in t)]
        weak = [fitted.weak_pairs[term] for term in terms if term in fitted.weak_pairs]
        own = [place for term in terms if term not in fitted.weak_pairs for place in spans[term]]
        places = fit.free[np.isin(fit.free, own)]
        errors = np.sqrt(fit.covariance.diagonal()[places])
        if not errors.all():  # An exact fit.
            continue
        z = fit.coefficients[places] / errors
        correlation = fit.covariance[np.ix_(places, places)] / errors / errors[:, None]
        statistic = float(z @ np.linalg.solve(correlation + _JITTER * np.eye(len(z)), z))
        counted = (
            np.ones(len(z)) if fit.degrees_of_freedom is None else fit.degrees_of_freedom[places]
        )
        statistic += sum(pair.wald_statistic for pair in weak)
        freedom = float(counted.sum()) + sum(pair.degrees_of_freedom for pair in weak)
        if special.chdtrc(max(freedom, 1), max(statistic, 0)) > _NOISE_PASSES / len(ranked):
            unclear.append(column)
    return unclear


def dominance_notes(ranked: list[Driver], clock_column: str | None) -> list[Note]:
    ranked = [driver for driver in ranked if driver.column != clock_column]
    if len(ranked) < 2 or ranked[0].share < max(_DOMINANT_SHARE, _DOMINANT_RATIO * ranked[1].share):
        return []
    message = (
        f"'{ranked[0].column}' makes {ranked[0].share:.0%} of the variation in the scores. Check "
        "that it is known before the outcome; if it is not, train without it."
    )
    return [note("dominant_column", message, ranked[0].column, remedy="Put it in `exclude`.")]
