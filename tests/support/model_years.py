"""A model that is trained on a synthetic export, and then scores a year of its market."""

from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
from scipy import optimize, stats
from scipy.special import expit

from app.engine.decisions.record import ledger as ledgers
from app.engine.decisions.record import vetting
from app.engine.decisions.record.alarm import judge
from app.engine.decisions.record.due import wins_due
from app.engine.decisions.record.outcomes import CASE, OutcomeTerms, read_outcomes
from app.engine.decisions.record.promises import Promiser, horizon_of, no_is_final
from app.engine.decisions.record.track_record import track_record
from app.engine.decisions.unseen import trace_of
from app.engine.features.calendar import calendar_day, day_number
from app.engine.scorecard.table_scores import score_table
from app.engine.tables.table import Column, Table
from tests.support.training import as_version, fit, table_of

# Day 0, the first after the training export.
START = int(day_number(date(2025, 1, 1)))
YEAR = 365
_TYPES = {"id": "text", "created": "date", "status": "category", "closed": "date"}
_TYPES |= {"source": "category", "fit": "number", "visits": "number"}


class Keeper:
    """Takes outcomes in as the service does, with the ledger in memory."""

    def __init__(self, version, scores, recipe=None, maturity_days=None):
        self.version, self.scores, self.recipe = version, scores, recipe
        self.horizon = horizon_of(version.model, recipe, maturity_days)
        self.promisers = {1: Promiser.of(version.model, version.figures)}
        self.ledger, self.standing = ledgers.EMPTY, "too_early"

    def take(self, export, day, **terms):
        today, terms = START + day, OutcomeTerms(**terms)
        scored, version = self.scores.filter(pl.col("scored_on") <= today), self.version
        reading = read_outcomes(terms, version.model, self.recipe, scored, export, today)
        reading = vetting.vetted(reading, terms, scored, version, self.horizon, today)
        new = scored.join(self.ledger, CASE, "anti")
        changed = ledgers.entries(self.ledger, new, reading, self.horizon, lambda _: version, today)
        self.ledger = ledgers.with_entries(self.ledger, changed)
        self._last = terms, reading, scored
        return self

    def vouch(self):
        """The record, unless the last outcomes leave a question open."""
        (terms, reading, scored), record = self._last, self.record()
        if terms.missing_means_no is None:
            vetting.ask_if_chosen_by_outcome(
                record, reading, scored, self.ledger, self.version, self.horizon
            )
        vetting.ask_how_long_a_replay_had(record, reading, self.horizon)
        return record

    def look(self):
        final_no = no_is_final(self.version.figures)
        cells = wins_due(self.ledger, self.horizon, self.promisers, final_no=final_no).cells
        self.standing, self.stretch = judge(cells, self.horizon.days, self.standing)
        return self.standing

    def record(self):
        return track_record(self.ledger, self.horizon, self.promisers, self.version.figures)


def first_scores(version, leads, days, **flags):
    scores = score_table(version.model, leads, reasons=False)
    return pl.DataFrame(
        {"lead_id": leads.text("id"), "scored_on": START + days, "version": 1}
        | {"value": scores.values, "grade": scores.grades}
        | {"allows_for_age": False, "shown_closed": False, **flags},
        ledgers.FIRST_SCORE,
    )


