"""Past deals on days on which they were open, and what was known of them by a later day."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from app.engine.stats.arrays import Floats, Integers, Mask, sums_by
from app.engine.tables.table import Table

# The curves learn from so many rows of winners, and as many others. A deal's rows repeat each
# other, so more would add little.
_FITTED_ROWS = 60_000
# A rewind looks ahead for as long as this share of the wins take, but for at most a quarter of the
# record. It needs so many such waits behind it.
_WINS_AWAITED, _PARTS_OF_THE_RECORD, _WAITS_BEHIND = 0.9, 4, 2
_REWINDS = 3
# A deal is stale if it has stayed longer than winners had on this share of their days.
_MOVED_ON = 0.98


class StageClock(BaseModel, frozen=True):
    """The columns that say where a deal stands, and since when.

    A plain export has one stage, which starts on the day in `arrival_column`. Snapshots have a
    `cut_off_column`, and the days are in the first of `stay_columns` that is filled. `stages` are
    keys, and an empty one is a blank. With `pooled`, one more stands for all that few deals had.
    """

    arrival_column: str | None = None
    cut_off_column: str | None = None
    stay_columns: list[str] = []
    stage_column: str | None = None
    stages: list[str] = [""]
    pooled: bool = False

    @property
    def count(self) -> int:
        return len(self.stages) + self.pooled

    @property
    def columns(self) -> list[str]:
        single = (self.arrival_column, self.cut_off_column, self.stage_column)
        return [*filter(None, single), *self.stay_columns]

    def read_stages(self, table: Table) -> Integers:
        """−1 for a stage that no past deal was open in."""
        if self.stage_column is None:
            return np.zeros(table.rows, int)
        levels, other = table.levels(self.stage_column), len(self.stages) if self.pooled else -1
        codes = {key: code for code, key in enumerate(self.stages)}
        return np.array([codes.get(key, other) for key in [*levels.keys, ""]])[levels.codes]

    def read_stays(self, table: Table, day: float | Floats) -> Floats:
        """NaN for a deal with no date. Snapshots stand as of their own cut-off."""
        if self.arrival_column:
            return np.maximum(day - np.floor(table.dates(self.arrival_column).values), 0)
        stays = np.full(table.rows, np.nan if self.stay_columns else 0.0)
        for name in self.stay_columns:
            stays = np.where(np.isnan(stays), table.numbers(name, ".").values, stays)
        return stays


class Known(NamedTuple):
    """What the record held at the start of `day`, for some `rows` from before it.

    `waits` are the days until the win, and infinite without one. For a deal that was still open,
    `latest` is the place of its row among the `open` ones; for any other it is −1.
    """

    day: float
    rows: Integers
    weights: Floats
    elapsed: Floats
    waits: Floats
    latest: Integers
    open: Integers

    def at_most(self, size: int) -> "Known":
        """About so many of the rows, half of them winners if there are enough."""
        weights = self.weights * sampling_weights(np.isfinite(self.waits), size // 2, seed=2)
        kept = weights > 0
        return self._replace(
            rows=self.rows[kept],
            weights=weights[kept],
            elapsed=self.elapsed[kept],
            waits=self.waits[kept],
            latest=self.latest[kept],
        )


@dataclass(frozen=True)
class Panel:
    """A row is a deal at the start of a day. It was read from the table's row in `sources`.

    `won_by` is the day after the win, or infinite. On `today` and on each of `rewind_days`, every
    open deal has a row. A rewind looks ahead for `window` days. The last two fields are those of
    a `Pipeline`.
    """

    clock: StageClock
    sources: Integers
    deals: Integers
    days: Floats
    stages: Integers
    stays: Floats
    won_by: Floats
    weights: Floats
    today: float
    rewind_days: list[float]
    window: float
    only_closed: bool = False
    no_is_final: bool = True

    @cached_property
    def fit_weights(self) -> Floats:
        return self.weights * sampling_weights(np.isfinite(self.won_by), _FITTED_ROWS, seed=3)

    @property
    def needed(self) -> Mask:
        """The rows that a fit or a rewind reads."""
        return (self.fit_weights > 0) | np.isin(self.days, [self.today, *self.rewind_days])

    def known_on(self, day: float) -> Known:
        rows = np.flatnonzero((self.days < day) & (self.fit_weights > 0))
        still_open = np.flatnonzero((self.days == day) & (self.won_by > day))
        places = np.full(self.deals.max() + 1, -1)
        places[self.deals[still_open]] = np.arange(len(still_open))
        days, won_by = self.days[rows], self.won_by[rows]
        waits = np.where(won_by <= day, won_by - days, np.inf)
        latest = np.where(won_by <= day, -1, places[self.deals[rows]])
        return Known(day, rows, self.fit_weights[rows], day - days, waits, latest, still_open)

    def winners(self, day: float) -> int:
        """How many deals had been won by then."""
        return int(np.count_nonzero(np.bincount(self.deals[self.won_by <= day])))

    def stale_after(self) -> list[float]:
        """For each stage. One in which no winner was seen has the longest stay of any deal."""
        won = self.won_by <= self.today
        stays = (self.stays[won & (self.stages == stage)] for stage in range(self.clock.count))
        return [float(np.quantile(x, _MOVED_ON) if len(x) else self.stays.max()) for x in stays]

    def stage_win_rates(self, known: Known) -> Floats:
        """As a CRM has them: of the closed deals that were once in a stage, the share won."""
        is_open = np.isin(self.deals, self.deals[known.open])
        rows = np.flatnonzero((self.days < known.day) & ~is_open)
        pairs = self.deals[rows].astype(np.int64) * self.clock.count + self.stages[rows]
        rows = rows[np.unique(pairs, return_index=True)[1]]
        closed, won = (
            sums_by(self.stages[rows], self.weights[rows] * each, self.clock.count)
            for each in (1.0, self.won_by[rows] <= known.day)
        )
        return won / np.maximum(closed, 1e-300)


def sampling_weights(won: Mask, most: int, *, seed: int) -> Floats:
    """0 for what a sample of about so many winners and as many others leaves out."""
    shares = np.minimum(most / np.maximum(np.bincount(won, minlength=2), 1), 1)[won.astype(int)]
    weights: Floats = (np.random.default_rng(seed).random(len(won)) < shares) / shares
    return weights


def plan_rewinds(oldest: float, first: float, today: float, waits: Floats) -> tuple[Floats, float]:
    """The days to go back to, the newest first, and how far to look ahead from them.

    The record starts on the day `first`, with deals that came in from the day `oldest` on. With too
    little behind it, a rewind would only show errors that today's longer record does not make. The
    newest is made in any case.
    """
    wait, part = np.quantile(waits, _WINS_AWAITED), (today - first) / _PARTS_OF_THE_RECORD
    window = float(np.ceil(min(wait, part)))
    days = today - window - np.ceil(min(window, 2 * part / _REWINDS)) * np.arange(_REWINDS)
    earliest = max(oldest + _WAITS_BEHIND * wait, first + part)
    return days[days >= min(earliest, days[0])], window
