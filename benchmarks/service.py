"""Real servers on loopback: requests a second, loading, appending and memory."""

import io
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from benchmarks.data import N_CLUSTERS, draw, labels
from benchmarks.harness import ROUNDS, Row, show, timed
from nearkin.core.arrays import Floats
from tests.servers import Server, free_port

_EMPTY, _SKLEARN = "an empty FastAPI route", "FastAPI and scikit-learn"
_FLOOR = "pyarrow's read and a synced write"
# An upload may take this many times as long as that.
_MOST_SLOWER = {"parquet": 3, "csv": 2.5}
_EMBEDDINGS_BYTES = 2_500_000_000
_SMALL_FILE_BYTES = 200_000_000
_SCRIPT = """
local requests, turn = {}, 0
function init()
  for i, body in ipairs(bodies) do
    requests[i] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request()
  turn = turn % #requests + 1
  return requests[turn]
end
"""


def as_file(rows: Floats, format: str) -> bytes:
    columns = {f"x{j}": column for j, column in enumerate(rows.T)}
    return table_file(pa.table(columns | {"y": labels(rows)}), format)


def table_file(table: pa.Table, format: str) -> bytes:
    if format == "parquet":
        pq.write_table(table, file := io.BytesIO())
        return file.getvalue()

    def lines(start: int) -> bytes:
        options = csv.WriteOptions(include_header=not start)
        csv.write_csv(table.slice(start, 50_000), part := io.BytesIO(), options)
        return part.getvalue()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return b"".join(pool.map(lines, range(0, len(table), 50_000)))


def upload(server: Server, content: bytes, format: str = "parquet", name: str = "train") -> None:
    pieces = (content[start : start + 2**20] for start in range(0, len(content), 2**20))
    headers = {"content-length": str(len(content))}
    url = f"/datasets/{name}?target=y&format={format}"
    server.http.put(url, content=pieces, headers=headers).raise_for_status()


def question(query: Floats, **fields: object) -> dict[str, object]:
    return {"dataset": "train", "k": 10, "rows": query.tolist(), **fields}


def memory(pid: int, field: str = "VmRSS") -> int:
    """Return a process's resident bytes, or with VmHWM their peak. Linux only."""
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def wait_until_idle(server: Server) -> None:
    """After a write, a server validates its new models and tests the new outcomes."""
    process = psutil.Process(server.process.pid)
    while process.cpu_percent(3) > 5:
        pass


@contextmanager
def stored() -> Iterator[tuple[Path, str]]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder), f"sqlite:///{folder}/store.db"


@contextmanager
def peer_server(module: str, **variables: str) -> Iterator[str]:
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", f"benchmarks.{module}:app", "--port", str(port)]
    command += ["--log-level", "error"]
    with subprocess.Popen(command, env=os.environ | variables) as process:
        try:
            with httpx.Client(transport=httpx.HTTPTransport(retries=7), trust_env=False) as http:
                http.post(f"http://127.0.0.1:{port}/empty")
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def rate(folder: Path, url: str, bodies: list[object], connections: int = 8) -> float:
    """Return the requests a second that `wrk` gets, sending the `bodies` in turn."""
    script, listed = folder / "post.lua", ",".join(f"[==[{json.dumps(b)}]==]" for b in bodies)
    script.write_text(f"local bodies = {{{listed}}}\n{_SCRIPT}")
    command = ["wrk", "-t1", f"-c{connections}", "-d2s", "-s", script, url]
    report = subprocess.check_output(command, text=True)
    assert "Non-2xx" not in report, report
    return float(re.findall(r"Requests/sec:\s*([\d.]+)", report)[0])


def _with_categories(rows: Floats) -> pa.Table:
    """Return the rows with their last four numbers cut into levels."""
    columns = {f"x{j}": column for j, column in enumerate(rows.T)}
    for name in list(columns)[-4:]:
        columns[name] = [f"level {int(3 * abs(cell))}" for cell in columns[name]]
    return pa.table(columns)


