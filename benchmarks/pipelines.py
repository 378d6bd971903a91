"""Whole jobs over HTTP, from a CSV on disk, beside the script that an analyst would write."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import synthetic
from benchmarks.harness import OURS, Result, Work, peak_gigabytes, race, report
from tests.support.servers import Installation


class Service(NamedTuple):
    """Called with curl, whose own share of the cores is small."""

    url: str
    key: str
    pids: tuple[int, int]

    def call(self, path: str, *arguments: str) -> Any:
        command = ["curl", "-sS", "--fail-with-body", "--noproxy", "*", self.url + path, *arguments]
        headers = ["-H", f"Authorization: Bearer {self.key}", "-H", "Expect:"]
        answer = subprocess.run([*command, *headers], capture_output=True, check=True).stdout
        return json.loads(answer or "null")

    def upload(self, csv: Path) -> str:
        return self.call("/v1/datasets", "-F", f"file=@{csv}")["id"]

    def train(self, dataset_id: str, wait: int = 300, **request: Any) -> Any:
        body = {
            "name": "bench",
            "dataset_id": dataset_id,
            "target": "won",
            "fit": "plain",
            **request,
        }
        header = "Content-Type: application/json"
        return self.call(f"/v1/models?wait={wait}", "-H", header, "-d", json.dumps(body))

    def score(self, csv: Path, model: str = "bench") -> Path:
        scored = csv.with_suffix(".scored")
        self.call(f"/v1/models/{model}/score/file", "-F", f"file=@{csv}", "-o", str(scored))
        return scored


@contextmanager
def running_service(folder: Path) -> Iterator[Service]:
    with closing(Installation(folder / "service")) as site:
        server = site.serve()
        yield Service(server.url, site.key, (server.popen.pid, server.worker_pid))


def train(folder: Path) -> None:
    """a CSV of 1M rows and 20 columns to a validated plain model"""
    csv = synthetic.write_csv(folder / "leads.csv")
    with running_service(folder) as service:
        contestants = {OURS: partial(_our_training, service, csv)}
        results = race({**contestants, "pandas and glum, one fit": partial(_glum_script, csv)})
        report(_with_service_memory(results, service))


def upload_wide(folder: Path) -> None:
    """uploading a CSV of 1,500 columns, short and long"""
    with running_service(folder) as service:
        for rows in (500, 2000, 10_000):
            csv = folder / "wide.csv"
            synthetic.wide_frame(rows, columns=1500).write_csv(csv)
            print(f"{rows:,} rows")
            contestants = {OURS: partial(partial, service.upload, csv)}
            contestants["pandas, read_csv and describe"] = partial(_describing_script, csv)
            report(_with_service_memory(race(contestants, rounds=3), service))


def score_file(folder: Path) -> None:
    """scoring a CSV of 1M rows, ours with reasons"""
    csv = synthetic.write_csv(folder / "leads.csv")
    with running_service(folder) as service:
        service.train(service.upload(csv))
        contestants = {OURS: partial(partial, service.score, csv)}
        contestants["pandas and scikit-learn"] = partial(_scoring_script, csv)
        report(_with_service_memory(race(contestants, rounds=3), service))


def scale(folder: Path) -> None:
    """upload, plain training and scoring, at 1M and 10M rows, each on a new service"""
    totals = []
    for millions in (1, 10):
        csv = synthetic.write_csv(folder / "leads.csv", millions)
        with running_service(folder / str(millions)) as service:
            times = [time.perf_counter()]
            dataset_id = service.upload(csv)
            times.append(time.perf_counter())
            assert service.train(dataset_id)["rows_used"] == millions * synthetic.ROWS
            times.append(time.perf_counter())
            service.score(csv).unlink()
            times.append(time.perf_counter())
            steps = " + ".join(f"{b - a:.1f}" for a, b in pairwise(times))
            memory = " + ".join(f"{peak_gigabytes(pid):.2f}" for pid in service.pids)
        totals.append(times[-1] - times[0])
        print(f"{millions:2}M rows: {steps} = {totals[-1]:.1f} s; API + worker peaks {memory} GB")
    print(f"10M take {totals[1] / totals[0]:.1f}x the time of 1M")


def _with_service_memory(results: dict[str, Result], service: Service) -> dict[str, Result]:
    return results | {OURS: replace(results[OURS], gigabytes=peak_gigabytes(*service.pids))}


def _our_training(service: Service, csv: Path) -> Work:
    return lambda: service.train(service.upload(csv))["validation"]["auc"]


def _glum_script(csv: Path) -> Work:
    import pandas as pd
    from glum import GeneralizedLinearRegressor

    def script() -> None:
        leads = pd.read_csv(csv, dtype=dict.fromkeys(synthetic.CATEGORIES, "category"))
        model = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True)
        model.fit(leads.drop(columns="won"), leads["won"])

    return script


def _describing_script(csv: Path) -> Work:
    import pandas as pd

    return lambda: pd.read_csv(csv).describe().shape


def scikit_learn_model(leads: Any) -> Any:
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    columns = make_column_transformer(
        (OneHotEncoder(), synthetic.CATEGORIES), ("passthrough", synthetic.NUMBERS)
    )
    return make_pipeline(columns, LogisticRegression()).fit(leads, leads["won"])


def _scoring_script(csv: Path) -> Work:
    import pandas as pd

    model = scikit_learn_model(pd.read_csv(csv, nrows=50_000))

    def script() -> None:
        leads = pd.read_csv(csv)
        leads["probability"] = model.predict_proba(leads)[:, 1]
        leads.to_csv(csv.with_suffix(".peer"), index=False)

    return script
