"""Giving a forecast or a valuation its outcomes."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from app.api.datasets.service import get_dataset, open_table
from app.api.decisions import service as decisions
from app.api.decisions.forecasts.service import FORECASTS
from app.api.decisions.kind import DecisionKind
from app.api.decisions.tables import Decision
from app.api.decisions.valuations.service import VALUATIONS
from app.api.models.registry import load_version
from app.api.models.stored import LoadedVersion
from app.api.record.schemas import DatedOutcomeFile
from app.engine.decisions.record import outturns
from app.engine.decisions.record.outcomes import Reading, read_outcomes
from app.engine.decisions.record.outturns import Outturn
from app.engine.features.calendar import day_number
from app.engine.stats.arrays import Floats
from app.engine.tables.ids import as_ids
from app.engine.tables.selection import read_ids
from app.engine.tables.table import Table
from app.errors import Problem, note, question
from app.platform.runtime import Runtime

_FIGURE = "track_record"


def record_outturn(
    runtime: Runtime, kind: DecisionKind[Any, Any], decision_id: str, request: DatedOutcomeFile
) -> Outturn:
    """It replaces any earlier one."""
    decision = kind.get(runtime, decision_id)
    found = _OUTTURNS[kind](_Case(runtime, decision, request))
    with runtime.database.write() as session:
        decisions.replace_figure(session, decision, _FIGURE, found.model_dump(mode="json"))
    return found


def outturn_of(decision: Decision) -> Outturn | None:
    stored = decision.figures.get(_FIGURE)
    return Outturn.model_validate(stored) if stored else None


@dataclass
class _Case:
    runtime: Runtime
    decision: Decision
    request: DatedOutcomeFile

    @cached_property
    def version(self) -> LoadedVersion:
        return load_version(self.runtime, f"{self.decision.model}@{self.decision.version}")

    @cached_property
    def outcomes(self) -> Table:
        return open_table(self.runtime, self.request.dataset_id)

    def listed(self, figure: str, amounts: list[str]) -> pl.DataFrame:
        """Those with this `figure`. Their `amount` is the first of these columns less the rest."""
        rows, source = decisions.stored_rows(self.runtime, self.decision)
        names = (self.request.id_column, self.version.scorecard.id_column, "id")
        column = next(filter(None, (source.find(name or "") for name in names)), None)
        if column is None:
            text = f"Which column do the {self.decision.kind}'s rows share with these outcomes?"
            choices = [each.name for each in source.columns if self.outcomes.find(each.name)]
            raise question("id_column_required", text, field="id_column", choices=choices)
        counted = rows.filter(pl.col(figure).is_not_null()).collect()
        numbers = [_numbers(source, counted, name) for name in amounts] or [
            np.zeros(counted.height)
        ]
        listed = {"lead_id": as_ids(counted[column.name]), "amount": numbers[0] - sum(numbers[1:])}
        return pl.DataFrame(listed)

    def read(self, listed: pl.DataFrame, since: date) -> Reading:
        ids = listed.select("lead_id").drop_nulls().unique()
        scored = ids.with_columns(scored_on=pl.lit(int(day_number(since)), pl.Int64))
        uploaded = day_number(get_dataset(self.runtime, self.request.dataset_id).created_at.date())
        model, recipe = self.version.scorecard, self.version.lineage.recipe
        return read_outcomes(self.request.terms(), model, recipe, scored, self.outcomes, uploaded)


def _numbers(source: Table, rows: pl.DataFrame, name: str) -> Floats:
    """Stored rows are text, and their source knows how its numbers are written."""
    column = source.column(name)
    cells = Table.of_cells([rows[column.name].cast(pl.String)], [column], source.read_as)
    return cells.numbers(name, source.decimal_of(name).value).values


def _of_a_forecast(case: _Case) -> Outturn:
    forecast, outcomes = FORECASTS.as_answer(case.decision), case.outcomes
    column = forecast.amount_column
    deals = case.listed("leadlift_probability", [column] if column else [])
    reading, notes = case.read(deals, forecast.periods[0].start), []
    if column and outcomes.find(column):
        ids = read_ids(outcomes, reading.roles[0].column)
        rows = pl.DataFrame({"lead_id": ids, "amount": outcomes.numbers(column).values})
        deals = deals.update(rows.fill_nan(None).group_by("lead_id").max(), on="lead_id")
    elif column:
        finding = (
            f"The file has no '{column}', so a win counts at the amount that it had while open."
        )
        notes.append(note("amounts_as_forecast", finding, column))
    found = outturns.forecast_outturn(forecast, deals, reading)
    found.notes += notes
    return found


def _of_a_valuation(case: _Case) -> Outturn:
    valuation = VALUATIONS.as_answer(case.decision)
    terms, periods, model = valuation.request.terms(), valuation.periods, case.version.model
    if valuation.status == "ready" and not periods:
        raise Problem("no_periods", "This valuation has no figures by period. Make it again.")
    if model.reads_orders:
        log = model.purchases()
        rows = decisions.stored_rows(case.runtime, case.decision)[0]
        ids = as_ids(rows.select(pl.nth(0)).collect().to_series())
        takings = log.takings(case.outcomes, terms.where, case.request.as_of)
        return outturns.orders_outturn(valuation, terms, ids, takings)
    customers = case.listed(
        "leadlift_clv", [*filter(None, (terms.value_column, terms.cost_column))]
    )
    reading = case.read(customers, periods[0].start)
    return outturns.subscribers_outturn(periods, terms, customers, reading)


_OUTTURNS: dict[DecisionKind[Any, Any], Callable[[_Case], Outturn]] = {
    FORECASTS: _of_a_forecast,
    VALUATIONS: _of_a_valuation,
}
KINDS_WITH_OUTCOMES = tuple(_OUTTURNS)
