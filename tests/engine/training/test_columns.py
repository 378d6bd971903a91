"""With only the outcome named: ids and leaks are held back, and fair columns stay."""

import numpy as np
import pandas as pd
import pytest

from app.engine.scorecard.table_scores import score_table
from app.errors import Problem
from tests.support.training import by_term, draw, fit, left_out, notes, prospects, table_of

FIRST = ["Ana", "Ben", "Cem", "Dara", "Eli", "Fay", "Gus", "Hana", "Ivo", "Jun", "Kai", "Lea"]
LAST = ["Abel", "Brandt", "Costa", "Diaz", "Endo", "Frey", "Gill", "Horn", "Ito", "Jung", "Kaur"]
WORDS = ["call", "back", "next", "week", "asked", "about", "pricing", "trial", "left", "message"]


def export(rows, seed):
    """What the exports of both CRMs are made from."""
    rng, base = np.random.default_rng(seed), prospects(rows, seed)
    fit_score = rng.normal(size=rows)
    won = draw(rng, -2 + 2.2 * fit_score + 1.5 * base.demo + 0.8 * (base.source == "referral"))
    created = pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(0, 3e7, rows), "s")
    days = rng.integers(1, 120, rows)
    first, last = rng.choice(FIRST, rows), rng.choice(LAST, rows)
    return rng, base.assign(
        won=won,
        fit_score=(50 + 12 * fit_score).round(),
        created=created,
        days=days,
        closed=created + pd.to_timedelta(days, "D"),
        first=first,
        last=last,
        email=[f"{a}.{b}{n}@example.com" for n, (a, b) in enumerate(zip(first, last, strict=True))],
        text=[" ".join(rng.choice(WORDS, 7)) for _ in range(rows)],
        revenue=np.exp(rng.normal(15, 1.5, rows)).round(),
        reason=np.where(won, None, rng.choice(["Price", "Timing", "Competitor", None], rows)),
    )


@pytest.mark.parametrize("rows", [150, 3000])
def test_a_hubspot_export_keeps_only_what_is_known_of_a_new_lead(rows):
    rng, lead = export(rows, 1)
    fair = {
        "Original Source": lead.source,
        "Number of Sessions": lead.visits,
        "Annual Revenue": lead.revenue,
        "HubSpot Score": lead.fit_score,
        "Demo requested": lead.demo.map({0: "No", 1: "Yes"}),
        "Owner ID": rng.choice([51230001, 73400212, 98811345], rows),
    }
    unfair = {
        "Associated Company ID": 9 * 10**9 + rng.integers(0, 4 * rows, rows) * 977,
        "Record ID": 3 * 10**10 + rng.choice(10**9, rows, replace=False),
        "vid": 10**10 + rng.choice(10**9, rows, replace=False),
        "First Name": lead["first"],
        "Last Name": lead["last"],
        "Email": lead.email,
        "Phone Number": [f"+1 (555) 01{n:02}-{n * 7 % 9999:04}" for n in range(rows)],
        "WhatsApp": 15550000000 + rng.choice(10**7, rows, replace=False),
        "Notes": lead.text,
        "first_seen": (lead.created - pd.Timestamp(0)) // pd.Timedelta("1ms"),
        "Create Year": lead.created.dt.year - rng.integers(0, 3, rows),
        "Lifecycle Stage": np.where(lead.won, "Customer", rng.choice(["Lead", "MQL", "SQL"], rows)),
        "Deal probability": lead.won.map({0: "0%", 1: "100%"}),
        "Closed Lost Reason": lead.reason,
        "Became a Customer Date": lead.closed.where(lead.won == 1),
        "Days to Close": lead.days.where(lead.won == 1),
        "Total Revenue": lead.won * lead.spend * 9,
        "Onboarding Days": lead.days.where((lead.won == 1) & (rng.random(rows) < 0.8), 999),
        "Currency": "USD",
        "leadlift_probability": rng.random(rows),
    }
    trained = fit({**unfair, **fair, "won": lead.won})
    assert set(trained.figures.features) == set(fair)
    assert set(left_out(trained)) == set(unfair)
    assert trained.figures.id_column == "Record ID"
    assert "Owner ID" not in by_term(trained), "an owner is a label, not an amount"
    assert 0.8 < trained.figures.validation.auc < 0.95


