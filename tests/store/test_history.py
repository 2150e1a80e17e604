"""Every kept version comes back as it was, whatever was written, dropped or erased around it."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from nearkin.store import chunks
from nearkin.store.tables import generations, undo
from tests.servers import until
from tests.store.test_store import a_row, dump

MODEL = {"dataset": "d", "k": 2, "scaling": "standard", "weighting": "distance"}


def kept(client, name="datasets/d"):
    return [entry["version"] for entry in client.get(f"/{name}/versions").json()["versions"]]


def rows_at(client, version):
    return client.get(f"/datasets/d/rows?limit=999&version={version}").json()["rows"]


def content(client, version):
    reply = client.ask("/evaluate", include=["rows"], dataset_version=version, **MODEL)
    described = client.get(f"/datasets/d?version={version}").json()
    assert (reply["spec"].pop("dataset_version"), described.pop("version")) == (version, version)
    return rows_at(client, version), described, reply


def write_something(client, random, turn):
    """Make one write of a random kind. Return its version, and the one that it restored."""
    kind = random.choice(["upsert", "patch", "delete", "restore", "retype", "upload"], p=WEIGHTS)
    keys = random.choice(60, 25 if kind == "upload" or not turn else 4, replace=False).tolist()
    rows, restored = [a_row(random, key) for key in keys], None
    if kind == "upload" or not turn:
        reply = client.put("/datasets/d?target=y&id=key", json=rows)
    elif kind == "upsert":
        reply = client.post("/datasets/d/rows", json=rows)
    elif kind == "retype":
        reply = client.patch("/datasets/d", json={str(random.choice(["text", "category"])): ["c"]})
    elif kind == "restore":
        restored = int(random.choice(kept(client)))
        reply = client.post("/datasets/d/restore", json={"version": restored})
    else:
        numbers = [row["row"] for row in rows_at(client, kept(client)[0])]
        some = random.choice(numbers, 2, replace=False).tolist()
        if kind == "patch":
            reply = client.patch("/datasets/d/rows", json=[{"row": n, "y": turn} for n in some])
        else:
            reply = client.delete("/datasets/d/rows", params={"row": some})
    return reply.raise_for_status().json()["version"], restored


WEIGHTS = [0.3, 0.15, 0.2, 0.2, 0.07, 0.08]


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "MAX_CHUNK_ROWS", 7)


@pytest.mark.slow
def test_old_versions_give_the_same_bits_on_any_server(make_client, store_url):
    random, recorded = np.random.default_rng(1), {}
    servers = [make_client(store=store_url, refresh_seconds=600) for _ in "12"]
    for turn in range(24):
        version, restored = write_something(client := servers[turn % 3 == 2], random, turn)
        recorded[version] = content(client, version)
        assert recorded[version] == recorded[restored or version]
    assert kept(servers[0]) == sorted(recorded, reverse=True)
    for client in (servers[0], make_client(store=store_url)):
        assert {version: content(client, version) for version in recorded} == recorded


def stored_targets(url):
    """Return a test of whether the store's file has a number anywhere, even in a free page."""
    stored = Path(url.removeprefix("sqlite:///")).read_bytes()
    return lambda number: np.float64(number).tobytes() in stored


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_expiry_and_purges_keep_exactly_the_rows_of_the_kept_versions(
    make_client, sqlite_url, seed
):
    random, recorded, ever, pins = np.random.default_rng(seed), {}, set(), {}
    client = make_client(store=sqlite_url, history_versions=4)
    for turn in range(45):
        version, _ = write_something(client, random, turn)
        recorded[version] = rows_at(client, version)
        ever |= {row["values"]["v"][0] for row in recorded[version]}
        if turn % 7 == 2:
            name = f"/models/m{turn % 3}"
            client.delete(name)
            client.put(name, json=MODEL | {"dataset_version": version}).raise_for_status()
            pins[name] = version
        if turn % 9 == 8:
            key = random.choice(recorded[random.choice(kept(client))])["values"]["key"]
            purged = client.delete(f"/datasets/d/rows?id={key}&purge=true").raise_for_status()
            recorded[purged.json()["version"]] = recorded[version]
            recorded = {v: [r for r in recorded[v] if r["values"]["key"] != key] for v in recorded}
        assert set(kept(client)) == {*sorted(recorded)[-4:], *pins.values()}
    restarted = make_client(store=sqlite_url)
    for own in (client, restarted):
        assert all(rows_at(own, version) == recorded[version] for version in kept(client))
    left = {row["values"]["v"][0] for version in kept(client) for row in recorded[version]}
    is_stored = stored_targets(sqlite_url)
    assert len(ever - left) > 30 and not any(map(is_stored, ever - left))
    assert sum(map(is_stored, left)) > 0.9 * len(left), "a few lie across two pages"


