from fastapi import APIRouter, Response

from app.console.forms.fields import Choice, Option, Text
from app.console.forms.form import Form
from app.console.pages import form_page, see
from app.console.visit import Admin
from app.platform.keys import service
from app.platform.keys.schemas import KeyRequest
from app.platform.paging import PagingDep

router = APIRouter(prefix="/console/keys")

_ROLES = [
    Option("viewer", "Viewer", "Reads and downloads, and changes nothing."),
    Option("score", "Score", "For a web form or an automation. It only scores leads."),
    Option("admin", "Admin", "Does everything, and makes keys."),
]


@router.api_route("", methods=["GET", "POST"])
def manage_keys(visit: Admin, paging: PagingDep) -> Response:
    form = Form(visit, "Keys", button="Make a key")
    form.add(Text("name", "Who will use it", required=True))
    form.add(Choice("role", "Role", options=_ROLES, default="viewer", required=True, in_sight=True))
    made = form.submit(
        KeyRequest.model_validate,
        lambda request: service.create_key(visit.runtime, name=request.name, role=request.role),
    )
    keys, cursor = service.list_keys(visit.runtime, paging=paging)
    return form_page(visit, form, "keys", made=made, keys=keys, cursor=cursor)


@router.post("/{key_id}/revoke")
def revoke_key(visit: Admin, key_id: str) -> Response:
    service.revoke_key(visit.runtime, key_id=key_id)
    return see("keys")
