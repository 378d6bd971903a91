"""Leadlift's address as those outside a proxy know it: for links, cookies, redirects and hooks.

A proxy takes its path prefix off each request. All other code therefore writes addresses from the
root, and `under_prefix` puts the prefix back on the way out.

Headers can be forged, but only by the caller, who alone gets the answer that is built on them.
"""

import re
from typing import Annotated, NamedTuple
from urllib.parse import quote, urlsplit

from fastapi import Depends, Request
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import Message, Scope, Send

from app.platform.runtime import RuntimeDep
from app.platform.settings import Settings

_HOST = re.compile(r"(?P<name>[\w.-]+|\[[\da-f:.]+\])(:(?P<port>\d+))?", re.ASCII).fullmatch
# No empty segment, since a browser reads //name as another host.
_PREFIX = re.compile(r"(/[\w.~%@+-]+)*", re.ASCII).fullmatch
# Users' text cannot match, since a page escapes its "<".
_ADDRESS_IN_A_TAG = re.compile(rb'<\w+[^<>]*?\s(?:href|src|action)="(?=/)')


class PublicAddress(NamedTuple):
    scheme: str
    host: str
    prefix: str  # Empty, or like /leadlift.

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.host}{self.prefix}"


def asked_address(settings: Settings, scope: Scope) -> PublicAddress:
    """Where this caller found us. One who went past the proxy has neither its TLS nor its path."""
    headers = Headers(scope=scope)

    def forwarded(name: str) -> str:
        """Each proxy adds to the list, so the first entry is what the caller used."""
        return headers.get(f"x-forwarded-{name}", "").partition(",")[0].strip()

    scheme = "https" if forwarded("proto").lower() == "https" else "http"
    host = _HOST(forwarded("host").lower()) or _HOST(headers.get("host", "").lower())
    prefix = _PREFIX(forwarded("prefix").rstrip("/"))
    asked = PublicAddress(
        scheme, host[0] if host else _own_host(scope), prefix[0] if prefix else ""
    )
    if not (settings.public_url and host):
        return asked
    public = urlsplit(settings.public_url)
    port = public.port or (443 if public.scheme == "https" else 80)
    # A proxy may leave the port out of the host that it passes on.
    if host["name"].strip("[]") != public.hostname or host["port"] not in (None, str(port)):
        return asked
    scheme = "https" if public.scheme == "https" else scheme
    return PublicAddress(scheme, public.netloc, quote(public.path.rstrip("/"), safe="/%@+"))


def _own_host(scope: Scope) -> str:
    name, port = scope["server"]
    return f"[{name}]:{port}" if ":" in name else f"{name}:{port}"


async def _public_url(runtime: RuntimeDep, request: Request) -> str:
    settings = runtime.settings
    return (settings.public_url or asked_address(settings, request.scope).url).rstrip("/")


PublicUrl = Annotated[str, Depends(_public_url)]
"""Our address in what others will open, with no final slash."""


def under_prefix(prefix: str, send: Send) -> Send:
    """A `send` that puts the prefix before an answer's `Location` and its page's addresses."""
    page: list[Message] = []

    async def prefixed(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            if location := headers.get("location"):
                # The router's redirects name a scheme and a host, which are those inside the proxy.
                headers["location"] = (
                    prefix + urlsplit(location)._replace(scheme="", netloc="").geturl()
                )
            if prefix and headers.get("content-type", "").startswith("text/html"):
                page.append(message)
                return
        if not page:
            await send(message)
            return
        page.append(message)
        if not message.get("more_body"):
            start, *pieces = page
            body = b"".join(piece.get("body", b"") for piece in pieces)
            body = _ADDRESS_IN_A_TAG.sub(lambda found: found[0] + prefix.encode(), body)
            MutableHeaders(scope=start)["content-length"] = str(len(body))
            await send(start)
            await send({"type": "http.response.body", "body": body})

    return prefixed
