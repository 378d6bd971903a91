"""The matrix X of a regression, without its zeros, and the sums over its rows that a fit needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.links import RowTerms
from app.engine.stats.threads import CORES, in_parallel

# Rows in a chunk, so that it fits a core's cache.
_DENSE_ROWS = 8192
# Slots take many short steps a chunk, so they do better with longer ones.
_SPARSE_ROWS = 32_768
# In single precision, a full matrix multiplies faster up to so many columns for each entry a row.
_WIDTH_A_SLOT = 12
_WRITTEN_OUT_ROWS = 2048
_SINGLE_ROUNDING = 3e-6
# A number times a category is in its own unit, and its square could overflow single precision.
_LARGEST_SINGLE = 1e3


class Slot(NamedTuple):
    """One entry a row among the coefficients `span`: at `span[code]`, worth `value` or else 1."""

    span: range
    codes: Integers
    values: Floats | None = None


class Sums(NamedTuple):
    """`Σ value`, `Xᵀ·slope` and, if asked for, `Xᵀ·diag(curvature)·X`."""

    value: float
    gradient: Floats
    curvature: Floats | None


@dataclass(frozen=True)
class Design:
    """Coefficient 0 is the intercept, the columns of `dense` follow, and the slots' spans last.

    `places` has a row per slot with each entry's coefficient number. Slots whose entries are not
    all 1 come last, with a row each in `values`.
    """

    dense: Floats
    spans: tuple[range, ...]
    places: Integers
    values: Floats

    @classmethod
    def of(cls, dense: Floats, slots: Sequence[Slot] = ()) -> "Design":
        ordered = sorted(slots, key=lambda slot: slot.values is not None)
        widest = max((slot.span.stop for slot in slots), default=0)
        places = np.empty((len(ordered), len(dense)), np.min_scalar_type(widest))
        for row, slot in zip(places, ordered, strict=True):
            np.add(slot.codes, slot.span.start, out=row, casting="unsafe")
        values = [slot.values for slot in ordered if slot.values is not None]
        spans = tuple(slot.span for slot in ordered)
        return cls(dense, spans, places, np.array(values).reshape(len(values), len(dense)))

    @property
    def rows(self) -> int:
        return len(self.dense)

    @cached_property
    def width(self) -> int:
        return max((span.stop for span in self.spans), default=1 + self.dense.shape[1])

    def take(self, rows: Integers | slice) -> "Design":
        return Design(self.dense[rows], self.spans, self.places[:, rows], self.values[:, rows])

    def as_sparse(self) -> "sparse.csr_array[np.float64]":
        """X itself."""
        numbers = np.column_stack([np.ones(self.rows), self.dense])
        entries = np.concatenate(
            [np.ones((len(self.spans) - len(self.values), self.rows)), self.values]
        )
        rows = np.tile(np.arange(self.rows), len(self.spans))
        shape = (self.rows, self.width)
        slots = sparse.csr_array((entries.ravel(), (rows, self.places.ravel())), shape=shape)
        return sparse.csr_array(
            sparse.hstack([sparse.csr_array(numbers), slots[:, numbers.shape[1] :]])
        )

    def times(self, coefficients: Floats) -> Floats:
        """`X·b`."""
        return self.by_row(lambda chunk: chunk.times(coefficients))

    def by_row(self, compute: Callable[["Chunk"], Floats]) -> Floats:
        def join(chunks: Sequence[Chunk]) -> list[Floats]:
            return list(map(compute, chunks))

        return np.concatenate([part for share in in_parallel(join, self._shares) for part in share])

    def transposed_times(self, vector: Floats) -> Floats:
        """`Xᵀ·v`."""
        chunks = (chunk for share in self._shares for chunk in share)
        return sum((c.transposed_times(vector[c.rows]) for c in chunks), np.zeros(self.width))

    def gram(self, weights: Floats) -> Floats:
        """`Xᵀ·diag(weights)·X`, for weights that are not negative."""
        sums = self.sweep(lambda chunk: RowTerms(*[weights[chunk.rows]] * 3), curvature=True)
        assert sums.curvature is not None
        return sums.curvature

    def rough_gram(self, weights: Floats) -> Floats:
        """As `gram`, to about five digits. Many small tables are quicker written out in full."""
        is_wide = self.width > _WIDTH_A_SLOT * (len(self.spans) + self.dense.shape[1])
        if is_wide or np.abs(self.values).max(initial=0) > _LARGEST_SINGLE:
            return self.gram(weights)

        def add_up(chunks: Sequence[Chunk]) -> Floats:
            return sum((chunk.rough_gram(weights[chunk.rows]) for chunk in chunks), np.zeros(1))

        gram: Floats = np.sum(in_parallel(add_up, self._shares), axis=0)
        # So that rounding cannot make a direction's information negative.
        return gram + np.diag(_SINGLE_ROUNDING * gram.diagonal())

    def sweep(self, row_terms: Callable[["Chunk"], RowTerms], *, curvature: bool) -> Sums:
        """One pass over the rows, in chunks that stay in a core's cache between their uses."""

        def add_up(chunks: Sequence[Chunk]) -> tuple[float, Floats, Floats]:
            value, gradient = 0.0, np.zeros(self.width)
            half = np.zeros((self.width, self.width) if curvature else 0)
            for chunk in chunks:
                terms = row_terms(chunk)
                value += float(terms.value.sum())
                gradient += chunk.transposed_times(terms.slope)
                if curvature:
                    chunk.add_half_gram(terms.curvature, half)
            return value, gradient, half

        values, gradients, halves = zip(*in_parallel(add_up, self._shares), strict=True)
        half = sum(halves[1:], halves[0])
        return Sums(sum(values), np.sum(gradients, axis=0), half + half.T if curvature else None)

    @cached_property
    def _shares(self) -> list[list["Chunk"]]:
        """The chunks, in an equal run for each core."""
        cores = min(CORES, -(-self.rows // _DENSE_ROWS))
        each = -(-self.rows // (cores * (_SPARSE_ROWS if self.spans else _DENSE_ROWS)))
        edges = np.linspace(0, self.rows, cores * each + 1).astype(int).tolist()
        ones = np.ones(len(self.spans) * (self.rows // (cores * each) + 2))

        def cut(core: int) -> list[Chunk]:
            own = edges[core * each : (core + 1) * each + 1]
            return [Chunk(self, slice(*ends), ones) for ends in pairwise(own)]

        return in_parallel(cut, range(cores))


class Chunk:
    """Consecutive rows of a design. All chunks share `ones`, for the entries that are 1."""

    def __init__(self, design: Design, rows: slice, ones: Floats) -> None:
        self.rows = rows
        self._spans, self._width = design.spans, design.width
        self._dense = design.dense[rows]
        self._numbers = slice(1, 1 + design.dense.shape[1])
        self._places = design.places[:, rows]
        slots, size = self._places.shape
        self._values = [*[ones[:size]] * (slots - len(design.values)), *design.values[:, rows]]
        if slots:
            entries = (
                np.stack(self._values, 1).ravel() if len(design.values) else ones[: slots * size]
            )
            places = self._places.T.astype(np.int32, order="C").ravel()
            starts = np.arange(0, len(places) + 1, slots, dtype=np.int32)
            self._sparse = sparse.csr_array((entries, places, starts), shape=(size, self._width))
            self._transposed = self._sparse.T

    def times(self, coefficients: Floats) -> Floats:
        score: Floats = self._dense @ coefficients[self._numbers]
        score += coefficients[0]
        if self._spans:
            score += np.asarray(self._sparse @ coefficients)
        return score

    def transposed_times(self, vector: Floats) -> Floats:
        total = np.asarray(self._transposed @ vector) if self._spans else np.zeros(self._width)
        total[0] = vector.sum()
        total[self._numbers] = vector @ self._dense
        return total

    def add_half_gram(self, weights: Floats, half: Floats) -> None:
        """Add a matrix `U` to `half` such that `U + Uᵀ = Xᵀ·diag(weights)·X`."""
        numbers = self._numbers
        half[0] += self.transposed_times(weights)
        half[0, 0] -= weights.sum() / 2
        rooted = self._dense * np.sqrt(weights)[:, None]
        half[numbers, numbers] += np.dot(rooted.T, rooted) / 2
        if self._spans:
            weighted = np.multiply(self._dense, weights[:, None], order="C")
            half[:, numbers] += np.asarray(self._transposed @ weighted)
            self._add_slot_pairs(weights, half)

    def rough_gram(self, weights: Floats) -> Floats:
        gram, roots = np.zeros((self._width, self._width)), np.sqrt(weights).astype(np.float32)
        for start in range(0, len(weights), _WRITTEN_OUT_ROWS):
            rows = slice(start, start + _WRITTEN_OUT_ROWS)
            if self._spans:
                full: Any = self._sparse[rows].astype(np.float32, copy=False).toarray()
            else:
                full = np.empty((len(roots[rows]), self._width), np.float32)
            full[:, 0], full[:, self._numbers] = 1, self._dense[rows]
            full *= roots[rows, None]
            gram += np.dot(full.T, full)
        return gram

    def quadratic_form(self, matrix: Floats) -> Floats:
        """`xᵀ·M·x` of each row, for a symmetric M."""
        numbers = self._numbers
        across = self._dense @ matrix[numbers, numbers]
        form: Floats = 2 * self.times(matrix[0]) - matrix[0, 0]
        if self._spans:
            across += 2 * np.asarray(self._sparse @ matrix[:, numbers])
        places = self._places.astype(np.intp)
        for slot, values in enumerate(self._values):
            row = places[slot] * len(matrix)
            total = matrix.take(row + places[slot]) * values / 2
            for other in range(slot):
                total += matrix.take(row + places[other]) * self._values[other]
            form += 2 * total * values
        form += np.einsum("ij,ij->i", across, self._dense)
        return form

    def _add_slot_pairs(self, weights: Floats, half: Floats) -> None:
        """Cross-tabulate each pair of slots.

        A matrix with one entry a column, times a vector, adds up like `bincount`, but lets other
        threads run meanwhile. A slot keeps one such matrix, and replaces its entries for each pair.
        """
        spans, size = self._spans, len(weights)
        codes = self._places - np.array([[span.start] for span in spans], np.int32)
        widest = max(map(len, spans))
        columns = np.arange(size + 1, dtype=np.int32)
        for slot, span in enumerate(spans):
            shape = (len(span) * widest, size)
            tally = sparse.csc_array((weights, codes[slot], columns), shape=shape)
            row, weighted = codes[slot] * widest, weights * self._values[slot]
            for other, across in enumerate(spans[: slot + 1]):
                tally.indices, tally.data = row + codes[other], self._values[other]
                table = (tally @ weighted).reshape(-1, widest)[:, : len(across)]
                block = half[span.start : span.stop, across.start : across.stop]
                block += table / 2 if other == slot else table
