"""HubSpot's activities and the earlier values of its properties."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Any, Protocol

from app.api.syncs.connectors.base import Activity, Change, chunks
from app.errors import Problem

OBJECTS = "/crm/objects/2026-09"
ASSOCIATIONS = "/crm/associations/2026-09"
_READ_ACTIVITIES = "crm.objects.contacts.read"  # Also for those of deals.
_READ_EMAILS = "sales-email-read"
_ACTIVITY_TYPES = {
    "calls": "call",
    "meetings": "meeting",
    "notes": "note",
    "tasks": "task",
    "communications": "message",
    "emails": "email",
}
_PAGE = 100
_HISTORY_PAGE = 50  # The most that a list with histories gives.
_NAMES_IN_A_URL = 50  # Each has at most 100 characters.


class ApiCall(Protocol):
    def __call__(self, method: str, path: str, scope: str, **request: Any) -> Any: ...


def activities(call: ApiCall, of: str, on_skipped: Callable[[Problem], None]) -> Iterator[Activity]:
    for kind, name in _ACTIVITY_TYPES.items():
        scope = _READ_EMAILS if kind == "emails" else _READ_ACTIVITIES
        query = {
            "limit": _PAGE,
            "associations": of,
            "properties": "hs_timestamp,hs_email_direction",
        }
        try:
            for found in listed(call, f"{OBJECTS}/{kind}", scope, query):
                values = found["properties"]
                # That of a task is its due date, and a meeting may lie ahead or be moved.
                times = filter(None, (values.get("hs_timestamp"), found["createdAt"]))
                at = min(times, key=datetime.fromisoformat)
                is_reply = values.get("hs_email_direction") == "INCOMING_EMAIL"
                for record_id in dict.fromkeys(_associated(call, found, kind, of)):
                    yield Activity(record_id, at, "email received" if is_reply else name)
        except Problem as problem:
            if scope != _READ_EMAILS or problem.code != "crm_permission_missing":
                raise
            on_skipped(problem.after("E-mails are left out."))


def _associated(call: ApiCall, activity: dict[str, Any], kind: str, of: str) -> Iterator[str]:
    """A record comes once for each label of its link. A list has only the first page of them."""
    links = (activity.get("associations") or {}).get(of, {"results": []})
    if not next_page(links):
        yield from (link["id"] for link in links["results"])
        return
    path, place = f"{ASSOCIATIONS}/{kind}/{of}/batch/read", {"id": activity["id"]}
    while True:
        [links] = call("POST", path, _READ_ACTIVITIES, json={"inputs": [place]})["results"]
        yield from (str(link["toObjectId"]) for link in links["to"])
        if not (after := next_page(links)):
            return
        place["after"] = after


def history(call: ApiCall, of: str, scope: str, fields: Sequence[str]) -> Iterator[Change]:
    """HubSpot drops a property's oldest values, so nothing is known before the first it keeps."""
    for names in chunks(fields, _NAMES_IN_A_URL):
        query = {"limit": _HISTORY_PAGE, "propertiesWithHistory": ",".join(names)}
        for record in listed(call, f"{OBJECTS}/{of}", scope, query):
            for name in names:
                entries = (record.get("propertiesWithHistory") or {}).get(name, [])
                newest_first = sorted(entries, key=_time_of, reverse=True)
                old = None
                for entry in reversed(newest_first):
                    if (new := entry.get("value") or None) != old:
                        yield Change(record["id"], entry["timestamp"], name, old, new)
                    old = new


def _time_of(entry: dict[str, Any]) -> datetime:
    return datetime.fromisoformat(entry["timestamp"])


def listed(call: ApiCall, path: str, scope: str, query: dict[str, object]) -> Iterator[Any]:
    while True:
        answer = call("GET", path, scope, params=query)
        yield from answer["results"]
        if not (after := next_page(answer)):
            return
        query = query | {"after": after}


def next_page(answer: dict[str, Any]) -> str | None:
    after: str | None = ((answer.get("paging") or {}).get("next") or {}).get("after")
    return after
