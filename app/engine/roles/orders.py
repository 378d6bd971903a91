"""What the columns of an order export are for, beyond the customer, the day and the amount.

Each of these changes a sum of money, so it needs a name that is known whole or proof in the rows.
"""

import re
from collections.abc import Iterator
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from app.engine.roles import names
from app.engine.roles.role import Role
from app.engine.roles.tokens import spelt, words_of
from app.engine.stats.arrays import Floats
from app.engine.tables.selection import read_ids
from app.engine.tables.table import Column, Table
from app.errors import ask_later, question

# A column, false for none, or None to have it found.
Stated: TypeAlias = str | Literal[False] | None

_ORDER = (
    "order|invoice|transaction|txn|receipt|sale|purchase|booking|bill|ticket|document|doc"
    "|bestell|bestellung|auftrags?|rechnungs?|beleg|commande|facture|pedido|factura|ordine"
)
_NUMBER = "id|no|nr|num|number|nummer|n[uú]m[eé]ro|n|ref|reference|code|key|name"
_ORDER_NUMBER = re.compile(
    rf"(sales|amazon|merchant)?(({_ORDER})({_NUMBER})?|({_NUMBER})(de|del|do)?({_ORDER}))"
)
_OF_A_LINE = "line ?item|line|item|product|article|artikel|position|sku"
_QUANTITY = re.compile(
    rf"(({_OF_A_LINE}|order|ordered|net) ?)*(quantity|qty|units|pieces|pcs|menge|anzahl"
    r"|stück(zahl)?|quantit[éeà]|qt[ée]|cantidad|unidades|quantidade|aantal|antal|ilość)"
    r"( (ordered|sold|purchased|shipped|invoiced))?"
)
_PER_UNIT = re.compile(
    r"\bunit ?(price|cost|amount|value)|\b(per|each)\b|line ?item price"
    r"|(einzel|stück)preis|unitai?r"
)
_PRICE = re.compile(r"price|\bcost|\brate\b|preis|prix|precio|preço|prezzo|prijs|pris\b|cena")
_SUMMED = re.compile(r"total|\bsum|\bext(ended)?\b|gesamt")
_LINE = re.compile(rf"\b({_OF_A_LINE}|unit)")
_GIVEN_BACK = (
    r"refund(s|ed)?|returns|returned|(rück)?erstatt(et|ung)|rembours(é|ement)|reembols(o|ado)"
)
_BESIDE_A_REFUND = "order|total|amount|amt|value|sum|line|item|betrag|montant|importe|monto|valor"
_REFUND = re.compile(rf"({_BESIDE_A_REFUND})*({_GIVEN_BACK})s?({_BESIDE_A_REFUND})*")
_NET = re.compile(rf"\b(net(to)?|after|less|collected|{_GIVEN_BACK})\b")
_ORDERS_TOTAL = re.compile(rf"({_ORDER})(grand)?(total|amount|value|summe|betrag|wert)+")

# Enough to show how columns go together, and few enough to try every column.
_FIRST_ROWS = 20_000
# The rest may be typos, or orders that were edited.
_NEARLY_ALL = 0.95
# Fewer rows could agree by chance.
_FEWEST_TELLING_ROWS = 10
# Prices are rounded to cents before or after they are multiplied.
_ROUNDING = 0.01
# A line's total grows in proportion to its quantity, less a discount for bulk. A price does not.
_STEEPEST_PRICE, _FLATTEST_TOTAL = 0.25, 0.5
_STANDARD_ERRORS = 3
# The median of any column of quantities is below this.
_USUAL_QUANTITY = 50


def find_order_number(table: Table, customer: str, day: str, stated: Stated) -> Role | None:
    """Each of its values has one customer, and a customer has a new one on another day."""
    if stated is not None:
        return Role.stated("order_number", stated, "order_column") if stated else None
    candidates = [
        column.name
        for column in table.columns
        if column.name not in (customer, day) and _may_number_orders(column)
    ]
    if not candidates:
        return None
    first = table.slice(0, _FIRST_ROWS)
    rows = pl.DataFrame(
        {"customer": read_ids(first, customer), "day": np.floor(first.dates(day).values)},
        nan_to_null=True,
    )
    found = []
    for name in candidates:
        numbered = rows.with_columns(order=read_ids(first, name, refuse_rounded=False))
        if _numbers_orders(numbered, is_named=names_an_order(name)):
            found.append((not names_an_order(name), numbered["order"].n_unique(), name))
    if not found:
        return None
    # A line may have a number of its own, so the one with the fewest values is the order's.
    why = "Each of its values belongs to one customer, who has another on another day."
    return _found("order_number", min(found)[2], why, "order_column")


