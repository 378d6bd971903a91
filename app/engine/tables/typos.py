"""Which names a misspelt one may have been meant for."""

from collections import Counter
from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches

# Names that differ in more letters differ in a word, however long a start they share.
_MOST_WRONG_LETTERS = 2
# As alike as a name and the same with one typo in five letters.
_LEAST_LIKENESS = 0.8


def meant_by(written: str, names: Iterable[str]) -> list[str]:
    """The likeliest first. A wrong guess would be taken up, so there is none but for a typo."""
    return [name for name in get_close_matches(written, list(names)) if _is_typo(written, name)]


def _is_typo(written: str, name: str) -> bool:
    matcher = SequenceMatcher(None, written, name)
    wrong_letters = sum(
        max(end - start, other_end - other_start)
        for change, start, end, other_start, other_end in matcher.get_opcodes()
        if change != "equal"
    )
    only_swapped = Counter(written) == Counter(name)
    is_alike = only_swapped or matcher.ratio() >= _LEAST_LIKENESS
    return is_alike and wrong_letters <= _MOST_WRONG_LETTERS
