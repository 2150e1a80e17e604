"""A dataset in shards answers as it does in one process."""

import numpy as np
import pytest

from tests.cluster.server_pair import MIXED, mixed_rows
from tests.core.neighbors.test_axes import correlated

pytestmark = pytest.mark.slow

NUMBERS = ["a", "b", "n", "v"]
METRICS = {
    "euclidean": {"metric": "euclidean"},
    "manhattan": {"metric": {"type": "manhattan", "weights": {"a": 3, "b": 0.001, "t": 0}}},
    "chebyshev": {"metric": "chebyshev"},
    "hamming": {"metric": "hamming", "features": ["n", "c"]},
    "p=3": {"metric": {"type": "minkowski", "p": 3}, "features": [*NUMBERS, "c"]},
    "p=0.5": {"metric": {"type": "minkowski", "p": 0.5}, "features": [*NUMBERS, "c"]},
    "cosine": {"metric": "cosine"},
    "gower": {"metric": "gower", "features": ["a", "b", "n", "c"]},
    "mahalanobis": {"metric": "mahalanobis", "features": NUMBERS},
    "matrix": {"metric": {"type": "mahalanobis", "A": [[2, 1], [1, 2]]}, "features": ["a", "n"]},
}
VALIDATIONS = {
    "leave_one_out": {"type": "leave_one_out"},
    "holdout": {"type": "holdout", "seed": 3},
    "kfold": {"type": "kfold", "folds": 3},
    "grouped": {"type": "kfold", "folds": 3, "group": "site"},
    "grouped leave_one_out": {"type": "leave_one_out", "group": "site"},
    "time": {"type": "time", "column": "site", "folds": 2},
    "column": {"type": "column", "column": "part", "test": "test"},
    "small dataset": {"type": "dataset", "name": "few"},
    "sharded dataset": {"type": "dataset", "name": "others"},
}
QUERIES = [*mixed_rows(12, 9), mixed_rows(1, 8)[0] | {"c": "unseen", "b": 1e9, "a": None}]


@pytest.fixture(scope="module", autouse=True)
def _datasets(pair):
    for name, n_rows, seed in ("mixed", 400, 0), ("others", 200, 1), ("few", 40, 2):
        pair.ask("/datasets", name=name, rows=mixed_rows(n_rows, seed), **MIXED)
    # Four distinct points, so that each has more tied rows than are listed, in every shard.
    random = np.random.default_rng(0)
    X = random.choice(2, (700, 2), p=[0.9, 0.1]).tolist()
    pair.ask("/datasets", name="ties", X=X, y=random.choice(list("abc"), 700).tolist())
    pair.ask("/datasets", name="amounts", X=X, y=random.normal(size=700).tolist())


def test_only_datasets_larger_than_a_shard_leave_the_server(pair, cluster):
    counts = [pair.n_shards(name) for name in ("mixed", "others", "few", "ties", "amounts")]
    assert counts == [5, 3, 0, 8, 8]
    assert len({worker for own in cluster.shards().values() for worker in own}) == 2
    runner = pair.sharded.app.state.runner
    assert runner.cache.dataset_bytes == runner.catalog.state.datasets["few"].table.nbytes


@pytest.mark.parametrize("scaling", ["none", "standard", "minmax"])
@pytest.mark.parametrize("metric", METRICS)
def test_every_metric_and_scaling(pair, metric, scaling):
    model = {"dataset": "mixed", "k": 7, "scaling": scaling, **METRICS[metric]}
    pair.ask("/predict", rows=QUERIES, include=["probabilities", "neighbors"], **model)
    pair.ask("/evaluate", weighting="distance", include=["rows"], **model)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("validation", VALIDATIONS)
def test_every_validation_under_every_metric(pair, validation, metric):
    model = {"dataset": "mixed", "scaling": "standard", "class_weights": "balanced"}
    model |= {"validation": VALIDATIONS[validation], **METRICS[metric]}
    pair.ask("/evaluate", positive_label="yes", include=["rows"], **model)


