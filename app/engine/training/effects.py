"""Average marginal effects: what a change in one column does, averaged over the training leads.

They need the rows, so they are worked out in training and stored with the version.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from app.engine.features.encodings import BLANK_LABEL, PRIVATE_BELOW_LEADS, CategoryEncoding, Filled
from app.engine.features.recipe import Recipe, bases_of, basis
from app.engine.features.terms import Factor, Term
from app.engine.stats.arrays import Floats, Integers, Mask
from app.engine.stats.links import BinaryLink, Link
from app.engine.stats.measures import Z95
from app.engine.stats.threads import heartbeat
from app.engine.training.figures import Figure, optional
from app.engine.training.fitting import Fitted
from app.engine.training.overlap import Overlap
from app.engine.training.profiles import Profile, Profiles
from app.engine.training.sample import Sample

# Every row counts while rows times changes stay under the first figure; else a sample does.
# A weak pair makes each change dearer by so much.
_WORK_A_WEAK_PAIR = 1.0
_EXACT_WORK = 1e7
_SAMPLED_WORK = 1.5e6
_FEWEST_ROWS = 3000
# Of a numerical derivative, in standard deviations: about the cube root of a float's precision.
_STEP = 1e-5
# A swing runs between the outer two of these quantiles. A turn is looked for at the others.
_TURNING_SHARES = (0.1, 0.3, 0.5, 0.7, 0.9)
# Another column changes along with a value if that leaves at most this share of the standard error.
_SHARPENED = 0.7


class Swing(BaseModel):
    """The effect of going from a low value of a number to a high one."""

    low: float = Field(
        description="Where it starts: the value that a tenth of the leads are below."
    )
    high: float = Field(description="Where it ends: the value that a tenth of the leads are above.")
    effect: float = Field(description="The mean change in probability, or in the amount.")
    ci_low: Figure = Field(description="The low end of its 95% interval.")
    ci_high: Figure = Field(description="The high end of its 95% interval.")

    @property
    def is_clear(self) -> bool:
        return (self.ci_low or 0) * (self.ci_high or 0) > 0


class JointEffect(BaseModel):
    """A change of value, together with the change in other columns that comes with it."""

    columns: list[str] = Field(description="They change too, to what leads of each value have.")
    effect: float = Field(description="The mean change in probability, or in the amount.")
    ci_low: Figure = Field(description="The low end of its 95% interval.")
    ci_high: Figure = Field(description="The high end of its 95% interval.")


class MarginalEffect(BaseModel):
    column: str = Field(description="A column of the model.")
    level: str | None = optional("For a category: the value that is compared with `reference`.")
    reference: str | None = optional("For a category: its commonest value.")
    marginal_effect: float = Field(
        description="The mean change in probability (0.01 is one point), or in the amount: for one "
        "more unit of a number, for yes against no, or for `level` against `reference`."
    )
    std_error: Figure = Field(description="How far the marginal effect may be off.")
    ci_low: Figure = Field(description="The low end of its 95% interval.")
    ci_high: Figure = Field(description="The high end of its 95% interval.")
    swing: Swing | None = None
    legs: list[Swing] = Field(
        [], description="For a curve that turns within its swing: up to the turn, and on from it."
    )
    profile: Profile | None = None
    joint: JointEffect | None = optional(
        "Where a value goes so closely with other columns that its own effect is unclear, and the "
        "effect of them together is clear."
    )

    @property
    def is_clear(self) -> bool:
        return (self.ci_low or 0) * (self.ci_high or 0) > 0


class Mean(NamedTuple):
    """A weighted mean of predictions, and its gradient in the coefficients."""

    value: float
    gradient: Floats


class Value(NamedTuple):
    """One value of a column: the `changes` that give it to all, and the `rows` that have it."""

    changes: Mapping[str, Filled | Integers]
    rows: Mask
    mean: Mean


def marginal_effects(fitted: Fitted, sample: Sample, link: Link) -> list[MarginalEffect]:
    encodings = fitted.equation.recipe.encodings.values()
    changes = (1 + _WORK_A_WEAK_PAIR * len(fitted.weak_pairs)) * sum(
        len(each.labels) if isinstance(each, CategoryEncoding) else 4 for each in encodings
    )
    leads = float(sample.by_lead[1].sum())
    rows = sample.frame.rows
    if rows * changes > _EXACT_WORK:
        sample = sample.at_most(max(int(_SAMPLED_WORK / changes), _FEWEST_ROWS))
    population = Population(fitted, sample, link, sample.frame.rows / rows)
    columns = fitted.equation.contributions.columns
    effects = [effect for column in columns for effect in population.effects(column)]
    profiles = Profiles(fitted.equation, sample, link)
    for effect in effects:
        if effect.swing:
            heartbeat()
            effect.profile = profiles.along(effect.column)
    # A level that was dropped as redundant has no effect of its own, which is not an effect of 0.
    effects = [effect for effect in effects if effect.marginal_effect or effect.std_error]
    return [each for each in effects if not _rests_on_few(each, fitted.equation.recipe, leads)]


def _rests_on_few(effect: MarginalEffect, recipe: Recipe, leads: float) -> bool:
    """The effect of a level that a few leads have says only what became of them."""
    encoding = recipe.encodings[effect.column]
    if effect.level is None:
        return False
    if not isinstance(encoding, CategoryEncoding):
        return round(encoding.blank_share * leads) < PRIVATE_BELOW_LEADS
    code = encoding.labels.index(effect.level)
    is_thin = encoding.thin and code == encoding.pool_code
    return is_thin or round(encoding.shares[code] * leads) < PRIVATE_BELOW_LEADS


class Population:
    """The `sample` is this `share` of the rows that were fitted."""

    def __init__(self, fitted: Fitted, sample: Sample, link: Link, share: float) -> None:
        self._recipe, self._squares = fitted.equation.recipe, fitted.equation.squares
        self._fit, self._link, self._weights = (
            fitted.fit,
            link,
            sample.weights / sample.weights.sum(),
        )
        self._weak_root, self._leads = fitted.weak_pairs_root.T, sample.leads
        self._encoded = self._recipe.encode(sample.frame)
        self._overlap = Overlap(sample, self._encoded, share)
        self._design, _ = self._recipe.design(self._encoded, sample.frame.rows, scaled=False)
        self._bases = bases_of([t for t in self._recipe.terms if len(t) > 1], self._encoded)
        self._without = lru_cache(1)(self._scores_without)

    def effects(self, column: str) -> Iterator[MarginalEffect]:
        encoding, rows = self._recipe.encodings[column], len(self._weights)
        present = self._encoded[column]
        if isinstance(encoding, CategoryEncoding):
            assert not isinstance(present, Filled)
            *levels, reference = (
                self._value({column: np.full(rows, code, present.dtype)}, present == code)
                for code in range(len(encoding.labels))
            )
            for label, level in zip(encoding.labels, levels, strict=False):
                yield self._contrast(column, level, reference, label, encoding.labels[-1])
            return
        assert isinstance(present, Filled)
        if encoding.kind == "boolean":
            yes, no = (self._value(self._all(column, x), present.values == x) for x in (1.0, 0.0))
            yield self._contrast(column, yes, no)
        elif encoding.high > encoding.low and not present.blank.all():
            effect = self._derivative(column, present, encoding.high - encoding.low)
            effect.swing, effect.legs = self._swings(column, present, curved=encoding.held)
            yield effect
        if (Factor(column, "blank"),) in self._recipe.spans:
            blank, filled = (
                self._value(self._all(column, encoding.typical, blank=x), present.blank == x)
                for x in (True, False)
            )
            yield self._contrast(column, blank, filled, BLANK_LABEL, "its typical value")

    def _value(self, changes: Mapping[str, Filled | Integers], rows: Mask) -> Value:
        return Value(changes, rows, self._mean(changes))

    def _contrast(
        self,
        column: str,
        value: Value,
        base: Value,
        level: str | None = None,
        reference: str | None = None,
    ) -> MarginalEffect:
        """Of one value against another, and if that is unclear, with what goes with them."""
        effect = sharpest = self._effect(column, value.mean, base.mean, level, reference)
        if effect.is_clear or not effect.std_error:
            return effect
        along: list[str] = []
        apart = self._overlap.columns_apart((value.rows, base.rows), effect.std_error)
        for other in (name for name in apart if name != column and name not in self._squares):
            changed, unchanged = (
                self._mean(
                    self._squares.follow(self._overlap.as_among(each.rows, [*along, other]))
                    | dict(each.changes)
                )
                for each in (value, base)
            )
            tried = self._effect(column, changed, unchanged)
            if (tried.std_error or 0) < _SHARPENED * (sharpest.std_error or 0):
                along, sharpest = [*along, other], tried
        if sharpest.is_clear:
            effect.joint = JointEffect(
                columns=along,
                effect=sharpest.marginal_effect,
                ci_low=sharpest.ci_low,
                ci_high=sharpest.ci_high,
            )
        return effect

    def _derivative(self, column: str, present: Filled, width: float) -> MarginalEffect:
        own = (f for term in self._recipe.terms for f in term if f.column == column)
        step: Floats = np.full(1, _STEP * (present.values.std() or width))
        if poles := [factor.pole for factor in own if factor.pole is not None]:
            step = _STEP * (present.values - max(poles))
        # Far from zero a tiny step would be lost to rounding, and the effect with it.
        step = np.maximum(step, _STEP**2 * np.abs(present.values))
        weights = self._weights * ~present.blank
        weights = weights / weights.sum() / (2 * step)
        above, below = (
            self._mean(self._moved(column, present.values + change, present.blank), weights)
            for change in (step, -step)
        )
        return self._effect(column, above, below, is_slope=True)

    def _swings(self, column: str, present: Filled, *, curved: bool) -> tuple[Swing, list[Swing]]:
        """The whole swing, and its two legs if it clearly goes one way and then the other."""
        weights = self._weights
        if self._leads:
            present = self._recipe.number(column).encode(self._leads.frame.columns[column])
            weights = self._leads.counts
        values, weights = present.values[~present.blank], weights[~present.blank]
        shares = _TURNING_SHARES if curved else _TURNING_SHARES[:: len(_TURNING_SHARES) - 1]
        points = np.unique(np.quantile(values, shares, weights=weights, method="inverted_cdf"))
        if len(points) == 1:
            points = np.array([values.min(), values.max()])
        means = [self._mean(self._all(column, point)) for point in points]

        def swing(start: int, end: int) -> Swing:
            change = self._effect(column, means[end], means[start])
            return Swing(
                low=points[start],
                high=points[end],
                effect=change.marginal_effect,
                ci_low=change.ci_low,
                ci_high=change.ci_high,
            )

        heights = np.array([mean.value for mean in means])
        turns = {int(heights.argmin()), int(heights.argmax())} - {0, len(points) - 1}
        both = ([swing(0, turn), swing(turn, -1)] for turn in sorted(turns))
        return swing(0, -1), next((legs for legs in both if all(x.is_clear for x in legs)), [])

    def _all(self, column: str, value: float, *, blank: bool = False) -> dict[str, Filled]:
        rows = len(self._weights)
        return self._moved(column, np.full(rows, value), np.full(rows, blank))

    def _moved(self, column: str, values: Floats, blank: np.ndarray) -> dict[str, Filled]:
        return self._squares.follow({column: Filled(values, blank)})

    def _mean(
        self, changes: Mapping[str, Filled | Integers], weights: Floats | None = None
    ) -> Mean:
        """Only the terms with a changed column are worked out again."""
        heartbeat()
        weights = self._weights if weights is None else weights
        recipe, (touched, rest) = self._recipe, self._without(frozenset(changes))
        moved = {factor for term in touched for factor in term if factor.column in changes}
        bases = self._bases | {factor: basis(factor, changes[factor.column]) for factor in moved}
        entries = {term: list(recipe.entries(term, bases)) for term in touched}
        scores = sum((self._added(term, own) for term, own in entries.items()), rest)
        slopes = weights * self._link.density(scores)
        gradient = self._design.transposed_times(slopes)
        for term, own in entries.items():
            span = recipe.spans[term]
            gradient[span.start : span.stop] = sum(
                np.bincount(
                    place if np.ndim(place) else np.full(len(slopes), place),
                    slopes if weight is None else slopes * weight,
                    len(span),
                )
                for place, weight in own
            )
        return Mean(float(weights @ self._link.mean(scores)), gradient)

    def _scores_without(self, columns: frozenset[str]) -> tuple[list[Term], Floats]:
        """The terms that read these columns, and the scores without those terms."""
        recipe = self._recipe
        touched = [term for term in recipe.terms if any(f.column in columns for f in term)]
        others = self._fit.coefficients.copy()
        for term in touched:
            others[recipe.spans[term]] = 0
        return touched, self._design.times(others)

    def _added(self, term: Term, entries: Iterable[tuple[Any, Any]]) -> Any:
        table = self._fit.coefficients[self._recipe.spans[term].start :]
        return sum(table.take(at) if x is None else table.take(at) * x for at, x in entries)

    def _effect(
        self,
        column: str,
        changed: Mean,
        base: Mean,
        level: str | None = None,
        reference: str | None = None,
        *,
        is_slope: bool = False,
    ) -> MarginalEffect:
        """The delta method: the variance of a function of b is `gᵀ·V·g`, with g its gradient."""
        effect, gradient = changed.value - base.value, changed.gradient - base.gradient
        fit = self._fit
        coefficients, covariance = fit.unshrunk or (fit.coefficients, fit.covariance)
        joint, weak = gradient[: len(covariance)], self._weak_root @ gradient
        error = float(np.sqrt(abs(joint @ covariance @ joint) + weak @ weak))
        size = len(joint)
        centre = effect + float(joint @ (coefficients[:size] - fit.coefficients[:size]))
        # Tuning keeps the columns that chance has flattered, so the shrunk effect has a margin too.
        low, high = min(centre, effect) - Z95 * error, max(centre, effect) + Z95 * error
        if isinstance(self._link, BinaryLink) and not is_slope:
            # From one probability to another, no change is larger than this.
            low, high = max(low, -1.0), min(high, 1.0)
        return MarginalEffect(
            column=column,
            level=level,
            reference=reference,
            marginal_effect=effect,
            std_error=error,
            ci_low=low,
            ci_high=high,
        )
