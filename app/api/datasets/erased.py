"""Who has been erased, as keyed digests, so that no pull, sync or hook brings them back."""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from hashlib import blake2b, sha256
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa
from sqlalchemy.orm import Mapped, Session, mapped_column

from app.engine.people.identifiers import spelt, spelt_ids
from app.engine.people.removal import Removal, removal_from
from app.engine.roles.people import id_columns
from app.engine.tables.table import Table
from app.engine.tables.values import name_key
from app.errors import Problem, note
from app.platform.db import Base
from app.platform.runtime import Runtime

# The scopes of a digest. A serial number is theirs only in a model's, a source's or a noun's.
ANYWHERE = "anywhere"
# It is replaced where it stands in somebody else's row.
MENTIONS = "mentions"
_MOST_LOOKED_UP = 1000


class ErasedDigest(Base):
    __tablename__ = "erased_digests"

    digest: Mapped[bytes] = mapped_column(primary_key=True)
    scope: Mapped[str] = mapped_column(primary_key=True)
    erasure_id: Mapped[str] = mapped_column(primary_key=True)


def model_scope(name: str) -> str:
    return f"model {name}"


def noun_scope(noun: str) -> str:
    return f"noun {noun[:100]}"


def source_scope(pull: Mapping[str, Any], column: str) -> str:
    """A CRM's activities and history have their records' ids under the same heading."""
    request = pull["request"]
    source = request.get("table") or request.get("query") or request.get("object")
    named = sha256(repr((source, name_key(column))).encode()).hexdigest()[:16]
    return f"source {pull['connection_id']} {named}"


def digester(runtime: Runtime) -> Callable[[str], bytes]:
    keyed = blake2b(key=runtime.secret("erased people"), digest_size=16)

    def digest(identifier: str) -> bytes:
        state = keyed.copy()
        state.update(identifier.encode())
        return state.digest()

    return digest


def pseudonym(digest: bytes) -> str:
    """The same in a model and in its data, so that an erased owner's leads score as before."""
    return f"erased-{digest[:4].hex()}"


class Erased:
    """With `only`, no other value is looked up, which spares digesting every cell."""

    def __init__(self, runtime: Runtime, session: Session, only: Collection[str] = ()) -> None:
        self._runtime, self._session, self._only = runtime, session, list(only)

    @cached_property
    def anybody(self) -> bool:
        return self._session.scalar(sa.select(ErasedDigest.scope).limit(1)) is not None

    def among(self, values: pl.Series, *scopes: str) -> dict[str, bytes]:
        """Those of these spelt values that were erased in any of the scopes."""
        values = values.filter(values.is_in(self._only)) if self._only else values.drop_nulls()
        digest = digester(self._runtime)
        query = sa.select(ErasedDigest.digest).where(ErasedDigest.scope.in_(scopes))
        if len(values := values.unique()) <= _MOST_LOOKED_UP:
            query = query.where(ErasedDigest.digest.in_(list(map(digest, values))))
        if not (erased := set(self._session.scalars(query))):
            return {}
        return {value: each for value in values.to_list() if (each := digest(value)) in erased}

    def pseudonyms(self, mentions: pl.Series) -> dict[str, str]:
        return {each: pseudonym(digest) for each, digest in self.among(mentions, MENTIONS).items()}

    def leads_of(self, model: str, ids: pl.Series) -> pl.Series:
        """Which of these ids, as that model's leads, were erased."""
        if not self.anybody:
            return pl.repeat(False, len(ids), eager=True)
        return self._holds(spelt_ids(ids), ANYWHERE, model_scope(model))

    def removal(self, table: Table, pull: Mapping[str, Any] | None) -> Removal:
        """For a table that no erasure has searched."""
        columns = [each for each in id_columns(table) if each.whose != "shared"]
        cells = {each: spelt(table.text(each.name), each) for each in columns}
        gone, has_address = np.zeros(table.rows, bool), np.zeros(table.rows, bool)
        for column, own in cells.items():
            scopes = [source_scope(pull, column.name)] if pull else []
            gone |= self._holds(own, ANYWHERE, *scopes).to_numpy()
            has_address |= column.of_addresses & own.is_not_null().to_numpy()
        # Elsewhere, the same number with another address is somebody else.
        for column, own in cells.items():
            if pull and column.noun:
                gone |= self._holds(own, noun_scope(column.noun)).to_numpy() & ~has_address
        return removal_from(table, gone, self.pseudonyms)

    def _holds(self, values: pl.Series, *scopes: str) -> pl.Series:
        return values.is_in(list(self.among(values, *scopes))).fill_null(False)


def erased_leads(runtime: Runtime, model: str, ids: Collection[str]) -> set[str]:
    """`model` may name a version."""
    cells = pl.Series(list(ids), dtype=pl.String)
    with runtime.database.read() as session:
        return set(cells.filter(Erased(runtime, session).leads_of(model.partition("@")[0], cells)))


def without_the_erased(runtime: Runtime, table: Table, pull: Mapping[str, Any]) -> Table:
    with runtime.database.read() as session:
        erased = Erased(runtime, session)
        removal = erased.removal(table, pull) if erased.anybody else None
    if not removal:
        return table
    if removal.rows == table.rows:
        raise Problem("no_rows", "All of these rows belong to people who have been erased.")
    kept, quotations = removal.of_table(table), removal.quotations(table)
    quotations |= {"@"} if removal.cells else set()
    kept.notes = [n for n in table.notes if not any(each in n["message"] for each in quotations)]
    finding = (
        f"People who have been erased were kept out: {removal.rows:,} of the rows, and "
        f"mentions of them in {removal.cells:,} of the other cells."
    )
    kept.notes.append(note("erased_people", finding))
    return kept
