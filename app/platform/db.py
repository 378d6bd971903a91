"""The database: the base of every table, and transactions that behave alike on both engines."""

import secrets
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar

import orjson
import psycopg
import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.orm import DeclarativeBase, Session

from app.errors import Problem
from app.platform.postgres import ConnectListener, postgres_url
from app.platform.privacy import make_private
from app.platform.settings import Settings

_SQLITE_WAIT_SECONDS = 30  # Writers take turns, so there may be a queue.
_CHECKPOINT_WAIT_SECONDS = 1  # For readers to finish. Every writer waits meanwhile.

# It locks no row, but a Postgres that takes no writes refuses it.
WRITE_PROBE = sa.select(sa.literal(1)).select_from(sa.table("jobs")).limit(0).with_for_update()


def utc_now() -> datetime:
    return datetime.now(UTC)


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(10)}"


class UtcDateTime(sa.TypeDecorator[datetime]):
    """SQLite drops time zones and Postgres answers in the session's; this always gives UTC."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Base(DeclarativeBase):
    metadata = sa.MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar = {
        datetime: UtcDateTime,
        float: sa.Double,
        dict[str, Any]: sa.JSON(none_as_null=True),
        list[Any]: sa.JSON(none_as_null=True),
    }


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = _database_url(settings)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        silence = settings.database_timeout_seconds
        self.engine = sa.create_engine(
            self.url,
            connect_args={"timeout": _SQLITE_WAIT_SECONDS} if self.is_sqlite else {},
            pool_timeout=_SQLITE_WAIT_SECONDS if self.is_sqlite else silence,
            pool_size=5,
            max_overflow=15,
            pool_pre_ping=not self.is_sqlite,
            hide_parameters=True,
            json_serializer=_to_json,
            json_deserializer=orjson.loads,
        )
        if self.is_sqlite:
            sa.event.listen(self.engine, "connect", _configure_sqlite)
            sa.event.listen(self.engine, "begin", _begin_sqlite)
            sa.event.listen(self.engine, "after_execute", _note_deletion)
            make_private(*(Path(f"{self.url.database}{end}") for end in ("", "-wal", "-shm")))
        else:
            sa.event.listen(self.engine, "do_connect", ConnectListener(silence).connect)
        self.writer = self.engine.execution_options(writes=True)

    @contextmanager
    def read(self) -> Iterator[Session]:
        """A session that commits nothing. Its rows stay readable afterwards."""
        with Session(self.engine) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction, committed on leaving. Keep it short, and never open one in another.

        SQLite admits one writer at a time. Postgres admits many, so guard a read-then-write with
        `lock` or `with_for_update()`.
        """
        with Session(self.writer, expire_on_commit=False) as session, session.begin():
            yield session
            connection = session.connection()
        if connection.get_execution_options().get("deleted"):
            self.empty_write_ahead_log()
        for action in session.info.get("after_commit", []):
            action()

    def empty_write_ahead_log(self) -> bool:
        """SQLite blanks what is deleted, but its log keeps the earlier copies of each page.

        A long reader or a full disk can prevent this, so each process also does it periodically.
        Gives whether it is empty now.
        """
        if not self.is_sqlite:
            return True
        with (
            suppress(sqlite3.OperationalError),
            closing(sqlite3.connect(str(self.url.database), _CHECKPOINT_WAIT_SECONDS)) as database,
        ):
            was_busy, *_ = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            return not was_busy
        return False

    def after_commit(self, session: Session, action: Callable[[], object]) -> None:
        """Run `action` once this write transaction has committed, and not at all if it fails."""
        session.info.setdefault("after_commit", []).append(action)

    def lock(self, session: Session, name: str) -> None:
        """Make other write transactions that lock `name` wait until this one ends."""
        if not self.is_sqlite:
            session.execute(sa.select(sa.func.pg_advisory_xact_lock(lock_number(name))))

    @contextmanager
    def exclusive(self, name: str) -> Iterator[None]:
        """Run a block, of any number of transactions, in one process at a time."""
        if self.is_sqlite:
            with FileLock(f"{self.url.database}.{name}.lock"):
                yield
            return
        # Polled, outside any transaction: CREATE INDEX CONCURRENTLY in the holder's migrations
        # would wait for ever on a peer that is blocked inside a statement.
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            try:
                while not connection.scalar(
                    sa.select(sa.func.pg_try_advisory_lock(lock_number(name)))
                ):
                    connection.execute(sa.select(sa.func.pg_sleep(0.1)))
                yield
            finally:
                connection.invalidate()  # Ending the session frees its lock.


def lock_number(name: str) -> int:
    return zlib.crc32(f"leadlift {name}".encode())


# The SQLSTATEs that say nothing against the statement itself.
PASSING_SQLSTATES = (
    "08",  # The connection failed.
    "40",  # A deadlock, or another transaction came first.
    "53",  # The server is short of memory or connections.
    "55P03",  # A lock was not free in time.
    "57",  # The server is stopping or starting, or its operator cancelled the statement.
)


def is_outage(error: BaseException) -> bool:
    """Whether the database is unreachable or too busy, so that the same work may succeed later."""
    if isinstance(error, sa.exc.TimeoutError):
        return True
    if not isinstance(error, sa.exc.DBAPIError) or is_database_full(error):
        return False
    if isinstance(error.orig, sqlite3.Error):
        return _sqlite_code(error.orig) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CANTOPEN)
    if error.connection_invalidated:
        return True
    # An error with no SQLSTATE did not come from the server: it could not be reached.
    state = sqlstate(error)
    return isinstance(error, sa.exc.OperationalError) and (
        not state or state.startswith(PASSING_SQLSTATES)
    )


def sqlstate(error: BaseException) -> str:
    """Postgres's code for an error that it raised, and otherwise empty."""
    cause = error.orig if isinstance(error, sa.exc.DBAPIError) else None
    return (cause.sqlstate or "") if isinstance(cause, psycopg.Error) else ""


def is_database_full(error: BaseException) -> bool:
    cause = error.orig if isinstance(error, sa.exc.DBAPIError) else None
    if isinstance(cause, sqlite3.Error):
        return _sqlite_code(cause) == sqlite3.SQLITE_FULL
    return isinstance(cause, psycopg.errors.DiskFull)


def _database_url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        return sa.URL.create("sqlite", database=str(settings.data_dir / "leadlift.db"))
    text = settings.database_url.get_secret_value()
    with suppress(ValueError, sa.exc.ArgumentError, psycopg.Error):  # These may quote the password.
        url = postgres_url(text) if text.startswith("postgres") else sa.make_url(text)
        if url.database and url.get_backend_name() in ("postgresql", "sqlite"):
            return url
    raise Problem(
        "invalid_setting",
        "LEADLIFT_DATABASE_URL: Write it as postgresql://user:password@host:port/database, with "
        "commas between several hosts and %40 for an @ in the password.",
    )


def _to_json(value: object) -> str:
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
    return orjson.dumps(value, option=options).decode()


def _sqlite_code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # `_begin_sqlite` starts transactions, not the driver.
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")
    # SQLite's own knows only A to Z.
    connection.create_function("lower", 1, lambda text: text and text.lower(), deterministic=True)


def _begin_sqlite(connection: sa.Connection) -> None:
    # A transaction that reads first cannot wait for the write lock later: it fails at once.
    writes = connection.get_execution_options().get("writes")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")


def _note_deletion(connection: sa.Connection, statement: object, *_: object) -> None:
    if isinstance(statement, sa.Delete):
        connection.execution_options(deleted=True)
