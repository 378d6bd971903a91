from datetime import datetime
from typing import Annotated

from pydantic import ConfigDict, Field, field_validator

from app.api.models.schemas import WithEconomics
from app.engine.decisions.comparison import Method
from app.engine.decisions.drift import Drift
from app.engine.decisions.evaluation import Evaluation
from app.engine.roles.outcomes import Meaning
from app.engine.tables.filters import MOST_CONDITIONS, Condition
from app.engine.training.figures import RowsLeftOut, Validation
from app.engine.training.specification import OutcomeValues
from app.errors import Note
from app.platform.schemas import Answer


class JudgingRequest(WithEconomics):
    model_config = ConfigDict(json_schema_extra={"examples": [{"dataset_id": "demo-leads"}]})

    dataset_id: str = Field(description="Leads with the model's columns and, if known, outcomes.")
    where: list[Condition] = Field(
        [], max_length=MOST_CONDITIONS, description="Judge only rows that pass these."
    )
    population_rate: float | None = Field(
        None, ge=1e-6, le=1 - 1e-6, description="The true share of yes, if this file has more."
    )


class EvaluateRequest(JudgingRequest):
    target: str | None = Field(
        None, description="For imported coefficients, the first time: the column with the outcome."
    )
    positive: OutcomeValues | None = Field(None, description="With it: the values fitted as 1.")
    meaning: Meaning | None = Field(None, description="With it: whether 1 is a `win` or `churn`.")


class Evaluated(Answer):
    id: str = Field(description="The evaluation's id.")
    model: str = Field(description="The model's name.")
    version: int = Field(description="The version that was judged.")
    dataset_id: str = Field(description="The data set that it was judged on.")
    created_at: datetime = Field(description="When.")


class EvaluationAnswer(Evaluated, Evaluation):
    pass


class PastEvaluation(Evaluated):
    validation: Validation | None = Field(description="Null if there were no new outcomes.")
    drift: list[Drift] = Field(description="How far each column had moved since training.")


class CompareRequest(JudgingRequest):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"versions": [1, 2], "dataset_id": "demo-closed"}]}
    )

    dataset_id: str = Field(description="Leads with outcomes, such as the newer version's own.")
    versions: list[Annotated[int, Field(ge=1, le=999_999_999)]] = Field(
        min_length=2, max_length=2, description="The two versions."
    )

    @field_validator("versions")
    @classmethod
    def _differ(cls, versions: list[int]) -> list[int]:
        if versions[0] == versions[1]:
            raise ValueError("name two different versions")
        return versions


class ComparedVersion(Answer):
    version: int = Field(description="Its number.")
    loss: float = Field(description="Its log loss, or an amount's squared error. Lower is better.")
    validation: Validation = Field(description="Its other figures on these rows.")


class Comparison(Answer):
    verdict: str = Field(description="Which version did better, and what to do, in words.")
    finding: str = Field(description="The verdict without its advice to programs.")
    better: int | None = Field(
        description="That version. Null if chance, or a leak, could explain the gap."
    )
    method: Method = Field(
        description="`as_trained` if enough leads were new to both. Otherwise, which of them was "
        "fitted again with leads held out."
    )
    compared_on: int = Field(description="How many rows judged both.")
    gain: float = Field(description="How much lower the second one's loss is than the first's.")
    gain_low: float = Field(description="The low end of its 95% interval.")
    gain_high: float = Field(description="The high end of its 95% interval.")
    versions: list[ComparedVersion] = Field(description="Each version's figures, as listed.")
    rows_left_out: list[RowsLeftOut] = Field(description="The rows not used, by reason.")
    notes: list[Note] = Field(description="What to know before trusting it.")