class ModelYear:
    """Nine in ten wins take at most `cycle_days`. A fifth of the other leads are never closed.

    The truth bends where the model is straight, and each week has some luck of its own.
    """

    def __init__(
        self, seed, leads_a_day=30, cycle_days=45, win_rate=0.2, past_days=YEAR, **request
    ):
        random, self.cycle_days = np.random.default_rng(seed), cycle_days
        days = np.arange(-past_days, YEAR)
        self.days = days = days.repeat(random.poisson(leads_a_day, len(days)))
        size, shape = len(days), random.uniform(1.2, 3)
        source, good, visits = (
            random.integers(0, 4, size),
            random.normal(size=size),
            random.poisson(3, size),
        )
        log_odds = random.normal(0, 0.4, 4)[source] + 0.7 * good + 0.6 * np.log1p(visits)
        log_odds += random.normal(0, 0.05, size)[(days + past_days) // 7]
        level = optimize.brentq(lambda x: expit(log_odds + x).mean() - win_rate, -12, 6)
        self.wins = random.random(size) < expit(log_odds + level)
        waits = random.gamma(shape, cycle_days / stats.gamma(shape).ppf(0.9), size)
        waits *= np.where(self.wins, 1, random.uniform(0.5, 1.5))
        self.ends = np.where(
            self.wins | (random.random(size) < 0.8), days + np.floor(waits), np.inf
        )
        self._would_fall = random.random(size) < 1 / 3
        self._fields = pl.DataFrame(
            {
                "id": [f"L{number}" for number in range(size)],
                "created": _as_dates(days),
                "source": np.array(["web", "event", "partner", "referral"])[source],
                "fit": good.round(2),
                "visits": visits,
                "closed": _as_dates(self.ends),
            }
        ).cast(pl.String)
        past = table_of(self.frame(-1, since=-past_days).to_dict(as_series=False))
        coding = {"positive": ["Won"], "negative": ["Lost"], "id_column": "id"}
        version = as_version(fit(past, "status", **coding | request), past, **coding)
        # As after a sync's retraining: a trace is quicker to ask each week than the rows are.
        self.version = replace(
            version, past=lambda: None, trace=trace_of(version.model, version.past())
        )

    def frame(self, day, since=0, fall_on=np.inf):
        """At the end of `day`. From `fall_on`, a third of the wins that would come are lost."""
        statuses = np.where(self.ends <= day, self._won(fall_on), 2)
        status = pl.Series(["Lost", "Won", "Open"]).gather(statuses)
        closed = pl.when(status != "Open").then("closed")
        rows = self._fields.with_columns(closed, status=status)
        return rows.filter((self.days >= since) & (self.days <= day))

    def export(self, day, since=0, fall_on=np.inf):
        return as_table(self.frame(day, since, fall_on))

    def ledger(self, scores, day, fall_on=np.inf):
        """What reading that day's export would give, in a tenth of the time."""
        scores = scores.filter(pl.col("scored_on") <= START + day)
        rows = scores["lead_id"].str.slice(1).cast(int).to_numpy()
        closed = np.where(self.ends[rows] <= day, START + self.ends[rows], np.nan)
        known = {
            "outcome": np.where(np.isnan(closed), np.nan, self._won(fall_on)[rows]),
            "arrived_on": START + self.days[rows],
            "closed_on": closed,
        }
        return scores.hstack(pl.DataFrame(known, nan_to_null=True).cast(pl.Int64)).with_columns(
            read_on=START + day, dated=True, export=pl.lit("whole"), trained_on=False
        )

    @staticmethod
    def date(day):
        return calendar_day(START + day)

    def _won(self, fall_on):
        return self.wins & ~(self._would_fall & (self.ends >= fall_on))

    def keeper(self, every_days=1, since=0):
        """Each lead is scored on the first such day on which it is there and has not closed."""
        scored_on = np.maximum(-(-self.days // every_days) * every_days, 0)
        rows = (self.days >= since) & (self.ends >= scored_on)
        leads = as_table(self._fields.filter(rows))
        return Keeper(self.version, first_scores(self.version, leads, scored_on[rows]))


def as_table(frame):
    columns = [Column(name=name, type=_TYPES.get(name, "category")) for name in frame.columns]
    for column in columns:
        column.earliest = "2023-01-01" if column.type == "date" else None
    return Table.of_cells(frame.cast(pl.String).get_columns(), columns)


def _as_dates(days):
    days = pl.Series(np.where(np.isinf(days), np.nan, days + START), nan_to_null=True)
    return days.cast(pl.Int32).cast(pl.Date)


def watch(year, *, looks_every=7, scores_every=1, fall_on=180):
    """The furthest that a healthy year is off, where 1 raises the alarm; and whether a fall is
    caught within two sales cycles."""
    keeper, furthest = year.keeper(scores_every), 0.0
    for day in range(looks_every + 6, YEAR, looks_every):
        keeper.ledger = year.ledger(keeper.scores, day)
        if keeper.look() != "too_early":
            furthest = max(furthest, keeper.stretch.miss)
    for day in range(fall_on + 2 * year.cycle_days, fall_on, -looks_every):
        keeper.ledger, keeper.standing = year.ledger(keeper.scores, day, fall_on), "in_range"
        if keeper.look() == "below":
            return furthest, True
    return furthest, False
