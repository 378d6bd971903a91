from dataclasses import fields
from datetime import date, datetime
from typing import Annotated, Self

from pydantic import Field, model_validator

from app.api.decisions.examples import VALUATIONS
from app.api.decisions.schemas import DecisionAnswer, DecisionRequest
from app.api.decisions.valuations.clv_schemas import Assumptions, Chance, LifetimeTerms
from app.api.economics import Amount
from app.engine.decisions.valuation import ValuationTerms
from app.engine.decisions.valuation_figures import ValuationFigures
from app.engine.explaining.numbers import counted, money
from app.engine.money.economics import LARGEST_AMOUNT
from app.engine.money.lifetime import Period
from app.engine.tables.filters import Condition
from app.platform.schemas import Answer
from app.platform.web.examples import shown_as_first


class ValuationRequest(LifetimeTerms, DecisionRequest):
    """Needs a `horizon` or an `annual_discount_rate`; for an order log, a `horizon`."""

    model_config = shown_as_first(VALUATIONS)

    value_column: str | None = None
    """The column with each customer's revenue in one period. A churn model needs it."""
    cost_column: str | None = None
    """The column with the cost of serving each customer for one period."""
    period: Period
    """The period that the horizon counts, and that the value and cost columns cover."""
    churn_window: Annotated[float, Field(ge=0.001, le=10_000)] | None = None
    """How many periods the model's outcome covers: 12 if it says who left within a year and the
    period is a month. Required unless the model has a `tenure_column`."""
    reactivation_probability: Chance = 0
    """The chance that a customer who lapses comes back in any one period."""
    acquisition_cost: Amount | None = None
    """What it costs to win one customer, to compare with their value."""
    margin: Annotated[float, Field(gt=0, le=1)] = 1
    """For an order log: the share of revenue that is left after costs, as a fraction."""
    order_value: Annotated[float, Field(gt=0, le=LARGEST_AMOUNT)] | None = None
    """For an order log with no amounts: what a purchase brings. Omitted: 1, so that the values
    count purchases."""
    as_of: date | None = None
    """For an order log: the last day that counts. Omitted: its newest day."""

    @model_validator(mode="after")
    def _has_an_end(self) -> Self:
        if self.horizon is None and not self.annual_discount_rate:
            raise ValueError(
                "Give a `horizon` or an `annual_discount_rate`: without either, a customer with "
                "almost no risk of leaving would get an absurd value"
            )
        return self

    def terms(self) -> ValuationTerms:
        return ValuationTerms(
            **{each.name: getattr(self, each.name) for each in fields(ValuationTerms)}
        )


class ValuationAssumptions(Assumptions):
    churn_window: float | None = None
    """How many periods the model's outcome covers; null when risk follows tenure."""
    tenure_column: str | None = None
    """The column of tenure with which each customer's risk changes; null when risk is level."""
    churn_means: str | None = None
    """The outcome that was taken to mean that a customer left."""
    reactivation_probability: float = 0.0
    """The chance that a customer who lapses comes back in any one period."""
    value_column: str | None = None
    """The column of revenue per period."""
    cost_column: str | None = None
    """The column of cost per period."""
    amount_column: str | None = None
    """Of an order log: the column of amounts."""
    order_value: float | None = None
    """Of an order log with no amounts: what a purchase brings."""
    margin: float | None = None
    """Of an order log: the share of revenue that counts."""
    where: list[Condition] | None = None
    """Of an order log: what a row must meet, the model's own conditions included."""


class ValuationAnswer(ValuationFigures, DecisionAnswer):
    """The figures are null until `status` is `ready`."""

    subject = "valuation"

    assumptions: ValuationAssumptions
    """What the figures rest on."""
    request: ValuationRequest
    """What was asked for."""

    @model_validator(mode="after")
    def _sum_up(self) -> Self:
        if self.customers:
            terms = self.assumptions
            in_money = terms.value_column or terms.amount_column or terms.order_value
            self.verdict = (
                f"{counted(self.customers, 'customer')} {'is' if self.customers == 1 else 'are'} "
                f"worth {money(self.total_clv)}{'' if in_money else ' purchases'} in all, or "
                f"{money(self.mean_clv)} each on average."
            )
        return self


class HistoryPoint(Answer):
    id: str
    """The valuation."""
    created_at: datetime
    """When it was asked for."""
    model: str
    """The model's name."""
    version: int
    """The version that gave the risks."""
    customers: int
    """How many customers were valued."""
    mean_clv: float
    """Their average lifetime value."""
    mean_clv_low: float | None = None
    """The low end of its 95% interval."""
    mean_clv_high: float | None = None
    """The high end of its 95% interval."""
    as_of: date | None = None
    """Of an order log: the last day that counts."""
    total_clv: float
    """The sum over all of them."""
    assumptions: ValuationAssumptions
    """What the figures rest on. Compare only valuations whose assumptions agree."""
