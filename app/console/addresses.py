"""The console's own addresses."""

from urllib.parse import quote, urlencode


def address(*parts: object, **query: object) -> str:
    """`address("models", "a b", page=2)` is /console/models/a%20b?page=2. None is left out."""
    path = "/".join(quote(str(part), safe="@") for part in parts)
    given = {name: value for name, value in query.items() if value is not None}
    return f"/console/{path}" + (f"?{urlencode(given)}" if given else "")


def own_address(target: str) -> str | None:
    """Anybody can write a link with a `next`, so it may lead only to the console."""
    return target if target.startswith("/console/") else None
