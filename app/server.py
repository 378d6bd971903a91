"""`leadlift serve`: the API, with a worker beside it."""

import resource
import signal
import socket
import sys
from contextlib import nullcontext, suppress
from functools import partial
from types import FrameType

import uvicorn

from app.platform.jobs.child import ChildWorker
from app.platform.keys.service import create_first_key
from app.platform.loading import defer_solvers, loading
from app.platform.runtime import Runtime
from app.platform.web.http_protocol import GuardedProtocol

_OWN_FILES = 1024  # Open at once, beside those of connections.
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def serve(
    runtime: Runtime, *, host: str, port: int, demo: bool, worker: ChildWorker | None
) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, _leave)
    _allow_open_files(2 * runtime.settings.max_connections + _OWN_FILES)  # A socket and a body.
    print(f"Data folder: {runtime.settings.data_dir}", flush=True)
    if secret := create_first_key(runtime):
        print(f"Admin API key, shown only this once: {secret}", flush=True)
    with worker.supervised(runtime) if worker else nullcontext():
        with loading():
            defer_solvers()
            from app.main import create_app  # Slow, so done while the worker starts.

            api = create_app(runtime)
        if demo:
            from app.demo import install

            install(runtime)
        config = uvicorn.Config(
            api,
            host=host,
            port=port,
            lifespan="off",
            http=partial(GuardedProtocol, runtime.settings),  # type: ignore[arg-type]
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=int(runtime.settings.drain_seconds),
        )
        _Server(config, runtime).run()


def _leave(_number: int, _frame: FrameType | None) -> None:
    """Uvicorn raises the signal again once it has drained, and the worker then has to drain too.

    A further signal must not end that wait: the worker would die with us, as if it had crashed.
    """
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    sys.exit(0)


def _allow_open_files(wanted: int) -> None:
    """Under the usual soft limit, connections would use up every file before they met their cap."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if 0 <= soft < allowed:
        with suppress(ValueError):  # macOS has a lower limit than the one that it reports.
            resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, runtime: Runtime) -> None:
        super().__init__(config)
        self._runtime = runtime

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        host, port = self.servers[0].sockets[0].getsockname()[:2]
        host = f"[{host}]" if ":" in host else host
        print(f"Leadlift is ready: http://{host}:{port}/", flush=True)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._runtime.stop_from_signal()
        super().handle_exit(sig, frame)
