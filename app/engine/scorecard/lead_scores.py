"""The scorecard's back end for one lead, in plain Python: arrays would cost more than the sums.

It adds the same pieces in the same order as the back end for tables, so both give the same digits.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from typing import Any, NamedTuple, assert_never

import numpy as np

from app.engine.features.encodings import CategoryEncoding
from app.engine.features.recipe import Basis, tensor
from app.engine.features.terms import Factor, Form
from app.engine.scorecard.grades import grade_meanings
from app.engine.scorecard.lead_reading import LeadReader, LeadValues
from app.engine.scorecard.lead_reasons import lead_reasons
from app.engine.scorecard.messages import Line
from app.engine.scorecard.reasons import reasons_by_equation
from app.engine.scorecard.scorecard import (
    INVERSE_MILLS,
    MAIN,
    POOLED,
    Equation,
    Scorecard,
    Treatments,
    rank_between,
)
from app.engine.stats.links import inverse_mills
from app.errors import Note


class _Scored(NamedTuple):
    """`x·b`, and each column's effect on it. A last 0 stands for any column that is not read."""

    score: float
    effects: list[float]


class LeadScorer:
    def __init__(self, model: Scorecard) -> None:
        self.reader = LeadReader(model)
        self._model, self._mean = model, model.link.mean
        self._ranks, self._value_name = model.ranks, model.value_name
        self._grades, self._standing_notes = model.grades, model.standing_notes
        self._grade_meanings, self._reasons = grade_meanings(model), reasons_by_equation(model)
        self._equations = {
            name: _Equation(each, model.lines(each)) for name, each in model.equations.items()
        }

    def score(self, lead: Mapping[str, Any]) -> dict[str, Any]:
        """The fields of the API's answer, or a `Problem` that names the field at fault."""
        lead_id, values = self.reader.read(lead)
        return {"id": lead_id, **self.score_values(values)}

    def score_values(self, values: LeadValues) -> dict[str, Any]:
        model, notes = self._model, [*self._standing_notes]
        segment = model.segment_of(values[model.segment_by]) if model.segment_by else None
        name = segment.equation if segment else MAIN
        score, effects = scored = self._equations[name].score(values, notes)
        answer: dict[str, Any] = {self._value_name: float(self._mean(score))}
        if model.treatments:
            ranked, treatment, reasons = self._best_arm(model.treatments, scored, values, notes)
            answer["uplift"], answer["treatment"] = ranked, treatment
        else:
            ranked, why = score, self._reasons[name]
            sizes = why.sizes(score, np.array([effects[place] for place in why.places]))
            reasons = lead_reasons(why, sizes.tolist(), values)
        answer["percentile"], grade = rank_between(
            bisect_left(self._ranks, ranked), bisect_right(self._ranks, ranked)
        )
        answer["grade"], answer["grade_meaning"] = self._grades[grade], self._grade_meanings[grade]
        answer["reasons"], answer["notes"] = reasons, notes
        if model.segment_by:
            answer["segment"] = segment.label if segment else POOLED
            if segment is None:
                message = "Its segment has no model of its own, so the pooled model scored it."
                notes.append(Note(code="pooled_model", message=message, column=model.segment_by))
        for field, equation in model.follow_ups.items():
            inputs = {**values, INVERSE_MILLS: float(inverse_mills(np.array(score)))}
            answer[field] = self._further(equation, inputs, notes).score
        return answer

    def _best_arm(
        self, treatments: Treatments, main: _Scored, values: LeadValues, notes: list[Note]
    ) -> tuple[float, str, list[str]]:
        """Its uplift, its name and its reasons."""
        arms = []
        for arm, equation in zip(treatments.arms, treatments.equations, strict=True):
            added = self._further(equation, values, notes)
            treated, untreated = self._mean(main.score + added.score), self._mean(main.score)
            arms.append((float(self._model.uplift(treated, untreated)), arm, equation, added))
        uplift, arm, equation, added = max(arms, key=lambda arm: arm[0])
        why = self._reasons[equation]
        on_main = np.take(main.effects, why.main_places)
        sizes = why.uplift_sizes(
            main.score, on_main, added.score, np.take(added.effects, why.places)
        )
        return uplift, arm, lead_reasons(why, sizes.tolist(), values)

    def _further(self, equation: str, values: LeadValues, notes: list[Note]) -> _Scored:
        """By an equation after the first, which repeats none of its notes."""
        own: list[Note] = []
        scored = self._equations[equation].score(values, own)
        notes += [note for note in own if note not in notes]
        return scored


