"""Who gets in, for how long, and what they may do."""

import re
from datetime import timedelta

import pytest
import sqlalchemy as sa
from fastapi.routing import iter_route_contexts
from playwright.sync_api import expect

from app.console.site import create_console
from app.console.visit import COOKIE
from app.platform.db import utc_now
from app.platform.keys import sign_ins
from app.platform.keys.service import create_key, digest_of
from app.platform.keys.tables import SignIn
from tests.support.api import ok, refused
from tests.support.console import PHONE, Person

ROUTES = sorted(
    (method, route.path)
    for route in iter_route_contexts(create_console(None).routes)
    for method in route.methods
    if not re.fullmatch(r"/console(/|/sign-in|/assets/.*)?", route.path)
)
# A viewer may send these forms, which store nothing.
CALCULATIONS = (
    "/share",
    "/score",
    "/score/file",
    "/scores",
    "/sql",
    "/compare",
    "/what-if",
    "/best-spend",
    "/sign-out",
)


def key_of(server, role):
    return ok(server.client.post("/v1/keys", json={"role": role}))["key"]


def csrf_in(page):
    return re.search(r'name="csrf" value="(\w+)"', page.text)[1]


def send_key(browser, key, **options):
    page = browser.get("/console/sign-in")
    field = re.search(r'type="password" id="([\w-]+)"', page.text)[1]
    form = {"csrf": csrf_in(page), field: key, f"shown-{field}": ""}
    return browser.post("/console/sign-in", data=form, **options)


def signed_in(server, role):
    browser = server.client_with(None)
    assert send_key(browser, key_of(server, role)).status_code == 303
    return browser


def test_every_page_needs_a_session_and_every_form_its_token_and_its_role(sqlite_server):
    stranger = sqlite_server.client_with(sqlite_server.installation.key)  # A key is no session.
    admin, viewer = (signed_in(sqlite_server, role) for role in ("admin", "viewer"))
    own, others = ({"csrf": csrf_in(each.get("/"))} for each in (admin, viewer))
    assert len(ROUTES) > 50
    for method, pattern in ROUTES:
        path = re.sub(r"{[^}]*}", "1", pattern)
        assert stranger.request(method, path).headers["location"].startswith("/console/sign-in")
        if method == "POST" and pattern != "/console/sign-out":
            for form in ({}, others):
                assert admin.post(path, data=form).status_code == 403, pattern
            from_next_door = admin.post(path, data=own, headers={"Sec-Fetch-Site": "same-site"})
            assert from_next_door.status_code == 403, pattern
            assert admin.post(path, data=own).status_code in (404, 422), pattern
            allowed = pattern.endswith(CALCULATIONS)
            assert (viewer.post(path, data=others).status_code != 403) == allowed, pattern
    assert viewer.get("/console/keys").status_code == 403
    refused(admin.get("/v1/models"), 401, "missing_key")  # And a session is no key.


def test_the_cookie_is_new_hidden_from_scripts_and_holds_no_key(sqlite_server):
    browser, key = sqlite_server.client_with(None), key_of(sqlite_server, "admin")
    before = browser.get("/console/sign-in").cookies[COOKIE]
    answer = send_key(browser, f" Bearer {key} ")
    cookie = answer.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and "Secure" not in cookie
    assert before not in cookie and key not in cookie + browser.get("/").text + sqlite_server.log
    policy = browser.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    over_tls = {"X-Forwarded-Proto": "https"}
    behind_tls = sqlite_server.client_with(None).get("/console/sign-in", headers=over_tls)
    assert "Secure" in behind_tls.headers["set-cookie"]

    token = browser.cookies[COOKIE]
    browser.post("/console/sign-out", data={"csrf": csrf_in(browser.get("/"))})
    assert browser.get("/", headers={"Cookie": f"{COOKIE}={token}"}).status_code == 303


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [("/console/files?limit=2", "/console/files?limit=2"), ("//127.0.0.1:1", "/"), ("x:y", "/")],
)
def test_signing_in_leads_on_only_within_the_console(sqlite_server, wanted, reached):
    browser = sqlite_server.client_with(None)
    answer = send_key(browser, sqlite_server.installation.key, params={"next": wanted})
    assert answer.headers["location"] == reached


def test_a_wrong_key_and_a_score_key_are_told_why_and_are_not_shown_again(sqlite_server):
    for key, status, words in (
        ("ll_mistyped", 401, "wrong or revoked"),
        (key_of(sqlite_server, "score"), 403, "may only score"),
    ):
        answer = send_key(sqlite_server.client_with(None), key)
        assert (answer.status_code, words in answer.text, key in answer.text) == (
            status,
            True,
            False,
        )


def test_a_session_lapses_and_the_database_holds_nothing_that_opens_one(runtime):
    _, key = create_key(runtime, name="analyst", role="viewer")
    token = sign_ins.sign_in(runtime, key=key)
    assert sign_ins.role_of(runtime, token) == "viewer"
    with runtime.database.write() as session:
        row = session.scalars(sa.select(SignIn)).one()
        assert not {row.token_digest, row.sealed_key} & {token.encode(), digest_of(key.encode())}
        row.expires_at = utc_now() - timedelta(seconds=1)
    assert sign_ins.role_of(runtime, token) is None


def test_a_key_is_made_used_and_revoked_which_ends_its_session(person, browser):
    person.tab.get_by_role("link", name="Admin").click()
    person.click("Keys")
    person.type("Who will use it", "Finance")
    person.click("Make a key")
    person.inspects("Copy it now")
    with browser.new_context() as context:
        colleague = Person(context.new_page(), person.server)
        colleague.sign_in(person.field("The key for Finance").input_value())
        colleague.sees("You can read and download")
        person.unfold("Revoke Finance")
        person.click("Yes, revoke Finance")
        person.sees("revoked")
        colleague.tab.reload()
        expect(colleague.field("API key")).to_be_visible()


def test_a_viewer_reads_and_downloads_and_is_offered_no_change(tab, demo_server):
    viewer = Person(tab, demo_server, PHONE)
    viewer.go("/console/campaigns/demo-campaign")
    viewer.inspects("API key")
    viewer.type("API key", key_of(demo_server, "viewer"))
    viewer.click("Sign in")
    assert viewer.download("Download the contact list")
    for path in (
        "", "files", "files/demo-leads", "models", "models/demo", "models/demo-versions@2",
        "models/demo-versions/versions", "campaigns", "campaigns/demo-campaign", "valuations",
        "valuations/demo-valuation", "syncs",
    ):  # fmt: skip
        assert viewer.go(f"/console/{path}").status == 200
        assert viewer.main.locator("form:not([role=search])").count() == 0, path
        links = viewer.main.locator("a[href^='/console']").evaluate_all(
            "all => all.map(a => a.href)"
        )
        for link in links if "demo" in path else ():
            assert tab.request.get(link).ok, link
    assert viewer.go("/console/models/absent").status == 404
    viewer.inspects("There is no model 'absent'.")
