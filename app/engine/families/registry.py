"""Every family, and the request and the figures that cover them all."""

from dataclasses import replace
from typing import Any, Self

from pydantic import Field, model_validator

from app.engine.families.amount.family import AmountFamily, AmountFigures
from app.engine.families.family import Family, ModelKind, Trained
from app.engine.families.purchases.family import PurchasesFamily, PurchasesFigures, PurchasesOptions
from app.engine.families.response.family import ResponseFamily, ResponseFigures, ResponseOptions
from app.engine.families.tenure.family import TenureFamily, TenureOptions
from app.engine.families.two_stages.family import TwoStageFamily, TwoStageOptions
from app.engine.families.two_stages.model import TwoStageFigures
from app.engine.families.uplift.family import UpliftFamily, UpliftOptions
from app.engine.families.uplift.figures import UpliftFigures
from app.engine.stats.threads import with_heartbeat
from app.engine.tables.table import Table
from app.engine.training.training import TrainingContext
from app.errors import gathering_questions

# A request goes to the first that it chooses. The last takes any.
FAMILIES: list[Family[Any]] = [
    PurchasesFamily(),
    AmountFamily(),
    UpliftFamily(),
    TwoStageFamily(),
    TenureFamily(),
    ResponseFamily(),
]


class ModelFigures(
    ResponseFigures, UpliftFigures, TwoStageFigures, AmountFigures, PurchasesFigures
):
    """All null or empty until the version is ready."""


class ModelOptions(
    PurchasesOptions, UpliftOptions, TenureOptions, TwoStageOptions, ResponseOptions
):
    # Wider than a family of equations takes it, since no other kind reaches one.
    kind: ModelKind | None = Field(  # type: ignore[assignment]
        None,
        description="`logit` (the default) or `probit` for a yes/no outcome, `linear` for an "
        "amount or a rating, `purchases` for an order log. A second stage makes it a probit.",
    )

    @property
    def family(self) -> Family[Any]:
        return next(family for family in FAMILIES if family.chosen_by(self))

    @property
    def model_kind(self) -> ModelKind:
        return self.family.kind(self)

    @model_validator(mode="after")
    def _options_suit_the_family(self) -> Self:
        family = self.family
        if "target" in family.accepts and not self.target:
            raise ValueError(
                "`target` is required: the column with the outcome. For an order log, which has "
                "none, send `kind: purchases`"
            )
        for name, field in ModelOptions.model_fields.items():
            if name not in family.accepts and getattr(self, name) != field.default:
                raise ValueError(f"`{family.chosen_by(self)}` cannot be combined with `{name}`")
        family.kind(self)
        return self


def train(table: Table, options: ModelOptions, work: TrainingContext | None = None) -> Trained[Any]:
    asked, done = work or TrainingContext(), 0.0

    def advance(share: float) -> None:
        nonlocal done
        asked.progress(done := share)

    with with_heartbeat(lambda: asked.progress(done)), gathering_questions():
        exact = options.with_exact_names(table)
        trained = options.family.train(table, exact, replace(asked, progress=advance))
    return replace(trained, figures=ModelFigures.model_validate(dict(trained.figures)))
