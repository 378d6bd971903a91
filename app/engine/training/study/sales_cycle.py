"""How long wins take, and what that means for the leads that are young or still open."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from app.engine.features.calendar import calendar_day, day_number, export_day, newest_day
from app.engine.roles.coding import AnswerColumn
from app.engine.roles.outcomes import says_lost
from app.engine.stats.arrays import Floats, Mask, sums_by
from app.engine.stats.incidence import with_slower_wins
from app.engine.stats.survival import share_closed_by_day
from app.engine.training.findings import SalesCycle, Study
from app.engine.training.history import History
from app.engine.training.specification import Specification
from app.engine.training.study.cohorts import (
    DATED,
    LONGEST_DAYS,
    Cohorts,
    ask_win_rate,
    doubt_open_leads,
    keep_span_of_both_outcomes,
    last_recorded,
    set_aside_deals_typed_in,
)
from app.engine.training.study.dates import (
    FEWEST_DATED_WINS,
    confirm_arrival_date,
    find_close_date,
)
from app.engine.training.study.open_deals import export_panel, exposure_by_stage, snapshot_panel

# The stored curve has a point at each of these shares of the wins.
_CYCLE_SHARES = np.append(np.linspace(0, 0.98, 50), [0.99, 0.995, 1.0])
# If a tenth of the wins take this share of the file's span, slower ones have had no time to show.
_CUT_SHORT = 0.65
# If the oldest leads have had less than this share of their wins, the rest is guesswork.
_LEAST_SHOWN = 0.7
# A lead that could have shown less of its chance than this tells next to nothing.
_LEAST_EXPOSURE = 0.1
# If the whole file lacks less than this share of its wins, it is complete.
_NEGLIGIBLE = 0.01
# The young leads' pace of closing is checked in so many cohorts, at so many standard errors.
_YOUNG_COHORTS, _BEYOND_CHANCE = 4, 3.0
# With no close dates, the share that is open is followed through so many ages. It has stopped
# falling once it is this near to that of the oldest.
_AGES, _SETTLED = 20, 0.04


@dataclass(frozen=True)
class Timing:
    """For the rows in use. `exposure` is the share of a lead's chance that it has had time for.

    `balance` evens out wins and losses that are final, but take different times to come.
    `days` are those of arrival, or else of closing. They are `certain` to mean that, or a guess.
    `share_won` is the cohort table's, in the end.
    """

    days: Floats
    exposure: Floats
    balance: Floats
    share_won: float
    certain: bool
    may_be_unripe: bool


def study_sales_cycle(history: History, spec: Specification) -> Timing | None:
    """Settles which leads count, and for how much. None if the file has no dates to go by."""
    study, ones = history.study, np.ones(history.table.rows)
    closed = find_close_date(history, spec, history.dates)
    certain = confirm_arrival_date(history, spec, closed)
    if (cohorts := _cohorts(history, spec, closed)) is None:
        return None
    origin, exposure, balance, share_won = history.table.origin, ones, ones, None
    settled = origin is not None and origin.has_window(spec.target)
    # Combining has settled the span of an outcome that it made, and none of its rows is a lead's
    # first, so the tests of an export's cohorts do not apply.
    if not settled and _are_followed_snapshots(history, spec):
        history.panel = snapshot_panel(history, spec, cohorts.closed)
    if not (settled or history.panel):
        keep_span_of_both_outcomes(cohorts)
        set_aside_deals_typed_in(cohorts)
        if history.dates is None:
            doubt_open_leads(cohorts)
    if cycle := _learn_cycle(cohorts, cohorts.won, extend=not settled):
        study.sales_cycle = cycle
        message = (
            f"By '{study.close_column}', half of the wins come within {cycle.median_days:,.0f} "
            f"days, and nine in ten within {cycle.nine_in_ten_days:,.0f}."
        )
        history.find("sales_cycle", message, study.close_column)
    only_closed = False
    if cycle and not (settled or history.panel):
        only_closed = _has_only_closed_leads(cohorts, cycle, spec.target)
        if not only_closed:
            _count_open_leads(cohorts, spec, cycle.nine_in_ten_days)
        if not (origin and origin.as_of_column):
            history.panel = export_panel(cohorts, cycle, only_closed=only_closed)
        elif not (only_closed or (origin.outcome and origin.outcome.column == spec.target)):
            history.panel = snapshot_panel(history, spec, cohorts.closed)
    if cycle and only_closed:
        balance = _balance(cohorts, cycle)
    elif cycle and history.panel and not history.panel.clock.arrival_column:
        shown, share_won = exposure_by_stage(history.panel, cohorts, cycle.share_won(cohorts.ages))
        exposure = _exposure(history, cycle, shown)
        if exposure.min() < 1:
            why = "they have had too little time since their cut-off to show how they end"
            history.leave_out(exposure < _LEAST_EXPOSURE, "immature", why)
    elif cycle and not settled:
        shown = cycle.share_won(cohorts.ages)
        share_won = cohorts.share_won() / shown[history.used].max()
        if shown[history.used].max() < _LEAST_SHOWN and history.population_rate is None:
            doubt = "Even the oldest leads are still being won, so the file is too short to tell."
            ask_win_rate(history, doubt, round(min(share_won, 0.99), 4))
        exposure = _exposure(history, cycle, np.minimum(shown * _haste(cohorts, cycle), 1))
        if exposure.min() < 1:
            too_young = np.array(cycle.days)[np.array(cycle.shares_won) >= _LEAST_EXPOSURE][0]
            history.leave_out_younger(cohorts.until, too_young)
    elif not settled and cohorts.open.any() and (age := _days_to_settle(cohorts, spec)) is not None:
        _count_open_leads(cohorts, spec, age)
        history.leave_out_younger(cohorts.until, age)
    history.require_rows()
    used, by_arrival = history.used, history.dates is not None
    if share_won is None:
        share_won = np.average(history.outcomes[used], weights=(history.counts * balance)[used])
    days = (cohorts.arrived if by_arrival else cohorts.closed)[used]
    days = np.where((days <= cohorts.until) & (days > cohorts.until - LONGEST_DAYS), days, np.nan)
    told = spec.maturity_days is not None or history.population_rate is not None
    unripe = by_arrival and not (cycle or settled or told or study.stale_after_days)
    certain = certain or not by_arrival
    return Timing(days, exposure[used], balance[used], float(share_won), certain, unripe)


def _are_followed_snapshots(history: History, spec: Specification) -> bool:
    """Whether combining made this outcome, and it is one that ends a deal on a known day."""
    origin = history.table.origin
    made = origin.outcome if origin and origin.as_of_column else None
    return bool(made and made.column == spec.target and made.close_column and not made.repeats)


def _cohorts(history: History, spec: Specification, closed: Floats | None) -> Cohorts | None:
    unknown = np.full(history.table.rows, np.nan)
    arrived, closed = (unknown if x is None else np.floor(x) for x in (history.dates, closed))
    if history.dates is None and np.isnan(closed[history.used]).mean() > 1 - DATED:
        return None
    wins = closed[history.outcomes == 1]
    until = day_number(spec.as_of) if spec.as_of else newest_day(arrived, wins)
    if np.isnan(until):
        return None
    open_leads = np.zeros(len(arrived), bool)
    if history.dates is not None:
        history.study.as_of, until = calendar_day(until), last_recorded(wins, until)
        if history.open_leads is not None:
            open_leads = history.open_leads & ~np.isnan(arrived)
            closed = np.where(open_leads, np.nan, closed)  # Theirs is a plan.
    return Cohorts(history, arrived, closed, until, open_leads)


def _learn_cycle(cohorts: Cohorts, leads: Mask, *, extend: bool = True) -> SalesCycle | None:
    delays, ages, counts = cohorts.closed - cohorts.arrived, cohorts.ages, cohorts.history.counts
    dated = leads & (delays >= 0) & (delays <= ages) & (ages < LONGEST_DAYS)
    if counts[dated].sum() < FEWEST_DATED_WINS:
        return None
    seen = delays[dated].astype(int), ages[dated].astype(int), counts[dated]
    shares, error = share_closed_by_day(*seen)
    oldest = seen[1].max()
    if extend and np.searchsorted(shares, 0.9) > _CUT_SHORT * oldest > seen[1].min():
        longest, older = np.searchsorted(shares, 1.0), _with_older_deals(cohorts, leads)
        shares = with_slower_wins(shares, *seen) if older is None else older
        error = float(np.hypot(error, (1 - shares[longest]) / 2))
    days = np.unique(np.searchsorted(shares, _CYCLE_SHARES).clip(max=len(shares) - 1))
    return SalesCycle(
        median_days=np.searchsorted(shares, 0.5),
        nine_in_ten_days=np.searchsorted(shares, 0.9),
        days=days.tolist(),
        shares_won=shares[days].tolist(),
        error=error,
    )


def _with_older_deals(cohorts: Cohorts, leads: Mask) -> Floats | None:
    """The share of wins by each age, if deals from before the record began show the slow ones."""
    if not (np.any(cohorts.carried_over) and cohorts.open.any() and cohorts.won[leads].all()):
        return None
    deals = (cohorts.history.used | cohorts.open | cohorts.carried_over) & (cohorts.ages >= 0)
    won = cohorts.incidence(deals)
    shares: Floats = won / won[-1]
    return shares if np.searchsorted(shares, 0.9) <= _CUT_SHORT * len(shares) else None


def _has_only_closed_leads(cohorts: Cohorts, cycle: SalesCycle, target: str) -> bool:
    """Whether the winners still to come are missing, and not among the open leads or the noes."""
    used, shown, won = cohorts.history.used, cycle.share_won(cohorts.ages), cohorts.won
    if cohorts.open.sum() > np.sum(1 / np.maximum(shown[won], _LEAST_EXPOSURE) - 1) / 2:
        return False
    young = used & (cohorts.ages <= cycle.median_days)
    if (cohorts.closed <= cohorts.until + 1)[young & ~won].sum() >= DATED * (young & ~won).sum():
        return True
    if (cohorts.ages[used] < cycle.nine_in_ten_days).mean() > 0.5:
        return False  # Too few would be left to go by.
    # Where no means "not yet", the young have won only as much as they have had time to.
    expected = shown[young].sum() * won[~young].sum() / shown[used & ~young].sum()
    noes = AnswerColumn(cohorts.history.table, target).answers(cohorts.lost)
    return any(map(says_lost, noes)) or won[young].sum() > 1.5 * expected + 3 * expected**0.5


def _count_open_leads(cohorts: Cohorts, spec: Specification, stale_after: float) -> None:
    """An open lead has not won yet, as a lost one has not. Its age says how much that tells."""
    history, counted = cohorts.history, cohorts.open
    cohorts.open = np.zeros_like(counted)
    if not counted.any():
        return
    blank = counted & AnswerColumn(history.table, spec.target).blank()
    if blank.any():
        # An outcome that went missing is blank as often at any age. An open lead is young.
        young = cohorts.ages < stale_after
        usual = young[history.used | counted].mean()
        if young[blank].sum() < blank.sum() * usual + 3 * np.sqrt(blank.sum() * usual) + 1:
            counted = counted & ~blank
    if counted.any():
        history.count_as_not_won(counted)
        history.study.stale_after_days = stale_after
        stale = (counted & (cohorts.ages >= stale_after)).sum()
        finding = (
            f"{counted.sum():,} open leads count as not won so far. {stale:,} of them are over "
            f"{stale_after:,.0f} days old, by when nearly all wins have come."
        )
        history.find("open_leads", finding, spec.target)
        if spec.maturity_days and history.study.as_of:
            history.leave_out_younger(day_number(history.study.as_of), spec.maturity_days)


def _days_to_settle(cohorts: Cohorts, spec: Specification) -> float | None:
    """The age at which the share of open leads stops falling. None if it never does."""
    if spec.maturity_days:
        return spec.maturity_days
    ages, closed = cohorts.ages, cohorts.history.used & (cohorts.ages >= 0)
    shares = np.arange(_AGES) / _AGES
    edges = np.unique(np.quantile(ages[closed], shares, method="lower")) if closed.any() else shares
    leads = (closed | cohorts.open) & (ages >= edges[0])
    if len(edges) < _AGES / 2 or not closed.any() or not cohorts.open[leads].any():
        return None
    places = np.searchsorted(edges, ages[leads], "right") - 1
    sizes, older = np.bincount(places), places >= len(edges) / 2
    still_open = sums_by(places, cohorts.open[leads] * 1.0) / sizes
    falling = optimize.isotonic_regression(still_open, weights=sizes, increasing=False).x
    floor = cohorts.open[leads][places >= 0.75 * len(edges)].mean()
    margin = _SETTLED + 2 * np.sqrt(floor * (1 - floor) / sizes.mean())
    if cohorts.open[leads][older].mean() > floor + margin / 2 and floor > _SETTLED:
        return None
    return float(edges[np.argmax(falling <= floor + margin)])


def _balance(cohorts: Cohorts, wins: SalesCycle) -> Floats:
    """Of young leads only the quick have closed, so the quicker outcome is thinned to the other."""
    history = cohorts.history
    if (losses := _learn_cycle(cohorts, cohorts.lost)) is None:
        history.leave_out_younger(cohorts.until, wins.nine_in_ten_days)
        return np.ones(len(cohorts.ages))
    won, lost = (np.maximum(x.share_won(cohorts.ages), _LEAST_EXPOSURE**2) for x in (wins, losses))
    thinned: Floats = np.minimum(won, lost) / np.where(history.outcomes == 1, won, lost)
    if thinned[history.used].mean() > 1 - _NEGLIGIBLE:
        return np.ones(len(thinned))
    message = (
        f"Half of the losses come within {losses.median_days:,.0f} days. Young leads that have "
        "closed are weighted so that the quicker outcome does not count too often."
    )
    history.find("leads_in_play", message)
    return thinned


def _haste(cohorts: Cohorts, wins: SalesCycle) -> Floats | float:
    """How many times as often as usual for their age the leads of each young cohort have closed.

    A rush before the year's end brings wins and losses sooner, and is no better market.
    """
    history, ages = cohorts.history, cohorts.ages
    closed = history.used & (cohorts.closed <= cohorts.until)
    young = history.used & (ages < wins.nine_in_ten_days)
    old = history.used & (ages >= wins.nine_in_ten_days)
    if min(young.sum(), (closed & old & cohorts.lost).sum()) < FEWEST_DATED_WINS:
        return 1.0
    # For each age, the share of the old leads that had closed by then.
    waits = np.sort((cohorts.closed - cohorts.arrived)[closed & old])
    usual = np.searchsorted(waits, ages[young], "right").astype(float) / int(old.sum())
    cohort = (ages[young].clip(min=0) * _YOUNG_COHORTS / wins.nine_in_ten_days).astype(int)
    seen, expected = sums_by(cohort, closed[young].astype(float)), sums_by(cohort, usual)
    hasty = seen > expected + _BEYOND_CHANCE * np.sqrt(expected + 1)
    haste = np.ones(len(ages))
    haste[young] = np.where(hasty, seen / np.maximum(expected, 1), 1)[cohort]
    return haste


def _exposure(history: History, cycle: SalesCycle, exposure: Floats) -> Floats:
    """As given, or all ones if next to no win is still to come."""
    history.require_rows()
    lacking = 1 - float(np.average(exposure[history.used], weights=history.counts[history.used]))
    if lacking < _NEGLIGIBLE:
        return np.ones(len(exposure))
    message = (
        f"About {lacking:.0%} of the file's wins are still to come. A young lead that has not won "
        "yet counts as a loss only in part, and a probability is that of winning in the end."
    )
    history.find("leads_in_play", message)
    history.study.level_error = cycle.error / max(1 - np.nanmean(history.outcomes), _NEGLIGIBLE)
    return exposure


def count_stale_leads(history: History, study: Study) -> None:
    """To judge a trained model: leads left open for long count as not won, as in its training."""
    column, days = study.date_column or "", study.stale_after_days
    if days is not None and history.open_leads is not None and history.table.find(column):
        ages = export_day(history.table, column) - history.table.dates(column).values
        history.count_as_not_won(history.open_leads & np.isnan(history.outcomes) & (ages >= days))


def leave_out_unripe(history: History, study: Study) -> None:
    """To judge a trained model: leads younger than its sales cycle have no outcome yet."""
    column, origin = study.date_column, history.table.origin
    if origin and origin.outcome and origin.outcome.within_days:
        return  # Those whose window is still open are blank.
    days = study.sales_cycle.nine_in_ten_days if study.sales_cycle else study.stale_after_days
    if days is not None and study.as_of and column and history.table.find(column):
        history.dates = history.table.dates(column).values
        as_of = export_day(history.table, column, study.close_column)
        history.leave_out_younger(max(day_number(study.as_of), as_of), days)
