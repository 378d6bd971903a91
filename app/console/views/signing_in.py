from urllib.parse import urlsplit

from fastapi import APIRouter, Request, Response

from app.console.addresses import own_address
from app.console.forms.fields import Secret
from app.console.forms.form import Form
from app.console.pages import form_page, go_to, see
from app.console.visit import COOKIE, Anybody, Viewer
from app.platform.keys import sign_ins
from app.platform.runtime import Runtime

router = APIRouter(prefix="/console")


@router.api_route("/sign-in", methods=["GET", "POST"])
def sign_in(visit: Anybody, request: Request, next: str = "") -> Response:
    form = Form(visit, "Sign in", button="Sign in")
    hint = "The first start printed one. If it is lost, run “leadlift keys create” on the server."
    form.add(Secret("key", "API key", hint=hint, required=True))
    token = form.submit(dict, lambda sent: sign_ins.sign_in(visit.runtime, key=sent["key"]))
    response: Response = go_to(own_address(next) or "/") if token else form_page(visit, form)
    response.set_cookie(
        COOKIE,
        token or visit.token,
        max_age=int(sign_ins.LIFETIME.total_seconds()),
        httponly=True,
        samesite="lax",  # A link from a chat still opens its page. No GET changes anything.
        secure=_came_over_tls(visit.runtime, request),
    )
    return response


@router.post("/sign-out")
def sign_out(visit: Viewer) -> Response:
    sign_ins.sign_out(visit.runtime, visit.token)
    response = see("sign-in")
    response.delete_cookie(COOKIE)
    return response


def _came_over_tls(runtime: Runtime, request: Request) -> bool:
    """A proxy ends TLS. Its header needs no trust, since it only makes the cookie stricter."""
    public = urlsplit(runtime.settings.public_url or "")
    is_public = public.scheme == "https" and public.hostname == request.url.hostname
    return is_public or request.headers.get("x-forwarded-proto") == "https"
