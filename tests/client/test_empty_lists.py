"""An empty list selects nothing."""

import asyncio

import httpx
import numpy as np
import pytest

from nearkin import AsyncClient, Client

WHERE = {"x": {"gte": 0}}


@pytest.fixture
def api(client):
    api = Client(http=client)
    for _ in range(2):
        api.upload(
            "d", [{"id": i, "x": i / 2, "y": "ab"[i % 2]} for i in range(4)], target="y", id="id"
        )
    return api


@pytest.mark.parametrize(
    "selection",
    [
        {"id": []},
        {"row": ()},
        {"id": np.array([], int), "where": WHERE},
        {"id": set(), "row": [], "where": WHERE},
        {"where": {"id": {"in": []}}},
    ],
)
def test_no_row_is_read_deleted_or_purged(api, selection):
    before = api.dataset_versions("d")
    assert api.rows("d", **selection)["total"] == 0
    assert api.export("d", "csv", **selection).splitlines() == [b'"id","x","y"']
    for purge in (False, True):
        assert api.delete_rows("d", purge=purge, force=True, **selection)["n_rows"] == 4
    assert api.dataset_versions("d") == before


def test_the_other_list_still_counts(api):
    assert api.rows("d", id=[], row=0)["total"] == api.rows("d", id=[1], row=[])["total"] == 1
    assert api.delete_rows("d", id=[1], row=[], purge=True, force=True)["n_rows"] == 3


def test_the_asynchronous_client_agrees(api, client):
    async def delete():
        transport = httpx.ASGITransport(client.app)
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as http:
            return await AsyncClient(http=http).delete_rows("d", id=[], where=WHERE, force=True)

    assert asyncio.run(delete())["n_rows"] == 4
