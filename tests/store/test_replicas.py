"""Servers that share a store: what each sees and when, and what an outage does."""

import itertools
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
import sqlalchemy as sa

from nearkin import create_app
from nearkin.errors import StoreUnavailableError
from nearkin.operations import writes
from nearkin.store.engines import Lock, read_blobs
from nearkin.store.tables import chunks, jobs
from tests.servers import free_port, until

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


def test_a_prediction_makes_no_round_trip_to_the_database(make_client, store_url):
    client = make_client(store=store_url, refresh_seconds=600)
    version = client.ask("/datasets", name="d", X=[[0], [9]], y=["a", "b"])["version"]
    client.put("/models/m", json={"dataset": "d", "k": 1}).raise_for_status()
    engine, uses = client.app.state.runner._database._engine, []
    sa.event.listen(engine, "checkout", lambda *_: uses.append(1))
    for _ in range(3):
        client.ask("/predict", **QUESTION)
        client.ask("/models/m/predict", rows=[[1]], min_version=version)
    assert not uses
    client.refusal("/predict", 412, min_version=99, **QUESTION)
    assert uses


def test_a_write_reaches_the_others_unasked(make_client, store_url):
    writer, replica = (make_client(store=store_url, refresh_seconds=0.05) for _ in "12")
    writer.ask("/datasets", name="d", X=[[0]], y=["a"])
    until(lambda: replica.get("/datasets").json()["datasets"])
    writer.ask("/datasets/d/rows", X=[[9]], y=["b"])
    until(lambda: replica.ask("/predict", **QUESTION)["predictions"] == ["b"])
    writer.delete("/datasets/d")
    until(lambda: replica.get("/datasets/d").status_code == 404)


def test_every_read_can_ask_for_the_version_of_a_dataset_or_a_model(make_client, store_url):
    writer, replica = (make_client(store=store_url, refresh_seconds=600) for _ in "12")
    replica.ask("/datasets", name="d", X=[[0], [1], [9]], y=["a", "a", "b"])
    replica.put("/models/m", json={"dataset": "d", "k": 1}).raise_for_status()

    def after_append():
        return writer.ask("/datasets/d/rows", X=[[-5]], y=["a"])["version"]

    def after_model(k):
        return writer.put("/models/m", json={"dataset": "d", "k": k}).json()["version"]

    assert replica.get(f"/datasets/d?min_version={after_append()}").json()["n_rows"] == 4
    assert replica.get(f"/datasets/d/rows?min_version={after_append()}").json()["total"] == 5
    assert replica.get(f"/models/m?min_version={after_model(2)}").json()["k"] == 2
    reply = replica.ask("/predict", model="m", rows=[[9]], min_version=after_model(3))
    assert reply["spec"]["k"] == 3
    reply = replica.post(f"/models/m/predict?min_version={after_model(4)}", content="x0\n9\n")
    assert reply.json()["spec"]["k"] == 4
    assert replica.get(f"/v2/models/m/versions/{after_model(5)}").status_code == 200
    after_model(1)
    reply = replica.ask("/predict", model="m", rows=[[9]], min_version=after_append())
    assert reply["spec"]["k"] == 1
    replica.ask("/datasets", name="t", X=[[0]], y=["a"])
    version = writer.ask("/datasets/t/rows", X=[[9]], y=["b"])["version"]
    judged = {"model": "m", "validation": {"type": "dataset", "name": "t"}}
    assert replica.ask("/evaluate", min_version=version, **judged)["n"] == 2
    for path in "/datasets/d", "/datasets/d/rows", "/models/m":
        assert replica.get(f"{path}?min_version=99").status_code == 412


def test_a_write_never_goes_by_what_its_server_last_saw(make_client, store_url):
    first, second = (make_client(store=store_url, refresh_seconds=600) for _ in "12")
    second.ask("/datasets", name="d", X=[[0]], y=["a"])
    first.delete("/datasets/d").raise_for_status()
    second.ask("/datasets", name="d", X=[[1]], y=["a"])
    first.upload("d", "u,v,y\n1,2,a\n", target="y")
    assert second.post("/datasets/d/rows", content="u,v,y\n3,4,b\n").json()["n_rows"] == 2


def test_an_append_is_typed_anew_if_its_dataset_was_replaced_meanwhile(client, monkeypatch):
    client.upload("d", "x,y\n1,a\n", target="y")
    typed = writes._typed

    def replace_first(*arguments):
        monkeypatch.setattr(writes, "_typed", typed)
        client.upload("d", "x,y\nred,a\n", target="y")
        return typed(*arguments)

    monkeypatch.setattr(writes, "_typed", replace_first)
    client.post("/datasets/d/rows", content="x,y\n2,b\n").raise_for_status()
    assert [row["values"]["x"] for row in client.get("/datasets/d/rows").json()["rows"]] == [
        "red",
        "2",
    ]


