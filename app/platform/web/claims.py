"""The record of one `Idempotency-Key`: who is answering it, what that did, and what it said."""

import base64
import hmac
import secrets
from contextlib import suppress
from contextvars import ContextVar
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa
from cryptography.fernet import Fernet
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Mapped, Session, mapped_column

from app.errors import Problem
from app.platform.db import Base, Database, utc_now
from app.platform.jobs.handlers import periodic
from app.platform.runtime import Runtime
from app.platform.storage import LooseFile

LEASE_SECONDS = 5
KEPT_FOR = timedelta(hours=24)


class IdempotentRequest(Base):
    __tablename__ = "idempotent_requests"

    id: Mapped[str] = mapped_column(primary_key=True)
    fingerprint: Mapped[bytes]
    owner: Mapped[str]
    leased_until: Mapped[datetime] = mapped_column(index=True)
    created_something: Mapped[bool] = mapped_column(default=False)
    location: Mapped[str | None]
    reply: Mapped[bytes | None]


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


class Claim:
    """Failing to renew or settle one never costs the caller the answer to work that is done."""

    def __init__(self, database: Database, *, api_key: str, key: str, fingerprint: bytes) -> None:
        # A reply may hold a new API key, and a request a CRM's secret. Both are locked with the
        # caller's own key, of which the database has only a hash.
        def derive(purpose: bytes) -> bytes:
            return hmac.digest(api_key.encode(), purpose + key.encode(), "sha512")[:32]

        self._database = database
        self._id = derive(b"id").hex()
        self._fingerprint = derive(fingerprint)
        self._cipher = Fernet(base64.urlsafe_b64encode(derive(b"reply")))
        self._owner = secrets.token_hex(8)
        self._ours = (IdempotentRequest.id == self._id, IdempotentRequest.owner == self._owner)

    def take(self) -> Reply | str | None:
        """None if this request is to do the work; else the earlier one's reply or `Location`."""
        with self._database.write() as session:
            self._database.lock(session, self._id)
            row = session.get(IdempotentRequest, self._id, with_for_update=True)
            if row is None:
                row = IdempotentRequest(id=self._id, fingerprint=self._fingerprint)
                session.add(row)
            elif (earlier := self._outcome_of(row)) is not None:
                return earlier
            row.owner, row.leased_until = self._owner, _lease_end()
        return None

    def renew(self) -> None:
        with suppress(SQLAlchemyError), self._database.write() as session:
            self._update(session, leased_until=_lease_end())

    def note_location(self, location: str) -> None:
        with suppress(SQLAlchemyError), self._database.write() as session:
            self._update(session, location=location)

    def note_creation(self, session: Session) -> None:
        if not self._update(session, created_something=True):
            raise _in_progress()  # The lease ran out, and a retry has taken over.

    def settle(self, reply: Reply | None) -> None:
        """Keep the reply if the request created something; if not, free the key for another try."""
        with suppress(SQLAlchemyError), self._database.write() as session:
            query = sa.select(IdempotentRequest).where(*self._ours).with_for_update()
            if (row := session.scalar(query)) is None:
                return
            if not row.created_something and not (reply and reply.status in (201, 202)):
                session.delete(row)
                return
            row.leased_until = utc_now()
            if reply and reply.status < 500:
                head = orjson.dumps([reply.status, reply.headers])
                row.reply = self._cipher.encrypt(head + b"\n" + reply.body)

    def _outcome_of(self, row: IdempotentRequest) -> Reply | str | None:
        if row.fingerprint != self._fingerprint:
            raise Problem(
                "idempotency_key_reused",
                "This `Idempotency-Key` was used for a different request. Use a new one.",
            )
        if row.reply:
            head, _, body = self._cipher.decrypt(row.reply).partition(b"\n")
            status, headers = orjson.loads(head)
            return Reply(status, headers, body)
        if row.leased_until > utc_now():
            raise _in_progress()
        if row.location:
            return row.location
        if row.created_something:
            raise Problem(
                "answer_lost",
                "The first request with this `Idempotency-Key` was carried out, but its answer "
                "was lost or erased. Look in the list for what it created.",
                status=409,
            )
        return None

    def _update(self, session: Session, **values: Any) -> bool:
        update = sa.update(IdempotentRequest).where(*self._ours).values(values)
        return session.connection().execute(update).rowcount == 1


current_claim: ContextVar[Claim | None] = ContextVar("current_claim", default=None)


@sa.event.listens_for(Session, "before_flush")
def _note_creation(session: Session, _flush: object, _rows: object) -> None:
    """In the creating transaction itself, so that no crash can make a retry create it twice."""
    claim = current_claim.get()
    if claim and any(not isinstance(row, LooseFile) for row in session.new):
        claim.note_creation(session)


def forget_replies(session: Session) -> None:
    """They cannot be searched, being encrypted. A retry still creates nothing a second time."""
    answered = sa.update(IdempotentRequest).where(IdempotentRequest.reply.is_not(None))
    session.execute(answered.values(reply=None, created_something=True))


@periodic(seconds=600)
def forget_old_requests(runtime: Runtime) -> None:
    old = IdempotentRequest.leased_until < utc_now() - KEPT_FOR
    with runtime.database.write() as session:
        session.execute(sa.delete(IdempotentRequest).where(old))


def _lease_end() -> datetime:
    return utc_now() + timedelta(seconds=LEASE_SECONDS)


def _in_progress() -> Problem:
    detail = "A request with this `Idempotency-Key` is still being answered. Try again shortly."
    return Problem("request_in_progress", detail, status=409)
