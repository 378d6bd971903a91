"""What a kind of model has to provide. Nothing here assumes a target or an equation."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from pydantic import BaseModel

from app.engine.explaining.report import Evidence, ModelReport
from app.engine.stats.held_out import HeldOut
from app.engine.stats.links import Kind
from app.engine.tables.table import Table
from app.engine.training.effects import MarginalEffect
from app.engine.training.figures import Coefficient, Figures
from app.engine.training.training import Work
from app.errors import Problem

Output: TypeAlias = Literal["win_chance", "churn_risk", "amount", "uplift"]
# With one of these, a model can say what contacting a lead is worth.
PRICES_A_CONTACT: frozenset[Output] = frozenset({"win_chance", "uplift"})
Options = TypeVar("Options", bound=BaseModel)
M = TypeVar("M", bound="Model", covariant=True)


class Model(BaseModel, ABC, frozen=True):
    """A trained model as plain data. Its users ask for an output, and never for its kind."""

    @property
    @abstractmethod
    def outputs(self) -> set[Output]: ...

    @property
    @abstractmethod
    def predicts(self) -> str:
        """What it gives, to follow "it predicts"."""

    @abstractmethod
    def report(self, evidence: Evidence) -> ModelReport: ...

    def require(self, output: Output, name: str, need: str, code: str = "wrong_model_kind") -> None:
        """`need` tells the user why the output is wanted, and how to get it."""
        if output not in self.outputs:
            raise Problem(code, f"'{name}' predicts {self.predicts}{need}")


@dataclass(frozen=True)
class Trained(Generic[M]):
    """`coefficients` and `effects` are by equation; a coefficient's key is its place there."""

    model: M
    figures: Figures
    coefficients: dict[str, dict[int, Coefficient]]
    effects: dict[str, list[MarginalEffect]]
    held_out: HeldOut


class Family(ABC, Generic[Options]):
    """A request holds every family's `options`. Those of the other families must be left unset."""

    options: type[Options]
    model: type[Model]
    # Every output that one of its models can have.
    outputs: frozenset[Output]

    @abstractmethod
    def chosen_by(self, options: Options) -> str | None:
        """The part of a request that asks for this family, as a user would write it."""

    @abstractmethod
    def kind(self, options: Options) -> Kind:
        """The answer's `kind`. A `ValueError` says why the one asked for does not fit."""

    @abstractmethod
    def train(self, table: Table, options: Options, work: Work) -> Trained[Any]: ...
