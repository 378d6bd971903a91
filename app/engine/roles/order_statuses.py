"""Which columns say what became of an order, and which of their values mean that it was no sale."""

import re
from collections.abc import Sequence
from enum import Enum

import numpy as np
import polars as pl

from app.engine.roles.coding import ANY_DATE, answer_key, has_a_date
from app.engine.roles.orders import Stated
from app.engine.roles.role import Role
from app.engine.roles.tokens import spelt, words_of
from app.engine.stats.arrays import Mask
from app.engine.tables.selection import read_ids
from app.engine.tables.table import Column, Table
from app.errors import ask_later, question


class Status(Enum):
    """Each value matches a whole cell."""

    SOLD = (
        r"(fully )?paid|complete[d]?|succe(ss|ssful|eded)|ok|done|closed|open|new|placed|created"
        r"|confirmed|approved|accepted|authori[sz]ed|captured|settled|cleared|invoiced|posted|sent"
        r"|processing|processed|in (progress|process|transit)|(un|not )?(fulfilled|shipped)"
        r"|shipping|dispatched|delivered|picked up|packed|ready.*|on ?hold|back ?order(ed)?"
        r"|(pending|awaiting|partial).*|part(ly)? .*|overdue|due|active|sales?|order|invoice"
        r"|payment|charge|purchase|bezahlt|abgeschlossen|versendet|versandt|geliefert|offen"
        r"|in bearbeitung|(pay|livr|termin|expédi|valid)ée?|en (cours|attente)"
        r"|pendiente|pendente|pago"
        r"|(pag|complet|entreg|envi|aprob|factur)ad[oa]|entregue|concluído|betaald|voltooid"
    )
    # An attempt to pay, after which another may succeed.
    FAILED = (
        r"(payment )?(fail(ed|ure)?|declined|denied|rejected|error|expired)|fehlgeschlagen"
        r"|abgelehnt|échouée?|refusée?|fallid[oa]|rechazad[oa]|recusado|mislukt"
    )
    CANCELLED = (
        r"cancel(l?ed|l?ation)?( by \w+)?|void(ed)?|(checkout )?draft|trash(ed)?|deleted|abandoned"
        r"|fraud(ulent)?|test|quote|estimate|storn(o|iert)|abgebrochen|annul(ée?|lato|lerad)"
        r"|(cancel|anul)ad[oa]|geannuleerd|anulowane"
    )
    REFUNDED = (
        r"(fully )?(refunded|returned)|reversed|charge ?back|charged back|(rück)?erstattet"
        r"|retourniert|remboursée?|reembolsad[oa]|devuelt[oa]|rimborsato|terugbetaald"
    )
    # The row is itself the money that went back, whatever its sign.
    RETURN = r"refund|return|credit( note| memo)?|gutschrift|retoure|avoir|devolución|reembolso"


NO_SALE = (Status.FAILED, Status.CANCELLED, Status.REFUNDED)

_SUBJECT = (
    "order|financial|payment|transaction|invoice|sale|sales|charge|fulfill?ment|shipping|shipment"
    "|line|item|document|booking|bestell|auftrags?|zahlungs?|de|del|do|du|la|pedido|pago|commande"
)
_STATUS = re.compile(rf"({_SUBJECT})*(status|statut|estatus|estado|stato|état)({_SUBJECT})*")
# These names are also those of a region or a kind of product, so the values have to bear them out.
_MAY_BE_A_STATUS = re.compile(rf"({_SUBJECT})*(state|type|typ|art|stage|result|outcome)")
# A no here may be a payment that failed or one that is still due, so it is asked about.
_WENT_THROUGH = re.compile(r"(is)?(paid|captured|settled|succe(eded|ss|ssful)|completed?|bezahlt)")
_AROUND_A_FLAG = {"is", "was", "order", "at", "on", "date", "flag", "am"}
# WooCommerce's database writes wc-cancelled.
_PREFIX = re.compile(r"^(wc|order) (?=.)")
_MOST_STATUSES = 20
# An unknown status in fewer of the rows is not worth a question.
_SHARE_WORTH_ASKING = 0.01
# If so many customers have one value in all their several rows, it is theirs and not an order's.
_FEWEST_CUSTOMERS = 10


def find_statuses(
    table: Table, customer: str, stated: Stated, cancelled: Sequence[str] | None, settled: list[str]
) -> list[Role]:
    """`settled` are the columns that the request filters on, about which nothing is asked."""
    if stated is False:
        return []
    if stated:
        roles = [Role.stated("order_status", stated, "status_column")]
    else:
        why = "It says what became of each order. Those that were no sale are left out."
        roles = [
            Role(
                role="order_status", column=name, evidence=why, certain=True, field="status_column"
            )
            for name in (each.name for each in table.columns if _is_a_status(table, each))
            if not _is_the_customers(table, name, customer)
        ]
    if not roles:
        _ask_about_other_columns(table, customer, settled)
    for role in roles:
        if cancelled is None and role.column not in settled:
            _ask_about_unknown_values(table, table.column(role.column))
    return roles


def read_statuses(
    table: Table, name: str, cancelled: Sequence[str] | None
) -> list[tuple[str, Status, Mask]]:
    """Each value that is no plain sale, with its rows. `cancelled` overrides the words."""
    column = table.column(name)
    if column.type == "date":
        return [(ANY_DATE, _flagged(name) or Status.CANCELLED, has_a_date(table, name))]
    levels, found = table.levels(name), list[tuple[str, Status, Mask]]()
    for code, label in enumerate(levels.labels):
        status = _flagged(name) if answer_key(label) is True else _status_of(label)
        if status is Status.RETURN and _STATUS.fullmatch("".join(words_of(name))):
            status = Status.REFUNDED  # A status is that of the sale, and a type that of the row.
        if cancelled is not None and answer_key(label) in map(answer_key, cancelled):
            status = Status.FAILED if status is Status.FAILED else Status.CANCELLED
        elif cancelled is not None and status in NO_SALE and not _flagged(name):
            continue
        if status and status is not Status.SOLD:
            found.append((label, status, levels.codes == code))
    return found


