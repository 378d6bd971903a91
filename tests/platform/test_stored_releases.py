"""Each archive in `stored/` is a data folder that a release wrote, with its answers."""

import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from app.demo import synthetic
from tests.api.syncs.leads import assert_scored, open_leads
from tests.api.syncs.stand_ins.hubspot import HubSpotStandIn
from tests.platform.storing import LEADS, MODELS, STORED, answers, replayed, values_by_stored_models
from tests.support.api import finished, ok, refused, train

# These are made anew for each answer.
FRESH = {"report_url", "report_expires_at"}
# An archive's scores must not expire as the years pass.
A_CENTURY = 36_500


def assert_still_holds(now, then, place="answers"):
    """A later release may add fields and notes, but neither drop one nor change its value."""
    if isinstance(then, dict):
        for key in then.keys() - FRESH:
            assert key in now, f"{place} lacks {key}"
            if key == "tenure_unit" and not then["tenure_column"]:
                assert now[key] is None, place
            elif key == "sentence":
                assert now[key] in (then[key], then[key].replace("a chance", "a risk")), place
            elif key == "notes":
                assert all(note in now[key] for note in then[key]), place
            elif key == "reasons" or (
                key == "leadlift_reasons" and "answers: campaign" not in place
            ):
                # They are words for people, and a stored model gets today's.
                assert bool(re.search(r": [-+]\d", str(now[key]))) == bool(then[key]), place
            elif key == "leadlift_notes":
                assert then[key] in now[key], place
            else:
                assert_still_holds(now[key], then[key], f"{place}: {key}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_still_holds(*pair, f"{place}[{index}]")
    elif isinstance(then, float):
        # Another processor may round an exponential differently.
        assert now == pytest.approx(then, rel=1e-12), place
    else:
        assert now == then, place


def assert_migrations_filled_in_what_0_1_0_lacked(client, kept):
    ids = kept["ids"]
    versions = {name: ok(client.get(f"/v1/models/{name}")) for name in MODELS}
    of_churn = {name for name, each in versions.items() if each["meaning"] == "churn"}
    assert of_churn == {"tenure", "tuned-tenure", "yearly-churn"}
    for name, each in versions.items():
        warned = any(note["code"] == "retrain_needed" for note in each["notes"])
        assert warned == (name == "tuned-tenure")
    campaign = f"/v1/campaigns/{ids['campaign']}"
    outcome = ok(client.get(campaign))["outcome"]
    assert (outcome["column"], outcome["positive"]) == ("won", ["yes"])
    # Its rows are read, and these leads have no id.
    results = client.post(f"{campaign}/results", json={"dataset_id": ids["leads"]})
    refused(results, 422, "id_column_required")


def assert_logs_and_tests_read_back(client, kept):
    assert len(kept["calls"]) > 20
    assert_still_holds(replayed(client, kept["calls"]), kept["replies"], "replies")


def assert_its_record_goes_on(client, kept):
    assert_logs_and_tests_read_back(client, kept)
    ids = kept["ids"]

    def scores(model, lead_id):
        return ok(client.get(f"/v1/models/{model}/scores", params={"id": lead_id}))["items"]

    assert len(scores("stages", ids["synced"])) >= 1
    for lead in synthetic.leads().head(2).to_dicts():
        ok(client.post("/v1/models/dated/score", json=lead))
    assert [len(scores("dated", ids[lead])) for lead in ("scored", "erased")] == [2, 0]
    (alert,) = ok(client.get("/v1/alerts", params={"model": "foreign"}))["items"]
    assert alert["code"] == "version_promoted"
    target = ok(client.get(f"/v1/alert-targets/{ids['alert_target']}"))
    assert target["last_delivery"]["alert_id"] == alert["id"]
    ok(client.post("/v1/models/import", json={"name": "again", "model": ids["export"]}), 201)
    again = ok(client.post("/v1/models/again/score", json=LEADS[0]))["probability"]
    assert_still_holds(again, kept["answers"]["tuned"]["scores"][0]["probability"])


@pytest.mark.parametrize(
    ("release", "assert_its_own"),
    [
        ("0.1.0", assert_migrations_filled_in_what_0_1_0_lacked),
        ("0.2.0", assert_logs_and_tests_read_back),
        ("0.3.0", assert_its_record_goes_on),
    ],
)
def test_what_a_release_stored_opens_whole_and_its_waiting_jobs_finish(
    install, release, assert_its_own
):
    with HubSpotStandIn() as crm:
        site = install(crm_origins=crm.url, score_log_days=A_CENTURY, NO_PROXY="127.0.0.1")
        shutil.unpack_archive(STORED / f"{release}.tar.xz", site.data_dir, filter="data")
        with closing(sqlite3.connect(site.data_dir / "leadlift.db")) as database, database:
            # The stand-in listens on another port each time.
            database.execute("UPDATE crm_connections SET url = ?", [crm.url])
        leads = crm.load(open_leads(5))
        client = site.serve().client
        kept = json.loads((site.data_dir / "answers.json").read_text())
        ids = kept["ids"]

        assert_still_holds(answers(client, ids), kept["answers"])
        assert_still_holds(values_by_stored_models(client, ids), kept["values"])
        assert_its_own(client, kept)
        sync_run, training, *others = (finished(client, place) for place in kept["waiting"])
        assert (sync_run["status"], sync_run["written"]) == ("ready", 5)
        assert_scored(client, crm, "stages", leads)
        assert {each["status"] for each in (training, *others)} == {"ready"}
        assert_still_holds(
            training["coefficients"], kept["answers"]["plain"]["version"]["coefficients"]
        )
        assert train(client, ids["leads"], name="plain", **MODELS["plain"][1])["version"] == 2
