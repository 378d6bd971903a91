"""Who the typical lead is, and where holding the other columns still would mislead."""

from collections.abc import Sequence

import numpy as np

from app.engine.explaining.effects import Point
from app.engine.explaining.number_formats import column_value
from app.engine.explaining.vocabulary import Vocabulary
from app.engine.features.encodings import CategoryEncoding
from app.engine.scorecard.messages import listed
from app.engine.scorecard.scorecard import Equation
from app.engine.stats.links import Link
from app.engine.training.effects import MarginalEffect
from app.engine.training.figures import Driver

# Any two of ten deciles are compared, so a gap must be this many standard errors to be no chance.
_CLEAR_GAP = 4.0
# Of the height that the two lines span together. A reader takes a smaller slope for level.
_VISIBLE_SHARE = 0.05


def describe_typical(words: Vocabulary, equation: Equation, drivers: Sequence[Driver]) -> str:
    """The strongest columns come first, since a long list is cut."""
    encodings = equation.recipe.encodings
    shares = {driver.column: driver.share for driver in drivers}
    medians, mixed = [], []
    for column in sorted(equation.contributions.columns, key=lambda name: -shares.get(name, 0)):
        encoding = encodings[column]
        if isinstance(encoding, CategoryEncoding) or encoding.kind == "boolean":
            mixed.append(column)
        else:
            medians.append(f"{column} {column_value(encoding.typical)}")
    traits = []
    if medians:
        traits.append(f"has the median of each number ({listed(medians)})")
    if mixed:
        traits.append(f"is an average of all {words.one}s in {listed(mixed)}")
    return f"The typical {words.one} {' and '.join(traits) or 'is like any other'}."


def against_the_data(
    words: Vocabulary, link: Link, equation: Equation, effect: MarginalEffect
) -> str | None:
    """A caution if the typical lead's score rises where the real leads' falls, or the reverse."""
    profile, column = effect.profile, effect.column
    if profile is None or not profile.moves_with:
        return None
    real, errors = np.array(profile.scores), np.array(profile.std_errors)
    typical = link.mean(Point(equation, {}).scores(column, np.array(profile.values)))
    lower, higher = np.triu_indices(len(real), 1)
    real_change, typical_change = real[higher] - real[lower], typical[higher] - typical[lower]
    is_opposed = (
        (np.sign(real_change) != np.sign(typical_change))
        & (abs(real_change) > _CLEAR_GAP * np.hypot(errors[lower], errors[higher]))
        & (abs(typical_change) > _VISIBLE_SHARE * np.ptp([real, typical]))
    )
    if not is_opposed.any():
        return None
    pair = np.argmax(is_opposed * abs(typical_change))
    start, end = (column_value(profile.values[ends[pair]]) for ends in (lower, higher))
    own, theirs = ("rises", "falls") if typical_change[pair] > 0 else ("falls", "rises")
    return (
        f"As {column} goes from {start} to {end}, the score {theirs} among the real {words.one}s, "
        f"who also differ in {' and '.join(profile.moves_with)}. It {own} only with all else held "
        "still, so do not read that as a trend in your data."
    )
