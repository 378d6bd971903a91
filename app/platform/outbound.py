"""The addresses that the operator lets this service call."""

from collections.abc import Collection

import httpx


def entries_of(setting: str) -> list[str]:
    return setting.replace(",", " ").split()


def origin_of(address: str) -> str | None:
    """`scheme://host[:port]`, as the HTTP library that will connect to it reads the address."""
    try:
        url = httpx.URL(address)
        if url.scheme not in ("http", "https") or not url.host or url.userinfo:
            return None
    except (httpx.InvalidURL, UnicodeError):
        return None
    return f"{url.scheme}://{url.netloc.decode('ascii')}"


def listed_origin(address: str, origins: Collection[str]) -> str | None:
    """The origin of `address`, if it is exactly one of these."""
    origin = origin_of(address)
    return origin if origin in map(origin_of, origins) else None
