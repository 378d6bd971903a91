"""Many rows in and out of the database, without holding up other threads or other writers."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import polars as pl
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import InstrumentedAttribute, Session

from app.platform.db import Base, Database

# So many rows keep SQLite's write lock for some tens of milliseconds.
ROWS_A_TURN = 5_000
_ROWS_A_FETCH = 50_000
_LONGEST_PAUSE_SECONDS = 0.2


@contextmanager
def write_in_turn(database: Database) -> Iterator[Session]:
    """One of a long series of transactions.

    SQLite has no queue: waiting writers poll. So the lock is left free for as long as it was held.
    """
    with database.write() as session:
        session.connection()
        began = time.monotonic()
        yield session
    if database.is_sqlite:
        time.sleep(min(time.monotonic() - began, _LONGEST_PAUSE_SECONDS))


def as_relation(database: Database, rows: pl.DataFrame, table: type[Base]) -> sa.Subquery:
    """Rows with some of the table's columns, to select from.

    They travel as one JSON text. `executemany` would take Python's global lock for each row.
    """
    text, value = sa.literal(rows.write_json()), sa.column("value", sa.JSON)
    if database.is_sqlite:
        each = sa.func.json_each(text).table_valued(value)
    else:
        each = sa.func.jsonb_array_elements(sa.cast(text, postgresql.JSONB)).table_valued(value)
    columns = table.__table__.c
    cells = (sa.cast(each.c.value[n].as_string(), columns[n].type).label(n) for n in rows.columns)
    return sa.select(*cells).subquery()


def insert_from(
    database: Database, table: type[Base], rows: sa.Select[Any], *, replacing: Sequence[str] = ()
) -> sa.Insert:
    """A row whose key is there already replaces only the columns in `replacing`."""
    insert = sqlite.insert(table) if database.is_sqlite else postgresql.insert(table)
    # Without a WHERE, SQLite takes the ON of ON CONFLICT for that of a join.
    insert = insert.from_select(rows.selected_columns.keys(), rows.where(sa.true()))
    if not replacing:
        return insert.on_conflict_do_nothing()
    newer = {name: insert.excluded[name] for name in replacing}
    return insert.on_conflict_do_update(index_elements=table.__table__.primary_key, set_=newer)


def read_rows(session: Session, query: sa.Select[Any]) -> pl.DataFrame:
    schema = {name: each.type.python_type for name, each in query.selected_columns.items()}
    result = session.connection().execute(query.execution_options(yield_per=_ROWS_A_FETCH))
    parts = [
        pl.DataFrame(list(zip(*rows, strict=True)), schema, orient="col")
        for rows in result.partitions()
    ]
    return pl.concat([pl.DataFrame(schema=schema), *parts])


def delete_in_turns(
    database: Database, key: Sequence[InstrumentedAttribute[Any]], which: sa.ColumnElement[bool]
) -> None:
    """One pass along the primary `key`. The search for each turn's rows holds no lock."""
    row, rest = sa.tuple_(*key), which
    while True:
        with database.read() as session:
            found = session.execute(sa.select(*key).where(rest).order_by(*key).limit(ROWS_A_TURN))
            keys = [tuple(each) for each in found]
        if not keys:
            return
        with write_in_turn(database) as session:
            deletion = sa.delete(key[0].class_).where(which, row >= keys[0], row <= keys[-1])
            session.execute(deletion.execution_options(synchronize_session=False))
        rest = which & (row > keys[-1])
