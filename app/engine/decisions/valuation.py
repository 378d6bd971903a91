"""From a churn model and a list of customers to each one's lifetime value."""

from collections.abc import Iterator
from datetime import date
from itertools import chain

import numpy as np
import polars as pl

from app.engine.decisions import value_groups
from app.engine.decisions.eligible_rows import EligibleRows, with_results
from app.engine.decisions.group_risks import held_against_leavers
from app.engine.decisions.groups import group_rows
from app.engine.decisions.model_error import (
    half_width,
    half_widths_of_means,
    plausible_errors,
    spread_evenly,
)
from app.engine.decisions.new_subscribers import new_subscribers
from app.engine.decisions.result import OnProgress, Result
from app.engine.decisions.valuation_figures import (
    GroupValue,
    PeriodValue,
    ValuationFigures,
    against_cost,
    with_range,
)
from app.engine.decisions.valuation_terms import ValuationTerms
from app.engine.decisions.version import TrainedVersion, standing_cautions
from app.engine.families.equation_model import ChurnRisk, EquationModel
from app.engine.families.family import Model
from app.engine.features.frame import Frame
from app.engine.money.lifetime import (
    Projection,
    period_starts,
    require_finite,
)
from app.engine.scorecard.table_scores import score_table
from app.engine.scorecard.unfamiliar import check_list
from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.measures import Z95
from app.engine.tables.selection import read_ids
from app.engine.tables.table import Table
from app.errors import Note, Problem, note, question


def require_churn_risk(model: Model, name: str) -> None:
    """A model of wins would turn every value upside down."""
    remedy = (
        "Train it with the leavers' value in `positive` and, if their name does not say so, "
        "`meaning: churn`. For an order log, train with `kind: purchases`."
    )
    code = "not_a_churn_model" if "win_chance" in model.outputs else "wrong_model_kind"
    need = ". A valuation needs a model of who leaves, or of an order log."
    model.require("churn_risk", name, need, code=code, remedy=remedy)


def require_terms_for_a_list(terms: ValuationTerms, name: str) -> None:
    if terms.value_column is None:
        text = f"Which column has each customer's revenue in one period? '{name}' needs it."
        raise question("invalid_request", text, field="value_column")
    for option in ("margin", "order_value", "as_of"):
        if getattr(terms, option) != getattr(ValuationTerms, option):
            detail = (
                f"`{option}` is for a model of an order log, and '{name}' is one of churn. Leave "
                "it out. To allow for costs, name a `cost_column`."
            )
            raise Problem("wrong_model_kind", detail)


def active_customers(
    terms: ValuationTerms, version: TrainedVersion, eligible: EligibleRows
) -> tuple[Floats, Floats]:
    """The margins and the scores of the rows that are eligible once this returns."""
    model, table = version.model, eligible.table
    leave_out_leavers(eligible, model)
    scores = score_table(model, table, reasons=False)
    eligible.leave_out_unscored(scores.errors)
    assert terms.value_column is not None
    margins = _amounts(eligible, terms.value_column)
    if terms.cost_column is not None:
        margins = margins - _amounts(eligible, terms.cost_column)
    eligible.leave_out_repeats(read_ids(table, model.id_column))
    eligible.require_somebody()
    eligible.notes += check_list(model, scores.frame, eligible.used)
    return margins[eligible.used], scores.values[eligible.used]


