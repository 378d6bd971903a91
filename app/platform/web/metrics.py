"""Prometheus metrics. Counting a request costs two additions; all else waits for a scrape."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import accumulate

import sqlalchemy as sa
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy.orm import Session

from app.platform.db import WRITE_PROBE, is_outage
from app.platform.jobs.tables import Job
from app.platform.runtime import Runtime

BUCKET_SECONDS = (0.0005, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0)

StoredMetrics = Callable[[Session], Iterator[Metric]]
_STORED: list[StoredMetrics] = []


def stored_metrics(read: StoredMetrics) -> StoredMetrics:
    """Register `read(session)` for each scrape. Its labels must have few possible values."""
    _STORED.append(read)
    return read


@stored_metrics
def _jobs(session: Session) -> Iterator[Metric]:
    jobs = GaugeMetricFamily("leadlift_jobs", "Jobs on record.", labels=["kind", "status"])
    tallies = sa.select(Job.kind, Job.status, sa.func.count()).group_by(Job.kind, Job.status)
    for kind, state, count in session.execute(tallies):
        jobs.add_metric([kind, state], count)
    yield jobs


class Metrics(Collector):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        # For each method, route and status: a count per bucket, one beyond them, and the seconds.
        self._requests: dict[tuple[str, str, int], list[float]] = defaultdict(
            lambda: [0.0] * (len(BUCKET_SECONDS) + 2)
        )
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def count(self, method: str, route: str, status: int, seconds: float) -> None:
        tally = self._requests[method, route, status]
        tally[bisect_left(BUCKET_SECONDS, seconds)] += 1
        tally[-1] += seconds

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        requests = HistogramMetricFamily(
            "leadlift_request_seconds", "Time to answer.", labels=["method", "route", "status"]
        )
        bounds = [*map(str, BUCKET_SECONDS), "+Inf"]
        for (method, route, status), (*counts, seconds) in self._requests.copy().items():
            buckets = list(zip(bounds, accumulate(counts), strict=True))
            requests.add_metric([method, route, str(status)], buckets, seconds)
        yield requests

        database_up = True
        try:
            with self._runtime.database.read() as session:
                session.execute(WRITE_PROBE)
                for read in _STORED:
                    yield from read(session)
        except Exception as error:
            if not is_outage(error):
                raise
            database_up = False
        yield GaugeMetricFamily("leadlift_database_up", "1 if it takes writes.", value=database_up)
