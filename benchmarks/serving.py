"""Single scores under load from wrk, on loopback."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
from fastapi import FastAPI

from benchmarks import synthetic
from benchmarks.harness import OURS, ROUNDS, peak_gigabytes
from benchmarks.pipelines import Service, running_service
from tests.support.needs import eventually, free_port

_SECONDS = 4
_RANDOM_IDS = """
local fields = wrk.body:sub(2)
math.randomseed(os.time())
request = function()
  return wrk.format(nil, nil, nil, '{"id": "L' .. math.random(1e9) .. '", ' .. fields)
end
"""
_FIT_FOR_MLSERVER = """
import joblib, numpy, sklearn.linear_model as linear
rows = numpy.random.default_rng(0).normal(size=(1000, 20))
joblib.dump(linear.LogisticRegression().fit(rows, rows[:, 0] > 0), "model.joblib")
"""

empty_api = FastAPI()


@empty_api.post("/")
async def _empty() -> dict[str, int]:
    return {}


def one_lead(folder: Path) -> None:
    """one lead of 20 fields, one process, 16 connections"""
    with ExitStack() as stack:
        service = stack.enter_context(running_service(folder))
        url, lead = scoring_call(service, folder)
        tensor = {"name": "lead", "shape": [1, 20], "datatype": "FP64", "data": [0.5] * 20}
        targets = {
            OURS: (url, service.pids[0], lead),
            "empty FastAPI endpoint": (*stack.enter_context(empty_server(folder)), lead),
            "MLServer": (*stack.enter_context(_mlserver(folder)), {"inputs": [tensor]}),
        }
        runs = [
            {
                name: load(url, body, service.key, folder)[0]
                for name, (url, _, body) in targets.items()
            }
            for _ in range(ROUNDS)
        ]
        rates = {name: statistics.median(run[name] for run in runs) for name in targets}
        for name, (_, pid, _) in targets.items():
            figures = f"{rates[name]:8,.0f} a second, ours is {rates[OURS] / rates[name]:.2f}x"
            print(f"{name:32}{figures} {peak_gigabytes(pid):6.2f} GB")


def latency_in_training(folder: Path) -> None:
    """single scores on 16 connections while a tuned model trains on 4M rows"""
    with running_service(folder) as service:
        url, lead = scoring_call(service, folder)
        dataset_id = service.upload(synthetic.write_csv(folder / "large.csv", 4))
        service.train(dataset_id, wait=0, name="busy", fit="tuned")
        eventually(lambda: service.call("/v1/models/busy")["status"] == "running")
        rate, slowest = load(url, lead, service.key, folder)
        assert service.call("/v1/models/busy")["status"] == "running", "training ended too soon"
        print(f"{rate:,.0f} a second, 99th percentile {slowest}")


def scoring_call(service: Service, folder: Path) -> tuple[str, dict[str, object]]:
    leads = synthetic.mixed_frame(rows=50_000)
    leads.write_csv(folder / "leads.csv")
    service.train(service.upload(folder / "leads.csv"))
    return f"{service.url}/v1/models/bench/score", leads.drop("won").row(0, named=True)


def load(
    url: str, body: object, key: str, folder: Path, *, with_ids: bool = False
) -> tuple[float, str]:
    script = folder / "request.lua"
    lua = f'wrk.method = "POST"\nwrk.body = [==[{json.dumps(body)}]==]\n'
    script.write_text(lua + _RANDOM_IDS * with_ids)
    command = ["wrk", "-t1", "-c16", f"-d{_SECONDS}s", "--latency", "-s", str(script), url]
    headers = ["-H", f"Authorization: Bearer {key}", "-H", "Content-Type: application/json"]
    output = subprocess.run([*command, *headers], capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in output and "Socket errors" not in output, output
    return float(re.findall(r"Requests/sec:\s*(\S+)", output)[0]), re.findall(
        r"\s99%\s+(\S+)", output
    )[0]


@contextmanager
def _server(command: list[str], url: str, folder: Path) -> Iterator[tuple[str, int]]:
    def answers() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(url, trust_env=False).status_code == 405
        return False

    with (folder / "peers.log").open("a") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        eventually(answers, timeout=120)
        time.sleep(2)  # MLServer listens before its model has loaded.
        yield url, process.pid
    finally:
        process.kill()
        process.wait()


@contextmanager
def empty_server(folder: Path) -> Iterator[tuple[str, int]]:
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", f"{__name__}:empty_api", "--no-access-log"]
    with _server([*command, "--port", str(port)], f"http://127.0.0.1:{port}/", folder) as server:
        yield server


@contextmanager
def _mlserver(folder: Path) -> Iterator[tuple[str, int]]:
    programs = Path(os.environ.get("MLSERVER_VENV", ".venv-mlserver")).absolute() / "bin"
    home, port = folder / "mlserver", free_port()
    home.mkdir()
    subprocess.run([programs / "python", "-c", _FIT_FOR_MLSERVER], cwd=home, check=True)
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port()}
    settings |= {"parallel_workers": 0, "debug": False, "metrics_endpoint": None}
    settings |= {"metrics_dir": str(home / "metrics"), "environments_dir": str(home / "envs")}
    model = {"name": "logit", "implementation": "mlserver_sklearn.SKLearnModel"}
    model_settings = {**model, "parameters": {"uri": "model.joblib"}}
    (home / "settings.json").write_text(json.dumps(settings))
    (home / "model-settings.json").write_text(json.dumps(model_settings))
    url = f"http://127.0.0.1:{port}/v2/models/logit/infer"
    with _server([str(programs / "mlserver"), "start", str(home)], url, folder) as server:
        yield server
