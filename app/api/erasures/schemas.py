from datetime import datetime
from typing import Annotated, Literal, TypeAlias

from pydantic import ConfigDict, Field, field_validator

from app.engine.people.identifiers import as_identifiers
from app.errors import Note
from app.platform.jobs.schemas import JobState
from app.platform.schemas import Answer, RequestBody

MOST_VALUES = 1000
PlaceKind: TypeAlias = Literal[
    "dataset", "campaign", "valuation", "forecast", "scores", "outcomes", "sync", "version", "text"
]
_Text = Annotated[str, Field(max_length=320, pattern=r"^[^\x00]*$")]


class ErasureRequest(RequestBody):
    model_config = ConfigDict(
        coerce_numbers_to_str=True,
        json_schema_extra={"examples": [{"values": ["jo@example.com"]}]},
    )

    values: Annotated[list[_Text], Field(min_length=1, max_length=MOST_VALUES)]
    """The person's ids and e-mail addresses, in any letter case. They are not kept."""
    also_in: Annotated[list[_Text], Field(max_length=10_000)] | None = None
    """If you were asked: the data sets and models in which a doubtful match is this person."""

    @field_validator("values")
    @classmethod
    def _tell_somebody_apart(cls, values: list[str]) -> list[str]:
        for place, identifier in enumerate(as_identifiers(values), 1):
            if not identifier:
                raise ValueError(f"value {place} is blank, or an id that a spreadsheet has rounded")
        return values


class Touched(Answer):
    kind: PlaceKind
    """What it is. `scores` and `outcomes` are a model's, and `text` is any other stored text."""
    id: str
    """Its id, a model's name, or for `text` the database's table."""
    name: str
    """The name that you know it by."""
    rows: int = 0
    """How many of the person's rows were deleted."""
    cells: int = 0
    """In how many other cells or texts their address, their id or a quotation was replaced."""


class LeftAlone(Answer):
    id: str
    """A data set's id, with `/column` if need be, or a model's name. `also_in` takes it."""
    name: str
    """The name that you know it by."""
    column: str | None = None
    """The column that has the same id or address."""


class ErasureResult(Answer):
    erased: list[Touched] = Field(default_factory=list)
    """What was erased where. A data set that had no other rows is deleted."""
    left_alone: list[LeftAlone] = Field(default_factory=list)
    """Where the same id or address was taken for somebody else's."""
    notes: list[Note] = Field(default_factory=list)
    """What was not found, and what is out of reach."""


class ErasureAnswer(ErasureResult, JobState):
    id: str
    """Its id, for reading it later."""
    rows: int
    """How many rows were deleted in all."""
    created_by: str | None
    """The name of the key that asked for it."""
    created_at: datetime
    """When it was asked for."""
