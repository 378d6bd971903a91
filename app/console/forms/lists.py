"""The field that picks the people whom a model is to be used on."""

from app.api.models.stored import LoadedVersion
from app.console.addresses import address
from app.console.forms import choices
from app.console.forms.fields import Choice
from app.console.forms.form import Form, Hyperlink
from app.console.visit import Visit
from app.engine.scorecard.messages import listed
from app.engine.tables.table import Table

_MOST_NAMED = 8


def add_list(
    visit: Visit, form: Form, version: LoadedVersion, label: str, *, default: str | None
) -> Table | None:
    """Only files with the model's columns are offered."""
    features = version.figures.features
    files = choices.files(choices.newest_files(visit.runtime, having=features))
    hint = f"It needs the model's columns: {listed(features, _MOST_NAMED)}."
    form.links.append(Hyperlink("Upload another file", address("upload", next=visit.here)))
    if made_for := _combined_in(version):
        form.links.append(
            Hyperlink(
                "Combine newer exports in the same way", address("files", made_for, "rebuild")
            )
        )
    default = default if any(option.value == default for option in files) else None
    field = Choice("dataset_id", label, options=files, default=default, hint=hint, required=True)
    return choices.table_of(visit.runtime, form.add(field))


def _combined_in(version: LoadedVersion) -> str | None:
    if "purchases" in version.model.outputs:
        return None
    return next((each.combined_in for each in version.scorecard.fields if each.combined_in), None)
