"""The fields that describe one lead: one for each column that a model reads."""

from collections.abc import Collection
from typing import Any

from app.api.models.stored import LoadedVersion
from app.console.forms import choices
from app.console.forms.fields import Choice, Date, Field, Number, Option, Path, Text
from app.console.forms.form import Form
from app.engine.explaining.number_formats import column_value
from app.engine.features.encodings import CategoryEncoding, Encoding
from app.engine.features.frame import Source
from app.engine.scorecard.scorecard import Scorecard
from app.engine.tables.table import Table
from app.platform.runtime import Runtime

# A model may have learnt much from a blank, so it is not the same as an answer that is left open.
BLANKS = "What you leave empty counts as a blank in your file."
_BLANK = "(blank)"
# No model knows it, so it scores as any value that was rare or absent in training.
_ANOTHER = Option("not in the list", "Another")
_YES_OR_NO = [Option(True, "Yes"), Option(False, "No")]


def own_sources(version: LoadedVersion) -> list[Source]:
    """A ready-made square follows its column."""
    return [source for source in version.scorecard.fields if not source.square_of]


def add_lead(
    runtime: Runtime, form: Form, version: LoadedVersion, *, but_not: Collection[object] = ()
) -> None:
    """It becomes the request's `lead`, in which a field that is left empty is a blank."""
    trained_on = choices.table_of(runtime, version.request.dataset_id)
    lead: dict[str, Any] = dict.fromkeys(source.name for source in version.scorecard.fields)
    for source in (each for each in own_sources(version) if each.name not in but_not):
        field = field_for(version.scorecard, source, ("lead", source.name), source.name)
        if source.type == "category" and isinstance(field, Choice):
            options = field.options + _rarer_values(trained_on, source.name, field.options)
            field.options = [*sorted(options, key=lambda each: each.label.lower()), _ANOTHER]
        lead[source.name] = form.add(field)
    form.set("lead", lead)


def field_for(model: Scorecard, source: Source, name: str | Path, label: str) -> Field:
    """A category offers the values that have an effect of their own."""
    if model.unvalidated:  # Its columns' types and its reference levels are not known yet.
        return Text(name, label)
    if source.type == "boolean":
        return Choice(name, label, options=_YES_OR_NO, empty=_BLANK)
    if source.type == "date":
        return Date(name, label)
    recipes = (equation.recipe.encodings for equation in model.equations.values())
    encodings: list[Encoding] = [each[source.name] for each in recipes if source.name in each]
    labels = [
        x for each in encodings if isinstance(each, CategoryEncoding) for x in each.named_levels
    ]
    if source.name == model.segment_by:
        labels += [segment.label for segment in model.segments.values()]
    if known := sorted(set(labels), key=str.lower):
        return Choice(name, label, options=[Option(each, each) for each in known], empty=_BLANK)
    if source.type == "category":
        return Text(name, label)
    typical = [each.typical for each in encodings if not isinstance(each, CategoryEncoding)]
    return Number(name, label, hint=f"Typically {column_value(typical[0])}." if typical else "")


def _rarer_values(table: Table | None, name: str, named: list[Option]) -> list[Option]:
    """A model holds no rare value. Its file has them, for as long as that is kept."""
    column = table.find(name) if table else None
    if not (table and column and column.distinct > len(named)):
        return []
    listed = {each.label.casefold() for each in named}
    values = (each for each in choices.values(table, column.name) if each.value is not None)
    return [Option(x.label, x.label) for x in values if x.label.casefold() not in listed]
