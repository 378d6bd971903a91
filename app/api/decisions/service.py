"""Starting, storing, reading and deleting a decision of any kind."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import polars as pl
import sqlalchemy as sa
from sqlalchemy.orm import Session

from app.api.datasets import service as datasets
from app.api.datasets.tables import LONGEST_NAME, Dataset
from app.api.decisions.schemas import DecisionRequest
from app.api.decisions.tables import Decision
from app.api.models.stored import LoadedVersion
from app.engine.decisions.result import OnProgress, Result
from app.engine.roles.ids import require_not_an_id
from app.engine.tables.table import Table
from app.engine.tables.writing import write_csv
from app.errors import Problem, no_such
from app.platform.db import new_id
from app.platform.jobs.progress import Progress
from app.platform.jobs.queue import cancel_job, delete_job, enqueue_job
from app.platform.jobs.schemas import job_state
from app.platform.paging import Paging, read_page
from app.platform.runtime import Runtime
from app.platform.search import matching
from app.platform.web.downloads import without_extension

D = TypeVar("D", bound=Decision)

_DOWNLOAD_ROWS = 65_536
_LONGEST_DEFAULT_NAME = LONGEST_NAME - len(" (1000000)")
_FIELDS_OF_AMOUNTS = ("amount_column", "contribution_column", "value_column", "cost_column")


def draft(
    kind: type[D],
    *,
    request: DecisionRequest,
    title: str,
    version: LoadedVersion,
    table: Table,
    columns: Mapping[str, Iterable[str | None]],
) -> D:
    """Checks each field's `columns`, and pins the version against a promotion meanwhile.

    Unless the request has a name, it is called by `title` and the data set's name.
    """
    filtered = [condition.column for condition in request.where or ()]
    for field, names in {**columns, "where": filtered}.items():
        for name in names:
            if name is not None:
                table.column(name, f"`{field}`")
                if field in _FIELDS_OF_AMOUNTS:
                    require_not_an_id(table, name, field)
    version.require_validation()
    version.require_columns(table)
    return kind(
        id=new_id(kind.kind),
        title=(request.name or "").strip()
        or f"{title} {without_extension(table.name)}"[:_LONGEST_DEFAULT_NAME],
        model=version.name,
        version=version.version,
        dataset_id=request.dataset_id,
        request=request.model_dump(mode="json"),
        figures={},
    )


def enqueue(runtime: Runtime, *, decision: D) -> D:
    with runtime.database.write() as session:
        _hold_dataset(session, decision)
        if not decision.request["name"]:
            decision.title = _numbered(session, decision)
        job = enqueue_job(runtime, session, kind=decision.kind, resource_id=decision.id)
        decision.job_id = job.id
        session.add(decision)
    return decision


def complete(runtime: Runtime, *, decision: Decision, result: Result, progress: Progress) -> None:
    with _storing(runtime, decision, result, progress) as session:
        progress.finish(session)
        session.add(decision)


def add_finished(runtime: Runtime, *, decision: Decision, result: Result) -> None:
    """Store a draft whose result was worked out without a job."""
    with _storing(runtime, decision, result, lambda _: None) as session:
        session.add(decision)


def replace_figure(session: Session, decision: Decision, name: str, value: object) -> Any:
    """Gives the one that was stored, as it stands once any other writer has finished."""
    kind = type(decision)
    figures = session.scalar(sa.select(kind.figures).filter_by(id=decision.id).with_for_update())
    if figures is None:
        raise _not_found(kind, decision.id)
    session.execute(
        sa.update(kind).filter_by(id=decision.id).values(figures=figures | {name: value})
    )
    return figures.get(name)


def get(runtime: Runtime, kind: type[D], decision_id: str) -> D:
    with runtime.database.read() as session:
        decision = session.get(kind, decision_id)
    if decision is None:
        raise _not_found(kind, decision_id)
    return decision


def answer_fields(decision: Decision) -> dict[str, Any]:
    own = ("id", "title", "model", "version", "dataset_id", "dataset_name", "created_at", "request")
    return {
        **job_state(decision.job),
        **decision.figures,
        **{name: getattr(decision, name) for name in own},
        "name": decision.request["name"],
        "created_by": decision.created_by,
    }


def rename(runtime: Runtime, kind: type[D], decision_id: str, *, name: str) -> D:
    with runtime.database.write() as session:
        row = sa.select(kind.request).filter_by(id=decision_id).with_for_update()
        if request := session.scalar(row):
            named = {"title": name, "request": request | {"name": name}}
            session.execute(sa.update(kind).filter_by(id=decision_id).values(named))
    return get(runtime, kind, decision_id)


def list_page(
    runtime: Runtime,
    kind: type[D],
    *,
    paging: Paging,
    model: str | None = None,
    search: str = "",
    history: bool = False,
) -> tuple[list[D], str | None]:
    """Newest first. A history has only the finished ones, oldest first."""
    query = sa.select(kind).where(matching(search, kind.title, kind.model, kind.dataset_name))
    if model is not None:
        query = query.where(kind.model == model)
    if history:
        query = query.where(kind.rows_key.is_not(None))
    with runtime.database.read() as session:
        order = (kind.created_at, kind.id)
        return read_page(session, query, paging, order=order, descending=not history)


def delete(runtime: Runtime, kind: type[Decision], *, decision_id: str) -> None:
    with runtime.database.write() as session:
        # The job first, as its handler does: the other order could deadlock on Postgres.
        if job_id := session.scalar(sa.select(kind.job_id).filter_by(id=decision_id)):
            cancel_job(session, job_id)
        deletion = sa.delete(kind).filter_by(id=decision_id).returning(kind.rows_key)
        deleted = session.execute(deletion).first()
        if deleted is None:
            raise _not_found(kind, decision_id)
        if job_id:
            delete_job(session, job_id)
        if deleted.rows_key:
            runtime.storage.remove(session, deleted.rows_key)


def rows_as_csv(
    runtime: Runtime,
    decision: Decision,
    choose: Callable[[pl.DataFrame], pl.DataFrame] = lambda rows: rows,
) -> Iterator[bytes]:
    """In the separator and decimal mark of the upload. Any refusal comes before the first byte."""
    rows, table = stored_rows(runtime, decision)
    starts = range(0, max(rows.select(pl.len()).collect().item(), 1), _DOWNLOAD_ROWS)
    frames = (choose(rows.slice(start, _DOWNLOAD_ROWS).collect()) for start in starts)
    return write_csv(frames, separator=table.separator, decimal=table.decimal)


def stored_rows(runtime: Runtime, decision: Decision) -> tuple[pl.LazyFrame, Table]:
    """With the data set that they came from."""
    if decision.rows_key is None:
        detail = f"The {decision.kind} is {job_state(decision.job)['status']}, so it has no rows."
        raise Problem(f"{decision.kind}_not_ready", detail, status=409)
    gone = Problem("rows_deleted", "The rows were deleted with their data set.", status=404)
    if decision.dataset_id is None:
        raise gone
    table = datasets.open_table(runtime, decision.dataset_id)
    try:
        with runtime.storage.local_path(decision.rows_key).open("rb") as file:
            return pl.scan_parquet(file), table
    except FileNotFoundError:
        if (now := get(runtime, type(decision), decision.id)).rows_key == decision.rows_key:
            raise gone from None
        return stored_rows(runtime, now)  # An erasure has just replaced the file.


@contextmanager
def _storing(
    runtime: Runtime, decision: Decision, result: Result, progress: OnProgress
) -> Iterator[Session]:
    with runtime.storage.workspace() as workspace:
        parts = []
        for number, frame in enumerate(result.rows):
            parts.append(workspace / f"part-{number}")
            frame.write_parquet(parts[-1], compression="lz4")
            progress(0.8)
        rows = pl.scan_parquet(parts, glob=False)
        if result.sort_by:
            rows = rows.sort(result.sort_by, nulls_last=True, maintain_order=True)
        path = workspace / "rows.parquet"
        rows.sink_parquet(path, compression="lz4", row_group_size=_DOWNLOAD_ROWS)
        folder = datasets.folder_of(decision.request["dataset_id"])
        with runtime.storage.add(path, folder=folder) as (session, key):
            _hold_dataset(session, decision)
            decision.figures = {**decision.figures, **result.figures.model_dump(mode="json")}
            decision.rows_key = key
            yield session


def _numbered(session: Session, decision: Decision) -> str:
    """Its title, with the next number if others of its kind have the same."""
    kind, name = type(decision), decision.title
    alike = session.scalars(
        sa.select(kind.title).where(kind.title.startswith(name, autoescape=True))
    )
    numbered = re.compile(rf"{re.escape(name)}(?: \(([0-9]{{1,6}})\))?")
    taken = [int(found[1] or 1) for each in alike if (found := numbered.fullmatch(each))]
    return f"{name} ({max(taken) + 1})" if taken else name


def _hold_dataset(session: Session, decision: Decision) -> None:
    """Make a deletion of the data set wait for this transaction, so that it misses no file."""
    dataset_id = decision.request["dataset_id"]
    query = sa.select(Dataset.id).filter_by(id=dataset_id).with_for_update(read=True)
    if session.scalar(query) is None:
        raise datasets.not_found(dataset_id)


def _not_found(kind: type[Decision], decision_id: str) -> Problem:
    return no_such(kind.kind, decision_id, listed_at=f"/v1/{kind.__tablename__}")
