"""Working through all of a CRM's leads."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from app.api.datasets.service import read_limits
from app.api.syncs.catalogue import AS_SENT
from app.api.syncs.connectors.base import Connector, Lead, LeadPage
from app.engine.tables.reading import read_records
from app.engine.tables.table import Table
from app.errors import Problem
from app.platform.runtime import Runtime

BATCH_LEADS = 1000  # Worth building a table for, and little to read again after a crash.
READING_SHARE = 0.95  # Of a job's progress. Storing the result takes the rest.


class Meter:
    """A job's progress through a CRM's leads. Reporting it is also how a job notices a cancel."""

    # HubSpot does not say how long its list is; progress then halves its gap as the count doubles.
    ASSUMED_REMAINING = 20_000

    def __init__(self, progress: Callable[[float], None]) -> None:
        self.progress = progress
        self._seen, self._fraction = 0, 0.0

    def advance(self, page: LeadPage) -> None:
        self.count(len(page.leads), page.remaining)

    def count(self, rows: int, remaining: int | None = None) -> None:
        self._seen += rows
        remaining = self.ASSUMED_REMAINING if remaining is None else remaining
        self._fraction = READING_SHARE * self._seen / max(self._seen + remaining, 1)
        self.beat()

    def beat(self) -> None:
        self.progress(self._fraction)


def in_batches(pages: Iterator[LeadPage], meter: Meter) -> Iterator[LeadPage]:
    """Small pages joined, so that tables are worth building and writes fill their calls."""
    leads: list[Lead] = []
    for page in pages:
        leads += page.leads
        meter.advance(page)
        if len(leads) >= BATCH_LEADS or page.cursor is None:
            yield LeadPage(leads, page.cursor)
            leads = []


def read_all(
    runtime: Runtime,
    connector: Connector,
    fields: Sequence[str],
    *,
    convert: Callable[[list[Lead]], list[Lead]],
    meter: Meter,
) -> Table:
    """Every lead, as a table typed like an upload."""
    batches = in_batches(connector.read(list(dict.fromkeys(fields))), meter)
    records = (record for batch in batches if batch.leads for record in convert(batch.leads))
    return table_of(runtime, records, f"{connector.title} has no {connector.object}")


def table_of(runtime: Runtime, records: Iterator[Lead], lack: str) -> Table:
    """`lack` says what is missing if there are no records."""
    if (first := next(records, None)) is None:
        finding = f"{lack} to copy. Check who may see them."
        raise Problem("no_rows", finding, remedy="Check `where` too.")
    limits = read_limits(runtime.settings)
    return read_records(chain([first], records), options=AS_SENT, limits=limits)
