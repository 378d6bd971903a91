"""Wherever a person gets to, there is a way on."""

import json
import re

import polars as pl
import pytest
from playwright.sync_api import expect
from pydantic import BaseModel, Field, ValidationError

from app.console.forms.mistakes import in_plain_words, with_labels
from app.console.wording import contents
from app.engine.explaining.number_formats import column_value, percent
from app.engine.tables.table import Column
from tests.support.api import ok, train, upload
from tests.support.console import Person, as_file
from tests.support.leads import leads_csv


@pytest.fixture
def visitor(tab, demo_server):
    return Person(tab, demo_server).sign_in()


def test_a_lead_may_have_a_rare_value_or_one_that_nobody_had(admin):
    client, frame = admin.server.client, pl.read_csv(leads_csv(1500))
    row = pl.int_range(pl.len())
    seldom = (pl.col("won") == "no") & (row % 8 == 0)
    land = pl.when(seldom).then(pl.format("Isle {}", row // 8 % 30)).otherwise("source")
    dataset = upload(client, frame.select("won", land=land).write_csv())
    name = train(client, dataset, "won", features=["land"], fit="plain")["name"]
    known = ok(client.get(f"/v1/datasets/{dataset['id']}"))["columns"][1]["distinct"]
    admin.go(f"/console/models/{name}/score")
    expect(admin.field("land").locator("option")).to_have_count(1 + known + 1)
    blank, rare = (
        percent(ok(client.post(f"/v1/models/{name}/score", json={"land": each}))["probability"])
        for each in (None, "Isle 7")
    )
    assert blank != rare
    for option in ("Isle 7", "Another"):
        admin.choose("land", option)
        with admin.tab.expect_navigation():
            admin.click("Score")
        admin.sees(re.compile(rf"Chance of a win\s*{rare}"))


def test_any_separator_can_be_given(admin):
    tildes = as_file("tildes.txt", "founded~won\n1979~yes\n2004~no\n")
    admin.upload(tildes)
    admin.sees("read as one column")
    admin.click("Upload it again")
    admin.unfold("How to read them")
    admin.type("Separator", "~")
    admin.upload(tildes)
    admin.sees("Numbers from 1979 to 2004")


def test_what_if_and_the_best_spend_give_the_apis_figures(visitor):
    client = visitor.server.client
    visitor.go("/console/models/demo/what-if")
    visitor.choose("If this column", "acq_spend")
    visitor.type("Were", 200)
    visitor.type("Or else were", 600)
    listed = json.loads(visitor.field("Leads").input_value())
    visitor.click("Work it out")
    visitor.sees("With nothing changed")
    visitor.inspects_at_both_widths()
    asked = {"dataset_id": listed, "changes": [{"acq_spend": 200}, {"acq_spend": 600}]}
    for each in ok(client.post("/v1/models/demo/what-if", json=asked))["scenarios"]:
        spend, chance = each["changes"]["acq_spend"], percent(each["probability"])
        visitor.sees(re.compile(rf"If acq_spend were {spend}\s*{chance}"))

    visitor.go("/console/models/demo/best-spend")
    visitor.choose("Column with the spend", "acq_spend")
    visitor.type("Value of a win", "4,000")
    visitor.choose("source", "referral")
    visitor.click("Work it out")
    lead = dict.fromkeys(ok(client.get("/v1/models/demo"))["features"]) | {"source": "referral"}
    asked = {"lead": lead, "spend_column": "acq_spend", "contribution": 4000}
    best = ok(client.post("/v1/models/demo/optimal-spend", json=asked))
    visitor.sees(re.compile(rf"Chance of a win\s*{percent(best['probability'])}"))
    visitor.inspects_at_both_widths()


def test_the_query_is_copied_and_downloaded_and_says_where_it_never_ran(visitor):
    tab = visitor.tab
    tab.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visitor.go("/console/models/demo/sql")
    visitor.choose("Database", "Snowflake")
    visitor.unfold("The table's names for the columns")
    visitor.type("source", "CHANNEL")
    visitor.click("Write the query")
    visitor.sees("has been run on Snowflake itself")
    visitor.inspects_at_both_widths()
    asked = {"dialect": "snowflake", "columns": '{"source": "CHANNEL"}'}
    query = visitor.server.client.get("/v1/models/demo/sql", params=asked).text
    visitor.click("Copy")
    visitor.sees("Copied.")
    with tab.expect_download() as started:
        visitor.click("Download")
    assert started.value.suggested_filename.endswith(".sql")
    assert started.value.path().read_text() == query
    assert tab.evaluate("navigator.clipboard.readText()") == query


def test_an_inspection_finds_pale_text_beside_text_that_has_passed(visitor):
    visitor.go("/console/upload")
    visitor.inspects("Upload files")
    visitor.tab.evaluate("document.querySelector('.hint').style.color = '#ccc'")
    with pytest.raises(AssertionError, match="color-contrast"):
        visitor.inspects("Upload files")


class Order(BaseModel):
    share: float = Field(0, lt=1)
    days: int = 0
    note: str = Field("", max_length=3)
    tags: set[bytes] = set()


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        ({"share": 2}, "less than 100%"),
        ({"days": 1.5}, "a whole number"),
        ({"note": "long"}, "at most 3"),
        ({"tags": 5}, "cannot be used"),
    ],
)
def test_a_mistake_is_told_in_the_fields_own_units_and_never_in_pydantics_words(sent, words):
    with pytest.raises(ValidationError) as refusal:
        Order.model_validate(sent)
    told = in_plain_words(refusal.value.errors()[0], percent)
    assert words in told and "should" not in told


def test_a_message_names_the_pages_labels_and_leaves_the_users_text():
    labels = {"capacity_by": "That many for each", "kind": "Model"}
    told = with_labels("`capacity_by` needs `kind: probit` for 'a`b`'", labels.get)
    assert told == "“That many for each” needs “Model: probit” for 'a`b`'"


def test_years_and_ids_have_no_thousands_separator():
    ids = Column(name="Lead", type="number", distinct=9, minimum=579_533, maximum=660_737)
    assert "579533 to 660737" in contents(ids)
    assert list(map(column_value, (1979, 2003.6, 25_000))) == ["1979", "2004", "25,000"]
