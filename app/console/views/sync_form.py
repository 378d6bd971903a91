"""The form that sets up a sync, or changes one."""

import re
from typing import Any

from fastapi import APIRouter, Response

from app.api.decisions.valuations.schemas import ValuationSettings
from app.api.models.registry import load_version
from app.api.models.stored import LoadedVersion
from app.api.syncs import connections, sync_answers, syncs
from app.api.syncs.connection_tables import Connection
from app.api.syncs.connectors.base import CrmField
from app.api.syncs.schemas import SyncAnswer, SyncSettings
from app.api.syncs.sources import replays, sources_of
from app.console.addresses import address
from app.console.forms import choices
from app.console.forms.conditions import add_conditions_section
from app.console.forms.fields import Choice, Option, Text
from app.console.forms.form import Form, Hyperlink
from app.console.forms.pulls import OBJECTS, add_pull, as_outline, crm_fields
from app.console.pages import form_page, see
from app.console.views.valuations import add_terms
from app.console.visit import Admin, Visit
from app.console.wording import FOUND, interval
from app.engine.families.equation_model import EquationModel
from app.engine.tables.table import Column, ColumnType, Table
from app.platform.paging import Paging
from app.platform.runtime import Runtime

router = APIRouter(prefix="/console")

_NEWEST = Paging(limit=choices.MOST_VALUES)
_DAY = 24 * 60
_RUN_EVERY_MINUTES, _RETRAIN_EVERY_DAYS = (15, 60, _DAY, 7 * _DAY), (7, 30, 90)
# The form has a valuation's terms beside the sync's own fields, as the valuation's form has them.
_TERMS = ValuationSettings.model_fields.keys() - {"where"}
# Leaves room for the prefix, within the length of a table's name.
_LONGEST_STEM = 40


@router.api_route("/models/{model}/sync", methods=["GET", "POST"])
def create_sync(visit: Admin, model: str) -> Response:
    version = load_version(visit.runtime, model)
    known = {
        each.id: each for each in connections.list_connections(visit.runtime, paging=_NEWEST)[0]
    }
    if not known:
        return see("connections", "new", next=visit.here)
    hint = "A sync reads the newest data, scores it, and writes the scores where your team works."
    form = Form(visit, f"Keep {version.name} up to date", hint=hint, button="Save the sync")
    form.links.append(Hyperlink("Back to the model", address("models", version.reference)))
    form.links.append(Hyperlink("Add a connection", address("connections", "new", next=visit.here)))
    own = (each for each in version.lineage.connection_ids if each in known)
    likely = next(own, None) or choices.the_only(_options(known))
    field = Choice(
        "connection_id", "Write to", options=_options(known), default=likely, required=True
    )
    return _answer(visit, form, version, known, known.get(form.add(field)))


@router.api_route("/syncs/{sync_id}/change", methods=["GET", "POST"])
def change_sync(visit: Admin, sync_id: str) -> Response:
    sync = sync_answers.get_sync(visit.runtime, sync_id)
    version = load_version(visit.runtime, sync.model)
    connection = connections.get_connection(visit.runtime, sync.connection_id)
    known = {
        each.id: each for each in connections.list_connections(visit.runtime, paging=_NEWEST)[0]
    }
    title, hint = f"Change the sync of {version.name}", "Its schedule counts from when you save."
    form = Form(visit, title, hint=hint, button="Save the sync", earlier=_as_answers(sync))
    form.links.append(Hyperlink("Back to the sync", address("syncs", sync_id)))
    form.set("connection_id", connection.id)
    return _answer(visit, form, version, known, connection, sync_id)


def _answer(
    visit: Visit,
    form: Form,
    version: LoadedVersion,
    known: dict[str, Connection],
    connection: Connection | None,
    sync_id: str | None = None,
) -> Response:
    if connection:
        _add_fields(visit.runtime, form, version, known, connection)
    saved = form.submit(
        lambda sent: _settings(sent, form.earlier),
        lambda settings: syncs.save_sync(visit.runtime, settings=settings, sync_id=sync_id),
    )
    return see("syncs", saved.id) if saved else form_page(visit, form)


def _add_fields(
    runtime: Runtime,
    form: Form,
    version: LoadedVersion,
    known: dict[str, Connection],
    connection: Connection,
) -> None:
    version, follows = _add_version(runtime, form, version)
    fields = _add_destination(runtime, form, version, connection)
    options = [Option(each, interval(each).capitalize()) for each in _RUN_EVERY_MINUTES]
    form.add(Choice("every_minutes", options=options, default=_DAY, empty="Only when I ask"))
    if follows:
        options = [Option(each, interval(each * _DAY).capitalize()) for each in _RETRAIN_EVERY_DAYS]
        hint = "A new version goes live only if it predicts clearly better."
        form.add(
            Choice("retrain_every_days", options=options, default=30, hint=hint, empty="Never")
        )
    is_valued = _add_valuation(runtime, form, version)
    so_far = SyncSettings.model_construct(
        connection_id=connection.id, model=version.name, field_map=form.earlier.get("field_map", {})
    )
    if (
        connection.is_database
        or is_valued
        or form.earlier.get("sources")
        or replays(version, so_far)
    ):
        _add_sources(runtime, form, version, known, connection)
        form.set("field_map", form.earlier.get("field_map"))
    else:
        _add_field_map(form, version, fields)
    columns = _columns(runtime, version, unknown="text")
    add_conditions_section(form, columns if connection.is_database else as_outline(fields))
    form.section("More options", folded=True)
    if version.model.scores_rows:
        hint = "Each score is written under its value."
        form.add(Choice("id_column", options=choices.columns(columns), hint=hint, empty=FOUND))
    if version.model.prices_contacts:
        options = [Option(True, "Score them too"), Option(False, "Leave them alone")]
        form.add(Choice("score_lost", "Leads that count as no", options=options, empty=FOUND))
    if not connection.is_database:
        hint = "Such as leadlift_churn, to write a second model's scores beside the first."
        form.add(Text("field_prefix", hint=hint, default="leadlift", required=True))