@pytest.mark.parametrize("rows", [200, 3000])
def test_a_salesforce_export_keeps_only_what_is_known_of_a_new_lead(rows):
    rng, lead = export(rows, 2)
    waiting = rng.random(rows) < 0.3
    won = (lead.won == 1) & ~waiting
    stage = np.where(won, "Closed Won", "Closed Lost")
    stage = np.where(waiting, rng.choice(["Prospecting", "Negotiation"], rows), stage)
    fair = {
        "LEADSOURCE": lead.source,
        "AMOUNT": lead.revenue,
        "FIT_SCORE__C": lead.fit_score,
        "HASDEMO__C": lead.demo == 1,
        "OWNERID": rng.choice([f"005Hs00000Bq{n}aZIAS" for n in range(4)], rows),
    }
    unfair = {
        "ACCOUNTID": [f"001Hs0000{n:06}IAA" for n in rng.integers(0, 3 * rows, rows)],
        "ID": [f"006Hs0000{n:06}IAB" for n in rng.permutation(rows)],
        "NAME": lead["first"] + " " + lead["last"],
        "BILLINGPOSTALCODE": rng.integers(10000, 99999, rows),
        "MOBILEPHONE": 4915500000000 + rng.choice(10**7, rows),
        "DESCRIPTION": lead.text.where(rng.random(rows) < 0.3),
        "PROBABILITY": np.where(waiting, rng.choice([10, 60], rows), 100 * won),
        "EXPECTEDREVENUE": lead.revenue * np.where(waiting, 0.3, won),
        "FORECASTCATEGORY": np.where(waiting, "Pipeline", np.where(won, "Closed", "Omitted")),
        "ISWON": won,
        "ISCLOSED": ~waiting,
        "ISDELETED": False,
        "LOSS_REASON__C": lead.reason.where(~waiting),
        "SALES_CYCLE_DAYS__C": (lead.days + 30 * won).where(~waiting),
        "FINAL_DISCOUNT__C": pd.Series(rng.choice([0, 0, 0, 5, 10], rows)).where(~waiting),
        "DAYS_TO_CLOSE__C": (lead.days * 2 + rng.integers(0, 30, rows) * won) * ~waiting,
    }
    outcome = {"positive": ["Closed Won"], "negative": ["Closed Lost"]}
    trained = fit({**unfair, **fair, "STAGENAME": stage}, "STAGENAME", **outcome)
    assert set(trained.figures.features) == set(fair)
    assert trained.figures.id_column == "ID"


def test_an_amount_that_only_winners_have_is_held_back_unless_it_is_named():
    frame = prospects(250).assign(won=[1] * 50 + [0] * 200)
    frame["amount"] = (frame.spend * 3 + frame.visits**2).where(frame.index < 49)
    (entry,) = fit(frame).figures.left_out
    assert (entry.column, entry.reason) == ("amount", "leakage")
    assert "49 of the 50" in entry.message and "0 of the other 200" in entry.message
    assert "amount" in fit(frame, keep=["amount"]).figures.features
    assert "amount" in fit(frame, features=["visits", "amount"]).figures.features


def test_a_leak_is_caught_in_a_file_with_few_wins():
    frame = prospects(40).assign(won=[1] * 11 + [0] * 29)
    frame["contract"] = np.where(frame.won, "signed", "none yet")
    assert left_out(fit(frame)) == {"contract": "leakage"}


