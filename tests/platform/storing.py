"""Fills an installation with everything that can be stored, and asks it for its answers.

A release that changes what is stored adds its own archive: `python -m tests.platform.storing`.
"""

import csv
import io
import json
import shutil
import sqlite3
import tempfile
import tomllib
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from app.demo import pipeline, shop, synthetic, website
from tests.api.syncs.leads import new_sync, open_leads, run, stage_model, start
from tests.api.syncs.stand_ins.hubspot import HubSpotStandIn
from tests.support.api import ok, train, upload
from tests.support.leads import LEAD, leads_csv
from tests.support.needs import eventually
from tests.support.receiver import Receiver
from tests.support.servers import ROOT, Installation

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


def contacts_csv(rows=1200):
    random = np.random.default_rng(3)
    rank, free = random.choice(["VP", "Intern", "Analyst"], rows), random.random(rows) < 0.4
    contacts = {
        "Job Title": [f"{each}, team {number}" for number, each in enumerate(rank)],
        "Email": [f"p{n}@{'gmail.com' if f else f'firm{n}.example'}" for n, f in enumerate(free)],
        "won": (random.random(rows) < 0.3 + 0.4 * (rank == "VP") - 0.2 * free).astype(int),
    }
    return pd.DataFrame(contacts).to_csv(index=False)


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


def replayed(client, calls):
    """Each call is an address to GET, or an address and the body to POST."""
    found = []
    for address, *body in calls:
        answer = client.post(address, json=body[0]) if body else client.get(address)
        if address.endswith("/report"):
            found.append(answer.status_code)
        else:
            found.append(
                cells(answer)[:40] if "csv" in answer.headers["content-type"] else ok(answer)
            )
    return found


def fill_with_logs_and_tests(client, ids):
    """What 0.1.0 could not store. Gives the calls that read it back."""

    def stored(frame):
        return upload(client, frame.write_csv())["id"]

    def made(address, **request):
        return ok(client.post(f"/v1/{address}", json=request), 201)

    calls = []

    def keep(address, *parts):
        calls.extend([f"/v1/{address}{part}"] for part in ("", *parts))

    log = stored(website.activity().head(4000))
    bought = {"column": "type", "op": "eq", "value": "purchase"}
    combined = made(
        "datasets/combine",
        id_column="visitor_id",
        events=[{"dataset_id": log, "time_column": "at", "type_column": "type"}],
        after_days=14,
        outcome={"name": "bought", "dataset_id": log, "where": [bought], "within_days": 30},
    )["id"]
    ids["combined"] = combined
    keep(f"datasets/{combined}", "/rows")
    features = train(client, combined, "bought", name="combined")["features"]
    calls.append(["/v1/models/combined/score", dict.fromkeys(features, 2)])

    test = synthetic.randomised_test().head(3000).drop("employees")
    train(client, stored(test), "won", name="uplift", treatment_column="offer")
    keep("models/uplift", "/report", "/scorecard")
    calls.append(["/v1/models/uplift/score", test.row(0, named=True)])

    train(client, upload(client, contacts_csv()), "won", name="titles")
    calls.append(["/v1/models/titles/score", {"Job Title": "VP, Design", "Email": "a@gmail.com"}])

    train(client, stored(synthetic.prospects().head(1500)), "won", name="dated")
    closed = stored(synthetic.closed_leads().head(400))
    ok(client.post("/v1/models/dated/evaluate", json={"dataset_id": closed}))
    keep("models/dated", "/evaluations", "/report")
    waiting = stored(synthetic.leads().head(400))
    request = {"model": "dated", "dataset_id": waiting, "holdout_fraction": 0.3}
    tested = made("campaigns", **request, economics={"contribution": 2000, "contact_cost": 100})
    made(f"campaigns/{tested['id']}/results", dataset_id=closed)
    keep(f"campaigns/{tested['id']}", "/rows", "/holdout", "/skipped", "/results", "/report")

    orders = stored(shop.orders())
    columns = {"id_column": "customer_id", "date_column": "date", "amount_column": "amount"}
    made("models", name="buyers", kind="purchases", dataset_id=orders, **columns)
    keep("models/buyers", "/report")
    buyers = made("valuations", model="buyers", dataset_id=orders, period="month", horizon=12)["id"]
    keep(f"valuations/{buyers}", "/rows", "/report")
    for valuation in (buyers, ids["valuation"]):
        offer = {"valuation_id": valuation, "save_rate": 0.3, "offer_cost": 1, "contact_cost": 1}
        keep(f"campaigns/{made('campaigns', retention=offer)['id']}", "/rows", "/report")

    made("keys", name="reader", role="viewer")
    keep("keys")
    return calls


