"""An outcome that is a number, under least squares, and the columns that give it away."""

from collections.abc import Callable

import numpy as np
from scipy import special

from app.engine.explaining.number_formats import number, percent
from app.engine.features.frame import Values
from app.engine.money.economics import Economics
from app.engine.stats import measures
from app.engine.stats.arrays import Floats, Mask
from app.engine.stats.held_out import HeldOut
from app.engine.stats.links import LINKS
from app.engine.tables.table import Levels
from app.engine.training.figures import Statistics, Validation
from app.engine.training.leakage import find_leak_beyond_facts
from app.engine.training.outcome_type import (
    FEWEST_EVENTS,
    Attained,
    OutcomeType,
    information_criteria,
    too_few_events,
)
from app.engine.training.sample import Sample
from app.errors import Problem

# A segment with fewer rows, in all or for each term, is scored better by the pooled model.
_SEGMENT_ROWS = 20
_SEGMENT_ROWS_PER_TERM = 5
# A fit that leaves less than this share of the variance has only rounding errors.
_EXACT = 1e-12
# An amount that is zero so often hides a yes/no outcome: whether there was a sale at all.
_OFTEN_ZERO = 0.25
# A scale from 0 to 10 has so many points, and its zero is just its low end.
_SCALE_POINTS = 11
# A column restates the amount if so many rows, and this share, have one ratio up to rounding.
_FEWEST_ROWS = 10
_SHARE_ALIKE = 0.9
_ROUNDING = 1e-3


def buyers(sample: Sample) -> Floats | None:
    """Who has an amount at all, if that is an outcome of its own."""
    amounts = sample.outcomes
    often_zero = np.average(amounts == 0, weights=sample.counts) >= _OFTEN_ZERO
    return (amounts != 0) * 1.0 if often_zero and len(np.unique(amounts)) > _SCALE_POINTS else None


def restates(values: Values, amounts: Floats) -> str | None:
    """The evidence that a column is the amount itself in another unit, as a sentence, or None."""
    if isinstance(values, Levels):
        return None
    both = (amounts != 0) & (values != 0) & ~np.isnan(values)
    if both.sum() < max(_FEWEST_ROWS, (amounts != 0).sum() / 2) or np.ptp(amounts[both]) == 0:
        return None
    with np.errstate(all="ignore"):
        ratios = values[both] / amounts[both]
        ratio = np.median(ratios)
        alike = int((np.abs(ratios / ratio - 1) < _ROUNDING).sum())
    if alike < _SHARE_ALIKE * both.sum():
        return None
    return f"It is {ratio:.4g} times the outcome in {alike:,} of {len(amounts):,} rows."


class Amounts(OutcomeType):
    def events(self, outcomes: Floats, counts: Floats) -> float:
        return float(counts.sum())

    def rare_events(self, sample: Sample) -> None:
        return None

    def strata(self, outcomes: Floats) -> Mask:
        return np.zeros(len(outcomes), bool)

    def require_enough(self, outcomes: Floats, counts: Floats, target: str) -> None:
        if np.ptp(outcomes) == 0:
            detail = f"The outcome '{target}' has only one value, so there is nothing to learn."
            raise Problem("single_outcome", detail, column=target)
        if counts.sum() < FEWEST_EVENTS:
            raise too_few_events(target, f"rows; there are {counts.sum():g}")

    def leak_finder(self, sample: Sample) -> Callable[[str], str | None]:
        bought = buyers(sample)

        def evidence(name: str) -> str | None:
            values = sample.frame.columns[name]
            if (found := restates(values, sample.outcomes)) or bought is None:
                return found
            return find_leak_beyond_facts(name, values, bought, sample.informative_counts)

        return evidence

    def centre_and_unit(self, outcomes: Floats) -> tuple[float, float]:
        return float(outcomes.mean()), float(outcomes.std()) or 1.0

    def error_variance(self, fit: Attained, leads: float) -> float:
        return max(-2 * fit.value / max(leads - fit.parameters, 1), 0.0)

    def residual_degrees_of_freedom(self, parameters: float, leads: float) -> float:
        return leads - parameters

    def statistics(self, sample: Sample, fit: Attained) -> Statistics:
        weights, leads = sample.weights, sample.counts.sum()
        mean, squares = np.average(sample.outcomes, weights=weights), np.abs(2 * fit.value)
        with np.errstate(all="ignore"):
            r2 = 1 - squares / (weights @ (sample.outcomes - mean) ** 2)
            log_likelihood = -leads / 2 * (np.log(2 * np.pi * squares / leads) + 1)
        return information_criteria(Attained(log_likelihood, fit.parameters), leads, r2=r2)

    def nested_p_value(
        self, sample: Sample, simple: Attained, rich: Attained, leads: float
    ) -> float:
        """The F test."""
        gain, added = max(rich.value - simple.value, 0.0), rich.parameters - simple.parameters
        unexplained = max(-rich.value, _EXACT * leads * float(sample.outcomes.var()))
        ratio = gain / added / (unexplained / (leads - rich.parameters))
        return float(special.fdtrc(added, leads - rich.parameters, ratio))

    def carries_a_model(
        self, segment: Sample, terms: float, share: float, error_variance: Callable[[], float]
    ) -> bool:
        if segment.frame.rows <= terms:
            return False
        if segment.counts.sum() / share >= max(_SEGMENT_ROWS, _SEGMENT_ROWS_PER_TERM * terms):
            return True
        return bool(error_variance() < _EXACT * segment.outcomes.var())

    def losses(self, held_out: HeldOut) -> Floats:
        return (held_out.outcomes - held_out.scores) ** 2

    def judge(
        self,
        validation: Validation,
        held_out: HeldOut,
        ranked: measures.Ranked,
        economics: Economics | None,
    ) -> None:
        errors, weights = held_out.outcomes - held_out.scores, held_out.weights
        departures = (held_out.outcomes - validation.calibration.actual) ** 2
        variance = float(np.average(departures, weights=weights))
        validation.rmse = float(np.sqrt(np.average(errors**2, weights=weights)))
        validation.mae = float(np.average(np.abs(errors), weights=weights))
        validation.r2 = 1 - validation.rmse**2 / variance if variance else None
        if measures.mean_with_interval(departures - errors**2, held_out).low <= 0:
            validation.verdict = (
                "The model did not reliably beat guessing the average, on rows it had not seen."
            )
        else:
            validation.verdict = (
                "The model beats guessing the average: on rows it had not seen, it explained "
                f"{percent(validation.r2)} of the variation, and a prediction was off by "
                f"{number(validation.mae)} on average."
            )


AMOUNTS = Amounts(LINKS["linear"])
