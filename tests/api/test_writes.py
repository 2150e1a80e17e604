"""A write is applied whole and once, however it is sent, and a job reports it truly."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from nearkin import AsyncClient, Client
from nearkin.errors import StoreFullError
from nearkin.operations.datasets import write
from nearkin.store import owners, receipts
from nearkin.store.tables import jobs
from nearkin.store.tables import receipts as receipt_table
from tests.api.test_jobs_and_load import ASYNC, ended
from tests.keys import add_key
from tests.operations.upkeep.streams import Stream
from tests.servers import until
from tests.store.test_store import changing, dump

CSV, MORE = b"k,x,y\n0,1,a\n1,2,a\n2,8,b\n3,9,b\n", b"k,x,y\n4,5,a\n"
KEY = {"Idempotency-Key": "one"}


def n_rows(client):
    return client.get("/datasets/d/rows").json()["total"]


def append(client, content=MORE, path="/datasets/d/rows", **headers):
    return client.post(path, content=content, headers=KEY | headers)


def seen(reply):
    return reply.status_code, reply.content, *map(reply.headers.get, ("etag", "location"))


def test_every_write_is_applied_once_across_replicas(make_client, store_url):
    client, replica = (make_client(store=store_url, refresh_seconds=600) for _ in "12")
    stream = Stream()
    writes = [
        ("PUT", "/datasets/d?target=y", {"content": CSV}),
        ("PUT", "/models/m", {"json": {"dataset": "d", "k": 1}}),
        ("POST", "/models/m/restore", {"json": {"version": 2}}),
        ("PUT", "/datasets/f?target=y", {"json": stream.rows(200)}),
        ("PUT", "/models/live", {"json": {"dataset": "f", "metric": "learned"}}),
        ("POST", "/datasets/f/rows", {"json": stream.rows(200)}),
        ("POST", "/models/live/refit", {}),
        ("PUT", "/models/candidate", {"json": {"model": "live"}}),
        ("POST", "/models/live/promote", {"json": {"model": "candidate"}}),
        ("DELETE", "/models/m", {}),
        ("POST", "/datasets", {"json": {"name": "e", "X": [[1]], "y": ["a"]}}),
        ("DELETE", "/datasets/e", {}),
        ("DELETE", '/datasets/d/rows?where={"x":5}', {}),  # It matches only later.
        ("POST", "/datasets/d/rows", {"files": {"file": ("more.csv", MORE)}}),
        ("DELETE", "/datasets/d/rows?row=0&purge=true", {}),
        ("POST", "/datasets/d/restore", {"json": {"version": 1}}),
        ("POST", "/datasets/d/rows", {"json": [{"k": 7, "x": 5, "y": "a"}]}),
        ("PATCH", "/datasets/d/rows", {"json": [{"row": 1, "x": 3}]}),
        ("DELETE", "/datasets/d/rows?row=1", {}),
        ("PATCH", "/datasets/d", {"json": {"ignore": ["k"]}}),
    ]
    described = client.app.openapi()["paths"]
    parameters = [own.get("parameters", ()) for item in described.values() for own in item.values()]
    assert sum("Idempotency-Key" in str(own) for own in parameters) == 13
    replies = []
    for number, (method, path, body) in enumerate(writes):
        body["headers"] = {"Idempotency-Key": str(number)}
        first = client.request(method, path, **body).raise_for_status()
        stored = dump(store_url)
        assert seen(replica.request(method, path, **body)) == seen(first)
        assert dump(store_url) == stored
        replies.append(seen(first))
    for (method, path, body), reply in zip(writes, replies, strict=True):
        again = client.request(method, path, **body)
        assert again.status_code == 410 or seen(again) == reply
    assert dump(store_url) == stored and n_rows(replica) == 3
    live = replica.get("/models/live/versions").json()
    assert [own["kind"] for own in live["versions"]] == ["promote", "refit", "save"]
    assert [own["outcome"] for own in live["decisions"]] == ["replaced", "replaced"]


def test_a_key_belongs_to_one_request_of_one_caller(make_client, tmp_path):
    other = add_key(tmp_path / "keys.json", "other", "write")
    client = make_client(api_key="main", keys_file=tmp_path / "keys.json")
    client.headers["Authorization"] = "Bearer main"
    client.upload("d", CSV, target="y")
    assert append(client, b"wrong\n1\n").status_code == 422  # A refusal does not use the key up.
    assert append(client).json()["n_rows"] == 5
    for reply in (
        append(client, CSV),
        append(client, CSV, **ASYNC),
        append(client, path="/datasets/d/rows?force=true"),
        client.delete("/datasets/d", headers=KEY),
    ):
        assert (reply.status_code, reply.json()["code"]) == (422, "idempotency_key_reused")
    assert append(client, **{"Idempotency-Key": "k" * 256}).status_code == 422
    assert append(client, **other).json()["n_rows"] == 6


@pytest.mark.parametrize("headers", [{}, {"If-Match": '"1"'}])
def test_copies_that_race_on_two_servers_write_once(make_client, store_url, monkeypatch, headers):
    clients = [make_client(store=store_url) for _ in "12"]
    clients[0].upload("d", CSV, target="y")
    barrier, append_rows = threading.Barrier(2, timeout=30), write.append_rows
    monkeypatch.setattr(write, "append_rows", lambda *a: [barrier.wait(), append_rows(*a)][1])
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda client: seen(append(client, **headers)), clients)
    assert first == second and first[0] == 200
    assert list(map(n_rows, clients)) == [5, 5]


def test_a_write_does_not_commit_without_its_receipt(stored_client, monkeypatch):
    def refuse(*_):
        raise StoreFullError("Full.")

    stored_client.upload("d", CSV, target="y")
    with monkeypatch.context() as patch:
        patch.setattr(receipts, "add", refuse)
        assert append(stored_client).status_code == 507
    assert (n_rows(stored_client), append(stored_client).json()["n_rows"]) == (4, 5)


def test_a_retried_job_is_the_same_job(make_client, store_url):
    client, replica = (make_client(store=store_url, max_jobs=1) for _ in "12")
    client.upload("d", CSV, target="y")
    location = append(client, **ASYNC).headers["location"]
    assert append(replica, **ASYNC).headers["location"] == location
    result = ended(replica, location)["result"]
    assert append(replica).json() == result
    ended(client, client.post("/distances", json={"X": [[1]]}, headers=ASYNC).headers["location"])
    assert append(client, **ASYNC).json() == result  # Its job has been dropped.
    assert n_rows(client) == 5


def test_receipts_are_bounded_in_size_and_age(make_client, sqlite_url, monkeypatch):
    client = make_client(store=sqlite_url, history_seconds=0, refresh_seconds=0.02)
    client.upload("d", CSV, target="y")
    monkeypatch.setattr(receipts, "MAX_BYTES", 3000)
    for number in range(12):
        last = append(client, **{"Idempotency-Key": str(number)})
    assert 2 <= len(dump(sqlite_url)[receipt_table]) <= 6
    assert seen(append(client, **{"Idempotency-Key": "11"})) == seen(last)
    monkeypatch.setattr(receipts, "KEEP_SECONDS", 0)
    until(lambda: not dump(sqlite_url)[receipt_table])


@pytest.mark.parametrize("is_async", [False, True])
def test_a_client_whose_reply_was_lost_appends_once(client, is_async):
    client.upload("d", CSV, target="y")
    losses = [httpx.ReadError("reset")] * 2

    def forward(request):
        reply = client.post(request.url.path, content=request.content, headers=request.headers)
        if losses:
            raise losses.pop()
        return httpx.Response(reply.status_code, content=reply.content)

    transport = httpx.MockTransport(forward)
    if is_async:
        reply = asyncio.run(
            AsyncClient(http=httpx.AsyncClient(transport=transport)).append("d", MORE)
        )
    else:
        reply = Client(http=httpx.Client(transport=transport)).append("d", MORE)
    assert reply["n_rows"] == n_rows(client) == 5


@pytest.mark.parametrize("route", ["PUT /datasets/d?target=y", "POST /datasets/d/rows"])
def test_a_part_of_a_file_is_refused(client, route):
    client.upload("d", CSV, target="y")
    reply = client.request(*route.split(), content=MORE, headers={"Content-Range": "bytes 9-20/21"})
    assert (reply.status_code, reply.json()["code"], n_rows(client)) == (400, "partial_body", 4)


def test_a_version_that_a_purge_changed_is_sent_again(client):
    first = client.upload("d", "x,y\n1,a\n2,a\n3,b\n", target="y")["version"]
    path = f"/datasets/d/rows?version={first}"
    known = {"If-None-Match": client.get(path).headers["etag"]}
    last = client.delete("/datasets/d/rows?row=0&purge=true").json()["version"]
    assert client.get(path, headers=known).json()["total"] == 2
    assert client.get("/datasets/d/rows", headers={"If-None-Match": f'"{last}"'}).status_code == 304


def test_an_empty_idempotency_key_is_refused_rather_than_ignored(client):
    reply = client.put("/datasets/d", content="x,y\n1,a\n", headers={"Idempotency-Key": ""})
    assert reply.status_code == 422 and "Idempotency-Key" in reply.json()["detail"]
    assert client.get("/datasets/d").status_code == 404


@pytest.mark.parametrize("format", ["json", "csv"])
def test_rows_that_have_not_changed_get_304(client, format):
    client.upload("d", CSV, target="y")
    path = f"/datasets/d/rows?format={format}"
    tag = client.get(path).headers["etag"]
    for tags in (tag, f'"0", W/{tag}', "*"):
        assert seen(client.get(path, headers={"If-None-Match": tags})) == (304, b"", tag, None)
    append(client)
    assert client.get(path, headers={"If-None-Match": tag}).status_code == 200


@pytest.fixture
def paused(make_client, store_url, monkeypatch):
    """A server, a replica, a job that is about to append, and a function that lets it end."""
    client, replica = (make_client(store=store_url, refresh_seconds=600) for _ in "12")
    client.upload("d", CSV, target="y")
    barrier, append_rows = threading.Barrier(2, timeout=30), write.append_rows
    monkeypatch.setattr(
        write, "append_rows", lambda *a: [barrier.wait(), barrier.wait(), append_rows(*a)][2]
    )
    location = client.post("/datasets/d/rows", content=MORE, headers=ASYNC).headers["location"]
    barrier.wait()

    def resume():
        barrier.wait()
        until(lambda: not client.app.state.runner.cache.reserved_bytes)
        until(lambda: not len(client.app.state.runner.jobs))

    return client, replica, location, resume


@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_a_step_of_the_clock_fails_no_job(paused, store_url, monkeypatch, is_elsewhere):
    client, replica, location, resume = paused
    with changing(store_url) as connection:
        (machine, pid, started) = connection.scalar(
            jobs.select().with_only_columns(jobs.c.owner)
        ).rsplit(" ", 2)
        # Another second makes it another process's job.
        owner = f"{'elsewhere' if is_elsewhere else machine} {pid} {int(started) + 1}"
        connection.execute(jobs.update().values(owner=owner, seen=jobs.c.seen - 600))
    if psutil.LINUX:  # It derives a process's start from the boot time, and that from the clock.
        boot, create_time = psutil.boot_time(), psutil.Process.create_time
        monkeypatch.setattr(psutil, "boot_time", lambda: boot + 600)
        monkeypatch.setattr(psutil.Process, "create_time", lambda own: create_time(own) + 600)
    states = [own.get(location).json()["state"] for own in (client, replica)]
    resume()
    assert states == ["running", "queued"]
    assert (ended(replica, location)["state"], n_rows(client)) == ("done", 5)


@pytest.mark.parametrize("state", ["failed", "cancelled"])
def test_a_job_that_was_reported_as_ended_writes_nothing(paused, store_url, monkeypatch, state):
    client, replica, location, resume = paused
    if state == "cancelled":
        replica.delete(location)
    else:
        with changing(store_url) as connection:
            connection.execute(jobs.update().values(owner="elsewhere 1 1"))
        monkeypatch.setattr(owners, "HEARTBEAT_TIMEOUT_SECONDS", 0.01)
    assert ended(replica, location)["state"] == state
    resume()
    assert (client.get(location).json()["state"], n_rows(client)) == (state, 4)
