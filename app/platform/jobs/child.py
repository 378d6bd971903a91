"""The worker that `leadlift serve` runs beside itself."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess

import structlog

from app.platform.runtime import Runtime

log = structlog.get_logger()


class ChildWorker:
    """Make it before this process has a thread or a connection, and before it imports Polars.

    The first worker is a fork, which shares the libraries imported so far: their time and their
    memory. Later a fork is no longer safe, and on macOS it never is.
    """

    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work
        self._process = self._start(fork=sys.platform == "linux")

    @contextmanager
    def supervised(self, runtime: Runtime) -> Iterator[None]:
        """Replace the worker if it dies, and wait for it to drain on leaving."""
        supervisor = threading.Thread(target=self._supervise, args=(runtime,), daemon=True)
        supervisor.start()
        try:
            yield
        finally:
            runtime.stopping.set()
            supervisor.join()

    def _start(self, *, fork: bool) -> BaseProcess:
        get_context = multiprocessing.get_context
        context = get_context("fork") if fork else get_context("spawn")
        process = context.Process(target=_follow_parent, args=(self._work,), daemon=True)
        process.start()
        return process

    def _supervise(self, runtime: Runtime) -> None:
        while True:
            worker = self._process
            log.info("worker_spawned", pid=worker.pid)
            while worker.is_alive() and not runtime.stopping.wait(0.2):
                pass
            worker.terminate()
            worker.join(runtime.settings.drain_seconds + 3)
            worker.kill()
            worker.join()
            if runtime.stopping.wait(0.5):
                return
            log.error("worker_died", exit_code=worker.exitcode)
            self._process = self._start(fork=False)


def _follow_parent(work: Callable[[], None]) -> None:
    """In the child: leave the CPU to scoring, and exit when the parent has gone."""
    os.nice(10)
    parent = multiprocessing.parent_process()
    assert parent

    def exit_with_parent() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    work()
