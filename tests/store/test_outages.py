"""Servers whose PostgreSQL crashes or cannot be reached."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import httpx
import pytest
import sqlalchemy as sa

from nearkin import create_app
from nearkin.errors import StoreUnavailableError
from nearkin.store import database as store_database
from nearkin.store import owners
from nearkin.store.engines import Lock, read_blobs
from nearkin.store.tables import chunks, jobs
from tests.servers import free_port, until

pytestmark = pytest.mark.slow

QUESTION = {"dataset": "d", "k": 1, "rows": [[9]]}


def append(server, numbers, acknowledged, stops):
    """Write pairs of rows until told to stop, whatever fails."""
    while not stops and server.process.poll() is None:
        number = next(numbers)
        try:
            reply = server.http.post(
                "/datasets/d/rows", json={"X": [[number]] * 2, "y": ["a", "b"]}
            )
        except httpx.TransportError:
            continue
        assert reply.status_code in (200, 503), reply.text
        if reply.is_success:
            acknowledged[number] = (server, reply.json()["version"])
        else:
            time.sleep(0.05)


def test_a_killed_replica_and_a_crashed_database_lose_no_acknowledged_write(start_server, postgres):
    store = postgres.new_database()
    first, second = start_server(store=store), start_server(store=store)
    first.http.post("/datasets", json={"name": "d", "X": [[0], [0]], "y": ["a", "b"]})
    acknowledged, numbers, stops = {}, itertools.count(1), []

    def wait_for_writes(*servers):
        since = len(acknowledged)
        for server in servers:
            until(
                lambda s=server: [w for w, _ in acknowledged.copy().values()][since:].count(s) > 15
            )

    with ThreadPoolExecutor(6) as pool:
        writers = [
            pool.submit(append, s, numbers, acknowledged, stops) for s in (first, second) * 2
        ]
        try:
            wait_for_writes(first, second)
            first.kill()
            wait_for_writes(second)
            first = start_server(store=store)
            writers += [pool.submit(append, first, numbers, acknowledged, stops) for _ in "12"]
            wait_for_writes(first, second)
            with postgres.down():
                time.sleep(0.5)
            wait_for_writes(first, second)
        finally:
            stops.append(True)
    assert [writer.result() for writer in writers] == [None] * 6
    versions = [version for _, version in acknowledged.values()]
    path = f"/datasets/d/rows?limit=99999&min_version={max(versions)}"
    pages = [server.http.get(path).json()["rows"] for server in (first, second)]
    found = [row["values"]["x0"] for row in pages[0]]
    assert (pages[0] == pages[1], len(set(versions))) == (True, len(versions))
    assert (found[::2] == found[1::2], len(set(found))) == (True, len(found) // 2)
    assert acknowledged.keys() <= set(found)


def test_with_the_database_down_reads_go_on_and_writes_get_503(make_client, postgres):
    client = make_client(store=postgres.new_database(), refresh_seconds=0.05)
    version = client.ask("/datasets", name="d", X=[[0], [9]], y=["a", "b"])["version"]
    client.put("/models/m", json={"dataset": "d", "k": 1}).raise_for_status()

    def lag():
        return float(
            client.get("/metrics").text.partition("\nnearkin_store_lag_seconds")[2].split()[0]
        )

    with postgres.down():
        until(lambda: lag() > 0.5)
        assert client.ask("/predict", min_version=version, **QUESTION)["predictions"] == ["b"]
        assert client.ask("/models/m/predict", rows=[[1]])["predictions"] == ["a"]
        assert client.ask("/evaluate", dataset="d", k=1)["n"] == 2
        assert [client.get(path).status_code for path in ("/datasets/d", "/health/ready")] == [
            200,
            200,
        ]
        refused = [
            client.post("/datasets/d/rows", json={"X": [[5]], "y": ["c"]}),
            client.delete("/models/m"),
            client.post("/predict", json=QUESTION | {"min_version": version + 9}),
            client.post("/predict", json=QUESTION, headers={"prefer": "respond-async"}),
        ]
        assert {(r.status_code, r.json()["code"]) for r in refused} == {(503, "store_unavailable")}
    assert client.ask("/datasets/d/rows", X=[[5]], y=["c"])["n_rows"] == 3
    until(lambda: lag() < 0.5)


def test_a_job_elsewhere_is_lost_by_its_own_silence_and_not_by_an_outage(
    make_client, postgres, monkeypatch
):
    client = make_client(store=postgres.new_database(), refresh_seconds=600)
    with client.app.state.runner._database.transaction(Lock.JOBS) as connection:
        record = {"id": "j", "state": "running", "progress": 0, "seen": time.time() - 40}
        connection.execute(jobs.insert(), record | {"owner": "elsewhere 1 0"})
    assert client.get("/jobs/j").json()["state"] == "running"
    monkeypatch.setattr(owners, "time", clock := Mock(wraps=time))
    monkeypatch.setattr(store_database, "time", clock)
    clock.monotonic = lambda: time.monotonic() + 40
    with postgres.down():
        assert client.get("/jobs/j").status_code == 503
    assert client.get("/jobs/j").json()["state"] == "running"
    clock.monotonic = lambda: time.monotonic() + 80
    assert client.get("/jobs/j").json()["state"] == "failed"


def test_a_connection_lost_in_the_middle_of_rows_is_an_outage(make_client, postgres):
    client = make_client(store=postgres.new_database(), refresh_seconds=600)
    client.ask("/datasets", name="d", X=[[0]], y=["a"])
    database = client.app.state.runner._database
    endless = sa.select(chunks.c.content).join(
        sa.func.generate_series(1, 10**6).table_valued(), sa.true()
    )
    with pytest.raises(StoreUnavailableError), database.transaction() as connection:
        next(blobs := read_blobs(connection, endless))
        with postgres.down():
            list(blobs)
    assert client.ask("/datasets/d/rows", X=[[1]], y=["a"])["n_rows"] == 2


def test_an_unreachable_database_is_named_without_its_password():
    pytest.importorskip("psycopg")
    url = f"postgresql://me:hunter2@127.0.0.1:{free_port()}/db?sslpassword=hunter2"
    with pytest.raises(StoreUnavailableError, match=r"127\.0\.0\.1.*cannot be used") as caught:
        create_app(store=url)
    assert "hunter2" not in str(caught.value)
