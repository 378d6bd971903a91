"""The manual's pages as scripts, and its sample answers as claims about real ones."""

import json
import re

import pytest

from tests.support.servers import ROOT

_NUMBER = re.compile(r"[-−]?\d[\d,]*(?:\.\d+)?")


def blocks_of(page):
    """Each shell block, with the sample answer that follows it or None."""
    found = []
    for language, text in re.findall(r"```(sh|json)\n(.*?)```", (ROOT / page).read_text(), re.S):
        if language == "sh":
            found.append((text, None))
        else:
            assert found and found[-1][1] is None, f"{page} has a sample without a call: {text}"
            found[-1] = (found[-1][0], json.loads(text))
    return found


def is_excerpt(sample, answer):
    """A sample may leave out fields, a list's items and words (as …), and may round numbers.

    A fit's last digits differ between machines, so a sentence's figures may be any.
    """
    if isinstance(sample, dict):
        return isinstance(answer, dict) and all(
            name in answer and is_excerpt(value, answer[name]) for name, value in sample.items()
        )
    if isinstance(sample, list):
        return isinstance(answer, list) and all(
            any(is_excerpt(item, each) for each in answer) for item in sample
        )
    if isinstance(sample, str):
        pattern = ".*".join(re.escape(_NUMBER.sub("0", part)) for part in sample.split("…"))
        return isinstance(answer, str) and bool(re.fullmatch(pattern, _NUMBER.sub("0", answer)))
    if sample is None or isinstance(sample, bool):
        return answer is sample
    return answer == pytest.approx(sample, rel=0.05)