def http() -> Iterator[Row]:
    from benchmarks.baseline_app import QUERY, ROWS

    if not shutil.which("wrk"):
        print("Skipped HTTP: wrk is not installed.")
        return
    plain, mixed = question(QUERY), _with_categories(ROWS).append_column("y", [labels(ROWS)])
    kinds = {
        "": plain,
        ", with neighbors": plain | {"include": ["probabilities", "neighbors"]},
        ", 4 of them categories": plain
        | {"dataset": "mixed", "rows": _with_categories(QUERY).to_pylist()},
        ", after 100 appends": plain | {"dataset": "grown"},
    }
    with (
        stored() as (folder, store),
        Server(folder, store=store) as server,
        peer_server("baseline_app") as other,
    ):
        upload(server, as_file(ROWS, "parquet"))
        upload(server, table_file(mixed, "parquet"), name="mixed")
        upload(server, as_file(ROWS[:-100], "parquet"), name="grown")
        for row, label in zip(ROWS[-100:], labels(ROWS)[-100:], strict=True):
            appended = {"X": [row.tolist()], "y": [int(label)]}
            server.http.post("/datasets/grown/rows", json=appended).raise_for_status()
        calls = {kind: (f"{server.url}/predict", body) for kind, body in kinds.items()}
        calls |= {_EMPTY: (f"{other}/empty", plain), _SKLEARN: (f"{other}/predict", plain)}
        replies = {
            name: server.http.post(url, json=body).raise_for_status().json()
            for name, (url, body) in calls.items()
        }
        assert replies[""]["probabilities"] == replies[_SKLEARN]["probabilities"]
        rounds = [
            {n: rate(folder, url, [body]) for n, (url, body) in calls.items()}
            for _ in range(ROUNDS)
        ]
    rates = {name: f"{statistics.median(turn[name] for turn in rounds):,.0f} /s" for name in calls}
    for kind in kinds:
        for peer, target in ((_EMPTY, None),) if kind else ((_EMPTY, 0.5), (_SKLEARN, 8)):
            ratio = statistics.median(turn[kind] / turn[peer] for turn in rounds)
            work = f"One-row `/predict` over HTTP, 10,000 × 16{kind}"
            yield Row(work, rates[kind], peer, rates[peer], ratio, target)


def megabytes(n_bytes: int) -> str:
    return f"{n_bytes / 1e6:,.0f} MB"


def _read_and_write(content: bytes, format: str, folder: Path) -> None:
    """Do the least that an upload must: decode the file, and put its columns on the disk."""
    source = pa.BufferReader(content)
    if format == "csv":
        table = csv.read_csv(source)
    else:  # `read_table` takes several times the memory for a column of vectors.
        table = pa.Table.from_batches(pq.ParquetFile(source).iter_batches())
    with pa.OSFile(str(folder / "table.arrow"), "wb") as file:
        with pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table)
        os.fsync(file.fileno())


def _predict(server: Server, asked: dict[str, object]) -> Any:
    return server.http.post("/predict", json=asked).raise_for_status().json()


class _Load(NamedTuple):
    """`peak` and `resident` are bytes beyond the idle size. `whole` is all of the server's bytes.

    `turns` has pairs of seconds: the floor's, and then the upload's.
    """

    turns: list[tuple[float, float]]
    peak: int
    first: float
    resident: int
    whole: int
    restart: float


def _turn(
    server: Server, folder: Path, content: bytes, format: str, name: str
) -> tuple[float, float]:
    floor = timed(lambda: _read_and_write(content, format, folder))[0]
    (folder / "table.arrow").unlink()
    pa.default_memory_pool().release_unused()
    return floor, timed(lambda: upload(server, content, format, name))[0]


def _load(content: bytes, format: str, asked: dict[str, object]) -> _Load:
    """Upload a file to a new server, predict and restart. A small file is timed a few times."""
    with stored() as (folder, store):
        with Server(folder, store=store) as server:
            idle = memory(pid := server.process.pid)
            turns = [_turn(server, folder, content, format, "train")]
            peak = memory(pid, "VmHWM") - idle
            first, reply = timed(lambda: _predict(server, asked))
            whole = memory(pid)
        start = time.perf_counter()
        with Server(folder, store=store) as server:
            restart = time.perf_counter() - start
            assert _predict(server, asked) == reply
            largest = max(whole, memory(server.process.pid))
            for turn in range(1, ROUNDS if len(content) < _SMALL_FILE_BYTES else 1):
                turns.append(_turn(server, folder, content, format, f"again{turn}"))
    return _Load(turns, peak, first, whole - idle, largest, restart)


def _upload_rows(work: str, format: str, n_bytes: int, load: _Load) -> Iterator[Row]:
    floor, seconds = map(statistics.median, zip(*load.turns, strict=True))
    ratio = statistics.median(theirs / ours for theirs, ours in load.turns)
    work, sizes = f"Upload {work} as {format}", (megabytes(load.peak), megabytes(n_bytes))
    yield Row(work, show(seconds), _FLOOR, show(floor), ratio, 1 / _MOST_SLOWER[format])
    yield Row(f"{work}: peak memory", sizes[0], "the table", sizes[1], n_bytes / load.peak, 0.5)


def _line(work: str, format: str, content: bytes, load: _Load) -> str:
    file, resident = f"{format}, {megabytes(len(content))}", megabytes(load.resident)
    return f"| {work} | {file} | {show(load.first)} | {resident} | {show(load.restart)} |"


