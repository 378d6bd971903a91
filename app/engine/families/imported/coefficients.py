"""A model from another tool's coefficients. It scores, and knows nothing else until evaluated."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from app.engine.families.amount.model import AmountModel
from app.engine.families.equation_model import EquationModel
from app.engine.families.family import Trained
from app.engine.families.imported.term_names import (
    R_INTERCEPT,
    Part,
    glued_categories,
    parse_name,
    unreadable,
)
from app.engine.families.registry import ModelFigures, ModelOptions
from app.engine.families.yes_or_no.model import YesOrNoModel
from app.engine.features.encodings import (
    BLANK_LABEL,
    RARE_LABEL,
    CategoryEncoding,
    Encoding,
    NumberEncoding,
)
from app.engine.features.frame import Source
from app.engine.features.recipe import Recipe
from app.engine.features.squares import Squares
from app.engine.features.terms import Factor, Term
from app.engine.scorecard.messages import NOT_VALIDATED, listed
from app.engine.scorecard.scorecard import MAIN, RANKS, Equation
from app.engine.stats.held_out import HeldOut
from app.engine.tables.values import category_key, name_key, parse_boolean
from app.engine.training.figures import Coefficient
from app.errors import Problem, ask_later, gathering_questions, note, question

# Stands for the outcome's column until an evaluation names it.
UNNAMED_OUTCOME = "outcome"
# No range is known, so every real number is within this one.
_FAR = 1e15
# Interactions multiply their categories' levels, also those that have no coefficient.
MOST_COEFFICIENTS = 1_000_000


@dataclass(frozen=True)
class ForeignFit:
    """`fill` is what a blank number stands for."""

    coefficients: Mapping[str, float]
    categories: Sequence[str] | None
    reference_levels: Mapping[str, str]
    fill: Mapping[str, float]


def from_coefficients(fit: ForeignFit, options: ModelOptions) -> Trained[EquationModel]:
    with gathering_questions():
        terms = _read_terms(fit)
        levels = _levels_by_column(terms)
        encodings = _encodings(terms, levels, fit)
    recipe = Recipe.of(encodings, list(dict.fromkeys(_term(p) for p, _ in terms if p)))
    if recipe.width > MOST_COEFFICIENTS:
        raise Problem("too_many_terms", "The interactions have too many combinations of levels.")
    estimates = np.zeros(recipe.width)
    for parts, estimate in terms:
        estimates[_position(recipe, parts)] += estimate
    names = recipe.coefficient_names()
    table = {
        place: Coefficient(term=names[place], estimate=float(estimates[place]))
        for place in {0, *np.flatnonzero(estimates).tolist()}
    }
    model = _model(recipe, estimates.tolist(), options)
    numbers = [name for name in encodings if name not in levels]
    reading = [f"Read as numbers, or as yes and no: {listed(numbers, 30)}."] * bool(numbers)
    reading += [f"Read as categories: {listed(list(levels), 30)}."] * bool(levels)
    figures = ModelFigures(
        features=list(encodings),
        id_column=model.id_column,
        meaning=None if model.kind == "linear" else options.meaning or "win",
        coefficients=[table[place] for place in sorted(table)],
        notes=[NOT_VALIDATED | {"caution": True}, note("terms_read", " ".join(reading))],
    )
    nobody = HeldOut.unweighted(np.zeros(0), np.zeros(0))
    return Trained(model, figures, {MAIN: table}, {MAIN: []}, nobody)


def _read_terms(fit: ForeignFit) -> list[tuple[list[Part], float]]:
    categories = [*(fit.categories or ()), *fit.reference_levels]
    parsed = {name: parse_name(name, categories) for name in fit.coefficients}
    spellings: dict[str, str] = {}
    seen: dict[frozenset[Any], str] = {}
    for name, parts in parsed.items():
        for column in (part.factor.column for part in parts):
            if spellings.setdefault(name_key(column), column) != column:
                raise unreadable(name, f"Another term spells it '{spellings[name_key(column)]}'.")
        key = frozenset((part.factor, part.level and _key(part.level)) for part in parts)
        if (twin := seen.setdefault(key, name)) != name:
            raise unreadable(name, f"It is the same as {twin!r}.")
    if not spellings:
        raise Problem("invalid_term", "There is only an intercept.", fields=["coefficients"])
    if unknown := [each for each in (*categories, *fit.fill) if each not in spellings.values()]:
        raise Problem("unknown_column", f"No term has the column {unknown[0]!r}.")
    terms = [(parts, fit.coefficients[name]) for name, parts in parsed.items()]
    if R_INTERCEPT in parsed and fit.categories is None:
        plain = {part.factor.column for parts, _ in terms for part in parts if not part.level}
        if likely := sorted(set(glued_categories(plain))):
            text = (
                f"R joins a category's name to its level. Is {listed(likely)} such a category, "
                "and are there others?"
            )
            remedy = "List them all in `categories`, or send [] if there are none."
            ask_later(
                question(
                    "categories_unknown", text, field="categories", suggested=likely, remedy=remedy
                )
            )
    return _with_numbers_for_levels(terms, fit)


def _with_numbers_for_levels(
    terms: list[tuple[list[Part], float]], fit: ForeignFit
) -> list[tuple[list[Part], float]]:
    """A level of yes is the number 1, in whichever way a lead spells it, and one of no is 1 − x."""
    levels = _levels_by_column(terms)
    numbers = {part.factor.column for parts, _ in terms for part in parts if part.level is None}
    flags = {name for name, own in levels.items() if None not in map(_flag, own)}
    changed = []
    for parts, estimate in terms:
        choices: list[list[tuple[list[Part], float]]] = []
        for part in parts:
            column = part.factor.column
            if part.level and column in flags:
                itself = [Part(Factor(column))]
                choices.append([(itself, 1)] if _flag(part.level) else [([], 1), (itself, -1)])
            elif part.level == BLANK_LABEL and column in numbers:
                choices.append([([Part(Factor(column, "blank"))], 1)])
                if column not in fit.fill:
                    text = f"With which number were the blanks of '{column}' filled in training?"
                    ask_later(question("fill_unknown", text, field="fill", column=column))
            elif part.level and column in numbers:
                raise unreadable(f"{column}={part.level}", "Another term has it as a number.")
            else:
                choices.append([([part], 1)])
        for chosen in product(*choices):
            factors = sorted((p for own, _ in chosen for p in own), key=lambda p: p.factor.column)
            changed.append((factors, estimate * float(np.prod([sign for _, sign in chosen]))))
    return changed


def _levels_by_column(terms: list[tuple[list[Part], float]]) -> dict[str, list[str]]:
    levels: dict[str, dict[str, str]] = defaultdict(dict)
    for factor, level in (part for parts, _ in terms for part in parts):
        if level:
            levels[factor.column].setdefault(_key(level), level)
    return {column: list(own.values()) for column, own in levels.items()}


def _encodings(
    terms: list[tuple[list[Part], float]], levels: Mapping[str, list[str]], fit: ForeignFit
) -> dict[str, Encoding]:
    shapes: dict[str, set[str]] = defaultdict(set)
    for factor, _ in (part for parts, _ in terms for part in parts):
        shapes[factor.column].add(factor.shape)
    return {
        column: _category(column, levels[column], fit.reference_levels.get(column))
        if column in levels
        else _number(column, own, fit.fill.get(column))
        for column, own in shapes.items()
    }


def _number(column: str, shapes: set[str], fill: float | None) -> NumberEncoding:
    """A logarithm's column stops where the logarithm ends."""
    low = 1 / _FAR if "log" in shapes else 1 / _FAR - 1 if "log1p" in shapes else -_FAR
    typical = float("log" in shapes) if fill is None else fill
    if not low <= typical <= _FAR:
        raise Problem("invalid_value", f"'{column}' cannot be {typical:g}.", fields=["fill"])
    return NumberEncoding(
        kind="number",
        typical=typical,
        low=low,
        high=_FAR,
        blank_share=float(fill is not None),
        held=low > -_FAR,
    )


