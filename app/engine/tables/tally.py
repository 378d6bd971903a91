"""A column's cells with their counts, so that a profile looks at a repeated cell once."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import polars as pl

from app.engine.stats.arrays import Integers, Mask
from app.engine.tables.casting import Parsed
from app.engine.tables.spellings import as_text, count_spellings, matching

# Enough cells to rule a type out before the whole column is parsed.
_SAMPLE = 500


@dataclass(frozen=True)
class Tally:
    """Cells that are not null, with the rows that each stands for."""

    cells: pl.Series
    rows: Integers

    def count(self, parsed: Parsed) -> tuple[int, int]:
        """The rows that were read, and those that could not be."""
        read = self.total - self.rows[np.isnan(parsed.values)].sum()
        return int(read), int(self.rows[parsed.unreadable].sum())

    def shows(self, pattern: str) -> bool:
        """For a sample: a search of all its cells, a line each, which takes no query."""
        return re.search(pattern, self._lines) is not None

    def rows_like(self, pattern: str) -> int:
        return int(self.rows[matching(self.cells, pattern)].sum())

    def where(self, kept: Mask) -> "Tally":
        return Tally(self.cells.filter(kept), self.rows[kept])

    @property
    def is_counted(self) -> bool:
        """If it is not, each cell stands for one row, and may be there several times."""
        return self.total > len(self.cells)

    @cached_property
    def total(self) -> int:
        return int(self.rows.sum())

    @cached_property
    def listed(self) -> list[str]:
        return self.cells.to_list()

    @cached_property
    def _lines(self) -> str:
        return "\n".join(self.listed)


def tally_with_sample(stored: pl.Series) -> tuple[Tally, Tally]:
    """The whole tally has the distinct cells, commonest first, if they are few; or else all."""
    cells = stored.drop_nulls() if stored.has_nulls() else stored
    drawn = cells if len(cells) <= _SAMPLE else cells[_sampled_rows(len(cells))]
    sample = Counter(drawn.to_list())
    if 2 * len(sample) > len(drawn):
        whole = Tally(as_text(cells), np.ones(len(cells), np.int32))
    else:
        whole = Tally(*count_spellings(cells))
        # The commonest cells join in: a column of `n/a` with a few amounts is still one of numbers.
        sample.update(whole.cells.head(_SAMPLE).to_list())
    rows = np.fromiter(sample.values(), np.int64, len(sample))
    return whole, Tally(pl.Series(list(sample), dtype=pl.String), rows)


@lru_cache(maxsize=8)
def _sampled_rows(rows: int) -> pl.Series:
    # At random and not every nth, which could fall in step with a pattern in the rows.
    drawn = np.random.default_rng(0).integers(rows, size=_SAMPLE)
    return pl.Series(np.sort(drawn), dtype=pl.UInt32)
