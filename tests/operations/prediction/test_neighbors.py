"""`include: ["explanation"]` splits each neighbor's distance by column."""

import io

import numpy as np
import pyarrow.parquet as pq
import pytest

A = [[2, 1], [1, 2]]
COSINE = np.array([3 / 5 - 1, 4 / 5]) ** 2 / 2


def explain(client, rows, **fields):
    return client.ask("/predict", dataset="d", rows=rows, include=["explanation"], **fields)


@pytest.mark.parametrize(
    ("metric", "query", "parts"),
    [
        ("euclidean", [0, 0], [5 * 9 / 25, 5 * 16 / 25]),
        ("manhattan", [0, 0], [3, 4]),
        ("chebyshev", [0, 0], [0, 4]),
        ("chebyshev", [0, 1], [1.5, 1.5]),
        ("hamming", [3, 0], [0, 1]),
        ({"type": "manhattan", "weights": [0, 2]}, [0, 0], [0, 8]),
        ({"type": "minkowski", "p": 3}, [0, 0], 91 ** (1 / 3) * np.array([27, 64]) / 91),
        ({"type": "mahalanobis", "A": A}, [0, 0], np.array([30, 44]) / np.sqrt(74)),
        ("cosine", [1, 0], COSINE),
        ("gower", [0, 0], [3 / 100 / 2, 4 / 200 / 2]),
        ("euclidean", [3, 4], [0, 0]),
    ],
)
def test_contributions_by_hand(client, metric, query, parts):
    client.ask("/datasets", name="d", X=[[3, 4], [103, 204]], y=[0, 1])
    neighbors = explain(client, [query], k=2, metric=metric)["neighbors"][0]
    first = next(neighbor for neighbor in neighbors if neighbor["row"] == 0)
    assert list(first["contributions"]) == ["x0", "x1"]
    assert list(first["contributions"].values()) == pytest.approx(list(parts))
    assert "score_contribution" not in first


def test_a_zero_vector_has_no_split_under_cosine(client):
    client.ask("/datasets", name="d", X=[[3, 4], [1, 2]], y=[0, 1])
    (first,) = explain(client, [[0, 0]], k=1, metric="cosine")["neighbors"][0]
    assert first["contributions"] == {"x0": None, "x1": None}


def test_a_category_or_a_vector_is_one_column(client):
    rows = [{"c": "a", "v": [0, 0], "y": 0}, {"c": "b", "v": [30, 40], "y": 1}]
    client.ask("/datasets", name="d", rows=rows, target="y")
    reply = explain(client, [{"c": "b", "v": [1, 2]}], k=1, metric="manhattan")
    assert reply["neighbors"][0][0]["contributions"] == pytest.approx({"c": 2, "v": 3})


def test_effective_k_counts_weights_and_unlisted_ties(client):
    client.ask("/datasets", name="d", X=[[1], [3]] + [[50]] * 200, y=[0, 1] * 101)
    assert explain(client, [[0], [50]], k=2)["effective_k"] == pytest.approx([2, 200])
    weighted = explain(client, [[0]], k=2, weighting="distance")
    assert weighted["effective_k"] == pytest.approx([1 / (0.75**2 + 0.25**2)])


def test_a_file_reply_holds_the_explanation(client):
    client.ask("/datasets", name="d", X=[[3, 4], [103, 204]], y=[0, 1])
    client.put("/models/m", json={"dataset": "d", "k": 1, "metric": "manhattan"})
    reply = client.post(
        "/models/m/predict?include=explanation&format=csv",
        content="x0,x1\n0,0\n",
        headers={"accept": "application/vnd.apache.parquet"},
    )
    (row,) = pq.read_table(io.BytesIO(reply.content)).to_pylist()
    assert row["effective_k"] == 1
    assert row["neighbors"][0]["contributions"] == pytest.approx({"x0": 3, "x1": 4})


def test_an_explanation_beyond_the_budget_is_refused(make_client):
    client, x = make_client(memory_budget=20_000_000), np.eye(100).tolist()
    client.ask("/datasets", name="d", X=x, y=[0, 1] * 50)
    fields = {"dataset": "d", "k": 50, "rows": x, "include": ["explanation"]}
    assert "Explaining 5,000 neighbors" in client.refusal("/predict", 413, **fields)
