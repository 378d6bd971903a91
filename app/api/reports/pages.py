"""Fills in the templates. A page is one file that can run nothing and fetch nothing."""

import base64
import re
from collections.abc import Callable, Mapping
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from anyio import CapacityLimiter, to_thread
from markupsafe import Markup, escape
from pydantic import BaseModel

from app.engine.explaining import number_formats
from app.engine.explaining.reconciliations import reconciliation_chart
from app.engine.tables.filters import OPERATOR_WORDS

if TYPE_CHECKING:
    from jinja2 import Environment

_TEMPLATES = Path(__file__).with_name("templates")
STYLE = (_TEMPLATES / "report.css").read_text(encoding="utf-8")
# The page repeats this policy, so that it holds for a saved copy too.
_POLICY = (
    "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; "
    f"style-src 'sha256-{base64.b64encode(sha256(STYLE.encode()).digest()).decode()}'"
)
HEADERS = {
    "Content-Security-Policy": f"{_POLICY}; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "private, no-store",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}
_TURNS = CapacityLimiter(2)

T = TypeVar("T")


class Report(NamedTuple):
    """A template with what it shows. The console puts the same pair into its own frame."""

    template: str
    context: dict[str, object]

    @classmethod
    def of(cls, template: str, **context: object) -> "Report":
        return cls(f"{template}.html", context)

    def as_file(self) -> str:
        return _environment().get_template(self.template).render(self.context)


async def in_turn(draw: Callable[[], T]) -> T:
    """Reports wait their turn without holding the threads that every other call needs."""
    return await to_thread.run_sync(draw, limiter=_TURNS)


def _with_code(message: str) -> Markup:
    """The API's messages put the names of its fields in backticks."""
    return Markup(re.sub(r"`([a-z_.: ]+)`", r"<code>\1</code>", str(escape(message))))


def finding(said: Mapping[str, Any] | BaseModel) -> Markup:
    """Of a note, a refusal or the like: what it says to somebody who sends no requests."""
    parts = dict(said)
    return _with_code(parts.get("finding") or parts.get("message") or parts["detail"])


@cache
def _environment() -> "Environment":
    return new_environment()


def new_environment(*folders: Path) -> "Environment":
    """A template in one of `folders` replaces the reports' own of that name."""
    # Imported late, so that a server which draws no report pays for neither library.
    import jinja2

    from app.api.reports.svg import draw

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, _TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.globals.update(style=STYLE, policy=_POLICY, operator_words=OPERATOR_WORDS)
    environment.filters.update(
        svg=draw,
        with_code=_with_code,
        finding=finding,
        reconciliation_chart=reconciliation_chart,
        number=number_formats.number,
        money=number_formats.money,
        percent=number_formats.percent,
        change=number_formats.change,
        p_value=number_formats.p_value,
        counted=number_formats.counted,
    )
    return environment
