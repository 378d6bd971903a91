"""Titles, renaming, searching, the names of downloads, and what a model's name means."""

from email.message import Message

import pytest

from app.platform.web.downloads import saved_as, without_extension
from tests.support.api import ok, refused, train, unique_name, upload
from tests.support.training import prospects

ECONOMICS = {"contribution": 2000, "contact_cost": 100}


def saved_name(headers):
    """As the standard library's reader of such headers has it. It knows `filename*` too."""
    message = Message()
    message["Content-Disposition"] = headers["Content-Disposition"]
    names = [value for key, value in message.get_params(header="Content-Disposition")[1:]]
    return names[-1] if isinstance(names[-1], str) else names[-1][2].encode("latin-1").decode()


def found(client, kind, search, field="name"):
    return [each[field] for each in ok(client.get(f"/v1/{kind}", params={"q": search}))["items"]]


def test_a_file_is_renamed_and_found_by_plain_words(client):
    own = unique_name("zz")
    names = [f"{own} {rest}" for rest in ("50% off", "500 off", "a_b", "axb", "Überblick\\Q1")]
    first, *_ = (upload(client, [{"x": 1}], name=name) for name in names)
    for search, place in (("50%", 0), ("A_B", 2), ("überblick", 4), ("\\", 4), ("OFF 500", 1)):
        assert found(client, "datasets", f"{search} {own}") == [names[place]]
    assert found(client, "datasets", own) == names[::-1]
    refused(client.get("/v1/datasets", params={"q": "a\0"}), 422)

    place = f"/v1/datasets/{first['id']}"
    assert ok(client.patch(place, json={"name": f" {own} Messe.xlsx "}))["rows"] == 1
    assert found(client, "datasets", f"{own} messe") == [f"{own} Messe.xlsx"]
    assert saved_name(client.get(f"{place}/file").headers) == f"{own} Messe.csv"
    for bad in ({"name": " "}, {"name": "x" * 201}, {"name": "a\0"}, {"rows": 3}):
        refused(client.patch(place, json=bad), 422, "invalid_request")
    refused(client.patch("/v1/datasets/none", json={"name": "x"}), 404, "dataset_not_found")


def test_decisions_are_titled_after_their_file_and_can_be_renamed(client):
    own, past = unique_name("fair"), prospects()
    model = train(client, upload(client, past.to_csv(index=False)), "won", fit="plain")["name"]
    leads = upload(client, past.drop(columns="won").to_csv(index=False), f"{own}.csv")
    body = {"model": model, "dataset_id": leads["id"], "economics": ECONOMICS}
    body |= {"include_closed": True}
    first, second = (ok(client.post("/v1/campaigns", json=body), 201) for _ in range(2))
    title = f"Contact list from {own}"
    assert (first["name"], first["title"], second["title"]) == (None, title, f"{title} (2)")

    place = f"/v1/campaigns/{second['id']}"
    renamed = ok(client.patch(place, json={"name": "Frühling"}))
    assert renamed["name"] == renamed["title"] == renamed["request"]["name"] == "Frühling"
    assert renamed["targeted"] == second["targeted"]
    day = second["created_at"][:10]
    assert saved_name(client.get(f"{place}/rows").headers) == f"Frühling {day} - contacts.csv"
    assert found(client, "campaigns", f"frühling {model}", "id") == [second["id"]]
    assert found(client, "campaigns", own, "dataset_name") == [f"{own}.csv"] * 2
    assert found(client, "models", model.upper()) == [model]

    assert client.delete(f"/v1/datasets/{leads['id']}").status_code == 204
    assert found(client, "campaigns", own, "dataset_name") == [None]
    refused(client.patch("/v1/forecasts/none", json={"name": "x"}), 404, "forecast_not_found")


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ('a"; filename="b.exe', "a filename b.exe.csv"),
        ("two\r\nSet-Cookie: lines", "two Set-Cookie lines.csv"),
        ("../../up\\here", "up here.csv"),
        ("顧客 100%", "顧客 100.csv"),
        ("\u202e?*", "download.csv"),
    ],
)
def test_a_users_text_stays_a_files_name(name, saved):
    headers = saved_as(name, "csv")
    assert headers["Content-Disposition"].isascii()
    assert saved_name(headers) == saved


def test_a_long_name_keeps_its_end_and_only_a_known_extension_is_dropped():
    saved = saved_name(saved_as("顧" * 200 + " - control group", "csv"))
    assert saved.endswith(" - control group.csv") and len(saved.encode()) <= 255
    assert [without_extension(each) for each in ("a.CSV.gz", "Q1.2026", ".csv")] == [
        "a",
        "Q1.2026",
        ".csv",
    ]


def test_a_name_changes_its_meaning_only_after_a_question(sqlite_client):
    client = sqlite_client
    past = prospects().assign(churned=lambda x: x.won, bought=lambda x: x.won)
    dataset = upload(client, past.to_csv(index=False))
    plain = {"features": ["source"], "fit": "plain"}
    name = train(client, dataset, "won", **plain)["name"]
    live = f"/v1/models/{name}/live"

    def codes_of(target, **request):
        version = train(client, dataset, target, name=name, **plain, **request)
        assert not version["live"]
        return [each["code"] for each in version["notes"]]

    assert "other_meaning" not in codes_of("bought", kind="probit")
    assert "other_meaning" in codes_of("churned")
    assert "other_meaning" in codes_of("spend", kind="linear")
    assert ok(client.put(live, json={"version": 2}))["live"]
    for version in (3, 4):
        asked = refused(client.put(live, json={"version": version}), 422, "other_meaning")
        assert [each["field"] for each in asked["questions"]] == ["change_meaning"]
    assert ok(client.get(f"/v1/models/{name}"))["version"] == 2
    assert ok(client.put(live, json={"version": 3, "change_meaning": True}))["meaning"] == "churn"
    refused(client.put(live, json={"version": 1}), 422, "other_meaning")

    body = {"name": name, "model": ok(client.get(f"/v1/models/{name}@1/export"))}
    imported = ok(client.post("/v1/models/import", json=body), 201)
    assert not imported["live"] and "other_meaning" in [each["code"] for each in imported["notes"]]
    refused(client.put(live, json={"version": imported["version"]}), 422, "other_meaning")
