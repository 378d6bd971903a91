"""What the columns of a log of events or of changes are for, by their usual names."""

import re

from app.engine.roles.dates import is_arrival, is_aside, is_closing, is_creation
from app.engine.roles.names import is_id, is_of_an_account
from app.engine.roles.tokens import spelt, words_of
from app.engine.tables.table import Table

# Every lead came in at some time, though an import may have lost a few dates.
_FILLED = 0.95

_EVENT = "event|activity|task|engagement|action|interaction|touch(?:point)?|hit|ereignis|evento"
_EVENT_TYPE = re.compile(
    rf"(?:{_EVENT})(?: ?(?:sub)?(?:name|type|typ|kind))?|type|kind|typ|tipo|type of (?:{_EVENT})"
)
_EVENT_TIME = re.compile(
    rf"(?:(?:{_EVENT}) ?)?(?:time|timestamp|date ?time|ts)|(?:occurred|happened)(?: at| on)?"
)
_EVENT_ID = re.compile(
    rf"(?:{_EVENT}|insert|message|dedupe?|idempotency) ?(?:id|uuid|guid|key)|uuid"
)
# One of these holds many events, which may well look alike.
_HOLDS_EVENTS = {"session", "visit", "page", "view", "campaign", "product", "item", "device"}
_PEOPLE = {"lead", "contact", "prospect", "customer", "client", "user", "person", "email", "who"}
_PEOPLE |= {"visitor", "member", "subscriber", "distinct", "anonymous", "uid", "profile", "kunde"}
_STAFF = {"owner", "by", "assigned", "agent", "rep", "sender"}
_CONVERTED = re.compile(r"conver(?:ted|sion)|konvertiert")
_CONTACT = re.compile(r"contact|kontakt|person")
_OLD = {"old", "from", "previous", "prev", "prior", "before", "alt", "alter"}
_NEW = {"new", "to", "after", "neu", "neuer"}
_FIELD = re.compile(
    r"(?:changed )?(?:field|property|attribute|column|feld)(?: name| changed| event)?"
)
_CHANGE_TIME = re.compile(r"(?:changed?|edit(?:ed)?|created)(?: at| on| date| time)?|at|date")


def _last_part(name: str) -> str:
    """Nested JSON gives names such as `properties.$insert_id`."""
    return spelt(name.rpartition(".")[2])


def is_event_type(name: str) -> bool:
    return bool(_EVENT_TYPE.fullmatch(spelt(name).removeprefix("properties ")))


def is_event_time(name: str) -> bool:
    return bool(_EVENT_TIME.fullmatch(_last_part(name)))


def is_change_time(name: str) -> bool:
    return is_event_time(name) or bool(_CHANGE_TIME.fullmatch(spelt(name)))


def is_field_name(name: str) -> bool:
    return bool(_FIELD.fullmatch(spelt(name)))


def old_and_new(names: list[str]) -> list[tuple[str, str]]:
    """Pairs such as `OldValue` and `NewValue`, or `From Stage` and `To Stage`."""

    def subjects(marks: set[str]) -> dict[frozenset[str], str]:
        words = {name: frozenset(words_of(name)) for name in names}
        return {own - marks: name for name, own in words.items() if own & marks}

    old, new = subjects(_OLD), subjects(_NEW)
    return [(name, new[subject]) for subject, name in old.items() if subject in new]


def names_one_field(logged: str, exported: str) -> bool:
    """As `StageName` or `new_stage` does with `Stage`."""
    first, second = (
        [w for w in words_of(n) if w not in ("name", *_NEW)] for n in (logged, exported)
    )
    return bool(first) and first == second


def is_event_id(name: str) -> bool:
    return bool(_EVENT_ID.fullmatch(_last_part(name)))


def may_be_event_id(name: str) -> bool:
    """Only the rows can say whether it is."""
    return is_id(name) and _HOLDS_EVENTS.isdisjoint(words_of(name)) and not names_a_person(name)


def is_own_id(name: str) -> bool:
    """A bare `Id` numbers the rows of whichever table it is in."""
    return spelt(name) in ("id", "record id", "row id", "index", "no")


def names_a_person(name: str) -> bool:
    """As `user_pseudo_id`, `WhoId` and `Associated Contact IDs` do, and `Contact Type` does not."""
    words = words_of(name.replace("IDs", "Ids"))
    people = [word.removesuffix("id") in _PEOPLE or word in _PEOPLE for word in words]
    identifies = any(people[-1:]) or is_id(name) or words[-1:] in (["ids"], ["address"])
    return any(people) and identifies and _STAFF.isdisjoint(words)


def is_converted_contact(name: str) -> bool:
    """The contact that a lead became, as in Salesforce's `ConvertedContactId`."""
    return bool(_CONVERTED.search(name.lower()) and _CONTACT.search(name.lower()))


def find_conversion_date(leads: Table) -> str | None:
    dates = (column.name for column in leads.columns if column.type == "date")
    return next((name for name in dates if _CONVERTED.search(name.lower())), None)


def find_start_column(leads: Table) -> str | None:
    names = [
        column.name
        for column in leads.columns
        if column.type == "date" and column.missing <= (1 - _FILLED) * leads.rows
        if is_arrival(column.name) and not (is_closing(column.name) or is_aside(column.name))
    ]

    def rank(name: str) -> tuple[bool, bool]:
        return is_of_an_account(name), not is_creation(name)

    return min(names, key=rank, default=None)
