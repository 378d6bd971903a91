"""Month after month: retraining like a version, comparing two, and the history of drift."""

import pandas as pd
import pytest

from tests.support.api import finished, ok, refused, train, upload
from tests.support.training import prospects


def stored(client, frame):
    return upload(client, frame.to_csv(index=False))["id"]


def codes(version):
    return [note["code"] for note in version["notes"]]


def test_like_keeps_a_version_s_settings_and_a_new_version_says_that_it_is_not_live(sqlite_client):
    client, past = sqlite_client, prospects().assign(won=lambda x: x.won.map({1: "a", 0: "b"}))
    settings = {"positive": ["a"], "exclude": ["demo", "spend"], "kind": "probit", "fit": "plain"}
    name = train(client, stored(client, past), "won", **settings)["name"]
    newer = stored(client, past.drop(columns="spend"))
    body = {"name": name, "dataset_id": newer, "like": name}
    second = ok(client.post("/v1/models", json=body | {"kind": "logit"}), 201)
    assert (second["kind"], second["features"]) == ("logit", ["visits", "source"])
    assert codes(second)[0] == "not_live" and "column_taken_back" not in codes(second)
    assert f"/v1/models/{name}/live" in second["notes"][0]["message"]
    assert second["notes"][0]["finding"][-20:] in client.get(f"/v1/models/{name}@2/report").text
    assert "not_live" not in codes(ok(client.put(f"/v1/models/{name}/live", json={"version": 2})))

    third = train(client, newer, "won", name=name, positive=["a"], fit="plain")
    assert "column_taken_back" in codes(third)
    assert "demo" in ok(client.post("/v1/models", json=body | {"keep": ["demo"]}))["features"]
    refused(client.post("/v1/models", json=body | {"like": f"{name}@9"}), 404, "model_not_found")
    refused(client.post("/v1/models", json=body | {"kind": "linear"}), 422, "invalid_request")


def test_two_versions_are_judged_on_rows_that_neither_saw_and_evaluations_are_kept(client):
    leads = prospects(2400).assign(lead_id=[f"L{n}" for n in range(2400)])
    first, everything = stored(client, leads[:400]), stored(client, leads)
    name = train(client, first, "won", features=["demo"])["name"]
    train(client, stored(client, leads[300:900]), "won", name=name, fit="plain")

    def compare(dataset, versions=(1, 2)):
        body = {"versions": versions, "dataset_id": dataset}
        return client.post(f"/v1/models/{name}/compare", json=body)

    found, reverse = ok(compare(everything)), ok(compare(everything, (2, 1)))
    assert (found["better"], reverse["better"], found["compared_on"]) == (2, 2, 1500)
    assert found["gain"] == pytest.approx(-reverse["gain"]) and "promote" in found["verdict"]
    assert found["gain"] == pytest.approx(
        found["versions"][0]["loss"] - found["versions"][1]["loss"]
    )
    assert found["method"] == "as_trained"
    refused(compare(stored(client, leads[:30])), 422, "too_few_new_outcomes")
    train(client, first, "demo", name=name, features=["visits"])
    refused(compare(everything, (1, 3)), 422, "versions_not_comparable")

    judged = [
        ok(client.post(f"/v1/models/{name}@{n}/evaluate", json={"dataset_id": everything}))
        for n in (1, 2)
    ]
    client.delete(f"/v1/datasets/{everything}")
    history = ok(client.get(f"/v1/models/{name}/evaluations"))["items"]
    assert history == [{field: each[field] for field in history[0]} for each in judged[::-1]]
    assert client.delete(f"/v1/models/{name}@2").status_code == 204
    assert [e["version"] for e in ok(client.get(f"/v1/models/{name}/evaluations"))["items"]] == [1]


def test_like_on_a_full_export_is_compared_on_new_leads_held_out_of_a_refit(client):
    leads = prospects(2400).assign(lead_id=[f"L{n}" for n in range(2400)])
    # At first nobody has asked for a demo, so that the first version has no use for the column.
    old = leads[:800][leads.demo[:800] == 0]
    new = leads[800:].assign(won=lambda x: x.won * x.demo)
    name = train(client, stored(client, old), "won", fit="plain", exclude=["spend"])["name"]
    full = stored(client, pd.concat([old, new]))
    body = {"name": name, "dataset_id": full, "like": name}
    assert ok(client.post("/v1/models", json=body))["features"] == ["visits", "source", "demo"]

    address, asked = f"/v1/models/{name}/compare", {"versions": [1, 2], "dataset_id": full}
    waiting = client.post(address, params={"wait": 0}, json=asked)
    assert waiting.status_code == 202
    assert finished(client, waiting.headers["Location"])["status"] == "ready"
    found = ok(client.post(address, json=asked), 200)
    assert (found["better"], found["method"]) == (2, "second_refitted")
    assert 700 < found["compared_on"] < 900 and "promote" in found["verdict"]
    ok(client.put(f"/v1/models/{name}/live", json={"version": 2}))
    assert "promote" not in ok(client.post(address, json=asked))["verdict"]
    assert [each["version"] for each in ok(client.get(f"/v1/models/{name}/versions"))["items"]] == [
        2,
        1,
    ]
    assert client.delete(f"/v1/datasets/{full}").status_code == 204


def test_two_versions_of_one_file_are_cross_validated(sqlite_client):
    client, file = sqlite_client, stored(sqlite_client, prospects(1500))
    name = train(client, file, "won", fit="plain")["name"]
    train(client, file, "won", name=name, features=["demo"])
    address = f"/v1/models/{name}/compare"
    found = ok(client.post(address, json={"versions": [1, 2], "dataset_id": file}), 200)
    assert (found["better"], found["method"], found["compared_on"]) == (1, "both_refitted", 1500)


def test_an_evaluation_is_the_workers_and_answers_only_when_done(client):
    leads = prospects(600)
    name = train(client, stored(client, leads[:400]), "won", fit="plain")["name"]
    address, asked = f"/v1/models/{name}/evaluate", {"dataset_id": stored(client, leads[300:])}
    first, again = (ok(client.post(address, params={"wait": 0}, json=asked), 200) for _ in "12")
    assert first["id"] != again["id"] and first["validation"] == again["validation"]
    assert [(x["reason"], x["rows"]) for x in first["rows_left_out"]] == [("seen_in_training", 100)]
    jobs = {job["resource_id"]: job["kind"] for job in ok(client.get("/v1/jobs"))["items"]}
    assert jobs[first["id"]] == "evaluate"
    asked["where"] = [{"column": "absent", "op": "blank"}]
    assert refused(client.post(address, json=asked), 422, "unknown_column")["fields"] == ["where"]
