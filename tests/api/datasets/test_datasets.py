import gzip

import pytest

from app.api.datasets import service
from app.engine.tables.reading import read_records
from app.errors import Problem
from tests.support.api import ok, refused, upload

LEADS = "Id;Revenue;Created;Won\n007;1.234,5;14.03.2026;Yes\n123456789012345678;n/a;01.02.2026;no\n"


def files_in(data_dir):
    folders = (data_dir / "files", data_dir / "scratch")
    found = {path for folder in folders for path in folder.rglob("*")}
    return {path for path in found if path.is_file() and path.suffix != ".lock"}


def test_an_upload_says_how_it_was_read_and_what_each_column_holds(client):
    answer = client.post("/v1/datasets", files={"file": ("märz.csv", LEADS.encode("utf-16"))})
    dataset = ok(answer, 201)
    assert (dataset["name"], dataset["rows"]) == ("märz.csv", 2)
    assert {"encoding": "utf_16", "separator": ";", "decimal": ","}.items() <= dataset[
        "read_as"
    ].items()
    assert [(c["name"], c["type"], c["missing"]) for c in dataset["columns"]] == [
        ("Id", "category", 0),
        ("Revenue", "number", 1),
        ("Created", "date", 0),
        ("Won", "boolean", 0),
    ]
    assert ok(client.get(answer.headers["location"])) == dataset
    assert dataset in ok(client.get("/v1/datasets"))["items"]


def test_rows_come_in_typed_pages_with_exact_ids(client):
    address = f"/v1/datasets/{upload(client, LEADS)['id']}/rows"
    first = ok(client.get(address, params={"limit": 1}))
    assert first["items"] == [
        {"Id": "007", "Revenue": 1234.5, "Created": "2026-03-14", "Won": True}
    ]
    assert ok(client.get(address, params={"cursor": first["next_cursor"]})) == {
        "items": [
            {"Id": "123456789012345678", "Revenue": None, "Created": "2026-02-01", "Won": False}
        ],
        "next_cursor": None,
    }
    refused(client.get(address, params={"cursor": "-1"}), 422, "invalid_cursor")


def test_records_and_options_reach_the_reader(client):
    expected = [{"x": 1234, "day": "2026-02-01"}]
    for source, more in (
        ([{"x": "1.234", "day": "01/02/2026"}], {}),
        ("x\tday\n1.234\t01/02/2026\n", {"separator": "tab", "sheet": "", "header_row": ""}),
    ):
        dataset = upload(client, source, name="Fair", decimal=",", date_order="dmy", **more)
        assert dataset["name"] == "Fair"
        assert ok(client.get(f"/v1/datasets/{dataset['id']}/rows"))["items"] == expected


def test_a_refused_upload_stores_nothing(client, server):
    before = ok(client.get("/v1/datasets")), files_in(server.installation.data_dir)
    for content, fields, code in (
        ("", {}, "empty_file"),
        ("a,b\n1,2,3\n", {}, "too_many_cells"),
        (LEADS, {"date_order": "soon"}, "invalid_request"),
        (LEADS, {"seperator": ";"}, "invalid_request"),
        (LEADS, {"name": "a\0"}, "invalid_request"),
    ):
        refused(client.post("/v1/datasets", files={"file": ("a", content)}, data=fields), 422, code)
    headers = {"content-type": "application/json"}
    nan = client.post("/v1/datasets/records", content='{"records": [{"x": NaN}]}', headers=headers)
    assert "'x' is NaN" in refused(nan, 422, "invalid_value")["detail"]
    assert (ok(client.get("/v1/datasets")), files_in(server.installation.data_dir)) == before


def test_deleting_leaves_nothing_in_storage(client, server):
    before = files_in(server.installation.data_dir)
    address = f"/v1/datasets/{upload(client, LEADS)['id']}"
    (stored,) = files_in(server.installation.data_dir) - before
    assert client.delete(address).status_code == 204
    assert not stored.parent.exists()
    for answer in (client.get(address), client.get(f"{address}/rows"), client.delete(address)):
        refused(answer, 404, "dataset_not_found")


def test_work_under_way_outlasts_a_deletion(runtime):
    dataset = service.store_table(runtime, table=read_records([{"x": 5}]), name="leads")
    table = service.open_table(runtime, dataset.id)
    service.delete_dataset(runtime, dataset_id=dataset.id)
    assert table.numbers("x").values.tolist() == [5]
    with pytest.raises(Problem) as refusal:
        service.open_table(runtime, dataset.id)
    assert refusal.value.code == "dataset_not_found"


def test_an_upload_past_a_limit_is_refused_and_leaves_nothing(install):
    site = install(max_rows=2, max_columns=4, max_unpacked_bytes=1000)
    server = site.serve("--no-worker")
    kept = upload(server.client, LEADS)
    before = files_in(site.data_dir)
    assert ok(server.client.get("/v1/datasets"))["items"] == [kept]
    for content, code in (
        ("a\n1\n2\n3\n", "too_many_rows"),
        ("a,b,c,d,e\n1,2,3,4,5\n", "too_many_columns"),
        (gzip.compress(b"a" * 1001), "unpacked_too_large"),
    ):
        refused(server.client.post("/v1/datasets", files={"file": ("a", content)}), 413, code)
    assert files_in(site.data_dir) == before
