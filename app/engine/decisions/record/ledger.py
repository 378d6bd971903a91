"""The ledger has a row for each lead: its first score, and what is known of its outcome.

The first score is the only one whose choice owes nothing to what happened next. The last one
before closing knows the activity that a coming win stirs up, and an open lead has no such score.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from app.engine.decisions.record.outcomes import (
    OutcomeTerms,
    Reading,
    as_list,
    ask_if_absent_are_open,
)
from app.engine.decisions.record.promises import Horizon, no_is_final
from app.engine.decisions.unseen import decided_past, seen_rows
from app.engine.decisions.version import TrainedVersion
from app.engine.stats.arrays import Mask
from app.engine.tables.selection import read_ids
from app.errors import Problem, question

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
# Outcomes that come with the scores are a replay if they have this share of the promised wins,
# and so many times those that are due.
_REPLAYED_SHARE, _TIMES_DUE = 0.2, 3


def vetted(
    reading: Reading,
    terms: OutcomeTerms,
    scored: pl.DataFrame,
    version: TrainedVersion,
    horizon: Horizon,
    today: float,
) -> Reading:
    """For an upload, whose sender can be asked."""
    leads = reading.leads.join(scored.select(*FIRST_SCORE), "lead_id")
    if _is_a_replay(leads, reading, horizon, today):
        return replace(reading, export="replay")
    if terms.missing_means_no is None:
        ask_if_absent_are_open(reading, version.model, horizon)
    is_young = reading.day - leads["scored_on"] < horizon.days
    is_unsettled = is_young & (leads["outcome"] == 0)
    are_losses = no_is_final(version.figures) and reading.export != "yeses_only"
    if horizon.is_assumed and not are_losses and is_unsettled.any():
        text = "A no in this file may only mean not yet. How many days does a lead need for a yes?"
        if version.figures.meaning == "churn":
            text = "For how many days does the model give the risk of leaving?"
        remedy = "Answer in `maturity_days`, with 0 if these outcomes are final."
        raise question("maturity_unknown", text, field="maturity_days", remedy=remedy)
    if not (horizon.cycle and leads["silent"].any()):
        return reading
    # Only the winners' ages are known, and to allow for those alone would flatter the model.
    dated = leads.filter(~pl.col("allows_for_age"), outcome=1).drop_nulls("arrived_on")
    ages = (dated["scored_on"] - dated["arrived_on"]).to_numpy()
    if len(ages) and horizon.cycle.share_won(ages - 1).mean() > NEGLIGIBLE:
        finding = (
            "These leads had been waiting for some time when they were first scored, so their "
            "ages matter. Give an export with all of them, the open and the lost ones too."
        )
        raise Problem("ages_unknown", finding, fields=["dataset_id"])
    return replace(reading, leads=reading.leads.with_columns(arrived_on=pl.lit(None, pl.Int64)))


def _is_a_replay(leads: pl.DataFrame, reading: Reading, horizon: Horizon, today: float) -> bool:
    if (leads["scored_on"] < today - 1).any():
        return False
    waits, scores = (reading.day - leads["scored_on"]).to_numpy(), leads["value"].to_numpy()
    shares = horizon.cycle.share_won(waits) if horizon.cycle else waits >= horizon.days
    due = 0.0 if horizon.is_assumed else scores @ shares
    after = (pl.col("closed_on") >= pl.col("scored_on")).fill_null(True) & ~pl.col("shown_closed")
    wins = leads.filter(after, outcome=1).height
    return bool(wins > max(_REPLAYED_SHARE * scores.sum(), _TIMES_DUE * due))


def entries(
    ledger: pl.DataFrame,
    first_scores: pl.DataFrame,
    reading: Reading,
    horizon: Horizon,
    versions: Callable[[int], TrainedVersion | None],
    today: float,
) -> pl.DataFrame:
    """The rows that this reading adds or changes. `first_scores` are of leads not in the ledger."""
    read = reading.leads.with_columns(
        read_on=pl.lit(reading.day, pl.Int64), dated=reading.dated, export=pl.lit(reading.export)
    )
    parts = [_changed(ledger, read, horizon, today)]
    for (number,), new in first_scores.join(read, "lead_id").group_by("version"):
        version = versions(number)
        seen = _trained_on(version, new["lead_id"], horizon) if version else None
        parts.append(new.with_columns(trained_on=False if seen is None else pl.Series(seen)))
    return pl.concat(part.select(EMPTY.columns) for part in parts)


def with_entries(ledger: pl.DataFrame, changed: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([ledger.join(changed, "lead_id", "anti"), changed])


def _changed(
    ledger: pl.DataFrame, read: pl.DataFrame, horizon: Horizon, today: float
) -> pl.DataFrame:
    def old(name: str) -> pl.Expr:
        return pl.col(f"{name}_right")

    both, waited = read.join(ledger, "lead_id"), old("read_on") - pl.col("scored_on")
    is_older = pl.col("read_on") < old("read_on").clip(upper_bound=int(today)) - _SAME_EXPORT_DAYS
    # A file of last month's wins does not undo those of the month before.
    stands = pl.col("silent") & (old("closed_on").is_not_null() | (old("outcome") == 1))
    both = both.filter(~is_older).with_columns(
        *(
            pl.when(stands).then(old(name)).otherwise(name).alias(name)
            for name in ("outcome", "closed_on", "dated")
        ),
        pl.coalesce("arrived_on", old("arrived_on")),
        export=pl.when(old("export") == "replay").then(old("export")).otherwise("export"),
    )
    if horizon.window:
        # What happens after its window is no part of a promise.
        in_time = old("dated") | (waited <= READ_IN_TIME * horizon.days)
        is_later = pl.col("read_on") > old("read_on")
        both = both.filter(~((waited >= horizon.days) & in_time & is_later))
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
