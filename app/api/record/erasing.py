"""Taking people out of the log and the ledger when their time is up."""

import sqlalchemy as sa
from sqlalchemy.orm import aliased

from app.api.alerts.service import set_alert
from app.api.models.scoring.log_rows import forget_old_scores, oldest_kept
from app.api.models.scoring.tables import LoggedScore
from app.api.record.tables import LeadOutcome, StoredRecord
from app.engine.features.calendar import day_number
from app.platform.bulk import delete_in_turns
from app.platform.jobs.handlers import periodic
from app.platform.runtime import Runtime


@periodic(seconds=3600)
def forget_old_leads(runtime: Runtime) -> None:
    forget_old_scores(runtime)
    is_on = runtime.settings.score_log_days > 0
    key = (LeadOutcome.model, LeadOutcome.lead_id, LeadOutcome.scored_on)
    delete_in_turns(runtime.database, key, _is_outdated(runtime) if is_on else sa.true())
    if not is_on:
        # The totals name nobody and stay, but no later outcomes could close their alerts.
        with runtime.database.write() as session:
            for name in session.scalars(sa.select(StoredRecord.model)).all():
                set_alert(runtime, session, "track_record_off", None, model=name)


def _is_outdated(runtime: Runtime) -> sa.ColumnElement[bool]:
    """A lead that is still being scored keeps its newest row, or it would count as a new one."""
    later = aliased(LeadOutcome)
    has_a_later = sa.exists().where(
        later.model == LeadOutcome.model,
        later.lead_id == LeadOutcome.lead_id,
        later.scored_on > LeadOutcome.scored_on,
    )
    is_logged = sa.exists().where(
        LoggedScore.model == LeadOutcome.model, LoggedScore.lead_id == LeadOutcome.lead_id
    )
    is_old = LeadOutcome.scored_on <= int(day_number(oldest_kept(runtime).date()))
    return is_old & (has_a_later | ~is_logged)
