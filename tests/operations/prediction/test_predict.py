"""Inputs that trip k-NN code, and the rules of prediction."""

import math

import numpy as np
import pytest


@pytest.fixture
def predict(client):
    """Make a dataset of `X` and `y`, and predict `rows` from it."""

    def run(X, y, rows, task=None, **fields):
        client.delete("/datasets/d")
        client.ask("/datasets", name="d", X=X, y=y, task=task)
        fields = {"k": 1, "include": ["probabilities", "neighbors"]} | fields
        return client.ask("/predict", dataset="d", rows=rows, **fields)

    return run


def padded(values, width):
    return [[value] + [0] * (width - 1) for value in values]


def distances_of(reply):
    return [neighbor["distance"] for neighbor in reply["neighbors"][0]]


def test_a_large_offset_does_not_cancel(predict):
    rows = padded([1700000000, 1700000003, 1700000010], 16)
    reply = predict(rows, ["a", "b", "c"], padded([1700000009], 16), metric="euclidean")
    assert (reply["predictions"], distances_of(reply)) == (["c"], [1])


@pytest.mark.parametrize("times", [1, 1000])
def test_the_batch_does_not_change_the_answer(predict, times):
    reply = predict(padded([20000, 20003, 20001], 128), [0, 1, 2], padded([20003] * times, 128))
    assert reply["neighbors"] == [[{"row": 1, "distance": 0, "target": 1, "weight": 1}]] * times


def test_a_row_is_exactly_zero_from_itself(predict):
    rows = [[10.1, 20.3, 30.7], [10.6, 20.3, 30.7]]
    reply = predict(rows, [0, 100], rows[:1], "regression", k=2, weighting="distance")
    assert (reply["predictions"], reply["classes"]) == ([0], None)


@pytest.mark.parametrize("order", [1, -1])
def test_a_tie_at_the_kth_distance_is_shared(predict, order):
    reply = predict([[-1], [1]][::order], ["a", "b"][::order], [[0]])
    assert (reply["probabilities"], reply["unlisted_weight"]) == ([[0.5, 0.5]], [0.5])
    first = predict([[-1], [1]][::order], ["a", "b"][::order], [[0]], ties="first")
    assert (first["predictions"], first["unlisted_weight"]) == (["a", "b"][::order][:1], [0])


@pytest.mark.parametrize("order", [1, -1])
def test_rounding_does_not_hide_a_tie(predict, order):
    rows = [[0.1, 0.2, 0.3], [0.3, 0.2, 0.1]][::order]
    assert predict(rows, ["a", "b"], [[0, 0, 0]], metric="manhattan")["probabilities"] == [
        [0.5, 0.5]
    ]
    first = predict(rows, ["a", "b"], [[0, 0, 0]], metric="manhattan", ties="first")
    assert (first["predictions"], first["neighbors"][0][0]["row"]) == (["a"], 0)


def test_duplicates_at_zero_all_vote(predict):
    reply = predict(
        [[2], [2], [2], [3]], [10, 20, 60, 90], [[2]], "regression", k=2, weighting="distance"
    )
    assert reply["predictions"] == [30]


def test_a_singular_matrix_puts_its_null_space_at_zero(predict):
    metric = {"type": "mahalanobis", "A": [[1, 3], [3, 9]]}
    reply = predict([[0.3, 0], [5, 5]], ["near", "far"], [[0, 0.1]], metric=metric, k=2)
    assert distances_of(reply) == [0, pytest.approx(19.7, rel=1e-14)]
    assert reply["spec"]["metric"] == {"type": "mahalanobis"}


@pytest.mark.parametrize("unit", [1, 1e-7])
def test_a_large_p_neither_overflows_nor_underflows(predict, unit):
    rows = (np.array([[5000, 0], [3000, 4000]]) * unit).tolist()
    reply = predict(rows, ["far", "near"], [[0, 0]], metric={"type": "minkowski", "p": 100})
    assert reply["predictions"] == ["near"]
    assert distances_of(reply) == [pytest.approx(4000.000000000013 * unit, rel=1e-15, abs=0)]


