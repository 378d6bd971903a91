"""Clients made from our spec by the generators, and with the commands, that the manual names."""

import io
import json
import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import polars as pl
import pytest

from app.api.models.schemas import DEMO_LEAD
from app.demo import synthetic
from app.main import create_api
from tests.support.api import ok
from tests.support.needs import unavailable
from tests.support.servers import ROOT

GENERATORS = ROOT / ".venv-generators"


@pytest.fixture
def manual(demo_server):
    """The page's blocks in a language, aimed at the test's server."""
    page = (ROOT / "docs/api.md").read_text().replace("http://localhost:8000", demo_server.url)
    return lambda language: re.findall(rf"```{language}\n(.*?)```", page, re.S)


@pytest.fixture
def run(demo_server, tmp_path):
    if not (GENERATORS / ".installed").exists():
        unavailable("The client generators are not installed: run `make generators`")
    path = f"{GENERATORS}/bin:{GENERATORS}/node_modules/.bin:{os.environ['PATH']}"

    def in_a_shell(command):
        environment = {"PATH": path, "KEY": demo_server.installation.key}
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return in_a_shell


def test_a_python_client_does_the_walkthrough(manual, run, demo_server, tmp_path):
    # A warning means that it left out a call or a schema.
    run(manual("sh")[0].strip() + " --fail-on-warning")
    synthetic.prospects().write_csv(tmp_path / "prospects.csv")
    synthetic.leads().write_csv(tmp_path / "leads.csv")
    (tmp_path / "manual.py").write_text(manual("python")[0])
    assert 0 < float(run("python manual.py")) < 1

    shutil.copy(Path(__file__).with_name("generated_walkthrough.py"), tmp_path)
    got = json.loads(run(f"python generated_walkthrough.py {demo_server.url}"))
    scored, contacts = (pl.read_csv(io.StringIO(got[name])) for name in ("scored", "contacts"))
    assert scored["leadlift_probability"].count() == synthetic.leads().height
    assert contacts.height == 60000 // 300
    assert [got["second"][field] for field in ("version", "target", "kind")] == [2, "won", "probit"]
    assert got["columns"][0] == got["columns"][1]
    assert {"logit", "probit", "purchases"} <= set(got["kinds"])
    assert (got["valuation"], got["refusal"]) == ("ready", "model_not_found")


def test_a_typescript_client_compiles_and_scores(manual, run, demo_server, tmp_path):
    run(manual("sh")[1])
    (tmp_path / "node_modules").symlink_to(GENERATORS / "node_modules")
    (tmp_path / "score.mts").write_text(
        manual("ts")[0]
        + """
        import type { components } from "./leadlift.js";
        type Training = components["schemas"]["TrainBody"];
        export const least: Training = { name: "a", dataset_id: "b", like: "a" };
        // @ts-expect-error
        export const unnamed: Training = { dataset_id: "b" };
        """
    )
    run("tsc --strict --module nodenext --target es2022 score.mts")
    (tmp_path / "main.mjs").write_text(
        'import { probability } from "./score.mjs";'
        f"console.log(await probability(process.env.KEY, {json.dumps(DEMO_LEAD)}));"
    )
    expected = ok(demo_server.client.post("/v1/models/demo/score", json=DEMO_LEAD))["probability"]
    assert float(run("node main.mjs")) == expected


def test_schemas_and_calls_have_names_of_their_own():
    spec = create_api().openapi()
    names = [schema["title"] for schema in spec["components"]["schemas"].values()]
    names += [call["operationId"] for path in spec["paths"].values() for call in path.values()]
    assert [name for name, times in Counter(names).items() if times > 1] == []