def value(
    terms: ValuationTerms, version: TrainedVersion, table: Table, progress: OnProgress
) -> Result:
    model = version.model
    risk, eligible = (
        model.churn_risk(terms.period, terms.churn_window),
        EligibleRows(table, terms.where),
    )
    margins, probabilities = active_customers(terms, version, eligible)
    customers = np.flatnonzero(eligible.used)
    active = table.take(customers)
    valued = risk.read(active)

    def churn_by_period() -> Iterator[Floats]:
        for churn in risk.by_period(valued):
            progress(0.5)
            yield churn

    later = churn_by_period()
    first = next(later)
    projection = terms.project(margins, chain([first], later), listing=True)
    clv, retention = projection.clv, 1 - first
    require_finite(clv)
    quadrant = value_groups.quadrant_numbers(margins, retention)

    def values_by(other: EquationModel, some: Integers, part: Frame) -> Floats:
        churn = other.churn_risk(terms.period, terms.churn_window).by_period(part)
        return terms.project(margins[some], churn).clv

    grouping = group_rows(active, terms.group_by) if terms.group_by else None
    members = grouping.members() if grouping else []
    width, *group_widths = half_widths_of_means(model, valued, clv, values_by, members)
    new = new_subscribers(terms, model, valued, margins, members)
    groups = None
    if grouping:
        groups = [
            GroupValue(
                **dict(group),
                customers=len(rows),
                **with_range("mean_clv", clv[rows].mean(), group_widths[place]),
                total_clv=clv[rows].sum(),
                new_customer=new.by_group[place] if new else None,
            )
            for place, (group, rows) in enumerate(zip(grouping.groups, members, strict=True))
        ]
        groups = held_against_leavers(groups, terms, version, eligible, grouping, valued, margins)
    progress(0.7)
    figures = ValuationFigures(
        rows=table.rows,
        skipped=eligible.skipped,
        notes=standing_cautions(version.figures)
        + eligible.notes
        + _notes(terms, model, risk, table),
        **value_groups.summary(clv, margins, retention, quadrant)
        | with_range("mean_clv", clv.mean(), width),
        periods=_periods(terms, model, valued, margins, projection, risk.first_day(active)),
        reconciliations=version.figures.reconciliations,
        new_customer=new.overall if new else None,
        groups=groups,
    )
    if (cost := terms.acquisition_cost) is not None:
        if new:
            figures.acquisition = against_cost(
                cost, new.overall, new.share_above(cost), new.payback_periods(cost)
            )
        else:
            figures.acquisition = against_cost(
                cost, figures, float(np.mean(clv > cost)), projection.payback_periods(cost)
            )
    results = {
        "churn_probability": pl.Series(probabilities if risk.window else first),
        "retention": pl.Series(retention),
        "clv": pl.Series(clv),
        "rank": pl.Series(clv).rank("min", descending=True),
        "quadrant": pl.Series(value_groups.QUADRANT_NAMES).gather(quadrant),
    }
    return Result(figures, _rows(eligible, customers, results))


def _periods(
    terms: ValuationTerms,
    model: EquationModel,
    customers: Frame,
    margins: Floats,
    projection: Projection,
    first_day: date,
) -> list[PeriodValue]:
    values, risk = projection.period_values, model.churn_risk(terms.period, terms.churn_window)

    def values_by(other: EquationModel, some: Integers, part: Frame) -> Floats:
        churn = other.churn_risk(terms.period, terms.churn_window).by_period(part)
        return terms.project(margins[some], churn, listing=True).period_values

    some = spread_evenly(projection.clv)
    errors = plausible_errors(model, customers, some, values_by)
    widths: list[float | None] = [None] * len(values)
    if errors is not None:
        of_the_model = (
            half_width(errors) * np.abs(margins).sum() / (np.abs(margins[some]).sum() or 1)
        )
        widths = np.hypot(of_the_model, Z95 * np.sqrt(projection.period_variances)).tolist()
    seen = risk.periods_seen(customers)
    starts = period_starts(first_day, terms.period, len(values))
    return [
        PeriodValue(
            start=start,
            **with_range("value", value, width),
            extrapolated=number >= seen,
        )
        for number, (start, value, width) in enumerate(zip(starts, values, widths, strict=True))
    ]


def leave_out_leavers(eligible: EligibleRows, model: EquationModel) -> None:
    if not eligible.table.find(model.target):
        return
    outcomes, blank = model.read_outcomes(eligible.table)
    eligible.leave_out(outcomes == 1, "already_left", "The customer has already left.")
    unknown = np.isnan(outcomes) & ~blank
    message = f"The model knows this value of '{model.target}' neither as leaving nor as staying."
    eligible.leave_out(unknown, "unknown_status", message)


def _amounts(eligible: EligibleRows, column: str) -> Floats:
    amounts = eligible.amounts(column)
    eligible.leave_out(np.isnan(amounts), "blank_amount", f"The value of '{column}' is blank.")
    return amounts


def _notes(
    terms: ValuationTerms, model: EquationModel, risk: ChurnRisk, table: Table
) -> list[Note]:
    notes = []
    if not table.find(model.target):
        message = f"The data has no '{model.target}' column, so everybody counts as still active."
        notes.append(Note(code="all_taken_as_active", message=message))
    if risk.window is None and terms.churn_window is not None:
        finding = "The model gives a risk for each period of tenure, so it needs no window."
        notes.append(note("churn_window_not_used", finding, remedy="Leave out `churn_window`."))
    return notes


def _rows(
    eligible: EligibleRows, customers: Integers, results: dict[str, pl.Series]
) -> Iterator[pl.DataFrame]:
    """Every row that meets `where`, in order; one that was not valued has its cause instead."""
    causes = eligible.causes()
    for rows, part in eligible.batches(eligible.matching):
        places = pl.Series(np.searchsorted(customers, rows)).set(
            pl.Series(~eligible.used[rows]), None
        )
        own = {name: figures.gather(places) for name, figures in results.items()}
        yield with_results(part, **own, error=causes.gather(rows))
