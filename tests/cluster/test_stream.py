"""A Parquet file that is too large to hold gives the dataset that it would if it were held."""

import io
import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.data import draw
from benchmarks.service import as_file
from nearkin.cluster.executor import Cluster
from nearkin.operations.datasets import upload
from tests.cluster.server_pair import MIXED, ServerPair, assert_alike, mixed_rows
from tests.servers import until

pytestmark = pytest.mark.slow

N_ROWS = 20_000
MODEL = {"dataset": "d", "features": ["a", "b", "v", "c"], "scaling": "standard", "k": 4}


@pytest.fixture(scope="module")
def table():
    """Sorted by its target, so that the first rows are no guide to the rest."""
    rows = sorted(mixed_rows(N_ROWS, 0), key=lambda row: row["y"])
    return pa.Table.from_pylist([row | {"key": f"k{i}"} for i, row in enumerate(rows)])


@pytest.fixture
def small(make_client, cluster, sqlite_url):
    return make_client(
        store=sqlite_url, cluster=cluster.address, shard_rows=1500, memory_budget=4e6
    )


def parquet(table, **options):
    pq.write_table(table, sink := io.BytesIO(), **options)
    return sink.getvalue()


def put(client, content, **options):
    return client.put(
        "/datasets/d", content=content, params=MIXED | {"format": "parquet"} | options
    )


def changed(table, name, rows, value):
    cells = table[name].to_pylist()
    for row in rows:
        cells[row] = value
    return table.set_column(table.column_names.index(name), name, pa.array(cells))


def contents(client):
    description = client.get("/datasets/d").json()
    own = [w for w in description["warnings"] if w["code"] != "types_from_sample"]
    predicted = client.ask("/predict", rows=mixed_rows(5, 1), include=["neighbors"], **MODEL)
    exported = client.get("/datasets/d/rows?format=csv").text
    return [description | {"warnings": own}, predicted, exported]


@pytest.mark.parametrize("row_group_size", [777, N_ROWS])
def test_a_streamed_file_gives_the_same_dataset(small, client, table, row_group_size):
    gappy = changed(table, "y", [3, *range(6000, 13_000)], None)
    content = parquet(gappy, row_group_size=row_group_size)
    reply = put(small, content).json()
    assert (reply["n_rows"], reply["n_unlabelled"]) == (N_ROWS, 7001)
    assert [warning["code"] for warning in reply["warnings"]] == ["types_from_sample"]
    put(client, content).raise_for_status()
    assert_alike(contents(small), contents(client))
    assert small.app.state.runner.cache.dataset_bytes == 0


def test_a_streamed_append_replaces_known_ids_in_one_version(small, client, table):
    more = changed(table[2000:], "a", range(0, 5000, 7), 9.5)
    for each in small, client:
        version = put(each, parquet(table[:4000])).json()["version"]
        reply = each.post(
            "/datasets/d/rows", files={"file": ("more.parquet", parquet(more))}
        ).json()
        assert (reply["n_rows"], reply["version"]) == (N_ROWS, version + 1)
    assert_alike(contents(small), contents(client))
    for each in small, client:
        assert each.ask("/datasets/d/restore", version=version)["n_rows"] == 4000
    restored = contents(small)
    assert_alike(restored, contents(client))
    put(client, parquet(table[:4000])).raise_for_status()
    assert restored[2] == contents(client)[2]


def test_a_dataset_of_three_times_the_budget_is_served(make_client, client, cluster, store_url):
    rows, queries = draw("clusters", 60_000, 128, 20)
    content, budget = as_file(rows, "parquet"), rows.nbytes // 3
    path = "/datasets/d?target=y&format=parquet"
    assert make_client(memory_budget=budget).put(path, content=content).status_code == 413
    settings = {"cluster": cluster.address, "shard_rows": 10_000, "memory_budget": budget}
    pair = ServerPair(make_client(store=store_url, **settings), client)
    for each in pair.sharded, client:
        each.put(path, content=content).raise_for_status()
    model = {"dataset": "d", "scaling": "standard"}
    pair.ask("/predict", rows=queries.tolist(), include=["neighbors"], **model)
    pair.ask("/curves", validation={"type": "holdout", "test_fraction": 0.02}, **model)
    pair.sharded.delete("/datasets/d/rows?row=7&row=59000").raise_for_status()


def test_the_task_is_inferred_from_all_over_the_file(small):
    y = np.arange(200_000) // 5000
    reply = small.upload("d", parquet(pa.table({"x": y / 3, "y": y})), target="y", format="parquet")
    assert (reply["task"], reply["warnings"][0]["code"]) == ("regression", "types_from_sample")


def test_long_strings_behind_a_dictionary_are_streamed_too(small):
    notes = pa.DictionaryArray.from_arrays(np.arange(N_ROWS) % 2, ["x" * 900, "y" * 900])
    content = parquet(pa.table({"x": np.arange(N_ROWS) / 7, "note": notes, "y": [True] * N_ROWS}))
    assert small.upload("d", content, target="y", format="parquet")["n_rows"] == N_ROWS


