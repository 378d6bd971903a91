"""Held-out accuracy and profit on public data: rows 3, 7, 11, … after training on the others."""

import os
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from app.engine.families.registry import ModelOptions, train
from app.engine.money.economics import Economics
from app.engine.scorecard.table_scores import score_table
from app.engine.stats.arrays import Floats
from app.engine.tables.reading import read_file
from app.engine.tables.table import Table
from app.engine.training import training
from benchmarks.harness import OURS, Work, race

DATA = Path(os.environ.get("LEADLIFT_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
# Each file's outcome, and the columns that no contestant may use.
SETS = {
    "bank-full.csv": ("y", ["duration"]),
    "xeducation-leads.csv": ("Converted", ["Prospect ID", "Lead Number", "Tags", "Lead Quality"]),
    "telco-churn.csv": ("Churn", ["customerID"]),
    "hillstrom.csv": ("visit", ["conversion", "spend"]),
    "iranian-churn.csv": ("Churn", []),
    "information-test.csv.gz": ("PURCHASE", ["UNIQUE_ID"]),
    "coupon.csv.gz": ("Y", []),
    "online-shoppers.csv.gz": ("Revenue", []),
}
MEANS = {"the first five": slice(5), "the last two": slice(-2, None)}
ECONOMICS = Economics(contribution=400, contact_cost=50)


def accuracy(folder: Path) -> None:
    """AUC (seconds); ours include validation"""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score

    aucs = []
    for file in SETS:
        contestants = {
            OURS: partial(_ours, file, folder),
            "plain": partial(_ours, file, folder, fit="plain"),
            "LightGBM": partial(_peer, file, "LightGBM"),
            "EBM": partial(_peer, file, "EBM"),
        }
        results, outcomes = race(contestants, rounds=1, warm_up=False), _split(file)[3]
        aucs.append({name: roc_auc_score(outcomes, run.value) for name, run in results.items()})
        cells = (
            f"{name} {aucs[-1][name]:.4f} ({run.seconds:.1f})" for name, run in results.items()
        )
        chances = results[OURS].value
        log_odds = np.log(chances / (1 - chances))[:, None]
        slope = LogisticRegression(C=np.inf).fit(log_odds, outcomes).coef_[0, 0]
        calibration = f"slope {slope:.2f}, predicted {chances.mean():.3f} of {outcomes.mean():.3f}"
        speed = f"{results['EBM'].seconds / results[OURS].seconds:.1f}x EBM"
        size = (
            f"{len(train(*_request(file, folder)).figures.coefficients)} coefficients on all rows"
        )
        print(f"{file:22}", *cells, calibration, speed, size, sep=" | ", flush=True)
    for label, files in MEANS.items():
        means = (f"{n} {np.mean([row[n] for row in aucs[files]]):.4f}" for n in aucs[0])
        print(f"mean of {label}", *means, sep=" | ")


def profit(folder: Path) -> None:
    """profit per lead on the bank file, contacting above the break-even probability"""
    file = "bank-full.csv"
    contestants = {
        f"{fit}, for {objective}": partial(
            _ours, file, folder, ECONOMICS, fit=fit, objective=objective
        )
        for fit in ("plain", "tuned")
        for objective in ("likelihood", "profit")
    }
    gains = ECONOMICS.profit(_split(file)[3], 1.0)
    for name, run in race(contestants, rounds=1, warm_up=False).items():
        earned = gains * (run.value > ECONOMICS.break_even_probability)
        error = earned.std() / np.sqrt(len(earned))
        print(f"{name:32}{earned.mean():6.2f} ± {error:.2f} in {run.seconds:.1f} s")


def _request(file: str, folder: Path, **options: Any) -> tuple[Table, ModelOptions]:
    with (DATA / file).open("rb") as source:
        table, (target, excluded) = read_file(source, workspace=folder), SETS[file]
    return table, ModelOptions(target=target, exclude=excluded, **options)


def _ours(file: str, folder: Path, economics: Economics | None = None, **options: Any) -> Work:
    table, specification = _request(file, folder, **options)
    held = np.arange(table.rows) % 4 == 3
    seen, unseen = (table.take(np.flatnonzero(rows)).slice(0, table.rows) for rows in (~held, held))

    def work() -> Floats:
        model = train(seen, specification, training.TrainingContext(economics)).model
        return score_table(model, unseen, reasons=False).values

    return work


def _split(file: str) -> tuple[Any, Floats, Any, Floats]:
    import pandas as pd

    target, excluded = SETS[file]
    leads = pd.read_csv(DATA / file, sep=None, engine="python", na_values=[" "])
    outcomes = leads[target].astype(str).str.lower().isin(["1", "yes", "true"]).to_numpy(float)
    leads = leads.drop(columns=[target, *excluded])
    leads = leads.astype(dict.fromkeys(leads.select_dtypes(exclude="number"), "category"))
    held = np.arange(len(leads)) % 4 == 3
    return leads[~held], outcomes[~held], leads[held], outcomes[held]


def _peer(file: str, name: str) -> Work:
    from interpret.glassbox import ExplainableBoostingClassifier
    from joblib import parallel_config
    from lightgbm import LGBMClassifier

    warnings.simplefilter("ignore")
    seen, outcomes, unseen, _ = _split(file)
    boosters = {
        "LightGBM": LGBMClassifier(verbose=-1),
        "EBM": ExplainableBoostingClassifier(outer_bags=4, n_jobs=-1),
    }

    def work() -> Floats:
        # Else this process would wait five minutes for EBM's idle helpers before it could exit.
        with parallel_config(backend="loky", idle_worker_timeout=1):
            return boosters[name].fit(seen, outcomes).predict_proba(unseen)[:, 1]

    return work
