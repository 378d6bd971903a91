from dataclasses import fields
from datetime import date, datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from app.api.decisions.examples import VALUATIONS
from app.api.decisions.schemas import DecisionAnswer, DecisionRequest, RowFilter
from app.api.decisions.valuations.clv import Assumptions, Chance, LifetimeTerms
from app.api.economics import Amount
from app.engine.decisions.valuation_figures import Acquisition, ValuationFigures
from app.engine.decisions.valuation_terms import ValuationTerms
from app.engine.explaining.number_formats import counted, money
from app.engine.money.economics import LARGEST_AMOUNT
from app.engine.money.lifetime import Period
from app.engine.tables.filters import Condition
from app.platform.schemas import Answer
from app.platform.web.examples import shown_as_first


class ValuationSettings(LifetimeTerms, RowFilter):
    """Needs a `horizon` or an `annual_discount_rate`; for an order log, a `horizon`."""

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
    """What it costs to win one customer, to compare with a new customer's value."""
    group_by: str | None = None
    """A column, such as the channel, for whose values the figures are also given. In an order log,
    a customer's first order counts."""
    margin: Annotated[float, Field(gt=0, le=1)] = 1
    """For an order log: the share of revenue that is left after costs, as a fraction."""
    order_value: Annotated[float, Field(gt=0, le=LARGEST_AMOUNT)] | None = None
    """For an order log with no amounts: what a purchase brings. Omitted: 1, so that the values
    count purchases."""

    @model_validator(mode="after")
    def _has_an_end(self) -> Self:
        if self.horizon is None and not self.annual_discount_rate:
            raise ValueError(
                "Give a `horizon` or an `annual_discount_rate`: without either, a customer with "
                "almost no risk of leaving would get an absurd value"
            )
        return self


class ValuationRequest(ValuationSettings, DecisionRequest):
    """Needs a `horizon` or an `annual_discount_rate`; for an order log, a `horizon`."""

    model_config = shown_as_first(VALUATIONS)

    as_of: date | None = None
    """For an order log: the last day that counts. Omitted: its newest day."""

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
    basis: Literal["margin", "revenue", "purchases"] = "revenue"
    """What the values are: `revenue` if no cost was taken off, and `purchases` for an order log
    with no amounts and no `order_value`."""

    @model_validator(mode="after")
    def _name_the_basis(self) -> Self:
        if not (self.value_column or self.amount_column or self.order_value):
            self.basis = "purchases"
        elif self.cost_column or (self.margin or 1) < 1:
            self.basis = "margin"
        return self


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
            in_money = self.assumptions.basis != "purchases"
            self.verdict = (
                f"{counted(self.customers, 'customer')} {'is' if self.customers == 1 else 'are'} "
                f"worth {money(self.total_clv)}{'' if in_money else ' purchases'} in all, or "
                f"{money(self.mean_clv)} each on average."
            )
        if self.acquisition:
            self.acquisition.verdict = _against_cost_in_words(self.acquisition, self.assumptions)
        return self


def _against_cost_in_words(acquisition: Acquisition, terms: ValuationAssumptions) -> str:
    is_new, payback = acquisition.rests_on == "new_customer", acquisition.payback_periods
    who = "A new customer" if is_new else "An existing customer"
    span = f" in {counted(terms.horizon, terms.period)}" if terms.horizon else ""
    first_order = ", with the first order," if acquisition.first_order_counts else ""
    worth = money(acquisition.net_clv + acquisition.cost)
    if payback is None:
        repaid = "That does not reach the cost."
    else:
        when = f"after {counted(payback, terms.period)}" if payback else "at once"
        repaid = f"That reaches the cost {when}."
    sentences = [
        f"{who}{first_order} should bring {worth} of {terms.basis}{span}, and costs "
        f"{money(acquisition.cost)} to win. {repaid}"
    ]
    if terms.basis == "revenue" and payback is not None:
        sentences.append("Revenue is not profit: no cost of goods or service was taken off.")
    if not is_new:
        sentences.append("New customers are usually worth less than those who have stayed.")
    return " ".join(sentences)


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
