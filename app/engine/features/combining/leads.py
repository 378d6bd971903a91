"""The leads, their rows in other files, and the rows of a combined table: a lead at a cut-off."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from app.engine.features.combining.keys import UNMATCHED, Keys, key_cells, listed_ids
from app.engine.features.combining.options import Events
from app.engine.features.combining.times import read_days
from app.engine.stats.arrays import Floats, Integers, Mask
from app.engine.tables.filters import matching_rows
from app.engine.tables.note_phrases import counted, quoted
from app.engine.tables.reading import read_frame
from app.engine.tables.table import Table
from app.errors import Note, Problem, note


class Owners(NamedTuple):
    """Pairs of another table's row and a lead's code. A row may be in several, or in none."""

    rows: Integers
    codes: Integers
    as_contact: Mask

    def only(self, pairs: Mask) -> "Owners":
        if pairs.all():
            return self
        return Owners(self.rows[pairs], self.codes[pairs], self.as_contact[pairs])

    def among(self, rows: int) -> Mask:
        owned = np.zeros(rows, bool)
        owned[self.rows] = True
        return owned


@dataclass(frozen=True)
class Leads:
    """`starts` are the days on which they came in, if known.

    In other files a lead may also go by the id in `contact_column`. It took that id on the day in
    `conversions`.
    """

    table: Table
    id_column: str
    keys: Keys
    starts: Floats | None = None
    contact_column: str | None = None
    conversions: Floats | None = None

    @cached_property
    def starts_by_code(self) -> Floats | None:
        return None if self.starts is None else self.by_code(self.starts)

    @cached_property
    def first_places(self) -> Integers:
        """For each code, the first row that has it."""
        places = np.zeros(self.keys.size + 1, np.int32)
        places[self.keys.codes[::-1]] = np.arange(self.table.rows)[::-1]
        return places[:-1]

    def by_code(self, days: Floats) -> Floats:
        """The earliest of a lead's rows."""
        earliest = np.full(self.keys.size + 1, np.nan)
        np.fmin.at(earliest, self.keys.codes, days)
        return earliest[:-1]

    def owners_in(
        self, table: Table, column: str, what: str, field: str, *, needed: bool
    ) -> Owners:
        """A file that is `needed` is refused if it has none of these leads."""
        column = table.column(column).name
        cells = key_cells(table, column)
        if not len((owners := self.owners(cells)).rows) and needed:
            raise no_match(f"the {what}'s '{column}'", cells, self.keys.labels, field)
        return owners

    def owners(self, cells: pl.Series) -> Owners:
        """A cell may hold a lead's id, its id as a contact, or a list of either."""
        codes = self.keys.find(cells)
        rows, strays = np.flatnonzero(codes != UNMATCHED), np.flatnonzero(codes == UNMATCHED)
        as_contact = np.zeros(len(rows), bool)
        if not len(strays):
            return Owners(rows, codes, as_contact)
        others = pl.DataFrame({"row": strays, "cell": cells.gather(strays)})
        more = others.join(self._other_spellings(others["cell"]), on="cell", maintain_order="left")
        return Owners(
            np.append(rows, more["row"].to_numpy()),
            np.append(codes[rows], more["code"].to_numpy()),
            np.append(as_contact, more["as_contact"].to_numpy()),
        )

    def _other_spellings(self, cells: pl.Series) -> pl.DataFrame:
        cells = cells.drop_nulls().unique()
        ids = listed_ids(cells, self.keys)
        found = [ids.select("cell", code=self.keys.find(ids["id"]), as_contact=False)]
        if self.contact_column:
            contacts = Keys(self.table.text(self.contact_column), "id")
            ids = pl.concat([pl.DataFrame({"cell": cells, "id": cells}), ids])
            # Several leads may have been converted into one contact.
            own = pl.DataFrame({"contact": contacts.codes, "code": self.keys.codes})
            named = ids.with_columns(contact=contacts.find(ids["id"]))
            named = named.filter(pl.col("contact") != UNMATCHED).join(own, on="contact")
            found.append(named.select("cell", "code", as_contact=True))
        pairs = pl.concat(found, how="vertical_relaxed").filter(pl.col("code") != UNMATCHED)
        return pairs.group_by("cell", "code").agg(pl.col("as_contact").all()).sort("code")


