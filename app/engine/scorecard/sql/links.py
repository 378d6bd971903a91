"""From a score to its probability in SQL, which in most dialects has no error function.

The normal tail is `Φ(−a) = exp(−a²/2) · g(u) / (a + c)`, where `u = (a − c) / (a + c)` maps all
`a ≥ 0` to [−1, 1). `g` is smooth there, so a polynomial through its Chebyshev points gives it to 12
digits however far out `a` is. The inverse Mills ratio needs that.
"""

import math
from functools import cache
from typing import assert_never

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx
from sqlglot import exp

from app.engine.scorecard.sql.expressions import Expressions, Operand, Sql
from app.engine.scorecard.sql.steps import Steps
from app.engine.stats.arrays import Floats
from app.engine.stats.links import Kind

_CENTRE = 4.0
_DEGREE = 18
# Postgres raises an error where EXP overflows or underflows. e⁻⁴⁵⁰ is far from both, and from 1.
_LARGEST_EXPONENT = 450
_FARTHEST_DEVIATE = math.sqrt(2 * _LARGEST_EXPONENT)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


class SqlLinks:
    """Each `score` is used several times, and so should be a reference to a step."""

    def __init__(self, sql: Expressions, steps: Steps) -> None:
        self._sql, self._steps = sql, steps

    def mean(self, kind: Kind, score: Sql) -> Sql:
        sql = self._sql
        match kind:
            case "linear":
                return score
            case "logit":
                exponent = exp.Neg(this=sql.clip(score, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
                return sql.over(1, sql.sum([1, sql.call("EXP", exponent)]))
            case "probit":
                tail = sql.times(self._bell(score), self._scaled_tail(score))
                return sql.case([(sql.apply(exp.LT, score, 0), tail)], sql.minus(1, tail))
            case _:
                assert_never(kind)

    def inverse_mills(self, score: Sql) -> Sql:
        """`φ(z) / Φ(z)`. Below 0, the exponentials cancel."""
        sql, bell, scaled_tail = self._sql, self._bell(score), self._scaled_tail(score)
        below = sql.over(1, scaled_tail)
        above = sql.over(bell, sql.minus(1, sql.times(bell, scaled_tail)))
        return sql.over(sql.case([(sql.apply(exp.LT, score, 0), below)], above), _ROOT_TWO_PI)

    def _bell(self, score: Sql) -> Sql:
        """`exp(−z²/2)`."""
        sql = self._sql
        distance = sql.least(sql.call("ABS", score), _FARTHEST_DEVIATE)
        return sql.call("EXP", sql.times(-0.5, sql.times(distance, distance)))

    def _scaled_tail(self, score: Sql) -> Sql:
        """`Φ(−|z|) · exp(z²/2)`."""
        sql = self._sql
        shifted = sql.sum([sql.call("ABS", score), _CENTRE])
        place = self._steps.let("normal tail", sql.minus(1, sql.over(2 * _CENTRE, shifted)))
        *lower, highest = _tail_coefficients()
        polynomial: Operand = highest
        for coefficient in reversed(lower):
            polynomial = sql.sum([sql.times(polynomial, place), coefficient])
        return self._steps.let("normal tail", sql.over(polynomial, shifted))


@cache
def _tail_coefficients() -> list[float]:
    def g(place: Floats) -> Floats:
        distance = _CENTRE * (1 + place) / (1 - place)
        values: Floats = erfcx(distance / np.sqrt(2)) / 2 * (distance + _CENTRE)
        return values

    return [float(c) for c in Chebyshev.interpolate(g, _DEGREE).convert(kind=Polynomial).coef]
