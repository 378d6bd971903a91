from fastapi import APIRouter, Request, Response

from app.console.addresses import own_address
from app.console.forms.fields import Secret
from app.console.forms.form import Form
from app.console.pages import form_page, go_to, see
from app.console.visit import COOKIE, Anybody, Viewer
from app.platform.keys import sign_ins
from app.platform.web.public_address import asked_address

router = APIRouter(prefix="/console")


@router.api_route("/sign-in", methods=["GET", "POST"])
def sign_in(visit: Anybody, request: Request, next: str = "", unsent: bool = False) -> Response:
    form = Form(visit, "Sign in", button="Sign in")
    if unsent:
        form.hint = "Your session had ended, so nothing was done. Sign in, and then send it again."
    hint = "The first start printed one. If it is lost, run “leadlift keys create” on the server."
    form.add(Secret("key", "API key", hint=hint, required=True, signing_in=True))
    token = form.submit(dict, lambda sent: sign_ins.sign_in(visit.runtime, key=sent["key"]))
    response: Response = go_to(own_address(next) or "/") if token else form_page(visit, form)
    asked = asked_address(visit.runtime.settings, request.scope)
    response.set_cookie(
        COOKIE,
        token or visit.token,
        max_age=int(sign_ins.LIFETIME.total_seconds()),
        httponly=True,
        samesite="lax",  # A link from a chat still opens its page. No GET changes anything.
        secure=asked.scheme == "https",
        path=asked.prefix or "/",  # Other services on the host do not get it.
    )
    return response


@router.post("/sign-out")
def sign_out(visit: Viewer, request: Request) -> Response:
    sign_ins.sign_out(visit.runtime, visit.token)
    response = see("sign-in")
    response.delete_cookie(
        COOKIE, asked_address(visit.runtime.settings, request.scope).prefix or "/"
    )
    return response
