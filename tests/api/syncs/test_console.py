"""Connections, pulls and syncs, as a person sets them up in the console."""

import re

import polars as pl
import sqlalchemy as sa

from tests.api.syncs.leads import new_sync, open_leads, prospects
from tests.support.api import ok, train, unique_name, upload
from tests.support.console import PHONE, Person
from tests.support.markets import subscribers


def leads_table(count=400):
    rows = pl.DataFrame(prospects(count) + open_leads(60))
    return rows.with_columns(lead_id=pl.format("L{}", pl.int_range(pl.len())))


def choose_kind(person, kind):
    with person.tab.expect_response(lambda answer: answer.request.method == "POST"):
        person.tick("Kind", kind)


def sync_on(person, api):
    return ok(api.get(f"/v1/syncs/{person.tab.url.rpartition('/')[2]}"))


def settings_of(sync):
    return {name: value for name, value in sync.items() if not name.startswith("next_")}


def test_from_a_database_to_a_table_of_scores_that_a_bad_feed_leaves_alone(
    tab, sqlite_service, api, warehouse
):
    warehouse.load("leads", leads_table())
    url, name = sa.make_url(warehouse.url), unique_name("Sales")
    password = url.password or "p@ss/word:unused"
    person = Person(tab, sqlite_service).sign_in()
    tab.get_by_role("link", name="Syncs").click()
    person.click("Connect a database or CRM")
    choose_kind(person, "Postgres")
    entered = {"Host": url.host, "Port": 1, "Database": url.database, "User": url.username}
    for label, text in (entered | {"Password": password, "Name": name}).items():
        person.type(label, text)
    person.click("Save and test it")
    person.inspects("127.0.0.1:1 is not allowed")
    assert password not in tab.content()
    person.type("Port", url.port)
    person.type("Password", password)
    person.click("Save and test it")
    person.inspects("It works.")

    person.click("Pull rows from it")
    person.type("Query", "SELECT * FROM absent")
    person.click("Pull the rows")
    person.inspects("does not exist")
    person.choose("Table", "leads")
    person.click("Pull the rows")
    person.sees("460 rows and 4 columns")
    dataset_id = tab.url.rpartition("/")[2]
    assert len(person.download("Download all its rows")) == 460
    model = train(api, dataset_id, "stage", positive=["won"], negative=["lost"], fit="plain")[
        "name"
    ]

    person.go(f"/console/models/{model}/score/file")
    assert "leadlift_grade" in person.download("Score leads")[0]
    api.delete(f"/v1/datasets/{dataset_id}")
    person.go(f"/console/models/{model}")
    person.click("Keep these scores up to date")
    person.inspects("Table for the scores")
    person.click("Save the sync")
    person.sees("It has not run yet.")
    sync = sync_on(person, api)
    assert (sync["model"], sync["every_minutes"], sync["retrain_every_days"]) == (model, 1440, 30)
    person.click("Retrain, then write")
    person.inspects("460 read, 60 written, 0 failed. Version 1 stays")
    scores = warehouse.rows(f"SELECT * FROM {sync['write_to']}")

    warehouse.execute("DELETE FROM leads WHERE size > 40")
    person.click("Write the scores now")
    person.inspects("The last run stopped.")
    assert warehouse.rows(f"SELECT * FROM {sync['write_to']}") == scores
    person.go("/")
    person.main.locator(f"#attention a[href$='{sync['id']}']").click()
    person.click("This change is real")
    person.sees("Accepted:")
    assert 0 < len(warehouse.rows(f"SELECT * FROM {sync['write_to']}")) < 60

    person.unfold("Delete this sync")
    person.click("Yes, delete this sync")
    person.click(name)
    person.unfold("Delete this connection")
    person.click("Yes, delete this connection")
    person.inspects("Connections")
    assert name not in tab.content() and password not in sqlite_service.log


