"""A forecast or a valuation, held against what came in the time that has passed."""

from collections.abc import Sequence
from datetime import date
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl
from pydantic import Field

from app.engine.decisions.forecasts.figures import Expected, ForecastFigures
from app.engine.decisions.record.ledger import NEGLIGIBLE
from app.engine.decisions.record.outcomes import Reading
from app.engine.decisions.result import Described
from app.engine.decisions.valuation_figures import PeriodValue, ValuationFigures
from app.engine.decisions.valuation_terms import ValuationTerms
from app.engine.explaining.number_formats import counted, money, number
from app.engine.families.family import Takings
from app.engine.features.calendar import calendar_day, day_number
from app.engine.money.lifetime import PER_YEAR, period_starts
from app.engine.roles.role import Role
from app.engine.stats.arrays import Floats
from app.engine.stats.measures import Z95, Interval
from app.engine.training.pipeline.findings import likely_range
from app.errors import Note, Problem, note, question

Measure: TypeAlias = Literal["wins", "revenue", "value", "value_a_period"]

# Sales are not spread evenly over a period: half of one may be off by this share of the whole.
_UNEVEN = 0.1
# A shop can go so long without an order.
_QUIET_DAYS = 7


class Came(Described):
    expected: float
    """What was promised for the time that has passed."""
    expected_low: float
    """The low end of its 95% range."""
    expected_high: float
    """The high end of that range."""
    actual: float
    """What came."""


class _Span(Described):
    start: date
    """The period's first day."""
    end: date
    """Its last day, or the day of the outcomes if that is earlier."""


class PeriodCame(Came, _Span):
    """One period, as far as it has passed."""


class _Measured(Described):
    measure: Measure
    """A forecast has `wins`, and `revenue` if it has amounts. A valuation has `value`, in the money
    of its own day, or `value_a_period` if the departures have no dates."""


class MeasureCame(Came, _Measured):
    in_range: bool
    """Whether what came lies within the range."""
    periods: list[PeriodCame]
    """The same for each period. Empty if the outcomes have no dates."""


class Outturn(Described):
    verdict: str
    """What was promised and what came, in words."""
    as_of: date
    """The day of the outcomes."""
    measures: list[MeasureCame] = Field(default_factory=list)
    """Empty while it is too early to say."""
    roles: list[Role] = Field(default_factory=list)
    """What the columns of the outcomes were taken for."""
    notes: list[Note] = Field(default_factory=list)
    """What the service decided or noticed."""


class _Promise(NamedTuple):
    """By period. `edges` are their first days and the day after the last.

    `whole` is the range that was stated for all of them together. It stands once they have passed.
    """

    edges: Floats
    expected: Floats
    errors: Floats
    correlation: float = 1.0
    whole: Interval | None = None

    def shares_passed(self, day: float) -> Floats:
        shares: Floats = ((day + 1 - self.edges[:-1]) / np.diff(self.edges)).clip(0, 1)
        return shares

    def against(
        self, measure: Measure, day: float, total: float, each: Floats | None
    ) -> MeasureCame:
        """`each` has what came in each period, if that is known."""
        shares = self.shares_passed(day)
        due, uneven = self.expected * shares, 4 * _UNEVEN * shares * (1 - shares) * self.expected
        errors = np.hypot(self.errors * np.sqrt(shares), uneven)
        periods = [
            PeriodCame(
                start=calendar_day(self.edges[k]),
                end=calendar_day(min(self.edges[k + 1] - 1, day)),
                **dict(_came(measure, due[k], errors[k], each[k])),
            )
            for k in np.flatnonzero(shares)
            if each is not None
        ]
        if self.whole and shares[-1] == 1:
            value, low, high = self.whole
            came = Came(expected=value, expected_low=low, expected_high=high, actual=total)
            return _measured(measure, came, periods)
        variance = (1 - self.correlation) * errors @ errors + self.correlation * errors.sum() ** 2
        return _measured(measure, _came(measure, due.sum(), np.sqrt(variance), total), periods)

    def by_period(self, days: Floats, amounts: Floats) -> Floats:
        return np.histogram(days + 0.5, self.edges, weights=amounts)[0]


