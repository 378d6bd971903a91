import re
import socket

from fastapi.routing import iter_route_contexts

from app.main import create_api
from tests.support.api import ok, refused

OPEN = {"/docs", "/openapi.json", "/health/live", "/health/ready"}
SIGNED = ("/v1/hooks/", "/reports/")
FOR_ADMINS = ("/v1/keys", "/v1/audit", "/v1/erasures")
SCORING = {
    ("POST", f"/v1/models/{{model}}/score{end}")
    for end in ("", "/batch", "/file", "/raw", "/connector")
}

CALCULATIONS = {
    "/v1/clv",
    "/v1/targeting",
    "/v1/models/{name}/compare",
    *(
        f"/v1/models/{{model}}/{end}"
        for end in ("targeting", "effects", "what-if", "optimal-spend", "score/dataset")
    ),
}


def test_every_route_needs_the_right_key(sqlite_server):
    score_key = ok(sqlite_server.client.post("/v1/keys", json={"role": "score"}))["key"]
    nobody, stranger, scorer = map(sqlite_server.client_with, (None, "wrong", score_key))
    viewer_key = ok(sqlite_server.client.post("/v1/keys", json={"role": "viewer"}))["key"]
    viewer = sqlite_server.client_with(viewer_key)
    routes = {
        (method, route.path)
        for route in iter_route_contexts(create_api().routes)
        for method in (route.methods or set()) - {"HEAD"}
    }
    assert routes > SCORING
    for method, pattern in routes:
        # Ids that name nothing, and that a careless match on the address would let through.
        for stand_in in ("absent", "score", "docs"):
            path = re.sub(r"{[^}]*}", stand_in, pattern)
            if pattern in OPEN:
                assert nobody.request(method, path).status_code == 200, pattern
            elif pattern.startswith(SIGNED):
                assert nobody.request(method, path).status_code in (401, 403, 404), pattern
            else:
                refused(nobody.request(method, path), 401, "missing_key")
                refused(stranger.request(method, path), 401, "invalid_key")
                scored = scorer.request(method, path).status_code
                assert scored in ((404, 422) if (method, pattern) in SCORING else (403,)), pattern
                reads = method == "GET" and not pattern.startswith(FOR_ADMINS)
                allowed = reads or pattern in CALCULATIONS or (method, pattern) in SCORING
                assert (viewer.request(method, path).status_code != 403) == allowed, pattern


def test_the_key_is_checked_before_the_body_is_read(sqlite_server):
    with socket.create_connection(("127.0.0.1", sqlite_server.port), timeout=30) as connection:
        connection.sendall(
            b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000000\r\n"
            b"Content-Type: multipart/form-data; boundary=b\r\nExpect: 100-continue\r\n\r\n"
        )
        assert connection.recv(12) == b"HTTP/1.1 401"


def test_a_key_works_at_once_and_stops_at_once_and_is_never_shown_again(server):
    key = ok(server.client.post("/v1/keys", json={"name": "Analyst", "role": "admin"}), 201)
    listing = server.client_with(key["key"]).get("/v1/keys")
    assert ok(listing)["items"][0]["id"] == key["id"]
    assert server.client.delete(f"/v1/keys/{key['id']}").status_code == 204
    refused(server.client_with(key["key"]).get("/v1/keys"), 401, "invalid_key")
    assert key["key"] not in listing.text + server.log
    refused(server.client.delete("/v1/keys/absent"), 404, "key_not_found")


def test_a_missing_key_points_to_authorize_and_a_pasted_bearer_is_forgiven(sqlite_server):
    assert "Authorize" in refused(sqlite_server.client_with(None).get("/v1/keys"), 401)["detail"]
    ok(sqlite_server.client_with(f"Bearer {sqlite_server.installation.key}").get("/v1/keys"))
    refused(sqlite_server.client_with("Bearer wrong").get("/v1/keys"), 401, "invalid_key")
