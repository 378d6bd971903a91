"""What a kind of model has to provide. Nothing here assumes a target or an equation."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeAlias, TypeVar

import polars as pl
from pydantic import BaseModel

from app.engine.explaining.report import Evidence, ModelReport
from app.engine.features.calendar import day_number
from app.engine.money.purchase_figures import Backtest
from app.engine.money.purchase_ranges import Forecaster
from app.engine.money.purchases import Buyers
from app.engine.roles.role import Role
from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.held_out import HeldOut
from app.engine.stats.links import Kind
from app.engine.tables.filters import Condition
from app.engine.tables.selection import RowSelection
from app.engine.tables.table import Table
from app.engine.training.effects import MarginalEffect
from app.engine.training.figures import Coefficient, Figures
from app.engine.training.training import TrainingContext
from app.errors import Note, Problem

Output: TypeAlias = Literal["win_chance", "churn_risk", "amount", "uplift", "purchases"]
ModelKind: TypeAlias = Literal[Kind, "purchases"]
# With one of these, a model can say what contacting a lead is worth.
PRICES_A_CONTACT: frozenset[Output] = frozenset({"win_chance", "uplift"})
Options = TypeVar("Options", bound=BaseModel)
M = TypeVar("M", bound="Model", covariant=True)


class Customers(NamedTuple):
    """Those of an order log, as of a day. `orders` says which of its rows count.

    `orders.table` is the log with each order's fields on all its lines.
    `last_days` and `last_rows` are the day of each one's latest purchase and a row of that day.
    `first_rows` have their first purchase.
    """

    orders: RowSelection
    buyers: Buyers
    past_spend: Floats
    last_days: Integers
    last_rows: Integers
    first_rows: Integers
    as_of: date
    notes: list[Note]
    roles: list[Role]


class Purchasers(NamedTuple):
    """Each purchase's buyer, as `read_ids` spells them, and its day; and the days of the log."""

    ids: pl.Series
    days: Floats
    log_starts: date
    log_ends: date

    def between(self, first: date, last: date) -> pl.Series:
        """Both days count."""
        within = (self.days >= day_number(first)) & (self.days <= day_number(last))
        return self.ids.filter(within).unique(maintain_order=True)


class Takings(NamedTuple):
    """What each customer brought on each day, net of returns; and the days of the log."""

    ids: pl.Series
    days: Floats
    amounts: Floats
    first_day: float
    last_day: float


class Purchases(Protocol):
    """The output `purchases`."""

    @property
    def id_column(self) -> str: ...

    @property
    def date_column(self) -> str: ...

    @property
    def amount_column(self) -> str | None: ...

    @property
    def backtest(self) -> Backtest: ...

    @property
    def forecaster(self) -> Forecaster: ...

    def conditions(self, table: Table, where: Sequence[Condition] | None) -> list[Condition]:
        """All that a row of this log must meet to count as an order."""

    def customers(
        self, table: Table, where: Sequence[Condition] | None, as_of: date | None
    ) -> Customers: ...

    def purchasers(self, table: Table) -> Purchasers:
        """A return or a cancelled order is no purchase."""

    def takings(
        self, table: Table, where: Sequence[Condition] | None, as_of: date | None
    ) -> Takings:
        """With no amounts, each day of purchase brings 1."""


class Model(BaseModel, ABC, frozen=True):
    """A trained model as plain data. Its users ask for an output, and never for its kind."""

    @property
    @abstractmethod
    def outputs(self) -> set[Output]: ...

    @property
    @abstractmethod
    def predicts(self) -> str:
        """What it gives, to follow "it predicts"."""

    @property
    def scores_rows(self) -> bool:
        """Whether one row is enough for a score, so that it can be tried, checked and exported."""
        return False

    @property
    def reads_orders(self) -> bool:
        """Whether the tables that it takes have a row for each order, and not for each person."""
        return False

    @property
    def prices_contacts(self) -> bool:
        return bool(self.outputs & PRICES_A_CONTACT)

    @property
    def values_customers(self) -> bool:
        return bool(self.outputs & {"churn_risk", "purchases"})

    @property
    def forecasts_deals(self) -> bool:
        return False

    def report(self, evidence: Evidence) -> ModelReport:
        """Only a model that was validated on held-out rows has one."""
        raise NotImplementedError

    def purchases(self) -> Purchases:
        """Only a model that `reads_orders` has them."""
        raise NotImplementedError

    def require(
        self,
        output: Output,
        name: str,
        need: str,
        code: str = "wrong_model_kind",
        *,
        remedy: str = "",
    ) -> None:
        """`need` tells the user why the output is wanted, and `remedy` a program how to get it."""
        if output not in self.outputs:
            raise Problem(code, f"'{name}' predicts {self.predicts}{need}", remedy=remedy)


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

    @property
    def accepts(self) -> Collection[str]:
        """The options that a request may set. With `target` among them, it must set that."""
        return self.options.model_fields.keys()

    @abstractmethod
    def chosen_by(self, options: Options) -> str | None:
        """The part of a request that asks for this family, as a user would write it."""

    @abstractmethod
    def kind(self, options: Options) -> ModelKind:
        """The answer's `kind`. A `ValueError` says why the one asked for does not fit."""

    @abstractmethod
    def train(self, table: Table, options: Options, work: TrainingContext) -> Trained[Any]: ...
