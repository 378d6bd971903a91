from collections.abc import Collection
from dataclasses import replace
from datetime import date
from typing import Literal

import numpy as np
from pydantic import Field

from app.engine.explaining.number_formats import counted
from app.engine.families.family import Family, ModelKind, Trained
from app.engine.families.purchases.backtest import FAR_OFF, miss
from app.engine.families.purchases.features import find_features, read_features
from app.engine.families.purchases.layout import LogColumns, LogOptions, find_layout
from app.engine.families.purchases.learning import LearntBuying, learn_general, learn_textbook
from app.engine.families.purchases.model import PurchasesModel
from app.engine.families.purchases.order_log import SILENCE, OrderLog, read_log
from app.engine.families.purchases.textbook_fit import paying
from app.engine.features.calendar import calendar_day
from app.engine.money.purchase_figures import (
    Backtest,
    Habits,
    ProbablyGone,
    ValueDecile,
    probably_gone,
    value_deciles,
)
from app.engine.money.purchases import WEEKS_A_YEAR, Buyers
from app.engine.stats.held_out import HeldOut
from app.engine.stats.purchase_process import DAYS_A_WEEK, Variant
from app.engine.stats.spend import HEAVY_TAIL
from app.engine.tables.table import Table
from app.engine.training.figures import Coefficient, Figures, RowsLeftOut, optional
from app.engine.training.specification import Specification
from app.engine.training.training import TrainingContext
from app.errors import Note, Problem, ask_later, note, question, require_answers

# Four weeks to learn from, and four to be judged on.
_SHORTEST_LOG_DAYS = 56
# With fewer, seven parameters would be guesses.
_FEWEST_REPEAT_BUYERS = 20
# Only when each time of year has come twice can a season be told from a trend.
_WEEKS_FOR_A_SEASON = 2 * WEEKS_A_YEAR
_ALSO_FOR_A_VALUATION = (
    "backtest_far_off",
    "season_unknown",
    "season_seen_once",
    "ends_in_a_burst",
    "no_dropout",
    "one_time_buyers_alive",
)


class PurchasesOptions(LogOptions):
    variant: Literal["auto", Variant] | None = Field(
        None,
        description="With `kind: purchases`: `auto` (the default) adds a season, a trend and other "
        "habits where backtests bear them out, and uses the first order and any `features`. The "
        "textbook's `mbg` (MBG/NBD) lets a customer drop out after any purchase, and `bg` (BG/NBD) "
        "only after a repeat one.",
    )


class PurchasesFigures(Figures):
    variant: Literal["auto", Variant] | None = optional("Of an order log: `auto`, `mbg` or `bg`.")
    amount_column: str | None = optional("Of an order log: the column with the amounts, if any.")
    as_of: date | None = optional("Of an order log: the last day that counts.")
    customers: int | None = optional("Of an order log: how many have bought.")
    repeat_buyers: int | None = optional("How many of them have bought on more than one day.")
    backtest: Backtest | None = None
    habits: Habits | None = None
    value_deciles: list[ValueDecile] | None = optional("Of an order log: the next year's revenue.")
    probably_gone: ProbablyGone | None = None


class PurchasesFamily(Family[PurchasesOptions]):
    options = PurchasesOptions
    model = PurchasesModel
    outputs = frozenset({"purchases"})

    @property
    def accepts(self) -> Collection[str]:
        own = PurchasesOptions.model_fields.keys() - Specification.model_fields.keys()
        return ("kind", "id_column", "date_column", "as_of", "where", "features", *own)

    def chosen_by(self, options: PurchasesOptions) -> str | None:
        return "kind: purchases" if str(options.kind) == "purchases" else None

    def kind(self, options: PurchasesOptions) -> ModelKind:
        if not (options.id_column and options.date_column):
            raise ValueError(
                "`kind: purchases` needs the customer of each order as `id_column`, and its day "
                "as `date_column`"
            )
        if options.features and options.variant in ("bg", "mbg"):
            raise ValueError(f"`variant: {options.variant}` takes no `features`. Use `auto`")
        return "purchases"

    def train(
        self, table: Table, options: PurchasesOptions, work: TrainingContext
    ) -> Trained[PurchasesModel]:
        assert options.id_column and options.date_column
        columns = LogColumns(options.id_column, options.date_column, options.amount_column)
        layout = find_layout(table, columns, options)
        log = read_log(table, columns, layout, options.where, options.as_of)
        _ask_about_guests(log, columns.id)
        require_answers()
        variant = options.variant or "auto"
        features, unused = find_features(log, options.features or [])
        log = replace(log, features=read_features(log, features))
        summary = log.summary(log.as_of)
        _require_enough(log, summary.buyers, columns)
        work.progress(0.3)
        if variant == "auto":
            learnt = learn_general(log, summary.buyers, features, work)
        else:
            learnt = learn_textbook(log, summary.buyers, variant, work)
        tested, spend = learnt.backtest, learnt.buying.spend
        coefficients = [each for rows in learnt.coefficients.values() for each in rows]
        notes = [
            *_notes(log, learnt),
            *log.notes,
            *unused,
            *_of_the_fit(learnt, variant, coefficients),
        ]
        model = PurchasesModel(
            variant=variant,
            id_column=columns.id,
            date_column=columns.date,
            amount_column=columns.amount,
            layout=layout.model_copy(
                update={"guest_ids": sorted({*layout.guest_ids, *log.orders.guest_ids})}
            ),
            where=options.where,
            start=calendar_day(log.start),
            estimates={each.term: each.estimate for each in coefficients},
            structure=learnt.structure,
            plausible=learnt.plausible,
            observed_mean=spend.observed_mean if spend else 1.0,
            paying_share=spend.paying_share if spend else 1.0,
            record=learnt.record,
            backtest=tested,
            cautions=[each for each in notes if each["code"] in _ALSO_FOR_A_VALUATION],
        )
        next_year, selection = (
            learnt.buying.prospect(summary.buyers, WEEKS_A_YEAR),
            log.orders.selection,
        )
        # Without these, a newer log would give other sums for the same orders.
        needed = layout.columns("quantity") + layout.columns("order_number") * log.orders.has_lines
        figures = PurchasesFigures(
            method="mle",
            rows_used=int(selection.used.sum()),
            rows_left_out=RowsLeftOut.of(selection),
            study=log.findings,
            id_column=columns.id,
            date_column=columns.date,
            amount_column=columns.amount,
            features=[
                *dict.fromkeys(filter(None, (*columns, *needed, *(e.name for e in features))))
            ],
            roles=log.orders.roles,
            coefficients=coefficients,
            statistics=learnt.statistics,
            notes=notes,
            variant=variant,
            as_of=calendar_day(log.as_of),
            customers=len(summary.numbers),
            repeat_buyers=int(np.count_nonzero(summary.buyers.histories.repeats)),
            backtest=tested,
            habits=learnt.habits,
            value_deciles=value_deciles(next_year),
            probably_gone=probably_gone(next_year, summary.past_spend)[1],
        )
        rows = {name: dict(enumerate(each)) for name, each in learnt.coefficients.items()}
        # The backtest stands in for held-out scores, which would be rows of single customers.
        return Trained(model, figures, rows, {}, HeldOut.unweighted(np.zeros(0), np.zeros(0)))


