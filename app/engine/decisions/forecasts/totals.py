"""Sums over open deals, with ranges that hold their luck, the model's error and its misses."""

from dataclasses import dataclass

import numpy as np

from app.engine.decisions.forecasts.backtest import revenue_miss, unevenness
from app.engine.decisions.forecasts.figures import Expected
from app.engine.stats.arrays import Floats, Integers, sums_by
from app.engine.stats.measures import Interval
from app.engine.training.pipeline.amounts import Priced
from app.engine.training.pipeline.curves import Chances, States
from app.engine.training.pipeline.findings import TAIL, Pipeline, likely_range, miss_of

# Wins after waits that few past deals had time for are off by about this share.
_ERROR_OF_UNSEEN = 0.7


@dataclass(frozen=True)
class DealTotals:
    """Deals with the same number in `accounts` end alike, by this `correlation`.

    `worth` is by `amount_column`, which is spelt as the model's training data spelt it.
    """

    pipeline: Pipeline
    states: States
    chances: Chances
    accounts: Integers
    correlation: float
    worth: Priced | None
    amount_column: str | None

    @property
    def share_unseen(self) -> float:
        unseen = self.chances.unseen(self.states.stays, self.pipeline.days)
        return float(unseen.sum()) / max(float(self.chances.in_the_end.sum()), 1e-300)

    def expected(self, rows: Integers, days: tuple[float, float] | None = None) -> Expected:
        """In the end, or between two numbers of `days` from now."""
        pipeline, own = self.pipeline, self.chances.take(rows)
        final = chances = own.in_the_end
        if days:
            chances = own.within(days[1]) - own.within(days[0])
        unseen = own.unseen(self.states.stays[rows], pipeline.days, days[1] if days else np.inf)
        total = max(chances.sum(), 1e-300)
        doubt = (_ERROR_OF_UNSEEN * np.minimum(unseen, chances).sum() / total) ** 2
        if days:
            # Only a part of the past wins showed how many fall in these days.
            share = total / max(final.sum(), total)
            doubt += (1 - share) / (share * pipeline.winners + 1)
            doubt += unevenness(pipeline, days[1] - days[0]) ** 2 * (1 - share)
        ones, miss = np.ones(len(rows)), miss_of([each.wins for each in pipeline.rewinds])
        wins = self._sum(rows, chances, Priced(ones, 0 * ones), miss**2 + doubt)
        found = Expected(
            expected_wins=wins.value,
            expected_wins_low=min(round(wins.low), wins.value),
            expected_wins_high=max(round(wins.high), wins.value),
        )
        if self.worth:
            past = pipeline.amounts.get(self.amount_column or "")
            doubt += revenue_miss(pipeline, self.amount_column) ** 2
            doubt += past.factor_error**2 if past else 0
            worth = Priced(self.worth.amounts[rows], self.worth.variances[rows])
            revenue = self._sum(rows, chances, worth, doubt)
            found.expected_revenue, found.expected_revenue_low, found.expected_revenue_high = (
                revenue
            )
        return found

    def _sum(self, rows: Integers, chances: Floats, worth: Priced, doubt: float) -> Interval:
        """`doubt` is a further variance, as a share of the sum's square."""
        variances = worth.amounts**2 * chances * (1 - chances) + worth.variances * chances
        luck = float(variances.sum())
        if self.correlation:
            together = sums_by(self.accounts[rows], np.sqrt(variances))
            luck += self.correlation * (float(together @ together) - luck)
        states, final = self.states.take(rows), self.chances.in_the_end[rows]
        doubt += self.pipeline.curves.relative_error(states, final, worth.amounts) ** 2
        found = likely_range(float(worth.amounts @ chances), luck, doubt**0.5)
        # A few deals may bring nothing, and can bring no more than all.
        low = 0.0 if np.prod(1 - chances) > TAIL else found.low
        most = np.inf if worth.variances.any() else max(worth.amounts.sum(), found.value)
        return Interval(found.value, low, min(found.high, float(most)))
