"""From the rows of a shop's export to those that are sales, and the money that each brought."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import polars as pl

from app.engine.explaining.number_formats import counted
from app.engine.families.purchases import order_lines
from app.engine.families.purchases.layout import Layout, LogColumns
from app.engine.families.purchases.order_lines import first_rows, hashed
from app.engine.money.economics import LARGEST_AMOUNT
from app.engine.roles.guests import Suspect, find_guest_accounts
from app.engine.roles.order_statuses import NO_SALE, Status, read_statuses
from app.engine.roles.orders import names_an_orders_total
from app.engine.roles.role import Role
from app.engine.stats.arrays import Floats, Integers, Mask
from app.engine.tables.currencies import require_one_currency
from app.engine.tables.filters import Condition, check_values
from app.engine.tables.ids import as_ids
from app.engine.tables.selection import RowSelection, read_ids
from app.engine.tables.table import Column, Table
from app.engine.training.figures import RowsLeftOut
from app.errors import Note, Problem, note


class Orders:
    """Every array has an entry for each row. `table` has an order's fields on all its lines.

    `doubtful_guests` are ids that may stand for many people, and count as customers here.
    """

    def __init__(
        self, table: Table, columns: LogColumns, layout: Layout, where: Sequence[Condition] | None
    ) -> None:
        self._columns, self._layout = columns, layout
        self.roles = [role for role in layout.roles if table.find(role.column)]
        self._numbers: Integers = np.arange(table.rows)
        self._fields: list[str] = []
        if number := layout.column("order_number"):
            self._numbers = first_rows(read_ids(table, number, refuse_rounded=False))
        self.has_lines = bool((self._numbers != np.arange(table.rows)).any())
        if self.has_lines:
            self._fields = order_lines.order_fields(table, self._numbers)
            table = table.filled_down(self._fields, self._numbers)
        self.table, self.selection = table, RowSelection(table, where)
        self.notes, self.findings = check_values(table, where), list[Note]()
        self._note_absent_columns()
        self.ids = read_ids(table, columns.id)
        self.customers = first_rows(self.ids)
        dates = table.dates(columns.date)
        self.days: Floats = np.floor(dates.values)
        self._statuses = {
            role.column: read_statuses(table, role.column, layout.cancelled_statuses)
            for role in self.roles
            if role.role == "order_status"
        }
        self.amounts = self._read_amounts()
        self._leave_out_guests()
        if table.column(columns.date).type != "date" and np.isnan(dates.values).mean() > 0.5:
            raise Problem(
                "not_a_date_column",
                f"'{columns.date}' does not hold dates. Choose the column with each order's day.",
                remedy="Name it as `date_column`.",
                fields=["date_column"],
                column=columns.date,
            )
        self.selection.require(dates, columns.date, "date")
        # Without a number, an order is what one customer did at one moment.
        keys = (self._numbers, self.days) if number else (self.customers, dates.values)
        self._moments = None if number else dates.values
        self._lines = hashed(*keys, self.amounts)
        self._leave_out_void([table.column(each.column) for each in where or ()])
        if layout.finds_copies and columns.amount and (self.has_lines or not number):
            self._leave_out_copies(dates.values)
        self.require_some()

    def require_some(self) -> None:
        if not self.selection.used.any():
            said = " ".join(each.message for each in RowsLeftOut.of(self.selection))
            raise Problem("no_rows", f"No order is left. {said}")

    def money(self) -> tuple[Floats, Floats]:
        """What each row in use brought, or NaN, and what was given back of that."""
        column, used = self._columns.amount, self.selection.used
        amounts, refunds = self.amounts, np.zeros(self.table.rows)
        if not column:
            return amounts, refunds
        require_one_currency(self.table, column, used, is_money=True)
        if used.any() and not (amounts[used] > 0).any():
            raise Problem(
                "no_amounts",
                f"'{column}' has no amount above 0. Choose the column with each order's amount.",
                remedy="Name it as `amount_column`.",
                fields=["amount_column"],
                column=column,
            )
        if unknown := int(np.isnan(amounts[used]).sum()):
            finding = (
                f"'{column}' is blank or no amount in {counted(unknown, 'row')} "
                f"({self.selection.name_rows(np.isnan(amounts))}). Such an order counts as a "
                "purchase, and not towards the customer's spend."
            )
            self.notes.append(note("amounts_unknown", finding, column))
        if not self._layout.column("quantity"):
            amounts = self._once_an_order(column, amounts)
        if (name := self._layout.column("refund")) and self.table.find(name):
            # An order whose return has a row of its own would lose the money twice.
            is_returned = np.isin(self._numbers, self._numbers[used & (amounts < 0)])
            refunds = np.where(is_returned, 0, np.nan_to_num(np.abs(self._read_numbers(name))))
            refunds = self._once_an_order(name, refunds)
            if total := refunds[used].sum():
                finding = f"'{name}' has refunds of {total:,.2f}, which lower the customers' spend."
                self.findings.append(note("refunds", finding, name))
        return amounts, refunds

    def _note_absent_columns(self) -> None:
        for role in self._layout.roles:
            if role not in self.roles and role.role in ("order_number", "refund", "order_status"):
                finding = (
                    f"This log lacks '{role.column}', which the model's had. Its copies, refunds "
                    "and cancelled orders may count as sales."
                )
                self.notes.append(note("log_column_absent", finding, role.column))

    def _read_numbers(self, column: str) -> Floats:
        values = self.table.numbers(column).values
        return np.where(np.abs(values) > LARGEST_AMOUNT, np.nan, values)

    def _read_amounts(self) -> Floats:
        column = self._columns.amount
        amounts = self._read_numbers(column) if column else np.ones(self.table.rows)
        if column and (quantity := self._layout.column("quantity")):
            units = self._read_numbers(quantity)
            # A return has a minus on its price, on its quantity, or on both.
            amounts = np.where((amounts < 0) | (units < 0), -1, 1) * np.abs(amounts * units)
            amounts[np.abs(amounts) > LARGEST_AMOUNT] = np.nan
        for _, status, rows in chain.from_iterable(self._statuses.values()):
            if status is Status.RETURN:
                amounts[rows] = -np.abs(amounts[rows])
        return amounts

    def _leave_out_guests(self) -> None:
        ids, column = self.ids, self._columns.id
        guests = ids.is_null().to_numpy()
        known = as_ids(pl.Series(self._layout.guest_ids, dtype=pl.String)).str.to_lowercase()
        if len(known):
            guests = (
                guests | ids.str.to_lowercase().is_in(known.implode()).fill_null(False).to_numpy()
            )
        suspects: list[Suspect] = []
        if self._layout.finds_guests:
            rows = ~guests & (self._numbers == np.arange(len(ids)))
            suspects = find_guest_accounts(
                ids, self.customers[rows], self.days[rows], self.amounts[rows]
            )
        self.doubtful_guests = {ids[each.customer]: each for each in suspects if not each.certain}
        guests = guests | np.isin(self.customers, [s.customer for s in suspects if s.certain])
        self.guest_ids: list[str] = ids.filter(guests).drop_nulls().unique().sort().to_list()
        if self.guest_ids:
            why = "These ids stand for many people, as their far greater number of orders shows."
            role = Role.stated("guest_account", column, "guest_ids", [*self.guest_ids])
            found = role.model_copy(update={"evidence": why})
            self.roles.append(found if self._layout.finds_guests else role)
        why = f"'{column}' names no customer, as in a guest's order"
        self.selection.leave_out(guests, "no_customer", why)

    def _leave_out_void(self, filtered: Sequence[Column]) -> None:
        """A filter on a status says which orders count, so that column is then left alone."""
        for place, role in enumerate(self.roles):
            if role.role != "order_status" or self.table.column(role.column) in filtered:
                continue
            void, values = np.zeros(self.table.rows, bool), list[str]()
            for value, status, rows in self._statuses[role.column]:
                if status in NO_SALE and (undone := self._undone(status, rows)).any():
                    void, values = void | undone, [*values, value]
            self.roles[place] = role.model_copy(update={"values": values})
            listed = " or ".join(f"'{value}'" for value in values)
            why = f"'{role.column}' says {listed}, so the order was no sale"
            remedy = "`cancelled_statuses` or a `where` on that column decides otherwise."
            self.selection.leave_out(void, "no_sale", why, remedy=remedy)

    def _undone(self, status: Status, rows: Mask) -> Mask:
        """The rows to leave out for this status. No money may be taken off twice, or not at all."""
        is_return = self.amounts < 0
        sales = rows & ~is_return
        if status is Status.FAILED:
            return rows
        own_returns = is_return & np.isin(self._numbers, self._numbers[sales])
        # Where refunds have rows of their own under other numbers, those take the money off.
        if status is Status.REFUNDED and 2 * (is_return & ~own_returns).sum() >= sales.sum():
            return np.zeros(len(rows), bool)
        if self.has_lines:  # An older export has the same line from before it was cancelled.
            sales = sales | self._lines.is_in(self._lines.filter(sales).implode()).to_numpy()
        undone: Mask = sales | own_returns
        return undone

    def _leave_out_copies(self, moments: Floats) -> None:
        why = "the row is there again, as where two exports overlap"
        copies = np.zeros(self.table.rows, bool)
        if self.has_lines:
            orders = first_rows(hashed(self._numbers, self.days))
            copies = order_lines.repeated_orders(orders, self._lines, self.selection.used)
        copies |= order_lines.repeated_stretches(
            self._lines, moments, self.selection.used & ~copies
        )
        remedy = "`order_column: false` keeps such rows."
        self.selection.leave_out(copies, "duplicate", why, remedy=remedy)

    def _once_an_order(self, column: str, amounts: Floats) -> Floats:
        """Where the column has an order's amount on each of its lines, 0 on all but one."""
        name, orders = self.table.column(column).name, self._numbers
        if self._moments is not None and self._layout.finds_copies and names_an_orders_total(name):
            orders = first_rows(hashed(self.customers, self._moments))
        elif not self.has_lines:
            return amounts
        if name not in self._fields and not order_lines.repeats_on_lines(
            self.table, name, orders, amounts
        ):
            return amounts
        rows = np.flatnonzero(self.selection.used)
        lines = hashed(orders[rows], self.days[rows], amounts[rows])
        later = rows[~lines.is_first_distinct().to_numpy()]
        if np.nan_to_num(amounts[later]).any():
            finding = f"'{name}' is that of the whole order, and counts once for all of its lines."
            self.findings.append(note("order_totals", finding, name))
        amounts = amounts.copy()
        amounts[later] *= 0
        return amounts
