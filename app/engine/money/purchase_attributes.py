"""What a customer's first order says of them: its size, its day, and the named columns."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias, TypeGuard

import numpy as np

from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.purchase_process import PurchaseHistories

# Enough to follow a change within some months, and few enough to read.
_COHORTS = 8
_FEWEST_IN_A_STEP = 50
# A first order begins to count as very large so many standard deviations above the usual one, on a
# log scale, and fully does one further on. Chance alone takes 1 customer in 160 past the first.
_LARGE_FROM = 2.5
_QUARTILES_APART = 1.349
# Where most first orders are of one price, it takes about twice that to be very large.
_LEAST_SPREAD = 0.3
# Beyond so many standard deviations, too few customers show how size bears on coming back.
_FARTHEST = 3.5


class Arrivals(NamedTuple):
    """Each customer's first purchase. `features` has a column for each that the model reads.

    An amount or a number that is not known is NaN. A category is its place among the model's
    levels, or NaN for any other.
    """

    days: Integers
    amounts: Floats
    features: Floats

    def take(self, rows: Integers | slice) -> "Arrivals":
        return Arrivals(self.days[rows], self.amounts[rows], self.features[rows])


@dataclass(frozen=True)
class Size:
    """The log of the first order over the `typical` one. `spread` is its standard deviation."""

    typical: float
    spread: float
    kind: Literal["first_order", "large_first_order"]

    @property
    def terms(self) -> list[str]:
        return [self.kind]

    def columns(self, arrivals: Arrivals, *, of_spend: bool = False) -> Floats:
        """Spend follows the first order however large it is."""
        logs = np.log(np.where(arrivals.amounts > 0, arrivals.amounts / self.typical, 1))[None]
        if self.kind == "large_first_order":
            return np.clip(logs / self.spread - _LARGE_FROM, 0, 1)
        bound = _FARTHEST * self.spread
        return np.clip(logs, -bound, np.inf if of_spend else bound)

    @property
    def name(self) -> str:
        return "first_order"

    def examples(self) -> dict[str, Floats]:
        """Some values in words, each with its column of the design. So too for the others."""
        if self.kind == "first_order":
            return {"twice the size": np.log([2])}
        least = self.typical * np.exp((_LARGE_FROM + 1) * self.spread)
        return {f"very large, from about {float(f'{least:.2g}'):,.12g}": np.ones(1)}


@dataclass(frozen=True)
class Bins:
    """A number, in classes that begin at the `edges`. With no `feature`, it is the first day.

    An effect is that of being below an edge, so that shrinkage draws neighbours together.
    `shares` of the customers are below each, and stand in for a number that is not known.
    """

    name: str
    feature: int | None
    edges: list[float]
    shares: list[float]
    kind: Literal["steps"] = "steps"

    @property
    def terms(self) -> list[str]:
        return [f"{self.name}<{self.label(edge)}" for edge in self.edges]

    def label(self, edge: float) -> str:
        return str(np.datetime64(int(edge), "D")) if self.feature is None else f"{edge:.12g}"

    def examples(self) -> dict[str, Floats]:
        edges = list(map(self.label, self.edges))
        below = "before" if self.feature is None else "under"
        between = [f"from {low}, {below} {high}" for low, high in pairwise(edges)]
        classes = [f"{below} {edges[0]}", *between, f"from {edges[-1]}"]
        columns = np.triu(np.ones((len(classes), len(edges)))) - self.shares
        return dict(zip(classes, columns, strict=True))

    def columns(self, arrivals: Arrivals, *, of_spend: bool = False) -> Floats:
        values = arrivals.days if self.feature is None else arrivals.features[:, self.feature]
        edges, shares = np.array([self.edges, self.shares])[..., None]
        return np.where(np.isnan(values), 0, (values < edges) - shares)


@dataclass(frozen=True)
class Categories:
    """A value that is not among the `labels` counts as the average one, by their `shares`."""

    name: str
    feature: int
    labels: list[str]
    shares: list[float]
    kind: Literal["categories"] = "categories"

    @property
    def terms(self) -> list[str]:
        return [f"{self.name}={label}" for label in self.labels]

    def examples(self) -> dict[str, Floats]:
        return dict(zip(self.labels, np.eye(len(self.labels)) - self.shares, strict=True))

    def columns(self, arrivals: Arrivals, *, of_spend: bool = False) -> Floats:
        codes, places = arrivals.features[:, self.feature], np.arange(len(self.labels))[:, None]
        return np.where(np.isnan(codes), 0, (codes == places) - np.array(self.shares)[:, None])


Attribute: TypeAlias = Size | Bins | Categories


def is_named(attribute: Attribute) -> TypeGuard[Bins | Categories]:
    """Whether it is one of the request's `features`."""
    return not isinstance(attribute, Size) and attribute.feature is not None


def design(attributes: list[Attribute], arrivals: Arrivals, *, of_spend: bool = False) -> Floats:
    """A row for each of their terms, and a column for each customer."""
    columns = (each.columns(arrivals, of_spend=of_spend) for each in attributes)
    return np.vstack([np.zeros((0, len(arrivals.days))), *columns])


def sizes_of(amounts: Floats) -> list[Size]:
    logs = np.log(amounts[amounts > 0])
    if not len(logs) or not np.ptp(logs):
        return []
    low, middle, high = np.quantile(logs, [0.25, 0.5, 0.75])
    typical, spread = (
        float(np.exp(middle)),
        max(float(high - low) / _QUARTILES_APART, _LEAST_SPREAD),
    )
    return [Size(typical, spread, "first_order"), Size(typical, spread, "large_first_order")]


def days_to_show(histories: PurchaseHistories) -> float:
    """How long new customers must be watched to show what they are like: two usual gaps.

    Their first days say more about how soon anybody buys again than about them.
    """
    back = histories.repeats > 0
    return 2 * float(np.median(histories.last[back] / histories.repeats[back])) if back.any() else 0


def cohorts_of(arrivals: Arrivals, histories: PurchaseHistories) -> list[Bins]:
    latest = (arrivals.days + histories.age).max() - days_to_show(histories)
    return steps_of("first_purchase", None, arrivals.days.astype(np.float64), _COHORTS, latest)


def steps_of(
    name: str, feature: int | None, values: Floats, most: int, last_edge: float = np.inf
) -> list[Bins]:
    """Classes of about equal size, or none if the values are too few or too much alike."""
    values = np.sort(values[~np.isnan(values)])
    classes = min(most, len(values) // _FEWEST_IN_A_STEP)
    cuts = values[np.arange(1, classes) * len(values) // max(classes, 1)]
    # Where many share the lowest value, the next class begins just above it.
    above = np.searchsorted(values, values[:1], "right")
    below = np.unique(np.maximum(np.searchsorted(values, cuts), above))
    below = below[len(values) - below >= _FEWEST_IN_A_STEP / 2]
    below = below[values[below] <= last_edge]
    if not len(below):
        return []
    return [Bins(name, feature, values[below].tolist(), (below / len(values)).tolist())]
