"""A few cells are cast in plain Python, and must mean what they do in a long column."""

from collections import Counter

import numpy as np
import polars as pl
import pytest

from app.engine.tables.casting import to_dates, to_numbers
from app.engine.tables.levels import to_levels
from app.engine.tables.values import category_key

WORDS = ["Web", "web ", "WEB", "10", "10.0", "Straße", "STRASSE", " ", None, "a  b", "A B", "é"]
DATES = ["2026-03-14", "14.03.2026 9:05", "3/14/2026", "2026-03-14T09:05:00.250+0100", "soon", None]
DATES += ["2026-03-14 09:05:07", "1773479100", "46095", "14 March 2026", '="2026-03-14"', "n/a"]


@pytest.mark.parametrize("seed", range(5))
def test_levels_agree(seed):
    cells = [WORDS[each] for each in np.random.default_rng(seed).integers(len(WORDS), size=20)]
    few, many = (to_levels(pl.Series(each, dtype=pl.String)) for each in (cells, cells * 250))
    assert (few.keys, few.labels) == (many.keys, many.labels)
    assert list(few.codes) == list(many.codes[:20])


@pytest.mark.parametrize("order", [None, "dmy", "mdy"])
def test_dates_agree(order):
    for cell in DATES:
        one, many = (to_dates(pl.Series([cell] * n, dtype=pl.String), order) for n in (1, 1000))
        np.testing.assert_array_equal(one.values, many.values[:1])
        assert bool(len(one.unreadable)) == bool(len(many.unreadable))


@pytest.mark.parametrize("decimal", [".", ","])
def test_numbers_agree(decimal):
    cells = ["1,234", "1.234", "$1,200.50", "-€5", "3,5 €", "12%", "1e3", "inf", "n/a", "x", None]
    few, many = (to_numbers(pl.Series(each), decimal) for each in (cells, cells * 300))
    np.testing.assert_array_equal(few.values, many.values[: len(cells)])
    assert list(few.unreadable) == [row for row in many.unreadable if row < len(cells)]


def test_countless_levels_are_those_of_each_cell_alone():
    random = np.random.default_rng(0)
    forms = ["Firm {}", "FIRM {} ", "{}.50", "{},5", "{}.5", "Straße {}", " "]
    numbers, kinds = random.integers(6000, size=30_000), random.integers(len(forms), size=30_000)
    cells = [forms[kind].format(n) if n else None for n, kind in zip(numbers, kinds, strict=True)]
    levels = to_levels(pl.Series(cells))

    keys = [category_key(cell) for cell in cells]
    assert [None if code < 0 else levels.keys[code] for code in levels.codes] == keys
    sizes, labels = Counter(filter(None, keys)), {}
    assert levels.keys == sorted(sizes, key=lambda key: (-sizes[key], key))
    for cell, _ in sorted(Counter(filter(None, cells)).items(), key=lambda x: (-x[1], x[0])):
        labels.setdefault(category_key(cell), cell.strip())
    assert levels.labels == [labels[key] for key in levels.keys]


def test_cells_with_one_hash_stay_apart(monkeypatch):
    real = pl.Series.hash
    monkeypatch.setattr(
        pl.Series, "hash", lambda cells, seed: real(cells) // (1 if seed else 2**60)
    )
    ids = [f"lead-{number}" for number in range(10_000)]
    assert to_levels(pl.Series(ids)).keys == sorted(ids)
