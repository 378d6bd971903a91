"""One thread per core for the numerics, and the heartbeat by which long work can be stopped."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

_AVAILABLE = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
# Each thread holds a column or a Hessian of its own, and all share Python's lock between steps.
CORES = min(_AVAILABLE or 1, 8)

_HEARTBEAT: ContextVar[Callable[[], None]] = ContextVar("heartbeat", default=lambda: None)
# Its other threads keep the cores busy, and more would only queue for Python's lock.
_IN_A_POOL = ContextVar("in_a_pool", default=False)


@contextmanager
def with_heartbeat(beat: Callable[[], None]) -> Iterator[None]:
    """Have `beat` called at every pass over the rows. It may raise to stop the work."""
    token = _HEARTBEAT.set(beat)
    try:
        yield
    finally:
        _HEARTBEAT.reset(token)


@contextmanager
def on_one_thread() -> Iterator[None]:
    """For work so small that a pool would take longer to start."""
    token = _IN_A_POOL.set(True)
    try:
        yield
    finally:
        _IN_A_POOL.reset(token)


def heartbeat() -> None:
    _HEARTBEAT.get()()


@cache
def _hold_blas_to_one_thread() -> None:
    # Our threads each work on a piece that fits a core's cache; BLAS's own would fight them.
    threadpool_limits(1, user_api="blas")


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` on each item, with the results in the items' order."""
    _hold_blas_to_one_thread()
    beat = _HEARTBEAT.get()

    def beat_and_work(item: Item) -> Result:
        beat()
        return work(item)

    def start_thread() -> None:
        _HEARTBEAT.set(beat)  # A pool's thread starts with an empty context.
        _IN_A_POOL.set(True)

    if len(items) < 2 or _IN_A_POOL.get():
        return list(map(beat_and_work, items))
    pool = ThreadPoolExecutor(CORES, initializer=start_thread)
    try:
        return list(pool.map(beat_and_work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def two_at_a_time(jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """For jobs that each call `in_parallel`: one fills the cores that the other leaves idle."""
    if len(jobs) < 2 or _IN_A_POOL.get():
        return [job() for job in jobs]
    pool = ThreadPoolExecutor(2)
    try:
        started = [pool.submit(copy_context().run, job) for job in jobs]
        return [each.result() for each in started]
    finally:
        pool.shutdown(cancel_futures=True)
