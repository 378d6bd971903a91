"""A server from its start: the wait, the memory, and each kind of first call."""

import re
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import polars as pl

from benchmarks import synthetic
from benchmarks.harness import cpu_seconds
from tests.support.api import ok, train, upload
from tests.support.needs import eventually
from tests.support.servers import Installation, Server

_STARTS = 5
_BATCH_LEADS = 1000


def start(folder: Path) -> None:
    """from start to ready, memory when idle, and first calls against later ones"""
    synthetic.mixed_frame(rows=5000).write_csv(csv := folder / "leads.csv")
    runs = [_one_start(folder / f"run-{number}", csv) for number in range(_STARTS)]
    for name in runs[0]:
        print(f"{name:52}{statistics.median(run[name] for run in runs):8.3f}", flush=True)


def _one_start(folder: Path, csv: Path) -> dict[str, float]:
    figures = {}
    with closing(Installation(folder)) as site:
        server = site.serve(wait=False)
        figures["to ready on a new database, s"] = _until(server, Server.READY)
        figures["and then to the worker's being ready, s"] = _until(server, "worker_ready")
        server.wait_until_ready()
        time.sleep(1)
        pids = (server.popen.pid, server.worker_pid)
        figures["CPU of both processes so far, s"] = sum(map(cpu_seconds, pids))
        figures["idle memory, shared pages counted once (PSS), MB"] = _megabytes("Pss", pids)
        figures["idle memory, each process's in full (RSS), MB"] = _megabytes("Rss", pids)
        server.stop()
        figures["to ready on a current database, s"] = _until(server.start(False), Server.READY)
        for name, call in _calls(server, csv).items():
            figures[f"first {name}, s"] = _seconds(call)
            if name == "batch":
                _until(server, "helper_ready")  # The later ones are a helper's.
            figures[f"later {name}, s"] = statistics.median(_seconds(call) for _ in range(3))
    return figures


def _calls(server: Server, csv: Path) -> dict[str, Callable[[], object]]:
    client, uploaded = server.client, []
    leads = pl.read_csv(csv, n_rows=_BATCH_LEADS).drop("won").to_dicts()
    return {
        "upload": lambda: uploaded.append(upload(client, csv.read_bytes())),
        "training": lambda: train(client, uploaded[0], "won", name="bench", fit="plain"),
        "score": lambda: ok(client.post("/v1/models/bench/score", json=leads[0])),
        "page": lambda: client.get("/", follow_redirects=True).raise_for_status(),
        "report": lambda: client.get("/v1/models/bench/report").raise_for_status(),
        "batch": lambda: ok(client.post("/v1/models/bench/score/batch", json={"leads": leads})),
    }


def _seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def _until(server: Server, logged: str) -> float:
    return _seconds(lambda: eventually(lambda: logged in server.log, pause=0.01))


def _megabytes(measure: str, pids: tuple[int, ...]) -> float:
    """Linux only."""
    texts = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(int(re.findall(rf"\b{measure}:\s*(\d+)", text)[0]) for text in texts) * 1024 / 1e6
