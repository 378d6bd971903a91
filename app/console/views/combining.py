"""The forms that combine exports, and that do so again with newer ones."""

from typing import Any

from fastapi import APIRouter, Response

from app.api.datasets import combining, lineage, service
from app.api.datasets.schemas import CombineRequest
from app.console.addresses import address
from app.console.forms import choices, files
from app.console.forms.conditions import add_conditions
from app.console.forms.fields import Choice, Date, Number, Option, Text
from app.console.forms.form import Form, Hyperlink
from app.console.visit import Admin, Visit
from app.console.wording import FOUND
from app.console.work import Attempt
from app.engine.features.combining.options import MOST_DATES, MOST_HISTORIES, MOST_JOINS, MOST_LOGS
from app.engine.features.combining.recipe import CombinationRecipe
from app.engine.tables.table import Table
from app.errors import Problem

router = APIRouter(prefix="/console")

_BY_ITS_ROWS = "Empty: its rows show it."
_NONE = Option(False, "None")
_OF_A_CHANGE = {
    "field_column": "Or the column that names it",
    "old_column": "The value before",
    "new_column": "The value after",
}


@router.api_route("/combine", methods=["GET", "POST"])
def combine(visit: Admin, leads: str | None = None, after: str | None = None) -> Response:
    attempt = Attempt(visit, after, "combine")
    form = Form(
        visit,
        "Combine files",
        hint="The result has one row a lead, as it stood at the time, and is ready to train on.",
        button="Combine",
        earlier=_with_a_list_of_dates(attempt.request or {"dataset_id": leads}),
        several_files=True,
    )
    form.links.append(Hyperlink("Upload another file", address("upload", next=visit.here)))
    parts = _Parts(visit, form)
    form.section("Leads")
    own = parts.pick("dataset_id", "File with one row a lead", empty="None: everybody in the log")
    if own:
        form.add(_column("id_column", own, "dataset_id", required=True))
    joined = parts.add_joins(own) if own else []
    parts.add_logs(has_leads=own is not None)
    if own:
        parts.add_history(own)
        form.section("Which leads", "Such as the deals that were open at the cut-off.")
        add_conditions(form, own, "where")
    parts.add_outcome()
    form.section(
        "As of when",
        "Only what happened before this moment counts, and the outcome only from then on. To "
        "train, give one of these three. To score today's leads, leave them all empty.",
    )
    hint = "Best for a model that scores every day. 7 or 14 will do."
    form.add(Number("every_days", "Days from one cut-off to the next", unit="days", hint=hint))
    _add_dates(form)
    form.add(Number("after_days", unit="days", hint="For a model that scores at one age only."))
    if own:
        dates = [option for table in (own, *joined) for option in choices.columns(table, "date")]
        form.add(Choice("start_column", options=dates, empty=FOUND))
    form.section("More options", folded=True)
    form.add(Number("active_days", unit="days"))
    label, hint = "Longest that a lead may have been quiet", "Empty: as long as wins need."
    form.add(Number("in_play_days", label, unit="days", hint=hint))
    if own:
        ids = [*choices.columns(own), _NONE]
        label = "A lead's second id, as a contact"
        form.add(
            Choice("contact_id_column", label, options=ids, empty=FOUND, depends_on=["dataset_id"])
        )
    form.add(Text("name"))
    return _start(visit, form, attempt)


