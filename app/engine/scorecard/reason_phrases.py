"""How a reason words a lead's own value: "15 page views, against a typical 4"."""

import re
from typing import Any, NamedTuple

import numpy as np

from app.engine.features.encodings import (
    LABEL_WORDS,
    RARE_LABEL,
    CategoryEncoding,
    Encoding,
    NumberEncoding,
)
from app.engine.features.frame import Source
from app.engine.features.traits import FREE_MAIL
from app.engine.scorecard.reason_numbers import numeral

# The states of a number. One that does not fit its column's usual wording has `PLAIN` added.
# A category's states are its codes, and then one for a blank.
BELOW, ABOVE, BLANK, PLAIN = range(4)

_DAYS_IN = {"days": 1, "weeks": 7, "months": 30, "quarters": 91, "years": 365}
# A pasted paragraph must not crowd out the other reasons.
_LONGEST_VALUE = 40
# What stands before the first of these says what a column counts: "days since the last visit".
_PREPOSITION = re.compile(r" (?:in|since|of|per|on|to|from|with|at|as|for|until|last|so far)\b")
# In a combined table, such a column is blank for a lead with no event.
_NEVER = re.compile(r"days since the (?:first|last) (.+)")
_PLURAL = re.compile(r"(?:[a-z]+ )*[a-z]{2,}[^siu\W]s")


class Phrase(NamedTuple):
    """The lead's own value goes between the two, if there is an `after`."""

    before: str
    after: str | None = None


def phrases(source: Source, encoding: Encoding) -> list[Phrase]:
    """One for each state of the column."""
    if isinstance(encoding, CategoryEncoding):
        verb = "is on a" if source.type == "date" else "is"
        levels = [
            Phrase(f"{source.name} is a rare value", "")
            if label == RARE_LABEL
            else Phrase(f"{source.name} {verb} {LABEL_WORDS.get(label, label)}")
            for label in encoding.labels
        ]
        return [*levels, Phrase(f"{source.name} is new"), Phrase(f"{source.name} is blank")]
    subject = f"{time_unit(source)} since {source.name}" if source.days_a_unit else source.column
    against = f", against a typical {numeral(encoding.typical)}"
    plain = Phrase(f"{subject} is ", against)
    if encoding.kind == "boolean":
        usual = [Phrase(f"{subject} {answer}") for answer in _no_and_yes(source)]
    elif source.days_a_unit or _is_a_count(subject, encoding):
        usual = [Phrase("", f" {subject}{against}")] * 2
    else:
        usual = [plain] * 2
    blank = "holds no address" if source.trait == FREE_MAIL else "is blank"
    never = _NEVER.fullmatch(source.name) if source.combined_in else None
    blank = f"no {never[1]} so far" if never else f"{source.column} {blank}"
    return [*usual, Phrase(blank), plain, plain]


def number_state(encoding: NumberEncoding, value: Any) -> Any:
    """For a number that is not blank, or an array of them."""
    if encoding.kind == "boolean":
        misfit = (value != 0) & (value != 1)
    else:
        # "1 page views" is wrong, and a spreadsheet would take "-2 page views" for a formula.
        misfit = (value == 1) | (value < 0)
    above = value > encoding.typical
    if isinstance(value, np.ndarray):
        return above.view(np.int8) + PLAIN * misfit.view(np.int8)
    return above + PLAIN * misfit


def rare_value(key: str) -> str:
    """What follows "a rare value". It is never an address."""
    return "" if "@" in key or len(key) > _LONGEST_VALUE else f" ({key})"


def time_unit(source: Source) -> str:
    days = source.days_a_unit or 1
    return min(_DAYS_IN, key=lambda unit: abs(_DAYS_IN[unit] - days))


def _no_and_yes(source: Source) -> tuple[str, str]:
    if source.trait == FREE_MAIL:
        return "is not a free-mail address", "is a free-mail address"
    if source.trait:
        return f"lacks '{source.trait}'", f"has '{source.trait}'"
    return "is no", "is yes"


def _is_a_count(name: str, encoding: NumberEncoding) -> bool:
    """Whether a number reads well before the name, as with "page views" and not "tenure"."""
    counted = _PREPOSITION.split(" ".join(name.replace("_", " ").lower().split()))[0]
    whole = all(float(x).is_integer() for x in (encoding.low, encoding.typical))
    return whole and encoding.low >= 0 and bool(_PLURAL.fullmatch(counted))
