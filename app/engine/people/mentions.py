"""Addresses and ids inside longer texts: in notes, links and lists.

A text is cut into whole addresses and codes, which are then looked up. So jo@example.com is not
found in mary.jo@example.com, nor L-0017 in L-00170, and a digest is enough to know one again.
"""

import re
from collections.abc import Iterator, Mapping

import polars as pl

from app.engine.people.identifiers import (
    ADDRESS_IN_A_TEXT,
    AT,
    is_address,
    spelt_code,
    spelt_ids,
)

# A shorter code, or a number with fewer digits, could be a size, an amount or anything else.
_SHORTEST_CODE, _FEWEST_DIGITS = 5, 9
_CODE = r"[0-9A-Za-z]+(?:[\-_][0-9A-Za-z]+)*"
# A link or a piece of JSON may have an escape just before it.
_ESCAPE = r"%[0-9A-Fa-f]{2}|\\[nrt]"
_MENTION = rf"(?:{_ESCAPE})?(?:{ADDRESS_IN_A_TEXT}|{_CODE})"
# Python's engine would start again at each letter of a long word, so this one has a bound.
_MENTIONS = re.compile(_MENTION.replace(f")*{AT}", f"){{0,99}}{AT}"))
_PLAIN_ADDRESS = r"^[0-9a-z]+(?:[._+\-][0-9a-z]+)*@[0-9a-z\-]+\.[a-z]+(?:\.[a-z]{2})?$"
# Thai, Chinese, Japanese and Korean put no space around an address.
_UNSPACED = "[\u0e00-\u0eff\u2e80-\ud7a3]"
_HEAD = re.compile(rf"(?:{_ESCAPE})?(?:[^@%]*(?:\.\.|--|{_UNSPACED}))?[_+]*")
# What is glued to an address's end, as in jo@example.com.csv, unless it makes another domain.
_TAIL = re.compile(rf"(.+{AT}.+?\.[A-Za-z]+){_UNSPACED}.*|(.+{AT}.+\..+)[._\-][^._\-]*")
_MOST_TAILS = 2
_MORE_DOMAIN = re.compile(r"(\.(\w\w|com|net|org|edu|gov))+", re.IGNORECASE)


def is_unmistakable(identifier: str) -> bool:
    """Whether it means the same wherever it stands. A user name could also be a plain word."""
    if is_address(identifier):
        return True
    if identifier.isdecimal():
        return len(identifier) >= _FEWEST_DIGITS
    is_mixed = any(map(str.isdecimal, identifier)) and any(map(str.isalpha, identifier))
    return is_mixed and len(identifier) >= _SHORTEST_CODE


def with_mentions(cells: pl.Series) -> pl.Series:
    """The distinct cells that may hold one."""
    return cells.filter(cells.str.contains("[@0-9]")).unique()


def mentions_in(cells: pl.Series) -> pl.DataFrame:
    """Each piece of these cells as it is `written`, with each `identifier` that it may be."""
    pieces = cells.str.extract_all(_MENTION).explode(empty_as_null=False).unique()
    pieces = pieces.filter(
        pieces.str.contains("[@0-9]") & (pieces.str.len_bytes() >= _SHORTEST_CODE)
    )
    is_plain = pieces.str.to_lowercase().str.contains(_PLAIN_ADDRESS)
    is_plain |= pieces.str.contains(f"^{_CODE}$")
    plain = pieces.filter(is_plain)
    rest = [(each, found) for each in pieces.filter(~is_plain) for found, *_ in _readings(each)]
    schema = dict.fromkeys(("written", "identifier"), pl.String)
    frames = (
        pl.DataFrame([plain, spelt_ids(plain)], schema),
        pl.DataFrame(rest, schema, orient="row"),
    )
    return pl.concat(frames)


def redacted(text: str, pseudonyms: Mapping[str, str]) -> str:
    """With a pseudonym in place of each address and id that has one."""

    def replaced(piece: re.Match[str]) -> str:
        for identifier, head, tail in _readings(piece[0]):
            if pseudonym := pseudonyms.get(identifier):
                return head + pseudonym + tail
        return piece[0]

    return _MENTIONS.sub(replaced, text)


def _readings(piece: str) -> Iterator[tuple[str, str, str]]:
    """The identifiers that it may hold, longest first, each with what is before and after it."""
    glued = _HEAD.match(piece)
    for start in dict.fromkeys((int(piece[0] == "\\"), glued.end() if glued else 0)):
        head, rest = piece[:start], piece[start:]
        if "@" not in rest and "%40" not in rest:
            yield spelt_code(rest), head, ""
            continue
        address = rest
        for _ in range(1 + _MOST_TAILS):
            if not _MORE_DOMAIN.fullmatch(tail := rest[len(address) :]):
                yield address.lower().replace("%40", "@").replace("%2b", "+"), head, tail
            if not (shorter := _TAIL.fullmatch(address)):
                break
            address = shorter[1] or shorter[2]