def _category(column: str, levels: list[str], reference: str | None) -> CategoryEncoding:
    """The reference level has no coefficient, so a value that has none is taken for it."""
    if reference is None and RARE_LABEL in levels:
        text = f"Which value of '{column}' is the reference? It is told from {RARE_LABEL} by name."
        ask_later(question("reference_unknown", text, field="reference_levels", column=column))
    if reference is not None and _key(reference) in map(_key, levels):
        raise unreadable(f"{column}={reference}", "The reference level has no coefficient.")
    labels = [*levels, RARE_LABEL if reference is None else reference]
    codes = {_key(label): code for code, label in enumerate(labels)}
    pool_code = codes.pop(RARE_LABEL, len(levels))
    return CategoryEncoding(
        labels=labels,
        shares=[0.0] * len(levels) + [1.0],
        blank_code=codes.pop(BLANK_LABEL, len(labels)),
        codes=codes,
        pool_code=pool_code,
        pool_is_reference=pool_code == len(levels),
    )


def _model(recipe: Recipe, estimates: list[float], options: ModelOptions) -> EquationModel:
    sources = [
        Source(name=name, type="category")
        if isinstance(encoding, CategoryEncoding)
        else Source(name=name, type="boolean", in_digits=True)
        for name, encoding in recipe.encodings.items()
    ]
    fields = {
        "kind": options.model_kind,
        "target": options.target,
        "columns": sources,
        "id_column": options.id_column or None,
        "equations": {MAIN: Equation(recipe=recipe, squares=Squares({}), coefficients=estimates)},
        # Every score then falls in the middle.
        "ranks": [-_FAR] * (RANKS // 2) + [_FAR] * (RANKS // 2),
        "unreliable": True,
        "unvalidated": True,
    }
    if options.model_kind == "linear":
        return AmountModel.model_validate(fields)
    coding = {"positive": options.positive or ["yes"], "meaning": options.meaning or "win"}
    return YesOrNoModel.model_validate(fields | coding)


def _term(parts: list[Part]) -> Term:
    return tuple(part.factor for part in parts)


def _position(recipe: Recipe, parts: list[Part]) -> int:
    if not parts:
        return 0
    term = _term(parts)
    entry = [
        list(map(_key, recipe.category(factor.column).labels)).index(_key(level)) if level else 0
        for factor, level in parts
    ]
    return recipe.spans[term][int(np.ravel_multi_index(entry, recipe.shape(term)))]


def _key(level: str) -> str:
    return level if level == RARE_LABEL else category_key(level) or BLANK_LABEL


def _flag(level: str) -> bool | None:
    """A level of 1 may be one of several numbers."""
    try:
        return parse_boolean(level) if level.isalpha() else None
    except ValueError:
        return None
