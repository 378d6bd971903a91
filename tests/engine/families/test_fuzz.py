"""Whatever the table and the options, training gives a working model or a true reason why not."""

import json
import os
import random

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from app.engine.decisions.evaluation import evaluate
from app.engine.decisions.version import TrainedVersion
from app.engine.explaining.effects import describe_effects
from app.engine.families.registry import ModelOptions, train
from app.engine.money.economics import Economics
from app.engine.scorecard.lead_scores import LeadScorer
from app.engine.scorecard.table_scores import score_table
from app.engine.training.training import TrainingContext
from app.errors import Problem
from tests.support.training import assert_back_ends_agree, draw, table_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SEEDS = range(int(os.environ.get("LEADLIFT_FUZZ_ROUNDS", 35)))
NAMES = ["intercept", "a:b", "x^2", "*", "^x$", "log(x)", "x", "a", "b", "inverse_mills", "c=d"]
NAMES += ["score", "row", "Größe", "name", "id", "zip"]


def nasty_column(rng, won):
    rows = len(won)
    normal = rng.normal(size=rows)
    columns = [
        normal + won,
        np.exp(3 * normal),
        normal * 10.0 ** rng.choice([-300, -160, -90, -20, 20, 70, 90, 160, 300]),
        1e15 + rng.integers(0, 5, rows),
        np.where(np.arange(rows) == 0, 1e30, normal),
        np.where(np.arange(rows) == 0, 7, 0),
        np.full(rows, 0.1),
        np.full(rows, np.nan),
        np.arange(rows),
        rng.integers(0, 2, rows),
        rng.integers(1, 4, rows),
        won * rng.uniform(1, 9, rows),
        rng.choice(["a", "b", "(other)", "(blank)", "pooled"], rows),
        rng.choice(["a", "b", "c"], rows, p=[0.9, 0.08, 0.02]),
        np.char.add("v", rng.zipf(1.5, rows).astype(str)),
        (np.datetime64("2025-01-01") + rng.integers(0, 300, rows)).astype(str),
    ]
    column = pd.Series(columns[rng.integers(len(columns))])
    return column.where(rng.random(rows) >= rng.choice([0, 0, 0, 0.02, 0.5, 0.98]))


def nasty_job(seed):
    rng, chance = np.random.default_rng(seed), random.Random(seed)
    rows = chance.choice([24, 40, 80, 200])
    won = draw(rng, np.full(rows, chance.choice([0, 0, -1.5])))
    names = chance.sample(NAMES, chance.randint(1, 5))
    columns = {name: nasty_column(rng, won) for name in names}
    columns |= {
        "won": won,
        "amount": rng.normal(size=rows) * chance.choice([1, 1e-30, 1e30]) + chance.choice([0, 5]),
        "count": rng.choice([0, 0.5, 1, 3, chance.choice([1, 1e3, 1e11])], rows),
        "months": rng.integers(0, chance.choice([1, 3, 60]), rows),
        "group": rng.choice(["x", "y", "z", ""], rows, p=[0.6, 0.3, 0.05, 0.05]),
        "day": (np.datetime64("2025-01-01") + rng.integers(0, chance.choice([1, 90]), rows)),
    }

    columns["offer"] = rng.choice(["none", "a", "b"][: rng.integers(2, 4)], rows)

    def term():
        first, second = chance.choice(names), chance.choice(names)
        return chance.choice([*[first] * 6, f"{first}^2", f"log({first})", f"{first}:{second}"])

    options = {
        "features": ([term() for _ in range(chance.randint(0, 3))], 0.5),
        "weight_column": ("count", 0.25),
        "population_rate": (chance.choice([1e-6, 0.02, 0.9]), 0.15),
        "date_column": ("day", 0.2),
        "maturity_days": (10, 0.05),
        "segment_by": (chance.choice(["group", names[0]]), 0.25),
        "tenure_column": ("months", 0.15),
        "second_stage": ({"target": "amount"}, 0.15),
        "id_column": (names[-1], 0.1),
        "objective": ("profit", 0.07),
        "group_column": (names[0], 0.1),
        "meaning": ("churn", 0.1),
        "treatment_column": ("offer", 0.7 * (rows == 200)),
    }
    while True:
        request = {name: value for name, (value, p) in options.items() if chance.random() < p}
        kind = chance.choice(["logit", "probit", "linear"])
        request |= {"kind": kind, "target": "amount" if kind == "linear" else "won"}
        if "objective" in request:
            request.pop("meaning", None)
        if "tenure_column" in request:
            request["leavers_within"] = chance.choice(["all", 2, 12])
        try:
            fit = chance.choice(["plain", "plain", "tuned"])
            return table_of(columns), ModelOptions(**request, fit=fit)
        except ValidationError:
            continue


