import io
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

from tests.support.api import ok, refused, train, upload
from tests.support.needs import eventually

LEAD = {"visits": 3, "spend": 100, "source": "web", "demo": 0}


def history(client, model, lead_id):
    return ok(client.get(f"{model}/scores", params={"id": lead_id}))


def score_file(client, model, frame):
    answer = client.post(
        f"{model}/score/file", files={"file": ("a.csv", frame.to_csv(index=False))}
    )
    return pd.read_csv(io.BytesIO(answer.content))


def send_outcomes(client, model, frame, **request):
    body = {"dataset_id": upload(client, frame.to_csv(index=False))["id"], **request}
    return client.post(f"{model}/outcomes", params={"wait": 200}, json=body)


def test_every_route_logs_under_one_spelling_of_the_id(client, model):
    def lead(lead_id, visits):
        return {**LEAD, "id": lead_id, "visits": visits}

    odd = [lead(each, 1) for each in ("a\0b", "x" * 3000, None, "", ["list"])]
    given = [
        ok(client.post(f"{model}/score", json=lead(17, 0))),
        ok(client.post(f"{model}/score/batch", json={"leads": [lead("17", 1), *odd]}))["scores"][0],
        ok(client.post(f"{model}/score/raw", json={"lead": lead(17.0, 2)})),
        ok(client.post(f"{model}/score/connector", json=lead(" 17", 3))),
    ]
    chances = [each["probability"] for each in given]
    chances += [*score_file(client, model, pd.DataFrame([lead("17.0", 4)])).leadlift_probability]
    stored = upload(client, [lead(17, 5), lead(17, 6), lead(17, "many")])
    text = client.post(f"{model}/score/dataset", json={"dataset_id": stored["id"]}).text
    chances += [*pd.read_csv(io.StringIO(text)).leadlift_probability.dropna()]
    ok(client.post(f"{model}/what-if", json={"lead": lead(17, 9), "changes": [{"demo": 1}]}))

    found = history(client, model, "17.0")
    assert [each["probability"] for each in found["items"]] == pytest.approx(
        chances[::-1], abs=1e-5
    )
    assert (found["trend"], found["items"][-1]["grade"]) == ("rising", given[0]["grade"])
    first = ok(client.get(f"{model}/scores", params={"id": 17, "limit": 4}))
    rest = ok(client.get(f"{model}/scores", params={"id": 17, "cursor": first["next_cursor"]}))
    assert first["items"] + rest["items"] == found["items"]
    assert history(client, model, "a\0b")["items"] == history(client, model, "")["items"] == []

    many = [lead(f"Big{number}@Example.com", 1) for number in range(2000)]
    ok(client.post(f"{model}/score/batch", json={"leads": many}))
    eventually(lambda: history(client, model, "big1999@example.com")["items"])


def test_the_record_counts_each_lead_once_by_its_first_score(client, model, leads):
    assert ok(client.get(f"{model}/track-record"))["grades"] == []
    refused(send_outcomes(client, model, leads), 422, "no_scores")
    scored = score_file(client, model, leads.drop(columns="won")).assign(won=leads.won)
    # Activity piles up before a win, and leads that the model learnt from are scored too.
    score_file(client, model, leads.assign(visits=leads.visits + 9 * leads.won).drop(columns="won"))
    known = leads.head(50).assign(id=[f"P{number}" for number in range(50)], won=1)
    score_file(client, model, known.drop(columns="won"))
    outcomes = pd.concat([leads, known])[["id", "won"]]

    record = ok(send_outcomes(client, model, outcomes), 201)
    truth = scored.groupby("leadlift_grade")
    assert [each["wins"] for each in record["grades"]] == list(truth.won.sum())
    promised = [each["expected_wins"] for each in record["grades"]]
    assert promised == pytest.approx(list(truth.leadlift_probability.sum()), rel=1e-4)
    assert [(each["reason"], each["rows"]) for each in record["skipped"]] == [("trained_on", 50)]
    assert (record["standing"], record["months"][0]["leads"]) == ("in_range", len(leads))
    assert ok(send_outcomes(client, model, outcomes), 201)["grades"] == record["grades"]

    def alerts():
        found = ok(client.get("/v1/alerts", params={"model": record["model"]}))["items"]
        return [(each["code"], each["closed_at"] is None) for each in found]

    halved = leads.assign(won=leads.won * (leads.index % 2))
    assert ok(send_outcomes(client, model, halved), 201)["standing"] == "below"
    assert alerts() == [("track_record_off", True)]
    refused(send_outcomes(client, model, leads[leads.won == 1]), 422, "only_one_outcome")
    mended = ok(send_outcomes(client, model, leads[leads.won == 1], missing_means_no=True), 201)
    assert mended["wins"] == leads.won.sum()
    assert alerts() == [("track_record_off", False)]

    assert client.delete(f"{model}/outcomes").status_code == 204
    assert ok(client.get(f"{model}/track-record"))["leads"] == 0


def test_a_score_after_the_outcome_is_no_test(client, model, leads):
    shown, dated = leads.head(700), leads.tail(800)
    score_file(client, model, shown)
    record = ok(send_outcomes(client, model, shown, maturity_days=0), 201)
    assert record["leads"] == 0
    assert record["skipped"][0]["rows"] == shown.won.sum()

    score_file(client, model, dated.drop(columns="won"))
    last_week = (datetime.now(UTC) - timedelta(7)).date()
    dated = dated.assign(close_date=dated.won.map({1: last_week}))
    assert ok(send_outcomes(client, model, dated), 201)["leads"] == 0


def test_an_amount_is_logged_and_has_no_track_record(client, past):
    model = f"/v1/models/{train(client, past, 'spend', kind='linear', exclude=['won'])['name']}"
    score = ok(client.post(f"{model}/score", json={**LEAD, "id": "a"}))
    assert history(client, model, "a")["items"][0]["prediction"] == pytest.approx(
        score["prediction"]
    )
    refused(client.get(f"{model}/track-record"), 422, "wrong_model_kind")
