"""Combining data sets as a job, and what a combined set and its sources know of each other."""

from pathlib import PurePath
from typing import Any

import sqlalchemy as sa

from app.api.datasets import service
from app.api.datasets.lineage import read_lineage, remembered
from app.api.datasets.schemas import CombineRequest, DatasetAnswer
from app.api.datasets.tables import LONGEST_NAME, Dataset, PendingCombination
from app.engine.features.combining.combining import check_columns, combine
from app.engine.features.combining.recipe import CombinationRecipe, recipe_for
from app.engine.tables.table import Table
from app.errors import Note, Problem, note
from app.platform.db import new_id
from app.platform.jobs.handlers import job_handler
from app.platform.jobs.progress import JobStopped, Progress
from app.platform.jobs.queue import cancel_job, delete_job, enqueue_job
from app.platform.jobs.schemas import job_state
from app.platform.runtime import Runtime

# Of a data set's name, when it stands in those of columns.
_LONGEST_LOG_NAME = 40


def start(runtime: Runtime, *, request: CombineRequest) -> PendingCombination:
    recipe = _recipe(runtime, request)
    name = request.name or f"{service.get_dataset(runtime, recipe.source_ids[0]).name}, combined"
    pending = PendingCombination(
        id=new_id("ds"), name=name[:LONGEST_NAME], recipe=recipe.model_dump(mode="json")
    )
    with runtime.database.write() as session:
        pending.job = enqueue_job(runtime, session, kind="combine", resource_id=pending.id)
        session.add(pending)
    return pending


@job_handler("combine")
def _run(runtime: Runtime, dataset_id: str, progress: Progress) -> None:
    with runtime.database.read() as session:
        pending = session.get(PendingCombination, dataset_id)
    if pending is None:
        raise JobStopped
    recipe = CombinationRecipe.model_validate(pending.recipe)
    with runtime.database.read() as session:
        sources = {i: read_lineage(session, i).model_dump(mode="json") for i in recipe.source_ids}
    table, recipe = combine(
        recipe,
        _open_sources(runtime, recipe),
        dataset_id=dataset_id,
        limits=service.read_limits(runtime.settings),
        memory=runtime.settings.max_combining_memory,
        progress=progress,
    )
    storing = service.storing_table(
        runtime, table=table, name=pending.name, dataset_id=dataset_id, made_from=recipe.source_ids
    )
    with storing as (session, dataset):
        progress.finish(session)
        dataset.recipe, dataset.sources = recipe.model_dump(mode="json"), sources
        session.execute(sa.delete(PendingCombination).filter_by(id=dataset_id))


def describe(runtime: Runtime, dataset_id: str) -> DatasetAnswer:
    with runtime.database.read() as session:
        pending = session.get(PendingCombination, dataset_id)
    if pending is None:
        return as_answer(runtime, service.get_dataset(runtime, dataset_id))
    own = {name: getattr(pending, name) for name in ("id", "name", "created_at", "recipe")}
    return DatasetAnswer.model_validate(own | job_state(pending.job))


def as_answer(runtime: Runtime, dataset: Dataset) -> DatasetAnswer:
    own = ("id", "name", "rows", "columns", "read_as", "notes", "created_at", "recipe", "pull")
    answer = DatasetAnswer.model_validate({n: getattr(dataset, n) for n in own} | job_state(None))
    answer.results_of = dataset.results_of
    if (recipe := answer.recipe) and dataset.origin:
        answer.id_column, answer.roles = dataset.origin["id_column"], recipe.roles
        answer.as_of = recipe.cut_offs[0] if len(recipe.cut_offs) == 1 else recipe.cut_offs or None
        answer.notes.append(_note_on_sources(runtime, recipe, dataset.sources or {}))
    return answer


def discard_pending(runtime: Runtime, dataset_id: str) -> bool:
    """Whether there was one. Its job is stopped."""
    with runtime.database.write() as session:
        job_id = session.scalar(sa.select(PendingCombination.job_id).filter_by(id=dataset_id))
        if job_id is None:
            return False
        # The job first, as its handler does: the other order could deadlock on Postgres.
        cancel_job(session, job_id)
        deletion = sa.delete(PendingCombination).filter_by(id=dataset_id)
        found = session.scalar(deletion.returning(PendingCombination.id)) is not None
        delete_job(session, job_id)
    return found


def _recipe(runtime: Runtime, request: CombineRequest) -> CombinationRecipe:
    earlier = None
    if request.like:
        with runtime.database.read() as session:
            lineage = remembered(session, request.like)
        if (earlier := lineage.recipe) is None:
            service.get_dataset(runtime, request.like)
            finding = f"'{lineage.name}' was uploaded, and not combined."
            raise Problem("not_combined", finding, remedy="`like` needs a combined data set.")
    recipe = recipe_for(request, earlier)
    if request.outcome:
        service.get_dataset(runtime, request.outcome.dataset_id)
    for gone in _deleted(runtime, [i for i in recipe.source_ids if i not in request.source_ids]):
        source = lineage.sources[gone].name if gone in lineage.sources else None
        raise Problem(
            "source_deleted",
            f"'{lineage.name}' was made from {_in_words(source)}, since deleted.",
            remedy=f"In place of '{gone}', give a newer export as `dataset_id`, or in `joins`, "
            "`events` or `history`.",
            fields=["dataset_id"],
        )
    check_columns(recipe, _open_sources(runtime, recipe))
    if earlier is None and len(recipe.events) > 1:
        _name_logs(runtime, recipe)
    return recipe


def _name_logs(runtime: Runtime, recipe: CombinationRecipe) -> None:
    """After their files, so that the columns of one are told from those of another."""
    for place, log in enumerate(recipe.events, 1):
        stem = PurePath(service.get_dataset(runtime, log.dataset_id).name).name.partition(".")[0]
        name = stem[:_LONGEST_LOG_NAME].strip().lower()
        taken = [each.name for each in recipe.events]
        log.name = log.name or (name if name and name not in taken else f"log {place} events")


def _open_sources(runtime: Runtime, recipe: CombinationRecipe) -> dict[str, Table]:
    """An earlier recipe's file of conversions is used only if it is still there."""
    wanted = [each.dataset_id for each in recipe.converted_in]
    ids = {*recipe.source_ids, *set(wanted).difference(_deleted(runtime, wanted))}
    return {each: service.open_table(runtime, each) for each in sorted(ids)}


def _deleted(runtime: Runtime, dataset_ids: list[str]) -> list[str]:
    present = service.names_of(runtime, dataset_ids)
    return [each for each in dataset_ids if each not in present]


def _in_words(name: str | None) -> str:
    return f"'{name}'" if name else "a data set"


def _note_on_sources(runtime: Runtime, recipe: CombinationRecipe, sources: dict[str, Any]) -> Note:
    if gone := _deleted(runtime, recipe.source_ids):
        names = ", ".join(_in_words(sources.get(each, {}).get("name")) for each in gone)
        finding = (
            f"It was made from {names}, since deleted. What it took from there stays until you "
            "delete this data set too."
        )
        return note("source_deleted", finding, remedy=f"Deleted: {', '.join(gone)}.")
    message = "It holds its own copy of the rows. Deleting a source leaves this data set as it is."
    return Note(code="own_copy", message=message)