def test_of_writers_with_the_same_if_match_exactly_one_wins(make_client, store_url):
    clients = [make_client(store=store_url, refresh_seconds=600) for _ in "123"]
    version = clients[0].ask("/datasets", name="d", X=[[0]], y=["a"])["version"]
    with ThreadPoolExecutor(6) as pool:
        for _ in range(10):
            options = {"json": {"X": [[1]], "y": ["a"]}, "headers": {"if-match": str(version)}}
            sent = [pool.submit(c.post, "/datasets/d/rows", **options) for c in clients * 2]
            replies = sorted((future.result() for future in sent), key=lambda r: r.status_code)
            assert [reply.status_code for reply in replies] == [200] + [412] * 5
            version = replies[0].json()["version"]
    assert replies[0].json()["n_rows"] == 11


def test_a_long_write_elsewhere_holds_up_no_read_job_or_start(make_client, postgres):
    store = postgres.new_database()
    writer, replica = (make_client(store=store, refresh_seconds=600) for _ in "12")
    writer.ask("/datasets", name="d", X=[[0], [9]], y=["a", "b"])
    with ThreadPoolExecutor(1) as pool, writer.app.state.runner._database.transaction(Lock.CATALOG):
        waiting = pool.submit(replica.post, "/datasets", json={"name": "e", "X": [[0]], "y": [1]})
        until(lambda: replica.app.state.runner.catalog._writer.locked())
        job = replica.post("/predict", json=QUESTION, headers={"prefer": "respond-async"})
        newcomer = make_client(store=store)
        until(lambda: newcomer.get(job.headers["location"]).json()["state"] == "done")
        assert not waiting.done()
    assert waiting.result().status_code == 201


def test_a_job_elsewhere_is_lost_by_its_own_silence_and_not_by_an_outage(make_client, postgres):
    client = make_client(store=postgres.new_database(), refresh_seconds=600)
    with client.app.state.runner._database.transaction(Lock.JOBS) as connection:
        record = {"id": "j", "state": "running", "progress": 0, "seen": time.time() - 40}
        connection.execute(jobs.insert(), record | {"owner": "elsewhere 1 0"})
    assert client.get("/jobs/j").json()["state"] == "failed"
    with postgres.down():
        assert client.get("/jobs/j").status_code == 503
    assert client.get("/jobs/j").json()["state"] == "running"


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


def test_servers_that_start_together_make_one_store(store_url):
    with ThreadPoolExecutor(4) as pool:
        runners = [
            app.state.runner for app in pool.map(lambda _: create_app(store=store_url), "1234")
        ]
    assert [runner.catalog.refresh().clock for runner in runners] == [0] * 4
    for runner in runners:
        runner.close()


def test_workers_share_the_port_the_store_and_the_budget(start_server, store_url):
    server = start_server("--workers", "2", "--store", store_url, memory_budget=10**9)
    headers, starts = {"connection": "close"}, set()
    server.http.post("/datasets", json={"name": "d", "X": [[0]], "y": ["a"]}).raise_for_status()

    def write_then_read(i):
        rows = {"X": [[100 + i]], "y": [f"label {i}"]}
        version = server.http.post("/datasets/d/rows", json=rows, headers=headers).json()["version"]
        body = QUESTION | {"rows": rows["X"], "min_version": version}
        assert (
            server.http.post("/predict", json=body, headers=headers).json()["predictions"]
            == rows["y"]
        )
        metrics = server.http.get("/metrics", headers=headers)
        assert "nearkin_budget_bytes 5e+08" in metrics.text
        starts.add(metrics.headers["x-request-id"].partition("-")[0])

    numbers = itertools.count()
    with ThreadPoolExecutor(4) as pool:
        until(
            lambda: (
                list(pool.map(write_then_read, itertools.islice(numbers, 8))) and len(starts) == 2
            )
        )
    children = psutil.Process(server.process.pid).children()
    server.process.terminate()
    assert (server.process.wait(60), psutil.wait_procs(children, 60)[1]) == (0, [])


def test_an_unreachable_database_is_named_without_its_password():
    pytest.importorskip("psycopg")
    url = f"postgresql://me:hunter2@127.0.0.1:{free_port()}/db?sslpassword=hunter2"
    with pytest.raises(StoreUnavailableError, match=r"127\.0\.0\.1.*cannot be used") as caught:
        create_app(store=url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("module", "setting", "extra"),
    [
        ("psycopg", "store='postgresql://127.0.0.1:1/db'", "postgresql"),
        ("distributed", "cluster='tcp://127.0.0.1:1'", "cluster"),
    ],
)
def test_an_extra_is_needed_only_when_it_is_used(monkeypatch, sqlite_url, module, setting, extra):
    monkeypatch.setenv("NEARKIN_STORE", sqlite_url)
    code = (
        f"import sys, nearkin; sys.modules['{module}'] = None\n"
        f"nearkin.create_app(); print('fine'); nearkin.create_app({setting})"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout, f"extra `{extra}`" in done.stderr) == ("fine\n", True)