def _came(measure: Measure, due: float, error: float, actual: float) -> Came:
    low, high = (
        likely_range(due, error**2)[1:] if due > 0 else (due - Z95 * error, due + Z95 * error)
    )
    if measure == "wins":
        low, high = min(round(low), due), max(round(high), due)
    return Came(expected=due, expected_low=low, expected_high=high, actual=actual)


def _measured(measure: Measure, came: Came, periods: list[PeriodCame]) -> MeasureCame:
    in_range = came.expected_low <= came.actual <= came.expected_high
    return MeasureCame(measure=measure, **dict(came), in_range=in_range, periods=periods)


def forecast_outturn(forecast: ForecastFigures, deals: pl.DataFrame, reading: Reading) -> Outturn:
    """`deals` has each `lead_id` with its `amount`."""
    won = deals.join(reading.leads.filter(outcome=1), "lead_id")
    starts = [day_number(each.start) for each in forecast.periods]
    edges = np.append(starts, day_number(forecast.periods[-1].end) + 1)
    # A close date can be set back to before the day on which the deal was still open.
    days = won["closed_on"].cast(float).to_numpy().clip(edges[0], reading.day)
    if np.isnan(days).any() and reading.day >= edges[-1]:
        text = "The forecast's periods are over, so wins need their dates. Which column has them?"
        raise question("close_dates_required", text, field="close_column")
    amounts: dict[Measure, Floats] = {"wins": np.ones(won.height)}
    if forecast.amount_column:
        amounts["revenue"] = won["amount"].fill_nan(None).fill_null(0).to_numpy()
    measures = []
    for measure, values in amounts.items() if reading.day >= edges[0] else ():
        promise = _forecast_promise(forecast, measure, edges)
        each = promise.by_period(days, values) if not np.isnan(days).any() else None
        total = values[~(days >= edges[-1])].sum()
        measures.append(promise.against(measure, reading.day, total, each))
    notes = _absent(deals, reading, "deal", "not won")
    return _outturn(measures, reading.day, reading.roles, notes)


def _forecast_promise(forecast: ForecastFigures, measure: Measure, edges: Floats) -> _Promise:
    """The periods' errors go together as far as it takes to give their sum its own range."""

    def stated(of: Expected | None) -> Interval:
        return Interval(*(getattr(of, f"expected_{measure}{end}") for end in ("", "_low", "_high")))

    expected, lows, highs = np.array([stated(each) for each in forecast.periods]).T
    whole, errors = stated(forecast.within_horizon), (highs - lows) / (2 * Z95)
    apart, together = errors @ errors, errors.sum() ** 2
    variance = ((whole.high - whole.low) / (2 * Z95)) ** 2
    correlation = (variance - apart) / max(together - apart, 1e-300)
    return _Promise(edges, expected, errors, float(np.clip(correlation, 0, 1)), whole)


def _valuation_promise(periods: Sequence[PeriodValue], terms: ValuationTerms) -> _Promise:
    """The same customers make every period's value, so the errors go together."""
    starts = period_starts(periods[0].start, terms.period, len(periods) + 1)
    errors = [((each.value_high or 0) - (each.value_low or 0)) / (2 * Z95) for each in periods]
    expected = np.array([each.value for each in periods])
    return _Promise(np.array([*map(day_number, starts)]), expected, np.array(errors))


def orders_outturn(
    valuation: ValuationFigures, terms: ValuationTerms, customers: pl.Series, log: Takings
) -> Outturn:
    periods = valuation.periods
    promise = _valuation_promise(periods, terms)
    if len(periods) == terms.horizon:
        means = (valuation.mean_clv, valuation.mean_clv_low, valuation.mean_clv_high)
        totals = ((mean or 0) * (valuation.customers or 0) for mean in means)
        promise = promise._replace(whole=Interval(*totals))
    if log.first_day > promise.edges[0] + _QUIET_DAYS:
        finding = (
            f"These orders begin on {calendar_day(log.first_day)}. Give an export with all of "
            f"those since {periods[0].start}."
        )
        raise Problem("log_starts_later", finding, fields=["dataset_id"])
    if log.last_day < promise.edges[0]:
        return _outturn([], log.last_day, [], [])
    theirs = log.ids.is_in(customers.implode()).fill_null(False).to_numpy()
    years = (log.days - promise.edges[0]).clip(0) / PER_YEAR["day"]
    values = terms.worth_of_revenue * log.amounts * (1 + terms.annual_discount_rate) ** -years
    each = promise.by_period(log.days[theirs], values[theirs])
    return _outturn(
        [promise.against("value", log.last_day, each.sum(), each)], log.last_day, [], []
    )


