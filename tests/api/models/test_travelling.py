"""A model that is exported and imported, and coefficients from another tool."""

import copy
import json
import random
import re

import pytest

from app.api.models.exporting.model_file import checksum_of
from app.demo import shop
from tests.platform.storing import MODELS, customers_csv, deals_csv
from tests.support.api import ok, refused, train, unique_name, upload
from tests.support.leads import LEAD, leads_csv
from tests.support.training import prospects

ECONOMICS = {"contribution": 400, "contact_cost": 100}
ORDER_COLUMNS = {"id_column": "customer_id", "date_column": "date", "amount_column": "amount"}
KINDS = {name: MODELS[name] for name in ("tuned", "linear", "segments", "two-stages", "tenure")}
KINDS |= {
    "uplift": ("test", {"target": "won", "treatment_column": "demo", "control": "0"}),
    "purchases": ("orders", {"target": None, "kind": "purchases", **ORDER_COLUMNS}),
}
DECISIONS = {
    "tenure": ("valuations", {"value_column": "margin", "period": "month", "horizon": 36}),
    "purchases": ("valuations", {"period": "month", "horizon": 12}),
    "linear": None,
}
CAMPAIGN = "campaigns", {"economics": ECONOMICS, "include_closed": True}
_NOT_OF_THE_MODEL = (
    r"<li>It was imported from[^<]*</li>|<h2>Worth knowing</h2>|</?ul>|\b[mp][0-9a-f]{10}\b"
)
COEFFICIENTS = {"Intercept": -2.0, "visits": 0.3, "spend": 0.002, "source[T.referral]": 0.8}


def file_of(name):
    match name:
        case "orders":
            return shop.orders().head(4000).write_csv()
        case "test":
            return prospects(3000).to_csv(index=False)
    return {"leads": leads_csv, "deals": deals_csv, "customers": customers_csv}[name]()


def trained(client, kind):
    name, request = KINDS[kind]
    dataset = upload(client, file_of(name))
    request = {field: value for field, value in request.items() if field != "target"}
    body = {"name": unique_name(), "dataset_id": dataset["id"], **request}
    body |= {"target": target} if (target := KINDS[kind][1]["target"]) else {}
    return ok(client.post("/v1/models", params={"wait": 300}, json=body), 201)


def bring(client, **body):
    return client.post("/v1/models/import", json={"name": unique_name(), **body})


def answers(client, kind, name):
    """On a new upload of the rows, since the model's own data set does not travel."""
    dataset = {"dataset_id": upload(client, file_of(KINDS[kind][0]))["id"]}
    report = client.get(f"/v1/models/{name}/report").raise_for_status().text
    found = re.sub(_NOT_OF_THE_MODEL, "", report.replace(name, "")).split()
    if kind != "purchases":
        found.append(
            client.post(f"/v1/models/{name}/score/dataset", json=dataset).text.replace(name, "")
        )
    if decision := DECISIONS.get(kind, CAMPAIGN):
        asked = {"model": name, **dataset, **decision[1]}
        made = ok(client.post(f"/v1/{decision[0]}", params={"wait": 300}, json=asked), 201)
        found.append({field: value for field, value in made.items() if isinstance(value, float)})
        assert len(found[-1]) > 2
    return found


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_gives_the_same_answers_on_the_other_database(
    kind, sqlite_client, postgres_server
):
    version = trained(sqlite_client, kind)
    sqlite_client.delete(f"/v1/datasets/{version['dataset_id']}")
    text = sqlite_client.get(f"/v1/models/{version['name']}/export").text
    assert '"C17"' not in text
    # As JavaScript and jq would pass it on.
    document = json.loads(text, parse_float=lambda x: int(f) if (f := float(x)) % 1 == 0 else f)
    document = json.loads(json.dumps(document, sort_keys=True))
    moved = ok(bring(postgres_server.client, model=document), 201)
    here = answers(sqlite_client, kind, version["name"])
    assert answers(postgres_server.client, kind, moved["name"]) == here


def damaged(document, chance):
    """With one value, at any depth, taken out or replaced."""
    copied = parent = copy.deepcopy(document)
    key = chance.choice([*document, "recipe", "recipe", "recipe", "figures"])
    while isinstance(parent[key], dict | list) and parent[key] and chance.random() < 0.93:
        parent = parent[key]
        key = chance.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
    if chance.random() < 0.2:
        del parent[key]
    else:
        parent[key] = chance.choice([None, -1, 0, 10**9, 1e308, "", "'\"<b>--\n", [], {}, True])
    return copied


def test_a_changed_file_is_refused_and_a_forged_one_is_refused_or_works(sqlite_client):
    client, chance = sqlite_client, random.Random(0)
    name = train(client, upload(client, leads_csv()), "won")["name"]
    document = ok(client.get(f"/v1/models/{name}/export"))
    refused(bring(client, model=document | {"format_version": 2}), 422, "unknown_model_format")
    refused(bring(client, model=document | {"version": 9}), 422, "invalid_model_file")
    statuses = set()
    for _ in range(40):
        forged = damaged(document, chance)
        answer = bring(client, model=forged | {"checksum": checksum_of(forged)})
        statuses.add(answer.status_code)
        if answer.is_success:
            model = f"/v1/models/{answer.json()['name']}"
            assert client.post(f"{model}/score", json=LEAD).status_code == 200
            assert '"<b>--' not in client.get(f"{model}/report").raise_for_status().text
    assert statuses == {201, 422}


def test_coefficients_promise_nothing_until_they_are_evaluated(client):
    version = ok(bring(client, kind="logit", coefficients=COEFFICIENTS), 201)
    model, dataset = f"/v1/models/{version['name']}", upload(client, leads_csv(3000))
    asked = {"model": version["name"], "dataset_id": dataset["id"], **CAMPAIGN[1]}
    before = ok(client.post(f"{model}/score", json=LEAD))
    assert (version["validation"], before["reasons"]) == (None, [])
    assert before["notes"][0]["code"] == "model_not_validated"
    refused(client.post("/v1/campaigns", json=asked), 422, "model_not_validated")
    targeting = client.post(f"{model}/targeting", json={"economics": ECONOMICS})
    refused(targeting, 422, "model_not_validated")
    for page in ("report", "sql", "scorecard"):
        client.get(f"{model}/{page}").raise_for_status()
    ok(bring(client, model=ok(client.get(f"{model}/export"))), 201)

    judged = ok(client.post(f"{model}/evaluate", json={"dataset_id": dataset["id"]}))
    assert ok(client.get(model))["auc"] == pytest.approx(judged["validation"]["auc"])
    campaign = ok(client.post("/v1/campaigns", params={"wait": 120}, json=asked), 201)
    assert campaign["expected_profit_low"] < campaign["expected_profit"]
    after = ok(client.post(f"{model}/score", json=LEAD))
    assert after["reasons"]
    assert after["probability"] == pytest.approx(before["probability"])
    client.get(f"{model}/report").raise_for_status()
    ok(bring(client, model=ok(client.get(f"{model}/export"))), 201)
