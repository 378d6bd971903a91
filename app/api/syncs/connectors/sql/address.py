"""A database's URL, taken apart and checked.

No driver ever sees the URL. It gets the parts that were checked here, so nothing else in the text
can lead it to another host, a socket or a file. A refusal quotes only the host and port, since a
password with a stray character can end up in any other part.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import sqlalchemy as sa
from pydantic import ConfigDict, Field, SecretStr

from app.errors import Problem
from app.platform.schemas import RequestBody

Kind: TypeAlias = Literal["postgresql", "mysql"]

_KINDS: dict[str, Kind] = {
    "postgresql": "postgresql",
    "postgres": "postgresql",
    "mysql": "mysql",
    "mariadb": "mysql",
}
_USUAL_PORTS = {"postgresql": 5432, "mysql": 3306}
_HOST = re.compile(r"[a-z0-9_][a-z0-9_.-]*|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]+")
# The options that a URL may have, each with the values that it may take.
_SHARED_OPTIONS = {
    "sslmode": "disable|prefer|require|verify-full",
    "connect_timeout": "[1-9][0-9]?",
}
_OPTIONS = {
    "postgresql": _SHARED_OPTIONS
    | {
        "sslmode": "disable|allow|prefer|require|verify-ca|verify-full",
        "sslrootcert": "system",
        "channel_binding": "disable|prefer|require",
        "application_name": r"[\w .-]+",
        "options": r"-c ?search_path=[\w,]+",
    },
    "mysql": _SHARED_OPTIONS | {"charset": "utf8|utf8mb4"},
}
_ONLY_LISTED_HOSTS = "Only a host and port listed in LEADLIFT_SQL_HOSTS can be reached."


class DatabaseAccount(RequestBody):
    """Where a SQL database is and how to sign in to it."""

    model_config = ConfigDict(hide_input_in_errors=True)

    database_url: SecretStr = Field(
        max_length=4096,
        description="`postgresql://user:password@host:port/database`, or the same with `mysql://` "
        "for MySQL and MariaDB. Its host and port must be in `LEADLIFT_SQL_HOSTS`.",
    )
    name: str | None = Field(None, max_length=200, description="Your name for this connection.")


@dataclass(frozen=True)
class DatabaseAddress:
    kind: Kind
    host: str
    port: int
    database: str
    user: str = field(repr=False)
    password: str = field(repr=False)
    options: Mapping[str, str]

    @property
    def place(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def shown(self) -> str:
        return f"{self.kind}://{self.place}/{self.database}"

    def without_credentials(self, text: str) -> str:
        """Servers quote the name of a user whom they turn away."""
        text = re.sub(rf"(user|role) ([\"']){re.escape(self.user)}\2", r"\1 [secret]", text)
        return text.replace(self.password, "[secret]") if self.password else text


def allowed_address(text: str, *, hosts: Collection[str]) -> DatabaseAddress:
    address = _parsed(text.strip())
    if address.place not in (host.lower() for host in hosts):
        raise _refusal(
            "sql_host_not_allowed",
            f"{address.place} is not allowed. The operator can add it to LEADLIFT_SQL_HOSTS, a "
            "comma-separated list of host:port.",
        )
    return address


def _parsed(text: str) -> DatabaseAddress:
    malformed = _refusal(
        "invalid_database_url",
        "Write the address as postgresql://user:password@host:port/database, or with mysql://. It "
        "takes one host, no file or socket, and %40 for an @ in the password. "
        + _ONLY_LISTED_HOSTS,
    )
    try:
        url = sa.make_url(text)
    except (ValueError, sa.exc.ArgumentError):
        raise malformed from None
    kind, host = _KINDS.get(url.get_backend_name()), (url.host or "").lower()
    user, password, database = url.username or "", url.password or "", url.database or ""
    if not (kind and user and database and _HOST.fullmatch(host)):
        raise malformed
    # An @ after the host shows that the "host" is a piece of the password.
    if re.search(r":[^@]*@.*@", text.partition("://")[2]) or "\0" in user + password + database:
        raise malformed
    options, allowed = {}, _OPTIONS[kind]
    for name, value in url.query.items():
        if not (name in allowed and isinstance(value, str) and re.fullmatch(allowed[name], value)):
            raise _refusal(
                "sql_option_not_allowed",
                "The address has an option, or a value for one, that is not allowed. It may have "
                f"{', '.join(allowed)}. {_ONLY_LISTED_HOSTS}",
            )
        options[name] = value
    port = _USUAL_PORTS[kind] if url.port is None else url.port
    return DatabaseAddress(kind, host, port, database, user, password, options)


def _refusal(code: str, finding: str) -> Problem:
    return Problem(code, finding, fields=["database_url"])
