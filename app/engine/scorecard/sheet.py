"""The scorecard as a table that a person can read, and score a lead from by hand.

A lead's total is the sum of `adds` over the rows that apply to it. A row has a condition on one
column, or on two or three for a pair or a triple. Rows with no `adds` say how to read a column.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple, assert_never

import numpy as np
import polars as pl

from app.engine.features.encodings import RARE_LABEL, CategoryEncoding, NumberEncoding
from app.engine.features.frame import Source
from app.engine.features.terms import MAX_FACTORS, Factor
from app.engine.features.traits import FREE_MAIL, FREE_MAIL_DOMAINS, WORD_BREAKS
from app.engine.scorecard.contributions import Piece
from app.engine.scorecard.reason_phrases import time_unit
from app.engine.scorecard.scorecard import INVERSE_MILLS, MAIN, Equation, Scorecard
from app.engine.stats.arrays import Floats
from app.engine.stats.links import Kind

_MILLS = "NORM.S.DIST(total, FALSE) / NORM.S.DIST(total, TRUE)"
_OTHERWISE = "is anything else"
_BETWEEN = "Between two rows, interpolate. Beyond the first or the last, take that row."
_PER_UNIT = "Multiply `adds` by how far the lead is above `value`, which is negative below it."
_NOT_SHOWN = "The service knows them, and this sheet takes them for anything else."
_SUFFIXES = ["", *(f"_{number}" for number in range(2, MAX_FACTORS + 1))]


class _Condition(NamedTuple):
    column: str | None
    when: str
    value: str | None = None


class _Row(NamedTuple):
    conditions: tuple[_Condition, ...]
    note: str | None = None
    adds: float | None = None
    part: int | None = None


def scorecard_sheet(model: Scorecard) -> pl.DataFrame:
    records = []
    for name, equation in model.equations.items():
        rows = [*_use(model, name), *_reading(model, equation), *_additions(equation)]
        records += [_record(name, row) for row in rows]
    conditions = [
        [field + suffix for field in _Condition._fields]
        for suffix in _SUFFIXES
        if any(f"when{suffix}" in record for record in records)
    ]
    names = ["equation", "part", *(name for each in conditions for name in each), "adds", "note"]
    types = {"part": pl.Int64, "adds": pl.Float64}
    return pl.DataFrame(records, schema={name: types.get(name, pl.String) for name in names})


def _record(equation: str, row: _Row) -> dict[str, Any]:
    record = {"equation": equation, "part": row.part, "adds": row.adds, "note": row.note}
    for suffix, condition in zip(_SUFFIXES, row.conditions, strict=False):
        record |= {field + suffix: cell for field, cell in condition._asdict().items()}
    return record


def _rule(column: str | None, when: str, value: str | float, note: str | None = None) -> _Row:
    return _Row((_Condition(column, when, _digits(value)),), note)


def _mean_formula(kind: Kind) -> str:
    match kind:
        case "logit":
            return "1 / (1 + EXP(-total))"
        case "probit":
            return "NORM.S.DIST(total, TRUE)"
        case "linear":
            return "total"
        case _:
            assert_never(kind)


def _use(model: Scorecard, name: str) -> Iterator[_Row]:
    """Whom the equation is for, and what becomes of its total."""
    formula = _mean_formula(model.kind)
    follow_ups = {equation: field for field, equation in model.follow_ups.items()}
    if name in follow_ups:
        yield _rule(follow_ups[name], "equals", "total")
        yield _rule(INVERSE_MILLS, "equals", _MILLS.replace("total", MAIN), "Of main's total.")
    elif model.treatments and name in model.treatments.equations:
        chances = formula.replace("total", f"({MAIN} + total)"), formula.replace("total", MAIN)
        note = f"`{MAIN}` is that equation's total. A lead's treatment has its highest uplift."
        yield _rule("uplift", "equals", " - ".join(chances[:: model.treatments.direction]), note)
    else:
        for segment in model.segments.values():
            if segment.equation == name:
                yield _rule(model.segment_by, "chooses this equation if it is", segment.label)
        note = "The total is the sum of `adds` over this equation's rows that apply to the lead."
        yield _rule(model.value_name, "equals", formula, note)


def _reading(model: Scorecard, equation: Equation) -> Iterator[_Row]:
    """How a lead's value is prepared, in the order of these rows."""
    sources, squares = model.sources, model.squares.root
    for name, encoding in equation.recipe.encodings.items():
        if source := sources.get(name):
            yield from _derivation(source)
        if name in squares:
            note = "Use that square if this column is blank, or over 1% off."
            yield _rule(name, "is the square of", squares[name], note)
        if isinstance(encoding, CategoryEncoding):
            for key in _pooled_keys(encoding):
                yield _rule(name, "counts as rare if it is", key)
            if encoding.hides_values:
                yield _rule(name, "has rare values that are", "not shown", _NOT_SHOWN)
        elif encoding.kind == "number":
            yield from _limits(name, encoding)


def _derivation(source: Source) -> Iterator[_Row]:
    name, column = source.name, source.column
    if source.trait == FREE_MAIL:
        note = f"Blank without an @. Yes at {' '.join(sorted(FREE_MAIL_DOMAINS))}"
        yield _rule(name, "is read from", column, note)
    elif source.trait:
        note = f"Yes if it has this whole word. Spaces and {WORD_BREAKS.strip()} part words."
        yield _rule(name, "is read from", column, note)
    elif source.days_a_unit:
        note = f"The whole days from the date to today, over this: its age in {time_unit(source)}."
        yield _rule(name, "is its age in days, divided by", source.days_a_unit, note)
    elif source.type == "date":
        yield _rule(name, "is read as", "its weekday")


