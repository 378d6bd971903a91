"""Each whole job in the console, whose results must be those of the API."""

import io
import re

import polars as pl
import xlsxwriter
from playwright.sync_api import expect

from app.demo import pipeline, shop, synthetic, website
from app.engine.explaining.number_formats import money
from tests.support.api import ok, train, unique_name, upload
from tests.support.console import as_file

ECONOMICS = {"contribution": 2000, "contact_cost": 300}


def workbook(frame):
    saved = io.BytesIO()
    with xlsxwriter.Workbook(saved) as book:
        sheet = book.add_worksheet("Export")
        for number, row in enumerate([frame.columns, *frame.rows()]):
            sheet.write_row(number, 0, row)
    return saved.getvalue()


def shown(person, kind):
    """What the API says of the model, campaign, valuation or file whose page is open."""
    return ok(person.server.client.get(f"/v1/{kind}/{person.tab.url.rpartition('/')[2]}"))


def test_from_a_workbook_to_a_contact_list_in_seven_clicks_and_later_its_results(person):
    client = person.server.client
    person.inspects("Whom to contact")
    person.upload(
        as_file("New leads.csv", synthetic.leads()),
        as_file("Leads (Q4).xlsx", workbook(synthetic.prospects())),
    )
    person.inspects("4,000 rows and 12 columns, read from the sheet Export")
    person.click("Who will buy?")
    expect(person.box("Which column says who bought?", "won")).to_be_checked()
    expect(person.box("Values that mean yes", "yes")).to_be_checked()
    person.inspects("Would you know this when a lead comes in?")
    person.click("Train the model")
    person.inspects("How the history was read")
    model = shown(person, "models")
    person.click("Make a contact list")
    expect(person.field("Value of a win")).to_be_focused()
    person.tab.keyboard.type("2,000")
    person.tab.keyboard.press("Tab")
    person.tab.keyboard.type("300")
    person.inspects("Control group")
    person.click("Make the list")
    person.inspects("for an expected profit of")
    contacts = person.download("Download the contact list")
    assert person.clicks == 7

    plain = train(client, model["dataset_id"], "won")
    assert plain["coefficients"] == model["coefficients"]
    campaign = shown(person, "campaigns")
    request = {"model": plain["name"], "dataset_id": campaign["dataset_id"], "economics": ECONOMICS}
    assert ok(client.post("/v1/campaigns", json=request))["targeted"] == len(contacts) > 100
    assert all(row["lead_id"].startswith("L") for row in contacts)

    person.click("as a control group")
    expect(person.field("Value of a win")).to_have_value("2000")
    expect(person.box("Control group", "None")).not_to_be_checked()
    person.tick("Control group", "20%")
    person.click("Make the list")
    held_out = person.download("Download the control group")
    assert abs(len(held_out) - 0.2 * len(contacts)) < 0.1 * len(contacts)
    person.click("Add the results")
    person.click("Upload the outcomes")
    person.upload(as_file("outcomes.csv", synthetic.outcomes()))
    person.inspects("File with the outcomes")
    person.click("Work out the results")
    person.inspects("Measured effect")
    results = shown(person, "campaigns")["results"]
    assert results["verdict"].startswith(person.main.locator("h1").inner_text())
    person.go("/console/campaigns")
    person.sees(f"{money(results['effect']['added_profit'])} added")
    person.tab.go_back()
    person.click("Learn from the results")
    person.inspects("Whom does a contact win over?")
    expect(person.field("Test groups")).not_to_have_value("")
    person.go("/")
    person.inspects("Contact list from New leads")


