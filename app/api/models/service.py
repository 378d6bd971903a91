"""Training and describing versions."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from app.api.datasets.service import get_dataset, open_table
from app.api.datasets.tables import Dataset
from app.api.models.references import find_version, not_found
from app.api.models.registry import load_version
from app.api.models.schemas import TrainBody, TrainRequest, VersionAnswer, VersionSummary
from app.api.models.stored import LoadedVersion, read_held_out
from app.api.models.succession import complete_request
from app.api.models.tables import NamedModel, Version
from app.api.models.versions import add_trained, add_version, complete, lock_model, standing_notes
from app.engine.decisions.version import TrainedVersion
from app.engine.families.family import Trained
from app.engine.families.registry import train
from app.engine.money.purchase_figures import Backtest
from app.engine.stats.held_out import HeldOut
from app.engine.tables.table import Table
from app.engine.training.effects import MarginalEffect
from app.engine.training.figures import Validation
from app.engine.training.history import History
from app.engine.training.training import TrainingContext
from app.errors import Problem
from app.platform.jobs.handlers import job_handler
from app.platform.jobs.progress import Progress
from app.platform.jobs.queue import enqueue_job
from app.platform.jobs.schemas import job_state
from app.platform.paging import Paging, read_page
from app.platform.runtime import Runtime
from app.platform.search import matching


def start_training(runtime: Runtime, *, body: TrainBody) -> Version:
    request = full_request(runtime, body)
    request.with_exact_names(open_table(runtime, request.dataset_id))
    if request.new_dataset_id:
        get_dataset(runtime, request.new_dataset_id)
    with runtime.database.write() as session:
        version = add_version(runtime, session, request)
        version.job_id = enqueue_job(runtime, session, kind="train", resource_id=version.id).id
    return version


def full_request(runtime: Runtime, body: TrainBody) -> TrainRequest:
    """With the settings of the version that `like` names."""
    with runtime.database.read() as session:
        earlier = find_version(session, body.like) if body.like else None
    return complete_request(body, earlier, lambda: open_table(runtime, body.dataset_id))


def is_taken(runtime: Runtime, name: str) -> bool:
    with runtime.database.read() as session:
        return session.get(NamedModel, name) is not None


def get_version(runtime: Runtime, version_id: str) -> Version | None:
    with runtime.database.read() as session:
        return session.get(Version, version_id)


@job_handler("train")
def _train_version(runtime: Runtime, version_id: str, progress: Progress) -> None:
    version = get_version(runtime, version_id)
    if version is None:
        return
    trained = fit(runtime, request=TrainRequest.model_validate(version.request), progress=progress)
    with runtime.database.write() as session:
        lock_model(runtime, session, version.name)
        progress.finish(session)
        complete(session, session.get_one(Version, version_id), trained)


def fit(
    runtime: Runtime, *, request: TrainRequest, progress: Callable[[float], None] = lambda _: None
) -> Trained[Any]:
    """Train in this thread, and store nothing."""
    return train_on(runtime, open_table(runtime, request.dataset_id), request, progress)


def train_on(
    runtime: Runtime, table: Table, request: TrainRequest, progress: Callable[[float], None]
) -> Trained[Any]:
    new_leads = open_table(runtime, request.new_dataset_id) if request.new_dataset_id else None
    work = TrainingContext(
        request.stated_economics(), runtime.settings.max_terms, progress, new_leads
    )
    return train(table, request, work)


def train_now(
    runtime: Runtime, *, request: TrainRequest, progress: Callable[[float], None] = lambda _: None
) -> LoadedVersion:
    trained = fit(runtime, request=request, progress=progress)
    with runtime.database.write() as session:
        number = add_trained(runtime, session, request=request, trained=trained)
    return load_version(runtime, f"{request.name}@{number}")


def describe(runtime: Runtime, reference: str) -> VersionAnswer:
    with runtime.database.read() as session:
        version = find_version(session, reference)
        lineage = session.scalar(sa.select(Version.lineage).filter_by(id=version.id))
        kept = session.scalar(sa.select(Dataset.id).filter_by(id=version.request["dataset_id"]))
    if lineage is None:
        raise not_found(reference)
    fields = {**dict(_summary(version)), **(version.figures or {}), "request": version.request}
    fields |= {"lineage": lineage, "dataset_deleted": kept is None}
    answer = VersionAnswer.model_validate(fields)
    answer.notes = standing_notes(version) + answer.notes
    return answer


def list_models(
    runtime: Runtime, *, paging: Paging, newest_first: bool = False, search: str = ""
) -> tuple[list[VersionSummary], str | None]:
    newest = sa.orm.aliased(Version)
    last = sa.select(sa.func.max(newest.version)).where(newest.name == Version.name)
    shown = sa.func.coalesce(NamedModel.live_version, last.scalar_subquery())
    query = sa.select(Version).join(NamedModel).where(Version.version == shown)
    query = query.where(matching(search, Version.name))
    order = (Version.created_at, Version.name) if newest_first else (Version.name,)
    with runtime.database.read() as session:
        rows, cursor = read_page(session, query, paging, order=order, descending=newest_first)
    return list(map(_summary, rows)), cursor


def list_versions(
    runtime: Runtime, *, name: str, paging: Paging
) -> tuple[list[VersionSummary], str | None]:
    with runtime.database.read() as session:
        query = sa.select(Version).filter_by(name=find_version(session, name).name)
        rows, cursor = read_page(session, query, paging, order=[Version.version])
    return list(map(_summary, rows)), cursor


def load_held_out(runtime: Runtime, version: LoadedVersion) -> HeldOut:
    version.require_validation()
    with runtime.database.read() as session:
        stored = session.scalar(sa.select(Version.held_out).filter_by(id=version.id))
    if stored is None:
        raise not_found(version.name)
    return read_held_out(stored)


def load_effects(runtime: Runtime, version: LoadedVersion) -> dict[str, list[MarginalEffect]]:
    """The marginal effects, by equation."""
    with runtime.database.read() as session:
        stored = session.scalar(sa.select(Version.effects).filter_by(id=version.id))
    if stored is None:
        raise not_found(version.name)
    return {name: list(map(MarginalEffect.model_validate, each)) for name, each in stored.items()}


def with_its_past(runtime: Runtime, version: LoadedVersion) -> TrainedVersion:
    model, request = version.scorecard, version.request

    def past() -> History | None:
        try:
            table = open_table(runtime, request.dataset_id)
        except Problem as problem:
            if problem.status != 404:
                raise
            return None  # A version outlives its data set.
        return model.read_history(table, model.as_studied(table, request.with_exact_names(table)))

    return TrainedVersion(model, version.figures, request, past)


class _Judged(BaseModel):
    """The few of a version's figures that a list needs."""

    validation: Validation | None = None
    backtest: Backtest | None = None


def _summary(version: Version) -> VersionSummary:
    request = TrainRequest.model_validate(version.request)
    judged = _Judged.model_validate(version.figures or {})
    validation, test = judged.validation, judged.validation or judged.backtest
    return VersionSummary(
        **job_state(version.job),
        verdict=test.verdict if test else None,
        id=version.id,
        name=version.name,
        version=version.version,
        live=version.model.live_version == version.version,
        kind=request.model_kind,
        target=request.target or None,
        dataset_id=request.dataset_id,
        created_at=version.created_at,
        created_by=version.created_by,
        auc=validation.auc if validation else None,
    )
