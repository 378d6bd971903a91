"""A model whose score is a predicted amount."""

from typing import ClassVar

import numpy as np

from app.engine.explaining import performance
from app.engine.explaining.charts import Axis
from app.engine.explaining.number_formats import number, percent
from app.engine.explaining.report import (
    Evidence,
    KeyFigure,
    ModelReport,
    describe_drivers,
    rows_learnt_from,
)
from app.engine.explaining.response_curves import Dots
from app.engine.explaining.vocabulary import Vocabulary
from app.engine.families.amount.outcome_type import AMOUNTS, Amounts
from app.engine.families.equation_model import EquationModel, Outcomes
from app.engine.families.family import Output
from app.engine.roles.ids import require_not_an_id
from app.engine.scorecard.messages import plain_number
from app.engine.scorecard.table_scores import read_leads
from app.engine.tables.currencies import require_one_currency
from app.engine.tables.table import Table
from app.engine.training.history import History
from app.engine.training.specification import Specification
from app.errors import Problem

# The squares of larger amounts, summed over the rows, come close to overflow.
_LARGEST_AMOUNT = 1e100


class AmountModel(EquationModel, frozen=True):
    value_name: ClassVar[str] = "prediction"

    @property
    def outputs(self) -> set[Output]:
        return {"amount"}

    @property
    def predicts(self) -> str:
        return "an amount"

    @property
    def outcome_type(self) -> Amounts:
        return AMOUNTS

    @property
    def words(self) -> Vocabulary:
        return Vocabulary(
            kind="linear model",
            outcome=self.target,
            one="row",
            judged="rows",
            quantity="predicted {}",
            change_in="{}",
            describe_change=lambda size, way: f"{self.target} {plain_number(size)} {way}",
            loss="Squared error",
            axis=Axis("Outcome"),
            unit=1.0,
            unit_name="Effect",
        )

    def read_outcomes(self, table: Table) -> Outcomes:
        values = table.numbers(self.target).values
        return Outcomes(values, np.isnan(values))

    def read_history(self, table: Table, spec: Specification) -> History:
        history, column = History(table, spec), table.column(self.target)
        require_not_an_id(table, self.target, "target")
        if column.type not in ("number", "boolean"):
            detail = f"A linear model needs numbers, but '{self.target}' is of type {column.type}."
            raise Problem("invalid_outcome", detail, column=self.target)
        history.outcomes = history.require(table.typed(self.target), self.target, "outcome")
        require_one_currency(table, self.target, history.used)
        too_large = np.abs(history.outcomes) > _LARGEST_AMOUNT
        history.refuse(too_large, "number_too_large", self.target, "must be below 10^100")
        return history

    def report(self, evidence: Evidence) -> ModelReport:
        validation, figures, words = evidence.validation, evidence.figures, self.words
        return ModelReport(
            words=words,
            headline=validation.verdict,
            verdict=None,
            key_figures=[
                KeyFigure("Variation predicted", percent(validation.r2), "R² on unseen rows"),
                KeyFigure("Average error", number(validation.mae), "on unseen rows"),
                KeyFigure("Average outcome", number(figures.base_rate)),
                rows_learnt_from(figures),
            ],
            charts=[
                performance.predicted_and_actual(evidence.held_out),
                performance.calibration(validation, words.axis),
            ],
            drivers=describe_drivers(self, words, evidence, self._dots(evidence.history())),
            coefficients=figures.coefficients,
        )

    def _dots(self, history: History | None) -> Dots | None:
        if history is None:
            return None
        rows = performance.some_rows(np.where(history.used, history.counts, 0))
        return Dots(read_leads(self, history.table.take(rows)).frame, history.outcomes[rows])
