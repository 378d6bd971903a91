import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from app.engine.features.frame import Source
from app.engine.features.terms import Factor
from app.engine.features.traits import FREE_MAIL
from app.engine.scorecard.lead_scores import LeadScorer
from app.engine.scorecard.reason_numbers import numeral, numerals
from app.engine.scorecard.reasons import EXCEPTION
from app.engine.scorecard.scored_file import with_scores
from app.engine.scorecard.table_scores import score_table
from tests.support import scorecards
from tests.support.scorecards import KINDS, curve, every_kind, levels, new_leads, one_equation
from tests.support.training import assert_back_ends_agree, table_of

SIZE = re.compile(r": ([-+][\d.,e-]+)")


def numbers(*names):
    return [Source(name=name, type="number") for name in names]


def size(reason):
    return float(SIZE.search(reason)[1].replace(",", ""))


def reasons(model, **lead):
    assert_back_ends_agree(model, table_of([{"id": 1, **lead}]))
    return LeadScorer(model).score(lead)["reasons"]


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("page views", 15, "15 page views, against a typical 4: +20 points"),
        ("page_views_in_the_last_30_days", 15, "15 page_views_in_the_last_30_days, against a"),
        ("days since the last page view", 0, "0 days since the last page view, against a"),
        ("page views", 1, "page views is 1, against a typical 4: -"),
        ("page views", -2, "page views is -2, against a typical 4: -"),
        ("number of seats", 1234567, "number of seats is 1,234,567, against a typical 4: +70 p"),
        ("founded", 1979, "founded is 1979, against a typical 4: +"),
        ("status", 15.25, "status is 15.25, against a typical 4: +"),
    ],
)
def test_a_reason_has_the_leads_value_the_typical_one_and_the_size(name, value, words):
    slope = (logit(0.5) - logit(0.3)) / 11
    line = [logit(0.3) - 4 * slope, slope]
    model = one_equation({name: [0, 4, 30]}, numbers(name), [Factor(name)], line)
    assert reasons(model, **{name: value})[0].startswith(words)


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("channel", " web", "channel is Web"),
        ("channel", "Radio", "channel is a rare value (radio)"),
        ("channel", None, "channel is blank"),
        ("visits", None, "visits is blank"),
        ("opted", "TRUE", "opted is yes"),
        ("demo", 0, "demo is no"),
        ("demo", 3, "demo is 3, against a typical 0."),
        ("created", "2026-03-14", "created is on a Saturday"),
        ("joined", str(datetime.now(UTC).date() - timedelta(487)), "16 months since joined, a"),
        ("title has 'vp'", "VP Sales", "title has 'vp'"),
        ("title has 'vp'", "Intern", "title lacks 'vp'"),
        ("email is free-mail", "ann@gmail.com", "email is a free-mail address: "),
        ("email is free-mail", "ann@acme.example", "email is not a free-mail address: "),
        ("email is free-mail", "ann", "email holds no address: "),
    ],
)
def test_each_kind_of_column_reads_well(column, value, words):
    (source,) = (each for each in scorecards.SOURCES if each.name == column)
    term = levels(column) if column in ("channel", "created") else Factor(column)
    model = one_equation(scorecards.past_leads(), [source], [term])
    (reason,) = reasons(model, **{source.column: value})
    assert reason.startswith(words)
    assert source.trait != FREE_MAIL or "ann" not in reason


@pytest.mark.parametrize("kind", KINDS)
def test_a_lead_has_the_same_words_alone_and_in_a_table(kind):
    assert_back_ends_agree(every_kind()[kind], scorecards.as_table(new_leads()))


@pytest.mark.parametrize("kind", ["logit", "linear", "segments", "two stages"])
def test_a_size_is_what_the_lead_would_lose_with_the_typical_value(kind):
    model, checked = every_kind()[kind], 0
    scorer, unit = LeadScorer(model), 1 if kind == "linear" else 100
    for lead in scorecards.as_table(new_leads()).frame().head(60).to_dicts():
        score = scorer.score(lead)
        sizes = [abs(size(reason)) for reason in score["reasons"]]
        assert sizes == sorted(sizes, reverse=True)
        for reason in score["reasons"]:
            if typical := re.search(r"(visits|seats|gap|tenure)\b.* a typical (-?\d+)", reason):
                change = {typical[1]: typical[2], "gap_sq": None}
            elif reason.startswith("tier"):  # Its rare values are too few to stand for new ones.
                change = {"tier": "never seen"}
            else:
                continue
            lost = score[model.value_name] - scorer.score(lead | change)[model.value_name]
            assert size(reason) == pytest.approx(unit * lost, rel=0.05, abs=0.006)
            checked += 1
    assert checked > 30


