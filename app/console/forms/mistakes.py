"""What is wrong with an answer, in the page's words and not in those of the API or of pydantic."""

import re
from collections.abc import Callable, Mapping
from typing import Any

_BOUNDS = {
    "greater_than": ("gt", "It must be more than {}"),
    "greater_than_equal": ("ge", "It must be {} or more"),
    "less_than": ("lt", "It must be less than {}"),
    "less_than_equal": ("le", "It must be {} or less"),
}
_LENGTHS = {
    "string_too_long": ("max_length", "Use at most {:,} characters"),
    "string_too_short": ("min_length", "Use at least {:,} characters"),
    "too_long": ("max_length", "Give at most {:,}"),
    "too_short": ("min_length", "Give at least {:,}"),
}
# By how pydantic's name for the error begins.
_KINDS = {
    "missing": "This is needed",
    "int_": "Write a whole number",
    "float_": "Write a number, such as 20,000 or 2.5",
    "finite_": "Write a number, such as 20,000 or 2.5",
    "date": "Write a date, such as 2026-03-31",
    "url_": "Write a whole web address, beginning with https://",
    "literal_": "Choose from the list",
    "enum": "Choose from the list",
    "string_pattern": "It has a character that cannot be used here",
}
_API_NAME = re.compile(r"`([a-z][\w.\[\]]*)(?:: ([^`]+))?`")


def is_our_own(error: Mapping[str, Any]) -> bool:
    """Whether one of our validators wrote the message, which then stands by itself."""
    return error["type"] in ("value_error", "assertion_error")


def in_plain_words(error: Mapping[str, Any], write: Callable[[Any], str] = str) -> str:
    """For one of pydantic's errors. `write` puts a bound as the field shows its values."""
    kind, context = error["type"], error.get("ctx", {})
    if is_our_own(error):
        words = str(context.get("error", error["msg"])).rstrip(".")
    elif kind in _BOUNDS:
        bound, sentence = _BOUNDS[kind]
        words = sentence.format(write(context[bound]))
    elif kind in _LENGTHS:
        bound, sentence = _LENGTHS[kind]
        words = sentence.format(context[bound])
    else:
        known = (sentence for start, sentence in _KINDS.items() if kind.startswith(start))
        words = next(known, "This cannot be used here")
    return f"{words[:1].upper()}{words[1:]}."


def with_labels(message: str, label_of: Callable[[str], str | None]) -> str:
    """Puts a label for each of the API's names. One with no label may be the user's own text."""

    def labelled(found: re.Match[str]) -> str:
        label = label_of(found[1])
        return f"“{': '.join(filter(None, (label, found[2])))}”" if label else found[0]

    return _API_NAME.sub(labelled, message)
