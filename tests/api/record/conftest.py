import pytest

from tests.support.api import train, upload
from tests.support.training import prospects


def with_ids(rows, seed, prefix):
    return prospects(rows, seed).assign(id=[f"{prefix}{number}" for number in range(rows)])


@pytest.fixture(scope="session")
def past(client):
    return upload(client, with_ids(2000, 0, "P").to_csv(index=False))


@pytest.fixture
def model(client, past):
    """The address of a new model."""
    return f"/v1/models/{train(client, past, 'won', fit='plain', id_column='id')['name']}"


@pytest.fixture(scope="session")
def leads():
    return with_ids(1500, 1, "N")
