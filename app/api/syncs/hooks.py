"""HubSpot calling us: app webhooks, and a workflow action. A signature takes the key's place."""

import time
from functools import lru_cache
from typing import Annotated, Any, Literal, TypeVar

from fastapi import APIRouter, Depends, Path, Request
from pydantic import AliasChoices, BaseModel, Field, TypeAdapter, ValidationError

from app.api.models.registry import load_version
from app.api.models.scoring.score_log import score_log
from app.api.syncs import signature
from app.api.syncs.binding import Binding
from app.api.syncs.catalogue import Catalogue
from app.api.syncs.connection_tables import Connection
from app.api.syncs.connections import connect, open_secrets
from app.api.syncs.connectors.base import Lead
from app.api.syncs.planning import bind, load_scoring_version, shown_probability
from app.api.syncs.schemas import SyncSettings
from app.api.syncs.scoring import crm_parts, scores_as_of
from app.api.syncs.sources import replays
from app.api.syncs.syncs import announce
from app.api.syncs.tables import Sync
from app.errors import Problem
from app.platform.db import utc_now
from app.platform.runtime import Runtime, RuntimeDep
from app.platform.schemas import Answer
from app.platform.web.public_address import PublicUrl

router = APIRouter(prefix="/v1/hooks/hubspot", tags=["CRM"])

T = TypeVar("T")
ContactId = Annotated[int, Field(gt=0, lt=2**63)]
SCORED_EVENTS = {"contact.creation", "contact.propertyChange", "contact.restore", "contact.merge"}
FIELDS_KEPT_SECONDS = 300  # How long a new option or owner can go unnoticed by the action.
BINDINGS_KEPT = 32  # More than an installation has syncs that workflows call.
MOST_EVENTS = 1000  # Ten times what HubSpot says that it sends in a call.


class Event(BaseModel):
    type: str = Field(validation_alias=AliasChoices("subscriptionType", "eventType"))
    objectId: ContactId | None = None
    objectTypeId: str | None = None
    propertyName: str | None = None

    @property
    def may_change_a_score(self) -> bool:
        # Newer apps name every kind of record `object`, and give contacts the type 0-1.
        kind = self.type.replace("object.", "contact.") if self.objectTypeId == "0-1" else self.type
        return kind in SCORED_EVENTS and not (self.propertyName or "").startswith("leadlift_")


class Contact(BaseModel):
    objectId: ContactId
    objectType: Literal["CONTACT"]
    properties: Lead | None = None


class Action(BaseModel):
    object: Contact


class Received(Answer):
    queued: int = Field(description="How many contacts will be scored in the background.")


class ActionAnswer(Answer):
    outputFields: dict[str, str | float] = Field(
        description="`probability`, `percentile`, `grade`, `reasons` and `version`, or an `error`."
    )


async def _raw_body(request: Request) -> bytes:
    return await request.body()


RawBody = Annotated[bytes, Depends(_raw_body)]
_EVENTS = TypeAdapter(Annotated[list[Event], Field(max_length=MOST_EVENTS)])
_ACTION = TypeAdapter(Action)


@router.post("/events/{connection_id}", status_code=202)
def receive_hubspot_events(
    runtime: RuntimeDep,
    request: Request,
    address: PublicUrl,
    body: RawBody,
    connection_id: Annotated[str, Path(description="A connection with a `client_secret`.")],
) -> Received:
    """The target of a HubSpot app's webhooks. The connection's syncs then score the contacts.

    Only HubSpot can call it: it needs the `X-HubSpot-Signature-v3` header.
    """
    _check_signature(runtime, request, address, body, connection_id)
    events: list[Event] = _parse(_EVENTS, body)
    ids = {str(event.objectId) for event in events if event.objectId and event.may_change_a_score}
    if ids:
        announce(runtime, connection_id=connection_id, lead_ids=ids)
    return Received(queued=len(ids))


