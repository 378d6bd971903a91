"""`fit: tuned` and `objective: profit`, on synthetic leads whose true chances are known."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import special

from app.engine.explaining.effects import describe_effects
from app.engine.families.registry import ModelOptions, train
from app.engine.money.economics import Economics
from app.engine.scorecard.lead_scores import LeadScorer
from app.engine.scorecard.table_scores import score_table
from app.engine.stats.design import Design, Slot
from app.engine.stats.likelihood import Regression
from app.engine.stats.links import LINKS
from app.engine.stats.maximum_likelihood import fit_penalised
from app.engine.stats.shrinkage import Prior, leave_one_out, penalty_of
from app.engine.stats.threads import CORES
from app.engine.tables.reading import read_records
from app.engine.training.training import TrainingContext
from app.engine.training.tuning import tuning
from tests.support.training import draw, fit, left_out, prospects, table_of


def leads(seed, rows, truth):
    random = np.random.default_rng(seed)
    columns = {name: random.normal(size=rows).round(4) for name in ("a", "b", "c")}
    columns["region"] = random.choice(["north", "south", "east"], rows)
    columns |= {name: random.integers(2, size=rows) for name in ("mailed", "called")}
    scores = truth(columns)
    columns["won"] = (random.random(rows) < special.expit(scores)).astype(int)
    columns["amount"] = (100 * scores + random.normal(0, 30, rows)).round(2)
    return read_records(pl.DataFrame(columns).to_dicts()), scores


def straight(x):
    return x["a"] - 0.5 * x["b"] - 1


def bent(x):
    crossed = np.where(x["region"] == "north", x["b"], -0.5 * x["b"])
    return np.sin(2 * x["a"]) + crossed + 1.5 * (x["mailed"] ^ x["called"]) - 1.5


def trained(table, target="won", economics=None, **options):
    exclude = ["amount" if target == "won" else "won"]
    return train(
        table, ModelOptions(target=target, exclude=exclude, **options), TrainingContext(economics)
    )


def predicted(result, table):
    return score_table(result.model, table).values


@pytest.mark.parametrize("kind", ["logit", "probit"])
def test_tuning_finds_the_curve_and_the_pairs_and_stays_calibrated(kind):
    seen, (unseen, truth) = leads(0, 4000, bent)[0], leads(1, 3000, bent)
    tuned, plain = trained(seen, kind=kind), trained(seen, kind=kind, fit="plain")
    errors = [np.abs(predicted(x, unseen) - special.expit(truth)).mean() for x in (tuned, plain)]
    assert errors[0] < 0.04 and errors[1] > 0.15
    pairs = [{factor.column for factor in term} for term in tuned.model.main.recipe.terms]
    assert {"b", "region"} in pairs and {"mailed", "called"} in pairs
    assert tuned.figures.validation.calibration.slope == pytest.approx(1, abs=0.1)
    assert tuned.figures.method == "ridge"
    assert {row.p_value for row in tuned.figures.coefficients} == {None}
    assert {effect.column for effect in tuned.effects["main"]} == set(tuned.figures.features)


def test_tuning_serves_amounts_too():
    seen, (unseen, truth) = leads(0, 2000, bent)[0], leads(1, 2000, bent)
    result = trained(seen, "amount", kind="linear")
    assert np.abs(predicted(result, unseen) - 100 * truth).mean() < 12
    assert result.figures.validation.rmse == pytest.approx(30, rel=0.15)


@pytest.mark.slow
def test_tuning_costs_next_to_nothing_where_the_truth_is_straight():
    unseen, truth = leads(99, 2000, straight)
    losses = []
    for seed in range(6):
        seen, _ = leads(seed, 500, straight)
        fits = (trained(seen), trained(seen, fit="plain"))
        losses.append([np.abs(predicted(x, unseen) - special.expit(truth)).mean() for x in fits])
    tuned, plain = np.mean(losses, axis=0)
    assert tuned < 1.1 * plain


def wide_export(rows, noise, seed=0):
    """Five useful columns, among others that are mostly blank and say nothing."""
    random = np.random.default_rng(seed)
    useful = random.normal(size=(5, rows)).round(2)
    columns = {f"useful {n}": values for n, values in enumerate(useful)}
    for n in range(noise):
        values = random.choice(list("abcdefgh"), rows) if n % 2 else random.poisson(4, rows)
        columns[f"field {n}"] = pd.Series(values).where(random.random(rows) < 0.2)
    return columns | {"won": draw(random, 0.5 * useful.sum(axis=0) - 1)}


def test_a_wide_export_keeps_its_useful_columns_and_asks_for_few_others():
    table = table_of(wide_export(2500, 120))
    result = train(
        table, ModelOptions(target="won", keep=["field 0"]), TrainingContext(max_terms=200)
    )
    features = set(result.figures.features)
    assert {"field 0", *(f"useful {n}" for n in range(5))} <= features and len(features) <= 10
    assert set(left_out(result).values()) == {"no_effect"}
    assert LeadScorer(result.model).score(dict.fromkeys(features))["probability"] > 0


def test_columns_chosen_from_noise_do_not_flatter_the_validation():
    columns = wide_export(400, 60) | {"won": np.random.default_rng(1).integers(2, size=400)}
    validation = fit(columns, fit="tuned").figures.validation
    assert validation.auc_low < 0.5 and validation.auc < 0.56


def test_many_weak_columns_are_kept_together():
    random = np.random.default_rng(0)
    x = random.normal(size=(25, 1500)).round(2)
    columns = {f"x{n}": each for n, each in enumerate(x)} | {"won": draw(random, 0.13 * x.sum(0))}
    assert len(fit(columns, fit="tuned").figures.features) >= 20


def test_more_useful_levels_than_one_round_offers_all_get_in(monkeypatch):
    monkeypatch.setattr(tuning, "_OFFERED", 20)
    random = np.random.default_rng(0)
    codes = random.integers(10, size=(8, 2000))
    columns = {f"kind {n}": [f"k{code}" for code in each] for n, each in enumerate(codes)}
    columns["won"] = draw(random, np.linspace(-0.8, 0.8, 10)[codes].sum(axis=0))
    assert len(fit(columns, fit="tuned").figures.features) == 8


def test_a_few_huge_amounts_do_not_buy_pairs_and_curves():
    random = np.random.default_rng(2)
    columns = {name: random.normal(size=4000).round(2) for name in "abcd"}
    columns["region"] = random.choice(list("pqrstuvwxyz"), 4000)
    truth = np.exp(0.4 * columns["a"])
    columns["amount"] = truth * (random.random(4000) < 0.05) * random.lognormal(2.5, 1, 4000)
    table = table_of(columns)
    result = fit(table, "amount", kind="linear", fit="tuned")
    assert np.mean((predicted(result, table) - truth) ** 2) < 1.5 * truth.var()
    assert all(len(term) == 1 for term in result.model.main.recipe.terms)


def test_a_tuned_second_stage_follows_a_curved_amount():
    random = np.random.default_rng(0)
    size, pull = random.lognormal(4, 1.2, 5000).round() + 1, random.normal(size=5000).round(2)
    won, worth = draw(random, pull + 0.2 * np.log(size) - 1), 100 * np.sqrt(size)
    amount = np.where(won, worth * random.lognormal(-0.02, 0.2, 5000), np.nan)
    table = table_of({"employees": size, "pull": pull, "won": won, "amount": amount})
    result = train(table, ModelOptions(target="won", second_stage={"target": "amount"}))
    values = score_table(result.model, table).follow_ups["value_if_won"]
    for firms in (size < 15, size > 300):
        assert values[firms].mean() == pytest.approx(worth[firms].mean(), rel=0.07)


def test_training_for_profit_gains_where_the_terms_are_wrong_and_says_so():
    def heavy_tailed(x):
        # A straight likelihood fit is pulled off the decision boundary by the far left of `a`.
        return np.where(x["a"] < -0.3, -2.5 * x["b"] - 3, 2 * x["b"] + x["a"] - 1.5)

    economics = Economics(contribution=100, contact_cost=50)
    seen, (unseen, truth) = leads(0, 6000, heavy_tailed)[0], leads(1, 6000, heavy_tailed)
    fits = [
        trained(seen, fit="plain", economics=economics, objective=objective)
        for objective in ("profit", "likelihood")
    ]
    gains = economics.profit(special.expit(truth), 1.0)
    ours, theirs = ((gains * (predicted(fit, unseen) > 0.5)).mean() for fit in fits)
    assert ours > theirs
    assert predicted(fits[0], unseen).mean() == pytest.approx(special.expit(truth).mean(), abs=0.02)
    comparison = fits[0].figures.objective_comparison
    assert comparison.difference_low < ours - theirs < comparison.difference_high
    assert "objective_compared" in [note["code"] for note in fits[0].figures.notes]


def levels_regression(rows, levels, spread):
    random = np.random.default_rng(0)
    codes = random.integers(levels, size=rows)
    chances = special.expit(random.normal(0, spread, levels)[codes])
    design = Design.of(np.zeros((rows, 0)), [Slot(range(1, 1 + levels), codes)])
    return Regression(design, (random.random(rows) < chances) * 1.0, np.ones(rows), LINKS["logit"])


def test_leave_one_out_agrees_with_really_leaving_each_row_out():
    regression, rows = levels_regression(120, 10, 1.0), np.arange(120)
    penalty = penalty_of([Prior(range(1, 11), np.eye(10), 1.0)], 11)
    top = fit_penalised(regression, penalty, regression.null_coefficients())
    refits = (
        fit_penalised(regression.take(rows[rows != row]), penalty, top.coefficients) for row in rows
    )
    exact = [regression.row_terms(fit.coefficients).value[row] for row, fit in enumerate(refits)]
    approximate = leave_one_out(regression, top, np.ones(120))
    assert approximate == pytest.approx(exact, abs=0.01)
    assert np.sum(exact) < regression.row_terms(top.coefficients).value.sum() - 3


def test_a_curves_odds_ratio_is_its_average_unless_a_point_is_chosen():
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, 20_000)
    trained = fit({"x": x, "won": draw(random, 0.4 * (x - 5) - 1.2 * np.sin(x - 5))}, fit="tuned")
    model, stored = trained.model, trained.effects["main"]
    [overall], [local] = (
        describe_effects(model.words, model.link, model.main, stored, at) for at in ({}, {"x": 4.5})
    )
    assert np.log(overall.odds_ratio) == pytest.approx(0.4 - 0.3 * np.sin(4), abs=0.05)
    assert local.odds_ratio < 1


def test_a_training_can_be_stopped_between_any_two_passes_over_the_rows(monkeypatch):
    passes, sweep, stop_after = [], Design.sweep, 12

    def counted(*arguments, **options):
        sums = sweep(*arguments, **options)
        passes.append(1)
        return sums

    def progress(_):
        if len(passes) >= stop_after:
            raise KeyboardInterrupt

    monkeypatch.setattr(Design, "sweep", counted)
    with pytest.raises(KeyboardInterrupt):
        train(
            table_of(prospects(3000)),
            ModelOptions(target="won"),
            TrainingContext(progress=progress),
        )
    assert len(passes) <= stop_after + CORES
