"""Coefficients from another tool, in the console."""

from tests.support.api import ok, unique_name
from tests.support.console import Person


def test_an_import_asks_how_its_numbers_were_scaled(tab, sqlite_server):
    name, person = unique_name(), Person(tab, sqlite_server)
    person.sign_in()
    person.go("/console/import")
    person.type("Its name here", name)
    person.tick("It is", "Coefficients from another tool")
    person.type("Coefficients", "intercept_ 0\nnum__visits 0.5")
    person.click("Import")
    person.sees("scaler take off")
    person.type("Means", "visits 3")
    person.type("Scales", "-")
    person.click("Import")
    score = ok(sqlite_server.client.post(f"/v1/models/{name}/score", json={"visits": 3}))
    assert score["probability"] == 0.5
