"""Which leads are still open, by their own column of outcomes."""

import numpy as np

from app.api.models.stored import LoadedVersion
from app.engine.decisions.record.promises import no_is_final
from app.engine.stats.arrays import Mask
from app.engine.tables.table import Table


def open_rows(
    version: LoadedVersion,
    table: Table,
    *,
    score_lost: bool | None = None,
    is_checkbox: bool = False,
) -> Mask:
    """Without a third state, as in a checkbox, no means "not yet"."""
    model = version.scorecard
    if "amount" in model.outputs:
        return np.ones(table.rows, bool)
    if score_lost is None:
        score_lost = is_checkbox or not no_is_final(version.figures)
    outcomes, blank = model.read_outcomes(table)
    closed: Mask = (outcomes == 1) | ((outcomes == 0) & ~blank & (not score_lost))
    return ~closed
