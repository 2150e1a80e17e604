"""Numbers that are exactly float32 are held as that, and no answer shows it."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin.core.ingest import assembly
from nearkin.core.table import edits, precision
from nearkin.store import catalog, chunks
from tests.files import as_file

QUERIES = [{"a": 0.1, "n": 2**24 + 1, "gap": None, "v": [0.1, 0.2, 0.3], "c": "p"}]
MODELS = [
    {"features": ["a", "n", "gap", "v"], "scaling": "standard"},
    {"features": ["a", "v", "c"], "scaling": "minmax", "metric": "manhattan"},
    {"features": ["v"], "metric": "cosine"},
    {"features": ["a", "v"], "metric": "mahalanobis"},
    {"features": ["a", "gap", "c"], "metric": "gower"},
    {"features": ["v"], "where": {"a": {"gt": float(np.float32(0.1)) - 1e-12}}},
]


def single_rows(n_rows=150):
    """Sums, differences and means of these numbers would all be rounded in float32."""
    random = np.random.default_rng(0)
    a, gap = random.lognormal(size=(2, n_rows)).astype(np.float32)
    a[0], vectors = 0.1, random.standard_normal(3 * n_rows, np.float32)
    columns = {
        "a": a,
        "n": random.integers(2**24, size=n_rows),
        "gap": pa.array(gap, mask=random.random(n_rows) < 0.1),
        "v": pa.FixedSizeListArray.from_arrays(vectors, 3),
        "c": random.choice(list("pqr"), n_rows),
        "y": a + vectors[::3] > 1,
    }
    return pa.table(columns)


def sizes_of(client):
    table = client.app.state.runner.catalog.state.datasets["d"].table
    return [segment.block.numbers.itemsize for segment in table.local]


def hold_only_float64(monkeypatch):
    for module in precision, assembly, chunks:
        monkeypatch.setattr(module, "fits_float32", lambda _: False)


def answers(client):
    found = [client.get(f"/datasets/d{tail}").content for tail in ("", "/rows", "/rows?format=csv")]
    found.append(pq.read_table(io.BytesIO(client.get("/datasets/d/rows?format=parquet").content)))
    for model in MODELS:
        asked = {"dataset": "d", "k": 4, "weighting": "distance", **model}
        found.append(client.ask("/predict", rows=QUERIES, include=["neighbors"], **asked))
        found.append(client.ask("/neighbors", ids=[0, 3], include=["explanation"], **asked))
        found.append(client.ask("/evaluate", include=["rows"], **asked))
    return found


def through_writes(client):
    """Yield the segments' bytes per number, and every answer, after each of several writes."""
    first = client.upload("d", as_file(single_rows(), "parquet"), target="y", format="parquet")
    writes = [
        ("GET", "", None),
        ("POST", "/rows", {"rows": [QUERIES[0] | {"y": True}]}),
        ("PATCH", "/rows", {"rows": [{"row": 7, "a": 0.1}, {"row": 99, "a": 0.5}]}),
        ("DELETE", "/rows?row=7&purge=true", None),
        ("POST", "/restore", {"version": first["version"]}),
        ("PATCH", "", {"category": ["n"], "number": ["a"]}),
        ("PATCH", "", {"number": ["n"]}),
    ]
    for method, tail, body in writes:
        client.request(method, f"/datasets/d{tail}", json=body).raise_for_status()
        if body != {"category": ["n"], "number": ["a"]}:
            yield sizes_of(client), answers(client)


def test_every_answer_equals_that_of_float64_through_every_write(make_client, monkeypatch):
    monkeypatch.setattr(catalog, "LOCAL", edits.Layout(max_bytes=4000))
    sizes, found = zip(*through_writes(make_client()), strict=True)
    assert sizes[:4] == ([4, 4, 4], [4, 4, 4, 8], [8, 4, 4, 8], [4, 4, 4, 8])
    assert set(sizes[4] + sizes[5]) == {4}
    hold_only_float64(monkeypatch)
    sizes, expected = zip(*through_writes(make_client()), strict=True)
    assert {size for own in sizes for size in own} == {8}
    assert found == expected


def test_a_learned_metric_equals_that_of_float64(make_client, monkeypatch):
    def learned(client):
        client.upload("d", as_file(single_rows(), "parquet"), target="y", format="parquet")
        asked = {"metric": "learned", "rows": QUERIES, "include": ["neighbors"]}
        return sizes_of(client), client.ask("/predict", dataset="d", **asked)

    sizes, found = learned(make_client())
    hold_only_float64(monkeypatch)
    assert sizes == [4]
    assert learned(make_client()) == ([8], found)


@pytest.mark.parametrize("odd", [None, 0.1, 2**24 + 1, 1e39, 1e-46])
def test_a_replica_loads_each_number_unchanged(make_client, sqlite_url, monkeypatch, odd):
    monkeypatch.setattr(chunks, "MAX_CHUNK_ROWS", 4)
    cells = [*range(9), odd, float(np.float32(3e38)), float(np.float32(1e-45))]
    writer = make_client(store=sqlite_url)
    writer.ask("/datasets", name="d", X=[[cell] for cell in cells], task="none")
    for client in writer, make_client(store=sqlite_url):
        rows = client.get("/datasets/d/rows").json()["rows"]
        assert [row["values"]["x0"] for row in rows] == cells
        assert sizes_of(client) == [4 if odd is None else 8]


def test_float64_chunks_of_an_earlier_release_load_as_float32(make_client, sqlite_url, monkeypatch):
    with monkeypatch.context() as patch:
        hold_only_float64(patch)
        writer = make_client(store=sqlite_url)
        writer.upload("d", as_file(single_rows(), "parquet"), target="y", format="parquet")
    replica = make_client(store=sqlite_url)
    assert answers(replica) == answers(writer)
    assert (sizes_of(writer), sizes_of(replica)) == ([8], [4])


def test_float32_vectors_take_four_bytes_in_the_store_and_the_budget(make_client, tmp_path):
    client = make_client(store=f"sqlite:///{tmp_path}/store.db")
    cells = np.random.default_rng(0).standard_normal(4000 * 384, np.float32)
    table = pa.table({"v": pa.FixedSizeListArray.from_arrays(cells, 384)})
    pq.write_table(table, file := io.BytesIO())
    client.upload("d", file.getvalue(), task="none", format="parquet")
    for n_bytes in (
        client.app.state.runner.cache.dataset_bytes,
        (tmp_path / "store.db").stat().st_size,
    ):
        assert cells.nbytes < n_bytes < 1.15 * cells.nbytes
