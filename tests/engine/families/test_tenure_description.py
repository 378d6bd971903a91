"""A tenure model is fitted to periods, and describes its customers."""

import numpy as np
import pandas as pd
import pytest

from app.engine.scorecard.table_scores import score_table
from tests.support.training import fit, table_of


@pytest.mark.parametrize("how", ["plain", "tuned"])
def test_its_ranges_and_typical_values_are_the_files(how):
    random, rows = np.random.default_rng(0), 1501
    price, plan = random.uniform(20, 120, rows).round(1), random.choice(["basic", "plus"], rows)
    lives = random.geometric(0.0004 * price * np.where(plan == "plus", 0.3, 1.5))
    ages = np.minimum(random.integers(0, 80, rows), 72)
    customers = pd.DataFrame({"months": np.minimum(lives, ages), "price": price, "plan": plan})
    table = table_of(customers.assign(left=(lives <= ages) * 1))
    trained = fit(
        table, "left", fit=how, tenure_column="months", tenure_unit="month", leavers_within="all"
    )
    recipe = trained.model.main.recipe
    assert score_table(trained.model, table).notes.drop_nulls().is_empty()
    for name in ("months", "price"):
        seen = recipe.number(name)
        assert (seen.low, seen.typical, seen.high) == tuple(customers[name].quantile([0, 0.5, 1]))
    plans = recipe.category("plan")
    shares = dict(customers.plan.value_counts(normalize=True))
    assert dict(zip(plans.labels, plans.shares, strict=True)) == pytest.approx(shares)
    (swing,) = (each.swing for each in trained.effects["main"] if each.column == "months")
    assert (swing.low, swing.high) == tuple(customers.months.quantile([0.1, 0.9]))
