"""A trained model with what was stored beside it."""

from collections.abc import Callable
from dataclasses import dataclass

from app.engine.families.equation_model import EquationModel
from app.engine.scorecard.messages import NOT_RELIABLE
from app.engine.stats.arrays import Integers
from app.engine.training.figures import Figures
from app.engine.training.history import History
from app.engine.training.specification import Specification
from app.errors import Note


@dataclass(frozen=True)
class Trace:
    """Enough to tell the rows that a version learnt from, without keeping them.

    `last_day` is the last day of arrival, or the last cut-off, that it knew. It is NaN if its rows
    had no dates. `digests` are the checksums of its leads' ids.
    """

    last_day: float
    digests: Integers | None = None


@dataclass(frozen=True)
class TrainedVersion:
    """`past` reads the rows that it learnt from, or gives None if they are not stored."""

    model: EquationModel
    figures: Figures
    request: Specification
    past: Callable[[], History | None]
    trace: Trace | None = None


def standing_cautions(trained: Figures) -> list[Note]:
    """What every decision made with a model has to say about it."""
    by_chance = trained.validation and trained.validation.ranks_by_chance
    cautions = [each for each in trained.notes if each.get("caution")]
    return [NOT_RELIABLE, *cautions] if by_chance else cautions
