"""Bodies, downloads and stored data count toward the memory budget."""

import gzip
import json
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import numpy as np
import orjson
import pyarrow as pa
import pytest

from benchmarks.budget_soak import BudgetSoak, limited_server
from benchmarks.service import as_file, memory
from nearkin import create_app
from nearkin.formats import write_file
from nearkin.formats.json_pieces import PIECE_BYTES
from nearkin.operations.datasets import upload
from tests.checked_client import CheckedClient
from tests.servers import until

GZIP = {"content-type": "application/json", "content-encoding": "gzip"}


def with_model(client):
    client.upload("d", "x,y\n0,a\n9,b\n", target="y")
    client.put("/models/m", json={"dataset": "d", "k": 1}).raise_for_status()
    return client


def tensor(n_rows):
    return {"inputs": [{"name": "x", "shape": [n_rows], "datatype": "FP64", "data": [8] * n_rows}]}


def table(n_rows):
    return as_file(np.random.default_rng(0).normal(size=(n_rows, 20)), "parquet")


@pytest.mark.parametrize("path", ["/v2/models/m/infer", "/predict", "/datasets"])
def test_a_small_packed_body_cannot_expand_past_the_budget(make_client, path):
    client = with_model(make_client(memory_budget="20MB"))
    for content, cause in (
        (orjson.dumps(tensor(1_000_000)), "Parsing the JSON body needs"),
        (b" " * 25_000_000, "The body needs"),
    ):
        refused = client.post(path, content=gzip.compress(content, 1), headers=GZIP)
        assert (refused.status_code, cause in refused.text) == (413, True), refused.text
    assert client.app.state.runner.cache.reserved_bytes == 0


def test_a_large_body_reaches_the_parser_in_short_pieces(client, monkeypatch):
    """The parser holds the GIL for a whole call, and the probes wait for that long."""
    sizes, loads, body = [], orjson.loads, orjson.dumps(tensor(600_000))
    with_model(client)
    monkeypatch.setattr(orjson, "loads", lambda text: sizes.append(len(text)) or loads(text))
    wanted = b',"parameters":{"binary_data_output":true},"outputs":[{"name":"predictions"}]}'
    reply = client.post("/v2/models/m/infer", content=body[:-1] + wanted)
    assert reply.content.endswith(b"\1\0\0\0b" * 600_000)
    assert max(sizes) <= 2 * PIECE_BYTES < len(body) / 2 < sum(sizes)


def test_a_fault_deep_in_a_large_body_is_shown(client):
    body = json.dumps({"dataset": "d", "rows": [[1]] * 100_000 + [["here"]]})
    headers = {"content-type": "application/json"}
    refused = client.post("/predict", content=body.replace('"here"', "here"), headers=headers)
    assert "[here]" in refused.json()["detail"]


def test_a_request_that_must_wait_for_memory_is_told_to_retry(make_client):
    client = make_client(memory_budget="20MB")
    with client.app.state.runner.cache.reserve(19_000_000, "Another request"):
        refused = client.put("/datasets/d?target=y&format=parquet", content=table(5000))
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "2")
    client.upload("d", table(5000), target="y", format="parquet")


def test_a_file_is_predicted_while_another_is_being_read(client, monkeypatch):
    with_model(client)
    read_file, has_begun, may_end = upload.read_file, threading.Event(), threading.Event()

    def read_slowly(data, *rest):
        if b"slow" in data:
            has_begun.set()
            assert may_end.wait(60)
        return read_file(data, *rest)

    monkeypatch.setattr(upload, "read_file", read_slowly)
    with ThreadPoolExecutor(1) as pool:
        uploading = pool.submit(client.upload, "e", "slow,y\n1,a\n", target="y")
        has_begun.wait(60)
        reply = client.post("/models/m/predict", content="x\n8\n")
        may_end.set()
    assert (reply.json()["predictions"], uploading.result()["n_rows"]) == (["b"], 1)


def test_a_page_that_does_not_fit_names_its_limit(make_client):
    client = make_client(memory_budget="20MB")
    client.upload("d", table(10_000), target="y", format="parquet")
    refused = client.get("/datasets/d/rows?limit=10000")
    assert (refused.status_code, "lower `limit`" in refused.text) == (413, True)


def test_listed_neighbors_that_do_not_fit_name_their_fields(make_client):
    client = make_client(memory_budget="20MB")
    client.upload("d", table(100), target="y", format="parquet")
    asked = {"dataset": "d", "k": 50, "rows": [[0] * 20] * 1000, "include": ["neighbors"]}
    assert "lower `k`, or `include` less" in client.refusal("/predict", 413, **asked)


