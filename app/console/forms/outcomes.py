"""The fields that say which column is the outcome, and which of its values mean yes."""

from collections.abc import Sequence
from contextlib import suppress
from math import log1p

import numpy as np

from app.api.datasets.tables import Dataset
from app.console.forms import choices
from app.console.forms.fields import Choice, Option, Ticks
from app.console.forms.form import Form
from app.console.wording import VALUE_LABELS
from app.engine.roles.coding import ANY_DATE, Coding, OutcomeColumn
from app.engine.roles.outcomes import OPPOSITE, Meaning, find_direction, names_a_fate
from app.engine.tables.table import Column, Table
from app.engine.tables.values import name_key
from app.errors import Problem

# A CRM's list of stages is shorter than this.
_MOST_STAGES = 30


def candidates(table: Table) -> list[Option]:
    """Columns of a few values, and dates that only some rows have. The likeliest come first."""
    found = filter(_could_be, table.columns)
    return choices.described(
        sorted(found, key=lambda each: (not _tells_fates(each), each.distinct))
    )


def evident(table: Table, meaning: Meaning) -> str | None:
    """The one column whose own words say that it holds wins, or departures."""

    def says_so(column: Column) -> bool:
        yes, no = _obvious_coding(table, column.name)
        said = find_direction(column.name, yes, no)
        return bool(yes) and said.certain and said.meaning == meaning

    named = (x for x in table.columns if x.type != "date" and _could_be(x) and _tells_fates(x))
    found = [each.name for each in named if says_so(each)]
    return found[0] if len(found) == 1 else None


def likely_history(uploaded: Sequence[Dataset]) -> Dataset:
    """Of files that came together, the one to learn from.

    Of two exports of one table, it is the one with more outcomes, whatever their sizes. Otherwise
    it is the bulkier, where width counts most: a log is long and narrow.
    """
    names = {x.id: set(map(name_key, {*x.column_names} - {*x.empty_columns})) for x in uploaded}
    fates = {
        file.id: sum(
            column.distinct
            for column in map(Column.model_validate, file.columns)
            if _could_be(column) and _tells_fates(column) and column.type != "date"
        )
        for file in uploaded
    }

    def gives_way(file: Dataset, other: Dataset) -> bool:
        own, others = names[file.id], names[other.id]
        is_one_table = len(own & others) > len(own | others) / 2
        if is_one_table and fates[file.id] != fates[other.id]:
            return fates[file.id] < fates[other.id]
        return own < others

    def likeliness(file: Dataset) -> tuple[bool, float]:
        stays = not any(gives_way(file, other) for other in uploaded)
        return stays, len(names[file.id]) * log1p(file.rows)

    return max(uploaded, key=likeliness)


def _could_be(column: Column) -> bool:
    if column.type == "date":
        return column.missing > 0
    return 2 <= column.distinct + bool(column.missing) <= _MOST_STAGES


def _tells_fates(column: Column) -> bool:
    usual = [each.value for each in column.commonest[:2]]
    return any(map(names_a_fate, [column.name, *usual]))


def add_values(form: Form, table: Table, target: str, *, of_leaving: bool) -> None:
    """Ticked as the service would read them, where it needs no help."""
    if table.column(target).type == "date":
        return  # Filled means yes.
    yes, no = _obvious_coding(table, target)
    said = find_direction(target, yes, no)
    if of_leaving and not said.certain:
        yes, no = [], []  # `Still a customer` says who left as well as `Fuga` does.
    elif of_leaving and said.meaning == "win":
        yes, no = no, yes
    options = choices.values(table, target)
    labels = (
        ("Values that mean they left", "Values that mean they stayed") if of_leaving else ("", "")
    )
    hint = "Rows with any other value are still open."
    for field in (
        Ticks("positive", labels[0], options=options, default=yes),
        Ticks("negative", labels[1], options=options, default=no, hint=hint),
    ):
        field.required, field.depends_on = True, ["target"]
        form.add(field)


def add_meaning(form: Form, target: str, *, usual: Meaning | None) -> None:
    """The user has to say it, unless the words do or leave the `usual` one unchallenged."""
    yes, no = (form.value_of(name) or [] for name in ("positive", "negative"))
    said = find_direction(target, yes or [ANY_DATE], no or [None])
    options = [Option(each, VALUE_LABELS[each]) for each in OPPOSITE]
    field = Choice("meaning", options=options, required=True, in_sight=True)
    field.default = said.meaning if said.certain else None if said.in_doubt else usual
    if said.meaning not in (None, field.default):
        field.default = None
    field.depends_on = ["target"]
    form.add(field)


def _obvious_coding(table: Table, target: str) -> Coding:
    with suppress(Problem):
        return OutcomeColumn(table, target).coding(np.ones(table.rows, bool), None, None)
    return Coding([], [])
