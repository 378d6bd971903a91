"""A person's address, and quotations of their cells, in any text or JSON of any table."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa

from app.api.erasures.files import Report
from app.api.erasures.schemas import Touched
from app.api.models.tables import Version
from app.engine.people.identifiers import redacted
from app.platform.db import Base, Database, utc_now

_QUOTATION = re.compile(r"(?<!\w)'[^\n]{1,60}?'(?!\w)")
_ERASED = "'(erased)'"
# Where JSON has words for people, which may quote a cell. Other quotes may be a query's.
_PROSE = {"message", "finding", "detail", "text", "reason", "evidence", "note", "verdict"}
# Where it has a filter's values.
_VALUES = {"value", "values"}


class Scrubber:
    """`pseudonyms` are by address, and by id if that is long enough to be nothing else."""

    def __init__(self, pseudonyms: Mapping[str, str], quotations: Collection[str]) -> None:
        self._pseudonyms, self._quotations = pseudonyms, quotations
        self._replaced = 0

    def scrub(self, database: Database, report: Report) -> None:
        for table in Base.metadata.sorted_tables:
            keys = list(table.primary_key)
            columns = [each for each in table.columns if _holds_text(each)]
            if not columns or "lead_id" in table.primary_key.columns:
                continue
            with database.read() as session:
                query = sa.select(*keys, *columns).where(sa.or_(*map(_may_hold_one, columns)))
                rows = session.execute(query.execution_options(yield_per=20))
                stale = [row[: len(keys)] for row in rows if self._changes(row, columns)]
            for key in stale:
                own = [column == value for column, value in zip(keys, key, strict=True)]
                with database.write() as session:
                    row = session.execute(sa.select(*columns).where(*own).with_for_update()).first()
                    if row and (changes := self._changes(row, columns)):
                        if table is Version.__table__:
                            changes["revised_at"] = utc_now()
                        session.execute(sa.update(table).where(*own).values(changes))
                        name = table.name.removeprefix("crm_").replace("_", " ").capitalize()
                        cells = self._replaced
                        report(session, Touched(kind="text", id=table.name, name=name, cells=cells))

    def _changes(self, row: sa.Row[Any], columns: list[sa.Column[Any]]) -> dict[str, Any]:
        self._replaced, stored = 0, row._mapping
        scrubbed = {column: self._scrubbed(stored[column], column.name) for column in columns}
        return {column.name: new for column, new in scrubbed.items() if new != stored[column]}

    def _scrubbed(self, value: Any, field: str) -> Any:
        match value:
            case str():
                text = redacted(value, self._pseudonyms)
                if field in _VALUES:
                    text = self._pseudonyms.get(text.lower(), text)
                if field in _PROSE:
                    text = _QUOTATION.sub(self._unquoted, text)
                self._replaced += text != value
                return text
            case list():
                return [self._scrubbed(each, field) for each in value]
            case dict():
                return {self._scrubbed(k, ""): self._scrubbed(v, k) for k, v in value.items()}
            case _:
                return value

    def _unquoted(self, quotation: re.Match[str]) -> str:
        return _ERASED if quotation[0] in self._quotations else quotation[0]


def _holds_text(column: sa.Column[Any]) -> bool:
    is_key = column.primary_key or column.foreign_keys
    return isinstance(column.type, sa.String | sa.JSON) and not is_key


def _may_hold_one(column: sa.Column[Any]) -> sa.ColumnElement[bool]:
    text = sa.cast(column, sa.Text)
    return sa.or_(*(text.contains(sign, autoescape=True) for sign in ("@", "%40", "'", '"value')))
