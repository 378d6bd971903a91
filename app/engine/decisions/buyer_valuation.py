"""From a model of purchases and an order log to each customer's lifetime value."""

from datetime import timedelta

import numpy as np
import polars as pl

from app.engine.decisions import value_groups
from app.engine.decisions.groups import Grouping, group_rows
from app.engine.decisions.result import OnProgress, Result, Skipped
from app.engine.decisions.valuation_figures import (
    GroupValue,
    NewCustomer,
    PeriodValue,
    ValuationFigures,
    against_cost,
)
from app.engine.decisions.valuation_terms import ValuationTerms
from app.engine.explaining.number_formats import counted, money
from app.engine.families.family import Customers, Purchases
from app.engine.money.lifetime import PER_YEAR, listed_periods, period_starts
from app.engine.money.purchase_figures import probably_gone, value_deciles
from app.engine.money.purchase_newcomers import Newcomer, Newcomers
from app.engine.money.purchase_ranges import Forecaster, Stakes, value_within
from app.engine.money.purchases import Buyers, period_ends, weeks_in
from app.engine.stats.arrays import Floats, Integers, Mask
from app.engine.tables.table import Table
from app.engine.training.figures import RowsLeftOut
from app.errors import Note, Problem, note, question

# No customer buys for longer.
_LONGEST_YEARS = 100


def horizon_in_weeks(terms: ValuationTerms) -> float:
    longest = _LONGEST_YEARS * PER_YEAR[terms.period]
    if terms.horizon is None or terms.horizon > longest:
        raise Problem(
            "horizon_required",
            f"Give a horizon of at most {longest:,} {terms.period}s, which is "
            f"{_LONGEST_YEARS} years. Without an end, a customer's purchases can be infinite.",
            remedy="That goes in `horizon`.",
            fields=["horizon"],
        )
    return weeks_in(terms.horizon, terms.period)


def require_terms_for_a_log(terms: ValuationTerms, model: Purchases, name: str) -> None:
    for option in ("value_column", "cost_column", "churn_window", "reactivation_probability"):
        if getattr(terms, option):
            raise Problem(
                "wrong_model_kind",
                f"'{name}' takes each customer's spend and risk from the order log. To allow for "
                "costs, give the share of revenue that is left as the margin.",
                remedy=f"Leave out `{option}`, and send `margin`.",
                fields=[option, "margin"],
            )
    if model.amount_column and terms.order_value is not None:
        raise Problem(
            "wrong_model_kind",
            f"'{name}' has the amounts in '{model.amount_column}', so it needs no order value.",
            remedy="Leave out `order_value`.",
            fields=["order_value"],
        )
    if terms.acquisition_cost is not None and not model.amount_column and terms.order_value is None:
        raise question(
            "order_value_unknown",
            f"'{name}' counts purchases, which cannot be held against a cost. What does one bring?",
            field="order_value",
        )
    horizon_in_weeks(terms)


