"""From a model and the open deals to the wins and the revenue to come, and when."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise

import numpy as np
import polars as pl

from app.engine.decisions.eligible_rows import EligibleRows, with_results
from app.engine.decisions.forecasts.backtest import describe_backtest
from app.engine.decisions.forecasts.chances import (
    UNDATED,
    UNKNOWN_STAGE,
    as_they_stand,
    read_standing,
)
from app.engine.decisions.forecasts.figures import (
    Deals,
    ForecastFigures,
    ForecastGroup,
    ForecastPeriod,
)
from app.engine.decisions.forecasts.open_deals import (
    find_amounts,
    leave_out_closed,
    price_deals,
    settle_day,
)
from app.engine.decisions.forecasts.totals import DealTotals
from app.engine.decisions.forecasts.verdict import cautions, verdict
from app.engine.decisions.groups import group_rows
from app.engine.decisions.result import OnProgress, Result
from app.engine.decisions.version import standing_cautions
from app.engine.families.equation_model import EquationModel
from app.engine.features.calendar import calendar_day, day_number
from app.engine.money.lifetime import Period, period_starts
from app.engine.scorecard.table_scores import Scores, score_table
from app.engine.scorecard.unfamiliar import check_list
from app.engine.stats.arrays import Floats, Integers
from app.engine.tables.filters import Condition
from app.engine.tables.selection import read_ids
from app.engine.tables.table import Table
from app.engine.tables.values import name_key
from app.engine.training.figures import Figures

# With a smaller chance, a deal is given no day.
_REAL_CHANCE = 0.005


@dataclass(frozen=True)
class ForecastTerms:
    period: Period
    horizon: int
    amount_column: str | bool | None = None
    group_by: str | None = None
    where: list[Condition] | None = None
    as_of: date | None = None


def forecast(
    terms: ForecastTerms, model: EquationModel, trained: Figures, table: Table, progress: OnProgress
) -> Result:
    pipeline, eligible = model.study.pipeline, EligibleRows(table, terms.where)
    assert pipeline is not None
    day = settle_day(model, pipeline, eligible, terms.as_of)
    leave_out_closed(model, pipeline, eligible, day)
    scores = score_table(model, table)
    standing = read_standing(pipeline, table, scores, day)
    column = find_amounts(eligible, terms.amount_column)
    amounts = eligible.amounts(column) if column else None
    if amounts is not None:
        eligible.leave_out(amounts < 0, "negative_amount", f"The value of '{column}' is below 0.")
    undated = np.flatnonzero(eligible.used & standing.undated)
    eligible.leave_out(standing.undated, "undated", UNDATED)
    eligible.leave_out(standing.unknown_stage, "unknown_stage", UNKNOWN_STAGE)
    eligible.leave_out_unscored(scores.errors)
    eligible.require_somebody()
    # Stays grow with every day, and so pass their range in training as a rule.
    unfamiliar = check_list(model, scores.frame, eligible.used)
    eligible.notes += [x for x in unfamiliar if x.get("column") not in pipeline.clock.stay_columns]
    progress(0.4)

    rows = np.flatnonzero(eligible.used)
    states = standing.states.take(rows)
    chances = pipeline.curves.chances(states, pipeline.odds_shift)
    worth = learnt_as = None
    if column and amounts is not None:
        learnt_as = {name_key(name): name for name in pipeline.amounts}.get(name_key(column))
        past = pipeline.amounts.get(learnt_as or "")
        worth = price_deals(eligible, column, amounts[rows], chances.in_the_end, past)
    totals = DealTotals(pipeline, states, chances, *_accounts(model, table, rows), worth, learnt_as)
    starts = period_starts(calendar_day(day), terms.period, terms.horizon + 1)
    everybody, horizon = np.arange(len(rows)), (0.0, day_number(starts[-1]) - day)
    by_rates = np.array(pipeline.stage_win_rates)[states.stages]
    figures = ForecastFigures(
        **dict(totals.expected(everybody)),
        **dict(_deals(rows, amounts)),
        rows=table.rows,
        skipped=eligible.skipped,
        roles=eligible.roles,
        as_of=starts[0],
        amount_column=column,
        stage_column=pipeline.clock.stage_column,
        within_horizon=totals.expected(everybody, horizon),
        periods=_periods(totals, starts),
        undated=_deals(undated, amounts),
        stale=_deals(rows[pipeline.are_stale(states)], amounts),
        stage_rate_wins=by_rates.sum(),
        stage_rate_revenue=float(by_rates @ worth.amounts) if worth else None,
        backtest=describe_backtest(pipeline, learnt_as),
    )
    progress(0.6)
    if terms.group_by:
        grouping = group_rows(table.take(rows), terms.group_by)
        figures.groups = [
            ForecastGroup(
                **dict(group),
                **dict(totals.expected(members)),
                **dict(_deals(rows[members], amounts)),
                within_horizon=totals.expected(members, horizon),
            )
            for group, members in zip(grouping.groups, grouping.members(), strict=True)
        ]
    figures.notes = standing_cautions(trained) + cautions(figures, totals) + eligible.notes
    figures.verdict = verdict(figures, terms.period)
    today = as_they_stand(model, pipeline, scores, standing)
    return Result(figures, _rows(eligible, today, totals, day, horizon[1]))


def _periods(totals: DealTotals, starts: list[date]) -> list[ForecastPeriod]:
    everybody, periods = np.arange(len(totals.accounts)), []
    for start, after in pairwise(starts):
        expected = totals.expected(everybody, ((start - starts[0]).days, (after - starts[0]).days))
        periods.append(ForecastPeriod(start=start, end=after - timedelta(1), **dict(expected)))
    return periods


def _deals(rows: Integers, amounts: Floats | None) -> Deals:
    if amounts is None or (len(rows) and np.isnan(amounts[rows]).all()):
        return Deals(deals=len(rows))
    return Deals(deals=len(rows), open_amount=np.nansum(amounts[rows]))


def _accounts(model: EquationModel, table: Table, rows: Integers) -> tuple[Integers, float]:
    """Each deal's account, and the correlation within one, from Kish's design effect."""
    study, own = model.study, np.arange(len(rows))
    if study.group_column in (None, model.id_column) or study.account_size <= 1:
        return own, 0.0
    names = read_ids(table, study.group_column, refuse_rounded=False).gather(rows)
    numbers = names.rank("dense").cast(pl.Int64).fill_null(0).to_numpy()
    correlation = (study.design_effect - 1) / (study.account_size - 1)
    return np.where(numbers > 0, len(rows) + numbers, own), float(np.clip(correlation, 0, 1))


def _rows(
    eligible: EligibleRows, today: Scores, totals: DealTotals, day: float, horizon: float
) -> Iterator[pl.DataFrame]:
    """Closed deals, and rows of other days, are no part of the pipeline."""
    chances, listed = totals.chances, eligible.matching.copy()
    for each in eligible.exclusions:
        listed[each.rows] &= each.reason not in ("already_won", "already_lost", "other_cut_off")
    is_alive = chances.in_the_end >= _REAL_CHANCE
    figures = {
        "probability": chances.in_the_end,
        "probability_within_horizon": chances.within(horizon),
        **({"expected_revenue": chances.in_the_end * totals.worth.amounts} if totals.worth else {}),
        "expected_close": np.where(is_alive, day + np.floor(chances.median_waits()), np.nan),
    }
    own = pl.DataFrame(figures, nan_to_null=True).with_columns(
        pl.col("expected_close").cast(pl.Int32).cast(pl.Date).cast(pl.String),
        grade=today.grades.filter(eligible.used),
        reasons=today.reasons.filter(eligible.used),
        notes=today.notes.filter(eligible.used),
    )
    places = pl.Series(np.cumsum(eligible.used) - 1).set(pl.Series(~eligible.used), None)
    causes = eligible.causes()
    for rows, part in eligible.batches(listed):
        added = own.select(pl.all().gather(places.gather(rows))).to_dict()
        yield with_results(part, **added, error=causes.gather(rows))
