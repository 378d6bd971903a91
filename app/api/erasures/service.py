"""Reading what an erasure did, and letting the person in again."""

import sqlalchemy as sa

from app.api.datasets.erased import ErasedDigest
from app.api.erasures.schemas import ErasureAnswer
from app.api.erasures.tables import Erasure
from app.errors import Problem
from app.platform.jobs.queue import cancel_job, delete_job
from app.platform.jobs.schemas import job_state
from app.platform.paging import Paging, read_page
from app.platform.runtime import Runtime


def describe(runtime: Runtime, erasure_id: str) -> ErasureAnswer:
    with runtime.database.read() as session:
        if erasure := session.get(Erasure, erasure_id):
            return _as_answer(erasure)
    raise _not_found(erasure_id)


def list_erasures(runtime: Runtime, *, paging: Paging) -> tuple[list[ErasureAnswer], str | None]:
    with runtime.database.read() as session:
        order = (Erasure.created_at, Erasure.id)
        rows, cursor = read_page(session, sa.select(Erasure), paging, order=order)
    return list(map(_as_answer, rows)), cursor


def delete(runtime: Runtime, erasure_id: str) -> None:
    with runtime.database.write() as session:
        if (job_id := session.scalar(sa.select(Erasure.job_id).filter_by(id=erasure_id))) is None:
            raise _not_found(erasure_id)
        # The job first, as its handler does: the other order could deadlock on Postgres.
        cancel_job(session, job_id)
        session.execute(sa.delete(ErasedDigest).filter_by(erasure_id=erasure_id))
        session.execute(sa.delete(Erasure).filter_by(id=erasure_id))
        delete_job(session, job_id)


def discard_if_it_only_asked(runtime: Runtime, erasure_id: str) -> None:
    """One that stopped later has erased something, and its digests must stay."""
    if (error := describe(runtime, erasure_id).error) and error.code == "same_person_unknown":
        with runtime.database.read() as session:
            began = session.scalar(sa.select(Erasure.result).filter_by(id=erasure_id))
        if not began:
            delete(runtime, erasure_id)


def _as_answer(erasure: Erasure) -> ErasureAnswer:
    own = {name: getattr(erasure, name) for name in ("id", "created_by", "created_at")}
    rows = sum(each["rows"] for each in erasure.result.get("erased", ()))
    return ErasureAnswer(**job_state(erasure.job), **erasure.result, **own, rows=rows)


def _not_found(erasure_id: str) -> Problem:
    finding, remedy = f"There is no erasure {erasure_id!r}.", "GET /v1/erasures lists them."
    return Problem("erasure_not_found", finding, remedy=remedy, status=404)
