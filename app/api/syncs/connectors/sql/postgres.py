"""Postgres, with COPY in both directions, so that no cell ever becomes a Python object."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, ClassVar, TypeVar

import polars as pl
import psycopg
import sqlalchemy as sa
from psycopg import pq, sql
from psycopg.abc import PQGen
from psycopg.conninfo import make_conninfo
from psycopg.postgres import types
from psycopg.waiting import Wait

from app.api.syncs.connectors.sql.base import (
    BLOCK_BYTES,
    CONNECT_SECONDS,
    ResultColumn,
    SqlDatabase,
    TableName,
    row_too_long,
)
from app.engine.tables.limits import LONGEST_ROW
from app.errors import Problem
from app.platform.db import PASSING_SQLSTATES

T = TypeVar("T")

_ROWS_A_WRITE = 50_000
# Types whose own text a file's reader would misread, or read slowly.
_AS_TEXT = {
    types["bool"].oid: "{}::text",
    types["bpchar"].oid: "{}::text",
    types["money"].oid: "{}::numeric",
    types["timestamptz"].oid: "{} AT TIME ZONE INTERVAL '0'",
    types["interval"].oid: "make_interval(secs => extract(epoch FROM {}))",
}
_ID_TYPES = {
    **{types[name].oid: "bigint" for name in ("int2", "int4", "int8")},
    **{types[name].oid: name for name in ("numeric", "float8", "uuid", "bytea")},
}
# libpq fills in what is not given from the environment and from ~/.pgpass. Those are the
# operator's, for Leadlift's own database.
_NOTHING_INHERITED = {
    "hostaddr": "",
    "options": "",
    "passfile": os.path.join(os.devnull, "none"),
    "target_session_attrs": "any",
}
# Anybody may read the catalogue, so this knows the database under any alias, proxy or replica.
_HOLDS_OUR_SECRETS = """
    SELECT 1 FROM pg_catalog.pg_class c JOIN pg_catalog.pg_attribute ON attrelid = c.oid
    WHERE relname = 'crm_connections' AND attname = 'sealed_secrets'
