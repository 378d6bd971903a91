"""An equation's `x·b` in SQL: its base, and an expression for each of its pieces."""

from collections.abc import Mapping, Sequence
from functools import cache, reduce
from typing import assert_never

import numpy as np
from sqlglot import exp

from app.engine.features.terms import JUST_SHORT, Factor, Form
from app.engine.scorecard.scorecard import Equation
from app.engine.scorecard.sql.expressions import Expressions, Operand, Sql
from app.engine.scorecard.sql.steps import Steps
from app.engine.stats.arrays import Floats

# Levels go first and curves last, so that a row works out few of a table's entries.
_AXIS_ORDER: tuple[Form, ...] = ("levels", "number", "curve")


class EquationSql:
    """`values` has a number or a key for each column, with NULL for a blank."""

    def __init__(
        self, equation: Equation, values: Mapping[str, Sql], sql: Expressions, steps: Steps
    ) -> None:
        self._recipe, self._parts = equation.recipe, equation.contributions
        self._values, self._sql, self._steps = values, sql, steps
        # Each is worked out once, however many pairs read it.
        self._code, self._weight = cache(self._level_code), cache(self._knot_weight)

    def score(self) -> Sql:
        terms: list[Operand] = [self._parts.base]
        for piece in self._parts.pieces:
            places = [_AXIS_ORDER.index(factor.form) for factor in piece.factors]
            axes = np.argsort(places, kind="stable")
            factors, table = (
                [piece.factors[axis] for axis in axes],
                piece.whole_table.transpose(axes),
            )
            terms.append(self._entry(factors, table, is_alone=len(factors) == 1))
        return self._sql.cast(self._sql.sum(terms), "DOUBLE")

    def _entry(
        self, factors: Sequence[Factor], table: Floats, *, is_alone: bool = False
    ) -> Operand:
        """The row's entry in a table that has an axis for each factor."""
        if not factors or not table.any():
            return float(table.flat[0])
        sql, (factor, *rest) = self._sql, factors
        entries = [self._entry(rest, row) for row in table]
        match factor.form:
            case "number":
                centre = float(self._parts.centres[factor][0])
                return sql.times(entries[0], sql.minus(self._number(factor), centre))
            case "levels" if is_alone:
                return self._by_level(factor.column, entries)
            case "levels":
                branches = [(code, entries[code]) for code, row in enumerate(table) if row.any()]
                return sql.choose(self._code(factor.column), branches, 0)
            case "curve" if is_alone:
                return self._curve(factor, table)
            case "curve":
                knots = (knot for knot, row in enumerate(table) if row.any())
                return sql.sum([sql.times(self._weight(factor, k), entries[k]) for k in knots])
            case _:
                assert_never(factor.form)

    def _level_code(self, column: str) -> Sql:
        codes = range(self._recipe.category(column).average_code + 1)
        return self._steps.let("", self._by_level(column, codes))

    def _knot_weight(self, factor: Factor, knot: int) -> Sql:
        """It is itself a curve: 1 at that knot, and 0 at the others."""
        return self._steps.let("", self._curve(factor, np.eye(len(factor.knots))[knot]))

    def _by_level(self, column: str, entries: Sequence[Operand]) -> Sql:
        sql, key, encoding = self._sql, self._values[column], self._recipe.category(column)
        keys: dict[int, list[str]] = {}
        for known, code in encoding.codes.items():
            if code != encoding.pool_code:
                keys.setdefault(code, []).append(known)
        branches = [(known, entries[code]) for code, known in keys.items()]
        if encoding.blank_code != encoding.unlisted_code:
            key = sql.call("COALESCE", key, "")
            branches.append(([""], entries[encoding.blank_code]))
        return sql.switch(key, branches, entries[encoding.unlisted_code])

    def _curve(self, factor: Factor, heights: Floats) -> Sql:
        """Straight between the knots, and level beyond them."""
        sql, knots = self._sql, factor.knots
        encoding = self._recipe.number(factor.column)
        inside = encoding.low <= knots[0] and knots[-1] <= encoding.high and not encoding.cycle
        value = self._filled(factor.column) if inside else self._bounded(factor.column)
        slopes = np.diff(heights) / np.diff(knots)
        stretches: list[tuple[float, Operand]] = [(knots[0], float(heights[0]))]
        for start, end, height, slope in zip(knots, knots[1:], heights, slopes, strict=False):
            if slope:
                rise = sql.times(slope, sql.minus(value, float(start)))
                stretches.append((end, sql.sum([height, rise]) if height else rise))
            elif isinstance(stretches[-1][1], float):  # One level stretch runs on.
                stretches[-1] = (end, float(height))
            else:
                stretches.append((end, float(height)))
        branches = [(sql.apply(exp.LT, value, end), height) for end, height in stretches]
        return sql.case(branches, heights[-1])

    def _number(self, factor: Factor) -> Sql:
        """As `Factor.number`."""
        sql, value = self._sql, self._bounded(factor.column)
        match factor.shape:
            case "value":
                return reduce(sql.times, [sql.minus(value, float(factor.origin))] * factor.power)
            case "blank":
                return sql.case([(sql.is_null(self._values[factor.column]), 1)], 0)
            case "log":
                return sql.call("LN", value)
            case "log1p":
                return sql.call("LN", sql.sum([1, value]))
            case "renewal":
                since = sql.minus(sql.call("FLOOR", sql.sum([value, JUST_SHORT])), factor.origin)
                in_cycle = sql.modulo(since, factor.cycle) if factor.cycle else since
                before, during = (
                    sql.apply(exp.LT, since, 0),
                    sql.apply(exp.LT, in_cycle, factor.width),
                )
                return sql.case([(before, 0), (during, 1)], 0)
            case "levels" | "curve":
                raise TypeError(f"{factor.shape} is no single number")
            case _:
                assert_never(factor.shape)

    def _filled(self, column: str) -> Sql:
        return self._sql.call("COALESCE", self._values[column], self._recipe.number(column).typical)

    def _bounded(self, column: str) -> Sql:
        """As `NumberEncoding.encode`."""
        sql, encoding, value = self._sql, self._recipe.number(column), self._filled(column)
        floor, ceiling = encoding.bounds
        if encoding.cycle:
            cycled = sql.minus(ceiling, sql.modulo(sql.minus(ceiling, value), encoding.cycle))
            value = sql.case([(sql.apply(exp.GT, value, ceiling), cycled)], value)
        return sql.clip(value, floor, ceiling)
