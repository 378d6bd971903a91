"""From rows of orders to each customer's days of purchase, and their history as of any day."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from app.engine.explaining.number_formats import counted
from app.engine.families.purchases.layout import Layout, LogColumns
from app.engine.families.purchases.orders import Orders
from app.engine.features.calendar import calendar_day, day_number, newest_day
from app.engine.money.purchase_attributes import Arrivals
from app.engine.money.purchases import Buyers
from app.engine.stats.arrays import Floats, Integers, Mask, sums_by
from app.engine.stats.purchase_process import DAYS_A_WEEK, PurchaseHistories
from app.engine.stats.purchase_timing import Gaps
from app.engine.stats.spend import Spending
from app.engine.tables.filters import Condition, matching_rows
from app.engine.tables.table import Table
from app.errors import Note, note, question

SILENCE = "silence_before_as_of"

# So small a share of the rows, at either end of the log, may be typos.
_STRAY_SHARE = 0.005
# Shops close for holidays, but not for longer than this.
_LONGEST_BREAK_DAYS = 62
# A customer who kept less than this share sent everything back, but for postage or rounding.
_NOTHING_KEPT = 0.001


class Days(NamedTuple):
    """An entry for each day on which a customer has rows, by customer and then by day.

    `amounts` are those of its purchases, NaN if none has one. `rows` has the day's last row in
    the file, and `first_rows` the first that is a purchase.
    """

    customers: Integers
    days: Integers
    bought: Mask
    amounts: Floats
    returns: Floats
    rows: Integers
    first_rows: Integers


class Summary(NamedTuple):
    """Those who had bought by some day. `numbers` are as in `Days.customers`."""

    numbers: Integers
    buyers: Buyers
    past_spend: Floats
    last_days: Integers
    last_rows: Integers


@dataclass(frozen=True)
class OrderLog:
    """Days count from 1970. `start` is where the log begins in earnest, past any stray date.

    `features` are as in `Arrivals`, with a row for each customer.
    """

    orders: Orders
    entries: Days
    start: int
    as_of: int
    has_amounts: bool
    findings: list[Note]
    notes: list[Note]
    features: Floats

    @property
    def customers(self) -> int:
        return int(self.entries.customers[-1]) + 1

    @property
    def weeks(self) -> float:
        return (self.as_of - self.start + 1) / DAYS_A_WEEK

    @cached_property
    def repeat_days(self) -> Mask:
        """The entries that are a purchase, and not the customer's first."""
        bought = np.flatnonzero(self.entries.bought)
        repeats = self.entries.bought.copy()
        repeats[bought[_starts(self.entries.customers[bought])]] = False
        return repeats

    @property
    def first_rows(self) -> Integers:
        """A row of each customer's first purchase."""
        return self.entries.first_rows[self.entries.bought & ~self.repeat_days]

    @cached_property
    def gaps(self) -> Gaps:
        bought = self.entries.bought
        customers, days = self.entries.customers[bought], self.entries.days[bought]
        repeats = np.flatnonzero(self.repeat_days[bought])
        return Gaps(customers[repeats], days[repeats - 1], days[repeats])

    def sample(self, most: int) -> "OrderLog":
        """The log of so many customers at most, drawn at random and numbered anew."""
        if self.customers <= most:
            return self
        drawn = np.zeros(self.customers, bool)
        drawn[np.random.default_rng(0).choice(self.customers, most, replace=False)] = True
        rows = np.flatnonzero(drawn[self.entries.customers])
        entries = Days._make(each[rows] for each in self.entries)
        entries = entries._replace(customers=np.cumsum(_starts(entries.customers)) - 1)
        return replace(self, entries=entries, features=self.features[drawn])

    def summary(self, day: int) -> Summary:
        customers, days, bought, amounts, returns, rows, _ = self.entries
        purchases = np.flatnonzero(bought & (days <= day))
        starts = np.flatnonzero(_starts(customers[purchases]))
        ends = np.append(starts[1:], len(purchases)) - 1
        first, last = purchases[starts], purchases[ends]
        numbers = customers[first]

        def total(values: Floats, entries: Mask) -> Floats:
            return sums_by(customers[entries], values[entries], self.customers)[numbers]

        priced = bought & (days <= day) & ~np.isnan(amounts)
        gross, repeated = total(amounts, priced), priced & self.repeat_days
        # A return does not say which order it undoes, so it lowers them all alike.
        returned = np.minimum(total(returns, days <= day), gross) / np.where(gross > 0, gross, 1)
        returned[returned > 1 - _NOTHING_KEPT] = 1
        counts = total(np.ones(len(days)), repeated).astype(np.int64)
        means = (1 - returned) * total(amounts, repeated) / np.maximum(counts, 1)
        histories = PurchaseHistories(ends - starts, days[last] - days[first], day - days[first])
        arrivals = Arrivals(days[first], amounts[first], self.features[numbers])
        buyers = Buyers(histories, Spending(counts, means, returned), arrivals)
        return Summary(numbers, buyers, (1 - returned) * gross, days[last], rows[last])


