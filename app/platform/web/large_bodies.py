"""A large body waits on disk, and is answered by a helper process while the server goes on."""

from http import HTTPStatus
from pathlib import Path
from types import SimpleNamespace

import anyio
from fastapi.concurrency import contextmanager_in_threadpool
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from app.errors import Problem
from app.platform.runtime import Runtime
from app.platform.web.dispatch import Dispatcher, RequestContext
from app.platform.web.helper_process import (
    ANSWER,
    BODY,
    ForwardedRequest,
    ForwardedResponse,
    HelperPool,
)

# The costliest JSON of this size takes the event loop about 10 ms to parse and validate.
SMALL_BYTES = 64 * 1024
# A helper takes seconds to start. Meanwhile the server answers bodies of up to this size itself:
# 10,000 leads of 20 fields, which hold up its event loop for a few hundredths of a second.
MEDIUM_BYTES = 4 * 1024 * 1024
_PIECE_BYTES = 256 * 1024


class LargeBodies:
    def __init__(self, runtime: Runtime, dispatcher: Dispatcher) -> None:
        self._runtime = runtime
        self._dispatcher = dispatcher
        self._helpers = HelperPool(runtime.settings.helpers)
        self._turns = anyio.CapacityLimiter(runtime.settings.helpers)

    async def answer(
        self,
        call: RequestContext,
        scope: Scope,
        receive: Receive,
        send: Send,
        *,
        keyed: bool,
        scoring: bool,
    ) -> None:
        async with contextmanager_in_threadpool(self._runtime.storage.workspace()) as folder:
            size = await _save(Request(scope, receive), folder / BODY)
            # A body with no key is not very large, and a stranger must not occupy the helpers.
            if keyed and (self._helpers.warm_up() or size > MEDIUM_BYTES):
                request = ForwardedRequest(call, scope, folder, self._runtime.refreshes)
                response = await anyio.to_thread.run_sync(self._ask, request, limiter=self._turns)
                # With the database down, only this process may hold what scoring needs.
                if not (scoring and response.status == HTTPStatus.SERVICE_UNAVAILABLE):
                    await _pass_on(response, folder / ANSWER, scope, send)
                    return
            body = await anyio.Path(folder / BODY).read_bytes()
        await self._dispatcher.with_body(call, body, scope, receive, send)

    def _ask(self, request: ForwardedRequest) -> ForwardedResponse:
        with self._helpers.borrow() as helper:
            response = helper.answer(request)
        if response is None:
            raise Problem(
                "body_too_large",
                "The body needs more memory than the server has for one, which is at most "
                f"{self._runtime.settings.max_json_memory:,} bytes (LEADLIFT_MAX_JSON_MEMORY). "
                "Split it, or send the rows as a file.",
                status=413,
            )
        return response


async def _save(request: Request, path: Path) -> int:
    async with await anyio.open_file(path, "wb") as file:
        async for piece in request.stream():
            await file.write(piece)
        return await file.tell()


async def _pass_on(response: ForwardedResponse, answer: Path, scope: Scope, send: Send) -> None:
    if response.route:
        scope["route"] = SimpleNamespace(path=response.route)  # As the router would leave it.
    if response.problem:
        raise Problem.from_data(response.problem)
    await send(response.start)
    async with await anyio.open_file(answer, "rb") as file:
        while piece := await file.read(_PIECE_BYTES):
            await send({"type": "http.response.body", "body": piece, "more_body": True})
    await send({"type": "http.response.body"})