"""


class Postgres(SqlDatabase):
    title = "Postgres"
    dialect = "postgresql+psycopg"
    driver_error = psycopg.Error
    column_types: ClassVar = {
        pl.String: "text",
        pl.Float64: "double precision",
        pl.Int64: "bigint",
        pl.Boolean: "boolean",
        pl.Date: "date",
        pl.Datetime: "timestamptz",
    }
    tables_query = """
        SELECT CASE WHEN NOT pg_table_is_visible(c.oid) THEN nspname END, relname
        FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition
          AND nspname !~ '^pg_' AND nspname != 'information_schema'
          AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
        ORDER BY 1 NULLS FIRST, 2
    """

    def _dial(self) -> "_WatchedConnection":
        address = self.address
        given: dict[str, Any] = {
            **_NOTHING_INHERITED,
            "application_name": "leadlift",
            "connect_timeout": CONNECT_SECONDS,
            **address.options,
            "host": address.host,
            "port": address.port,
            "dbname": address.database,
            "user": address.user,
            "password": address.password,
            "client_encoding": "UTF8",
        }
        conninfo = make_conninfo(**given)
        try:
            # Prepared statements would outlive their transaction, which a pooler may not allow.
            self._driver = _WatchedConnection.connect(conninfo, prepare_threshold=None)
        except psycopg.errors.ConnectionTimeout:
            raise
        except psycopg.OperationalError as error:
            # The error has no code, but a server that takes connections has turned this one away.
            if pq.PGconn.ping(conninfo.encode()) != pq.Ping.OK:
                raise
            raise self.refusal(str(error).partition("\n")[0], code="sql_sign_in_failed") from None
        self._driver.keep_time = self.keep_time
        return self._driver

    def _begin(self, *, writing: bool) -> None:
        mode = "READ WRITE, ISOLATION LEVEL READ COMMITTED" if writing else "READ ONLY"
        self.run(
            f"SET TRANSACTION {mode}; SET LOCAL statement_timeout = {1000 * self.seconds:.0f};"
            "SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres;"
            "SET LOCAL extra_float_digits = 1; SET LOCAL bytea_output = hex"
        )
        if self.run(_HOLDS_OUR_SECRETS).first():
            raise Problem(
                "own_database",
                "That is Leadlift's own database, which no connection may reach, even if "
                "LEADLIFT_SQL_HOSTS lists its server. Keep your data in another database.",
                fields=["database_url"],
            )

    def _explained(self, error: psycopg.Error) -> Problem:
        message = error.diag.message_primary or str(error).partition("\n")[0]
        if isinstance(error, psycopg.errors.QueryCanceled):
            return self.timeout()
        if not error.sqlstate or error.sqlstate.startswith(PASSING_SQLSTATES):
            return self.outage(message)
        if isinstance(error, psycopg.errors.SyntaxError):
            return self.not_a_select(message)
        return self.refusal(message)

    def _describe(self, query: str) -> list[ResultColumn]:
        """Only one SELECT can be a cursor. So it is whole, and cannot end the COPY around it."""
        with self._driver.cursor("leadlift_columns") as cursor:
            cursor.execute(query.encode())
            return [ResultColumn(each.name, each.type_code) for each in cursor.description or ()]

    def _stream(self, query: str) -> tuple[list[str], Iterator[pl.DataFrame]]:
        columns = self._describe(query)
        if not columns:
            raise self.not_a_select("It selects no column")
        aliases = [f"c{position}" for position in range(len(columns))]
        cells = ", ".join(
            _AS_TEXT.get(column.type_code, "{}").format(alias)
            for column, alias in zip(columns, aliases, strict=True)
        )
        selected = f"SELECT {cells} FROM ({query}) AS pulled ({', '.join(aliases)})"
        return [column.name for column in columns], self._copied(selected, len(columns))

    def _copied(self, query: str, width: int) -> Iterator[pl.DataFrame]:
        schema = dict.fromkeys(map(str, range(width)), pl.String)
        # It also keeps Polars from taking a first cell for a byte-order mark or the start of gzip.
        header = ",".join(schema).encode() + b"\n"
        pgconn = self._driver.pgconn
        pgconn.send_query(f"COPY ({query}) TO STDOUT (FORMAT csv)".encode())
        self._driver.wait(_outcome(pgconn))
        more = True
        while more:
            block = bytearray(header)
            more = self._driver.wait(_rows_into(block, pgconn))
            if len(block) > len(header):
                # An empty text comes in quotes, and is as blank as NULL.
                blanks = [""] if b'"' in block else None
                yield pl.read_csv(bytes(block), schema=schema, null_values=blanks)
        self._driver.wait(_outcome(pgconn))

    def _comment_on(self, table: TableName) -> str | None:
        found = self.run(
            "SELECT coalesce(obj_description(oid, 'pg_class'), '') FROM pg_catalog.pg_class "
            "WHERE oid = to_regclass(%s)",
            self.quoted(*table),
        )
        return found.scalar()

    def _id_type(self, type_code: int | None, ids: pl.Series) -> str:
        return _ID_TYPES.get(type_code or 0, "text")

    def _take_turn(self, mark: str) -> None:
        self.run("SELECT pg_advisory_xact_lock(hashtext(%s))", mark)

    def _create(self, table: TableName, columns: str, rows: pl.DataFrame, *, mark: str) -> None:
        self.run(f"CREATE TABLE {self.quoted(*table)} ({columns})")
        self.run(f"COMMENT ON TABLE {self.quoted(*table)} IS {sql.quote(mark)}")
        self._insert(table, rows)
        self.commit()

    def _refill(self, table: TableName, rows: pl.DataFrame) -> None:
        # TRUNCATE would block readers, and show an empty table to one with an older snapshot.
        self.run(f"DELETE FROM {self.quoted(*table)}")
        self._insert(table, rows)
        self.commit()
        # So the next run reuses the old rows' space. The scores are in, whatever becomes of this.
        with suppress(sa.exc.DBAPIError, Problem):
            self.connection.execution_options(isolation_level="AUTOCOMMIT")
            self.run(f"VACUUM (SKIP_LOCKED, TRUNCATE false) {self.quoted(*table)}")

    def _insert(self, table: TableName, rows: pl.DataFrame) -> None:
        names = ", ".join(map(self.quoted, rows.columns))
        statement = f"COPY {self.quoted(*table)} ({names}) FROM STDIN (FORMAT csv)"
        with self._driver.cursor().copy(statement.encode()) as copy:
            for part in rows.iter_slices(_ROWS_A_WRITE):
                text = io.BytesIO()
                part.write_csv(text, include_header=False, datetime_format="%F %T%.f+00")
                copy.write(text.getbuffer())


class _WatchedConnection(psycopg.Connection[Any]):
    """A frozen server cannot enforce `statement_timeout`, so the time is kept here too."""

    keep_time: Callable[[], None]

    def wait(self, gen: PQGen[T], *args: Any, **options: Any) -> T:
        return super().wait(self._watched(gen), *args, **options)

    def _watched(self, exchange: PQGen[T]) -> PQGen[T]:
        """psycopg resumes an exchange when the socket is ready, and with 0 while it is not."""
        try:
            wanted = next(exchange)
            while True:
                if not (ready := (yield wanted)):
                    self._go_on_or_hang_up()
                wanted = exchange.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result

    def _go_on_or_hang_up(self) -> None:
        try:
            self.keep_time()
        except BaseException:
            with suppress(psycopg.Error):  # Else the server would work on for nobody.
                self.cancel_safe(timeout=1)
            self.pgconn.finish()
            raise


def _rows_into(block: bytearray, pgconn: pq.abc.PGconn) -> PQGen[bool]:
    """Fill the block with whole rows, and say whether more may follow.

    psycopg's `Copy` sets up a wait for each row, which takes several times as long as this loop.
    """
    next_row = pgconn.get_copy_data
    while len(block) < BLOCK_BYTES:
        size, row = next_row(1)
        while 0 < size <= LONGEST_ROW:
            block += row
            size, row = next_row(1)
        if size > 0:
            raise row_too_long()
        if size < 0:
            return False
        yield Wait.R
        pgconn.consume_input()
    return True


def _outcome(pgconn: pq.abc.PGconn) -> PQGen[None]:
    """Wait for the start or the end of a COPY, and raise the server's error if it came instead."""
    while pgconn.flush():
        yield Wait.W
    while pgconn.is_busy():
        yield Wait.R
        pgconn.consume_input()
    result = pgconn.get_result()
    if result and result.status == pq.ExecStatus.FATAL_ERROR:
        raise psycopg.errors.error_from_result(result)