@pytest.mark.parametrize("dataset", ["ties", "amounts"])
@pytest.mark.parametrize("ties", ["share", "first"])
@pytest.mark.parametrize("k", [1, 5, 100, 650])
def test_ties_across_shards(pair, dataset, ties, k):
    model = {"dataset": dataset, "k": k, "ties": ties, "metric": "manhattan"}
    rows = [[0, 0], [1, 1], [0.5, 0.5]]
    reply = pair.ask("/predict", rows=rows, include=["probabilities", "neighbors"], **model)
    assert (reply["unlisted_weight"][2] > 0) == (ties == "share")
    pair.ask("/evaluate", include=["rows"], **model)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_row_weights_across_shards(pair, task):
    cells = np.random.default_rng(1).choice(3, (500, 3), p=[0.7, 0.2, 0.1]).tolist()
    rows = [dict(zip("xwy", row, strict=True)) for row in cells]
    pair.ask("/datasets", name=task, rows=rows, target="y", task=task)
    model = {"dataset": task, "row_weights": "w"}
    pair.ask("/predict", rows=[[0], [2]], include=["probabilities", "explanation"], **model)
    for validation in "leave_one_out", "kfold":
        pair.ask("/evaluate", include=["rows"], validation=VALIDATIONS[validation], **model)
    pair.ask(f"/datasets/{task}/rows", rows=[{"x": 0, "w": -1, "y": 0}])
    assert "-1 in row 500" in pair.ask("/predict", 422, rows=[[0]], **model)["detail"]
    pair.send("DELETE", f"/datasets/{task}")


def test_uniform_scores_are_the_same_to_the_bit(pair):
    body = {"dataset": "ties", "k": 9, "positive_label": "a", "validation": VALIDATIONS["kfold"]}
    assert pair.ask("/curves", **body)["curves"] == pair.single.ask("/curves", **body)["curves"]


@pytest.mark.parametrize("validation", VALIDATIONS)
def test_curves_thresholds_tuning_and_comparing(pair, validation):
    model = {"dataset": "mixed", "features": ["a", "b", "c"], "positive_label": "yes"}
    judged = {"validation": VALIDATIONS[validation]}
    pair.ask("/curves", **model, **judged)
    pair.ask("/thresholds", goal={"type": "youden"}, **model, **judged)
    pair.ask("/tune", grid={"k": [1, 9, 95], "scaling": ["minmax"]}, **model, **judged)
    pair.ask("/compare", a=model, b=model | {"k": 1}, **judged)


@pytest.mark.parametrize("validation", ["leave_one_out", "kfold", "sharded dataset"])
def test_abstaining(pair, validation):
    model = {"dataset": "mixed", "scaling": "standard", "abstain": {"farthest": 0.2}}
    reply = pair.ask("/evaluate", validation=VALIDATIONS[validation], include=["rows"], **model)
    assert 0.6 < reply["answered"] < 0.95
    pair.ask("/predict", rows=QUERIES, include=["novelty"], top=2, **model)
    pair.ask("/predict", dataset="ties", rows=[[0, 0], [0, 1.5]], include=["novelty"])


def test_the_other_routes(pair):
    pair.ask("/bayes-error", dataset="mixed", features=NUMBERS)
    pair.ask("/predict", dataset="mixed", rows=QUERIES, coverage=0.8, vote_ties="nearest")
    pair.ask("/predict", dataset="amounts", rows=[[0, 1]], coverage=0.8)
    pair.ask("/evaluate", dataset="few", validation={"type": "dataset", "name": "mixed"})
    for tail in "", "/rows?offset=70&limit=200", "/rows?format=csv", "/rows?format=csv&limit=0":
        pair.send("GET", f"/datasets/mixed{tail}")
    assert "duplicate_rows" in str(pair.send("GET", "/datasets/ties")["warnings"])
    pair.send("PUT", "/models/m", json={"dataset": "mixed", "features": ["a", "b"]})
    pair.send("POST", "/models/m/predict", content="a,b\n0,500\n", headers={"accept": "text/csv"})
    assert pair.sharded.get("/v2/models/m").json()["outputs"][1]["shape"] == [-1, 3]


def test_regions_are_drawn_alike(pair):
    body = {"dataset": "ties", "resolution": 20}
    charts = [
        client.post("/plots/regions?format=vega-lite", json=body).raise_for_status().json()
        for client in (pair.sharded, pair.single)
    ]
    assert charts[0] == charts[1]


def test_a_distance_overflows_only_if_it_does_for_the_whole_table(pair):
    X = [[1e300 * (i >= 100), i + 0.25] for i in range(300)]
    pair.ask("/datasets", name="far", X=X, y=["a", "b", "c"] * 100)
    model = {"dataset": "far", "metric": {"type": "manhattan", "weights": [1e100, 1]}}
    assert pair.ask("/predict", k=1, rows=[[0, 4]], **model)["predictions"] == ["b"]
    assert "float64" in pair.ask("/predict", 422, k=101, rows=[[0, 4]], **model)["detail"]


