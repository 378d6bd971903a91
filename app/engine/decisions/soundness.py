"""Whether a model that came as a file holds together. A `ValueError` says what does not."""

from datetime import date, timedelta
from itertools import cycle, islice
from typing import Any, get_args

import numpy as np

from app.engine.decisions.buyer_valuation import value_buyers
from app.engine.decisions.valuation_terms import ValuationTerms
from app.engine.explaining.effects import describe_effects
from app.engine.explaining.report import Evidence
from app.engine.families.equation_model import EquationModel
from app.engine.families.family import Purchases, Trained
from app.engine.features.encodings import CategoryEncoding, Encoding
from app.engine.features.frame import Source
from app.engine.features.recipe import Recipe
from app.engine.features.terms import MAX_FACTORS
from app.engine.scorecard.lead_scores import LeadScorer
from app.engine.scorecard.scorecard import RANKS
from app.engine.scorecard.sheet import scorecard_sheet
from app.engine.scorecard.sql.query import scoring_query
from app.engine.scorecard.table_scores import score_table
from app.engine.stats.held_out import HeldOut
from app.engine.tables.options import DateOrder, DecimalMark
from app.engine.tables.reading import read_records
from app.errors import Problem

_HIGHEST_POWER = 4
_TRIAL_LEADS = 12


def require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(what)


def check_recipe(recipe: Recipe) -> None:
    """Before anything is built to its size."""
    for term in recipe.terms:
        require(0 < len(term) <= MAX_FACTORS + 1, "a term has too few or too many factors")
        for factor in term:
            is_category = isinstance(recipe.encodings.get(factor.column), CategoryEncoding)
            require(factor.column in recipe.encodings, "a term's column is not described")
            require(is_category == (factor.shape == "levels"), "a term does not suit its column")
            require(1 <= factor.power <= _HIGHEST_POWER, "a power is out of range")
            require((len(factor.knots) > 1) == (factor.shape == "curve"), "a curve lacks knots")
            require(np.all(np.diff(factor.knots) > 0), "a curve's knots are out of order")
    for encoding in recipe.encodings.values():
        if isinstance(encoding, CategoryEncoding):
            size = len(encoding.labels)
            codes = [*encoding.codes.values(), *encoding.digests.values(), encoding.unlisted_code]
            require(all(0 <= c <= size for c in (*codes, encoding.blank_code)), "a code is unknown")
            require(len(encoding.shares) == size, "a category lacks shares")
            require(np.isclose(sum(encoding.shares), 1), "a category's shares do not add up")
        else:
            require(encoding.low <= encoding.high, "a number's range is empty")


def try_out(trained: Trained[Any]) -> None:
    """Asks of it what its users will: scores by each back end, its SQL and its report."""
    model, figures = trained.model, trained.figures
    if not isinstance(model, EquationModel):
        reported = ("variant", "backtest", "as_of", "customers", "repeat_buyers")
        require(all(getattr(figures, name) is not None for name in reported), "a figure is missing")
        model.purchases().forecaster  # noqa: B018
        _value_some_buyers(model.purchases())
        return
    _check_scorecard(model)
    leads = _trial_leads(model)
    scorer = LeadScorer(model)
    alone = [scorer.score(lead)[model.value_name] for lead in leads] if model.columns else []
    together = score_table(model, read_records(leads, profile=False)).values
    require(np.isfinite([*alone, *together]).all(), "its scores are not numbers")
    scoring_query(model, "postgres", "leads", "model", {})
    scorecard_sheet(model)
    for name, effects in trained.effects.items():
        describe_effects(model.words, model.link, model.equations[name], effects, {})
    list(model.plausible_models())
    require((figures.validation is None) == model.unvalidated, "its validation is missing")
    if figures.validation:
        _check_held_out(trained.held_out)
        evidence = figures, figures.validation, trained.held_out, trained.effects
        model.report(Evidence(*evidence, economics=None, history=lambda: None))


def _check_scorecard(model: EquationModel) -> None:
    is_sorted = np.all(np.diff(model.ranks) >= 0)
    require(len(model.ranks) == RANKS and is_sorted, "its percentiles are out of order")
    for source in model.columns:
        require(source.decimal in get_args(DecimalMark), "a decimal mark is unknown")
        require(source.date_order in (None, *get_args(DateOrder)), "an order of dates is unknown")
        require(model.unvalidated or source.name in model.spreads, "a column lacks its spread")
    for name, spread in model.spreads.items():
        require(name in model.sources, "a spread has no column")
        require(len(spread.shares) == spread.blank_bin + 1, "a spread lacks shares")
        rates = model.study.win_rates.get(name, spread.shares)
        require(len(rates) == len(spread.shares), "a column lacks win rates")
    for segment in model.segments.values():
        require(segment.equation in model.equations, "a segment has no equation")


def _check_held_out(held_out: HeldOut) -> None:
    arrays = held_out.outcomes, held_out.scores, held_out.weights, held_out.variance_weights
    shapes = {each.shape for each in (*arrays, held_out.groups)}
    require(shapes == {(len(held_out.scores),)}, "its held-out scores are incomplete")
    require(np.isfinite(arrays).all() and held_out.weights.sum() > 0, "its weights are not usable")


def _trial_leads(model: EquationModel) -> list[dict[str, Any]]:
    """The ends and the middle of each number, some levels of each category, and each segment."""
    encodings: dict[str, Encoding] = {}
    for equation in model.equations.values():
        encodings |= equation.recipe.encodings
    choices = {source.name: _values(source, encodings.get(source.name)) for source in model.fields}
    if model.segment_by:
        choices[model.segment_by] = [*model.segments, "another"]
    count = max(_TRIAL_LEADS, len(model.segments) + 1)
    columns = {name: list(islice(cycle(own), count)) for name, own in choices.items()}
    return [{"id": n} | {name: own[n] for name, own in columns.items()} for n in range(count)]


def _values(source: Source, encoding: Encoding | None) -> list[Any]:
    if source.type == "date":
        return ["2020-01-31", None]
    if source.type == "boolean":
        return [True, False, None]
    if encoding is None or isinstance(encoding, CategoryEncoding):
        return ["another", *(encoding.codes if encoding else ()), None]
    return [encoding.typical, encoding.low, encoding.high, None]


def _value_some_buyers(model: Purchases) -> None:
    today = date.today()
    orders = [
        {
            model.id_column: f"customer {number}",
            model.date_column: str(today - timedelta(weeks=number + 7 * order + 1)),
            **({model.amount_column: 20 + number + order} if model.amount_column else {}),
        }
        for number in range(_TRIAL_LEADS)
        for order in range(1 + number % 4)
    ]
    terms = ValuationTerms(
        None, "month", horizon=12, order_value=None if model.amount_column else 1
    )
    try:
        figures = value_buyers(terms, model, read_records(orders), lambda _: None).figures
    except Problem:  # It reads further columns of its own log.
        return
    require(np.isfinite(figures.model_dump()["total_clv"]), "its values are not numbers")
