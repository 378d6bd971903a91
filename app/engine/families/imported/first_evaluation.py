"""Imported coefficients meet their first leads, and learn from them all but the coefficients."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import logit

from app.engine.families.equation_model import EquationModel
from app.engine.families.family import Trained
from app.engine.families.imported.coefficients import UNNAMED_OUTCOME
from app.engine.families.imported.term_names import FAR
from app.engine.families.registry import ModelFigures, ModelOptions
from app.engine.families.yes_or_no.history import read_yes_or_no
from app.engine.families.yes_or_no.meaning import settle_meaning
from app.engine.families.yes_or_no.model import YesOrNoModel
from app.engine.features.encodings import (
    PRIVATE_BELOW_LEADS,
    RARE_LABEL,
    CategoryEncoding,
    Encoding,
    NumberEncoding,
    learn_number,
)
from app.engine.features.frame import Values, is_blank
from app.engine.features.recipe import Recipe
from app.engine.roles.names import is_lead
from app.engine.scorecard.messages import NOT_VALIDATED
from app.engine.scorecard.scorecard import MAIN, RANKS, Equation
from app.engine.scorecard.spread import learn_spread
from app.engine.scorecard.table_scores import read_leads
from app.engine.stats.arrays import Floats, sums_by
from app.engine.stats.held_out import HeldOut
from app.engine.stats.matrices import normal_draws
from app.engine.tables.table import Levels, Table
from app.engine.training import summary
from app.engine.training.figures import Validation
from app.engine.training.findings import Study
from app.engine.training.history import History
from app.engine.training.judging import judge
from app.engine.training.sample import Sample
from app.engine.training.study.waiting import win_rates
from app.engine.training.validation import scored_by, with_groups
from app.errors import Note, Problem, gathering_questions, note, question

# With fewer, the quarters that the grades stand for would be mostly chance.
_FEWEST_ROWS = 100
_DRAWS = 20
# A level that is off by so many standard errors is no chance.
_CLEARLY_OFF = 3.0


def outcome_column(model: EquationModel, table: Table, stated: str | None) -> str:
    if stated or model.target != UNNAMED_OUTCOME or table.find(model.target):
        return table.column(stated or model.target, "`target`").name
    read = {column.name for source in model.columns if (column := table.find(source.name))}
    types = ("number",) if model.kind == "linear" else ("boolean", "category")
    fitting = [each for each in table.columns if each.name not in read and each.type in types]
    flags = [each.name for each in fitting if each.type == "boolean"]
    if len(flags) == 1 == len(fitting):
        return flags[0]
    raise question(
        "target_unknown",
        "Which column holds the outcome that these coefficients predict?",
        field="target",
        choices=[each.name for each in fitting] or None,
        suggested=flags[0] if len(flags) == 1 else None,
    )


def validated(
    model: EquationModel, figures: ModelFigures, table: Table, options: ModelOptions
) -> Trained[EquationModel]:
    """A lead with no blank keeps its score. The rows give the grades, reasons and ranges."""
    model = model.model_copy(update={"target": options.target})
    with gathering_questions():
        model, history = _read_outcomes(model, table, options)
    leads = read_leads(model, table)
    history.leave_out(leads.failed, "not_scored", "a value in them cannot be read")
    if history.used.sum() < _FEWEST_ROWS or not np.ptp(history.outcomes[history.used]):
        raise Problem(
            "too_few_rows",
            f"Imported coefficients need {_FEWEST_ROWS} rows for their first evaluation, with "
            f"outcomes that differ. {history.used.sum():,} can be scored and have an outcome.",
        )
    sample, _ = with_groups(history.sample(leads.frame.take(np.flatnonzero(history.used))), None)
    if not np.abs(model.main.scores(sample.frame)).max() <= FAR:
        raise Problem(
            "scores_out_of_range",
            "On these rows the imported coefficients give scores beyond any real one. Are the "
            "columns in the units that they were fitted in?",
        )
    model = _knowing_its_leads(model, table, sample)
    held_out = scored_by(model, sample)
    validation = judge(held_out, model.outcome_type, "other_dataset")
    notes = [each for each in figures.notes if each["code"] != NOT_VALIDATED["code"]]
    finding = "If the coefficients were fitted on these same rows, the figures flatter them."
    notes.append(note("validated_after_import", finding))
    known: dict[str, Any] = {"unreliable": validation.is_unreliable, "unvalidated": False}
    if isinstance(model, YesOrNoModel):
        known |= _doubts(model, sample, held_out, validation, notes)
    model = model.model_copy(update=known)
    learnt = {
        "validation": validation,
        "notes": notes,
        "roles": history.roles,
        "id_column": model.id_column,
        "base_rate": float(np.average(sample.outcomes, weights=sample.weights)),
        "drivers": summary.drivers(model.main, sample),
        **model.model_dump(include={"positive", "negative", "meaning"}),
    }
    return Trained(model, figures.model_copy(update=learnt), {}, {MAIN: []}, held_out)


def _read_outcomes(
    model: EquationModel, table: Table, options: ModelOptions
) -> tuple[EquationModel, History]:
    if not isinstance(model, YesOrNoModel):
        return model, model.read_history(table, options)
    history = History(table, options)
    coding = read_yes_or_no(history, options)
    settled = {"meaning": settle_meaning(history, options, coding), **coding._asdict()}
    return model.model_copy(update=settled), history


def _knowing_its_leads(model: EquationModel, table: Table, sample: Sample) -> EquationModel:
    main, columns, counts = model.main, sample.frame.columns, sample.counts
    sources = []
    for source in model.columns:
        column = table.column(source.name)
        own: dict[str, Any] = {"had_blanks": bool(is_blank(columns[source.name]).any())}
        if source.type == "boolean" and column.type != "boolean":
            own |= {"type": "number", "in_digits": False}
        sources.append(source.model_copy(update=own))
    is_flag = {source.name: source.type == "boolean" for source in sources}
    encodings = {
        name: _encoding(each, columns[name], counts, is_flag=is_flag[name])
        for name, each in main.recipe.encodings.items()
    }
    recipe = Recipe(encodings=encodings, terms=main.recipe.terms)
    equation = Equation(recipe=recipe, squares=main.squares, coefficients=main.coefficients)
    shares = (np.arange(RANKS) + 0.5) / RANKS
    scores = equation.scores(sample.frame)
    others = [each for each in table.columns if each.name not in encodings]
    ids = (each.name for each in others if is_lead(each.name) and each.distinct == table.rows)
    ranks = np.quantile(scores, shares, weights=sample.weights, method="inverted_cdf")
    return model.model_copy(
        update={
            "columns": sources,
            "other_columns": [each.name for each in others],
            "id_column": model.id_column or next(ids, None),
            "equations": {MAIN: equation},
            "ranks": ranks.tolist(),
            "spreads": {name: learn_spread(columns[name], counts) for name in encodings},
        }
    )


def _encoding(old: Encoding, values: Values, counts: Floats, *, is_flag: bool) -> Encoding:
    if isinstance(old, CategoryEncoding):
        assert isinstance(values, Levels)
        return _category(old, values, counts)
    assert not isinstance(values, Levels)
    return _number(old, learn_number(values, counts, boolean=is_flag))


def _number(old: NumberEncoding, seen: NumberEncoding) -> NumberEncoding:
    """What a blank stands for stays if it was stated, and so do a logarithm's limits."""
    kept: Mapping[str, Any] = {"typical": old.typical} if old.blank_share else {}
    if old.held or seen.low == seen.high:
        typical = float(old.within_bounds(seen.typical))
        return old.model_copy(update={"typical": typical, **kept})
    return seen.model_copy(update=kept)


