"""Single columns from a query of many."""

from functools import cached_property, lru_cache, partial

import polars as pl

# Planning a query takes a step for each of the table's columns, however few it asks for. For the
# widest table that is as long as reading so many cells, so short columns are read in such blocks.
_CELLS_A_BLOCK = 250_000
# About 64 MB of short cells.
_BLOCKS_KEPT = 16


class ColumnReader:
    """Reading all columns, one at a time, takes time in proportion to the cells."""

    def __init__(self, cells: pl.LazyFrame, rows: int) -> None:
        self._cells = cells
        self._width = max(1, _CELLS_A_BLOCK // max(1, rows))
        kept = _BLOCKS_KEPT if rows <= _CELLS_A_BLOCK else 0
        self._block = lru_cache(kept)(partial(_columns_at, cells))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self._cells.collect_schema().names())}

    def __call__(self, name: str) -> pl.Series:
        position = self._positions[name]
        start = position - position % self._width
        block = self._block(range(start, min(start + self._width, len(self._positions))))
        return block.to_series(position - start)


def _columns_at(cells: pl.LazyFrame, positions: range) -> pl.DataFrame:
    # By position, because Polars reads the names `*` and `^…$` as patterns.
    return cells.select(pl.nth(positions)).collect()
