"""Versions, the live pointer, deletion and refusals, over HTTP."""

import pytest

from tests.support.api import ok, refused, train, unique_name, upload
from tests.support.leads import LEAD, leads_csv

PLAIN = {"features": ["visits", "spend", "source"]}


@pytest.fixture(scope="module")
def dataset(client):
    return upload(client, leads_csv())


def score(client, reference):
    return ok(client.post(f"/v1/models/{reference}/score", json=LEAD))


def test_versions_go_live_by_promotion_and_are_never_renumbered(client, dataset):
    first = train(client, dataset, "won", **PLAIN)
    name, path = first["name"], f"/v1/models/{first['name']}"
    second = train(client, dataset, "won", name=name, features=["visits"])
    assert [(each["version"], each["live"]) for each in (first, second)] == [(1, True), (2, False)]
    old, new = score(client, name), score(client, f"{name}@2")
    assert old["version"] == 1 and old["probability"] != new["probability"]

    for version, expected in ((2, new), (1, old)):
        assert ok(client.put(f"{path}/live", json={"version": version}))["live"]
        assert score(client, name) == expected
    assert ok(client.get(path)) == first
    refused(client.put(f"{path}/live", json={"version": 3}), 404, "model_not_found")

    refused(client.delete(f"{path}@1"), 409, "version_is_live")
    assert client.delete(f"{path}@2").status_code == 204
    refused(client.post(f"{path}@2/score", json=LEAD), 404)
    train(client, dataset, "won", name=name, features=["spend"])
    assert [each["version"] for each in ok(client.get(f"{path}/versions"))["items"]] == [3, 1]

    assert client.delete(path).status_code == 204
    refused(client.post(f"{path}/score", json=LEAD), 404)
    train(client, dataset, "won", name=name, features=["visits"])
    assert score(client, name)["probability"] == new["probability"]


@pytest.mark.parametrize(
    ("change", "code", "cause"),
    [
        ({"target": "wonn"}, "unknown_column", "'won'"),
        ({"features": ["budget"]}, "unknown_column", "budget"),
        ({"where": [{"column": "won", "op": "eq", "value": "no"}]}, "single_outcome", "'no'"),
        ({"maturity_days": 30}, "date_column_required", "date_column"),
        ({"featurs": []}, "invalid_request", "featurs"),
    ],
)
def test_a_refused_training_names_its_cause_and_leaves_nothing(
    client, dataset, change, code, cause
):
    body = {"name": unique_name(), "dataset_id": dataset["id"], "target": "won", **change}
    assert cause in refused(client.post("/v1/models?wait=300", json=body), 422, code)["detail"]
    refused(client.get(f"/v1/models/{body['name']}"), 404)


def test_a_nan_in_a_request_is_refused(client, dataset):
    body = f'{{"name":"x","dataset_id":"{dataset["id"]}","target":"won","population_rate":NaN}}'
    answer = client.post("/v1/models", content=body, headers={"content-type": "application/json"})
    assert "population_rate" in refused(answer, 422)["detail"]


@pytest.mark.parametrize("reference", ["nobody", "nobody@1", "a@99999999999", "a%00b"])
def test_an_unknown_model_is_a_client_error_everywhere(client, reference):
    path = f"/v1/models/{reference}"
    answers = [
        client.get(path),
        client.delete(path),
        client.put(f"{path}/live", json={"version": 1}),
        client.post(f"{path}/score", json=LEAD),
    ]
    assert {answer.status_code for answer in answers} <= {400, 404, 422}


def test_any_text_can_be_a_level(client):
    levels = ["a=b:c", "'; DROP TABLE coefficients; --", "é" * 3000]
    rows = [{"kind": levels[n % 3], "x": n % 7, "won": n % 5 < 2} for n in range(240)]
    model = train(client, upload(client, rows), "won", features=["x"], segment_by="kind")
    leads = {"leads": rows[:3]}
    scores = ok(client.post(f"/v1/models/{model['name']}/score/batch", json=leads))["scores"]
    assert len({each["segment"] for each in scores} - {"pooled"}) == 3


def test_a_version_outlives_its_data_set_and_the_process_that_knew_it(server):
    dataset = upload(server.client, leads_csv(1500))
    terms = ["source:spend", "spend^2", "log(spend)"]
    models = [
        train(server.client, dataset, "won", features=terms, fit=fit) for fit in ("plain", "tuned")
    ]

    def answers(client):
        file = {"file": ("leads.csv", leads_csv(200, seed=1))}
        paths = [f"/v1/models/{model['name']}" for model in models]
        return [
            (
                ok(client.post(f"{path}/score", json=LEAD)),
                ok(client.post(f"{path}/effects")),
                client.post(f"{path}/score/file", files=file).raise_for_status().text,
            )
            for path in paths
        ]

    before = answers(server.client)
    assert server.client.delete(f"/v1/datasets/{dataset['id']}").status_code == 204
    fresh = server.installation.serve("--no-worker")
    try:
        assert answers(fresh.client) == before
    finally:
        fresh.stop()