def common_statuses(table: Table, name: str) -> list[str]:
    """The values of a column of statuses that would be worth a question. A flag has none."""
    if table.column(name).type == "date" or _flagged(name):
        return []
    levels = table.levels(name)
    shares = np.bincount(levels.codes + 1)[1:] / table.rows
    return levels.labels[: min(int((shares >= _SHARE_WORTH_ASKING).sum()), _MOST_STATUSES)]


def unsettled_statuses(
    table: Table, name: str, seen: Sequence[str], cancelled: Sequence[str] | None
) -> list[str]:
    """Those of a newer log that would count as sales, though neither words nor answers say so."""
    settled = set(map(answer_key, [*seen, *(cancelled or ())]))
    clear = (Status.SOLD, Status.RETURN, *(NO_SALE if cancelled is None else ()))
    return [
        label
        for label in common_statuses(table, name)
        if answer_key(label) not in settled and _status_of(label) not in clear
    ]


def _status_of(value: str) -> Status | None:
    words = _PREFIX.sub("", spelt(value))
    return next((status for status in Status if re.fullmatch(status.value, words)), None)


def _flagged(name: str) -> Status | None:
    """What a yes or a date means under a name such as `is_void` or `Cancelled at`."""
    status = _status_of(" ".join(word for word in words_of(name) if word not in _AROUND_A_FLAG))
    return status if status in NO_SALE else None


def _is_a_status(table: Table, column: Column) -> bool:
    name = "".join(words_of(column.name))
    if _STATUS.fullmatch(name):
        return column.type != "date" and column.distinct <= _MOST_STATUSES
    if column.type in ("boolean", "date") or not column.distinct:
        # `Refunded at` also has the day of a refund in part, and `Expired at` that of a licence.
        flags = (Status.CANCELLED, Status.REFUNDED)[: 1 + (column.type == "boolean")]
        return _flagged(column.name) in flags or (
            column.type == "boolean" and bool(_WENT_THROUGH.fullmatch(name))
        )
    if column.distinct > _MOST_STATUSES:
        return False
    if column.type != "category" or not _MAY_BE_A_STATUS.fullmatch(name):
        return False
    said = [_status_of(label) for label in table.levels(column.name).labels]
    return said[0] is Status.SOLD and any(each not in (None, Status.SOLD) for each in said)


def _is_the_customers(table: Table, name: str, customer: str) -> bool:
    """As a subscription's `Status` is: those who cancelled have it on all their paid orders."""
    if table.column(name).distinct < 2 and table.column(name).type != "date":
        return False
    rows = pl.DataFrame({"id": read_ids(table, customer), "value": table.as_stored(name)})
    if table.column(name).type != "date":
        rows = rows.drop_nulls()
    by_customer = (
        rows.drop_nulls("id")
        .group_by("id")
        .agg(pl.len(), pl.col("value").first(), values=pl.col("value").n_unique())
    )
    repeating = by_customer.filter(pl.col("len") > 1)
    usual = repeating["value"].mode().first()
    unusual = repeating["value"].ne_missing(usual).sum()
    return bool(unusual >= _FEWEST_CUSTOMERS and (repeating["values"] == 1).all())


def _ask_about_other_columns(table: Table, customer: str, settled: list[str]) -> None:
    """Under a name that is not known, `Cancelled` may be said of the order or of something else."""
    for column in table.columns:
        if column.name in (customer, *settled) or column.distinct > _MOST_STATUSES:
            continue
        undone = (Status.CANCELLED, Status.REFUNDED)
        words = [top.value for top in column.commonest[1:] if _status_of(top.value) in undone]
        if words and not _is_the_customers(table, column.name, customer):
            ask_later(
                question(
                    "status_column_unknown",
                    f"'{column.name}' has '{words[0]}'. Does it say what became of each order?",
                    field="status_column",
                    column=column.name,
                    choices=[column.name, False],
                    suggested=column.name,
                    remedy="Name it in `status_column`, or send false if it does not.",
                )
            )
            return


def _ask_about_unknown_values(table: Table, column: Column) -> None:
    if column.type == "date" or _flagged(column.name) or column.distinct < 2:
        return
    levels = table.levels(column.name)
    shares = np.bincount(levels.codes + 1)[1:] / table.rows
    said = {label: _status_of(label) for label in levels.labels[:_MOST_STATUSES]}
    # Whatever most orders are is a sale.
    unknown = [
        label
        for label, share in zip(said, shares, strict=False)
        if not said[label] and answer_key(label) is not None and _SHARE_WORTH_ASKING <= share < 0.5
    ]
    if unknown:
        listed = ", ".join(f"'{label}'" for label in unknown)
        ask_later(
            question(
                "statuses_unknown",
                f"'{column.name}' has {listed}. Which of its values mean that the order should "
                "not count, as if it had been cancelled?",
                field="cancelled_statuses",
                column=column.name,
                choices=list(said),
                suggested=[label for label, status in said.items() if status in NO_SALE],
                remedy="List them in `cancelled_statuses`, which may be empty.",
                other_fields=["status_column"],
            )
        )
