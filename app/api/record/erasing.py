"""Taking people out of the score log and the ledger, on request or when their time is up."""

from collections import Counter
from collections.abc import Collection

import polars as pl
import sqlalchemy as sa
from sqlalchemy.orm import Session

from app.api.models.scoring.log_rows import LOCK, logged_ids, oldest_kept
from app.api.models.scoring.tables import LoggedScore
from app.api.models.tables import NamedModel
from app.api.record.tables import LeadOutcome
from app.engine.features.calendar import day_number
from app.platform.bulk import delete_in_turns
from app.platform.jobs.handlers import periodic
from app.platform.runtime import Runtime


def erase_leads(runtime: Runtime, session: Session, ids: Collection[str]) -> dict[str, int]:
    """How many rows went, by model. The totals stay until the next outcomes."""
    runtime.database.lock(session, LOCK)
    spelt = logged_ids(pl.Series(list(ids), dtype=pl.String)).drop_nulls().to_list()
    erased, names = Counter[str](), session.scalars(sa.select(NamedModel.name)).all()
    for table in (LoggedScore, LeadOutcome):
        theirs = sa.delete(table).where(table.model.in_(names), table.lead_id.in_(spelt))
        erased.update(session.scalars(theirs.returning(table.model)))
    return dict(erased)


@periodic(seconds=3600)
def forget_old_outcomes(runtime: Runtime) -> None:
    """A lead that is still being scored stays, or it would count again as a new one."""
    is_logged = sa.exists().where(
        LoggedScore.model == LeadOutcome.model, LoggedScore.lead_id == LeadOutcome.lead_id
    )
    is_old = LeadOutcome.scored_on < int(day_number(oldest_kept(runtime).date()))
    delete_in_turns(runtime.database, (LeadOutcome.model, LeadOutcome.lead_id), is_old & ~is_logged)
