"""MySQL and MariaDB. Imported only if their driver is installed."""

import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from typing import Any, ClassVar, Self

import polars as pl
import pymysql
from pymysql.constants import CR, ER, FIELD_TYPE
from pymysql.cursors import SSCursor

from app.api.syncs.connectors.sql.base import (
    BLOCK_BYTES,
    CONNECT_SECONDS,
    ResultColumn,
    SqlDatabase,
    TableName,
    row_too_long,
)
from app.engine.tables.grid import CELLS_A_FRAME
from app.engine.tables.limits import LONGEST_ROW
from app.errors import Problem

_ROWS_A_WRITE = 10_000
_INTEGERS = {FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24, FIELD_TYPE.LONG}
_INTEGERS |= {FIELD_TYPE.LONGLONG}
_DATES = {FIELD_TYPE.DATE, FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP}
_TIMED_OUT = {3024, 1969}  # MySQL's code, and MariaDB's.
_TURNED_AWAY = {ER.ACCESS_DENIED_ERROR, ER.DBACCESS_DENIED_ERROR, ER.BAD_DB_ERROR}
_TURNED_AWAY |= {1698}  # Access denied to a user who signs in by other means, or does not exist.
_PASSING = {ER.CON_COUNT_ERROR, ER.SERVER_SHUTDOWN, ER.LOCK_WAIT_TIMEOUT, ER.LOCK_DEADLOCK}
_PASSING |= {CR.CR_CONN_HOST_ERROR, CR.CR_SERVER_GONE_ERROR, CR.CR_SERVER_LOST}
_GRACE_SECONDS = 2  # For the server to report its own timeout before we give up on it.


class MySql(SqlDatabase):
    title = "MySQL"
    dialect = "mysql+pymysql"
    driver_error = pymysql.Error
    column_types: ClassVar = {
        pl.String: "TEXT",
        pl.Float64: "DOUBLE",
        pl.Int64: "BIGINT",
        pl.Boolean: "BOOLEAN",
        pl.Date: "DATE",
        pl.Datetime: "DATETIME(6)",
    }
    tables_query = """
        SELECT NULL, table_name FROM information_schema.tables WHERE table_schema = DATABASE()
        ORDER BY 2
    """

    @contextmanager
    def opened(self, *, writing: bool) -> Iterator[Self]:
        self._cursor: Any = None
        try:
            with super().opened(writing=writing):
                yield self
        finally:
            # PyMySQL would try to read the rest of an abandoned result from the closed socket.
            if self._cursor and self._cursor._result:
                self._cursor._result.unbuffered_active = False

    def _dial(self) -> "pymysql.Connection[Any]":
        address = self.address
        mode = address.options.get("sslmode", "prefer")
        seconds = int(address.options.get("connect_timeout", CONNECT_SECONDS))
        self._driver = pymysql.Connection(
            host=address.host,
            port=address.port,
            database=address.database,
            user=address.user,
            password=address.password.encode(),
            charset="utf8mb4",
            ssl=_required_tls(mode),
            ssl_disabled=mode == "disable",
            local_infile=False,
            connect_timeout=seconds,
            read_timeout=seconds,
            write_timeout=self.seconds + _GRACE_SECONDS,
        )
        # It has one setting for the greeting, which comes at once, and for a query's answer.
        vars(self._driver)["_read_timeout"] = self.seconds + _GRACE_SECONDS
        return self._driver

    def _begin(self, *, writing: bool) -> None:
        if "MariaDB" in self.run("SELECT VERSION()").scalar_one():
            self.run(f"SET max_statement_time = {self.seconds:f}")
        else:
            self.run(f"SET max_execution_time = {1000 * self.seconds:.0f}")
        self.run("SET time_zone = '+00:00'")  # A TIMESTAMP is given in the session's zone.
        if writing:  # Else a server may cut an id short, or make a table that cannot roll back.
            self.run("SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'")
        # For the session: a statement that commits by itself would end a read-only transaction.
        self.run(f"SET SESSION TRANSACTION {'READ WRITE' if writing else 'READ ONLY'}")
        self.run("START TRANSACTION")

    def _explained(self, error: pymysql.Error) -> Problem:
        code, message = error.args[0], str(error.args[-1])
        if code in _TIMED_OUT or (code == CR.CR_SERVER_LOST and self.is_overdue):
            return self.timeout()
        if code in _PASSING:
            return self.outage(message)
        if code == ER.PARSE_ERROR:
            return self.not_a_select(message)
        return self.refusal(
            message, code="sql_sign_in_failed" if code in _TURNED_AWAY else "sql_refused"
        )

    def _require_a_select(self, query: str) -> None:
        """If it parses alone, its brackets match. If as a subquery too, it has no INTO either."""
        for statement in (query, f"SELECT EXISTS ({query})"):
            self.run("PREPARE leadlift_check FROM %s", statement)

    def _describe(self, query: str) -> list[ResultColumn]:
        self._require_a_select(query)
        with self._driver.cursor() as cursor:
            cursor.execute(f"SELECT * FROM ({query}) AS pulled LIMIT 0")
            return [ResultColumn(*column[:2]) for column in cursor.description]

    def _stream(self, query: str) -> tuple[list[str], Iterator[pl.DataFrame]]:
        self._require_a_select(query)
        self._driver.decoders = {}  # Cells stay the text that the server sent.
        cursor = self._cursor = self._driver.cursor(SSCursor)
        cursor.execute(query)
        columns = [ResultColumn(*column[:2]) for column in cursor.description]
        return [column.name for column in columns], _frames(cursor, columns)

    def _comment_on(self, table: TableName) -> str | None:
        found = self.run(
            "SELECT table_comment FROM information_schema.tables "
            "WHERE table_schema = COALESCE(%s, DATABASE()) AND table_name = %s",
            *table,
        )
        return found.scalar()

    def _id_type(self, type_code: int | None, ids: pl.Series) -> str:
        if type_code not in _INTEGERS:
            return "VARCHAR(255)"
        is_signed = not ids.cast(pl.Int64, strict=False).has_nulls()
        return "BIGINT" if is_signed else "BIGINT UNSIGNED"

    def _take_turn(self, mark: str) -> None:
        if not self.run("SELECT GET_LOCK(%s, %s)", _short_name(mark), self.seconds).scalar():
            raise self.timeout()

    def _create(self, table: TableName, columns: str, rows: pl.DataFrame, *, mark: str) -> None:
        """CREATE TABLE commits at once, so the table gets its name only when it is full."""
        draft = table._replace(name=_short_name(mark))
        if self.is_marked(draft, mark):
            self.run(f"DROP TABLE {self.quoted(*draft)}")
        # Ids that differ only in case are different ids.
        self.run(
            f"CREATE TABLE {self.quoted(*draft)} ({columns}) ENGINE InnoDB "
            f"CHARACTER SET utf8mb4 COLLATE utf8mb4_bin COMMENT {self._driver.escape(mark)}"
        )
        self._refill(draft, rows)
        self.run(f"RENAME TABLE {self.quoted(*draft)} TO {self.quoted(*table)}")

    def _refill(self, table: TableName, rows: pl.DataFrame) -> None:
        self.run(f"DELETE FROM {self.quoted(*table)}")  # TRUNCATE would commit.
        names = ", ".join(map(self.quoted, rows.columns))
        into = f"INSERT INTO {self.quoted(*table)} ({names})".replace("%", "%%")
        with self._driver.cursor() as cursor:
            for part in rows.iter_slices(_ROWS_A_WRITE):
                self.keep_time()
                cursor.executemany(f"{into} VALUES ({', '.join(['%s'] * rows.width)})", part.rows())
        self.commit()