def test_age_counts_from_being_replaced_and_needs_no_further_write(make_client, store_url):
    client = make_client(store=store_url)
    first = client.ask("/datasets", name="d", X=[[0], [1]], y=["a", "b"])["version"]
    second, third = (client.ask("/datasets/d/rows", X=[[2]], y=["a"])["version"] for _ in "12")
    client.put("/models/m", json={"dataset": "d", "k": 1, "dataset_version": first})
    newest = client.put("/models/m", json={"dataset": "d", "k": 1, "dataset_version": second})
    assert kept(client) == [third, second, first]
    assert len(rows_at(client, first)) == 2
    make_client(store=store_url, history_seconds=0, refresh_seconds=0.05)
    until(lambda: kept(client) == [third, second], 20)
    assert kept(client, "models/m") == [newest.json()["version"]]
    assert "no longer kept" in client.refusal(
        "/predict", 404, dataset="d", dataset_version=first, rows=[[0]]
    )
    client.delete("/models/m")
    until(lambda: kept(client) == [third], 20)


def test_deleting_a_dataset_erases_every_version(make_client, store_url):
    client, random = make_client(store=store_url), np.random.default_rng(3)
    versions = [write_something(client, random, turn)[0] for turn in range(12)]
    assert len(dump(store_url)[undo]) > 1 < len(dump(store_url)[generations])
    client.delete("/datasets/d").raise_for_status()
    assert [table.name for table, records in dump(store_url).items() if records] == ["nearkin_meta"]
    client.ask("/datasets", name="d", X=[[0]], y=[0])
    assert client.get(f"/datasets/d/rows?version={versions[-1]}").status_code == 404


def test_one_row_writes_grow_the_file_by_about_a_row(make_client, sqlite_url, monkeypatch):
    monkeypatch.setattr(chunks, "MAX_CHUNK_ROWS", 8192)
    client, random = make_client(store=sqlite_url), np.random.default_rng(0)
    pages = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"

    def size():
        with closing(sqlite3.connect(sqlite_url.removeprefix("sqlite:///"))) as connection:
            return connection.execute(pages).fetchone()[0]

    first = client.ask("/datasets", name="d", X=random.random((2000, 100)).tolist(), y=[0] * 2000)
    before = size()
    for row in range(0, 2000, 200):
        client.ask("/datasets/d/rows", X=[[0.5] * 100], y=[0])
        client.patch("/datasets/d/rows", json=[{"row": row, "x0": 2}]).raise_for_status()
        client.delete(f"/datasets/d/rows?row={row + 1}").raise_for_status()
    client.ask("/datasets/d/restore", version=first["version"])
    assert (before > 1.6e6, size() - before < 31 * 20_000) == (True, True)


def test_an_old_version_takes_memory_only_while_nothing_else_needs_it(make_client):
    client = make_client(memory_budget=40e6)
    cache, random = client.app.state.runner.cache, np.random.default_rng(0)
    first = client.ask("/datasets", name="d", X=random.random((2000, 100)).tolist(), y=[0] * 2000)
    held = cache.dataset_bytes
    client.put("/datasets/d?target=y", content="x,y\n1,a\n").raise_for_status()
    until(lambda: cache.reserved_bytes == 0, 20)
    assert cache.dataset_bytes + cache.cached_bytes < held / 10
    question = {"dataset": "d", "dataset_version": first["version"], "rows": [[0] * 100]}
    answer = client.ask("/predict", **question)
    assert (cache.cached_bytes > held, cache.reserved_bytes) == (True, 0)
    with cache.reserve(cache.room - held // 2, "Other work"):
        assert cache.cached_bytes < held // 2
        assert "Version 1 of 'd' needs" in client.refusal("/predict", 503, **question)
    assert cache.reserved_bytes == 0
    assert client.ask("/predict", **question) == answer
    client.ask("/datasets/d/restore", version=first["version"])
    assert (cache.dataset_bytes, cache.reserved_bytes) == (held, 0)
