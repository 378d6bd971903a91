"""One lead's scores over time."""

from datetime import timedelta
from typing import Any

import polars as pl
import sqlalchemy as sa

from app.api.models.registry import load_version
from app.api.models.scoring.log_rows import logged_ids, microseconds, moment_at
from app.api.models.scoring.score_log import score_log
from app.api.models.scoring.tables import LoggedScore
from app.api.record.schemas import PastScore, ScoreHistory
from app.engine.explaining.number_formats import money, percent
from app.platform.paging import Paging, read_page
from app.platform.runtime import Runtime

_TREND_SPAN = timedelta(days=30)
# A score has moved if it has by this share of itself.
_NOTABLE = 0.1


def score_history(runtime: Runtime, *, name: str, lead_id: str, paging: Paging) -> ScoreHistory:
    live = load_version(runtime, name)
    value_name, spelt = live.scorecard.value_name, logged_ids(pl.Series([lead_id])).item()
    score_log(runtime).catch_up()
    own, time = (
        sa.select(LoggedScore).filter_by(model=live.name, lead_id=spelt),
        LoggedScore.scored_at,
    )
    with runtime.database.read() as session:
        rows, cursor = read_page(session, own, paging, order=(time,))
        newest = earlier = session.scalar(own.order_by(time.desc()).limit(1))
        if newest:
            old = time <= microseconds(moment_at(newest.scored_at) - _TREND_SPAN)
            earlier = session.scalar(own.where(old).order_by(time.desc()).limit(1))
            earlier = earlier or session.scalar(own.order_by(time).limit(1))
    items = [
        PastScore.model_validate(
            {"scored_at": moment_at(x.scored_at), "version": x.version, "grade": x.grade}
            | {value_name: x.value}
        )
        for x in rows
    ]
    if newest is None or earlier is None:
        is_off = not runtime.settings.score_log_days
        summary = (
            "The score log is switched off." if is_off else "No score of this id is on record."
        )
        return ScoreHistory(items=items, next_cursor=cursor, trend=None, summary=summary)
    return ScoreHistory(items=items, next_cursor=cursor, **_trend(earlier, newest, value_name))


def _trend(earlier: LoggedScore, newest: LoggedScore, value_name: str) -> dict[str, Any]:
    shown = percent if value_name == "probability" else money
    then, now = (f"{shown(each.value)} ({each.grade})" for each in (earlier, newest))
    since, change = moment_at(earlier.scored_at).date(), newest.value - earlier.value
    if earlier is newest:
        return {"trend": None, "summary": f"It was scored once, on {since}: {now}."}
    if abs(change) <= _NOTABLE * abs(earlier.value):
        return {"trend": "steady", "summary": f"It is at {now}, about as on {since}."}
    trend, moved = ("rising", "risen") if change > 0 else ("falling", "fallen")
    summary = f"It has {moved} from {then} on {since} to {now}."
    if earlier.version != newest.version:
        summary += " The two scores are by different versions, so the lead may not have changed."
    return {"trend": trend, "summary": summary}
