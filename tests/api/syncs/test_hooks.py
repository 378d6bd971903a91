"""HubSpot's signed calls."""

import base64
import hmac
import json
import time

import pytest

from tests.api.syncs.leads import api_scores, assert_scored, new_sync, open_leads, runs, stage_model
from tests.support.api import ok, refused
from tests.support.needs import eventually


def call(service, hubspot, path, payload, *, secret=None, age=0, signed_for=None, headers=()):
    body, stamp = json.dumps(payload), str(int((time.time() - age) * 1000))
    message = f"POST{signed_for or service.url + path}{body}{stamp}"
    digest = hmac.digest((secret or hubspot.client_secret).encode(), message.encode(), "sha256")
    signature = {
        "X-HubSpot-Signature-v3": base64.b64encode(digest).decode(),
        "X-HubSpot-Request-Timestamp": stamp,
    }
    with service.client_with(None) as stranger:
        return stranger.post(path, content=body, headers=signature | dict(headers))


def event(lead_id, kind="propertyChange", **more):
    return {"eventId": 1, "subscriptionType": f"contact.{kind}", "objectId": int(lead_id), **more}


def action(lead_id, properties):
    contact = {"objectId": int(lead_id), "objectType": "CONTACT", "properties": properties}
    return {"callbackId": "ap-1", "origin": {"portalId": 1}, "object": contact, "inputFields": {}}


def test_events_are_answered_at_once_scored_later_and_do_not_loop(service, hubspot):
    api, ids = service.client, hubspot.load(open_leads(5))
    model = stage_model(api)
    sync = new_sync(api, hubspot, model)
    path = f"/v1/hooks/hubspot/events/{sync['connection_id']}"
    events = [
        event(ids[0], "creation"),
        event(ids[0], propertyName="size", propertyValue="an outdated value"),
        {"eventType": "contact.propertyChange", "objectId": int(ids[1]), "propertyName": "size"},
        event(ids[2], "deletion"),
        event("999999"),
    ]
    with hubspot.lock:  # The CRM answers nothing meanwhile.
        assert ok(call(service, hubspot, path, events), 202) == {"queued": 3}
    [first] = eventually(lambda: [run for run in runs(api, sync) if run["status"] == "ready"])
    assert (first["trigger"], first["read"], first["written"]) == ("webhook", 2, 2)
    assert_scored(api, hubspot, model, ids[:2])

    echoes = [event(i, propertyName=name) for i, values in hubspot.writes for name in values]
    assert ok(call(service, hubspot, path, echoes)) == {"queued": 0}
    ok(call(service, hubspot, path, [event(ids[0], propertyName="lastmodifieddate")]))
    eventually(lambda: [run["status"] for run in runs(api, sync)] == ["ready", "ready"])
    assert len(hubspot.writes) == 2


def test_the_workflow_action_returns_the_apis_score(sqlite_service, api, hubspot):
    model = stage_model(api)  # Of its own, since it reads the model's score log.
    [lead_id] = hubspot.load([{"size": 80.5, "source": "web"}])
    path = f"/v1/hooks/hubspot/action/{new_sync(api, hubspot, model)['id']}"

    def outputs(contact, properties):
        return ok(call(sqlite_service, hubspot, path, action(contact, properties)))["outputFields"]

    sent = {"size": "12.345", "source": "referral"}
    score, stored = api_scores(api, model, [sent, hubspot.leads[lead_id]])
    assert outputs(lead_id, sent) == {
        "probability": round(score["probability"], 6),
        "percentile": score["percentile"],
        "grade": score["grade"],
        "reasons": "; ".join(score["reasons"]),
        "version": f"{model}@1",
        "hs_execution_state": "SUCCESS",
    }
    assert hubspot.calls_to("/batch/read") == []
    assert outputs(lead_id, {"size": "80.5"})["probability"] == round(stored["probability"], 6)
    failure = outputs(lead_id, sent | {"size": "many"})
    assert (failure["hs_execution_state"], "many" in failure["error"]) == ("FAIL_CONTINUE", True)
    assert outputs("5", {})["hs_execution_state"] == "FAIL_CONTINUE"
    assert hubspot.writes == []
    logged = ok(api.get(f"/v1/models/{model}/scores", params={"id": lead_id}))["items"]
    assert [each["grade"] for each in logged] == [stored["grade"], score["grade"]]
    refused(call(sqlite_service, hubspot, path, {"object": {"objectId": 1}}), 422)


@pytest.mark.parametrize("hook", ["events/{connection_id}", "action/{id}"])
def test_a_call_without_a_right_and_fresh_signature_is_refused(
    sqlite_service, api, hubspot, model, hook
):
    path = "/v1/hooks/hubspot/" + hook.format(**new_sync(api, hubspot, model))
    for fault in (
        {"secret": "another"},
        {"age": 310},
        {"age": -310},
        {"signed_for": f"{sqlite_service.url}/v1/hooks/hubspot/other"},
        {"headers": {"X-HubSpot-Signature-v3": ""}},
    ):
        refused(call(sqlite_service, hubspot, path, [], **fault), 401, "invalid_signature")
    refused(call(sqlite_service, hubspot, f"{path}0", []), 401, "invalid_signature")
    refused(api.post(path, json=[]), 401, "invalid_signature")
    assert hubspot.calls == []


@pytest.mark.parametrize(
    ("public", "headers"),
    [
        ("https://scores.example", {"Host": "scores.example"}),
        (
            "https://edge.example/lift",
            {
                "X-Forwarded-Proto": "https",
                "X-Forwarded-Host": "edge.example, inner.example",
                "X-Forwarded-Prefix": "/lift/",
            },
        ),
    ],
)
def test_the_signature_holds_behind_a_proxy(sqlite_service, api, hubspot, model, public, headers):
    path = f"/v1/hooks/hubspot/events/{new_sync(api, hubspot, model)['connection_id']}"
    signing = {"signed_for": f"{public}{path}?by=a@b", "headers": headers}
    ok(call(sqlite_service, hubspot, f"{path}?by=a%40b", [], **signing), 202)
