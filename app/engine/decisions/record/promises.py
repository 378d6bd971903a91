"""What a version's score promises: by when, and how surely."""

from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from app.engine.families.equation_model import EquationModel
from app.engine.features.combining.recipe import CombinationRecipe
from app.engine.money.lifetime import PER_YEAR, TimeUnit
from app.engine.roles.outcomes import says_lost
from app.engine.stats.arrays import Floats
from app.engine.stats.survival import chance_while_open
from app.engine.training.figures import Figures
from app.engine.training.findings import SalesCycle
from app.engine.training.pipeline.curves import States, log_odds_of

# The wait for an outcome if nothing says how long it takes: a quarter.
ASSUMED_DAYS = 90
# A wait is over once this share of the wins has come. A snapshot's cycle runs from a day in the
# middle of a deal, and a first score is given at its start.
_RIPE, _RIPE_FROM_A_SNAPSHOT = 0.95, 0.99
# No equation has the shape of the truth, so its log-odds are spread out wrongly by this share.
_MISFIT = 0.05
# Coefficients that were imported count as learnt from this many wins.
_WINS_IF_UNKNOWN = 100


def no_is_final(figures: Figures) -> bool:
    """Whether a no is a loss. If it is not, it means "not yet"."""
    has_third_state = any(x.reason in ("open", "blank_outcome") for x in figures.rows_left_out)
    are_losses = has_third_state or any(map(says_lost, filter(None, figures.negative)))
    return are_losses and figures.meaning != "churn"


@dataclass(frozen=True)
class Horizon:
    """A lead's outcome is in after so many `days`. A `cycle` says how much of it is in earlier.

    In a `window`, a chance is for just those days from the score on. Unless `open_counts`, the
    model learnt from closed leads alone, and promises nothing of one that stays open.
    """

    days: float
    cycle: SalesCycle | None = None
    window: bool = False
    open_counts: bool = True
    is_assumed: bool = False

    @property
    def longest_days(self) -> float:
        return self.cycle.days[-1] if self.cycle else self.days


def horizon_of(
    model: EquationModel, recipe: CombinationRecipe | None, maturity_days: float | None
) -> Horizon:
    study, made = model.study, recipe and recipe.outcome
    if made and made.name == model.target and made.within_days:
        return Horizon(made.within_days, window=True)
    if unit := model.clock_unit:
        return Horizon(round(365 / PER_YEAR[cast(TimeUnit, unit)]), window=True)
    if cycle := study.sales_cycle:
        if recipe and recipe.has_cut_off:
            return Horizon(float(np.interp(_RIPE_FROM_A_SNAPSHOT, cycle.shares_won, cycle.days)))
        return Horizon(float(np.interp(_RIPE, cycle.shares_won, cycle.days)), cycle)
    days = study.stale_after_days if maturity_days is None else maturity_days
    of_churn = "churn_risk" in model.outputs
    return Horizon(
        ASSUMED_DAYS if days is None else days,
        window=of_churn and bool(days),
        open_counts=of_churn or study.stale_after_days is not None,
        is_assumed=days is None,
    )


@dataclass(frozen=True)
class Promiser:
    """A version, with the errors that all of its scores share, and that no volume averages out.

    `level` is the standard error of the log-odds at their `centre`, and `slope` that of their
    spread about it. It learnt from so many `wins`.
    """

    model: EquationModel
    level: float
    slope: float
    centre: float
    wins: float

    @classmethod
    def of(cls, model: EquationModel, figures: Figures) -> Self:
        study, chances = model.study, model.link.mean(np.array(model.ranks or [0.0]))
        leads = (figures.rows_used or _WINS_IF_UNKNOWN / chances.mean()) / study.design_effect
        log_odds, weights = log_odds_of(chances), chances * (1 - chances) + 1e-12
        centre = float(np.average(log_odds, weights=weights))
        spread = np.sqrt(np.average((log_odds - centre) ** 2, weights=weights))
        sampling = 1 / np.sqrt(leads * weights.mean())
        slope = np.hypot(min(sampling / max(spread, 1e-9), 1), _MISFIT) + abs(1 - study.shrinkage)
        level = np.hypot(sampling, study.level_error)
        return cls(model, float(level), float(slope), centre, float(leads * chances.mean()))

    def chances_at_age(self, scores: Floats, ages: Floats, cycle: SalesCycle) -> Floats:
        """As `chances_today` gives them, for leads that are still open."""
        pipeline = self.model.study.pipeline
        if pipeline and pipeline.clock.arrival_column:
            states = States(np.zeros(len(ages), int), ages, log_odds_of(scores))
            return pipeline.curves.in_the_end(states, pipeline.odds_shift)
        return chance_while_open(scores, 1 - cycle.share_won(ages - 1))
