"""How long wins take, and what that means for the leads that are still young."""

from dataclasses import dataclass

import numpy as np

from app.engine.features.calendar import calendar_day, day_number, export_day, newest_day
from app.engine.stats.arrays import Floats, Mask
from app.engine.stats.survival import share_closed_by_day
from app.engine.training.findings import SalesCycle, Study
from app.engine.training.history import History
from app.engine.training.specification import Specification
from app.engine.training.study.dates import find_close_date

# Fewer close dates give no curve worth using.
_FEWEST_DATED_WINS = 20
# The stored curve has a point at each of these shares of the wins.
_CYCLE_SHARES = np.append(np.linspace(0, 0.98, 50), [0.99, 0.995, 1.0])
# A lead that could have shown less of its chance than this tells next to nothing.
_LEAST_EXPOSURE = 0.1
# If the whole file lacks less than this share of its wins, it is complete.
_NEGLIGIBLE = 0.01
# So many of the young leads that have not won are marked as open or as closed, if any are.
_MARKED_OPEN = 0.3
_MARKED_CLOSED = 0.9
# Young closed leads need less evidence: leaving them out costs a few rows, and asks nothing.
_DIFFERENT = 2.0


@dataclass(frozen=True)
class Timing:
    """For the rows in use. `exposure` is the share of a lead's chance that it has had time for.

    `balance` evens out wins and losses that are final, but take different times to come.
    """

    ages: Floats
    exposure: Floats
    balance: Floats
    may_be_unripe: bool


def study_sales_cycle(history: History, spec: Specification) -> Timing | None:
    """Learns the cycle from close dates, and leaves out the leads too young to tell anything."""
    closed = find_close_date(history, spec, history.dates)
    if history.dates is None or history.study.as_of is None:
        return None
    study, arrived = history.study, np.floor(history.dates)
    as_of, exposure = day_number(history.study.as_of), np.ones(len(arrived))
    balance = np.ones(len(arrived))
    origin = history.table.origin
    settled = origin is not None and origin.has_window(spec.target)
    if closed is not None:
        if spec.as_of is None:
            as_of = newest_day(arrived, closed[history.outcomes == 1])
            study.as_of = calendar_day(as_of)
        study.sales_cycle = _learn_cycle(history, closed, as_of, outcome=1)
    if closed is not None and (cycle := study.sales_cycle):
        message = (
            f"By '{study.close_column}', half of the wins come within {cycle.median_days:,.0f} "
            f"days, and nine in ten within {cycle.nine_in_ten_days:,.0f}."
        )
        history.find("sales_cycle", message, study.close_column)
        young = as_of - arrived <= cycle.median_days
        if not settled and _tells_lost_from_open(history, closed <= as_of + 1, young):
            balance = _balance(history, closed, as_of, cycle)
        elif not settled:
            exposure = _exposure(history, as_of, cycle)
    used = history.used
    ages = np.nanmax(arrived[used & (arrived <= as_of)], initial=-np.inf) - arrived[used]
    unripe = study.sales_cycle is None and spec.maturity_days is None and not settled
    return Timing(np.where(ages >= 0, ages, np.nan), exposure[used], balance[used], unripe)


def _learn_cycle(
    history: History, closed: Floats, as_of: float, *, outcome: int
) -> SalesCycle | None:
    assert history.dates is not None
    delays, ages = np.floor(closed) - np.floor(history.dates), as_of - np.floor(history.dates)
    dated = history.used & (history.outcomes == outcome) & (delays >= 0) & (delays <= ages)
    if history.counts[dated].sum() < _FEWEST_DATED_WINS:
        return None
    shares, error = share_closed_by_day(
        delays[dated].astype(int), ages[dated].astype(int), history.counts[dated]
    )
    reached = np.searchsorted(shares, _CYCLE_SHARES).clip(max=len(shares) - 1)
    days = np.unique(reached)
    return SalesCycle(
        median_days=np.searchsorted(shares, 0.5),
        nine_in_ten_days=np.searchsorted(shares, 0.9),
        days=days.tolist(),
        shares_won=shares[days].tolist(),
        error=error,
    )


