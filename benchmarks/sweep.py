"""Every call of the API and every page of the console, on small, long and wide inputs.

    python -m benchmarks.sweep [--size 1] [--shapes small long wide] [--all]

Calls with a body are written out here. The rest are found in the list of routes, so a new page is
timed with no change. It fails if a call does, or if a route is neither timed nor in `UNTIMED`.
"""

import argparse
import re
import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import lxml.html
import polars as pl

from benchmarks.stopwatch import Stopwatch
from benchmarks.sweep_inputs import CUT_OFF, Exports
from tests.support.postgres import Postgres
from tests.support.receiver import Receiver
from tests.support.servers import Installation, Server
from tests.support.warehouses import Warehouse

SHAPES = ("small", "long", "wide")
UNTIMED = {
    r"POST /v1/hooks/.*": "Only HubSpot can call it, and it scores by the timed path of one lead.",
    r"GET /v1/connections/.*/fields": "It passes on one answer of a CRM, whose time that is.",
    r"POST /console/.*/(delete|discard|cancel|revoke|run|test|withdraw-links|live/.*)": (
        "A button, which makes one timed call of the API and leads to a timed page."
    ),
}
# The pages that need another model than that of leads.
_MODEL_OF_PAGE = {"valuation": "churn", "forecast": "deals", "sync": "few"}
_ECONOMICS = {"contribution": 400, "contact_cost": 90}
_MOST_RECORDS, _MOST_CELLS = 10_000, 200_000  # Of a JSON body.
_MOST_SQL_COLUMNS = 400  # A row of Postgres must fit into 8 KB.
_WORST_SHOWN = 60


def sweep(
    folder: Path, size: float = 1, shapes: Sequence[str] = SHAPES, every: bool = False
) -> None:
    """every call and console page, on 1,000 rows, on 100,000 rows and on 1,000 columns"""
    inputs = {
        "small": Exports(1000, padding=5),
        "long": Exports(int(100_000 * size), padding=5),
        "wide": Exports(1000, padding=int(1000 * size)),
    }
    watches = []
    with closing(Postgres()) as cluster, closing(Receiver()) as receiver:
        for shape in shapes:
            settings = {"sql_hosts": f"127.0.0.1:{cluster.port}", "alert_origins": receiver.url}
            with (
                closing(Warehouse(cluster.new_database())) as warehouse,
                closing(Installation(folder / shape, NO_PROXY="127.0.0.1", **settings)) as site,
            ):
                server = site.serve()
                watches.append(Stopwatch(server, shape))
                _Tour(server, watches[-1], inputs[shape]).go(warehouse, receiver.url)
    timings = sorted((each for watch in watches for each in watch.timings), reverse=True)
    print(*(timings if every else timings[:_WORST_SHOWN]), sep="\n")
    untimed = [route for route in watches[0].routes if route not in {x.route for x in timings}]
    print(f"{len(timings)} calls to {len(watches[0].routes) - len(untimed)} routes.")
    for pattern, reason in UNTIMED.items():
        excused = [route for route in untimed if re.fullmatch(pattern, route)]
        untimed = [route for route in untimed if route not in excused]
        print(f"Not timed: {len(excused)} routes like {pattern}\n    {reason}")
    if (failures := sum(len(watch.failures) for watch in watches)) or untimed:
        sys.exit(f"{failures} calls failed. Neither timed nor excused: {untimed}")