def _limits(name: str, encoding: NumberEncoding) -> Iterator[_Row]:
    yield _rule(name, "if blank, counts as", encoding.typical)
    if encoding.cycle:
        note = "While it is above its upper limit, take this away."
        yield _rule(name, "repeats every", encoding.cycle, note)
    if encoding.held:
        yield _rule(name, "counts as at least", encoding.low)
        yield _rule(name, "counts as at most", encoding.high)


def _additions(equation: Equation) -> Iterator[_Row]:
    parts = equation.contributions
    yield _Row((_Condition(None, "always"),), "The total of a typical lead.", parts.base, 0)
    place = {name: index for index, name in enumerate(parts.columns)}
    pieces = [piece for piece in parts.pieces if piece.table.any()]
    pieces.sort(key=lambda piece: (len(piece.factors), place[piece.owners[0]]))
    for number, piece in enumerate(pieces, 1):
        choices = [list(_choices(equation, factor)) for factor in piece.factors]
        table = piece.whole_table
        for each in choices:  # This takes the first axis, and puts its result last.
            table = np.tensordot(table, [weights for _, weights in each], axes=(0, 1))
        note = _how_to_read(equation, piece)
        for chosen, adds in zip(product(*choices), table.flat, strict=True):
            yield _Row(tuple(condition for condition, _ in chosen), note, float(adds) + 0.0, number)
            note = None


def _choices(equation: Equation, factor: Factor) -> Iterator[tuple[_Condition, Floats]]:
    """Each condition on the factor's column, with its weights on the factor's entries."""
    name, recipe, centre = factor.column, equation.recipe, equation.contributions.centres[factor]
    match factor.shape:
        case "levels":
            yield from _levels(name, recipe.category(name))
        case "curve":
            for knot, weights in zip(factor.knots, np.eye(len(factor.knots)), strict=True):
                yield _Condition(name, "is at", _digits(knot)), weights
        case "blank":
            yield _Condition(name, "is blank"), np.ones(1)
        case "renewal":
            encoding = recipe.number(name)
            for period in range(int(encoding.low), int(encoding.high) + 2):
                if factor.number(period, blank=False):
                    yield _Condition(name, "has completed", str(period)), 1 - centre
            yield _Condition(name, _OTHERWISE), -centre
        case "value" | "log" | "log1p" if recipe.number(name).kind == "boolean":
            for answer, value in (("yes", 1.0), ("no", 0.0)):
                yield _Condition(name, "is", answer), factor.number(value, blank=False) - centre
        case "value" if factor.power == 1:
            is_square = name in equation.squares
            typical = centre[0] + factor.origin if is_square else recipe.number(name).typical
            yield _Condition(name, "per unit above", _digits(typical)), np.ones(1)
        case "value":
            base = f"(x - {_digits(factor.origin)})" if factor.origin else "x"
            yield _per_unit_of(f"{base}^{factor.power}", name, centre)
        case "log":
            yield _per_unit_of("LN(x)", name, centre)
        case "log1p":
            yield _per_unit_of("LN(1 + x)", name, centre)
        case _:
            assert_never(factor.shape)


def _per_unit_of(formula: str, column: str, centre: Floats) -> tuple[_Condition, Floats]:
    return _Condition(column, f"per unit of {formula} above", _digits(centre[0])), np.ones(1)


def _levels(name: str, encoding: CategoryEncoding) -> Iterator[tuple[_Condition, Floats]]:
    weights, keyed = np.eye(encoding.average_code + 1), set(encoding.codes.values())
    for code in np.argsort(np.negative(encoding.shares), kind="stable"):
        if code == encoding.pool_code or code not in keyed:
            continue
        if encoding.labels[code] == RARE_LABEL:
            yield _Condition(name, "is rare"), weights[code]
        else:
            yield _Condition(name, "is", encoding.labels[code]), weights[code]
    if encoding.blank_code != encoding.average_code:
        yield _Condition(name, "is blank"), weights[encoding.blank_code]
    yield _Condition(name, _OTHERWISE), weights[encoding.unlisted_code]


def _pooled_keys(encoding: CategoryEncoding) -> list[str]:
    """Where a pool takes any other value, its own need no listing."""
    pooled = (key for key, code in encoding.codes.items() if encoding.labels[code] == RARE_LABEL)
    return sorted(pooled) if encoding.pool_code is None else []


def _how_to_read(equation: Equation, piece: Piece) -> str | None:
    notes = []
    for factor in piece.factors:
        match factor.shape:
            case "curve":
                notes.append(_BETWEEN)
            case "renewal":
                notes.append("A period counts as completed from 0.05 before its end.")
            case "value" | "log" | "log1p":
                notes += [_PER_UNIT] * (equation.recipe.number(factor.column).kind == "number")
            case "levels" | "blank":
                pass
            case _:
                assert_never(factor.shape)
    return " ".join(dict.fromkeys(notes)) or None


def _digits(value: str | float) -> str:
    return value if isinstance(value, str) else repr(float(value)).removesuffix(".0")