@pytest.mark.parametrize(
    ("metric", "Z", "expected"),
    [
        ({"type": "minkowski", "p": 0.5}, [[1, 1], [3, 0]], [4, 3]),
        ({"type": "minkowski", "p": 0}, [[1, 1], [3, 0]], [2, 1]),
        ({"type": "minkowski", "p": 1, "weights": [4, 1]}, [[1, 3]], [7]),
        ({"type": "minkowski", "p": 2, "weights": {"x0": 4}}, [[1, 3]], [math.sqrt(13)]),
        ({"type": "minkowski", "p": "inf", "weights": [4, 1]}, [[1, 3]], [3]),
        ({"type": "chebyshev", "weights": [4, 0]}, [[1, 3]], [1]),
        ("cosine", [[0, 0], [1, 2]], [0, 1]),
        ({"type": "mahalanobis", "A": [[0.01, 0.07], [0.07, 0.49]]}, [[10, 0]], [1]),
        ({"type": "mahalanobis", "A": [[0, 0], [0, 0]]}, [[10, 1]], [0]),
        ("gower", [[1, 5], [5, 5]], [0.25, 1.25]),
    ],
)
def test_distances_from_the_origin(client, metric, Z, expected):
    reply = client.ask("/distances", metric=metric, X=[[0, 0]], Z=Z)
    assert reply["distances"] == [pytest.approx(expected, rel=1e-15, abs=0)]


def test_parallel_vectors_are_at_zero_and_opposite_ones_at_two(client):
    reply = client.ask("/distances", metric="cosine", X=[[0.1, 0.2, 0.3], [1, 2, 3], [-3, -6, -9]])
    assert reply["distances"][0] == [0, 0, pytest.approx(2, rel=1e-15)]


@pytest.mark.parametrize(
    ("A", "cause"),
    [
        ([[1, 2], [2, 1]], "eigenvalue -1 "),
        ([[1e12, 0], [0, -1]], "A[1][1] is -1"),
        ([[1, 0.5], [0.4, 1]], "symmetric"),
        ([[0, 1], [1, 5]], "A[0][1] is 1 beside a 0"),
        ([[1e-300, 1e300], [1e300, 1e-300]], "eigenvalue"),
        ([[1, 0]], "square"),
        ([[1]], "2 by 2"),
    ],
)
def test_a_bad_matrix_is_refused_with_its_fault(client, A, cause):
    assert cause in client.refusal("/distances", metric={"type": "mahalanobis", "A": A}, X=[[0, 0]])


def test_a_constant_column_contributes_nothing_once_scaled(predict):
    reply = predict(
        [[0, 7], [4, 7]], ["a", "b"], [[1, 1007]], scaling="standard", k=2, weighting="distance"
    )
    assert reply["probabilities"] == [[0.75, 0.25]]


def test_a_score_on_the_threshold_is_positive_unless_strict(predict):
    arguments = ([[i] for i in range(10)], [1] * 3 + [0] * 7, [[0]])
    assert predict(*arguments, k=10, threshold=0.3)["predictions"] == [1]
    assert predict(*arguments, k=10, threshold=0.3, strict=True)["predictions"] == [0]


def test_a_shared_score_is_one_division_of_integers(predict):
    reply = predict([[1]] * 1000, [1] * 300 + [0] * 700, [[0]], k=7)
    assert reply["probabilities"] == [[0.7, 0.3]]
    assert [neighbor["row"] for neighbor in reply["neighbors"][0]] == list(range(7))
    assert reply["unlisted_weight"] == [0.993]


def test_tied_votes_go_to_the_first_class_or_the_nearest(predict):
    arguments = ([[1], [2]], ["b", "a"], [[0]])
    assert predict(*arguments, k=2)["predictions"] == ["a"]
    assert predict(*arguments, k=2, vote_ties="nearest")["predictions"] == ["b"]


def test_below_a_threshold_the_best_other_class_wins(predict):
    arguments = ([[i] for i in range(6)], list("aaabcc"), [[0]])
    assert predict(*arguments, k=6, positive_label="a", threshold=0.6)["predictions"] == ["c"]


def test_class_weights_multiply_votes(predict):
    arguments = ([[i] for i in range(4)], list("aaab"), [[0]])
    assert predict(*arguments, k=4, class_weights="balanced")["probabilities"] == [[0.5, 0.5]]
    weights = [{"label": "b", "weight": 9}]
    assert predict(*arguments, k=4, class_weights=weights)["probabilities"] == [[0.25, 0.75]]


def test_costs_pick_the_class_of_least_expected_cost(predict):
    costs = {"classes": ["b", "a"], "matrix": [[0, 4], [1, 0]]}
    reply = predict([[i] for i in range(4)], list("aaab"), [[0]], k=4, costs=costs)
    assert reply["predictions"] == ["b"]


def test_labels_keep_their_type(predict, client):
    assert predict([[0], [1]], [True, False], [[0]])["predictions"] == [True]
    assert predict([[0], [1]], [1, 1.0], [[0]])["classes"] == [1]
    for y in ([1, "1"], [1, True]):
        assert "y" in client.refusal("/datasets", name="e", X=[[0], [1]], y=y)


