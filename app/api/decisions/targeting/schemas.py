"""Requests and answers of the targeting calls."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from app.api.economics import DEMO_ECONOMICS, EconomicsInput
from app.errors import Note
from app.platform.schemas import Answer, RequestBody


class TargetingRequest(RequestBody):
    """Past leads with the scores that any tool gave them."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "outcomes": [False, True] * 4,
                    "scores": [0.1, 0.9, 0.2, 0.8, 0.3, 0.7, 0.4, 0.6],
                    "economics": {"contribution": 8000, "contact_cost": 50},
                }
            ]
        }
    )

    outcomes: Annotated[list[bool], Field(min_length=1, fail_fast=True)]
    """For each lead, true or 1 if it converted, and false or 0 if not."""
    scores: Annotated[list[float], Field(fail_fast=True)]
    """Each lead's score, in the same order; higher is better. Use scores given before the outcome
    was known, or the profit will look better than it is."""
    economics: EconomicsInput
    """What a contact costs and what a conversion brings."""

    @model_validator(mode="after")
    def _a_score_for_each_outcome(self) -> Self:
        if len(self.outcomes) != len(self.scores):
            raise ValueError(
                f"There are {len(self.outcomes):,} `outcomes` but {len(self.scores):,} `scores`; "
                "give one of each for every lead"
            )
        return self


class ModelTargetingRequest(RequestBody):
    model_config = ConfigDict(json_schema_extra={"examples": [{"economics": DEMO_ECONOMICS}]})

    economics: EconomicsInput
    """What a contact costs and what a conversion brings."""


class ProfitPoint(Answer):
    fraction: float
    """The share of the list that is contacted, from the highest score down."""
    threshold: float | None
    """The lowest score contacted; null for nobody."""
    profit_per_lead: float
    """The profit at that cut-off, per lead of the whole list."""


class TargetingAnswer(Answer):
    measure: Literal["mpa", "empa"]
    """`mpa` for a known contribution; `empa` when averaged over `contribution_sd`."""
    max_profit_per_lead: float
    """The profit at the best cut-off in hindsight, per lead of the whole list."""
    target_fraction: float
    """The share of the list to contact, from the highest score down."""
    threshold: float | None
    """Contact the leads whose score is at least this. Null when nobody is worth contacting."""
    break_even_probability: float
    """The chance of converting above which a contact pays. 1 when even a sale loses money."""
    expected_cost_per_lead: float | None
    """The cost if each lead were contacted with the probability of its score. Negative is a
    profit. Null when the scores are not probabilities."""
    profit_per_lead_if_all: float
    """The profit per lead from contacting everybody."""
    curve: list[ProfitPoint]
    """Profit at about 100 cut-offs, the best included, for the average contribution."""


class ModelTargetingAnswer(TargetingAnswer):
    threshold: float | None
    """Contact the leads whose `probability` from this version is at least this. It was found on
    held-out probabilities, which are on the same scale. Null when nobody is worth contacting."""
    expected_profit_per_lead: float
    """The figure to plan with: profit when the cut-off is chosen on some held-out leads and judged
    on others. Hindsight makes `max_profit_per_lead` too high."""
    expected_profit_low: float
    """The low end of its 95% interval. Unless this is above 0, the profit may be luck."""
    expected_profit_high: float
    """The high end of its 95% interval."""
    model: str
    """The model's name."""
    version: int
    """The version that was judged."""
    notes: list[Note]
    """Reasons for caution."""
