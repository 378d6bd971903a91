"""Taking people out of the ledger when their time is up."""

import sqlalchemy as sa

from app.api.models.scoring.log_rows import oldest_kept
from app.api.models.scoring.tables import LoggedScore
from app.api.record.tables import LeadOutcome
from app.engine.features.calendar import day_number
from app.platform.bulk import delete_in_turns
from app.platform.jobs.handlers import periodic
from app.platform.runtime import Runtime


@periodic(seconds=3600)
def forget_old_outcomes(runtime: Runtime) -> None:
    """A lead that is still being scored stays, or it would count again as a new one."""
    is_logged = sa.exists().where(
        LoggedScore.model == LeadOutcome.model, LoggedScore.lead_id == LeadOutcome.lead_id
    )
    is_old = LeadOutcome.scored_on <= int(day_number(oldest_kept(runtime).date()))
    delete_in_turns(runtime.database, (LeadOutcome.model, LeadOutcome.lead_id), is_old & ~is_logged)
