"""A score's notes and errors. A lone lead and a file share these, so that they read the same."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.engine.features.encodings import CategoryEncoding, Encoding, NumberEncoding
from app.engine.features.frame import Source, Values
from app.engine.scorecard.reason_numbers import may_be_a_year
from app.engine.stats.arrays import Mask
from app.engine.tables.table import Levels
from app.errors import Note

NOT_RELIABLE = Note(
    code="model_not_reliable",
    message="On leads it had not seen, the model did not rank reliably better than chance.",
)
NOT_VALIDATED = Note(
    code="model_not_validated",
    message="Its coefficients were imported, and have not been checked on any leads. Until then "
    "every lead has one grade and no reasons, and a blank counts as 0 or as the reference level.",
)

_EXPECTED = {
    "number": "a number",
    "boolean": "yes or no",
    "date": "a date",
    "category": "one value",
}


def plain_number(value: float) -> str:
    if 1000 <= abs(value) < 1e15:
        return f"{value:.0f}" if may_be_a_year(value) else f"{value:,.0f}"
    return f"{value:.4g}"


def listed(names: Sequence[str], most: int = 10) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def range_seen(encoding: NumberEncoding) -> str:
    return f"{plain_number(encoding.low)} to {plain_number(encoding.high)}"


def unreadable_message(source: Source) -> tuple[str, str]:
    """What stands before and after the value."""
    expected = _EXPECTED["category" if source.trait else source.type]
    return f"'{source.column}' must be {expected}, but it is '", "'."


@dataclass(frozen=True)
class Line:
    """What one equation can say about one column."""

    source: Source
    encoding: Encoding

    @property
    def blank_note(self) -> Note:
        how = "blanks were in training" if self.source.had_blanks else "a typical value"
        return self._note("blank_value", f"is blank, and was scored as {how}")

    @property
    def unfamiliar_note(self) -> Note:
        encoding = self.encoding
        if isinstance(encoding, CategoryEncoding):
            what = "has a value not seen in training, and was scored as average"
            if not encoding.unlisted_is_average:
                what = "has a value that was rare or absent in training, and was scored as rare"
            if encoding.pool_is_reference:
                what = "has a value with no coefficient, and was scored as the reference level"
            return self._note("unseen_value", what)
        how = "was scored as the nearest end" if encoding.held else "the score is an extrapolation"
        how = "was scored as in the last cycle of it" if encoding.cycle else how
        what = f"is outside the range seen in training ({range_seen(encoding)}), and {how}"
        return self._note("out_of_range", what)

    def is_unfamiliar(self, values: Values) -> Mask:
        """A level that was never seen, or a number outside the usual range."""
        if isinstance(self.encoding, CategoryEncoding):
            assert isinstance(values, Levels)
            known = [*map(self.encoding.knows, values.keys), True]
            return ~np.array(known).take(values.codes)
        assert not isinstance(values, Levels)
        low, high = self.encoding.usual_range
        return (values < low) | (values > high)

    def _note(self, code: str, what: str) -> Note:
        column = self.source.column
        return Note(code=code, message=f"'{column}' {what}.", column=column)
