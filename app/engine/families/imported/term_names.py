"""The names of coefficients as statsmodels (patsy), R, pandas and Leadlift write them."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise, takewhile
from typing import NamedTuple

from app.engine.features.encodings import BLANK_LABEL, RARE_LABEL
from app.engine.features.terms import MAX_FACTORS, Factor
from app.engine.tables.values import name_key
from app.errors import Problem

R_INTERCEPT = "(Intercept)"
_INTERCEPTS = {"intercept", "(intercept)", "intercept_", "const", "constant", "_cons"}
_NUMBER = r"[0-9]*\.?[0-9]+(?:e[-+]?[0-9]+)?"
_QUOTED = r"""`[^`]+`|Q\(\s*(?:"[^"]+"|'[^']+')\s*\)"""
# A colon joins two factors, unless it stands in quotes or brackets.
_PIECE = re.compile(rf"(?:{_QUOTED}|\[[^\]]*\]|\((?:[^()]|\([^()]*\))*\)|[^:])+")
_PATSY_LEVEL = re.compile(r"(?P<column>.+?)\[(?:T\.)?(?P<level>.*)\]")
_CATEGORICAL = re.compile(
    rf"(?:C|factor|as\.factor|relevel)\(\s*(?P<column>{_QUOTED}|[^,()]+?)\s*"
    r"(?P<options>,(?:[^()]|\([^()]*\))*)?\)(?P<level>.*)"
)
# Any other contrast does not compare a level with the reference.
_TREATMENT = re.compile(r",\s*(Treatment\b|ref\s*=|levels\s*=|['\"])")
_OWN_LEVEL = re.compile(r"(?P<column>[^=()]+(?:\([^=()]*\))?)=(?P<level>.+)")
_R_LOGICAL = re.compile(r"(?P<column>.+)(?P<level>TRUE)")
_LOG = re.compile(r"(?:np\.|numpy\.)?log(?P<plus>1p)?\((?P<inner>.+)\)")
_ONE_PLUS = re.compile(r"1\s*\+\s*(.+)|(.+?)\s*\+\s*1")
_POWER = re.compile(
    r"(?P<base>.+?)\s*(?:\^|\*\*)\s*(?P<power>[2-4])|np\.power\((?P<of>.+),\s*(?P<to>[2-4])\)"
)
_SHIFTED = re.compile(rf"\((?P<column>.+?)\s*(?P<shift>[-+]\s*{_NUMBER})\)")
_KNOT = re.compile(rf".+@-?{_NUMBER}")
# A call, a contrast, an operator or a bare number is a formula's, and no column's name.
_NO_NAME = re.compile(rf"^[\w.]*\(|[\[\]*^`]|\s[-+/<>]\s\d|\.[LQC]$|^-?{_NUMBER}$")
# R writes no spaces in log(spend/1000).
_ARITHMETIC = re.compile(r"[-+/]\s*[0-9.]+$")
# No range is known, so every real number is within this one.
FAR = 1e15
_WHAT_A_TERM_IS = (
    "A term is a column, a level of one, its logarithm or a power up to 4, or a product of those. "
    "Work anything else out as a column of its own."
)
_SHORTEST_CATEGORY = 3
# With two levels, R has one name for a category, such as genderMale or calledyes.
_ONE_LEVEL = re.compile(r"([a-z][a-z0-9_.]+[a-z0-9])(?:[A-Z][a-z]*|yes)")
# As one-hot encoders name the blanks and the rare values.
_SPECIAL_LEVELS = {"nan": BLANK_LABEL, "infrequent_sklearn": RARE_LABEL}


class Part(NamedTuple):
    """A factor of a term. A category's has a `level`, and a number's says `is_blank` at most."""

    factor: Factor
    level: str | None = None


def is_intercept(name: str) -> bool:
    return name.strip().lower() in _INTERCEPTS


def joints_of(categories: Collection[str], names: Collection[str]) -> dict[str, str]:
    """What stands between each category and its levels: `_` from pandas, and nothing from R."""
    pieces = {piece.strip() for name in names for piece in _PIECE.findall(name)}
    joints = {}
    for column in sorted(categories, key=len, reverse=True):
        own = {piece for piece in pieces if piece.startswith(column)}
        pieces -= own
        joined = sum(piece.startswith(f"{column}_") for piece in own)
        is_joined = joined == len(own) if R_INTERCEPT in names else joined > 0
        joints[column] = "_" if is_joined else ""
    return joints


