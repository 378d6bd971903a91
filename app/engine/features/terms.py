"""Terms of a model: products of factors, each a function of one column."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, assert_never

import numpy as np

from app.errors import Problem

Shape = Literal["value", "log", "log1p", "blank", "levels", "curve", "renewal"]
# How a factor meets its coefficients. Most code needs to know no more of its shape.
Form = Literal["number", "levels", "curve"]

MAX_FACTORS = 3
# A tenure this close to a whole period has completed it, so the step is not at the whole number.
JUST_SHORT = 0.05
_MAX_COLONS = 12
_POWER = re.compile(r"(.+?)\s*\^\s*([2-4])", re.DOTALL)
_LOG = re.compile(r"log\s*\((.+)\)", re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True)
class Factor:
    """A number made from a column, or a set of coefficients chosen by the column.

    `levels` has one coefficient for each level. `curve` has one for each knot, with straight lines
    between the knots and level ends. The other shapes are single numbers. A `renewal` is 1 for
    `width` whole periods from `origin`, and again every `cycle` periods if that is not 0.
    """

    column: str
    shape: Shape = "value"
    power: int = 1
    origin: float = 0.0
    knots: tuple[float, ...] = ()
    width: float = 0.0
    cycle: float = 0.0

    @property
    def form(self) -> Form:
        match self.shape:
            case "value" | "log" | "log1p" | "blank" | "renewal":
                return "number"
            case "levels" | "curve":
                return self.shape
            case _:
                assert_never(self.shape)

    @property
    def is_number(self) -> bool:
        return self.form == "number"

    @property
    def bends(self) -> bool:
        match self.shape:
            case "log" | "log1p" | "curve" | "renewal":
                return True
            case "value":
                return self.power > 1
            case "blank" | "levels":
                return False
            case _:
                assert_never(self.shape)

    @property
    def pole(self) -> float | None:
        """For a logarithm, the value at which it falls to minus infinity."""
        match self.shape:
            case "log":
                return 0.0
            case "log1p":
                return -1.0
            case "value" | "blank" | "levels" | "curve" | "renewal":
                return None
            case _:
                assert_never(self.shape)

    def number(self, value: Any, blank: Any) -> Any:
        """The factor at one value or an array of them, by steps that give both the same digits."""
        match self.shape:
            case "value":
                base = result = value - self.origin if self.origin else value
                for _ in range(self.power - 1):
                    result = result * base
                return result
            case "blank":
                return blank * 1.0
            case "log":
                return np.log(value)
            case "log1p":
                return np.log1p(value)
            case "renewal":
                since = np.floor(value + JUST_SHORT) - self.origin
                in_cycle = since % self.cycle if self.cycle else since
                return ((since >= 0) & (in_cycle < self.width)) * 1.0
            case "levels" | "curve":
                raise TypeError(f"{self.shape} is no single number")
            case _:
                assert_never(self.shape)

    @property
    def name(self) -> str:
        match self.shape:
            case "value":
                base = f"({self.column}{-self.origin:+.6g})" if self.origin else self.column
                return base if self.power == 1 else f"{base}^{self.power}"
            case "blank":
                return f"{self.column}=(blank)"
            case "log":
                return f"log({self.column})"
            case "log1p":
                return f"log(1+{self.column})"
            case "renewal":
                return f"{self.column}=({'renewal' if self.cycle else 'first renewal'})"
            case "levels" | "curve":
                return self.column
            case _:
                assert_never(self.shape)


Term: TypeAlias = tuple[Factor, ...]


def columns_of(terms: Collection[Term]) -> list[str]:
    return list(dict.fromkeys(factor.column for term in terms for factor in term))


def parse_term(text: str, names: Collection[str], resolve: Callable[[str], str]) -> Term:
    """`x`, `x^2`, `log(x)` or `a:b`. A column's own name wins over what it looks like.

    `resolve` gives the column meant by a name that is not spelt exactly, or raises a `Problem`.
    """
    if text in names:
        return (Factor(text),)
    if text.count(":") > _MAX_COLONS:
        raise _too_many_factors(text)
    parts = text.split(":")
    factors: list[Factor] = []
    while parts:
        # The longest run of parts that names a column, since a name may hold colons of its own.
        runs = (":".join(parts[:count]) for count in range(len(parts), 0, -1))
        run = next((run for run in runs if _factor(run).column in names or run in names), parts[0])
        factor = Factor(run) if run in names else _factor(run)
        if factor.column not in names:
            factor = Factor(resolve(factor.column), factor.shape, factor.power)
        factors.append(factor)
        del parts[: run.count(":") + 1]
    if len(factors) > MAX_FACTORS:
        raise _too_many_factors(text)
    if len({factor.column for factor in factors}) < len(factors):
        raise Problem("invalid_term", f"The term '{text}' repeats a column. Write x^2 for x:x.")
    return tuple(factors)


def _factor(text: str) -> Factor:
    text = text.strip()
    if match := _POWER.fullmatch(text):
        return Factor(match[1], power=int(match[2]))
    if match := _LOG.fullmatch(text):
        return Factor(match[1].strip(), "log")
    return Factor(text)


def _too_many_factors(text: str) -> Problem:
    return Problem("invalid_term", f"The term '{text}' joins more than {MAX_FACTORS} columns.")