def fill_with_records_and_forecasts(client, receiver, ids):
    """What 0.2.0 could not store. Gives the calls that read it back."""

    def stored(frame):
        return upload(client, frame.write_csv())["id"]

    def made(address, **request):
        return ok(client.post(f"/v1/{address}", params={"wait": 200}, json=request), 201)

    target = made("alert-targets", url=f"{receiver.url}/alerts")
    ids["alert_target"] = target["id"]

    waiting, closed = synthetic.leads().head(400), stored(synthetic.closed_leads().head(400))
    scoring = {"dataset_id": stored(waiting)}
    client.post("/v1/models/dated/score/dataset", json=scoring).raise_for_status()
    ids["scored"], ids["erased"] = waiting["lead_id"].head(2)
    eventually(lambda: ok(client.get(f"/v1/models/dated/scores?id={ids['scored']}"))["items"])
    made("models/dated/outcomes", dataset_id=closed)

    deals, stages = stored(pipeline.deals()), stored(pipeline.changes())
    snapshots = made(
        "datasets/combine",
        dataset_id=deals,
        every_days=45,
        history=[{"dataset_id": stages, "column": "stage"}],
        where=[{"column": "stage", "op": "not_in", "value": ["Won", "Lost"]}],
        outcome={
            "name": "won",
            "dataset_id": stages,
            "where": [{"column": "new_stage", "op": "eq", "value": "Won"}],
        },
    )["id"]
    train(client, snapshots, "won", name="pipeline")
    today = made("datasets/combine", like=snapshots)["id"]
    asked = {"model": "pipeline", "dataset_id": today, "period": "month", "horizon": 3}
    forecast = f"forecasts/{made('forecasts', **asked, amount_column='amount')['id']}"

    coefficients = {"Intercept": -2.1, "visits": 0.3, "C(source)[T.web]": -0.4}
    made("models/import", name="foreign", kind="logit", coefficients=coefficients)
    ids["export"] = ok(client.get("/v1/models/tuned/export"))
    made("models/import", name="foreign", model=ids["export"])
    ok(client.put("/v1/models/foreign/live", json={"version": 2}))
    eventually(lambda: ok(client.get(f"/v1/alert-targets/{target['id']}"))["last_delivery"])
    erasure = made("erasures", values=[ids["erased"]])["id"]

    addresses = [
        f"models/dated/scores?id={ids['scored']}",
        "models/dated/track-record",
        "models/dated/track-record/report",
        f"datasets/{snapshots}",
        "models/pipeline",
        *(forecast + part for part in ("", "/rows", "/report")),
        "models/foreign@1",
        f"erasures/{erasure}",
        f"audit?search={erasure}",
    ]
    return [[f"/v1/{each}"] for each in addresses] + [["/v1/models/foreign@1/score", LEAD]]


def fill(client, crm):
    sources = {"leads": leads_csv(), "deals": deals_csv(), "customers": customers_csv()}
    ids = {name: upload(client, source)["id"] for name, source in sources.items()}
    for name, (dataset, request) in MODELS.items():
        train(client, ids[dataset], name=name, **request)
    campaign = {"model": "plain", "dataset_id": ids["leads"], "economics": ECONOMICS}
    ids["campaign"] = ok(client.post("/v1/campaigns", json=campaign), 201)["id"]
    valuation = {"model": "tenure", "dataset_id": ids["customers"], **VALUATION}
    ids["valuation"] = ok(client.post("/v1/valuations", json=valuation), 201)["id"]
    ids["synced"], *_ = crm.load(open_leads(5))
    sync = new_sync(client, crm, stage_model(client, name="stages"))
    run(client, sync)
    return {**ids, "sync": sync["id"]}


def leave_jobs_waiting(client, ids):
    training = {"name": "waiting", "dataset_id": ids["leads"], **MODELS["plain"][1]}
    started = [
        start(client, {"id": ids["sync"]}, wait=0, full=True),
        client.post("/v1/models", params={"wait": 0}, json=training),
        client.post("/v1/datasets/combine", params={"wait": 0}, json={"like": ids["combined"]}),
    ]
    return [response.headers["Location"] for response in started]


def store_this_release(folder):
    with (
        HubSpotStandIn() as crm,
        closing(Receiver()) as receiver,
        closing(
            Installation(
                folder, crm_origins=crm.url, alert_origins=receiver.url, NO_PROXY="127.0.0.1"
            )
        ) as site,
    ):
        client, worker = site.serve("--no-worker").client, site.worker()
        ids = fill(client, crm)
        found = {"ids": ids, "values": values_by_stored_models(client, ids)}
        found["calls"] = fill_with_logs_and_tests(client, ids)
        found["calls"] += fill_with_records_and_forecasts(client, receiver, ids)
        found["replies"] = replayed(client, found["calls"])
        worker.stop()
        found |= {"waiting": leave_jobs_waiting(client, ids), "answers": answers(client, ids)}
        kept = folder / "kept"
        shutil.copytree(site.data_dir / "files", kept / "files")
        with closing(sqlite3.connect(site.data_dir / "leadlift.db")) as database:
            database.execute("VACUUM INTO ?", [str(kept / "leadlift.db")])
        (kept / "answers.json").write_text(json.dumps(found))
        release = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
        shutil.make_archive(STORED / release, "xztar", kept)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        store_this_release(Path(temporary))
