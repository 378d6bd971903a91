"""The steps that every model of an outcome takes, from its history to a validated scorecard."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from app.engine.features.encodings import (
    RARE_BELOW_ROWS,
    RARE_LABEL,
    CategoryEncoding,
    without_private_values,
)
from app.engine.features.frame import Source
from app.engine.features.terms import Term, columns_of
from app.engine.features.traits import FREE_MAIL
from app.engine.money.economics import Economics
from app.engine.scorecard.scorecard import MAIN, RANKS, Scorecard
from app.engine.scorecard.spread import learn_spread
from app.engine.stats.arrays import Integers
from app.engine.stats.held_out import HeldOut
from app.engine.stats.threads import in_parallel
from app.engine.tables.filters import check_values
from app.engine.tables.table import Table
from app.engine.training import summary
from app.engine.training.columns import Reserved
from app.engine.training.effects import MarginalEffect, marginal_effects
from app.engine.training.figures import Coefficient, Driver, Figures, SegmentFigures
from app.engine.training.fitting import FitPlan, Fitted
from app.engine.training.history import History
from app.engine.training.judging import judge, shrinkage
from app.engine.training.outcome_type import OutcomeType
from app.engine.training.pipeline.learning import learn_pipeline
from app.engine.training.sample import Sample
from app.engine.training.screening import Screen
from app.engine.training.segment_comparison import compare_segments
from app.engine.training.segments import SegmentFit
from app.engine.training.specification import Specification
from app.engine.training.study.randomness import find_control_group, randomised_columns
from app.engine.training.study.study import study_history
from app.engine.training.study.waiting import win_rates
from app.engine.training.trainer import FitEquations, Trainer, main_equation
from app.engine.training.validation import (
    Splits,
    make_splits,
    newest_rows,
    run_fits,
    scored_by,
    with_groups,
)
from app.errors import Note, note, require_answers

Card = TypeVar("Card", bound=Scorecard)

# Percentiles and summaries of the columns need no more rows than this.
_SUMMARY_ROWS = 100_000
# A test on the newest leads needs so many events if the user asked for it. Unasked, it needs
# enough not to lose the precision of folds for nothing.
_EVENTS_IF_DATE_NAMED = 5
_EVENTS_IF_DATE_FOUND = 100


@dataclass(frozen=True)
class TrainingContext:
    """What the caller adds to a request. `progress` raises once the work is no longer wanted.

    `new_leads` are waiting for a score, and so show which columns are known on arrival.
    """

    economics: Economics | None = None
    max_terms: int = 2000
    progress: Callable[[float], None] = lambda _: None
    new_leads: Table | None = None


@dataclass(frozen=True)
class Validated:
    """The fit of all rows, with what it takes to fit and judge a rival on the same splits."""

    scorecard: Scorecard
    fits: dict[str, Fitted]
    figures: Figures
    trainer: Trainer
    splits: Splits
    held_out: HeldOut

    @property
    def main(self) -> Fitted:
        return self.fits[MAIN]


class Training:
    """Made, it has done the study, and so has the columns and the `sample`.

    A family then calls `fit` and `finish`.
    `coefficients` and `effects` are by equation; a coefficient's key is its place there.
    """

    def __init__(
        self,
        history: History,
        spec: Specification,
        screen: Screen,
        reserved: Reserved,
        work: TrainingContext,
    ) -> None:
        self.history, self._spec, self._screen = history, spec, screen
        self._outcome, self._reserved, self._work = screen.outcome, reserved, work
        self._work.progress(0.05)
        self.choice, self.sample = study_history(
            history, spec, screen, reserved, work.new_leads, work.max_terms
        )
        require_answers()
        self.notes = check_values(history.table, spec.where) + self.choice.notes
        self.coefficients: dict[str, dict[int, Coefficient]] = {}
        self.effects: dict[str, list[MarginalEffect]] = {}
        self._quiet: dict[str, list[str]] = {}
        named_dates = (
            history.dates[history.used] if spec.date_column and history.dates is not None else None
        )
        self.sample, self._common = with_groups(self.sample, self._ids(), named_dates)
        origin = history.table.origin
        people = self.sample.groups if origin and origin.as_of_column else None
        frame = without_private_values(self.sample.frame, self.sample.counts, people)
        self.sample = replace(self.sample, frame=frame)
        self._work.progress(0.15)

    def fit(
        self,
        outline: Scorecard,
        *,
        own_terms: Sequence[Term] = (),
        expand: Callable[[Sample], Sample] = lambda sample: sample,
        fit_equations: FitEquations = main_equation,
        for_profit: Economics | None = None,
    ) -> Validated:
        """`outline` is the family's model without its equations."""
        spec, choice = self._spec, self.choice
        plan = FitPlan(
            outcome=self._outcome,
            terms=[*choice.terms, *own_terms],
            sources=choice.sources,
            max_terms=self._work.max_terms,
            tuned=spec.tuned,
            optional=self._optional_columns(),
            pool_few=spec.features is None,
            for_profit=for_profit,
        )
        trainer = Trainer(outline, plan, self._screen, choice.open_to_doubt, expand, fit_equations)
        rows, splits = expand(self.sample), self._splits(every_row=outline.treatments is not None)

        def fit_all() -> tuple[Scorecard, dict[str, Fitted], Figures]:
            scorecard, fits, segments = trainer.fit(rows)
            figures = self._describe(fits[MAIN], rows, segments)
            self._work.progress(0.4)
            return scorecard, fits, figures

        jobs: list[Callable[[], Any]] = [fit_all, *trainer.folds(splits)]
        (scorecard, fits, figures), *folds = run_fits(splits.sample, jobs)
        held_out = HeldOut.joined(folds)
        if splits.method == "out_of_fold":
            seen = rows.at_most(_SUMMARY_ROWS)
            in_sample = scored_by(scorecard, seen)
            held_out = self._outcome.allow_for_smaller_fits(held_out, in_sample)
        figures.validation = judge(held_out, self._outcome, splits.method, self._work.economics)
        self._work.progress(0.8)
        if outline.segment_by:
            figures.segment_comparison = compare_segments(
                trainer, splits, rows, _columns_read(scorecard), self.notes
            )
        return Validated(scorecard, fits, figures, trainer, splits, held_out)

    def finish(self, model: Card, validated: Validated) -> Card:
        """The model with the columns that its equations turned out to need, and its percentiles."""
        choice, figures = self.choice, validated.figures
        part = self.sample.at_most(_SUMMARY_ROWS)
        read = _columns_read(model)
        read.update(self._reserved.always_read)
        self._account_for_columns(read, part, validated)
        shares = (np.arange(RANKS) + 0.5) / RANKS
        scores = model.ranking_scores(part.frame)
        ranks = np.quantile(scores, shares, weights=part.weights, method="inverted_cdf")
        names = [name for name in choice.sources if name in read]
        spreads = in_parallel(
            lambda name: learn_spread(part.frame.columns[name], part.counts), names
        )
        assert figures.validation is not None
        if not figures.validation.ranks_by_chance:
            origin = self.history.table.origin
            dominant = summary.dominance_notes(figures.drivers, model.clock_column)
            self.notes += [n for n in dominant if not (origin and n["column"] in origin.measured)]
        study, by_column = self.history.study, dict(zip(names, spreads, strict=True))
        study.randomised = randomised_columns(part, by_column)
        if self.history.is_of_sales:
            study.shrinkage = shrinkage(figures, study.design_effect)
            study.win_rates = {name: win_rates(part, name, by_column[name]) for name in names}
        if self.history.is_of_sales and model.treatments is None:
            find_control_group(self.history, figures.features, self._spec.target)
        figures.notes, figures.study = [*self.notes], self.history.findings
        # A column that looked like the id may have turned out to be the account.
        figures.roles = [
            each
            for each in self.history.roles
            if each.role != "id" or each.column == choice.id_column
        ]
        figures.reconciliations = self.history.reconciliations
        figures.group_column, figures.date_column = study.group_column, study.date_column
        figures.close_column, figures.sales_cycle = study.close_column, study.sales_cycle
        equations = {
            name: equation.model_copy(update={"no_reasons": self._quiet.get(name, [])})
            for name, equation in model.equations.items()
        }
        model = model.model_copy(
            update={
                "id_column": choice.id_column,
                "columns": [choice.sources[name] for name in names],
                "other_columns": [
                    c.name for c in self.history.table.columns if c.name not in figures.features
                ],
                "ranks": ranks.tolist(),
                "spreads": by_column,
                "equations": equations,
                "unreliable": figures.validation.is_unreliable,
            }
        )
        if (history := self.history).panel and model.treatments is None:
            market, rate = history.market, history.population_rate
            study.pipeline = learn_pipeline(history.panel, history.table, model, market, rate)
        self._work.progress(0.95)
        return model

    def note(self, code: str, finding: str, column: str | None = None, *, remedy: str = "") -> None:
        self.notes.append(note(code, finding, column, remedy=remedy))

    def record(
        self, equation: str, fitted: Fitted, outcome: OutcomeType, leads: float
    ) -> list[Coefficient]:
        table = summary.coefficient_table(fitted, outcome, leads)
        self.coefficients[equation] = dict(zip(fitted.fit.free.tolist(), table, strict=True))
        return table

    def summarise(
        self, equation: str, fitted: Fitted, rows: Sample
    ) -> tuple[list[Coefficient], list[Driver]]:
        """Record an equation that gives reasons."""
        drivers = summary.drivers(fitted.equation, rows.at_most(_SUMMARY_ROWS))
        self._quiet[equation] = summary.columns_without_clear_effect(fitted, drivers)
        return self.record(equation, fitted, self._outcome, float(rows.counts.sum())), drivers

    def _optional_columns(self) -> frozenset[str]:
        """A plain fit keeps every column, but for the words of a title and free-mail."""
        choice, tuned = self.choice, self._spec.tuned
        return frozenset(
            name
            for name in columns_of(choice.terms)
            if (tuned or choice.sources[name].trait) and not self._is_named(choice.sources[name])
        )

    def _is_named(self, source: Source) -> bool:
        """To name a title is not to ask for each of its words."""
        return source.column in self.choice.named and source.trait in (None, FREE_MAIL)

    def _splits(self, *, every_row: bool) -> Splits:
        """A date that was only found changes how the model is tested, and not how it is fitted.

        An uplift is so hard to measure that `every_row` is judged, where time allows.
        """
        named, sample = bool(self._spec.date_column), self.sample
        if self.history.dates is not None and (named or not (sample.clustered or every_row)):
            # A model that had seen none of a list's leads would be tested on another task.
            dates = np.where(self.history.batches, np.nan, self.history.dates)[self.history.used]
            dates = np.nan_to_num(dates, nan=np.fmin.reduce(dates))
            dated = sample if named else with_groups(sample, self._ids(), dates)[0]
            fewest = _EVENTS_IF_DATE_NAMED if named else _EVENTS_IF_DATE_FOUND
            if by_date := newest_rows(dated, dates, self._outcome, fewest):
                return by_date
        if named:
            self.note(
                "dates_not_used", "The newest leads are too few to test on, so folds were used."
            )
        sparing = self._spec.tuned and not every_row
        return make_splits(sample, self._common, self._outcome, tuned=sparing)

    def _ids(self) -> Integers | None:
        if self.choice.id_column is None:
            return None
        text = self.history.table.text(self.choice.id_column)
        own = np.arange(len(text), dtype=np.uint64)
        return np.where(text.is_null(), own, text.hash().to_numpy())[self.history.used]

    def _explain(
        self, equation: str, fitted: Fitted, rows: Sample, where: str = ""
    ) -> tuple[list[Coefficient], list[Driver]]:
        self.effects[equation] = marginal_effects(fitted, rows, self._outcome.link)
        self.notes += summary.fit_notes(fitted, rows, self._outcome, where)
        return self.summarise(equation, fitted, rows)

    def _describe(self, main: Fitted, rows: Sample, segments: list[SegmentFit]) -> Figures:
        left_out = self.history.left_out
        self.notes += [Note(code=f"rows_{x.reason}", message=x.message) for x in left_out]
        if self._spec.tuned and not main.selected:
            self.note("tuning_no_gain", "Tuning predicted no better, so this is the plain fit.")
        for name, encoding in main.equation.recipe.encodings.items():
            if isinstance(encoding, CategoryEncoding) and RARE_LABEL in encoding.labels:
                message = f"Values of '{name}' with under {RARE_BELOW_ROWS} rows, or past the "
                message += f"commonest hundred, count together as {RARE_LABEL}."
                self.note("rare_levels_pooled", message, name)
        coefficients, drivers = self._explain(MAIN, main, rows)
        return Figures(
            method=main.fit.method,
            rows_used=int(self.history.used.sum()),
            rows_left_out=left_out,
            base_rate=np.average(rows.outcomes, weights=rows.weights),
            id_column=self.choice.id_column,
            drivers=drivers,
            coefficients=coefficients,
            statistics=self._outcome.statistics(rows, main.attained),
            segments=[self._describe_segment(segment, rows) for segment in segments] or None,
        )

    def _describe_segment(self, segment: SegmentFit, rows: Sample) -> SegmentFigures:
        part, fitted = rows.take(segment.rows), segment.fitted
        levels = self.sample.frame.levels(self._reserved.segment_by or "")
        size = int((levels.codes == levels.keys.index(segment.key)).sum())
        figures = SegmentFigures(value=segment.label, rows=size, own_model=fitted is not None)
        if fitted:
            name, where = segment.equation, f"In segment '{segment.label}': "
            figures.coefficients, _ = self._explain(name, fitted, part, where)
            figures.statistics = self._outcome.statistics(part, fitted.attained)
        return figures

    def _account_for_columns(self, read: set[str], part: Sample, validated: Validated) -> None:
        choice, figures = self.choice, validated.figures
        for name in columns_of(choice.terms):
            if name in read or choice.sources[name].trait:
                continue
            if np.ptp(part.frame.raw(name)) == 0:
                choice.leave_out(name, "constant", "It has the same value in every row used.")
            elif name in validated.main.redundant_columns:
                choice.leave_out(name, "redundant", "Other columns already say all that it does.")
            else:
                finding = "It does not help to predict the outcome."
                choice.leave_out(name, "no_effect", finding, remedy="To use it, name it in `keep`.")
        fields = {source.column for name, source in choice.sources.items() if name in read}
        figures.features = [name for name in choice.sources if name in fields]
        figures.left_out = [entry for entry in choice.left_out if entry.column not in fields]
        if not figures.features:
            self.note("no_features", "No column helps, so every lead gets the same score.")


def _columns_read(model: Scorecard) -> set[str]:
    return {name for equation in model.equations.values() for name in equation.recipe.encodings}
