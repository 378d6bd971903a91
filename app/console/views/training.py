"""The form that trains a model. `questions` has the fields that differ by question."""

import re
from itertools import count
from pathlib import PurePath
from typing import Any

from fastapi import APIRouter, Response

from app.api.datasets.service import open_table
from app.api.decisions.campaigns.results import latest_results
from app.api.models import service as models
from app.api.models.registry import load_version
from app.api.models.schemas import TrainBody
from app.api.models.stored import LoadedVersion
from app.console.addresses import address
from app.console.forms import choices, files
from app.console.forms.conditions import add_conditions_section
from app.console.forms.fields import Choice, Date, Number, Option, Percent, Text, Ticks, Unticks
from app.console.forms.form import Form, Hyperlink
from app.console.views.questions import QUESTIONS, question_of
from app.console.visit import Admin
from app.console.wording import FOUND, VALUE_LABELS
from app.console.work import Attempt
from app.engine.decisions.campaigns.suitability import meaning_is_in_doubt
from app.engine.tables.table import Table
from app.engine.training.figures import LeftOut
from app.platform.runtime import Runtime

router = APIRouter(prefix="/console")

# The form has no field for these. They stay as an earlier request, made through the API, had them.
_CARRIED = ("objective", "economics")
_NONE = Option(False, VALUE_LABELS[False])
# Leaves room for a number, within the length of a model's name.
_LONGEST_STEM = 80


@router.api_route("/files/{dataset_id}/train", methods=["GET", "POST"])
def train(
    visit: Admin,
    dataset_id: str,
    question: str | None = None,
    like: str | None = None,
    results_of: str | None = None,
    after: str | None = None,
) -> Response:
    """It starts from a version (`like`), a campaign's results, a stopped job, or nothing."""
    runtime = visit.runtime
    table = open_table(runtime, dataset_id)
    file_name = table.name or ""
    attempt = Attempt(visit, after, "train")
    earlier: dict[str, Any] | None = attempt.request
    left_out: list[LeftOut] = []
    if like:
        version = load_version(runtime, like)
        earlier, left_out = _settings_of(runtime, version, dataset_id), version.figures.left_out
    elif results_of:
        earlier = dict(latest_results(runtime, results_of).training)

    form = Form(visit, "", button="Train the model", earlier=earlier)
    question = question if question in QUESTIONS else question_of(form.earlier)
    form.title, form.hint = QUESTIONS[question].title, f"The model learns from '{file_name}'."
    form.links.append(
        Hyperlink("See the file, or ask something else", address("files", dataset_id))
    )
    form.set("dataset_id", dataset_id)
    taken = QUESTIONS[question].add_fields(form, table)
    vouched: list[str] = []
    if question != "orders":
        vouched = _add_known_columns(form, table, taken, left_out, of_customers=question == "leave")
        _add_waiting_leads(runtime, form, table, dataset_id)
    else:
        _add_attributes(form, table, taken)
    hint = "A name that is in use gets a new version, which you can then make live."
    form.add(Text("name", hint=hint, required=True, default=_free_name(runtime, file_name)))
    add_conditions_section(form, table)
    form.section("More options", folded=True)
    form.add(Date("as_of", hint="The day of the export. Empty: the newest day in the file."))
    if question == "orders":
        _add_order_columns(form, table)
    else:
        _add_study_options(form, table, question, vouched)
    _carry_over(form, question)
    return attempt.answer(
        form,
        TrainBody.model_validate,
        lambda body: models.start_training(runtime, body=body).job_id,
    )


def _settings_of(runtime: Runtime, version: LoadedVersion, dataset_id: str) -> dict[str, Any]:
    """As `like` gives them, with the outcome read as that version read it."""
    body = {"name": version.name, "dataset_id": dataset_id, "like": version.reference}
    request = models.full_request(runtime, TrainBody.model_validate(body))
    found = version.figures.model_dump(include={"positive", "negative"})
    if not meaning_is_in_doubt(version.figures):
        found["meaning"] = version.figures.meaning
    return found | request.model_dump(mode="json", exclude_defaults=True)


def _add_known_columns(
    form: Form,
    table: Table,
    taken: list[str | None],
    left_out: list[LeftOut],
    *,
    of_customers: bool,
) -> list[str]:
    """Gives those that an earlier version held back, and that the user has ticked again."""
    if terms := form.earlier.get("features"):
        hint = "The earlier version named its own terms. With none ticked, they are picked for you."
        form.add(Ticks("features", options=[Option(term, term) for term in terms], hint=hint))
        form.set("exclude", form.earlier.get("exclude"))
        return []
    reasons = {
        each.column: each.finding or each.message for each in left_out if each.reason == "leakage"
    }
    options = [
        option._replace(hint=reasons.get(option.value, option.hint))
        for option in choices.columns(table)
        if option.value not in taken
    ]
    label = "Would you know this while they are still a customer?" if of_customers else ""
    hint = (
        "Untick what is filled in or changed later on. It would make the model look good here and "
        "fail in use. Ids, names and free text are left out for you."
    )
    excluded = form.add(Unticks("exclude", label, options=options, hint=hint)) or []
    return [name for name in reasons if name not in excluded and table.find(name)]


