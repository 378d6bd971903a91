"""What all decisions have in common: figures, and the user's rows with ours added."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

import polars as pl
from pydantic import BaseModel, ConfigDict, Field

from app.engine.roles.role import Role
from app.errors import FINDING, Note

# Takes the share of the work that is done, and raises once the work is no longer wanted.
OnProgress: TypeAlias = Callable[[float], None]


class Described(BaseModel):
    """Figures whose docstrings describe them to the user."""

    model_config = ConfigDict(from_attributes=True, use_attribute_docstrings=True)


class Skipped(Described):
    reason: str
    """A stable name for the cause, for programs."""
    rows: int
    """How many rows it applies to."""
    message: str
    """The cause in words."""
    finding: str | None = Field(None, description=FINDING, exclude_if=lambda text: text is None)


class DecisionFigures(Described):
    rows: int | None = None
    """How many rows the data set has."""
    skipped: list[Skipped] = Field(default_factory=list)
    """The rows that count in no figure, by cause."""
    roles: list[Role] = Field(default_factory=list)
    """What columns of the data set were taken for, such as the opt-outs that were obeyed."""
    notes: list[Note] = Field(default_factory=list)
    """What the service decided or noticed."""


@dataclass(frozen=True)
class Result:
    figures: DecisionFigures
    rows: Iterable[pl.DataFrame]
    sort_by: str | None = None
