"""The ledger has a row for each lead: its first score, and what is known of its outcome.

The first score is the only one whose choice owes nothing to what happened next. The last one
before closing knows the activity that a coming win stirs up, and an open lead has no such score.

A chance for a window, such as next month's risk of leaving, is a new promise once the window has
passed. So there the first score after that has a row of its own.
"""

from collections.abc import Callable

import numpy as np
import polars as pl

from app.engine.decisions.record.outcomes import CASE, Reading, as_list
from app.engine.decisions.record.promises import Horizon
from app.engine.decisions.unseen import decided_past, seen_rows
from app.engine.decisions.version import TrainedVersion
from app.engine.stats.arrays import Mask
from app.engine.tables.selection import read_ids

FIRST_SCORE = {
    "lead_id": pl.String,
    "scored_on": pl.Int64,
    "version": pl.Int64,
    "value": pl.Float64,
    "grade": pl.String,
    "allows_for_age": pl.Boolean,
    "shown_closed": pl.Boolean,
}
OUTCOME = {
    "outcome": pl.Int64,
    "arrived_on": pl.Int64,
    "closed_on": pl.Int64,
    "read_on": pl.Int64,
    "dated": pl.Boolean,
    "export": pl.String,
}
EMPTY = pl.DataFrame(schema=FIRST_SCORE | OUTCOME | {"trained_on": pl.Boolean})

# Leaving out leads that have had no more than this share of their wins biases nothing much.
NEGLIGIBLE = 0.1
# Without dates, a window's outcomes must be read within this multiple of its length.
READ_IN_TIME = 1.25
# Exports whose newest dates are closer than this may be of one day, and the later upload holds.
_SAME_EXPORT_DAYS = 7


def entries(
    ledger: pl.DataFrame,
    first_scores: pl.DataFrame,
    reading: Reading,
    horizon: Horizon,
    versions: Callable[[int], TrainedVersion | None],
    today: float,
) -> pl.DataFrame:
    """The rows that this reading adds or changes. `first_scores` are those not in the ledger."""
    read = reading.leads.with_columns(
        read_on=pl.lit(reading.day, pl.Int64), dated=reading.dated, export=pl.lit(reading.export)
    )
    parts = [_changed(ledger, read, horizon, today)]
    for (number,), new in first_scores.join(read, CASE).group_by("version"):
        version = versions(number)
        seen = _trained_on(version, new["lead_id"], horizon) if version else None
        parts.append(new.with_columns(trained_on=False if seen is None else pl.Series(seen)))
    return pl.concat(part.select(EMPTY.columns) for part in parts)


def with_entries(ledger: pl.DataFrame, changed: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([ledger.join(changed, CASE, "anti"), changed])


def _changed(
    ledger: pl.DataFrame, read: pl.DataFrame, horizon: Horizon, today: float
) -> pl.DataFrame:
    def old(name: str) -> pl.Expr:
        return pl.col(f"{name}_right")

    both, waited = read.join(ledger, CASE), old("read_on") - pl.col("scored_on")
    is_older = pl.col("read_on") < old("read_on").clip(upper_bound=int(today)) - _SAME_EXPORT_DAYS
    # A file of last month's wins does not undo those of the month before. It does correct the
    # days that it tells of again.
    again = pl.col("closed_on").filter(pl.col("closed_on") == old("closed_on"))
    is_retold = old("closed_on").is_between(again.min(), again.max(), "none").fill_null(False)
    stands = pl.col("silent") & (old("closed_on").is_not_null() | (old("outcome") == 1))
    stands &= ~is_retold
    was_replayed = old("export") == "replay"
    both = both.filter(~is_older).with_columns(
        *(
            pl.when(stands).then(old(name)).otherwise(name).alias(name)
            for name in ("outcome", "closed_on", "dated")
        ),
        arrived_on=pl.coalesce(pl.when(~was_replayed).then("arrived_on"), old("arrived_on")),
        export=pl.when(was_replayed).then(old("export")).otherwise("export"),
    )
    if horizon.window:
        # What happens after its window is no part of a promise. What is entered late is.
        is_within = (pl.col("closed_on") < pl.col("scored_on") + horizon.days).fill_null(False)
        is_late_news = is_within & pl.col("closed_on").ne_missing(old("closed_on"))
        in_time = old("dated") | (waited <= READ_IN_TIME * horizon.days)
        is_later = pl.col("read_on") > old("read_on")
        both = both.filter(~((waited >= horizon.days) & in_time & is_later) | is_late_news)
    news = [pl.col(name).ne_missing(old(name)) for name in OUTCOME if name != "read_on"]
    has_aged = (waited <= horizon.longest_days) & (pl.col("read_on") != old("read_on"))
    return both.filter(pl.any_horizontal(*news, has_aged, pl.col("read_on") < old("read_on")))


def _trained_on(version: TrainedVersion, ids: pl.Series, horizon: Horizon) -> Mask | None:
    column, past = version.model.id_column, decided_past(version)
    if column is None:
        return None
    if not horizon.window:
        return seen_rows(version, past, as_list(column, ids))
    # A new window is a new case, for all but those whose story had ended.
    made = past and past.table.origin and past.table.origin.outcome
    if past is None or (made and made.repeats):
        return None
    ended = read_ids(past.table, column, refuse_rounded=False).filter(past.outcomes == 1)
    return np.asarray(ids.is_in(ended.implode()))