def names_an_order(name: str) -> bool:
    return bool(_ORDER_NUMBER.fullmatch("".join(words_of(name))))


def _may_number_orders(column: Column) -> bool:
    if column.type == "number":
        whole = all(float(x or 0).is_integer() for x in (column.minimum, column.maximum))
        return whole and not names.is_money(column.name)
    return column.type in ("text", "category")


def _numbers_orders(rows: pl.DataFrame, *, is_named: bool) -> bool:
    known = rows.drop_nulls()
    if len(known) <= len(rows.drop_nulls("customer")) / 2:
        return False
    orders, customers = known["order"].n_unique(), known["customer"].n_unique()
    later_days = known.n_unique(["customer", "day"]) - customers
    if orders < _NEARLY_ALL * known.n_unique(["order", "customer"]):
        return False
    if is_named:  # A refund may have its order's number and a later day.
        return orders - customers >= later_days / 2
    repeats = rows["order"].count() - rows["order"].drop_nulls().n_unique()
    on_one_day = orders >= _NEARLY_ALL * known.n_unique(["order", "day"])
    changes = orders - customers >= _NEARLY_ALL * later_days > 0
    # Amounts that are nearly all different have a few repeats too, each of another customer.
    repeats_agree = known.n_unique() - orders <= (1 - _NEARLY_ALL) * repeats
    return repeats > 0 and on_one_day and changes and repeats_agree


def find_quantity(table: Table, amount: str, taken: list[str], stated: Stated) -> Role | None:
    """Only where the amount is the price of one unit, which the quantity then multiplies."""
    if stated is not None:
        return Role.stated("quantity", stated, "quantity_column") if stated else None
    name, first = spelt(amount), table.slice(0, _FIRST_ROWS)
    per_unit = bool(_PER_UNIT.search(name)) and not _SUMMED.search(name)
    counts = [each.name for each in table.columns if each.name not in taken and _may_count(each)]
    # `Tickets` counts what `Ticket price` is the price of.
    things = {f"{word}s" for word in name.split()}
    named = [each for each in counts if _QUANTITY.fullmatch(spelt(each)) or spelt(each) in things]
    if len(named) != 1:
        if (per_unit and counts) or (named and _is_a_price(name)):
            _ask_for_quantity(amount, named or counts)
        return None
    (quantity,) = named
    amounts, units = (first.numbers(each).values for each in (amount, quantity))
    others = list(other_amounts(first, amount, quantity))
    several = np.abs(units) > 1
    if any(_agree(amounts[several], (each * units)[several]) for each in others):
        return None
    if per_unit:
        why = f"'{amount}' is named as the price of one unit."
    elif not _is_a_price(name):
        return None
    elif any(_agree(each[several], (amounts * units)[several]) for each in others):
        why = f"Another column is '{amount}' times this one."
    else:
        low, high = _elasticity(amounts, units)
        if high >= _STEEPEST_PRICE:
            if low <= _FLATTEST_TOTAL and several.any():
                _ask_for_quantity(amount, named)
            return None
        why = f"'{amount}' does not grow with it, and so is the price of one unit."
    return _found("quantity", quantity, why, "quantity_column")


def _is_a_price(name: str) -> bool:
    return bool(_PRICE.search(name)) and not _SUMMED.search(name)


def _may_count(column: Column) -> bool:
    if _QUANTITY.fullmatch(spelt(column.name)):
        return column.type in ("number", "boolean")
    is_small = column.type == "number" and 1 <= (column.median or 0) < _USUAL_QUANTITY
    is_label = names.is_id(column.name) or names.is_calendar_point(column.name)
    return is_small and _may_number_orders(column) and not is_label


