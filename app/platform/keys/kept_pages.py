"""A page that waits for the browser which a redirect has sent to fetch it.

It may hold a lead's fields or a new key. So it is encrypted under the session's token, of which the
database has only a hash, and it is kept briefly.
"""

import base64
import hmac
import zlib
from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa
from cryptography.fernet import Fernet
from sqlalchemy.orm import Mapped, mapped_column

from app.platform.db import Base, utc_now
from app.platform.jobs.handlers import periodic
from app.platform.runtime import Runtime

# Long enough to follow a few links and come back.
KEPT_FOR = timedelta(hours=1)


class KeptPage(Base):
    __tablename__ = "kept_pages"

    id: Mapped[str] = mapped_column(primary_key=True)
    status: Mapped[int]
    sealed_body: Mapped[bytes]
    shown_once: Mapped[bool]
    expires_at: Mapped[datetime]


class Page(NamedTuple):
    status: int
    body: bytes
    shown_once: bool


class PageSlot:
    """The place for one page of one session. Its methods block."""

    def __init__(self, runtime: Runtime, *, token: str, name: str) -> None:
        def derive(purpose: bytes) -> bytes:
            return hmac.digest(token.encode(), purpose + name.encode(), "sha256")

        self._database = runtime.database
        self._id = derive(b"page id").hex()
        self._cipher = Fernet(base64.urlsafe_b64encode(derive(b"page key")))

    def put(self, page: Page) -> None:
        row = KeptPage(
            id=self._id,
            status=page.status,
            sealed_body=self._cipher.encrypt(zlib.compress(page.body)),
            shown_once=page.shown_once,
            expires_at=utc_now() + KEPT_FOR,
        )
        with self._database.write() as session:
            session.merge(row)

    def take(self) -> Page | None:
        """A page that is shown once goes to the one caller who deletes it."""
        row = self._row()
        if row is None or row.expires_at < utc_now() or (row.shown_once and not self.clear()):
            return None
        body = zlib.decompress(self._cipher.decrypt(row.sealed_body))
        return Page(row.status, body, row.shown_once)

    def clear(self) -> bool:
        """Whether there was a page. An empty slot, the usual case, needs no write lock."""
        if self._row() is None:
            return False
        delete = sa.delete(KeptPage).filter_by(id=self._id).returning(KeptPage.id)
        with self._database.write() as session:
            return session.scalar(delete) is not None

    def _row(self) -> KeptPage | None:
        with self._database.read() as session:
            return session.get(KeptPage, self._id)


@periodic(seconds=600)
def forget_old_pages(runtime: Runtime) -> None:
    with runtime.database.write() as session:
        session.execute(sa.delete(KeptPage).where(KeptPage.expires_at < utc_now()))
