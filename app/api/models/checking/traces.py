"""What a version saw, as far as that is known once its rows are gone."""

from collections.abc import Collection
from dataclasses import replace
from math import isnan, nan
from zlib import crc32

import numpy as np
from sqlalchemy.orm import Session

from app.api.models.checking.tables import TraceRow
from app.api.models.service import with_its_past
from app.api.models.stored import LoadedVersion
from app.engine.decisions.version import Trace, TrainedVersion
from app.engine.features.calendar import day_number
from app.platform.runtime import Runtime

_DIGEST = np.dtype("<u4")


def store_trace(session: Session, version_id: str, trace: Trace) -> None:
    last_day = None if isnan(trace.last_day) else trace.last_day
    digests = None if trace.digests is None else trace.digests.astype(_DIGEST).tobytes()
    session.add(TraceRow(version_id=version_id, last_day=last_day, digests=digests))


def forget_leads(row: TraceRow, ids: Collection[str]) -> int:
    """How many checksums went."""
    known = np.frombuffer(row.digests or b"", _DIGEST)
    if (theirs := np.isin(known, [crc32(each.encode()) for each in ids])).any():
        row.digests = known[~theirs].tobytes()
    return int(theirs.sum())


def with_its_trace(runtime: Runtime, version: LoadedVersion) -> TrainedVersion:
    with runtime.database.read() as session:
        row = session.get(TraceRow, version.id)
    trace, recipe = None, version.lineage.recipe
    if row:
        digests = None if row.digests is None else np.frombuffer(row.digests, _DIGEST)
        trace = Trace(nan if row.last_day is None else row.last_day, digests)
    elif (
        recipe and recipe.has_cut_off and (day := max(recipe.cut_offs, default=recipe.exports_end))
    ):
        trace = Trace(day_number(day))
    return replace(with_its_past(runtime, version), trace=trace)