def test_a_crm_is_connected_pulled_and_written_to_on_a_phone(tab, sqlite_service, api, salesforce):
    salesforce.load(prospects(300))
    ids, account = salesforce.load(open_leads(7)), salesforce.account()
    person = Person(tab, sqlite_service, PHONE).sign_in()
    person.go("/console/connections/new")
    choose_kind(person, "Salesforce")
    person.type("My Domain address", account["url"])
    person.type("Consumer key", account["client_id"])
    person.type("Consumer secret", "mistyped")
    person.click("Save and test it")
    person.inspects("It lacks something.")
    person.click("Change it")
    assert account["client_id"] not in tab.content()
    person.type("Consumer key", account["client_id"])
    person.type("Consumer secret", account["client_secret"])
    person.click("Save and test it")
    person.inspects("It can see 307 records.")

    person.click("Pull rows from it")
    person.inspects("Tick the outcome")
    for field in ("size", "source", "stage"):
        person.main.locator(f"input[value='\"{field}\"']").check()
    person.click("Pull the rows")
    person.sees("307 rows and 4 columns")
    coding = {"positive": ["won"], "negative": ["lost"], "fit": "plain"}
    model = train(api, tab.url.rpartition("/")[2], "stage", **coding)["name"]
    person.go(f"/console/models/{model}/sync")
    person.inspects("Records")
    person.click("Save the sync")
    person.click("Count what would change")
    person.sees("307 read, 7 would change")
    person.click("Run as of another day")
    person.type("As of", "2025-03-04")
    person.click("Start the run")
    person.sees(re.compile(r"as of 4 Mar 2025\s*307 read, \d+ would change"))
    person.click("Write the scores now")
    person.inspects("307 read, 7 written, 0 failed")
    assert all(salesforce.score(each, "version") == f"{model}@1" for each in ids)


def test_changing_a_sync_keeps_what_was_not_touched(tab, sqlite_service, api, hubspot, model):
    where = [{"column": "size", "op": "gt", "value": 10}]
    settings = {"every_minutes": 600, "where": where, "field_prefix": "leadlift_b"}
    sync = new_sync(api, hubspot, model, field_map={"size": "size"}, score_lost=False, **settings)
    person = Person(tab, sqlite_service).sign_in()
    person.go(f"/console/syncs/{sync['id']}")
    person.click("Change them")
    person.choose("Retrain", "Every week")
    person.click("Save the sync")
    person.inspects("Every 10 hours")
    assert settings_of(sync_on(person, api)) == settings_of(sync) | {"retrain_every_days": 7}
    api.delete(f"/v1/syncs/{sync['id']}")


def test_a_model_of_a_file_is_told_where_its_customers_are_and_writes_their_values(
    tab, sqlite_service, api, warehouse
):
    customers = pl.DataFrame(
        subscribers(0, 800)[0].drop(columns=["since", "until"]).to_dict("list")
    )
    warehouse.load("customers", customers)
    name = unique_name("Billing")
    ok(api.post("/v1/connections", json={"database_url": warehouse.url, "name": name}))
    file = upload(api, customers.write_csv(), "customers.csv")
    model = train(api, file, "churned", tenure_column="months", leavers_within="all", fit="plain")
    person = Person(tab, sqlite_service).sign_in()
    person.go(f"/console/models/{model['name']}/sync")
    person.choose("Write to", name)
    person.choose("What to write", "The risk, and each customer's value")
    person.type("Periods to look ahead", 24)
    person.choose("Revenue", "fee")
    person.inspects("A file cannot be fetched again")
    person.click("Save the sync")
    person.sees("Over 24 months")
    sync = sync_on(person, api)
    person.click("Change them")
    person.click("Save the sync")
    person.click("Write the scores now")
    person.sees("0 failed.")
    assert settings_of(sync_on(person, api)) == settings_of(sync)
    [(count, least)] = warehouse.rows(f"SELECT count(*), min(leadlift_clv) FROM {sync['write_to']}")
    assert count == (customers["churned"] == 0).sum() and least > 0
    api.delete(f"/v1/syncs/{sync['id']}")
