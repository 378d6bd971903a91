"""A version judged on other leads, by the worker, and the record of such evaluations."""

import math
from functools import partial

import sqlalchemy as sa
from anyio import from_thread
from fastapi.concurrency import run_in_threadpool

from app.api.datasets.service import open_table
from app.api.models.checking import checks
from app.api.models.checking.schemas import (
    EvaluateRequest,
    EvaluationAnswer,
    JudgingRequest,
    PastEvaluation,
)
from app.api.models.checking.tables import Check
from app.api.models.checking.traces import with_its_trace
from app.api.models.exporting.importing import validate_on
from app.api.models.references import find_version, not_found
from app.api.models.registry import load_version
from app.api.models.schemas import TrainRequest
from app.api.models.stored import LoadedVersion
from app.api.models.tables import EvaluationRow, Version
from app.api.models.versions import lock_model
from app.engine.decisions.evaluation import evaluate
from app.engine.families.family import PRICES_A_CONTACT
from app.engine.tables.table import Table
from app.errors import Problem
from app.platform.db import new_id
from app.platform.jobs.handlers import job_handler
from app.platform.jobs.progress import Progress
from app.platform.paging import Paging, read_page
from app.platform.runtime import Runtime
from app.platform.web.waiting import job_when_done


async def evaluation_when_done(
    runtime: Runtime, *, reference: str, request: EvaluateRequest
) -> EvaluationAnswer:
    """However long the worker takes. Holds no thread."""
    check = await run_in_threadpool(_start_evaluation, runtime, reference, request)
    job = await job_when_done(runtime, check.job.id, wait=math.inf)
    if job.error:
        raise Problem.from_data(job.error)
    if job.status == "cancelled":
        raise Problem("job_cancelled", "The evaluation was cancelled.", status=409)
    if job.status != "ready":
        finding = "The service is stopping. The evaluation will be listed once it is done."
        raise Problem("shutting_down", finding, status=503)
    check = await run_in_threadpool(checks.get_check, runtime, check.id)
    await run_in_threadpool(runtime.refresh_caches)  # The worker may have revised the version.
    return EvaluationAnswer.model_validate(check.answer)


def evaluate_version(
    runtime: Runtime, *, reference: str, request: EvaluateRequest
) -> EvaluationAnswer:
    """For a request that is being answered on a thread."""
    evaluation = partial(evaluation_when_done, runtime, reference=reference, request=request)
    return from_thread.run(evaluation)


def _start_evaluation(runtime: Runtime, reference: str, request: EvaluateRequest) -> Check:
    version = load_version(runtime, reference)
    rules_of(version, open_table(runtime, request.dataset_id), request)  # It may refuse.
    return checks.start_check(
        runtime,
        kind=checks.EVALUATE,
        check_id=new_id("ev"),
        name=version.reference,
        request=request,
    )


@job_handler(checks.EVALUATE)
def _evaluate(runtime: Runtime, check_id: str, progress: Progress) -> None:
    check = checks.get_check(runtime, check_id)
    request = EvaluateRequest.model_validate(check.request)
    version, table = load_version(runtime, check.name), open_table(runtime, request.dataset_id)
    if version.is_unvalidated:
        stated = request.model_dump(include={"target", "positive", "meaning"}, exclude_none=True)
        rules = rules_of(version, table, request).model_copy(update=stated)
        version = validate_on(runtime, version, table, rules)
    rules = rules_of(version, table, request)
    found = evaluate(with_its_trace(runtime, version), table, rules, request.stated_economics())
    # Notes and reasons may quote cells, which must not outlive their data set.
    figures = found.model_dump(mode="json", include={"validation", "drift"})
    row = EvaluationRow(id=check_id, dataset_id=request.dataset_id, figures=figures)
    with runtime.database.write() as session:
        lock_model(runtime, session, version.name)
        progress.finish(session)
        if (stored := session.get(Version, version.id)) is None:
            raise not_found(check.name)
        row.version = stored
        session.add(row)
        session.flush()
        answer = EvaluationAnswer.model_validate(_fields(row) | dict(found))
        checks.store_answer(session, check_id, answer)


def list_evaluations(
    runtime: Runtime, *, reference: str, paging: Paging
) -> tuple[list[PastEvaluation], str | None]:
    """A bare name covers every version."""
    with runtime.database.read() as session:
        version = find_version(session, reference)
        which = Version.name == reference if reference == version.name else Version.id == version.id
        query = sa.select(EvaluationRow).join(Version).where(which)
        order = (EvaluationRow.created_at, EvaluationRow.id)
        rows, cursor = read_page(session, query, paging, order=order)
    return [PastEvaluation.model_validate(_fields(row) | row.figures) for row in rows], cursor


def rules_of(version: LoadedVersion, table: Table, request: JudgingRequest) -> TrainRequest:
    """The rows are chosen as in training, as far as this data set has the columns for it."""
    spec = version.request
    if request.economics and not version.model.outputs & PRICES_A_CONTACT:
        detail = f"`economics` need the chance of a win, not {version.model.predicts}."
        raise Problem("invalid_request", detail)
    own = [condition for condition in spec.where if table.find(condition.column)]
    rules = {
        "where": [*own, *request.where],
        "weight_column": spec.weight_column if table.find(spec.weight_column or "") else None,
        "as_of": None,
        "population_rate": request.population_rate,
    }
    return spec.model_copy(update=rules)


def _fields(row: EvaluationRow) -> dict[str, object]:
    own = {name: getattr(row, name) for name in ("id", "dataset_id", "created_at")}
    return own | {"model": row.version.name, "version": row.version.version}
