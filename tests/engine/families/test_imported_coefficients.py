"""Another tool's coefficients score as they do there."""

import numpy as np
import pytest
import statsmodels.formula.api as smf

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
    **{"Annual Revenue": lambda f: f.spend.to_numpy()[::-1] * 10},
)
TABLE = table_of(LEADS)


def imported(coefficients, kind="logit", categories=None, reference_levels=None, fill=None):
    foreign = ForeignFit(coefficients, categories, reference_levels or {}, fill or {})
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
        "visits + C(source) * spend + flag + called",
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
