"""Drift from run to run of a sync, with like compared to like.

Open leads differ from past ones by nature: the quick wins have left them, the dead pile up, and
their ages and counts are those of a story half told. So a run reads the newest arrivals, open or
not, and a column that moves with a lead's age is held against the sync's own first weeks.
"""

from collections.abc import Collection, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel
from scipy.special import expit, logit

from app.engine.decisions.drift import (
    FEWEST_ROWS,
    LARGE,
    MAIN_DRIVER,
    MODERATE,
    Drift,
    Status,
    status_of,
    too_few_rows,
)
from app.engine.families.equation_model import EquationModel
from app.engine.features.calendar import day_number
from app.engine.features.frame import Values
from app.engine.scorecard.spread import Spread, learn_spread
from app.engine.scorecard.table_scores import read_leads
from app.engine.stats.arrays import Floats, Mask
from app.engine.stats.measures import stability_index
from app.engine.tables.table import Levels, Table
from app.engine.training.figures import Driver
from app.engine.training.study.waiting import at_rate

DRIFT_SAMPLE = 10_000  # Enough for shares to within a percentage point.
# The newest arrivals are those of a month, or of up to a quarter if it takes that to find so many.
_WEEK, _MONTH, _QUARTER, _ENOUGH_LEADS = 7, 28, 91, 300
# Holidays move recent activity for up to three weeks.
_LASTING_DAYS = 21
# A column moves with age if their correlation is so many standard errors from 0.
_AGE_EFFECT = 3.0
# Open leads may lack the winners, or hold them at up to four times the odds if losers close first.
_WINNERS_ODDS = (0.01, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 4.0)
# A year has hundreds of readings of several drivers, and hardly any year may raise an alarm.
_BY_CHANCE = 1e-5
# An index is about a squared shift in standard deviations. Times the driver's share of the scores'
# variance it is the scores' own, which counts from a quarter of their standard deviation.
_MOVES_SCORES = 0.25**2
# A driver has drifted until its index is back under this share of its mark, so that none flaps.
_RECOVERED = 1 / 3


class _Index(NamedTuple):
    """One that is `in_doubt` may be the work of time alone."""

    psi: float
    p_value: float
    in_doubt: bool = False


class UsualSpread(BaseModel):
    """A column's `counts` in the `bins`, on each day with a run in the first month."""

    bins: Spread
    counts: list[list[float]] = []
    left_on: date | None = None


