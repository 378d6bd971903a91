"""A `ModelYear` as a weekly sync's drift reading sees it."""

import numpy as np
import polars as pl

from app.engine.decisions.drift import MAIN_DRIVER
from app.engine.decisions.drift_watch import DriftWatch
from app.engine.features.calendar import calendar_day
from tests.support.model_years import START, YEAR, as_table

_SHIFT_ON, _WEEKS_TO_CATCH = 182, 8
# Each changes a column for the leads that arrive from then on. The mix moves by 0.75 deviations.
SHIFTS = {
    "a renamed value": ("source", pl.col("source").replace("web", "website")),
    "a field gone blank": ("fit", pl.lit(None)),
    "a changed mix": ("fit", (pl.col("fit").cast(float) - 0.75).round(2).cast(pl.String)),
}


def watch_drift(year, looks_every=7):
    """Whether the healthy year raises an alert, and which shifts of a main driver are caught."""
    watch, alarmed, caught = DriftWatch(), False, {}
    for day in range(0, YEAR, looks_every):
        if day <= _SHIFT_ON:
            before = watch.model_copy(deep=True)
        alarmed |= bool(_drifted(watch, year, day))
    main = {each.column for each in year.version.figures.drivers if each.share >= MAIN_DRIVER}
    since = pl.col("created") >= str(calendar_day(START + _SHIFT_ON))
    for shift, (column, values) in SHIFTS.items():
        if column in main:
            watch = before.model_copy(deep=True)
            change = pl.when(since).then(values).otherwise(column).alias(column)
            days = (_SHIFT_ON + 7 * (week + 1) for week in range(_WEEKS_TO_CATCH))
            caught[shift] = any(column in _drifted(watch, year, day, change) for day in days)
    return alarmed, caught


def _drifted(watch, year, day, *changes):
    # Leads older than the window are not read, so leaving them out only saves time.
    leads = year.frame(day, since=day - (watch.window_days or 100)).with_columns(changes)
    watch.read_export(
        year.version.model,
        year.version.figures.drivers,
        as_table(leads.drop("id", "closed")),
        among=np.ones(leads.height, bool),
        is_open=(leads["status"] == "Open").to_numpy(),
        day=calendar_day(START + day),
    )
    return watch.drifted
