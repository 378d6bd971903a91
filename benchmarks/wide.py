"""Default training on a CRM's whole export: a few useful fields among many mostly blank ones."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

from app.engine.families.registry import ModelOptions, train
from app.engine.scorecard.table_scores import score_table
from app.engine.stats import measures
from app.engine.stats.held_out import HeldOut
from app.engine.tables.reading import read_file
from app.engine.tables.table import Table
from benchmarks.harness import Work, race

ROWS, USEFUL = 20_000, 10


def wide(folder: Path) -> None:
    """20,000 rows, with validation; the AUC is on 20,000 others"""
    widths = (USEFUL, 40, 100, 400)
    results = race({f"{n} columns": partial(_training, folder, n) for n in widths}, rounds=3)
    for name, result in results.items():
        ratio, auc, read = result.seconds / results["40 columns"].seconds, *result.value()
        print(f"{name:12}{result.seconds:6.1f} s {ratio:5.1f}x  AUC {auc:.4f}, from {read} columns")


def _export(folder: Path, width: int, seed: int) -> Table:
    random = np.random.default_rng(seed)
    numbers, kinds = random.normal(size=(7, ROWS)), random.integers(6, size=(3, ROWS))
    log_odds = np.linspace(0.15, 0.6, 7) @ numbers + 0.4 * np.abs(numbers[0])
    log_odds += np.linspace(-0.5, 0.5, 6)[kinds].sum(axis=0) - 2
    columns = {"won": pl.Series(random.random(ROWS) < expit(log_odds))}
    columns |= {f"number {n}": pl.Series(each.round(2)) for n, each in enumerate(numbers)}
    columns |= {f"kind {n}": "k" + pl.Series(each).cast(pl.String) for n, each in enumerate(kinds)}
    for n in range(width - USEFUL):
        values = (
            "option "
            + pl.Series(random.integers(random.integers(3, 25), size=ROWS)).cast(pl.String),
            pl.Series(random.lognormal(3, 1, ROWS).round(1)),
            pl.Series(random.random(ROWS) < 0.3),
        )[n % 3]
        blank = random.random(ROWS) > random.uniform(0.02, 0.3)
        columns[f"field {n}"] = values.set(pl.Series(blank), None)
    path = folder / f"{width}-{seed}.csv"
    pl.DataFrame(columns).write_csv(path)
    with path.open("rb") as file:
        return read_file(file, workspace=folder).slice(0, ROWS)


def _training(folder: Path, width: int) -> Work:
    seen = _export(folder, width, seed=0)
    return lambda: partial(_judged, train(seen, ModelOptions(target="won")).model, folder, width)


def _judged(model: object, folder: Path, width: int) -> tuple[float, int]:
    unseen = _export(folder, width, seed=1)
    scores = score_table(model, unseen, reasons=False).values
    ranked = measures.rank(HeldOut.unweighted(unseen.booleans("won").values, scores))
    return measures.auc(ranked).value, len(model.fields)