class DriftWatch(BaseModel):
    """What a sync remembers for as long as its `basis` stays. It holds counts, and no lead.

    `drifted` are the main drivers that have moved and not yet come back, as of the last `reading`.
    """

    basis: str = ""
    reading: list[Drift] = []
    drifted: list[str] = []
    first_day: date | None = None
    last_day: date | None = None
    window_days: int | None = None
    usual: dict[str, UsualSpread] = {}
    pooled: dict[str, list[float]] = {}

    def read_export(
        self,
        model: EquationModel,
        drivers: Sequence[Driver],
        table: Table,
        *,
        among: Mask,
        is_open: Mask,
        day: date,
    ) -> list[Drift]:
        """From a whole source. Without dates, its open leads stand in for the newest."""
        ages, window = _ages(model, table, day), None
        chosen = among & is_open
        if ages is not None and (dated := among & (ages >= 0)).any():
            # A source that is out of date still has its newest leads.
            ages = ages - max(ages[dated].min() - _WEEK, 0)
            window = self.window_days or _window(ages[dated])
            chosen = dated & (ages <= window)
        rows = np.flatnonzero(chosen)
        rows = rows[:: 1 + len(rows) // DRIFT_SAMPLE]
        if len(rows) < FEWEST_ROWS:
            return too_few_rows(model)
        columns = _columns(model, table.take(rows))
        ageing = _ageing(model, table, columns, ages[rows] if window and ages is not None else None)
        if window:
            if self.first_day is None:
                self.first_day, self.window_days = day, window
                self.usual = {n: UsualSpread(bins=_halves(model, n, columns[n])) for n in ageing}
            ageing = set(self.usual)
        elif "churn_risk" in model.outputs and not (table.origin and table.origin.as_of_column):
            # Its training had the leavers too, so those who stayed differ in every driver.
            if self.first_day is None:
                self.first_day, lasting = day, [n for n in columns if n not in ageing]
                self.usual = {n: UsualSpread(bins=model.spreads[n]) for n in lasting}
            ageing = set(columns)
        measured, only_open = table.origin.measured if table.origin else (), is_open[rows].all()
        found = {}
        for name, values in columns.items():
            counts = _counted(model.spreads[name], values)
            found[name] = _against_training(model, name, counts, only_open=bool(only_open))
            if name in ageing:
                blanks = None if name in measured else _of_blanks(model, name, counts)
                found[name] = self._allowing_for_age(model, name, values, day, found[name], blanks)
        self.last_day = day
        return self._judged(found, drivers)

    def read_arrivals(
        self, model: EquationModel, drivers: Sequence[Driver], leads: Table
    ) -> list[Drift]:
        """From the open leads that a run is the first to score, pooled with the latest before them.

        Those that have merely changed are the busy ones, and the same few come again and again.
        """
        columns, found = _columns(model, leads), {}
        for name, values in columns.items():
            counts = _counted(model.spreads[name], values)
            earlier = np.array(self.pooled.get(name, 0.0))
            room = max(_ENOUGH_LEADS - leads.rows, 0)
            counts = counts + earlier * min(room / max(earlier.sum(), 1), 1)
            self.pooled[name] = counts.tolist()
            if counts.sum() >= FEWEST_ROWS:
                found[name] = _against_training(model, name, counts, only_open=True)
        for name in _ageing(model, leads, columns, None):
            self.usual[name] = UsualSpread(bins=model.spreads[name])
        for name in found.keys() & self.usual.keys():
            blanks = _of_blanks(model, name, np.array(self.pooled[name]))
            found[name] = blanks if _is_clear(blanks) else found[name]._replace(in_doubt=True)
        return self._judged(found, drivers) if found else too_few_rows(model)

    def _allowing_for_age(
        self,
        model: EquationModel,
        name: str,
        values: Values,
        day: date,
        plain: _Index,
        blanks: _Index | None,
    ) -> _Index:
        if blanks and _is_clear(blanks):
            return blanks
        if not (self.first_day and (usual := self.usual.get(name))):
            return plain._replace(in_doubt=True)
        counts = _counted(usual.bins, values)
        is_early = len(usual.counts) < _MONTH and (day - self.first_day).days <= _MONTH
        if is_early or not usual.counts:
            if day != self.last_day:
                usual.counts.append(counts.tolist())
            return plain._replace(in_doubt=True)
        index = min(
            _index(model, each / each.sum(), each.sum(), counts) for each in np.array(usual.counts)
        )
        usual.left_on = (usual.left_on or day) if index.psi >= MODERATE else None
        is_recent = usual.left_on and (day - usual.left_on).days < _LASTING_DAYS
        return index._replace(in_doubt=bool(is_recent) and name not in self.drifted)

    def _judged(self, found: dict[str, _Index], drivers: Sequence[Driver]) -> list[Drift]:
        drifted = []
        for driver in drivers:
            index = found.get(driver.column)
            if index is None or index.in_doubt or driver.share < MAIN_DRIVER:
                continue
            mark = np.clip(_MOVES_SCORES / driver.share, MODERATE, LARGE)
            stays = driver.column in self.drifted and index.psi >= _RECOVERED * mark
            if stays or (index.psi >= mark and index.p_value < _BY_CHANCE):
                drifted.append(driver.column)
        self.drifted = drifted
        self.reading = [
            Drift(column=name, psi=index.psi, status=_status(index, len(found)))
            for name, index in found.items()
        ]
        return self.reading


def _status(index: _Index, columns: int) -> Status:
    status = status_of(index.psi, index.p_value * columns)
    return "varies with time" if index.in_doubt and status != "stable" else status


def _is_clear(index: _Index) -> bool:
    return index.psi >= LARGE and index.p_value < _BY_CHANCE


def _columns(model: EquationModel, leads: Table) -> dict[str, Values]:
    frame = read_leads(model, leads).frame
    return {name: frame.columns[name] for name in model.spreads}


def _counted(bins: Spread, values: Values) -> Floats:
    return np.bincount(bins.bins(values), minlength=bins.blank_bin + 1).astype(float)


def _ages(model: EquationModel, table: Table, day: date) -> Floats | None:
    """Customers have none here: the newest are unlike those whom the years have sifted."""
    origin = table.origin
    if not model.study.win_rates:  # Only a model of sales has these.
        return None
    if origin and origin.as_of_column:
        return table.numbers(origin.age_column).values if origin.age_column else None
    if arrival := table.find(model.study.date_column or ""):
        return day_number(day) - np.floor(table.dates(arrival.name).values)
    return None


def _window(ages: Floats) -> int:
    last = min(_ENOUGH_LEADS, len(ages)) - 1
    weeks = np.ceil(np.partition(ages, last)[last] / _WEEK)
    return int(np.clip(weeks * _WEEK, _MONTH, _QUARTER))


def _ageing(
    model: EquationModel, table: Table, columns: dict[str, Values], ages: Floats | None
) -> Collection[str]:
    """The columns that move as a lead ages. Without `ages`, any number that starts from 0 may."""
    origin = table.origin
    made = [each.name for each in model.columns if each.combined_in]
    known = {model.clock_column, *(origin.measured + origin.rewound if origin else made)}
    known.update(each.name for each in model.columns if each.days_a_unit)

    def grows(values: Values) -> bool:
        if isinstance(values, Levels) or not (filled := ~np.isnan(values)).any():
            return False
        numbers = values[filled]
        if ages is None or not np.ptp(ages[filled]):
            return bool(numbers.min() == 0)
        ranks = np.searchsorted(np.sort(numbers), numbers)
        correlation = np.corrcoef(ranks, ages[filled])[0, 1] if np.ptp(ranks) else 0.0
        return bool(abs(correlation) * np.sqrt(len(ranks)) > _AGE_EFFECT)

    return {name for name, values in columns.items() if name in known or grows(values)}


def _halves(model: EquationModel, name: str, values: Values) -> Spread:
    """Finer bins of a number would show the days of the week, and every busy one."""
    if isinstance(values, Levels) or np.isnan(values).all():
        return model.spreads[name]
    fine = learn_spread(values, np.ones(len(values)))
    if not fine.edges:
        return model.spreads[name]
    below = np.cumsum(fine.shares[:-1])
    middle = int(np.abs(below[:-1] - below[-1] / 2).argmin())
    return Spread(edges=[fine.edges[middle]], shares=[], leads=fine.leads)


def _against_training(
    model: EquationModel, name: str, counts: Floats, *, only_open: bool
) -> _Index:
    """Open leads are held against the nearest mix of past winners and losers."""
    spread, rates = model.spreads[name], model.study.win_rates.get(name)
    mixes = [spread]
    if only_open and rates:
        usual = logit(np.dot(spread.shares, rates))
        mixes = [at_rate(spread, rates, expit(usual + np.log(odds)))[0] for odds in _WINNERS_ODDS]
    return min(_index(model, np.array(each.shares), each.leads, counts) for each in mixes)


def _of_blanks(model: EquationModel, name: str, counts: Floats) -> _Index:
    spread = model.spreads[name]
    shares = np.array([1 - spread.shares[-1], spread.shares[-1]])
    return _index(model, shares, spread.leads, np.array([counts[:-1].sum(), counts[-1]]))


def _index(model: EquationModel, shares: Floats, leads: float, counts: Floats) -> _Index:
    copies = model.study.design_effect
    return _Index(*stability_index(shares, leads / copies, counts / copies))
