import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.api import ok, train, upload
from tests.support.console import Person
from tests.support.leads import LEAD, leads_csv
from tests.support.needs import unavailable
from tests.support.servers import ROOT


def test_a_wheel_from_what_the_dockerfile_copies_works_outside_the_checkout(install, tmp_path, tab):
    source = tmp_path / "source"
    source.mkdir()
    for line in (ROOT / "Dockerfile").read_text().splitlines():
        if line.startswith("COPY") and "--from" not in line:
            for name in line.split()[1:-1]:
                (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(
                    ROOT / name, source / name
                )
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=source, check=True
    )
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")

    site = install(PYTHONPATH=tmp_path / "installed")
    site.program = [
        sys.executable,
        "-P",
        "-c",
        "import app.platform.migrate as m; print(m.MIGRATIONS)",
    ]
    assert site.run().stdout.strip() == str(tmp_path / "installed" / "app" / "_migrations")
    site.program = [sys.executable, "-P", "-m", "app.cli"]
    server = site.serve()
    client = server.client
    model = f"/v1/models/{train(client, upload(client, leads_csv()), 'won')['name']}"
    assert 0 < ok(client.post(f"{model}/score", json=LEAD))["probability"] < 1
    for asset in ("/docs", "/docs-assets/swagger-ui-bundle.js", f"{model}/report"):
        assert client.get(asset).status_code == 200
    person = Person(tab, server).sign_in()
    person.go(model.replace("/v1/", "/console/"))
    person.inspects("Make a contact list")
    assert {"console.css", "console.js"} <= {each.rpartition("/")[2] for each in tab.requested}


@pytest.fixture
def compose_config():
    if not shutil.which("docker-compose"):
        unavailable("There is no docker-compose on the PATH")
    command = ["docker-compose", "--env-file", os.devnull, "config", "--format", "json"]
    return lambda **variables: subprocess.run(
        command, cwd=ROOT, env={"PATH": os.environ["PATH"], **variables}, capture_output=True
    )


def test_compose_has_no_password_of_its_own_and_publishes_only_the_api(compose_config):
    assert b"set POSTGRES_PASSWORD" in compose_config().stderr
    services = json.loads(compose_config(POSTGRES_PASSWORD="chosen").stdout)["services"]
    assert set(services) == {"postgres", "api", "worker"}
    assert [name for name, service in services.items() if "ports" in service] == ["api"]
    assert services["api"]["volumes"] == services["worker"]["volumes"]
