"""Uvicorn's HTTP protocol, with the deadlines and caps on a connection that it lacks.

Uvicorn closes a connection only when it is idle between two requests, and takes headers of any
size. A request costs a few assignments here; the deadlines are checked by a slow timer.
"""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from app.errors import Problem
from app.platform.settings import Settings
from app.platform.web.problems import problem_response

MOST_HEAD_BYTES = 64 * 1024  # Proxies allow 8 to 64 KiB.
MOST_PIPELINED = 100  # Each request that waits its turn on a connection holds memory.
FEWEST_BODY_BYTES = 1024  # Less than this within a timeout is a stall, however it is spread.
_CHECKS_A_TIMEOUT = 5


class _HeadWithBody:
    """A transport that keeps the head of a 200 for the next write.

    Uvicorn writes head and body apart, and a write is an eighth of the work of a single score.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._head = transport, b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if self._head:
            head, self._head = self._head, b""
            self._transport.writelines((head, data))
        elif type(data) is bytes and data.startswith(STATUS_LINE[200]):
            self._head = data
        else:
            self._transport.write(data)

    def flush(self) -> None:
        if self._head and not self.is_closing():
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self._transport.close()


class GuardedProtocol(HttpToolsProtocol):
    def __init__(self, settings: Settings, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._timeout = settings.client_timeout_seconds
        self._most_connections = settings.max_connections
        self._head_room = MOST_HEAD_BYTES  # What may still arrive before a request or its body.
        self._refused = False
        self._advanced_at = self.loop.time()
        self._new_request = False
        self._body_bytes = self._unsent_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._answers = _HeadWithBody(transport)
        self._timer = self.loop.call_later(self._timeout / _CHECKS_A_TIMEOUT, self._check)
        if len(self.connections) > self._most_connections:
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        # The parser keeps an unfinished header to itself, so it is fed no more than may be left.
        rest = memoryview(data)
        while rest and not self._refused:
            if not self._head_room:
                detail = f"A request's address and headers may take {MOST_HEAD_BYTES:,} bytes."
                self._refuse(Problem("headers_too_large", detail, status=431))
                return
            piece, rest = rest[: self._head_room], rest[self._head_room :]
            self._head_room -= len(piece)
            HttpToolsProtocol.data_received(self, piece)  # type: ignore[arg-type]
            if rest and self.transport.is_closing():
                return

    def on_headers_complete(self) -> None:
        if len(self.pipeline) >= MOST_PIPELINED:
            self.transport.abort()
            raise OverflowError  # Stops the parser.
        self._head_room, self._new_request = MOST_HEAD_BYTES, True
        HttpToolsProtocol.on_headers_complete(self)
        self.cycle.transport = self._answers  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        self._head_room = MOST_HEAD_BYTES
        if not self.cycle.response_complete:  # The rest of a refused body gets one timeout in all.
            self._body_bytes += len(body)
        HttpToolsProtocol.on_body(self, body)

    def on_response_complete(self) -> None:
        self._answers.flush()  # The answer to a HEAD has no body.
        if self.pipeline:
            super().on_response_complete()
        else:  # Uvicorn would also set a timer for each request, whose work `_check` does.
            self.flow.resume_reading()

    def send_400_response(self, msg: str) -> None:
        self._refuse(Problem("unreadable_request", "The request is not valid HTTP.", status=400))

    def _check(self) -> None:
        self._timer = self.loop.call_later(self._timeout / _CHECKS_A_TIMEOUT, self._check)
        unsent = self.transport.get_write_buffer_size()
        sent = self._new_request or self._body_bytes >= FEWEST_BODY_BYTES
        if sent or unsent != self._unsent_bytes or not self._waits_for_client():
            self._advanced_at = self.loop.time()
            self._new_request, self._body_bytes, self._unsent_bytes = False, 0, unsent
        elif self.loop.time() - self._advanced_at >= self._timeout:
            self._drop()

    def _waits_for_client(self) -> bool:
        if self.transport.get_write_buffer_size() or not self._answering():
            return True
        held_back = self.flow.read_paused or self.cycle.waiting_for_100_continue
        return self.cycle.more_body and not held_back

    def _answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _make_room(self) -> None:
        """Refusing the newcomer instead would let silent connections lock everybody out."""
        peers = [peer for peer in self.connections if isinstance(peer, GuardedProtocol)]
        waiting = [peer for peer in peers if peer._waits_for_client()]
        min(waiting, key=lambda peer: (peer._new_request, peer._advanced_at))._drop()

    def _drop(self) -> None:
        self.connections.discard(self)
        if self._answering() and self.cycle.more_body and not self.transport.is_closing():
            detail = "The body stopped arriving (LEADLIFT_CLIENT_TIMEOUT_SECONDS). Send it again."
            self._refuse(Problem("request_timeout", detail, status=408))
        if self.transport.get_write_buffer_size():
            self.transport.abort()  # Closing would wait for ever to send it.
        else:
            self.transport.close()

    def _refuse(self, problem: Problem) -> None:
        """Answer if no other answer has begun, and ignore what else the client sends.

        Closing with that unread would reset the connection, and the client would lose the answer.
        """
        if self._refused or self.transport.is_closing():
            return
        self._refused = True
        if self._answering():
            if self.cycle.response_started or self.pipeline or not self.cycle.more_body:
                self.transport.abort()
                return
            self.cycle.disconnected = True
            self.cycle.message_event.set()
        response = problem_response(problem)
        headers = [b"%s: %s\r\n" % header for header in response.raw_headers]
        head = [STATUS_LINE[problem.status], *headers, b"connection: close\r\n\r\n"]
        self.transport.write(b"".join([*head, response.body]))
        self.transport.write_eof()