@pytest.mark.parametrize("kind", ["plain", "repeated", "lists", "delta views"])
def test_many_distinct_strings_in_one_row_group_are_streamed(small, client, kind):
    n_rows, options = 100_000, {}
    names = [
        f"customer number {i % (9000 if kind == 'repeated' else n_rows)}" for i in range(n_rows)
    ]
    cells = pa.array([[name] for name in names] if kind == "lists" else names)
    if kind == "delta views":
        cells = cells.cast(pa.string_view())
        options = {"use_dictionary": False, "column_encoding": {"name": "DELTA_BYTE_ARRAY"}}
    columns = {"x": np.arange(n_rows) / 7, "name": cells, "y": [True] * n_rows}
    content, exports = parquet(pa.table(columns), **options), []
    for each in small, client:
        each.upload("d", content, target="y", ignore="name", format="parquet")
        exports.append(each.get("/datasets/d/rows?format=csv").content)
    assert exports[0] == exports[1]


def test_files_are_scored_while_a_stream_and_an_append_wait_for_the_store(small, table):
    small.upload("few", "x,y\n0,a\n", target="y")
    small.put("/models/m", json={"dataset": "few", "k": 1}).raise_for_status()
    runner = small.app.state.runner
    with ThreadPoolExecutor(3) as pool, runner.catalog.write():
        waiting = [pool.submit(put, small, parquet(table))]
        until(lambda: runner.cache.room < runner.cache.budget * 0.7)
        waiting.append(pool.submit(small.post, "/datasets/few/rows", content="x,y\n1,a\n"))
        until(lambda: 'lane="write"} 2' in small.get("/metrics").text)
        scored = pool.submit(small.post, "/models/m/predict", content="x\n5\n")
        assert scored.result(60).json()["predictions"] == ["a"]
    assert [future.result().status_code for future in waiting] == [201, 200]


def test_a_stream_that_keeps_few_rows_gives_a_dataset_without_shards(
    make_client, cluster, sqlite_url, table, monkeypatch
):
    """The stored and the sent rows together exceed a shard, but they have the same ids."""
    settings = {"cluster": cluster.address, "shard_rows": 6000, "memory_budget": 4e6}
    small, few = make_client(store=sqlite_url, **settings), table.take(np.arange(0, N_ROWS, 4))
    put(small, parquet(few)).raise_for_status()
    monkeypatch.setattr(upload, "ParquetStream", streamed := Mock(wraps=upload.ParquetStream))
    content = parquet(changed(few, "a", range(5000), 9.5))
    reply = small.post("/datasets/d/rows?format=parquet", content=content).json()
    assert streamed.called and small.app.state.runner.cache.dataset_bytes > 0
    assert reply["n_rows"] == small.get('/datasets/d/rows?where={"a":9.5}').json()["total"] == 5000


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("a", float("inf"), "at row 19876"),
        ("a", 1e305, "in row 19876"),
        ("v", [1.0, 2.0, 3.0], "at row 19876"),
        ("key", "k5", "'k5'"),
    ],
)
def test_a_late_fault_is_named_and_leaves_the_old_rows(small, table, name, value, cause):
    put(small, parquet(table[:2000])).raise_for_status()
    before, content = contents(small), parquet(changed(table, name, [19_876], value))
    for reply in (
        put(small, content),
        small.post("/datasets/d/rows?format=parquet", content=content),
    ):
        assert (reply.status_code, cause in reply.json()["detail"]) == (422, True), reply.text
    assert contents(small) == before


def test_damaged_and_other_large_files_are_refused_with_the_cause(small, table):
    content = parquet(table)
    third = len(content) // 3
    for damaged in b"", content[:-9], content[:third] + bytes(third) + content[2 * third :]:
        assert put(small, damaged).status_code == 422
    reply = put(small, b"a,y\n" + b"1,a\n" * 2_000_000, format="csv")
    assert (reply.status_code, "Parquet" in reply.json()["detail"]) == (413, True)
    assert small.get("/datasets").json()["datasets"] == []


@pytest.mark.skipif(not shutil.which("prlimit"), reason="needs prlimit, to bound the file's size")
def test_a_full_temporary_folder_gives_507(start_server, cluster, sqlite_url):
    settings = {"cluster": cluster.address, "shard_rows": 1000, "memory_budget": 4 * 10**6}
    server = start_server(store=sqlite_url, prefix=["prlimit", "--fsize=3000000"], **settings)
    expands = parquet(pa.table({f"x{j}": np.zeros(10_000) for j in range(400)}))
    for sent in {"content": expands}, {"content": bytes(3_000_100)}:
        reply = server.http.put("/datasets/d?target=x0&format=parquet", **sent)
        assert (reply.status_code, "TMPDIR" in reply.json()["detail"]) == (507, True)
    assert '"error"' not in server.log.read_text()


def test_small_files_arrive_as_they_do_without_a_cluster(small):
    path, text = "/datasets/d?target=y", "x,y\n1,a\n2,b\n"
    forms = {"file": ("d.csv", text)}, {"file": (None, text)}
    replies = [small.put(path, content=text), *(small.put(path, files=form) for form in forms)]
    assert [reply.json()["n_rows"] for reply in replies] == [2, 2, 2]
    assert small.put(path, files={"file": ("d.csv", text), "b": (None, "1")}).status_code == 422


def test_a_round_in_which_dask_loses_a_key_is_run_again(small, table, monkeypatch):
    put(small, parquet(table)).raise_for_status()
    expected = small.get("/datasets/d/rows?limit=3").json()
    faults, gather = [KeyError("task")], Cluster._gather

    def failing_once(*arguments):
        if faults:
            raise faults.pop()
        return gather(*arguments)

    monkeypatch.setattr(Cluster, "_gather", failing_once)
    assert small.get("/datasets/d/rows?limit=3").json() == expected and not faults
