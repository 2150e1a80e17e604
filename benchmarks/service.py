"""Real servers on loopback: requests a second, loading, appending and memory."""

import io
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from benchmarks.data import draw, labels
from benchmarks.harness import Row, show, timed
from nearkin.core.arrays import Floats
from tests.servers import Server, free_port


def as_file(rows: Floats, format: str) -> bytes:
    table = pa.table({f"x{j}": column for j, column in enumerate(rows.T)} | {"y": labels(rows)})
    file = io.BytesIO()
    (csv.write_csv if format == "csv" else pq.write_table)(table, file)
    return file.getvalue()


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


@contextmanager
def stored() -> Iterator[tuple[Path, str]]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder), f"sqlite:///{folder}/store.db"


@contextmanager
def _baseline() -> Iterator[str]:
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "benchmarks.baseline_app:app", "--port", str(port)]
    with subprocess.Popen([*command, "--log-level", "error"]) as process:
        try:
            with httpx.Client(transport=httpx.HTTPTransport(retries=7), trust_env=False) as http:
                http.post(f"http://127.0.0.1:{port}/empty")
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def rate(folder: Path, url: str, body: object) -> float:
    script = folder / "post.lua"
    script.write_text(
        f'wrk.method = "POST"\nwrk.body = [==[{json.dumps(body)}]==]\n'
        'wrk.headers["Content-Type"] = "application/json"\n'
    )
    report = subprocess.check_output(["wrk", "-t1", "-c8", "-d2s", "-s", script, url], text=True)
    assert "Non-2xx" not in report, report
    return float(re.findall(r"Requests/sec:\s*([\d.]+)", report)[0])


def http() -> Iterator[Row]:
    from benchmarks.baseline_app import QUERY, ROWS

    if not shutil.which("wrk"):
        print("Skipped HTTP: wrk is not installed.")
        return
    with stored() as (folder, store), Server(folder, store=store) as server, _baseline() as other:
        upload(server, as_file(ROWS, "parquet"))
        urls = [f"{server.url}/predict", f"{other}/empty", f"{other}/predict"]
        ours, theirs = (server.http.post(url, json=question(QUERY)).json() for url in urls[::2])
        assert ours["probabilities"] == theirs["probabilities"]
        rounds = [[rate(folder, url, question(QUERY)) for url in urls] for _ in range(5)]
    rates = [f"{statistics.median(column):,.0f} /s" for column in zip(*rounds, strict=True)]
    for i, peer, target in (1, "an empty FastAPI route", 0.5), (2, "FastAPI and scikit-learn", 8):
        ratio = statistics.median(turn[0] / turn[i] for turn in rounds)
        yield Row(
            "One-row `/predict` over HTTP, 10,000 × 16", rates[0], peer, rates[i], ratio, target
        )


def megabytes(n_bytes: int) -> str:
    return f"{n_bytes / 1e6:,.0f} MB"


def loads() -> Iterator[Row]:
    lines = ["", "| Table | File | Upload | Peak | First prediction | Resident | Restart |"]
    lines.append("|---|---|--:|--:|--:|--:|--:|")
    for n_rows, width, format in (
        (100_000, 128, "csv"),
        (1_000_000, 128, "csv"),
        (100_000, 128, "parquet"),
        (1_000_000, 128, "parquet"),
        (60_000, 784, "parquet"),
    ):
        rows, query = draw("clusters", n_rows, width, 1)
        content = as_file(rows.round(4) if format == "csv" else rows, format)
        with stored() as (folder, store):
            with Server(folder, store=store) as server:
                idle = memory(pid := server.process.pid)
                load = timed(lambda s=server, c=content, f=format: upload(s, c, f))[0]
                peak, asked = memory(pid, "VmHWM") - idle, question(query, scaling="standard")
                first = timed(lambda s=server, q=asked: s.http.post("/predict", json=q).json())
                resident = memory(pid) - idle
            start = time.perf_counter()
            with Server(folder, store=store) as server:
                restart = time.perf_counter() - start
                assert server.http.post("/predict", json=asked).json() == first[1]
        cells = [f"{n_rows:,} × {width}", f"{format}, {megabytes(len(content))}", show(load)]
        cells += [megabytes(peak), show(first[0]), megabytes(resident), show(restart)]
        lines.append(f"| {' | '.join(cells)} |")
        if (n_rows, format) == (1_000_000, "parquet"):
            sizes = megabytes(resident), megabytes(rows.nbytes)
            work = "Resident memory with one prepared metric, 1,000,000 × 128"
            yield Row(work, sizes[0], "its float64 bytes", sizes[1], rows.nbytes / resident, 0.5)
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
