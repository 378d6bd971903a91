"""A model from another tool's coefficients. It scores, and knows nothing else until evaluated."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from app.engine.families.amount.model import AmountModel
from app.engine.families.equation_model import EquationModel
from app.engine.families.family import Trained
from app.engine.families.imported.scikit_learn import BIAS, Feature, read_features
from app.engine.families.imported.term_names import (
    FAR,
    R_INTERCEPT,
    Part,
    glued_categories,
    is_intercept,
    joined_categories,
    joints_of,
    parse_name,
    shortest,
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
from app.engine.tables.values import BOOLEANS, category_key, name_key
from app.engine.training.figures import Coefficient
from app.errors import Problem, ask_later, gathering_questions, note, question

# Stands for the outcome's column until an evaluation names it.
UNNAMED_OUTCOME = "outcome"
# Far beyond any fit, and far from overflow when it multiplies a number's fourth power.
LARGEST_ESTIMATE = 1e100
# Interactions multiply their categories' levels, also those that have no coefficient.
MOST_COEFFICIENTS = 1_000_000
_COMMON_SPELLINGS = {True: ("yes", "y", "true", "1"), False: ("no", "n", "false", "0")}


@dataclass(frozen=True)
class ForeignFit:
    """`fill` is what a blank number stands for. `means` and `scales` are those of a scaler."""

    coefficients: Mapping[str, float]
    categories: Sequence[str] | None
    reference_levels: Mapping[str, str]
    fill: Mapping[str, float]
    means: Mapping[str, float] | None = None
    scales: Mapping[str, float] | None = None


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
    if likely := shortest([*joined_categories(numbers)] if fit.categories is None else []):
        reading.append(
            f"If leads have {listed(likely)} as one column, import it again with `categories`."
        )
    if not any(map(is_intercept, fit.coefficients)):
        reading.append("No intercept was given, so it is 0.")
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
    features = read_features([name for name in fit.coefficients if not is_intercept(name)])
    names = {name: features.get(name, Feature(name, None)) for name in fit.coefficients}
    joints = joints_of(categories, [each.term for each in names.values() if each.may_be_a_level])
    parsed = {
        name: parse_name(each.term, joints if each.may_be_a_level else {})
        for name, each in names.items()
        if each.term != BIAS
    }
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
    stated = (*categories, *fit.fill, *(fit.means or ()), *(fit.scales or ()))
    if unknown := [each for each in stated if each not in spellings.values()]:
        raise Problem("unknown_column", f"No term has the column {unknown[0]!r}.")
    numbers = {
        part.factor.column: names[name]
        for name, parts in parsed.items()
        for part in parts
        if not part.level
    }
    _ask_what_the_names_leave_open(numbers, fit)
    terms = [_unscaled(parsed.get(name, []), each, fit) for name, each in fit.coefficients.items()]
    return _with_numbers_for_levels(terms, fit)


def _ask_what_the_names_leave_open(numbers: Mapping[str, Feature], fit: ForeignFit) -> None:
    """`numbers` are the columns that were read as such, each with a feature that has it."""
    glued = {name for name, each in numbers.items() if each.step and each.may_be_a_level}
    likely = shortest([*joined_categories(glued)])
    likely += [n.rpartition("_")[0] for n in glued if "_" in n and not n.startswith(tuple(likely))]
    if R_INTERCEPT in fit.coefficients:
        likely += shortest([*glued_categories(numbers)])
    if likely and fit.categories is None:
        text = (
            "Which columns are categories, with their levels joined to their names? It looks so "
            f"for {listed(sorted(likely))}."
        )
        remedy = "List them all in `categories`, or send [] if there are none."
        ask_later(
            question(
                "categories_unknown",
                text,
                field="categories",
                suggested=sorted(likely),
                remedy=remedy,
            )
        )
        numbers = {name: each for name, each in numbers.items() if name not in glued}
    scaled = [name for name, each in numbers.items() if each.may_be_scaled]
    if not (scaled := scaled or [*(fit.means or fit.scales or ())]):
        return
    for field, given, text in (
        ("means", fit.means, f"What did a scaler take off {listed(scaled)} (its mean_)?"),
        ("scales", fit.scales, f"By what did a scaler divide {listed(scaled)} (its scale_)?"),
    ):
        if given is None:
            remedy = f"Give a number for each column in `{field}`, or send {{}} if it did not."
            ask_later(question("scaling_unknown", text, field=field, remedy=remedy))


def _unscaled(parts: list[Part], estimate: float, fit: ForeignFit) -> tuple[list[Part], float]:
    """The same term of the numbers as leads have them."""
    own = []
    for factor, level in parts:
        mean, scale = (
            (fit.means or {}).get(factor.column, 0),
            (fit.scales or {}).get(factor.column, 1),
        )
        if level == BLANK_LABEL or (mean, scale) == (0, 1):
            own.append(Part(factor, level))
        elif level or factor.shape != "value":
            finding = f"'{factor.column}' cannot be scaled: it is a category, or under a logarithm."
            raise Problem("invalid_value", finding, fields=["means", "scales"])
        else:
            own.append(Part(replace(factor, origin=mean + scale * factor.origin)))
            estimate /= scale**factor.power
    if abs(estimate) > LARGEST_ESTIMATE:
        raise Problem("invalid_value", "A scale is too small for its estimate.", fields=["scales"])
    return own, estimate


def _with_numbers_for_levels(
    terms: list[tuple[list[Part], float]], fit: ForeignFit
) -> list[tuple[list[Part], float]]:
    """A level of True is the number 1, and one of False is 1 − x."""
    levels = _levels_by_column(terms)
    numbers = {part.factor.column for parts, _ in terms for part in parts if part.level is None}
    # Beside a yes or a no there may be a maybe, and N may be the north.
    flags = {name for name, own in levels.items() if set(map(_key, own)) <= {"true", "false"}}
    changed = []
    for parts, estimate in terms:
        choices: list[list[tuple[list[Part], float]]] = []
        for part in parts:
            column = part.factor.column
            if part.level and column in flags:
                itself = [Part(Factor(column))]
                is_true = BOOLEANS[_key(part.level)]
                choices.append([(itself, 1)] if is_true else [([], 1), (itself, -1)])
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
    low = 1 / FAR if "log" in shapes else 1 / FAR - 1 if "log1p" in shapes else -FAR
    typical = float("log" in shapes) if fill is None else fill
    if not low <= typical <= FAR:
        raise Problem("invalid_value", f"'{column}' cannot be {typical:g}.", fields=["fill"])
    return NumberEncoding(
        kind="number",
        typical=typical,
        low=low,
        high=FAR,
        blank_share=float(fill is not None),
        held=low > -FAR,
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
    codes = _other_spellings(list(map(_key, levels))) | codes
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
        "ranks": [-FAR] * (RANKS // 2) + [FAR] * (RANKS // 2),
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


def _other_spellings(keys: list[str]) -> dict[str, int]:
    """A lead may say true for a level yes. A level of 1 is one of several numbers."""
    if not all(key.isalpha() and key in BOOLEANS for key in keys):
        return {}
    return {
        spelling: code
        for code, key in enumerate(keys)
        for spelling in _COMMON_SPELLINGS[BOOLEANS[key]]
    }
