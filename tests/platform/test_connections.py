"""Clients that go silent, stall or send too much, on a server with a short deadline."""

import http.client
import json
import os
import signal
import socket
import time
from contextlib import ExitStack, closing, suppress

import pytest

from app.platform.web.http_protocol import MOST_PIPELINED
from tests.support.api import ok, refused, train, upload
from tests.support.leads import leads_csv
from tests.support.needs import eventually
from tests.support.servers import Installation

TIMEOUT, HANG_SECONDS = 1, 20
LIVE = b"GET /health/live HTTP/1.1\r\nHost: localhost\r\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("connections")
    with closing(Installation(folder, client_timeout_seconds=TIMEOUT)) as site:
        server = site.serve()
        server.client.headers["Connection"] = "close"  # Else a call could race with the deadline.
        yield server


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=HANG_SECONDS)


def post(server, path, length, content_type="application/json"):
    return (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n"
        f"Authorization: Bearer {server.installation.key}\r\nContent-Type: {content_type}\r\n\r\n"
    ).encode()


def answer(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.load(response)


def rest(connection):
    """All that arrives until the server ends the connection."""
    received = bytearray()
    with suppress(ConnectionError):
        while piece := connection.recv(2**20):
            received += piece
    return bytes(received)


def working_files(server):
    return list(server.installation.data_dir.glob("scratch/*/*"))


def test_connections_that_go_silent_at_any_point_are_closed(server):
    starts = {
        b"": b"",
        LIVE: b"",
        LIVE + b"\r\n" + LIVE: b"HTTP/1.1 200",
        post(server, "/v1/keys", 100) + b"{": b"HTTP/1.1 408",
        post(server, "/v1/clv", 900_000) + b" " * 200_000: b"HTTP/1.1 408",
        post(server, "/v1/datasets", 999, "multipart/form-data; boundary=b"): b"HTTP/1.1 408",
    }
    with ExitStack() as stack:
        connections = [stack.enter_context(connect(server)) for _ in starts]
        for connection, start in zip(connections, starts, strict=True):
            connection.sendall(start)
        assert [rest(connection)[:12] for connection in connections] == list(starts.values())
    eventually(lambda: not working_files(server), HANG_SECONDS)


@pytest.mark.parametrize("part", ["headers", "body", "refused body"])
def test_a_trickle_does_not_keep_a_connection_open(server, part):
    start, drop = {
        "headers": (LIVE + b"X-Slow: ", b" "),
        "body": (post(server, "/v1/keys", 60_000), b" "),
        "refused body": (post(server, "/v1/keys", 10**12), b" " * 10_000),
    }[part]
    with connect(server) as connection, pytest.raises(ConnectionError):
        connection.sendall(start)
        for _ in range(HANG_SECONDS * 20):
            time.sleep(0.05)
            connection.sendall(drop)


def test_a_slow_but_steady_body_is_answered(server):
    pieces = [b" " * 2000] * 25 + [b"{}"]
    with connect(server) as connection:
        connection.sendall(post(server, "/v1/keys", sum(map(len, pieces))))
        for piece in pieces:
            time.sleep(TIMEOUT / 10)
            connection.sendall(piece)
        assert answer(connection)[0] == 201


def test_a_caller_may_wait_for_longer_than_the_deadline(server):
    request = {"name": "waited", "dataset_id": upload(server.client, leads_csv())["id"]}
    os.kill(server.worker_pid, signal.SIGSTOP)
    try:
        waited = server.client.post(
            f"/v1/models?wait={2 * TIMEOUT}", json=request | {"target": "won"}
        )
    finally:
        os.kill(server.worker_pid, signal.SIGCONT)
    assert ok(waited, 202)["status"] == "queued"


def test_a_reader_that_stops_is_cut_off_and_its_scored_file_let_go(server):
    model = train(server.client, upload(server.client, leads_csv()), "won", fit="plain")["name"]
    form = (
        b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n%s\r\n--b--'
    )
    body = form % leads_csv(300_000)
    head = post(
        server, f"/v1/models/{model}/score/file", len(body), "multipart/form-data; boundary=b"
    )
    with connect(server) as connection:
        connection.settimeout(120)
        connection.sendall(head + body)
        assert connection.recv(12) == b"HTTP/1.1 200"
        eventually(lambda: "/score/file" in server.log, HANG_SECONDS)
        eventually(lambda: not working_files(server), HANG_SECONDS)
        assert not rest(connection).endswith(b"0\r\n\r\n")


@pytest.mark.parametrize(
    "head",
    [LIVE + b"X-Long: " + b"a" * 20_000_000, LIVE + b"a: b\r\n" * 12_000, b"GET /" + b"a" * 70_000],
    ids=["one header", "many headers", "the address"],
)
def test_too_long_a_head_is_refused(server, head):
    with connect(server) as connection:
        connection.sendall(head + b"\r\n\r\n")
        status, problem = answer(connection)
    assert (status, problem["code"]) == (431, "headers_too_large")


def test_each_request_on_a_connection_has_the_whole_allowance(server):
    with connect(server) as connection:
        for _ in range(3):
            connection.sendall(LIVE + b"Cookie: " + b"a" * 60_000 + b"\r\n\r\n")
            assert answer(connection) == (200, {"status": "ok"})


def test_what_is_not_http_gets_problem_details(server):
    with connect(server) as connection:
        connection.sendall(b"\x16\x03\x01 a TLS greeting")
        status, problem = answer(connection)
    assert (status, problem["code"]) == (400, "unreadable_request")


@pytest.mark.parametrize(("sent", "answered"), [(20, 20), (5 * MOST_PIPELINED, 0)])
def test_only_so_many_requests_may_queue_on_a_connection(server, sent, answered):
    with connect(server) as connection:
        connection.sendall((LIVE + b"\r\n") * sent)
        assert rest(connection).count(b"200 OK") == answered


def test_a_body_with_no_key_has_a_low_limit(server):
    anybody, body = server.client_with(None), b" " * (2**20 + 1)
    for content in (body, iter([body])):
        refused(anybody.request("GET", "/health/live", content=content), 413, "body_too_large")
    refused(anybody.post("/v1/hooks/hubspot/events/absent", content=body[1:]), 401)
    assert "helper_spawned" not in server.log


def test_at_the_cap_the_longest_silent_connections_make_room(install):
    server = install(max_connections=5).serve("--no-worker")
    with ExitStack() as stack:
        silent = []
        for _ in range(8):
            silent.append(stack.enter_context(connect(server)))
            time.sleep(0.02)  # The event loop's clock counts in milliseconds.
        ok(server.client.get("/health/live"))
        assert [rest(connection) for connection in silent[:4]] == [b""] * 4
        for connection in silent[4:]:
            connection.sendall(LIVE + b"\r\n")
            assert answer(connection)[0] == 200


@pytest.mark.parametrize("connection_header", ["keep-alive", "close"])
def test_an_answer_with_a_head_and_no_body_is_sent(server, connection_header):
    request = "HEAD /docs-assets/favicon.png HTTP/1.1\r\nHost: localhost\r\nConnection: {}\r\n\r\n"
    with connect(server) as connection:
        connection.sendall(request.format(connection_header).encode())
        received = rest(connection)
    assert received.startswith(b"HTTP/1.1 200 ") and received.endswith(b"\r\n\r\n")