def _tells_lost_from_open(history: History, closed: Mask, young: Mask) -> bool:
    """If it does, a no is final. If not, a young lead's no means "not yet"."""
    lost = (history.used & (history.outcomes == 0))[young]
    still_open = 0 if history.open_leads is None else history.open_leads[young].sum()
    return bool(
        still_open > _MARKED_OPEN * (still_open + lost.sum())
        or closed[young][lost].sum() >= _MARKED_CLOSED * lost.sum()
    )


def _balance(history: History, closed: Floats, as_of: float, wins: SalesCycle) -> Floats:
    """Of young leads only the quick have closed, so the quicker outcome is thinned to the other."""
    assert history.dates is not None
    balance, ages = np.ones(len(closed)), as_of - np.floor(history.dates)
    if (losses := _learn_cycle(history, closed, as_of, outcome=0)) is None:
        _leave_out_unsettled_cohorts(history, as_of, wins)
        return balance
    won, lost = (np.maximum(each.share_won(ages), _LEAST_EXPOSURE**2) for each in (wins, losses))
    thinned: Floats = np.minimum(won, lost) / np.where(history.outcomes == 1, won, lost)
    if thinned[history.used].mean() > 1 - _NEGLIGIBLE:
        return balance
    message = (
        f"Half of the losses come within {losses.median_days:,.0f} days. Young leads that have "
        "closed are weighted so that the quicker outcome does not count too often."
    )
    history.find("leads_in_play", message)
    return thinned


def _leave_out_unsettled_cohorts(history: History, as_of: float, cycle: SalesCycle) -> None:
    """With no dates for the losses, young leads count only if their outcomes look like the rest."""
    assert history.dates is not None
    young = history.used & (as_of - history.dates < cycle.nine_in_ten_days)
    sides = (young, history.used & ~young)
    leads = np.array([history.counts[side].sum() for side in sides])
    wins = np.array([history.counts[side] @ history.outcomes[side] for side in sides])
    if leads.min() == 0 or min(wins[1], leads[1] - wins[1]) < _FEWEST_DATED_WINS:
        return
    rate = wins.sum() / leads.sum()
    error = np.sqrt(rate * (1 - rate) * (1 / leads).sum())
    if abs(np.diff(wins / leads)[0]) > _DIFFERENT * error:
        history.leave_out_younger(as_of, cycle.nine_in_ten_days)


def _exposure(history: History, as_of: float, cycle: SalesCycle) -> Floats:
    assert history.dates is not None
    exposure = cycle.share_won(as_of - np.floor(history.dates))
    lacking = 1 - float(np.average(exposure[history.used], weights=history.counts[history.used]))
    if lacking < _NEGLIGIBLE:
        return np.ones(len(exposure))
    message = (
        f"About {lacking:.0%} of the file's wins are still to come. A young lead that has not won "
        "yet counts as a loss only in part, and a probability is that of winning in the end."
    )
    history.find("leads_in_play", message)
    history.study.level_error = cycle.error / max(1 - np.nanmean(history.outcomes), _NEGLIGIBLE)
    too_young = np.array(cycle.days)[np.array(cycle.shares_won) >= _LEAST_EXPOSURE][0]
    history.leave_out_younger(as_of, too_young)
    return exposure


def leave_out_unripe(history: History, study: Study) -> None:
    """To judge a trained model: leads younger than its sales cycle have no outcome yet."""
    column, origin = study.date_column, history.table.origin
    if origin and origin.outcome and origin.outcome.within_days:
        return  # Those whose window is still open are blank.
    if study.sales_cycle and study.as_of and column and history.table.find(column):
        history.dates = history.table.dates(column).values
        as_of = export_day(history.table, column, study.close_column)
        history.leave_out_younger(
            max(day_number(study.as_of), as_of), study.sales_cycle.nine_in_ten_days
        )