@pytest.mark.parametrize(
    ("step", "n_stored", "n_asked", "metric"),
    [
        ("A matrix of", 10, 1, {"type": "mahalanobis"}),
        ("Preparing", 500, 1, "euclidean"),
        ("Encoding the rows", 10, 500, "euclidean"),
    ],
)
def test_points_that_do_not_fit_name_their_widest_column(client, step, n_stored, n_asked, metric):
    rows = [{"x": i, "wide": [i] * 400, "y": i % 2} for i in range(n_stored)]
    client.ask("/datasets", name="d", rows=rows, target="y")
    asked = {"dataset": "d", "features": ["wide", "x"], "rows": [[None, 1]] * n_asked}
    cache = client.app.state.runner.cache
    cache.budget = cache.dataset_bytes + 10**6
    refusal = client.refusal("/predict", 413, metric=metric, **asked)
    assert refusal.startswith(step) and "the widest is 'wide', with 400 of the 401" in refusal


def test_a_restart_with_too_small_a_budget_is_not_ready_and_says_why(make_client, sqlite_url):
    first = with_model(make_client(store=sqlite_url))
    first.upload("large", table(20_000), target="y", format="parquet")
    client = CheckedClient(create_app(store=sqlite_url, memory_budget="2MB"))
    with ExitStack() as stack:
        super(CheckedClient, client).__enter__()  # Without waiting for it to be ready.
        stack.push(client)
        until(lambda: client.app.state.runner.unready is None)
        for refused in client.get("/health/ready"), client.post("/evaluate", json={"model": "m"}):
            assert "and the memory budget is 2.0 MB; raise" in refused.json()["detail"]
        assert client.delete("/datasets/large").status_code == 204
        assert client.get("/health/ready").status_code == 200
        until(lambda: client.post("/evaluate", json={"model": "m"}).is_success)


def test_deleted_rows_count_until_their_last_reader_ends(make_client):
    client = make_client()
    client.upload("d", table(1000), target="y", format="parquet")
    runner = client.app.state.runner
    read = runner.catalog.state.datasets["d"].table
    client.delete("/datasets/d")
    assert (runner.cache.dataset_bytes, runner.cache.reserved_bytes) == (0, read.nbytes)
    del read
    until(lambda: runner.cache.reserved_bytes == 0)


@pytest.mark.slow
@pytest.mark.parametrize("query", ["format=csv", "limit=20000"])
def test_unread_downloads_stay_in_the_budget_and_give_their_memory_back(start_server, query):
    server = start_server(memory_budget="200MB")
    server.http.put("/datasets/d?target=y&format=parquet", content=table(70_000)).raise_for_status()
    server.http.get("/datasets/d/rows?format=csv&limit=10").raise_for_status()
    before, statuses = memory(server.process.pid), []
    with ExitStack() as stack:
        for _ in range(24):
            connection = stack.enter_context(closing(HTTPConnection("127.0.0.1", server.port)))
            connection.request("GET", f"/datasets/d/rows?{query}")
            reply = stack.enter_context(connection.getresponse())
            statuses.append(reply.status)
            reply.read(1)
        taken = memory(server.process.pid, "VmHWM") - before
    assert (set(statuses), taken < 200e6) == ({200, 503}, True)
    until(lambda: memory(server.process.pid) - before < taken / 3, 30)
    until(lambda: server.http.get(f"/datasets/d/rows?{query}").status_code == 200)


@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_a_file_that_does_not_fit_is_refused_with_its_largest_column(make_client, format):
    codes = np.zeros(20_000, np.int32)
    notes = pa.DictionaryArray.from_arrays(codes, ["word " * 400])
    content = b"".join(write_file([pa.table({"x": codes, "notes": notes, "y": codes})], format))
    client = make_client(memory_budget="20MB")
    refused = client.put(f"/datasets/d?target=y&format={format}", content=content)
    assert (refused.status_code, "the column 'notes'" in refused.text) == (413, True), refused.text


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("prlimit"), reason="needs prlimit, to cap the memory")
def test_a_short_soak_of_the_heavy_routes_stays_in_the_budget(tmp_path):
    def once_idle(action):
        """The rows that an earlier write replaced count until they are collected."""

        def admitted():
            reply = action(server.http, random.Random(0))
            return reply.status_code != 503 and reply

        return until(admitted, 30)

    with limited_server(tmp_path, budget := 400 * 10**6) as server:
        soak = BudgetSoak(server, budget)
        soak.run(seconds=600, n_rounds=1)
        # A server that refused everything would prove nothing, so each route must work once idle.
        served = {name for name, status in soak.statuses if status < 300}
        server.http.put("/datasets/scratch?target=y", content=soak.files["csv"]).raise_for_status()
        for action in soak.actions:
            if action.__name__ not in served:
                once_idle(action).raise_for_status()
        print(f"The peak was {soak.peak:.2f} times the budget.")
        assert soak.faults() == []
