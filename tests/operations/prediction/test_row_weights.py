"""The model field `row_weights`."""

import numpy as np
import pytest

from tests import reference

N = 300


def weighted_rows(task):
    """Two thirds of the rows share a point, so that ties are tallied."""
    random = np.random.default_rng(0)
    X = random.normal(size=(N, 2)) * (np.arange(N) % 3 == 0)[:, None]
    y = random.normal(size=N) if task == "regression" else random.integers(3, size=N)
    return X, y, random.choice([0, 0, 0.5, 3, 70], N)


def upload(client, X, y, w, **options):
    rows = [{"a": a, "b": b, "w": w, "y": y} for (a, b), y, w in zip(X, y.tolist(), w, strict=True)]
    client.ask("/datasets", name="d", rows=rows, target="y", **options)


@pytest.fixture
def line(client):
    rows = [{"x": x, "w": w, "y": y} for x, w, y in [(0, 0, "a"), (1, 1, "a"), (3, 3, "b")]]
    client.ask("/datasets", name="d", rows=rows, target="y")
    return client


def test_a_vote_by_hand(line):
    body = {"dataset": "d", "row_weights": "w", "k": 3, "rows": [[0]]}
    reply = line.ask("/predict", include=["probabilities", "explanation"], **body)
    assert (reply["predictions"], reply["probabilities"]) == (["b"], [[0.25, 0.75]])
    assert [neighbor["weight"] for neighbor in reply["neighbors"][0]] == [0, 0.25, 0.75]
    assert reply["effective_k"] == [pytest.approx(1.6)]
    assert (reply["spec"]["features"], reply["spec"]["row_weights"]) == (["x"], "w")
    # The row at distance 0 has no vote, so it does not silence the others.
    assert line.ask("/predict", weighting="distance", **body)["probabilities"] == [[0.5, 0.5]]


def test_a_query_whose_voters_all_weigh_nothing_abstains(line):
    body = {"dataset": "d", "row_weights": "w", "k": 1}
    reply = line.ask("/predict", rows=[[0], [3]], **body)
    assert (reply["predictions"], reply["abstained"]) == ([None, "b"], [True, False])
    assert line.ask("/evaluate", **body)["answered"] == pytest.approx(2 / 3)


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("ties", ["share", "first"])
def test_votes_match_the_reference(client, task, ties):
    X, y, w = weighted_rows(task)
    upload(client, X, y, list(map(str, w)), ignore=["w"], task=task)
    distances = reference.distance_matrix(X, X, "euclidean")
    field, listed = ("predictions", "predicted") if task == "regression" else ["probabilities"] * 2
    for k, weighting in (2, "uniform"), (9, "distance"), (70, "gaussian"):
        rules = {"ties": ties, "weighting": weighting}
        body = {"dataset": "d", "k": k, "row_weights": "w", **rules}
        rules |= {"row_weights": w, "regression": task == "regression"}
        expected = reference.predict(distances, y, k, **rules)
        for n_rows in N, 4:  # A few queries take the fused path.
            found = client.ask("/predict", rows=X[:n_rows].tolist(), **body)[field]
            assert_votes(found, expected[:n_rows])
        rows = client.ask("/evaluate", include=["rows"], **body)["rows"]
        left_out = reference.predict(distances + np.diag([np.inf] * N), y, k, **rules)
        assert_votes([row[listed] for row in rows], left_out)


def assert_votes(found, expected):
    expected = np.nan_to_num(expected) if expected.ndim == 2 else expected
    np.testing.assert_allclose(np.array(found, float), expected, rtol=1e-9, atol=1e-12)


def test_tallied_rows_count_in_the_shares_of_stored_rows_and_queries(client):
    X, y, w = weighted_rows("classification")
    upload(client, X, y, w)
    distances = reference.distance_matrix(X, X, "euclidean")[N - 1]
    body = {"dataset": "d", "metric": "euclidean", "row_weights": "w", "include": ["explanation"]}
    for queries, own in ({"rows": [[0, 0]]}, 0), ({"ids": [N - 1]}, np.inf):
        distances[N - 1] = own
        shares = reference.vote_shares(distances, 5, row_weights=w)
        reply = client.ask("/neighbors", **body, **queries)
        listed = [neighbor["row"] for neighbor in reply["neighbors"][0]]
        assert reply["unlisted_weight"] == [pytest.approx(1 - shares[listed].sum())]
        assert reply["effective_k"] == [pytest.approx(1 / (shares**2).sum())]


def test_text_is_weighted_too(client):
    texts = [("red fox", 1, "a"), ("red fox", 4, "b"), ("green turtle", 9, "a")]
    rows = [{"t": t, "w": w, "y": y} for t, w, y in texts]
    client.ask("/datasets", name="d", rows=rows, target="y", text=["t"])
    reply = client.ask("/predict", dataset="d", k=2, row_weights="w", rows=[["fox"]])
    assert reply["probabilities"] == [[0.2, 0.8]]


def test_large_weights_and_targets_do_not_overflow(client):
    upload(client, [[0, 0], [1, 1]], np.array([1e150, 3e149]), [1e100, 1e100], task="regression")
    reply = client.ask("/predict", dataset="d", k=2, row_weights="w", rows=[[0, 0]])
    assert reply["predictions"] == [pytest.approx(6.5e149)]


def test_the_best_of_a_tuning_keeps_its_weights_as_a_stored_model(client):
    X, y, w = weighted_rows("classification")
    upload(client, X, y, w)
    tuned = client.ask("/tune", dataset="d", row_weights="w", grid={"k": [3, 9]})
    assert client.put("/models/m", json=tuned["best"]).json()["spec"]["row_weights"] == "w"
    assert client.ask("/evaluate", model="m")["metrics"]["accuracy"] == tuned["score"]


@pytest.mark.parametrize(
    ("cell", "message"),
    [("-1", "has -1 in row 2"), (None, "has no value in row 2"), ("much", "not a plain number")],
)
def test_a_bad_weight_is_named_also_after_an_append(client, cell, message):
    upload(client, [[0, 0], [1, 1]], np.arange(2), ["1", "2"], ignore=["w"])
    model = {"dataset": "d", "k": 1, "row_weights": "w"}
    assert client.put("/models/m", json=model).is_success
    rows = [{"a": 2, "b": 2, "w": cell, "y": 0}]
    assert message in client.refusal("/datasets/d/rows", 409, rows=rows)
    client.ask("/datasets/d/rows?force=true", rows=rows)
    assert message in client.refusal("/predict", model="m", rows=[[0, 0]])
    assert message in client.put("/models/other", json=model).json()["detail"]


def test_the_column_must_exist_and_is_no_feature(line):
    body = {"dataset": "d", "k": 1}
    assert "`row_weights` names 'v'" in line.refusal("/evaluate", row_weights="v", **body)
    detail = line.refusal("/evaluate", row_weights="w", features=["x", "w"], **body)
    assert "which `row_weights` uses" in detail