def test_a_linear_model_holds_back_what_restates_its_amount():
    frame = prospects()
    frame["sales"] = frame.won * (frame.spend + np.random.default_rng(0).gamma(2, 90, 600)).round(2)
    frame["sales_with_tax"] = (frame.sales * 1.19).round(2)
    trained = fit(frame, "sales", kind="linear")
    assert left_out(trained) == {"won": "leakage", "sales_with_tax": "leakage"}
    winners = fit(frame[frame.won == 1], "sales", kind="linear")
    assert left_out(winners) == {"won": "constant", "sales_with_tax": "leakage"}


def test_a_strong_column_stays_and_is_pointed_out():
    rng, frame = np.random.default_rng(0), prospects(5000)
    frame["usage"] = rng.normal(size=5000)
    trained = fit(frame.assign(won=draw(rng, 5 * frame.usage)))
    assert not left_out(trained) and trained.figures.validation.auc > 0.95
    assert "'usage'" in notes(trained)["dominant_column"]


def test_an_earlier_score_is_never_a_feature():
    frame = prospects().assign(leadlift_percentile=lambda frame: frame.spend**0.5)
    assert left_out(fit(frame)) == {"leadlift_percentile": "earlier_score"}
    for option in ("features", "keep"):
        with pytest.raises(Problem, match="leadlift_percentile"):
            fit(frame, **{option: ["leadlift_percentile"]})


def test_the_columns_of_a_table_of_counts_are_not_taken_for_ids():
    rng, age = np.random.default_rng(0), np.arange(20, 60).repeat(2)
    won = np.tile([0, 1], 40)
    counts = {"won": won, "leads": rng.poisson(np.where(won, age * 3, 300))}
    for column in (age, [f"region{n}" for n in age]):
        trained = fit({"x": column, **counts}, weight_column="leads")
        assert trained.figures.features == ["x"] and trained.figures.id_column is None


BOOK_LATER = "first_purchase clv duration censor ret_expense ret_expense_sq crossbuy frequency"
RETENTION_LATER = "duration profit ret_exp ret_exp_sq freq freq_sq crossbuy sow"
REAL = [
    ("book-acquisition.csv", "acquisition", f"{BOOK_LATER} frequency_sq".split(), ["acq_expense"]),
    ("book-acquisition-retention.csv", "acquisition", RETENTION_LATER.split(), ["acq_exp"]),
    ("book-churn.csv", "censor", ["duration"], ["avg_ret_exp"]),
    ("bank-full.csv", "y", [], ["poutcome", "age", "day"]),
    ("xeducation-leads.csv", "Converted", ["Tags"], ["Lead Origin", "Lead Source"]),
    ("xeducation-leads.xlsx", "Converted", [], ["Lead Origin"]),
    ("maven-sales-pipeline.csv", "deal_stage", ["close_value", "close_date"], ["product"]),
    ("hillstrom.csv", "conversion", ["spend", "visit"], ["segment", "history", "zip_code"]),
    ("telco-churn.csv", "Churn", [], ["Contract", "tenure"]),
    (
        "telco-churn-semicolon-decimal-comma.csv",
        "Churn Label",
        ["Churn Value", "Churn Reason"],
        ["Contract", "Tenure Months"],
    ),
    ("iranian-churn.csv", "Churn", [], ["Complains", "Status"]),
]


@pytest.mark.parametrize(("name", "target", "leaks", "fair"), REAL, ids=[row[0] for row in REAL])
def test_a_real_file_trains_without_its_leaks_and_scores(shared_data, name, target, leaks, fair):
    mapping = {"positive": ["Won"], "negative": ["Lost"]} if target == "deal_stage" else {}
    # The same columns are chosen either way, and the accuracy benchmark tunes the large files.
    large = (shared_data / name).stat().st_size > 2**20
    trained = fit(shared_data / name, target, fit="plain" if large else None, **mapping)
    reasons = left_out(trained)
    assert {column: reasons.get(column) for column in leaks} == dict.fromkeys(leaks, "leakage")
    assert all(reasons.get(column) in (None, "no_effect") for column in fair)
    scores = score_table(trained.model, table_of(shared_data / name, profile=False))
    assert ((scores.values >= 0) & (scores.values <= 1)).all()