def _add_version(
    runtime: Runtime, form: Form, version: LoadedVersion
) -> tuple[LoadedVersion, bool]:
    """The chosen version, and whether the sync follows the live one."""
    live = load_version(runtime, version.name)
    options = [
        Option(version.name, "Whichever is live"),
        Option(version.reference, f"Always version {version.version}"),
    ]
    likely = version.name if live.id == version.id else version.reference
    chosen = form.add(Choice("model", "Version", options=options, default=likely, required=True))
    return (live, True) if chosen == version.name else (version, False)


def _add_destination(
    runtime: Runtime, form: Form, version: LoadedVersion, connection: Connection
) -> list[CrmField]:
    """Gives a CRM's fields."""
    if connection.is_database:
        stem = "_".join(re.findall(r"[a-z0-9]+", version.name.lower()))[:_LONGEST_STEM] or "scores"
        hint = "The sync makes this table, and each run replaces its rows."
        form.add(Text("write_to", hint=hint, default=f"leadlift_{stem}", required=True))
        return []
    pull = next(sources_of(version.lineage)).pull
    likely = pull.request.object if pull else None
    records = form.add(Choice("object", options=OBJECTS, default=likely or "leads", required=True))
    return crm_fields(runtime, form, connection, records or "leads")


def _add_valuation(runtime: Runtime, form: Form, version: LoadedVersion) -> bool:
    if not version.model.values_customers:
        return False
    form.section("Customer value")
    if version.model.scores_rows:
        options = [Option(True, "The risk, and each customer's value")]
        if not form.add(Choice("valuation", "What to write", options=options, empty="The risk")):
            return False
    form.set("valuation", True)
    add_terms(form, version, _columns(runtime, version, unknown="number"))
    return True


def _add_sources(
    runtime: Runtime,
    form: Form,
    version: LoadedVersion,
    known: dict[str, Connection],
    destination: Connection,
) -> None:
    sources = {each.trained.dataset_id: each for each in reversed([*sources_of(version.lineage)])}
    files = [each for each in sources.values() if not each.pull]
    needed = [each.part for each in files if each.role not in ("joins", "outcome")]
    hint = "A file cannot be fetched again, so say where its newer rows are." if needed else ""
    form.section("Where the data comes from", hint, folded=not needed)
    for source in reversed(sources.values()):
        at, is_needed = ("sources", source.part), source.part in needed
        field = Choice(
            (*at, "connection_id"),
            source.title,
            options=_options(known),
            default=destination.id if is_needed else None,
            required=is_needed,
            empty="As it was pulled for training" if source.pull else "The file, as it is",
        )
        if connection := known.get(form.add(field)):
            add_pull(runtime, form, connection, at, like=source.trained.name)
            form.carry((*at, "where"), depends_on=(*at, "connection_id"))


def _add_field_map(form: Form, version: LoadedVersion, fields: list[CrmField]) -> None:
    hint = "Only where neither a field's name nor its label is that of the column."
    form.section("The CRM's field for each column", hint, folded=True)
    options = [Option(field.name, f"{field.label} ({field.name})") for field in fields]
    columns = [
        *version.figures.features,
        version.request.target,
        *form.earlier.get("field_map", ()),
    ]
    for column in dict.fromkeys(columns):
        form.add(Choice(("field_map", column), column, options=options, empty=FOUND))


def _columns(runtime: Runtime, version: LoadedVersion, *, unknown: ColumnType) -> Table:
    """Those that the version learnt from. Once its file is gone, not every type is known."""
    if table := choices.table_of(runtime, version.request.dataset_id):
        return table
    read = version.model.fields if isinstance(version.model, EquationModel) else []
    types = {source.name: source.type for source in read}
    names = version.lineage.filled or version.figures.features
    return choices.outline([Column(name=name, type=types.get(name, unknown)) for name in names])


def _options(known: dict[str, Connection]) -> list[Option]:
    return [Option(x.id, f"{x.name} ({x.url})") for x in known.values()]


def _as_answers(sync: SyncAnswer) -> dict[str, Any]:
    answers = sync.model_dump(mode="json", include=set(SyncSettings.model_fields))
    for source in answers["sources"].values():
        source["connection_id"] = source["connection_id"] or sync.connection_id
    terms = answers["valuation"] or {}
    shown = {name: value for name, value in terms.items() if name in _TERMS}
    return answers | shown | {"valuation": bool(terms) or None, "terms": terms}


def _settings(sent: dict[str, Any], earlier: dict[str, Any]) -> SyncSettings:
    """Terms that the form has no field for stay as they were."""
    terms = {name: sent.pop(name) for name in _TERMS & sent.keys()}
    if sent.get("valuation"):
        emptied = dict.fromkeys(("cost_column", "order_value"))
        sent["valuation"] = (earlier.get("terms") or {}) | emptied | terms
    return SyncSettings.model_validate(sent)
