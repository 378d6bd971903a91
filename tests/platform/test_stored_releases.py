"""Each archive in `stored/` is a data folder that a release wrote, with the answers that it gave.

A release that changes what is stored adds its own: `python -m tests.platform.test_stored_releases`.
"""

import csv
import io
import json
import re
import shutil
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.api.crm.leads import assert_scored, new_sync, open_leads, run, stage_model, start
from tests.api.crm.stand_ins.hubspot import HubSpotStandIn
from tests.support.api import finished, ok, refused, train, upload
from tests.support.leads import LEAD, leads_csv
from tests.support.servers import Installation

STORED = Path(__file__).parent / "stored"
ECONOMICS = {"contribution": 400, "contact_cost": 100}
TERMS = ["source", "visits", "spend"]
TENURE = {"target": "churned", "tenure_column": "tenure_months", "leavers_within": "all"}
# By name: the data set, and the request.
MODELS = {
    "plain": ("leads", {"target": "won", "features": [*TERMS, "spend^2"]}),
    "tuned": ("leads", {"target": "won"}),
    "linear": ("leads", {"target": "spend", "kind": "linear", "features": ["source", "visits"]}),
    "segments": ("leads", {"target": "won", "features": TERMS[1:], "segment_by": "source"}),
    "profit": ("leads", {"target": "won", "objective": "profit", "economics": ECONOMICS}),
    "two-stages": (
        "deals",
        {
            "target": "won",
            "features": [*TERMS, "spend_sq"],
            "second_stage": {"target": "amount", "features": ["visits", "spend"]},
        },
    ),
    "tenure": ("customers", {**TENURE, "features": ["source"]}),
    "tuned-tenure": ("customers", {**TENURE, "exclude": ["margin"]}),
    "yearly-churn": ("customers", {"target": "churned", "features": ["source"]}),
}
LEADS = [
    {**LEAD, "tenure_months": 7},
    {"visits": None, "spend": 9000, "source": "radio", "tenure_months": 200},
]
VALUATION = {"value_column": "margin", "period": "month", "horizon": 36}
# These are made anew for each answer.
FRESH = {"report_url", "report_expires_at"}


def deals_csv():
    deals = pd.read_csv(io.BytesIO(leads_csv()))
    amount = 200 + 30 * deals.visits + np.random.default_rng(1).normal(0, 40, len(deals))
    won = deals.won == "yes"
    return deals.assign(spend_sq=deals.spend**2, amount=amount.round().where(won)).to_csv(
        index=False
    )


def customers_csv(rows=500):
    random = np.random.default_rng(2)
    source = random.choice(["web", "referral", "event"], rows)
    life = random.geometric(np.where(source == "web", 0.06, 0.02))
    age = random.integers(1, 49, rows)
    customers = {
        "customer_id": [f"C{number}" for number in range(rows)],
        "source": source,
        "tenure_months": np.minimum(life, age),
        "margin": random.integers(20, 90, rows),
        "churned": (life <= age).astype(int),
    }
    return pd.DataFrame(customers).to_csv(index=False)


def cells(response):
    """A CSV's rows, with its numbers as numbers."""

    def number_or_text(cell):
        try:
            return float(cell)
        except ValueError:
            return cell

    rows = csv.DictReader(io.StringIO(response.raise_for_status().content.decode("utf-8-sig")))
    return [{name: number_or_text(cell) for name, cell in row.items()} for row in rows]


