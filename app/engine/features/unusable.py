"""Columns that cannot describe a future lead: ids, people's details, dates and free text."""

import re
from typing import NamedTuple

import numpy as np

from app.engine.features.encodings import RARE_BELOW_ROWS
from app.engine.features.frame import Values, is_blank
from app.engine.roles import names
from app.engine.stats.arrays import Floats, sums_by
from app.engine.tables.table import Levels

# Enough to show a pattern, and few enough to sort for every column.
_SAMPLE_ROWS = 20_000
# Each of these labels is matched in Python.
_SAMPLE_LABELS = 200

# Years within one decade say when leads came in. A wider range is a trait, as founding years are.
_MOST_YEARS_APART = 10
# No CRM's records are older or younger than this.
_FIRST_YEAR, _LAST_YEAR = 1990, 2100
# The same years as yyyymm and as yyyymmdd.
_DATE_RANGES = ((199_001, 210_012), (19_900_101, 21_001_231))
# Seven digits. Smaller numbers under a phone's name count calls or lines.
_SMALLEST_PHONE = 1e6
# An export may list every lead two or three times.
_MOST_COPIES = 3
# A few ids may be there once more than the others.
_MOST_REPEATED_SHARE = 0.02
# Amounts would be equal by chance. So many missing ties have a probability of e⁻¹⁰.
_FEWEST_MISSING_TIES = 10
# Each tie that is there weighs against that many that are missing.
_WEIGHT_OF_A_TIE = 5
# Row numbers go up by one, except where a lead was deleted.
_CONSECUTIVE_SHARE = 0.9
# With an id's name, so many distinct values are proof enough.
_DISTINCT_SHARE_IF_NAMED = 0.9
# Ten digits, as phone numbers and Unix times have.
_SMALLEST_LONG_NUMBER = 1e9
# Beyond 64 bits it is no id.
_LARGEST_LONG_NUMBER = 1e20
# Large amounts are often whole millions, and ids never all are.
_ROUND_AMOUNT = 1e6

# Words are varied if nearly all leads have one that is too rare to learn from.
_RARE_SHARE = 0.9
# An id has a value for each lead, though each may be there `_MOST_COPIES` times.
_ID_VALUES_A_ROW = 0.3
# Without an id's name, only two copies are allowed for.
_UNNAMED_ID_VALUES_A_ROW = 0.45
# An id is one word, bar the odd typo.
_MOST_WORDS_OF_AN_ID = 1.1
# Job titles and company names are shorter on average.
_FEWEST_WORDS_OF_PROSE = 5
# Columns of addresses and phone numbers hold the odd remark.
_MATCHING_SHARE = 0.8

# An address identifies a lead only where no id does.
_EMAIL_RANK, _ID_RANK = 1, 2

_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_PHONE = re.compile(r"\+?[(\d][\d\s()./-]{6,}\d")


class Unusable(NamedTuple):
    """Why a column cannot describe a future lead. `id_rank` is higher for a likelier id column."""

    reason: str
    message: str
    id_rank: float = 0


def why_unusable(name: str, values: Values, counts: Floats) -> Unusable | None:
    blank = is_blank(values)
    known = ~blank if blank.any() else slice(None)
    filled = (values.codes if isinstance(values, Levels) else values)[known]
    if not len(filled):
        return Unusable("constant", "It is blank in every row used.")
    if filled.min() == filled.max() and not blank.any():
        return Unusable("constant", "It has the same value in every row used.")
    # In a table of counts a value has a row or two, and yet many leads.
    most = 1 if names.is_id(name) else None
    if isinstance(values, Levels):
        return _as_text(name, values, values.leads(counts.clip(1, most))[1:])
    sample = np.asarray(filled[:_SAMPLE_ROWS], np.float64)
    return _as_numbers(name, sample, counts[known][:_SAMPLE_ROWS].clip(1, most))


def _as_numbers(name: str, sample: Floats, leads: Floats) -> Unusable | None:
    if names.is_calendar_point(name) and _are_calendar_points(sample):
        return Unusable("date", "It is a point in the calendar, which future leads will not share.")
    if (sample != np.floor(sample)).any():
        return None
    if names.is_phone(name) and np.median(sample) >= _SMALLEST_PHONE:
        return Unusable("phone", "It holds phone numbers.")
    distinct, place = np.unique(sample, return_inverse=True)
    sizes, many = sums_by(place, leads), len(distinct) >= RARE_BELOW_ROWS
    ties = int((sizes != sizes.min()).sum())
    once_each = many and sizes.min() <= _MOST_COPIES and ties < _MOST_REPEATED_SHARE * len(distinct)
    distinct_share = len(distinct) / len(sample)
    if names.is_id(name):
        numbers_rows = once_each or distinct_share > _DISTINCT_SHARE_IF_NAMED
    else:
        numbers_rows = once_each and _are_counted_off(distinct, ties)
    if numbers_rows:
        return Unusable(
            "identifier", "It is an id: it numbers the rows.", _id_rank(name, distinct_share)
        )
    # Revenues in rupiah or won are as long as any id.
    if many and _are_long_and_alike(distinct) and not names.is_money(name):
        message = "It looks like an id, a phone or a timestamp: long numbers of one length."
        return Unusable("identifier", message)
    return None


