"""From columns to the numbered coefficients of one equation."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product, takewhile
from typing import Annotated, Any, NamedTuple, TypeAlias, assert_never

import numpy as np
from pydantic import BaseModel, Field

from app.engine.features.encodings import (
    CategoryEncoding,
    Encoding,
    Filled,
    NumberEncoding,
    learn_category,
    learn_number,
)
from app.engine.features.frame import Frame, Source
from app.engine.features.terms import Factor, Term, columns_of
from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.design import Design, Slot
from app.engine.stats.threads import in_parallel
from app.engine.tables.table import Levels
from app.errors import Problem

Encoded: TypeAlias = Mapping[str, Filled | Integers]
# Entries of a table with their weights, for one lead or for an array of them. None weighs 1.
Basis: TypeAlias = list[tuple[Any, Any]]

# Fewer blanks than this, in rows and as a share, teach nothing: they only take the typical value.
_FEW_BLANKS = 20
_FEW_BLANKS_SHARE = 0.02
# A coefficient's variance goes with the inverse square of its column's scale, and must be a float.
_WIDEST_SCALE = 1e120


class Scaling(NamedTuple):
    """A design's dense columns are `(x − centre) / scale`."""

    centres: Floats
    scales: Floats

    def to_own_units(self, coefficients: Floats) -> Floats:
        """Undo the scaling along the first axis."""
        result = coefficients.copy()
        numbers = slice(1, 1 + len(self.scales))
        result[numbers] = (result[numbers].T / self.scales).T
        result[0] -= self.centres @ result[numbers]
        return result


class Recipe(BaseModel, frozen=True):
    """Terms that are single numbers come first, then those with a table, then any weak pairs."""

    encodings: dict[str, Annotated[Encoding, Field(discriminator="kind")]]
    terms: list[Term]

    @classmethod
    def of(cls, encodings: Mapping[str, Encoding], terms: Sequence[Term]) -> "Recipe":
        ordered = sorted(terms, key=lambda term: (not is_dense(term), len(term)))
        return cls(encodings={name: encodings[name] for name in columns_of(terms)}, terms=ordered)

    def holding_curved_columns(self, also: Collection[str]) -> "Recipe":
        """A square or a curve is not trusted beyond the data, so its column stops at the edge."""
        held = {factor.column for term in self.terms for factor in term if factor.bends}
        held.update(also)
        cycles = {
            factor.column: factor.cycle for term in self.terms for factor in term if factor.cycle
        }
        encodings = {
            name: encoding.model_copy(update={"held": True, "cycle": cycles.get(name, 0.0)})
            if name in held
            else encoding
            for name, encoding in self.encodings.items()
        }
        return Recipe(encodings=encodings, terms=self.terms)

    def reaching_over(self, frame: Frame) -> "Recipe":
        """With each number's range widened to take in these rows too."""
        encodings = dict(self.encodings)
        for name, each in self.encodings.items():
            if isinstance(each, NumberEncoding):
                low = float(np.nanmin(frame.numbers(name), initial=each.low))
                high = float(np.nanmax(frame.numbers(name), initial=each.high))
                encodings[name] = each.model_copy(update={"low": low, "high": high})
        return Recipe(encodings=encodings, terms=self.terms)

    def number(self, column: str) -> NumberEncoding:
        encoding = self.encodings[column]
        assert isinstance(encoding, NumberEncoding)
        return encoding

    def category(self, column: str) -> CategoryEncoding:
        encoding = self.encodings[column]
        assert isinstance(encoding, CategoryEncoding)
        return encoding

    def size(self, factor: Factor) -> int:
        match factor.form:
            case "number":
                return 1
            case "levels":
                return len(self.category(factor.column).labels)
            case "curve":
                return len(factor.knots)
            case _:
                assert_never(factor.form)

    def shape(self, term: Term) -> tuple[int, ...]:
        return tuple(self.size(factor) for factor in term)

    @cached_property
    def spans(self) -> dict[Term, range]:
        spans, start = {}, 1
        for term in self.terms:
            spans[term] = range(start, start := start + math.prod(self.shape(term)))
        return spans

    @property
    def width(self) -> int:
        return 1 + sum(map(len, self.spans.values()))

    def coefficient_names(self) -> list[str]:
        tables = (product(*map(self._entry_names, term)) for term in self.terms)
        return ["intercept", *(":".join(entry) for table in tables for entry in table)]

    def _entry_names(self, factor: Factor) -> list[str]:
        name = factor.name
        match factor.form:
            case "number":
                return [name]
            case "levels":
                return [f"{name}={label}" for label in self.category(factor.column).labels]
            case "curve":
                return [f"{name}@{knot:.10g}" for knot in factor.knots]
            case _:
                assert_never(factor.form)

    def encode(self, frame: Frame) -> Encoded:
        return {name: each.encode(frame.columns[name]) for name, each in self.encodings.items()}

    def entries(self, term: Term, bases: Mapping[Factor, Basis]) -> Iterator[tuple[Any, Any]]:
        """Where each row falls in the term's table of coefficients, and with what weight."""
        return tensor([bases[factor] for factor in term], self.shape(term))

    def design(self, encoded: Encoded, rows: int, *, scaled: bool) -> tuple[Design, Scaling]:
        dense_terms = list(takewhile(is_dense, self.terms))
        tables = self.terms[len(dense_terms) :]
        dense = np.empty((len(dense_terms), rows))
        scaling = Scaling(np.zeros(len(dense)), np.ones(len(dense)))

        def fill(index: int) -> None:
            term = dense_terms[index]
            with np.errstate(all="ignore"):
                ((_, values),) = self.entries(term, bases_of([term], encoded))
                column = dense[index]
                column[:] = values
                if scaled:
                    scaling.centres[index], scaling.scales[index] = _standardise(column)
            _require_usable(scaling.scales[index], ":".join(f.name for f in term))

        in_parallel(fill, range(len(dense)))
        bases = bases_of(tables, encoded)
        slots = [
            Slot(self.spans[term], codes, values)
            for term in tables
            for codes, values in self.entries(term, bases)
        ]
        return Design.of(dense.T, slots), scaling