def subscribers_outturn(
    periods: Sequence[PeriodValue], terms: ValuationTerms, customers: pl.DataFrame, reading: Reading
) -> Outturn:
    """`customers` has each `lead_id` with its `amount` a period, which is paid at its end."""
    promise, notes = (
        _valuation_promise(periods, terms),
        _absent(customers, reading, "customer", "active"),
    )
    leavers = customers.join(reading.leads.filter(outcome=1), "lead_id")
    amounts, days = leavers["amount"].to_numpy(), leavers["closed_on"].cast(float).to_numpy()
    everybody, shares = float(customers["amount"].sum()), promise.shares_passed(reading.day)
    passed, measures = int((shares == 1).sum()), []
    if passed and not np.isnan(days).any():
        gone = promise.by_period(days.clip(promise.edges[0]), amounts).cumsum()
        each = (everybody - gone) / (1 + terms.discount) ** np.arange(1, len(gone) + 1)
        measures = [promise.against("value", promise.edges[passed] - 1, each[:passed].sum(), each)]
    elif passed:
        if reading.day >= promise.edges[-1]:
            text = "The horizon is over, so departures need their dates. Which column has them?"
            raise question("close_dates_required", text, field="close_column")
        growth = (1 + terms.discount) ** np.arange(1, len(shares) + 1)
        ends = np.arange(1, len(shares) + 1)
        due, error = (np.interp(shares.sum(), ends, x * growth) for x in promise[1:3])
        came = _came("value_a_period", float(due), float(error), everybody - amounts.sum())
        measures = [_measured("value_a_period", came, [])]
    return _outturn(measures, reading.day, reading.roles, notes)


def _absent(listed: pl.DataFrame, reading: Reading, one: str, taken_as: str) -> list[Note]:
    if not (count := listed.join(reading.leads, "lead_id", "anti").height):
        return []
    lacks = f"The file lacks {count:,} of the {counted(listed.height, one)}"
    # An export of closed deals lacks the open ones, and one with no yes at all may lack just those.
    is_doubtful = count > NEGLIGIBLE * listed.height or 1 not in reading.leads["outcome"]
    if is_doubtful and reading.export != "closed_only":
        text = f"{lacks}. Are they all {taken_as}?"
        remedy = "If so, send `missing_means_no` as true. If not, give an export with all of them."
        raise question(
            "leads_absent", text, field="missing_means_no", choices=[True], remedy=remedy
        )
    finding = f"{lacks}, taken as {taken_as}."
    return [note("outcomes_unknown", finding) | {"caution": True}]


def _outturn(
    measures: list[MeasureCame], day: float, roles: list[Role], notes: list[Note]
) -> Outturn:
    verdict = " ".join(map(_in_words, measures))
    verdict = verdict or f"It is too early to say: the outcomes end on {calendar_day(day)}."
    return Outturn(
        verdict=verdict, as_of=calendar_day(day), measures=measures, roles=roles, notes=notes
    )


def _in_words(came: MeasureCame) -> str:
    shown = number if came.measure == "wins" else money
    actual, expected, low, high = (
        shown(round(x)) for x in (came.actual, came.expected, came.expected_low, came.expected_high)
    )
    openings: dict[Measure, str] = {
        "wins": f"{counted(came.actual, 'win')} came",
        "revenue": f"They brought {actual}",
        "value": f"These customers brought {actual}",
        "value_a_period": f"Those who are still there bring {actual} a period",
    }
    where = "within" if came.in_range else "below" if came.actual < came.expected else "above"
    return (
        f"{openings[came.measure]}, against {expected} promised by now, which is {where} the "
        f"likely range of {low} to {high}."
    )
