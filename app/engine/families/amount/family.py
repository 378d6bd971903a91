"""Linear models: an amount or a rating from a lead's columns."""

import numpy as np
from pydantic import BaseModel, Field

from app.engine.families.amount.model import AmountModel
from app.engine.families.equation_model import finished
from app.engine.families.family import Family, Trained
from app.engine.scorecard.scorecard import Equation
from app.engine.stats.links import Kind
from app.engine.tables.table import Levels, Table
from app.engine.training.columns import Reserved
from app.engine.training.figures import Figure, Figures, optional
from app.engine.training.sample import Sample
from app.engine.training.screening import Screen
from app.engine.training.specification import SegmentOptions
from app.engine.training.training import Training, TrainingContext


class Correlation(BaseModel):
    column: str = Field(description="A column of the model.")
    correlation: Figure = Field(description="With the target. For a category it has no sign.")


def correlations(equation: Equation, sample: Sample) -> list[Correlation]:
    """Pearson's. A category is correlated through its levels' mean outcomes."""
    found = []
    for name in equation.recipe.encodings:
        values, outcomes, weights = sample.frame.columns[name], sample.outcomes, sample.weights
        if isinstance(values, Levels):
            codes = equation.recipe.category(name).encode(values)
            values = (
                np.bincount(codes, weights * outcomes)[codes] / np.bincount(codes, weights)[codes]
            )
        filled = ~np.isnan(values)
        moments = np.cov(values[filled], outcomes[filled], aweights=weights[filled], ddof=0)
        scale = np.sqrt(moments[0, 0]) * np.sqrt(moments[1, 1])
        found.append(Correlation(column=name, correlation=moments[0, 1] / scale if scale else None))
    return found


class AmountFigures(Figures):
    correlations: list[Correlation] | None = optional("For a linear model.")


class AmountFamily(Family[SegmentOptions]):
    options = SegmentOptions
    model = AmountModel
    outputs = frozenset({"amount"})

    def chosen_by(self, options: SegmentOptions) -> str | None:
        return "kind: linear" if options.kind == "linear" else None

    def kind(self, options: SegmentOptions) -> Kind:
        return "linear"

    def train(
        self, table: Table, options: SegmentOptions, work: TrainingContext
    ) -> Trained[AmountModel]:
        model = AmountModel(kind="linear", target=options.target, segment_by=options.segment_by)
        history, screen = model.read_history(table, options), Screen(model.outcome_type)
        training = Training(history, options, screen, Reserved(options.segment_by), work)
        validated = training.fit(model)
        found = correlations(validated.main.equation, training.sample)
        return finished(training, model, validated, AmountFigures, correlations=found)
