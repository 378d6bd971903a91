"""When each past deal was open, from snapshots or from a plain export's dates."""

import numpy as np
import polars as pl
from scipy import optimize

from app.engine.features.encodings import PRIVATE_BELOW_LEADS
from app.engine.stats.arrays import Floats, Integers, Mask, sums_by
from app.engine.tables.selection import read_ids
from app.engine.training.findings import SalesCycle
from app.engine.training.history import History
from app.engine.training.pipeline.curve_fit import fit_curves
from app.engine.training.pipeline.curves import States
from app.engine.training.pipeline.panel import Panel, StageClock, plan_rewinds, sampling_weights
from app.engine.training.pipeline.rewinds import FEWEST_WINNERS
from app.engine.training.specification import Specification
from app.engine.training.study.cohorts import DATED, LONGEST_DAYS, Cohorts

# Of a plain export, so many winners are followed, and as many others.
_FOLLOWED_DEALS = 10_000
# Each is looked at so many times in the days that nearly all wins take, and then ever more rarely.
_LOOKS, _NEARLY_ALL, _RARER = 7, 0.97, 1.6
# So small a share of the dates may be typos.
_STRAYS = 0.002
# An export has no stages to carry a forecast past its oldest deals, so this share of the wins must
# come within that share of their age.
_MOST_WINS, _WELL_FOLLOWED = 0.75, 0.8
_FEWEST_CUT_OFFS = 3
_MOST_STAGES = 20


def snapshot_panel(history: History, spec: Specification, closed: Floats) -> Panel | None:
    """A deal that has no row at a later cut-off, and was not won, is taken as lost."""
    table, origin = history.table, history.table.origin
    assert origin is not None and origin.as_of_column is not None
    days, closed = np.floor(table.dates(origin.as_of_column).values), np.floor(closed)
    cut_offs = np.unique(days[history.used])
    rows = history.used if history.open_leads is None else history.used | history.open_leads
    rows = rows & np.isin(days, cut_offs)
    deals = read_ids(table, origin.id_column).rank("dense").cast(pl.Int64).fill_null(0).to_numpy()
    clock = _clock(history, spec, rows, deals)
    stages, stays = clock.read_stages(table), clock.read_stays(table, np.nan)
    won_by = np.where(history.outcomes == 1, closed + 1, np.inf)
    sources = np.flatnonzero(rows & (stages >= 0) & (deals > 0) & ~np.isnan(stays + won_by))
    won = sources[won_by[sources] <= cut_offs[-1]]
    has_several_rows = len(np.unique(deals[sources])) < len(sources)
    if len(cut_offs) < _FEWEST_CUT_OFFS or not has_several_rows or not len(won):
        return None
    oldest = np.quantile((days - stays)[sources], _STRAYS)
    wanted, window = plan_rewinds(oldest, cut_offs[0], cut_offs[-1], (won_by - days)[won])
    rewind_days = np.unique(cut_offs[np.searchsorted(cut_offs, wanted, "right") - 1])[::-1]
    panel = Panel(
        clock=clock,
        sources=sources,
        deals=deals[sources],
        days=days[sources],
        stages=stages[sources],
        stays=stays[sources],
        won_by=won_by[sources],
        weights=history.counts[sources],
        today=cut_offs[-1],
        rewind_days=rewind_days.tolist(),
        window=window,
    )
    if panel.winners(panel.today) < FEWEST_WINNERS:
        return None
    if clock.stage_column:
        why = "It has a history of changes, and says how far a deal has come."
        history.propose("stage", clock.stage_column, why, certain=False, field="exclude")
    return panel


