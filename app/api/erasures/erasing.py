"""The job that erases a person. It can be repeated, and taken up again from any point.

The digests are stored first, so that nothing new lets them in. What was found last is erased
first, so the rows that led there are still in place for a second attempt. Jobs that were running
may yet store what they had read: the job waits for them, and goes over what is new.
"""

import base64
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl
import sqlalchemy as sa
from cryptography.fernet import Fernet
from sqlalchemy.orm import Session

from app.api.datasets.erased import Erased, ErasedDigest, digester, pseudonym
from app.api.datasets.tables import Dataset, DatasetSource
from app.api.erasures import logs
from app.api.erasures.files import Rewriter, decisions_with_rows
from app.api.erasures.finding import Whereabouts, open_unless_deleted
from app.api.erasures.schemas import ErasureRequest, ErasureResult, Touched
from app.api.erasures.tables import Erasure
from app.api.erasures.texts import Scrubber
from app.engine.people.identifiers import spelt
from app.engine.people.removal import Removal, removal_from
from app.engine.roles.people import IdColumn
from app.engine.stats.arrays import Mask
from app.engine.tables.table import Table
from app.errors import Problem, note
from app.platform.db import new_id
from app.platform.jobs.handlers import job_handler, periodic
from app.platform.jobs.progress import JobStopped, Progress
from app.platform.jobs.queue import enqueue_job
from app.platform.jobs.tables import UNFINISHED, Job
from app.platform.keys.kept_pages import KeptPage
from app.platform.runtime import Runtime
from app.platform.web.claims import forget_replies

JOB_KIND = "erasure"

_POLL_SECONDS = 0.2
# A reader keeps SQLite's log from being emptied. After this, the periodic tidying takes over.
_CHECKPOINT_TRIES = 10
_OUT_OF_REACH = note(
    "out_of_reach",
    "Erase them also from your CRM, your own databases and score tables, your downloads and your "
    "backups. A file that you upload later is taken as it is.",
)


def start(runtime: Runtime, *, request: ErasureRequest) -> Erasure:
    sealed = _cipher(runtime).encrypt(request.model_dump_json().encode())
    erasure = Erasure(id=new_id("erasure"), sealed_request=sealed, result={})
    with runtime.database.write() as session:
        erasure.job = enqueue_job(runtime, session, kind=JOB_KIND, resource_id=erasure.id)
        session.add(erasure)
    return erasure


def _cipher(runtime: Runtime) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(runtime.secret("erasure requests")))


def _drop_request(_runtime: Runtime, session: Session, erasure_id: str, _why: Problem) -> None:
    session.execute(sa.update(Erasure).filter_by(id=erasure_id).values(sealed_request=None))


@periodic(seconds=30)
def drop_requests_of_stopped_erasures(runtime: Runtime) -> None:
    """A job that is cancelled, or that keeps crashing, runs no code of its own."""
    stopped = sa.select(Erasure.id).join(Job).where(Job.status.not_in(UNFINISHED))
    with runtime.database.read() as session:
        ids = session.scalars(stopped.where(Erasure.sealed_request.is_not(None))).all()
    if ids:
        with runtime.database.write() as session:
            session.execute(
                sa.update(Erasure).where(Erasure.id.in_(ids)).values(sealed_request=None)
            )


@job_handler(JOB_KIND, queue="erasure", on_failure=_drop_request)
def _run(runtime: Runtime, erasure_id: str, progress: Progress) -> None:
    with runtime.database.exclusive(JOB_KIND):
        with runtime.database.read() as session:
            erasure = session.get(Erasure, erasure_id)
        if erasure is None or erasure.sealed_request is None:
            raise JobStopped
        request = ErasureRequest.model_validate_json(
            _cipher(runtime).decrypt(erasure.sealed_request)
        )
        _Erasing(runtime, erasure_id, request, progress).run()


