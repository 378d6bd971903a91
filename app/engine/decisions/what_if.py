"""Scores under other marketing actions, and the spend that pays best."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from app.engine.decisions.result import Described
from app.engine.families.equation_model import EquationModel
from app.engine.features.encodings import CategoryEncoding, NumberEncoding
from app.engine.features.frame import Frame, Values
from app.engine.scorecard.lead_reading import LeadReader, LeadValues
from app.engine.scorecard.lead_scores import LeadScorer
from app.engine.scorecard.messages import Line, listed
from app.engine.scorecard.table_scores import read_leads
from app.engine.scorecard.unfamiliar import check_list
from app.engine.stats.arrays import Floats
from app.engine.tables.selection import RowSelection
from app.engine.tables.table import Table
from app.errors import Note, Problem

# Fine enough not to step over a peak. Each zoom makes it a thousand times finer.
_GRID = 2001
_ZOOMS = 3
_CURVE_POINTS = 101


@dataclass(frozen=True)
class BestSpend:
    spend: float
    probability: float
    spends: Floats
    probabilities: Floats
    notes: list[Note]


class Basis(Described):
    basis: Literal["randomised", "went_together"]
    """`randomised` if past leads look to have been given every changed column by lot. Otherwise
    the figures show only what went together."""
    basis_message: str
    """What that means for a decision, in words."""


def basis_of(model: EquationModel, columns: Collection[str]) -> Basis:
    sources = model.sources
    columns = {sources[name].column for name in columns}
    names = ", ".join(f"'{name}'" for name in sorted(columns))
    observed = sorted({model.squares.owner(name) for name in columns} - set(model.study.randomised))
    if columns and not observed:
        message = (
            f"Past leads look to have been given {names} at random: the values are laid out as in "
            "a test, and unrelated to every other column. If they were, this is what a change "
            "causes."
        )
        return Basis(basis="randomised", basis_message=message)
    names = ", ".join(f"'{name}'" for name in observed) or "these values"
    message = (
        f"Nothing shows that past leads were given {names} at random. This is what went together "
        "in the past; a change may cause less, or nothing."
    )
    return Basis(basis="went_together", basis_message=message)


def read_settings(
    model: EquationModel, reader: LeadReader, settings: Mapping[str, Any], notes: list[Note]
) -> LeadValues:
    """Values that a user chose for some columns. A level that was never seen has no answer."""
    values = {}
    changes = [
        (name, given) for field, given in settings.items() for name in reader.read_from(field)
    ]
    for name, given in changes:
        value = values[name] = reader.value(name, given)
        encoding = model.main.recipe.encodings.get(name)
        if value is None:
            continue
        if isinstance(encoding, CategoryEncoding) and not encoding.knows(value):
            detail = (
                f"Training never saw '{name}' as '{given}', only {listed(encoding.labels, 20)}."
            )
            raise Problem("unknown_level", detail, column=name)
        if not isinstance(encoding, NumberEncoding):
            continue
        if isinstance(given, str) and ("+" in given[:1] or value < 0 <= encoding.low):
            detail = f"Give the new value of '{name}' itself, not a change such as {given}."
            raise Problem("relative_change", detail, column=name)
        if not encoding.low <= value <= encoding.high:
            notes.append(Line(reader.sources[name], encoding).unfamiliar_note)
    return values


def read_lead(
    scorer: LeadScorer, lead: Mapping[str, Any], optional: frozenset[str], notes: list[Note]
) -> LeadValues:
    _, values = scorer.reader.read(lead, optional)
    notes += scorer.score_values(values)["notes"]
    return values


def read_list(
    model: EquationModel,
    table: Table,
    weight_column: str | None,
    optional: frozenset[str],
    notes: list[Note],
) -> tuple[Frame, Floats]:
    """A list's rows, and how many leads each stands for: none if it cannot be scored."""
    leads, rows = read_leads(model, table, optional), RowSelection(table)
    if weight_column and table.find(weight_column):
        rows.read_counts(weight_column)
    rows.leave_out(leads.failed, "not_scored", "a value in them cannot be read")
    if failed := int(leads.failed.sum()):
        message = f"{failed:,} rows were left out. The first: {leads.errors.drop_nulls()[0]}"
        notes.append(Note(code="rows_not_scored", message=message))
    if not rows.used.any():
        causes = [note["message"] for note in notes]
        raise Problem("no_rows", " ".join(["No row can be scored.", *causes]))
    found = check_list(model, leads.frame, rows.used)
    notes += [note for note in found if table.find(note["column"])]
    for name in sorted({model.sources[n].column for n in model.squares.without_squares(optional)}):
        if table.find(name) is None:
            message = f"The data set has no '{name}', so the baseline takes it as blank."
            notes.append(Note(code="blank_value", message=message, column=name))
    return leads.frame, np.where(rows.used, rows.counts, 0.0)


def mean_value(model: EquationModel, frame: Frame, counts: Floats, settings: LeadValues) -> float:
    """The leads' mean probability or amount, had they all these values."""
    sources = model.sources
    columns = {name: sources[name].constant(value, frame.rows) for name, value in settings.items()}
    return float(counts @ _values_with(model, frame, columns) / counts.sum())


def best_spend(
    model: EquationModel,
    scorer: LeadScorer,
    fields: Mapping[str, Any],
    column: str,
    contribution: float,
) -> BestSpend:
    """The maximum of `p(spend)·contribution − spend` over the range seen in training.

    The profit can have several peaks, so a fine grid finds the highest and finer ones close in.
    """
    reader, notes = scorer.reader, list[Note]()
    column = reader.column(column)
    moving = frozenset(name for name in model.sources if model.squares.owner(name) == column)
    lead = read_lead(scorer, fields, moving | {column}, notes)
    notes = [note for note in notes if note.get("column") not in moving]
    encoding = _spend_encoding(model, reader.frame(lead), column)

    def chances(spends: Floats) -> Floats:
        return _values_with(model, reader.frame(lead, len(spends)), {column: spends})

    low, high = encoding.low, encoding.high
    for _ in range(_ZOOMS):
        spends = np.linspace(low, high, _GRID)
        probabilities = chances(spends)
        best = int((probabilities * contribution - spends).argmax())
        low, high = spends[max(best - 1, 0)], spends[min(best + 1, _GRID - 1)]
    curve = np.linspace(encoding.low, encoding.high, _CURVE_POINTS)
    if spends[best] in (encoding.low, encoding.high):
        message = "The best spend is at an end of the range seen in training; beyond it is unknown."
        notes.append(Note(code="edge_of_range", message=message, column=column))
    return BestSpend(float(spends[best]), float(probabilities[best]), curve, chances(curve), notes)


def _spend_encoding(model: EquationModel, lead: Frame, column: str) -> NumberEncoding:
    _, equation, _, _ = next(model.routes(lead))
    encoding, owner = equation.recipe.encodings.get(column), equation.squares.owner(column)
    if "win_chance" not in model.outputs:
        detail = f"The best spend needs the chance of a win, and this model gives {model.predicts}."
    elif not isinstance(encoding, NumberEncoding) or encoding.kind != "number":
        detail = f"The best spend needs a logit or probit that reads '{column}' as a number."
    elif owner != column:
        detail = f"'{column}' is the square of '{owner}'. Name '{owner}' as `spend_column`."
    else:
        return encoding
    raise Problem("invalid_spend_column", detail, column=column)


def _values_with(model: EquationModel, frame: Frame, changes: Mapping[str, Values]) -> Floats:
    return model.values(frame.with_columns(model.squares.follow(changes)))
