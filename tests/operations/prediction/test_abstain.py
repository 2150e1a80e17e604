"""`abstain`, `novelty` and `top` in predictions, stored models and files."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin.core.model import novelty
from tests import reference
from tests.learnable import create, learnable_rows, save

# Each row's nearest other row is at 1, 1, 2, 3 and 4.
LINE = [[0], [1], [3], [6], [10]]
QUERIES = [[0.25], [11], [12.5], [14], [30]]
PARQUET = {"accept": "application/vnd.apache.parquet"}


@pytest.fixture
def line(client):
    client.ask("/datasets", name="labels", X=LINE, y=[0, 0, 1, 1, 2], task="classification")
    client.ask("/datasets", name="numbers", X=LINE, y=[0.5, 1, 2, 3, 4])
    return client


@pytest.mark.parametrize(("dataset", "answers"), [("labels", [0, 2]), ("numbers", [0.5, 4])])
@pytest.mark.parametrize(
    ("abstain", "n_answered"),
    [
        ({}, 5),
        ({"max_distance": 2.5}, 3),
        ({"farthest": 0.2}, 3),
        ({"farthest": 0.19}, 4),
        ({"farthest": 0.19, "max_distance": 1}, 2),
    ],
)
def test_far_rows_are_refused_by_hand(line, dataset, answers, abstain, n_answered):
    reply = line.ask(
        "/predict", dataset=dataset, k=1, rows=QUERIES, abstain=abstain, include=["novelty"]
    )
    assert reply["novelty"] == [0, 0, 0.6, 0.8, 1]
    assert reply["abstained"] == [i >= n_answered for i in range(5)]
    expected = [answers[0], *[answers[1]] * 4][:n_answered]
    assert reply["predictions"] == expected + [None] * (5 - n_answered)


def test_a_split_vote_is_refused_and_keeps_its_probabilities(line):
    body = {"dataset": "labels", "k": 2, "rows": [[0], [9]]}
    reply = line.ask("/predict", abstain={"min_probability": 0.51}, **body)
    assert reply["predictions"] == [0, None]
    assert reply["probabilities"][1] == [0, 0.5, 0.5]
    assert line.ask("/predict", abstain={"min_probability": 0.5}, **body)["predictions"] == [0, 1]
    assert "abstained" not in line.ask("/predict", **body)


@pytest.mark.parametrize("metric", ["manhattan", "cosine", "mahalanobis"])
def test_novelty_agrees_with_brute_force(client, metric):
    rows, queries = np.split(np.random.default_rng(0).normal(size=(240, 3)), [200])
    client.ask("/datasets", name="d", X=rows.tolist(), y=["a", "b"] * 100)
    own, new = (reference.distance_matrix(q, rows, metric, "standard") for q in (rows, queries))
    expected = (np.sort(own)[:, 1] < new.min(axis=1, keepdims=True)).mean(axis=1)
    body = {"dataset": "d", "metric": metric, "scaling": "standard", "include": ["novelty"]}
    assert client.ask("/predict", rows=queries.tolist(), **body)["novelty"] == expected.tolist()


@pytest.mark.parametrize(
    ("n_copies", "expected"), [(1, [0.4, 0, 0.6]), (64, [0.4, 0, 0.6]), (65, [0, 1, 1])]
)
def test_copies_change_no_novelty_until_they_are_very_many(client, n_copies, expected):
    client.ask("/datasets", name="d", X=LINE * (1 + n_copies), y=list("aabbc") * (1 + n_copies))
    reply = client.ask("/predict", dataset="d", rows=[[3], [11], [12.5]], include=["novelty"])
    assert reply["novelty"] == expected


def test_a_sample_of_the_rows_refuses_about_the_stated_share(client, monkeypatch):
    monkeypatch.setattr(novelty, "MAX_REFERENCE_ROWS", 1000)
    rows, queries = np.split(np.random.default_rng(0).normal(size=(6000, 4)), [4000])
    client.ask("/datasets", name="d", X=rows.tolist(), y=["a", "b"] * 2000)
    body = {"dataset": "d", "rows": queries.tolist(), "abstain": {"farthest": 0.1}}
    assert np.mean(client.ask("/predict", **body)["abstained"]) == pytest.approx(0.1, abs=0.03)


@pytest.mark.slow
def test_the_learned_metric_refuses_about_the_stated_share(client):
    create(client, "d", learnable_rows(600, 0))
    save(client, "m", dataset="d", abstain={"farthest": 0.2})
    refused = client.ask("/predict", model="m", rows=learnable_rows(600, 1))["abstained"]
    assert np.mean(refused) == pytest.approx(0.2, abs=0.07)


def test_the_reference_is_measured_once_for_each_version(line, monkeypatch):
    measure, calls = novelty.reference, []
    monkeypatch.setattr(novelty, "reference", lambda *a: calls.append(1) or measure(*a))
    body = {"dataset": "labels", "rows": [[30]]}
    for k, farthest in (1, 0.1), (3, 0.3):
        assert line.ask("/predict", k=k, abstain={"farthest": farthest}, **body)["abstained"][0]
    assert len(calls) == 1
    line.ask("/datasets/labels/rows", X=[[30.5]], y=[7])
    assert line.ask("/predict", k=1, abstain={"farthest": 0.1}, **body)["predictions"] == [7]


def test_a_stored_model_keeps_abstain_and_coverage(line):
    fields = {"dataset": "labels", "k": 1, "abstain": {"max_distance": 1}, "coverage": 0.5}
    assert line.put("/models/m", json=fields).json().items() >= fields.items()
    by_fields = line.ask("/predict", rows=QUERIES, **fields)
    by_fields["spec"] |= {"model": "m", "model_version": line.get("/models/m").json()["version"]}
    assert line.ask("/models/m/predict", rows=QUERIES) == by_fields
    plain = line.ask("/predict", model="m", rows=QUERIES, abstain=None, coverage=None)
    assert not plain.keys() & {"abstained", "sets"}
    assert line.ask("/evaluate", model="m")["answered"] == 0.4


@pytest.mark.parametrize(("dataset", "kind"), [("labels", pa.int64()), ("numbers", pa.float64())])
def test_a_file_of_refused_rows_keeps_its_types(line, dataset, kind):
    line.put("/models/m", json={"dataset": dataset, "k": 1, "abstain": {"max_distance": 1}})
    response = line.post("/models/m/predict?include=novelty", json=[[30]], headers=PARQUET)
    table = pq.read_table(io.BytesIO(response.content))
    assert table.to_pylist() == [{"prediction": None, "abstained": True, "novelty": 1}]
    assert table["prediction"].type == kind


def test_top_lists_the_likeliest_labels_that_got_votes(line):
    body = {"dataset": "labels", "k": 3, "rows": [[0], [9]], "top": 3}
    reply = line.ask("/predict", **body)
    listed = [[tuple(entry.values()) for entry in row] for row in reply["top"]]
    assert listed == [[(0, 2 / 3), (1, 1 / 3)], [(1, 2 / 3), (2, 1 / 3)]]
    assert reply["classes"] is reply["probabilities"] is None
    assert line.ask("/predict", include=["probabilities"], **body)["classes"] == [0, 1, 2]
    tied = line.ask("/predict", **body | {"k": 2, "top": 1, "vote_ties": "nearest"})
    assert tied["top"][1] == [{"label": tied["predictions"][1], "probability": 0.5}]
    assert tied["predictions"][1] == 2


def test_top_has_fixed_columns_in_a_file(line):
    line.put("/models/m", json={"dataset": "labels", "k": 1})
    response = line.post("/models/m/predict?top=2", json=[[9]], headers={"accept": "text/csv"})
    assert response.text.replace('"', "").split() == [
        "prediction,top_1,top_1_probability,top_2,top_2_probability",
        "2,2,1,,0",
    ]


def test_what_cannot_apply_is_refused_by_name(line):
    body = {"dataset": "numbers", "abstain": {"min_probability": 0.5}}
    assert "`abstain.min_probability`" in line.refusal("/predict", rows=[[1]], **body)
    assert line.put("/models/m", json=body).status_code == 422
    assert "`top`" in line.refusal("/predict", dataset="numbers", rows=[[1]], top=1)
    assert "top" in line.refusal(f"/models/m/predict?top={2**64}", rows=[[1]])
    assert "farthest" in line.refusal("/evaluate", dataset="labels", abstain={"farthest": 1})
    line.ask("/datasets", name="one", X=[[1]], y=["a"])
    alone = {"dataset": "one", "k": 1, "rows": [[1]], "include": ["novelty"]}
    assert "only one" in line.refusal("/predict", **alone)


def infer(client, *outputs):
    tensor = {"name": "X", "datatype": "FP64", "shape": [2, 1], "data": [9.5, 30]}
    named = {"outputs": [{"name": name} for name in outputs]} if outputs else {}
    reply = client.ask("/v2/models/m/infer", inputs=[tensor], **named)
    return {output["name"]: output["data"] for output in reply["outputs"]}


@pytest.mark.parametrize(
    ("dataset", "expected"),
    [
        (
            "labels",
            {"predictions": ["2", ""], "probabilities": [0, 0, 1] * 2, "sets": [0, 0, 1] * 2},
        ),
        ("numbers", {"predictions": [4, None], "intervals": [3.5, 4.5] * 2}),
    ],
)
def test_the_inference_protocol_abstains_and_covers(line, dataset, expected):
    fields = {"dataset": dataset, "k": 1, "abstain": {"max_distance": 1}, "coverage": 0.3}
    line.put("/models/m", json=fields)
    assert infer(line) == expected | {"abstained": [False, True]}
    assert [own["name"] for own in line.get("/v2/models/m").json()["outputs"]] == list(infer(line))
    line.put("/models/m", json={"dataset": dataset})
    assert infer(line, "novelty", "abstained") == {"novelty": [0, 1], "abstained": [False] * 2}
    with pytest.raises(AssertionError, match="stored with `coverage`"):
        infer(line, "sets")


@pytest.mark.slow
def test_out_of_scope_messages_are_refused(client, reference_data):
    folder = reference_data / "intents"
    client.upload("d", (folder / "banking_train.csv").read_bytes(), target="category")
    client.put("/models/m", json={"dataset": "d", "abstain": {"farthest": 0.05}})
    known, unknown = (
        client.post("/models/m/predict?top=1", content=(folder / name).read_bytes()).json()
        for name in ("banking_test.csv", "out_of_scope.csv")
    )
    assert 0.03 < np.mean(known["abstained"]) < 0.07
    assert np.mean(unknown["abstained"]) > 0.9


def test_novelty_under_a_filter_ranks_among_filtered_distances(client):
    # Each row's nearest earlier row is at: none, 1, 2, 3 and 4.
    rows = [{"x": x, "day": day, "y": "ab"[day % 2]} for day, (x,) in enumerate(LINE)]
    client.ask("/datasets", name="d", rows=rows, target="y", ignore=["day"])
    queries = [{"x": 11.5, "day": 9}, {"x": 4.5, "day": 2}, {"x": 0, "day": 0}]
    body = {"dataset": "d", "where": {"day": {"lt": {"query": "day"}}}, "k": 1}
    reply = client.ask("/predict", rows=queries, include=["novelty"], **body)
    assert reply["novelty"] == [0.25, 0.75, 1]
    assert reply["abstained"] == [False, False, True]
    assert client.ask("/evaluate", abstain={"farthest": 0.25}, **body)["answered"] == 0.6
    assert client.ask("/predict", rows=queries[:1], **body)["abstained"] == [False]
