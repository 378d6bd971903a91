import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.stats import rankdata

from app.engine.scorecard.table_scores import score_table
from app.errors import Problem
from tests.support.markets import findings, randomised_test
from tests.support.training import (
    assert_back_ends_agree,
    by_term,
    draw,
    evaluated,
    fit,
    left_out,
    notes,
    table_of,
)

TEST = {"treatment_column": "offer", "control": "none"}
FEATURES = ["channel", "interest", "thrift"]


def refusal(source, **request):
    with pytest.raises(Problem) as caught:
        fit(source, **request)
    return caught.value


@pytest.fixture(scope="module")
def two_offers():
    past, new, chances = randomised_test(0, "each suits some")
    return fit(past, **TEST, fit="tuned"), new, chances


@pytest.mark.parametrize("kind", ["logit", "probit"])
def test_a_plain_fit_is_the_model_in_which_every_term_interacts_with_every_arm(kind):
    past, new, _ = randomised_test(1, "each suits some", rows=2500)
    past = past.assign(demo=past.pages % 2)
    trained = fit(past, **TEST, features=["interest", "thrift", "demo"], kind=kind)
    arm = "C(offer, Treatment('none'))"
    oracle = getattr(smf, kind)(f"won ~ {arm} * (interest + thrift + demo)", past).fit(disp=0)
    tables = {"": trained.figures.coefficients}
    tables |= {
        f"{arm}[T.{each.treatment}]": each.coefficients for each in trained.figures.treatments
    }
    for prefix, table in tables.items():
        for field, expected in (("estimate", oracle.params), ("std_error", oracle.bse)):
            for term, value in by_term(table, field).items():
                name = ":".join(filter(None, [prefix, term * (term != "intercept")])) or "Intercept"
                assert value == pytest.approx(expected[name], rel=1e-5), (name, field)
    new = new.assign(demo=new.pages % 2)
    chances = {arm: oracle.predict(new.assign(offer=arm)) for arm in ("none", "call", "voucher")}
    uplifts = pd.DataFrame(chances)[["call", "voucher"]].sub(chances["none"], axis=0)
    scores = score_table(trained.model, table_of(new))
    assert scores.values == pytest.approx(chances["none"], abs=1e-6)
    assert scores.uplifts == pytest.approx(uplifts.max(axis=1), abs=1e-6)
    assert scores.treatments.to_list() == list(uplifts.idxmax(axis=1))


def test_a_tuned_fit_finds_each_leads_best_arm_and_what_it_adds(two_offers):
    trained, new, chances = two_offers
    scores = score_table(trained.model, table_of(new))
    truth = chances[["call", "voucher"]].sub(chances["none"], axis=0)
    assert np.mean(scores.treatments.to_numpy() == truth.idxmax(axis=1)) > 0.9
    assert np.abs(scores.uplifts - truth.max(axis=1)).mean() < 0.035
    uplift = trained.figures.validation.uplift
    for each in uplift.effects:
        assert each.low < truth[each.treatment].mean() < each.high
    assert uplift.gain_low > 0
    for arm in trained.figures.treatments:
        thrift = [group for group in arm.groups if group.column == "thrift"]
        assert (thrift[-1].effect > thrift[0].effect) == (arm.treatment == "voucher")
    assert (
        left_out(trained)["offer"] == "treatment" and "look randomised" in findings(trained)["arms"]
    )


def test_grades_and_reasons_are_the_uplifts_and_both_back_ends_agree(two_offers):
    trained, new, _ = two_offers
    scores = score_table(trained.model, table_of(new))
    assert (np.diff(scores.percentiles[np.argsort(scores.uplifts)]) >= 0).all()
    thriftiest = int(new.thrift.argmax())
    strongest = scores.reasons[thriftiest].split(";")[0]
    assert strongest.startswith("thrift is ") and ": +" in strongest
    assert strongest.endswith(f"points of uplift from {scores.treatments[thriftiest]}")
    odd = new[:30].assign(channel=["radio", "", "fair"] * 10, thrift=[1e9, 0, None] * 10)
    assert ("unseen_value", "channel") in assert_back_ends_agree(trained.model, table_of(odd))


def test_the_area_on_another_test_is_that_of_the_published_formula():
    trained = fit(randomised_test(2)[0], **TEST, features=FEATURES)
    later, _, _ = randomised_test(3, rows=20_000, untreated=0.3)
    found = evaluated(trained, table_of(later), **TEST).validation.uplift
    treated, won = (later.offer != "none").to_numpy(), later.won.to_numpy()
    z = (won - won.mean()) * (treated / treated.mean() - ~treated / (~treated).mean())
    u = (rankdata(score_table(trained.model, table_of(later)).uplifts) - 0.5) / len(z)
    assert found.area == pytest.approx(1000 * np.mean((z - z.mean()) * (u - 0.5)), rel=0.05)
    assert found.area_low > found.area_by_chance_of_a_win
    assert found.curve[-1].added == pytest.approx(1000 * found.effects[0].effect)
    above_random = [point.added - point.fraction * found.curve[-1].added for point in found.curve]
    assert np.trapezoid(above_random, dx=0.05) == pytest.approx(found.area, rel=0.02)
    assert evaluated(trained, table_of(later.drop(columns="offer")), **TEST).validation is None