def exposure_by_stage(panel: Panel, cohorts: Cohorts, usual: Floats) -> tuple[Floats, float]:
    """The share of its chance that each row has had time for, and the share won in the end.

    A deal about to be signed shows in days what a new one needs months for, so one sales cycle
    for all, the `usual` share, would make early stages look worse and late ones better.
    """
    curves = fit_curves(panel, panel.known_on(panel.today))
    exposure, wins = usual.copy(), 0.0
    for part in np.array_split(np.arange(len(panel.days)), 1 + len(panel.days) // 100_000):
        chances = curves.chances(States(panel.stages[part], panel.stays[part], np.zeros(len(part))))
        so_far = chances.within(np.maximum(cohorts.until, panel.today) - panel.days[part])
        exposure[panel.sources[part]] = so_far / np.maximum(chances.in_the_end, 1e-300)
        wins += float(panel.weights[part] @ so_far)
    return exposure, float(wins / (panel.weights @ exposure[panel.sources]))


def export_panel(cohorts: Cohorts, cycle: SalesCycle, *, only_closed: bool) -> Panel | None:
    """Each deal on the day it came in, and at spaced ages for as long as it was open."""
    history, today = cohorts.history, cohorts.until + 1
    assert history.study.date_column is not None
    deals = (history.used | cohorts.carried_over) & (cohorts.ages >= 0)
    deals &= cohorts.ages < LONGEST_DAYS
    if cycle.share_won(_WELL_FOLLOWED * cohorts.ages[deals]).max() < _MOST_WINS:
        history.study.cut_short = True
        return None
    won = history.outcomes == 1
    still_open = deals & (False if history.open_leads is None else history.open_leads)
    if (ends := _ends(cohorts, cycle, deals, still_open, only_closed=only_closed)) is None:
        return None
    oldest = np.quantile(cohorts.arrived[deals], _STRAYS, method="lower")
    first = np.fmax(cohorts.complete_from, oldest)
    if only_closed:
        # Those that were open on a day are all in the file only once they have had time to close.
        slow = np.quantile((ends - cohorts.arrived)[deals & np.isfinite(ends)], _NEARLY_ALL)
        today -= np.ceil(min(slow, (today - first) / 2))
    sources = np.flatnonzero(deals & (cohorts.arrived < today))
    weights = sampling_weights(won[sources], _FOLLOWED_DEALS, seed=0) * history.counts[sources]
    sources, weights = sources[weights > 0], weights[weights > 0]
    arrived, ends, won = cohorts.arrived[sources], ends[sources], won[sources]
    if not won.any():
        return None
    waits = (ends - arrived)[won]
    # A long wait is open on more days, and so is met more often in a pipeline.
    to_come = np.repeat(waits, np.ceil(_LOOKS * waits / waits.mean()).astype(int))
    rewind_days, window = plan_rewinds(oldest, first, today, to_come * _phases(len(to_come)))
    step = max(np.quantile(waits, _NEARLY_ALL) / _LOOKS, 1)
    looks = arrived[:, None] + _ages(len(sources), step, today - arrived.min())
    looks[np.isin(looks, [today, *rewind_days])] = np.nan
    common = np.tile([today, *rewind_days], (len(sources), 1))
    days = np.column_stack([arrived + 0.5, looks, common])
    was_open = (days > arrived[:, None]) & (days < ends[:, None])
    was_open &= (days >= first) & (days <= today)
    own, days = np.nonzero(was_open)[0], days[was_open]
    panel = Panel(
        clock=StageClock(arrival_column=history.study.date_column),
        sources=sources[own],
        deals=own,
        days=days,
        stages=np.zeros(len(own), int),
        stays=np.floor(days - arrived[own]),
        won_by=np.where(won, ends, np.inf)[own],
        weights=weights[own],
        today=today,
        rewind_days=rewind_days.tolist(),
        window=window,
        only_closed=only_closed,
        no_is_final=only_closed or bool(still_open.any()),
    )
    return panel if panel.winners(today) >= FEWEST_WINNERS else None


def _clock(history: History, spec: Specification, rows: Mask, deals: Integers) -> StageClock:
    origin = history.table.origin
    assert origin is not None
    stage = origin.stage if origin.stage and origin.stage.column not in spec.exclude else None
    stays = [*filter(None, [stage and stage.days_column, origin.age_column])]
    if stage is None:
        return StageClock(cut_off_column=origin.as_of_column, stay_columns=stays)
    levels = history.table.levels(stage.column)
    keys = ["", *levels.keys]
    pairs = np.unique(deals[rows] * len(keys) + levels.codes[rows] + 1)
    sizes = np.bincount(pairs % len(keys), minlength=len(keys))
    order = np.argsort(-sizes, kind="stable")
    common = order[sizes[order] >= PRIVATE_BELOW_LEADS][:_MOST_STAGES]
    return StageClock(
        cut_off_column=origin.as_of_column,
        stay_columns=stays,
        stage_column=stage.column,
        stages=[keys[code] for code in common],
        pooled=sizes.sum() - sizes[common].sum() >= PRIVATE_BELOW_LEADS,
    )


def _ends(
    cohorts: Cohorts, cycle: SalesCycle, deals: Mask, still_open: Mask, *, only_closed: bool
) -> Floats | None:
    """The day after each deal closed, or infinity. None if nothing shows when deals are lost.

    A closed deal with no date gets one by lot, from the waits that its age allows.
    """
    history, ages = cohorts.history, np.nan_to_num(cohorts.ages).clip(0, LONGEST_DAYS).astype(int)
    won, lost = deals & (history.outcomes == 1), deals & (history.outcomes == 0) & ~still_open
    waits = np.where(won | lost, (cohorts.closed - cohorts.arrived).clip(min=0), np.inf)
    all_ages, lots = np.arange(ages[deals].max() + 1.0), _phases(len(ages))

    def draw(rows: Mask, closed_by_age: Floats) -> None:
        waits[rows] = np.searchsorted(closed_by_age, lots[rows] * closed_by_age[ages[rows]])

    draw(won & np.isnan(waits), cycle.share_won(all_ages))
    undated = lost & np.isnan(waits)
    if still_open.any():
        # The share that is lost at each age is the cumulative incidence of losses.
        sizes = np.bincount(ages[deals]) + 1e-9
        shares = sums_by(ages[deals], lost[deals] * 1.0) / sizes
        draw(undated, optimize.isotonic_regression(shares, weights=sizes).x)
    elif not only_closed:
        waits[undated] = np.inf  # With no third state, no means "not yet".
    elif undated.sum() <= (1 - DATED) * lost.sum():
        draw(undated, cycle.share_won(all_ages))
    else:
        return None
    return cohorts.arrived + waits + 1


def _ages(deals: int, step: float, oldest: float) -> Floats:
    """Whole days, a row for each deal. Each has its own phase, so that every age is seen."""
    later = np.ceil(np.log(max(oldest / step / _LOOKS, 1)) / np.log(_RARER))
    looks = np.arange(_LOOKS + later) + _phases(deals)[:, None]
    ages: Floats = np.minimum(looks, _LOOKS) * _RARER ** np.maximum(looks - _LOOKS, 0)
    return np.ceil(step * ages)


def _phases(count: int) -> Floats:
    return np.random.default_rng(1).random(count)
