"""The training requests that /docs offers, which run against the demo."""

from typing import Any

_WINS = {"dataset_id": "demo-prospects", "target": "won"}
_CHURN = {"dataset_id": "demo-customers", "target": "churned"}

TRAINING: dict[str, dict[str, Any]] = {
    "Which leads buy": {"name": "my-first-model", **_WINS},
    "Which customers leave": {"name": "my-churn", **_CHURN},
    "When customers leave, by their tenure": {
        "name": "my-tenure",
        **_CHURN,
        "tenure_column": "tenure_months",
        "leavers_within": "all",
    },
    "How large an order is": {
        "name": "my-order-size",
        "dataset_id": "demo-prospects",
        "target": "first_order",
        "kind": "linear",
    },
    "Who buys, and for how much (two stages)": {
        "name": "my-two-stages",
        **_WINS,
        "second_stage": {"target": "first_order"},
    },
    "Whom an offer persuades (uplift)": {
        "name": "my-uplift",
        "dataset_id": "demo-test",
        "target": "won",
        "treatment_column": "offer",
        "control": "none",
    },
    "Purchases to come, from an order log": {
        "name": "my-shop",
        "dataset_id": "demo-orders",
        "kind": "purchases",
        "id_column": "customer_id",
        "date_column": "date",
        "amount_column": "amount",
    },
    "With columns of my choice": {
        "name": "my-columns",
        **_WINS,
        "features": ["source", "log(employees)", "requested_demo"],
    },
    "Like an earlier model, on newer data": {
        "name": "my-retrained",
        "dataset_id": "demo-closed",
        "like": "demo",
    },
}