def _are_calendar_points(sample: Floats) -> bool:
    low, high = float(sample.min()), float(sample.max())
    recent_years = low >= _FIRST_YEAR and high <= min(low + _MOST_YEARS_APART, _LAST_YEAR)
    return recent_years or any(first <= low and high <= last for first, last in _DATE_RANGES)


def _are_counted_off(distinct: Floats, ties: int) -> bool:
    # Among n amounts spread over a range, n² / (2·range) pairs would be equal by chance.
    expected_ties = len(distinct) ** 2 / (2 * (distinct[-1] - distinct[0] + 1))
    avoid_ties = expected_ties > _FEWEST_MISSING_TIES + _WEIGHT_OF_A_TIE * ties
    return bool(avoid_ties or (np.diff(distinct) == 1).mean() > _CONSECUTIVE_SHARE)


def _are_long_and_alike(distinct: Floats) -> bool:
    low, high = distinct[0], distinct[-1]
    one_length = low >= _SMALLEST_LONG_NUMBER and high < min(10 * low, _LARGEST_LONG_NUMBER)
    return bool(one_length and (distinct % _ROUND_AMOUNT).any())


def _id_rank(name: str, distinct_share: float) -> float:
    """The name counts first; the share of distinct values breaks ties."""
    return _ID_RANK + names.is_id(name) + distinct_share / 2


def holds_addresses(name: str, values: Levels, counts: Floats) -> bool:
    """Whether these are the leads' e-mail addresses, and not those of a few owners."""
    sizes = values.leads(counts)[1:]
    return _are_addresses(name, _examples(values, sizes), sizes)


def _examples(values: Levels, sizes: Floats) -> list[str]:
    seen = np.flatnonzero(sizes)
    return [values.labels[level] for level in seen[:: 1 + len(seen) // _SAMPLE_LABELS]]


def _are_varied(sizes: Floats) -> bool:
    return bool(sizes[sizes < RARE_BELOW_ROWS].sum() > _RARE_SHARE * sizes.sum())


def _mostly(pattern: re.Pattern[str], examples: list[str]) -> bool:
    matching = sum(bool(pattern.fullmatch(text)) for text in examples)
    return matching > _MATCHING_SHARE * len(examples)


def _are_addresses(name: str, examples: list[str], sizes: Floats) -> bool:
    return _mostly(_EMAIL, examples) and (_are_varied(sizes) or not names.is_owner(name))


def _as_text(name: str, values: Levels, sizes: Floats) -> Unusable | None:
    seen = np.flatnonzero(sizes)
    examples, varied = _examples(values, sizes), _are_varied(sizes)
    distinct_share = len(seen) / len(values.codes)
    unique = distinct_share >= _ID_VALUES_A_ROW and len(seen) > RARE_BELOW_ROWS and varied
    if _are_addresses(name, examples, sizes):
        return Unusable("email", "It holds e-mail addresses.", _EMAIL_RANK if unique else 0)
    if names.is_person_name(name):
        return Unusable("name", "It holds names.")
    if _mostly(_PHONE, examples) and names.is_phone(name):
        return Unusable("phone", "It holds phone numbers.")
    if not varied or len(seen) <= RARE_BELOW_ROWS:
        return None
    mean_words = float(np.mean([len(text.split()) for text in examples]))
    if mean_words >= _FEWEST_WORDS_OF_PROSE:
        return Unusable("free_text", "It holds free text.")
    like_an_id = mean_words < _MOST_WORDS_OF_AN_ID and distinct_share > _UNNAMED_ID_VALUES_A_ROW
    if unique and (names.is_id(name) or like_an_id):
        message = "It is an id: its values only tell rows apart."
        return Unusable("identifier", message, _id_rank(name, distinct_share))
    if sizes.max() < RARE_BELOW_ROWS:
        return Unusable("too_many_values", "None of its values occurs often enough to learn from.")
    return None
