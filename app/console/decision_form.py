"""What the forms of a campaign, a valuation and a forecast have in common."""

from collections.abc import Callable
from typing import Any, get_args

from fastapi import Response

from app.api.decisions.kind import DecisionKind
from app.api.models.stored import LoadedVersion
from app.console.addresses import address
from app.console.forms.fields import Choice, Option, Text
from app.console.forms.files import Need
from app.console.forms.form import Form, Hyperlink
from app.console.forms.lists import add_file
from app.console.visit import Visit
from app.console.work import Attempt
from app.engine.money.lifetime import Period
from app.engine.tables.table import Table

_PERIODS = [Option(period, period.title()) for period in get_args(Period)]


class DecisionForm(Form):
    """It starts from nothing, an earlier decision (`like`) or a stopped job (`after`)."""

    def __init__(
        self,
        visit: Visit,
        kind: DecisionKind[Any, Any],
        version: LoadedVersion,
        title: str,
        *,
        button: str,
        like: str | None,
        after: str | None,
        hint: str = "",
    ) -> None:
        self._own_visit, self._kind, self._version = visit, kind, version
        self._attempt = Attempt(visit, after, kind.name)
        # A variation is to be told from its original, so it does not take over the name.
        earlier = kind.get(visit.runtime, like).request | {"name": None} if like else None
        hint = f"With version {version.version} of {version.name}. {hint}".strip()
        super().__init__(
            visit, title, hint=hint, button=button, earlier=earlier or self._attempt.request
        )
        self.set("model", version.reference)

    def add_list(self, label: str, need: Need, *, default: str | None) -> Table | None:
        """The people whom the model is to be used on."""
        table = add_file(self._own_visit, self, label, need, default=default)
        if self._version.lineage.recipe:
            rebuild = address("files", self._version.request.dataset_id, "rebuild")
            self.links.append(Hyperlink("Combine newer exports in the same way", rebuild))
        return table

    def answer(self, check: Callable[[dict[str, Any]], Any] | None = None) -> Response:
        """`check` makes the request, where the answers are not in its shape."""
        kind, runtime = self._kind, self._own_visit.runtime
        return self._attempt.answer(
            self,
            check or kind.request.model_validate,
            lambda request: kind.start(runtime, request).job_id,
        )


def add_period(form: Form) -> str:
    """Gives its name, for the words of other fields."""
    chosen = form.add(Choice("period", options=_PERIODS, default="month", required=True))
    return str(chosen or "period")


def add_name(form: Form) -> None:
    form.add(Text("name", hint="Optional. Without one, it is named after its file."))
