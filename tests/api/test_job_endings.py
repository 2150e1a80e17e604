"""Jobs whose results are large or refused, and jobs that are cancelled."""

import json

import pytest
import sqlalchemy as sa

from nearkin.errors import StoreUnavailableError
from nearkin.store.engines import Lock
from nearkin.store.jobs import PART_BYTES, JobStore
from nearkin.store.tables import chunks, jobs
from tests.api.test_jobs_and_load import ASYNC, ENDLESS, ended, load, start
from tests.servers import until
from tests.store.test_store import dump

POINTS = {"X": [[i / 7] for i in range(500)]}


def test_an_expired_result_leaves_the_store_without_a_further_job(make_client, sqlite_url):
    client = make_client(store=sqlite_url)
    ended(client, start(client, "/distances", **POINTS))
    assert len(dump(sqlite_url)[chunks]) > 1
    make_client(store=sqlite_url, job_keep_seconds=0.01, history_seconds=0, refresh_seconds=0.05)
    until(lambda: not dump(sqlite_url)[jobs], 20)
    assert dump(sqlite_url)[chunks] == []


def test_a_large_result_is_kept_in_parts_and_deleted_with_its_job(make_client, store_url):
    client = make_client(store=store_url, max_jobs=1)
    plain = client.post("/distances", json=POINTS).content
    location = start(client, "/distances", **POINTS)
    assert ended(client, location)["result"] == json.loads(plain)
    assert client.get(f"{location}/result").content == plain

    def sizes(column):
        with client.app.state.runner._database.transaction() as connection:
            return connection.execute(sa.select(sa.func.length(column))).scalars().all()

    assert max(sizes(jobs.c.outcome) + sizes(chunks.c.content)) < PART_BYTES + 200 < len(plain) / 3
    ended(client, start(client, "/distances", X=[[1]]))
    assert sizes(chunks.c.content) == []


def test_a_result_that_the_store_refuses_fails_its_job(make_client, sqlite_url):
    client, other = (make_client(store=sqlite_url, refresh_seconds=0.02) for _ in "12")
    runner = client.app.state.runner
    with runner._database.transaction(Lock.JOBS) as connection:
        connection.exec_driver_sql(
            f"CREATE TRIGGER refuse BEFORE UPDATE ON {jobs.name} WHEN length(NEW.outcome) > 9999 "
            "BEGIN SELECT RAISE(ABORT, 'too big'); END"
        )
    job = ended(other, start(client, "/distances", **POINTS))
    assert job["state"] == "failed"
    assert "refused this job's result" in job["error"]["detail"]
    assert "too big" in job["error"]["detail"]
    until(lambda: not len(runner.jobs) and not runner.cache.reserved_bytes)


def test_a_result_outlasts_an_outage(make_client, monkeypatch):
    client = make_client(refresh_seconds=0.01)
    attempts = []

    def down(*_):
        attempts.append(None)
        raise StoreUnavailableError("down")

    with monkeypatch.context() as patch:
        patch.setattr(JobStore, "report", down)
        patch.setattr(JobStore, "finish", down)
        location = start(client, "/distances", X=[[1]])
        until(lambda: len(attempts) > 10)
    assert ended(client, location)["state"] == "done"


def test_cancelling_a_queued_job_frees_its_memory_at_once(client):
    running = [start(load(client), **ENDLESS | {"k": k}) for k in (1, 2)]
    cache = client.app.state.runner.cache
    body = json.dumps(ENDLESS).encode() + b" " * 60_000_000
    headers = ASYNC | {"content-type": "application/json"}
    queued = client.post("/evaluate", content=body, headers=headers).headers["location"]
    # The running jobs' reservations come and go, so the total would not show this.
    ledger = client.app.state.runner.jobs._local_jobs[queued.rpartition("/")[2]].ledger
    assert cache.reserved_bytes >= ledger.total >= len(body)
    assert client.delete(queued).json()["state"] == "cancelled"
    assert ledger.total == 0
    assert [client.delete(location).json()["state"] for location in running] == ["cancelled"] * 2
    until(lambda: not cache.reserved_bytes)


@pytest.mark.parametrize(
    ("starter", "canceller", "status"),
    [("full", "reader", 404), ("reader", "reader", 200), ("reader", "full", 200)],
)
def test_the_read_key_cancels_only_its_own_jobs(make_client, starter, canceller, status):
    client = make_client(api_key="full", read_key="reader")
    client.headers["authorization"] = "Bearer full"
    load(client).headers["authorization"] = f"Bearer {starter}"
    location = start(client, **ENDLESS)
    client.headers["authorization"] = f"Bearer {canceller}"
    assert client.delete(location).status_code == status
    client.headers["authorization"] = "Bearer full"
    assert (client.get(location).json()["state"] == "cancelled") == (status == 200)
