from collections.abc import Iterator
from typing import Annotated, get_args

import sqlalchemy as sa
from fastapi import APIRouter, Path, Query, Response
from prometheus_client.core import GaugeMetricFamily, Metric
from sqlalchemy.orm import Session

from app.api.alerts import service, targets
from app.api.alerts.delivery import send_trial
from app.api.alerts.schemas import (
    AlertAnswer,
    AlertTargetAnswer,
    AlertTargetRequest,
    DeliveryAnswer,
    NewAlertTarget,
)
from app.api.alerts.tables import Alert, AlertCode, Delivery
from app.platform.paging import Page, PagingDep
from app.platform.runtime import RuntimeDep
from app.platform.web.metrics import stored_metrics

router = APIRouter(prefix="/v1", tags=["Alerts"])

TargetId = Annotated[str, Path(description="The target's `id`.")]


@router.get("/alerts")
def list_alerts(
    runtime: RuntimeDep,
    paging: PagingDep,
    open: Annotated[bool | None, Query(description="Only the open ones, or the closed.")] = None,
    model: Annotated[str | None, Query(description="Only those of this model.")] = None,
) -> Page[AlertAnswer]:
    """What needs attention or did, newest first. Each alert opens once and closes once."""
    alerts, cursor = service.list_alerts(runtime, paging=paging, open=open, model=model)
    return Page(items=[AlertAnswer.model_validate(each) for each in alerts], next_cursor=cursor)


@router.post("/alert-targets", status_code=201)
def create_alert_target(runtime: RuntimeDep, body: AlertTargetRequest) -> NewAlertTarget:
    """From now on, send each alert's opening and closing to a URL, as a signed webhook."""
    return targets.create_target(runtime, body)


@router.get("/alert-targets")
def list_alert_targets(runtime: RuntimeDep, paging: PagingDep) -> Page[AlertTargetAnswer]:
    """Where alerts are sent, and how the last message to each fared."""
    return targets.list_targets(runtime, paging=paging)


@router.get("/alert-targets/{target_id}")
def get_alert_target(runtime: RuntimeDep, target_id: TargetId) -> AlertTargetAnswer:
    """One target, and how the last message to it fared."""
    return targets.describe_target(runtime, target_id)


@router.post("/alert-targets/{target_id}/test")
def send_test_alert(runtime: RuntimeDep, target_id: TargetId) -> DeliveryAnswer:
    """Send a test message now, once, and say how it fared."""
    return DeliveryAnswer.model_validate(send_trial(runtime, target_id))


@router.delete("/alert-targets/{target_id}", status_code=204, response_class=Response)
def delete_alert_target(runtime: RuntimeDep, target_id: TargetId) -> None:
    """Send nothing more to it, not even the messages that still wait."""
    targets.delete_target(runtime, target_id)


@stored_metrics
def _gauges(session: Session) -> Iterator[Metric]:
    """Every code has a sample, so that a rule can tell none from no data."""
    tallies = sa.select(Alert.code, sa.func.count()).filter_by(closed_at=None).group_by(Alert.code)
    counts = dict(session.execute(tallies).all())
    alerts = GaugeMetricFamily("leadlift_alerts_open", "Alerts that are open.", labels=["code"])
    for code in get_args(AlertCode):
        alerts.add_metric([code], counts.get(code, 0))
    yield alerts
    waiting = session.scalar(sa.select(sa.func.count()).where(Delivery.status == "pending"))
    yield GaugeMetricFamily(
        "leadlift_alert_deliveries_pending", "Webhooks that wait to be sent.", value=waiting
    )