class _Erasing:
    def __init__(
        self, runtime: Runtime, erasure_id: str, request: ErasureRequest, progress: Progress
    ) -> None:
        self._runtime, self._id, self._progress = runtime, erasure_id, progress
        self._where = Whereabouts(runtime, request, lambda: progress(0.1))
        self._rewriter = Rewriter(runtime, self._report)
        self._theirs: dict[str, dict[IdColumn, set[str]]] = defaultdict(dict)
        for place, values in self._where.found.items():
            self._theirs[place.dataset_id][place.column] = values
        self._done: set[str] = set()
        self._quotations: set[str] = set()
        self._reports = 0

    def run(self) -> None:
        self._remember()
        self._sweep()
        while True:
            self._wait_for_running_jobs()
            before = self._reports
            self._sweep()
            if self._reports == before:
                break
        database = self._runtime.database
        self._runtime.storage.tidy_this_host()
        with self._recording() as (session, result):
            result.notes.append(_OUT_OF_REACH)
            if result.erased:
                # Encrypted under their readers' keys, these cannot be searched.
                forget_replies(session)
                session.execute(sa.delete(KeptPage).filter_by(shown_once=False))
        any(database.empty_write_ahead_log() for _ in range(_CHECKPOINT_TRIES))
        with database.write() as session:
            self._progress.finish(session)
            session.get_one(Erasure, self._id).sealed_request = None
        database.empty_write_ahead_log()

    def _remember(self) -> None:
        digest, where = digester(self._runtime), self._where
        wanted = {(digest(value), scope) for value, scope in where.scopes()}
        with self._recording() as (session, result):
            own = sa.select(ErasedDigest.digest, ErasedDigest.scope).filter_by(erasure_id=self._id)
            session.add_all(
                ErasedDigest(digest=each, scope=scope, erasure_id=self._id)
                for each, scope in wanted - set(map(tuple, session.execute(own)))
            )
            result.left_alone = where.left_alone
            result.notes = [] if result.erased else where.notes()

    def _sweep(self) -> None:
        database = self._runtime.database
        with database.read() as session:
            ids = self._where.stored_ids(session)
            decisions = [each for each in decisions_with_rows(session) if each.id not in self._done]
            stored = session.scalars(sa.select(Dataset.id).order_by(Dataset.created_at)).all()
        with database.write() as session:
            for touched in list(logs.erase_leads(self._runtime, session, ids)):
                self._report(session, touched)
        # What was not found at all may still mention them.
        order = dict.fromkeys([*self._theirs, *stored])
        removals = {each: self._plan(each) for each in order if each not in self._done}
        for decision in decisions:
            self._progress(0.5)
            theirs = self._theirs[decision.dataset_id or ""]
            self._rewriter.decision(decision, theirs, self._pseudonyms)
        for dataset_id, planned in reversed(removals.items()):
            self._progress(0.7)
            if planned:
                self._rewriter.dataset(dataset_id, *planned)
        self._done |= {*removals, *(each.id for each in decisions)}
        self._scrub_texts()

    def _plan(self, dataset_id: str) -> tuple[Table, Removal] | None:
        self._progress(0.3)
        searched = self._where.tables.get(dataset_id)
        if (table := searched or open_unless_deleted(self._runtime, dataset_id)) is None:
            return None
        with self._erased() as erased:
            gone = np.zeros(table.rows, bool)
            if searched is None:
                gone |= self._in_a_new_dataset(dataset_id, table, erased)
            for column, values in self._theirs[dataset_id].items():
                held = spelt(table.text(column.name), column).is_in(list(values))
                gone |= held.fill_null(False).to_numpy()
            removal = removal_from(table, gone, erased.pseudonyms)
        self._quotations |= removal.quotations(table)
        return (table, removal) if removal else None

    def _in_a_new_dataset(self, dataset_id: str, table: Table, erased: Erased) -> Mask:
        """One that was made from others has the person under the same headings."""
        with self._runtime.database.read() as session:
            pull = session.scalar(sa.select(Dataset.pull).filter_by(id=dataset_id))
            sources = sa.select(DatasetSource.source_id).filter_by(dataset_id=dataset_id)
            for source_id in session.scalars(sources):
                for column, values in self._theirs[source_id].items():
                    if column.whose == "person" and table.find(column.name):
                        self._theirs[dataset_id].setdefault(column, set()).update(values)
        return erased.removal(table, pull).gone

    def _scrub_texts(self) -> None:
        digest = digester(self._runtime)
        pseudonyms = {each: pseudonym(digest(each)) for each in self._where.mentioned}
        scrubber = Scrubber(pseudonyms, self._quotations)
        scrubber.scrub(self._runtime.database, self._report)

    def _wait_for_running_jobs(self) -> None:
        running = sa.select(Job.id).where(Job.status == "running", Job.kind != JOB_KIND)
        while True:
            with self._runtime.database.read() as session:
                if not (ids := session.scalars(running).all()):
                    return
            running = sa.select(Job.id).where(Job.status == "running", Job.id.in_(ids))
            self._progress(0.9)
            time.sleep(_POLL_SECONDS)

    def _pseudonyms(self, mentions: pl.Series) -> dict[str, str]:
        """In a reading of its own: one that stayed open would hold up SQLite's checkpoints."""
        with self._erased() as erased:
            return erased.pseudonyms(mentions)

    @contextmanager
    def _erased(self) -> Iterator[Erased]:
        with self._runtime.database.read() as session:
            yield Erased(self._runtime, session, only=self._where.identifiers)

    @contextmanager
    def _recording(self) -> Iterator[tuple[Session, ErasureResult]]:
        with self._runtime.database.write() as session, self._result(session) as result:
            yield session, result

    @contextmanager
    def _result(self, session: Session) -> Iterator[ErasureResult]:
        self._progress.update(session, status="running")
        row = session.get_one(Erasure, self._id)
        yield (result := ErasureResult.model_validate(row.result))
        row.result = result.model_dump(mode="json")

    def _report(self, session: Session, touched: Touched) -> None:
        self._reports += 1
        with self._result(session) as result:
            for each in result.erased:
                if (each.kind, each.id) == (touched.kind, touched.id):
                    each.rows, each.cells = each.rows + touched.rows, each.cells + touched.cells
                    return
            result.erased.append(touched)
