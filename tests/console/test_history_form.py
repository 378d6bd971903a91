"""Deals are combined with their changes in the console."""

from tests.support.api import ok
from tests.support.changes import pipeline
from tests.support.console import as_file


def test_deals_are_rewound_and_built_again_for_today(person):
    world = pipeline()
    deals, changes = world.deals, world.changes("field column")
    person.upload(as_file("deals.csv", deals.to_csv(index=False).encode()))
    person.click("Combine it first")
    person.click("Upload another file")
    person.upload(as_file("changes.csv", changes.to_csv(index=False).encode()))
    person.choose("Id", "id")
    person.choose("File of changes", "changes.csv")
    person.choose("Only rows where", "stage")
    person.choose("stage…", "is none of")
    person.tick("Values", "Closed Won")
    person.tick("Values", "Closed Lost")
    person.type("Days from one cut-off to the next", 30)
    person.inspects("The value before")
    person.click("Combine")
    person.sees("combined from deals.csv")
    made = ok(person.server.client.get("/v1/datasets"))["items"][0]
    rewound = {each["column"] for each in made["recipe"]["history"][0]["columns"]}
    assert rewound == {"stage", "amount", "close date"}

    person.go(f"/console/files/{made['id']}/rebuild")
    person.click("Combine")
    person.sees("combined from deals.csv")
    today = ok(person.server.client.get("/v1/datasets"))["items"][0]
    assert today["rows"] == (~deals.stage.str.startswith("Closed")).sum()
