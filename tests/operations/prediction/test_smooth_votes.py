"""The weightings `triangular` and `gaussian`, and the log loss that they help."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

from tests import reference

SMOOTH = ["triangular", "gaussian"]


def test_weights_by_hand(client):
    client.ask("/datasets", name="d", X=[[1], [2], [4], [9]], y=[10.5, 20.5, 30.5, 40.5])
    for weighting, weights in (
        ("triangular", 1 - np.array([1, 2, 4]) / 4 * 3 / 4),
        ("gaussian", np.exp(-4.5 * (np.array([1, 2, 4]) / 4) ** 2)),
    ):
        reply = client.ask("/predict", dataset="d", k=3, weighting=weighting, rows=[[0]])
        assert reply["predictions"] == [
            pytest.approx(np.average([10.5, 20.5, 30.5], weights=weights))
        ]


@pytest.mark.parametrize("weighting", SMOOTH)
@pytest.mark.parametrize("ties", ["share", "first"])
@pytest.mark.parametrize("k", [1, 4, 90])
def test_ties_and_copies_vote_as_in_the_reference(client, weighting, ties, k):
    random = np.random.default_rng(k)
    x, y = random.integers(3, size=(700, 2)) * 0.1, random.integers(3, size=700)
    queries = np.vstack([x[:2], random.random((12, 2)) * 0.2])
    client.ask("/datasets", name="d", X=x.tolist(), y=y.tolist())
    fields, rules = {"dataset": "d", "k": k}, {"ties": ties, "weighting": weighting}
    expected = reference.predict(np.linalg.norm(queries[:, None] - x, axis=2), y, k, **rules)
    batch = client.ask("/predict", **fields, **rules, rows=queries.tolist())["probabilities"]
    np.testing.assert_allclose(batch, expected, atol=1e-12)
    alone = client.ask("/predict", **fields, **rules, rows=queries[-1:].tolist())["probabilities"]
    assert alone == batch[-1:]
    others = np.linalg.norm(x[:, None] - x, axis=2) + np.diag([np.inf] * len(x))
    rows = client.ask("/evaluate", **fields, **rules, include=["rows"])["rows"]
    found = [row["probabilities"] for row in rows]
    np.testing.assert_allclose(found, reference.predict(others, y, k, **rules), atol=1e-12)


@pytest.mark.parametrize("name", ["iris", "breast_cancer"])
def test_log_loss_is_scikit_learns_in_evaluate_and_tune(samples, name):
    fields = {"dataset": name, "k": 9, "weighting": "gaussian", "metric": "euclidean"}
    reply = samples.ask("/evaluate", **fields, include=["rows"])
    actual, scores = ([row[key] for row in reply["rows"]] for key in ("actual", "probabilities"))
    assert reply["metrics"]["log_loss"] == pytest.approx(log_loss(actual, scores))
    grid = {"k": [1, 9, 25], "scaling": ["none"]}
    tuned = samples.ask("/tune", **fields, objective="log_loss", grid=grid)
    scores = [cell["score"] for cell in tuned["results"]]
    assert scores[1] == pytest.approx(reply["metrics"]["log_loss"])
    assert tuned["score"] == min(scores) < scores[0]


def test_log_loss_needs_probabilities(samples):
    reply = samples.ask("/evaluate", y_true=[0, 1, 1], y_score=[0.2, 0.5, 0.9])
    assert reply["metrics"]["log_loss"] == pytest.approx(-np.log([0.8, 0.5, 0.9]).mean())
    reply = samples.ask("/evaluate", y_true=[0, 1, 1], y_score=[-2, 5, 9], threshold=0)
    assert reply["metrics"]["log_loss"] is None
    assert any("`log_loss`" in warning["message"] for warning in reply["warnings"])
