"""One column's values in the export and in its history, which may each spell them their own way."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from app.engine.features.combining.columns import compact
from app.engine.features.combining.recipe import Rewound
from app.engine.features.combining.times import as_text, seconds_of
from app.engine.stats.arrays import Floats, Integers
from app.engine.tables.casting import to_booleans
from app.engine.tables.currencies import require_one_currency
from app.engine.tables.levels import to_levels
from app.engine.tables.table import Column, Parsed, Table
from app.engine.tables.values import category_key, name_key
from app.errors import Problem

BLANK = -1
# A history's word stands for the export's if this share of the leads that end on it have that.
_AGREEING = 0.9
# A model keeps its recipe, and holds no value that fewer leads have.
FEWEST_LEADS = 5


@dataclass(frozen=True)
class Values:
    """`exported` and `logged` are codes for the cells of the two files, into `labels`.

    Numbers and dates have `numbers` for their labels too, with NaN in the place of `BLANK`.
    """

    labels: pl.Series
    numbers: Floats | None
    exported: Integers
    logged: Integers
    unreadable: int = 0

    def table(self, rewound: Rewound, export: Column | None) -> Table:
        """A row for each code, and a last one for a blank."""
        column = Column(name=rewound.column, type=rewound.type, distinct=len(self.labels))
        column.decimal = "." if rewound.type == "number" else None
        column.commonest = export.commonest if export else []
        cells = self.labels.extend_constant(None, 1)
        if self.numbers is None:
            cells = cells.cast(pl.Enum(self.labels))
        return Table.of_cells([cells], [column])

    def code_of(self, label: str) -> int:
        keys = [category_key(each) for each in self.labels]
        return keys.index(category_key(label)) if category_key(label) in keys else BLANK


def read_values(rewound: Rewound, export: Table, logged: Table) -> Values:
    """Each table has one column."""
    name = rewound.column
    if rewound.type == "category":
        return _words(export.text(name), logged.text(name), rewound.spellings)
    own, theirs = _parsed(rewound, export, logged)
    if np.count_nonzero(~np.isnan(theirs.values)) < len(theirs.unreadable):
        example = logged.text(name)[int(theirs.unreadable[0])][:60]
        finding = (
            f"'{name}' holds {rewound.type}s, but its changes hold values such as '{example}'."
        )
        raise Problem(
            "changes_do_not_fit",
            finding,
            remedy="Check `history`.",
            fields=["history"],
            column=name,
        )
    distinct, codes = np.unique(np.append(own.values, theirs.values), return_inverse=True)
    distinct = distinct[~np.isnan(distinct)]
    codes[codes >= len(distinct)] = BLANK
    both = codes[: export.rows], codes[export.rows :], len(theirs.unreadable)
    if rewound.type == "boolean":
        return Values(pl.Series(["no", "yes"]).gather(distinct.astype(int)), None, *both)
    labels = as_text(seconds_of(distinct)) if rewound.type == "date" else compact(distinct)
    return Values(labels.cast(pl.String), np.append(distinct, np.nan), *both)


def _parsed(rewound: Rewound, export: Table, logged: Table) -> tuple[Parsed, Parsed]:
    name = rewound.column
    if rewound.type == "boolean":
        return to_booleans(export.text(name)), to_booleans(logged.text(name))
    if rewound.type == "date":
        return export.dates(name), logged.dates(name, export.order_of(name).value)
    # The signs of currencies are lost here, so no later sum could refuse them.
    require_one_currency(export, name, np.ones(export.rows, bool))
    return export.numbers(name), logged.numbers(name, export.decimal_of(name).value)


def _words(exported: pl.Series, logged: pl.Series, spellings: dict[str, str]) -> Values:
    """In the export's spelling, where it has the value: `closed_won` is its `Closed Won`."""
    own, theirs = to_levels(exported), to_levels(logged)
    labels, codes = list(own.labels), {key: code for code, key in enumerate(own.keys)}
    # A+ and A- are two values, and neither is A.
    rivals = Counter(map(name_key, own.keys)) + Counter(
        name_key(key) for key in theirs.keys if key not in codes
    )
    used = set(theirs.keys)
    alike = {name_key(key): code for key, code in codes.items() if key not in used}

    def code_of(key: str, label: str) -> int:
        if key in spellings:
            key, label = category_key(spellings[key]) or key, spellings[key]
        elif key not in codes and name_key(key) in alike and _are_words(key, rivals):
            return alike[name_key(key)]
        if key not in codes:
            codes[key] = len(labels)
            labels.append(label)
        return codes[key]

    recoded = np.array([*map(code_of, theirs.keys, theirs.labels), BLANK])
    return Values(pl.Series(labels, dtype=pl.String), None, own.codes, recoded[theirs.codes])


def _are_words(key: str, rivals: Counter[str]) -> bool:
    """Whether just two spellings differ in their gaps alone."""
    return rivals[name_key(key)] == 2 and key[:1].isalnum() and key[-1:].isalnum()


def learn_spellings(values: Values, last: Integers, exported: Integers) -> dict[str, str]:
    """From each lead's `last` logged value beside its exported one, as of `17` and `Demo`.

    Only a value that the export lacks can stand for one, which the history lacks in turn.
    """
    foreign = ~np.isin(last, values.exported) & ~np.isin(exported, values.logged)
    pairs = pl.DataFrame({"last": last, "exported": exported, "foreign": foreign})
    pairs = pairs.filter(pl.col("last") != BLANK, pl.col("exported") != BLANK)
    counts = pairs.group_by("last", "exported", "foreign").len().sort("last")
    agreeing = pl.col("len") >= _AGREEING * pl.col("len").sum().over("last")
    found = counts.filter("foreign", agreeing, pl.col("len") >= FEWEST_LEADS)
    labels = values.labels
    return {category_key(labels[own]) or "": labels[same] for own, same, *_ in found.rows()}
