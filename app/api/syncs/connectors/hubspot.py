"""HubSpot's contacts and deals."""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any, ClassVar, Literal
from urllib.parse import quote

import httpx
from pydantic import Field

from app.api.syncs.connectors import hubspot_logs
from app.api.syncs.connectors.base import (
    DECIMALS,
    Account,
    Activity,
    Change,
    Connector,
    CrmField,
    CrmObject,
    Lead,
    LeadPage,
    Names,
    Refusal,
    Secret,
    Value,
    chunks,
)
from app.api.syncs.connectors.client import LONGEST_QUERY, Client, header_number, quota_spent
from app.api.syncs.connectors.hubspot_logs import OBJECTS, listed, next_page
from app.errors import Problem

PROPERTIES = "/crm/properties/2026-09"
PIPELINES = "/crm/pipelines/2026-09/deals"
OWNERS = "/crm/owners/2026-09"
SEARCH = "/search"
DEAL_CURRENCY = "deal_currency_code"
READ_OWNERS = "crm.objects.owners.read"
OWNERS_PAGE = 500  # The most that the list of owners gives.
BATCH = 100  # The most contacts that a list or a batch call takes.
SEARCH_PAGE = 200  # The most that a search gives.
SEARCH_WINDOW = 1.0  # Search has a limit of its own, in seconds, which no header announces.
SEARCHES_PER_WINDOW = 5
FREE_PLAN_LIMIT = (10.0, 100)  # Seconds and calls, until an answer announces the account's own.
PACE_MARGIN = 1.1  # Calls do not arrive as evenly as they are sent.
LOCK_SECONDS = 2.0  # How long HubSpot holds the lock that a 423 reports.
MOST_SPLITS = 500  # A rule that all contacts break must not use up the account's quota.
TYPES = {
    "number": "number",
    "bool": "boolean",
    "date": "date",
    "datetime": "date",
    "enumeration": "choice",
}


@dataclass(frozen=True)
class _ObjectType:
    name: str
    property_group: str
    modified_field: str
    closed_field: str | None = None


OBJECT_TYPES = {
    "leads": _ObjectType("contacts", "contactinformation", "lastmodifieddate"),
    "deals": _ObjectType("deals", "dealinformation", "hs_lastmodifieddate", "hs_is_closed"),
}


class HubSpotAccount(Account):
    crm: Literal["hubspot"] = Field(description="The kind of CRM.")
    url: str = Field("https://api.hubapi.com", max_length=255, description="HubSpot's API address.")
    token: Secret = Field(description="A service key, or an app's static access token.")
    client_secret: Secret | None = Field(
        None, description="The app's client secret. Needed only for webhooks and workflow actions."
    )


