"""Which columns say whose row it is, and which name somebody or something else."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import polars as pl

from app.engine.roles import names
from app.engine.roles.tokens import words_of
from app.engine.tables.table import Column, Table

# `person`: whose row it is. `record`: an order, a deal or the like. `shared`: it may stand for
# several people, as an account does.
Whose: TypeAlias = Literal["person", "record", "shared"]

# Every file that counts its rows from 1 has these.
SERIAL = r"^[0-9]{1,8}$"
_PERSON = re.compile(
    r"lead|contact|prospect|cust(omer)?|client[e]?|user|person|visitor|member|subscriber|buyer"
    r"|recipient|shopper|applicant|donor|patient|student|guest|who|kunden?|kontakt|anonymous"
)
_SOMEBODY_ELSE = re.compile(
    r"owner|owned|reps?|representative|agent|assign\w*|manager|by|refer+(er|ed|al)|sender|from"
    r"|b?cc|sales\w*|seller|sdr|[ab]dr|ae|csm|advis[eo]r|broker|partner|staff|parent|author"
    r"|creator|betreuer|assistant|reports|master|merged"
)
_ADDRESS = re.compile(r"e|e?mail\w*|address|courriel|correo")
# Beside such an address, one with any other word in its name may be a spouse's or a colleague's.
_OF_ONES_OWN = re.compile(
    r"work|business|office|home|personal|private?|primary|main|second(ary)?|alt(ernat\w+)?|other"
    r"|additional|old|new|previous|preferred|login|billing|hs|c|adresse|[0-9]"
)
_NO_NOUN = {"id", "uid", "uuid", "guid", "pk", "identifier", "key", "ref", "reference", "code"}
_NO_NOUN |= {"no", "nr", "nbr", "num", "number", "nummer", "record", "hs", "object", "vid"}
_NO_NOUN |= {"associated", "primary", "external", "crm"}
_GLUED_ENDING = re.compile(r"(?<=\w{3})(id|no|nr|number|nummer)$")
_ONE_CODE = r"^\s*\S*[0-9]\S*\s*$"
_AN_ADDRESS = r"\S@\S+\.\S"
_SEVERAL_CODES = r"[0-9].*[,;|].*[0-9]"
_SEVERAL_ADDRESSES = r"@.*[\s,;|].*@"
# With more, the column lists those who took part, and no row is one person's.
_MOST_WITH_SEVERAL = 0.1
_SAMPLE = 1000
# The rest may be duplicates, or people who share an address.
_NEARLY_ALL = 0.9
# More different addresses than a sales team has.
_MOST_STAFF = 100
# With fewer people to a value, those may be duplicates of one person.
_FEWEST_LEADS_EACH = 3
# In fewer rows, each could have an account of its own by chance.
_FEWEST_ACCOUNTS = 20


@dataclass(frozen=True)
class IdColumn:
    """`noun` is what its name says that it numbers: `lead` for `Lead ID`, and nothing for `id`."""

    name: str
    whose: Whose
    noun: str
    repeats: bool
    of_addresses: bool = False


def id_columns(table: Table, stated: Collection[str] = ()) -> list[IdColumn]:
    """`stated` are those that a model or a recipe takes for the leads' ids."""
    known = {column.name for name in stated if (column := table.find(name))}
    addresses, ids = [], []
    for column in table.columns:
        words = words_of(column.name)
        if column.type in ("boolean", "date") or column.missing == table.rows:
            continue
        if column.name not in known and any(map(_SOMEBODY_ELSE.fullmatch, words)):
            continue
        if _share(table, column, _AN_ADDRESS) > 1 / 2:
            addresses.append(column)
        elif found := _as_id(table, column, is_stated=column.name in known):
            ids.append(found)
    ids = [each for each in ids if not _names_others(table, each, ids)]
    people = [each for each in ids if each.whose == "person" and each.noun]
    own = _own_addresses(table, addresses, known, has_ids=any(e.whose == "person" for e in ids))
    # Beside the id or the repeated address of a person, a bare `id` numbers the rows themselves.
    is_register = any(not each.repeats for each in own)
    numbers_rows = any(not each.repeats for each in people) if is_register else bool(people or own)
    found_ids = [
        replace(each, whose="record")
        if numbers_rows and not each.noun and not each.repeats and each.name not in known
        else each
        for each in ids
    ]
    counts = (table.column(each.name).distinct for each in found_ids if each.whose == "person")
    staff = _staff(table, max(counts, default=0)) - known
    own, found_ids = ([e for e in each if e.name not in staff] for each in (own, found_ids))
    has_people = any(each.whose == "person" for each in (*own, *found_ids))
    return [*own, *(each for each in found_ids if not (has_people and each.whose == "shared"))]