def read_log(
    table: Table,
    columns: LogColumns,
    layout: Layout,
    where: Sequence[Condition] | None,
    as_of: date | None,
) -> OrderLog:
    """With no amounts, each day of purchase has the amount 1."""
    orders = Orders(table, columns, layout, where)
    table, selection, days = orders.table, orders.selection, orders.days
    of_time = [each for each in where or () if table.find(each.column) is table.find(columns.date)]
    known = days[matching_rows(table, of_time) & ~np.isnan(days)]
    if as_of:
        last_day = int(day_number(as_of))
        orders.notes += _silence(known.max(), as_of)
    else:
        last_day = _last_day(known, days[selection.used], columns.date)
    selection.leave_out(
        days > last_day, "after_as_of", f"the date is after {calendar_day(last_day)}"
    )
    amounts, refunds = orders.money()
    is_return = orders.amounts < 0
    has_bought = np.zeros(table.rows, bool)
    has_bought[orders.customers[selection.used & ~is_return]] = True
    why = "the customer has only returns, and no purchase in the log"
    selection.leave_out(~has_bought[orders.customers], "only_returns", why)
    orders.require_some()

    lines = {"id": orders.customers, "day": days, "amount": amounts, "refund": refunds}
    frame = pl.DataFrame(lines | {"is_return": is_return}, nan_to_null=True)
    entries = _merge_days(frame.with_columns(row=pl.int_range(pl.len())).filter(selection.used))
    if not columns.amount:
        entries.amounts[:] = 1
    start = int(np.quantile(entries.days[entries.bought], _STRAY_SHARE, method="lower"))
    earliest = int(entries.days[entries.bought].min())
    if start - earliest <= _LONGEST_BREAK_DAYS:
        start = earliest
    returns = -amounts[selection.used & is_return]
    findings = _findings(entries, returns, int(selection.used.sum()), last_day) + orders.findings
    features = np.zeros((int(entries.customers[-1]) + 1, 0))
    return OrderLog(
        orders, entries, start, last_day, bool(columns.amount), findings, orders.notes, features
    )


def _starts(keys: Integers) -> Mask:
    """Where each run of equal keys begins."""
    starts: Mask = np.diff(keys, prepend=-1) != 0
    return starts


def _last_day(known: Floats, orders: Floats, column: str) -> int:
    """Silence up to this day is evidence that a customer has gone, so it must not be a typo.

    `known` has the days of rows that are no `orders` too: a guest also shows that the log goes on.
    """
    newest = newest_day(known)
    for days in (known[known <= newest], orders[orders <= newest]):
        if len(days) * _STRAY_SHARE < 1:
            continue
        bulk_ends = np.quantile(days, 1 - _STRAY_SHARE, method="higher")
        usual_break = np.diff(np.unique(days[days <= bulk_ends])).max(initial=0)
        tail = np.unique(np.append(days[days >= bulk_ends], newest))
        if len(breaks := np.flatnonzero(np.diff(tail) > _LONGEST_BREAK_DAYS + usual_break)):
            raise question(
                "as_of_unknown",
                f"The orders all but end on {calendar_day(tail[breaks[0]])}, yet '{column}' goes "
                f"on to {calendar_day(newest)}. Up to which day are they complete?",
                field="as_of",
                column=column,
                suggested=str(calendar_day(tail[breaks[0]])),
            )
    return int(newest)


def _silence(newest: float, as_of: date) -> list[Note]:
    if day_number(as_of) - newest <= _LONGEST_BREAK_DAYS:
        return []
    finding = (
        f"The log ends on {calendar_day(newest)}, so counting up to {as_of} says that nobody has "
        "bought since."
    )
    return [note(SILENCE, finding, remedy="If the export is just old, leave `as_of` out.")]


def _merge_days(lines: pl.DataFrame) -> Days:
    """Customers are numbered in the order in which the file first names them."""
    amount, is_purchase = pl.col("amount"), ~pl.col("is_return")
    merged = (
        lines.lazy()
        .group_by(
            customer=pl.col("row").min().over("id").rank("dense") - 1,
            day=pl.col("day").cast(pl.Int64),
        )
        .agg(
            bought=is_purchase.any(),
            priced=(is_purchase & amount.is_not_null()).any(),
            amount=amount.clip(0).sum(),
            returns=pl.col("refund").sum() - amount.clip(None, 0).sum(),
            row=pl.col("row").max(),
            first_row=pl.when(is_purchase).then("row").min(),
        )
        .sort("customer", "day")
        .select(
            pl.col("customer").cast(pl.Int64),
            "day",
            "bought",
            pl.when("priced").then("amount"),
            "returns",
            "row",
            pl.col("first_row").fill_null(0),
        )
        .collect()
    )
    return Days(*(column.to_numpy(writable=True) for column in merged))


def _findings(entries: Days, returns: Floats, rows: int, last_day: int) -> list[Note]:
    purchases, customers = int(entries.bought.sum()), int(entries.customers[-1]) + 1
    said = {
        "order_log": f"The log has {counted(purchases, 'purchase')} by "
        f"{counted(customers, 'customer')}, from {calendar_day(entries.days.min())} to "
        f"{calendar_day(last_day)}."
    }
    if merged := rows - len(returns) - purchases:
        said["orders_merged"] = (
            "A customer's orders and order lines of one day are one purchase, which merges "
            f"{counted(merged, 'row')} into others."
        )
    if len(returns):
        said["returns"] = (
            f"{counted(len(returns), 'row')} with a negative amount, {returns.sum():,.2f} in "
            "all, count as returns. A return is no purchase, and lowers its customer's spend."
        )
    return [Note(code=code, message=message) for code, message in said.items()]
