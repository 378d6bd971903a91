from collections.abc import Mapping
from typing import ClassVar

from pydantic import BaseModel, Field

from app.engine.explaining.number_formats import counted, number
from app.engine.explaining.report import Evidence, FamilySection, ModelReport
from app.engine.families.equation_model import VALUE_IF_WON, ValueIfWon
from app.engine.families.yes_or_no.model import YesOrNoModel
from app.engine.training.figures import Coefficient, Figures

SECOND_STAGE = "second_stage"


class SecondStageFigures(BaseModel):
    target: str = Field(description="The amount that it predicts.")
    rows: int = Field(description="How many won leads it learnt from.")
    coefficients: list[Coefficient] = Field(description="`inverse_mills` corrects for selection.")
    rho: float = Field(description="How far unseen causes of winning also raise the amount.")
    sigma: float = Field(description="The standard deviation of the amount that stays unexplained.")


class TwoStageFigures(Figures):
    second_stage: SecondStageFigures | None = None


class TwoStageModel(YesOrNoModel, frozen=True):
    follow_ups: ClassVar[Mapping[str, str]] = {VALUE_IF_WON: SECOND_STAGE}

    second_stage: str

    def value_if_won(self, figures: Figures) -> ValueIfWon:
        return ValueIfWon(self.second_stage, _stage(figures).sigma)

    def report(self, evidence: Evidence) -> ModelReport:
        report, stage = super().report(evidence), _stage(evidence.figures)
        text = (
            f"A second equation predicts {{}} from {counted(stage.rows, 'won lead')}, allowing for "
            "the fact that winners are no random sample. It leaves a standard deviation of "
            f"{number(stage.sigma)} unexplained, and was not tested on other leads."
        )
        title = "What a lead is worth if won"
        report.sections.append(FamilySection(title, text, stage.target, stage.coefficients))
        return report


def _stage(figures: Figures) -> SecondStageFigures:
    assert isinstance(figures, TwoStageFigures) and figures.second_stage
    return figures.second_stage
