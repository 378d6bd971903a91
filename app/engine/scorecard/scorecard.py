"""The one description of fitted equations, from which a lead, a table and the reasons all come.

An equation is a base plus a table for each column or pair (`contributions`). Its `Line`s say
what to note about each column. A back end only walks through these.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import BaseModel, Field

from app.engine.features.frame import Frame, Source
from app.engine.features.recipe import Recipe
from app.engine.features.squares import Squares
from app.engine.scorecard.contributions import Contributions
from app.engine.scorecard.messages import NOT_RELIABLE, NOT_VALIDATED, Line
from app.engine.scorecard.spread import Spread
from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.links import LINKS, Kind, Link
from app.engine.stats.threads import in_parallel
from app.engine.tables.values import parse_boolean
from app.errors import Note

MAIN = "main"
POOLED = "pooled"
# The one input of a follow-up equation that comes from the main score, and not from the lead.
INVERSE_MILLS = "inverse_mills"
# In a sample from a randomised test, each row's arm. No user's column starts with a space.
ARM = " arm"
_GRADES = 4
# A percentile has one decimal.
RANKS = 1000
# The contributions of so many rows fit a core's cache.
CHUNK_ROWS = 32_768


class Equation(BaseModel, frozen=True):
    """Coefficients in the data's own units. They are stored apart from the rest, as table rows.

    The columns in `no_reasons` move the score, but not clearly more than noise would.
    """

    recipe: Recipe
    squares: Squares
    no_reasons: list[str] = []
    coefficients: list[float] = Field(exclude=True)

    @cached_property
    def contributions(self) -> Contributions:
        return Contributions(self.recipe, np.array(self.coefficients), self.squares)

    def moved_by(self, change: Floats) -> "Equation":
        coefficients = (self.coefficients + change).tolist()
        return Equation(recipe=self.recipe, squares=self.squares, coefficients=coefficients)

    def scores(self, frame: Frame) -> Floats:
        """`x·b` for each row."""
        parts = self.contributions

        def score(start: int) -> Floats:
            chunk = frame.slice(start, CHUNK_ROWS)
            return parts.total(parts.by_column(self.recipe.encode(chunk), chunk.rows))

        return np.concatenate([[], *in_parallel(score, range(0, frame.rows, CHUNK_ROWS))])


class Segment(BaseModel, frozen=True):
    label: str
    equation: str


class Treatments(BaseModel, frozen=True):
    """The arms of a randomised test, in the user's spelling. A `control` of None is a blank.

    The main equation is the control's. Each of `arms` has one that adds to its score.
    `direction` is −1 if the treatments are meant to prevent the outcome, as with churn.
    """

    column: str
    control: str | None
    arms: list[str]
    direction: Literal[1, -1] = 1

    @property
    def equations(self) -> list[str]:
        return [f"treatment={arm}" for arm in self.arms]

    @property
    def word_for_wins(self) -> str:
        return "wins" if self.direction > 0 else "stayers"


class Scorecard(BaseModel, frozen=True):
    """`segments` has those with an equation of their own, by key; all others use the main one.

    `ranks` are evenly spaced quantiles of the training rows' scores. `other_columns` were in the
    training data and are not read, so a lead's field of such a name is no typo.
    An `unreliable` one did no better than chance, so it gives no reasons and one grade to all.
    With `treatments`, the ranks, grades and reasons are those of the best arm's uplift.
    """

    # What a score calls the main equation's value.
    value_name: ClassVar[str] = "probability"
    # Further fields of a score, each with the equation that gives it.
    follow_ups: ClassVar[Mapping[str, str]] = {}

    kind: Kind
    columns: list[Source] = []
    other_columns: list[str] = []
    id_column: str | None = None
    equations: dict[str, Equation] = {}
    segment_by: str | None = None
    segments: dict[str, Segment] = {}
    treatments: Treatments | None = None
    ranks: list[float] = []
    spreads: dict[str, Spread] = {}
    unreliable: bool = False
    unvalidated: bool = False  # Imported coefficients, which are taken as unreliable until judged.

    @property
    def main(self) -> Equation:
        return self.equations[MAIN]

    @property
    def link(self) -> Link:
        return LINKS[self.kind]

    @property
    def clock_column(self) -> str | None:
        """A column that grows with time, and so passes its range in training as a rule."""
        return None

    @property
    def clock_unit(self) -> str | None:
        """The unit of `clock_column`, which is the time that a probability covers."""
        return None

    @property
    def sources(self) -> dict[str, Source]:
        return {source.name: source for source in self.columns}

    @property
    def fields(self) -> list[Source]:
        """What a lead has to bring. A title is one field, however many of its words are read."""
        as_text = {"type": "category", "trait": None, "trait_of": None}
        fields = {
            each.column: each.model_copy(update={"name": each.column, **as_text})
            if each.trait
            else each
            for each in self.columns
        }
        return list(fields.values())

    @property
    def squares(self) -> Squares:
        sources = self.sources
        return Squares.among(sources, sources)

    def lines(self, equation: Equation) -> dict[str, Line]:
        """One for each of the lead's own columns that the equation reads."""
        sources, encodings = self.sources, equation.recipe.encodings.items()
        return {name: Line(sources[name], each) for name, each in encodings if name in sources}

    def gives_reason(self, equation: Equation) -> list[bool]:
        """For each of the equation's contributions."""
        sources, columns = self.sources, equation.contributions.columns
        silent = set(columns if self.unreliable else equation.no_reasons)
        return [name in sources and name not in silent for name in columns]

    @property
    def grades(self) -> str:
        """From the lowest quarter of the training rows' scores to the highest."""
        return "CCCC" if self.unreliable else "DCBA"

    @property
    def standing_notes(self) -> list[Note]:
        """What every one of its scores says."""
        if self.unvalidated:
            return [NOT_VALIDATED]
        return [NOT_RELIABLE] if self.unreliable else []

    def segment_of(self, key: str | None) -> Segment | None:
        """The segment with its own equation, if any. Yes and no may be spelt in any way."""
        if key is None:
            return None
        return self.segments.get(key) or self._yes_or_no_segments.get(_flag(key))

    @cached_property
    def _yes_or_no_segments(self) -> dict[bool | None, Segment]:
        by_flag = {_flag(key): segment for key, segment in reversed(self.segments.items())}
        return {} if None in by_flag else by_flag

    def routes(self, frame: Frame) -> Iterator[tuple[str, Equation, Integers | slice, Frame]]:
        """Each equation that serves some of the rows: its label, the rows and their part."""
        if self.segment_by is None:
            yield POOLED, self.main, slice(None), frame
            return
        levels = frame.levels(self.segment_by)
        segments = [Segment(label=POOLED, equation=MAIN), *self.segments.values()]
        number: dict[Segment | None, int] = {each: index for index, each in enumerate(segments)}
        lookup = [number.get(self.segment_of(key), 0) for key in levels.keys]
        route = np.array([*lookup, 0])[levels.codes]
        for index, segment in enumerate(segments):
            if len(rows := np.flatnonzero(route == index)):
                yield segment.label, self.equations[segment.equation], rows, frame.take(rows)

    def scores(self, frame: Frame) -> Floats:
        scores = np.empty(frame.rows)
        for _, equation, rows, part in self.routes(frame):
            scores[rows] = equation.scores(part)
        return scores

    def values(self, frame: Frame) -> Floats:
        """Probabilities, or predicted amounts."""
        values: Floats = self.link.mean(self.scores(frame))
        return values

    @property
    def arm_equations(self) -> list[Equation]:
        names = self.treatments.equations if self.treatments else []
        return [self.equations[name] for name in names]

    def chances_by_arm(self, frame: Frame) -> Floats:
        """A row for the control, and one for each treatment."""
        added = [np.zeros(frame.rows), *(each.scores(frame) for each in self.arm_equations)]
        chances: Floats = self.link.mean(self.scores(frame) + np.array(added))
        return chances

    def uplift(self, treated: Any, untreated: Any) -> Any:
        """From two chances, or from arrays of them."""
        assert self.treatments is not None
        return self.treatments.direction * (treated - untreated)

    def ranking_scores(self, frame: Frame) -> Floats:
        """What `ranks` are the quantiles of."""
        if self.treatments is None:
            return self.scores(frame)
        chances = self.chances_by_arm(frame)
        best: Floats = self.uplift(chances[1:], chances[0]).max(axis=0)
        return best


def _flag(key: str) -> bool | None:
    try:
        return parse_boolean(key)
    except ValueError:
        return None


def rank_between(below: Any, not_above: Any) -> tuple[Any, Any]:
    """The percentile and the index in `grades` of a score with so many `ranks` under it.

    Equal scores share the middle of the ranks that they span.
    """
    rank = (below + not_above) // 2
    return rank / (RANKS / 100), (rank - (rank == RANKS)) * _GRADES // RANKS
