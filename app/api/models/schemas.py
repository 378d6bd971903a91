from datetime import datetime
from typing import Annotated, Self

from fastapi import Path
from pydantic import Field, model_validator

from app.api.datasets.lineage import Lineage
from app.api.economics import EconomicsInput
from app.api.models.examples import TRAINING
from app.api.report_links import Reported
from app.engine.families.family import PRICES_A_CONTACT, ModelKind
from app.engine.families.registry import ModelFigures, ModelOptions
from app.engine.money.economics import Economics
from app.platform.schemas import RequestBody, in_words
from app.platform.web.examples import shown_as_first

REFERENCE = "A model's name for its live version, or `name@3` for version 3."
ModelReference = Annotated[str, Path(description=REFERENCE, examples=["demo"])]
ModelName = Annotated[str, Path(description="The model's name.", examples=["demo"])]
NewName = Annotated[
    str,
    Field(pattern=r"^[^\W_]([\w .-]{0,98}\w)?$"),
    in_words(
        "Use up to 100 letters, digits, spaces, dots, hyphens and underscores, as in 'Leads Q4'. "
        "Begin and end with a letter or a digit"
    ),
]

DEMO_LEAD = {
    "lead_id": "L-1001",
    "source": "referral",
    "industry": "software",
    "employees": 250,
    "site_visits": 6,
    "requested_demo": "yes",
    "acq_spend": 400,
}


class WithEconomics(RequestBody):
    economics: EconomicsInput | None = Field(
        None, description="With these, validation also says what targeting should earn."
    )

    def stated_economics(self) -> Economics | None:
        return self.economics.to_economics() if self.economics else None


class TrainRequest(ModelOptions, WithEconomics):
    model_config = shown_as_first(TRAINING)

    name: NewName = Field(
        description="Letters, digits, spaces, `.`, `-` and `_`. A name in use gets a new version.",
    )
    dataset_id: str = Field(description="The past prospects, or the order log, to learn from.")
    new_dataset_id: str | None = Field(
        None,
        description="Leads that are waiting for a score. They show which columns are known when a "
        "lead comes in, and which are filled in later.",
    )

    @model_validator(mode="after")
    def _economics_suit_the_model(self) -> Self:
        economics = self.stated_economics()
        if economics and not self.family.outputs & PRICES_A_CONTACT:
            chosen = self.family.chosen_by(self)
            raise ValueError(
                f"`economics` need the chance of a win, which `{chosen}` does not give"
            )
        if self.new_dataset_id and not self.target:
            raise ValueError("`new_dataset_id` is for a model of leads, which has a `target`")
        if self.objective == "profit" and not (
            economics and 0 < economics.break_even_probability < 1
        ):
            raise ValueError(
                "`objective: profit` needs `economics` in which a contact costs something and a "
                "conversion more than pays for it"
            )
        return self


class TrainBody(TrainRequest):
    like: str | None = Field(
        None,
        description="`name` or `name@3`: use that version's settings, under those given here.",
    )

    @model_validator(mode="after")
    def _options_suit_the_family(self) -> Self:
        """The options are judged together, once those of `like` are among them."""
        return self

    @model_validator(mode="after")
    def _economics_suit_the_model(self) -> Self:
        return self


class VersionSummary(Reported):
    subject = "model"

    name: str = Field(description="The model's name.")
    version: int = Field(description="Counts from 1. Its coefficients never change.")
    live: bool = Field(description="Whether the model's bare name scores with this version.")
    kind: ModelKind = Field(description="`logit`, `probit`, `linear` or `purchases`.")
    target: str | None = Field(description="The outcome that it predicts. An order log has none.")
    dataset_id: str = Field(description="The data set that it learnt from.")
    created_at: datetime = Field(description="When it was asked for.")
    created_by: str | None = Field(description="The name of the key, or the sync, that made it.")
    auc: float | None = Field(description="How well it ranked unseen leads; see `validation`.")


class VersionAnswer(ModelFigures, VersionSummary):
    request: TrainRequest = Field(description="What was asked for. Send it again to retrain.")
    lineage: Lineage = Field(description="Where its data came from, which a sync repeats.")
    dataset_deleted: bool = Field(description="Whether the data set that it learnt from is gone.")


class PromoteRequest(RequestBody):
    version: int = Field(
        ge=1, le=2**31 - 1, examples=[1], description="Any ready version, newer or older."
    )
    change_meaning: bool = Field(
        False,
        description="True if the name is to give another kind of figure than it does now, such as "
        "a risk of leaving in place of the chance of a win. Otherwise you are asked.",
    )
