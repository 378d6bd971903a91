"""Post/Redirect/Get for every form, so that Back and reload never send one again.

Where a view answers a browser's POST with a page, such as a refusal or a score, the page is kept
and the browser is sent to fetch it. Each draft has one such page, which its next POST replaces.
"""

from contextlib import suppress
from urllib.parse import quote

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse
from sqlalchemy.exc import SQLAlchemyError
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.console.addresses import UPLOADED, draft_in, new_draft, with_query
from app.console.pages import HEADERS, go_to
from app.console.visit import COOKIE
from app.platform.keys import sign_ins
from app.platform.keys.kept_pages import Page, PageSlot
from app.platform.runtime import Runtime

# Users' text cannot pass for these attributes, since a page escapes its quotes.
_SHOWN_ONCE = b'data-once="true"'
_FORM_OF_DRAFT = b'data-draft="%s"'


class RedirectAfterPost:
    def __init__(self, app: ASGIApp, runtime: Runtime) -> None:
        self._app, self._runtime = app, runtime

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, answer = Request(scope), self._app
        # The script's own requests ask for no type. They leave nothing in the browser's history.
        if "text/html" in request.headers.get("accept", "") and COOKIE in request.cookies:
            if request.method == "POST":
                return await self._post(request, receive, send)
            if page := await run_in_threadpool(self._kept_page, request):
                answer = HTMLResponse(page.body, page.status, HEADERS)
        await answer(scope, receive, send)

    async def _post(self, request: Request, receive: Receive, send: Send) -> None:
        held: list[Message] = []

        async def hold_a_page(message: Message) -> None:
            if message["type"] == "http.response.start":
                if Headers(scope=message).get("content-type", "").startswith("text/html"):
                    held.append(message)
                    return
                await run_in_threadpool(self._forget_page, request)
            if held:
                held.append(message)
            else:
                await send(message)

        await self._app(request.scope, receive, hold_a_page)
        if not held:
            return
        body = b"".join(message.get("body", b"") for message in held)
        page = Page(held[0]["status"], body, _SHOWN_ONCE in body)
        if target := await run_in_threadpool(self._keep, request, page):
            await go_to(target)(request.scope, receive, send)
        else:
            for message in held:
                await send(message)

    def _keep(self, request: Request, page: Page) -> str | None:
        """Where to fetch it. None for a stranger, who stores nothing, or with no database."""
        draft = draft_in(request.query_params)
        if not draft or _FORM_OF_DRAFT % draft.encode() not in page.body:
            # From a page without the form, Back has to lead to the form.
            self._forget_page(request)
            draft = new_draft()
        with suppress(SQLAlchemyError):
            if self._is_signed_in(request):
                self._slot(request, draft).put(page)
                path = quote(request.scope["path"], safe="/@")
                return with_query(f"{path}?{request.url.query}", draft=draft, **{UPLOADED: None})
        return None

    def _kept_page(self, request: Request) -> Page | None:
        if UPLOADED in request.query_params:
            self._forget_page(request)  # It was about the file that has now been replaced.
        elif (draft := draft_in(request.query_params)) and self._is_signed_in(request):
            return self._slot(request, draft).take()
        return None

    def _forget_page(self, request: Request) -> None:
        if draft := draft_in(request.query_params):
            with suppress(SQLAlchemyError):  # The answer to work that is done must still go out.
                self._slot(request, draft).clear()

    def _is_signed_in(self, request: Request) -> bool:
        return sign_ins.role_of(self._runtime, request.cookies[COOKIE]) is not None

    def _slot(self, request: Request, draft: str) -> PageSlot:
        name = f"{draft} {request.scope['path']}"
        return PageSlot(self._runtime, token=request.cookies[COOKIE], name=name)
