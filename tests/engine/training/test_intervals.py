"""Intervals of effects where columns go together, or a level is shrunk far."""

import numpy as np
import pytest
from scipy.special import expit

from app.engine.explaining.drivers import column_effects
from tests.support.overlap import forms
from tests.support.training import draw, fit


@pytest.mark.parametrize("how", ["plain", "tuned"])
def test_a_value_that_comes_with_another_is_shown_with_it(how):
    leads = forms(np.random.default_rng(3))
    trained = fit(leads, fit=how, features=["form", "source", "x"])
    effects = trained.effects["main"]
    (partner,) = (effect for effect in effects if effect.level == "partner")
    truth = (expit(leads["x"] + 0.2) - expit(leads["x"] - 1)).mean()
    assert partner.ci_low < 0 < partner.ci_high
    assert partner.joint.columns == ["source"]
    assert truth - 0.12 < partner.joint.ci_low < truth < partner.joint.ci_high
    shown = column_effects(
        trained.figures.drivers, trained.model.main, effects, unit=1, most_levels=5
    )
    (row,) = (row for column in shown for row in column.contrasts if row.value == "partner")
    assert (row.direction, row.effect, row.along_with) == ("up", partner.joint.effect, ["source"])


def test_a_value_that_only_leans_on_a_strong_column_stays_unclear():
    random = np.random.default_rng(0)
    x = random.normal(size=3000)
    badge = np.where(x + random.normal(size=3000) > 0.5, "gold", "none")
    trained = fit({"x": x, "badge": badge, "won": draw(random, 1.5 * x)})
    (gold,) = (effect for effect in trained.effects["main"] if effect.level)
    assert not gold.is_clear and gold.joint is None


def test_a_shrunken_effect_has_a_margin_on_both_sides():
    random = np.random.default_rng(0)
    level, x = random.integers(0, 20, 3000), random.normal(size=3000)
    odds = x + random.normal(0, 0.15, 20)[level]
    leads = {"kind": np.char.add("k", level.astype(str)), "x": x, "won": draw(random, odds)}
    levels = [e for e in fit(leads, fit="tuned", keep=["kind"]).effects["main"] if e.level]
    margins = [
        min(e.marginal_effect - e.ci_low, e.ci_high - e.marginal_effect) / e.std_error
        for e in levels
    ]
    assert len(margins) == 19 and min(margins) > 1.9
