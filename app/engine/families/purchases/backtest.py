"""A fit of the earlier part of a log, judged on the rest."""

import numpy as np

from app.engine.explaining.number_formats import counted, money, number, percent
from app.engine.families.purchases.order_log import OrderLog, Summary
from app.engine.families.purchases.textbook_fit import fit_buying, paying
from app.engine.features.calendar import calendar_day
from app.engine.money.purchase_figures import (
    Backtest,
    BacktestDecile,
    BacktestWeek,
    Forecast,
    LastPeriod,
    in_deciles,
)
from app.engine.money.purchase_ranges import BacktestErrors
from app.engine.money.purchases import WEEKS_A_YEAR, Buying
from app.engine.stats.arrays import Floats, Mask, sums_by
from app.engine.stats.purchase_process import DAYS_A_WEEK, Variant
from app.errors import Problem

# The shares of the log to hold out. A business that grew fast may need one of the later ones.
_HELD_OUT = (1 / 2, 1 / 3, 1 / 4)
_FEWEST_REPEAT_BUYERS = 10
# Totals within the first are good by the standards of the field; beyond the second, a budget
# should not rest on them.
_CLOSE = 0.1
FAR_OFF = 0.25
# Errors that differ by less than this share are level.
_LEVEL = 0.02
# Where everybody has gone, rounding could leave nothing to compare the actual with.
_LEAST_FORECAST = 1e-12


class Replay:
    """A fit's forecast from the day of `earlier` to the end of the log, beside what came."""

    def __init__(self, log: OrderLog, earlier: Summary, buying: Buying) -> None:
        self.log, self.earlier, self.buying = log, earlier, buying
        entries, buyers, self.cut_off = log.entries, earlier.buyers, earlier.buyers.today
        self.weeks = (log.as_of - self.cut_off) // DAYS_A_WEEK
        self.repeats = log.repeat_days.astype(np.float64)
        # A purchase of unknown size counts as an average one, as it does in the forecast.
        amounts = np.nan_to_num(entries.amounts, nan=float(np.nanmean(entries.amounts)))
        self.revenue = amounts * self.repeats - entries.returns
        self._later = np.isin(entries.customers, earlier.numbers) & (entries.days > self.cut_off)
        alive = buying.alive(buyers)
        weights = np.array([alive, alive * buying.spend_of(buyers)])
        forecast = buying.by_period(buyers, weights, np.arange(1.0, self.weeks + 1))
        self.purchases, self.value = np.maximum(forecast, _LEAST_FORECAST)

    def by_week(self, values: Floats) -> Floats:
        """`values` are of the log's entries, as `repeats` and `revenue` are. So too below."""
        week = (self.log.entries.days[self._later] - self.cut_off - 1) // DAYS_A_WEEK
        return sums_by(week, values[self._later], self.weeks)

    def by_customer(self, values: Floats, rows: Mask | None = None) -> Floats:
        rows = self._later if rows is None else rows
        sums = sums_by(self.log.entries.customers[rows], values[rows], self.log.customers)
        return sums[self.earlier.numbers]

    def money(self, correction: float = 1.0) -> tuple[list[float], list[float], list[float]]:
        """Each week's forecast, what came, and the variance of its luck."""
        actual, variances = self.by_week(self.revenue), self.by_week(self.revenue**2)
        return (correction * self.value).tolist(), actual.tolist(), variances.tolist()


