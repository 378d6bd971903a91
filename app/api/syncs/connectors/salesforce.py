"""Salesforce's leads and opportunities."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, ClassVar, Literal
from urllib.parse import urlencode

import httpx
from pydantic import Field

from app.api.syncs.connectors import salesforce_logs
from app.api.syncs.connectors.base import (
    Account,
    Activity,
    Change,
    Connector,
    CrmField,
    CrmObject,
    Currencies,
    Lead,
    LeadPage,
    Names,
    Refusal,
    Secret,
    Value,
    chunks,
)
from app.api.syncs.connectors.client import LONGEST_QUERY, Client, quota_spent
from app.errors import Problem

VERSION = "v66.0"
API = f"/services/data/{VERSION}"
BATCH = 200  # The most records that an update takes.
BUSY_SECONDS = 1.0  # Most transactions that hold a lock or a slot end sooner.
WRITE_HEADERS = {
    # Left to itself, an update runs the assignment rules and can change the lead's owner.
    "Sforce-Auto-Assign": "FALSE",
    # Without this, a duplicate rule that only alerts refuses the update.
    "Sforce-Duplicate-Rule-Header": "allowSave=true",
}
CURRENCY = "CurrencyIsoCode"  # Leads have it only where several currencies are enabled.
# Each object's name in Salesforce, and what makes a record of it open.
OBJECT_TYPES = {
    "leads": ("Lead", "IsConverted = false"),
    "deals": ("Opportunity", "IsClosed = false"),
}
GONE = frozenset({"CANNOT_UPDATE_CONVERTED_LEAD", "ENTITY_IS_DELETED"})
NOT_PLAIN_VALUES = frozenset({"address", "location", "base64", "complexvalue"})
TYPES = {
    **dict.fromkeys(("double", "int", "long", "currency", "percent"), "number"),
    **dict.fromkeys(("date", "datetime"), "date"),
    **dict.fromkeys(("picklist", "multipicklist"), "choice"),
    "boolean": "boolean",
}


class SalesforceAccount(Account):
    crm: Literal["salesforce"] = Field(description="The kind of CRM.")
    url: str = Field(
        max_length=255,
        description="Your My Domain address, such as `https://acme.my.salesforce.com`.",
    )
    client_id: Secret = Field(description="The consumer key of your External Client App.")
    client_secret: Secret = Field(description="That app's consumer secret.")


class Salesforce(Connector):
    title = "Salesforce"
    domain = "salesforce.com"
    id_field = "Id"
    # A whole id, or the start of a standard object's, by which filters tell users from queues.
    id_pattern = re.compile(r"(?=.*[0-9])[a-z0-9]{15}([a-z0-9]{3})?|00[a-z0-9]*")
    short_id_length = 15
    created_field = "CreatedDate"
    stamps = frozenset({"SystemModstamp", "LastModifiedDate", "LastModifiedById"})
    usual_history: ClassVar = {"leads": ["Status"], "deals": ["StageName", "Amount", "CloseDate"]}
    write_batch = BATCH
    custom_suffix = "__c"

    def __init__(
        self, client: Client, secrets: Mapping[str, str], object: CrmObject = "leads"
    ) -> None:
        super().__init__(client, secrets, object)
        self._type, self._open = OBJECT_TYPES[object]
        self._sign_in_at = client.origin
        self._token: str | None = None

    def fields(self) -> list[CrmField]:
        described = [f for f in self._describe()["fields"] if f["type"] not in NOT_PLAIN_VALUES]
        fields = {found["name"]: _field(found, self._type) for found in described}
        if currency := fields.get(CURRENCY):
            amounts = [fields[found["name"]] for found in described if found["type"] == "currency"]
            fields |= {amount.name: _in_leads_currency(amount, currency) for amount in amounts}
            headings = (
                f"{subject} Currency" for subject in ("", self._type, *(a.label for a in amounts))
            )
            fields[CURRENCY] = replace(currency, aliases=tuple(headings))
        return list(fields.values())

    def count(self) -> int:
        total: int = self._first_page(f"SELECT COUNT() FROM {self._type}")["totalSize"]
        return total

    def activities(self, on_skipped: Callable[[Problem], None]) -> Iterator[Activity]:
        if self.object == "deals":
            return salesforce_logs.opportunity_activities(self._select_all)
        return salesforce_logs.lead_activities(self._select_all, on_skipped)

    def history(self, fields: Sequence[str]) -> Iterator[Change]:
        return salesforce_logs.history(self._select_all, self._type, fields, self.fields())

    def _select_all(self, query: str) -> Iterator[dict[str, Any]]:
        for answer in self._pages(self._call("GET", f"{API}/queryAll", params={"q": query})):
            yield from answer["records"]

    def names(self, lookup: CrmField) -> Names:
        return Names(in_field=f"{lookup.lookup}.Name")

    def currencies(self) -> Currencies | None:
        return self._currencies

    @cached_property
    def _currencies(self) -> Currencies | None:
        query = "SELECT IsoCode,ConversionRate,IsCorporate FROM CurrencyType"
        records = self._first_page(query)["records"]
        rates = {record["IsoCode"]: record["ConversionRate"] for record in records}
        [corporate] = (record["IsoCode"] for record in records if record["IsCorporate"])
        return Currencies(CURRENCY, corporate, rates) if len(rates) > 1 else None

    def missing_permissions(self, *, creating_fields: bool) -> list[Problem]:
        return [] if self._describe()["updateable"] else [self._lacks("Edit")]

    def _describe(self) -> Any:
        return self._call("GET", f"{API}/sobjects/{self._type}/describe")

    def read(
        self,
        fields: Sequence[str],
        *,
        open_only: bool = False,
        since: datetime | None = None,
        cursor: str | None = None,
    ) -> Iterator[LeadPage]:
        conditions = [self._open] if open_only else []
        if since:
            conditions.append(f"SystemModstamp >= {since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}")
        if cursor:
            conditions.append(f"Id > {_quoted(cursor)}")
        return self._query(fields, conditions)

    def fetch(self, ids: Sequence[str], fields: Sequence[str]) -> list[Lead]:
        return [
            lead
            for batch in chunks(ids, BATCH)
            for page in self._query(
                fields, [self._open, f"Id IN ({','.join(map(_quoted, batch))})"]
            )
            for lead in page.leads
        ]

    def _query(self, fields: Sequence[str], conditions: Sequence[str]) -> Iterator[LeadPage]:
        names = [_identifier(name) for name in dict.fromkeys([self.id_field, *fields])]
        where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
        query = f"SELECT {','.join(names)} FROM {self._type}{where} ORDER BY Id"
        first = self._first_page(query)
        remaining = first["totalSize"]
        for answer in self._pages(first):
            leads = [{name: _value(record, name) for name in names} for record in answer["records"]]
            remaining -= len(leads)
            if answer["done"]:
                yield LeadPage(leads, None, 0)
            elif leads:
                # The cursor is an id because Salesforce's own links expire.
                yield LeadPage(leads, self.lead_id(leads[-1]), remaining)

    def _pages(self, answer: Any) -> Iterator[Any]:
        yield answer
        while not answer["done"]:
            answer = self._call("GET", answer["nextRecordsUrl"])
            yield answer

    def _first_page(self, query: str) -> Any:
        """A query too long for a URL goes in a body, as a batch of one."""
        resource = f"query?{urlencode({'q': query})}"
        if len(resource) <= LONGEST_QUERY:
            return self._call("GET", f"{API}/{resource}")
        batch = {"batchRequests": [{"method": "GET", "url": f"{VERSION}/{resource}"}]}
        [inner] = self._call("POST", f"{API}/composite/batch", json=batch)["results"]
        response = httpx.Response(inner["statusCode"], json=inner["result"])
        self._judge(response)  # Raises if the quota is spent.
        return self._accepted(response)

    def write(self, changes: Mapping[str, Lead]) -> list[Refusal]:
        refusals = self._update(changes)
        locked = {r.lead_id for r in refusals if r.reason.startswith("UNABLE_TO_LOCK_ROW")}
        if not locked:
            return refusals
        self.client.pause(BUSY_SECONDS)
        retried = self._update({lead_id: changes[lead_id] for lead_id in sorted(locked)})
        return [refusal for refusal in refusals if refusal.lead_id not in locked] + retried

    def _update(self, changes: Mapping[str, Lead]) -> list[Refusal]:
        refusals = []
        for batch in chunks(list(changes), BATCH):
            records = [{"attributes": {"type": self._type}, "id": i, **changes[i]} for i in batch]
            results = self._call(
                "PATCH", f"{API}/composite/sobjects", json={"allOrNone": False, "records": records}
            )
            # A failed result may lack its id; the order is that of the request.
            for lead_id, result in zip(batch, results, strict=True):
                if not result["success"]:
                    error = result["errors"][0]
                    reason = self._message(error["statusCode"], error["message"])
                    refusals.append(Refusal(lead_id, reason, gone=error["statusCode"] in GONE))
        return refusals

    def _call(self, method: str, path: str, **request: Any) -> Any:
        response = self._send(method, path, **request)
        if response.status_code == 401:
            self._token = None
            response = self._send(method, path, **request)
        if response.status_code == 404 and path.endswith("/describe"):
            raise self._lacks("Read")
        return self._accepted(response)

    def _accepted(self, response: httpx.Response) -> Any:
        answer = self.client.json(response)
        if not response.is_error:
            return answer
        reason = self._message(answer[0]["errorCode"], answer[0]["message"])
        code = {401: "crm_sign_in_failed", 403: "crm_permission_missing"}.get(response.status_code)
        if answer[0]["errorCode"] == "INVALID_TYPE":  # An object that this user may not see.
            code = "crm_permission_missing"
        raise Problem(code or "crm_refused", f"Salesforce refused the call: {reason}")

    def _lacks(self, permission: str) -> Problem:
        return Problem(
            "crm_permission_missing",
            f"The app's run-as user lacks the {permission} permission on {self._type}. Grant it.",
        )

    def _send(self, method: str, path: str, **request: Any) -> httpx.Response:
        self._token = self._token or self._sign_in()
        headers = {"Authorization": f"Bearer {self._token}", **WRITE_HEADERS}
        return self.client.send(method, path, judge=self._judge, headers=headers, **request)

    def _sign_in(self) -> str:
        self.client.move_to(self._sign_in_at)
        response = self.client.send(
            "POST",
            "/services/oauth2/token",
            data={"grant_type": "client_credentials"},
            auth=(self.secrets["client_id"], self.secrets["client_secret"]),
        )
        answer = self.client.json(response)
        if response.is_error:
            reason = self._message(answer.get("error"), answer.get("error_description"))
            raise Problem(
                "crm_sign_in_failed",
                f"Salesforce refused to sign in ({reason}). Check the consumer key and secret, "
                "that url is your My Domain address, and that the app has a run-as user.",
            )
        token: str = answer["access_token"]
        self.client.secrets.add(token)
        self.client.move_to(answer["instance_url"])
        return token

    def _judge(self, response: httpx.Response) -> float | None:
        if response.status_code != 403 or "REQUEST_LIMIT_EXCEEDED" not in response.text:
            return None
        # One code stands for the day's quota and for too many slow calls at once, which passes.
        usage = re.search(r"api-usage=(\d+)/(\d+)", response.headers.get("Sforce-Limit-Info", ""))
        if "Concurrent" in response.text or (usage and int(usage[1]) < int(usage[2])):
            return BUSY_SECONDS
        raise quota_spent(self.title)

    def _message(self, code: str, message: str) -> str:
        return self.client.without_secrets(f"{code}: {message}")


def _field(found: dict[str, Any], object_type: str) -> CrmField:
    lookup = found.get("relationshipName")
    # A report heads the names for "Owner ID" with "Lead Owner".
    subjects = (lookup, found["label"].removesuffix(" ID")) if lookup else ()
    return CrmField(
        name=found["name"],
        label=found["label"],
        type=TYPES.get(found["type"], "text"),
        writable=found["updateable"],
        options={o["value"]: o["label"] or o["value"] for o in found["picklistValues"]},
        length=found["length"] or None,
        decimals=found["scale"],
        percent=found["type"] == "percent",
        untracked=found["calculated"],
        lookup=lookup,
        aliases=(*subjects, *(f"{object_type} {subject}" for subject in subjects)),
    )


def _in_leads_currency(amount: CrmField, currency: CrmField) -> CrmField:
    headings = (amount.name, amount.name.removesuffix("__c"), amount.label)
    units = ("converted", *currency.options)
    aliases = tuple(f"{heading} {unit}" for heading in headings for unit in units)
    return replace(amount, in_leads_currency=True, aliases=aliases)


def _value(record: dict[str, Any], name: str) -> Value:
    """`Owner.Name` comes as a record within the lead's, which is null if there is none."""
    relationship, _, own_name = name.rpartition(".")
    holder = record[relationship] if relationship else record
    value: Value = holder[own_name] if holder else None
    return value


def _identifier(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*(\.Name)?", name):
        raise Problem("crm_field_missing", f"{name!r} is not the name of a Salesforce field.")
    return name


def _quoted(lead_id: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]{15,18}", lead_id):
        raise Problem("crm_refused", f"{lead_id!r} is not the id of a Salesforce record.")
    return f"'{lead_id}'"
