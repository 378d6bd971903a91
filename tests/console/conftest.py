import pytest

from tests.support.console import DESKTOP, PHONE, Person


@pytest.fixture(params=["desktop-sqlite", "phone-postgres"])
def person(request, tab):
    """Signed in as an admin. No page differs by database, so two runs cover both pairs."""
    screen, database = request.param.split("-")
    server = request.getfixturevalue(f"{database}_server")
    return Person(tab, server, DESKTOP if screen == "desktop" else PHONE).sign_in()


@pytest.fixture
def admin(tab, sqlite_server):
    return Person(tab, sqlite_server).sign_in()
