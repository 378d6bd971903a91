from typing import Literal

from pydantic import Field

from app.engine.families.equation_model import finished
from app.engine.families.family import Family, Trained
from app.engine.families.response.objective import ObjectiveComparison, compare_objectives
from app.engine.families.yes_or_no.history import read_yes_or_no
from app.engine.families.yes_or_no.meaning import settle_meaning
from app.engine.families.yes_or_no.model import YesOrNoModel
from app.engine.families.yes_or_no.options import YesOrNoOptions
from app.engine.families.yes_or_no.window import study_window
from app.engine.stats.links import Kind
from app.engine.tables.table import Table
from app.engine.training.columns import Reserved
from app.engine.training.figures import Figures
from app.engine.training.history import History
from app.engine.training.screening import Screen
from app.engine.training.specification import SegmentOptions
from app.engine.training.training import Training, TrainingContext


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
