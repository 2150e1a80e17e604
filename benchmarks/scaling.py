"""Shards and replicas, with every process on loopback."""

import shutil
import statistics
import time
import timeit
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import numpy as np
import psutil

from benchmarks.data import draw
from benchmarks.harness import Row, race, show, timed
from benchmarks.service import as_file, megabytes, memory, question, rate, stored, upload
from nearkin.core.arrays import Floats
from tests.dask_cluster import DaskCluster
from tests.postgres import PG_CTL, Postgres
from tests.servers import Server, until

N_ROWS, WIDTH, SHARD_ROWS, BUDGET = 1_500_000, 128, 250_000, 500_000_000


def _neighbors(server: Server, queries: Floats) -> list[object]:
    reply = server.http.post("/predict", json=question(queries, include=["neighbors"]))
    return reply.raise_for_status().json()["neighbors"]


def _predict(server: Server, queries: Floats) -> None:
    server.http.post("/predict", json=question(queries)).raise_for_status()


def _each(server: Server, queries: Floats) -> list[object]:
    return [_neighbors(server, query[None]) for query in queries]


def _same(ours: object, theirs: object) -> None:
    assert ours == theirs


def _table(*lines: list[str]) -> None:
    rule = ["---", *["--:"] * (len(lines[0]) - 1)]
    print("", *(f"| {' | '.join(line)} |" for line in (lines[0], rule, *lines[1:])), "", sep="\n")


def shards() -> Iterator[Row]:
    rows, queries = draw("one normal", N_ROWS, WIDTH, 1000)
    content, shape = as_file(rows, "parquet"), f"{N_ROWS:,} × {WIDTH}"
    del rows
    _peaks(content, queries)
    with stored() as (folder, store), ExitStack() as stack:
        alone = stack.enter_context(Server(folder, store=store, threads=1))
        upload(alone, content)
        rivals = {
            "One process with two threads": stack.enter_context(
                Server(folder, store=store, threads=2)
            )
        }
        for name, count in ("One worker", 1), ("Two workers", 2):
            cluster = stack.enter_context(
                DaskCluster(folder, count, memory_limit=f"{8 // count}GiB")
            )
            settings = {"store": store, "cluster": cluster.address, "shard_rows": SHARD_ROWS}
            rivals[name] = stack.enter_context(Server(folder, **settings))
            first = timed(partial(_neighbors, rivals[name], queries[:1]))[0]
            until(cluster.is_balanced)
            print(f"{name}: {show(first)} from ready to the first prediction")
        for work, ask, own, per in (
            ("1,000 queries", _neighbors, queries, 1),
            ("one query", _each, queries[:20], 20),
        ):
            ask(alone, own)
            for name, server in rivals.items():
                peer = {"one process with one thread": partial(ask, alone, own)}
                title = f"{name}, {work} on {shape}"
                yield race(title, partial(ask, server, own), peer, _same, None, rounds=5, per=per)


def _peaks(content: bytes, queries: Floats) -> None:
    """Serve a dataset of three times the server's budget, and print each process's peak memory."""
    with stored() as (folder, store), DaskCluster(folder, 2) as cluster:
        settings = {"cluster": cluster.address, "shard_rows": SHARD_ROWS, "memory_budget": BUDGET}
        with Server(folder, store=store, **settings) as server:
            processes = [server.process, cluster.scheduler, *cluster.workers]
            holdout = {"type": "holdout", "test_fraction": 0.002}
            judged = {"dataset": "train", "validation": holdout}

            def post(path: str, **body: object) -> None:
                server.http.post(path, json=body).raise_for_status()

            steps = {
                "Start": lambda: None,
                f"Upload, {megabytes(len(content))} of Parquet": lambda: upload(server, content),
                "First 1,000 predictions": lambda: _neighbors(server, queries),
                "`/evaluate`, 3,000 held-out rows": lambda: post("/evaluate", **judged),
                "Append a row": lambda: post("/datasets/train/rows", X=[[0] * WIDTH], y=[0]),
            }
            lines = [["After", "Time", "Server", "Scheduler", "Worker 1", "Worker 2"]]
            for name, step in steps.items():
                seconds = "" if name == "Start" else show(timed(step)[0])
                lines.append(
                    [name, seconds, *(megabytes(memory(p.pid, "VmHWM")) for p in processes)]
                )
            print(f"{len(cluster.shards())} shards")
    _table(*lines)


