from tests.console.test_sessions import csrf_in, send_key
from tests.support.api import ok, refused, train, unique_name, upload
from tests.support.leads import LEAD, leads_csv


def with_a_key(server):
    name = unique_name("analyst")
    key = ok(server.client.post("/v1/keys", json={"name": name, "role": "admin"}), 201)
    return name, key


def done_by(server, name):
    items = ok(server.client.get("/v1/audit", params={"search": name}))["items"]
    return [(each["action"], each["subject"]) for each in items[::-1] if each["key_name"] == name]


def test_each_change_is_recorded_once_and_nothing_else_is(server):
    name, key = with_a_key(server)
    client = server.client_with(key["key"])
    dataset = upload(client, leads_csv())
    large = upload(client, [{"n": n, "text": "x" * 100} for n in range(1000)])
    first = train(client, dataset, "won", fit="plain")
    model = train(client, dataset, "won", fit="plain", name=first["name"])["name"]
    ok(client.post(f"/v1/models/{model}/score", json=LEAD | {"id": "L1"}))
    ok(client.post(f"/v1/models/{model}/effects", json={}))
    wrong = {"name": model, "dataset_id": dataset["id"], "target": "won", "positive": ["never"]}
    refused(client.post("/v1/models", json=wrong), 422)
    refused(client.delete("/v1/datasets/absent"), 404)
    ok(client.put(f"/v1/models/{model}/live", json={"version": 2}))
    asked = {"model": model, "dataset_id": dataset["id"], "include_closed": True}
    asked["economics"] = {"contribution": 100, "contact_cost": 5}
    campaign = ok(client.post("/v1/campaigns", params={"wait": 120}, json=asked), 201)
    ok(client.patch(f"/v1/datasets/{dataset['id']}", json={"name": "Renamed"}))
    results = upload(
        server.client, [{"id": f"L{n}", "won": ("yes", "no")[n % 2]} for n in range(9)]
    )
    ok(
        client.post(
            f"/v1/models/{model}/outcomes", json={"dataset_id": results["id"], "maturity_days": 0}
        )
    )
    assert client.delete(f"/v1/models/{model}/outcomes").status_code == 204
    for path in (f"models/{model}@1", f"datasets/{large['id']}", f"keys/{key['id']}"):
        assert client.delete(f"/v1/{path}").status_code == 204
    assert first["created_by"] == campaign["created_by"] == name
    assert done_by(server, name) == [
        ("dataset.created", dataset["id"]),
        ("dataset.created", large["id"]),
        ("version.created", f"{model}@1"),
        ("version.created", f"{model}@2"),
        ("version.promoted", f"{model}@2"),
        ("campaign.created", campaign["id"]),
        ("dataset.changed", dataset["id"]),
        ("outcomes.submitted", model),
        ("outcomes.deleted", model),
        ("version.deleted", f"{model}@1"),
        ("dataset.deleted", large["id"]),
        ("key.revoked", key["id"]),
    ]
    assert key["key"] not in server.client.get("/v1/audit").text


def test_the_console_is_recorded_in_the_same_words(sqlite_server):
    name, key = with_a_key(sqlite_server)
    dataset, browser = upload(sqlite_server.client, leads_csv()), sqlite_server.client_with(None)
    send_key(browser, key["key"])
    form = {"csrf": csrf_in(browser.get("/"))}
    browser.post(f"/console/files/{dataset['id']}/delete", data=form)
    assert done_by(sqlite_server, name) == [("dataset.deleted", dataset["id"])]
    assert name in browser.get("/console/audit").text
