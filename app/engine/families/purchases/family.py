from collections.abc import Collection
from datetime import date

import numpy as np
from pydantic import Field

from app.engine.explaining.numbers import counted
from app.engine.families.family import Family, ModelKind, Trained
from app.engine.families.purchases.backtest import FAR_OFF, backtest, miss
from app.engine.families.purchases.fitting import fit_buying, paying
from app.engine.families.purchases.model import PurchasesModel
from app.engine.families.purchases.order_log import SILENCE, LogColumns, OrderLog, read_log
from app.engine.features.calendar import calendar_day
from app.engine.money.purchase_figures import (
    Backtest,
    ProbablyGone,
    ValueDecile,
    probably_gone,
    value_deciles,
)
from app.engine.money.purchases import WEEKS_A_YEAR, Buyers
from app.engine.stats.held_out import HeldOut
from app.engine.stats.purchase_process import DAYS_A_WEEK, Variant
from app.engine.tables.table import Table
from app.engine.training.figures import Figures, RowsLeftOut, optional
from app.engine.training.specification import Name, Specification
from app.engine.training.training import Work
from app.errors import Note, Problem

# Four weeks to learn from, and four to be judged on.
_SHORTEST_LOG_DAYS = 56
# With fewer, seven parameters would be guesses.
_FEWEST_REPEAT_BUYERS = 20
# Only when each time of year has come twice can a season be told from a trend.
_WEEKS_FOR_A_SEASON = 2 * WEEKS_A_YEAR
_ALSO_FOR_A_VALUATION = (
    "backtest_far_off",
    "season_unknown",
    "no_dropout",
    "one_time_buyers_alive",
)


class PurchasesOptions(Specification):
    amount_column: Name | None = Field(
        None,
        description="With `kind: purchases`: what each row of the log brought. A return is "
        "negative. Omitted: the model counts purchases only.",
    )
    variant: Variant | None = Field(
        None,
        description="With `kind: purchases`: `mbg` (MBG/NBD, the default) lets a customer drop "
        "out after any purchase, and `bg` (BG/NBD) only after a repeat one.",
    )


class PurchasesFigures(Figures):
    variant: Variant | None = optional("Of an order log: `mbg` or `bg`.")
    amount_column: str | None = optional("Of an order log: the column with the amounts, if any.")
    as_of: date | None = optional("Of an order log: the last day that counts.")
    customers: int | None = optional("Of an order log: how many have bought.")
    repeat_buyers: int | None = optional("How many of them have bought on more than one day.")
    backtest: Backtest | None = None
    value_deciles: list[ValueDecile] | None = optional("Of an order log: the next year's revenue.")
    probably_gone: ProbablyGone | None = None


