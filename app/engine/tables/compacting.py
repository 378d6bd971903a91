"""Columns that repeat a few values, held as codes: hashed once, and not again at every use."""

import polars as pl

from app.engine.stats.threads import in_parallel
from app.engine.tables.grid import IN_MEMORY_BYTES
from app.engine.tables.spellings import to_enum
from app.engine.tables.table import ROW_NUMBER

# Parquet repeats a column's spellings in its schema and in every group of rows.
_MOST_SPELLING_BYTES, _ROWS_A_SPELLING_BYTE = 20_000, 10
_FIRST_ROWS = 10_000
# Each later query of one column pays for the types of all, which a wide table does not earn back.
_MOST_COLUMNS = 100


def compacted(cells: pl.LazyFrame, rows: int) -> pl.LazyFrame:
    names = cells.collect_schema().names()
    # The codes stay in memory, at about a byte a cell.
    if rows * len(names) > IN_MEMORY_BYTES or len(names) > _MOST_COLUMNS:
        return cells
    most_bytes = min(rows // _ROWS_A_SPELLING_BYTE, _MOST_SPELLING_BYTES)

    def coded(name: str) -> pl.Series | None:
        column = cells.select(name)
        if to_enum(column.head(_FIRST_ROWS).collect().to_series(), most_bytes) is None:
            return None
        return to_enum(column.collect().to_series(), most_bytes)

    found = in_parallel(coded, [name for name in names if name != ROW_NUMBER])
    codes = pl.DataFrame([column for column in found if column is not None])
    if codes.is_empty():
        return cells
    return pl.concat([cells.drop(codes.columns), codes.lazy()], how="horizontal").select(names)
