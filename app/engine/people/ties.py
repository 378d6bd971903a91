"""Whether an id in one table and the same id in another are one person."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import polars as pl

from app.engine.people.identifiers import is_serial, spelt
from app.engine.roles.names import is_own_output
from app.engine.roles.people import IdColumn
from app.engine.tables.table import Table

Verdict: TypeAlias = Literal["same", "other", "doubt"]

# As in `decisions/seen.py`: a column agrees if it makes up half the way from chance to all rows.
_AGREEMENT = 0.5
_FEWEST_COMPARED, _MOST_COMPARED = 10, 500
_MOST_COLUMNS_COMPARED = 30
# A column whose cells are mostly equal anyway shows nothing.
_MOST_BY_CHANCE = 0.8
# A log belongs to a list that has this share of its ids. The rest may have been deleted.
_COVERED = 0.8
# Two kinds of thing may share a shorter code, such as A1.
_UNMISTAKABLE_LENGTH = 8


@dataclass(eq=False)
class Place:
    """A column of ids or addresses in one data set. `siblings` are all such columns there."""

    dataset_id: str
    table: Table
    column: IdColumn
    siblings: list["Place"]

    @cached_property
    def cells(self) -> pl.Series:
        return spelt(self.table.text(self.column.name), self.column)

    @cached_property
    def distinct(self) -> pl.Series:
        cells = self.table.as_stored(self.column.name).drop_nulls().unique().cast(pl.String)
        return spelt(cells, self.column).drop_nulls().unique()

    @property
    def is_personal(self) -> bool:
        return self.column.whose == "person"

    @property
    def addresses(self) -> "Place | None":
        return next((it for it in self.siblings if it.column.of_addresses and it.is_personal), None)

    @property
    def rivals(self) -> list["Place"]:
        """The table's other columns of people's ids."""
        ids = (each for each in self.siblings if each.is_personal and not each.column.of_addresses)
        return [each for each in ids if each is not self]

    @property
    def choice(self) -> str:
        """How an answer names it. To confirm `lead_id` is not to confirm `order_id` beside it."""
        is_plain = self.column.of_addresses or not self.rivals
        return self.dataset_id if is_plain else f"{self.dataset_id}/{self.column.name}"

    def among(self, values: Collection[str]) -> set[str]:
        return set(self.distinct.filter(self.distinct.is_in(list(values))))

    def rows_of(self, values: Collection[str]) -> pl.Series:
        return self.cells.is_in(list(values)).fill_null(False)

    def covers(self, other: "Place") -> bool:
        shared = other.distinct.is_in(self.distinct.implode()).sum()
        return shared >= _COVERED * len(other.distinct)


def by_the_rows(one: Place, other: Place) -> Verdict | None:
    """From the rows that share an id: their addresses, or else the other columns that both have."""
    firsts = (
        pl.DataFrame({"id": each.cells}).with_row_index("row").unique("id", keep="first")
        for each in (one, other)
    )
    pairs = next(firsts).join(next(firsts), on="id").sort("row").head(_MOST_COMPARED)
    here, there = pairs["row"], pairs["row_right"]
    if one.addresses and other.addresses:
        equal = one.addresses.cells.gather(here) == other.addresses.cells.gather(there)
        if compared := equal.count():
            return "same" if equal.sum() > _AGREEMENT * compared else "other"
    ids = {place.column.name for place in (one, other)}
    names = [name for each in one.table.columns if other.table.find(name := each.name)]
    names = [name for name in names if name not in ids and not is_own_output(name)]
    if len(pairs) < _FEWEST_COMPARED:
        return None
    owners = {each.column.name for each in one.rivals if not one.is_personal}
    agreeing = []
    for name in names[:_MOST_COLUMNS_COMPARED]:
        first, second = _plain(one.table, name, here), _plain(other.table, name, there)
        by_chance = (first.to_numpy()[:, None] == second.to_numpy()).mean()
        if by_chance < _MOST_BY_CHANCE:
            gain = (first == second).sum() / len(pairs) - by_chance
            agreeing.append(gain > _AGREEMENT * (1 - by_chance))
            if name in owners and not agreeing[-1]:
                return "other"  # Order 17 and call 17 belong to different people.
    if agreeing and 2 * sum(agreeing) > len(agreeing):
        return "same"
    # A log's first row for a lead says nothing against another table.
    if not agreeing or one.column.repeats or other.column.repeats:
        return None
    # One column may differ because it has changed since, as a status does.
    return "other" if len(agreeing) > 1 and not any(agreeing) else "doubt"


def by_the_names(
    known: Place, other: Place, values: Collection[str], strangers: Sequence[Place]
) -> Verdict:
    """Where nothing else shows it. In `strangers`, the same ids are or may be somebody else's."""
    ours, theirs = known.column, other.column
    is_alike = ours.noun == theirs.noun or (other.is_personal and not (ours.noun and theirs.noun))
    is_akin = is_alike or (known.is_personal and other.is_personal)
    if not any(map(is_serial, values)):
        if not is_akin and min(map(len, values)) < _UNMISTAKABLE_LENGTH:
            return "other"
        return "doubt" if theirs.whose == "shared" or strangers else "same"
    if not is_akin or not (known.is_personal or ours.noun):
        return "other"
    if not (ours.repeats or theirs.repeats):
        is_of_ours = is_alike and bool(theirs.noun) and (bool(ours.noun) or known.covers(other))
        return "doubt" if is_of_ours else "other"
    is_covered = (theirs.repeats and known.covers(other)) or (ours.repeats and other.covers(known))
    if not is_alike:
        return "doubt" if is_covered else "other"
    has_rival = any(ours.noun != theirs.noun or e.column.noun == theirs.noun for e in strangers)
    has_rival |= ours.noun != theirs.noun and any(each.column.noun for each in other.rivals)
    is_plain = theirs.whose != "shared" and bool(theirs.noun or theirs.repeats)
    return "same" if is_covered and is_plain and not has_rival else "doubt"


def _plain(table: Table, name: str, rows: pl.Series) -> pl.Series:
    cells = table.as_stored(name).gather(rows).cast(pl.String).fill_null("")
    return cells.str.strip_chars().str.to_lowercase().str.replace(r"\.0+$", "").hash()
