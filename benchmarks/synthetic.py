"""Seeded synthetic leads for the speed benchmarks."""

from pathlib import Path

import numpy as np
import polars as pl
from scipy import special

from app.engine.stats.arrays import Floats, Integers

ROWS, LEVELS = 1_000_000, 48
NUMBERS = [f"number_{index}" for index in range(10)]
CATEGORIES = [f"category_{index}" for index in range(10)]


def numbers_only() -> tuple[Floats, Floats]:
    random = np.random.default_rng(0)
    numbers = random.normal(size=(ROWS, 50))
    chances = special.expit(numbers @ random.normal(0, 0.2, 50) - 1.5)
    return numbers, (random.random(ROWS) < chances) * 1.0


def mixed(seed: int = 0, rows: int = ROWS) -> tuple[Floats, Integers, Floats]:
    """Ten numbers, the codes of ten categories with uneven levels, and the outcomes."""
    truth, random = np.random.default_rng(1), np.random.default_rng([2, seed])
    slopes, effects = truth.normal(0, 0.3, 10), truth.normal(0, 0.3, (10, LEVELS))
    shares = 1 / np.arange(3, LEVELS + 3)
    numbers = random.normal(size=(rows, 10)).round(4)
    codes = random.choice(LEVELS, (10, rows), p=shares / shares.sum())
    chances = special.expit(numbers @ slopes + np.take_along_axis(effects, codes, 1).sum(0) - 1.5)
    return numbers, codes, (random.random(rows) < chances) * 1.0


def mixed_frame(seed: int = 0, rows: int = ROWS) -> pl.DataFrame:
    numbers, codes, won = mixed(seed, rows)
    labels = pl.Series([f"level_{level}" for level in range(LEVELS)])
    columns = dict(zip(NUMBERS, numbers.T, strict=True))
    columns |= {name: labels.gather(row) for name, row in zip(CATEGORIES, codes, strict=True)}
    return pl.DataFrame({**columns, "won": won.astype(int)})


def wide_frame(rows: int, columns: int) -> pl.DataFrame:
    """Measures, amounts with blanks, counts, categories and flags in turn, and an outcome."""
    random = np.random.default_rng(3)
    stages = np.array(["New", "Contacted", "Demo booked", "Proposal", "On hold"])
    kinds = (
        lambda: random.normal(size=rows).round(3),
        lambda: np.where(random.random(rows) < 0.3, np.nan, random.lognormal(6, 1, rows).round(2)),
        lambda: random.poisson(3, rows),
        lambda: random.choice(stages, rows),
        lambda: random.integers(2, size=rows),
    )
    fields = {f"field_{index}": kinds[index % len(kinds)]() for index in range(columns - 1)}
    return pl.DataFrame({**fields, "won": random.integers(2, size=rows)}, nan_to_null=True)


def write_csv(path: Path, millions: int = 1) -> Path:
    with path.open("wb") as file:
        for seed in range(millions):
            mixed_frame(seed).write_csv(file, include_header=seed == 0)
    return path
