"""Ready versions held in memory, so that a score touches no database."""

import threading
from collections import OrderedDict

import sqlalchemy as sa
from sqlalchemy.orm import Session
from sqlalchemy.orm.exc import ObjectDeletedError

from app.api.models.references import find_ready_version, not_found
from app.api.models.stored import LoadedVersion, read_version
from app.api.models.tables import NamedModel, Version
from app.platform.runtime import Cache, Runtime

_MOST_LOADED = 200  # Past this, the one that has gone unused for longest is dropped.


class Registry(Cache):
    """Only what each reference points to is read again, and a version that has been revised."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._ids: dict[str, str] = {}
        self._loaded: OrderedDict[str, LoadedVersion] = OrderedDict()
        self._loading = threading.Lock()

    def reload(self) -> None:
        query = sa.select(
            Version.id, Version.name, Version.version, NamedModel.live_version, Version.revised_at
        )
        with self.runtime.database.read() as session:
            rows = session.execute(query.join(NamedModel).where(Version.trained_at.is_not(None)))
            ids = {}
            for version_id, name, number, live, revised_at in rows:
                if (loaded := self._loaded.get(version_id)) and loaded.revised_at != revised_at:
                    self._loaded.pop(version_id, None)
                ids[f"{name}@{number}"] = version_id
                if number == live:
                    ids[name] = version_id
        self._ids = ids

    def at_hand(self, reference: str) -> LoadedVersion | None:
        try:
            version_id = self._ids[reference]
            self._loaded.move_to_end(version_id)
            return self._loaded[version_id]
        except KeyError:
            return None

    def load(self, reference: str) -> LoadedVersion:
        if loaded := self.at_hand(reference):
            return loaded
        with self.runtime.database.read() as session:
            row = find_ready_version(session, reference)
            # After a restart or a promotion every caller asks at once, and one reading serves all.
            with self._loading:
                loaded = self._loaded.get(row.id) or self._add(session, row, reference)
        if self._ids.get(reference) != loaded.id:
            self.refresh()
        return loaded

    def _add(self, session: Session, row: Version, reference: str) -> LoadedVersion:
        try:
            loaded = read_version(session, row)
        except (LookupError, ObjectDeletedError):
            raise not_found(reference) from None
        self._loaded[row.id] = loaded
        if len(self._loaded) > _MOST_LOADED:
            self._loaded.popitem(last=False)
        return loaded


def load_version(runtime: Runtime, reference: str) -> LoadedVersion:
    """The version that `name` or `name@3` stands for. It may block on the database."""
    return runtime.cache(Registry).load(reference)
