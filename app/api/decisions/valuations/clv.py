"""Lifetime value from rates that the user gives."""

from typing import Annotated, Self, TypeAlias

import numpy as np
from pydantic import Field, StrictInt, StrictStr, model_validator, with_config
from typing_extensions import TypedDict

from app.api.decisions.examples import LIFETIME_VALUES
from app.engine.money.economics import LARGEST_AMOUNT
from app.engine.money.lifetime import LONGEST_HORIZON, Period, discount_per_period, lifetime_values
from app.platform.schemas import Answer, RequestBody
from app.platform.web.examples import shown_as_first

MOST_RETENTION_RATES = 1200

Chance: TypeAlias = Annotated[float, Field(ge=0, le=1)]


class Assumptions(Answer):
    period: Period
    """The length of one period."""
    horizon: int | None
    """How many periods are counted; null for no end."""
    annual_discount_rate: float
    """The discount a year, as a fraction."""
    discount_per_period: float
    """The discount a period that compounds to the annual rate."""
    first_payment: str = "after one period survived"
    """When the first counted payment comes. The present period's is not counted."""


class LifetimeTerms(RequestBody):
    period: Period = "month"
    """The length of one period. Values and rates are per period."""
    annual_discount_rate: Annotated[float, Field(ge=0, le=1)] = 0
    """How much less money is worth a year later, as a fraction: 0.1 is 10%."""
    horizon: Annotated[int, Field(ge=1, le=LONGEST_HORIZON)] | None = None
    """How many periods ahead to count. Without it there is no end."""

    def assumptions(self) -> Assumptions:
        return Assumptions(
            period=self.period,
            horizon=self.horizon,
            annual_discount_rate=self.annual_discount_rate,
            discount_per_period=discount_per_period(self.annual_discount_rate, self.period),
        )


class CustomerInput(RequestBody):
    id: StrictStr | StrictInt | None = None
    """Your id for the customer, returned as it is."""
    value: Annotated[float, Field(ge=-LARGEST_AMOUNT, le=LARGEST_AMOUNT)]
    """Revenue less cost in one period."""
    churn_probability: Chance | None = None
    """The chance of leaving in any one period. Give this or `retention`."""
    retention: (
        Annotated[list[Chance], Field(min_length=1, max_length=MOST_RETENTION_RATES)] | None
    ) = None
    """Of those active before each coming period, the share who stay through it. The last rate
    repeats."""
    reactivation_probability: Chance = 0
    """The chance that a customer who has lapsed comes back in any one period."""

    @model_validator(mode="after")
    def _one_kind_of_risk(self) -> Self:
        if (self.churn_probability is None) == (self.retention is None):
            raise ValueError("Give exactly one of `churn_probability` and `retention`")
        return self

    def churn_by_period(self) -> list[float]:
        if self.churn_probability is not None:
            return [self.churn_probability]
        return [1 - rate for rate in self.retention or ()]


class ClvRequest(LifetimeTerms):
    model_config = shown_as_first(LIFETIME_VALUES)

    customers: Annotated[list[CustomerInput], Field(min_length=1, fail_fast=True)]
    """The customers to value."""


# A dictionary takes a third of a model's memory, and there may be millions.
@with_config(use_attribute_docstrings=True)
class CustomerValue(TypedDict):
    id: str | int | None
    """The id that you gave, if any."""
    clv: float
    """What the customer is expected to bring from now on, in today's money."""


class ClvAnswer(Answer):
    customers: list[CustomerValue]
    """Each customer's value, in the order given."""
    mean_clv: float
    """The average of those values."""
    total_clv: float
    """Their sum."""
    assumptions: Assumptions
    """What the figures rest on."""


def value_customers(*, request: ClvRequest) -> ClvAnswer:
    customers, assumptions = request.customers, request.assumptions()
    clv = lifetime_values(
        np.array([customer.value for customer in customers]),
        [customer.churn_by_period() for customer in customers],
        reactivation=np.array([customer.reactivation_probability for customer in customers]),
        discount=assumptions.discount_per_period,
        horizon=request.horizon,
    )
    return ClvAnswer(
        customers=[
            CustomerValue(id=customer.id, clv=value)
            for customer, value in zip(customers, clv.tolist(), strict=True)
        ],
        mean_clv=clv.mean(),
        total_clv=clv.sum(),
        assumptions=assumptions,
    )
