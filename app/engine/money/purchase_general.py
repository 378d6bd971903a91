"""The general model of buying: lives on a clock, with attributes that move them and the spend."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
from pydantic import Field

from app.engine.money.purchase_attributes import Attribute, design
from app.engine.money.purchases import Buyers, Buying
from app.engine.stats.arrays import Floats
from app.engine.stats.purchase_lives import Lives, Pasts
from app.engine.stats.purchase_timing import TradingClock
from app.engine.stats.spend import Spend

Moved: TypeAlias = Literal["rate", "dropout", "spend"]
MOVED: tuple[Moved, ...] = ("rate", "dropout", "spend")
# A variance needs no more steps of time than these shares of the horizon.
_ROUGH_TIMES = np.array([0.1, 0.3, 0.6, 1])


@dataclass(frozen=True)
class Structure:
    """What a general model is, apart from its estimates. `stages` is the k of its gaps.

    The two corrections multiply its forecasts, for what its rewinds kept missing.
    """

    clock: TradingClock
    stages: int
    attributes: list[Annotated[Attribute, Field(discriminator="kind")]]
    purchases_correction: float = 1.0
    spend_correction: float = 1.0

    @property
    def terms(self) -> list[str]:
        return [term for each in self.attributes for term in each.terms]


def pasts_of(buyers: Buyers, clock: TradingClock) -> Pasts:
    (repeats, last, age), first = buyers.histories, buyers.arrivals.days
    return Pasts(repeats, *(clock.weeks_between(first, first + days) for days in (last, age)))


def lives_of(pasts: Pasts, stages: int, own: Mapping[str, float], moved: Floats) -> Lives:
    """`moved` has the logs of what attributes multiply each one's rate and dropout by."""
    rate, dropout = np.exp(moved)
    mu = own["mu"] * dropout if "mu" in own else None
    alpha, b = own["alpha"] / rate, own["b"] / dropout
    return Lives(pasts, stages, own["r"], alpha, own["a"], b, mu, own.get("v", 0))


def spend_design(attributes: list[Attribute], buyers: Buyers) -> Floats:
    """A first order that went back says nothing of size, so it counts less the share returned."""
    kept = buyers.arrivals.amounts * (1 - buyers.spending.returned)
    return design(attributes, buyers.arrivals._replace(amounts=kept), of_spend=True)


@dataclass(frozen=True)
class GeneralBuying(Buying):
    """`estimates` are by term. An effect's term is such as `rate:channel=web`, and 0 if absent."""

    structure: Structure
    estimates: Mapping[str, float]

    @classmethod
    def of(cls, structure: Structure, estimates: Mapping[str, float], spend: Spend | None) -> Self:
        return cls(structure, estimates, spend=spend, clock=structure.clock)

    def effects(self, moved: Moved, terms: list[str]) -> Floats:
        return np.array([self.estimates.get(f"{moved}:{term}", 0.0) for term in terms])

    def lives(self, buyers: Buyers) -> Lives:
        structure = self.structure
        effects = np.array([self.effects(each, structure.terms) for each in MOVED[:2]])
        moved = effects @ design(structure.attributes, buyers.arrivals)
        return lives_of(pasts_of(buyers, self.clock), structure.stages, self.estimates, moved)

    def _of_each(self, buyers: Buyers, measure: Callable[[Lives], Floats]) -> Floats:
        return np.concatenate(buyers.in_chunks(lambda some: measure(self.lives(some))))

    def alive(self, buyers: Buyers) -> Floats:
        return self._of_each(buyers, Lives.alive)

    def weekly_rate(self, buyers: Buyers) -> Floats:
        return self.structure.purchases_correction * self._of_each(buyers, Lives.weekly_rate)

    def chance_to_buy(self, buyers: Buyers, weeks: float) -> Floats:
        times = self.times_until(buyers.today, weeks)
        times *= self.clock.weeks_after(buyers.today, np.array([weeks])) / times[-1]
        return self._of_each(buyers, lambda lives: lives.chance_to_buy(times)[-1]).clip(0, 1)

    def purchases(self, buyers: Buyers, times: Floats, weights: Floats) -> Floats:
        weights = self.structure.purchases_correction * weights
        return self._of_each(buyers, lambda lives: lives.purchases(times).T @ weights)

    def pairs_of_purchases(self, buyers: Buyers, weeks: float) -> Floats:
        times = _ROUGH_TIMES * self.clock.weeks_after(buyers.today, np.array([weeks]))
        pairs = self._of_each(buyers, lambda lives: lives.pairs_of_purchases(times)[-1])
        return self.structure.purchases_correction**2 * pairs

    def spend_of(self, buyers: Buyers) -> Floats:
        if (spend := self.spend) is None:
            return super().spend_of(buyers)
        effects = self.effects("spend", self.structure.terms)

        def expected(some: Buyers) -> Floats:
            scales = np.exp(effects @ spend_design(self.structure.attributes, some))
            return spend.expected(some.spending, scales)

        return self.structure.spend_correction * np.concatenate(buyers.in_chunks(expected))