def _add_waiting_leads(runtime: Runtime, form: Form, table: Table, dataset_id: str) -> None:
    """None is preselected, since the wrong ones would change the model unnoticed."""
    need = files.Need(any_of=[column.name for column in table.columns], but_not=dataset_id)
    others = files.fitting(runtime, need)
    if all(each.id != form.earlier.get("new_dataset_id") for each in others):
        form.earlier.pop("new_dataset_id", None)
    if others:
        hint = "Optional. Your new leads show which columns are filled in only later."
        form.add(Choice("new_dataset_id", options=files.as_options(others), hint=hint))


def _add_attributes(form: Form, table: Table, taken: list[str | None]) -> None:
    columns = choices.columns(table, "category", "boolean", "number")
    if options := [each for each in columns if each.value not in taken]:
        hint = (
            "Such as the channel or the country, as they were at the first order. Its size and its "
            "day count anyway. Leave out whatever is filled in or changed later."
        )
        form.add(Ticks("features", "What sets customers apart?", options=options, hint=hint))


def _add_order_columns(form: Form, table: Table) -> None:
    variants = choices.words(
        auto="Whatever the backtests bear out",
        mbg="The textbook's MBG/NBD",
        bg="The textbook's BG/NBD",
    )
    form.add(Choice("variant", "Model", options=variants, empty="The usual one"))
    every, numbers = choices.columns(table), choices.amounts(table)
    for name, label, options in (
        ("order_column", "Order number", every),
        ("quantity_column", "Quantity, if the amount is for one piece", numbers),
        ("refund_column", "Amount refunded", numbers),
        ("status_column", "Status of the order", every),
    ):
        form.add(Choice(name, label, options=[Option(False, "Use none"), *options], empty=FOUND))
    # These have a field only while they are being asked about.
    for name in ("cancelled_statuses", "guest_ids"):
        form.carry(name, depends_on="id_column")


def _add_study_options(form: Form, table: Table, question: str, vouched: list[str]) -> None:
    every, dates = choices.columns(table), choices.columns(table, "date")
    groups = choices.columns(table, "text", "category", "number")
    found = [
        Choice("id_column", options=every, hint="It comes back with each score."),
        Choice("group_column", options=[_NONE, *groups], hint="What several leads share."),
        Choice("date_column", "Date of arrival", options=[_NONE, *dates]),
        Choice("close_column", options=[_NONE, *dates]),
    ]
    for field in found:
        field.empty = FOUND
        form.add(field)
    hint = "Younger leads are left out. 0 if outcomes come at once."
    form.add(Number("maturity_days", unit="days", hint=hint))
    hint = "The model uses these even if it suspects them, or finds them of little use."
    kept = form.add(Ticks("keep", options=[Option(o.value, o.label) for o in every], hint=hint))
    form.set("keep", [*(kept or ()), *vouched] or None)
    form.add(Choice("weight_column", options=choices.columns(table, "number"), empty="One"))
    if question == "test":
        hint = "Only if the share that got each treatment differed between them."
        groups = choices.columns(table, "category", "boolean", "number")
        form.add(Ticks("strata", options=[Option(o.value, o.label) for o in groups], hint=hint))
    else:
        hint = "A model for each value of this column."
        form.add(
            Choice("segment_by", options=choices.columns(table, "category", "boolean"), hint=hint)
        )
    if question != "amount":
        form.add(Percent("population_rate", hint="Only if the file's own share is wrong."))
        links = choices.words(logit="Logit", probit="Probit")
        form.add(Choice("kind", options=links, empty="The usual one"))
    shapes = choices.words(
        tuned="Tuned: curves and pairs where they help", plain="Plain, with p-values"
    )
    form.add(Choice("fit", options=shapes, empty="The usual one"))


def _carry_over(form: Form, question: str) -> None:
    earlier = form.earlier
    if question != question_of(earlier):
        return
    carried = [name for name in _CARRIED if earlier.get(name)]
    for name in carried:
        form.set(name, earlier[name])
    if carried:
        form.hint += f" These settings stay as they were: {', '.join(carried)}."
    form.carry("second_stage.features", depends_on="second_stage.target")


def _free_name(runtime: Runtime, file_name: str) -> str:
    words = re.findall(r"[^\W_]+", PurePath(file_name).name.partition(".")[0])
    stem = " ".join(words)[:_LONGEST_STEM].strip() or "model"
    names = (stem if number == 1 else f"{stem} {number}" for number in count(1))
    return next(name for name in names if not models.is_taken(runtime, name))
