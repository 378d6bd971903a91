"""A lead alone, in a batch and in a file, over HTTP."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

from tests.support.api import ok, refused, train, upload
from tests.support.training import draw

LEAD = {"Annual Revenue": 10, "spend": 250.5, "source": "web", "demo": "yes", "seats": 4}
NAMED = ["Annual Revenue", "spend", "spend^2", "source", "demo", "seats"]


def leads(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "Lead ID": [f"00{n:016}" for n in rng.permutation(rows)],
            "Annual Revenue": rng.integers(1, 40, rows),
            "spend": rng.uniform(0, 500, rows).round(2),
            "source": rng.choice(["web", "referral", "event"], rows, p=[0.5, 0.3, 0.2]),
            "demo": rng.choice(["yes", "no"], rows),
            "seats": np.where(rng.random(rows) < 0.2, np.nan, rng.poisson(5, rows)),
        }
    )
    score = 0.04 * frame["Annual Revenue"] - ((frame.spend - 300) / 150) ** 2 + frame.seats.isna()
    return frame.assign(won=draw(rng, score + (frame.source != "web") - (frame.demo == "no")))


class Scoring:
    def __init__(self, client, model):
        self.client, self.path = client, f"/v1/models/{model['name']}/score"

    def send(self, lead):
        return self.client.post(self.path, json=lead)

    def one(self, **changes):
        return ok(self.send({**LEAD, **changes}))

    def batch(self, records):
        return ok(self.client.post(f"{self.path}/batch", json={"leads": records}))["scores"]

    def send_file(self, frame, **dialect):
        text = pd.DataFrame(frame).to_csv(index=False, **dialect)
        return self.client.post(f"{self.path}/file", files={"file": ("leads.csv", text)})

    def file(self, frame, **dialect):
        text = self.send_file(frame, **dialect).raise_for_status().content.decode("utf-8-sig")
        return list(csv.DictReader(io.StringIO(text), delimiter=dialect.get("sep", ",")))


@pytest.fixture(scope="module", params=[NAMED, None], ids=["features", "no features"])
def scoring(client, request):
    dataset = upload(client, leads(1500, 0).to_csv(index=False))
    return Scoring(client, train(client, dataset, "won", features=request.param))


def note_codes(score):
    return [(note["code"], note["column"]) for note in score["notes"]]


def log_odds(score):
    return np.log(score["probability"] / (1 - score["probability"]))


def test_a_lead_scores_the_same_alone_in_a_batch_and_in_a_file(scoring):
    frame = leads(60, 1)
    frame.loc[0, "source"], frame.loc[1, "spend"], frame.loc[2, "demo"] = "tv", 1e9, None
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    batch = scoring.batch(records)
    assert [ok(scoring.send(record)) for record in records[:6]] == batch[:6]
    for dialect in ({}, {"sep": ";", "decimal": ","}):
        for score, row in zip(batch, scoring.file(frame, **dialect), strict=True):
            assert row["Lead ID"] == score["id"] and row["leadlift_grade"] == score["grade"]
            assert row["leadlift_reasons"] == "; ".join(score["reasons"])
            for field in ("probability", "percentile"):
                assert float(row[f"leadlift_{field}"].replace(",", ".")) == score[field]


def test_the_spelling_of_a_field_or_a_value_changes_nothing(scoring):
    expected = scoring.one()
    for revenue in (10.0, "10", "$10.00"):
        lead = {"annual_revenue": revenue, "SPEND": "250,5", "source": " Web", "demo": True}
        assert ok(scoring.send({**lead, "seats": "4", "comment": ["unused"]})) == expected
    assert ok(scoring.client.post(scoring.path, data=LEAD)) == expected


def test_grades_are_quarters_of_the_training_leads(scoring):
    scored = pd.DataFrame(scoring.file(leads(1500, 0))).astype({"leadlift_probability": float})
    grades = "".join(scored.sort_values("leadlift_probability").leadlift_grade)
    assert list(grades) == sorted(grades, reverse=True)
    assert [grades.count(grade) for grade in "ABCD"] == pytest.approx([375] * 4, abs=4)


def test_reasons_lead_with_what_moves_the_score_most(scoring):
    reasons = scoring.one(spend=0)["reasons"]
    assert len(reasons) == 3 and reasons[0].startswith("spend is 0, against a typical ")
    assert ": -" in reasons[0]


def test_an_unseen_category_scores_as_the_average_lead(scoring):
    shares, unseen = leads(1500, 0).source.value_counts(normalize=True), scoring.one(source="tv")
    average = sum(share * log_odds(scoring.one(source=level)) for level, share in shares.items())
    assert log_odds(unseen) == pytest.approx(average)
    assert note_codes(unseen) == [("unseen_value", "source")]


def test_a_blank_scores_as_blanks_did_or_else_as_typical(scoring):
    typical = scoring.one(spend=leads(1500, 0).spend.quantile(0.5, "lower"))
    for blank in (None, "", "n/a"):
        assert scoring.one(spend=blank)["probability"] == typical["probability"]
    assert note_codes(scoring.one(spend=None)) == [("blank_value", "spend")]
    gain = log_odds(scoring.one(seats=None)) - log_odds(scoring.one(seats=5))
    assert gain == pytest.approx(1, abs=0.4)


def test_an_absent_field_is_blank_only_where_training_had_blanks(scoring):
    def without(name):
        return {field: value for field, value in LEAD.items() if field != name}

    assert ok(scoring.send(without("seats"))) == scoring.one(seats=None)
    assert "'spend'" in refused(scoring.send(without("spend")), 422, "missing_field")["detail"]
    assert "'seets'" in refused(scoring.send({**without("seats"), "seets": 4}), 422)["detail"]
    assert "'seats'" in refused(scoring.send_file([without("seats")]), 422)["detail"]


def test_one_unreadable_lead_costs_only_its_own_score(scoring):
    records = [{**LEAD, "id": n, "spend": "abc" if n == 41 else n} for n in range(100)]
    batch, rows = scoring.batch(records), scoring.file(records)
    assert [score["id"] for score in batch] == [int(row["id"]) for row in rows] == list(range(100))
    assert [n for n, score in enumerate(batch) if "probability" not in score] == [41]
    assert [n for n, row in enumerate(rows) if not row["leadlift_probability"]] == [41]
    assert batch[41]["error"]["detail"] == rows[41]["leadlift_error"]
    assert "'spend'" in rows[41]["leadlift_error"] and "abc" in rows[41]["leadlift_error"]


def test_a_curved_column_is_held_at_the_edge_of_its_range(scoring):
    edge, huge = scoring.one(spend=leads(1500, 0).spend.max()), scoring.one(spend=1e300)
    assert huge["probability"] == edge["probability"] > 0.01
    assert (note_codes(edge), note_codes(huge)) == ([], [("out_of_range", "spend")])


def test_a_straight_term_extrapolates(scoring):
    near, far, huge = (scoring.one(**{"Annual Revenue": x}) for x in (39, 99, 1e308))
    assert near["probability"] < far["probability"] < huge["probability"] <= 1
    assert note_codes(far) == [("out_of_range", "Annual Revenue")]


@pytest.mark.parametrize("value", ["NaN", "1e999", "[1]", "true", '"\\ud800"'])
def test_what_is_not_a_number_is_refused_alone_and_in_a_batch(scoring, value):
    lead = f'{{"id":{value},"annual_revenue":1,"source":"web","demo":1,"spend":{value}}}'
    headers = {"content-type": "application/json"}
    refused(scoring.client.post(scoring.path, content=lead, headers=headers), 422)
    body = f'{{"leads":[{lead}]}}'
    batch = scoring.client.post(f"{scoring.path}/batch", content=body, headers=headers)
    assert batch.status_code in (400, 422) or "error" in ok(batch)["scores"][0]


def test_a_file_keeps_its_columns_and_replaces_earlier_scores(scoring):
    first = scoring.file([{**LEAD, "score": "high", "row": "7"}])
    assert (first[0]["score"], first[0]["row"]) == ("high", "7")
    assert scoring.file([{**first[0], "leadlift_grade": "Z"}]) == first


def test_a_file_without_rows_is_refused(scoring):
    refused(scoring.send_file(leads(5, 0)[:0]), 422)
