import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import version

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from app.platform.settings import Settings
from tests.support.api import ok, train, upload
from tests.support.console import Person
from tests.support.leads import LEAD, leads_csv
from tests.support.needs import free_port, unavailable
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
    assets = {"console.css", "console.js", "drafts.js"}
    assert assets <= {each.rpartition("/")[2] for each in tab.requested}
    for folder in ("console/templates", "console/assets", "api/reports/templates"):
        names = [sorted(os.listdir(x / "app" / folder)) for x in (ROOT, tmp_path / "installed")]
        assert names[0] == names[1]


@pytest.fixture
def compose_config(tmp_path):
    if not shutil.which("docker-compose"):
        unavailable("There is no docker-compose on the PATH")
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)

    def with_env_file(**variables):
        (tmp_path / ".env").write_text("".join(f"{n}={text}\n" for n, text in variables.items()))
        command, path = ["docker-compose", "config", "--format", "json"], os.environ["PATH"]
        return subprocess.run(command, cwd=tmp_path, env={"PATH": path}, capture_output=True)

    return with_env_file


def test_compose_has_no_password_of_its_own_and_publishes_only_the_api(compose_config):
    assert b"set POSTGRES_PASSWORD" in compose_config().stderr
    services = json.loads(compose_config(POSTGRES_PASSWORD="chosen").stdout)["services"]
    assert set(services) == {"postgres", "api", "worker"}
    assert [name for name, service in services.items() if "ports" in service] == ["api"]
    assert services["api"]["volumes"] == services["worker"]["volumes"]


def test_compose_passes_on_every_setting_in_the_env_file(compose_config):
    chosen = {f"LEADLIFT_{name.upper()}": "chosen" for name in Settings.model_fields}
    services = json.loads(compose_config(POSTGRES_PASSWORD="p", **chosen).stdout)["services"]
    for name in ("api", "worker"):
        assert services[name]["environment"].items() >= chosen.items()
    services = json.loads(compose_config(POSTGRES_PASSWORD="p").stdout)["services"]
    assert "@postgres/" in services["api"]["environment"]["LEADLIFT_DATABASE_URL"]


def test_the_images_health_check_asks_the_server_and_no_proxy(sqlite_server):
    _, *arguments = json.loads(re.search(r" +CMD (.*)", (ROOT / "Dockerfile").read_text())[1])

    def is_healthy(port):
        command = [sys.executable, *(each.replace(":8000", f":{port}") for each in arguments)]
        proxy = {"http_proxy": f"http://127.0.0.1:{free_port()}"}
        return subprocess.run(command, env=proxy, capture_output=True).returncode == 0

    assert is_healthy(sqlite_server.port) and not is_healthy(free_port())


@pytest.mark.parametrize("name", ["dbos", "fastapi", "psycopg", "sqlglot", "uvicorn"])
def test_a_library_whose_internals_we_use_is_held_to_the_tested_minor_version(name):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    [allowed] = [each.specifier for each in map(Requirement, listed) if each.name == name]
    tested = Version(version(name))
    assert tested in allowed and f"{tested.major}.{tested.minor + 1}" not in allowed
