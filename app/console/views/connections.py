"""Connections to databases and CRMs, their tests, and pulls."""

from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Response
from pydantic import TypeAdapter
from sqlalchemy import make_url

from app.api.syncs import connections, pulls
from app.api.syncs.checks import check_connection
from app.api.syncs.connection_schemas import CheckRequest, PullRequest
from app.api.syncs.connection_tables import Connection
from app.api.syncs.connectors import AnyAccount
from app.console.addresses import address, own_address
from app.console.forms import choices
from app.console.forms.conditions import add_conditions_section
from app.console.forms.fields import Choice, Number, Option, Secret, Text
from app.console.forms.form import Form, Hyperlink
from app.console.forms.pulls import add_pull, as_outline
from app.console.pages import form_page, page, see
from app.console.visit import Admin, Viewer
from app.console.wording import CONNECTION_KINDS
from app.console.work import Attempt

router = APIRouter(prefix="/console/connections")

_ACCOUNT: TypeAdapter[AnyAccount] = TypeAdapter(AnyAccount)
_KEPT_SECRET = "The credentials are stored encrypted, and never shown again."
_ENCRYPTION = [
    Option("require", "Required"),
    Option("verify-full", "Required, with a verified certificate"),
]


@router.api_route("/new", methods=["GET", "POST"])
def create_connection(visit: Admin, next: str = "") -> Response:
    """`next` is the form that needs one."""
    form = Form(visit, "Connect a database or CRM", hint=_KEPT_SECRET, button="Save and test it")
    kinds = choices.words(**CONNECTION_KINDS)
    if kind := form.add(Choice("crm", options=kinds, required=True, in_sight=True)):
        _add_account(form, kind)
    made = form.submit(
        _account, lambda account: connections.create_connection(visit.runtime, account=account)
    )
    if made is None:
        return form_page(visit, form)
    return see("connections", made.id, "test", next=own_address(next))


@router.get("/{connection_id}")
def show_connection(visit: Viewer, connection_id: str) -> Response:
    connection = connections.get_connection(visit.runtime, connection_id)
    return page(visit, "connection", connection=connection, found=None, next=None)


@router.get("/{connection_id}/test")
def test_connection(visit: Admin, connection_id: str, next: str = "") -> Response:
    connection = connections.get_connection(visit.runtime, connection_id)
    found = check_connection(visit.runtime, connection_id=connection_id, request=CheckRequest())
    return page(visit, "connection", connection=connection, found=found, next=own_address(next))


@router.api_route("/{connection_id}/change", methods=["GET", "POST"])
def change_connection(visit: Admin, connection_id: str, next: str = "") -> Response:
    connection = connections.get_connection(visit.runtime, connection_id)
    form = Form(
        visit,
        f"Change {connection.name}",
        hint="Enter all the credentials again, since the stored ones never go to a new address.",
        button="Save and test it",
        earlier=_shown(connection),
    )
    form.links.append(Hyperlink("Back to the connection", address("connections", connection_id)))
    form.set("crm", connection.crm)
    _add_account(form, connection.crm)
    saved = form.submit(
        _account,
        lambda account: connections.replace_connection(
            visit.runtime, connection_id=connection_id, account=account
        ),
    )
    if saved is None:
        return form_page(visit, form)
    return see("connections", connection_id, "test", next=own_address(next))


@router.post("/{connection_id}/delete")
def delete_connection(visit: Admin, connection_id: str) -> Response:
    connections.delete_connection(visit.runtime, connection_id=connection_id)
    return see("syncs")


@router.api_route("/{connection_id}/pull", methods=["GET", "POST"])
def pull(visit: Admin, connection_id: str, after: str | None = None) -> Response:
    runtime, attempt = visit.runtime, Attempt(visit, after, "pull")
    connection = connections.get_connection(runtime, connection_id)
    hint = "The rows become a file here. A model that learns from it can be kept up to date."
    title = f"Pull from {connection.name}"
    form = Form(visit, title, hint=hint, button="Pull the rows", earlier=attempt.request)
    form.links.append(Hyperlink("Back to the connection", address("connections", connection_id)))
    fields = add_pull(runtime, form, connection)
    form.add(Text("name", hint="Optional."))
    if fields:
        add_conditions_section(form, as_outline(fields))
    return attempt.answer(
        form,
        PullRequest.model_validate,
        lambda body: pulls.start_pull(runtime, connection_id=connection_id, request=body).job_id,
    )


def _add_account(form: Form, kind: str) -> None:
    if kind == "hubspot":
        form.add(Secret("token", "Service key or access token", required=True))
    elif kind == "salesforce":
        hint = "Such as https://acme.my.salesforce.com"
        form.add(Text("url", "My Domain address", hint=hint, required=True, depends_on=["crm"]))
        form.add(Secret("client_id", "Consumer key", required=True))
        form.add(Secret("client_secret", "Consumer secret", required=True, depends_on=["crm"]))
    else:
        hint = "The server's operator has to list it, with its port, in LEADLIFT_SQL_HOSTS."
        form.add(Text("host", "Host", hint=hint, required=True))
        form.add(Number("port", "Port", hint="Empty: the usual one."))
        form.add(Text("database", "Database", required=True))
        hint = "It needs to read your tables, and to create one for the scores."
        form.add(Text("user", "User", hint=hint, required=True))
        form.add(Secret("password", "Password"))
        form.add(
            Choice("sslmode", "Encryption", options=_ENCRYPTION, empty="If the server offers it")
        )
    form.add(Text("name", hint="Optional."))
    if kind == "hubspot":
        form.section("More options", folded=True)
        hint = "Only for webhooks and workflow actions."
        form.add(Secret("client_secret", "The app's client secret", hint=hint, depends_on=["crm"]))
        form.add(Text("url", "API address", hint="Empty: HubSpot's own.", depends_on=["crm"]))


def _account(sent: dict[str, Any]) -> AnyAccount:
    if "host" not in sent:
        return _ACCOUNT.validate_python(sent)
    user, password, database = (
        quote(sent.get(part, ""), safe="") for part in ("user", "password", "database")
    )
    host = f"[{sent['host'].strip('[]')}]" if sent["host"].count(":") > 1 else sent["host"]
    port = f":{sent['port']}" if "port" in sent else ""
    options = f"?sslmode={sent['sslmode']}" if "sslmode" in sent else ""
    url = f"{sent['crm']}://{user}:{password}@{host}{port}/{database}{options}"
    return _ACCOUNT.validate_python({"database_url": url, "name": sent.get("name")})


def _shown(connection: Connection) -> dict[str, Any]:
    """What the API shows of it, by the form's fields."""
    shown = {"crm": connection.crm, "name": connection.name, "url": connection.url}
    if not connection.is_database:
        return shown
    url = make_url(connection.url)
    return shown | {"host": url.host, "port": url.port, "database": url.database}