@router.api_route("/files/{dataset_id}/rebuild", methods=["GET", "POST"])
def rebuild(visit: Admin, dataset_id: str, after: str | None = None) -> Response:
    attempt = Attempt(visit, after, "combine")
    with visit.runtime.database.read() as session:
        earlier = lineage.remembered(session, dataset_id)
    if (recipe := earlier.recipe) is None:
        service.get_dataset(visit.runtime, dataset_id)
        raise Problem("not_combined", f"'{earlier.name}' was uploaded, and not combined.")
    request = attempt.request or recipe.model_dump(mode="json", exclude={"as_of"})
    if not attempt.request:
        # Each file gives way to its successor, which covers other days.
        for part in (request, *request["joins"], *request["events"], *request["history"]):
            del part["dataset_id"]
        request["events"] = [log | {"recorded_from": None} for log in request["events"]]
    form = Form(
        visit,
        "The same columns from newer exports",
        hint=f"A model of '{earlier.name}' can score the result. Choose each file's successor.",
        button="Combine",
        earlier=_with_a_list_of_dates(request),
        several_files=True,
    )
    form.links.append(Hyperlink("Upload the newer exports", address("upload", next=visit.here)))
    sources = {"dataset_id": "Leads"} if recipe.dataset_id else {}
    for place, join in enumerate(recipe.joins):
        sources[f"joins.{place}.dataset_id"] = f"Table with more details, by {join.key}"
    for place, log in enumerate(recipe.events):
        sources[f"events.{place}.dataset_id"] = f"Activity log of {log.name or 'events'}"
    for place, changes in enumerate(recipe.history):
        columns = ", ".join(each.column for each in changes.columns or ())
        sources[f"history.{place}.dataset_id"] = f"Changes to {columns}"
    for name, label in sources.items():
        form.add(_successor(visit, earlier, name, label))
    _add_newer_outcomes(form, recipe, _every_file(visit))
    form.section("More options", folded=True)
    _add_dates(form, "Empty: the day after the exports end.")
    for place in range(len(recipe.events)):
        form.add(
            Date(f"events.{place}.recorded_from", "The log is complete from", hint=_BY_ITS_ROWS)
        )
    if recipe.after_days is not None or recipe.max_age_days is not None:
        hint = "Empty: about the age that the model learnt."
        form.add(Number("min_age_days", "Youngest lead to keep", unit="days", hint=hint))
        form.add(Number("max_age_days", "Oldest lead to keep", unit="days", hint=hint))
    form.add(Text("name"))
    form.set("like", dataset_id)
    return _start(visit, form, attempt)


def _successor(visit: Visit, combined: lineage.Lineage, name: str, label: str) -> Choice:
    """`name` is the field's place in the request, such as `joins.0.dataset_id`."""
    part = "{}[{}]".format(*name.split(".")) if "." in name else lineage.LEADS
    need = files.to_replace(combined.parts()[part])
    found = files.fitting(visit.runtime, need)
    options = files.as_options(found)
    return Choice(name, label, options=options, default=need.likeliest(found), required=True)


def _every_file(visit: Visit) -> list[Option]:
    return files.as_options(files.fitting(visit.runtime, files.Need()))


def _add_newer_outcomes(form: Form, recipe: CombinationRecipe, options: list[Option]) -> None:
    """Unless the outcome is read from one of the other files, whose successor then has it."""
    outcome = recipe.outcome or next(reversed(recipe.converted_in), None)
    others = {recipe.dataset_id, *(log.dataset_id for log in recipe.events)}
    others |= {changes.dataset_id for changes in recipe.history}
    if outcome and not outcome.repeats and outcome.dataset_id not in others:
        label, hint = f"File that shows '{outcome.name}'", "Those who are in it are left out."
        form.add(Choice("outcome.dataset_id", label, options=options, empty="The same", hint=hint))


def _start(visit: Visit, form: Form, attempt: Attempt) -> Response:
    return attempt.answer(
        form,
        CombineRequest.model_validate,
        lambda request: combining.start(visit.runtime, request=request).job_id,
    )


