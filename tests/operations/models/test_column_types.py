"""Categories, missing values, vectors and text, and the warnings about them."""

import math

import numpy as np
import pytest
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

ROWS = [
    {"size": 1, "colour": "red", "kind": "a"},
    {"size": 5, "colour": "blue", "kind": "b"},
    {"size": None, "colour": None, "kind": "b"},
]


def by_row(client, query, dataset="d", k=3, **fields):
    reply = client.ask(
        "/predict", dataset=dataset, rows=[query], k=k, include=["neighbors"], **fields
    )
    ordered = sorted(reply["neighbors"][0], key=lambda neighbor: neighbor["row"])
    return [neighbor["distance"] for neighbor in ordered], {w["code"] for w in reply["warnings"]}


@pytest.mark.parametrize(
    ("query", "metric", "expected"),
    [
        ([1, "red"], "euclidean", [0, math.sqrt(18), math.sqrt(6)]),
        ([1, "red"], "manhattan", [0, 6, 4]),
        ([1, "red"], "hamming", [0, 2, 2]),
        ([1, "red"], "gower", [0, 1, 0.75]),
        ([1, "red"], {"type": "gower", "weights": {"colour": 3}}, [0, 1, 0.875]),
        ([None, None], "manhattan", [4, 4, 0]),
        ([1, "green"], "manhattan", [2, 6, 4]),
    ],
)
def test_categories_are_one_hot_and_missing_numbers_take_the_mean(client, query, metric, expected):
    client.ask("/datasets", name="d", target="kind", rows=ROWS)
    distances, codes = by_row(client, query, metric=metric)
    assert distances == pytest.approx(expected)
    assert codes == {"imputed"} | ({"unseen_category"} if "green" in query else set())


def test_a_level_is_the_same_however_its_number_is_written(client):
    rows = [{"zone": zone, "y": "a"} for zone in (1, 2, 3)]
    client.ask("/datasets", name="d", target="y", rows=rows, category=["zone"])
    assert [by_row(client, [two], metric="hamming")[0] for two in (2, 2.0, "2")] == [[1, 0, 1]] * 3


def test_vectors_are_not_scaled_and_may_be_given_flat(client):
    rows = [{"v": v, "y": "a"} for v in ([0, 0], [30, 40], [3, 4])]
    client.ask("/datasets", name="d", target="y", rows=rows)
    for query in ({"v": [0, 0]}, [[0, 0]], [0, 0]):
        assert by_row(client, query, scaling="standard") == ([0, 50, 5], {"nothing_to_scale"})
    assert "array of 2 numbers" in client.refusal("/predict", dataset="d", k=1, rows=[[0, 0, 0]])
    assert "'v'" in client.refusal("/predict", dataset="d", k=1, rows=[[0, 0]], metric="gower")


def test_text_is_scikit_learns_tfidf_under_cosine(client):
    texts = ["Win a FREE prize now", "are we still on for lunch", "free lunch, free!"]
    client.ask(
        "/datasets", name="d", target="y", text=["t"], rows=[{"t": t, "y": "a"} for t in texts]
    )
    options = {"analyzer": "char_wb", "ngram_range": (3, 3), "alternate_sign": False, "norm": None}
    counts = HashingVectorizer(n_features=1024, **options).transform([*texts, "a free prize"])
    vectors = TfidfTransformer(sublinear_tf=True).fit(counts[:3]).transform(counts).toarray()
    assert by_row(client, ["a free prize"])[0] == pytest.approx(1 - vectors[:3] @ vectors[3])
    assert by_row(client, [None])[0] == [1, 1, 1]
    assert "'t'" in client.refusal("/predict", dataset="d", k=1, rows=[["x"]], metric="mahalanobis")


def test_an_append_refits_means_and_levels(client):
    client.ask("/datasets", name="d", target="kind", rows=ROWS)
    assert by_row(client, [0, "green"], metric="manhattan")[0] == [3, 7, 5]
    client.ask("/datasets/d/rows", rows=[{"size": 9, "colour": "green", "kind": "a"}])
    assert by_row(client, [0, "green"], metric="manhattan", k=4)[0] == [3, 7, 7, 9]


def test_a_column_that_swamps_the_distance_is_named(client):
    X = np.random.default_rng(0).normal(size=(50, 3)) * [1, 100, 1]
    client.ask("/datasets", name="d", X=X.tolist(), y=[0, 1] * 25)
    (warning,) = client.ask("/predict", dataset="d", scaling="none", rows=[[0, 0, 0]])["warnings"]
    assert (warning["code"], "'x1'" in warning["message"]) == ("dominant_column", True)
    assert by_row(client, [0, 0, 0], scaling="minmax")[1] == set()
    assert (
        by_row(client, [0, 0, 0], metric={"type": "euclidean", "weights": [1, 1e-4, 1]})[1] == set()
    )


def test_queries_in_other_units_are_warned_of(samples):
    reply = samples.ask(
        "/predict", dataset="iris", rows=[[5.1, 3.5, 1.4, 0.2], [51, 3.5, 1.4, 0.2]]
    )
    (warning,) = reply["warnings"]
    assert (warning["code"], warning["rows"]) == ("out_of_range", [1])
    assert "'sepal_length';" in warning["message"]


def test_a_category_takes_one_coordinate_and_a_column_too_wide_is_refused_by_name(make_client):
    client = make_client(max_width=20)
    rows = [{"zip": f"z{i}", "note": "a b", "y": i % 2} for i in range(30)]
    client.ask("/datasets", name="d", target="y", text=["note"], category=["zip"], rows=rows)
    reply = client.ask("/predict", dataset="d", k=1, features=["zip"], rows=[["z1"], ["z2"]])
    assert reply["predictions"] == [1, 0]
    refusal = client.refusal("/predict", 413, dataset="d", k=1, rows=[["z1", "a"]])
    assert "'note' alone takes 1,024" in refusal