def test_an_uplifts_size_counts_what_the_column_does_without_the_treatment():
    sources = numbers("x")
    frame = scorecards.frame_of({"x": [0, 1, 5]}, sources)
    lines = {"main": [-2, 0.5], "treatment=gift": [0.2, 0.3]}
    equations = {n: scorecards.equation(frame, sources, [Factor("x")], b) for n, b in lines.items()}
    arms = scorecards.Treatments(column="offer", control=None, arms=["gift"])
    model = scorecards.scorecard(frame, sources, equations, treatments=arms)
    gain = (expit(-1.8 + 0.8 * 4) - expit(0)) - (expit(-1) - expit(-1.5))
    assert reasons(model, x=4) == [
        f"x is 4, against a typical 1: +{gain * 100:.0f} points of uplift"
    ]


def tenure_reasons(terms, coefficients):
    """Whether tenure is high, whether it raises the score, and whether that is an exception."""
    grid = pd.DataFrame([{"tenure": t, "price": p} for t in range(61) for p in (-2, 0, 2)])
    used = numbers(*{factor.column: 0 for term in terms for factor in term})
    model = one_equation(grid, used, terms, coefficients)
    assert_back_ends_agree(model, table_of(grid))
    told = score_table(model, table_of(grid)).reasons.fill_null("")
    return {
        (tenure > 30, size(reason) > 0, reason.endswith(EXCEPTION))
        for tenure, joined in zip(grid.tenure, told, strict=True)
        for reason in joined.split("; ")
        if reason.startswith("tenure")
    }


LOW_RAISES_AND_HIGH_LOWERS = {(False, True, False), (True, False, False)}


def test_a_wobble_of_a_curve_or_a_pair_never_says_that_high_and_low_both_raise_the_score():
    wobbly = [(curve("tenure", 0, 30, 40, 60),)]
    assert tenure_reasons(wobbly, [0, 2, 0, 0.1, -1]) == LOW_RAISES_AND_HIGH_LOWERS
    paired = [(Factor("tenure"),), (Factor("tenure", origin=30.0), Factor("price"))]
    assert tenure_reasons(paired, [1.5, -0.05, 0.03]) == LOW_RAISES_AND_HIGH_LOWERS


def test_a_real_turn_is_told_as_an_exception():
    u_shape = tenure_reasons([(curve("tenure", 0, 30, 60),)], [0, 2, 0, 1.5])
    assert u_shape == {(False, True, False), (True, True, True)}
    paired = [(Factor("tenure"),), (Factor("tenure", origin=30.0), Factor("price"))]
    turned = tenure_reasons(paired, [0.3, -0.01, 0.03])
    assert turned == LOW_RAISES_AND_HIGH_LOWERS | {(False, False, True), (True, True, True)}


def test_reasons_stop_before_a_crm_would_cut_one_short():
    names = [f"{letter * 70}" for letter in "aéc"]
    model = one_equation(dict.fromkeys(names, (0, 1, 5)), numbers(*names), list(map(Factor, names)))
    told = reasons(model, **dict.fromkeys(names, 3))
    assert len(told) == 2 and len("; ".join(told)) <= 255


def test_one_number_and_an_array_are_shown_alike():
    random = np.random.default_rng(0)
    edges = [0, -0.0, 0.01, 0.99996, 999.995, 999.999, 1000.5, -1_000_001, 1e15, 1e305, 5e-324]
    edges += [1799.6, 1979, -1979, 2100.4, 2101, 1_979_000]
    values = np.concatenate(
        [edges, random.normal(size=3000) * 10.0 ** random.integers(-5, 18, 3000)]
    )
    shown = [numeral(value) for value in values.tolist()]
    assert numerals(values).to_list() == shown
    assert [float(each.replace(",", "")) for each in shown] == pytest.approx(values, rel=0.006)


def test_a_grade_comes_with_its_real_chance():
    leads = {"x": np.random.default_rng(0).normal(size=2000)}
    model = one_equation(leads, numbers("x"), [Factor("x")], [-4.5, 0.8])
    scored = pd.DataFrame(with_scores(model, table_of(leads), "leads@3").to_dicts())
    for grade, rows in scored.groupby("leadlift_grade"):
        (meaning,) = set(rows.leadlift_grade_meaning)
        quarter, chance = re.fullmatch(
            r"(\w+) quarter: ([\d.]+)% chance on average", meaning
        ).groups()
        assert quarter == {"A": "top", "B": "second", "C": "third", "D": "bottom"}[grade]
        assert float(chance) / 100 == pytest.approx(rows.leadlift_probability.mean(), rel=0.04)
    assert set(scored.leadlift_version) == {"leads@3"}
    overall = scored.leadlift_probability.mean()
    unranked = score_table(model.model_copy(update={"unreliable": True}), table_of({"x": [3]}))
    assert unranked.grade_meanings[0] == f"not ranked: {overall:.1%} chance on average"
