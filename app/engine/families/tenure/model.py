import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from itertools import count, islice
from typing import Self

import numpy as np
from pydantic import Field

from app.engine.explaining.charts import Axis
from app.engine.explaining.report import Evidence, ModelReport
from app.engine.explaining.vocabulary import Vocabulary
from app.engine.families.family import Output
from app.engine.families.tenure.periods import Periods
from app.engine.families.tenure.records import (
    DAYS_A_UNIT,
    EXPORTED,
    SINCE_LEAVING,
    WINDOW,
    Tail,
    Tenure,
    read_tenure,
)
from app.engine.families.yes_or_no.model import YesOrNoModel, points
from app.engine.families.yes_or_no.outcome_type import YesOrNo
from app.engine.families.yes_or_no.report import probability_report
from app.engine.features.calendar import calendar_day, day_number, export_day, today
from app.engine.features.frame import Frame
from app.engine.money.lifetime import PER_YEAR, YEARS_FOLLOWED, Period
from app.engine.scorecard.scorecard import CHUNK_ROWS
from app.engine.scorecard.table_scores import read_leads
from app.engine.stats.arrays import Floats
from app.engine.stats.measures import Z95
from app.engine.tables.table import Table
from app.engine.training.figures import Coefficient
from app.engine.training.history import History
from app.engine.training.sample import Sample
from app.engine.training.specification import Specification

# The risk changes too slowly for more steps within one period to matter.
_MOST_STEPS_A_PERIOD = 12
_MOST_PERIODS_AT_ONCE = 64
_LONGEST_STAY_MONTHS = YEARS_FOLLOWED * PER_YEAR["month"]
# At a risk of a few percent.
_LOG_ODDS_A_PROBIT = 2.3