class _Parts:
    """Each part of a combination starts with a file, whose columns the rest is picked from."""

    def __init__(self, visit: Visit, form: Form) -> None:
        self._runtime, self._form = visit.runtime, form
        self._files = _every_file(visit)

    def pick(self, name: str, label: str, empty: str = "None") -> Table | None:
        chosen = self._form.add(Choice(name, label, options=self._files, empty=empty))
        return choices.table_of(self._runtime, chosen)

    def add_joins(self, leads: Table) -> list[Table]:
        form, joined = self._form, list[Table]()
        form.section("More details", "Such as accounts or products, with one row for each.")
        for place in form.slots("joins.{}.dataset_id", MOST_JOINS):
            source = f"joins.{place}.dataset_id"
            if table := self.pick(source, "Another table" if joined else "Table with more details"):
                known = {o.value: o for each in (leads, *joined) for o in choices.columns(each)}
                shared = [option for option in choices.columns(table) if option.value in known]
                key = _column(f"joins.{place}.key", table, source, required=True)
                key.default = choices.the_only(shared)
                form.add(key)
                own_key, options = f"joins.{place}.own_key", list(known.values())
                form.add(
                    Choice(own_key, options=options, empty="The same name", depends_on=[source])
                )
                joined.append(table)
        return joined

    def add_logs(self, *, has_leads: bool) -> None:
        form, logs = self._form, 0
        form.section("Activity", "A log with a row for each visit, e-mail or order.")
        for place in form.slots("events.{}.dataset_id", MOST_LOGS):
            source = f"events.{place}.dataset_id"
            if not (table := self.pick(source, "Another log" if logs else "Activity log")):
                continue
            whose = f"events.{place}.id_column" if has_leads or logs else "id_column"
            form.add(
                _column(whose, table, source, "Whose row it is", required=whose == "id_column")
            )
            dates = choices.columns(table, "date")
            time = Choice(f"events.{place}.time_column", options=dates, depends_on=[source])
            time.required, time.default = True, choices.the_only(dates)
            form.add(time)
            kinds, amounts = choices.columns(table, "category"), choices.amounts(table)
            form.add(
                Choice(
                    f"events.{place}.type_column",
                    options=[*kinds, _NONE],
                    empty=FOUND,
                    depends_on=[source],
                )
            )
            form.add(Choice(f"events.{place}.amount_column", options=amounts, depends_on=[source]))
            add_conditions(form, table, f"events.{place}.where")
            logs += 1

    def add_history(self, leads: Table) -> None:
        form, files = self._form, 0
        form.section("History", "A file with a row for each change of stage, amount or the like.")
        for place in form.slots("history.{}.dataset_id", MOST_HISTORIES):
            part = f"history.{place}"
            source = f"{part}.dataset_id"
            if not (table := self.pick(source, "More changes" if files else "File of changes")):
                continue
            form.add(_column(f"{part}.id_column", table, source, "Whose change it is"))
            form.add(_column(f"{part}.time_column", table, source, "When it changed"))
            form.add(_column(f"{part}.column", leads, source, "The leads' column that changed"))
            for option, label in _OF_A_CHANGE.items():
                form.add(_column(f"{part}.{option}", table, source, label))
            files += 1

    def add_outcome(self) -> None:
        form, source = self._form, "outcome.dataset_id"
        form.section("Outcome", "Needed to train, unless the leads' own file has it.")
        if not (table := self.pick(source, "File that shows it, such as won deals")):
            return
        senses = choices.words(present="They are in it", absent="They are not in it: they left")
        form.add(
            Choice("outcome.when", "Yes means", options=senses, default="present", required=True)
        )
        label, amounts = "Or add up this amount", choices.amounts(table)
        form.add(Choice("outcome.amount_column", label, options=amounts, depends_on=[source]))
        form.add(Number("outcome.within_days", unit="days", hint="Empty: at any later time."))
        form.add(Text("outcome.name", "Name of the outcome", default="outcome", required=True))
        form.add(_column("outcome.id_column", table, source, "Whose outcome it is"))
        dates = choices.columns(table, "date")
        form.add(
            Choice(
                "outcome.time_column",
                "When the outcome came",
                options=dates,
                empty=FOUND,
                depends_on=[source],
            )
        )
        again = [Option(True, "Yes, as an order can"), Option(False, "No, it ends the lead")]
        form.add(Choice("outcome.repeats", "Can it come again?", options=again, empty=FOUND))
        label = "The file is complete from"
        form.add(Date("outcome.recorded_from", label, hint=_BY_ITS_ROWS, depends_on=[source]))
        add_conditions(form, table, "outcome.where")


def _column(
    name: str, table: Table, source: str, label: str = "", *, required: bool = False
) -> Choice:
    options = choices.columns(table)
    return Choice(name, label, options=options, required=required, empty=FOUND, depends_on=[source])


def _add_dates(form: Form, hint: str = "") -> None:
    for place in form.slots("as_of.{}", MOST_DATES):
        form.add(Date(f"as_of.{place}", "Also as of" if place else "", hint="" if place else hint))


def _with_a_list_of_dates(request: dict[str, Any]) -> dict[str, Any]:
    as_of = request.get("as_of")
    return request | {"as_of": [as_of] if isinstance(as_of, str) else as_of}
