"""Who is persuaded and who is put off: a treatment's measured effect, by the values of a column."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from app.engine.families.uplift.figures import Group
from app.engine.features.encodings import LABEL_WORDS, learn_category
from app.engine.features.frame import Frame, Source, Values
from app.engine.scorecard.messages import plain_number
from app.engine.stats.arrays import Floats, Integers, sums_by
from app.engine.stats.measures import Z95
from app.engine.stats.uplift import HeldOutTest
from app.engine.tables.table import Levels

# As much as a reader takes in.
_MOST_COLUMNS = 4
_QUARTILES = (0.25, 0.5, 0.75)
# A smaller group's effect is too unsure to show.
_SMALLEST_SHARE = 0.04
# The chance that any column which makes no difference is shown.
_NOISE_PASSES = 0.05


def telling_groups(
    test: HeldOutTest, arm: int, leads: Frame, sources: Sequence[Source]
) -> list[Group]:
    """Of the columns whose groups differ by Cochran's Q, those that do so most clearly."""
    by_column = [_groups(test, arm, source, leads.columns[source.name]) for source in sources]
    tested = [(_p_value(groups), groups) for groups in by_column if len(groups) > 1]
    clear = [each for each in tested if each[0] < _NOISE_PASSES / len(tested)]
    clearest = sorted(clear, key=lambda each: each[0])[:_MOST_COLUMNS]
    return [group for _, groups in clearest for group in groups]


def _groups(test: HeldOutTest, arm: int, source: Source, values: Values) -> list[Group]:
    weights = test.held_out.weights
    codes, labels = _bins(source, values, weights)
    shares = sums_by(codes, weights, len(labels)) / weights.sum()
    groups = []
    for code in np.flatnonzero(shares >= _SMALLEST_SHARE):
        effect, low, high = test.mean(test.measured[arm], codes == code)
        figures = {"share": shares[code], "effect": effect, "low": low, "high": high}
        groups.append(Group(column=source.name, values=labels[code], **figures))
    return groups


def _bins(source: Source, values: Values, weights: Floats) -> tuple[Integers, list[str]]:
    if isinstance(values, Levels):
        encoding = learn_category(values, weights, pool_few=True)
        labels = [LABEL_WORDS.get(label, label) for label in encoding.labels]
        return encoding.encode(values).astype(np.intp), [*labels, "unknown"]
    blank = np.isnan(values)
    if source.type == "boolean" or blank.all():
        return np.where(blank, 2, values > 0).astype(np.intp), ["no", "yes", "blank"]
    tops = np.unique(np.quantile(values[~blank], [*_QUARTILES, 1], method="inverted_cdf"))
    codes = np.searchsorted(tops, values)  # A blank comes after the last.
    ends = ([values[codes == code].min(), top] for code, top in enumerate(tops))
    ranges = [" to ".join(dict.fromkeys(map(plain_number, each))) for each in ends]
    return codes, [*ranges, "blank"]


def _p_value(groups: list[Group]) -> float:
    effects = np.array([group.effect for group in groups])
    errors = np.array([group.high - group.effect for group in groups]) / Z95
    precisions = 1 / np.maximum(errors, 1e-9) ** 2
    statistic = precisions @ (effects - np.average(effects, weights=precisions)) ** 2
    return float(special.chdtrc(len(groups) - 1, statistic))
