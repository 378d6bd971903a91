"""Opening and closing alerts. A change of state and its messages commit together, once."""

from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.orm import Session

from app.api.alerts.messages import alert_body
from app.api.alerts.tables import Alert, AlertCode, AlertTarget, Delivery
from app.platform.db import new_id, utc_now
from app.platform.jobs.handlers import periodic
from app.platform.paging import Paging, read_page
from app.platform.runtime import Runtime

PROMOTION_SHOWN_FOR = timedelta(days=3)  # One on a Friday is still there on Monday.

_IS_OPEN = Alert.closed_at.is_(None)


def set_alert(
    runtime: Runtime,
    session: Session,
    code: AlertCode,
    message: str | None,
    *,
    model: str,
    sync_id: str | None = None,
) -> None:
    """Say that a condition holds, in `message`, or with None that it does not.

    Call it late in a write transaction, as often as the condition is judged. An alert that is
    open already only takes the new words. They leave the service, so they must quote no cell.
    """
    alert = session.scalar(_locked(runtime, session, model, sync_id).where(Alert.code == code))
    if alert and message:
        alert.message, alert.model = message, model
    elif alert:
        _close(runtime, session, alert)
    elif message:
        alert = Alert(id=new_id("alert"), code=code, model=model, sync_id=sync_id, message=message)
        session.add(alert)
        session.flush()
        _announce(runtime, session, alert)


def note_promotion(runtime: Runtime, session: Session, *, model: str, message: str) -> None:
    """Each promotion is news, and ends the one before it."""
    set_alert(runtime, session, "version_promoted", None, model=model)
    set_alert(runtime, session, "version_promoted", message, model=model)


def close_alerts(
    runtime: Runtime, session: Session, *, model: str, sync_id: str | None = None
) -> None:
    """For a model or a sync that is being deleted."""
    for alert in session.scalars(_locked(runtime, session, model, sync_id)).all():
        alert.message += f" The {'sync' if sync_id else 'model'} has been deleted."
        _close(runtime, session, alert)


def open_alerts(runtime: Runtime) -> list[Alert]:
    """Trouble first, and then the newest."""
    order = (Alert.code == "version_promoted", Alert.opened_at.desc())
    with runtime.database.read() as session:
        return list(session.scalars(sa.select(Alert).where(_IS_OPEN).order_by(*order)))


def list_alerts(
    runtime: Runtime, *, paging: Paging, open: bool | None = None, model: str | None = None
) -> tuple[list[Alert], str | None]:
    query = sa.select(Alert)
    if open is not None:
        query = query.where(_IS_OPEN if open else ~_IS_OPEN)
    if model is not None:
        query = query.where(Alert.model == model)
    with runtime.database.read() as session:
        return read_page(session, query, paging, order=(Alert.opened_at, Alert.id))


@periodic(seconds=60)
def close_old_promotions(runtime: Runtime) -> None:
    now = utc_now()
    old = (_IS_OPEN, Alert.code == "version_promoted", Alert.opened_at < now - PROMOTION_SHOWN_FOR)
    with runtime.database.write() as session:
        session.execute(sa.update(Alert).where(*old).values(closed_at=now))


def _locked(
    runtime: Runtime, session: Session, model: str, sync_id: str | None
) -> sa.Select[Alert]:
    """The open ones. A sync's stay its own when it is given another model."""
    runtime.database.lock(session, f"alerts {sync_id or model}")
    query = sa.select(Alert).where(_IS_OPEN).filter_by(sync_id=sync_id)
    return query if sync_id else query.filter_by(model=model)


def _close(runtime: Runtime, session: Session, alert: Alert) -> None:
    alert.closed_at = utc_now()
    if alert.code != "version_promoted":  # Its end is no news.
        _announce(runtime, session, alert)


def _announce(runtime: Runtime, session: Session, alert: Alert) -> None:
    body, now = alert_body(runtime.settings, alert), utc_now()
    targets = sa.select(AlertTarget.id).with_for_update(read=True, key_share=True)
    session.add_all(
        Delivery(
            id=new_id("msg"),
            target_id=target_id,
            alert_id=alert.id,
            body=body,
            created_at=now,
            next_attempt_at=now,
        )
        for target_id in session.scalars(targets).all()
    )
