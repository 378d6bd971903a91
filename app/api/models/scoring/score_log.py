"""Scores wait in memory, and a thread of their process writes them, so no score waits for that."""

import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl
import sqlalchemy as sa
import structlog

from app.api.models.scoring.log_rows import LONGEST_ID, write_scores
from app.api.models.scoring.open_leads import open_rows
from app.api.models.stored import LoadedVersion
from app.engine.scorecard.table_scores import Scores
from app.engine.tables.table import Column, Table
from app.platform.db import is_outage
from app.platform.runtime import Runtime

log = structlog.get_logger()

# Batches and files are written at the next look. Single scores gather for longer, since rows that
# are written together share their pages and their commit.
_LOOK_SECONDS, _GATHERING_SECONDS = 0.1, 1.0
# While the database is down, a process keeps so much, which is about five million scores.
_MOST_BYTES = 200 * 1024**2
# As many single scores as can come in while one attempt to write times out.
_MOST_SINGLES = 500_000
# A reader waits for so much to be written, which takes a second or two.
_BYTES_WORTH_A_WAIT = 4 * 1024**2

# The version, the id, the time, the value, the grade, `allows_for_age` and the outcome's field.
_Single: TypeAlias = tuple[LoadedVersion, str, int, float, str, bool, str | None]


class _Block(NamedTuple):
    name: str
    version: int
    rows: pl.DataFrame
    size: int


class ScoreLog:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._is_on = runtime, runtime.settings.score_log_days > 0
        self._singles: deque[_Single] = deque()
        self._blocks: deque[_Block] = deque()
        self._bytes = self._dropped = 0
        self._counting, self._writing = threading.Lock(), threading.Lock()
        self._due_at = 0.0
        runtime.repeat(self._flush_if_due, seconds=_LOOK_SECONDS, name="score_log")
        runtime.before_closing.append(self._close)

    def add_lead(
        self,
        version: LoadedVersion,
        lead: Mapping[str, Any],
        score: Mapping[str, Any],
        *,
        allows_for_age: bool = False,
    ) -> None:
        """This runs on the event loop, so all that can be done later is."""
        if score["id"] is None or not self._is_on:
            return
        if len(self._singles) >= _MOST_SINGLES:
            self._dropped += 1
            return
        model, now = version.scorecard, time.time_ns() // 1000
        lead_id, value = _as_text(score["id"]), score[model.value_name]
        outcome = None if (shown := lead.get(model.target)) is None else _as_text(shown)
        self._singles.append(
            (version, lead_id, now, value, score["grade"], allows_for_age, outcome)
        )

    def add_batch(
        self, version: LoadedVersion, scored: Iterable[tuple[Mapping[str, Any], Mapping[str, Any]]]
    ) -> None:
        for lead, score in scored:
            self.add_lead(version, lead, score)
        self._due_at = 0.0

    def add_table(self, version: LoadedVersion, table: Table, scores: Scores) -> None:
        model = version.scorecard
        column = table.find(model.id_column or "") or table.find("id")
        if column is None or not self._is_on:
            return
        rows = pl.DataFrame(
            {
                "lead_id": table.text(column.name),
                # Two rows with one id are two scores.
                "scored_at": time.time_ns() // 1000 - np.arange(table.rows)[::-1],
                "value": scores.values,
                "grade": scores.grades,
                "allows_for_age": False,
                "shown_closed": ~open_rows(version, table) if table.find(model.target) else False,
            }
        )
        self._keep(version, rows.filter(table.why_not_a_lead().is_null()))
        self._due_at = 0.0

    def flush(self) -> None:
        """Write what was scored until now. What cannot be written stays for the next time."""
        with self._writing:
            self._gather_singles()
            if dropped := self._dropped:
                self._dropped = 0
                log.warning("scores_not_logged", scores=dropped)
            for _ in range(len(self._blocks)):
                block = self._blocks[0]
                self._write(block)
                self._blocks.popleft()
                with self._counting:
                    self._bytes -= block.size

    def catch_up(self) -> None:
        """So that a caller reads the score that it has just been given."""
        if self._bytes <= _BYTES_WORTH_A_WAIT:
            self.flush()

    def _flush_if_due(self) -> None:
        if time.monotonic() >= self._due_at:
            self._due_at = time.monotonic() + _GATHERING_SECONDS
            self.flush()

    def _write(self, block: _Block) -> None:
        try:
            write_scores(self._runtime, block.name, block.version, block.rows)
        except (sa.exc.DataError, sa.exc.IntegrityError, pl.exceptions.PolarsError):
            # The fault is in these rows, and they must not hold up all later ones.
            log.error("scores_not_logged", scores=block.rows.height, exc_info=True)

    def _gather_singles(self) -> None:
        by_version: dict[str, list[_Single]] = {}
        for _ in range(len(self._singles)):
            single = self._singles.popleft()
            by_version.setdefault(single[0].id, []).append(single)
        for singles in by_version.values():
            (version, *_), *columns, outcomes = zip(*singles, strict=True)
            names = ("lead_id", "scored_at", "value", "grade", "allows_for_age")
            rows = pl.DataFrame(dict(zip(names, columns, strict=True)))
            shown = Column(name=version.scorecard.target, type="category")
            cells = Table.of_cells([pl.Series(outcomes, dtype=pl.String)], [shown])
            closed = pl.Series(~open_rows(version, cells)) if any(outcomes) else False
            self._keep(version, rows.with_columns(shown_closed=closed))

    def _keep(self, version: LoadedVersion, rows: pl.DataFrame) -> None:
        """When it is full the newest go, since the track record rests on a lead's first score."""
        size = int(rows.estimated_size())
        with self._counting:
            if self._bytes + size > _MOST_BYTES:
                self._dropped += rows.height
                return
            self._bytes += size
        self._blocks.append(_Block(version.name, version.version, rows, size))

    def _close(self) -> None:
        try:
            self.flush()
        except Exception as error:
            lost = sum(block.rows.height for block in self._blocks)
            log.warning("scores_not_logged", scores=lost, exc_info=not is_outage(error))


@cache
def score_log(runtime: Runtime) -> ScoreLog:
    return ScoreLog(runtime)


def _as_text(value: object) -> str:
    """One that is too long stays so. JSON can hold half a character, which a table cannot."""
    text = str(value)[: LONGEST_ID + 1]
    return text if text.isascii() else text.encode(errors="replace").decode()
