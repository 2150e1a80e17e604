"""Input past each limit is refused by a server under a memory cap, and the server goes on."""

import shutil

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.service import memory
from tests.files import as_file

JSON = {"content-type": "application/json"}


def megabytes(count):
    """A body of unknown length."""
    return (b"1,2\n" * 2**18 for _ in range(count))


def attempts():
    zeros = pa.table(dict.fromkeys([*"abcdefgy"], np.zeros(5_000_000, np.int8)))
    tall = "x,y\n" + "1,a\n" * 200_001
    wide = ",".join(f"c{j}" for j in range(3000)) + ",y\n" + "1," * 3000 + "a\n"
    for cause, content, format in (
        ("NEARKIN_MAX_UPLOAD_BYTES", b"1" * 31_000_000, "csv"),
        ("NEARKIN_MAX_UPLOAD_BYTES", megabytes(31), "csv"),
        ("200,000", as_file(zeros, "parquet"), "parquet"),
        ("200,000", tall, "csv"),
        ("columns", wide, "csv"),
    ):
        yield cause, "put", f"/datasets/d?target=y&format={format}", {"content": content}
    nested = b'{"dataset": "d", "rows": [' + b"[]," * 6_000_000 + b"[]]}"
    yield "memory budget", "post", "/predict", {"content": nested, "headers": JSON}
    yield (
        "NEARKIN_MAX_JSON_BYTES",
        "post",
        "/predict",
        {"content": b" " * 21_000_000, "headers": JSON},
    )
    many = {"dataset": "d", "k": 20_000, "rows": [[0]] * 1000, "include": ["neighbors"]}
    for cause, path, body in (
        ("100000", "/predict", {"dataset": "d", "k": 10**6, "rows": [[0]]}),
        ("reply", "/predict", many),
        ("reply", "/distances", {"X": [[0]] * 10_000}),
        ("memory budget", "/predict", {"dataset": "d", "rows": [[0]] * 2000}),
    ):
        yield cause, "post", path, {"json": body}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("prlimit"), reason="needs prlimit, to cap the memory")
def test_input_past_each_limit_is_refused_and_the_server_goes_on(start_server):
    limits = {"max_upload_bytes": "30MB", "max_json_bytes": "20MB", "max_rows": 200_000}
    server = start_server(
        prefix=["prlimit", "--data=4000000000"],
        memory_budget="300MB",
        max_width=2000,
        threads=2,
        **limits,
    )
    classes = "x,y\n" + "".join(f"{i},c{i}\n" for i in range(20_000))
    server.http.put("/datasets/d?target=y&task=classification", content=classes).raise_for_status()
    before = memory(server.process.pid, "VmHWM")
    for cause, method, path, sent in attempts():
        response = server.http.request(method, path, **sent)
        assert response.status_code in (413, 422), (path, cause)
        assert cause in response.json()["detail"]
    assert memory(server.process.pid, "VmHWM") - before < 300e6
    question = {"dataset": "d", "k": 1, "rows": [[7]], "include": []}
    assert server.http.post("/predict", json=question).json()["predictions"] == ["c7"]
