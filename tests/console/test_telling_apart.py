"""Renaming, searching, a menu with no fitting file, and the question before a promotion."""

from playwright.sync_api import expect

from tests.support.api import ok, train, unique_name, upload
from tests.support.console import PHONE, Person
from tests.support.training import prospects


def test_a_marketer_on_a_phone_finds_renames_and_is_asked_before_a_name_changes(tab, sqlite_server):
    client, own = sqlite_server.client, unique_name("x").replace("-", "")
    past = prospects().rename(columns={"visits": own}).assign(churned=lambda x: x.won)
    dataset, plain = upload(client, past.to_csv(index=False)), {"features": [own], "fit": "plain"}
    train(client, dataset, "won", name=own, **plain)
    train(client, dataset, "churned", name=own, **plain)
    person = Person(tab, sqlite_server, PHONE).sign_in()
    person.inspects("Run unattended")

    person.go(f"/console/files/{dataset['id']}")
    person.click("Rename")
    person.type("Name", f"<b>{own}</b> 100%")
    person.click("Rename")
    person.sees("What do you want to know?")
    person.go("/console/files")
    person.type("Search the files", f"{own} 100%")
    person.click("Search")
    expect(person.main.locator("tbody tr")).to_have_count(1)
    person.inspects(f"<b>{own}</b> 100%")
    expect(person.main.locator("tbody time")).to_be_visible()

    person.go(f"/console/models/{own}/check")
    person.sees("None of the files here fits")
    expect(person.main.get_by_role("link", name="Upload")).to_be_visible()

    person.go(f"/console/models/{own}/versions")
    person.click("Make live")
    person.inspects("the risk of leaving")
    assert ok(client.get(f"/v1/models/{own}"))["version"] == 1
    person.click("Make it live all the same")
    person.sees("Version 2 is live")
