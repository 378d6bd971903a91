"""The dates among a lead's attributes: its age where they were known, and nothing where not."""

from collections.abc import Collection

import numpy as np

from app.engine.features.combining.columns import Columns, compact
from app.engine.features.combining.times import DAY, is_after
from app.engine.roles.dates import is_closing
from app.engine.stats.arrays import Integers
from app.errors import Note, Problem


def settle_dates(
    columns: Columns,
    cut_offs: Integers,
    own: Collection[str],
    known: list[str] | None,
    rewound: Collection[str],
) -> list[str]:
    """Gives the columns that became days before the cut-off, which are `known` under `like`.

    One later date rules a column out: to blank only that cell would tell a model just as much.
    The leads' `own` columns stay in the table, since one of them may be the outcome.
    """
    table, ages = columns.table(), {}
    dates = [
        each.name for each in table.columns if each.type == "date" and each.name not in rewound
    ]
    wanted = dates if known is None else [table.column(name).name for name in known]
    for name in dict.fromkeys([*dates, *wanted]):
        try:
            days = table.dates(name).values
        except Problem:
            if known and name in wanted:
                raise
            _rule_out(columns, name, own, "Its day and month could be either way round.")
            continue
        later = is_after(days, cut_offs)
        if known is None and later.any():
            _rule_out(columns, name, own, f"It lies after the cut-off in {later.sum():,} rows.")
        elif name in wanted and name not in columns.not_features and not is_closing(name):
            ages[name] = compact(np.where(later, np.nan, cut_offs // DAY - np.floor(days)))
            columns.bar(name, "date", f"It is read as 'days since {name}'.")
        elif name not in own:
            columns.drop(name)
        else:
            columns.bar(name, "date", "It may lie after the cut-off.")
    columns.add_numbers({f"days since {name}": values for name, values in ages.items()})
    return list(ages)


def _rule_out(columns: Columns, name: str, own: Collection[str], why: str) -> None:
    if name in own:
        columns.bar(name, "after_cut_off", why)
    else:
        columns.drop(name)
    message = f"'{name}' is no feature. {why}"
    columns.notes.append(Note(code="date_not_a_feature", message=message, column=name))