class _Equation:
    """An equation unpacked into lists and tuples, which Python reads fastest."""

    def __init__(self, equation: Equation, lines: Mapping[str, Line]) -> None:
        parts, encodings = equation.contributions, equation.recipe.encodings
        self._base = parts.base
        self._names = list(dict.fromkeys([*parts.columns, *encodings]))
        self._owners = len(parts.columns)
        self._lines = [lines.get(name) for name in self._names]
        self._encodings = [encodings[name] for name in self._names]
        place = {name: index for index, name in enumerate(self._names)}
        # A column's first piece, if it is a straight line or a table of levels, is added as the
        # column is read. The other pieces follow in their order.
        first: dict[str, tuple[list[float], float]] = {}
        started: set[str] = set()
        self._pieces = []
        for piece in parts.pieces:
            name, table = piece.factors[0].column, piece.table.ravel().tolist()
            simple = piece.factors in ((Factor(name),), (Factor(name, "levels"),))
            if simple and piece.owners == (name,) and name not in started:
                first[name] = table, float(parts.centres[piece.factors[0]][0])
            else:
                owners = [place[owner] for owner in piece.owners]
                others = [(place[owner], n) for owner, n in piece.others_shares.items()]
                self._pieces.append((piece.factors, piece.table.shape, table, owners, others))
            started.update(piece.owners)
        factors = dict.fromkeys(factor for factors, *_ in self._pieces for factor in factors)
        self._factors = [(f, f.form, place[f.column], float(parts.centres[f][0])) for f in factors]
        number = {factor: index for index, factor in enumerate(factors)}
        self._steps = [([number[f] for f in each], *rest) for each, *rest in self._pieces]
        self._categories, self._numbers = [], []
        for index, (name, each) in enumerate(zip(self._names, self._encodings, strict=True)):
            if isinstance(each, CategoryEncoding):
                table, _ = first.get(name, ([0.0] * (each.average_code + 1), 0.0))
                self._categories.append((index, name, each.codes, table))
            else:
                (slope,), centre = first.get(name, ([0.0], 0.0))
                self._numbers.append((index, name, *each.usual_range, slope, centre))

    def score(self, values: LeadValues, notes: list[Note]) -> _Scored:
        encoded: list[Any] = [0] * len(self._names)
        totals = [0.0] * len(encoded)
        for index, name, codes, table in self._categories:
            if (code := codes.get(values[name])) is None:
                code = self._unusual(index, values[name], notes)
            encoded[index], totals[index] = code, table[code]
        for index, name, low, high, slope, centre in self._numbers:
            value = values[name]
            if value is None or not low <= value <= high:
                value = self._unusual(index, value, notes)
            encoded[index], totals[index] = value, slope * (value - centre)
        others = self._add_pieces(values, encoded, totals) if self._steps else []
        del totals[self._owners :]
        score = self._base
        for total in totals:
            score += total
        for index, shares in enumerate(others):
            totals[index] += shares
        totals.append(0.0)
        return _Scored(score, totals)

    def _add_pieces(
        self, values: LeadValues, encoded: list[Any], totals: list[float]
    ) -> list[float]:
        """Gives, for each column, the shares that went to its partners."""
        to_others = [0.0] * self._owners
        bases = [
            _departure(factor, form, encoded[index], centre, blank=values[factor.column] is None)
            for factor, form, index, centre in self._factors
        ]
        for factors, shape, table, owners, others in self._steps:
            value = 0.0
            if len(factors) == 2:  # As `tensor`, written out: a model may have hundreds of pairs.
                for row, first in bases[factors[0]]:
                    for column, second in bases[factors[1]]:
                        value += table[row * shape[1] + column] * (first * second)
            else:
                for place, weight in (
                    bases[factors[0]]
                    if len(shape) == 1
                    else tensor([bases[f] for f in factors], shape)
                ):
                    value += table[place] * weight
            for owner in owners:
                totals[owner] += value
            for owner, shares in others:
                to_others[owner] += value * shares
        return to_others

    def _unusual(self, index: int, value: Any, notes: list[Note]) -> Any:
        """The code or number for a value that is blank, unseen or out of range."""
        line, encoding = self._lines[index], self._encodings[index]
        if encoding.kind == "category" and value is not None and encoding.knows(value):
            return encoding.code_of(value)
        note = line and (line.blank_note if value is None else line.unfamiliar_note)
        if note and note not in notes:  # The words of a blank title all have the same to say.
            notes.append(note)
        if encoding.kind == "category":
            return encoding.blank_code if value is None else encoding.unlisted_code
        if value is None:
            return encoding.typical
        return float(encoding.within_bounds(value))


def _departure(factor: Factor, form: Form, value: Any, centre: float, *, blank: bool) -> Basis:
    """As in a table, but a level weighs 1, which changes no digit and spares a test."""
    match form:
        case "levels":
            return [(value, 1.0)]
        case "number":
            return [(0, float(factor.number(value, blank)) - centre)]
        case "curve":
            knots = factor.knots
            left = bisect_right(knots, value, 1, len(knots) - 1) - 1
            along = min(max((value - knots[left]) / (knots[left + 1] - knots[left]), 0.0), 1.0)
            return [(left, 1.0 - along), (left + 1, along)]
        case _:
            assert_never(form)
