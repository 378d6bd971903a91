"""The report on a model's track record, from its totals alone."""

from app.api.record.schemas import TrackRecordAnswer
from app.api.reports.pages import Report
from app.engine.explaining.charts import ACCENT, DASHED, MUTED, Axis, Chart, Layer


def record_page(record: TrackRecordAnswer) -> Report:
    headline, stop, rest = record.verdict.partition(". ")
    by_month = _by_month(record) if len(record.months) > 1 else None
    return Report.of(
        "track_record",
        record=record,
        headline=headline + stop.strip(),
        rest=rest,
        by_month=by_month,
    )


def _by_month(record: TrackRecordAnswer) -> Chart:
    won, promised, low, high = (
        [getattr(month, figure) / month.leads for month in record.months]
        for figure in ("wins", "expected_wins", "expected_wins_low", "expected_wins_high")
    )
    months = [12 * int(each.month[:4]) + int(each.month[5:]) - 1 for each in record.months]
    return Chart(
        "Promised against what came",
        "Newer months have had less of their time.",
        Axis("Month of the first score", "month"),
        Axis("So far", "percent", (0, 1.1 * max(*high, *won) or 1)),
        [
            Layer("line", months, promised, "Promised"),
            Layer("line", months, high, "Likely range", MUTED, DASHED),
            Layer("line", months, low, "", MUTED, DASHED),
            Layer("dots", months, won, "Won" if record.meaning == "win" else "Left", ACCENT),
        ],
    )
