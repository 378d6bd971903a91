"""Sending the stored messages, each at least once, signed as Standard Webhooks has it."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import httpx
import sqlalchemy as sa
import structlog
from sqlalchemy.orm import Session, aliased
from standardwebhooks import Webhook

from app.api.alerts.messages import trial_body
from app.api.alerts.tables import AlertTarget, Delivery
from app.api.alerts.targets import endpoint_of, find_target
from app.errors import Problem
from app.platform.db import new_id, utc_now
from app.platform.jobs.handlers import periodic
from app.platform.runtime import Runtime

log = structlog.get_logger()

# Seconds before each further attempt. Together they outlast a receiver that is down for a weekend.
RETRY_WAITS = (2, 10, 60, 300, 1800, 7200, 18_000, 36_000, 86_400, 86_400)
_TIMEOUT = httpx.Timeout(15, connect=5)
_TARGETS_AT_ONCE = 8


@periodic(seconds=1)
def send_due_alerts(runtime: Runtime) -> None:
    """An alert's closing waits for its opening, so that a receiver ends in the right state."""
    earlier = aliased(Delivery)
    waits_its_turn = sa.exists().where(
        earlier.target_id == Delivery.target_id,
        earlier.alert_id == Delivery.alert_id,
        earlier.created_at < Delivery.created_at,
        earlier.status == "pending",
    )
    due = sa.select(AlertTarget, Delivery).join(Delivery).order_by(Delivery.created_at)
    queues: dict[AlertTarget, list[Delivery]] = {}
    with runtime.database.read() as session:
        due = due.where(Delivery.next_attempt_at <= utc_now(), ~waits_its_turn)
        for target, delivery in session.execute(due):
            queues.setdefault(target, []).append(delivery)
    with ThreadPoolExecutor(_TARGETS_AT_ONCE) as threads:
        list(threads.map(partial(_send_in_turn, runtime), queues, queues.values()))


def send_trial(runtime: Runtime, target_id: str) -> Delivery:
    """One attempt, at once, since somebody is waiting to see it arrive."""
    with runtime.database.read() as session:
        target = find_target(session, target_id)
    delivery = Delivery(id=new_id("msg"), target_id=target_id, body=trial_body(), attempts=0)
    error = _post(runtime, target, delivery)
    with runtime.database.write() as session:
        find_target(session, target_id)
        _record(session, delivery, error, waits=())
        session.add(delivery)
    return delivery


def _send_in_turn(runtime: Runtime, target: AlertTarget, deliveries: list[Delivery]) -> None:
    """It stops at a failure, so that a silent target holds the others up for one timeout only."""
    for delivery in deliveries:
        error = _post(runtime, target, delivery)
        with runtime.database.write() as session:
            if stored := session.get(Delivery, delivery.id, with_for_update=True):
                _record(session, stored, error, waits=RETRY_WAITS)
        if error or not stored or runtime.stopping.is_set():
            return


def _post(runtime: Runtime, target: AlertTarget, delivery: Delivery) -> str | None:
    """Why it failed, if it did. An answer's body and an error's words may quote the URL."""
    try:
        url, secret = endpoint_of(runtime, target)
    except Problem as problem:
        return problem.finding
    now = utc_now()
    headers = {
        "content-type": "application/json",
        "webhook-id": delivery.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(delivery.id, now, delivery.body),
    }
    try:
        with httpx.stream(
            "POST",
            url,
            content=delivery.body,
            headers=headers,
            timeout=_TIMEOUT,
            follow_redirects=False,
        ) as response:
            if response.is_success:
                return None
            redirect = ", a redirect, which was not followed" if response.is_redirect else ""
            return f"It answered HTTP {response.status_code}{redirect}."
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return f"It could not be reached ({type(error).__name__})."


def _record(
    session: Session, delivery: Delivery, error: str | None, *, waits: tuple[int, ...]
) -> None:
    """Of the messages that are done with, a target keeps only the last."""
    done = (Delivery.target_id == delivery.target_id, Delivery.status != "pending")
    session.execute(sa.delete(Delivery).where(*done))
    delivery.attempted_at, delivery.error, delivery.next_attempt_at = utc_now(), error, None
    if error is None:
        delivery.status = "delivered"
    elif delivery.attempts < len(waits):
        delivery.next_attempt_at = utc_now() + timedelta(seconds=waits[delivery.attempts])
    else:
        delivery.status = "failed"
    delivery.attempts += 1
    if error:
        log.warning("alert_not_delivered", target_id=delivery.target_id, attempts=delivery.attempts)
