"""From a panel and a trained model to all that forecasts need."""

from contextlib import suppress
from functools import cache

import numpy as np
from scipy import special

from app.engine.features.calendar import calendar_day
from app.engine.features.frame import Frame
from app.engine.features.recipe import Recipe
from app.engine.features.terms import Factor
from app.engine.scorecard.scorecard import Scorecard
from app.engine.scorecard.table_scores import read_leads
from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.likelihood import Baseline, Regression
from app.engine.stats.links import LINKS
from app.engine.stats.maximum_likelihood import fit_penalised
from app.engine.tables.table import Table
from app.engine.training.pipeline.amounts import PanelAmounts, amount_columns, last_rows
from app.engine.training.pipeline.curve_fit import fit_curves
from app.engine.training.pipeline.curves import States, WinCurves, log_odds_of
from app.engine.training.pipeline.findings import Market, Pipeline, Rewind, miss_of
from app.engine.training.pipeline.panel import Panel
from app.engine.training.pipeline.rewinds import Record
from app.errors import Problem

# A rewind's own model learns from so many rows. Its prior is half a unit of log-odds for each
# standard deviation or level, and columns beyond so many coefficients are left out.
_REWOUND_ROWS, _RIDGE, _WIDEST = 20_000, 4.0, 400
# After a miss, older rows are tried at a half-life of this share of the record, or of this share
# of a rewind if that is longer. It is kept if it takes off this share of the miss.
_OF_THE_RECORD, _OF_A_REWIND, _CLEARLY_BETTER = 0.08, 0.25, 0.25


def learn_pipeline(
    panel: Panel, table: Table, model: Scorecard, market: Market, true_rate: float | None
) -> Pipeline:
    needed, last = panel.needed, last_rows(panel)
    needed[last[needed & np.isfinite(panel.won_by)]] = True
    sources = np.unique(panel.sources[needed])
    # Rows that nothing reads point at any of those that are read.
    places = np.searchsorted(sources, panel.sources).clip(max=len(sources) - 1)
    leads = table.take(sources)
    frame = read_leads(model, leads).frame
    amounts, outcome = {}, table.origin.outcome if table.origin else None
    final_columns = outcome.final_columns if outcome else {}
    for name in amount_columns(table, [model.id_column or ""]):
        with suppress(Problem):  # Numbers that read in two ways are no amounts.
            read = [leads.numbers(x, ".").values for x in (name, final_columns.get(name, name))]
            stated, final = (np.where(each < 0, np.nan, each)[places] for each in read)
            amounts[name] = PanelAmounts(stated, final[last])

    @cache
    def scores_on(day: float) -> Floats:
        if day == panel.today:
            scores: Floats = log_odds_of(model.values(frame))[places]
            return scores + market.at(panel.days - panel.stays)
        return _rewound_scores(panel, day, model, frame, places)

    record, known = Record(panel, amounts, scores_on), panel.known_on(panel.today)
    half_life, rewinds = _choose_memory(record, known.elapsed.max())
    learnt = record.learn(known, half_life)
    shift = _shift(panel, learnt.curves, scores_on(panel.today)) if true_rate else 0.0
    return Pipeline(
        clock=panel.clock,
        today=calendar_day(panel.today),
        days=max(known.elapsed.max(), panel.stays.max()),
        winners=panel.winners(panel.today),
        curves=learnt.curves,
        market=market,
        odds_shift=shift,
        half_life=half_life if np.isfinite(half_life) else None,
        only_closed=panel.only_closed,
        no_is_final=panel.no_is_final,
        stage_win_rates=learnt.stage_win_rates.tolist(),
        stale_after=panel.stale_after(),
        amounts=learnt.amounts,
        rewinds=rewinds,
    )


def _choose_memory(record: Record, span: float) -> tuple[float, list[Rewind]]:
    """All days count alike, unless the rewinds missed, and miss less by the newer days."""
    rewinds = record.rewinds(np.inf)
    if all(each.wins.held for each in rewinds):
        return np.inf, rewinds
    half_life = max(_OF_THE_RECORD * span, _OF_A_REWIND * record.panel.window)
    newer = record.rewinds(half_life)
    before, after = (miss_of([each.wins for each in found]) for found in (rewinds, newer))
    return (half_life, newer) if after < (1 - _CLEARLY_BETTER) * before else (np.inf, rewinds)


def _rewound_scores(
    panel: Panel, day: float, model: Scorecard, frame: Frame, places: Integers
) -> Floats:
    """A plain logit of the model's columns for "won by that day", on top of stage and stay."""
    recipe = _plain_recipe(model, panel.clock.columns)
    if not recipe.terms:
        return np.zeros(len(places))
    known = panel.known_on(day).at_most(_REWOUND_ROWS)
    states = States(panel.stages, panel.stays, np.zeros(len(places))).take(known.rows)
    offsets = log_odds_of(fit_curves(panel, known).chances(states).within(known.elapsed))
    design, _ = recipe.design(recipe.encode(frame), frame.rows, scaled=True)
    won = np.isfinite(known.waits) * 1.0
    # A deal's rows together weigh about as much as one deal.
    weights = known.weights * panel.winners(day) / (known.weights @ won)
    baseline = Baseline(offsets, np.ones(len(won)))
    past = Regression(design.take(places[known.rows]), won, weights, LINKS["logit"], baseline)
    penalty = _RIDGE * np.eye(design.width)
    top = fit_penalised(past, penalty, np.zeros(design.width), tolerance=0.02, rough=True)
    return design.times(top.coefficients)[places]


def _plain_recipe(model: Scorecard, besides: list[str]) -> Recipe:
    """Counts and amounts are skewed, so numbers that are never negative go in as logarithms."""
    recipe, terms, width = model.main.recipe, [], 0
    for name, encoding in recipe.encodings.items():
        if encoding.kind == "category":
            factor = Factor(name, "levels")
        else:
            factor = Factor(name, "log1p" if encoding.low >= 0 else "value")
        if name not in besides and width + recipe.size(factor) <= _WIDEST:
            terms.append((factor,))
            width += recipe.size(factor)
    return Recipe.of(recipe.encodings, terms).holding_curved_columns([])


def _shift(panel: Panel, curves: WinCurves, scores: Floats) -> float:
    """The scores rest on the stated rate, and the curves on the file's own counts."""
    fresh = panel.stays == 0 if panel.clock.arrival_column else True
    rows = np.flatnonzero((panel.fit_weights > 0) & fresh)
    counted = curves.in_the_end(States(panel.stages, panel.stays, scores).take(rows))
    stated, found = (
        special.logit(np.average(each, weights=panel.fit_weights[rows]))
        for each in (special.expit(scores[rows]), counted)
    )
    return float(stated - found)
