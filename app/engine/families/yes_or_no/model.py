"""A model whose score is the probability of a yes."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from pydantic import Field

from app.engine.explaining.charts import Axis
from app.engine.explaining.report import Evidence, ModelReport
from app.engine.explaining.vocabulary import Vocabulary
from app.engine.families.equation_model import ChurnRisk, EquationModel, Outcomes, spelt_out
from app.engine.families.family import Output
from app.engine.families.yes_or_no.history import read_yes_or_no
from app.engine.families.yes_or_no.options import YesOrNoOptions
from app.engine.families.yes_or_no.outcome_type import YesOrNo
from app.engine.families.yes_or_no.report import probability_report
from app.engine.families.yes_or_no.verdicts import Called
from app.engine.families.yes_or_no.window import RiskByWindow, Window
from app.engine.money.economics import Economics
from app.engine.money.lifetime import Period
from app.engine.roles.coding import Coding, OutcomeColumn
from app.engine.roles.outcomes import Direction, Meaning, find_direction
from app.engine.tables.table import Table
from app.engine.training.history import History
from app.engine.training.specification import Specification
from app.engine.training.training import Validated
from app.errors import Problem, question

_PERCENTAGE_POINT = 0.01
# So many draws give the standard error of a total to within a sixth.
_DRAWS = 20
_PLAINLY_A_WIN = Direction("win", certain=True)


class YesOrNoModel(EquationModel, frozen=True):
    """A churn model keeps `draws` of each equation's error, for the range of a valuation."""

    meaning: Meaning
    draws: dict[str, list[list[float]]] = Field({})
    window: Window = Window()

    @property
    def outputs(self) -> set[Output]:
        return {"win_chance" if self.meaning == "win" else "churn_risk"}

    @property
    def predicts(self) -> str:
        what = "the chance of a win" if self.meaning == "win" else "the risk of leaving"
        return f"{what} ('{self.target}' being {spelt_out(self.positive)})"

    @property
    def outcome_type(self) -> YesOrNo:
        return YesOrNo(self.link, self.called)

    @property
    def called(self) -> Called:
        if self.meaning == "win" and find_direction(self.target, *self.coding) != _PLAINLY_A_WIN:
            return "yes"
        return self.meaning

    @property
    def coding(self) -> Coding:
        return Coding(self.positive, self.negative)

    @property
    def words(self) -> Vocabulary:
        one, chance = ("lead", "chance") if self.meaning == "win" else ("customer", "risk")
        quantity = "probability" if self.meaning == "win" else "risk"
        return Vocabulary(
            kind=self.kind,
            outcome=f"{self.target} = {spelt_out(self.positive)}",
            one=one,
            judged=f"{one}s",
            quantity=quantity,
            change_in=f"the {chance} of {{}}, in percentage points,",
            describe_change=lambda size, way: f"a {chance} {points(size)} {way}",
            loss="Log loss",
            axis=Axis(quantity.title(), "percent"),
            unit=_PERCENTAGE_POINT,
            unit_name="Points",
        )

    def read_outcomes(self, table: Table) -> Outcomes:
        column = OutcomeColumn(table, self.target)
        return Outcomes(column.values(self.coding), column.blank())

    def read_history(self, table: Table, spec: Specification) -> History:
        assert isinstance(spec, YesOrNoOptions)
        history = History(table, spec)
        read_yes_or_no(history, spec, self.coding)
        return history

    def require_use_for(self, economics: Economics | None) -> None:
        if economics and self.meaning != "win":
            raise Problem(
                "wrong_model_kind",
                f"A profit needs the chance of a win, and this model would give {self.predicts}.",
                remedy="Leave out `economics`, or send `meaning: win` if yes is no departure.",
                fields=["meaning"],
                column=self.target,
            )

    def after_fitting(self, validated: Validated) -> Self:
        if self.meaning != "churn":
            return self
        draws = {
            name: fitted.error_draws(_DRAWS).tolist() for name, fitted in validated.fits.items()
        }
        return self.model_copy(update={"draws": draws})

    def plausible_models(self) -> Iterator[Self]:
        for errors in zip(*self.draws.values(), strict=True):
            moved = {
                name: self.equations[name].moved_by(np.array(error))
                for name, error in zip(self.draws, errors, strict=True)
            }
            yield self.model_copy(update={"equations": self.equations | moved})

    def churn_risk(self, period: Period, window: float | None) -> ChurnRisk:
        if window is None:
            raise question(
                "churn_window_required",
                f"Over how many {period}s was '{self.target}' observed? If it says who has ever "
                "left, train the model with each customer's tenure instead.",
                field="churn_window",
                column=self.target,
                remedy="Answer in `churn_window`, or train with a `tenure_column`.",
            )
        self.window.require(self.target, window, period)
        return RiskByWindow(self, period, window, self.window.clock)

    def report(self, evidence: Evidence) -> ModelReport:
        return probability_report(self, self.words, evidence, self.called)


def points(probability: float) -> str:
    size = f"{100 * probability:.1f}" if probability >= 0.001 else f"{100 * probability:.2g}"
    return f"{size} percentage points"