@pytest.mark.parametrize(
    ("offers", "simple"),
    [("does nothing", "everybody or nobody"), ("helps all alike", "everybody")],
)
def test_it_says_when_targeting_does_no_better(offers, simple):
    past, new, _ = randomised_test(4, offers, rows=2500)
    trained = fit(past, **TEST, features=["thrift"])
    assert trained.figures.validation.verdict.split(". ")[0].endswith(f"than treating {simple}")
    assert not trained.figures.treatments[0].groups
    assert set(score_table(trained.model, table_of(new)).grades) == {"C"}


def test_an_offer_against_churn_has_the_uplift_of_those_who_stay():
    past, new, _ = randomised_test(5, rows=2500)
    leaving = past.assign(churned=1 - past.won).drop(columns="won")
    for_wins = fit(past, **TEST, features=FEATURES).model
    for_churn = fit(leaving, "churned", **TEST, features=FEATURES).model
    wins, churn = (score_table(each, table_of(new)) for each in (for_wins, for_churn))
    assert churn.values == pytest.approx(1 - wins.values, abs=1e-6)
    assert churn.uplifts == pytest.approx(wins.uplifts, abs=1e-6)
    assert churn.reasons.to_list() == wins.reasons.to_list()


def test_nobody_winning_without_the_offer_is_no_obstacle():
    past, new, chances = randomised_test(6, "helps all alike", rows=2000)
    past = past.assign(won=past.won * (past.offer != "none"))
    for how in ("plain", "tuned"):
        uplifts = score_table(fit(past, **TEST, fit=how).model, table_of(new)).uplifts
        assert uplifts.mean() == pytest.approx(chances.voucher.mean(), abs=0.04)


@pytest.mark.parametrize(
    ("spelling", "request_", "control"),
    [
        ({"none": "Control group", "voucher": "B"}, {}, "Control group"),
        ({"none": 0, "voucher": 1}, {}, "no"),
        ({"none": "FALSE", "voucher": "TRUE"}, {"control": 0}, "no"),
        ({"none": None, "voucher": "10%"}, {"control": ""}, ""),
        ({"none": "A", "voucher": "B"}, {"control": " a"}, "A"),
    ],
)
def test_the_arms_may_be_spelt_in_any_way(spelling, request_, control):
    past, _, _ = randomised_test(7, rows=800)
    clean = fit(past, **TEST, features=["thrift"]).figures.treatments[0]
    spelt = past.assign(offer=past.offer.map(spelling))
    figures = fit(spelt, treatment_column="offer", features=["thrift"], **request_).figures
    assert figures.control in (control, str(spelling["none"]))
    assert by_term(figures.treatments[0].coefficients) == pytest.approx(by_term(clean.coefficients))


def test_arms_that_cannot_be_a_test_are_refused_with_the_cause():
    past, _, _ = randomised_test(8, rows=800)
    unnamed = refusal(past.replace({"none": "A"}), treatment_column="offer")
    assert unnamed.code == "control_unknown" and "`control`" in unnamed.detail
    assert refusal(past, treatment_column="offer", control="nil").code == "control_unknown"
    assert refusal(past.assign(offer="none"), **TEST).code == "single_arm"
    assert refusal(past, treatment_column="interest", control=0).code == "too_many_arms"
    thin = refusal(past.assign(offer=past.offer.mask(past.index < 20, "gift")), **TEST)
    assert thin.code == "arm_too_small" and "'gift' has 20" in thin.detail


@pytest.mark.parametrize("features", [None, ["thrift"]])
def test_arms_that_were_chosen_are_refused_whether_or_not_the_model_reads_the_cause(features):
    past, _, _ = randomised_test(9, rows=2000)
    picked = draw(np.random.default_rng(0), 0.6 * past.interest)
    chosen = past.assign(offer=np.where(picked, "voucher", "none"))
    problem = refusal(chosen, **TEST, features=features)
    assert (problem.code, problem.extensions["columns"]) == ("not_randomised", ["interest"])
    assert "arms_differ" in notes(fit(chosen, **TEST, features=features, exclude=["interest"]))


def test_before_and_after_is_no_test_but_a_later_outcome_does_not_spoil_one():
    past, _, _ = randomised_test(10, "helps all alike", rows=4000)
    days = np.random.default_rng(0).integers(0, 90, len(past)) + 90 * (past.offer != "none")
    dated = past.assign(created=(np.datetime64("2025-01-01") + days.to_numpy()).astype(str))
    assert refusal(dated, **TEST).extensions["columns"] == ["created"]
    with_amounts = past.assign(spent=past.won * (40 + past.pages))
    assert fit(with_amounts, **TEST, features=["thrift"]).figures.features == ["thrift"]


@pytest.mark.parametrize(
    ("name", "spelling", "is_a_test"),
    [
        ("offer", ["none", "voucher"], True),
        ("list", ["No letter", "Short letter"], True),
        ("group", ["holdout", "mailed"], True),
        ("treated", [0, 1], True),
        ("add_on", ["none", "backup"], False),
        ("used_coupon", ["no", "yes"], False),
    ],
)
def test_an_ordinary_model_notices_a_test_in_its_file(name, spelling, is_a_test):
    past, _, _ = randomised_test(11, rows=1000)
    past[name] = np.array(spelling)[(past.pop("offer") != "none").astype(int)]
    one_arm = [{"column": name, "op": "eq", "value": spelling[1]}]
    for request in ({}, {"exclude": [name]}, {"where": one_arm}):
        assert bool(fit(past, **request).model.study.control_group) == is_a_test
    chosen = past.assign(**{name: np.array(spelling)[(past.interest > 0).astype(int)]})
    assert fit(chosen).model.study.control_group is None
