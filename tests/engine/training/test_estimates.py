"""Coefficients, tests and effects of whole trainings, against statsmodels and by invariance."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from app.engine.scorecard.table_scores import score_table
from app.errors import Problem
from tests.support.training import by_term, fit, left_out, notes, prospects, table_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

COLUMNS = ["visits", "spend", "demo", "source"]
ORACLES = {"logit": sm.Logit, "probit": sm.Probit, "linear": sm.OLS}
BOTH_WAYS = pytest.mark.parametrize("named", [True, False], ids=["features", "no features"])


def written_out(frame, **more):
    levels = {f"source={level}": frame.source == level for level in ("referral", "event")}
    return frame[COLUMNS[:3]].assign(intercept=1, **levels, **more).astype(float)


def oracle_fit(kind, outcomes, design):
    return ORACLES[kind](outcomes, design).fit(**({} if kind == "linear" else {"disp": 0}))


def assert_same(trained, expected, field="estimate", rel=1e-6):
    assert by_term(trained, field) == pytest.approx(dict(expected), rel=rel, abs=0)


@pytest.mark.parametrize("kind", ORACLES)
def test_every_kind_of_term_gives_the_table_of_statsmodels(kind):
    frame = prospects()
    more = {
        "spend^2": frame.spend**2,
        "log(spend)": np.log(frame.spend),
        "visits:demo": frame.visits * frame.demo,
        "source=referral:spend": (frame.source == "referral") * frame.spend,
        "source=event:spend": (frame.source == "event") * frame.spend,
    }
    terms = [*COLUMNS, "spend^2", "log(spend)", "visits:demo", "source:spend"]
    trained = fit(frame, kind=kind, features=terms)
    oracle = oracle_fit(kind, frame.won, written_out(frame, **more))
    assert_same(trained, oracle.params)
    assert_same(trained, oracle.bse, "std_error")
    assert_same(trained, oracle.pvalues, "p_value", rel=1e-4)
    assert_same(trained, oracle.conf_int()[0], "ci_low", rel=1e-5)
    found = trained.figures.statistics
    assert_allclose(
        [found.log_likelihood, found.aic, found.bic], [oracle.llf, oracle.aic, oracle.bic]
    )
    share = oracle.rsquared if kind == "linear" else oracle.prsquared
    assert (found.r2 or found.pseudo_r2) == pytest.approx(share)
    assert_allclose(score_table(trained.model, table_of(frame)).values, oracle.predict(), atol=1e-8)
    assert "redundant_terms" not in notes(trained)


@pytest.mark.parametrize("kind", ["logit", "probit"])
def test_marginal_effects_and_their_errors_equal_statsmodels(kind):
    frame = prospects()
    frame["source"] = frame.source.replace("event", "web")
    design = written_out(frame).drop(columns="source=event")
    oracle = oracle_fit(kind, frame.won, design).get_margeff(dummy=True)
    effects = {each.column: each for each in fit(frame, kind=kind).effects["main"]}
    assert_allclose([effects[name].marginal_effect for name in COLUMNS], oracle.margeff, 1e-6)
    assert_allclose([effects[name].std_error for name in COLUMNS], oracle.margeff_se, 1e-5)


def test_a_linear_model_gives_each_columns_correlation_and_its_held_out_error():
    frame = prospects()
    frame["sales"] = 3 * frame.spend + np.random.default_rng(1).normal(0, 400, 600)
    figures = fit(frame, "sales", kind="linear", features=["spend", "visits"]).figures
    expected = frame[["spend", "visits"]].corrwith(frame.sales).to_dict()
    assert {c.column: c.correlation for c in figures.correlations} == pytest.approx(expected)
    assert figures.validation.rmse == pytest.approx(400, rel=0.08)
    assert figures.validation.r2 < figures.statistics.r2


def test_a_population_rate_gives_weighted_estimates_with_sandwich_errors():
    frame = prospects()
    weights = np.where(frame.won, 0.02 / frame.won.mean(), 0.98 / (1 - frame.won.mean()))
    family = sm.families.Binomial()
    oracle = sm.GLM(frame.won, written_out(frame), family, var_weights=weights)
    oracle = oracle.fit(cov_type="HC0", tol=1e-13)
    trained = fit(frame, population_rate=0.02)
    assert_same(trained, oracle.params)
    assert_same(trained, oracle.bse, "std_error")


def test_separation_neither_inflates_a_population_rate_nor_shrinks_its_errors():
    frame = prospects(400).assign(owner=lambda frame: [f"o{n % 15}" for n in frame.index])
    frame.loc[frame.index[frame.won == 0][:5], "owner"] = "new"
    plain, weighted = (fit(frame, features=["owner"], population_rate=r) for r in (None, 0.02))
    assert weighted.figures.method == "firth"
    scores = score_table(weighted.model, table_of(frame)).values
    assert scores[frame.won == 0].mean() == pytest.approx(0.02, rel=0.1)
    errors = [by_term(each, "std_error")["owner=new"] for each in (plain, weighted)]
    assert errors[1] == pytest.approx(errors[0], rel=0.15)


@pytest.mark.parametrize("kind", ORACLES)
@BOTH_WAYS
def test_a_table_of_counts_equals_its_expanded_rows(kind, named):
    frame = prospects(3000).assign(spend=lambda frame: frame.spend // 100)
    counts = frame.value_counts().reset_index(name="leads")
    request = {"kind": kind, "features": COLUMNS if named else None}
    rows, table = fit(frame, **request), fit(counts, weight_column="leads", **request)
    for field in ("estimate", "std_error", "p_value"):
        assert_same(table, by_term(rows, field), field)
    assert dict(table.figures.statistics) == pytest.approx(dict(rows.figures.statistics))
    ours, theirs = table.figures.validation, rows.figures.validation
    assert ours.rows == theirs.rows == 3000
    assert (ours.auc or ours.rmse) == pytest.approx(theirs.auc or theirs.rmse, abs=0.01)


@pytest.mark.parametrize(("unit", "offset"), [(1e-40, 0), (1e40, 0), (1, 1e7), (-1e-6, 3)])
def test_units_offsets_and_row_order_change_no_score(unit, offset):
    frame = prospects()
    moved = frame.assign(spend=frame.spend * unit + offset)
    features = [*COLUMNS, "source:spend"]
    one, other = fit(frame, features=features), fit(moved[::-1], features=features)
    expected = score_table(one.model, table_of(frame)).values
    assert_allclose(score_table(other.model, table_of(moved)).values, expected, rtol=1e-6)
    effect = one.effects["main"][1].marginal_effect / unit
    assert other.effects["main"][1].marginal_effect == pytest.approx(effect, rel=1e-4, abs=0)
    error = by_term(one, "std_error")["spend"] / abs(unit)
    assert by_term(other, "std_error")["spend"] == pytest.approx(error, rel=1e-5, abs=0)


@BOTH_WAYS
def test_a_level_without_wins_gets_firths_estimate_and_is_named(named):
    frame = {"source": ["web"] * 200 + ["partner"] * 12, "won": [1] * 20 + [0] * 192}
    trained = fit(frame, features=["source"] if named else None)
    assert trained.figures.method == "firth"
    assert_same(trained, {"intercept": -2.1753, "source=partner": -1.0436}, rel=1e-4)
    assert "source=partner" in notes(trained)["separation"]


@pytest.mark.parametrize("leads", [1e3, 1e11])
def test_firths_estimate_adds_half_a_lead_to_each_cell_of_any_size(leads):
    cells = {"source": ["web", "web", "ads"], "won": [1, 0, 0], "leads": [leads, 9 * leads, 12]}
    trained = fit(cells, weight_column="leads")
    web = np.log((leads + 0.5) / (9 * leads + 0.5))
    assert_same(trained, {"intercept": web, "source=ads": np.log(0.5 / 12.5) - web}, rel=1e-2)


@pytest.mark.parametrize("tuning", ["plain", "tuned"])
@BOTH_WAYS
def test_derived_and_constant_columns_are_dropped_and_named(named, tuning):
    frame = prospects()[["source", "spend", "won"]].assign(one=1)
    frame["channel"] = frame.source.map({"web": "online", "event": "direct", "referral": "direct"})
    frame["cents"] = frame.spend * 100
    features = ["source", "channel", "one", "spend", "cents"] if named else None
    trained = fit(frame, features=features, fit=tuning)
    assert left_out(trained) == {"channel": "redundant", "cents": "redundant", "one": "constant"}


def test_thousands_of_job_titles_are_pooled():
    frame = prospects(9000)
    titles = np.where(frame.index % 3, frame.index % 3000 + frame.index // 3000, frame.index % 7)
    frame["title"] = [f"Head of {number}" for number in titles]
    trained = fit(frame, features=["title", "spend"])
    terms = [term for term in by_term(trained) if term.startswith("title=")]
    assert len(terms) == 7 and "'title'" in notes(trained)["rare_levels_pooled"]


def test_blanks_in_a_number_are_learnt_from():
    frame = prospects()
    blank = np.random.default_rng(1).random(600) < 0.2 + 0.3 * frame.won
    trained = fit(frame.assign(spend=frame.spend.mask(blank)))
    design = written_out(frame, spend=frame.spend.mask(blank, 0), blank=blank)
    scores = score_table(trained.model, table_of(frame.assign(spend=frame.spend.mask(blank))))
    assert_allclose(scores.values, oracle_fit("logit", frame.won, design).predict(), rtol=1e-7)


@pytest.mark.parametrize(
    ("term", "code"),
    [
        ("log(visits)", "invalid_term"),
        ("source^2", "invalid_term"),
        ("spend:spend", "invalid_term"),
        ("spnd", "unknown_column"),
        ("won", "invalid_feature"),
    ],
)
def test_a_term_that_cannot_be_fitted_is_refused(term, code):
    with pytest.raises(Problem) as refusal:
        fit(prospects(100), features=[term])
    assert refusal.value.code == code


def test_the_same_request_gives_the_same_model():
    one, other = (fit(prospects(), fit="tuned") for _ in range(2))
    assert one.figures == other.figures
    assert (one.held_out.scores == other.held_out.scores).all()


@pytest.mark.parametrize(
    ("name", "target", "unused"),
    [("bank-full.csv", "y", []), ("telco-churn.csv", "Churn", ["customerID", "TotalCharges"])],
)
@pytest.mark.parametrize("kind", ["logit", "probit"])
def test_real_files_with_categories_agree_with_statsmodels(
    shared_data, monkeypatch, name, target, unused, kind
):
    # statsmodels clips a probit's tails at 2e-16, and the bank file has rows beyond that.
    monkeypatch.setattr("statsmodels.discrete.discrete_model.FLOAT_EPS", 1e-300)
    frame = pd.read_csv(shared_data / name, sep=";" if "bank" in name else ",")
    columns = frame.drop(columns=[target, *unused])
    trained = fit(shared_data / name, target, kind=kind, features=list(columns))
    design = pd.get_dummies(columns, prefix_sep="=", dtype=float).assign(intercept=1.0)
    design = design.rename(columns=lambda term: term.lower())
    # A yes/no column is one term, under its bare name.
    chosen = {t: design.get(t.lower(), design.get(f"{t.lower()}=yes")) for t in by_term(trained)}
    assert len(chosen) == np.linalg.matrix_rank(design.T @ design, tol=1e-3)
    oracle = oracle_fit(kind, frame[target].str.lower() == "yes", pd.DataFrame(chosen))
    assert_same(trained, oracle.params)
    assert_same(trained, oracle.bse, "std_error")


def test_a_level_dropped_as_redundant_is_not_reported_as_having_no_effect():
    frame = prospects()
    frame["met_in_person"] = (frame.source == "event") * 1
    trained = fit(frame, features=["met_in_person", "source"])
    levels = [effect.level for effect in trained.effects["main"] if effect.column == "source"]
    assert levels == ["referral"]
