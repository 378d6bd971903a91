"""The database's rows that hold a lead's id: scores, outcomes, and what syncs keep of a lead."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import polars as pl
import sqlalchemy as sa
from sqlalchemy.orm import Session

from app.api.erasures.schemas import PlaceKind, Touched
from app.api.models.checking.tables import TraceRow
from app.api.models.checking.traces import forget_leads
from app.api.models.scoring.log_rows import LOCK
from app.api.models.scoring.tables import LoggedScore
from app.api.models.tables import Version
from app.api.record.tables import LeadOutcome
from app.api.syncs.connectors.base import chunks
from app.api.syncs.tables import CountedLead, PendingLead, Run, RunLead, Sync
from app.engine.people.identifiers import SALESFORCE_LENGTH, spelt_ids
from app.platform.runtime import Runtime

_BY_MODEL: dict[PlaceKind, Any] = {"scores": LoggedScore, "outcomes": LeadOutcome}
_OF_RUNS = (RunLead, CountedLead)
_VALUES_A_QUERY = 5000


def logged_ids(session: Session, identifiers: Collection[str]) -> dict[str, dict[str, set[str]]]:
    """For each model, those of them that it has logged, each with the spellings that it has."""
    syncs = {each.id: _model_of(each) for each in session.scalars(sa.select(Sync))}
    queries = [sa.select(table.model, table.lead_id) for table in _BY_MODEL.values()]
    queries += [sa.select(Run.sync_id, table.lead_id).join(Run) for table in _OF_RUNS]
    queries.append(sa.select(PendingLead.sync_id, PendingLead.lead_id))
    found: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for query in queries:
        # No index serves any letter case, so this reads the table, but outside the writers' turn.
        start = sa.func.lower(sa.func.substr(query.selected_columns[1], 1, SALESFORCE_LENGTH))
        starts = sorted({each[:SALESFORCE_LENGTH].lower() for each in identifiers})
        for some in chunks(starts, _VALUES_A_QUERY):
            rows = session.execute(query.where(start.in_(some)).distinct()).all()
            spellings = spelt_ids(pl.Series([row[1] for row in rows], dtype=pl.String))
            for (owner, lead_id), identifier in zip(rows, spellings, strict=True):
                if identifier in identifiers:
                    found[syncs.get(owner, owner)][identifier].add(lead_id)
    return dict(found)


def erase_leads(
    runtime: Runtime, session: Session, ids: Mapping[str, Collection[str]]
) -> Iterator[Touched]:
    """`ids` are by model, in every spelling that may be stored."""
    runtime.database.lock(session, LOCK)

    def deleted(table: Any, model: str, own: sa.ColumnElement[bool]) -> int:
        deletions = (
            sa.delete(table).where(own, table.lead_id.in_(some))
            for some in chunks(sorted(ids[model]), _VALUES_A_QUERY)
        )
        return sum(len(session.scalars(each.returning(table.lead_id)).all()) for each in deletions)

    for model in ids:
        for kind, table in _BY_MODEL.items():
            if rows := deleted(table, model, table.model == model):
                yield Touched(kind=kind, id=model, name=model, rows=rows)
    for sync in session.scalars(sa.select(Sync)).all():
        if (model := _model_of(sync)) in ids:
            runs = sa.select(Run.id).filter_by(sync_id=sync.id)
            rows = sum(deleted(each, model, each.run_id.in_(runs)) for each in _OF_RUNS)
            if rows := rows + deleted(PendingLead, model, PendingLead.sync_id == sync.id):
                yield Touched(kind="sync", id=sync.id, name=f"The runs of {model}", rows=rows)
    traces = sa.select(TraceRow, Version.name, Version.version).join(Version)
    for trace, model, number in session.execute(traces.where(Version.name.in_(ids))).all():
        if rows := forget_leads(trace, ids[model]):
            reference = f"{model}@{number}"
            yield Touched(kind="version", id=reference, name=reference, rows=rows)


def _model_of(sync: Sync) -> str:
    return str(sync.settings["model"]).partition("@")[0]
