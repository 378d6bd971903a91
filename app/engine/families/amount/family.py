from app.engine.families.amount.correlations import Correlation, correlations
from app.engine.families.amount.model import AmountModel
from app.engine.families.equation_model import finished
from app.engine.families.family import Family, Trained
from app.engine.stats.links import Kind
from app.engine.tables.table import Table
from app.engine.training.columns import Reserved
from app.engine.training.figures import Figures, optional
from app.engine.training.screening import Screen
from app.engine.training.specification import SegmentOptions
from app.engine.training.training import Training, TrainingContext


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
