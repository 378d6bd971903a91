"""From a request that the middleware has let in to the code that answers it."""

from dataclasses import dataclass

import structlog
from starlette.types import ASGIApp, Receive, Scope, Send

from app.platform.actor import acting_as
from app.platform.runtime import Runtime
from app.platform.web.bodies import check_json, replay
from app.platform.web.idempotency import answer_once

_FORMS = (b"multipart/", b"application/x-www-form")


@dataclass(slots=True)
class RequestContext:
    """What the middleware found out about a request."""

    request_id: bytes
    content_type: bytes
    shortcut: bool
    idempotent: bool
    key_name: str | None = None  # Of a request that may change something.


class Dispatcher:
    """`shortcut` answers a POST to `Paths.shortcut` ahead of the router, and `api` the rest.

    It finds `scope["path_params"]` filled in and the whole body in the first message, and may
    raise a `Problem`.
    """

    def __init__(self, runtime: Runtime, *, api: ASGIApp, shortcut: ASGIApp) -> None:
        self._runtime = runtime
        self._api = api
        self._shortcut = shortcut

    async def with_body(
        self, call: RequestContext, body: bytes, scope: Scope, receive: Receive, send: Send
    ) -> None:
        if not call.content_type.startswith(_FORMS):
            check_json(body, self._runtime.settings)
        if call.shortcut:
            await self._shortcut(scope, replay(body, receive), send)
        else:
            await self.streaming(call, scope, replay(body, receive), send)

    async def streaming(
        self, call: RequestContext, scope: Scope, receive: Receive, send: Send
    ) -> None:
        with (
            structlog.contextvars.bound_contextvars(request_id=call.request_id.decode()),
            acting_as(call.key_name, scope["path"]),
        ):
            if call.idempotent:
                await answer_once(self._runtime, self._api, scope, receive, send)
            else:
                await self._api(scope, receive, send)
