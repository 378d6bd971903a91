"""An equation's score as a base plus one contribution from each column.

The base is the score of the typical lead: numbers at their medians, categories and yes/no answers
at their average. Each factor is split into its value there and a departure, `φ = c + (φ − c)`, and
the terms are multiplied out. A product of departures is shared equally by its columns, which gives
each column its Shapley value. A value that nothing was learnt about departs by zero, so it scores
as the average lead does.

A column's effect is what the score would lose if that column alone were typical. It counts the
whole of each product that the column is in, so effects do not add up to the score.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, product
from typing import Any, assert_never

import numpy as np

from app.engine.features.encodings import Filled
from app.engine.features.frame import Values
from app.engine.features.recipe import Basis, Encoded, Recipe, basis, tensor
from app.engine.features.squares import Squares
from app.engine.features.terms import Factor, Term
from app.engine.stats.arrays import Floats, Integers


@dataclass(frozen=True)
class Piece:
    """A table over the departures of some factors, already divided among its `owners`."""

    factors: Term
    table: Floats
    owners: tuple[str, ...]

    @property
    def whole_table(self) -> Floats:
        return self.table * len(self.owners)

    @property
    def others_shares(self) -> dict[str, int]:
        """For each owner that shares the piece, how many shares the others have."""
        others = {owner: len(self.owners) - self.owners.count(owner) for owner in self.owners}
        return {owner: shares for owner, shares in others.items() if shares}

    def at(self, departures: Mapping[Factor, Basis]) -> Any:
        """One owner's share, for each row."""
        flat, value = self.table.ravel(), None
        for place, weight in tensor([departures[each] for each in self.factors], self.table.shape):
            entry = flat.take(place) if weight is None else flat.take(place) * weight
            value = entry if value is None else value + entry
        return value


class Contributions:
    def __init__(self, recipe: Recipe, coefficients: Floats, squares: Squares) -> None:
        self.recipe, self._squares = recipe, squares
        self.columns = squares.without_squares(recipe.encodings)
        factors = dict.fromkeys(factor for term in recipe.terms for factor in term)
        self.centres = {factor: self._centre(factor) for factor in factors}
        tables: dict[Term, Floats] = defaultdict(lambda: np.zeros(()))
        for term, span in recipe.spans.items():
            parts = [coefficients[span.start : span.stop].reshape(recipe.shape(term))]
            for axis in reversed(range(len(term))):
                at_centre, departing = zip(
                    *(self._split(part, axis, term[axis]) for part in parts), strict=True
                )
                parts = [*at_centre, *departing]
            for departs, table in zip(product((False, True), repeat=len(term)), parts, strict=True):
                key = tuple(compress(term, departs))
                tables[key] = tables[key] + table
        self.base = float(coefficients[0] + tables.pop((), 0.0))
        self.pieces = [
            Piece(key, table / len(key), tuple(squares.owner(f.column) for f in key))
            for key, table in tables.items()
        ]

    def by_column(self, encoded: Encoded, rows: int) -> Floats:
        """A row of contributions for each of `columns`."""
        return self._add_pieces(encoded, rows, None)

    def with_effects(self, encoded: Encoded, rows: int) -> tuple[Floats, Floats]:
        """A row of contributions for each of `columns`, and a row of effects."""
        if not any(piece.others_shares for piece in self.pieces):
            return (by_column := self.by_column(encoded, rows)), by_column
        effects = np.zeros((len(self.columns), rows))
        by_column = self._add_pieces(encoded, rows, dict(zip(self.columns, effects, strict=True)))
        effects += by_column
        return by_column, effects

    def alone(self, column: str, values: Values) -> Floats:
        """The effect of these values on a lead whose other columns are typical."""
        return self.alone_as_encoded(column, self.recipe.encodings[column].encode(values))

    def alone_as_encoded(self, column: str, own: Filled | Integers) -> Floats:
        encoded = self._squares.follow({column: own})
        effects = np.zeros(len(own.values if isinstance(own, Filled) else own))
        for piece in self._unshared_pieces[column]:
            departures = {factor: self._departure(factor, encoded) for factor in piece.factors}
            effects += piece.at(departures) * len(piece.owners)
        return effects

    @cached_property
    def _unshared_pieces(self) -> dict[str, list[Piece]]:
        by_owner = defaultdict(list)
        for piece in self.pieces:
            if not piece.others_shares:
                by_owner[piece.owners[0]].append(piece)
        return by_owner

    def _add_pieces(self, encoded: Encoded, rows: int, others: dict[str, Floats] | None) -> Floats:
        """`others` receives, for each column, the shares that went to its partners."""
        result = np.zeros((len(self.columns), rows))
        totals = dict(zip(self.columns, result, strict=True))
        departures = {factor: self._departure(factor, encoded) for factor in self.centres}
        for piece in self.pieces:
            value = piece.at(departures)
            for owner in piece.owners:
                totals[owner] += value
            if others:
                for owner, shares in piece.others_shares.items():
                    others[owner] += value * shares
        return result

    def total(self, by_column: Floats) -> Floats:
        # Added in order, as for a lone lead, so that both get the same last digit.
        score = np.full(by_column.shape[1], self.base)
        for contribution in by_column:
            score += contribution
        return score

    def _departure(self, factor: Factor, encoded: Encoded) -> Basis:
        entries = basis(factor, encoded[factor.column])
        return [(0, entries[0][1] - self.centres[factor][0])] if factor.is_number else entries

    def _centre(self, factor: Factor) -> Floats:
        if factor.form == "levels":
            return np.array(self.recipe.category(factor.column).shares)
        # The typical lead's square is that of its own value, whatever the squares' median.
        owner = self._squares.owner(factor.column)
        own = Filled(np.array([self.recipe.number(owner).typical]), np.array([False]))
        typical = self._squares.follow({owner: own})[factor.column]
        if owner != factor.column:
            typical = self.recipe.number(factor.column).encode(typical.values)
        centre = np.zeros(self.recipe.size(factor))
        for place, weight in basis(factor, typical):
            centre[place] += weight[0]
        return centre

    def _split(self, table: Floats, axis: int, factor: Factor) -> tuple[Floats, Floats]:
        """The table at the factor's centre, and the table over its departures."""
        before, size, after = table.shape[:axis], table.shape[axis], table.shape[axis + 1 :]
        blocks = table.reshape(math.prod(before), size, -1)
        at_centre = self.centres[factor] @ blocks
        # The weights of levels and of curves add up to 1, so the centre can leave the table.
        match factor.form:
            case "number":
                departing = blocks
            case "curve":
                departing = blocks - at_centre[:, None]
            case "levels":
                # A last entry, of 0, is the average lead's.
                departing = np.zeros((len(blocks), size + 1, blocks.shape[2]))
                departing[:, :size] = blocks - at_centre[:, None]
                if (encoding := self.recipe.category(factor.column)).thin:
                    departing[:, encoding.unlisted_code] = 0
            case _:
                assert_never(factor.form)
        return at_centre.reshape((*before, *after)), departing.reshape((*before, -1, *after))
