"""Real servers that are killed, run out of disk or share a store, while others read and write."""

import itertools
import random
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from nearkin.store.tables import chunks, revisions
from tests.learnable import learnable_rows
from tests.servers import until
from tests.store.test_store import dump

pytestmark = pytest.mark.slow

BATCH = 400


def batch(number):
    """Rows that span several stored chunks, all marked with `number`. 0.1 keeps them float64."""
    return {"X": [[number, 0.1, *range(198)]] * BATCH, "y": ["a"] * BATCH}


def batches_in(server):
    lines = server.http.get("/datasets/d/rows?format=csv").raise_for_status().text.splitlines()
    return Counter(int(line.partition(",")[0]) for line in lines[1:])


def write(server, numbers, acknowledged):
    try:
        for number in numbers:
            server.http.post("/datasets/d/rows", json=batch(number)).raise_for_status()
            acknowledged.add(number)
    except httpx.TransportError:
        pass


def read(server):
    """Return how often the dataset was read before the server died. It never held half a batch."""
    for count in range(20_000):
        try:
            assert server.http.get("/datasets/d").json()["n_rows"] % BATCH == 0
        except httpx.TransportError:
            return count
    raise AssertionError("the server was never killed")


def test_acknowledged_writes_survive_kill_9_and_others_are_whole_or_absent(start_server, store_url):
    acknowledged, numbers = {0}, itertools.count(1)
    server = start_server(store=store_url)
    server.http.post("/datasets", json={"name": "d", **batch(0)}).raise_for_status()
    for seed in range(3):
        with ThreadPoolExecutor(3) as pool:
            goal, reader = len(acknowledged) + 3, pool.submit(read, server)
            writers = [
                pool.submit(write, server, itertools.islice(numbers, 200), acknowledged)
                for _ in "12"
            ]
            while len(acknowledged) < goal and not any(writer.done() for writer in writers):
                time.sleep(0.005)
            time.sleep(random.Random(seed).random() / 10)
            server.kill()
        assert reader.result() > 0
        assert [writer.result() for writer in writers] == [None, None]
        server = start_server(store=store_url)
        found = batches_in(server)
        assert (acknowledged <= found.keys(), set(found.values())) == (True, {BATCH})


def test_two_servers_on_one_store_lose_nothing_when_one_is_killed(start_server, store_url):
    first, second = start_server(store=store_url), start_server(store=store_url)
    first.http.post("/datasets", json={"name": "d", **batch(0)}).raise_for_status()
    acknowledged = {0}
    with ThreadPoolExecutor(2) as pool:
        doomed = pool.submit(write, first, range(100, 200), acknowledged)
        lasting = pool.submit(write, second, range(1, 13), acknowledged)
        while not acknowledged >= {3, 102} and not doomed.done():
            time.sleep(0.005)
        first.kill()
    assert (doomed.result(), lasting.result()) == (None, None)
    second.http.post("/datasets/d/rows", json=batch(13)).raise_for_status()
    found = batches_in(second)
    assert (acknowledged <= found.keys(), set(found.values())) == (True, {BATCH})
    assert found == batches_in(start_server(store=store_url))


@pytest.mark.skipif(not shutil.which("prlimit"), reason="needs prlimit, to bound the file's size")
def test_a_full_disk_gives_a_clear_error_and_the_old_data(start_server, tmp_path):
    store = f"sqlite:///{tmp_path}/store.db"
    server = start_server(store=store, prefix=["prlimit", "--fsize=4000000"])
    server.http.post("/datasets", json={"name": "d", **batch(0)}).raise_for_status()
    replies = [server.http.post("/datasets/d/rows", json=batch(n)) for n in range(1, 9)]
    assert (replies[-1].status_code, "disk is full" in replies[-1].json()["detail"]) == (507, True)
    kept = dict.fromkeys(range(1 + sum(reply.is_success for reply in replies)), BATCH)
    too_big = "x0,y\n" + "1,a\n" * 300_000
    assert server.http.put("/datasets/d?target=y", content=too_big).status_code == 507
    assert batches_in(server) == kept
    server.kill()
    assert batches_in(start_server(store=store)) == kept


def test_a_purge_that_is_killed_while_it_learns_can_be_sent_again(start_server, sqlite_url):
    server = start_server(store=sqlite_url)
    rows = {"name": "d", "rows": learnable_rows(3000, 0), "target": "y"}
    server.http.post("/datasets", json=rows).raise_for_status()
    server.http.put("/models/m", json={"dataset": "d", "metric": "learned"}).raise_for_status()
    before, path = dump(sqlite_url), "/datasets/d/rows?row=0&purge=true"
    key = {"Idempotency-Key": "purge"}
    job = server.http.delete(path, headers=key | {"Prefer": "respond-async"}).headers["location"]
    until(lambda: server.http.get(job).json()["progress"] > 0)
    server.kill()
    server = start_server(store=sqlite_url)
    is_done = server.http.get(job).json()["state"] == "done"
    for table in (chunks, revisions):
        assert (dump(sqlite_url)[table] != before[table]) == is_done
    assert server.http.delete(path, headers=key).json()["n_rows"] == 2999
    assert server.http.get("/models/m").json()["fit"]["n_rows"] == 2999
