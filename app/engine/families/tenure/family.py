from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

import numpy as np
import polars as pl
from pydantic import Field, ValidationInfo, field_validator

from app.engine.families.equation_model import finished
from app.engine.families.family import Family, Trained
from app.engine.families.tenure.model import TenureModel
from app.engine.families.tenure.periods import Periods
from app.engine.families.tenure.reconciliation import reconcile
from app.engine.families.tenure.records import DAYS_A_UNIT, study_tenure
from app.engine.families.tenure.renewals import find_renewal, renewal_terms
from app.engine.families.tenure.study import study_life_table
from app.engine.families.tenure.tail import fit_tails
from app.engine.families.yes_or_no.history import read_yes_or_no
from app.engine.families.yes_or_no.meaning import settle_meaning
from app.engine.families.yes_or_no.options import YesOrNoOptions
from app.engine.features.terms import columns_of
from app.engine.money.lifetime import TimeUnit
from app.engine.scorecard.scorecard import MAIN
from app.engine.stats.links import Kind
from app.engine.tables.table import Levels, Table
from app.engine.training.columns import Reserved
from app.engine.training.history import History
from app.engine.training.sample import Sample
from app.engine.training.screening import Screen
from app.engine.training.specification import Name, SegmentOptions
from app.engine.training.training import Training, TrainingContext

# A fair column, such as a price or a count of seats, follows tenure far less closely.
_GROWS_WITH_TENURE = 0.7


class TenureOptions(YesOrNoOptions, SegmentOptions):
    tenure_column: Name | None = Field(
        None,
        description="For churn: how long each customer has stayed, or the day on which they "
        "joined. The model then gives the risk of leaving in the next unit of time, and allows "
        "for customers who have not left yet.",
    )
    tenure_unit: TimeUnit | None = Field(
        None,
        description="The unit of `tenure_column`. Omitted: it is taken from the file's dates or "
        "the column's name, or else asked for. From a day of joining, months are counted.",
    )
    leavers_within: Literal["all"] | Annotated[float, Field(gt=0, le=1e6)] | None = Field(
        None,
        description="`all` if the file holds everybody who ever left, or else how many units back "
        "its leavers go. Omitted: it is taken from their dates of leaving, or else asked for.",
    )

    @field_validator("tenure_unit")
    @classmethod
    def _only_with_its_column(cls, unit: TimeUnit | None, info: ValidationInfo) -> TimeUnit | None:
        """A unit alone says nothing, so it does not make a request this family's."""
        return unit if info.data.get("tenure_column") else None


class TenureFamily(Family[TenureOptions]):
    options = TenureOptions
    model = TenureModel
    outputs = frozenset({"churn_risk"})

    def chosen_by(self, options: TenureOptions) -> str | None:
        return "tenure_column" if options.tenure_column else None

    def kind(self, options: TenureOptions) -> Kind:
        return options.kind or "logit"

    def train(
        self, table: Table, options: TenureOptions, work: TrainingContext
    ) -> Trained[TenureModel]:
        column, history = options.tenure_column, History(table, options)
        assert column is not None
        coding = read_yes_or_no(history, options)
        meaning = settle_meaning(history, options, coding, usual="churn")
        history.is_of_sales = False  # Time is in the model itself.
        history.require_rows()
        tenure = study_tenure(history, options, column, options.tenure_unit, options.leavers_within)
        model = TenureModel(
            kind=self.kind(options),
            target=options.target,
            segment_by=options.segment_by,
            meaning=meaning,
            tenure=tenure,
            **coding._asdict(),
        )
        screen = Screen(model.outcome_type, partial(_accumulates, column))
        days_a_unit = DAYS_A_UNIT[tenure.unit] if tenure.is_date else None
        reserved = Reserved(options.segment_by, inputs={column: days_a_unit})
        training = Training(history, options, screen, reserved, work)
        tenure = tenure.model_copy(update={"renewal": find_renewal(training.sample, tenure)})
        # How soon a win comes is no matter of loyalty, and has no valuation.
        study = study_life_table(training, tenure, options) if meaning == "churn" else None
        periods = study.table.periods if study else Periods(training.sample, tenure)
        model = model.model_copy(update={"tenure": periods.tenure})
        rows = periods.expand(training.sample)
        baseline = periods.baseline_terms(rows)
        if renewal := tenure.renewal:
            baseline += renewal_terms(rows, renewal, columns_of(training.choice.terms))
            when = (
                f"at a renewal, every {renewal.cycle:g} {tenure.unit}s"
                if renewal.cycle
                else f"after {renewal.origin + 1:g} {tenure.unit}s, as when a trial ends"
            )
            history.find("renewals", f"Many leave {when}.", column)
        validated = training.fit(model, own_terms=baseline, expand=periods.expand)
        if study is None:
            return finished(training, model, validated)
        found, correction = reconcile(study, validated.scorecard)
        history.reconciliations.append(found)
        trained = finished(training, model, validated)
        tails = fit_tails(study.table, validated.scorecard, len(trained.model.draws[MAIN]))
        model = trained.model.with_outlook(tails, correction, study.level.error)
        return replace(trained, model=model)


def _accumulates(tenure_column: str, sample: Sample, name: str) -> str | None:
    """A running total tells how long a customer stayed, which is what a tenure model predicts.

    The life table misses one where all joined at once, since nobody is then active at the tenures
    at which others left. It must show among leavers too, as the mark of a cohort does not.
    """
    values = sample.frame.columns[name]
    if isinstance(values, Levels):
        return None
    pairs = pl.DataFrame({"x": values, "t": sample.frame.numbers(tenure_column)})
    correlation, among_leavers = (
        part.drop_nans().select(pl.corr("x", "t", method="spearman")).item() or 0.0
        for part in (pairs, pairs.filter(sample.outcomes > 0))
    )
    if not (np.abs([correlation, among_leavers]) >= _GROWS_WITH_TENURE).all():
        return None
    return (
        f"It moves with '{tenure_column}' (rank correlation {correlation:.2f}), as a running total "
        "does, so it gives away how long a customer stayed."
    )