@dataclass
class Snapshots:
    """For each row: its place among the leads, its lead's code, and its cut-off in seconds.

    `left_out` counts the other rows by their cause's code and words.
    """

    places: Integers
    codes: Integers
    cut_offs: Integers | None
    left_out: Counter[tuple[str, str]] = field(default_factory=Counter)

    @classmethod
    def joined(cls, parts: Sequence["Snapshots"]) -> "Snapshots":
        cut_offs = [part.cut_offs for part in parts if part.cut_offs is not None]
        return cls(
            np.concatenate([part.places for part in parts]),
            np.concatenate([part.codes for part in parts]),
            np.concatenate(cut_offs) if cut_offs else None,
            sum((part.left_out for part in parts), Counter()),
        )

    @property
    def notes(self) -> list[Note]:
        return [
            note(code, f"Left out {counted(rows, 'row')}: {why}.")
            for (code, why), rows in self.left_out.items()
        ]

    def leave_out(self, rows: Mask, code: str, why: str) -> None:
        if rows.any():
            self.left_out[code, why] += int(rows.sum())
            self.places, self.codes = self.places[~rows], self.codes[~rows]
            self.cut_offs = None if self.cut_offs is None else self.cut_offs[~rows]


def no_match(theirs: str, cells: pl.Series, own: pl.Series, field: str) -> Problem:
    def examples(values: pl.Series) -> str:
        return ", ".join(map(quoted, values.drop_nulls().unique(maintain_order=True).head(3)))

    return Problem(
        "nothing_matched",
        f"No value of {theirs} is among the leads'. It has {examples(cells) or 'only blanks'}, and "
        f"the leads have {examples(own) or 'only blanks'}. Name columns that hold the same keys.",
        remedy=f"Check `{field}`.",
        fields=[field],
    )


def read_leads(table: Table, id_column: str) -> Leads:
    id_column = table.column(id_column).name
    return Leads(table, id_column, Keys(key_cells(table, id_column), id_column, are_ids=True))


def everybody_in(logs: Sequence[Events], tables: Mapping[str, Table], id_column: str) -> Leads:
    """Each lead starts with its first event. The order of their ids does not depend on any."""
    firsts = []
    for place, log in enumerate(logs):
        table = tables[log.dataset_id]
        days = read_days(table, log.time_column or "", f"events[{place}].time_column").values
        events = pl.DataFrame({"cell": table.text(log.id_column or id_column), "day": days})
        events = events.filter(matching_rows(table, log.where) & ~np.isnan(days))
        firsts.append(events.group_by("cell").min())
    spellings = _one_id_a_row(pl.concat(firsts), id_column).sort("day", "cell")
    keys = Keys(spellings["cell"], id_column, are_ids=True)
    if not keys.size:
        finding = f"No event passes the conditions and has both a time and '{id_column}'."
        raise Problem("no_rows", finding)
    codes, earliest = np.unique(keys.codes, return_index=True)
    starts = spellings["day"].to_numpy()[earliest[codes != UNMATCHED]]
    order = keys.labels.arg_sort().to_numpy()
    ids = pl.DataFrame({id_column.strip(): keys.labels.gather(order)})
    table = read_frame(ids, tables[logs[0].dataset_id], profile=False)
    return replace(read_leads(table, id_column), starts=starts[order])


def _one_id_a_row(firsts: pl.DataFrame, id_column: str) -> pl.DataFrame:
    """Cells are lists if most of their parts also stand alone, as those of `auth0|17` do not."""
    cells = firsts["cell"].drop_nulls().unique()
    ids = listed_ids(cells, Keys(cells, id_column, are_ids=True))
    if 2 * ids["id"].is_in(cells.implode()).sum() <= len(ids):
        return firsts
    spread = firsts.join(ids, on="cell", how="left")
    return spread.select(cell=pl.coalesce("id", "cell"), day="day")
