"""Churn as "left within a window": whether the file bears that out, and the risk that follows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np
from pydantic import BaseModel
from scipy import ndimage

from app.engine.features.calendar import calendar_day, today
from app.engine.features.frame import Frame
from app.engine.money.lifetime import PER_YEAR, YEARS_FOLLOWED, Period, TimeUnit, churn_per_period
from app.engine.roles.dates import is_arrival
from app.engine.roles.names import time_unit
from app.engine.roles.tenure import could_be_tenure, is_tenure
from app.engine.scorecard.scorecard import Scorecard
from app.engine.scorecard.table_scores import read_leads
from app.engine.stats.arrays import Floats, Mask, sums_by
from app.engine.stats.poisson import fit_poisson
from app.engine.tables.table import Table
from app.engine.training.history import History
from app.engine.training.specification import Specification
from app.engine.training.study.dates import date_columns
from app.errors import question

# With no unit in its name, the longest tenure is taken to be between 1.5 and 33 years.
_UNIT_BY_LONGEST: dict[TimeUnit, float] = {"year": 18, "month": 400, "day": math.inf}
# Tenure is cut into so many bands, up to the longest but for typos.
_BANDS = 100
_FEWEST_BANDS = 8
_QUANTILE_BELOW_TYPOS = 0.999
# A band holds a renewal if its odds are so many times the median of so many around it.
_PEAK = 4
_NEIGHBOURS = 7
# The odds of having left go with this power of the time left in the file: 1 if ever, 0 if lately.
_EVER_FROM = 0.45
_BEYOND_CHANCE = 2.5
# A smooth fall of the risk explains them instead if its deviance is lower by this much. The burden
# of proof turns if the older half of the cohorts would have to be so many times the newer one.
_FITS_BETTER = 5.0
_SHRINKING = 1.25
# A date of leaving is one that this share of leavers has, and of the others lacks.
_ONLY_LEAVERS = 0.8
# Leavers go back further than a window if they do by this factor.
_LONGER = 1.5


class TenureClock(BaseModel, frozen=True):
    """A plain column of tenure, and how far the training rows show its effect."""

    column: str
    unit: TimeUnit
    longest: float


class Window(BaseModel, frozen=True):
    """What the training rows show about the time in which their leavers left.

    By the tenure in `ever_left_by`, they are all who ever left. The dates in `close_column` span
    so many `days`.
    """

    clock: TenureClock | None = None
    ever_left_by: str | None = None
    close_column: str | None = None
    days: float = 0.0

    def require(self, target: str, periods: float, period: Period) -> None:
        if self.ever_left_by:
            why = f"hardly anybody has it at the highest '{self.ever_left_by}'"
            otherwise = f"name '{self.ever_left_by}' in `keep`"
        elif self.days > _LONGER * periods * 365 / PER_YEAR[period]:
            why = f"the dates in '{self.close_column}' span {self.days:,.0f} days"
            otherwise = "send `close_column: false`"
        else:
            return
        raise question(
            "has_ever_left",
            f"'{target}' seems to say who has ever left, and not who left within that window: "
            f"{why}. Such a model has to be trained with tenure. Which column says how long each "
            "customer stayed, or when they joined?",
            field="tenure_column",
            column=target,
            suggested=self.ever_left_by or (self.clock and self.clock.column),
            remedy="Train again with it as `tenure_column`, and leave out `churn_window`. If the "
            f"outcome does cover one window, train again and {otherwise}.",
        )


def study_window(history: History, spec: Specification) -> Window:
    table, used = history.table, history.used
    left, counts = history.outcomes[used] == 1, history.counts[used]
    lengths = {
        column.name: values
        for column in table.columns
        if column.type == "number" and column.name != spec.target and could_be_tenure(column.name)
        if np.nanmin(values := table.numbers(column.name).values[used], initial=0) >= 0
        if (values > 0).any()
    }
    window = Window(clock=_clock(history, lengths))
    if (table.origin and table.origin.outcome) or left.all() or not left.any():
        return window  # A combination made its outcome for a window.
    dates = {name: days[used] for name, days in date_columns(table).items()}
    # Leavers also vanish towards the newest day of joining, if they had all their time to leave.
    lengths |= {
        name: days - np.fmin.reduce(days) for name, days in dates.items() if is_arrival(name)
    }
    ever = (
        n for n, each in lengths.items() if n not in spec.keep and _ever_left(each, left, counts)
    )
    window = window.model_copy(update={"ever_left_by": next(ever, None)})
    for name, days in dates.items() if spec.close_column is not False else ():
        dated = ~np.isnan(days)
        if min(dated[left].mean(), 1 - dated[~left].mean()) >= _ONLY_LEAVERS:
            first, last = np.nanquantile(days[left], [0.02, 0.98])
            return window.model_copy(update={"close_column": name, "days": float(last - first)})
    return window


def _clock(history: History, lengths: dict[str, Floats]) -> TenureClock | None:
    if (column := next(filter(is_tenure, lengths), None)) is None:
        return None
    longest, named = (
        float(np.nanquantile(lengths[column], _QUANTILE_BELOW_TYPOS)),
        time_unit(column),
    )
    unit = named or next(unit for unit, most in _UNIT_BY_LONGEST.items() if longest < most)
    why = f"Its name says so. It counts {unit}s{'' if named else ', to judge by its size'}."
    history.propose("tenure", column, why, certain=bool(named), field="tenure_column")
    return TenureClock(column=column, unit=unit, longest=longest)


def _ever_left(tenures: Floats, left: Mask, counts: Floats) -> bool:
    """Leavers at a tenure come from all cohorts that are at least so old, and the active from one.

    So if all leavers are there, their odds vanish in step with the time up to the longest tenure.
    """
    if len(distinct := np.unique(tenures[tenures > 0])) < _FEWEST_BANDS:
        return False
    end = np.nanquantile(tenures, _QUANTILE_BELOW_TYPOS) + np.diff(distinct).min()
    within = (tenures > 0) & (tenures < end)
    shares, counts = tenures[within] / end, counts[within]
    bands = (shares * _BANDS).astype(int)
    everybody = sums_by(bands, counts)
    if (held := everybody > 0).sum() < _FEWEST_BANDS:
        return False
    leavers, along = (sums_by(bands, counts * x)[held] for x in (left[within], shares))
    along, active = along / everybody[held], everybody[held] - leavers + 0.5
    usual = ndimage.median_filter((leavers + 1) / active, _NEIGHBOURS, mode="nearest")
    peaks = 1.0 * (leavers / active > _PEAK * usual)
    designs = [[along * 0 + 1, np.log(along), each, peaks] for each in (np.log1p(-along), along)]
    fit = fit_poisson(leavers, active, np.array(designs).swapaxes(1, 2))
    # The active are counts too, and so add their own noise.
    noise = 1 + leavers.sum() / active.sum()
    power, error = fit.coefficients[0, 2], np.sqrt(noise * fit.covariances[0, 2, 2])
    # The active of a tenure, over the share who get so far, would be their cohort's size.
    surviving = np.cumprod(1 - leavers / np.cumsum(everybody[held][::-1])[::-1])
    cohorts = active / surviving.clip(0.01)
    shrinks = cohorts[along > 0.5].sum() > _SHRINKING * cohorts[along <= 0.5].sum()
    margin = _FITS_BETTER * noise * (1 if shrinks else -1)
    smooth = fit.deviances[1] < fit.deviances[0] + margin
    return bool(power > max(_EVER_FROM, _BEYOND_CHANCE * error) and not smooth)


@dataclass(frozen=True)
class RiskByWindow:
    """From the chance of leaving within `window` periods. Tenure moves on from one to the next."""

    model: Scorecard
    period: Period
    window: float
    clock: TenureClock | None

    def read(self, customers: Table) -> Frame:
        return read_leads(self.model, customers).frame

    def by_period(self, customers: Frame) -> Iterator[Floats]:
        model, clock = self.model, self.clock
        risks = churn_per_period(model.values(customers), self.window)
        yield risks
        if clock is None or clock.column not in model.sources:
            return
        present, units = (
            customers.numbers(clock.column),
            PER_YEAR[clock.unit] / PER_YEAR[self.period],
        )
        squares = [each.name for each in model.columns if each.square_of == clock.column]
        periods = min(clock.longest / units + self.window, YEARS_FOLLOWED * PER_YEAR[self.period])
        for period in range(1, math.ceil(periods) + 1):
            if period // self.window > (period - 1) // self.window:
                later = present + period // self.window * self.window * units
                later = np.minimum(later, np.maximum(present, clock.longest))
                moved = customers.with_columns(
                    {clock.column: later} | dict.fromkeys(squares, later**2)
                )
                risks = churn_per_period(model.values(moved), self.window)
            yield risks

    def unseen_spread(self, customers: Frame) -> Floats:
        return np.zeros(customers.rows)

    def periods_seen(self, customers: Frame) -> float:
        return self.window

    def first_day(self, customers: Table) -> date:
        return calendar_day(today())
