"""The columns that are worked out as of a cut-off, for a whole table or for one lead."""

from collections.abc import Collection, Sequence

import numpy as np

from app.engine.features.combining.attribute_dates import settle_dates
from app.engine.features.combining.columns import Columns, compact
from app.engine.features.combining.event_features import event_features
from app.engine.features.combining.event_log import EventLog
from app.engine.features.combining.history.reading import ColumnHistories
from app.engine.features.combining.leads import Snapshots
from app.engine.features.combining.recipe import CombinationRecipe
from app.engine.features.combining.times import DAY

AS_OF = "as_of"
# The age of a lead whose export does not say when it came in.
_AGE = "days since the first change"


def add_own_columns(columns: Columns, histories: ColumnHistories, rows: Snapshots) -> None:
    """Those with a history hold the value at the cut-off, and bring numbers of their own."""
    export, rewound = histories.leads.table, {each.name: each for each in histories.columns}
    for name in dict.fromkeys([*(column.name for column in export.columns), *rewound]):
        if (history := rewound.get(name)) is None:
            clashes = rows.cut_offs is not None and export.find(name) is export.find(AS_OF)
            columns.copy(export, name, rows.places, name + " (own)" * clashes)
            continue
        assert rows.cut_offs is not None
        held = history.at(rows.codes, rows.cut_offs)
        if history.numbers is not None and history.recipe.type == "number":
            columns.add_numbers({name: compact(history.numbers[held.values])}, measured=False)
        else:
            columns.copy(history.table, name, held.values, name)
        columns.add_numbers(history.features(held, rows.cut_offs))
        if history.recipe.type == "date":
            columns.bar(name, "date", f"It is read as 'days until {name}'.")


def add_ages(
    columns: Columns,
    recipe: CombinationRecipe,
    histories: ColumnHistories,
    rows: Snapshots,
    own: Collection[str],
) -> str | None:
    """Gives the column that has the days since the lead came in, if any does."""
    assert rows.cut_offs is not None
    rewound, starts = [each.name for each in histories.columns], histories.leads.starts
    recipe.days_since = settle_dates(columns, rows.cut_offs, own, recipe.days_since, rewound)
    if starts is not None and any(each.recipe.shows_arrival for each in histories.columns):
        ages = np.subtract(rows.cut_offs // DAY, np.floor(starts[rows.places]), dtype=float)
        columns.add_numbers({_AGE: compact(ages)})
        return _AGE
    start = histories.leads.table.find(recipe.column_of("start_column") or "")
    return f"days since {start.name}" if start and start.name in recipe.days_since else None


def add_events(
    columns: Columns, recipe: CombinationRecipe, logs: Sequence[EventLog], rows: Snapshots
) -> list[list[str]]:
    """Gives the names of each log's columns."""
    assert rows.cut_offs is not None
    names = []
    for place, (log, own) in enumerate(zip(logs, recipe.events, strict=True)):
        numbers, own, notes = event_features(
            log, own, rows.codes, rows.cut_offs, alone=len(logs) == 1
        )
        recipe.events[place] = own.model_copy(update={"matched": log.matched})
        columns.add_numbers(numbers)
        columns.notes += [*log.notes, *notes]
        names.append(list(numbers))
    return names
