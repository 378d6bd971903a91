"""Reports that write a value once for several rows: a group's name, or a lead's own fields."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from app.engine.stats.arrays import Mask
from app.engine.tables.layout import is_name
from app.engine.tables.note_phrases import all_rows, quoted
from app.engine.tables.repairs import Repair
from app.engine.tables.table import ROW_NUMBER
from app.errors import Note

# How likely it may be that a column which is merely sparse looks like one of groups.
_MOST_CHANCE = 0.05
# An export may list a lead twice, and two leads may share a name.
_DISTINCT_SHARE_OF_A_KEY = 0.9
# Fewer numbers than this are all different by chance.
_FEWEST_NUMBERED = 10
# With no key to go by, so many rows must lack so many columns that every lead has.
_FEWEST_WITHOUT_A_KEY = 3
# So many cells show whether a column holds words.
_SAMPLE_CELLS = 100
_FILLED_CELLS = pl.sum_horizontal(pl.exclude(ROW_NUMBER).is_not_null())


def group_values(leads: pl.LazyFrame, names: Sequence[str], subtotals: Sequence[int]) -> Repair:
    """In the leading columns, a value that only its group's first row has goes on every row."""
    repair, outer_starts, headings = Repair(), None, None
    for position, name in enumerate(names):
        column = leads.select(str(position), ROW_NUMBER).collect()
        text, numbers = column.get_columns()
        if text.null_count() == len(text):
            continue
        if not text.null_count() or len(text) - text.null_count() < 2:
            break
        filled = text.is_not_null().to_numpy()
        if headings is None:
            headings = leads.select(_FILLED_CELLS == 1).collect().to_series().to_numpy()
        follows_a_subtotal = np.diff(np.searchsorted(subtotals, numbers), prepend=-1) > 0
        starts_here = filled[np.flatnonzero(~np.isin(numbers, repair.spent_rows))[0]]
        is_heading = bool(headings[filled].all()) and not (filled[1:] & filled[:-1]).any()
        if not starts_here or not (
            is_heading
            or follows_a_subtotal[filled].all()
            or _is_unlikely_by_chance(text, filled, outer_starts)
        ):
            break
        if is_heading:
            repair.spent_rows += numbers.filter(filled).to_list()
        outer_starts = filled
        repair.cells[text.name] = column.fill_null(strategy="forward").filter(~filled)
        message = f"Column {quoted(name)} names each group once, so its rows were given that value."
        repair.notes.append(Note(code="group_values_filled", message=message))
    return repair


def _is_unlikely_by_chance(text: pl.Series, filled: Mask, outer_starts: Mask | None) -> bool:
    """Without subtotals: a few different words, each above a run of blanks."""
    values, sizes = text.drop_nulls(), np.diff(np.flatnonzero(filled), append=len(filled))
    if np.median(sizes) < 2 or values.str.contains("[0-9]{3}|@").any():
        return False
    if outer_starts is not None:
        # An inner group starts wherever an outer one does.
        chance = filled.mean() ** outer_starts.sum()
        return bool(filled[outer_starts].all() and chance < _MOST_CHANCE)
    # The first row is filled, and a report usually sorts its groups.
    chance = filled.mean()
    if values.str.to_lowercase().is_sorted():
        chance *= math.exp(-math.lgamma(len(values) + 1))
    return bool(values.is_unique().all() and chance < _MOST_CHANCE)


def continuations(leads: pl.LazyFrame, names: Sequence[str]) -> Repair:
    """Rows that carry only a further tag or line of the lead above. Their words join its cells."""
    first = str(next((position for position, name in enumerate(names) if name.strip()), 0))
    if not leads.select(pl.col(first).null_count()).collect().item():
        return Repair()
    required = _columns_that_only_thin_rows_lack(leads, first, len(names))
    if not required:
        return Repair()
    keys = (name for name in required if _is_key(leads.select(name).collect().to_series()))
    key = next(keys, None)
    has_key, key = key is not None, key or required[0]
    further = leads.filter(pl.col(key).is_null()).collect()
    carried = [c for c in further.drop(ROW_NUMBER) if c.null_count() < len(c)]
    worded = [column.name for column in carried if _holds_words(column)]
    is_a_pattern = min(further.height, len(required)) >= _FEWEST_WITHOUT_A_KEY
    if not worded or 2 * len(carried) > len(names) or not (has_key or is_a_pattern):
        return Repair()
    owner = pl.when(pl.col(key).is_not_null()).then(ROW_NUMBER).forward_fill()
    rows = leads.select(key, *worded, ROW_NUMBER, owner=owner).collect()
    if not _continue_their_leads(
        rows, key, worded, has_ids=has_key and _holds_ids(rows[key].drop_nulls())
    ):
        return Repair()
    continued = rows.filter(pl.len().over("owner") > 1).group_by("owner", maintain_order=True)
    joined = continued.agg(pl.col(worded).str.join(";").replace("", None))
    spent = further[ROW_NUMBER].to_list()
    listed = ", ".join(quoted(names[int(column)]) for column in worded)
    message = (
        f"Took {all_rows(spent)} as more of the lead above, since {quoted(names[int(key)])} and "
        f"most other cells are blank. The values in {listed} were added to the lead's after a ';'"
        + ("; numbers and dates were dropped." if len(worded) < len(carried) else ".")
    )
    cells = {name: joined.select(pl.col("owner").alias(ROW_NUMBER), name) for name in worded}
    return Repair([Note(code="continuation_rows_joined", message=message)], cells, spent)


def _columns_that_only_thin_rows_lack(leads: pl.LazyFrame, first: str, width: int) -> list[str]:
    is_thin = pl.col(first).is_null() & (width >= 2 * _FILLED_CELLS)
    thin = leads.filter(is_thin).drop(ROW_NUMBER).count().collect()
    if not any(thin.row(0)):
        return []
    blanks_elsewhere = leads.filter(~is_thin).drop(ROW_NUMBER).null_count().collect()
    return [name for name in thin.columns if not thin[name][0] and not blanks_elsewhere[name][0]]


def _is_key(text: pl.Series) -> bool:
    values = text.drop_nulls()
    is_distinct = values.n_unique() >= _DISTINCT_SHARE_OF_A_KEY * len(values) > 1
    is_numbered = _holds_ids(values) and len(values) >= _FEWEST_NUMBERED
    return is_distinct and (is_numbered or _holds_words(values))


def _continue_their_leads(
    rows: pl.DataFrame, key: str, worded: list[str], *, has_ids: bool
) -> bool:
    is_further = pl.col(key).is_null()
    # A second tag needs a first.
    follows = pl.any_horizontal(
        pl.col(name).is_not_null() & pl.col(name).first().over("owner").is_not_null()
        for name in worded
    )
    if rows["owner"].has_nulls() or not rows.select((follows | ~is_further).all()).item():
        return False
    if has_ids:
        return True
    # A lead may lack its name or address. Then what it has must be stock values, as tags are.
    return all(2 * rows[name].drop_nulls().n_unique() <= rows[name].count() for name in worded)


def _holds_ids(values: pl.Series) -> bool:
    return bool(values.head(_SAMPLE_CELLS).str.contains(r"^[\w-]*[0-9][\w-]*$").all())


def _holds_words(column: pl.Series) -> bool:
    cells = column.drop_nulls().head(_SAMPLE_CELLS)
    return 2 * sum(map(is_name, cells)) > len(cells)
