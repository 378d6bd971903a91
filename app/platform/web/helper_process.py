"""A helper: a process that answers requests with large bodies, one at a time, for the server.

Parsing and validating hold Python's global lock, so no thread could do them without stalling the
event loop. The two processes share a folder for each request, and exchange pickles through pipes.
"""

import asyncio
import gc
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import structlog
from sqlalchemy.exc import SQLAlchemyError
from starlette.types import Message, Scope

from app.platform.faults import as_problem
from app.platform.runtime import Runtime
from app.platform.web.dispatch import Dispatcher, RequestContext

log = structlog.get_logger()

BODY, ANSWER = "body", "answer"
# Each thread's stack counts against the cap on memory, and so does printing a backtrace.
_ENVIRONMENT = {"POLARS_MAX_THREADS": "2", "OMP_NUM_THREADS": "1", "RUST_BACKTRACE": "0"}


class ForwardedRequest(NamedTuple):
    call: RequestContext
    scope: Scope
    folder: Path  # Holds BODY, and afterwards ANSWER.
    refreshes: int  # The server's `Runtime.refreshes`.


class ForwardedResponse(NamedTuple):
    start: Message  # The first message of the answer, unless there is a `problem` to answer with.
    problem: dict[str, Any] | None
    route: str | None

    @property
    def status(self) -> int:
        return int((self.problem or self.start)["status"])


class HelperProcess:
    """The server's end. Its methods block."""

    def __init__(self) -> None:
        command = [sys.executable, "-P", "-m", "app.cli", "helper"]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | _ENVIRONMENT
        )
        log.info("helper_spawned", helper_pid=self._process.pid)
        if self._read() is None:
            raise RuntimeError("The helper could not start.")
        log.info("helper_ready", helper_pid=self._process.pid)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def answer(self, request: ForwardedRequest) -> ForwardedResponse | None:
        """None if it died of this request."""
        assert self._process.stdin
        with suppress(BrokenPipeError):
            _write(self._process.stdin, request)
        response: ForwardedResponse | None = self._read()
        return response

    def _read(self) -> Any:
        assert self._process.stdout
        try:
            return pickle.load(self._process.stdout)
        except EOFError:
            log.error("helper_died", exit_code=self._process.wait())
            return None


class HelperPool:
    """Helpers start in the background when they are first needed, one at a time, and stay."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._idle: list[HelperProcess] = []
        self._busy = 0
        self._starting = False
        self._failed_starts = 0
        self._changed = threading.Condition()

    def warm_up(self) -> bool:
        """Whether a helper is running. If none is free, and there is room, another one starts."""
        with self._changed:
            self._idle = [helper for helper in self._idle if helper.alive]
            if not self._idle and not self._starting and self._busy < self._most:
                self._starting = True
                threading.Thread(target=self._start, name="helper", daemon=True).start()
            return bool(self._idle or self._busy)

    @contextmanager
    def borrow(self) -> Iterator[HelperProcess]:
        """Waits for whichever comes first: a busy helper, or a new one."""
        with self._changed:
            failed_starts = self._failed_starts
            self.warm_up()
            while not self._idle:
                self._changed.wait()
                if self._failed_starts > failed_starts and not (self._idle or self._busy):
                    raise RuntimeError("No helper could start.")
                self.warm_up()
            helper = self._idle.pop()
            self._busy += 1
        try:
            yield helper
        finally:
            with self._changed:
                self._busy -= 1
                self._idle.append(helper)
                self._changed.notify_all()

    def _start(self) -> None:
        started = []
        try:
            started.append(HelperProcess())
        except Exception:
            log.error("helper_not_started", exc_info=True)
        with self._changed:
            self._idle += started
            self._failed_starts += not started
            self._starting = False
            self._changed.notify_all()


def become_helper(memory: int) -> None:
    """Leave the CPU to the server, and end with its pipe and not with a signal: it may drain."""
    os.nice(10)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    if sys.platform == "linux":
        most = resource.getrlimit(resource.RLIMIT_DATA)[1]
        soft = memory if most == resource.RLIM_INFINITY else min(memory, most)
        resource.setrlimit(resource.RLIMIT_DATA, (soft, most))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # If the host runs out of memory first, this is the one to kill.
            Path("/proc/self/oom_score_adj").write_text("1000")


def answer_requests(runtime: Runtime, dispatcher: Dispatcher) -> None:
    """The helper's end. Returns when the server has gone."""
    refreshes = 0
    gc.disable()  # Else it scans a body's millions of objects over and over as they are built.
    with suppress(EOFError, BrokenPipeError), asyncio.Runner() as runner:
        _write(sys.stdout.buffer, "ready")
        while True:
            request: ForwardedRequest = pickle.load(sys.stdin.buffer)
            if request.refreshes != refreshes:  # A change that the server knows must hold here too.
                refreshes = request.refreshes
                with suppress(SQLAlchemyError):
                    runtime.refresh_caches()
            try:
                response = runner.run(_answer(dispatcher, request))
            except BaseException:  # Native code that gets no memory panics, which is no Exception.
                with suppress(MemoryError):
                    log.error("helper_failed", exc_info=True)
                os._exit(1)  # The server tells the caller, and starts another when it needs one.
            _write(sys.stdout.buffer, response)
            gc.collect()


async def _answer(dispatcher: Dispatcher, request: ForwardedRequest) -> ForwardedResponse:
    messages: list[Message] = []

    async def never() -> Message:
        return await asyncio.Future()  # The work goes on even if the caller hangs up.

    async def keep(message: Message) -> None:
        messages.append(message)

    call, scope, folder, _ = request
    try:
        await dispatcher.with_body(call, (folder / BODY).read_bytes(), scope, never, keep)
        with (folder / ANSWER).open("wb") as answer:
            answer.writelines(message.get("body", b"") for message in messages)
        start, problem = messages[0], None
    except MemoryError:
        raise
    except Exception as error:
        with structlog.contextvars.bound_contextvars(request_id=call.request_id.decode()):
            start, problem = {}, as_problem(error).as_data()
    return ForwardedResponse(start, problem, getattr(scope.get("route"), "path", None))


def _write(pipe: IO[bytes], value: object) -> None:
    pickle.dump(value, pipe)
    pipe.flush()
