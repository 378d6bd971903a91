"""Stored connections. Their secrets are encrypted, and opened only to reach the other side."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager

import orjson
import sqlalchemy as sa
from cryptography.fernet import InvalidToken
from sqlalchemy.orm import Session

from app.api.syncs.connection_tables import Connection, Pull
from app.api.syncs.connectors import CONNECTORS, DatabaseAccount
from app.api.syncs.connectors.base import Account, Connector, CrmField, CrmObject
from app.api.syncs.connectors.client import ATTEMPTS, Client, allowed_origin
from app.api.syncs.connectors.sql import database_class
from app.api.syncs.connectors.sql.address import DatabaseAddress, allowed_address
from app.api.syncs.connectors.sql.base import SqlDatabase
from app.api.syncs.tables import Sync
from app.errors import Problem, no_such
from app.platform.db import new_id
from app.platform.jobs.progress import REPORT_SECONDS
from app.platform.jobs.queue import delete_job
from app.platform.outbound import entries_of
from app.platform.paging import Paging, read_page
from app.platform.runtime import Runtime

_PURPOSE = "crm credentials"
ATTEMPTS_IN_A_REQUEST = 2  # Somebody is waiting for the answer, and can ask again.
SECONDS_IN_A_REQUEST = 30  # For a database, which is only asked what tables it has.


def create_connection(runtime: Runtime, *, account: Account | DatabaseAccount) -> Connection:
    connection = _checked(runtime, account)
    connection.id = new_id("connection")
    with runtime.database.write() as session:
        session.add(connection)
    return connection


def replace_connection(
    runtime: Runtime, *, connection_id: str, account: Account | DatabaseAccount
) -> Connection:
    """All secrets must be given again, so that stored ones are never sent to a new address."""
    new = _checked(runtime, account)
    with runtime.database.write() as session:
        connection = find_connection(session, connection_id)
        if new.crm != connection.crm:
            raise Problem(
                "crm_changed", "A connection keeps its kind of CRM or database. Create another one."
            )
        connection.name, connection.url = new.name, new.url
        connection.sealed_secrets = new.sealed_secrets
        # The new credentials may see other leads.
        of_connection = Sync.connection_id == connection_id
        session.execute(sa.update(Sync).where(of_connection).values(checkpoint=None))
    return connection


def delete_connection(runtime: Runtime, *, connection_id: str) -> None:
    with runtime.database.write() as session:
        connection = find_connection(session, connection_id, lock=True)
        if sync_id := session.scalar(sa.select(Sync.id).where(Sync.connection_id == connection_id)):
            finding = "A sync uses this connection. Delete that first."
            raise Problem("connection_in_use", finding, remedy=f"It is {sync_id}.", status=409)
        pulls = sa.delete(Pull).where(Pull.connection_id == connection_id)
        for job_id in session.scalars(pulls.returning(Pull.job_id)).all():
            delete_job(session, job_id)
        session.delete(connection)


def find_connection(session: Session, connection_id: str, *, lock: bool = False) -> Connection:
    connection = session.get(Connection, connection_id, with_for_update=lock)
    if connection is None:
        raise no_such("connection", connection_id, listed_at="/v1/connections")
    return connection


def get_connection(runtime: Runtime, connection_id: str) -> Connection:
    with runtime.database.read() as session:
        return find_connection(session, connection_id)


def list_connections(runtime: Runtime, *, paging: Paging) -> tuple[list[Connection], str | None]:
    with runtime.database.read() as session:
        order = (Connection.created_at, Connection.id)
        return read_page(session, sa.select(Connection), paging, order=order)


def open_secrets(runtime: Runtime, connection: Connection) -> dict[str, str]:
    try:
        secrets: dict[str, str] = orjson.loads(
            runtime.cipher(_PURPOSE).decrypt(connection.sealed_secrets)
        )
    except InvalidToken:
        raise Problem(
            "secrets_unreadable",
            "This connection was stored under another LEADLIFT_SECRET_KEY or secret.key. Give "
            "every server and worker the same one, or enter the credentials again with PUT.",
            status=409,
        ) from None
    return secrets


@contextmanager
def connect(
    runtime: Runtime,
    connection_id: str,
    *,
    object: CrmObject = "leads",
    heartbeat: Callable[[], None] | None = None,
) -> Iterator[Connector]:
    """A job gives a `heartbeat`, which runs during waits. A request has less patience."""
    connection = get_connection(runtime, connection_id)
    if connection.is_database:
        raise Problem(
            "not_a_crm", f"The connection '{connection.name}' is to a database, not a CRM."
        )
    vendor, secrets = CONNECTORS[connection.crm], open_secrets(runtime, connection)

    def pause(seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, REPORT_SECONDS))
            if heartbeat:
                heartbeat()

    client = Client(
        connection.url,
        domain=vendor.domain,
        origins=entries_of(runtime.settings.crm_origins),
        secrets=secrets.values(),
        pause=pause,
        attempts=ATTEMPTS if heartbeat else ATTEMPTS_IN_A_REQUEST,
    )
    with closing(client):
        yield vendor(client, secrets, object)


def crm_fields(runtime: Runtime, connection_id: str, object: CrmObject = "leads") -> list[CrmField]:
    with connect(runtime, connection_id, object=object) as connector:
        return connector.fields()


def open_database(
    runtime: Runtime,
    connection_id: str,
    *,
    writing: bool = False,
    heartbeat: Callable[[], None] | None = None,
) -> AbstractContextManager[SqlDatabase]:
    """The address is checked at each use, since the operator may have withdrawn its host."""
    connection = get_connection(runtime, connection_id)
    if not connection.is_database:
        finding = f"The connection '{connection.name}' is to a CRM, which has no tables."
        raise Problem("not_a_database", finding)
    address = _address(runtime, open_secrets(runtime, connection)["database_url"])
    return _database(runtime, address, heartbeat).opened(writing=writing)


def _database(
    runtime: Runtime, address: DatabaseAddress, heartbeat: Callable[[], None] | None = None
) -> SqlDatabase:
    limit = runtime.settings.sql_timeout_seconds
    seconds = limit if heartbeat else min(limit, SECONDS_IN_A_REQUEST)
    return database_class(address)(address, seconds=seconds, heartbeat=heartbeat or (lambda: None))


def _checked(runtime: Runtime, account: Account | DatabaseAccount) -> Connection:
    """All of a connection but its id."""
    if isinstance(account, DatabaseAccount):
        secrets = {"database_url": account.database_url.get_secret_value()}
        address = _address(runtime, secrets["database_url"])
        database = _database(runtime, address)
        if (address.kind, address.database) == ("postgresql", runtime.database.url.database):
            with database.opened(writing=False):  # Refuses Leadlift's own, but not a namesake.
                pass
        made = Connection(crm=address.kind, url=address.shown, name=account.name or database.title)
    else:
        vendor, secrets = CONNECTORS[account.crm], account.secrets()
        origins = entries_of(runtime.settings.crm_origins)
        url = allowed_origin(account.url, domain=vendor.domain, origins=origins)
        made = Connection(crm=account.crm, url=url, name=account.name or vendor.title)
    made.sealed_secrets = runtime.cipher(_PURPOSE).encrypt(orjson.dumps(secrets))
    return made


def _address(runtime: Runtime, url: str) -> DatabaseAddress:
    return allowed_address(url, hosts=entries_of(runtime.settings.sql_hosts))