def test_features_give_the_order_of_arrays_and_objects_may_hold_more(samples):
    fields = {
        "dataset": "iris",
        "metric": "euclidean",
        "features": ["petal_width", "sepal_length"],
        "include": ["neighbors"],
    }
    as_object = {"sepal_length": 5.9, "petal_width": 1.7, "species": "?", "sepal_width": None}
    reply = samples.ask("/predict", rows=[[1.7, 5.9], as_object], **fields)
    assert reply["neighbors"][0] == reply["neighbors"][1]
    assert reply["neighbors"][0][0]["distance"] == pytest.approx(0.1)
    assert reply["spec"]["features"] == fields["features"]


FLOWER = [5.1, 3.5, 1.4, 0.2]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"k": 151}, "k <= 150"),
        ({"k": 0}, "`k`"),
        ({"k": "2"}, "'2' came"),
        ({"k": True}, "True came"),
        ({"kk": 1}, "`kk`: This field is unknown"),
        ({"dataset": None}, "`dataset`"),
        ({"metric": "l2"}, "euclidean"),
        ({"metric": {"type": "minkowski", "p": 0.05}}, "at least 0.1"),
        ({"metric": {"type": "manhattan", "weights": [1, -1, 1, 1]}}, "weight 1 is -1"),
        ({"metric": {"type": "manhattan", "weights": [0, 0, 0, 0]}}, "all 0"),
        ({"metric": {"type": "manhattan", "weights": [1]}}, "4 features"),
        ({"metric": {"type": "manhattan", "weights": {"x": 1}}}, "'x'"),
        ({"features": ["species"]}, "is the target"),
        ({"features": ["petal_width"] * 2}, "twice"),
        ({"rows": []}, "at least 1"),
        ({"rows": FLOWER}, "an array that holds it"),
        ({"rows": [FLOWER[:3]]}, "3 values but there are 4"),
        ({"rows": [FLOWER, [1, "two", 3, 4]]}, "`rows[1]` has 'two' for 'sepal_width'"),
        ({"rows": [[1, True, 3, 4]]}, "True"),
        ({"rows": [{"sepal_length": 1}]}, "lacks 'sepal_width'"),
        ({"rows": [{"sepal": 1}]}, "'sepal', which the dataset does not"),
        ({"threshold": 0.5}, "'setosa', 'versicolor', 'virginica'"),
        ({"positive_label": 1}, "not a class"),
        ({"class_weights": [{"label": "rose", "weight": 1}]}, "'rose'"),
        ({"dataset": "diabetes", "features": ["bmi"], "rows": [[1]], "threshold": 1}, "regression"),
    ],
)
def test_bad_fields_are_refused_with_their_cause(samples, fields, cause):
    assert cause in samples.refusal("/predict", **{"dataset": "iris", "rows": [FLOWER]} | fields)


@pytest.mark.parametrize(
    "cell", [b"NaN", b"1e999", b"-Infinity", b'"\\ud800"', b'"\xff"', b"[" * 5000 + b"]" * 5000]
)
def test_what_json_cannot_hold_is_422(samples, cell):
    body = b'{"dataset": "iris", "rows": [[1, 2, 3, %s]]}' % cell
    response = samples.post("/predict", content=body, headers={"content-type": "application/json"})
    assert (response.status_code, response.json()["code"]) == (422, "invalid_input")


def test_an_error_does_not_echo_bulk_input(client):
    metric = {"type": "mahalanobis", "A": [["x" * 50] * 400] * 400}
    response = client.post("/distances", json={"metric": metric, "X": [[1]], "y" * 9999: 1})
    assert response.status_code == 422
    assert len(response.content) < 1500


def test_other_faults_are_problems_too(make_client):
    client = make_client(samples=True, max_json_bytes=300, max_reply_values=10)
    assert "Content-Type" in client.post("/predict", data={"k": 1}).json()["detail"]
    assert "'iris'" in client.refusal("/predict", 404, dataset="irs", rows=[FLOWER])
    assert "300 bytes" in client.refusal("/predict", 413, dataset="iris", rows=[FLOWER] * 99)
    assert "12 values" in client.refusal("/predict", 413, dataset="iris", rows=[FLOWER] * 3)
    assert "version" in client.refusal(
        "/predict", 412, dataset="iris", rows=[FLOWER], min_version=99
    )
    for response, status in (client.get("/nowhere"), 404), (client.get("/predict"), 405):
        assert response.headers["content-type"] == "application/problem+json"
        assert response.json()["status"] == status
