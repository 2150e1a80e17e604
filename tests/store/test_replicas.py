"""Servers that share a store: what each sees, and when."""

import itertools
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import sqlalchemy as sa

from nearkin import create_app
from nearkin.operations.datasets import write
from nearkin.store.engines import Lock
from tests.servers import until

QUESTION = {"dataset": "d", "k": 1, "rows": [[9]]}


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
    embed = write.embed_rows  # It comes between the typing and the write.

    def replace_first(*arguments):
        monkeypatch.setattr(write, "embed_rows", embed)
        client.upload("d", "x,y\nred,a\n", target="y")
        return embed(*arguments)

    monkeypatch.setattr(write, "embed_rows", replace_first)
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
        until(lambda: replica.app.state.runner.catalog._write_lock.locked())
        job = replica.post("/predict", json=QUESTION, headers={"prefer": "respond-async"})
        newcomer = make_client(store=store)
        until(lambda: newcomer.get(job.headers["location"]).json()["state"] == "done")
        assert not waiting.done()
    assert waiting.result().status_code == 201


def test_servers_that_start_together_make_one_store(store_url):
    with ThreadPoolExecutor(4) as pool:
        runners = [
            app.state.runner for app in pool.map(lambda _: create_app(store=store_url), "1234")
        ]
    assert [runner.catalog.refresh().clock for runner in runners] == [0] * 4
    for runner in runners:
        runner.close()


@pytest.mark.slow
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
        assert re.search(r'nearkin_budget_bytes{pid="\d+"} 5e\+08', metrics.text)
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


@pytest.mark.slow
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
