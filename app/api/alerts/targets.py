"""Where alerts are sent."""

import base64
import secrets
from typing import NamedTuple

import orjson
import sqlalchemy as sa
from cryptography.fernet import InvalidToken
from sqlalchemy.orm import Session

from app.api.alerts.schemas import (
    AlertTargetAnswer,
    AlertTargetRequest,
    DeliveryAnswer,
    NewAlertTarget,
)
from app.api.alerts.tables import AlertTarget, Delivery
from app.errors import Problem
from app.platform.db import new_id
from app.platform.outbound import entries_of, listed_origin, origin_of
from app.platform.paging import Page, Paging, read_page
from app.platform.runtime import Runtime

_PURPOSE = "alert targets"


class Endpoint(NamedTuple):
    url: str
    secret: str


def create_target(runtime: Runtime, request: AlertTargetRequest) -> NewAlertTarget:
    origin = _allowed_origin(runtime, request.url)
    secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    target = AlertTarget(
        id=new_id("target"),
        name=request.name or origin.partition("://")[2],
        origin=origin,
        sealed_secrets=runtime.cipher(_PURPOSE).encrypt(orjson.dumps([request.url, secret])),
    )
    with runtime.database.write() as session:
        session.add(target)
    stored = AlertTargetAnswer.model_validate(target)
    return NewAlertTarget(**dict(stored), url=request.url, secret=secret)


def list_targets(runtime: Runtime, *, paging: Paging) -> Page[AlertTargetAnswer]:
    with runtime.database.read() as session:
        order = (AlertTarget.created_at, AlertTarget.id)
        targets, cursor = read_page(session, sa.select(AlertTarget), paging, order=order)
        return Page(items=[_described(session, each) for each in targets], next_cursor=cursor)


def describe_target(runtime: Runtime, target_id: str) -> AlertTargetAnswer:
    with runtime.database.read() as session:
        return _described(session, find_target(session, target_id))


def delete_target(runtime: Runtime, target_id: str) -> None:
    with runtime.database.write() as session:
        find_target(session, target_id)
        session.execute(sa.delete(AlertTarget).filter_by(id=target_id))


def find_target(session: Session, target_id: str) -> AlertTarget:
    if target := session.get(AlertTarget, target_id):
        return target
    finding, remedy = "There is no such alert target.", "GET /v1/alert-targets lists them."
    raise Problem("alert_target_not_found", finding, remedy=remedy, status=404)


def endpoint_of(runtime: Runtime, target: AlertTarget) -> Endpoint:
    """Its origin is checked at each use, since the operator may have withdrawn it."""
    try:
        endpoint = Endpoint(*orjson.loads(runtime.cipher(_PURPOSE).decrypt(target.sealed_secrets)))
    except InvalidToken:
        finding = "The target was stored under another LEADLIFT_SECRET_KEY or secret.key."
        raise Problem("secrets_unreadable", finding, status=409) from None
    _allowed_origin(runtime, endpoint.url)
    return endpoint


def _allowed_origin(runtime: Runtime, url: str) -> str:
    if origin := listed_origin(url, entries_of(runtime.settings.alert_origins)):
        return origin
    finding = "The address must start with http:// or https://, and hold no user name or password."
    if origin := origin_of(url):
        finding = (
            f"{origin} is not allowed. Alerts go only to the origins that the operator lists in "
            "LEADLIFT_ALERT_ORIGINS."
        )
    raise Problem("alert_address_not_allowed", finding, fields=["url"])


def _described(session: Session, target: AlertTarget) -> AlertTargetAnswer:
    sent = sa.select(Delivery).where(Delivery.target_id == target.id, Delivery.attempts > 0)
    answer = AlertTargetAnswer.model_validate(target)
    if last := session.scalar(sent.order_by(Delivery.attempted_at.desc()).limit(1)):
        answer.last_delivery = DeliveryAnswer.model_validate(last)
    return answer