def _required_tls(mode: str) -> ssl.SSLContext | None:
    """As in Postgres, `require` encrypts, and `verify-full` also checks who answers."""
    if mode in ("disable", "prefer"):
        return None
    context = ssl.create_default_context()
    if mode == "require":
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _short_name(mark: str) -> str:
    return f"leadlift_new_{sha256(mark.encode()).hexdigest()[:16]}"


def _frames(cursor: SSCursor, columns: Sequence[ResultColumn]) -> Iterator[pl.DataFrame]:
    while rows := _next_rows(cursor):
        yield pl.DataFrame(
            _as_text(cells, column.type_code).alias(str(position))
            for position, (cells, column) in enumerate(
                zip(zip(*rows, strict=True), columns, strict=True)
            )
        )


def _next_rows(cursor: SSCursor) -> list[Any]:
    rows, size = [], 0
    for row in cursor:
        if (length := sum(map(len, filter(None, row)))) > LONGEST_ROW:
            raise row_too_long()
        rows.append(row)
        size += length
        if size > BLOCK_BYTES or len(rows) * len(row) > CELLS_A_FRAME:
            break
    return rows


def _as_text(cells: Sequence[Any], type_code: int) -> pl.Series:
    if type_code == FIELD_TYPE.BIT:
        cells = [cell and str(int.from_bytes(cell)) for cell in cells]
    column = pl.Series(cells)
    text = column.bin.encode("hex") if column.dtype == pl.Binary else column.cast(pl.String)
    if type_code in _DATES:  # MySQL's stand-in for no date.
        return text.set(text.str.starts_with("0000-00-00").fill_null(False), None)
    return text.replace("", None)
