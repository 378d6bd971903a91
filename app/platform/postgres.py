"""Connections to Postgres that leave a server which takes no writes, or has stopped answering.

TCP's own timeouts notice a host that has vanished. A frozen server's host still acknowledges every
packet, and the server cannot enforce `statement_timeout`, so the deadline has to be kept here.
"""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import psycopg
import sqlalchemy as sa
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict

T = TypeVar("T")

# They go into the URL, so that the job engine's connections have them too.
_DEFAULT_OPTIONS = {
    "connect_timeout": "3",
    "keepalives_idle": "10",
    "tcp_user_timeout": "15000",
    "target_session_attrs": "read-write",
}
_SEVERAL_HOSTS = re.compile(r"[\w+]+://(?:[^@]*@)?+(?P<hosts>[^/?]*,[^/?]*)").match
_has_deadline = ContextVar("has_deadline", default=True)


def postgres_url(text: str) -> sa.URL:
    """SQLAlchemy reads libpq's `one:5432,two:5433` only as the options `host` and `port`."""
    options = dict(_DEFAULT_OPTIONS)
    if found := _SEVERAL_HOSTS(text):
        places = conninfo_to_dict(f"postgresql://{found['hosts']}")
        options |= {name: str(listed) for name, listed in places.items()}
        text = text[: found.start("hosts")] + text[found.end("hosts") :]
    url = sa.make_url(text)
    return url.set(drivername="postgresql+psycopg", query={**options, **url.query})


@sa.event.listens_for(sa.Engine, "handle_error")
def _leave_a_read_only_server(context: sa.engine.ExceptionContext) -> None:
    """After a failover the old primary may still answer, so its connections count as lost.

    Every pool, the job engine's too, then connects anew, and the work is tried again.
    """
    if isinstance(context.original_exception, psycopg.errors.ReadOnlySqlTransaction):
        context.is_disconnect = True


@contextmanager
def without_deadline() -> Iterator[None]:
    """For statements that may rightly take minutes."""
    token = _has_deadline.set(False)
    try:
        yield
    finally:
        _has_deadline.reset(token)


class ConnectListener:
    """A listener for SQLAlchemy's `do_connect`."""

    def __init__(self, silence_seconds: float) -> None:
        self._silence_seconds = silence_seconds
        self._timed_out = False
        self._probing = threading.Lock()

    def connect(self, _dialect: object, _record: object, args: Any, options: Any) -> "_Connection":
        if not self._timed_out:
            return self._open(args, options)
        # One caller at a time finds out whether it is back, or they would soon hold every thread.
        if not self._probing.acquire(blocking=False):
            raise psycopg.OperationalError("The server did not answer the last attempt to connect.")
        try:
            return self._open(args, options)
        finally:
            self._probing.release()

    def _open(self, args: Any, options: Any) -> "_Connection":
        try:
            connection = _Connection.connect(*args, **options)
        except psycopg.errors.ConnectionTimeout:
            self._timed_out = True
            raise
        self._timed_out = False
        connection.silence_seconds = self._silence_seconds
        return connection


class _Connection(psycopg.Connection[Any]):
    silence_seconds: float

    def wait(self, gen: PQGen[T], *args: Any, **options: Any) -> T:
        """Every exchange with the server passes through here."""
        return super().wait(self._watched(gen) if _has_deadline.get() else gen, *args, **options)

    def _watched(self, exchange: PQGen[T]) -> PQGen[T]:
        """psycopg resumes an exchange when the socket is ready, and with 0 while it is not."""
        try:
            wanted, last_heard = next(exchange), time.monotonic()
            while True:
                if ready := (yield wanted):
                    last_heard = time.monotonic()
                elif time.monotonic() - last_heard > self.silence_seconds:
                    self.pgconn.finish()
                    raise psycopg.OperationalError("The server has stopped answering.")
                wanted = exchange.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result
