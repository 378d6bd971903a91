"""After an erasure no byte of the storage or the database has the person, and all else works."""

import io
import re
import secrets
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.support.api import finished, ok, refused, train, unique_name, upload
from tests.support.needs import eventually
from tests.support.postgres import postgres_programs

ECONOMICS = {"contribution": 200, "contact_cost": 1}


def stored_bytes(server):
    """Every file as it is and decoded, and all that Postgres would dump."""
    site, found = server.installation, {}
    for path in filter(Path.is_file, site.data_dir.rglob("*")):
        try:
            found[str(path)] = content = path.read_bytes()
        except FileNotFoundError:
            continue
        if path.suffix == ".parquet":
            frame = pl.read_parquet(io.BytesIO(content))
            found[f"{path}, decoded"] = (frame.write_csv() + repr(frame.schema)).encode()
    if url := site.settings.get("database_url"):
        dump = [Path(postgres_programs()) / "pg_dump", "--dbname", url]
        found["postgres"] = subprocess.run(dump, capture_output=True, check=True).stdout
    return found


def holding(server, text):
    forms = (text.lower().encode(), text.lower().encode().hex().encode())
    everything = stored_bytes(server).items()
    return [name for name, content in everything if any(map(content.lower().__contains__, forms))]


def leads(tag, rows=600, seed=0, first=1):
    random = np.random.default_rng(seed)
    visits, owners = random.poisson(3, rows), random.integers(0, 3, rows)
    chances = 1 / (1 + np.exp(2 - 0.4 * visits - owners))
    numbers = range(first, first + rows)
    return pl.DataFrame(
        {
            "lead_id": [f"{tag}-{n}" for n in numbers],
            "email": [f"Person{n}@{tag}.example" for n in numbers],
            "owner": [f"rep{n}@{tag}.example" for n in owners],
            "visits": visits,
            "remarks": [None] * rows,
            "won": np.where(random.random(rows) < chances, "yes", "no"),
        },
        schema_overrides={"remarks": pl.String},
    )


def send(client, frame, name="leads.csv"):
    return upload(client, frame.write_csv().encode(), name)


def erase(client, *values, **more):
    return client.post("/v1/erasures", params={"wait": 120}, json={"values": values, **more})


def rows_of(client, dataset):
    return pl.read_csv(client.get(f"/v1/datasets/{dataset['id']}/file").content)


def test_no_planted_address_is_left_and_everything_still_works(server):
    client, tag = server.client, f"t{secrets.token_hex(4)}"
    address, lead_id = f"person17@{tag}.example", f"{tag}-17"
    frame = leads(tag)
    frame[3, "remarks"] = (
        f"Referred by Jo <{address.upper()}>, see ?to={address.replace('@', '%40')}"
    )
    frame[4, "remarks"] = f"Works with {lead_id.upper()};{tag}-170"
    frame[16, "visits"] = 9
    past = send(client, frame, f"export_{address}.csv")
    events = pl.DataFrame(
        {
            "lead_id": np.repeat(frame["lead_id"].to_numpy(), 3),
            "at": [f"2026-0{1 + n % 3}-1{n % 9}" for n in range(1800)],
            "type": ["visit", "call", "visit"] * 600,
        }
    )
    log = send(client, events, "activities.csv")
    combining = {"dataset_id": past["id"], "events": [{"dataset_id": log["id"]}]}
    combined = ok(client.post("/v1/datasets/combine", params={"wait": 120}, json=combining), 201)
    model = train(client, past, "won", fit="plain", features=["visits", "owner"])["name"]
    waiting = send(client, frame.drop("won"), "list.csv")
    asked = {"model": model, "dataset_id": waiting["id"], "economics": ECONOMICS}
    asked |= {"include_closed": True, "where": [{"column": "email", "op": "ne", "value": "x"}]}
    campaign = ok(client.post("/v1/campaigns", params={"wait": 120}, json=asked), 201)
    results = f"/v1/campaigns/{campaign['id']}/results"
    ok(client.post(results, json={"dataset_id": past["id"]}), 201)
    lead = {"visits": 3, "owner": f"rep1@{tag}.example"}
    for each in (lead_id, lead_id.upper(), address, f"{tag}-18"):
        ok(client.post(f"/v1/models/{model}/score", json=lead | {"lead_id": each}))

    def history(each):
        return ok(client.get(f"/v1/models/{model}/scores", params={"id": each}))["items"]

    eventually(lambda: history(f"{tag}-18"))
    once = {"json": {"records": [{"email": address, "n": 1}]}, "headers": {"Idempotency-Key": tag}}
    alone = ok(client.post("/v1/datasets/records", **once), 201)
    ok(client.post("/v1/keys", json={"name": address}), 201)
    wrong = {
        "name": unique_name(),
        "dataset_id": past["id"],
        "target": "won",
        "positive": [address],
    }
    failed = client.post("/v1/models", params={"wait": 0}, json=wrong)
    assert finished(client, failed.headers["location"])["status"] == "failed"
    assert len(holding(server, address)) >= 6

    answer = ok(erase(client, address.title()), 201)

    assert holding(server, address) == holding(server, address.replace("@", "%40")) == []
    assert address not in server.log.lower()
    rows = {each["id"]: each["rows"] for each in answer["erased"] if each["kind"] != "text"}
    wanted = {past["id"]: 1, log["id"]: 3, combined["id"]: 1, campaign["id"]: 1, model: 3}
    assert rows.items() >= wanted.items()
    assert history(lead_id) == history(address) == [] != history(f"{tag}-18")
    refused(client.get(f"/v1/datasets/{alone['id']}"), 404)
    refused(client.post("/v1/datasets/records", **once), 409, "answer_lost")
    kept, described = rows_of(client, past), ok(client.get(f"/v1/datasets/{past['id']}"))
    assert kept.drop("remarks").equals(frame.filter(pl.col("lead_id") != lead_id).drop("remarks"))
    assert kept["remarks"][3].startswith("Referred by Jo <erased-")
    assert re.fullmatch(f"Works with erased-[0-9a-f]+;{tag}-170", kept["remarks"][4])
    assert described["rows"] == described["columns"][0]["distinct"] == 599
    assert lead_id not in rows_of(client, log)["lead_id"]
    shown = ok(client.get(f"/v1/campaigns/{campaign['id']}"))
    assert "rows_erased" in [each["code"] for each in shown["notes"]]
    assert client.get(shown["report_url"]).status_code == 200
    ok(client.post(results, json={"dataset_id": past["id"]}), 201)
    ok(client.post("/v1/datasets/combine", params={"wait": 120}, json=combining), 201)
    assert train(client, past, "won", fit="plain")["rows_used"] == 599

    for each in (lead_id, f"{tag}-19"):
        ok(client.post(f"/v1/models/{model}/score", json=lead | {"lead_id": each}))
    eventually(lambda: history(f"{tag}-19"))
    assert history(lead_id) == []
    assert ok(erase(client, address), 201)["erased"] == []


