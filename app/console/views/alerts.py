"""What needs attention, what did, and where it is sent."""

from fastapi import APIRouter, Response

from app.api.alerts import service, targets
from app.api.alerts.delivery import send_trial
from app.api.alerts.schemas import AlertTargetRequest
from app.console.forms.fields import Text
from app.console.forms.form import Form
from app.console.pages import form_page, page, see
from app.console.visit import Admin, Viewer
from app.platform.outbound import entries_of
from app.platform.paging import Paging, PagingDep

router = APIRouter(prefix="/console/alerts")

_ALL = Paging(limit=1000)


@router.get("")
def show_alerts(visit: Viewer, paging: PagingDep) -> Response:
    closed, cursor = service.list_alerts(visit.runtime, paging=paging, open=False)
    return page(
        visit,
        "alerts",
        alerts=service.open_alerts(visit.runtime),
        closed=closed,
        cursor=cursor,
        targets=targets.list_targets(visit.runtime, paging=_ALL).items,
    )


@router.api_route("/targets", methods=["GET", "POST"])
def add_target(visit: Admin) -> Response:
    hint = "Each alert is posted there when it opens and when it closes. It holds no lead's data."
    form = Form(visit, "Send alerts to a webhook", hint=hint, button="Add the webhook")
    if origins := entries_of(visit.runtime.settings.alert_origins):
        hint = f"Such as a chat channel's incoming webhook. It must be at {' or '.join(origins)}."
    else:
        hint = "None is allowed yet. The operator lists them in LEADLIFT_ALERT_ORIGINS."
    form.add(Text("url", "Address", hint=hint, required=True, private=True))
    form.add(Text("name", "Name", hint="Optional. The address itself is not shown again."))
    made = form.submit(
        AlertTargetRequest.model_validate,
        lambda request: targets.create_target(visit.runtime, request),
    )
    return page(visit, "alert_target", made=made) if made else form_page(visit, form)


@router.post("/targets/{target_id}/test")
def send_a_test(visit: Admin, target_id: str) -> Response:
    send_trial(visit.runtime, target_id)
    return see("alerts")


@router.post("/targets/{target_id}/delete")
def delete_target(visit: Admin, target_id: str) -> Response:
    targets.delete_target(visit.runtime, target_id)
    return see("alerts")