def test_churn_to_a_valuation_and_an_offer_with_the_services_question_on_the_way(person):
    name = unique_name()
    person.upload(as_file("customers.csv", synthetic.customers()))
    person.click("Who will leave?")
    person.tick("Which column says who left?", "churned")
    person.choose("Time as a customer", "tenure_months")
    person.tick("Would you know this", "support_tickets", False)
    person.type("Name", name)
    person.click("Train the model")

    person.inspects("Does the file hold everybody who ever left")
    expect(person.main.locator(".question").get_by_label("Leavers in the file")).to_be_visible()
    expect(person.field("Name")).to_have_value(name)
    expect(person.box("Would you know this", "support_tickets")).not_to_be_checked()
    person.choose("Leavers in the file", "Only recent leavers")
    expect(person.main.locator(".question").get_by_label("How far back they go")).to_be_visible()
    person.choose("Leavers in the file", "Everybody who ever left")
    person.click("Train the model")
    person.inspects("How the history was read")
    model = shown(person, "models")
    assert (model["version"], model["request"]["exclude"]) == (1, ["support_tickets"])

    person.click("Value your customers")
    person.type("Periods to look ahead", 36)
    person.choose("Revenue", "monthly_revenue")
    person.choose("Cost to serve", "monthly_cost")
    person.type("Discount a year", "10%")
    person.inspects("Value your customers")
    person.click("Value them")
    person.inspects("each on average")
    assert shown(person, "valuations")["request"]["annual_discount_rate"] == 0.1
    assert len(person.download("Download the customers' values")) == 2000

    person.click("Plan an offer")
    person.type("Save rate", 40)
    person.type("Cost of the offer", 2)
    person.type("Cost of a contact", "0.5")
    person.inspects("Plan an offer")
    person.click("Make the list")
    person.inspects("What the offer has to achieve")
    assert "leadlift_value_if_saved" in person.download("Download the contact list")[0]


def test_an_order_log_to_customer_values(person):
    person.upload(as_file("orders.csv", shop.orders()))
    person.click("What are my buyers worth?")
    expect(person.field("Customer")).to_have_value('"customer_id"')
    expect(person.field("Amount")).to_have_value('"amount"')
    person.inspects("Day of the order")
    person.click("Train the model")
    person.inspects("The backtest")
    person.click("Value your customers")
    person.type("Periods to look ahead", 12)
    person.type("Margin", 30)
    person.unfold("More options")
    person.type("As of", "2025-06-30")
    person.click("Value them")
    person.inspects("That is the margin to expect")
    rows = person.download("Download the customers' values")
    total = sum(float(row["leadlift_clv"]) for row in rows)
    assert abs(total / shown(person, "valuations")["total_clv"] - 1) < 1e-4
    person.click("Add what came")
    expect(person.field("File with the outcomes")).to_have_value("")
    person.choose("File with the outcomes", "orders.csv")
    person.click("Compare")
    person.inspects("What came, up to")


def test_a_randomised_test_is_noticed_and_then_each_arm_has_a_cost(admin):
    client, test = admin.server.client, synthetic.randomised_test()
    dataset = upload(client, test.write_csv().encode(), "test.csv")
    model = train(client, dataset, "won", fit="plain")
    fresh = test.drop("won").head(500).with_columns(lead_id="N" + pl.col("lead_id"))
    upload(client, fresh.write_csv().encode())
    admin.go(f"/console/models/{model['name']}/campaign")
    admin.type("Value of a win", 500)
    admin.type("Cost of a contact", 5)
    admin.click("Make the list")
    admin.sees("learnt from a randomised test")
    admin.click("Train again, as a test")
    admin.click("Go on")
    admin.choose("Test groups", "offer")
    admin.inspects("Group that got nothing")
    admin.click("Train the model")
    admin.inspects("This version is not live")
    arms = [each["treatment"] for each in shown(admin, "models")["validation"]["uplift"]["effects"]]
    admin.click("Make a contact list")
    admin.type("Value of a win", 500)
    for cost, arm in enumerate(arms, 5):
        admin.type(f"Cost of “{arm}”", cost)
    admin.click("Make the list")
    admin.inspects("Who gets what")
    campaign = shown(admin, "campaigns")
    assert campaign["request"]["treatment_costs"] == dict(zip(arms, (5, 6), strict=True))
    admin.click("The model")
    admin.click("Try one lead")
    admin.click("Score")
    admin.sees("Best treatment")