def _category(old: CategoryEncoding, values: Levels, counts: Floats) -> CategoryEncoding:
    """A common value with no coefficient is now known: it is the reference level."""
    codes, labels = dict(old.codes), list(old.labels)
    sizes = sums_by(values.codes + 1, counts, len(values.keys) + 1)[1:]
    common = [
        place
        for place, key in enumerate(values.keys)
        if key not in codes and sizes[place] >= PRIVATE_BELOW_LEADS
    ]
    if old.pool_is_reference and labels[-1] == RARE_LABEL and len(common) == 1:
        codes[values.keys[common[0]]], labels[-1] = len(labels) - 1, values.labels[common[0]]
    shares = sums_by(old.encode(values), counts, len(labels) + 1)[:-1]
    known = (shares / shares.sum()).tolist() if shares.any() else old.shares
    return old.model_copy(update={"codes": codes, "labels": labels, "shares": known})


def _doubts(
    model: YesOrNoModel,
    sample: Sample,
    held_out: HeldOut,
    validation: Validation,
    notes: list[Note],
) -> dict[str, Any]:
    """Nothing corrects the coefficients, so a range has to include what they miss."""
    predicted, actual = validation.calibration.predicted, validation.calibration.actual
    leads = held_out.weights.sum() ** 2 / held_out.variance_weights.sum()
    error = 1 / math.sqrt(leads * actual * (1 - actual))
    gap = float(logit(actual) - logit(np.clip(predicted, 1e-9, 1 - 1e-9)))
    if abs(gap) > _CLEARLY_OFF * error:
        finding = (
            f"The imported coefficients expected {predicted:.1%} yes, and {actual:.1%} came. Sums "
            "that rest on them are off by as much. Train a model on these leads instead."
        )
        notes.insert(0, note("level_is_off", finding) | {"caution": True})
    level_error, slope = math.hypot(gap, error), validation.calibration.slope
    if model.meaning == "win":
        study = Study(
            level_error=level_error,
            shrinkage=float(np.clip(1.0 if slope is None else slope, 0, 1)),
            win_rates={name: win_rates(sample, name, each) for name, each in model.spreads.items()},
        )
        return {"study": study}
    draws = np.zeros((_DRAWS, model.main.recipe.width))
    draws[:, :1] = normal_draws(np.array([[level_error**2]]), _DRAWS)
    return {"draws": {MAIN: draws.tolist()}}
