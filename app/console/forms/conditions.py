"""The fields of a `where`."""

from app.console.forms import choices
from app.console.forms.fields import Choice, Date, Field, Number, Option, Text, Ticks
from app.console.forms.form import Form
from app.console.wording import LABELS
from app.engine.tables.table import Column, Table

_MOST_CONDITIONS = 100
_AMONG = {"in": "is one of", "not_in": "is none of"}
_ORDERED = {"ge": "is at least", "le": "is at most", "gt": "is above", "lt": "is below"}
_DATED = {"ge": "is on or after", "le": "is on or before", "gt": "is after", "lt": "is before"}
_EQUAL = {"eq": "is", "ne": "is not"}
_BLANK = {"blank": "is blank", "not_blank": "is not blank"}


def add_conditions_section(form: Form, table: Table) -> None:
    form.section(LABELS["where"], "A row counts if it meets every condition.", folded=True)
    add_conditions(form, table, "where")


def add_conditions(form: Form, table: Table, name: str) -> None:
    label = "Only rows where"
    for place in form.slots(name + ".{}.column", _MOST_CONDITIONS):
        subject, test, value = (f"{name}.{place}.{part}" for part in ("column", "op", "value"))
        # A filter that silently lapsed with a change of file would let the wrong people through.
        chosen = form.add(Choice(subject, label, options=choices.columns(table), empty="–"))
        if not chosen:
            continue
        label, column = "And where", table.find(str(chosen)) or Column(name=str(chosen))
        tests = [Option(*each) for each in _tests(column).items()]
        op = form.add(
            Choice(
                test,
                f"{column.name}…",
                options=tests,
                default=tests[0].value,
                required=True,
                depends_on=[subject],
            )
        )
        if op not in _BLANK:
            field = _value_field(value, table, column, op)
            field.required, field.depends_on = True, [subject, test]
            form.add(field)


def _tests(column: Column) -> dict[str, str]:
    if column.type == "number":
        return _ORDERED | _EQUAL | _BLANK
    if column.type == "date":
        return _DATED | _BLANK
    typed = _EQUAL | {"contains": "contains"} | _BLANK
    return _AMONG | typed if 0 < column.distinct <= choices.MOST_VALUES else typed


def _value_field(name: str, table: Table, column: Column, op: str) -> Field:
    has_few = 0 < column.distinct <= choices.MOST_VALUES
    if op in _AMONG:
        return Ticks(name, "Values", options=choices.values(table, column.name) if has_few else [])
    if column.type == "number":
        return Number(name, "Value")
    if column.type == "date":
        return Date(name, "Day")
    if op in _EQUAL and has_few:
        options = [each for each in choices.values(table, column.name) if each.value is not None]
        return Choice(name, "Value", options=options)
    return Text(name, "Value")