class TenureModel(YesOrNoModel, frozen=True):
    """Without a `tail`, the risk is level beyond the data. `tails` go with the `draws`.

    The `correction` of the log-odds makes a valuation agree with the life table. Scores lack it.
    """

    tenure: Tenure
    tail: Tail | None = None
    tails: list[Tail] = Field([])
    correction: float = 0.0

    @property
    def outputs(self) -> set[Output]:
        return {"churn_risk"} if self.meaning == "churn" else set()

    @property
    def predicts(self) -> str:
        return "a risk per period of tenure" if self.outputs else "how soon a win comes"

    @property
    def outcome_type(self) -> YesOrNo:
        return replace(super().outcome_type, period=self.tenure.unit)

    @property
    def clock_column(self) -> str:
        return self.tenure.column

    @property
    def clock_unit(self) -> str:
        return self.tenure.unit

    @property
    def words(self) -> Vocabulary:
        unit = self.tenure.unit
        if self.meaning == "win":
            return replace(super().words, judged=f"lead-{unit}s")
        return replace(
            super().words,
            one="customer",
            judged=f"customer-{unit}s",
            quantity="risk",
            change_in=f"the risk of leaving each {unit}, in percentage points,",
            describe_change=lambda size, way: f"a risk of leaving each {unit} {points(size)} {way}",
            axis=Axis(f"Risk in a {unit}", "percent"),
        )

    def expand(self, sample: Sample) -> Sample:
        return Periods(sample, self.tenure).expand(sample)

    def with_outlook(self, tails: list[Tail], correction: float, level_error: float) -> Self:
        """The first tail is the expected one. The other two also widen the draws."""
        tail, *plausible = tails
        luck = np.random.default_rng(2).normal(size=len(plausible))
        shifts = np.hypot(level_error, correction / Z95) * luck / np.sqrt(np.mean(luck**2))
        shifts /= 1 if self.link.is_log_odds else _LOG_ODDS_A_PROBIT
        draws = {
            name: [
                [first + shift, *rest]
                for (first, *rest), shift in zip(each, shifts.tolist(), strict=True)
            ]
            for name, each in self.draws.items()
        }
        return self.model_copy(
            update={"tail": tail, "tails": plausible, "draws": draws, "correction": correction}
        )

    def plausible_models(self) -> Iterator[Self]:
        tails = iter(self.tails)
        for model in super().plausible_models():
            yield model.model_copy(update={"tail": next(tails, None)})

    def risks_at(self, frame: Frame, tenures: Floats) -> Floats:
        if (tail := self.tail) is None:
            return self.values(frame.with_columns({self.tenure.column: tenures}))
        beyond = tenures > tail.start
        known = np.where(beyond, tail.folded(tenures), tenures)
        risks = self.values(frame.with_columns({self.tenure.column: known}))
        moved = (
            risks
            * math.exp(self.correction)
            * np.where(beyond, np.interp(tenures, tail.tenures, tail.factors), 1)
        )
        return moved / (moved + 1 - risks)

    def churn_risk(self, period: Period, window: float | None) -> "RiskByTenure":
        return RiskByTenure(self, period)

    def risk_from_joining(self, period: Period) -> "RiskByTenure | None":
        """None if training saw nobody at risk in their first year."""
        is_seen = self.tenures_seen()[0] < PER_YEAR[self.tenure.unit]
        return RiskByTenure(self, period, from_joining=True) if is_seen else None

    def tenures_seen(self) -> tuple[float, float]:
        """The shortest and the longest tenure over which the risk was fitted."""
        found = [each.recipe.encodings.get(self.tenure.column) for each in self.equations.values()]
        return (
            min((getattr(each, "low", 0.0) for each in found), default=0.0),
            max((getattr(each, "high", 0.0) for each in found), default=0.0),
        )

    def report(self, evidence: Evidence) -> ModelReport:
        report = probability_report(self, self.words, evidence, self.meaning)
        report.coefficients = self._without_baseline(evidence.figures.coefficients)
        report.about_validation = (
            f"A customer counts once for each {self.tenure.unit} in which they could have left."
        )
        return report

    def read_history(self, table: Table, spec: Specification) -> History:
        history, close = super().read_history(table, spec), self.study.close_column
        left = table.dates(close).values if close and table.find(close) else None
        if not np.isnan(day := self.day_of(table)):
            history.study.as_of = calendar_day(day)
        read_tenure(history, self.tenure, left, window_given=False)
        return history

    def keep_time_since_training(self, history: History) -> bool:
        """As in an export of recent leavers, everybody is at risk only from the window's start."""
        since, leavers = history.extras[SINCE_LEAVING], history.used & (history.outcomes == 1)
        if not self.study.as_of or not leavers.any() or np.isnan(since[leavers]).any():
            return False
        days = history.extras[EXPORTED] - day_number(self.study.as_of)
        window = np.minimum(history.extras[WINDOW], days / DAYS_A_UNIT[self.tenure.unit])
        history.leave_out(leavers & (since >= window), "seen_in_training", "they had left by then")
        history.extras[WINDOW] = window
        return True

    def day_of(self, table: Table) -> float:
        """The day of this export, which is not before that of the training data."""
        trained = day_number(self.study.as_of) if self.study.as_of else np.nan
        return float(
            np.fmax(export_day(table, self.tenure.column, self.study.close_column), trained)
        )

    def _without_baseline(self, coefficients: list[Coefficient]) -> list[Coefficient]:
        """The terms that bend risk over tenure mean nothing singly; its curve shows them."""
        recipe = self.main.recipe
        names = recipe.coefficient_names()
        baseline = {
            names[place]
            for term, span in recipe.spans.items()
            if any(factor.shape in ("curve", "log1p") for factor in term)
            for place in span
        }
        return [each for each in coefficients if each.term not in baseline]