def parse_name(name: str, joints: Mapping[str, str]) -> list[Part]:
    """The intercept has no part. `joints` are those of the categories whose levels are glued on."""
    if is_intercept(name):
        return []
    pieces = [piece.strip() for piece in _PIECE.findall(name)]
    if not name.isprintable() or ":".join(_PIECE.findall(name)) != name or not pieces:
        raise unreadable(name, "It is no name of a term.")
    if len(pieces) > MAX_FACTORS:
        raise unreadable(name, f"It joins more than {MAX_FACTORS} columns.")
    try:
        parts = [_level(piece, joints) or Part(_number(piece)) for piece in pieces]
    except ValueError as error:
        raise unreadable(name, str(error)) from None
    if len({name_key(part.factor.column) for part in parts}) < len(parts):
        raise unreadable(name, "It repeats a column. Write a square as x^2.")
    return parts


def glued_categories(columns: Collection[str]) -> Iterator[str]:
    """What two of R's names begin with, as `sourceweb` and `sourceevent` do."""
    for pair in pairwise(sorted(columns)):
        start = _common_start(*pair)
        ends = [each[len(start) : len(start) + 1] for each in pair]
        if len(start) >= _SHORTEST_CATEGORY and start[-1].isalnum() and all(map(str.isalnum, ends)):
            yield start
    yield from (found[1] for each in columns if (found := _ONE_LEVEL.fullmatch(each)))


def joined_categories(columns: Collection[str]) -> Iterator[str]:
    """What two one-hot names begin with, as `source_web` and `source_cold_call` do."""
    for pair in pairwise(sorted(columns)):
        if start := _common_start(*pair).rpartition("_")[0]:
            yield start


def shortest(starts: Collection[str]) -> list[str]:
    """Two levels may also begin alike, as in `sourcepartner` and `sourcepaid`."""
    return sorted({min(filter(each.startswith, starts), key=len) for each in starts})


def unreadable(name: str, why: str) -> Problem:
    finding = f"The term {name[:200]!r} cannot be read. {why}"
    return Problem("invalid_term", finding, fields=["coefficients"])


def _common_start(one: str, other: str) -> str:
    alike = takewhile(lambda two: two[0] == two[1], zip(one, other, strict=False))
    return "".join(letter for letter, _ in alike)


def _level(text: str, joints: Mapping[str, str]) -> Part | None:
    if found := _PATSY_LEVEL.fullmatch(text):
        inner = _CATEGORICAL.fullmatch(found["column"])
        return _part(_treated(inner) if inner else found["column"], found["level"])
    if (found := _CATEGORICAL.fullmatch(text)) and found["level"]:
        return _part(_treated(found), found["level"])
    for column, joint in joints.items():
        level = text.removeprefix(column + joint)
        if level and level != text and (joint or level[0] not in "_=^"):
            return _part(f"`{column}`", _SPECIAL_LEVELS.get(level, level) if joint else level)
    if found := re.fullmatch(r"(?P<column>`[^`]+`)(?P<level>[^\^]+)", text):
        return _part(found["column"], found["level"])
    if found := _OWN_LEVEL.fullmatch(text) or _R_LOGICAL.fullmatch(text):
        return _part(found["column"], found["level"])
    return None


def _treated(categorical: re.Match[str]) -> str:
    if (options := categorical["options"]) and not _TREATMENT.match(options):
        raise ValueError("Only levels that are compared with a reference level are known.")
    return categorical["column"]


def _part(column: str, level: str) -> Part:
    if level in ("(renewal)", "(first renewal)"):
        raise ValueError("Move a model of tenure with its export.")
    return Part(Factor(_column(column), "levels"), level.strip() or BLANK_LABEL)


def _number(text: str) -> Factor:
    if text.startswith("I(") and text.endswith(")"):
        text = text[2:-1].strip()
        if "/" in re.sub(_QUOTED, "", text):
            raise ValueError(_WHAT_A_TERM_IS)
    if _KNOT.fullmatch(text):
        raise ValueError("It is a point of a tuned curve. Move such a model with its export.")
    if found := _LOG.fullmatch(text):
        if not found["plus"] and (shifted := _ONE_PLUS.fullmatch(found["inner"])):
            return Factor(_column(shifted[1] or shifted[2]), "log1p")
        if _ARITHMETIC.search(re.sub(_QUOTED, "", found["inner"])):
            raise ValueError(_WHAT_A_TERM_IS)
        return Factor(_column(found["inner"]), "log1p" if found["plus"] else "log")
    power = 1
    if found := _POWER.fullmatch(text):
        text, power = found["base"] or found["of"], int(found["power"] or found["to"])
    if found := _SHIFTED.fullmatch(text):
        origin = -float(found["shift"].replace(" ", ""))
        if abs(origin) > FAR:
            raise ValueError("Its number is too large.")
        return Factor(_column(found["column"]), power=power, origin=origin)
    return Factor(_column(text), power=power)


def _column(text: str) -> str:
    text = text.strip()
    if re.fullmatch(_QUOTED, text):
        name = (text[1:-1] if text[0] == "`" else text[2:-1].strip()[1:-1]).strip()
    else:
        name = "" if _NO_NAME.search(text) else text
    if not name_key(name):
        raise ValueError(_WHAT_A_TERM_IS)
    return name
