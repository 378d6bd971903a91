"""The console's own addresses."""

import re
import secrets
from collections.abc import Mapping
from urllib.parse import parse_qsl, quote, urlencode

# Names one filling-in of a form. It is random, so an address never holds what was typed.
DRAFT = "draft"
# The ids of the files that a detour to upload has added.
UPLOADED = "uploaded"


def address(*parts: object, **query: object) -> str:
    """`address("models", "a b", page=2)` is /console/models/a%20b?page=2. None is left out."""
    path = "/".join(quote(str(part), safe="@") for part in parts)
    given = {name: value for name, value in query.items() if value is not None}
    return f"/console/{path}" + (f"?{urlencode(given)}" if given else "")


def own_address(target: str) -> str | None:
    """Anybody can write a link with a `next`, so it may lead only to the console."""
    return target if target.startswith("/console/") else None


def with_query(target: str, **changes: str | None) -> str:
    """The same address with these parameters in place of its own. None takes one out."""
    path, _, query = target.partition("?")
    pairs = [pair for pair in parse_qsl(query, keep_blank_values=True) if pair[0] not in changes]
    pairs += [(name, value) for name, value in changes.items() if value is not None]
    return f"{path}?{urlencode(pairs)}" if pairs else path


def new_draft() -> str:
    return secrets.token_hex(6)


def draft_in(query: Mapping[str, str]) -> str | None:
    draft = query.get(DRAFT, "")
    return draft if re.fullmatch(r"[0-9a-f]{12}", draft) else None