@dataclass(frozen=True)
class RiskByTenure:
    model: TenureModel
    period: Period
    window: None = None
    from_joining: bool = False

    def read(self, customers: Table) -> Frame:
        """With the periods that each has completed as the tenure."""
        model, tenure = self.model, self.model.tenure
        frame = read_leads(model, customers).frame
        completed = np.floor(frame.numbers(tenure.column))
        if tenure.is_date:
            joined = customers.dates(tenure.column, model.sources[tenure.column].date_order).values
            days = (model.day_of(customers) - np.floor(joined)).clip(0)
            # The period that has begun is the next one only if most of it is left.
            completed = np.round(days / DAYS_A_UNIT[tenure.unit])
        return frame.with_columns({tenure.column: completed})

    def by_period(self, customers: Frame) -> Iterator[Floats]:
        """It ends once the risk is level, or has gone through its cycle often enough."""
        model, tenure = self.model, self.model.tenure
        level_from = model.tenures_seen()[1]
        if tenure.renewal or model.tail:
            level_from = max(level_from, YEARS_FOLLOWED * PER_YEAR[tenure.unit])
        units = PER_YEAR[tenure.unit] / PER_YEAR[self.period]
        retention = self._retention(customers, units)
        yield from (1 - each for each in islice(retention, math.ceil(level_from / units) + 1))
        if tenure.renewal:
            periods = max(round(tenure.renewal.cycle / units), 1)
            yield 1 - np.prod(list(islice(retention, periods)), axis=0) ** (1 / periods)

    def unseen_spread(self, customers: Frame) -> Floats:
        if (tail := self.model.tail) is None:
            return np.zeros(customers.rows)
        spreads: Floats = np.interp(
            customers.numbers(self.model.tenure.column), tail.tenures, tail.spreads
        )
        return spreads

    def periods_seen(self, customers: Frame) -> float:
        years_seen = self.model.tenures_seen()[1] / PER_YEAR[self.model.tenure.unit]
        return (years_seen - float(np.median(self.years_stayed(customers)))) * PER_YEAR[self.period]

    def first_day(self, customers: Table) -> date:
        """A list of tenures has no day of its own, and is taken as today's."""
        is_dated = self.model.tenure.is_date
        return calendar_day(self.model.day_of(customers) + 1 if is_dated else today())

    def years_stayed(self, customers: Frame) -> Floats:
        return (
            np.nan_to_num(customers.numbers(self.model.tenure.column), nan=np.inf)
            / PER_YEAR[self.model.tenure.unit]
        )

    def chance_of_staying_so_far(self, customers: Frame) -> Floats:
        months = (PER_YEAR["month"] * self.years_stayed(customers)).clip(max=_LONGEST_STAY_MONTHS)
        monthly = replace(self, period="month", from_joining=True)._retention(
            customers, PER_YEAR[self.model.tenure.unit] / PER_YEAR["month"]
        )
        chance = np.ones(customers.rows)
        for month, retention in enumerate(islice(monthly, math.ceil(months.max()))):
            chance *= retention ** (months - month).clip(0, 1)
        return chance

    def _retention(self, customers: Frame, units: float) -> Iterator[Floats]:
        """Each customer's chance of surviving the next period, of so many units, and so on."""
        rows = customers.rows
        present = (
            np.zeros(rows) if self.from_joining else customers.numbers(self.model.tenure.column)
        )
        steps = min(math.ceil(units), _MOST_STEPS_A_PERIOD)
        length = units / steps
        # A few customers are scored for many periods at once.
        periods = int(np.clip(CHUNK_ROWS // (rows * steps), 1, _MOST_PERIODS_AT_ONCE))
        repeated = customers.take(np.tile(np.arange(rows), periods))
        for first in count(step=periods):
            retention = np.ones(periods * rows)
            for step in range(steps):
                middles = (first + np.arange(periods)) * units + (step + 0.5) * length
                ahead = middles - 0.5 if length >= 1 else np.floor(middles)
                later = (ahead[:, None] + present).ravel()
                retention *= (1 - self.model.risks_at(repeated, later)) ** length
            yield from retention.reshape(periods, rows)