class _Tour:
    """Makes one of everything, reads it all, sends each form, and deletes it all."""

    def __init__(self, server: Server, watch: Stopwatch, exports: Exports) -> None:
        self._server, self._watch, self._exports = server, watch, exports
        self._send, self._post = watch.send, watch.post
        self._ids: dict[str, Any] = {"model": "leads", "name": "leads"}

    def go(self, warehouse: Warehouse, alerts_url: str) -> None:
        past, new = self._exports.leads(0), self._exports.leads(1)
        past_id, closed_id = self._upload(past, "past leads"), self._upload(new, "closed leads")
        list_id = self._ids["dataset_id"] = self._upload(new.drop("won"), "new leads")
        self._train(past_id, self._upload(pl.concat([past, new[: new.height // 3]]), "later leads"))
        self._score(new.drop("won"), list_id)
        self._run_campaign(new, list_id, closed_id)
        self._combine(past_id)
        self._value_and_forecast()
        self._sync(warehouse, new.drop("won"))
        self._operate(alerts_url, past_id)
        self._ids["erasure_id"] = self._post("erasures", values=[new["email"][0]])["id"]
        self._watch.sign_in(self._server.installation.key)
        self._ids["dataset_id"] = past_id
        self._read_everything()
        self._send_forms(new.write_csv())
        self._sign_out()
        self._delete_everything()

    def _upload(self, frame: pl.DataFrame, name: str) -> str:
        files = {"file": (f"{name}.csv", frame.write_csv())}
        return self._send("POST", "/v1/datasets", name, files=files).json()["id"]

    def _train(self, past_id: str, later_id: str) -> None:
        request = {"dataset_id": past_id, "target": "won"}
        self._ids["job_id"] = self._post("models", "default", name="leads", **request)["job_id"]
        request |= {"fit": "plain", "features": ["visits", "source", "spend", "spend^2"]}
        for name in ("leads", "few"):
            self._post("models", "three columns", name=name, **request)
        for version in (2, 1):
            self._send("PUT", "/v1/models/leads/live", json={"version": version})
        exported = self._server.client.get("/v1/models/leads/export").json()
        self._post("models/import", name="imported", model=exported)
        self._post("models/leads/evaluate", "three quarters seen", dataset_id=later_id)
        self._post("models/leads/compare", versions=[1, 2], dataset_id=later_id)

    def _score(self, leads: pl.DataFrame, list_id: str) -> None:
        records = leads[: min(_MOST_RECORDS, _MOST_CELLS // leads.width)].to_dicts()
        self._ids["lead_id"] = records[0]["lead_id"]
        for case in ("first", "again"):
            self._post("models/leads/score", case, **records[0])
            self._post("models/leads/score/batch", case, leads=records)
        self._post("datasets/records", records=records)
        files = {"file": ("leads.csv", leads.write_csv())}
        self._send("POST", "/v1/models/leads/score/file", files=files)
        self._send("POST", "/v1/models/leads/score/dataset", json={"dataset_id": list_id})
        self._post("models/leads/targeting", economics=_ECONOMICS)
        self._post("models/leads/effects")
        changes = [{"spend": 200}, {"spend": 600}]
        self._post("models/leads/what-if", dataset_id=list_id, changes=changes)
        spending = {"lead": records[0], "spend_column": "spend", "contribution": 4000}
        self._post("models/few/optimal-spend", **spending)

    def _run_campaign(self, closed: pl.DataFrame, list_id: str, closed_id: str) -> None:
        request = {"dataset_id": list_id, "economics": _ECONOMICS, "holdout_fraction": 0.1}
        self._ids["campaign_id"] = self._post("campaigns", model="leads", **request)["id"]
        self._post(f"campaigns/{self._ids['campaign_id']}/results", dataset_id=closed_id)
        self._post("models/leads/outcomes", dataset_id=closed_id)
        judged = {"outcomes": closed["won"].to_list(), "scores": closed["visits"].to_list()}
        self._post("targeting", economics=_ECONOMICS, **judged)

    def _combine(self, past_id: str) -> None:
        events = self._exports.events()
        log = {"dataset_id": self._upload(events, "events")}
        orders = [{"column": "type", "op": "eq", "value": "order"}]
        combined = self._post(
            "datasets/combine",
            dataset_id=past_id,
            id_column="lead_id",
            as_of=CUT_OFF,
            events=[log | {"time_column": "at", "type_column": "type"}],
            outcome=log | {"name": "ordered", "where": orders, "within_days": 110},
        )
        self._ids["combined_id"] = combined["id"]
        self._post("datasets/combine", "for today", like=combined["id"])
        request = {"dataset_id": combined["id"], "target": "ordered"}
        self._post("models", "combined", name="combined", **request)
        lead = self._exports.leads(0).row(0, named=True)
        own = events.select("at", "type")[:200].cast(pl.String).to_dicts()
        for case in ("first", "again"):
            self._post("models/combined/score/raw", case, lead=lead, events=[own], as_of=CUT_OFF)

    def _value_and_forecast(self) -> None:
        def train(name: str, frame: pl.DataFrame, **request: Any) -> dict[str, str]:
            dataset_id = self._upload(frame, name)
            self._post("models", name, name=name, dataset_id=dataset_id, **request)
            self._send("GET", f"/v1/models/{name}/report", name)
            return {"model": name, "dataset_id": dataset_id, "period": "month"}

        columns = {"id_column": "customer_id", "date_column": "date", "amount_column": "amount"}
        shop = train("orders", self._exports.orders(), kind="purchases", **columns)
        buyers = self._post("valuations", "orders", horizon=12, **shop)
        self._send("GET", f"/v1/valuations/{buyers['id']}/report", "orders")
        customers = self._exports.customers()
        tenure = {"tenure_column": "months", "leavers_within": "all", "features": ["seats"]}
        churn = train("churn", customers, target="churned", **tenure)
        valued = self._post("valuations", "churn", value_column="revenue", horizon=36, **churn)
        values = customers[:_MOST_RECORDS].select(value="revenue", churn_probability=0.02)
        self._post("clv", customers=values.to_dicts())
        outcome = {"target": "stage", "positive": ["Won"], "negative": ["Lost"]}
        deals = train("deals", self._exports.deals(), features=["quality"], **outcome)
        forecast = self._post("forecasts", horizon=4, amount_column="amount", **deals)
        self._ids |= {"valuation_id": valued["id"], "forecast_id": forecast["id"]}
        later = self._upload(self._exports.deals(days_later=70), "later deals")
        self._post(f"forecasts/{forecast['id']}/outcomes", dataset_id=later)
        self._post(f"valuations/{buyers['id']}/outcomes", dataset_id=shop["dataset_id"])

    def _sync(self, warehouse: Warehouse, leads: pl.DataFrame) -> None:
        warehouse.load("leads", leads[:, :_MOST_SQL_COLUMNS])
        account = {"database_url": warehouse.url}
        connection = self._ids["connection_id"] = self._post("connections", **account)["id"]
        self._send("PUT", f"/v1/connections/{connection}", json=account)
        self._post(f"connections/{connection}/test")
        self._ids["pull_id"] = self._post(f"connections/{connection}/pulls", table="leads")["id"]
        settings = {"connection_id": connection, "model": "few", "write_to": "scores"}
        settings["sources"] = {"leads": {"table": "leads"}}
        sync = self._ids["sync_id"] = self._post("syncs", **settings)["id"]
        self._send("PUT", f"/v1/syncs/{sync}", json=settings)
        self._ids["run_id"] = self._post(f"syncs/{sync}/runs")["id"]

    def _operate(self, alerts_url: str, past_id: str) -> None:
        self._ids["key_id"] = self._post("keys", role="viewer")["id"]
        self._ids["target_id"] = self._post("alert-targets", url=alerts_url)["id"]
        self._post(f"alert-targets/{self._ids['target_id']}/test")
        request = {"name": "cancelled", "dataset_id": past_id, "target": "won"}
        job = self._server.client.post("/v1/models?wait=0", json=request).json()["job_id"]
        self._post(f"jobs/{job}/cancel")
        for path in self._paths("PATCH"):
            self._send("PATCH", path, json={"name": "Renamed"})

    def _read_everything(self) -> None:
        shared = self._server.client.get("/v1/models/leads").json()["report_url"]
        for path in ("/openapi.json", "/docs", shared):  # The description does not list these.
            self._send("GET", path)
        for path in self._paths("GET"):
            query = {"id": self._ids["lead_id"]} if path.endswith("/scores") else {}
            self._send("GET", path, params=query)

    def _send_forms(self, csv: str) -> None:
        pages = self._paths("GET")
        for path in self._paths("POST"):
            if path in pages and path.startswith("/console") and path != "/console/sign-in":
                answer = self._watch.submit(path, csv=csv)
                if job := re.search(r"/jobs/(\w+)", answer.headers.get("location", "")):
                    self._server.client.post(f"/v1/jobs/{job[1]}/cancel")  # It has been timed.

    def _delete_everything(self) -> None:
        # What lies deeper, or was made later, may depend on the rest.
        for path in sorted(self._paths("DELETE"), key=lambda path: path.count("/"))[::-1]:
            self._send("DELETE", path)

    def _sign_out(self) -> None:
        page = lxml.html.fromstring(self._server.client.get("/").text)
        token = page.xpath("//input[@name='csrf']/@value")[0]
        self._send("POST", "/console/sign-out", data={"csrf": token})

    def _paths(self, method: str) -> list[str]:
        """Of the routes whose every parameter is known."""
        paths = []
        for verb, _, pattern in (route.partition(" ") for route in self._watch.routes):
            ids, last = dict(self._ids), pattern.rpartition("/")[2]
            ids["model"] = _MODEL_OF_PAGE.get(last, ids["model"])
            if kind := re.match(r"/console/(campaign|valuation|forecast)s/", pattern):
                ids["decision_id"] = ids[f"{kind[1]}_id"]
            if last == "rebuild":
                ids["dataset_id"] = ids["combined_id"]
            if pattern.startswith("/console/assets"):
                ids["name"] = "console"
            is_excused = any(re.fullmatch(each, f"{verb} {pattern}") for each in UNTIMED)
            if verb == method and not is_excused and {*re.findall(r"{(\w+)}", pattern)} <= {*ids}:
                paths.append(pattern.format(**ids))
        return paths


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=sweep.__doc__)
    parser.add_argument("--size", type=float, default=1, help="scales the rows and the columns")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--all", action="store_true", help="print every call, not just the worst")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="leadlift-bench-") as scratch:
        sweep(Path(scratch), asked.size, asked.shapes, asked.all)
