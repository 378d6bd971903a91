from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Literal

import numpy as np
from pydantic import Field

from app.engine.families.family import Customers, Model, Output, Purchasers, Takings
from app.engine.families.purchases.features import read_features
from app.engine.families.purchases.layout import Layout, LogColumns
from app.engine.families.purchases.order_log import read_log
from app.engine.families.purchases.orders import Orders
from app.engine.families.purchases.textbook_fit import PURCHASE_TERMS
from app.engine.features.calendar import calendar_day, day_number, newest_day
from app.engine.money.purchase_figures import Backtest
from app.engine.money.purchase_general import GeneralBuying, Structure
from app.engine.money.purchase_ranges import BacktestErrors, Forecaster, Rewinds
from app.engine.money.purchases import Buying, TextbookBuying
from app.engine.stats.purchase_process import PurchaseProcess, Variant
from app.engine.stats.spend import Spend
from app.engine.tables.filters import Condition
from app.engine.tables.table import Table
from app.engine.tables.values import name_key
from app.errors import Note

# A log that starts so much later than the model's has lost orders that would change the values.
_LATER_START_DAYS = 31


class PurchasesModel(Model, frozen=True):
    """`estimates` are stored as coefficient rows. `cautions` go with every valuation.

    Only the variant `auto` has a `structure`.
    """

    variant: Literal["auto", Variant]
    id_column: str
    date_column: str
    amount_column: str | None
    layout: Layout
    where: list[Condition]
    start: date
    estimates: dict[str, float] = Field(exclude=True)
    structure: Structure | None = None
    plausible: list[dict[str, float]]
    observed_mean: float
    paying_share: float
    record: BacktestErrors | Rewinds
    backtest: Backtest
    cautions: list[Note]

    @property
    def outputs(self) -> set[Output]:
        return {"purchases"}

    @property
    def predicts(self) -> str:
        return "purchases from an order log"

    @property
    def reads_orders(self) -> bool:
        return True

    def purchases(self) -> "PurchasesModel":
        return self

    @property
    def forecaster(self) -> Forecaster:
        plausible = list(map(self._buying, self.plausible))
        return Forecaster(self._buying(self.estimates), plausible, self.record)

    def conditions(self, table: Table, where: Sequence[Condition] | None) -> list[Condition]:
        """Training's also say what an order is, unless they only chose a time or some customers."""
        asked = [self.id_column, self.date_column, *(each.column for each in where or ())]
        replaced = set(map(name_key, asked))
        kept = [each for each in self.where if name_key(each.column) not in replaced]
        return [*(each for each in kept if table.find(each.column)), *(where or ())]

    def customers(
        self, table: Table, where: Sequence[Condition] | None, as_of: date | None
    ) -> Customers:
        columns = LogColumns(self.id_column, self.date_column, self.amount_column)
        conditions = self.conditions(table, where)
        self.layout.require_known_statuses(table, conditions)
        log = read_log(table, columns, self.layout, conditions, as_of)
        if self.structure:
            log = replace(log, features=read_features(log, self.structure.attributes))
        summary, notes = log.summary(log.as_of), [*self.cautions, *log.notes, *log.findings]
        if log.start - day_number(self.start) > _LATER_START_DAYS:
            message = (
                f"This log starts on {calendar_day(log.start)}, and the model's on {self.start}. "
                "A customer whose earlier orders are missing is taken for a new one."
            )
            notes.append(Note(code="log_starts_later", message=message))
        return Customers(
            log.orders.selection,
            summary.buyers,
            summary.past_spend,
            summary.last_days,
            summary.last_rows,
            log.first_rows,
            calendar_day(log.as_of),
            notes,
            log.orders.roles,
        )

    def takings(
        self, table: Table, where: Sequence[Condition] | None, as_of: date | None
    ) -> Takings:
        columns = LogColumns(self.id_column, self.date_column, self.amount_column)
        log = read_log(table, columns, self.layout, self.conditions(table, where), as_of)
        entries = log.entries
        amounts = np.nan_to_num(entries.amounts) * entries.bought - entries.returns
        ids = log.orders.ids.gather(entries.rows)
        return Takings(ids, entries.days.astype(float), amounts, log.start, log.as_of)

    def purchasers(self, table: Table) -> Purchasers:
        # The amounts only tell a return from a purchase.
        priced = all(map(table.find, [self.amount_column or "", *self.layout.columns("quantity")]))
        columns = LogColumns(
            self.id_column, self.date_column, self.amount_column if priced else None
        )
        orders = Orders(table, columns, self.layout, self.conditions(table, None))
        bought = orders.selection.used & ~(orders.amounts < 0)
        span = calendar_day(np.nanmin(orders.days)), calendar_day(newest_day(orders.days))
        return Purchasers(orders.ids.filter(bought), orders.days[bought], *span)

    def _buying(self, estimates: Mapping[str, float]) -> Buying:
        spend = None
        if self.amount_column is not None:
            p, q, gamma = estimates["p"], estimates["q"], estimates["gamma"]
            spend = Spend(p, q, gamma, self.observed_mean, self.paying_share)
        if self.variant == "auto":
            assert self.structure
            return GeneralBuying.of(self.structure, estimates, spend)
        process = PurchaseProcess(self.variant, *(estimates[term] for term in PURCHASE_TERMS))
        return TextbookBuying(process, spend=spend)
