import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.api import ok, train, upload
from tests.support.markets import randomised_test

SCRIPT = "<script>document.title='ran'</script>"
PRICE = r"$\frac{ price $ =1+1 {{7*7}}"
LONG = "地域_المنطقة_" + "VeryLongName" * 15
LEVELS = ['"><img src=x>', "</svg></style><b>", "W" * 150]
OUTSIDE_THE_WINDOW = """[...document.querySelectorAll('main *:not(svg *)')]
    .filter(element => element.getBoundingClientRect().right > innerWidth + 1)
    .map(element => element.outerHTML.slice(0, 80))"""


def open_report(tab, answer):
    """Open it as a reader would, check what holds for every page, and give its words."""
    tab.requested.clear()
    assert tab.goto(answer["report_url"]).status == 200
    assert tab.errors == []  # A style that the security policy blocks is logged as one.
    for width in (1280, 360):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate(OUTSIDE_THE_WINDOW) == []
        assert tab.get_by_role("img").first.bounding_box()["width"] > 300
    assert tab.requested == [answer["report_url"]]
    assert tab.locator("script, img, a, iframe").count() == 0
    return tab.inner_text("main")


def test_users_text_stays_text_on_every_page(tab, demo_client):
    random, client = np.random.default_rng(0), demo_client
    records = [
        {
            SCRIPT: LEVELS[row % 3],
            PRICE: row % 50,
            LONG: f"区{row % 101}",
            "<i>won": "<u>yes" if random.random() < 0.1 + row % 50 / 70 else "no",
        }
        for row in range(1515)
    ]
    dataset = upload(client, records, name="<img src=y>")
    outcome = {"positive": ["<u>yes"], "negative": ["no"]}
    model = train(client, dataset, "<i>won", features=[PRICE, LONG], segment_by=SCRIPT, **outcome)
    text = open_report(tab, model)
    for words in (SCRIPT, PRICE, LONG, *LEVELS, "<i>won = <u>yes", "<img src=y>"):
        assert words in text
    assert "95 more values not shown" in text

    shared = {"model": model["name"], "dataset_id": dataset["id"], "name": f"</title>{SCRIPT}"}
    shared["where"] = [{"column": SCRIPT, "op": "in", "value": [*LEVELS, None]}]
    campaigns = {"economics": {"contribution": 9, "contact_cost": 3}, "contribution_column": PRICE}
    campaigns["include_closed"] = True
    valuations = {"value_column": PRICE, "period": "year", "churn_window": 1, "horizon": 5}
    of_churn = train(client, dataset, "<i>won", features=[PRICE], meaning="churn", **outcome)
    valuations["model"] = of_churn["name"]
    for path, request in (("/v1/campaigns", campaigns), ("/v1/valuations", valuations)):
        text = open_report(tab, ok(client.post(path, json=shared | request), 201))
        assert all(words in text for words in (SCRIPT, PRICE, *LEVELS))
        assert shared["name"] in tab.title()


def test_the_arms_of_a_test_stay_text_from_the_model_to_the_results(tab, demo_client):
    past, new, _ = randomised_test(0, "each suits some", rows=3000)
    names = {"offer": SCRIPT, "thrift": PRICE}
    arms = dict(zip(["none", "call", "voucher"], LEVELS, strict=True))
    test, leads = (
        upload(demo_client, each.replace(arms).rename(columns=names).to_csv(index=False))
        for each in (past, new.assign(won=None))
    )
    request = {"treatment_column": SCRIPT, "control": LEVELS[0], "features": [PRICE]}
    model = train(demo_client, test, "won", **request)
    text = open_report(tab, model)
    assert all(words in text for words in (SCRIPT, PRICE, *LEVELS))
    request = {"model": model["name"], "dataset_id": leads["id"], "holdout_fraction": 0.2}
    request["economics"] = {"contribution": 500, "contact_cost": 20}
    campaign = ok(demo_client.post("/v1/campaigns", json=request), 201)
    outcomes = upload(demo_client, new[["ref"]].assign(won=past.won).to_csv(index=False))
    address = f"/v1/campaigns/{campaign['id']}/results"
    results = ok(demo_client.post(address, json={"dataset_id": outcomes["id"]}), 201)
    text = " ".join(open_report(tab, campaign).split())
    assert all(words in text for words in (results["verdict"], *LEVELS[1:]))


@pytest.mark.parametrize(
    ("file", "target", "request_", "curve"),
    [
        ("book-acquisition.csv", "acquisition", {"features": ["acq_expense"]}, "acq_expense"),
        ("xeducation-leads.csv", "Converted", {"fit": "plain"}, "Total Time Spent on Website"),
        (
            "telco-churn.csv",
            "Churn",
            {
                "features": ["Contract"],
                "tenure_column": "tenure",
                "tenure_unit": "month",
                "leavers_within": "all",
            },
            "tenure",
        ),
    ],
)
def test_reports_on_real_files_fit_wide_and_narrow_windows(
    tab, demo_client, shared_data, file, target, request_, curve
):
    model = train(demo_client, upload(demo_client, shared_data / file), target, **request_)
    assert model["validation"]["verdict"] in open_report(tab, model)
    for chart in ("Gains", "Lift", "Calibration", curve):
        expect(tab.get_by_role("img", name=chart, exact=True)).to_be_visible()
