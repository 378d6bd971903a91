"""The few kinds of expression that a score needs, as sqlglot trees.

sqlglot's own operators copy both operands, which takes quadratic time on a long sum. These share
their operands instead, and the finished tree is copied once.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Literal, TypeAlias

from sqlglot import exp

Dialect = Literal["postgres", "sqlite", "duckdb", "snowflake", "bigquery", "spark"]
Sql: TypeAlias = exp.Expr
Operand: TypeAlias = Sql | float | str | None

# SQLite refuses an expression that is 1,000 deep, so a long sum is one of shorter sums.
_LONGEST_SUM = 40
# DuckDB turns an IN of five values or more into a join, and hundreds of joins take minutes. That
# pays only for a long list.
_SEARCHED_AS_TEXT = range(5, 100)
# No key holds two spaces in a row.
_BETWEEN_KEYS = "  "


class Expressions:
    """A Python number, string or None may stand for an operand."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect

    def of(self, value: Operand) -> Sql:
        if value is None:
            return exp.Null()
        if isinstance(value, str):
            return self._text(value)
        return value if isinstance(value, exp.Expr) else self._double(float(value))

    def call(self, function: str, *arguments: Operand) -> Sql:
        """A function that has this name and meaning in the dialect."""
        return exp.Anonymous(this=function, expressions=[self.of(each) for each in arguments])

    def cast(self, value: Sql, to: str) -> Sql:
        return exp.Cast(this=value, to=exp.DataType.build(to))

    def apply(self, operator: type[exp.Binary], left: Operand, right: Operand) -> Sql:
        return operator(this=self._enclosed(left), expression=self._enclosed(right))

    def sum(self, terms: Sequence[Operand]) -> Sql:
        if len(terms) > _LONGEST_SUM:
            starts = range(0, len(terms), _LONGEST_SUM)
            return self.sum([self.sum(terms[start : start + _LONGEST_SUM]) for start in starts])
        parts = [
            each if isinstance(each, exp.Mul) else self._enclosed(each) for each in terms or [0.0]
        ]
        return reduce(lambda total, term: exp.Add(this=total, expression=term), parts)

    def minus(self, left: Operand, right: Operand) -> Sql:
        if isinstance(right, float) and right <= 0:
            return self.sum([left, -right]) if right else self.of(left)
        return self.apply(exp.Sub, left, right)

    def times(self, left: Operand, right: Operand) -> Sql:
        return self.apply(exp.Mul, left, right)

    def over(self, left: Operand, right: Operand) -> Sql:
        """One of the two must be a double. `typed` keeps sqlglot from adding a cast."""
        return exp.Div(this=self._enclosed(left), expression=self._enclosed(right), typed=True)

    def modulo(self, value: Sql, divisor: float) -> Sql:
        """Never negative, as in Python. SQL's own takes only integers in several dialects."""
        return self.minus(value, self.times(divisor, self.call("FLOOR", self.over(value, divisor))))

    def greatest(self, *values: Operand) -> Sql:
        """None may be NULL, on which the dialects differ."""
        return self.call("MAX" if self.dialect == "sqlite" else "GREATEST", *values)

    def least(self, *values: Operand) -> Sql:
        return self.call("MIN" if self.dialect == "sqlite" else "LEAST", *values)

    def clip(self, value: Operand, low: float, high: float) -> Sql:
        return self.least(self.greatest(value, low), high)

    def case(self, branches: Iterable[tuple[Sql, Operand]], otherwise: Operand = None) -> Sql:
        ifs = [exp.If(this=condition, true=self.of(result)) for condition, result in branches]
        default = None if otherwise is None else self.of(otherwise)
        return exp.Case(ifs=ifs, default=default) if ifs else self.of(otherwise)

    def switch(
        self, key: Sql, branches: Sequence[tuple[Sequence[str], Operand]], otherwise: Operand
    ) -> Sql:
        """A CASE on a key's value, in the short form where each branch has one."""
        if not branches or any(len(values) > 1 or "\0" in values[0] for values, _ in branches):
            return self.case(((self.is_in(key, each), then) for each, then in branches), otherwise)
        return self.choose(key, [(value, then) for (value,), then in branches], otherwise)

    def choose(
        self, key: Sql, branches: Sequence[tuple[Operand, Operand]], otherwise: Operand
    ) -> Sql:
        """The short form of a CASE, which needs a branch."""
        ifs = [exp.If(this=self.of(value), true=self.of(then)) for value, then in branches]
        return exp.Case(this=key, ifs=ifs, default=self.of(otherwise))

    def is_null(self, value: Sql) -> Sql:
        return exp.Is(this=value, expression=exp.Null())

    def is_in(self, key: Sql, options: Iterable[str]) -> Sql:
        # No database keeps a NUL in its text, and a client would end the query there.
        texts = [option for option in options if "\0" not in option]
        if self.dialect == "duckdb" and len(texts) in _SEARCHED_AS_TEXT:
            return self.is_among(key, texts)
        if len(texts) > 1:
            return exp.In(this=key, expressions=list(map(self.of, texts)))
        return self.apply(exp.EQ, key, texts[0]) if texts else exp.false()

    def is_among(self, key: Sql, options: Iterable[str]) -> Sql:
        """As `is_in`, on one line: for the stock words that are looked for in every column."""
        listed = _BETWEEN_KEYS.join(["", *options, ""])
        sought = self.joined(_BETWEEN_KEYS, key, _BETWEEN_KEYS)
        return self.apply(exp.GT, self.position(sought, listed), 0)

    def position(self, part: Operand, text: Operand) -> Sql:
        """From 1, and 0 if the text lacks it."""
        return exp.StrPosition(this=self._enclosed(text), substr=self._enclosed(part))

    def but_not(self, condition: Sql, exception: Sql) -> Sql:
        return exp.And(this=condition, expression=exp.Not(this=exp.Paren(this=exception)))

    def joined(self, *texts: Operand) -> Sql:
        """NULL if any of them is."""
        return reduce(lambda a, b: exp.DPipe(this=a, expression=b), map(self.of, texts))

    def character(self, code: int) -> Sql:
        return self.call("CHAR" if self.dialect == "sqlite" else "CHR", code)

    def strip(self, text: Sql, characters: str, side: Literal["LEADING", "TRAILING"]) -> Sql:
        return exp.Trim(this=text, expression=self.of(characters), position=side)

    def _enclosed(self, value: Operand) -> Sql:
        node = self.of(value)
        return exp.Paren(this=node) if isinstance(node, (exp.Binary, exp.Neg, exp.In)) else node

    def _double(self, value: float) -> Sql:
        digits = repr(abs(value)).removesuffix(".0")
        if "." in digits or "e" in digits:
            # Several dialects read 0.1 as a decimal, whose arithmetic rounds or overflows. An
            # exponent makes it a double, except in Snowflake.
            digits += "" if "e" in digits else "e0"
            if self.dialect == "snowflake":
                return self.cast(exp.Literal.string(repr(value)), "DOUBLE")
        elif abs(value) > 2**15:  # A sum of such integers could overflow.
            digits += "e0"
        literal = exp.Literal(this=digits, is_string=False)
        return exp.Neg(this=literal) if value < 0 else literal

    def _text(self, text: str) -> Sql:
        # Spark puts a variable's value in place of ${name}, even inside a string.
        if self.dialect == "spark" and "${" in text:
            before, _, after = text.partition("${")
            return self.call("CONCAT", f"{before}$", f"{{{after}")
        return exp.Literal.string(text)
