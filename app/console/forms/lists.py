"""The field that picks a file."""

from app.console.addresses import address
from app.console.forms import choices, files
from app.console.forms.fields import Choice
from app.console.forms.files import Need
from app.console.forms.form import Form, Hyperlink
from app.console.visit import Visit
from app.engine.scorecard.messages import listed
from app.engine.tables.table import Table

_MOST_NAMED = 8


def add_file(
    visit: Visit,
    form: Form,
    label: str,
    need: Need,
    *,
    hint: str = "",
    default: str | None = None,
    upload: str = "Upload another file",
) -> Table | None:
    """Only files that fit are offered. Without a `default` among them, the likeliest is chosen."""
    found = files.fitting(visit.runtime, need)
    offered = {each.id for each in found}
    if visit.is_admin:
        form.links.append(Hyperlink(upload, address("upload", next=visit.here)))
    if not found:
        form.warn(f"None of the files here fits.{f' Press “{upload}”.' * visit.is_admin}")
    if form.earlier.get("dataset_id") not in offered:
        form.earlier.pop("dataset_id", None)
    if needed := list(dict.fromkeys([*need.columns, *need.filled])):
        hint = f"{hint} The columns that it needs: {listed(needed, _MOST_NAMED)}.".strip()
    field = Choice("dataset_id", label, options=files.as_options(found), hint=hint, required=True)
    field.default = default if default in offered else need.likeliest(found)
    return choices.table_of(visit.runtime, form.add(field))
