"""The score log in the database: writing it, and forgetting it."""

from datetime import UTC, datetime, timedelta

import polars as pl
import sqlalchemy as sa
from sqlalchemy.orm import Session

from app.api.datasets.erased import Erased
from app.api.models.scoring.tables import LoggedScore
from app.api.models.tables import NamedModel, Version
from app.engine.tables.ids import are_rounded, as_ids
from app.platform.bulk import ROWS_A_TURN, as_relation, delete_in_turns, insert_from, write_in_turn
from app.platform.db import utc_now
from app.platform.runtime import Runtime

# Whoever writes or erases rows with a lead's id takes this lock.
LOCK = "score log"
# As long as an e-mail address can be. Postgres cannot index texts of any length.
LONGEST_ID = 254
# A score that has moved by less, a small part of a percentage point, has not changed.
_SMALLEST_CHANGE = 5e-5
_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


def microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def moment_at(count: int) -> datetime:
    return _EPOCH + count * _MICROSECOND


def logged_ids(cells: pl.Series) -> pl.Series:
    """The one spelling of each id. Null for one that tells no lead apart, or cannot be stored."""
    ids = as_ids(cells)
    unfit = are_rounded(ids) | (ids.str.len_chars() > LONGEST_ID) | ids.str.contains(r"\x00")
    return ids.set(unfit.fill_null(True), None)


def without_erased(
    runtime: Runtime, session: Session, rows: pl.DataFrame, name: str = ""
) -> pl.DataFrame:
    """No erasure can come between this and the end of the transaction."""
    runtime.database.lock(session, LOCK)
    return rows.filter(~Erased(runtime, session).leads_of(name, rows["lead_id"]))


def write_scores(
    runtime: Runtime,
    name: str,
    version: int,
    rows: pl.DataFrame,
    *,
    changes_only: bool = False,
    window_days: float | None = None,
) -> None:
    """`rows` have the log's other columns. Writing them twice does no harm.

    A score for a window of days is a new promise once that has passed, and so counts as a change.
    """
    database, ids = runtime.database, logged_ids(rows["lead_id"])
    # In the order of the key, a transaction touches the fewest pages.
    rows = rows.with_columns(lead_id=ids).fill_nan(None).drop_nulls().sort("lead_id")
    for part in rows.filter(pl.col("value").is_finite()).iter_slices(ROWS_A_TURN):
        with write_in_turn(database) as session:
            new = as_relation(database, without_erased(runtime, session, part, name), LoggedScore)
            own = sa.literal(name).label("model"), sa.literal(version).label("version")
            is_there = sa.exists().where(Version.name == name, Version.version == version)
            wanted = sa.select(new, *own).where(is_there)
            if changes_only:
                wanted = wanted.where(_is_a_change(new, name, version, window_days))
            session.execute(insert_from(database, LoggedScore, wanted))


def _is_a_change(
    new: sa.Subquery, name: str, version: int, window_days: float | None
) -> sa.ColumnElement[bool]:
    differs = (
        (LoggedScore.version != version)
        | (LoggedScore.grade != new.c.grade)
        | (sa.func.abs(LoggedScore.value - new.c.value) >= _SMALLEST_CHANGE)
    )
    if window_days:
        window = sa.literal(timedelta(window_days) // _MICROSECOND, sa.BigInteger)
        differs |= new.c.scored_at - LoggedScore.scored_at >= window
    own = sa.select(differs).where(LoggedScore.model == name, LoggedScore.lead_id == new.c.lead_id)
    from_the_latest = own.order_by(LoggedScore.scored_at.desc()).limit(1).scalar_subquery()
    return sa.func.coalesce(from_the_latest, sa.true())


def forget_scores(runtime: Runtime, name: str, before: datetime | None = None) -> None:
    old = LoggedScore.model == name
    if before:
        old &= LoggedScore.scored_at < microseconds(before)
    delete_in_turns(runtime.database, (LoggedScore.lead_id, LoggedScore.scored_at), old)


def oldest_kept(runtime: Runtime) -> datetime:
    return utc_now() - timedelta(runtime.settings.score_log_days)


def forget_old_scores(runtime: Runtime) -> None:
    """And those of a model whose deletion was cut short."""
    with runtime.database.read() as session:
        logged = session.scalars(sa.select(LoggedScore.model).distinct()).all()
        names = set(session.scalars(sa.select(NamedModel.name)))
    for name in logged:
        is_kept = name in names and runtime.settings.score_log_days
        forget_scores(runtime, name, oldest_kept(runtime) if is_kept else None)
