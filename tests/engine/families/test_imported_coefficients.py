"""Another tool's coefficients score as they do there."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

from app.engine.families.imported.coefficients import ForeignFit, from_coefficients
from app.engine.families.imported.first_evaluation import validated
from app.engine.families.registry import ModelOptions
from app.engine.scorecard.lead_scores import LeadScorer
from app.engine.scorecard.table_scores import score_table
from app.errors import Problem
from tests.support.training import by_term, fit, prospects, table_of

LEADS = prospects(800).assign(
    tier=lambda f: f.visits % 3 + 1,
    flag=lambda f: f.spend > 300,
    called=lambda f: np.where(f.visits > 2, "yes", "no"),
    budget=lambda f: np.array(["maybe", "no", "yes"])[np.arange(len(f)) % 3],
    region=lambda f: np.array(["E", "N"])[np.arange(len(f)) % 2],
    source_count=lambda f: np.arange(len(f)) % 5,
    **{"Annual Revenue": lambda f: f.spend.to_numpy()[::-1] * 10},
)
TABLE = table_of(LEADS)


def imported(coefficients, kind="logit", categories=None, reference_levels=None, **scaling):
    foreign = ForeignFit(coefficients, categories, reference_levels or {}, {}, **scaling)
    return from_coefficients(foreign, ModelOptions(target="won", kind=kind))


def scores(model):
    together = score_table(model, TABLE).values
    alone = [LeadScorer(model).score(lead) for lead in LEADS[:5].to_dict("records")]
    assert [each[model.value_name] for each in alone] == pytest.approx(together[:5])
    return together


@pytest.mark.parametrize("kind", ["logit", "probit", "linear"])
@pytest.mark.parametrize(
    "formula",
    [
        "visits + C(source) * spend + flag + called + budget + region",
        "0 + source + np.log(spend) + np.log1p(visits) + C(tier):demo",
        "C(source, Treatment('web')) * C(tier) + I(spend ** 2) + Q('Annual Revenue'):visits",
        "C(called, Treatment(reference='yes')) * np.power(visits, 3) + np.log(spend + 1)",
    ],
)
def test_scores_equal_those_of_statsmodels_before_and_after_an_evaluation(kind, formula):
    fitter = {"logit": smf.logit, "probit": smf.probit, "linear": smf.ols}[kind]
    theirs = fitter(f"won ~ {formula}", LEADS).fit(disp=0)
    trained = imported(theirs.params.to_dict(), kind)
    assert scores(trained.model) == pytest.approx(theirs.predict(LEADS), abs=1e-9)
    assert trained.figures.validation is None
    after = validated(trained.model, trained.figures, TABLE, ModelOptions(target="won", kind=kind))
    assert scores(after.model) == pytest.approx(theirs.predict(LEADS), abs=1e-9)
    assert len(set(score_table(after.model, TABLE).grades)) == 4


def test_the_names_of_r_give_the_same_scores_once_its_categories_are_known():
    formula = "won ~ source * visits + flag + C(tier) + I(spend ** 2) + Q('Annual Revenue')"
    theirs = smf.logit(formula, LEADS).fit(disp=0)
    names = ["(Intercept)", "sourcereferral", "sourceweb", "flagTRUE", "factor(tier)2"]
    names += ["factor(tier)3", "visits", "sourcereferral:visits", "sourceweb:visits"]
    coefficients = dict(zip([*names, "I(spend^2)", "`Annual Revenue`"], theirs.params, strict=True))
    with pytest.raises(Problem) as asked:
        imported(coefficients)
    assert asked.value.questions[0]["suggested"] == ["source"]
    model = imported(coefficients, categories=["source"]).model
    assert scores(model) == pytest.approx(theirs.predict(LEADS), abs=1e-9)


def test_a_level_of_yes_may_be_spelt_in_other_ways():
    model = imported({"Intercept": 0, "called[T.Y]": 2}, "linear").model
    scorer = LeadScorer(model)
    values = [
        scorer.score({"called": each})[model.value_name] for each in ("Y", True, "Yes", "N", False)
    ]
    assert values == [2, 2, 2, 0, 0]


def test_a_number_whose_name_begins_as_a_category_does_is_no_level_of_it():
    theirs = smf.logit("won ~ source + region + source_count", LEADS).fit(disp=0)
    names = ["(Intercept)", "sourcereferral", "sourceweb", "regionN", "source_count"]
    coefficients = dict(zip(names, theirs.params, strict=True))
    with pytest.raises(Problem) as asked:
        imported(coefficients)
    model = imported(coefficients, categories=asked.value.questions[0]["suggested"]).model
    assert scores(model) == pytest.approx(theirs.predict(LEADS), abs=1e-9)


def test_a_pipeline_of_scikit_learn_gives_the_same_scores_once_its_scaling_is_known():
    numbers, scaler = ["visits", "Annual Revenue"], StandardScaler()
    steps = make_column_transformer(
        (OneHotEncoder(drop="if_binary"), ["source", "flag", "called", "tier"]),
        ("passthrough", ["source_count"]),
    )
    steps.transformers.append(("num", make_pipeline(scaler, PolynomialFeatures()), numbers))
    theirs = make_pipeline(steps, LogisticRegression()).fit(LEADS, LEADS.won)
    coefficients = dict(zip(steps.get_feature_names_out(), theirs[-1].coef_[0], strict=True))
    coefficients["intercept_"] = theirs[-1].intercept_[0]
    with pytest.raises(Problem) as asked:
        imported(coefficients)
    questions = {each["field"]: each for each in asked.value.questions}
    assert questions.keys() == {"categories", "means", "scales"}
    scaler.fit(LEADS[numbers])
    model = imported(
        coefficients,
        categories=questions["categories"]["suggested"],
        means=dict(zip(numbers, scaler.mean_, strict=True)),
        scales=dict(zip(numbers, scaler.scale_, strict=True)),
    ).model
    assert scores(model) == pytest.approx(theirs.predict_proba(LEADS)[:, 1], abs=1e-9)


def test_a_name_of_two_words_is_no_product_unless_every_pair_has_one():
    names = ["Email", "Opens", "Email Opens", "Calls"]
    assert imported(dict.fromkeys(names, 1.0)).figures.features == names


def test_scores_too_large_to_sum_up_are_not_evaluated():
    trained = imported({"Intercept": 0, "spend^4": 1e100}, "linear")
    with pytest.raises(Problem) as refusal:
        validated(trained.model, trained.figures, TABLE, ModelOptions(target="won", kind="linear"))
    assert refusal.value.code == "scores_out_of_range"


def test_leadlifts_own_names_give_its_own_scores():
    own = fit(TABLE, features=["source", "called", "spend", "spend^2", "log(spend)", "source:demo"])
    again = imported(by_term(own)).model
    assert scores(again) == pytest.approx(scores(own.model), abs=1e-9)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        *(
            (name, "invalid_term")
            for name in (
                *("poly(x, 2)1", "bs(x, df=3)[0]", "C(x, Sum)[S.a]", "I(x * y)", "np.sqrt(x)"),
                *("x^7", "x:x", "a:b:c:d", "a::b", "age@40", "size.L", "const", "Visits", "a\nb"),
                *("visits[T.a]", "t=10:30", "I(x > 3)[T.True]"),
                *("I(x/1000)", "log(x/1000)", "log(x-1)", "(x-1e999)^2", "(x-1e200)^4"),
            )
        ),
        ("source=(other)", "reference_unknown"),
        ("visits=(blank)", "fill_unknown"),
    ],
)
def test_what_cannot_be_read_is_refused(name, code):
    with pytest.raises(Problem) as refusal:
        imported({"Intercept": 1.0, "visits": 0.5, name: 2.0})
    assert refusal.value.code == code
