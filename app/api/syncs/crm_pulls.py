"""A CRM's records, their activities or their history as a table.

Logs have the records' ids under the records' own heading, and a history has each field under the
heading and in the words of a pull of the records. So combining needs to be told nothing.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress, islice
from typing import TypeVar

from app.api.syncs import readers
from app.api.syncs.catalogue import Catalogue
from app.api.syncs.connection_schemas import PullRequest
from app.api.syncs.connectors.base import Activity, Change, Connector, Lead, Value
from app.api.syncs.crm_batches import BATCH_LEADS, Meter, in_batches
from app.api.syncs.currencies import currencies_of, currency_meant
from app.api.syncs.lead_filter import LeadFilter
from app.engine.tables.filters import Condition
from app.errors import Note, note

Row = TypeVar("Row", Activity, Change)


class CrmPull:
    """`notes` are complete once `rows` is exhausted."""

    def __init__(self, connector: Connector, request: PullRequest, meter: Meter) -> None:
        self.notes: list[Note] = []
        self._connector, self._request, self._meter = connector, request, meter
        self._catalogue = Catalogue(connector)
        self._filter = LeadFilter(self._catalogue, request.where)

    def rows(self) -> Iterator[Lead]:
        match self._request.part:
            case None:
                return self._records()
            case "activities":
                return self._activities()
            case "history":
                return self._history()

    def _records(self) -> Iterator[Lead]:
        fields = self._request.fields
        units = filter(None, (self._catalogue.field(name).unit_field for name in fields))
        columns = self._columns([self._connector.id_field, *fields, *units])
        for lead in self._passing(readers.fields_read(columns.values())):
            yield {name: column.read(lead) for name, column in columns.items()}

    def _activities(self) -> Iterator[Lead]:
        kept = self._by_id([])
        log = self._connector.activities(lambda problem: self.notes.append(problem.as_note()))
        for record_id, at, kind in self._metered(log):
            if kept is None or record_id in kept:
                yield {self._connector.id_field: record_id, "occurred_at": at, "type": kind}

    def _history(self) -> Iterator[Lead]:
        usual = filter(self._catalogue.find, self._connector.usual_history[self._request.object])
        columns = self._columns(self._request.fields or usual)
        logged: dict[str, list[str]] = {}
        for heading, column in columns.items():
            logged.setdefault(_logged_as(column), []).append(heading)
        units = [each.also_reads for each in columns.values() if each.field.in_leads_currency]
        kept, unseen = self._by_id(list(filter(None, units))), dict.fromkeys(columns)
        for change in self._metered(self._connector.history(list(logged))):
            record = {} if kept is None else kept.get(change.record_id)
            if record is None:
                continue
            for heading in logged[change.field]:
                unseen.pop(heading, None)
                yield {
                    self._connector.id_field: change.record_id,
                    "changed_at": change.changed_at,
                    "field": heading,
                    "old_value": _spelt(columns[heading], record, change.old),
                    "new_value": _spelt(columns[heading], record, change.new),
                }
        for heading in unseen:
            finding = (
                f"{self._connector.title} has logged no change to '{heading}'. If it does change, "
                "its history is not kept, and only today's value is known."
            )
            self.notes.append(note("history_missing", finding, heading))

    def _columns(self, names: Iterable[str]) -> dict[str, readers.Reader]:
        return dict(_column(self._catalogue, name, self._request.where) for name in names)

    def _passing(self, fields: Sequence[str]) -> Iterator[Lead]:
        names = [self._connector.id_field, *fields, *readers.fields_read(self._filter.readers)]
        for batch in in_batches(self._connector.read(list(dict.fromkeys(names))), self._meter):
            if batch.leads:
                yield from compress(batch.leads, self._filter.passes(batch.leads))

    def _by_id(self, fields: Sequence[str]) -> dict[str, Lead] | None:
        """The records that `where` keeps. None if it keeps all, and no field is needed."""
        if not fields and not self._request.where:
            return None
        return {self._connector.lead_id(lead): lead for lead in self._passing(fields)}

    def _metered(self, log: Iterator[Row]) -> Iterator[Row]:
        while batch := list(islice(log, BATCH_LEADS)):
            self._meter.count(len(batch))
            yield from batch


def _logged_as(column: readers.Reader) -> str:
    """A lookup that is read as a name has its names logged apart from its ids."""
    return (column.field.lookup and column.also_reads) or column.field.name


def _spelt(column: readers.Reader, record: Mapping[str, Value], value: Value) -> Value:
    return column.read({**record, column.field.name: value, _logged_as(column): value})


def _column(
    catalogue: Catalogue, name: str, where: Sequence[Condition]
) -> tuple[str, readers.Reader]:
    """A heading by which a later sync finds the same field, read the same way."""
    field = catalogue.field(name)
    if currencies := currencies_of(catalogue, field):
        code = currency_meant(catalogue, field, currencies, headings=[name], where=where)
        code = code or currencies.corporate
        return f"{field.name}_{code}", readers.in_currency(field, currencies, code)
    if field.lookup and field.type == "choice":  # Its ids are digits, and would pass for amounts.
        return field.name, readers.as_name(catalogue.connector, field)
    if field.lookup and not catalogue.is_called(field, name):  # "Lead Owner", not "Owner ID"
        return name, readers.as_name(catalogue.connector, field)
    return field.name, readers.as_stored(field)
