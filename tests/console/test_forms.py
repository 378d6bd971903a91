"""What people really type, and what becomes of it."""

import polars as pl
import pytest
from playwright.sync_api import expect

from app.console.forms.fields import Number, Percent
from app.console.wording import with_advice
from app.errors import note
from tests.support.api import ok, train, unique_name, upload
from tests.support.console import Person, as_file
from tests.support.leads import leads_csv

MARKUP = "<img src=x onerror=alert(1)> \"' {{7*7}} &amp;"


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (Number, "20,000", 20_000),
        (Number, "$1,200.50", 1200.5),
        (Number, "1.234,5", 1234.5),
        (Number, "20 000", 20_000),
        (Number, "2,5", 2.5),
        (Number, "0.125", 0.125),
        (Percent, "7.1 %", 0.071),
        (Percent, "100", 1),
    ],
)
def test_a_typed_number_means_what_it_says(kind, text, value):
    assert kind("budget").read(text) == value


@pytest.mark.parametrize(
    ("kind", "text", "advice"),
    [
        (Number, "20.000", "Write 20000 or 20"),
        (Number, "10%", "Write a number"),
        (Number, "20k", "Write a number"),
        (Number, "n/a", "Write a number"),
        (Number, "inf", "Write a number"),
        (Percent, "120", "from 0 to 100"),
    ],
)
def test_a_number_that_could_mean_something_else_is_asked_about(kind, text, advice):
    with pytest.raises(ValueError, match=advice):
        kind("budget").read(text)


@pytest.mark.parametrize("value", [0, 1, 0.07, 0.01234, 0.12345, 1e-6])
def test_a_number_that_is_shown_again_reads_as_itself(value):
    for field, shown in ((Percent("margin"), value), (Number("budget"), round(100 * value, 6))):
        assert field.read(field.write(shown)) == shown


def test_a_finding_is_shown_as_it_is_with_the_consoles_own_advice():
    said = note("dominant_column", "'a`b`' <b> carries it.", remedy="Put it in `exclude`.")
    assert with_advice(said).endswith("untick it.") and "exclude" not in with_advice(said)
    assert "&lt;b&gt;" in with_advice(said)


def test_a_lists_questions_come_together_and_are_answered_on_its_form(admin):
    client, past = admin.server.client, pl.read_csv(leads_csv())
    model = train(client, upload(client, leads_csv()), "won")
    lapsed = pl.when(pl.int_range(pl.len()) < 40).then(pl.lit("yes")).otherwise(pl.lit("no"))
    leads = past.drop("won").with_columns(lapsed.alias("Consent lapsed"), lapsed.alias("SMS"))
    dataset = upload(client, leads.write_csv().encode())
    admin.go(f"/console/models/{model['name']}/campaign?file={dataset['id']}")
    admin.type("Value of a win", "500")
    admin.type("Cost of a contact", "1")
    admin.unfold("More options")
    admin.choose("Past leads", "Consider them too, for a repeat mailing")
    admin.click("Make the list")
    admin.inspects("'SMS' may say who must not be contacted")
    admin.sees("'Consent lapsed' may say")
    expect(admin.main.locator("code")).to_have_count(0)
    admin.tick("Which values of “Consent lapsed”", "yes")
    admin.tick("Opt-outs that do not apply", "SMS")
    admin.click("Make the list")
    admin.inspects("The list obeys the opt-outs in 'Consent lapsed'")
    assert {row["Consent lapsed"] for row in admin.download("Download the contact list")} == {"no"}
    admin.click("Try other figures")
    expect(admin.box("Which values of “Consent lapsed”", "yes")).to_be_checked()


def test_a_shared_link_is_withdrawn_from_its_page(admin):
    client = admin.server.client
    model = train(client, upload(client, leads_csv()), "won")
    admin.go(f"/console/models/{model['name']}")
    admin.unfold("Withdraw its links")
    with admin.tab.expect_navigation():
        admin.click("Yes, withdraw its links")
    stranger = admin.server.client_with(None)
    assert stranger.get(model["report_url"]).is_client_error
    link = admin.main.get_by_role("link", name="Link to share").get_attribute("href")
    assert stranger.get(link).is_success


def test_the_user_says_what_yes_means_where_its_words_conflict(admin):
    frame = pl.read_csv(leads_csv()).rename({"won": "abandoned_cart_recovered"})
    dataset, name = upload(admin.server.client, frame.write_csv().encode()), unique_name()
    admin.go(f"/console/files/{dataset['id']}/train?question=buy")
    admin.tick("Which column says who bought?", "abandoned_cart_recovered")
    admin.type("Name", name)
    win = admin.box("What yes means", "Something that you want, such as a win")
    expect(win).not_to_be_checked()
    win.check()
    admin.click("Train the model")
    admin.sees("What drives the score")
    assert ok(admin.server.client.get(f"/v1/models/{name}"))["request"]["meaning"] == "win"


def test_a_file_that_needs_an_answer_stays_chosen_and_its_companions_are_not_doubled(admin):
    def names():
        return [each["name"] for each in ok(admin.server.client.get("/v1/datasets"))["items"]]

    good, odd = f"{unique_name()}.csv", f"{unique_name()}.csv"
    admin.click("Upload")
    admin.inspects("This is needed")
    japanese = "名前,won\n田中さん,yes\n鈴木さん、ようこそ,no\n".encode("shift_jis")
    admin.unfold("How to read them")
    admin.type("Encoding", "utf-8")
    admin.upload(as_file(good, leads_csv()), as_file(odd, japanese))
    admin.inspects(f"'{odd}' was refused")
    assert good not in names()
    admin.main.locator(".question").get_by_label("Encoding").fill("shift_jis")
    admin.click("Upload")
    admin.sees(f"It came with {odd}.")
    assert names()[:2] == [odd, good]


