"""From the ledger to promised against won, in figures and in words."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from app.engine.decisions.record.alarm import Standing, Stretch, judge
from app.engine.decisions.record.due import SUMS, variance, wins_due
from app.engine.decisions.record.figures import (
    GradeRecord,
    MonthRecord,
    Promised,
    TrackRecord,
    VersionRecord,
)
from app.engine.decisions.record.promises import Horizon, Promiser, no_is_final
from app.engine.explaining.number_formats import counted, percent
from app.engine.features.calendar import calendar_day
from app.engine.training.figures import Figures
from app.engine.training.pipeline.findings import likely_range
from app.errors import Note, note

# A range that reaches below this share of the promise would pass a model that lost a third of it.
_TELLING = 2 / 3
# Wins to come beyond this share of those due would show in a rounded percentage.
_NOTICEABLE = 0.02


def track_record(
    ledger: pl.DataFrame,
    horizon: Horizon,
    promisers: Mapping[int, Promiser],
    live: Figures,
    was: Standing = "too_early",
) -> TrackRecord:
    cells, in_play, skipped = wins_due(ledger, horizon, promisers, final_no=no_is_final(live))
    standing, stretch = judge(cells, horizon.days, was)
    month = pl.col("scored_on").cast(pl.Int32).cast(pl.Date).dt.strftime("%Y-%m")
    cells = cells.with_columns(month=month)
    record = TrackRecord(
        **_promised(cells.select(pl.col(SUMS).sum()))[0],
        verdict="",
        standing=standing,
        meaning=live.meaning or "win",
        as_of=calendar_day(ledger.select(pl.max("read_on")).item()) if ledger.height else None,
        in_play=in_play,
        grades=[GradeRecord(**row) for row in _by(cells, "grade")],
        months=[MonthRecord(**row) for row in _with_grades(cells, "month")],
        versions=[VersionRecord(**row) for row in _with_grades(cells, "version")],
        skipped=skipped,
        notes=_notes(ledger, horizon, in_play),
    )
    record.verdict = _verdict(record, stretch)
    return record


def _promised(sums: pl.DataFrame) -> list[dict[str, Any]]:
    found = []
    for row in sums.iter_rows(named=True):
        due, low, high = likely_range(row["due"], variance(row))
        figures = Promised(
            leads=round(row["leads"]),
            wins=round(row["wins"]),
            expected_wins=due,
            expected_wins_low=min(round(low), due),
            expected_wins_high=max(min(round(high), row["leads"]), due),
            expected_wins_later=row["to_come"],
        )
        found.append(row | dict(figures))
    return found


def _by(cells: pl.DataFrame, *keys: str) -> list[dict[str, Any]]:
    return _promised(cells.group_by(keys).agg(pl.col(SUMS).sum()).sort(keys))


def _with_grades(cells: pl.DataFrame, key: str) -> list[dict[str, Any]]:
    grades = _by(cells, key, "grade")
    return [row | {"grades": [g for g in grades if g[key] == row[key]]} for row in _by(cells, key)]


def _verdict(record: TrackRecord, stretch: Stretch | None) -> str:
    one, won = ("lead", "won") if record.meaning == "win" else ("customer", "lost")
    if not record.leads or (record.in_play and max(record.wins, record.expected_wins) < 1):
        if record.in_play:
            return f"It is too early to say: {counted(record.in_play, one)} need more time."
        why = max(record.skipped, key=lambda each: each.rows, default=None)
        return f"No {one} is a fair test of its score yet. {why.message if why else ''}".strip()
    top, bottom = record.grades[0], record.grades[-1]
    is_partial = record.expected_wins_later > _NOTICEABLE * record.expected_wins
    who = f"{top.grade} {one}s" if bottom is not top else f"The {one}s"
    verb = "won" if record.meaning == "win" else "left at"
    opening = (
        f"{who} {verb} {percent(top.wins / top.leads)}{' so far' * is_partial}, against "
        f"{percent(top.expected_wins / top.leads)} promised{' by now' * is_partial}"
    )
    if bottom is not top:
        opening += f", and {bottom.grade} {one}s {percent(bottom.wins / bottom.leads)}"
    whole = (
        f"Of {counted(record.leads, one)}, {record.wins:,} were {won}, against "
        f"{record.expected_wins:,.0f} promised (likely range {record.expected_wins_low:,.0f} to "
        f"{record.expected_wins_high:,.0f})."
    )
    return f"{opening}. {whole} {_conclusion(record, stretch, one, won)}"


def _conclusion(record: TrackRecord, stretch: Stretch | None, one: str, won: str) -> str:
    if stretch is None:
        return "That is too few to judge the scores by."
    if record.standing != "in_range":
        who = f"{stretch.grade} {one}s" if stretch.grade else f"{one}s"
        return (
            f"The scores are off: of the {who} scored since {calendar_day(stretch.since)}, "
            f"{stretch.wins:,.0f} were {won}, against {stretch.due:,.0f} promised, which chance "
            "does not explain."
        )
    if record.expected_wins_low <= record.wins <= record.expected_wins_high:
        if record.expected_wins_low < _TELLING * record.expected_wins:
            return "That is within the range, which is too wide to say much."
        return "The scores are holding."
    return f"That is outside the range, but the newest {one}s are not far enough off for an alert."


def _notes(ledger: pl.DataFrame, horizon: Horizon, in_play: int) -> list[Note]:
    notes, exports = [], set(ledger["export"].unique())
    if "replay" in exports:
        finding = (
            "Some outcomes came at once with the scores, so those leads are taken as past ones, "
            "which have had all their time or that since their arrival. If their fields changed as "
            "they closed, that flatters the model."
        )
        notes.append(note("replayed", finding) | {"caution": True})
    if "closed_only" in exports:
        finding = (
            f"An export had no open leads, so its leads count only after {horizon.days:,.0f} days. "
            "If many never close, the record looks too good."
        )
        notes.append(note("closed_leads_only", finding) | {"caution": True})
    later = ledger.filter(~pl.col("allows_for_age"), pl.col("export") != "replay")
    if not later["dated"].all():
        finding = "Some outcomes have no close date, and are taken to have come after the score."
        notes.append(note("no_close_dates", finding, remedy="Name it in `close_column`."))
    if horizon.cycle and later["arrived_on"].has_nulls():
        finding = "Leads with no date of arrival are taken to have been new at their first score."
        notes.append(note("no_arrival_dates", finding, remedy="Name it in `date_column`."))
    if horizon.window and ledger["lead_id"].is_duplicated().any():
        finding = (
            f"A score is for {counted(horizon.days, 'day')}, so one who is scored again after that "
            "counts again."
        )
        notes.append(note("counted_by_window", finding))
    if horizon.is_assumed and in_play:
        finding = (
            f"Nothing shows how long an outcome takes, so a lead gets {horizon.days:,.0f} days."
        )
        remedy = "Send outcomes with `maturity_days` to set another wait."
        notes.append(note("wait_assumed", finding, remedy=remedy))
    return notes
