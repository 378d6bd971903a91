"""What a model's report says, apart from how it is laid out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from app.engine.explaining.charts import SERIES, Chart
from app.engine.explaining.drivers import ColumnEffects, column_effects
from app.engine.explaining.number_formats import counted, number
from app.engine.explaining.response_curves import Dots, response_curves
from app.engine.explaining.typical_lead import describe_typical
from app.engine.explaining.vocabulary import Vocabulary
from app.engine.money.economics import Economics
from app.engine.money.profit import Targeting
from app.engine.scorecard.scorecard import MAIN, Scorecard
from app.engine.stats.held_out import HeldOut
from app.engine.training.effects import MarginalEffect
from app.engine.training.figures import Coefficient, Figures, SegmentFigures, Validation
from app.engine.training.history import History

# As much as a reader takes in from one table, and from each of the segments' cards beside it.
_MOST_DRIVERS = 10
_MOST_LEVELS = 5
_MOST_SEGMENT_DRIVERS = 4
_MOST_SEGMENT_LEVELS = 2


@dataclass(frozen=True)
class Evidence:
    """What was stored with a version. `history` gives None once the data set is deleted."""

    figures: Figures
    validation: Validation
    held_out: HeldOut
    effects: Mapping[str, Sequence[MarginalEffect]]
    economics: Economics | None
    history: Callable[[], History | None]


@dataclass(frozen=True)
class KeyFigure:
    label: str
    value: str
    detail: str = ""


@dataclass(frozen=True)
class FamilySection:
    """A part that only one family has. The user's `column` stands at each `{}`."""

    title: str
    text: str
    column: str
    coefficients: Sequence[Coefficient] = ()
    effects: Sequence[ColumnEffects] = ()


@dataclass(frozen=True)
class SegmentCard:
    figures: SegmentFigures
    drivers: list[ColumnEffects]


@dataclass(frozen=True)
class Drivers:
    strongest: list[ColumnEffects]
    weaker: list[str]
    cards: list[SegmentCard]
    curves: list[Chart]
    typical: str
    has_dots: bool


@dataclass
class ModelReport:
    words: Vocabulary
    headline: str
    verdict: str | None
    key_figures: list[KeyFigure]
    charts: list[Chart]
    drivers: Drivers | None = None
    coefficients: Sequence[Coefficient] = ()
    targeting: Targeting | None = None
    shows_deciles: bool = False
    about_validation: str = ""
    about_equation: str = ""
    sections: list[FamilySection] = field(default_factory=list)


def describe_drivers(
    model: Scorecard, words: Vocabulary, evidence: Evidence, dots: Dots | None = None
) -> Drivers:
    figures, effects = evidence.figures, evidence.effects
    columns = column_effects(
        figures.drivers, model.main, effects[MAIN], unit=words.unit, most_levels=_MOST_LEVELS
    )
    ranked = [model.clock_column] if model.clock_column else []
    ranked += [driver.column for driver in figures.drivers if driver.column not in ranked]
    by_label = {segment.value: segment for segment in figures.segments or ()}
    cards = [
        SegmentCard(
            by_label[segment.label],
            column_effects(
                figures.drivers[:_MOST_SEGMENT_DRIVERS],
                model.equations[segment.equation],
                effects[segment.equation],
                unit=words.unit,
                most_levels=_MOST_SEGMENT_LEVELS,
            ),
        )
        for segment in list(model.segments.values())[: len(SERIES)]
    ]
    return Drivers(
        strongest=columns[:_MOST_DRIVERS],
        weaker=[each.column for each in columns[_MOST_DRIVERS:]],
        cards=cards,
        curves=response_curves(model, words, ranked, effects, dots),
        typical=describe_typical(words, model.main, figures.drivers),
        has_dots=dots is not None,
    )


def rows_learnt_from(figures: Figures) -> KeyFigure:
    columns = counted(len(figures.features), "column")
    if figures.rows_used is None and figures.validation:  # Its coefficients were imported.
        return KeyFigure("Rows checked on", number(figures.validation.rows), f"using {columns}")
    return KeyFigure("Rows learnt from", number(figures.rows_used), f"using {columns}")
