"""Lists are paged by the sort key of the last item, so additions and deletions shift nothing."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Generic, TypeVar

import orjson
import sqlalchemy as sa
from fastapi import Depends, Query
from pydantic import ConfigDict, Field
from sqlalchemy.orm import InstrumentedAttribute, Session

from app.errors import Problem
from app.platform.db import UtcDateTime
from app.platform.schemas import Answer

T = TypeVar("T")


class Page(Answer, Generic[T]):
    # `Page[X]` has no source, and pydantic would search every loaded module for it: 50 ms each.
    model_config = ConfigDict(use_attribute_docstrings=False)

    items: list[T] = Field(description="This page's items.")
    next_cursor: str | None = Field(
        description="Send this as `cursor` to get the next page. Null on the last one."
    )


@dataclass(frozen=True)
class Paging:
    limit: int = 50
    cursor: str | None = None


async def _paging(
    limit: Annotated[int, Query(ge=1, le=1000, description="The most items on a page.")] = 50,
    cursor: Annotated[str | None, Query(description="The last page's `next_cursor`.")] = None,
) -> Paging:
    return Paging(limit, cursor)


PagingDep = Annotated[Paging, Depends(_paging)]


def read_page(
    session: Session,
    query: sa.Select[T],
    paging: Paging,
    *,
    order: Sequence[InstrumentedAttribute[Any]],
    descending: bool = True,
) -> tuple[list[T], str | None]:
    """One page of a query for one table's rows, and the next cursor. `order` must be unique."""
    if paging.cursor:
        key, last = sa.tuple_(*order), tuple(_decode(paging.cursor, order))
        query = query.where(key < last if descending else key > last)
    query = query.order_by(*(column.desc() if descending else column for column in order))
    rows = list(session.scalars(query.limit(paging.limit + 1)))
    if len(rows) <= paging.limit:
        return rows, None
    values = [getattr(rows[-2], column.key) for column in order]
    return rows[:-1], base64.urlsafe_b64encode(orjson.dumps(values)).decode().rstrip("=")


def _decode(cursor: str, order: Sequence[InstrumentedAttribute[Any]]) -> list[object]:
    try:
        values = orjson.loads(base64.urlsafe_b64decode(cursor + "=="))
        return [_as_value_of(column, value) for column, value in zip(order, values, strict=True)]
    except (ValueError, TypeError, OverflowError):
        raise Problem(
            "invalid_cursor",
            "This list has no such page.",
            remedy="`cursor` must be the `next_cursor` of this list's previous page.",
        ) from None


def _as_value_of(column: InstrumentedAttribute[Any], value: Any) -> object:
    if isinstance(column.type, UtcDateTime):
        return datetime.fromisoformat(value).astimezone(UTC)
    if not isinstance(value, column.type.python_type):
        raise TypeError
    return min(value, 2**63 - 1) if isinstance(value, int) else value
