"""Changes of state and their webhooks, in the test's own process and on both databases."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
import sqlalchemy as sa
from standardwebhooks import Webhook

from app.api.alerts import service, targets
from app.api.alerts.delivery import RETRY_WAITS, send_due_alerts, send_trial
from app.api.alerts.messages import as_plain_text
from app.api.alerts.schemas import AlertTargetRequest
from app.api.alerts.tables import Alert, Delivery
from app.errors import Problem
from app.platform.db import utc_now
from app.platform.paging import Paging
from tests.support.receiver import Receiver


@pytest.fixture
def receiver(runtime, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with closing(Receiver()) as made:
        runtime.settings.alert_origins = made.url
        yield made


@pytest.fixture
def target(runtime, receiver):
    return targets.create_target(runtime, AlertTargetRequest(url=f"{receiver.url}/T0KEN"))


def say(runtime, message):
    with runtime.database.write() as session:
        service.set_alert(runtime, session, "track_record_off", message, model="leads")


def send_without_waiting(runtime):
    with runtime.database.write() as session:
        session.execute(
            sa.update(Delivery).filter_by(status="pending").values(next_attempt_at=utc_now())
        )
    send_due_alerts(runtime)


def test_many_writers_open_it_once_and_close_it_once(runtime, receiver, target):
    for message in ("Off.", None):
        with ThreadPoolExecutor(6) as threads:
            list(threads.map(say, [runtime] * 12, [message] * 12))
        send_due_alerts(runtime)
    [alert], _ = service.list_alerts(runtime, paging=Paging())
    sent = [Webhook(target.secret).verify(each.body, each.headers) for each in receiver.received]
    assert [(each["type"], each["data"]["id"]) for each in sent] == [
        ("alert.opened", alert.id),
        ("alert.closed", alert.id),
    ]


def test_a_transaction_that_fails_opens_and_sends_nothing(runtime, receiver, target):
    with pytest.raises(ZeroDivisionError), runtime.database.write() as session:
        service.set_alert(runtime, session, "run_failed", "Failed.", model="leads")
        raise ZeroDivisionError
    send_due_alerts(runtime)
    assert (service.open_alerts(runtime), receiver.received) == ([], [])


def test_retries_keep_the_id_and_the_order_and_follow_no_redirect(runtime, receiver, target):
    receiver.statuses += [500, 307]
    say(runtime, "Off.")
    say(runtime, None)
    send_due_alerts(runtime)
    last = targets.describe_target(runtime, target.id).last_delivery
    assert (last.status, last.attempts) == ("pending", 1) and "500" in last.error
    assert last.next_attempt_at - last.attempted_at >= timedelta(seconds=RETRY_WAITS[0])
    for _ in range(4):
        send_without_waiting(runtime)
    kinds = [each.json["type"] for each in receiver.received]
    ids = [each.headers["webhook-id"] for each in receiver.received]
    assert kinds == ["alert.opened"] * 3 + ["alert.closed"]
    assert ids[:3] == [last.id] * 3 and ids[3] != last.id
    assert {each.path for each in receiver.received} == {"/T0KEN"}
    assert targets.describe_target(runtime, target.id).last_delivery.status == "delivered"


def test_it_gives_up_in_the_end(runtime, receiver, target):
    receiver.statuses += [503] * 20
    say(runtime, "Off.")
    for _ in range(len(RETRY_WAITS) + 3):
        send_without_waiting(runtime)
    last = targets.describe_target(runtime, target.id).last_delivery
    assert (last.status, len(receiver.received)) == ("failed", len(RETRY_WAITS) + 1)


def test_only_a_listed_origin_is_taken_and_a_withdrawn_one_gets_nothing(runtime, receiver, target):
    port = receiver.url.rpartition(":")[2]
    for url in (f"https://127.0.0.1:{port}/", f"http://me:T0KEN@127.0.0.1:{port}/", "T0KEN"):
        with pytest.raises(Problem) as refusal:
            targets.create_target(runtime, AlertTargetRequest(url=url))
        assert refusal.value.code == "alert_address_not_allowed"
        assert "T0KEN" not in refusal.value.detail
    runtime.settings.alert_origins = ""
    say(runtime, "Off.")
    send_due_alerts(runtime)
    assert send_trial(runtime, target.id).status == "failed"
    assert receiver.received == []


def test_a_promotion_ends_at_the_next_or_in_time_and_its_end_is_not_sent(runtime, receiver, target):
    for _ in range(2):
        with runtime.database.write() as session:
            service.note_promotion(runtime, session, model="leads", message="Live.")
    service.close_old_promotions(runtime)
    assert len(service.open_alerts(runtime)) == 1
    with runtime.database.write() as session:
        session.execute(sa.update(Alert).values(opened_at=utc_now() - timedelta(days=4)))
    service.close_old_promotions(runtime)
    send_due_alerts(runtime)
    assert service.open_alerts(runtime) == []
    assert [each.json["type"] for each in receiver.received] == ["alert.opened"] * 2


def test_a_name_calls_nobody_and_links_nowhere():
    text = as_plain_text("<!channel> @here #sales [a](https://a.example) www.b.example\n&lt; 3.5%")
    assert not re.search(r"[<>\[\]&\n]|[@#]\w|://|\.[a-z]", text)
    assert "3.5%" in text and "@here" in text.replace("\u2060", "")
