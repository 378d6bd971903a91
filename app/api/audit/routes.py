from datetime import datetime
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, Query

from app.api.audit import recording  # noqa: F401  (It listens to every session.)
from app.api.audit.tables import AuditEntry
from app.platform.paging import Page, PagingDep, read_page
from app.platform.runtime import RuntimeDep
from app.platform.schemas import Answer
from app.platform.search import matching

router = APIRouter(prefix="/v1/audit", tags=["Privacy"])

Search = Annotated[
    str, Query(max_length=200, description="Words from a key's name, an action or a subject.")
]


class AuditAnswer(Answer):
    at: datetime
    """When it was done."""
    key_name: str
    """The name of the key, `LEADLIFT_API_KEY`, or `sync` with the id of one that acted alone."""
    action: str
    """Such as `dataset.created`, `version.promoted` or `key.revoked`."""
    subject: str
    """The id of what was changed, or a version's `name@3`."""
    subject_name: str | None
    """The name that it had then, if any."""


@router.get("")
def list_changes(runtime: RuntimeDep, paging: PagingDep, search: Search = "") -> Page[AuditAnswer]:
    """Who changed what, by the API or the console, newest first. It needs an admin key."""
    texts = (AuditEntry.key_name, AuditEntry.action, AuditEntry.subject, AuditEntry.subject_name)
    query = sa.select(AuditEntry).where(matching(search, *texts))
    with runtime.database.read() as session:
        rows, cursor = read_page(session, query, paging, order=[AuditEntry.number])
    return Page(items=list(map(AuditAnswer.model_validate, rows)), next_cursor=cursor)