def test_an_amount_on_some_rows_and_a_win_with_its_amount(admin):
    admin.upload(as_file("prospects.csv", synthetic.prospects()))
    admin.sees("4,000 rows")
    file = admin.tab.url
    admin.click("How much?")
    admin.tick("Which column has the amount?", "first_order")
    admin.unfold("Only some rows")
    admin.choose("Only rows where", "source")
    admin.tick("Values", "web")
    admin.tick("Values", "event")
    admin.choose("And where", "employees")
    admin.type("Value", 5)
    admin.inspects("employees…")
    admin.click("Train the model")
    admin.inspects("What drives the score")
    among, at_least = shown(admin, "models")["request"]["where"]
    assert (among["op"], set(among["value"])) == ("in", {"web", "event"})
    assert at_least == {"column": "employees", "op": "ge", "value": 5}
    admin.click("Try one lead")
    admin.click("Score")
    admin.sees("Predicted amount")

    admin.tab.goto(file)
    admin.click("Who will buy?")
    admin.tick("Which column says who bought?", "won")
    admin.choose("Amount of a win", "first_order")
    admin.click("Train the model")
    admin.sees("How the history was read")
    admin.click("Try one lead")
    admin.click("Score")
    admin.sees("Amount if won")


def test_a_log_is_combined_trained_on_and_built_again_for_scoring(person):
    log = website.activity()
    visitors = log.group_by("visitor_id", maintain_order=True).agg(joined=pl.col("at").min())
    visitors = visitors.with_columns(plan=pl.int_range(pl.len()) % 3)
    plans = pl.DataFrame({"plan": [0, 1, 2], "price": [10, 25, 90]})
    person.upload(as_file("visitors.csv", visitors))
    person.click("Combine it first")
    person.click("Upload another file")
    person.upload(as_file("activity.csv", log), as_file("plans.csv", plans))
    person.choose("Id", "visitor_id")
    person.choose("Table with more details", "plans.csv")
    person.choose("Activity log", "activity.csv")
    person.choose("Kind of event", "type")
    person.choose("File that shows it, such as won deals", "activity.csv")
    person.type("Within", 60)
    person.type("Name of the outcome", "bought")
    person.choose("Only rows where", "type")
    person.tick("Values", "purchase")
    person.click("Combine")

    person.inspects("As of when is a lead to be scored?")
    person.main.locator(".question").get_by_label("Days after each lead came in").fill("14")
    person.click("Combine")
    person.inspects("combined from visitors.csv")
    combined = shown(person, "datasets")
    assert combined["recipe"]["outcome"]["where"][0]["value"] == ["purchase"]
    assert combined["recipe"]["joins"][0]["matched"] == 1

    person.click("Who will buy?")
    person.tick("Which column says who bought?", "bought")
    person.click("Train the model")
    person.click("Make a contact list")
    person.click("Combine newer exports in the same way")
    person.inspects("Choose each file's successor")
    person.click("Combine")
    person.sees("combined from visitors.csv")
    names = [{c["name"] for c in each["columns"]} for each in (combined, shown(person, "datasets"))]
    assert {name for name in names[0] - names[1] if "bought" not in name} == set()


