from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from app.engine.families.amount.outcome_type import AMOUNTS
from app.engine.families.equation_model import finished
from app.engine.families.family import Family, Trained
from app.engine.families.two_stages.model import (
    SECOND_STAGE,
    SecondStageFigures,
    TwoStageFigures,
    TwoStageModel,
)
from app.engine.families.two_stages.second_stage import fit_second_stage, won_sample
from app.engine.families.yes_or_no.history import read_yes_or_no
from app.engine.families.yes_or_no.meaning import settle_meaning
from app.engine.families.yes_or_no.options import YesOrNoOptions
from app.engine.features.terms import columns_of
from app.engine.roles.ids import require_not_an_id
from app.engine.scorecard.scorecard import INVERSE_MILLS, Equation
from app.engine.stats.links import Kind
from app.engine.tables.currencies import require_one_currency
from app.engine.tables.table import Table
from app.engine.training.columns import Reason, Reserved, typed_terms
from app.engine.training.history import History
from app.engine.training.screening import Screen
from app.engine.training.specification import Name, Names
from app.engine.training.summary import fit_notes
from app.engine.training.training import Training, TrainingContext, Validated


class SecondStageRequest(BaseModel):
    """An amount that exists only for the leads who were won."""

    model_config = ConfigDict(extra="forbid")

    target: Name = Field(description="The amount: a first purchase, a duration or a profit.")
    features: Names | None = Field(
        None, description="The terms that explain the amount. Omitted: those of the first stage."
    )


class TwoStageOptions(YesOrNoOptions):
    second_stage: SecondStageRequest | None = Field(
        None, description="Also predict what a lead is worth if won."
    )

    def with_exact_names(self, table: Table) -> Self:
        exact = super().with_exact_names(table)
        if not (stage := self.second_stage):
            return exact
        target = table.column(stage.target, "`second_stage`").name
        require_not_an_id(table, target, "second_stage")
        stage = stage.model_copy(update={"target": target})
        return exact.model_copy(update={"second_stage": stage})

    @property
    def named_terms(self) -> list[str]:
        stage = self.second_stage
        own = [stage.target, *(stage.features or [])] if stage else []
        return super().named_terms + own


class TwoStageFamily(Family[TwoStageOptions]):
    options = TwoStageOptions
    model = TwoStageModel
    outputs = frozenset({"win_chance", "churn_risk"})

    def chosen_by(self, options: TwoStageOptions) -> str | None:
        return "second_stage" if options.second_stage else None

    def kind(self, options: TwoStageOptions) -> Kind:
        if options.kind not in (None, "probit"):
            raise ValueError("the correction in `second_stage` needs `kind: probit`")
        return "probit"

    def train(
        self, table: Table, options: TwoStageOptions, work: TrainingContext
    ) -> Trained[TwoStageModel]:
        stage, history = options.second_stage, History(table, options)
        assert stage is not None
        coding = read_yes_or_no(history, options)
        model = TwoStageModel(
            kind="probit",
            target=options.target,
            second_stage=stage.target,
            meaning=settle_meaning(history, options, coding),
            **coding._asdict(),
        )
        model.require_use_for(work.economics)
        barred = {
            stage.target: Reason("leakage", "It is the second stage's outcome."),
            INVERSE_MILLS: Reason("reserved", "The second stage needs this name."),
        }
        reserved = Reserved(barred=barred, further_terms=stage.features)
        training = Training(history, options, Screen(model.outcome_type), reserved, work)
        validated = training.fit(model)
        equation, figures = _second_stage(
            training, validated, stage.target, tuned=options.fit == "tuned"
        )
        model = model.model_copy(update={"equations": {SECOND_STAGE: equation}})
        return finished(training, model, validated, TwoStageFigures, second_stage=figures)


def _second_stage(
    training: Training, first: Validated, target: str, *, tuned: bool
) -> tuple[Equation, SecondStageFigures]:
    """Without terms of its own, it is fitted as the first stage is. With them, only if `tuned`."""
    history, choice, sample = training.history, training.choice, training.sample
    require_one_currency(history.table, target, history.used & (history.outcomes > 0))
    amounts = history.table.numbers(target).values[history.used]
    won = won_sample(sample, first.main, amounts, target)
    if lacking := int((sample.outcomes > 0).sum()) - won.frame.rows:
        message = f"{lacking:,} won leads have no number in '{target}' for the second stage."
        training.note("rows_blank_amount", message, target)
    plan = first.trainer.plan
    if choice.further_terms is not None:
        terms = typed_terms(choice.further_terms, choice, history, history.outcomes > 0)
        plan = replace(plan, terms=terms, optional=frozenset(), tuned=tuned)
    second, correction = fit_second_stage(won, first.main, plan, history.study.design_effect)
    training.notes += fit_notes(second, won, AMOUNTS, "In the second stage: ")
    for entry in choice.left_out:
        if entry.column in columns_of(choice.further_terms or []):
            message = f"Only the second stage reads '{entry.column}', but every score needs it."
            why = entry.finding or entry.message
            training.note("second_stage_only", f"{message} {why}", entry.column)
    return second.equation, SecondStageFigures(
        target=target,
        rows=won.frame.rows,
        # Heckman's errors hold in large samples, so the tests are normal ones.
        coefficients=training.record(SECOND_STAGE, second, AMOUNTS, leads=np.inf),
        rho=correction.rho,
        sigma=correction.sigma,
    )