def learn_recipe(
    frame: Frame,
    counts: Floats,
    sources: Mapping[str, Source],
    terms: Sequence[Term],
    *,
    pool_few: bool,
) -> Recipe:
    """The recipe for these terms, with a term for each column of numbers that is often blank."""

    def learn(name: str) -> Encoding:
        values = frame.columns[name]
        if isinstance(values, Levels):
            return learn_category(values, counts, pool_few=pool_few)
        boolean = name in sources and sources[name].type == "boolean"
        encoding = learn_number(values, counts, boolean=boolean)
        _require_usable(encoding.high - encoding.low or 1.0, name)
        return encoding

    names = columns_of(terms)
    encodings = dict(zip(names, in_parallel(learn, names), strict=True))
    enough = min(_FEW_BLANKS / counts.sum(), _FEW_BLANKS_SHARE)
    often_blank = [
        name
        for name, encoding in encodings.items()
        if isinstance(encoding, NumberEncoding) and encoding.blank_share >= enough
    ]
    # The words of one title are blank together, so the first stands for them all.
    firsts = {sources[n].column if n in sources else n: n for n in reversed(often_blank)}
    blanks = [(Factor(name, "blank"),) for name in often_blank if name in firsts.values()]
    return Recipe.of(encodings, [*terms, *blanks])


def is_dense(term: Term) -> bool:
    return all(factor.is_number for factor in term)


def basis(factor: Factor, column: Filled | Integers) -> Basis:
    match factor.form:
        case "levels":
            return [(column, None)]
        case "number":
            assert isinstance(column, Filled)
            return [(0, factor.number(*column))]
        case "curve":
            assert isinstance(column, Filled)
            knots = np.array(factor.knots)
            left = np.searchsorted(knots[1:-1], column.values, side="right")
            along = ((column.values - knots[left]) / np.diff(knots)[left]).clip(0.0, 1.0)
            return [(left, 1.0 - along), (left + 1, along)]
        case _:
            assert_never(factor.form)


def bases_of(terms: Sequence[Term], encoded: Encoded) -> dict[Factor, Basis]:
    """Each factor's, worked out once however many terms share it."""
    factors = dict.fromkeys(factor for term in terms for factor in term)
    return {factor: basis(factor, encoded[factor.column]) for factor in factors}


def tensor(bases: Sequence[Basis], shape: Sequence[int]) -> Iterator[tuple[Any, Any]]:
    """The product of the factors' bases, as entries of a flattened table of this shape."""
    for entries in product(*bases):
        place, weight = entries[0]
        for size, (index, factor) in zip(shape[1:], entries[1:], strict=True):
            place = place * size + index
            if factor is not None:
                weight = factor if weight is None else weight * factor
        yield place, weight


def _require_usable(scale: float, name: str) -> None:
    if not 1 / _WIDEST_SCALE < scale < _WIDEST_SCALE:
        detail = f"The values of {name} are too large or too small to fit. Rescale or exclude them."
        raise Problem("number_too_large", detail)


def _standardise(column: Floats) -> tuple[float, float]:
    # A constant must come out as exact zeros, and its mean may be off by a rounding error.
    centre = float(column.mean() if column[0] != column[-1] or np.ptp(column) else column[0])
    column -= centre
    scale = math.sqrt(column @ column / len(column)) or 1.0
    column /= scale
    return centre, scale
