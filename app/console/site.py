"""The console as one application, which answers every refusal with a page."""

from pathlib import Path
from typing import Literal

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from app.api.reports.pages import STYLE
from app.console.forms.mistakes import in_plain_words
from app.console.pages import problem_page, see
from app.console.redirecting import RedirectAfterPost
from app.console.views import (
    alerts,
    campaigns,
    checking,
    combining,
    connections,
    decisions,
    files,
    forecasts,
    home,
    importing,
    jobs,
    keys,
    models,
    privacy,
    record,
    results,
    scoring,
    sharing,
    signing_in,
    sql,
    sync_form,
    syncs,
    training,
    uploading,
    valuations,
    what_if,
)
from app.console.visit import NotSignedIn
from app.errors import Problem
from app.platform.faults import as_problem
from app.platform.runtime import Runtime
from app.platform.web.problems import from_framework

_VIEWS = (
    home, signing_in, uploading, files, combining, training, models, scoring, checking,
    sql, what_if,
    campaigns, results, record, valuations, forecasts, decisions, sharing, jobs,
    connections, syncs, sync_form, alerts, keys, privacy, importing,
)  # fmt: skip
_ASSETS = Path(__file__).with_name("assets")
_ASSET_HEADERS = {"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"}

assets = APIRouter(prefix="/console/assets")


@assets.get("/console.css")
def style_sheet() -> Response:
    text = STYLE + (_ASSETS / "console.css").read_text(encoding="utf-8")
    return Response(text, headers=_ASSET_HEADERS, media_type="text/css")


@assets.get("/{name}.js")
def script(name: Literal["console", "drafts"]) -> Response:
    text = (_ASSETS / f"{name}.js").read_bytes()
    return Response(text, headers=_ASSET_HEADERS, media_type="text/javascript")


def create_console(runtime: Runtime) -> FastAPI:
    console = FastAPI(openapi_url=None)
    console.state.runtime = runtime
    console.add_middleware(RedirectAfterPost, runtime=runtime)
    for router in (assets, *(view.router for view in _VIEWS)):
        console.include_router(router)

    @console.exception_handler(NotSignedIn)
    def ask_for_a_key(_request: Request, stranger: NotSignedIn) -> Response:
        return see("sign-in", next=stranger.wanted, unsent="yes" if stranger.sent_a_form else None)

    @console.exception_handler(Problem)
    def refused(_request: Request, problem: Problem) -> Response:
        return problem_page(as_problem(problem))

    @console.exception_handler(RequestValidationError)
    def invalid(_request: Request, error: RequestValidationError) -> Response:
        wrong = error.errors()[0]
        finding = f"The address has a wrong {wrong['loc'][-1]}. {in_plain_words(wrong)}"
        return problem_page(Problem("invalid_request", finding))

    @console.exception_handler(HTTPException)
    def not_served(request: Request, error: HTTPException) -> Response:
        if error.status_code in (404, 405):
            detail = "There is no page at this address."
            return problem_page(Problem("not_found", detail, status=error.status_code))
        return problem_page(from_framework(request, error))

    @console.exception_handler(Exception)
    async def leave_to_the_middleware(_request: Request, error: Exception) -> Response:
        raise error

    return console
