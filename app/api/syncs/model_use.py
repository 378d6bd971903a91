"""What a sync cannot do without is not deleted: its version, and a file that it joins."""

from collections.abc import Collection
from contextlib import suppress

import sqlalchemy as sa
from sqlalchemy.orm import Session

from app.api.datasets import service as datasets
from app.api.models.references import find_ready_version, find_version
from app.api.models.stored import read_version
from app.api.models.versions import before_deletion
from app.api.syncs.schemas import SyncSettings
from app.api.syncs.sources import joined_files, replays
from app.api.syncs.tables import Sync
from app.errors import Problem


@before_deletion
def _refuse_if_a_sync_uses(session: Session, version_ids: Collection[str]) -> None:
    users = []
    for sync in session.scalars(sa.select(Sync).order_by(Sync.created_at)).all():
        with suppress(Problem):  # A sync whose model is already gone uses none.
            if find_version(session, sync.settings["model"]).id in version_ids:
                users.append(sync.id)
    if users:
        finding = "A sync scores with this model. Give that sync another, or delete it first."
        raise Problem(
            "model_in_use", finding, remedy=f"It is {users[0]}.", status=409, sync_ids=users
        )


@datasets.before_deletion
def _refuse_if_a_sync_joins(session: Session, dataset_id: str) -> None:
    for sync in session.scalars(sa.select(Sync).order_by(Sync.created_at)).all():
        settings = SyncSettings.model_validate(sync.settings)
        try:
            version = read_version(session, find_ready_version(session, settings.model))
        except Problem:
            continue
        if part := replays(version, settings) and joined_files(version, settings).get(dataset_id):
            raise Problem(
                "dataset_in_use",
                f"A sync of '{settings.model}' joins this file on every run, and can read it "
                "nowhere else.",
                remedy=f"Give the sync {sync.id} a `sources.{part}` to pull, or delete it first.",
                status=409,
                sync_ids=[sync.id],
            )
