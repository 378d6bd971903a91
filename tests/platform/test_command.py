import re

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import app.main  # noqa: F401 - declares every table
from app.api.background import MODULES
from app.platform.db import Base
from app.platform.jobs.handlers import JOB_KINDS, PERIODIC_TASKS
from app.platform.keys.service import create_first_key
from app.platform.settings import Settings
from tests.support.api import ok, upload
from tests.support.leads import leads_csv
from tests.support.needs import eventually
from tests.support.servers import ROOT


def test_the_migrations_build_the_tables_that_the_code_declares(runtime):
    def ours(name, kind, _parent):
        return kind != "table" or name in Base.metadata.tables

    with runtime.database.read() as session:
        context = MigrationContext.configure(session.connection(), opts={"include_name": ours})
        assert compare_metadata(context, Base.metadata) == []


def test_the_first_start_prints_a_key_and_the_command_manages_keys(install):
    site = install(api_key=None)
    server = site.serve("--no-worker")
    assert f"Data folder: {site.data_dir}" in server.log
    first = re.search(r"only this once: (\S+)", server.log)[1]
    second = site.run("keys", "create", "--name", "Analyst").stdout.strip()
    eventually(lambda: server.client_with(second).get("/v1/keys").is_success, timeout=2)

    listed = site.run("keys", "list").stdout
    assert "Analyst" in listed and second not in listed
    assert site.run("keys", "revoke", listed.split()[0]).returncode == 0
    eventually(lambda: server.client_with(second).get("/v1/keys").status_code == 401, timeout=2)
    ok(server.client_with(first).get("/v1/keys"))


def test_only_the_very_first_start_makes_a_key(runtime):
    runtime.settings.api_key = None
    assert create_first_key(runtime)
    assert create_first_key(runtime) is None


def test_a_wrong_setting_is_named_without_its_value(install):
    result = install(secret_key="short-secret").run("migrate")
    assert result.returncode == 1
    assert result.stderr.startswith("LEADLIFT_SECRET_KEY:")
    assert "short-secret" not in result.stderr


def test_the_manual_lists_every_setting():
    pages = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    variables = [f"`LEADLIFT_{name.upper()}`" for name in Settings.model_fields]
    assert [variable for variable in variables if variable not in pages] == []


def test_nothing_is_readable_by_others_in_folders_that_are(install):
    site = install()
    site.settings["storage_url"] = site.folder / "storage"
    site.program = ["sh", "-c", 'umask 022 && exec "$@"', "sh", *site.program]
    # As 0.1.0 left them in a folder that it had not made.
    (site.data_dir / "cache").mkdir(parents=True)
    (site.data_dir / "leadlift.db").touch()
    for path in (site.data_dir, *site.data_dir.iterdir()):
        path.chmod(0o755)
    upload(site.serve("--no-worker").client, leads_csv())
    storage = site.settings["storage_url"]
    made = [*site.data_dir.rglob("*"), storage, *storage.rglob("*")]
    assert {".db", ".db-wal", ".parquet"} <= {path.suffix for path in made}
    assert [path for path in made if path.stat().st_mode & 0o077] == []


def test_a_signal_stops_a_thread_that_was_already_stopping(runtime):
    with runtime.stopping._cond:  # As `Event.set` holds it when the second signal interrupts.
        runtime.stop_from_signal()
    assert runtime.stopping.wait(10)


def test_a_worker_imports_every_job_and_periodic_task():
    work = [*(kind.handler for kind in JOB_KINDS.values()), *PERIODIC_TASKS]
    declaring = {each.__module__ for each in work if each.__module__.startswith("app.")}
    assert declaring - {"app.platform.jobs.worker"} == {each.__name__ for each in MODULES}