def true_refusals(table, request):
    """The codes of the refusals for which the table gives cause, judged apart from training."""
    cells = pd.DataFrame(table.frame().to_dicts()).apply(pd.to_numeric, errors="coerce")
    counts = cells["count"] if request.weight_column else pd.Series(1, cells.index)
    if request.maturity_days:
        days = pd.to_datetime(pd.Series(table.text("day").to_list()))
        counts = counts * (days <= days.max() - pd.Timedelta(days=request.maturity_days))
    used, named = cells[counts > 0], " ".join(request.features or [])
    sizes = used.drop(columns=["amount", "count"]).abs()
    fewest = min(counts[cells.won == outcome].sum() for outcome in (0, 1))
    fewest = counts.sum() if request.kind == "linear" else fewest
    extreme = bool(((sizes > 1e25) | ((sizes > 0) & (sizes < 1e-25))).any().any())
    lopsided = request.population_rate == 1e-6 or counts.max() >= 1e3
    causes = {
        "no_rows": used.empty,
        "single_outcome": used[request.target].nunique() < 2,
        "too_few_events": fewest < 10
        or (request.second_stage and (used.won.sum() < 10 or used.amount.nunique() == 1))
        or (request.tenure_column and used.months.max() == 0),
        "number_too_large": extreme,
        "invalid_term": any(mark in named for mark in ("log(", "^2", ":")),
        "unknown_column": any(name.startswith("column_") for name in cells),
        "invalid_feature": request.second_stage and "inverse_mills" in named,
        "too_many_segments": table.text(request.segment_by or "won").n_unique() > 50
        if table.find(request.segment_by or "won")
        else False,
        "second_stage_not_identified": request.second_stage,
        "not_converged": extreme or lopsided,
        # Rows that stand for many leads make any run of losses significant.
        "maturity_unknown": request.maturity_days is None and counts.max() > 1,
        "date_column_required": request.maturity_days and table.text("day").n_unique() == 1,
        "arm_too_small": request.treatment_column
        and counts.groupby(table.text("offer").to_numpy()).sum().min() < 50,
        "not_randomised": request.treatment_column and counts.max() > 1,
        "too_few_groups": request.group_column,
        "column_reused": request.group_column and request.group_column == request.segment_by,
    }
    return {code for code, holds in causes.items() if holds}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_nasty_table_gives_a_working_model_or_a_true_refusal(seed):
    table, specification = nasty_job(seed)
    economics = None if specification.meaning else Economics(400, 50)
    try:
        trained = train(table, specification, TrainingContext(economics))
    except Problem as problem:
        assert problem.status == 422
        assert problem.code in true_refusals(table, specification), problem.detail
        return
    model = trained.model
    effects = describe_effects(model.words, model.link, model.main, trained.effects["main"], {})
    version = TrainedVersion(model, trained.figures, specification, lambda: None)
    stored = [trained.figures, model, *effects, evaluate(version, table, specification)]
    json.dumps([part.model_dump() for part in stored], allow_nan=False, default=str)
    assert np.isfinite(score_table(model, table).values).all()
    assert_back_ends_agree(model, table.slice(0, 8))
    scorer, lead = LeadScorer(model), table.frame().row(0, named=True)
    for extreme in (-1e308, 1e308):
        lead |= {source.name: extreme for source in model.columns if source.type == "number"}
        json.dumps(scorer.score(lead), allow_nan=False)
