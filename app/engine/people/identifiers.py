"""One spelling for a person's id or address, and addresses inside longer texts."""

import re
from collections.abc import Iterable, Mapping

import polars as pl

from app.engine.roles.people import IdColumn
from app.engine.tables.ids import are_rounded, as_ids

# In a link, the @ may be encoded.
_AT = "(?:@|%40)"
_AFTER_AT = r"[\w\-]+(?:\.[\w\-]+)+"
_IN_A_TEXT = rf"[\w+][\w+\-.']*{_AT}{_AFTER_AT}"
# Python's engine would start again at each letter of a long word, so this one has a bound.
_ADDRESSES = re.compile(rf"[\w+][\w+\-.']{{0,99}}{_AT}{_AFTER_AT}")
# What is glued to an address's end, as in jo@example.com.csv, unless it makes another domain.
_WITH_A_TAIL, _MOST_TAILS = rf"^(.+{_AT}.+\..+)[._\-][^._\-]*$", 2
_MORE_DOMAIN = re.compile(r"(\.(\w\w|com|net|org|edu|gov))+", re.IGNORECASE)
_WHOLE_CELL = r"""^[^@\s<>:,;"'(\[]+@[^@\s<>,;"')\]]*\w$"""
# Its first 15 characters tell a record apart, and their case matters.
_SALESFORCE_ID = r"^(00[0-9A-Za-z]{13})(?:[A-Z0-5]{3})?$"
SALESFORCE_LENGTH = 15
# Nobody types a capital after a small letter by accident: such a code tells its cases apart.
_MIXED_CASE = r"^[0-9A-Za-z]*[a-z][0-9]*[A-Z][0-9A-Za-z]*$"
# Every file that counts its rows from 1 has these.
_SERIAL = re.compile(r"[0-9]{1,8}")


def spelt_ids(cells: pl.Series) -> pl.Series:
    """In lower case, unless the case tells two ids apart. Null for a blank or a rounded one."""
    ids = as_ids(cells)
    ids = ids.set(are_rounded(ids), None)
    folded = ids.zip_with(ids.str.contains(_MIXED_CASE).fill_null(False), ids.str.to_lowercase())
    short = ids.str.extract(_SALESFORCE_ID)
    return short.zip_with(short.is_not_null() & ids.str.contains("[A-Za-z]"), folded)


def spelt_addresses(cells: pl.Series) -> pl.Series:
    """Each cell's first address, as in `Jo <jo@example.com>`. Null where there is none."""
    text = cells.cast(pl.String).str.strip_chars().str.to_lowercase()
    if (is_whole := text.str.contains(_WHOLE_CELL).fill_null(True)).all():
        return text
    inside = text.str.extract(_IN_A_TEXT, 0).str.replace("%40", "@", literal=True)
    return text.zip_with(is_whole, inside)


def spelt(cells: pl.Series, column: IdColumn) -> pl.Series:
    """The distinct cells are spelt, since a log repeats each of them many times."""
    spell = spelt_addresses if column.of_addresses else spelt_ids
    if not column.repeats:
        return spell(cells)
    cells = cells.cast(pl.String)
    distinct = cells.drop_nulls().unique()
    return cells.replace_strict(distinct, spell(distinct), default=None, return_dtype=pl.String)


def as_identifiers(values: Iterable[str]) -> list[str | None]:
    """As a user typed them: each is an address or else an id."""
    cells = pl.Series(list(values), dtype=pl.String)
    addresses = spelt_addresses(cells)
    return addresses.zip_with(addresses.is_not_null(), spelt_ids(cells)).to_list()


def is_address(identifier: str) -> bool:
    return "@" in identifier


def is_serial(identifier: str) -> bool:
    return bool(_SERIAL.fullmatch(identifier))


def with_addresses(cells: pl.Series) -> pl.Series:
    """The distinct cells that may hold one."""
    return cells.filter(cells.str.contains(_AT)).unique()


def addresses_in(cells: pl.Series) -> pl.Series:
    found = cells.str.to_lowercase().str.extract_all(_IN_A_TEXT)
    found = found.filter(found.list.len() > 0).explode(empty_as_null=False)
    found = found.str.replace("%40", "@", literal=True).unique()
    shorter = [found]
    for _ in range(_MOST_TAILS):
        shorter.append(shorter[-1].str.extract(_WITH_A_TAIL).drop_nulls())
    return pl.concat(shorter).unique()


def redacted(text: str, pseudonyms: Mapping[str, str]) -> str:
    """With a pseudonym in place of each address that has one."""
    if "@" not in text and "%40" not in text:
        return text

    def replaced(found: re.Match[str]) -> str:
        address = found[0]
        for _ in range(1 + _MOST_TAILS):
            tail = found[0][len(address) :]
            pseudonym = pseudonyms.get(address.lower().replace("%40", "@"))
            if pseudonym and not _MORE_DOMAIN.fullmatch(tail):
                return pseudonym + tail
            if not (shorter := re.match(_WITH_A_TAIL, address)):
                break
            address = shorter[1]
        return found[0]

    return _ADDRESSES.sub(replaced, text)
