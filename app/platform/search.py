"""Narrowing a list by the words in its names."""

import re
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
    """Each word must be in one of the columns."""
    patterns = ("".join(map(_in_either_case, word)) for word in search.split())
    found = (sa.or_(*(column.regexp_match(each) for column in columns)) for each in patterns)
    return sa.and_(sa.true(), *found)


def _in_either_case(sign: str) -> str:
    """Spelt out, since Postgres folds only A to Z in the C locale."""
    cases = sorted({each for each in (sign, sign.lower(), sign.upper()) if len(each) == 1})
    return f"[{''.join(cases)}]" if len(cases) > 1 else re.escape(sign)