class PurchasesFamily(Family[PurchasesOptions]):
    options = PurchasesOptions
    model = PurchasesModel
    outputs = frozenset({"purchases"})

    @property
    def accepts(self) -> Collection[str]:
        return ("kind", "id_column", "date_column", "amount_column", "as_of", "variant", "where")

    def chosen_by(self, options: PurchasesOptions) -> str | None:
        return "kind: purchases" if str(options.kind) == "purchases" else None

    def kind(self, options: PurchasesOptions) -> ModelKind:
        if not (options.id_column and options.date_column):
            raise ValueError(
                "`kind: purchases` needs the customer of each order as `id_column`, and its day "
                "as `date_column`"
            )
        return "purchases"

    def train(self, table: Table, options: PurchasesOptions, work: Work) -> Trained[PurchasesModel]:
        assert options.id_column and options.date_column
        columns = LogColumns(options.id_column, options.date_column, options.amount_column)
        log = read_log(table, columns, options.where, options.as_of)
        summary, variant = log.summary(log.as_of), options.variant or "mbg"
        _require_enough(log, summary.buyers, columns)
        work.progress(0.3)
        tested, record = backtest(log, variant)
        work.progress(0.6)
        fits = fit_buying(summary.buyers, variant, has_amounts=log.has_amounts)
        by_equation, spend = fits.coefficients(), fits.buying.spend
        coefficients = [each for rows in by_equation.values() for each in rows]
        notes = [*_notes(log, tested), *log.notes, *fits.notes(summary.buyers, coefficients)]
        model = PurchasesModel(
            variant=variant,
            id_column=columns.id,
            date_column=columns.date,
            amount_column=columns.amount,
            where=options.where,
            start=calendar_day(log.start),
            estimates={each.term: each.estimate for each in coefficients},
            plausible=fits.plausible(),
            observed_mean=spend.observed_mean if spend else 1.0,
            paying_share=spend.paying_share if spend else 1.0,
            record=record,
            backtest=tested,
            cautions=[note for note in notes if note["code"] in _ALSO_FOR_A_VALUATION],
        )
        next_year, selection = fits.buying.prospect(summary.buyers, WEEKS_A_YEAR), log.selection
        figures = PurchasesFigures(
            method="mle",
            rows_used=int(selection.used.sum()),
            rows_left_out=RowsLeftOut.of(selection),
            study=log.findings,
            id_column=columns.id,
            date_column=columns.date,
            amount_column=columns.amount,
            features=[name for name in columns if name],
            coefficients=coefficients,
            statistics=fits.statistics(),
            notes=notes,
            variant=variant,
            as_of=calendar_day(log.as_of),
            customers=len(summary.numbers),
            repeat_buyers=int(np.count_nonzero(summary.buyers.histories.repeats)),
            backtest=tested,
            value_deciles=value_deciles(next_year),
            probably_gone=probably_gone(next_year, summary.past_spend)[1],
        )
        rows = {name: dict(enumerate(each)) for name, each in by_equation.items()}
        # The backtest stands in for held-out scores, which would be rows of single customers.
        return Trained(model, figures, rows, {}, HeldOut.unweighted(np.zeros(0), np.zeros(0)))


def _require_enough(log: OrderLog, buyers: Buyers, columns: LogColumns) -> None:
    for note in log.notes:
        if note["code"] == SILENCE:  # A model would learn that everybody leaves.
            raise Problem(SILENCE, note["message"])
    if (days := round(log.weeks * DAYS_A_WEEK)) < _SHORTEST_LOG_DAYS:
        raise Problem(
            "log_too_short",
            f"The log covers {counted(days, 'day')}, up to {calendar_day(log.as_of)}. It takes "
            f"{_SHORTEST_LOG_DAYS} days to learn how customers come back and to test that. Send a "
            "longer log.",
        )
    if (repeating := np.count_nonzero(buyers.histories.repeats)) < _FEWEST_REPEAT_BUYERS:
        raise Problem(
            "too_few_repeat_buyers",
            f"Of {counted(log.customers, 'customer')}, {repeating} bought on more than one day, "
            f"and the model needs {_FEWEST_REPEAT_BUYERS} such repeat buyers. Send a longer log, "
            f"and check that '{columns.id}' names the customer and not the order.",
        )
    if (priced := int(paying(buyers).sum())) < _FEWEST_REPEAT_BUYERS:
        raise Problem(
            "too_few_amounts",
            f"'{columns.amount}' has an amount above 0 for the repeat purchases of "
            f"{counted(priced, 'customer')}, and a model of spend needs {_FEWEST_REPEAT_BUYERS}. "
            "Leave out `amount_column` to count purchases only.",
            column=columns.amount,
        )


def _notes(log: OrderLog, tested: Backtest) -> list[Note]:
    said = {}
    if miss(tested) > FAR_OFF:
        said["backtest_far_off"] = (
            f"The backtest missed its total by more than {FAR_OFF:.0%}. A season, a trend or a "
            "promotion can do that, and the model knows none of them."
        )
    if log.weeks < _WEEKS_FOR_A_SEASON:
        said["season_unknown"] = (
            "The log covers less than two years, which is too short to show a season. If sales "
            "depend on the time of year, the forecast and its range may both miss."
        )
    if not log.has_amounts:
        said["no_amounts"] = (
            "With no `amount_column`, the model counts purchases. A valuation's `order_value` "
            "turns them into money."
        )
    return [Note(code=code, message=message) for code, message in said.items()]
