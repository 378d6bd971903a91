from playwright.sync_api import expect

from tests.support.api import ok, train, upload
from tests.support.training import prospects


def test_outcomes_make_a_track_record_that_heads_the_model_and_can_be_shared(admin):
    client, leads = admin.server.client, prospects(800, seed=1).rename_axis("id").reset_index()
    name = train(client, upload(client, prospects(1500).to_csv(index=False)), "won", fit="plain")[
        "name"
    ]
    upload(client, leads[["id", "won"]].to_csv(index=False), "what became of them.csv")
    admin.go(f"/console/models/{name}/outcomes")
    admin.click("Update the track record")
    admin.sees("Score a file")
    admin.go("/")
    admin.click(f"Discard Reading the outcomes of {name}")
    expect(admin.main).not_to_contain_text(f"Reading the outcomes of {name}")

    unsettled = leads.drop(columns="won")
    for batch in (unsettled, unsettled.head(1).assign(visits=12)):
        ok(client.post(f"/v1/models/{name}/score/batch", json={"leads": batch.to_dict("records")}))

    admin.go(f"/console/models/{name}")
    admin.click("Track record")
    admin.inspects("No outcomes have come yet")
    admin.click("Add outcomes")
    admin.inspects("what became of them")
    admin.click("Update the track record")
    admin.sees(f"Of 800 leads, {leads.won.sum()} were won")
    admin.inspects_at_both_widths()

    record = ok(client.get(f"/v1/models/{name}/track-record"))
    opening, stranger = record["verdict"].partition(". ")[0], admin.server.client_with(None)
    assert opening in stranger.get(record["report_url"]).text
    assert opening in client.get(f"/v1/models/{name}/track-record/report").text
    admin.unfold("Withdraw its links")
    admin.click("Yes, withdraw its links")
    admin.click("The model")
    admin.inspects(record["verdict"])
    assert stranger.get(record["report_url"]).status_code == 410

    admin.click("A lead's scores")
    admin.type("The lead's id", 0)
    admin.click("Look them up")
    admin.sees("It has risen")
    admin.inspects_at_both_widths()
