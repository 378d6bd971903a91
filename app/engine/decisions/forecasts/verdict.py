"""A forecast in words: what it expects, what puts it in doubt, and why a model cannot give one."""

from app.engine.decisions.forecasts.figures import ForecastFigures
from app.engine.decisions.forecasts.totals import DealTotals
from app.engine.explaining.number_formats import counted, money, percent
from app.engine.families.equation_model import EquationModel
from app.engine.families.family import Model
from app.engine.features.calendar import day_number
from app.engine.money.lifetime import Period
from app.engine.tables.table import Table
from app.engine.training.pipeline.rewinds import FEWEST_WINNERS
from app.errors import Note, Problem, note

# It is worth a caution if this share of the wins would take longer than past deals could show.
_MUCH_UNSEEN = 0.15
# A model is old after so many days.
_OLD_DAYS = 180


def require_timing(model: Model, name: str, table: Table) -> None:
    """Refuses a model that cannot say when deals are won, and a table that lacks its clock."""
    model.require("win_chance", name, ". A forecast needs a model of which deals are won.")
    assert isinstance(model, EquationModel)
    study = model.study
    if study.pipeline is None:
        lack, remedy = _what_is_missing(model)
        raise Problem(
            "timing_unknown", f"'{name}' cannot say when deals are won. {lack}", remedy=remedy
        )
    clock = study.pipeline.clock
    for column in clock.columns:
        if clock.cut_off_column and not table.find(column):
            raise Problem(
                "unknown_column",
                f"{table.lacks(column, 'the forecast')} The model learnt from a combined data "
                "set, so combine today's exports in the same way first.",
                remedy='POST /v1/datasets/combine with that data set in "like".',
                column=column,
            )
        table.column(column, "the forecast")


def _what_is_missing(model: EquationModel) -> tuple[str, str]:
    study = model.study
    if not study.date_column:
        lack = "Its data has no day on which each deal came in. Train it on an export that has."
        return lack, "If a column has that day, name it in `date_column`."
    if not study.close_column:
        lack = "Its data has no day on which each deal closed. Train it on an export that has."
        return lack, "If a column has that day, name it in `close_column`."
    if study.cut_short:
        lack = (
            "Its export is hardly longer than a sale, so the slow wins have not shown yet. Export "
            "a longer time, or combine the deals with the history of their stages."
        )
        return lack, "That is `history` in POST /v1/datasets/combine."
    if not study.sales_cycle:
        return f"That takes {FEWEST_WINNERS} wins with dates. Export a longer time.", ""
    return (
        "Train it again, on an export that has open deals or the days of its losses. Combined "
        "exports need regular cut-offs, and an outcome that comes once and has no limit of days.",
        "That is `every_days`, and an `outcome` without `within_days`.",
    )


def verdict(figures: ForecastFigures, period: Period) -> str:
    soon, backtest, undated = figures.within_horizon, figures.backtest, figures.undated
    assert soon and backtest and undated
    words = (
        f"Of {counted(figures.deals or 0, 'open deal')}, about {figures.expected_wins:,.0f} should "
        f"be won in the end ({figures.expected_wins_low:,.0f} to {figures.expected_wins_high:,.0f})"
    )
    if figures.expected_revenue is not None:
        low, high = figures.expected_revenue_low, figures.expected_revenue_high
        words += f", for {money(figures.expected_revenue)} ({money(low)} to {money(high)})"
    words += f", and {soon.expected_wins:,.0f} within {counted(len(figures.periods), period)}."
    if undated.deals:
        words += f" That leaves out {counted(undated.deals, 'deal')} with no date."
    if backtest.held is None:
        return f"{words} No rewind could test this, so the ranges are wide."
    if backtest.held:
        return f"{words} On earlier days, such a forecast held."
    return f"{words} On an earlier day, such a forecast missed, so the ranges are wider."


def cautions(figures: ForecastFigures, totals: DealTotals) -> list[Note]:
    pipeline, backtest, found = totals.pipeline, figures.backtest, {}
    assert backtest and figures.as_of
    if not backtest.held:
        found["no_rewind" if backtest.held is None else "rewind_missed"] = backtest.verdict
    if pipeline.only_closed:
        found["no_open_deals_seen"] = (
            "The model learnt from closed deals only, so it cannot know how many are left open for "
            "good, and the forecast may be too high. Train it on an export with the open ones too."
        )
    if totals.share_unseen > _MUCH_UNSEEN:
        found["short_history"] = (
            f"The past deals cover {counted(round(pipeline.days), 'day')}, which is short beside "
            f"these deals' waits. {percent(totals.share_unseen)} of the wins would come after a "
            "wait that few past deals had time for, and the ranges allow for that."
        )
    if (age := day_number(figures.as_of) - day_number(pipeline.today)) > _OLD_DAYS:
        found["old_model"] = (
            f"The model knows nothing of the last {counted(age, 'day')}. Train it again."
        )
    for each in figures.skipped:
        if each.reason == "unknown_stage":
            found["unknown_stage"] = (
                f"The figures leave out {counted(each.rows, 'deal')} in stages that no past deal "
                "was open in. If stages were renamed, train the model again."
            )
    notes = [Note(code=code, message=message, caution=True) for code, message in found.items()]
    if pipeline.half_life:
        finding = (
            "The rewinds did better by the newer deals, so a day counts half as much for every "
            f"{pipeline.half_life:,.0f} days that it lies back."
        )
        notes.append(note("newer_deals_count_more", finding))
    return notes
