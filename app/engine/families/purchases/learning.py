"""From a log to a fit with its backtest, for a textbook model or for the general one."""

from typing import NamedTuple

import numpy as np

from app.engine.families.purchases.backtest import (
    Replay,
    backtest,
    before_the_last,
    textbook_backtest,
)
from app.engine.families.purchases.choice import Chosen, Contest
from app.engine.families.purchases.order_log import OrderLog
from app.engine.families.purchases.textbook_fit import fit_buying
from app.engine.features.calendar import calendar_day
from app.engine.money.purchase_attributes import Attribute
from app.engine.money.purchase_figures import AttributeEffect, Backtest, Habits
from app.engine.money.purchase_general import MOVED, Structure
from app.engine.money.purchase_ranges import BacktestErrors, Rewinds, RewoundWeeks
from app.engine.money.purchases import WEEKS_A_YEAR, Buyers, Buying
from app.engine.stats.attribute_effects import NotConverged
from app.engine.stats.purchase_process import Variant
from app.engine.training.figures import Coefficient, Statistics
from app.engine.training.training import TrainingContext
from app.errors import Problem


class LearntBuying(NamedTuple):
    """`coefficients` are by equation. A textbook model has no `structure` and no `habits`."""

    buying: Buying
    coefficients: dict[str, list[Coefficient]]
    plausible: list[dict[str, float]]
    statistics: Statistics
    shows_dropout: bool
    backtest: Backtest
    record: BacktestErrors | Rewinds
    structure: Structure | None = None
    habits: Habits | None = None


def learn_textbook(
    log: OrderLog, buyers: Buyers, variant: Variant, work: TrainingContext
) -> LearntBuying:
    tested, record = textbook_backtest(log, variant)
    work.progress(0.6)
    fits = fit_buying(buyers, variant, has_amounts=log.has_amounts)
    return LearntBuying(
        fits.buying,
        fits.coefficients(),
        fits.plausible(),
        fits.statistics(),
        fits.shows_dropout(buyers),
        tested,
        record,
    )


def learn_general(
    log: OrderLog, buyers: Buyers, features: list[Attribute], work: TrainingContext
) -> LearntBuying:
    """The backtest is of the whole job, choice included, done on the log before its cut-off."""
    contest = Contest(log, features)
    earlier = before_the_last([2 * contest.weeks_apart, contest.weeks_apart], log)
    try:
        unseen = Replay(log, earlier, contest.best_for(earlier.buyers).buying)
        work.progress(0.6)
        chosen = contest.best_for(buyers)
    except NotConverged:
        raise Problem(
            "not_converged",
            "The search found no best fit for this log. A textbook model may still fit it.",
            remedy="Send `variant: mbg` for that.",
            fields=["variant"],
        ) from None
    work.progress(0.8)
    fit, structure = chosen.fit, chosen.buying.structure
    correction = structure.purchases_correction * structure.spend_correction
    rewinds = [_rewind(unseen, 1), *(_rewind(each, correction) for each in chosen.replays)]
    of_gaps = float(log.gaps.log_density(structure.clock, structure.stages).sum())
    return LearntBuying(
        chosen.buying,
        fit.coefficients(),
        contest.plausible(chosen),
        fit.statistics(log.customers, of_gaps),
        fit.shows_dropout(buyers),
        backtest(unseen),
        Rewinds(rewinds, log.weeks >= WEEKS_A_YEAR, contest.tests_a_season(chosen)),
        structure,
        _habits(chosen),
    )


def _rewind(replay: Replay, correction: float) -> RewoundWeeks:
    learnt = replay.earlier.buyers.histories.repeats.sum() / replay.repeats.sum()
    return RewoundWeeks(*replay.money(correction), learnt=float(learnt))


def _habits(chosen: Chosen) -> Habits:
    buying, structure = chosen.buying, chosen.buying.structure
    clock, drift = structure.clock, None
    if mu := buying.estimates.get("mu"):
        v = buying.estimates["v"]
        drift = 1 - (1 + v * mu * WEEKS_A_YEAR) ** (-1 / v)
    return Habits(
        candidates=chosen.candidates,
        cut_offs=[calendar_day(day) for day in chosen.cut_offs],
        seasonal_index=list(clock.season) if len(set(clock.season)) > 1 else None,
        yearly_trend=np.expm1(clock.trend) if clock.trend else None,
        regularity=structure.stages,
        yearly_drift=drift,
        attributes=[
            AttributeEffect(
                attribute=each.name,
                value=value,
                **{part: np.exp(buying.effects(part, each.terms) @ column) for part in MOVED},
            )
            for each in structure.attributes
            for value, column in each.examples().items()
        ],
        purchases_correction=structure.purchases_correction,
        spend_correction=structure.spend_correction,
    )
