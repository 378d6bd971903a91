"""Narrowing a list by the words in its names."""

from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import Query

Search = Annotated[
    str,
    Query(
        alias="q",
        max_length=200,
        pattern=r"^[^\x00]*$",
        description="Only those with each of these words in their name, whatever the case.",
    ),
]


def matching(search: str, *columns: sa.SQLColumnExpression[Any]) -> sa.ColumnElement[bool]:
    """Each word must be in one of the columns. A % or an _ stands for itself."""
    found = (
        sa.or_(*(column.icontains(word, autoescape=True) for column in columns))
        for word in search.split()
    )
    return sa.and_(sa.true(), *found)
