"""A table without some people: their rows go, and mentions of them in others' rows are replaced."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias

import numpy as np
import polars as pl

from app.engine.people.mentions import mentions_in, redacted, with_mentions
from app.engine.stats.arrays import Mask
from app.engine.tables.compacting import compacted
from app.engine.tables.note_phrases import quoted
from app.engine.tables.profiling import profile_table
from app.engine.tables.table import ROW_NUMBER, Column, Table

# Gives a pseudonym for each of these addresses and ids that is to go.
Pseudonyms: TypeAlias = Callable[[pl.Series], Mapping[str, str]]

# A shorter cell, or one with no letter, tells of nobody and could be any other quotation.
_TELLING = r"(?s)^(?:.*\pL.{3,}|.{3,}\pL.*)$"
# A search has a fixed cost, so short columns share one.
_CELLS_A_SEARCH = 200_000


@dataclass(frozen=True)
class Removal:
    """`replacements` has each column's cells that change, and `headings` the names that do."""

    gone: Mask
    replacements: dict[str, dict[str, str]]
    headings: dict[str, str]
    cells: int

    @property
    def rows(self) -> int:
        return int(self.gone.sum())

    def __bool__(self) -> bool:
        return bool(self.rows or self.cells or self.headings)

    def of_frame(self, frame: pl.DataFrame) -> pl.DataFrame:
        changed = (
            frame[name].cast(pl.String).replace(cells) for name, cells in self.replacements.items()
        )
        kept = frame.with_columns(changed).filter(~self.gone)
        # A coded column would keep the spellings of the rows that are gone.
        return kept.cast({pl.selectors.enum(): pl.String}).rename(self.headings)

    def of_table(self, table: Table) -> Table:
        """Its rows keep their numbers, and its columns the way that they are read."""
        numbers = pl.Series(ROW_NUMBER, table.row_numbers(np.arange(table.rows)), pl.UInt32)
        frame = self.of_frame(table.frame().with_columns(numbers))
        cells = compacted(frame.lazy(), frame.height)

        def described(columns: list[Column]) -> Table:
            return Table(
                cells,
                rows=frame.height,
                columns=columns,
                read_as=table.read_as,
                notes=table.notes,
                origin=table.origin,
                name=table.name,
            )

        bare = [
            Column(name=name, decimal=old.decimal, date_order=old.date_order)
            for name, old in zip(frame.columns, table.columns, strict=False)
        ]
        profiles, _ = profile_table(described(bare))
        return described(list(map(_of_the_same_type, table.columns, profiles)))

    def quotations(self, table: Table) -> set[str]:
        """How a message would quote the cells that only the rows which go have."""
        found: set[str] = set()
        for column in table.columns if self.rows else ():
            cells = table.text(column.name)
            own = cells.filter(self.gone).drop_nulls().unique()
            own = own.filter(own.str.contains(_TELLING))
            if len(own):
                own = own.filter(~own.is_in(cells.filter(~self.gone).implode()))
            found.update(quoted(cell) for cell in own if not table.find(cell))
        return found


def plan_removal(
    gone: Mask, names: Collection[str], texts: Iterable[pl.Series], pseudonyms: Pseudonyms
) -> Removal:
    """`texts` are those of the columns that are not surely free of mentions."""
    replacements, count = {}, 0
    texts, at_once = iter(texts), max(_CELLS_A_SEARCH // max(len(gone), 1), 1)
    while batch := list(islice(texts, at_once)):
        kept = pl.DataFrame(batch).cast(pl.String).filter(~gone)
        changed = _changed(pl.concat(kept.get_columns()), pseudonyms)
        for cells in kept if changed else ():
            if len(own := cells.filter(cells.is_in(list(changed)))):
                replacements[cells.name] = {cell: changed[cell] for cell in own.unique()}
                count += len(own)
    headings = _changed(pl.Series(list(names), dtype=pl.String), pseudonyms)
    return Removal(gone, replacements, headings, count)


def removal_from(table: Table, gone: Mask, pseudonyms: Pseudonyms) -> Removal:
    unparsed = (c.name for c in table.columns if c.type in ("text", "category") or c.unreadable)
    texts = (table.text(name).alias(name) for name in unparsed)
    return plan_removal(gone, [column.name for column in table.columns], texts, pseudonyms)


def _changed(cells: pl.Series, pseudonyms: Pseudonyms) -> dict[str, str]:
    if (candidates := with_mentions(cells)).is_empty():
        return {}
    mentions = mentions_in(candidates)
    if not (names := pseudonyms(mentions["identifier"])):
        return {}
    written = mentions.filter(pl.col("identifier").is_in(list(names)))["written"]
    holding = candidates.filter(candidates.str.contains_any(written.to_list()))
    return {cell: new for cell in holding if (new := redacted(cell, names)) != cell}


def _of_the_same_type(old: Column, new: Column) -> Column:
    """With a row fewer, counts of 0 to 2 could pass for a yes or no."""
    if new.type == old.type:
        return new
    counted = {"name", "missing", "distinct", "commonest"}
    return old.model_copy(update={name: getattr(new, name) for name in counted})
