"""The one layer around every request: key, body limits, request id, errors, metrics and log.

The shortcut takes only tens of microseconds, so this is plain ASGI and uses no database.
"""

import itertools
import re
import secrets
from collections.abc import Callable
from http import HTTPMethod
from time import perf_counter

import structlog
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.routing import compile_path
from starlette.types import Message, Receive, Scope, Send

from app.errors import Problem
from app.platform.faults import as_problem
from app.platform.keys.service import KeyRing, digest_of
from app.platform.runtime import Runtime
from app.platform.web.bodies import (
    body_limit,
    keyless_limit,
    limited,
    read_start,
    replay,
    upload_limit,
)
from app.platform.web.dispatch import Dispatcher, RequestContext
from app.platform.web.large_bodies import SMALL_BYTES, LargeBodies
from app.platform.web.metrics import Metrics
from app.platform.web.paths import Paths
from app.platform.web.problems import problem_response
from app.platform.web.public_address import asked_address, under_prefix
from app.platform.web.query import check_query

log = structlog.get_logger()

_REQUEST_ID = re.compile(rb"[\w.-]{1,64}").fullmatch


class RequestMiddleware:
    def __init__(
        self,
        runtime: Runtime,
        metrics: Metrics,
        paths: Paths,
        dispatcher: Dispatcher,
        problem_page: Callable[[Problem], Response],
    ) -> None:
        self._settings = runtime.settings
        self._problem_page = problem_page
        self._dispatcher = dispatcher
        self._large_bodies = LargeBodies(runtime, dispatcher)
        self._paths = paths
        self._match_shortcut = compile_path(paths.shortcut)[0].fullmatch
        self._upload_limit = upload_limit(runtime.settings)
        self._body_limit = body_limit(runtime.settings)
        self._keyless_limit = keyless_limit(runtime.settings)
        self._small_bytes = min(SMALL_BYTES, runtime.settings.max_json_bytes)
        self._keys = runtime.cache(KeyRing)
        self._metrics = metrics
        self._id_format = secrets.token_hex(6).encode() + b"-%x"
        self._numbers = itertools.count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = perf_counter()
        method, path = scope["method"], scope["path"]
        headers: dict[bytes, bytes] = dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if request_id is None or not _REQUEST_ID(request_id):
            request_id = self._id_format % next(self._numbers)
        paths, posted = self._paths, method == "POST"
        shortcut = self._match_shortcut(path) if posted else None
        scoring = posted and bool(shortcut or paths.score_role.fullmatch(path))
        status, key_name = 0, None
        if not shortcut:
            prefix = asked_address(self._settings, scope).prefix
            send = under_prefix(prefix, send)
            if path == "/openapi.json":
                # FastAPI then names it as the spec's server, to which /docs sends its calls.
                scope["root_path"] = prefix

        async def respond(message: Message) -> None:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            await send(message)

        try:
            if keyed := scoring or paths.needs_key(path):
                role = self._keys.admit(headers.get(b"authorization"))
                if not scoring:
                    paths.require_allowed(role, method, path)
                    key_name = self._keys.name(digest_of(headers[b"authorization"][7:]))
            if "\0" in path:
                raise Problem("not_found", "An address cannot hold a NUL character.", status=404)
            if shortcut:
                scope["path_params"] = shortcut.groupdict()
                if scope["query_string"]:
                    check_query(scope, known=())
            content_type = headers.get(b"content-type", b"").lower()
            once = posted and keyed and not scoring and b"idempotency-key" in headers
            call = RequestContext(request_id, content_type, shortcut is not None, once, key_name)
            limit = self._body_limit if keyed else self._keyless_limit
            if content_type.startswith(b"multipart/form-data") and paths.uploads.fullmatch(path):
                limit = self._upload_limit
            if int(headers.get(b"content-length", 0)) > limit.most:
                raise limit.exceeded()
            if limit is self._upload_limit:
                await self._dispatcher.streaming(call, scope, limited(receive, limit), respond)
            else:
                body, more = await read_start(receive, self._small_bytes)
                if len(body) <= self._small_bytes:
                    await self._dispatcher.with_body(call, body, scope, receive, respond)
                else:
                    receive = limited(replay(body, receive, more), limit)
                    await self._large_bodies.answer(
                        call, scope, receive, respond, keyed=keyed, scoring=scoring
                    )
        except ClientDisconnect:
            status = 499
        except Exception as error:
            if status:
                raise  # Cutting the connection is the only way left to say that it is incomplete.
            with structlog.contextvars.bound_contextvars(request_id=request_id.decode()):
                shown = self._problem_page if paths.pages.fullmatch(path) else problem_response
                await shown(as_problem(error))(scope, receive, respond)

        seconds = perf_counter() - started
        if shortcut and status == 200:
            self._metrics.count(method, paths.shortcut, status, seconds)
        else:
            route = paths.shortcut if shortcut else getattr(scope.get("route"), "path", "other")
            self._record(method, route, status, seconds, request_id)

    def _record(self, method: str, route: str, status: int, seconds: float, id_: bytes) -> None:
        """By the route's pattern: a real address may hold a signed link or a caller's data."""
        method = method if method in HTTPMethod.__members__ else "other"
        self._metrics.count(method, route, status, seconds)
        if status >= 400 or not route.startswith(("/health/", "/metrics")):
            log.info(
                "request",
                method=method,
                route=route,
                status=status,
                seconds=round(seconds, 4),
                request_id=id_.decode(),
            )
