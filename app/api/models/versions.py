"""Numbering, promoting and deleting versions."""

from collections.abc import Callable, Collection
from typing import Any
from urllib.parse import quote

import sqlalchemy as sa
from sqlalchemy.orm import Session

from app.api.alerts.service import close_alerts, note_promotion
from app.api.datasets.lineage import Lineage, keeps_lineages, read_lineage
from app.api.models.references import find_ready_version, find_version, not_found
from app.api.models.registry import Registry
from app.api.models.schemas import TrainRequest
from app.api.models.scoring.log_rows import forget_scores
from app.api.models.stored import read_version, write_results
from app.api.models.succession import change_of_meaning, taken_back
from app.api.models.tables import DeletedModel, NamedModel, Version
from app.engine.families.family import Trained
from app.errors import Note, Problem, note, question
from app.platform.db import new_id
from app.platform.jobs.queue import delete_job
from app.platform.runtime import Runtime

OTHER_MEANING = "other_meaning"

DeletionCheck = Callable[[Session, Collection[str]], None]
_DELETION_CHECKS: list[DeletionCheck] = []


def before_deletion(check: DeletionCheck) -> DeletionCheck:
    """Register `check(session, version_ids)`, which raises a `Problem` to keep those versions."""
    _DELETION_CHECKS.append(check)
    return check


def add_trained(
    runtime: Runtime,
    session: Session,
    *,
    request: TrainRequest,
    trained: Trained[Any],
    lineage: Lineage | None = None,
) -> int:
    """Store a result of `fit` as the next version, in the caller's transaction.

    `lineage` is for a table that was never stored as a data set.
    """
    version = add_version(runtime, session, request, lineage)
    complete(session, version, trained)
    return version.version


def discard_failed(runtime: Runtime, *, failed: Version) -> None:
    """Leave no trace of a version whose caller has been told why it failed."""
    with runtime.database.write() as session:
        model = lock_model(runtime, session, failed.name)
        _delete(session, Version.id == failed.id)
        if model and model.last_version == failed.version:
            model.last_version -= 1
        if model and not session.scalar(sa.select(sa.exists().where(Version.name == model.name))):
            _retire(session, model)


def promote(runtime: Runtime, *, name: str, version: int, change_meaning: bool = False) -> None:
    with runtime.database.write() as session:
        model = lock_model(runtime, session, name)
        if model is None:
            raise not_found(name)
        successor = find_ready_version(session, f"{name}@{version}")
        if not change_meaning:
            _require_the_same_meaning(session, successor)
        make_live(runtime, session, model, successor.version)
    runtime.cache(Registry).refresh()


def make_live(
    runtime: Runtime, session: Session, model: NamedModel, version: int, why: str = ""
) -> None:
    earlier, model.live_version = model.live_version, version
    if earlier != version:
        message = f"Version {version} of '{model.name}' went live, in place of version {earlier}."
        note_promotion(runtime, session, model=model.name, message=f"{message} {why}".strip())


def _require_the_same_meaning(session: Session, successor: Version) -> None:
    live = read_version(session, find_version(session, successor.name))
    if change := change_of_meaning(live, read_version(session, successor)):
        raise question(
            OTHER_MEANING,
            f"{change} They may fail, or take the one for the other. Is it to go live?",
            field="change_meaning",
            choices=[True],
            remedy="If so, send `change_meaning: true`. If not, give it a name of its own.",
        )


def delete(runtime: Runtime, *, reference: str) -> None:
    """A bare name deletes every version."""
    with runtime.database.write() as session:
        model = lock_model(runtime, session, reference.partition("@")[0])
        version = find_version(session, reference)
        assert model is not None
        alone = not session.scalar(
            sa.select(sa.exists().where(Version.name == model.name, Version.id != version.id))
        )
        whole = reference == model.name or alone
        if not whole and version.version == model.live_version:
            detail = f"'{reference}' is live. Promote another version first, or delete the model."
            raise Problem("version_is_live", detail, status=409)
        which = Version.name == model.name if whole else Version.id == version.id
        for check in _DELETION_CHECKS:
            check(session, session.scalars(sa.select(Version.id).where(which)).all())
        _delete(session, which)
        if whole:
            close_alerts(runtime, session, model=model.name)
            _retire(session, model)
    runtime.cache(Registry).refresh()
    if whole:
        forget_scores(runtime, model.name)


def lock_model(runtime: Runtime, session: Session, name: str) -> NamedModel | None:
    runtime.database.lock(session, f"model {name}")
    return session.get(NamedModel, name)


def add_version(
    runtime: Runtime, session: Session, request: TrainRequest, lineage: Lineage | None = None
) -> Version:
    lineage = lineage or read_lineage(session, request.dataset_id)
    model = lock_model(runtime, session, request.name) or _new_model(session, request.name)
    model.last_version += 1
    version = Version(
        id=new_id("mv"),
        name=model.name,
        model=model,
        version=model.last_version,
        # With its defaults, so that changing one does not change what was asked for.
        request=request.model_dump(mode="json"),
        lineage=lineage.model_dump(mode="json"),
    )
    session.add(version)
    return version


@keeps_lineages
def _lineage_in_a_version(session: Session, dataset_id: str) -> Lineage | None:
    learnt_from_it = Version.request["dataset_id"].as_string() == dataset_id
    stored = session.scalar(sa.select(Version.lineage).where(learnt_from_it).limit(1))
    return Lineage.model_validate(stored) if stored else None


def complete(session: Session, version: Version, trained: Trained[Any]) -> None:
    if (number := version.model.live_version) is None:
        version.model.live_version = version.version
        write_results(session, version, trained)
        return
    live, figures = find_version(session, f"{version.name}@{number}"), trained.figures
    figures.notes += taken_back(live, figures.features)
    write_results(session, version, trained)
    if change := change_of_meaning(read_version(session, live), read_version(session, version)):
        figures.notes.insert(0, note(OTHER_MEANING, f"{change} It may need a name of its own."))
        version.figures = figures.model_dump()


def standing_notes(version: Version) -> list[Note]:
    """What is true of a version only for now, and so is not stored with it."""
    live = version.model.live_version
    if version.trained_at is None or live is None or version.version <= live:
        return []
    finding = f"This version is not live: '{version.name}' still scores with version {live}."
    return [note("not_live", finding, remedy=how_to_promote(version.name, version.version))]


def how_to_promote(name: str, version: int) -> str:
    return f'To promote it, send {{"version": {version}}} to PUT /v1/models/{quote(name)}/live.'


def _new_model(session: Session, name: str) -> NamedModel:
    namesake = sa.select(DeletedModel.last_version).filter_by(name=name)
    return NamedModel(name=name, last_version=session.scalar(namesake) or 0)


def _retire(session: Session, model: NamedModel) -> None:
    if model.last_version:
        session.merge(DeletedModel(name=model.name, last_version=model.last_version))
    session.delete(model)


def _delete(session: Session, which: sa.ColumnElement[bool]) -> None:
    for job_id in session.scalars(sa.delete(Version).where(which).returning(Version.job_id)).all():
        if job_id:
            delete_job(session, job_id)