def _ask_about_guests(log: OrderLog, column: str) -> None:
    if not (doubtful := log.orders.doubtful_guests):
        return
    listed = " and ".join(f"'{name}' has {each.orders:,} orders" for name, each in doubtful.items())
    busiest = max(each.busiest_customer for each in doubtful.values())
    ask_later(
        question(
            "guests_unknown",
            f"In '{column}', {listed}, and the busiest of the other customers has {busiest:,}. "
            "Which ids stand for many people, as a till's walk-in account does?",
            field="guest_ids",
            column=column,
            choices=[*log.orders.guest_ids, *doubtful],
            suggested=log.orders.guest_ids,
            remedy="List them in `guest_ids`, which may be empty.",
        )
    )


def _require_enough(log: OrderLog, buyers: Buyers, columns: LogColumns) -> None:
    for each in log.notes:
        if each["code"] == SILENCE:  # A model would learn that everybody leaves.
            remedy = each["message"].removeprefix(each["finding"]).strip()
            raise Problem(SILENCE, each["finding"], remedy=remedy, fields=["as_of"])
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
            "Without amounts, the model counts purchases only.",
            remedy="Leave out `amount_column` for that.",
            fields=["amount_column"],
            column=columns.amount,
        )


def _notes(log: OrderLog, learnt: LearntBuying) -> list[Note]:
    said, habits = {}, learnt.habits
    if miss(learnt.backtest) > FAR_OFF:
        cause = (
            "A promotion can do that, or a season or a change that the log had not yet shown."
            if habits
            else "A season, a trend or a promotion can do that, and the model knows none of them."
        )
        said["backtest_far_off"] = (
            f"The backtest missed its total by more than {FAR_OFF:.0%}. {cause}"
        )
    if log.weeks < _WEEKS_FOR_A_SEASON and not (habits and habits.seasonal_index):
        said["season_unknown"] = (
            "The log covers less than two years, which is too short to rule out a season. If sales "
            "depend on the time of year, the forecast and its range may both miss."
        )
    if learnt.buying.clock.without_one_offs != learnt.buying.clock:
        said["season_seen_once"] = (
            "Some months of the year are in the log only once, so a promotion in one looks like a "
            "season. The forecast repeats them, and its range allows for their being ordinary."
        )
    if (burst := learnt.buying.clock.burst_on(log.as_of)) > 1:
        said["ends_in_a_burst"] = (
            f"In the last two weeks that the model learnt from, customers bought {burst:.1f} times "
            "as often as usual. The forecast takes that to pass, as a promotion does. On that "
            "log, its range also allows for it to last."
        )
    notes = [note(code, finding) for code, finding in said.items()]
    if not log.has_amounts:
        finding = "With no amounts, the model counts purchases. A valuation can give each a value."
        notes.append(note("no_amounts", finding, remedy="That goes in its `order_value`."))
    return notes


def _of_the_fit(learnt: LearntBuying, variant: str, coefficients: list[Coefficient]) -> list[Note]:
    spend, said = learnt.buying.spend, {}
    if not learnt.shows_dropout:
        said["no_dropout"] = (
            "Nobody seems to drop out: slow buying explains the silences in this log. So "
            "all but a few count as alive, and a value far beyond the log's length is too high "
            "if customers do leave in time."
        )
    elif variant == "bg":
        said["one_time_buyers_alive"] = (
            "In BG/NBD, whoever has bought only once counts as alive, however long "
            "ago. The other variants let them drop out too."
        )
    if unsure := [each.term for each in coefficients if each.std_error is None]:
        said["boundary_maximum"] = (
            "The best fit is at or near a limit of the model, such as customers who are all "
            "alike in some respect. The forecasts hold, but there is no standard error for "
            f"{', '.join(unsure)}."
        )
    if spend and spend.q < HEAVY_TAIL:
        said["heavy_tailed_spend"] = (
            "A few customers spend far more than the rest. The spend expected of an unknown "
            "customer is held to the average in the log."
        )
    return [Note(code=code, message=message) for code, message in said.items()]
