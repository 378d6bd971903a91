"""What pulls and syncs need from a SQL database."""

import csv
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, Self

import polars as pl
import polars.selectors as cs
import sqlalchemy as sa

from app.api.syncs.connectors.sql.address import DatabaseAddress
from app.engine.tables.grid import Grid
from app.engine.tables.limits import LONGEST_ROW, ReadLimits
from app.engine.tables.table import ROW_NUMBER
from app.engine.tables.values import name_key
from app.errors import Problem

CONNECT_SECONDS = 10  # A server that takes longer is down, or behind a firewall that drops calls.
BLOCK_BYTES = 16 * 2**20  # Rows become a frame at this size: few calls, and little held twice.
_LONGEST_NAME = 63  # Bytes. Postgres would cut a longer name short, and so mean another table.
_LONGEST_MESSAGE = 500
_MOST_TABLES_LISTED = 1000


class TableName(NamedTuple):
    schema: str | None
    name: str

    @classmethod
    def parse(cls, text: str, *, field: str) -> Self:
        """Dots part a name, except within double quotes."""
        try:
            parts = next(csv.reader([text], delimiter=".", strict=True))
        except csv.Error:
            parts = []
        fits = all(0 < len(part.encode()) <= _LONGEST_NAME for part in parts)
        if len(parts) not in (1, 2) or not fits or not text.isprintable():
            raise Problem(
                "invalid_table_name",
                f"The table needs a name such as leads or crm.leads, each part of at most "
                f"{_LONGEST_NAME} bytes. Put a part that has a dot of its own in double quotes.",
                remedy=f"Correct `{field}`.",
                fields=[field],
            )
        return cls(parts[0] if len(parts) == 2 else None, parts[-1])

    def __str__(self) -> str:
        return ".".join(
            _quoted(part, '"') if "." in part or '"' in part else part for part in self if part
        )


class ResultColumn(NamedTuple):
    """A column of a query's result, with the driver's code for its type."""

    name: str
    type_code: int


