"""Commits reach the disk, long cells fit the store, and a store that lost writes is noticed."""

import shutil
import sqlite3
import threading
from contextlib import closing

import pytest
import sqlalchemy as sa

from nearkin.store import generation
from nearkin.store.database import Database
from nearkin.store.tables import overflow
from tests.store.test_history import kept, rows_at
from tests.store.test_store import changing, dump


def test_a_commit_waits_for_the_disk(store_url):
    """`fullfsync` has an effect only on macOS, so this reads the setting."""
    if store_url.startswith("sqlite"):
        with changing(store_url) as connection:
            assert connection.exec_driver_sql("PRAGMA fullfsync").scalar() == 1
        return
    url = sa.make_url(store_url).update_query_dict({"options": "-c synchronous_commit=off"})
    with closing(Database(url)) as database, database.transaction() as connection:
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "off"
    with changing(url) as connection:
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"


def test_the_private_store_closes_only_between_transactions():
    database = Database.open("memory")
    with database.transaction() as connection:
        (closer := threading.Thread(target=database.close)).start()
        closer.join(0.1)
        assert connection.exec_driver_sql("SELECT 1").scalar() == 1
    closer.join()


@pytest.fixture
def small_values(monkeypatch):
    """Scale SQLite's limit on a value, and the size of a part, down by the same factor."""

    def limit(connection, _):
        if isinstance(connection, sqlite3.Connection):
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 10**9 // 2**14)

    monkeypatch.setattr(generation, "PART_BYTES", generation.PART_BYTES // 2**14)
    sa.event.listen(sa.Engine, "connect", limit)
    yield
    sa.event.remove(sa.Engine, "connect", limit)


def test_a_chunk_may_be_longer_than_a_value_of_the_database(small_values, make_client, store_url):
    def rows(keys, length):
        return [{"k": k, "x": k, "note": f"{k % 10}" * length, "y": "ab"[k % 2]} for k in keys]

    client = make_client(store=store_url)
    client.ask(
        "/datasets", name="d", rows=rows(range(9000), 1), target="y", id="k", ignore=["note"]
    )
    expected = [rows(range(9000), 1)]
    for keys, length in ((range(8990, 9010), 20_000), (range(8985, 9000), 9_000), ([3], 70_000)):
        client.ask("/datasets/d/rows", rows=rows(keys, length))
        expected.insert(0, list({r["k"]: r for r in expected[0] + rows(keys, length)}.values()))
    client.delete("/datasets/d/rows?id=8995&purge=true").raise_for_status()
    expected = [[row for row in own if row["k"] != 8995] for own in (expected[0], *expected)]
    restarted = make_client(store=store_url)
    for version, own in zip(kept(restarted), expected, strict=True):
        page = restarted.get(f"/datasets/d/rows?version={version}&limit=10000").json()
        assert [row["values"] for row in page["rows"]] == own
    assert dump(store_url)[overflow]
    client.delete("/datasets/d").raise_for_status()
    assert not dump(store_url)[overflow]


@pytest.mark.parametrize("n_later", [0, 1, 2])
def test_a_server_stops_writing_to_a_store_that_lost_writes(make_client, tmp_path, n_later):
    url = f"sqlite:///{tmp_path}/store.db"
    client = make_client(store=url, refresh_seconds=600)
    client.ask("/datasets", name="d", X=[[0]], y=["a"])
    shutil.copy(tmp_path / "store.db", tmp_path / "backup.db")
    client.ask("/datasets/d/rows", X=[[1]], y=["lost"])
    with closing(sqlite3.connect(tmp_path / "backup.db")) as backup:
        backup.backup(live := sqlite3.connect(tmp_path / "store.db"))
        live.close()
    fresh = make_client(store=url)
    for _ in range(n_later):
        fresh.ask("/datasets/d/rows", X=[[2]], y=["kept"])
    assert "restart" in client.refusal("/datasets/d/rows", 503, X=[[3]], y=["a"])
    assert client.get("/health/ready").status_code == 503
    stored = rows_at(restarted := make_client(store=url), kept(restarted)[0])
    assert [row["values"]["y"] for row in stored] == ["a"] + ["kept"] * n_later