def _embeddings(n_rows: int, width: int) -> tuple[bytes, Floats]:
    """Return a Parquet file of clustered float32 vectors, and a query."""
    random = np.random.default_rng(0)
    centres = random.standard_normal((N_CLUSTERS, width), np.float32)
    clusters = random.integers(N_CLUSTERS, size=n_rows + 1)
    vectors = random.standard_normal((n_rows + 1, width), np.float32)
    for start in range(0, len(vectors), 10_000):
        vectors[start : start + 10_000] += centres[clusters[start : start + 10_000]]
    column = pa.FixedSizeListArray.from_arrays(vectors[1:].ravel(), width)
    return table_file(pa.table({"v": column, "y": clusters[1:]}), "parquet"), vectors[:1].astype(
        float
    )


def loads() -> Iterator[Row]:
    lines = [
        "",
        "| Table | File | First prediction | Resident | Restart |",
        "|---|---|--:|--:|--:|",
    ]
    for n_rows, width, format in (
        (100_000, 128, "csv"),
        (100_000, 128, "parquet"),
        (1_000_000, 128, "parquet"),
        (60_000, 784, "parquet"),
    ):
        rows, query = draw("clusters", n_rows, width, 1)
        content, n_bytes = as_file(rows.round(4) if format == "csv" else rows, format), rows.nbytes
        del rows
        work = f"{n_rows:,} × {width}"
        load = _load(content, format, question(query, scaling="standard"))
        lines.append(_line(work, format, content, load))
        yield from _upload_rows(work, format, n_bytes, load)
        if (n_rows, format) == (1_000_000, "parquet"):
            work = f"Resident memory with one prepared metric, {work}"
            ours, theirs = megabytes(load.resident), megabytes(n_bytes)
            yield Row(work, ours, "its float64 bytes", theirs, n_bytes / load.resident, 0.5)
    content, query = _embeddings(1_000_000, 384)
    work = "1,000,000 float32 vectors of 384"
    load = _load(content, "parquet", question(query, metric="cosine"))
    lines.append(_line(work, "parquet", content, load))
    yield from _upload_rows(work, "parquet", 4 * 384 * 1_000_000, load)
    ours, theirs = megabytes(load.whole), megabytes(_EMBEDDINGS_BYTES)
    work = f"The whole server, predicting by cosine from {work}"
    yield Row(work, ours, "the goal", theirs, _EMBEDDINGS_BYTES / load.whole, 1)
    print("\n".join(lines), end="\n\n")


def appends() -> Iterator[Row]:
    rows, extra = draw("clusters", 200_000, 128, 10_100)
    with stored() as (folder, store), Server(folder, store=store) as server:

        def predict(row: Floats) -> float:
            asked = question(row[None], scaling="standard", include=["neighbors"])
            return server.http.post("/predict", json=asked).json()["neighbors"][0][0]["distance"]

        def append(row: Floats) -> None:
            body = {"X": [row.tolist()], "y": [0]}
            server.http.post("/datasets/train/rows", json=body).raise_for_status()

        content = as_file(rows, "parquet")
        load = timed(lambda: (upload(server, content), predict(rows[0])))[0]
        for first, last, when in (0, 50, ""), (10_050, 10_100, ", after 10,000 appends"):
            for row in extra[50:first]:
                append(row)
            turns = [timed(lambda r=row: (append(r), predict(r))[1]) for row in extra[first:last]]
            assert all(distance == 0 for _, distance in turns)
            cost = statistics.median(seconds for seconds, _ in turns)
            work = f"Append a row to 200,000 × 128 and predict{when}"
            yield Row(
                work, show(cost), "upload and first prediction", show(load), load / cost, None
            )


def under_load() -> Iterator[Row]:
    """The slowest 1% of small predictions, alone and while a large evaluation takes every core."""
    small, query = draw("one normal", 10_000, 16, 1)
    with stored() as (folder, store), Server(folder, store=store) as server:
        upload(server, as_file(small, "parquet"))
        upload(server, as_file(draw("one normal", 200_000, 128, 0)[0], "parquet"), name="large")

        def p99(**fields: object) -> float:
            times = []
            for _ in range(500):
                time.sleep(0.002)
                start = time.perf_counter()
                server.http.post("/predict", json=question(query, **fields)).raise_for_status()
                times.append(time.perf_counter() - start)
            return statistics.quantiles(times, n=100)[-1]

        kinds = {"": {}, " with neighbors": {"include": ["neighbors"]}}
        alone = {kind: p99(**fields) for kind, fields in kinds.items()}
        headers = {"prefer": "respond-async"}
        job = server.http.post("/evaluate", json={"dataset": "large"}, headers=headers).json()
        loaded = {kind: p99(**fields) for kind, fields in kinds.items()}
        assert server.http.delete(f"/jobs/{job['id']}").json()["state"] == "cancelled"
    for kind, busy in loaded.items():
        work = f"p99 of a one-row prediction{kind}, during a large evaluation"
        yield Row(
            work, show(busy), "the same when idle", show(alone[kind]), alone[kind] / busy, None
        )
