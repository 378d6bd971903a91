"""Alerts and their webhooks, as somebody with a browser sets them up."""

from contextlib import ExitStack, closing

from playwright.sync_api import expect

from tests.support.api import ok, train, upload
from tests.support.console import Person
from tests.support.leads import leads_csv
from tests.support.receiver import Receiver


def test_an_alert_is_shown_and_a_webhook_is_added_tried_and_deleted(tab, sqlite_server):
    client = sqlite_server.client
    leads = upload(client, leads_csv())
    name = train(client, leads, "won", fit="plain")["name"]
    train(client, leads, "won", fit="plain", name=name)
    for version in (2, 1):
        ok(client.put(f"/v1/models/{name}/live", json={"version": version}))

    with ExitStack() as stack:
        stack.callback(client.delete, f"/v1/models/{name}")
        receiver = stack.enter_context(closing(Receiver()))
        server = sqlite_server.installation.serve(
            "--no-worker", alert_origins=receiver.url, NO_PROXY="127.0.0.1"
        )
        stack.callback(server.kill)
        person = Person(tab, server).sign_in()
        person.sees(f"Version 1 of '{name}' went live")
        person.inspects_at_both_widths()

        person.click("All alerts")
        person.click("Add a webhook")
        person.type("Address", f"{receiver.url}/T0KEN")
        person.type("Name", name)
        person.click("Add the webhook")
        secret = person.field("The signing secret").input_value()
        person.inspects_at_both_widths()
        person.click("Send a test")
        person.sees("The last test arrived")
        person.sees("Earlier alerts")
        person.inspects_at_both_widths()
        assert [each.path for each in receiver.received] == ["/T0KEN"]
        tab.go_back()
        expect(person.field("Address")).to_have_value("")
        assert secret not in tab.content()

        person.go("/console/alerts")
        person.unfold(f"Delete {name}")
        person.click(f"Yes, delete {name}")
        expect(person.main.get_by_role("heading", name=name)).to_have_count(0)
