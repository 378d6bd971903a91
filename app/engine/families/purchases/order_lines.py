"""An order that has several rows: its fields, its total, and its copies in overlapping exports.

An order is known by the first of its rows. A row without a number is an order of its own.
"""

import numpy as np
import polars as pl

from app.engine.roles.orders import names_a_line, other_amounts
from app.engine.stats.arrays import Floats, Integers, Mask, sums_by
from app.engine.tables.table import Table

# The rest may be typos, or orders that were edited.
_NEARLY_ALL = 0.9
# A pattern that chance would give so rarely is taken for the export's doing.
_BY_CHANCE = 0.01
# Even where no other line is there twice, a few in a row may be.
_LEAST_SHARE_TWICE = 0.1
_FIRST_ROWS = 20_000
_ROUNDING = 0.01


def first_rows(keys: pl.Series) -> Integers:
    """For each row, the first with the same key. A null is like no other."""
    row = pl.int_range(pl.len())
    first = pl.when(pl.first().is_null()).then(row).otherwise(pl.col("row").min().over(pl.first()))
    return pl.DataFrame({"key": keys}).with_columns(row=row).select(first).to_series().to_numpy()


def hashed(*parts: Integers | Floats) -> pl.Series:
    return pl.DataFrame(list(parts), orient="col").hash_rows()


def order_fields(table: Table, orders: Integers) -> list[str]:
    """The columns that stand on one line of an order, and are blank on its others."""
    sizes = np.bincount(orders)
    continues = np.append(False, orders[1:] == orders[:-1])
    heads = np.append(continues[1:], False) & ~continues
    fields = []
    for column in table.columns:
        if not column.missing:
            continue
        filled = table.as_stored(column.name).is_not_null().to_numpy()
        on_first_lines = (filled & continues).sum() < (1 - _NEARLY_ALL) * (filled & heads).sum()
        # A file that was sorted has parted the lines.
        once = np.bincount(orders[filled], minlength=len(sizes))[sizes > 1] == 1
        if on_first_lines or once.mean() >= _NEARLY_ALL:
            fields.append(column.name)
    return fields


def repeats_on_lines(table: Table, column: str, orders: Integers, amounts: Floats) -> bool:
    """Whether a column has the whole order's amount on each of its lines.

    Lines can also have equal amounts of their own: where all things cost the same, where the name
    says so, or where another column has their sum.
    """
    rows = pl.DataFrame({"order": orders, "amount": amounts}).filter(amounts > 0)
    rows = rows.filter(pl.col("order").is_duplicated())
    if rows.is_empty() or names_a_line(column):
        return False
    even = rows.group_by("order").agg(pl.col("amount").n_unique() == 1)["amount"].to_numpy()
    shares = pl.Series(amounts[amounts > 0]).unique_counts().to_numpy() / (amounts > 0).sum()
    if even.mean() < _NEARLY_ALL or (shares @ shares) ** even.sum() > _BY_CHANCE:
        return False
    own, numbers = np.nan_to_num(amounts[:_FIRST_ROWS]), orders[:_FIRST_ROWS]
    sums, several = sums_by(numbers, own)[numbers], np.bincount(numbers)[numbers] > 1
    return not several.any() or not any(
        np.isclose(other, sums, rtol=_ROUNDING)[several].mean() >= _NEARLY_ALL
        for other in other_amounts(table.slice(0, _FIRST_ROWS), column)
    )


def repeated_orders(orders: Integers, lines: pl.Series, used: Mask) -> Mask:
    """Orders that stand in the file again further down, line for line. The last one stays."""
    runs = np.cumsum(np.append(True, orders[1:] != orders[:-1]))
    blocks = (
        # A sum of hashes is the same in any order of the lines.
        pl.DataFrame({"run": runs, "order": orders, "line": lines // 2**24})
        .filter(used)
        .group_by("run", "order")
        .agg(pl.col("line").sum())
        .filter(pl.col("order").is_duplicated())
        .sort("run")
    )
    is_twice = pl.struct("order", "line").is_duplicated()
    # In a file that is not sorted by order, equal lines of one order lie apart too.
    if blocks.is_empty() or blocks.select(is_twice.mean()).item() < _NEARLY_ALL:
        return np.zeros(len(orders), bool)
    earlier = blocks.filter(~pl.struct("order", "line").is_last_distinct())
    return np.isin(runs, earlier["run"].to_numpy())


def repeated_stretches(lines: pl.Series, moments: Floats, used: Mask) -> Mask:
    """Copies within a stretch of time in which every line is there twice or more.

    People do buy the same thing twice at once, but not so many of them in a row.
    """
    copies = np.zeros(len(lines), bool)
    rows = pl.DataFrame({"line": lines, "moment": moments}).with_row_index("row").filter(used)
    if rows["line"].n_unique() == len(rows):
        return copies
    times = pl.col("times")
    distinct = (
        rows.group_by("line")
        .agg(pl.col("moment", "row").first(), times=pl.len())
        .sort("moment", "row")
        .with_columns(stretch=(times > 1).rle_id())
    )
    stretches = (
        distinct.filter(times > 1)
        .group_by("stretch")
        .agg(pl.len(), exports=times.min(), even=(times % times.min() == 0).mean())
    )
    sizes = stretches["len"].to_numpy()
    # The share of lines that are there twice, outside the longest stretch.
    share = max((sizes.sum() - sizes.max()) / (len(distinct) - sizes.max() + 1), _LEAST_SHARE_TWICE)
    long = stretches.filter(len(distinct) * share**sizes < _BY_CHANCE**2)
    # Where nobody buys just one, as with tickets, only equal multiples show a doubled file.
    long = long.filter((pl.col("len") < len(distinct)) | (pl.col("even") >= _NEARLY_ALL))
    if long.is_empty():
        return copies
    doubled = rows.join(distinct.join(long, on="stretch"), on="line", maintain_order="left")
    spare = pl.int_range(pl.len()).over("line") < times - times // pl.col("exports")
    copies[doubled.filter(spare)["row"].to_numpy()] = True
    return copies
