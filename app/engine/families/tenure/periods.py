"""Customers as the periods in which they were at risk, and in which the export would show it."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from app.engine.families.tenure.records import DAYS_A_UNIT, EXPORTED, SINCE_LEAVING, WINDOW, Tenure
from app.engine.features.terms import Factor, Term
from app.engine.stats.arrays import Floats, Integers, sums_by
from app.engine.training.sample import Leads, Sample

# Bounds the rows that one customer becomes, apart from those at renewals.
_MOST_BANDS = 24
_MOST_RENEWALS = 40
# Bands widen with this power of their number, since risk changes fastest early on.
_WIDENING = 1.7
# A leaver with no date of leaving is spread over so many possible ones.
_POSSIBLE_DATES = 12
# The baseline gets a knot for every so many leavers, up to the most.
_EVENTS_PER_KNOT = 100
_MOST_KNOTS = 6
# So many leavers lie beyond the last knot.
_LATE_LEAVERS = 20
# Longer than any history, in any unit.
_EVER = 1e5


class Spells(NamedTuple):
    """Stretches of tenure that customers were seen to survive. `shares` add up to 1 for each.

    `ages` are the times from joining until the export.
    """

    customers: Integers
    ages: Floats
    starts: Floats
    ends: Floats
    shares: Floats


class Exposure:
    """A period's tenure is the number of periods completed before it.

    An export of recent leavers lacks all who left earlier, so it shows the others at risk only
    from the start of its window: their entry is delayed.
    """

    def __init__(self, sample: Sample, tenure: Tenure) -> None:
        frame, self.leavers = sample.frame, np.flatnonzero(sample.outcomes > 0)
        values, left = frame.numbers(tenure.column), sample.outcomes > 0
        if tenure.is_date:
            reached, survived = values, np.where(left, np.floor(values), values)
        else:
            survived = np.floor(values)
            if tenure.counts_last_period:
                survived[left] = np.maximum(np.ceil(values[left]) - 1, 0)
            reached = survived + left
        self.last_periods = survived[self.leavers]
        since, window = np.where(left, frame.numbers(SINCE_LEAVING), 0.0), frame.numbers(WINDOW)
        undated = np.isnan(since) & (window < reached.max(initial=0))
        # No leaver joined before the oldest customer did.
        latest = np.minimum(window, reached.max(initial=0) - reached + 1)[undated]
        steps = (np.arange(_POSSIBLE_DATES) + 0.5) / _POSSIBLE_DATES
        customers = np.append(np.flatnonzero(~undated), np.flatnonzero(undated).repeat(len(steps)))
        since = np.append(np.nan_to_num(since[~undated]), np.outer(latest, steps))
        if not tenure.is_date:
            # A leaver's last period counts whole, though they left in its middle on average.
            since = since - 0.5 * left[customers]
        ends = survived[customers]
        ages = reached[customers] + since
        starts = np.clip(ages - window[customers], 0, ends)
        shares = np.where(undated[customers], 1 / len(steps), 1)
        self.spells, self._customers = Spells(customers, ages, starts, ends, shares), frame.rows
        self._clock = None
        exported = frame.numbers(EXPORTED).max(initial=0)
        if (past := tenure.past_levels) and not np.isnan(exported):
            # Time runs faster where churn was higher. Before and after, the nearest level holds.
            lengths = np.array([_EVER, *[past.step] * len(past.levels), _EVER])
            levels = np.array([1, *past.levels, past.levels[-1]])
            since_then = (exported - past.day) / DAYS_A_UNIT[tenure.unit]
            times, run = (np.append(0, np.cumsum(each)) for each in (lengths, lengths * levels))
            self._clock = times - _EVER + since_then, run

    def survived(self, start: float, stop: float) -> Floats:
        """How many of the periods from `start` until `stop` each customer survived.

        A period counts by its level of churn over today's, so that a fit gives today's risk.
        """
        spells = self.spells
        first, last = np.maximum(spells.starts, start), np.minimum(spells.ends, stop)
        if self._clock:
            first, last = (-np.interp(spells.ages - each, *self._clock) for each in (first, last))
        overlap = (last - first).clip(min=0)
        return sums_by(spells.customers, spells.shares * overlap, self._customers)

    def life_table(self, counts: Floats, periods: int) -> tuple[Floats, Floats]:
        """The leavers, and those at risk, in each of the first so many periods."""
        weights = self.spells.shares * counts[self.spells.customers]
        last = np.minimum(self.last_periods, periods).astype(int)
        leavers = sums_by(last, counts[self.leavers], periods + 1)[:periods]
        before, through = (
            time_below(each, weights, periods) for each in (self.spells.starts, self.spells.ends)
        )
        return leavers, (through - before).clip(min=0) + leavers


def time_below(ends: Floats, weights: Floats, periods: int) -> Floats:
    """The time in each of the first so many periods that lies before these ends."""
    whole = np.minimum(ends, periods).astype(int)
    ended = sums_by(whole, weights, periods + 1)
    partly = sums_by(whole, weights * (ends - whole), periods + 1)
    time: Floats = weights.sum() - np.cumsum(ended) + partly
    return time[:periods]


class Periods:
    """Gathers periods in bands, each one row with a count, so that years of days stay a few rows.

    Those who leave in a band and those who survive it stand at the same tenure, its middle. If
    they did not, a fit could tell them apart by that alone.
    """

    def __init__(self, sample: Sample, tenure: Tenure) -> None:
        self.tenure = tenure
        end = np.floor(sample.frame.numbers(tenure.column).max(initial=0)) + 1
        edges = np.linspace(0, 1, _MOST_BANDS + 1) ** _WIDENING * end
        edges = np.maximum(np.round(edges), np.arange(_MOST_BANDS + 1))
        if renewal := tenure.renewal:
            starts = renewal.origin + renewal.cycle * np.arange(_MOST_RENEWALS)
            edges = np.concatenate([edges, starts, starts + renewal.width])
        self.edges = np.unique(edges.clip(max=end))
        self.middles = (self.edges[:-1] + self.edges[1:] - 1) / 2

    def band_of(self, periods: Floats) -> Integers:
        return np.searchsorted(self.edges[1:-1], periods, side="right")

    def survivals(self, exposure: Exposure) -> tuple[Integers, Integers, Floats]:
        """An entry for each band that a customer survived any of: who, which, and how long."""
        customers, bands, lengths = [], [], []
        for band, (start, stop) in enumerate(pairwise(self.edges)):
            survived = exposure.survived(start, stop)
            customers.append(np.flatnonzero(survived))
            bands.append(np.full(len(customers[-1]), band))
            lengths.append(survived[customers[-1]])
        return np.concatenate(customers), np.concatenate(bands), np.concatenate(lengths)

    def expand(self, sample: Sample) -> Sample:
        exposure = Exposure(sample, self.tenure)
        customers, bands, lengths = self.survivals(exposure)
        owners = np.append(customers, exposure.leavers)
        periods = sample.take(owners)
        tenure = self.middles[np.append(bands, self.band_of(exposure.last_periods))]
        ones = np.ones(len(exposure.leavers))
        return replace(
            periods,
            frame=periods.frame.with_columns({self.tenure.column: tenure}),
            outcomes=np.concatenate([np.zeros(len(tenure) - len(ones)), ones]),
            counts=periods.counts * np.append(lengths, ones),
            leads=Leads(sample.frame, sample.counts, owners),
        )

    def baseline_terms(self, periods: Sample) -> list[Term]:
        """A power of tenure, bent at a few knots where there are leavers enough to show it."""
        column = self.tenure.column
        terms: list[Term] = [(Factor(column, "log1p"),)]
        tenure, counts = periods.frame.numbers(column), periods.counts
        # The curve's end sets the risk for all later tenure, so some leavers must lie beyond it.
        late = max(1 - _LATE_LEAVERS / max(periods.events, 1), 0)
        last = np.quantile(tenure, late, weights=counts * periods.outcomes, method="inverted_cdf")
        shares = np.linspace(0, 1, min(int(periods.events / _EVENTS_PER_KNOT), _MOST_KNOTS))
        exposure = counts * (tenure <= last)
        knots = np.unique(np.quantile(tenure, shares, weights=exposure, method="inverted_cdf"))
        if len(knots) > 1:
            terms.append((Factor(column, "curve", knots=tuple(knots.tolist())),))
        return terms
