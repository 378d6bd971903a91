"""Rewriting a data set, and the rows of the decisions made from it, without a person."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl
import sqlalchemy as sa
from sqlalchemy.orm import Session

from app.api.datasets import service as datasets
from app.api.datasets.tables import Dataset
from app.api.decisions.registry import KINDS
from app.api.decisions.tables import Decision
from app.api.erasures.schemas import Touched
from app.engine.people.identifiers import spelt
from app.engine.people.removal import Pseudonyms, Removal, plan_removal
from app.engine.roles.people import IdColumn
from app.engine.tables.table import Table
from app.errors import note
from app.platform.runtime import Runtime

# Records what was touched in the transaction that touches it, or raises if the job has stopped.
Report: TypeAlias = Callable[[Session, Touched], None]

_ROWS_ERASED = note(
    "rows_erased",
    "Somebody has since been erased from its rows. The figures are as they were worked out, and "
    "still count them.",
)


@dataclass(frozen=True)
class Rewriter:
    """A new file takes the old one's place in one transaction, so a crash leaves one of the two."""

    runtime: Runtime
    report: Report

    def dataset(self, dataset_id: str, table: Table, removal: Removal) -> None:
        name, rows, cells = table.name or "", removal.rows, removal.cells + len(removal.headings)
        touched = Touched(kind="dataset", id=dataset_id, name=name, rows=rows, cells=cells)
        storage = self.runtime.storage
        if rows == table.rows:
            with self.runtime.database.write() as session:
                self.report(session, touched)
                datasets.erase(self.runtime, session, dataset_id)
            return
        kept = removal.of_table(table)
        with storage.workspace() as workspace:
            kept.write_parquet(path := workspace / "cells.parquet")
            with storage.add(path, folder=datasets.folder_of(dataset_id)) as (session, key):
                if stored := session.get(Dataset, dataset_id, with_for_update=True):
                    self.report(session, touched)
                    key, stored.file_key = stored.file_key, key
                    for field, value in datasets.shape_of(kept).items():
                        setattr(stored, field, value)
                storage.remove(session, key)

    def decision(
        self, decision: Decision, theirs: Mapping[IdColumn, set[str]], pseudonyms: Pseudonyms
    ) -> None:
        """Its rows have the id columns of its data set."""
        storage, kind = self.runtime.storage, type(decision)
        try:
            rows = pl.read_parquet(storage.local_path(decision.rows_key or ""), glob=False)
        except FileNotFoundError:
            return  # It has been deleted meanwhile.
        gone = np.zeros(rows.height, bool)
        for column, values in theirs.items():
            if column.name in rows.columns:
                held = spelt(rows[column.name], column).is_in(list(values))
                gone |= held.fill_null(False).to_numpy()
        texts = (each for each in rows if each.dtype in (pl.String, pl.Enum, pl.Categorical))
        if not (removal := plan_removal(gone, rows.columns, texts, pseudonyms)):
            return
        touched = Touched.model_validate(
            {"kind": kind.kind, "id": decision.id, "name": decision.title}
            | {"rows": removal.rows, "cells": removal.cells}
        )
        with storage.workspace() as workspace:
            path = workspace / "rows.parquet"
            removal.of_frame(rows).write_parquet(path, compression="lz4")
            folder = datasets.folder_of(decision.dataset_id or "")
            with storage.add(path, folder=folder) as (session, key):
                # As when a decision is stored, a deletion of the data set waits for this.
                source = sa.select(Dataset.id).filter_by(id=decision.dataset_id)
                is_there = session.scalar(source.with_for_update(read=True))
                stored = session.get(kind, decision.id, with_for_update={"of": kind})
                if is_there and stored and stored.rows_key:
                    self.report(session, touched)
                    key, stored.rows_key = stored.rows_key, key
                    if removal.rows and _ROWS_ERASED not in (notes := stored.figures["notes"]):
                        stored.figures = stored.figures | {"notes": [*notes, _ROWS_ERASED]}
                storage.remove(session, key)


def decisions_with_rows(session: Session) -> list[Decision]:
    tables = [kind.table for kind in KINDS.values()]
    queries = (
        sa.select(each).where(each.rows_key.is_not(None), each.dataset_id.is_not(None))
        for each in tables
    )
    return [decision for query in queries for decision in session.scalars(query)]
