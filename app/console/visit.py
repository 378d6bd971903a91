"""Who asks for a page, and whether a posted form came from one of ours."""

import hmac
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import FormData

from app.console.addresses import UPLOADED, draft_in, new_draft, with_query
from app.errors import Problem
from app.platform.keys import sign_ins
from app.platform.keys.tables import Role
from app.platform.runtime import Runtime, RuntimeDep
from app.platform.web.paths import viewers_change_nothing

COOKIE = "leadlift_session"
MOST_FILES = 20
# A tick for each column of the widest table, and the form's other fields.
_MOST_FIELDS = 10_000


class NotSignedIn(Exception):
    def __init__(self, wanted: str | None, *, sent_a_form: bool) -> None:
        self.wanted, self.sent_a_form = wanted, sent_a_form


@dataclass(frozen=True)
class Visit:
    """Before signing in, `token` stands for no key and `role` is None."""

    runtime: Runtime
    token: str
    role: Role | None
    path: str
    query: str
    draft: str
    uploaded: list[str]
    posted: FormData | None = None

    @property
    def is_admin(self) -> bool:
        return self.role == "admin"

    @property
    def here(self) -> str:
        """Leads back to this page, and to what has been typed into its form."""
        return with_query(self.afresh, draft=self.draft)

    @property
    def afresh(self) -> str:
        return with_query(f"{self.path}?{self.query}", draft=None, **{UPLOADED: None})

    @property
    def csrf_token(self) -> str:
        """Only a page that was sent to the cookie's owner can hold this."""
        return hmac.new(self.token.encode(), b"form", "sha256").hexdigest()


def _visits(needs: Literal["nothing", "viewer", "admin"]) -> Callable[..., AsyncIterator[Visit]]:
    async def visit(runtime: RuntimeDep, request: Request) -> AsyncIterator[Visit]:
        token = request.cookies.get(COOKIE)
        role = await run_in_threadpool(sign_ins.role_of, runtime, token) if token else None
        path, query = quote(request.scope["path"], safe="/@"), request.url.query
        draft = draft_in(request.query_params)
        uploaded = request.query_params.get(UPLOADED, "").split(",")[:MOST_FILES]
        found = Visit(
            runtime,
            token or sign_ins.new_token(),
            role,
            path,
            query,
            draft=draft or new_draft(),
            uploaded=list(filter(None, uploaded)),
        )
        if role is None and needs != "nothing":
            # A button's address takes only a POST, so there is no page to come back to.
            is_a_page = "GET" in request.scope["route"].methods and (path != "/" or draft)
            wanted = with_query(f"{path}?{query}") if is_a_page else None
            raise NotSignedIn(wanted, sent_a_form=request.method == "POST")
        if role != "admin" and needs == "admin":
            raise viewers_change_nothing()
        if request.method != "POST":
            yield found
            return
        # Another port or subdomain gets past SameSite, and can even set our cookie.
        if request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            raise _not_our_form()
        async with request.form(max_files=MOST_FILES, max_fields=_MOST_FIELDS) as posted:
            if not hmac.compare_digest(str(posted.get("csrf")).encode(), found.csrf_token.encode()):
                raise _not_our_form()
            yield replace(found, posted=posted)

    return visit


def _not_our_form() -> Problem:
    detail = (
        "This form is from an earlier session or another site, so nothing was done. Go back and "
        "send it again. Your browser has to accept cookies."
    )
    return Problem("stale_form", detail, status=403)


Anybody = Annotated[Visit, Depends(_visits("nothing"))]
Viewer = Annotated[Visit, Depends(_visits("viewer"))]
Admin = Annotated[Visit, Depends(_visits("admin"))]
