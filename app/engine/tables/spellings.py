"""A column's distinct cells, so that work on a cell that repeats is done once."""

import re
from itertools import count

import numpy as np
import polars as pl

from app.engine.stats.arrays import Integers, Mask

# Up to so many cells, plain Python is done before Polars has planned a query.
FEW_CELLS = 256
# The same for telling cells apart, which is less work than parsing them.
_FEW_TO_HASH = 4000
# Spellings of up to this size stay in a core's cache while the cells are looked up among them.
_MOST_ENUM_BYTES = 50_000
# They usually hold every spelling of a column that has few.
_FIRST_ROWS = 20_000


def as_text(stored: pl.Series) -> pl.Series:
    return stored if stored.dtype == pl.String else stored.cast(pl.String)


def matching(cells: pl.Series, pattern: str) -> Mask:
    """Which cells match a pattern that means the same to Python and to Polars. No null does."""
    if len(cells) <= FEW_CELLS:
        search = re.compile(pattern).search
        return np.array([c is not None and bool(search(c)) for c in cells.to_list()], bool)
    found = cells.str.contains(pattern)
    return (found.fill_null(False) if found.has_nulls() else found).to_numpy()


def matches_by_column(cells: pl.DataFrame, pattern: str) -> Mask:
    """Which cells match, with a row for each column. One query serves, however many those are."""
    return matching(pl.concat(cells.get_columns()), pattern).reshape(cells.width, cells.height)


def to_enum(text: pl.Series, most_bytes: int) -> pl.Series | None:
    """The same cells as codes, unless their distinct spellings take more than `most_bytes`."""
    for known in (text.head(_FIRST_ROWS), text):
        spellings = known.drop_nulls().unique()
        if int(spellings.str.len_bytes().sum()) > most_bytes:
            return None
        coded = text.cast(pl.Enum(spellings), strict=False)
        if coded.null_count() == text.null_count():
            break
    return coded


def count_spellings(cells: pl.Series) -> tuple[pl.Series, Integers]:
    """The distinct ones of cells that are not null, commonest first, and the rows of each."""
    if isinstance(cells.dtype, pl.Enum):
        counts = np.bincount(cells.to_physical().to_numpy())
        seen = np.flatnonzero(counts)
        table = pl.DataFrame({"cell": cells.dtype.categories[seen], "count": counts[seen]})
    else:
        table = cells.alias("cell").value_counts()
    if table.height <= FEW_CELLS:
        ordered = sorted(table.rows(), key=lambda row: (-row[1], row[0]))
        spellings = pl.Series([cell for cell, _ in ordered], dtype=pl.String)
        return spellings, np.array([rows for _, rows in ordered], np.int64)
    table = table.sort("count", "cell", descending=[True, False])
    return table["cell"], table["count"].to_numpy().astype(np.int64)


def spellings_of(text: pl.Series) -> tuple[pl.Series, Integers]:
    """The distinct cells, and each row's position among them; a null comes after the last."""
    if len(text) <= _FEW_TO_HASH and text.dtype == pl.String:
        cells = text.to_list()
        distinct = [cell for cell in dict.fromkeys(cells) if cell is not None]
        places = {cell: place for place, cell in enumerate([*distinct, None])}
        positions = np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))
        return pl.Series(distinct, dtype=pl.String), positions
    coded = text if text.dtype == pl.Enum else to_enum(text, _MOST_ENUM_BYTES)
    if coded is None:
        return _many_spellings(text)
    assert isinstance(coded.dtype, pl.Enum)
    spellings, codes = coded.dtype.categories, coded.to_physical()
    if codes.has_nulls():
        codes = codes.cast(pl.UInt32).fill_null(len(spellings))
    return spellings, codes.to_numpy().astype(np.intp)


def _many_spellings(text: pl.Series) -> tuple[pl.Series, Integers]:
    """Sorting hashes is many times as quick as a table of strings that outgrows the cache."""
    filled = np.flatnonzero(text.is_not_null().to_numpy())
    cells = text.drop_nulls()
    for seed in count():
        hashes, kinds = np.unique(cells.hash(seed).to_numpy(), return_inverse=True)
        examples = np.empty(len(hashes), np.intp)
        examples[kinds] = np.arange(len(kinds))
        # Two different cells may have one hash, if hardly ever.
        if (cells[examples[kinds]] == cells).all():
            break
    positions = np.full(len(text), len(hashes))
    positions[filled] = kinds
    return cells[examples], positions
