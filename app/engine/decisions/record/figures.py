"""What a track record says, as the API gives it."""

from datetime import date

from pydantic import Field

from app.engine.decisions.record.alarm import Standing
from app.engine.decisions.result import Described, Skipped
from app.engine.roles.outcomes import Meaning
from app.engine.roles.role import Role
from app.errors import Note


class Promised(Described):
    leads: int = 0
    """How many leads count, each once and by its first score. Where a score is for a set time,
    such as a month, a lead counts once for each."""
    wins: int = 0
    """How many of them have been won. For a model of churn, how many have left."""
    expected_wins: float = 0.0
    """How many their scores promised by now, given the time that each has had."""
    expected_wins_low: float = 0.0
    """The low end of that number's 95% range, for luck and for the model's own error."""
    expected_wins_high: float = 0.0
    """The high end of that range."""
    expected_wins_later: float = 0.0
    """How many more the scores promised for the time that is still to pass."""


class _Grade(Described):
    grade: str
    """The grade of the first score, by the version that gave it."""


class GradeRecord(Promised, _Grade):
    """The leads of one grade."""


class _Month(Described):
    month: str
    """The month of the first score, such as `2026-03`."""


class MonthRecord(Promised, _Month):
    grades: list[GradeRecord]
    """The month's leads by grade."""


class _Version(Described):
    version: int
    """The version that gave the first score."""


class VersionRecord(Promised, _Version):
    grades: list[GradeRecord]
    """The version's leads by grade."""


class _Verdict(Described):
    verdict: str
    """What was promised and what came, in words."""
    standing: Standing = "too_early"
    """Whether the newest leads are `in_range`, `below` or `above` it, by a test that allows for
    being looked at every day. It is `too_early` until ten wins are due."""


class TrackRecord(Promised, _Verdict):
    meaning: Meaning = "win"
    """Whether the outcome is a `win` or a departure, `churn`."""
    as_of: date | None = None
    """The day of the newest outcomes. Null before the first."""
    in_play: int = 0
    """Leads whose time is not up. They count for the part that has passed if the model knows its
    sales cycle, and otherwise not yet."""
    grades: list[GradeRecord] = Field(default_factory=list)
    """From A to D."""
    months: list[MonthRecord] = Field(default_factory=list)
    """Oldest first."""
    versions: list[VersionRecord] = Field(default_factory=list)
    """Oldest first."""
    skipped: list[Skipped] = Field(default_factory=list)
    """The leads that are no fair test, by cause."""
    roles: list[Role] = Field(default_factory=list)
    """What the columns of the newest outcomes were taken for."""
    notes: list[Note] = Field(default_factory=list)
    """What the service decided or noticed."""