def _rate(server: Server, queries: Floats, seconds: float = 6) -> float:
    """Return the requests a second of one client for each query, each waiting for its reply."""
    start = time.perf_counter()

    def keep_asking(query: Floats) -> int:
        n_requests = 0
        while time.perf_counter() < start + seconds:
            _predict(server, query[None])
            n_requests += 1
        return n_requests

    with ThreadPoolExecutor(len(queries)) as pool:
        return sum(pool.map(keep_asking, queries)) / (time.perf_counter() - start)


def rounds() -> Iterator[Row]:
    """One-row requests on shards so small that only the cost of reaching them counts."""
    columns = [["Shards", "One query", "The scheduler's processor time", "Tasks", "32 clients"]]
    latencies = {}
    with (
        stored() as (folder, store),
        DaskCluster(folder, 2) as cluster,
        Server(folder, store=store, cluster=cluster.address, shard_rows=100) as server,
    ):
        scheduler = psutil.Process(cluster.scheduler.pid)
        for count in 4, 16, 64:
            rows, queries = draw("one normal", 100 * count, WIDTH, 32)
            upload(server, as_file(rows, "parquet"))
            ask = partial(_predict, server, queries[:1])
            ask()
            until(cluster.is_balanced)
            timeit.timeit(ask, number=5)
            with cluster.counting() as taken:
                start = sum(scheduler.cpu_times()[:2])
                latencies[count] = statistics.median(timeit.repeat(ask, number=1, repeat=30))
                busy = (sum(scheduler.cpu_times()[:2]) - start) / 30
            figures = show(latencies[count]), show(busy), f"{taken['tasks'] / 30:.0f}"
            columns.append([str(count), *figures, f"{_rate(server, queries):.3g} /s"])
    # The target is to take at most 1.5 times as long.
    shown, ratio = [show(latencies[count]) for count in (64, 4)], latencies[4] / latencies[64]
    yield Row("One query on 64 shards", shown[0], "4 shards", shown[1], ratio, 1 / 1.5)
    _table(*map(list, zip(*columns, strict=True)))


def replicas() -> Iterator[Row]:
    if not (PG_CTL and shutil.which("wrk")):
        print("Skipped replicas: PostgreSQL or wrk is not installed.")
        return
    rows, extra = draw("one normal", 10_000, 16, 60)
    with stored() as (folder, sqlite), Postgres() as postgres, ExitStack() as stack:
        store = postgres.new_database()
        options = [{"store": sqlite}, {"store": store}, {"store": store, "workers": 2}]
        plain, writer, forked = (stack.enter_context(Server(folder, **own)) for own in options)
        for server in plain, writer:
            upload(server, as_file(rows, "parquet"))
        until(lambda: forked.http.post("/predict", json=question(extra[:1])).is_success)
        turns = [
            [rate(folder, f"{s.url}/predict", question(extra[:1])) for s in (plain, writer, forked)]
            for _ in range(5)
        ]
        rates = [f"{statistics.median(column):,.0f} /s" for column in zip(*turns, strict=True)]
        for i, name in (1, "on PostgreSQL"), (2, "with `--workers 2`"):
            ratio = statistics.median(turn[i] / turn[0] for turn in turns)
            work = f"One-row `/predict` {name}, 10,000 × 16"
            yield Row(work, rates[i], "one process on SQLite", rates[0], ratio, None)

        def append(server: Server) -> int:
            body = {"X": extra[:1].tolist(), "y": [0]}
            return server.http.post("/datasets/train/rows", json=body).json()["n_rows"]

        append(plain)  # As a race does for its own side.
        peer = {"SQLite": partial(append, plain)}
        yield race(
            "Append a row on PostgreSQL", partial(append, writer), peer, _same, None, rounds=30
        )
        replica, lags = stack.enter_context(Server(folder, store=store)), []
        for pause in np.random.default_rng(0).random(60) / 2:
            time.sleep(pause)
            n_rows, start = append(writer), time.perf_counter()
            until(
                lambda n=n_rows: replica.http.get("/datasets").json()["datasets"][0]["n_rows"] == n
            )
            lags.append(time.perf_counter() - start)
    median, longest = show(statistics.median(lags)), show(max(lags))
    print(f"\nA replica sees an append after {median}, and at most {longest}\n")