def test_an_owners_address_is_replaced_and_their_leads_score_as_before(server):
    client, tag = server.client, f"t{secrets.token_hex(4)}"
    past, owner = send(client, leads(tag)), f"rep2@{tag}.example"
    model = train(client, past, "won", fit="plain", features=["visits", "owner"])

    def scores():
        scored = f"/v1/models/{model['name']}/score/dataset"
        return client.post(scored, json={"dataset_id": past["id"]})

    before = pl.read_csv(scores().content)["leadlift_probability"]
    assert ok(erase(client, owner), 201)["rows"] == 0
    assert holding(server, owner) == []
    eventually(lambda: owner not in client.get(model["report_url"]).text)
    assert pl.read_csv(scores().content)["leadlift_probability"].equals(before)


def test_a_doubt_is_asked_and_nothing_goes_before_the_answer(sqlite_client):
    client, first = sqlite_client, 10_000_000 + secrets.randbelow(80_000_000)
    numbered = pl.Series("lead_id", range(first, first + 200))
    ours, theirs = (
        send(client, leads(unique_name("t"), 200, seed).with_columns(numbered)) for seed in (1, 2)
    )
    (asked,) = refused(erase(client, first + 17), 422, "same_person_unknown")["questions"]
    assert sorted(asked["choices"]) == sorted([ours["id"], theirs["id"]])
    assert rows_of(client, ours).height == 200
    answer = ok(erase(client, first + 17, also_in=[ours["id"]]), 201)
    assert (rows_of(client, ours).height, rows_of(client, theirs).height) == (199, 200)
    assert [each["id"] for each in answer["left_alone"]] == [theirs["id"]]


def test_what_a_running_job_had_read_is_erased_too(sqlite_server):
    client, tag = sqlite_server.client, f"t{secrets.token_hex(4)}"
    past = send(client, leads(tag, 3000))
    model = train(client, past, "won", fit="plain")["name"]
    asked = {"model": model, "dataset_id": send(client, leads(tag, 20_000).drop("won"))["id"]}
    asked |= {"economics": ECONOMICS, "include_closed": True}
    started = [client.post("/v1/campaigns", params={"wait": 0}, json=asked) for _ in range(4)]
    ok(erase(client, f"person17@{tag}.example"), 201)
    assert {finished(client, each.headers["location"])["status"] for each in started} == {"ready"}
    assert holding(sqlite_server, f"person17@{tag}.example") == []


@pytest.mark.parametrize("values", [[], [""], ["n/a"], ["4.10123E+15"], [None], ["a\0"], "a"])
def test_a_value_that_tells_nobody_apart_is_refused(sqlite_client, values):
    refused(sqlite_client.post("/v1/erasures", json={"values": values}), 422)
