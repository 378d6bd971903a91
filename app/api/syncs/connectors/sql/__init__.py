"""SQL databases, as sources of rows and as homes for scores. One file for each kind."""

from importlib.util import find_spec

from app.api.syncs.connectors.sql.address import DatabaseAddress
from app.api.syncs.connectors.sql.base import SqlDatabase
from app.api.syncs.connectors.sql.postgres import Postgres
from app.errors import Problem


def database_class(address: DatabaseAddress) -> type[SqlDatabase]:
    if address.kind == "postgresql":
        return Postgres
    if find_spec("pymysql") is None:
        raise Problem(
            "sql_driver_missing",
            "MySQL and MariaDB need a driver that this service lacks. The operator can add it by "
            "installing Leadlift with its mysql extra.",
        )
    from app.api.syncs.connectors.sql.mysql import MySql

    return MySql
