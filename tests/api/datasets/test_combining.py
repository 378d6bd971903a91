import pytest

from tests.support.api import finished, ok, refused, train, upload

LEADS = "id,account,created\nA-1,Acme,2025-01-02\nA-2,Bolt,2025-01-03\n"
ACCOUNTS = "account,tier\nACME,gold\n"
LOG = "id,at,type\nA-1,2025-01-04 10:00,page_view\nA-1,2025-02-04 10:00,page_view\n"


def combine(client, **request):
    return client.post("/v1/datasets/combine", json=request)


def test_a_combined_set_is_a_job_s_result_and_outlives_its_sources(client):
    leads, accounts, log = (upload(client, each)["id"] for each in (LEADS, ACCOUNTS, LOG))
    request = {
        "dataset_id": leads,
        "id_column": "id",
        "joins": [{"dataset_id": accounts, "key": "account"}],
        "events": [{"dataset_id": log, "time_column": "at", "type_column": "type"}],
        "as_of": "2025-02-01",
    }
    started = client.post("/v1/datasets/combine?wait=0", json=request)
    made = finished(client, started.headers["location"])
    assert (made["status"], made["rows"], made["as_of"]) == ("ready", 2, "2025-02-01")
    assert made["recipe"]["joins"][0]["matched"] == 0.5
    assert made in ok(client.get("/v1/datasets"))["items"]

    deletion = client.delete(f"/v1/datasets/{log}")
    assert deletion.status_code == 204 and made["id"] in deletion.headers["leadlift-note"]
    assert ok(client.get(f"/v1/datasets/{made['id']}"))["notes"][-1]["code"] == "source_deleted"
    rows = ok(client.get(f"/v1/datasets/{made['id']}/rows"))["items"]
    assert [(row["tier"], row["page views so far"]) for row in rows] == [("gold", 1), (None, 0)]

    refused(combine(client, like=made["id"]), 422, "source_deleted")
    refused(combine(client, like=leads), 422, "not_combined")
    newer = [{"dataset_id": upload(client, LOG.replace("page_view", "call"))["id"]}]
    again = ok(combine(client, like=made["id"], events=newer), 201)
    assert [c["name"] for c in again["columns"]] == [c["name"] for c in made["columns"]]


def test_a_combination_that_fails_says_why_and_can_be_deleted(client):
    leads, twice = (upload(client, each)["id"] for each in (LEADS, ACCOUNTS + "Acme,tin\n"))
    joins = [{"dataset_id": twice, "key": "account"}]
    request = {"dataset_id": leads, "id_column": "id", "joins": joins}
    assert "'gold' and 'tin'" in refused(combine(client, **request), 422, "key_repeats")["detail"]
    location = client.post("/v1/datasets/combine?wait=0", json=request).headers["location"]
    assert finished(client, location)["error"]["code"] == "key_repeats"
    refused(client.get(f"{location}/rows"), 409, "dataset_not_ready")
    assert client.delete(location).status_code == 204
    refused(client.get(location), 404)


@pytest.mark.parametrize(
    ("file", "log", "rule", "dates", "least"),
    [
        (
            "travel-activity.csv.gz",
            {"type_column": "type"},
            {"active_days": 365},
            ("2016-10-01", "2017-04-01"),
            0.878,
        ),
        (
            "online-retail-invoices.csv",
            {"amount_column": "amount"},
            {},
            ("2011-06-01", "2011-09-01"),
            0.73,
        ),
    ],
)
def test_a_public_log_foretells_the_next_quarter(
    sqlite_client, shared_data, file, log, rule, dates, least
):
    client, source = sqlite_client, upload(sqlite_client, shared_data / file)["id"]
    outcome = {"name": "active", "dataset_id": source, "within_days": 90}
    events = [{"dataset_id": source, "time_column": "date", **log}]
    request = {"id_column": "customer", "events": events, "outcome": outcome, **rule}
    first = ok(combine(client, **request, as_of=dates[0]))
    second = ok(combine(client, like=first["id"], as_of=dates[1], outcome=outcome))
    name = train(client, first, "active")["name"]
    judged = ok(client.post(f"/v1/models/{name}/evaluate", json={"dataset_id": second["id"]}))
    assert judged["validation"]["rows"] == second["rows"]
    print(f"{file}: AUC {judged['validation']['auc']:.3f}")
    assert judged["validation"]["auc"] >= least


def test_four_public_exports_become_a_model_in_two_calls(sqlite_client, shared_data):
    def stored(name):
        return upload(sqlite_client, shared_data / f"maven-{name}.csv")["id"]

    keys = {"accounts": "account", "products": "product", "sales-teams": "sales_agent"}
    joins = [{"dataset_id": stored(name), "key": key} for name, key in keys.items()]
    request = {"dataset_id": stored("sales-pipeline"), "id_column": "opportunity_id"}
    made = ok(combine(sqlite_client, **request, joins=joins))
    assert made["rows"] == 8800 and made["recipe"]["joins"][1]["matched"] == 1
    stages = {"positive": ["Won"], "negative": ["Lost"]}
    model = train(sqlite_client, made, "deal_stage", **stages)
    alone = train(sqlite_client, request["dataset_id"], "deal_stage", fit="plain", **stages)
    assert model["group_column"] == "account" and model["rows_used"] == alone["rows_used"]
    assert not any("product_id" in name for name in model["features"])


def test_the_job_that_combined_a_data_set_goes_with_it(client):
    leads, accounts = (upload(client, each)["id"] for each in (LEADS, ACCOUNTS))
    joins = [{"dataset_id": accounts, "key": "account"}]
    made = ok(combine(client, dataset_id=leads, id_column="id", joins=joins), 201)["id"]

    def jobs():
        return [job for job in ok(client.get("/v1/jobs"))["items"] if made in str(job)]

    assert len(jobs()) == 1
    assert client.delete(f"/v1/datasets/{made}").status_code == 204
    assert jobs() == []
    assert "leadlift-note" not in client.delete(f"/v1/datasets/{leads}").headers