def answers(client, ids):
    found = {}
    for name, (dataset, _) in MODELS.items():
        model = f"/v1/models/{name}"
        as_file = {"file": ("leads.csv", pd.DataFrame(LEADS).to_csv(index=False))}
        found[name] = {
            "version": ok(client.get(model)),
            "scores": [ok(client.post(f"{model}/score", json=lead)) for lead in LEADS],
            "file": cells(client.post(f"{model}/score/file", files=as_file)),
            "effects": ok(client.post(f"{model}/effects"))["effects"],
            "what if": ok(
                client.post(
                    f"{model}/what-if",
                    json={"dataset_id": ids[dataset], "changes": [{"source": "web"}]},
                )
            )["scenarios"],
        }
        assert client.get(f"{model}/report").status_code == 200
    found["targeting"] = ok(
        client.post("/v1/models/plain/targeting", json={"economics": ECONOMICS})
    )
    for kind in ("campaign", "valuation"):
        address = f"/v1/{kind}s/{ids[kind]}"
        found[kind] = ok(client.get(address))
        found[f"{kind} rows"] = cells(client.get(f"{address}/rows"))[:40]
        assert client.get(f"{address}/report").status_code == 200
    for dataset in ("leads", "deals", "customers"):
        found[dataset] = ok(client.get(f"/v1/datasets/{ids[dataset]}/rows"))
    found["sync"] = ok(client.get(f"/v1/syncs/{ids['sync']}"))
    return found


def values_by_stored_models(client, ids):
    def mean_clv(**request):
        body = {"dataset_id": ids["customers"], **VALUATION, **request}
        return ok(client.post("/v1/valuations", json=body), 201)["mean_clv"]

    return [mean_clv(model="tenure"), mean_clv(model="yearly-churn", churn_window=12)]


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


@pytest.mark.parametrize("release", ["0.1.0"])
def test_what_a_release_stored_opens_whole_and_its_waiting_jobs_finish(install, release):
    with HubSpotStandIn() as crm:
        site = install(crm_origins=crm.url, NO_PROXY="127.0.0.1")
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
        sync_run, training = (finished(client, location) for location in kept["waiting"])
        assert (sync_run["status"], sync_run["written"]) == ("ready", 5)
        assert_scored(client, crm, "stages", leads)
        assert training["status"] == "ready"
        assert_still_holds(
            training["coefficients"], kept["answers"]["plain"]["version"]["coefficients"]
        )
        assert train(client, ids["leads"], name="plain", **MODELS["plain"][1])["version"] == 2


def fill(client, crm):
    sources = {"leads": leads_csv(), "deals": deals_csv(), "customers": customers_csv()}
    ids = {name: upload(client, source)["id"] for name, source in sources.items()}
    for name, (dataset, request) in MODELS.items():
        train(client, ids[dataset], name=name, **request)
    campaign = {"model": "plain", "dataset_id": ids["leads"], "economics": ECONOMICS}
    ids["campaign"] = ok(client.post("/v1/campaigns", json=campaign), 201)["id"]
    valuation = {"model": "tenure", "dataset_id": ids["customers"], **VALUATION}
    ids["valuation"] = ok(client.post("/v1/valuations", json=valuation), 201)["id"]
    crm.load(open_leads(5))
    sync = new_sync(client, crm, stage_model(client, name="stages"))
    run(client, sync)
    return {**ids, "sync": sync["id"]}


def leave_jobs_waiting(client, ids):
    training = {"name": "waiting", "dataset_id": ids["leads"], **MODELS["plain"][1]}
    started = [
        start(client, {"id": ids["sync"]}, wait=0, full=True),
        client.post("/v1/models", params={"wait": 0}, json=training),
    ]
    return [response.headers["Location"] for response in started]


def store_this_release(folder):
    with (
        HubSpotStandIn() as crm,
        closing(Installation(folder, crm_origins=crm.url, NO_PROXY="127.0.0.1")) as site,
    ):
        client, worker = site.serve("--no-worker").client, site.worker()
        ids = fill(client, crm)
        found = {"ids": ids, "values": values_by_stored_models(client, ids)}
        worker.stop()
        found |= {"waiting": leave_jobs_waiting(client, ids), "answers": answers(client, ids)}
        kept = folder / "kept"
        shutil.copytree(site.data_dir / "files", kept / "files")
        with closing(sqlite3.connect(site.data_dir / "leadlift.db")) as database:
            database.execute("VACUUM INTO ?", [str(kept / "leadlift.db")])
        (kept / "answers.json").write_text(json.dumps(found))
        shutil.make_archive(STORED / version("leadlift"), "xztar", kept)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        store_this_release(Path(temporary))