class HubSpot(Connector):
    title = "HubSpot"
    domain = "hubapi.com"
    id_field = "hs_object_id"
    id_pattern = re.compile(r"[0-9; ]+")
    created_field = "createdate"
    stamps = frozenset({"lastmodifieddate", "hs_lastmodifieddate", "hs_updated_by_user_id"})
    usual_history: ClassVar = {
        "leads": ["lifecyclestage", "hs_lead_status"],
        "deals": ["dealstage", "amount", "closedate"],
    }
    write_batch = BATCH
    creates_fields = True

    def __init__(
        self, client: Client, secrets: Mapping[str, str], object: CrmObject = "leads"
    ) -> None:
        super().__init__(client, secrets, object)
        self._type = OBJECT_TYPES[object]
        name = self._type.name
        self._records, self._properties = f"{OBJECTS}/{name}", f"{PROPERTIES}/{name}"
        self._to_read, self._to_write = f"crm.objects.{name}.read", f"crm.objects.{name}.write"
        self._to_create_fields = f"crm.schemas.{name}.write"
        self._window, self._calls_per_window = FREE_PLAN_LIMIT
        self._next_call = {"search": 0.0, "other": 0.0}
        self._splits = 0

    def fields(self) -> list[CrmField]:
        definitions = self._call("GET", self._properties, self._to_read)["results"]
        fields = {found["name"]: _field(found) for found in definitions}
        if self.object == "deals":
            for name in ("pipeline", "dealstage"):  # Their choices are listed with the pipelines.
                if name in fields and not fields[name].options:
                    fields[name] = replace(fields[name], lookup=name)
            if DEAL_CURRENCY in fields and "amount" in fields:
                fields["amount"] = replace(fields["amount"], unit_field=DEAL_CURRENCY)
        return list(fields.values())

    def count(self) -> int:
        total: int = self._search([], limit=1)["total"]
        return total

    def activities(self, on_skipped: Callable[[Problem], None]) -> Iterator[Activity]:
        return hubspot_logs.activities(self._call, self._type.name, on_skipped)

    def history(self, fields: Sequence[str]) -> Iterator[Change]:
        return hubspot_logs.history(self._call, self._type.name, self._to_read, fields)

    def names(self, lookup: CrmField) -> Names:
        if lookup.lookup == "owner":
            return Names(by_id=self._owners)
        choices = self._call("GET", PIPELINES, self._to_read)["results"]
        if lookup.lookup == "dealstage":
            choices = [stage for pipeline in choices for stage in pipeline["stages"]]
        # HubSpot's own have words for ids, such as closedwon, which no renaming changes.
        return Names(
            by_id={
                each["id"]: [each["label"]] if each["id"].isdigit() else [each["id"], each["label"]]
                for each in choices
            }
        )

    @cached_property
    def _owners(self) -> dict[str, list[str]]:
        """Those who have left are listed apart, and still own contacts."""
        return {
            owner["id"]: _owner_names(owner)
            for left in (False, True)
            for owner in listed(
                self._call, OWNERS, READ_OWNERS, {"limit": OWNERS_PAGE, "archived": left}
            )
        }

    def create_field(self, name: str, kind: str) -> CrmField:
        definition = {
            "name": name,
            "label": name.replace("_", " ").capitalize(),
            "groupName": self._type.property_group,
            "type": "number" if kind == "number" else "string",
            "fieldType": kind,
        }
        response = self._send("POST", self._properties, self._to_create_fields, json=definition)
        if response.status_code != 409:  # an earlier attempt, whose answer was lost, made it
            self._accepted(response)
        return _field(definition)

    def missing_permissions(self, *, creating_fields: bool) -> list[Problem]:
        # Scopes are checked before bodies, so an empty write tries one and changes nothing.
        trials: list[tuple[str, str, str, dict[str, Any]]] = [
            ("GET", self._records, self._to_read, {"params": {"limit": 1}}),
            ("POST", f"{self._records}/batch/update", self._to_write, {"json": {"inputs": []}}),
        ]
        if creating_fields:
            trials.append(("POST", self._properties, self._to_create_fields, {"json": {}}))
        problems = []
        for method, path, scope, request in trials:
            try:
                self._send(method, path, scope, **request)
            except Problem as problem:
                problems.append(problem)
        return problems

    def read(
        self,
        fields: Sequence[str],
        *,
        open_only: bool = False,
        since: datetime | None = None,
        cursor: str | None = None,
    ) -> Iterator[LeadPage]:
        names = self._with_closed_field(fields) if open_only else fields
        while True:
            page = self._changed(names, since, cursor) if since else self._listed(names, cursor)
            yield replace(page, leads=self._still_open(page.leads)) if open_only else page
            cursor = page.cursor
            if cursor is None:
                return

    def _listed(self, fields: Sequence[str], cursor: str | None) -> LeadPage:
        """Names too many for a URL go in the body of a second call."""
        names = ",".join(fields)
        fits = len(quote(names)) <= LONGEST_QUERY
        query = {"limit": BATCH, "properties": names if fits else self.id_field}
        answer = self._call(
            "GET",
            self._records,
            self._to_read,
            params=query | ({"after": cursor} if cursor else {}),
        )
        ids = [contact["id"] for contact in answer["results"]]
        leads = self._leads(answer, fields) if fits else self._by_ids(ids, fields)
        return LeadPage(leads, next_page(answer))

    def _changed(self, fields: Sequence[str], since: datetime, cursor: str | None) -> LeadPage:
        """Each search starts afresh above the last id seen, so none nears the cap of 10,000.

        It asks for ids alone: the search index lags, and its requests hold few field names.
        """
        milliseconds = str(int(since.timestamp() * 1000))
        filters = [
            {"propertyName": self._type.modified_field, "operator": "GTE", "value": milliseconds},
            {"propertyName": self.id_field, "operator": "GT", "value": cursor or "0"},
        ]
        answer = self._search([{"filters": filters}], limit=SEARCH_PAGE)
        ids = [found["id"] for found in answer["results"]]
        cursor = ids[-1] if ids and next_page(answer) else None
        return LeadPage(self._by_ids(ids, fields), cursor, answer["total"] - len(ids))

    def _search(self, filter_groups: Sequence[object], *, limit: int) -> Any:
        search = {
            "filterGroups": filter_groups,
            "sorts": [{"propertyName": self.id_field, "direction": "ASCENDING"}],
            "properties": [self.id_field],
            "limit": limit,
        }
        return self._call("POST", self._records + SEARCH, self._to_read, json=search)

    def fetch(self, ids: Sequence[str], fields: Sequence[str]) -> list[Lead]:
        return self._still_open(self._by_ids(ids, self._with_closed_field(fields)))

    def _with_closed_field(self, fields: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(filter(None, [*fields, self._type.closed_field])))

    def _still_open(self, leads: list[Lead]) -> list[Lead]:
        return [lead for lead in leads if lead.get(self._type.closed_field or "") != "true"]

    def _by_ids(self, ids: Sequence[str], fields: Sequence[str]) -> list[Lead]:
        leads: dict[str, Lead] = {}  # A merged contact's old ids all give the new record.
        for batch in chunks(ids, BATCH):
            body = {
                "inputs": [{"id": lead_id} for lead_id in batch],
                "properties": list(fields),
                "propertiesWithHistory": [],
            }
            answer = self._call("POST", f"{self._records}/batch/read", self._to_read, json=body)
            leads |= {self.lead_id(lead): lead for lead in self._leads(answer, fields)}
        return list(leads.values())

    def write(self, changes: Mapping[str, Lead]) -> list[Refusal]:
        inputs = [
            {"id": lead_id, "properties": {name: _text(value) for name, value in values.items()}}
            for lead_id, values in changes.items()
        ]
        return [refusal for batch in chunks(inputs, BATCH) for refusal in self._update(batch)]

    def _update(self, inputs: Sequence[dict[str, Any]]) -> list[Refusal]:
        response = self._send(
            "POST", f"{self._records}/batch/update", self._to_write, json={"inputs": inputs}
        )
        if response.status_code == 400:
            # One contact that breaks a validation rule can fail its whole batch. Halving finds it.
            if len(inputs) > 1 and self._splits < MOST_SPLITS:
                self._splits += 1
                half = len(inputs) // 2
                return self._update(inputs[:half]) + self._update(inputs[half:])
            reason = self._message(self.client.json(response))
            return [Refusal(sent["id"], reason) for sent in inputs]
        answer = self._accepted(response)
        errors = answer.get("errors")
        if not errors:
            return []
        written = {result["id"] for result in answer["results"]}
        named = {i: error for error in errors for i in error.get("context", {}).get("ids", [])}
        # A merged contact's result has its new id, so absence alone shows no failure.
        unnamed = next((error for error in errors if not error.get("context", {}).get("ids")), None)
        return [
            Refusal(
                lead_id,
                self._message(error),
                gone=lead_id in named and error.get("category") == "OBJECT_NOT_FOUND",
            )
            for lead_id in (sent["id"] for sent in inputs)
            if lead_id not in written and (error := named.get(lead_id, unnamed))
        ]

    def _leads(self, answer: dict[str, Any], fields: Sequence[str]) -> list[Lead]:
        return [
            {self.id_field: contact["id"]}
            | {name: contact["properties"].get(name) for name in fields if name != self.id_field}
            for contact in answer["results"]
        ]

    def _call(self, method: str, path: str, scope: str, **request: Any) -> Any:
        return self._accepted(self._send(method, path, scope, **request))

    def _accepted(self, response: httpx.Response) -> Any:
        answer = self.client.json(response)
        if response.is_error:
            raise Problem("crm_refused", f"HubSpot refused the call: {self._message(answer)}")
        return answer

    def _message(self, error: dict[str, Any]) -> str:
        return self.client.without_secrets(
            f"{error.get('category', 'ERROR')}: {error.get('message', 'no reason given')}"
        )

    def _send(self, method: str, path: str, scope: str, **request: Any) -> httpx.Response:
        response = self.client.send(
            method,
            path,
            before=lambda: self._keep_pace(path),
            judge=lambda response: self._judge(response, path),
            headers={"Authorization": f"Bearer {self.secrets['token']}"},
            **request,
        )
        if response.status_code == 401:
            raise Problem(
                "crm_sign_in_failed",
                "HubSpot does not accept this connection's token. Give it a current one.",
            )
        if response.status_code == 403:
            raise Problem(
                "crm_permission_missing", f"The HubSpot token lacks the scope {scope}. Add it."
            )
        return response

    def _keep_pace(self, path: str) -> None:
        """Spread calls evenly, a tenth under the limit, so that no rolling window overflows."""
        lane = "search" if path.endswith(SEARCH) else "other"
        window, calls = self._limit_on(path)
        self.client.pause(max(0.0, self._next_call[lane] - time.monotonic()))
        self._next_call[lane] = time.monotonic() + PACE_MARGIN * window / calls

    def _limit_on(self, path: str) -> tuple[float, int]:
        if path.endswith(SEARCH):
            return SEARCH_WINDOW, SEARCHES_PER_WINDOW
        return self._window, self._calls_per_window

    def _judge(self, response: httpx.Response, path: str) -> float | None:
        calls = header_number(response, "X-HubSpot-RateLimit-Max")
        window = header_number(response, "X-HubSpot-RateLimit-Interval-Milliseconds")
        if calls and window:
            self._window, self._calls_per_window = window / 1000, calls
        if response.status_code == 429:
            if '"DAILY"' in response.text:
                raise quota_spent(self.title)
            return SEARCH_WINDOW if path.endswith(SEARCH) else self._window
        return LOCK_SECONDS if response.status_code == 423 else None


def _field(definition: dict[str, Any]) -> CrmField:
    is_owner = definition.get("referencedObjectType") == "OWNER"
    return CrmField(
        name=definition["name"],
        label=definition["label"],
        type=TYPES.get(definition["type"], "text"),
        writable=not definition.get("modificationMetadata", {}).get("readOnlyValue", False),
        options={option["value"]: option["label"] for option in definition.get("options", [])},
        untracked=bool(definition.get("calculated") or definition.get("calculationFormula")),
        lookup="owner" if is_owner else None,
    )


def _owner_names(owner: dict[str, Any]) -> list[str]:
    name = " ".join(filter(None, (owner.get("firstName"), owner.get("lastName"))))
    spellings = [text for text in (name, owner.get("email")) if text]
    return spellings + [f"{text} (Deactivated User)" for text in spellings]


def _text(value: Value) -> str:
    if value is None:
        return ""
    return f"{value:.{DECIMALS}f}" if isinstance(value, float) else str(value)
