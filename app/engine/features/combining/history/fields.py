"""Which of the leads' columns a file of changes is about, and where it has their values.

It has one of three shapes: the values of one column, a column that names each row's field, or
a full row for each change.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import polars as pl

from app.engine.features.combining.leads import Leads, Owners
from app.engine.features.combining.recipe import HistoryRecipe, Rewound, ValueType
from app.engine.roles.events import names_one_field
from app.engine.roles.names import is_code, is_surely_id
from app.engine.stats.arrays import Floats, Mask
from app.engine.tables.levels import category_keys
from app.engine.tables.note_phrases import quoted
from app.engine.tables.table import Column, Table
from app.engine.tables.values import name_key
from app.errors import Note, note, question

# So many leads show whether a field is a column under another name, and it takes the fewest.
_SAMPLE, _FEWEST_LEADS = 2000, 5
# Their last values then miss the column at most so often as its commonest value would.
_MISSES = 0.25
# A CRM tracks up to 20 fields, and logs some events of its own among them.
_MOST_FIELDS = 60
_NAMED = 8


class ChangedField(NamedTuple):
    """The `rows` of the file that are about one field, whose values are in `new_column`."""

    name: str
    new_column: str
    rows: Mask


class ChangeFile:
    """`owners` are its rows that count, and `days` has a time for every row."""

    def __init__(self, table: Table, recipe: HistoryRecipe, owners: Owners, days: Floats) -> None:
        self.table, self.recipe, self.owners, self.days = table, recipe, owners, days
        self._fields = table.levels(recipe.field_column) if recipe.field_column else None

    def field(self, name: str) -> ChangedField:
        rows = np.ones(self.table.rows, bool)
        if self._fields is None:
            return ChangedField(name, self.recipe.new_column or name, rows)
        same = [name_key(label) == name_key(name) for label in self._fields.labels]
        return ChangedField(
            name, self.recipe.new_column or "", np.append(same, False)[self._fields.codes] > 0
        )

    def match_columns(
        self, leads: Leads, fixed: Collection[str], part: str
    ) -> tuple[list[Rewound], list[Note]]:
        """No change is to the leads' `fixed` columns, such as their id."""
        recipe, export = self.recipe, leads.table
        if recipe.column:
            source = self.table.column(recipe.new_column or recipe.column, f"`{part}.new_column`")
            column = export.find(recipe.column) or source.model_copy(update={"name": recipe.column})
            return [_rewound(column, source.name)], []
        free = [c for c in export.columns if c.name not in fixed and c.type != "text"]
        names, found = self._field_names(leads), dict[str, Column]()
        for match in (self._namesake, self._near_namesake, self._lookalike):
            for name in names:
                if name not in found and (same := match(name, free, leads)):
                    found[name] = free.pop(free.index(same))
        if not found:
            raise question(
                "column_required",
                "Which column of the leads do these changes belong to?",
                field=f"{part}.column",
                choices=[column.name for column in free],
            )
        notes = []
        if self._fields and (others := [name for name in names if name not in found]):
            listed = ", ".join(map(quoted, others[:_NAMED]))
            finding = f"The leads have no column for the changes to {listed}."
            remedy = "To use one, list the file again with `column`, and `where` for its rows."
            notes.append(note("changes_unused", finding, remedy=remedy))
        return [_rewound(column, name) for name, column in found.items()], notes

    def _field_names(self, leads: Leads) -> list[str]:
        recipe, table = self.recipe, self.table
        if self._fields:
            return self._fields.labels[:_MOST_FIELDS]
        if recipe.new_column:
            return [table.column(recipe.new_column).name]
        taken = [
            table.find(recipe.id_column or leads.id_column),
            table.find(recipe.time_column or ""),
        ]
        return [column.name for column in table.columns if column not in taken][:_MOST_FIELDS]

    def _namesake(self, name: str, columns: list[Column], _: Leads) -> Column | None:
        return next((each for each in columns if name_key(each.name) == name_key(name)), None)

    def _near_namesake(self, name: str, columns: list[Column], _: Leads) -> Column | None:
        return next((each for each in columns if names_one_field(name, each.name)), None)

    def _lookalike(self, name: str, columns: list[Column], leads: Leads) -> Column | None:
        """The column that holds each lead's last value of this field."""
        field = self.field(name)
        rows, codes, _ = self.owners.only(field.rows[self.owners.rows])
        changes = pl.DataFrame({"row": rows, "code": codes, "day": self.days[rows]})
        last = (
            changes.sort("day", "row")
            .unique("code", keep="last", maintain_order=True)
            .tail(_SAMPLE)
        )
        if len(last) < _FEWEST_LEADS:
            return None
        logged = category_keys(self.table.text(field.new_column).gather(last["row"]))
        places = leads.first_places[last["code"].to_numpy()]

        def misses(column: Column) -> float:
            own = category_keys(leads.table.text(column.name).gather(places))
            by_chance = len(own) - own.unique_counts().to_numpy().max()
            return own.ne_missing(logged).sum() / by_chance if by_chance else np.inf

        best = min(columns, key=misses, default=None)
        return best if best and misses(best) <= _MISSES else None


def _rewound(column: Column, field: str) -> Rewound:
    kind: ValueType = "category" if column.type == "text" else column.type
    if kind == "number" and (is_surely_id(column.name) or is_code(column.name)):
        kind = "category"
    return Rewound(column=column.name, field=field, type=kind)
