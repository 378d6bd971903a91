"""The fit of a general model: its purchases, its spend, and which attributes move them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from app.engine.families.purchases.textbook_fit import DROPOUT_FROM_NOISE, NO_DROPOUT, paying
from app.engine.money.purchase_attributes import Attribute, Bins, design, is_named
from app.engine.money.purchase_general import (
    GeneralBuying,
    Moved,
    Structure,
    lives_of,
    pasts_of,
    spend_design,
)
from app.engine.money.purchases import WEEKS_A_YEAR, Buyers
from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.attribute_effects import (
    SCALES,
    AttributeRegression,
    NormalPrior,
    Summit,
    climb,
    supported_spread,
)
from app.engine.stats.measures import Z95
from app.engine.stats.purchase_process import DAYS_A_WEEK, LARGEST_SHAPE
from app.engine.stats.spend import Spend, spend_slopes
from app.engine.training.figures import Coefficient, Statistics

Named: TypeAlias = dict[str, float]

# So many customers show where the maximum is and which attributes matter. All then move it.
_SAMPLE = 24_000
# The log Bayes factor by which an attribute that nobody named earns its place: 7 to 1.
_EVIDENCE = 2.0
# As many as the other models have.
_DRAWS = 20
# Weak priors on a log scale, which keep a limit such as "nobody drops out" at a finite distance.
# For the purchases: the mean rate, r, the odds a/b, a, mu (a fifth a year) and v.
_LIFE_CENTRE = np.log([1, 1, 0.1, 1, 0.2 / WEEKS_A_YEAR, 0.15])
_LIFE_SPREAD = np.array([3, 2, 2.5, 1.5, 2, 1.5])
# The place of the odds among those, and the odds that stand for no dropout after a purchase.
_ODDS, _NO_ODDS = 2, 1e-6
# For the spend: p·gamma/q in typical purchases, p and q.
_SPEND_CENTRE, _SPEND_SPREAD = np.log([1, 4, 4]), np.array([3.0, 2, 2])
# Squared scores add up to about Fisher's information. Under this share, the fit is near exact.
_SHARE_OF_FISHERS = 0.5


@dataclass(frozen=True)
class PartFit:
    """One of the two fits. `own` names the parameters at a point, without the effects."""

    summit: Summit
    own: Callable[[Floats], Named]
    moved: tuple[Moved, ...]
    terms: list[str]

    def estimates(self, point: Floats) -> Named:
        names = [f"{moved}:{term}" for moved in self.moved for term in self.terms]
        first = len(point) - len(names)
        effects = zip(names, point[first:].tolist(), self.summit.free[first:], strict=True)
        return self.own(point) | {name: effect for name, effect, free in effects if free}

    @property
    def best(self) -> Named:
        return self.estimates(self.summit.point)

    def _strays(self) -> Floats:
        """Rows whose squares add up to the covariance."""
        variances, directions = np.linalg.eigh(self.summit.covariance)
        strays: Floats = (directions * np.sqrt(variances.clip(0))).T
        return strays

    def plausible(self, seed: int) -> list[Named]:
        """Drawn from the normal approximation, in opposite pairs."""
        strays = self._strays()
        drawn = np.random.default_rng(seed).normal(size=(_DRAWS // 2, len(strays))) @ strays
        return [self.estimates(self.summit.point + stray) for stray in (*drawn, *-drawn)]

    def coefficients(self) -> list[Coefficient]:
        """A parameter is positive, so its interval is even on a log scale. Effects are logs."""
        point, step = self.summit.point, 1e-4
        best, positive = self.best, len(self.own(point))

        def logs(named: Named) -> Floats:
            values = np.array(list(named.values()))
            return np.append(np.log(values[:positive]), values[positive:])

        moves = [logs(self.estimates(point + step * each)) - logs(best) for each in self._strays()]
        errors = np.linalg.norm(moves, axis=0) / step
        ends = logs(best) + Z95 * np.array([-errors, errors])
        ends[:, :positive] = np.exp(ends[:, :positive])
        errors[:positive] *= list(best.values())[:positive]
        return [
            Coefficient(term=term, estimate=estimate, std_error=error, ci_low=low, ci_high=high)
            for (term, estimate), error, low, high in zip(best.items(), errors, *ends, strict=True)
        ]


@dataclass(frozen=True)
class GeneralFit:
    """`structure` has the attributes that were tried, and that of `buying` those that matter."""

    structure: Structure
    purchases: PartFit
    spend: PartFit | None = None
    observed_mean: float = 1.0
    paying_share: float = 1.0

    @property
    def equations(self) -> dict[str, PartFit]:
        return {"main": self.purchases} | ({"spend": self.spend} if self.spend else {})

    @property
    def buying(self) -> GeneralBuying:
        found, spend = self.purchases.best, None
        if self.spend:
            found |= self.spend.best
            spend = Spend(
                found["p"], found["q"], found["gamma"], self.observed_mean, self.paying_share
            )
        terms = {term.partition(":")[2] for term in found}
        kept = [
            each for each in self.structure.attributes if is_named(each) or each.terms[0] in terms
        ]
        return GeneralBuying.of(replace(self.structure, attributes=kept), found, spend)

    @property
    def only_drifts(self) -> bool:
        """Whether nobody drops out after a purchase."""
        return not self.purchases.summit.free[_ODDS]

    def shows_dropout(self, buyers: Buyers) -> bool:
        gone = 1 - self.buying.alive(buyers).mean()
        if "mu" in self.purchases.best or not NO_DROPOUT <= gone < DROPOUT_FROM_NOISE:
            return bool(gone >= NO_DROPOUT)
        # Two standard errors then take the odds of dropping out to 0.
        return bool(Z95 * np.sqrt(self.purchases.summit.covariance[_ODDS, _ODDS]) < 1)

    def coefficients(self) -> dict[str, list[Coefficient]]:
        return {name: each.coefficients() for name, each in self.equations.items()}

    def plausible(self) -> list[Named]:
        draws = [each.plausible(seed) for seed, each in enumerate(self.equations.values())]
        return [
            {k: v for part in parts for k, v in part.items()} for parts in zip(*draws, strict=True)
        ]

    def statistics(self, customers: int, of_gaps: float) -> Statistics:
        """Those of the purchases. `of_gaps` is the part of the likelihood that the clock gives."""
        summit, clock = self.purchases.summit, self.structure.clock
        size = float(np.trace(summit.covariance @ summit.information))
        size += len(set(clock.season)) - 1 + bool(clock.trend) + (self.structure.stages > 1)
        value = summit.log_likelihood + of_gaps
        return Statistics(
            log_likelihood=value,
            aic=2 * size - 2 * value,
            bic=size * np.log(customers) - 2 * value,
            parameters=size,
        )


def fit_purchases(
    buyers: Buyers, structure: Structure, *, drifts: bool, near: GeneralFit | None = None
) -> GeneralFit:
    """`near` is a fit without attributes, from which this one starts.

    Where customers drift away, dropping out after a purchase has to earn its place beside that.
    Chance alone would give it some of the leavers, and make the others look more loyal.
    """
    stages = structure.stages

    def own(point: Floats) -> Named:
        rate, r, odds, a, mu, v = np.exp(point[:6]).tolist()
        r = _held(r)
        found = {"r": r, "alpha": r / (rate * stages), "a": a, "b": a / odds}
        return found | ({"mu": mu, "v": v} if drifts else {})

    def regression(some: Buyers) -> AttributeRegression:
        pasts = pasts_of(some, structure.clock)

        def kernel(point: Floats, moved: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
            lives = lives_of(pasts.take(rows), stages, own(point), moved)
            values, (r, alpha, a, b, mu, v) = lives.log_likelihood()
            by_r = (r + alpha) * (1 - lives.r / LARGEST_SHAPE)
            return values, np.array([-alpha, by_r, -b, a + b, mu, v]), np.array([-alpha, mu - b])

        return AttributeRegression(kernel, design(structure.attributes, some.arrivals), 2)

    repeats, last, _ = buyers.histories
    centre = _LIFE_CENTRE.copy()
    centre[0] = np.log((repeats.sum() + 1) / (last.sum() / DAYS_A_WEEK + 1))
    prior = NormalPrior(centre, _LIFE_SPREAD * [1, 1, 1, 1, drifts, drifts])
    # Silence can mean dropping out or slow buying, and either may be a local maximum.
    guesses = list(centre + np.array([[-0.7, 0, -1, 0, 0, 0], [0, 0, 1.5, 0, 0, 0]]))
    starts = [near.purchases.summit.point] if near else guesses
    only_drift = NormalPrior(centre.copy(), _LIFE_SPREAD * [1, 1, 0, 0, 1, 1])
    only_drift.centre[_ODDS] = np.log(_NO_ODDS)
    if near and near.only_drifts:
        prior = only_drift
    summit = _fit(regression, buyers, prior, starts, structure.attributes, 2)
    if drifts and not (near and "mu" in near.purchases.best):
        simpler = _fit(regression, buyers, only_drift, [summit.point], structure.attributes, 2)
        summit = summit if summit.log_likelihood > simpler.log_likelihood + _EVIDENCE else simpler
    return GeneralFit(structure, PartFit(summit, own, ("rate", "dropout"), structure.terms))


@dataclass(frozen=True)
class _SpendRegression(AttributeRegression):
    """Where prices repeat to the cent, the fit is exact. Its scores vanish, and so show nothing.

    Fisher's information on the scale of a customer's spend, `px·q / (px + q + 1)`, then stands in.
    """

    counts: Integers

    def information(self, point: Floats) -> Floats:
        from_scores = super().information(point)
        p, q = (_held(shape) for shape in np.exp(point[1:3]))
        fisher = p * self.counts * q / (p * self.counts + q + 1)
        if from_scores[0, 0] > _SHARE_OF_FISHERS * fisher.sum():
            return from_scores
        on_scale = np.vstack([np.ones_like(fisher), np.zeros((2, len(fisher))), self.design])
        return np.asarray(from_scores + (fisher * on_scale) @ on_scale.T)


def with_spend(fit: GeneralFit, buyers: Buyers) -> GeneralFit:
    attributes, payers = fit.structure.attributes, buyers.take(np.flatnonzero(paying(buyers)))
    typical = float(np.median(payers.spending.means))

    def own(point: Floats) -> Named:
        level, p, q = np.exp(point[:3]).tolist()
        p, q = _held(p), _held(q)
        return {"p": p, "q": q, "gamma": typical * level * q / p}

    def regression(some: Buyers) -> AttributeRegression:
        counts, means, _ = some.spending

        def kernel(point: Floats, moved: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
            p, q, gamma = own(point).values()
            values, by_p, by_q, by_gamma = spend_slopes(
                counts[rows], means[rows], p, q, gamma * np.exp(moved[0])
            )
            by_p = (by_p - by_gamma) * (1 - p / LARGEST_SHAPE)
            by_q = (by_q + by_gamma) * (1 - q / LARGEST_SHAPE)
            return values, np.array([by_gamma, by_p, by_q]), by_gamma[None]

        return _SpendRegression(kernel, spend_design(attributes, some), 1, counts)

    prior = NormalPrior(_SPEND_CENTRE, _SPEND_SPREAD)
    summit = _fit(regression, payers, prior, [_SPEND_CENTRE], attributes, 1)
    scales = np.exp(summit.point[3:] @ spend_design(attributes, payers))
    return replace(
        fit,
        spend=PartFit(summit, own, ("spend",), fit.structure.terms),
        observed_mean=float(np.mean(payers.spending.means / scales)),
        paying_share=len(scales) / int(np.count_nonzero(buyers.spending.counts)),
    )


def _held(shape: float) -> float:
    """Where customers or amounts are all alike, the likelihood would take a shape to infinity."""
    return 1 / (1 / shape + 1 / LARGEST_SHAPE)


def _fit(
    regression_of: Callable[[Buyers], AttributeRegression],
    buyers: Buyers,
    own: NormalPrior,
    starts: Sequence[Floats],
    attributes: list[Attribute],
    parameters: int,
) -> Summit:
    """First with room for every attribute, then with each at the scale that the data support."""
    customers = len(buyers.arrivals.days)
    sample = buyers
    if customers > _SAMPLE:
        sample = buyers.take(np.sort(np.random.default_rng(0).choice(customers, _SAMPLE, False)))
    regression = regression_of(sample)
    room = np.tile([_room(each) for each in attributes for _ in each.terms], parameters)
    prior = NormalPrior(np.append(own.centre, 0 * room), np.append(own.spread, room))
    summits = [climb(regression, prior, np.append(start, 0 * room)) for start in starts]
    summit = max(summits, key=lambda each: each.log_posterior)
    if attributes:
        blocks = list(_blocks(attributes, len(own.centre), parameters))
        prior = NormalPrior(prior.centre, supported_spread(summit, blocks))
        summit = climb(regression, prior, summit.point)
    if sample is buyers:
        return summit
    return climb(
        regression_of(buyers), prior, summit.point, summit.information * customers / _SAMPLE
    )


def _room(attribute: Attribute) -> float:
    """Steps add up, so each needs less."""
    return SCALES[-2] if isinstance(attribute, Bins) else SCALES[-1]


def _blocks(
    attributes: list[Attribute], first: int, parameters: int
) -> Iterator[tuple[Integers, float]]:
    """Slow buying and dropout look much alike, so an attribute moves both of them or neither."""
    sizes = [len(each.terms) for each in attributes]
    places = first + np.arange(parameters * sum(sizes)).reshape(parameters, -1)
    for attribute, rows in zip(
        attributes, np.split(places, np.cumsum(sizes)[:-1], axis=1), strict=True
    ):
        yield rows.ravel(), 0 if is_named(attribute) else _EVIDENCE
