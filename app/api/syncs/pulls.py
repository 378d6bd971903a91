"""Copying a CRM's records or a database's rows into a table, and that into a data set."""

import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

from app.api.datasets.erased import without_the_erased
from app.api.datasets.service import read_limits, storing_table
from app.api.datasets.tables import Dataset
from app.api.syncs.connection_schemas import PullRequest, PullSource
from app.api.syncs.connection_tables import Connection, Pull
from app.api.syncs.connections import connect, find_connection, get_connection, open_database
from app.api.syncs.connectors.sql.base import SqlDatabase, TableName
from app.api.syncs.crm_batches import READING_SHARE, Meter, table_of
from app.api.syncs.crm_pulls import CrmPull
from app.engine.tables.grid import assemble
from app.engine.tables.reading import read_cells
from app.engine.tables.table import Table
from app.errors import Problem
from app.platform.db import new_id, utc_now
from app.platform.jobs.handlers import job_handler
from app.platform.jobs.progress import JobStopped, Progress
from app.platform.jobs.queue import enqueue_job
from app.platform.runtime import Runtime

# Counting a query's rows would run it twice. Progress is half way at so many, and slows from there.
_ASSUMED_ROWS = 1_000_000


def start_pull(runtime: Runtime, *, connection_id: str, request: PullRequest) -> Pull:
    require_fitting(get_connection(runtime, connection_id), request)
    pull = Pull(
        id=new_id("pull"),
        connection_id=connection_id,
        request=request.model_dump(mode="json"),
        dataset_id=new_id("ds"),
    )
    with runtime.database.write() as session:
        find_connection(session, connection_id, lock=True)
        pull.job = enqueue_job(runtime, session, kind="pull", resource_id=pull.id)
        session.add(pull)
    return pull


def get_pull(runtime: Runtime, *, pull_id: str, connection_id: str | None = None) -> Pull:
    with runtime.database.read() as session:
        pull = session.get(Pull, pull_id)
    if pull is None or connection_id not in (None, pull.connection_id):
        raise Problem("pull_not_found", f"This connection has no pull {pull_id!r}.", status=404)
    return pull


@job_handler("pull", queue="network")
def run_pull(runtime: Runtime, pull_id: str, progress: Progress) -> None:
    with runtime.database.read() as session:
        pull = session.get(Pull, pull_id)
        if pull is None:
            raise JobStopped
        dataset = session.get(Dataset, pull.dataset_id)
    dataset = dataset or _store(runtime, pull, progress)
    with runtime.database.write() as session:
        progress.finish(session)
        session.get_one(Pull, pull_id).rows = dataset.rows


def require_fitting(connection: Connection, request: PullRequest) -> None:
    """All that can be refused without asking the other side."""
    if request.is_sql != connection.is_database:
        kind = "a database" if connection.is_database else "a CRM"
        fields = ["table", "query"] if connection.is_database else ["fields"]
        raise Problem(
            "pull_unsuitable",
            f"The connection '{connection.name}' is to {kind}.",
            remedy=f"Give {' or '.join(f'`{field}`' for field in fields)}.",
            fields=fields,
        )
    if request.table:
        TableName.parse(request.table, field="table")


def read_pull(
    runtime: Runtime,
    source: PullSource,
    *,
    workspace: Path,
    progress: Callable[[float], None],
    as_text: Collection[str] = (),
) -> Table:
    """The rows as they are now. Nothing is stored, but the table may rest on files in `workspace`.

    A database's columns that are to stay `as_text` are not profiled, which saves time.
    """
    if source.request.is_sql:
        table = _from_database(runtime, source, workspace, progress, as_text)
    else:
        table = _from_crm(runtime, source, Meter(progress))
    return without_the_erased(runtime, table, source.model_dump(mode="json"))


def _from_database(
    runtime: Runtime,
    source: PullSource,
    workspace: Path,
    progress: Callable[[float], None],
    as_text: Collection[str],
) -> Table:
    share = 0.0

    def advance(rows: int) -> None:
        nonlocal share
        share = READING_SHARE * rows / (rows + _ASSUMED_ROWS)

    limits = read_limits(runtime.settings)
    with open_database(
        runtime, source.connection_id, heartbeat=lambda: progress(share)
    ) as database:
        grid = database.read(query_of(database, source.request), limits=limits, on_rows=advance)
        cells = assemble(grid, limits=limits, workspace=Path(tempfile.mkdtemp(dir=workspace)))
    return read_cells(cells, as_text=as_text)


def query_of(database: SqlDatabase, request: PullRequest) -> str:
    return request.query or database.all_of(TableName.parse(request.table or "", field="table"))


def _store(runtime: Runtime, pull: Pull, progress: Progress) -> Dataset:
    request = PullRequest.model_validate(pull.request)
    source = PullSource(connection_id=pull.connection_id, request=request)
    subject = request.table or get_connection(runtime, pull.connection_id).name
    words = [subject, "deals" * (request.object == "deals"), request.part, f"{utc_now():%Y-%m-%d}"]
    name = request.name or " ".join(filter(None, words))
    with runtime.storage.workspace() as workspace:
        table = read_pull(runtime, source, workspace=workspace, progress=progress)
        storing = storing_table(runtime, table=table, name=name, dataset_id=pull.dataset_id)
        with storing as (session, dataset):
            progress.update(session, progress=READING_SHARE)  # A cancelled pull stores nothing.
            dataset.pull = source.model_dump(mode="json")
    return dataset


def _from_crm(runtime: Runtime, source: PullSource, meter: Meter) -> Table:
    request = source.request
    with connect(
        runtime, source.connection_id, object=request.object, heartbeat=meter.beat
    ) as connector:
        pull = CrmPull(connector, request, meter)
        subject = f"{request.part} of {request.object}" if request.part else request.object
        table = table_of(runtime, pull.rows(), f"{connector.title} has no {subject}")
    table.notes += pull.notes
    return table
