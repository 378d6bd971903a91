"""Storing, opening and deleting data sets."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import polars as pl
import sqlalchemy as sa
from sqlalchemy.orm import Session, defer

from app.api.datasets.tables import Dataset, DatasetSource, PendingCombination
from app.engine.tables.options import ReadAs
from app.engine.tables.origin import Origin
from app.engine.tables.reading import ReadLimits, ReadOptions, read_records
from app.engine.tables.table import Column, Table
from app.errors import Problem, no_such
from app.platform.db import new_id
from app.platform.jobs.inputs import forget_input, note_input
from app.platform.jobs.queue import delete_job
from app.platform.jobs.tables import Job
from app.platform.paging import Paging, read_page
from app.platform.runtime import Runtime
from app.platform.search import matching
from app.platform.settings import Settings

DeletionCheck = Callable[[Session, str], None]
_DELETION_CHECKS: list[DeletionCheck] = []


def folder_of(dataset_id: str) -> str:
    """Where in storage to keep every file with this data set's rows, to be deleted with it."""
    return f"datasets/{dataset_id}"


def read_limits(settings: Settings) -> ReadLimits:
    return ReadLimits(
        rows=settings.max_rows,
        columns=settings.max_columns,
        unpacked_bytes=settings.max_unpacked_bytes,
        unpacking_memory=settings.max_unpacking_memory,
    )


def store_records(
    runtime: Runtime, *, records: Iterable[object], name: str, options: ReadOptions
) -> Dataset:
    table = read_records(records, options=options, limits=read_limits(runtime.settings))
    return store_table(runtime, table=table, name=name)


def store_table(
    runtime: Runtime, *, table: Table, name: str, dataset_id: str | None = None
) -> Dataset:
    with storing_table(runtime, table=table, name=name, dataset_id=dataset_id) as (_, dataset):
        return dataset


@contextmanager
def storing_table(
    runtime: Runtime,
    *,
    table: Table,
    name: str,
    dataset_id: str | None = None,
    made_from: Sequence[str] = (),
) -> Iterator[tuple[Session, Dataset]]:
    """The transaction that adds it, for whatever has to commit with it.

    It holds rows of the data sets that it is `made_from`, so deleting one of those names it.
    """
    dataset = Dataset(
        id=dataset_id or new_id("ds"),
        name=name,
        **shape_of(table),
        read_as=table.read_as.model_dump(),
        notes=table.notes,
        origin=table.origin and table.origin.model_dump(),
    )
    with runtime.storage.workspace() as workspace:
        path = workspace / "cells.parquet"
        table.write_parquet(path)
        with runtime.storage.add(path, folder=folder_of(dataset.id)) as (session, key):
            dataset.file_key = key
            session.add(dataset)
            session.flush()
            session.add_all(DatasetSource(source_id=s, dataset_id=dataset.id) for s in made_from)
            yield session, dataset


def shape_of(table: Table) -> dict[str, object]:
    """The fields of a `Dataset` that change with its rows."""
    return {
        "rows": table.rows,
        "columns": [column.model_dump() for column in table.columns],
        "column_names": [column.name for column in table.columns],
        "empty_columns": [column.name for column in table.columns if column.missing == table.rows],
    }


def get_dataset(runtime: Runtime, dataset_id: str) -> Dataset:
    with runtime.database.read() as session:
        pending = session.get(PendingCombination, dataset_id)
        dataset = session.get(Dataset, dataset_id)
    if pending and dataset is None:
        raise Problem(
            "dataset_not_ready",
            f"'{pending.name}' has no rows, since its combining is {pending.job.status}.",
            remedy=f"GET /v1/datasets/{dataset_id} shows how far it is.",
            status=409,
        )
    if dataset is None:
        raise not_found(dataset_id)
    return dataset


def list_datasets(
    runtime: Runtime,
    *,
    paging: Paging,
    search: str = "",
    only: str | None = None,
    profiles: bool = True,
) -> tuple[list[Dataset], str | None]:
    """Without `profiles`, the bulky `columns`, `notes` and `sources` are left unread.

    With `only`, the list has at most the data set of that id.
    """
    query = sa.select(Dataset).where(matching(search, Dataset.name))
    if only:
        query = query.filter_by(id=only)
    if not profiles:
        bulky = (Dataset.columns, Dataset.notes, Dataset.sources)
        query = query.options(*(defer(each, raiseload=True) for each in bulky))
    with runtime.database.read() as session:
        return read_page(session, query, paging, order=(Dataset.created_at, Dataset.id))