def noun_of_table(name: str) -> str:
    """The `id` of a table crm.leads is the `lead_id` of other tables."""
    return " ".join(words_of(name.rpartition(".")[2])).removesuffix("s")


def _as_id(table: Table, column: Column, *, is_stated: bool) -> IdColumn | None:
    words = _nouns(column)
    repeats = _repeats(table, column)
    is_person = all(map(_PERSON.fullmatch, words))
    is_named = names.is_surely_id(column.name) or (is_person and names.is_id(column.name))
    is_named |= is_person and bool(words) and column.distinct > _FEWEST_ACCOUNTS
    is_coded = column.type == "text" and _share(table, column, _ONE_CODE) > _NEARLY_ALL
    if not (is_stated or is_named or is_coded):
        return None
    whose: Whose = "person" if is_stated or is_person else "record"
    if names.is_of_an_account(column.name) and not is_stated:
        whose = "record" if column.distinct == table.rows >= _FEWEST_ACCOUNTS else "shared"
    return IdColumn(column.name, whose, " ".join(words), repeats)


def _staff(table: Table, people: int) -> set[str]:
    """A `user_id` may be the customer's. With a few values for many people, it says who called."""
    most = min(_MOST_STAFF, people / _FEWEST_LEADS_EACH)
    few = (each for each in table.columns if 0 < each.distinct <= most and _repeats(table, each))
    return {each.name for each in few if "user" in _nouns(each)}


def _nouns(column: Column) -> list[str]:
    return [_GLUED_ENDING.sub("", word) for word in words_of(column.name) if word not in _NO_NOUN]


def _names_others(table: Table, column: IdColumn, ids: list[IdColumn]) -> bool:
    """A list of ids does, and so does `duplicate_of`: its codes are those of the table's people."""
    if column.whose != "record":
        return False
    if _share(table, table.column(column.name), _SEVERAL_CODES) > _MOST_WITH_SEVERAL:
        return True
    cells = _sample(table, column.name)
    people = (table.as_stored(each.name).cast(str) for each in ids if each.whose == "person")
    return not cells.str.contains(SERIAL).any() and any(
        cells.is_in(own.implode()).sum() > len(cells) / 2 for own in people
    )


def _own_addresses(
    table: Table, columns: list[Column], known: Collection[str], *, has_ids: bool
) -> list[IdColumn]:
    """Those that are named as a person's own. Failing that, the one that tells most rows apart."""

    def of(column: Column, whose: Whose) -> IdColumn:
        return IdColumn(column.name, whose, "", _repeats(table, column), of_addresses=True)

    def is_named(column: Column) -> bool:
        is_address = any(map(_ADDRESS.fullmatch, words_of(column.name)))
        return column.name in known or (is_address and not names.is_of_an_account(column.name))

    def is_surely_own(column: Column) -> bool:
        known_words = (_ADDRESS, _PERSON, _OF_ONES_OWN)
        return column.name in known or all(
            any(each.fullmatch(word) for each in known_words) for word in words_of(column.name)
        )

    if named := list(filter(is_named, columns)):
        return [of(column, "person") for column in list(filter(is_surely_own, named)) or named]
    columns = [c for c in columns if _share(table, c, _SEVERAL_ADDRESSES) <= _MOST_WITH_SEVERAL]
    if (finest := max(columns, key=lambda column: column.distinct, default=None)) is None:
        return []
    if finest.distinct > _MOST_STAFF or not _repeats(table, finest):
        return [of(finest, "person")]
    return [] if has_ids else [of(finest, "shared")]


def _repeats(table: Table, column: Column) -> bool:
    """A column that was not profiled has no count, and is a log's."""
    return column.distinct < _NEARLY_ALL * (table.rows - column.missing)


def _share(table: Table, column: Column, pattern: str) -> float:
    if column.type == "number":
        return 0.0
    cells = _sample(table, column.name)
    return float(cells.str.contains(pattern).sum()) / max(len(cells), 1)


def _sample(table: Table, name: str) -> pl.Series:
    return table.as_stored(name).drop_nulls().head(_SAMPLE).cast(str)
