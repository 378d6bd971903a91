"""Forecasts made on earlier days from what was known then, beside what came."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from app.engine.features.calendar import calendar_day
from app.engine.stats import measures
from app.engine.stats.arrays import Floats
from app.engine.stats.held_out import HeldOut
from app.engine.training.pipeline.amounts import PanelAmounts, Priced, learn_amounts, priced
from app.engine.training.pipeline.curve_fit import fit_curves
from app.engine.training.pipeline.curves import States, WinCurves
from app.engine.training.pipeline.findings import Check, Rewind, WonAmounts
from app.engine.training.pipeline.panel import Known, Panel

# Fewer wins give no curves worth using.
FEWEST_WINNERS = 20
# The wins of a rewind are counted by the week, or in so many longer steps.
_WEEK, _MOST_STEPS = 7, 8


class LearntPipeline(NamedTuple):
    curves: WinCurves
    amounts: dict[str, WonAmounts]
    stage_win_rates: Floats


@dataclass(frozen=True)
class Record:
    """`scores_on` gives every row's log-odds by a model that knows no later outcome."""

    panel: Panel
    amounts: Mapping[str, PanelAmounts]
    scores_on: Callable[[float], Floats]

    def learn(self, known: Known, half_life: float) -> LearntPipeline:
        panel, scores = self.panel, self.scores_on(known.day)
        curves = fit_curves(panel, known, scores, half_life=half_life)
        past = States(panel.stages, panel.stays, scores).take(known.rows)
        so_far = curves.chances(past).within(known.elapsed) if self.amounts else np.zeros(0)
        found = {
            name: learnt
            for name, each in self.amounts.items()
            if (learnt := learn_amounts(panel, known, each, so_far))
        }
        return LearntPipeline(curves, found, panel.stage_win_rates(known))

    def rewinds(self, half_life: float) -> list[Rewind]:
        panel = self.panel
        days = [day for day in panel.rewind_days if panel.winners(day) >= FEWEST_WINNERS]
        pasts = [known for known in map(panel.known_on, days) if len(known.open)]
        return [self._rewind(known, half_life) for known in pasts]

    def _rewind(self, known: Known, half_life: float) -> Rewind:
        panel, rows = self.panel, known.open
        learnt, window = self.learn(known, half_life), panel.window
        states = States(panel.stages, panel.stays, self.scores_on(known.day)).take(rows)
        chances = learnt.curves.chances(states)
        weights, waits = panel.weights[rows], panel.won_by[rows] - known.day
        soon, won = chances.within(window), (waits <= window).astype(float)
        # Stage win rates say nothing of when, so they are lent the forecast's share of the wins.
        share_due = float(weights @ soon) / max(float(weights @ chances.in_the_end), 1e-300)
        by_rates = learnt.stage_win_rates[states.stages]

        def check(worth: Priced, brought: Floats, error: float) -> Check:
            stakes = weights * worth.amounts
            expected = stakes @ soon
            luck = stakes**2 @ (soon * (1 - soon)) + (weights**2 * worth.variances) @ soon
            error = np.hypot(
                error, learnt.curves.relative_error(states, chances.in_the_end, stakes)
            )
            return Check(
                expected=expected,
                variance=luck + (error * expected) ** 2,
                actual=(weights * won) @ brought,
                by_stage_rates=stakes @ by_rates * share_due,
            )

        revenue, ones = {}, np.ones(len(rows))
        for name, past in learnt.amounts.items():
            stated, final = (each[rows] for each in self.amounts[name])
            worth = priced(stated if past.known_while_open else ones * np.nan, past)
            brought = np.where(np.isnan(final), past.typical, final)
            revenue[name] = check(worth, brought, past.factor_error)
        steps = np.linspace(0, window, int(np.clip(window // _WEEK, 1, _MOST_STEPS)) + 1).round()
        return Rewind(
            day=calendar_day(known.day),
            days=window,
            deals=weights.sum(),
            wins=check(Priced(ones, 0 * ones), ones, 0.0),
            revenue=revenue,
            expected_by_step=np.diff([weights @ chances.within(day) for day in steps]).tolist(),
            actual_by_step=np.diff([weights @ (waits <= day) for day in steps]).tolist(),
            auc=_auc(won, soon, weights),
            auc_by_stage_rates=_auc(won, by_rates, weights),
        )


def _auc(won: Floats, chances: Floats, weights: Floats) -> float | None:
    if np.ptp(won) == 0:
        return None
    held_out = HeldOut(won, chances, weights, weights, np.arange(len(won)))
    return measures.auc(measures.rank(held_out)).value
