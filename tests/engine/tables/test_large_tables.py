"""A wide or a long table is read no more than it has to be."""

import numpy as np
import polars as pl
import pytest

from app.engine.roles.coding import OutcomeColumn
from app.engine.tables import column_reader
from app.engine.tables.table import Table
from app.errors import Problem

ROWS, COLUMNS = 30, 100


def test_columns_are_read_in_blocks_whole_and_in_parts(read, tmp_path, monkeypatch):
    cells = pl.DataFrame(np.arange(ROWS * COLUMNS).reshape(ROWS, COLUMNS)).cast(pl.String)
    uploaded = read(cells.write_csv())
    uploaded.write_parquet(tmp_path / "cells")
    queries, query = [], column_reader._columns_at
    monkeypatch.setattr(column_reader, "_CELLS_A_BLOCK", 30 * ROWS)
    monkeypatch.setattr(column_reader, "_columns_at", lambda *a: queries.append(a) or query(*a))
    about = {name: getattr(uploaded, name) for name in ("rows", "columns", "read_as", "notes")}
    table = Table(pl.scan_parquet(tmp_path / "cells"), **about)

    for column in cells:
        assert table.text(column.name).equals(column)
        part = table.take([7, 2, 9]).take([2, 0])
        assert part.text(column.name).to_list() == [column[9], column[7]]
    assert part.row_numbers([0, 1]) == [11, 9]
    assert len(queries) == 4


def test_an_amount_is_refused_as_an_outcome_by_its_first_rows(read, monkeypatch):
    amounts = np.random.default_rng(0).random(12_000).astype(str)
    amounts[-100:] = ["won", "lost"] * 50
    table = read(pl.DataFrame({"amount": amounts}).write_csv())
    last = np.arange(table.rows) >= table.rows - 100
    assert OutcomeColumn(table, "amount").coding(last, None, None) == (["won"], ["lost"])

    told_apart, levels = [], Table.levels
    monkeypatch.setattr(Table, "levels", lambda t, n: told_apart.append(t.rows) or levels(t, n))
    with pytest.raises(Problem) as refusal:
        OutcomeColumn(table, "amount").coding(np.ones(table.rows, bool), None, None)
    assert (refusal.value.code, told_apart) == ("ambiguous_outcome", [10_000])
    assert len(refusal.value.questions[0]["choices"]) == 50
