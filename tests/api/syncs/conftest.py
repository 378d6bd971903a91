"""One stand-in for each CRM, emptied for every test, and services that reach only those.

They also reach the tests' Postgres, and so any `warehouse`.
"""

from contextlib import closing

import pytest

pytest.register_assert_rewrite("tests.api.syncs.leads")

from tests.api.syncs.leads import stage_model  # noqa: E402
from tests.api.syncs.stand_ins.hubspot import HubSpotStandIn  # noqa: E402
from tests.api.syncs.stand_ins.salesforce import SalesforceStandIn  # noqa: E402
from tests.support.databases import new_database_url  # noqa: E402
from tests.support.receiver import Receiver  # noqa: E402
from tests.support.servers import Installation  # noqa: E402


@pytest.fixture(scope="package")
def stand_ins():
    with HubSpotStandIn() as hubspot, SalesforceStandIn() as salesforce:
        yield {"hubspot": hubspot, "salesforce": salesforce}


@pytest.fixture
def hubspot(stand_ins):
    stand_ins["hubspot"].reset()
    return stand_ins["hubspot"]


@pytest.fixture
def salesforce(stand_ins):
    stand_ins["salesforce"].reset()
    return stand_ins["salesforce"]


@pytest.fixture(params=["hubspot", "salesforce"])
def crm(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="package")
def receiver():
    with closing(Receiver()) as made:
        yield made


def serve(request, database):
    installation = Installation(
        request.getfixturevalue("tmp_path_factory").mktemp("crm"),
        database_url=new_database_url(request, database),
        crm_origins=",".join(crm.url for crm in request.getfixturevalue("stand_ins").values()),
        alert_origins=request.getfixturevalue("receiver").url,
        sql_hosts=f"127.0.0.1:{request.getfixturevalue('postgres').port}",
        log_level="debug",
        NO_PROXY="127.0.0.1",
    )
    with closing(installation):
        yield installation.serve()


@pytest.fixture(scope="package")
def sqlite_service(request):
    yield from serve(request, "sqlite")


@pytest.fixture(scope="package")
def postgres_service(request):
    yield from serve(request, "postgres")


@pytest.fixture(params=["sqlite", "postgres"])
def service(request):
    """For rules that rest on the database."""
    return request.getfixturevalue(f"{request.param}_service")


@pytest.fixture
def api(sqlite_service):
    return sqlite_service.client


@pytest.fixture(scope="package")
def model(sqlite_service):
    """The name of a model of `stage` on `api`."""
    return stage_model(sqlite_service.client)
