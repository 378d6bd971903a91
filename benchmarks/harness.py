"""Contestants in processes of their own, timed in turn."""

import multiprocessing
import os
import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROUNDS = 5
OURS = "Leadlift"

Work = Callable[[], Any]
_work: list[Work] = []


@dataclass(frozen=True)
class Result:
    seconds: float
    gigabytes: float
    value: Any


def peak_gigabytes(*pids: int) -> float:
    """The processes' highest resident memory, added up. Linux only."""
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(int(re.findall(r"VmHWM:\s*(\d+)", text)[0]) for text in statuses) * 1024 / 1e9


def cpu_seconds(pid: int) -> float:
    """What all the process's threads have used so far. Linux only."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def race(
    contestants: dict[str, Callable[[], Work]], *, rounds: int = ROUNDS, warm_up: bool = True
) -> dict[str, Result]:
    """Each contestant sets itself up, untimed, and returns the work to time."""
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in contestants}
        for name, prepare in contestants.items():
            pools[name].submit(_prepare, prepare).result()
        runs = [
            {name: pool.submit(_run).result() for name, pool in pools.items()}
            for _ in range(rounds + warm_up)
        ][warm_up:]
    return {
        name: Result(
            statistics.median(run[name].seconds for run in runs), last.gigabytes, last.value
        )
        for name, last in runs[-1].items()
    }


def report(results: dict[str, Result], remark: Callable[[Any], str] = lambda _: "") -> None:
    for name, result in results.items():
        ratio = result.seconds / results[OURS].seconds
        figures = f"{result.seconds:8.3f} s {ratio:6.2f}x {result.gigabytes:6.2f} GB"
        print(f"{name:32}{figures}  {remark(result.value)}", flush=True)


def _prepare(prepare: Callable[[], Work]) -> None:
    _work.append(prepare())


def _run() -> Result:
    # The last contestant's idle threads may still be spinning.
    time.sleep(0.3)
    started = time.perf_counter()
    value = _work[0]()
    return Result(time.perf_counter() - started, peak_gigabytes(os.getpid()), value)