def value_buyers(
    terms: ValuationTerms, model: Purchases, table: Table, progress: OnProgress
) -> Result:
    customers, weeks = model.customers(table, terms.where, terms.as_of), horizon_in_weeks(terms)
    progress(0.3)
    buyers, forecaster, unit = customers.buyers, model.forecaster, terms.worth_of_revenue
    best, rate = forecaster.best, terms.annual_discount_rate
    grouping = None
    if terms.group_by:
        column = table.column(terms.group_by, "`group_by`").name
        grouping = group_rows(customers.orders.table.take(customers.first_rows), column)
    prospect = best.prospect(buyers, weeks, rate)
    progress(0.5)
    stakes, everybody = forecaster.stakes(buyers, prospect, weeks), np.arange(len(prospect.alive))
    (total,) = forecaster.totals(buyers, stakes, [everybody], weeks, value_within(weeks, rate))
    new = Newcomers(forecaster, buyers, [everybody], weeks, rate)
    progress(0.7)
    clv, alive = unit * prospect.value, prospect.alive
    rates = weeks_in(1, terms.period) * best.weekly_rate(buyers)
    margins = unit * rates * prospect.spend
    # Half of the customers are below the median even where nobody leaves.
    nobody_leaves = any(each["code"] == "no_dropout" for each in customers.notes)
    retention = np.ones(len(alive)) if nobody_leaves else alive
    quadrant = value_groups.quadrant_numbers(margins, retention)
    is_gone, gone = probably_gone(prospect, customers.past_spend, unit)

    periods = _periods(terms, forecaster, customers, stakes)
    skipped = [Skipped.model_validate(each) for each in RowsLeftOut.of(customers.orders)]
    if customers.orders.filtered_out:
        skipped[0].reason = "filtered"  # As every other decision calls it.
    figures = ValuationFigures(
        rows=table.rows,
        skipped=skipped,
        roles=customers.roles,
        notes=[*customers.notes, *_extrapolation(terms, forecaster, periods)],
        **value_groups.summary(clv, margins, retention, quadrant),
        mean_clv_low=unit * total.low / len(clv),
        mean_clv_high=unit * total.high / len(clv),
        periods=periods,
        new_customer=_new_customer(new.values()[0], unit),
        as_of=customers.as_of,
        expected_purchases=prospect.purchases.sum(),
        expected_alive=alive.sum(),
        value_deciles=value_deciles(prospect, unit),
        probably_gone=gone,
        backtest=model.backtest,
    )
    if grouping:
        figures.groups = _groups(terms, forecaster, buyers, stakes, grouping)
    if (cost := terms.acquisition_cost) is not None:
        assert figures.new_customer and terms.horizon
        so_far = unit * new.so_far(period_ends(terms.horizon, terms.period))
        payback = int(np.argmax(so_far >= cost)) if so_far[-1] >= cost else None
        share_above = float(np.mean(unit * new.each > cost))
        figures.acquisition = against_cost(cost, figures.new_customer, share_above, payback)
    progress(0.8)
    results: dict[str, pl.Series | Floats | Integers | Mask] = {
        "clv": clv,
        "expected_purchases": prospect.purchases,
        "alive": alive,
        "expected_spend": (terms.order_value or 1) * prospect.spend,
        "value_if_alive": unit * prospect.value_if_alive,
        "rank": pl.Series(clv).rank("min", descending=True),
        "quadrant": pl.Series(value_groups.QUADRANT_NAMES).gather(quadrant),
        "probably_gone": is_gone,
        "past_purchases": buyers.histories.repeats + 1,
        "past_spend": customers.past_spend.round(6),
        "last_purchase": pl.Series(customers.last_days).cast(pl.Date).cast(pl.String),
        "purchase_probability": alive * best.chance_to_buy(buyers, weeks),
    }
    ids = customers.orders.table.text(model.id_column).gather(customers.last_rows).str.strip_chars()
    columns = [pl.Series(f"leadlift_{name}", each) for name, each in results.items()]
    return Result(figures, [pl.DataFrame([ids]).with_columns(columns)])


def _periods(
    terms: ValuationTerms, forecaster: Forecaster, customers: Customers, stakes: Stakes
) -> list[PeriodValue]:
    count, unit = listed_periods(terms.period, terms.horizon), terms.worth_of_revenue
    ends = period_ends(count, terms.period)
    values = forecaster.periods(
        customers.buyers, stakes, ends, horizon_in_weeks(terms), terms.annual_discount_rate
    )
    starts = period_starts(customers.as_of + timedelta(1), terms.period, count)
    return [
        PeriodValue(
            start=start,
            value=unit * each.value,
            value_low=unit * each.low,
            value_high=unit * each.high,
            extrapolated=round(end) > forecaster.record.tested_weeks,
        )
        for start, end, each in zip(starts, ends, values, strict=True)
    ]


def _extrapolation(
    terms: ValuationTerms, forecaster: Forecaster, periods: list[PeriodValue]
) -> list[Note]:
    tested = [each for each in periods if not each.extrapolated]
    if len(tested) == len(periods):
        return []
    finding = (
        f"The log could test forecasts up to {counted(forecaster.record.tested_weeks, 'week')} "
        f"ahead. From {periods[len(tested)].start} on, the value is extrapolation."
    )
    if tested:
        finding += (
            f" The {counted(len(tested), terms.period)} until then should bring "
            f"{money(sum(each.value for each in tested))}."
        )
    return [note("extrapolated", finding)]


def _new_customer(found: Newcomer, unit: float) -> NewCustomer:
    return NewCustomer(
        value=unit * found.total.value,
        value_low=unit * found.total.low,
        value_high=unit * found.total.high,
        first_order=unit * found.first_order,
        based_on=found.based_on,
    )


def _groups(
    terms: ValuationTerms,
    forecaster: Forecaster,
    buyers: Buyers,
    stakes: Stakes,
    grouping: Grouping,
) -> list[GroupValue]:
    weeks, rate, unit = horizon_in_weeks(terms), terms.annual_discount_rate, terms.worth_of_revenue
    members = grouping.members()
    totals = forecaster.totals(buyers, stakes, members, weeks, value_within(weeks, rate))
    new = Newcomers(forecaster, buyers, members, weeks, rate).values()
    return [
        GroupValue(
            **dict(group),
            customers=len(rows),
            mean_clv=unit * total.value / len(rows),
            mean_clv_low=unit * total.low / len(rows),
            mean_clv_high=unit * total.high / len(rows),
            total_clv=unit * total.value,
            new_customer=_new_customer(newcomer, unit),
        )
        for group, rows, total, newcomer in zip(grouping.groups, members, totals, new, strict=True)
    ]
