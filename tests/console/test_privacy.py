"""Erasing, importing and the audit, as somebody with a browser does them."""

import secrets

import polars as pl

from tests.api.erasures.test_erasing_a_person import leads, rows_of, send
from tests.support.api import ok, unique_name, upload
from tests.support.console import Person
from tests.support.leads import leads_csv


def test_an_erasure_asks_and_then_says_what_it_touched(tab, sqlite_server):
    client, first = sqlite_server.client, 10_000_000 + secrets.randbelow(80_000_000)
    numbered = pl.Series("lead_id", range(first, first + 50))
    files = [
        send(client, leads(unique_name("t"), 50).with_columns(numbered), name)
        for name in ("north.csv", "south.csv")
    ]
    person = Person(tab, sqlite_server)
    person.sign_in()
    person.go("/console/erasures")
    for is_asked in (False, True):
        if is_asked:
            person.inspects("Where is it this person's?")
            person.tick("It is this person in", "'north.csv' (lead_id)")
        person.type("Their e-mail addresses and ids", str(first))
        person.click("Erase for good")
    person.sees("1 row erased")
    person.inspects_at_both_widths()
    assert [rows_of(client, each).height for each in files] == [49, 50]
    for address, text in (("erasures", "Erasures so far"), ("audit", "Erasure created")):
        person.go(f"/console/{address}")
        person.sees(text)
        person.inspects_at_both_widths()


def test_pasted_coefficients_are_checked_exported_and_imported(tab, sqlite_server):
    client, name = sqlite_server.client, unique_name()
    upload(client, leads_csv(), f"{name}.csv")
    person = Person(tab, sqlite_server)
    person.sign_in()
    person.go("/console/import")
    person.type("Its name here", name)
    person.tick("It is", "Coefficients from another tool")
    pasted = "Intercept -2\nvisits\t0.3\nC(source, Treatment('web'))[T.referral]   0.8"
    person.type("Coefficients", pasted)
    person.click("Import")
    person.sees("Nobody has checked these coefficients")
    person.inspects_at_both_widths()
    person.click("Check it on your leads")
    person.click("Check")
    person.sees("AUC")
    person.go(f"/console/models/{name}")
    person.inspects("Made by LEADLIFT_API_KEY")
    content = client.get(f"/v1/models/{name}/export").content
    person.go("/console/import")
    person.type("Its name here", name)
    file = {"name": "model.json", "mimeType": "application/json", "buffer": content}
    person.field("The exported file").set_input_files(file)
    person.click("Import")
    person.sees("It was imported from")
    assert ok(client.get(f"/v1/models/{name}@2"))["auc"] > 0.5
