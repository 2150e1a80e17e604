"""Real servers whose workers, scheduler or database die."""

import gc
import os
import re
import socket
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import pytest

from nearkin import create_app
from nearkin.errors import ShardUnavailableError
from nearkin.store.jobs import UNFINISHED
from tests.checked_client import CheckedClient
from tests.cluster.server_pair import assert_alike
from tests.dask_cluster import DaskCluster
from tests.servers import until

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
ONE_ROW = {"dataset": "big", "rows": [[0] * 24], "include": ["probabilities", "neighbors"]}
# A power other than 1 or 2 keeps the workers busy for seconds.
SLOW = {"dataset": "big", "metric": {"type": "minkowski", "p": 2.5}, "scaling": "standard"}


def load(http):
    random = np.random.default_rng(0)
    X = random.integers(5, size=(12_000, 24))
    y = (X[:, 0] + random.integers(3, size=len(X)) > 3).tolist()
    http.post("/datasets", json={"name": "big", "X": X.tolist(), "y": y}).raise_for_status()
    http.post("/datasets", json={"name": "small", "X": [[0], [9]], "y": [0, 1]}).raise_for_status()
    return http


def predicted(http):
    return http.post("/predict", json=ONE_ROW)


def is_searching(client, process):
    pids = client.run(os.getpid)
    tasks = [
        key
        for own, keys in client.processing().items()
        if pids.get(own) == process.pid
        for key in keys
    ]
    return "nearkin-search" in str(tasks)


@pytest.fixture(scope="module")
def unsharded(_no_user_settings):
    """One app for all the expected answers, so that its cache computes each of them once."""
    with CheckedClient(create_app()) as client:
        yield load(client)


@pytest.mark.parametrize("validation", [{"type": "leave_one_out"}, {"type": "kfold", "folds": 3}])
def test_a_worker_killed_mid_request_changes_no_answer(
    start_server, store_url, tmp_path, unsharded, validation
):
    body = SLOW | {"validation": validation, "include": ["rows"]}
    with DaskCluster(tmp_path) as cluster, cluster.client() as dask, ThreadPoolExecutor(1) as pool:
        server = start_server("--cluster", cluster.address, store=store_url, shard_rows=2000)
        running = pool.submit(load(server.http).post, "/evaluate", json=body)
        until(lambda: running.done() or is_searching(dask, cluster.workers[0]))
        cluster.kill(cluster.workers[0])
        assert not running.done()
        assert_alike(running.result().raise_for_status().json(), unsharded.ask("/evaluate", **body))
        assert len(cluster.shards()) == 6


def test_a_missing_shard_gives_503_and_service_resumes_by_itself(start_server, postgres, tmp_path):
    with DaskCluster(tmp_path) as cluster:
        settings = {"shard_rows": 2000, "cluster_wait_seconds": 1, "cluster": cluster.address}
        server = start_server(store=postgres.new_database(), **settings)
        http = load(server.http)
        expected = predicted(http).raise_for_status().json()

        def assert_refused(code):
            reply = predicted(http)
            assert (reply.status_code, reply.json()["code"]) == (503, code)
            small = http.post("/predict", json={"dataset": "small", "k": 1, "rows": [[8]]})
            assert (small.json()["predictions"], reply.headers["retry-after"]) == ([1], "2")
            assert http.get("/health/ready").status_code == 200

        def assert_resumes():
            assert until(lambda: (r := predicted(http)).is_success and r.json()) == expected

        with postgres.down():
            assert predicted(http).json() == expected
            cluster.kill(cluster.workers[0])  # The other lives, with half of the shards.
            assert_refused("store_unavailable")
        assert_resumes()

        cluster.kill(cluster.workers[0])
        assert_refused("shard_unavailable")
        assert "nearkin_cluster_threads 0" in http.get("/metrics").text
        cluster.add_worker()
        assert_resumes()

        cluster.kill(cluster.scheduler)
        cluster.kill(cluster.workers[0])
        assert_refused("shard_unavailable")
        cluster.start_scheduler()
        cluster.add_worker()
        assert_resumes()

        processes = [
            psutil.Process(p.pid) for p in (server.process, cluster.scheduler, *cluster.workers)
        ]
        assert {c.laddr.ip for p in processes for c in p.net_connections()} == {"127.0.0.1"}
        assert re.findall(r"^[^{].*", server.log.read_text(), re.MULTILINE) == []


def test_a_new_worker_gets_its_share_of_the_shards(make_client, sqlite_url, tmp_path):
    with DaskCluster(tmp_path, 1) as cluster:
        client = load(make_client(store=sqlite_url, cluster=cluster.address, shard_rows=3000))
        expected = client.ask("/predict", **ONE_ROW)
        cluster.add_worker()
        until(lambda: list(Counter(map(tuple, cluster.shards().values())).values()) == [2, 2])
        assert client.ask("/predict", **ONE_ROW) == expected