def textbook_backtest(log: OrderLog, variant: Variant) -> tuple[Backtest, BacktestErrors]:
    spans = [int(min(log.weeks, 2 * WEEKS_A_YEAR) * share) for share in _HELD_OUT]
    earlier = before_the_last(spans, log)
    replay = Replay(
        log, earlier, fit_buying(earlier.buyers, variant, has_amounts=log.has_amounts).buying
    )
    later = _forecast_of_the_last(replay.weeks - replay.weeks // 2, log, variant, earlier)
    return backtest(replay), BacktestErrors(*replay.money(), later, log.weeks >= WEEKS_A_YEAR)


def backtest(replay: Replay) -> Backtest:
    log, weeks, cut_off = replay.log, replay.weeks, replay.cut_off
    repeats, revenue, by_customer, by_week = (
        replay.repeats,
        replay.revenue,
        replay.by_customer,
        replay.by_week,
    )
    prospect = replay.buying.prospect(replay.earlier.buyers, weeks)
    before = (log.entries.days <= cut_off) & (log.entries.days > cut_off - DAYS_A_WEEK * weeks)

    def forecast(sums: Floats) -> Forecast:
        return Forecast(
            predicted_purchases=sums[0],
            actual_purchases=round(sums[1]),
            predicted_revenue=sums[2] if log.has_amounts else None,
            actual_revenue=sums[3] if log.has_amounts else None,
        )

    bought, repeated = by_customer(repeats), by_customer(repeats, before)
    each = np.array([prospect.purchases, bought, prospect.value, by_customer(revenue)])
    weekly = np.array([replay.purchases, by_week(repeats), replay.value, by_week(revenue)])
    total = forecast(each.sum(axis=1))
    found = Backtest(
        **dict(total),
        verdict="",
        cut_off=calendar_day(cut_off),
        end=calendar_day(log.as_of),
        customers=len(bought),
        purchases_error=_error(total.predicted_purchases, total.actual_purchases),
        revenue_error=_error(total.predicted_revenue, total.actual_revenue),
        rmse=_rmse(prospect.purchases, bought),
        last_period=LastPeriod(
            purchases=round(repeated.sum()),
            revenue=by_customer(revenue, before).sum() if log.has_amounts else None,
            rmse=_rmse(repeated, bought),
        ),
        over_time=[
            BacktestWeek(**dict(forecast(sums)), end=calendar_day(cut_off + DAYS_A_WEEK * week))
            for week, sums in enumerate(weekly.T, 1)
        ],
        deciles=[
            BacktestDecile(
                **dict(forecast(each[:, rows].sum(axis=1))), decile=n, customers=len(rows)
            )
            for n, rows in enumerate(in_deciles(prospect.value), 1)
        ],
    )
    found.verdict = _verdict(found)
    return found


def miss(found: Backtest) -> float:
    """The larger of its errors in total, in size."""
    errors = [found.purchases_error]
    if found.actual_revenue is not None:
        errors.append(found.revenue_error)
    return max(np.inf if error is None else abs(error) for error in errors)


def learns_enough(log: OrderLog, day: int) -> Summary | None:
    """The customers as they stood on that day, if enough of them had come back."""
    if not (log.gaps.ends <= day).any():
        return None
    earlier = log.summary(day)
    return earlier if paying(earlier.buyers).sum() >= _FEWEST_REPEAT_BUYERS else None


def before_the_last(spans: list[int], log: OrderLog) -> Summary:
    """The customers before the longest of these spans of weeks that leaves enough to learn from."""
    for weeks in spans:
        if earlier := learns_enough(log, day := log.as_of - DAYS_A_WEEK * weeks):
            return earlier
    found = int(paying(log.summary(max(day, log.start)).buyers).sum())
    raise Problem(
        "too_few_repeat_buyers",
        f"By {calendar_day(day)}, {counted(found, 'customer')} had "
        f"bought on a second day. A backtest needs {_FEWEST_REPEAT_BUYERS} before the last part of "
        "the log. Send a log that covers a longer time.",
    )


def _forecast_of_the_last(weeks: int, log: OrderLog, variant: Variant, earlier: Summary) -> float:
    """The revenue of the backtest's customers, by a fit of everything before those weeks."""
    summary = log.summary(log.as_of - DAYS_A_WEEK * weeks)
    buying = fit_buying(summary.buyers, variant, has_amounts=log.has_amounts).buying
    same = summary.buyers.take(np.searchsorted(summary.numbers, earlier.numbers))
    return max(float(buying.prospect(same, weeks).value.sum()), _LEAST_FORECAST)


def _error(predicted: float | None, actual: float | None) -> float | None:
    return predicted / actual - 1 if predicted is not None and actual and actual > 0 else None


def _rmse(predicted: Floats, actual: Floats) -> float:
    return float(np.sqrt(np.mean((predicted - actual) ** 2)))


def _how_far(error: float | None) -> str:
    if error is None:
        return ""
    return f", so the forecast was {percent(abs(error))} too {'high' if error > 0 else 'low'}"


def _verdict(found: Backtest) -> str:
    if miss(found) <= _CLOSE:
        conclusion = "came close"
    elif miss(found) <= FAR_OFF:
        conclusion = "was somewhat off, so take its totals as rough"
    else:
        conclusion = "was far off, so plan with a valuation's range and not with its total"
    verdict = (
        f"In a test on the end of the log, the model's forecast {conclusion}. Knowing only the "
        f"orders up to {found.cut_off}, it expected {number(round(found.predicted_purchases))} "
        f"purchases by {found.end}. There were {number(found.actual_purchases)}"
        f"{_how_far(found.purchases_error)}. "
    )
    if found.actual_revenue is not None:
        verdict += (
            f"It expected {money(found.predicted_revenue)} in revenue. Customers spent "
            f"{money(found.actual_revenue)}{_how_far(found.revenue_error)}. "
        )
    ours, theirs = found.rmse, found.last_period.rmse
    if abs(ours - theirs) <= _LEVEL * theirs:
        comparison = "about as well as"
    else:
        comparison = "better than" if ours < theirs else "worse than"
    return verdict + (
        f"For a single customer it does {comparison} assuming that they keep buying as before: it "
        f"is typically off by {ours:.2f} purchases, against {theirs:.2f}."
    )
