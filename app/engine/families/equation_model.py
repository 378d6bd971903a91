"""What the families whose models are equations for one outcome column have in common."""

from abc import abstractmethod
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple, Protocol, Self, TypeVar

from pydantic import Field

from app.engine.explaining.vocabulary import Vocabulary
from app.engine.families.family import Model, Trained
from app.engine.features.frame import Frame
from app.engine.money.lifetime import Period
from app.engine.scorecard.scorecard import Scorecard
from app.engine.stats.arrays import Floats, Mask
from app.engine.tables.table import Table
from app.engine.training.figures import Figures
from app.engine.training.findings import Study
from app.engine.training.history import History
from app.engine.training.outcome_type import OutcomeType
from app.engine.training.sample import Sample
from app.engine.training.specification import Specification
from app.engine.training.training import Training, Validated

VALUE_IF_WON = "value_if_won"

Spec = TypeVar("Spec", bound=Specification)


class ValueIfWon(NamedTuple):
    """What a score's `value_if_won` predicts, and how far a real amount strays from it."""

    column: str
    standard_deviation: float


class Outcomes(NamedTuple):
    """`values` are NaN for a blank and for a lead that is still open."""

    values: Floats
    blank: Mask


class ChurnRisk(Protocol):
    """The output `churn_risk`. `window` is the periods that a probability covers, if any."""

    @property
    def window(self) -> float | None: ...

    def read(self, customers: Table) -> Frame:
        """What the other methods take. It serves the model's plausible others too."""

    def by_period(self, customers: Frame) -> Iterator[Floats]:
        """Everybody's risk in the next period, the one after, and so on. The last one repeats."""

    def unseen_spread(self, customers: Frame) -> Floats:
        """Among customers like each one, the variance of the relative risk that no column shows."""

    def periods_seen(self, customers: Frame) -> float:
        """For how many coming periods the middle customer's risk was observed in others."""

    def first_day(self, customers: Table) -> date:
        """That of the next period."""


class RiskFromJoining(Protocol):
    """The risks of customers like these, if they were to join now."""

    def by_period(self, customers: Frame) -> Iterator[Floats]: ...

    def years_stayed(self, customers: Frame) -> Floats: ...

    def chance_of_staying_so_far(self, customers: Frame) -> Floats: ...


class EquationModel(Model, Scorecard, frozen=True):
    target: str
    positive: list[str | None] = Field([])
    negative: list[str | None] = Field([])
    study: Study = Study()

    @property
    @abstractmethod
    def outcome_type(self) -> OutcomeType: ...

    @property
    @abstractmethod
    def words(self) -> Vocabulary: ...

    @property
    def scores_rows(self) -> bool:
        return True

    @property
    def forecasts_deals(self) -> bool:
        return "win_chance" in self.outputs and self.study.pipeline is not None

    @abstractmethod
    def read_outcomes(self, table: Table) -> Outcomes: ...

    @abstractmethod
    def read_history(self, table: Table, spec: Specification) -> History:
        """The rows of any table that count, as in training. There may be none."""

    def as_studied(self, table: Table, spec: Spec) -> Spec:
        """With the dates that training found, as far as this table has them and they matter."""
        column = self.study.date_column
        dated = column and spec.maturity_days and table.find(column)
        return spec.model_copy(update={"date_column": column if dated else False})

    def after_fitting(self, validated: Validated) -> Self:
        """With whatever else the family keeps of the fits."""
        return self

    def expand(self, sample: Sample) -> Sample:
        """The rows on which these leads are judged."""
        return sample

    def keep_time_since_training(self, history: History) -> bool:
        """Whether it could narrow these rows to the periods that have passed since."""
        return False

    def value_if_won(self, figures: Figures) -> ValueIfWon | None:
        return None

    def plausible_models(self) -> Iterator[Self]:
        """Others that the training data support as well, to show how unsure a total is."""
        return iter(())

    def churn_risk(self, period: Period, window: float | None) -> ChurnRisk:
        """Only a model with the output `churn_risk` has one."""
        raise NotImplementedError

    def risk_from_joining(self, period: Period) -> RiskFromJoining | None:
        return None


M = TypeVar("M", bound=EquationModel)


def finished(
    training: Training,
    model: M,
    validated: Validated,
    figures: type[Figures] = Figures,
    **own: object,
) -> Trained[M]:
    """`model` is the family's, with any equations of its own; `own` are its further `figures`."""
    fitted = validated.scorecard
    equations = {**fitted.equations, **model.equations}
    model = model.model_copy(
        update={
            "equations": equations,
            "segments": fitted.segments,
            "study": training.history.study,
        }
    )
    model = training.finish(model.after_fitting(validated), validated)
    coding = model.model_dump(include={"positive", "negative", "meaning"})
    complete = figures.model_validate({**dict(validated.figures), **coding, **own})
    return Trained(model, complete, training.coefficients, training.effects, validated.held_out)


def spelt_out(values: list[str | None]) -> str:
    return " or ".join("blank" if value is None else value for value in values)
