"""The `leadlift` command."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Annotated

from app.platform.loading import defer_solvers, loading

with loading():
    import scipy.special  # noqa: F401  (Before the fork, so that the worker shares it.)
    import sqlalchemy as sa
    import typer
    from pydantic import ValidationError

    from app import server
    from app.errors import Problem
    from app.platform.jobs.child import ChildWorker
    from app.platform.jobs.worker import run_worker
    from app.platform.keys import service as keys
    from app.platform.keys.tables import Role
    from app.platform.logs import configure_logs
    from app.platform.migrate import migrate as migrate_database
    from app.platform.paging import Paging
    from app.platform.privacy import create_files_privately
    from app.platform.runtime import Runtime
    from app.platform.settings import Settings
    from app.platform.web.helper_process import answer_requests, become_helper
    from app.platform.web.metrics import Metrics

main = typer.Typer(
    help="Lead scoring, campaign targeting and customer value. Settings are LEADLIFT_* variables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
keys_command = typer.Typer(help="Manage API keys.", no_args_is_help=True)
main.add_typer(keys_command, name="keys")


@main.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")] = 8000,
    demo: Annotated[bool, typer.Option("--demo", help="Add synthetic data and models.")] = False,
    worker: Annotated[bool, typer.Option(help="Run a worker for background jobs.")] = True,
) -> None:
    """Migrate the database and serve the API."""
    child = ChildWorker(_work) if worker else None
    with _runtime() as runtime:
        server.serve(runtime, host=host, port=port, demo=demo, worker=child)


@main.command()
def worker(
    heartbeat: Annotated[
        Path | None, typer.Option(help="A file to touch every 5 s, for a health check.")
    ] = None,
) -> None:
    """Run background jobs: training, combining, decisions, pulls and syncs."""
    _work(heartbeat)


def _work(heartbeat: Path | None = None) -> None:
    with loading():
        import_module("app.api.background")
    with _runtime() as runtime:
        if heartbeat:
            runtime.repeat(heartbeat.touch, seconds=5, name="heartbeat")
        run_worker(runtime)
    os._exit(0)  # A normal exit would wait for the threads of jobs that were handed back.


@main.command(hidden=True)
def helper() -> None:
    """Answer requests with large bodies for the server that started this process."""
    with _runtime(prepare=False) as runtime:
        become_helper(runtime.settings.max_json_memory)
        with loading():
            defer_solvers()
            from app.main import create_dispatcher

            dispatcher = create_dispatcher(runtime, Metrics(runtime))
        answer_requests(runtime, dispatcher)


@main.command()
def migrate() -> None:
    """Bring the database up to this release."""
    with _runtime():
        print("The database is up to date.")


@keys_command.command("create")
def create_key(
    name: Annotated[str, typer.Option(help="Who uses the key.")] = "unnamed",
    role: Annotated[
        Role, typer.Option(help="A score key only scores; a viewer only reads.")
    ] = "admin",
) -> None:
    """Make a key and print it. It cannot be shown again."""
    with _runtime() as runtime:
        key, secret = keys.create_key(runtime, name=name, role=role)
    print(f"Made the {role} key {key.id}:", file=sys.stderr)
    print(secret)


@keys_command.command("list")
def list_keys() -> None:
    """Show each key's id, role, first characters, state and name."""
    with _runtime() as runtime:
        for key in keys.list_keys(runtime, paging=Paging(limit=1_000_000))[0]:
            state = "revoked" if key.revoked_at else "valid"
            print(f"{key.id}  {key.role:6}  {key.hint}...  {state:7}  {key.name}")


@keys_command.command("revoke")
def revoke_key(key_id: Annotated[str, typer.Argument(help="An id from `keys list`.")]) -> None:
    """Stop a key from working."""
    with _runtime() as runtime:
        keys.revoke_key(runtime, key_id=key_id)
    print(f"Revoked {key_id}.")


@contextmanager
def _runtime(*, prepare: bool = True) -> Iterator[Runtime]:
    """A runtime on a migrated database. What the operator can mend is reported in one line."""
    try:
        settings = Settings()
    except ValidationError as error:
        sys.exit(
            "\n".join(f"LEADLIFT_{e['loc'][0]}".upper() + f": {e['msg']}" for e in error.errors())
        )
    configure_logs(settings.log_level)
    create_files_privately()
    try:
        with closing(Runtime(settings)) as runtime:
            # Uploads are spooled to temporary files, and the system's folder may be in memory.
            tempfile.tempdir = str(runtime.storage.scratch.folder)
            if prepare:
                runtime.keep_host_tidy()
                migrate_database(runtime.database)
            yield runtime
    except sa.exc.DBAPIError as error:
        sys.exit(f"Cannot use the database: {error.orig}".strip())
    except sa.exc.ArgumentError as error:
        sys.exit(f"LEADLIFT_DATABASE_URL: {error}")
    except (Problem, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
