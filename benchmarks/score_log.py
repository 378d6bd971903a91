"""What the score log costs, and how quick the track record is on a long one."""

import json
import statistics
import time
from pathlib import Path

import numpy as np
import polars as pl
import sqlalchemy as sa

from app.api.models.scoring.tables import LoggedScore
from app.platform.db import Database
from app.platform.settings import Settings
from benchmarks import synthetic
from benchmarks.harness import ROUNDS
from benchmarks.pipelines import Service, running_service
from benchmarks.serving import empty_server, load, scoring_call
from tests.support.needs import eventually

_SCORES_A_LEAD = 10
_DAY = 86_400 * 10**6


def single_scores(folder: Path) -> None:
    """single scores with a new id each, on 16 connections; alone, and while a file is logged"""
    with running_service(folder) as service, empty_server(folder) as (empty, _):
        url, lead = scoring_call(service, folder)
        targets = {"logged": (url, True), "no id, so not logged": (url, False)}
        targets["empty FastAPI endpoint"] = (empty, True)
        runs = [
            {
                n: load(to, lead, service.key, folder, with_ids=ids)
                for n, (to, ids) in targets.items()
            }
            for _ in range(ROUNDS)
        ]
        rates = {name: statistics.median(run[name][0] for run in runs) for name in targets}
        for name, rate in rates.items():
            print(f"{name:32}{rate:8,.0f} a second, logged is {rates['logged'] / rate:.2f}x")
        rows = synthetic.mixed_frame(rows=1_000_000).drop("won").with_row_index("id")
        rows.write_csv(folder / "large.csv")
        before, started = _logged(folder), time.perf_counter()
        service.score(folder / "large.csv")
        scored = time.perf_counter() - started
        rate, slowest = load(url, lead, service.key, folder, with_ids=True)
        print(f"beside the logging of 1M rows   {rate:8,.0f} a second, 99th percentile {slowest}")
        eventually(lambda: time.sleep(1) or _logged(folder) >= before + rows.height, timeout=300)
        logged = time.perf_counter() - started
        print(f"the file was scored in {scored:.1f} s, and logged by {logged:.0f} s")


def long_record(folder: Path, leads: int = 1_000_000) -> None:
    """10M scores of 1M leads in SQLite: taking their outcomes in, and reading the track record"""
    with running_service(folder) as service:
        scoring_call(service, folder)
        _fill_log(folder, leads)
        numbers = np.arange(leads)
        won = np.random.default_rng(0).random(leads) < _chances(numbers)
        pl.DataFrame({"id": [f"L{n:08}" for n in numbers], "won": won * 1}).write_csv(
            folder / "won.csv"
        )
        body = json.dumps({"dataset_id": service.upload(folder / "won.csv"), "maturity_days": 30})
        request = ("-H", "Content-Type: application/json", "-d", body)
        for label in ("first outcomes", "the same again"):
            _timed(service, label, "/v1/models/bench/outcomes?wait=300", *request)
        record = _timed(service, "track record", "/v1/models/bench/track-record")
        _timed(service, "one lead's scores", "/v1/models/bench/scores?id=L00000017")
        print(f"{_logged(folder):,} scores. {record['verdict']}")


def _timed(service: Service, label: str, path: str, *arguments: str) -> dict[str, object]:
    started = time.perf_counter()
    answer = service.call(path, *arguments)
    print(f"{label:32}{time.perf_counter() - started:8.3f} s", flush=True)
    return answer


def _chances(numbers: np.ndarray) -> np.ndarray:
    return 0.4 - 0.1 * (numbers % 4)


def _database(folder: Path) -> Database:
    return Database(Settings(data_dir=folder / "service" / "data", database_url=None))


def _logged(folder: Path) -> int:
    with _database(folder).read() as session:
        return session.scalar(sa.select(sa.func.count()).select_from(LoggedScore)) or 0


def _fill_log(folder: Path, leads: int) -> None:
    """A year of leads, each scored on ten days. The service itself would take minutes over it."""
    filling = f"""
        WITH RECURSIVE each(n) AS (
            SELECT 0 UNION ALL SELECT n + 1 FROM each WHERE n + 1 < {leads * _SCORES_A_LEAD}
        ), scores(lead, day) AS (SELECT n / {_SCORES_A_LEAD}, n % {_SCORES_A_LEAD} FROM each)
        INSERT INTO score_log
        SELECT 'bench', printf('L%08d', lead),
            {time.time_ns() // 1000} - (375 - lead * 365 / {leads} - day) * {_DAY},
            1, 0.4 - 0.1 * (lead % 4), char(65 + lead % 4), 0, 0
        FROM scores
    """
    with _database(folder).write() as session:
        session.connection().exec_driver_sql(filling)
