"""Attributes from another table, one row of it at most for each lead."""

from collections.abc import Collection

import numpy as np
import polars as pl

from app.engine.features.combining.columns import Columns
from app.engine.features.combining.keys import UNMATCHED, Keys, key_cells
from app.engine.features.combining.leads import no_match
from app.engine.features.combining.recipe import JoinRecipe
from app.engine.features.combining.times import is_after
from app.engine.roles.dates import is_creation
from app.engine.roles.names import is_id, is_own_output
from app.engine.stats.arrays import Integers
from app.engine.tables.ids import require_unrounded
from app.engine.tables.levels import category_keys
from app.engine.tables.note_phrases import counted, quoted
from app.engine.tables.table import Table
from app.engine.tables.values import name_key
from app.errors import Note, Problem

_NAMED_KEYS = 5


def join(
    columns: Columns,
    other: Table,
    recipe: JoinRecipe,
    cut_offs: Integers | None,
    gives_outcome: Collection[str],
    field: str,
) -> JoinRecipe:
    """Adds the attributes to `columns`, but for those that the outcome is made from."""
    key = other.column(recipe.key or "").name
    own_key = columns.table().column(recipe.own_key or key).name
    own = columns.table().text(own_key)
    require_unrounded(own, own_key)
    keys = Keys(key_cells(other, key), key, own_key)
    codes = keys.find(own)
    if (codes == UNMATCHED).all():
        raise no_match(f"the joined '{key}'", other.text(key), own, field)
    taken = recipe.columns
    if taken is None:
        names = [each.name for each in other.columns if each.name not in (key, *gives_outcome)]
        taken = _output_names([n for n in names if not is_own_output(n)], own_key, columns)
    rows = _only_rows(other, key, keys, codes, taken)
    columns.notes.append(_how_it_matched(own, own_key, codes))
    if cut_offs is not None:
        rows = _existing_by(cut_offs, rows, other, columns.notes)
    for name, output in taken.items():
        column = other.column(name)
        columns.copy(other, column.name, rows, output)
        if is_id(column.name) and column.distinct == other.rows:
            columns.bar(output, "identifier", "It is an id of a joined table's rows.")
    matched = float(np.mean(codes != UNMATCHED))
    return recipe.model_copy(update={"columns": taken, "matched": matched})


def _output_names(names: list[str], own_key: str, columns: Columns) -> dict[str, str]:
    outputs: dict[str, str] = {}
    for name in names:
        used = {*map(name_key, outputs.values())}
        rivals = (name, f"{name} ({own_key})", *(f"{name} ({n})" for n in range(2, 10_000)))
        outputs[name] = next(n for n in rivals if not columns.has(n) and name_key(n) not in used)
    return outputs


def _only_rows(
    other: Table, key: str, keys: Keys, codes: Integers, names: Collection[str]
) -> Integers:
    """For each code the table's row, which may be repeated, but only as it is."""
    keyed = np.flatnonzero(keys.codes != UNMATCHED)
    firsts = np.full(keys.size + 1, UNMATCHED)
    firsts[keys.codes[keyed[::-1]]] = keyed[::-1]
    repeats = keyed[(firsts[keys.codes[keyed]] != keyed) & np.isin(keys.codes[keyed], codes)]
    for name in names if len(repeats) else ():
        pair = (firsts[keys.codes[repeats]], repeats)
        cells = [other.text(name).gather(rows) for rows in pair]
        if (differs := category_keys(cells[0]).ne_missing(category_keys(cells[1]))).any():
            at = int(differs.arg_true()[0])
            numbers = other.row_numbers([int(rows[at]) for rows in pair])
            first, second = (quoted(each[at] or "(blank)") for each in cells)
            raise Problem(
                "key_repeats",
                f"In the joined table, '{key}' is {quoted(other.text(key)[int(repeats[at])])} in "
                f"rows {numbers[0]} and {numbers[1]}, with '{name}' {first} and {second}. A lead "
                "can take only one row. Keep one for each key, or use the table as a log.",
                remedy="A log goes in `events`.",
                column=key,
            )
    return firsts[codes]


def _how_it_matched(own: pl.Series, own_key: str, codes: Integers) -> Note:
    found, strays = codes != UNMATCHED, own.filter(codes == UNMATCHED).str.strip_chars()
    strays = strays.filter(strays != "")
    # Never rounded up to all.
    share = np.floor(1000 * found.mean()) / 1000
    message = f"'{own_key}' matched for {found.sum():,} of {len(own):,} rows ({share:.1%})."
    if blank := int((~found).sum()) - len(strays):
        message += f" It is blank in {blank:,}."
    if len(strays):
        commonest = (
            strays.alias("key").value_counts().sort("count", "key", descending=[True, False])
        )
        examples = ", ".join(map(quoted, commonest["key"].head(_NAMED_KEYS)))
        message += f" The joined table lacks the key of {len(strays):,}, such as {examples}."
    return Note(code="join_matched", message=message, column=own_key)


def _existing_by(cut_offs: Integers, rows: Integers, other: Table, notes: list[Note]) -> Integers:
    """An account that is made when a lead converts would give the outcome away by being there."""
    dates = (each.name for each in other.columns if each.type == "date" and is_creation(each.name))
    if (name := next(dates, None)) is None:
        return rows
    created = np.append(other.dates(name).values, np.nan)[rows]
    later = is_after(created, cut_offs)
    if later.any():
        message = (
            f"For {counted(int(later.sum()), 'row')}, the joined record did not exist at the "
            f"cut-off, by its '{name}', so its columns are blank."
        )
        notes.append(Note(code="joined_later", message=message))
    return np.where(later, UNMATCHED, rows)
