"""A person's address and id, and quotations of their cells, in any text or JSON of any table."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa

from app.api.erasures.files import Report
from app.api.erasures.schemas import Touched
from app.api.models.tables import Version
from app.engine.people.mentions import redacted
from app.platform.db import Base, Database, utc_now

_QUOTATION = re.compile(r"(?<!\w)'[^\n]{1,60}?'(?!\w)")
_DIGIT = re.compile("[0-9]")
_ERASED = "'(erased)'"
# Where JSON has words for people, which may quote a cell. Other quotes may be a query's.
_PROSE = {"message", "finding", "detail", "text", "reason", "evidence", "note", "verdict"}
# What a row of the database is called, there or in JSON that has its id. Nothing goes by these.
_LABELS, _ROW_IDS = {"name", "title", "subject_name"}, {"id", "dataset_id"}


class Scrubber:
    """`pseudonyms` are by address, and by id if that can be nothing else."""

    def __init__(self, pseudonyms: Mapping[str, str], quotations: Collection[str]) -> None:
        self._quotations, self._replaced = quotations, 0
        # A pseudonym in place of a number would break a query or a filter.
        self._pseudonyms = {each: new for each, new in pseudonyms.items() if not each.isdecimal()}
        self._in_lower_case = {each.lower(): new for each, new in pseudonyms.items()}
        # File names join their words, as in export_jo@example.com.csv.
        known = "|".join(map(re.escape, sorted(self._in_lower_case, key=len, reverse=True)))
        self._in_words = re.compile(
            rf"(?<![^\W_]|\.)(?:{known or '(?!)'})(?![^\W_])", re.IGNORECASE
        )

    def scrub(self, database: Database, report: Report) -> None:
        for table in Base.metadata.sorted_tables:
            keys = list(table.primary_key)
            columns = [each for each in table.columns if _holds_text(each)]
            if not columns or "lead_id" in table.primary_key.columns:
                continue
            with database.read() as session:
                rows = session.execute(sa.select(*keys, *columns).execution_options(yield_per=20))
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
        scrubbed = {
            column: self._scrubbed(stored[column], column.name, of_a_row=True) for column in columns
        }
        return {column.name: new for column, new in scrubbed.items() if new != stored[column]}

    def _scrubbed(self, value: Any, field: str, *, of_a_row: bool = False) -> Any:
        match value:
            case str():
                text = value
                if "@" in text or _DIGIT.search(text):
                    text = redacted(text, self._pseudonyms)
                if field in _PROSE:
                    text = _QUOTATION.sub(self._unquoted, text)
                is_for_reading = field in _PROSE or (of_a_row and field in _LABELS)
                if is_for_reading:
                    text = self._in_words.sub(self._pseudonym, text)
                self._replaced += text != value
                return text
            case list():
                return [self._scrubbed(each, field) for each in value]
            case dict():
                has_id = not _ROW_IDS.isdisjoint(value)
                return {
                    self._scrubbed(key, ""): self._scrubbed(each, key, of_a_row=has_id)
                    for key, each in value.items()
                }
            case _:
                return value

    def _pseudonym(self, found: re.Match[str]) -> str:
        return self._in_lower_case.get(found[0].lower(), found[0])

    def _unquoted(self, quotation: re.Match[str]) -> str:
        return _ERASED if quotation[0] in self._quotations else quotation[0]


def _holds_text(column: sa.Column[Any]) -> bool:
    is_key = column.primary_key or column.foreign_keys
    return isinstance(column.type, sa.String | sa.JSON) and not is_key
