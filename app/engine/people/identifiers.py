"""One spelling for a person's id or address."""

import re
from collections.abc import Iterable

import polars as pl

from app.engine.roles.people import SERIAL, IdColumn
from app.engine.tables.ids import are_rounded, as_ids

# In a link, the @ and a + may be encoded.
AT = "(?:@|%40)"
ADDRESS_IN_A_TEXT = rf"[\w+](?:[\w+\-.']|%2[Bb])*{AT}[\w\-]+(?:\.[\w\-]+)+"
_WHOLE_CELL = r"""^[^@\s<>:,;"'(\[]+@[^@\s<>,;"')\]]*\w$"""
# Its first 15 characters tell a record apart, and their case matters.
_SALESFORCE_ID = r"^(00[0-9A-Za-z]{13})(?:[A-Z0-5]{3})?$"
SALESFORCE_LENGTH = 15
# Nobody types a capital after a small letter by accident: such a code tells its cases apart.
_MIXED_CASE = r"^[0-9A-Za-z]*[a-z][0-9]*[A-Z][0-9A-Za-z]*$"


def spelt_ids(cells: pl.Series) -> pl.Series:
    """In lower case, unless the case tells two ids apart. Null for a blank or a rounded one."""
    ids = as_ids(cells)
    ids = ids.set(are_rounded(ids), None)
    folded = ids.zip_with(ids.str.contains(_MIXED_CASE).fill_null(False), ids.str.to_lowercase())
    short = ids.str.extract(_SALESFORCE_ID)
    return short.zip_with(short.is_not_null() & ids.str.contains("[A-Za-z]"), folded)


def spelt_code(code: str) -> str:
    """As `spelt_ids` spells one that stands in a text."""
    if (short := re.match(_SALESFORCE_ID, code)) and not code.isdecimal():
        return short[1]
    return code if re.match(_MIXED_CASE, code) else code.lower()


def spelt_addresses(cells: pl.Series) -> pl.Series:
    """Each cell's first address, as in `Jo <jo@example.com>`. Null where there is none."""
    text = cells.cast(pl.String).str.strip_chars().str.to_lowercase()
    if (is_whole := text.str.contains(_WHOLE_CELL).fill_null(True)).all():
        return text
    inside = text.str.extract(ADDRESS_IN_A_TEXT, 0).str.replace_many(["%40", "%2b"], ["@", "+"])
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
    return bool(re.match(SERIAL, identifier))
