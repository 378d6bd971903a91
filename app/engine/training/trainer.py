"""The steps from a sample to a model, which validation repeats on each fold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from app.engine.scorecard.scorecard import MAIN, Scorecard, Segment
from app.engine.stats.arrays import Integers
from app.engine.stats.held_out import HeldOut
from app.engine.training.columns import without_columns
from app.engine.training.fitting import FitPlan, Fitted, fit_equation
from app.engine.training.sample import Sample
from app.engine.training.screening import Screen
from app.engine.training.segments import SegmentFit, fit_segments
from app.engine.training.validation import Splits, run_fits, scored_by
from app.errors import Problem

FitEquations: TypeAlias = Callable[[Sample, FitPlan], dict[str, Fitted]]


def main_equation(sample: Sample, plan: FitPlan) -> dict[str, Fitted]:
    return {MAIN: fit_equation(sample, plan)}


@dataclass(frozen=True)
class Trainer:
    """`outline` is the scorecard without equations. `doubted` columns are screened in each fold.

    `expand` turns leads into the rows that are fitted and judged, where a lead is not one row.
    `fit_equations` gives the main equation, and any that have to be fitted with it.
    """

    outline: Scorecard
    plan: FitPlan
    screen: Screen
    doubted: list[str]
    expand: Callable[[Sample], Sample]
    fit_equations: FitEquations

    def fit(
        self, rows: Sample, share: float = 1.0
    ) -> tuple[Scorecard, dict[str, Fitted], list[SegmentFit]]:
        """`rows` are already expanded, and are this `share` of all."""
        if not rows.frame.rows or rows.outcomes.min() == rows.outcomes.max():
            raise Problem(
                "too_few_events",
                "The outcome varies in too few distinct leads to test a model on unseen ones.",
            )
        fits, column = self.fit_equations(rows, self.plan), self.outline.segment_by
        parts = fit_segments(rows, self.plan, column, fits[MAIN], share) if column else []
        segments = {}
        for part in parts:
            if part.fitted:
                segments[part.key] = Segment(label=part.label, equation=part.equation)
                fits[part.equation] = part.fitted
        equations = {name: fitted.equation for name, fitted in fits.items()}
        model = self.outline.model_copy(update={"equations": equations, "segments": segments})
        return model, fits, parts

    def unsegmented(self, plan: FitPlan) -> "Trainer":
        return replace(
            self, outline=self.outline.model_copy(update={"segment_by": None}), plan=plan
        )

    def held_out(self, splits: Splits) -> HeldOut:
        return HeldOut.joined(run_fits(splits.sample, self.folds(splits)))

    def folds(self, splits: Splits) -> list[Callable[[], HeldOut]]:
        """The work of each split: a fit that sees only its own rows, and its scores of the rest."""

        def judge(learnt: Integers, judged: Integers) -> HeldOut:
            seen = splits.sample.take(learnt)
            # What the screen of all rows held back stays out too, which can only lower the figures.
            leaking = self.screen.leaks(seen, self.doubted)
            terms = without_columns(self.plan.terms, list(leaking))
            trainer = replace(self, plan=replace(self.plan, terms=terms, scores_only=True))
            share = float(seen.counts.sum() / splits.sample.counts.sum())
            model, _, _ = trainer.fit(self.expand(seen), share)
            return scored_by(model, self.expand(splits.sample.take(judged)))

        return [partial(judge, *pair) for pair in splits.pairs]