def test_a_mistake_is_shown_beside_its_field_and_the_rest_is_kept(admin):
    dataset = upload(admin.server.client, leads_csv())
    admin.go(f"/console/models/{train(admin.server.client, dataset, 'won')['name']}/campaign")
    admin.type("Value of a win", "20.000")
    admin.type("Budget", "5,000")
    admin.click("Make the list")
    admin.inspects("'20.000' reads two ways")
    expect(admin.main.get_by_role("alert")).to_be_focused()
    expect(admin.field("Cost of a contact")).to_have_attribute("aria-invalid", "true")
    expect(admin.field("Budget")).to_have_value("5,000")
    admin.type("Value of a win", "-5")
    admin.type("Cost of a contact", "1")
    admin.choose("Leads to choose from", "leads.csv")
    admin.click("Make the list")
    admin.sees("Value of a win. It must be 0 or more")


def test_the_values_of_who_left_follow_the_outcome_that_is_chosen(admin):
    frame = pl.read_csv(leads_csv()).with_columns(retained=pl.col("won"), churned=pl.col("won"))
    dataset = upload(admin.server.client, frame.write_csv().encode())
    admin.go(f"/console/files/{dataset['id']}/train?question=leave")
    admin.tick("Would you know this", "spend", False)
    for column, left in (("retained", "no"), ("churned", "yes")):
        admin.tick("Which column says who left?", column)
        expect(admin.box("Would you know this", column)).to_have_count(0)
        expect(admin.box("Values that mean they left", left)).to_be_checked()
        expect(admin.box("Values that mean they stayed", left)).not_to_be_checked()
        expect(admin.box("Which column says who left?", column)).to_be_focused()
    expect(admin.box("Would you know this", "retained")).to_be_checked()
    expect(admin.box("Would you know this", "spend")).not_to_be_checked()


def test_users_text_stays_text(admin):
    frame = pl.read_csv(leads_csv(1500)).select(
        pl.col("source").replace("referral", f"{MARKUP}\nreferral").alias(f"a.0 {MARKUP}"),
        pl.col("won").replace("yes", MARKUP).alias(f"won {MARKUP}"),
    )
    admin.upload(as_file(f"{MARKUP}.csv", frame))
    admin.sees(MARKUP)
    admin.go("/")
    admin.sees(MARKUP.partition('"')[0])  # A browser escapes the quotes in a file's name.
    pages = [lambda: admin.click("Open it"), lambda: admin.click("Who will buy?")]
    pages.append(lambda: admin.main.get_by_role("radio").first.check())

    def train_it():
        admin.main.get_by_role("group", name="mean yes").get_by_label(MARKUP).check()
        admin.tick("Values that mean no", "no")
        admin.click("Train the model")
        admin.sees("What drives the score")

    def try_a_lead():
        admin.click("Try one lead")
        admin.main.get_by_role("combobox").select_option(index=1)
        admin.click("Score")
        admin.sees("Why")

    for step in (*pages, train_it, try_a_lead, lambda: admin.go("/console/models")):
        step()
        admin.sees(MARKUP)
        assert admin.main.locator("img").count() == 0
    assert admin.tab.errors == []


def test_it_works_without_scripts(browser, sqlite_server):
    with browser.new_context(java_script_enabled=False) as context:
        person = Person(context.new_page(), sqlite_server).sign_in()
        person.upload(as_file("leads.csv", pl.read_csv(leads_csv()).rename({"won": "y"})))
        person.click("Who will buy?")
        person.tick("Which column says who bought?", "y")
        person.click("Train the model")
        person.sees("Your answers led to more")
        expect(person.box("Values that mean yes", "yes")).to_be_checked()
        person.click("Train the model")
        person.sees("What drives the score")


def test_a_model_is_trained_by_keyboard_alone(admin):
    def tab_to(element):
        for _ in range(40):
            admin.tab.keyboard.press("Tab")
            if element.evaluate("each => each === document.activeElement"):
                return
        raise AssertionError("Tab never came to it")

    admin.go(f"/console/files/{upload(admin.server.client, leads_csv())['id']}")
    tab_to(admin.main.get_by_role("link", name="Who will buy?"))
    admin.tab.keyboard.press("Enter")
    tab_to(admin.box("Which column says who bought?", "won"))
    admin.tab.keyboard.press("Space")
    admin.sees("Values that mean yes")
    tab_to(admin.main.get_by_role("button", name="Train the model"))
    admin.tab.keyboard.press("Enter")
    admin.sees("What drives the score")


def test_waiting_work_is_shown_cancelled_and_taken_up_again(tab, install):
    site = install()
    person = Person(tab, site.serve("--no-worker")).sign_in()
    person.inspects("Start with an export")
    person.upload(as_file("leads.csv", leads_csv()))
    person.click("Who will buy?")
    person.tick("Which column says who bought?", "won")
    person.type("Name", "Spring")
    person.click("Train the model")
    person.inspects("Waiting its turn")
    person.click("Cancel")
    person.sees("It was cancelled")
    expect(person.field("Name")).to_have_value("Spring")
    person.go("/")
    person.inspects("It was cancelled")
    person.click("Back to its form")
    person.click("Train the model")
    person.sees("Waiting its turn")
    person.go("/")
    person.inspects("Running")
    site.worker()
    person.sees("Next: read what Spring has learnt")
    expect(person.main.get_by_role("progressbar")).to_have_count(0)
    versions = ok(person.server.client.get("/v1/models/Spring/versions"))["items"]
    assert [(each["version"], each["status"]) for each in versions] == [(1, "ready")]
