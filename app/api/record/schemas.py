from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import Field

from app.api.decisions.campaigns.schemas import OutcomeFile
from app.api.report_links import Reported
from app.engine.decisions.record.figures import TrackRecord
from app.engine.decisions.record.outcomes import OutcomeTerms
from app.platform.paging import Page
from app.platform.schemas import Answer

# Ten years. No sale is waited for longer.
_LONGEST_WAIT = 3650


class PastScore(Answer):
    scored_at: datetime
    """When the score was given."""
    version: int
    """The version that gave it."""
    probability: float | None = None
    """The chance of the outcome, from 0 to 1."""
    prediction: float | None = None
    """A linear model's amount, in its place."""
    grade: str
    """From A to D."""


class ScoreHistory(Page[PastScore]):
    trend: Literal["rising", "falling", "steady"] | None = Field(
        description="How the newest score compares with that of a month before it, or else with "
        "the first. Null with fewer than two scores."
    )
    summary: str = Field(description="The same in words.")


class DatedOutcomeFile(OutcomeFile):
    close_column: str | Literal[False] | None = None
    """The column that says when each outcome came. Omitted: it is found; false for none."""
    as_of: Annotated[date, Field(ge=date(1970, 1, 1), le=date(9000, 1, 1))] | None = None
    """When the outcomes were read. Omitted: the newest date in the file if its wins are dated,
    and otherwise the day of its upload."""

    def terms(self) -> OutcomeTerms:
        return OutcomeTerms(**self.model_dump(include=set(OutcomeTerms.__dataclass_fields__)))


class OutcomesRequest(DatedOutcomeFile):
    date_column: str | Literal[False] | None = None
    """The column that says when each lead came in. Omitted: the model's; false for none."""
    maturity_days: Annotated[float, Field(ge=0, le=_LONGEST_WAIT)] | None = None
    """For a model that learnt no sales cycle: the days that a lead needs for its outcome, or that a
    risk of leaving is for. It is remembered."""


class TrackRecordAnswer(TrackRecord, Reported):
    """While `status` is not `ready`, the figures are those from before the new outcomes."""

    subject = "record"

    model: str
    """The model's name. The record covers all its versions."""
