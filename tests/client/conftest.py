import pytest

from nearkin import Client


@pytest.fixture
def api(client):
    """The Python client of an empty app in this process."""
    return Client(http=client)