def test_a_server_starts_without_its_cluster_and_can_drop_a_dataset(make_client, sqlite_url):
    load(make_client(store=sqlite_url))
    settings = {"shard_rows": 2000, "cluster_wait_seconds": 0.1}
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))  # Ours, and not listening.
        address = f"tcp://127.0.0.1:{nobody.getsockname()[1]}"
        client = make_client(store=sqlite_url, cluster=address, **settings)
        assert [entry["n_rows"] for entry in client.get("/datasets").json()["datasets"]] == [
            12_000,
            2,
        ]
        assert address in client.refusal("/predict", 503, **ONE_ROW)
        client.refusal("/datasets/big/rows", 503, X=[[0] * 24], y=[True])
        created = client.ask("/datasets", name="new", X=[[i] for i in range(2001)], y=["a"] * 2001)
        assert "duplicates_unchecked" in [warning["code"] for warning in created["warnings"]]
        assert client.delete("/datasets/big").status_code == 204


def test_attempts_to_connect_leave_no_threads_behind(monkeypatch):
    from nearkin.cluster import connection

    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.05)
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        own = connection.Connection(f"tcp://127.0.0.1:{nobody.getsockname()[1]}", 1)
        own.start()
        before = set(threading.enumerate())
        for _ in range(8):
            with pytest.raises(ShardUnavailableError, match="cannot be reached"):
                own.check()
        assert len(set(threading.enumerate()) - before) <= 2  # Dask's pool for looking up names.
        own.stop()


def test_a_worker_without_room_says_so(make_client, sqlite_url, tmp_path):
    with DaskCluster(tmp_path, 1, memory_limit="1500MB") as cluster:
        client = make_client(store=sqlite_url, cluster=cluster.address, shard_rows=45_000)
        X = [[f"note {i}"] for i in range(90_000)]
        client.ask("/datasets", name="d", X=X, y=["a"] * len(X), text=["x0"])
        dense = {"dataset": "d", "metric": "manhattan"}
        assert "on a worker" in client.refusal("/predict", 413, **dense, rows=X[:1])


def test_shards_work_over_tls_and_only_with_a_certificate(start_server, sqlite_url, tmp_path):
    import trustme

    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("nearkin").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "own.pem"
    )
    page = (ROOT / "docs" / "scaling.md").read_text(encoding="utf-8")
    variables = {
        name: value.replace("/certs/ca.pem", f"{tmp_path}/ca.pem").replace(
            "/certs/own.pem", f"{tmp_path}/own.pem"
        )
        for name, value in re.findall(r"^export (DASK_\w+)=(.*)", page, re.MULTILINE)
    }
    with DaskCluster(tmp_path, 0, "tls", variables=variables) as cluster:
        cluster.add_worker()
        settings = {"store": sqlite_url, "cluster": cluster.address, "shard_rows": 2000}
        prefix = ["env", *(f"{name}={value}" for name, value in variables.items())]
        http = load(start_server(prefix=prefix, **settings).http)
        assert len(until(lambda: predicted(http).json().get("neighbors"))[0]) == 5
        stranger = start_server(prefix=prefix[:3], cluster_wait_seconds=6, **settings)
        assert "cannot be reached" in predicted(stranger.http).json()["detail"]


@pytest.mark.parametrize("flag", ["--cluster=tcp://127.0.0.1:1", "--workers=2"])
def test_other_processes_need_a_store_that_they_can_read(flag):
    command = [sys.executable, "-m", "nearkin", "serve", "--store", "memory", flag]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, "give `store` a URL" in done.stderr) == (2, True)


@pytest.mark.parametrize("ending", ["refused", "lost"])
@pytest.mark.parametrize("prefer", ["", "respond-async"])
def test_a_request_that_fails_leaves_nothing_on_the_workers(
    make_client, cluster, postgres, ending, prefer
):
    """Memory on a worker gives the server's garbage collector no reason to run."""
    limit = 0.01 if ending == "refused" else 1000
    settings = {"shard_rows": 2000, "max_job_seconds": limit, "max_request_seconds": limit}
    client = load(make_client(store=postgres.new_database(), cluster=cluster.address, **settings))
    sent = {"json": SLOW | {"validation": {"type": "kfold"}}, "headers": {"prefer": prefer}}
    with cluster.client() as dask, ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        gc.disable()
        stack.callback(gc.enable)
        running = pool.submit(client.post, "/evaluate", **sent)
        if ending == "lost":
            until(lambda: is_searching(dask, cluster.workers[0]))
            stack.enter_context(postgres.down())
            cluster.kill(cluster.workers[0])
            cluster.add_worker()
            stack.callback(cluster.wait_for_workers)
        assert running.result().status_code == (202 if prefer else 503 if ending == "lost" else 413)
        # GET /jobs needs the database, which may be down. A stored job leaves `_local_jobs`.
        jobs = client.app.state.runner.jobs._local_jobs
        until(lambda: all(job.state not in UNFINISHED for job in list(jobs.values())))
        until(lambda: "nearkin-subset" not in str(list(dask.who_has())), 20)
    error = running.result().json()
    if prefer:
        job = client.get(running.result().headers["location"]).json()
        assert job["state"] == "failed"
        error = job["error"]
    assert error["code"] == ("store_unavailable" if ending == "lost" else "too_long")
