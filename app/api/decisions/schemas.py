from datetime import datetime
from typing import Annotated

from pydantic import Field

from app.api.report_links import Reported
from app.engine.tables.filters import MOST_CONDITIONS, Condition
from app.platform.schemas import RequestBody


class RowFilter(RequestBody):
    where: Annotated[list[Condition], Field(max_length=MOST_CONDITIONS)] | None = None
    """Conditions that a row must all meet, such as not having opted out."""


class DecisionRequest(RowFilter):
    model: str
    """A model's name for its live version, or `name@3` for one version."""
    dataset_id: str
    """The data set that holds the people, one a row, or their order log."""
    name: Annotated[str, Field(max_length=200)] | None = None
    """A name for lists, reports and downloads."""


class DecisionAnswer(Reported):
    id: str
    """Its id, for reading or deleting it later."""
    name: str | None
    """The name that you gave it."""
    title: str
    """That name, or else one that says what it was made from."""
    model: str
    """The model's name."""
    version: int
    """The version that scored the rows."""
    dataset_id: str | None
    """The data set that it was made from. Null once that is deleted, and the rows with it."""
    dataset_name: str | None
    """That data set's name."""
    created_at: datetime
    """When it was asked for."""
    created_by: str | None
    """The name of the key that asked for it, if that is known."""
