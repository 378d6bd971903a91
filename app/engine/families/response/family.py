"""Logit and probit models of a yes or no, fitted for likelihood or for profit."""

from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from app.engine.families.equation_model import finished
from app.engine.families.family import Family, Trained
from app.engine.families.yes_or_no.history import read_yes_or_no
from app.engine.families.yes_or_no.meaning import settle_meaning
from app.engine.families.yes_or_no.model import YesOrNoModel
from app.engine.families.yes_or_no.options import YesOrNoOptions
from app.engine.families.yes_or_no.window import study_window
from app.engine.stats.links import Kind
from app.engine.stats.measures import mean_with_interval
from app.engine.tables.table import Table
from app.engine.training.columns import Reserved
from app.engine.training.figures import Figures
from app.engine.training.history import History
from app.engine.training.screening import Screen
from app.engine.training.specification import SegmentOptions
from app.engine.training.training import Training, TrainingContext, Validated
from app.errors import Note


class ObjectiveComparison(BaseModel):
    """Held-out profit per lead when all leads above the break-even probability are contacted."""

    profit: float = Field(description="With this model, trained for profit.")
    likelihood: float = Field(description="With the same terms, trained for likelihood.")
    difference_low: float = Field(description="The low end of the difference's 95% interval.")
    difference_high: float = Field(description="The high end of the difference's 95% interval.")


def compare_objectives(validated: Validated, notes: list[Note]) -> ObjectiveComparison:
    trainer, splits, for_profit = validated.trainer, validated.splits, validated.held_out
    economics = trainer.plan.for_profit
    assert economics is not None
    for_likelihood = replace(trainer, plan=replace(trainer.plan, for_profit=None)).held_out(splits)
    gains = economics.profit(for_profit.outcomes, np.ones(len(for_profit.outcomes)))
    ours, theirs = (
        gains * (held_out.scores > economics.break_even_probability)
        for held_out in (for_profit, for_likelihood)
    )
    difference = mean_with_interval(ours - theirs, for_profit)
    comparison = ObjectiveComparison(
        profit=mean_with_interval(ours, for_profit).value,
        likelihood=mean_with_interval(theirs, for_profit).value,
        difference_low=difference.low,
        difference_high=difference.high,
    )
    verdict = "beats" if difference.low > 0 else "is not shown to beat"
    message = (
        f"Training for profit {'loses to' if difference.high < 0 else verdict} the ordinary fit: "
        f"on leads that neither had seen, it earned {comparison.profit:,.2f} a lead, against "
        f"{comparison.likelihood:,.2f}."
    )
    notes.append(Note(code="objective_compared", message=message))
    return comparison


class ResponseOptions(YesOrNoOptions, SegmentOptions):
    objective: Literal["likelihood", "profit"] = Field(
        "likelihood",
        description="`profit` fits for the decision whom to contact, and needs `economics`.",
    )


class ResponseFigures(Figures):
    objective_comparison: ObjectiveComparison | None = None


class ResponseFamily(Family[ResponseOptions]):
    options = ResponseOptions
    model = YesOrNoModel
    outputs = frozenset({"win_chance", "churn_risk"})

    def chosen_by(self, options: ResponseOptions) -> str:
        return f"kind: {self.kind(options)}"

    def kind(self, options: ResponseOptions) -> Kind:
        return options.kind or "logit"

    def train(
        self, table: Table, options: ResponseOptions, work: TrainingContext
    ) -> Trained[YesOrNoModel]:
        history = History(table, options)
        coding = read_yes_or_no(history, options)
        model = YesOrNoModel(
            kind=self.kind(options),
            target=options.target,
            segment_by=options.segment_by,
            meaning=settle_meaning(history, options, coding),
            **coding._asdict(),
        )
        model.require_use_for(work.economics)
        screen = Screen(model.outcome_type)
        training = Training(history, options, screen, Reserved(options.segment_by), work)
        if model.meaning == "churn":
            model = model.model_copy(update={"window": study_window(history, options)})
        for_profit = work.economics if options.objective == "profit" else None
        validated = training.fit(model, for_profit=for_profit)
        comparison = compare_objectives(validated, training.notes) if for_profit else None
        return finished(
            training, model, validated, ResponseFigures, objective_comparison=comparison
        )
