"""Which rows of a table a model has learnt from."""

import numpy as np
import polars as pl

from app.engine.roles.names import is_own_output
from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.folds import fingerprints
from app.engine.tables.origin import Origin
from app.engine.tables.selection import read_ids
from app.engine.tables.table import Table
from app.engine.training.history import History

# Two exports that each number their rows from 1 share ids and no leads. Ids are trusted if some
# column makes up this much of the way from chance to full agreement, in so many matched rows.
_AGREEMENT = 0.5
_FEWEST_COMPARED = 20
_MOST_COMPARED = 2000
# Without ids, equal rows are the same lead if they are this many times as common as among the
# past leads themselves.
_BEYOND_LOOK_ALIKES = 5


def outcomes_as_learnt(past: History, table: Table, id_column: str | None, target: str) -> Floats:
    """For each row, the outcome that the model learnt for that lead, or NaN if it is new."""
    names = [
        column.name
        for column in past.table.columns
        if table.find(column.name) and column.name != target and not is_own_output(column.name)
    ]
    origin = past.table.origin
    if origin and origin.has_window(target) and {origin.id_column, origin.as_of_column} <= {*names}:
        return _by_window(past, table, origin)
    if id_column in names:
        places = _by_id(past, table, id_column or "", names)
    else:
        places = _by_cells(past, table, names)
    return np.where(places >= 0, past.outcomes[places], np.nan)


def _by_window(past: History, table: Table, origin: Origin) -> Floats:
    """At a later cut-off a lead is a new case, unless the windows overlap or it won for good."""
    assert origin.outcome and origin.as_of_column

    def snapshots(own: Table) -> pl.DataFrame:
        days = own.dates(origin.as_of_column or "").values
        return pl.DataFrame({"id": read_ids(own, origin.id_column), "day": days})

    learnt = snapshots(past.table).with_columns(outcome=past.outcomes).filter(past.used)
    overlaps = (pl.col("day") - pl.col("day_right")).abs() < origin.outcome.within_days
    for_good = (pl.col("outcome") == 1) & (not origin.outcome.repeats)
    same = snapshots(table).with_row_index("row").join(learnt, on="id").filter(overlaps | for_good)
    outcomes = np.full(table.rows, np.nan)
    np.fmax.at(outcomes, same["row"].to_numpy(), same["outcome"].to_numpy())
    return outcomes


def _by_id(past: History, table: Table, id_column: str, names: list[str]) -> Integers:
    places = _places(
        read_ids(table, id_column), read_ids(past.table, id_column, refuse_rounded=False), past
    )
    matched = np.flatnonzero(places >= 0)
    matched = matched[:: 1 + len(matched) // _MOST_COMPARED]
    others = [name for name in names if name != id_column]
    if len(matched) < _FEWEST_COMPARED or not others:
        return places
    now, then = table.take(matched), past.table.take(places[matched])
    for name in others:
        first, second = _cells(now, name), _cells(then, name)
        by_chance = (first == np.random.default_rng(0).permutation(second)).mean()
        if (first == second).mean() - by_chance > _AGREEMENT * (1 - by_chance):
            return places
    return np.full(table.rows, -1)


def _by_cells(past: History, table: Table, names: list[str]) -> Integers:
    now, then = (
        fingerprints((_cells(each, name) for name in names), each.rows)
        for each in (table, past.table)
    )
    if np.array_equal(now, then):
        return np.where(past.used, np.arange(table.rows), -1)
    places = _places(pl.Series(now), pl.Series(then), past)
    repeated = pl.Series(then[past.used]).is_duplicated().to_numpy()
    look_alikes = (repeated.sum() + 1) / (len(repeated) + 1)
    return (
        places
        if (places >= 0).mean() > _BEYOND_LOOK_ALIKES * look_alikes
        else np.full(table.rows, -1)
    )


def _places(keys: pl.Series, known: pl.Series, past: History) -> Integers:
    """Each key's row among those that the model learnt from, or −1."""
    learnt = pl.DataFrame({"key": known}).with_row_index("place").filter(past.used)
    joined = pl.DataFrame({"key": keys}).join(
        learnt.unique("key", keep="first"), on="key", how="left", maintain_order="left"
    )
    return joined["place"].cast(pl.Int64).fill_null(-1).to_numpy()


def _cells(table: Table, name: str) -> Integers:
    """Hashed, so that a number is the same whether it is written 5 or 5.0."""
    text = table.text(name).str.strip_chars().str.replace(r"\.0+$", "")
    return text.hash().to_numpy()
