"""Whether training for profit beats the likelihood fit, on the same held-out rows."""

from dataclasses import replace

import numpy as np
from pydantic import BaseModel, Field

from app.engine.stats.measures import mean_with_interval
from app.engine.training.training import Validated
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
