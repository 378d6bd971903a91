"""Fills in the console's templates."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from fastapi.responses import HTMLResponse, RedirectResponse

from app.api.decisions.registry import KINDS
from app.api.reports import pages as reports
from app.console import wording
from app.console.addresses import address, with_query
from app.console.forms.form import Form
from app.console.visit import Visit
from app.errors import Problem

if TYPE_CHECKING:
    from jinja2 import Environment

HEADERS = reports.HEADERS | {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
        "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
}


def see(*parts: object, **query: object) -> RedirectResponse:
    return go_to(address(*parts, **query))


def go_to(target: str) -> RedirectResponse:
    return RedirectResponse(target, 303, HEADERS)


def page(visit: Visit | None, template: str, status: int = 200, **context: object) -> HTMLResponse:
    text = _environment().get_template(f"{template}.html").render(context, visit=visit)
    return HTMLResponse(text, status, HEADERS)


def form_page(visit: Visit, form: Form, template: str = "form", **context: object) -> HTMLResponse:
    return page(visit, template, form.status, form=form, **context)


def list_page(
    visit: Visit,
    kind: str,
    items: Sequence[object],
    cursor: str | None,
    search: str,
    **more: object,
) -> HTMLResponse:
    """`kind` names the list's macro in `tables.html`."""
    return page(visit, "list", 200, kind=kind, items=items, cursor=cursor, search=search, **more)


def report_page(
    visit: Visit, template: str, report: reports.Report, **context: object
) -> HTMLResponse:
    """`template` extends the report's own, with what can be done next."""
    return page(visit, template, 200, base=report.template, **report.context, **context)


def problem_page(problem: Problem) -> HTMLResponse:
    return page(None, "problem", problem.status, problem=problem.as_data())


@cache
def _environment() -> "Environment":
    environment = reports.new_environment(Path(__file__).with_name("templates"))
    environment.globals.update(
        address=address,
        with_query=with_query,
        connection_kinds=wording.CONNECTION_KINDS,
        decision_lists=[(kind.plural, kind.plural.title()) for kind in KINDS.values()],
    )
    environment.filters.update(
        finding=wording.with_advice,
        contents=wording.contents,
        interval=wording.interval,
        moment=wording.moment,
        moment_among=wording.moment_among,
    )
    return environment
