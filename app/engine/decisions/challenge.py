"""Whether a model trained on newer outcomes beats the one in use, on leads that neither saw."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.engine.decisions.comparison import Duel, duel, keep_scorable
from app.engine.families.equation_model import EquationModel
from app.engine.families.family import Trained
from app.engine.stats.arrays import Mask
from app.engine.tables.table import Table
from app.engine.training.specification import Specification
from app.engine.training.study.sales_cycle import leave_out_unripe


@dataclass(frozen=True)
class Challenge:
    trained: Trained[Any]
    learnt_from: Table
    duel: Duel


def challenge(
    old: EquationModel,
    table: Table,
    spec: Specification,
    *,
    unseen: Mask,
    train: Callable[[Table], Trained[Any]],
) -> Challenge:
    """Half of the leads `unseen` by the old model teach the new one; the other half judge both."""
    test = old.read_history(table, old.as_studied(table, spec))
    leave_out_unripe(test, old.study)
    test.used = test.used & unseen & (np.random.default_rng(0).random(table.rows) < 0.5)
    learnt_from = table.take(np.flatnonzero(~test.used))
    keep_scorable(test, old)
    trained = train(learnt_from)
    return Challenge(trained, learnt_from, duel(old, trained.model, test))
