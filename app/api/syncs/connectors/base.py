"""What a sync needs from a CRM."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, TypeAlias, TypeVar

from pydantic import AfterValidator, ConfigDict, Field, SecretStr

from app.api.syncs.connectors.client import Client
from app.errors import Problem
from app.platform.schemas import RequestBody

Value: TypeAlias = str | float | bool | None
Lead: TypeAlias = dict[str, Value]
CrmObject: TypeAlias = Literal["leads", "deals"]
T = TypeVar("T")

# The fields that a sync may write, with the kind of value that each holds.
SCORE_PARTS = {
    **dict.fromkeys(("probability", "uplift", "prediction", "clv"), "number"),
    **dict.fromkeys(("grade", "reasons", "version", "treatment", "quadrant"), "text"),
}
CHANCE_PARTS = ("probability", "uplift")
DECIMALS = 6  # Enough to rank leads whose chances are one in ten thousand.
LONGEST_SECRET = 4096  # It has to fit in a header.


def _fit_for_a_header(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip()
    if not text or not all("!" <= character <= "~" for character in text):
        raise ValueError("must be ASCII letters, digits and punctuation, without spaces")
    return SecretStr(text)


Secret: TypeAlias = Annotated[
    SecretStr, Field(max_length=LONGEST_SECRET), AfterValidator(_fit_for_a_header)
]


class Account(RequestBody):
    """Where a CRM is and how to sign in to it."""

    model_config = ConfigDict(hide_input_in_errors=True)

    crm: str
    name: str | None = Field(None, max_length=200, description="Your name for this connection.")
    url: str

    def secrets(self) -> dict[str, str]:
        return {
            name: value.get_secret_value() for name, value in self if isinstance(value, SecretStr)
        }


@dataclass(frozen=True)
class CrmField:
    name: str
    label: str
    type: str  # number, text, boolean, date or choice
    writable: bool
    options: dict[str, str] = field(default_factory=dict)  # stored value -> label shown
    length: int | None = None
    decimals: int | None = None
    percent: bool = False  # the API gives 12 for what an export shows as 12%
    untracked: bool = False  # its value can change without the lead counting as changed
    in_leads_currency: bool = False  # an amount, where leads can differ in currency
    unit_field: str | None = None  # holds that currency, where no rates are to be had
    lookup: str | None = None  # what it holds the ids of, where an export shows their names
    aliases: tuple[str, ...] = ()  # other headings that exports and pulls give it


@dataclass(frozen=True)
class Names:
    """Where the names for a lookup's ids are: in a field to read with each lead, or in a list."""

    in_field: str | None = None
    by_id: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the usual spelling first


@dataclass(frozen=True)
class Currencies:
    field: str  # holds each lead's currency code
    corporate: str
    rates: Mapping[str, float]  # units of each currency for one of the corporate currency


@dataclass(frozen=True)
class LeadPage:
    leads: list[Lead]
    cursor: str | None  # carries on after this page, even days later; None on the last page
    remaining: int | None = None  # leads after this page, if the CRM says


@dataclass(frozen=True)
class Refusal:
    """A lead that the CRM would not update. `gone` means converted or deleted: no use retrying."""

    lead_id: str
    reason: str
    gone: bool = False


class Activity(NamedTuple):
    record_id: str
    occurred_at: str
    type: str


class Change(NamedTuple):
    record_id: str
    changed_at: str
    field: str
    old: Value
    new: Value


class Connector(ABC):
    """It works on one `object`, and calls its records leads even if they are deals.

    Field names must come from `fields()`. Every lead that is read also holds `id_field`.
    """

    title: ClassVar[str]
    domain: ClassVar[str]
    id_field: ClassVar[str]
    id_pattern: ClassVar[re.Pattern[str]]  # tells a lookup's ids, in lower case, from its names
    short_id_length: ClassVar[int | None] = None  # if exports show only the start of an id
    created_field: ClassVar[str]
    stamps: ClassVar[frozenset[str]]  # fields that every write changes, ours included
    usual_history: ClassVar[Mapping[CrmObject, Sequence[str]]]  # for a pull that names no fields
    write_batch: ClassVar[int]
    creates_fields: ClassVar[bool] = False
    custom_suffix: ClassVar[str] = ""

    def __init__(
        self, client: Client, secrets: Mapping[str, str], object: CrmObject = "leads"
    ) -> None:
        self.object = object
        self.client = client
        self.secrets = secrets

    @abstractmethod
    def fields(self) -> list[CrmField]:
        """The fields of a lead that this account may read."""

    @abstractmethod
    def count(self) -> int:
        """How many leads this account can see."""

    @abstractmethod
    def activities(self, on_skipped: Callable[[Problem], None]) -> Iterator[Activity]:
        """`on_skipped` hears of each kind that needs a further permission, which is lacking."""

    @abstractmethod
    def history(self, fields: Sequence[str]) -> Iterator[Change]:
        """Each lead's changes to these fields, oldest first."""

    @abstractmethod
    def missing_permissions(self, *, creating_fields: bool) -> list[Problem]:
        """What would stop a sync, found without changing anything."""

    @abstractmethod
    def read(
        self,
        fields: Sequence[str],
        *,
        open_only: bool = False,
        since: datetime | None = None,
        cursor: str | None = None,
    ) -> Iterator[LeadPage]:
        """All leads, or those changed since a time, in an order that writes do not disturb."""

    @abstractmethod
    def fetch(self, ids: Sequence[str], fields: Sequence[str]) -> list[Lead]:
        """These leads as they are now, less any that were deleted, converted or closed."""

    @abstractmethod
    def write(self, changes: Mapping[str, Lead]) -> list[Refusal]:
        """Set fields by lead id. None clears a field."""

    @abstractmethod
    def names(self, lookup: CrmField) -> Names:
        """May need a permission that reading the ids does not."""

    def currencies(self) -> Currencies | None:
        """None if the account has only one."""
        return None

    def create_field(self, name: str, kind: str) -> CrmField:
        raise self.cannot_find_score_field(name, kind)

    def cannot_find_score_field(self, name: str, kind: str) -> Problem:
        shape = f"Number with {DECIMALS} decimal places" if kind == "number" else "Text, 255 long"
        return Problem(
            "crm_field_missing",
            f"{self.title} has no field {name} on its {self.object} that this connection can see. "
            f"Create it ({shape}) and let the connection's user edit it.",
        )

    def lead_id(self, lead: Mapping[str, Any]) -> str:
        return str(lead[self.id_field])


def chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    for start in range(0, len(items), size):
        yield items[start : start + size]
