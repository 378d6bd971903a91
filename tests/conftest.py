"""Fixtures for tests over HTTP, against real `leadlift serve` processes on loopback.

Shared by the whole run, so give what you create a name of its own and assume no empty list:

    client, server                  once on SQLite and once on Postgres (`-k sqlite` picks one)
    sqlite_client, sqlite_server    the same SQLite server alone, for heavy tests
    demo_client, demo_server        `serve --demo` on SQLite

A client is an `httpx.Client` with the admin key. A server has `.url`, `.client`, `.log`,
`.client_with(key or None)` and `.installation.data_dir`.

For other settings, or to kill things, make an installation of your own. It costs a few seconds:

    def test_...(install, database_url):            # `database_url` runs it on both databases
        site = install(database_url=database_url, max_rows=5)       # LEADLIFT_MAX_ROWS=5
        server, worker = site.serve("--no-worker"), site.worker()
        worker.kill(); worker.start(); server.restart(); server.stop()

In a wider-scoped fixture, use `closing(Installation(tmp_path_factory.mktemp(...), ...))` with
`new_database_url(request, "sqlite" | "postgres")` from `tests.support.databases`.

`tab` is a page in Chromium. `runtime` is a migrated `Runtime` in the test's own process, with no
worker. `shared_data` is the folder of real data sets. `tests.support.api` has `upload`, `train`,
`ok`, `refused` and `finished`; `tests.support.needs` has `eventually`, `free_port` and
`unavailable`.
"""

import os
import shutil
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.databases import DATABASES, new_database_url  # noqa: E402
from tests.support.mariadb import MariaDb, mariadb_program  # noqa: E402
from tests.support.needs import unavailable  # noqa: E402
from tests.support.postgres import Postgres, postgres_programs  # noqa: E402
from tests.support.servers import ROOT, Installation  # noqa: E402
from tests.support.warehouses import Warehouse  # noqa: E402


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tests that share servers are two groups: split finer, each process would start them all.

    The engine's go by file to both processes, and first: the servers' polling slows them. Tests
    with an installation of their own go by file too, and last, to whichever process is free.
    """

    def turn(item):
        if item.path.is_relative_to(ROOT / "tests" / "engine"):
            return 0
        return 2 if "install" in item.fixturenames else 1

    items.sort(key=turn)
    for item in items:
        group = f"{turn(item)}-{item.path.parent.name}-{item.path.stem}"
        if turn(item) == 1:
            group = "syncs" if item.path.parent.name in ("syncs", "platform") else "others"
        item.add_marker(pytest.mark.xdist_group(group))
        if "shared_data" in item.fixturenames or item.path.name == "test_fuzz.py":
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("LEADLIFT_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        unavailable(f"The real data sets are not in {folder}; set LEADLIFT_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def postgres():
    if not postgres_programs():
        unavailable("Postgres is not installed: there is no initdb")
    with closing(Postgres()) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def mariadb():
    if not mariadb_program():
        unavailable("MariaDB is not installed: there is no mariadbd")
    with closing(MariaDb()) as server:
        yield server


@pytest.fixture
def warehouse(postgres):
    """A user's own database. A service reaches it only with its `host` in `sql_hosts`."""
    with closing(Warehouse(postgres.new_database())) as made:
        yield made


@pytest.fixture(params=DATABASES)
def database_url(request):
    return new_database_url(request, request.param)


@pytest.fixture
def install(tmp_path_factory):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            closing(Installation(tmp_path_factory.mktemp("site"), **settings))
        )


@pytest.fixture
def runtime(tmp_path, database_url):
    from app.platform.migrate import migrate
    from app.platform.runtime import Runtime
    from app.platform.settings import Settings

    settings = Settings(data_dir=tmp_path / "data", database_url=database_url, storage_url=None)
    with closing(Runtime(settings)) as runtime:
        migrate(runtime.database)
        yield runtime


@pytest.fixture(scope="session")
def sqlite_server(tmp_path_factory):
    with closing(Installation(tmp_path_factory.mktemp("sqlite"))) as site:
        yield site.serve()


@pytest.fixture(scope="session")
def postgres_server(tmp_path_factory, postgres):
    folder = tmp_path_factory.mktemp("postgres")
    with closing(Installation(folder, database_url=postgres.new_database())) as site:
        yield site.serve()


@pytest.fixture(scope="session")
def demo_server(tmp_path_factory):
    with closing(Installation(tmp_path_factory.mktemp("demo"))) as site:
        yield site.serve("--demo")


@pytest.fixture(scope="session", params=DATABASES)
def server(request):
    return request.getfixturevalue(f"{request.param}_server")


@pytest.fixture(scope="session")
def client(server):
    return server.client


@pytest.fixture(scope="session")
def sqlite_client(sqlite_server):
    return sqlite_server.client


@pytest.fixture(scope="session")
def demo_client(demo_server):
    return demo_server.client


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    program = shutil.which("chromium")
    if not program:
        unavailable("Chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        # Whatever a page asks for, no name is looked up and nothing leaves this machine.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        launched = playwright.chromium.launch(
            executable_path=program, args=[rules, "--disable-gpu"]
        )
        yield launched
        launched.close()


@pytest.fixture
def tab(browser):
    from tests.support.console import watched_tab

    with closing(browser.new_context()) as context:
        yield watched_tab(context)