@pytest.mark.parametrize("features", [None, NUMBERS])
@pytest.mark.parametrize(
    "where",
    [
        {"part": "test", "b": {"gt": 2500}},
        {"key": "k399"},
        {"site": {"eq": {"query": "site"}}, "b": {"lt": {"query": "b"}}},
    ],
    ids=str,
)
def test_filters(pair, where, features):
    model = {
        "dataset": "mixed",
        "k": 7,
        "scaling": "standard",
        "where": where,
        "features": features,
    }
    pair.ask("/predict", rows=QUERIES, columns=["site", "v", "t"], **model)
    pair.ask("/neighbors", ids=["k399", "k0", "k200"], radius=3, columns=["b"], **model)
    for validation in ("leave_one_out", "kfold"):
        pair.ask("/evaluate", validation=VALIDATIONS[validation], include=["rows"], **model)


def test_rows_without_a_target_are_selected_patched_and_searched(pair):
    pair.ask("/datasets", name="plain", rows=mixed_rows(300, 4), task="none", id="key")
    assert pair.n_shards("plain") > 1
    path, where = "/datasets/plain/rows", {"where": '{"site": {"in": [3, 4]}}'}
    pair.send("PATCH", path, json=[{"key": "k299", "site": 3}, {"row": 1, "c": "new", "a": None}])
    assert pair.send("GET", path, params=where)["rows"][-1]["row"] == 299
    pair.send("DELETE", path, params=where)
    assert pair.send("GET", path, params=where)["total"] == 0
    pair.send("GET", path, params={"format": "csv"})
    pair.ask("/neighbors", dataset="plain", rows=QUERIES)


def test_audits_segments_and_adaptive_coverage(pair):
    pair.ask("/audit", dataset="mixed", scaling="standard", limit=10)
    fields = {"coverage": 0.8, "adaptive": True, "validation": VALIDATIONS["time"]}
    pair.ask("/evaluate", dataset="mixed", by="b", sample_weight="n", **fields)
    pair.ask("/predict", dataset="amounts", rows=[[0, 1]], coverage=0.8, adaptive=True)


def test_duplicates_and_outliers(pair):
    pair.ask("/datasets", name="twice", rows=mixed_rows(400, 0, 1000)[:150], **MIXED)
    assert pair.ask("/duplicates", dataset="mixed", against="twice")["n_groups"] == 150
    pair.ask("/outliers", dataset="mixed")
    pair.ask("/outliers", dataset="mixed", rows=QUERIES)


def test_gaps_are_filled_and_stored_in_shards(pair):
    assert pair.ask("/fill", dataset="mixed", into="filled", include=["neighbors"])["n_filled"]
    pair.ask("/fill", dataset="mixed", rows=QUERIES)
    assert pair.n_shards("filled") == pair.n_shards("mixed")
    pair.send("GET", "/datasets/filled/rows?limit=400")


def test_a_file_is_scored_without_a_stored_model(pair):
    fields = '{"dataset": "mixed", "features": ["a", "b"], "include": ["probabilities"]}'
    pair.send("POST", "/predict/file", params={"fields": fields}, content="a,b\n0,500\n1,900\n")


def test_wide_shards_answer_alike_before_and_after_the_switch_to_principal_axes(pair):
    rows, y, queries = correlated(4600, 128, 2000)
    pair.ask("/datasets", name="wide", X=rows.tolist(), y=y.tolist())
    for asked in queries[:2], queries, queries[:2]:
        pair.ask("/predict", dataset="wide", rows=asked.tolist(), include=["neighbors"], k=2)


@pytest.mark.parametrize("model", [{"k": 5}, {}], ids=["plain", "learned"])
def test_time_groups_copies_and_leaks_are_found_in_shards(pair, model):
    random = np.random.default_rng(0)
    rows = [
        {"t": i, "patient": i % 200, "a": random.normal(), "y": i % 200 % 2} for i in range(600)
    ]
    rows = [row | {"refund": row["y"] * (5 + random.random())} for row in rows]
    name = f"used-{len(model)}"
    pair.ask("/datasets", name=name, rows=rows + rows[-20:], target="y", time="t")
    model = model | {"dataset": name, "features": ["t", "a", "refund"], "coverage": 0.9}
    reply = pair.ask("/evaluate", **model)
    assert reply["validation"].keys() >= {"column", "group", "copies"}
    assert "k" in model or reply["leaks"][0]["column"] == "refund"
    queries = [rows[0], rows[0] | {"t": 700}]
    assert len(pair.ask("/predict", **model, rows=queries, include=["novelty"])["sets"]) == 2
