"""Which reports' links a withdrawal ends."""

import sqlalchemy as sa

from app.api.decisions.registry import KINDS
from app.api.models.references import find_version
from app.api.models.tables import Version
from app.api.record import track_records
from app.api.report_links import Subject, withdraw_links
from app.platform.runtime import Runtime


def withdraw(runtime: Runtime, subject: Subject, reference: str) -> None:
    """A model's bare name means all its versions, as it does in a deletion."""
    if subject == "model":
        with runtime.database.read() as session:
            of_the_name = session.scalars(sa.select(Version.id).filter_by(name=reference)).all()
            ids = of_the_name or [find_version(session, reference).id]
    elif subject == "record":
        ids = list(filter(None, [track_records.read(runtime, reference).id]))
    else:
        ids = [KINDS[subject].get(runtime, reference).id]
    withdraw_links(runtime, ids)