def test_scores_and_versions_month_after_month(person):
    client = person.server.client
    past = upload(client, synthetic.prospects().write_csv().encode(), "past.csv")
    late = ["site_visits", "requested_demo"]
    name = train(client, past, "won", exclude=late, fit="plain")["name"]
    person.go(f"/console/models/{name}")
    person.click("Train again")
    person.click("Go on")
    expect(person.box("Would you know this", "first_order")).not_to_be_checked()
    for column in late:
        expect(person.box("Would you know this", column)).not_to_be_checked()
        person.tick("Would you know this", column)
    person.click("Train the model")
    person.inspects("This version is not live")
    assert "PUT /v1" not in person.main.inner_text()

    upload(client, synthetic.closed_leads().write_csv().encode(), "closed.csv")
    person.click("Versions and checks")
    person.click("Compare two versions")
    expect(person.field("Leads with their outcomes").locator(":checked")).to_contain_text("closed")
    person.choose("Leads with their outcomes", "past.csv")
    person.click("Compare")
    person.inspects("Both versions had learnt from these rows")
    person.choose("Leads with their outcomes", "closed.csv")
    person.click("Compare")
    person.inspects("leads that neither had seen")
    person.sees("Version 2 predicted clearly better")
    person.click("Make version 2 live")
    person.sees("Version 2 is live")
    person.click("Check it on newer leads")
    person.choose("Newer leads, with their outcomes if you have them", "closed.csv")
    person.click("Check")
    person.inspects("Columns that have moved")
    person.click("All versions")
    person.click("Roll back to version 1")
    person.inspects("Version 1 is live")
    person.sees("Checks on newer leads")
    assert ok(client.get(f"/v1/models/{name}"))["version"] == 1

    person.click("Version 2")
    person.click("Try one lead")
    person.choose("source", "referral")
    person.choose("requested_demo", "Yes")
    person.type("employees", "1,200")
    person.click("Score")
    person.inspects("Chance of a win")
    features = ok(client.get(f"/v1/models/{name}@2"))["features"]
    lead = dict.fromkeys(features) | {"source": "referral", "requested_demo": 1, "employees": 1200}
    score = ok(client.post(f"/v1/models/{name}@2/score", json=lead))
    person.sees(re.compile(rf"Chance of a win\s*{score['probability']:.0%}"))
    person.sees(score["reasons"][0])

    person.click("Back to the model")
    assert person.download("Scorecard")
    person.click("Score a file")
    person.field("File").set_input_files(as_file("leads.csv", synthetic.leads()))
    scores = person.download("Download the scores")
    assert (len(scores), scores[0]["leadlift_version"]) == (1000, f"{name}@2")
    person.click("Back to the model")
    person.click("Share worth contacting")
    person.type("Value of a win", "2,000")
    person.type("Cost of a contact", "300.1250")
    person.click("Work it out")
    person.sees("What the profit rests on")
    person.click("SQL")
    person.click("Write the query")
    person.inspects("The query")
    assert person.field("The query").input_value() == client.get(f"/v1/models/{name}@2/sql").text

    person.go(f"/console/models/{name}/versions")
    person.unfold("Delete this model")
    person.click("Yes, delete this model")
    expect(person.tab).to_have_title(re.compile("^Models"))
    assert client.get(f"/v1/models/{name}").status_code == 404


def test_from_a_model_of_deals_to_a_forecast_by_team(person):
    client = person.server.client
    deals = upload(client, pipeline.deals().write_csv(), "Deals.csv")
    model = train(client, deals, "stage", positive=["Won"], negative=["Lost"], fit="plain")
    person.go(f"/console/models/{model['name']}")
    person.click("Forecast the open deals")
    person.choose("Also by", "team")
    person.inspects("What a deal brings if it is won")
    person.click("Forecast")
    person.inspects("How it did on earlier days")
    forecast, rows = shown(person, "forecasts"), person.download("Download each deal's chance")
    request = {"model": model["name"], "dataset_id": deals["id"], "group_by": "team"}
    direct = ok(client.post("/v1/forecasts?wait=120", json=request))
    assert (forecast["groups"], forecast["periods"]) == (direct["groups"], direct["periods"])
    assert len(rows) == forecast["deals"] and forecast["amount_column"] == "amount"
    person.go("/console/forecasts")
    person.inspects("Expected wins")