def _elasticity(amounts: Floats, units: Floats) -> tuple[float, float]:
    """The range of the slope of log amount on log quantity."""
    sold = (amounts > 0) & (units > 0)
    x, y = np.log(units[sold]), np.log(amounts[sold])
    if len(x) < _FEWEST_TELLING_ROWS or np.ptp(x) == 0:
        return -np.inf, np.inf
    x, y = x - x.mean(), y - y.mean()
    slope = x @ y / (x @ x)
    margin = _STANDARD_ERRORS * np.std(y - slope * x) / np.sqrt(x @ x)
    return slope - margin, slope + margin


def _ask_for_quantity(amount: str, columns: list[str]) -> None:
    listed = " or ".join(f"'{name}'" for name in columns)
    ask_later(
        question(
            "quantity_unknown",
            f"Is '{amount}' the price of one unit, to be multiplied by {listed}?",
            field="quantity_column",
            column=amount,
            choices=[*columns, False],
            remedy="Name the column in `quantity_column`, or send false if it is the row's total.",
        )
    )


def find_refunds(table: Table, amount: str, stated: Stated) -> Role | None:
    """What was given back of each order, unless the amounts are after that already."""
    if stated is not None:
        return Role.stated("refund", stated, "refund_column") if stated else None
    columns = [each for each in table.columns if each.name != amount and _holds_refunds(each)]
    if not columns:
        return None
    amounts, refunds = table.numbers(amount).values, np.abs(table.numbers(columns[0].name).values)
    # An order that was refunded in full shows what is left of it, or what it was.
    if ((refunds > 0) & (amounts <= 0)).sum() > (refunds > 0).sum() * (1 - _NEARLY_ALL):
        return None
    # Another column may show what the amounts were before.
    first, given_back = table.slice(0, _FIRST_ROWS), refunds[:_FIRST_ROWS] > 0
    before = (amounts + refunds)[:_FIRST_ROWS][given_back]
    if any(_agree(before, each[given_back]) for each in other_amounts(first, amount)):
        return None
    in_full = np.isclose(refunds, amounts)[refunds > 0].sum() >= _FEWEST_TELLING_ROWS
    with_refunds = [each.name for each in columns if each.minimum or each.maximum]
    if len(with_refunds) > 1 or (with_refunds and _NET.search(spelt(amount)) and not in_full):
        listed = " or ".join(f"'{name}'" for name in with_refunds)
        ask_later(
            question(
                "refunds_unknown",
                f"Is {listed} still to be taken off '{amount}'?",
                field="refund_column",
                column=with_refunds[0],
                choices=[*with_refunds, False],
                remedy="Name the column in `refund_column`, or send false if nothing is.",
            )
        )
        return None
    name = with_refunds[0] if with_refunds else columns[0].name
    return _found("refund", name, "Its name says that it was given back.", "refund_column")


def _holds_refunds(column: Column) -> bool:
    words = [word for word in words_of(column.name) if not names.names_a_currency(word)]
    if not _REFUND.fullmatch("".join(words)):
        return False
    is_empty = column.distinct == 0 or [top.value for top in column.commonest] in (["0"], ["0.0"])
    # A bare `Returns` of small whole numbers counts pieces.
    counts = not names.is_money(column.name) and _may_count_pieces(column)
    return is_empty or (column.type == "number" and not counts)


def _may_count_pieces(column: Column) -> bool:
    largest = max(abs(column.minimum or 0), abs(column.maximum or 0))
    return largest < _USUAL_QUANTITY and float(largest).is_integer()


def names_an_orders_total(name: str) -> bool:
    return bool(_ORDERS_TOTAL.fullmatch("".join(words_of(name))))


def names_a_line(name: str) -> bool:
    """As `Item Cost` does, whose equal values within an order are still so many amounts."""
    return bool(_LINE.search(spelt(name)))


def other_amounts(table: Table, *known: str) -> Iterator[Floats]:
    for column in table.columns:
        # A column without a minimum reads two ways.
        if column.type == "number" and column.minimum is not None and column.name not in known:
            yield table.numbers(column.name).values


def _agree(first: Floats, second: Floats) -> bool:
    close = np.isclose(first, second, rtol=_ROUNDING)[np.abs(first) > 0]
    return len(close) >= _FEWEST_TELLING_ROWS and bool(close.mean() >= _NEARLY_ALL)


def _found(role: str, column: str, why: str, field: str) -> Role:
    return Role(role=role, column=column, evidence=why, certain=True, field=field)