@router.post("/action/{sync_id}")
def run_hubspot_action(
    runtime: RuntimeDep,
    request: Request,
    address: PublicUrl,
    body: RawBody,
    sync_id: Annotated[str, Path(description="The sync whose model and `field_map` to use.")],
) -> ActionAnswer:
    """The `actionUrl` of a custom workflow action. It answers with the score and writes nothing.

    Only HubSpot can call it: it needs the `X-HubSpot-Signature-v3` header.
    """
    with runtime.database.read() as session:
        sync = session.get(Sync, sync_id)
    _check_signature(runtime, request, address, body, sync.connection_id if sync else "")
    assert sync
    contact = _parse(_ACTION, body).object
    settings = SyncSettings.model_validate(sync.settings)
    version = load_version(runtime, settings.model)
    if (
        settings.object == "deals"
        or replays(version, settings)
        or "probability" not in crm_parts(version)
    ):
        return _failure("The action needs a model of chances that reads only a contact's fields.")
    label = version.reference
    period = int(time.monotonic() // FIELDS_KEPT_SECONDS)
    binding = _binding(runtime, settings.model_dump_json(), label, version.id, period)
    leads = _as_leads(runtime, sync.connection_id, binding, contact)
    if not leads:
        return _failure("The contact no longer exists.")
    score = scores_as_of(version, binding.table(leads), utc_now().date()).row(0, named=True)
    if score["leadlift_error"] is not None:
        return _failure(score["leadlift_error"])
    issued = {"id": contact.objectId} | {
        part: score[f"leadlift_{part}"] for part in ("probability", "grade")
    }
    score_log(runtime).add_lead(version, {}, issued, allows_for_age=True)
    fields = {
        "probability": shown_probability(score["leadlift_probability"]),
        "percentile": score["leadlift_percentile"],
        "grade": score["leadlift_grade"],
        "reasons": score["leadlift_reasons"] or "",
        "version": label,
    }
    return ActionAnswer(outputFields={**fields, "hs_execution_state": "SUCCESS"})


@lru_cache(maxsize=BINDINGS_KEPT)
def _binding(runtime: Runtime, settings_json: str, reference: str, *_expiry: Any) -> Binding:
    """Kept for a while: a workflow can call 20 times a second, more than HubSpot lets us ask."""
    settings = SyncSettings.model_validate_json(settings_json)
    with connect(runtime, settings.connection_id) as connector:
        return bind(Catalogue(connector), load_scoring_version(runtime, reference), settings)


def _as_leads(
    runtime: Runtime, connection_id: str, binding: Binding, contact: Contact
) -> list[Lead]:
    """An absent property may be blank or just not asked for, and a date has no stated form."""
    sent = contact.properties or {}
    if all(field.name in sent and field.type != "date" for field in binding.fields.values()):
        return [{**sent, binding.catalogue.connector.id_field: str(contact.objectId)}]
    with connect(runtime, connection_id) as connector:
        return connector.fetch([str(contact.objectId)], binding.field_names)


def _failure(reason: str) -> ActionAnswer:
    return ActionAnswer(outputFields={"error": reason, "hs_execution_state": "FAIL_CONTINUE"})


def _check_signature(
    runtime: Runtime, request: Request, address: str, body: bytes, connection_id: str
) -> None:
    timestamp = request.headers.get("X-HubSpot-Request-Timestamp", "")
    signature.check_timestamp(timestamp, now=time.time())
    with runtime.database.read() as session:
        connection = session.get(Connection, connection_id)
    secrets = (
        open_secrets(runtime, connection) if connection and connection.crm == "hubspot" else {}
    )
    query = request.scope["query_string"]
    target = (request.scope["raw_path"] + (b"?" + query if query else b"")).decode("latin-1")
    if "client_secret" not in secrets or not signature.is_signed(
        request.headers.get("X-HubSpot-Signature-v3", ""),
        secret=secrets["client_secret"],
        method=request.method,
        # A proxy that ends TLS does not always say so.
        urls=[address + target, address.replace("http:", "https:", 1) + target],
        body=body,
        timestamp=timestamp,
    ):
        raise signature.refusal(
            "X-HubSpot-Signature-v3 does not match. Check the id in the address, the connection's "
            "`client_secret` and, behind a proxy, LEADLIFT_PUBLIC_URL."
        )


def _parse(shape: TypeAdapter[T], body: bytes) -> T:
    try:
        return shape.validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "body"
        raise Problem("invalid_request", f"`{place}`: {first['msg']}.") from None
