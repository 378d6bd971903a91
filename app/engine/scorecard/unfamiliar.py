"""Values in a list of leads that training did not prepare a model for.

One such lead gets a note. A total over many of them needs a count, or cannot be given at all.
"""

import numpy as np

from app.engine.features.encodings import CategoryEncoding, NumberEncoding
from app.engine.features.frame import Frame, is_blank, take
from app.engine.scorecard.messages import Line, range_seen
from app.engine.scorecard.scorecard import Scorecard
from app.engine.stats.arrays import Floats, Mask
from app.engine.tables.table import Levels
from app.errors import Note, Problem

# A few leads far out of range are outliers. So many, if most of the list, are another unit.
_FEWEST_TO_REFUSE = 10
# So much more of a column blank than in training is worth a note.
_MORE_BLANKS = 0.25


def check_list(model: Scorecard, frame: Frame, counted: Mask) -> list[Note]:
    """Notes on the rows that go into a total. A column that is on another scale is refused."""
    rows, notes = np.flatnonzero(counted), list[Note]()
    if not len(rows):
        return notes
    lines: dict[str, Line] = {}
    for equation in (*reversed(model.equations.values()), model.main):
        lines |= model.lines(equation)
    for source in model.columns:
        name = source.name
        if name not in lines or source.trait:
            continue
        encoding, values = lines[name].encoding, take(frame.columns[name], rows)
        unfamiliar, blanks = lines[name].is_unfamiliar(values).sum(), is_blank(values).sum()
        if isinstance(encoding, CategoryEncoding):
            code, what = "unseen_value", "a value not seen in training, scored as average,"
            if not encoding.unlisted_is_average:
                what = "a value that was rare or absent in training, scored as rare,"
        else:
            assert not isinstance(values, Levels)
            if not source.days_a_unit:
                _require_same_scale(name, encoding, values)
            code, what = (
                "out_of_range",
                f"a number outside those of training ({range_seen(encoding)})",
            )
        if unfamiliar and name != model.clock_column:
            message = f"'{name}' has {what} in {unfamiliar:,} of {len(rows):,} rows."
            notes.append(Note(code=code, message=message, column=name))
        usual = model.spreads[name].shares[-1]
        if blanks > (usual + _MORE_BLANKS) * len(rows) * source.had_blanks:
            message = (
                f"'{name}' is blank in {blanks:,} of {len(rows):,} rows, against {usual:.0%} in "
                "training."
            )
            notes.append(Note(code="blank_value", message=message, column=name))
    return notes


def _require_same_scale(name: str, encoding: NumberEncoding, values: Floats) -> None:
    width = encoding.high - encoding.low
    far = np.abs(values - (encoding.low + width / 2)) > width
    if far.sum() >= max(_FEWEST_TO_REFUSE, np.count_nonzero(~np.isnan(values)) / 2):
        raise Problem(
            "column_out_of_range",
            f"'{name}' is far outside its range in training ({range_seen(encoding)}) in "
            f"{far.sum():,} of {len(values):,} rows, so a total would be a guess. Check that it "
            "has the same unit, or train on data that covers these values, or without the column.",
            remedy="To train without it, name it in `exclude`.",
            column=name,
        )
