"""Bodies too large for the event loop, which helper processes answer under a cap on memory."""

import json
import os
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from app.platform.web.large_bodies import MEDIUM_BYTES, SMALL_BYTES
from tests.support.api import ok, refused, train, upload
from tests.support.leads import LEAD, leads_csv
from tests.support.needs import eventually
from tests.support.servers import Installation
from tests.support.trouble import is_running, kill

MB = 1024**2
JSON = {"Content-Type": "application/json"}
ECONOMICS = {"contribution": 400, "contact_cost": 50}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bodies")
    with closing(Installation(folder, helpers=1, max_json_memory=800 * MB)) as site:
        server = site.serve()
        dataset = upload(server.client, leads_csv())
        for features in (["visits", "spend"], ["visits"]):
            train(server.client, dataset, "won", name="m", features=features, fit="plain")
        helper_pid(server)
        yield server


def post(server, path, body, *, large=True, spaces=SMALL_BYTES, **headers):
    """The same JSON either way: spaces make it large."""
    content = (body if isinstance(body, str) else json.dumps(body)) + " " * spaces * large
    return server.client.post(path, content=content, headers=JSON | headers)


def helper_pid(server):
    """A body of this size waits for a helper to start."""
    ok(post(server, "/v1/models/m/score/batch", {"leads": [LEAD]}, spaces=MEDIUM_BYTES))
    return int(re.findall(r'"helper_pid": (\d+)', server.log)[-1])


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/v1/models/m/score", LEAD, 200),
        ("/v1/models/m/score", {"visits": "many", "spend": 1}, 422),
        ("/v1/models/m/score/batch", {"leads": [LEAD, {}]}, 200),
        ("/v1/models/absent/score/batch", {"leads": [LEAD]}, 404),
        ("/v1/clv", {"customers": [{"id": 7, "value": 100, "churn_probability": 0.02}]}, 200),
        ("/v1/clv", {"customers": [{"value": 100}]}, 422),
        ("/v1/clv", "[" * 40 + "]" * 40, 422),
        ("/v1/targeting", {"outcomes": [0, 1], "scores": [0.1, 0.9], "economics": ECONOMICS}, 200),
        ("/v1/nothing", {}, 404),
    ],
)
def test_a_helper_answers_as_the_server_does(server, path, body, status):
    small, large = (post(server, path, body, large=large) for large in (False, True))
    assert ok(large, status) == ok(small, status)
    assert large.headers.keys() == small.headers.keys()


def test_the_first_large_body_does_not_wait_for_a_helper_to_start(install):
    server = install().serve("--no-worker")
    body = {"customers": [{"value": 100, "churn_probability": 0.02}]}
    answered = ok(post(server, "/v1/clv", body))
    eventually(lambda: "helper_ready" in server.log)
    assert server.log.index("/v1/clv") < server.log.index("helper_ready")
    assert ok(post(server, "/v1/clv", body)) == answered


def test_large_records_are_stored_once_and_logged_by_their_route(server):
    records = [{"lead_id": f"L{number}", "visits": number} for number in range(5000)]
    headers = {"Idempotency-Key": "once", "X-Request-ID": "records-1"}
    first, again = (
        post(server, "/v1/datasets/records", {"records": records}, **headers) for _ in "12"
    )
    assert ok(first, 201) == ok(again, 201) == ok(server.client.get(first.headers["location"]))
    assert again.headers["idempotent-replayed"] == "true"
    assert (
        ok(server.client.get(f"{first.headers['location']}/rows?limit=3"))["items"] == records[:3]
    )
    line = eventually(lambda: re.search(".*records-1.*", server.log))[0]
    assert json.loads(line).items() >= {"route": "/v1/datasets/records", "status": 201}.items()


def test_a_promotion_holds_at_once_for_large_batches(server):
    for version in (2, 1) * 3:
        ok(server.client.put("/v1/models/m/live", json={"version": version}))
        [score] = ok(post(server, "/v1/models/m/score/batch", {"leads": [LEAD]}))["scores"]
        assert score["version"] == version


def test_the_server_goes_on_while_a_large_body_is_worked_on(server):
    helper, batch = helper_pid(server), {"leads": [LEAD]}
    os.kill(helper, signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        try:
            large = pool.submit(post, server, "/v1/models/m/score/batch", batch)
            eventually(lambda: list(server.installation.data_dir.glob("scratch/*/*/body")))
            small = ok(post(server, "/v1/models/m/score/batch", batch, large=False))
            assert not large.done()
        finally:
            os.kill(helper, signal.SIGCONT)
        assert ok(large.result()) == small


@pytest.mark.parametrize(
    ("path", "field", "status", "cause"),
    [
        ("/v1/models/m/score/batch", "leads", 413, "LEADLIFT_MAX_BATCH_LEADS"),
        ("/v1/datasets/records", "records", 422, "`records[0]`"),
        ("/v1/clv", "customers", 422, "`customers[0]`"),
        ("/v1/models/m/what-if", "changes", 422, "`changes"),
        ("/v1/models", "features", 422, "`features"),
    ],
)
def test_millions_of_bad_items_are_refused_within_the_cap(server, path, field, status, cause):
    body = f'{{"{field}":[{"1," * 2_000_000}1]}}'
    assert cause in refused(post(server, path, body), status)["detail"]


def test_a_flood_of_unknown_fields_is_one_error(server):
    problem = refused(post(server, "/v1/keys", dict.fromkeys(range(200_000), 1)), 422)
    assert "200,000 fields" in problem["detail"]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap")
def test_a_body_that_needs_too_much_memory_costs_only_its_helper(server):
    helper = helper_pid(server)
    response = post(server, "/v1/datasets/records", f'{{"records":[{"{}," * 15_000_000}{{}}]}}')
    assert "LEADLIFT_MAX_JSON_MEMORY" in refused(response, 413, "body_too_large")["detail"]
    assert helper_pid(server) != helper


def test_a_helper_ends_with_its_server(server):
    helper = helper_pid(server)
    kill(server.popen.pid)
    eventually(lambda: not is_running(helper))