class SqlDatabase(ABC):
    """One connection, which has `seconds` for all that it does.

    `heartbeat` runs now and then meanwhile, so that a job can be cancelled.
    """

    title: ClassVar[str]
    dialect: ClassVar[str]
    driver_error: ClassVar[type[Exception]]
    column_types: ClassVar[Mapping[type[pl.DataType], str]]
    # Gives the schema, or null for the default one, and the name of each table that may be read.
    tables_query: ClassVar[str]

    connection: sa.Connection

    def __init__(
        self, address: DatabaseAddress, *, seconds: float, heartbeat: Callable[[], None]
    ) -> None:
        self.address = address
        self.seconds = seconds
        self._heartbeat = heartbeat
        self._deadline = time.monotonic() + seconds

    @contextmanager
    def opened(self, *, writing: bool) -> Iterator[Self]:
        """Only `replace_rows` commits. A driver's error leaves here as a Problem.

        Else the job that met it would take it for an outage of Leadlift's own database.
        """
        engine = sa.create_engine(f"{self.dialect}://", creator=self._dial, poolclass=sa.NullPool)
        try:
            with engine.connect() as self.connection:
                try:
                    self._begin(writing=writing)
                    yield self
                finally:
                    # Hanging up rolls back, and does not wait for the rest of a long result.
                    self.connection.invalidate()
        except sa.exc.DBAPIError as error:
            raise self._explained(error.orig) from None
        except self.driver_error as error:
            raise self._explained(error) from None

    @abstractmethod
    def _dial(self) -> Any:
        """The driver's connection, made from the address alone."""

    @abstractmethod
    def _begin(self, *, writing: bool) -> None:
        """Start a transaction in which the server, too, keeps the time limit."""

    @abstractmethod
    def _explained(self, error: Any) -> Problem: ...

    @abstractmethod
    def _describe(self, query: str) -> list[ResultColumn]:
        """Refuses all but a single SELECT, and runs nothing."""

    @abstractmethod
    def _stream(self, query: str) -> tuple[list[str], Iterator[pl.DataFrame]]:
        """The columns' names, and the rows as text in columns "0", "1", …, with null for blank."""

    @abstractmethod
    def _comment_on(self, table: TableName) -> str | None:
        """None if there is no such table, and empty if it has no comment."""

    @abstractmethod
    def _id_type(self, type_code: int | None, ids: pl.Series) -> str:
        """The type for a key that will be joined to a column of that type."""

    @abstractmethod
    def _create(self, table: TableName, columns: str, rows: pl.DataFrame, *, mark: str) -> None:
        """Commit a new table, which no reader may see before it has its rows."""

    @abstractmethod
    def _refill(self, table: TableName, rows: pl.DataFrame) -> None:
        """Commit these rows in place of the table's own, while readers go on seeing the old."""

    @abstractmethod
    def _take_turn(self, mark: str) -> None:
        """Wait for any other writer, such as an earlier attempt at the same run."""

    def tables(self) -> list[str]:
        found = self.run(f"{self.tables_query} LIMIT {_MOST_TABLES_LISTED}")
        return [str(TableName._make(row)) for row in found]

    def all_of(self, table: TableName) -> str:
        return f"SELECT * FROM {self.quoted(*table)}"

    def read(self, query: str, *, limits: ReadLimits, on_rows: Callable[[int], None]) -> Grid:
        names, frames = self._stream(_bare(query))
        limits.check_shape(columns=len(names))

        def numbered() -> Iterator[pl.DataFrame]:
            rows = size = 0
            for frame in frames:
                yield frame.with_row_index(ROW_NUMBER, offset=rows + 1)
                rows, size = rows + frame.height, size + int(frame.estimated_size())
                limits.check_unpacked(size)
                on_rows(rows)
                self.keep_time()
            if not rows:
                raise Problem("no_rows", "The table or query has no rows that this user can see.")

        return Grid(names=names, frames=numbered())

    def type_of(self, column: str, query: str) -> int | None:
        described = self._describe(_bare(query))
        return next((code for name, code in described if name_key(name) == name_key(column)), None)

    def is_marked(self, table: TableName, mark: str) -> bool:
        """False if there is no such table. One without the mark is not ours to touch."""
        comment = self._comment_on(table)
        if comment is not None and mark not in comment:
            raise Problem(
                "table_not_ours",
                f"{table} exists, and this sync did not make it. Scores replace all of a table's "
                "rows, so name one that does not exist yet.",
                remedy="Change `write_to`.",
                fields=["write_to"],
                status=409,
            )
        return comment is not None

    def replace_rows(
        self, table: TableName, rows: pl.DataFrame, *, mark: str, id_type_code: int | None
    ) -> None:
        """The first column is the key. `mark` is the comment by which the table is known again."""
        rows = rows.with_columns(
            cs.integer().cast(pl.Int64), cs.float().cast(pl.Float64).fill_nan(None)
        )
        key, *others = rows.columns
        types = {key: self._id_type(id_type_code, rows.to_series())}
        types |= {name: self.column_types[rows.schema[name].base_type()] for name in others}
        if too_long := [name for name in types if len(name.encode()) > _LONGEST_NAME]:
            raise self.refusal(f"The column name {too_long[0]} is over {_LONGEST_NAME} bytes")
        columns = {name: f"{self.quoted(name)} {kind}" for name, kind in types.items()}
        self._take_turn(mark)
        if not self.is_marked(table, mark):
            definition = ", ".join([*columns.values(), f"PRIMARY KEY ({self.quoted(key)})"])
            self._create(table, definition, rows, mark=mark)
            return
        held = self.run(f"{self.all_of(table)} LIMIT 0").keys()
        if new := [f"ADD COLUMN {column}" for name, column in columns.items() if name not in held]:
            self.run(f"ALTER TABLE {self.quoted(*table)} {', '.join(new)}")
        self._refill(table, rows)

    def commit(self) -> None:
        self.keep_time()
        self.connection.commit()

    def run(self, statement: str, *values: object) -> sa.CursorResult[Any]:
        """Without `values`, a % or a colon in the statement is only text."""
        options = {"no_parameters": not values}
        return self.connection.exec_driver_sql(statement, values, execution_options=options)

    def quoted(self, *parts: str | None) -> str:
        quote = self.connection.dialect.identifier_preparer.initial_quote
        return ".".join(_quoted(part, quote) for part in parts if part)

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() > self._deadline

    def keep_time(self) -> None:
        self._heartbeat()
        if self.is_overdue:
            raise self.timeout()

    def timeout(self) -> Problem:
        return Problem(
            "sql_timeout",
            f"{self.address.place} did not finish within {self.seconds:g} seconds. Ask for less, "
            "or have the operator raise LEADLIFT_SQL_TIMEOUT_SECONDS.",
        )

    def refusal(self, message: str, *, code: str = "sql_refused") -> Problem:
        return Problem(code, f"{self.address.place} refused: {self._fit_to_show(message)}.")

    def not_a_select(self, message: str) -> Problem:
        return self.refusal(message).after("A query must be one valid SELECT.")

    def outage(self, message: str) -> Problem:
        finding = (
            f"{self.address.place} is busy or cannot be reached: {self._fit_to_show(message)}."
        )
        return Problem("sql_unavailable", finding, status=503)

    def _fit_to_show(self, message: str) -> str:
        words = self.address.without_credentials(message).replace("\0", "").split()
        return " ".join(words)[:_LONGEST_MESSAGE].rstrip(".?")


def row_too_long() -> Problem:
    finding = f"A row is over {LONGEST_ROW:,} bytes. Leave out the column that makes it so long."
    return Problem("row_too_long", finding, status=413)


def _bare(query: str) -> str:
    """Fit to stand in brackets: the line end closes a last comment."""
    return query.rstrip("; \t\r\n") + "\n"


def _quoted(name: str, quote: str) -> str:
    return quote + name.replace(quote, 2 * quote) + quote