def names_of(runtime: Runtime, dataset_ids: Iterable[str]) -> dict[str, str]:
    """By id. One that has been deleted is missing."""
    query = sa.select(Dataset.id, Dataset.name).where(Dataset.id.in_(set(dataset_ids)))
    with runtime.database.read() as session:
        return {each.id: each.name for each in session.execute(query)}


def sources_of(runtime: Runtime, dataset_ids: Iterable[str]) -> dict[str, dict[str, str]]:
    """For each data set that was made from others: their names by id, if they are still there."""
    query = (
        sa.select(DatasetSource.dataset_id, Dataset.id, Dataset.name)
        .join(Dataset, Dataset.id == DatasetSource.source_id)
        .where(DatasetSource.dataset_id.in_(set(dataset_ids)))
        .order_by(Dataset.created_at)
    )
    found: dict[str, dict[str, str]] = {}
    with runtime.database.read() as session:
        for made, source_id, name in session.execute(query):
            found.setdefault(made, {})[source_id] = name
    return found


def rename_dataset(runtime: Runtime, dataset_id: str, *, name: str) -> Dataset:
    with runtime.database.write() as session:
        session.execute(sa.update(Dataset).filter_by(id=dataset_id).values(name=name))
    return get_dataset(runtime, dataset_id)


def open_table(runtime: Runtime, dataset_id: str) -> Table:
    note_input(runtime.database, dataset_id)
    dataset = get_dataset(runtime, dataset_id)
    try:
        # Polars keeps its own handle on an open file, so work under way outlasts a deletion.
        with runtime.storage.local_path(dataset.file_key).open("rb") as file:
            cells = pl.scan_parquet(file)
    except FileNotFoundError:
        if get_dataset(runtime, dataset_id).file_key != dataset.file_key:
            return open_table(runtime, dataset_id)  # An erasure has just replaced the file.
        raise Problem(
            "dataset_file_missing",
            f"The rows of '{dataset.name}' are not in this server's storage. All servers "
            "and workers need the same LEADLIFT_STORAGE_URL; a restore needs the files too.",
            status=409,
        ) from None
    return Table(
        cells,
        rows=dataset.rows,
        columns=[Column.model_validate(column) for column in dataset.columns],
        read_as=ReadAs.model_validate(dataset.read_as),
        notes=dataset.notes,
        origin=Origin.model_validate(dataset.origin) if dataset.origin else None,
        name=dataset.name,
    )


def before_deletion(check: DeletionCheck) -> DeletionCheck:
    """Register `check(session, dataset_id)`, which raises a `Problem` to keep that data set."""
    _DELETION_CHECKS.append(check)
    return check


def delete_dataset(runtime: Runtime, *, dataset_id: str) -> None:
    with runtime.database.write() as session:
        for check in _DELETION_CHECKS:
            check(session, dataset_id)
        if not erase(runtime, session, dataset_id):
            raise not_found(dataset_id)


def erase(runtime: Runtime, session: Session, dataset_id: str) -> bool:
    """Delete it in the caller's transaction, with any job that made it. Whether there was one."""
    forget_input(runtime.database, session, dataset_id)
    deletion = sa.delete(Dataset).where(Dataset.id == dataset_id).returning(Dataset.id)
    if session.scalar(deletion) is None:
        return False
    making = sa.select(Job.id).filter_by(kind="combine", resource_id=dataset_id)
    for job_id in session.scalars(making).all():
        delete_job(session, job_id)
    runtime.storage.remove(session, folder_of(dataset_id))
    return True


def copies_of(runtime: Runtime, dataset_id: str) -> list[str]:
    """The data sets that hold some of this one's rows, newest first."""
    made = sa.select(Dataset.id).join(DatasetSource).where(DatasetSource.source_id == dataset_id)
    with runtime.database.read() as session:
        return list(session.scalars(made.order_by(Dataset.created_at.desc())))


def not_found(dataset_id: str) -> Problem:
    return no_such("data set", dataset_id, code="dataset_not_found", listed_at="/v1/datasets")
