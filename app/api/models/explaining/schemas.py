from typing import Any, Self

from pydantic import Field, model_validator

from app.api.models.schemas import DEMO_LEAD
from app.engine.decisions.what_if import Basis
from app.engine.explaining.effects import Effect
from app.engine.money.economics import LARGEST_AMOUNT
from app.errors import Note
from app.platform.schemas import Answer, RequestBody
from app.platform.web.examples import shown_as_first

_LEAD = "One lead's fields, as for a score."
_NOTES = "Values that were blank, new or out of range."
_SPENDS = [{"acq_spend": 200}, {"acq_spend": 600}]

EFFECTS = {"For the typical lead": {}, "At a spend of 300": {"at": {"acq_spend": 300}}}
SCENARIOS = {
    "For a list of leads": {"dataset_id": "demo-leads", "changes": _SPENDS},
    "For one lead": {"lead": DEMO_LEAD, "changes": _SPENDS},
}


class EffectsRequest(RequestBody):
    model_config = shown_as_first(EFFECTS)

    at: dict[str, Any] = Field(
        {},
        description="The point for the odds ratios. Columns not named are at their typical values.",
    )


class SegmentEffects(Answer):
    value: str = Field(description="A segment with a model of its own.")
    effects: list[Effect] = Field(description="The effects within it.")


class EffectsAnswer(Answer):
    typical_lead: str = Field(
        description="The lead that odds ratios and the report's curves start from, in words."
    )
    effects: list[Effect] = Field(description="One for each number, yes/no column and level.")
    segments: list[SegmentEffects] = Field(description="The same for each segment's own model.")
    notes: list[Note] = Field(
        description="What to bear in mind, such as an effect that runs `against_the_data`."
    )


class WhatIfRequest(RequestBody):
    model_config = shown_as_first(SCENARIOS)

    lead: dict[str, Any] | None = Field(None, description=_LEAD)
    dataset_id: str | None = Field(None, description="A whole list of leads, in place of `lead`.")
    changes: list[dict[str, Any]] = Field(
        min_length=1, max_length=100, description="The scenarios: each sets some columns' values."
    )

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if (self.lead is None) == (self.dataset_id is None):
            raise ValueError("give either `lead` or `dataset_id`")
        return self


class Scenario(Answer):
    changes: dict[str, Any] = Field(description="The values that were set.")
    probability: float | None = Field(description="The lead's, or the mean over the data set.")
    prediction: float | None = Field(description="A linear model's amount, in its place.")
    expected_conversions: float | None = Field(description="The probabilities added up.")
    difference: float = Field(description="The probability or prediction less the baseline's.")


class WhatIfAnswer(Basis):
    leads: float = Field(description="How many leads the figures cover.")
    baseline: Scenario = Field(description="With nothing changed.")
    scenarios: list[Scenario] = Field(description="One for each of `changes`, in order.")
    notes: list[Note] = Field(description=_NOTES)


class SpendRequest(RequestBody):
    lead: dict[str, Any] = Field(examples=[DEMO_LEAD], description=_LEAD)
    spend_column: str = Field(examples=["acq_spend"], description="The column with the spend.")
    contribution: float = Field(
        ge=0, le=LARGEST_AMOUNT, examples=[4000], description="What winning this lead brings."
    )


class SpendPoint(Answer):
    spend: float = Field(description="An amount within the range seen in training.")
    probability: float = Field(description="The chance of winning the lead at that spend.")
    expected_profit: float = Field(description="Probability times contribution, less the spend.")


class SpendAnswer(Basis, SpendPoint):
    curve: list[SpendPoint] = Field(
        description="The response over the whole range, with the other fields as in your `lead`."
    )
    notes: list[Note] = Field(description=_NOTES)
