"""A track record for synthetic leads, as if each had been scored on the day that it came in."""

import numpy as np
import polars as pl

from app.api.models.scoring.log_rows import write_scores
from app.api.models.stored import LoadedVersion
from app.api.record.track_records import take_outcomes
from app.engine.decisions.record.outcomes import OutcomeTerms
from app.engine.scorecard.table_scores import score_table
from app.engine.stats.arrays import Floats
from app.engine.tables.calendar_text import SECONDS_A_DAY
from app.engine.tables.table import Table
from app.platform.db import utc_now
from app.platform.runtime import Runtime


def backdate(
    runtime: Runtime, *, version: LoadedVersion, leads: Table, days: Floats | None = None
) -> None:
    """Without their `days` of arrival, the outcomes in `leads` are taken as final."""
    if not runtime.settings.score_log_days:
        return
    model = version.scorecard
    arrived = leads.dates(model.study.date_column or "").values if days is None else days
    scores = score_table(model, leads, reasons=False)
    rows = {
        "lead_id": leads.text(model.id_column or "id"),
        "scored_at": (np.asarray(arrived) * SECONDS_A_DAY * 10**6).astype(np.int64),
        "value": scores.values,
        "grade": scores.grades,
        "allows_for_age": False,
        "shown_closed": False,
    }
    write_scores(runtime, version.name, version.version, pl.DataFrame(rows))
    today, wait = utc_now().date(), None if days is None else 0
    take_outcomes(runtime, version, leads, OutcomeTerms(), exported_by=today, maturity_days=wait)
