"""Adds whatever is missing of the demo, and leaves alone whatever is there.

A synthetic firm used to call every lead. It learns who buys, calls only the best of its new leads,
and measures with a control group what the calls added. It also forecasts its deals and values its
subscribers.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl
import sqlalchemy as sa
import structlog

from app.api.datasets.service import erase, names_of, store_table
from app.api.datasets.tables import Dataset
from app.api.decisions import examples
from app.api.decisions import service as decisions
from app.api.decisions.campaigns.results import record_results
from app.api.decisions.campaigns.schemas import ResultsRequest
from app.api.decisions.campaigns.service import CAMPAIGNS
from app.api.decisions.kind import DecisionKind
from app.api.decisions.registry import KINDS
from app.api.economics import DEMO_ECONOMICS
from app.api.models.registry import load_version
from app.api.models.schemas import TrainRequest
from app.api.models.service import train_now
from app.api.models.tables import NamedModel
from app.api.record.backdating import backdate
from app.demo import pipeline, shop, synthetic, website
from app.engine.tables.reading import read_file
from app.engine.tables.table import Table
from app.errors import Problem
from app.platform.db import utc_now
from app.platform.runtime import Runtime

log = structlog.get_logger()

# Oldest first. The console preselects the newest file that fits, so the new leads come last.
DATASETS: dict[str, tuple[str, Callable[[], pl.DataFrame]]] = {
    "demo-activity": ("Website visits", website.activity),
    "demo-orders": ("Orders of add-ons", shop.orders),
    "demo-customers": ("Subscribers", synthetic.customers),
    "demo-stages": ("The deals' changes of stage", pipeline.changes),
    "demo-deals": ("Deals", pipeline.deals),
    "demo-test": ("A test of a call against a discount", synthetic.randomised_test),
    "demo-closed": ("New leads, had all been called", synthetic.closed_leads),
    "demo-prospects": ("Past leads, all called", synthetic.prospects),
    "demo-leads": ("New leads", synthetic.leads),
}
_OUTCOMES = "demo-outcomes"
MODELS: list[dict[str, Any]] = [
    {
        "name": "demo",
        "dataset_id": "demo-prospects",
        "target": "won",
        "id_column": "lead_id",
        "features": [
            "source",
            "industry",
            "log(employees)",
            "site_visits",
            "requested_demo",
            "acq_spend",
            "acq_spend^2",
        ],
    },
    *(
        {"name": "demo-versions", "dataset_id": "demo-prospects", "target": "won", "features": each}
        for each in (["source"], ["source", "site_visits", "requested_demo"])
    ),
    {
        "name": "demo-churn",
        "dataset_id": "demo-customers",
        "target": "churned",
        "id_column": "customer_id",
        "features": ["plan", "seats", "support_tickets"],
        "tenure_column": "tenure_months",
        "leavers_within": "all",
    },
    {
        "name": "demo-uplift",
        "dataset_id": "demo-test",
        "target": "won",
        "id_column": "lead_id",
        "features": ["log(employees)", "site_visits", "requested_demo"],
        "treatment_column": "offer",
        "control": "none",
    },
    {
        "name": "demo-purchases",
        "kind": "purchases",
        "dataset_id": "demo-orders",
        "id_column": "customer_id",
        "date_column": "date",
        "amount_column": "amount",
        "features": ["channel"],
    },
    {
        "name": "demo-deals",
        "dataset_id": "demo-deals",
        "target": "stage",
        "positive": ["Won"],
        "negative": ["Lost"],
        "id_column": "deal_id",
        "features": ["source", "log(amount)"],
    },
]
CAMPAIGN: dict[str, Any] = {
    "name": "Calls to the new leads (synthetic)",
    "model": "demo",
    "dataset_id": "demo-leads",
    "economics": DEMO_ECONOMICS,
    "budget": 60000,
    "where": [{"column": "opted_out", "op": "ne", "value": "yes"}],
    "explore_fraction": 0.05,
    "holdout_fraction": 0.2,
}
VALUATION: dict[str, Any] = {
    "name": "Subscribers over five years (synthetic)",
    "model": "demo-churn",
    "dataset_id": "demo-customers",
    "value_column": "monthly_revenue",
    "cost_column": "monthly_cost",
    "period": "month",
    "horizon": 60,
    "annual_discount_rate": 0.1,
    "acquisition_cost": 2500,
}
FORECAST = next(iter(examples.FORECASTS.values())) | {"name": "Open deals by team (synthetic)"}


def install(runtime: Runtime) -> None:
    """Each part is stored in one transaction, and needs no worker."""
    with runtime.database.exclusive("demo"):
        present = names_of(runtime, DATASETS)
        with runtime.database.read() as session:
            models = set(session.scalars(sa.select(NamedModel.name)))
        for dataset_id, (name, generate) in DATASETS.items():
            if dataset_id not in present:
                _store(runtime, dataset_id, name, generate())
        for request in map(TrainRequest.model_validate, MODELS):
            if request.name not in models:
                train_now(runtime, request=request)
        if "demo" not in models:
            _add_track_record(runtime)
        _decide(runtime, KINDS["valuation"], VALUATION)
        _decide(runtime, KINDS["forecast"], FORECAST)
        _run_the_campaign(runtime)


@contextmanager
def _as_uploaded(runtime: Runtime, rows: pl.DataFrame) -> Iterator[Table]:
    with runtime.storage.workspace() as workspace:
        path = workspace / "rows.csv"
        rows.write_csv(path)
        with path.open("rb") as file:
            yield read_file(file, workspace=workspace)


def _store(runtime: Runtime, dataset_id: str, name: str, rows: pl.DataFrame) -> None:
    with _as_uploaded(runtime, rows) as table:
        store_table(runtime, table=table, name=f"{name} (synthetic)", dataset_id=dataset_id)


def _add_track_record(runtime: Runtime) -> None:
    with _as_uploaded(runtime, synthetic.recent_leads(utc_now().date())) as leads:
        arrivals = leads.dates("created").values
        backdate(runtime, version=load_version(runtime, "demo"), leads=leads, days=arrivals)


def _run_the_campaign(runtime: Runtime) -> None:
    """The outcomes depend on whom it calls, so a new campaign gets new ones."""
    is_new = _decide(runtime, CAMPAIGNS, CAMPAIGN)
    if not is_new and names_of(runtime, [_OUTCOMES]):
        return
    called: list[str] = []
    with _unless_refused("contacts"):
        contacts = b"".join(CAMPAIGNS.download(runtime, "demo-campaign"))
        called = pl.read_csv(contacts, columns=["lead_id"])["lead_id"].to_list()
    with runtime.database.write() as session:
        stale = sa.select(Dataset.id).filter_by(results_of="demo-campaign")
        for dataset_id in (_OUTCOMES, *(session.scalars(stale).all() if is_new else ())):
            erase(runtime, session, dataset_id)
    _store(runtime, _OUTCOMES, "Outcomes of the new leads", synthetic.outcomes(called))
    if is_new:
        request = ResultsRequest(dataset_id=_OUTCOMES)
        with _unless_refused("results"):
            record_results(runtime, campaign_id="demo-campaign", request=request)


@contextmanager
def _unless_refused(part: str) -> Iterator[None]:
    """The user may have given a demo model's name to a model of their own."""
    try:
        yield
    except Problem as problem:
        log.warning("demo_part_left_out", part=part, cause=problem.code)


def _decide(runtime: Runtime, kind: DecisionKind[Any, Any], settings: dict[str, Any]) -> bool:
    """Whether it had to be made."""
    decision_id = f"demo-{kind.name}"
    with runtime.database.read() as session:
        present = session.get(kind.table, decision_id)
    if present and present.dataset_id:
        return False
    with _unless_refused(decision_id):
        request = kind.request.model_validate(settings)
        decision = kind.draft(runtime, request)
        if present:
            # Drafted afresh, or a campaign would go by the results of the one that it replaces.
            kind.delete(runtime, decision_id)
            decision = kind.draft(runtime, request)
        result = kind.work_out(runtime, decision, lambda _: None)
        decision.id = decision_id
        decisions.add_finished(runtime, decision=decision, result=result)
        return True
    return False
