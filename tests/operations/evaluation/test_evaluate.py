"""`/evaluate` on a k-NN model."""

import numpy as np
import pytest

from nearkin.core.evaluation.rates import wilson
from nearkin.operations.evaluation import inputs

CANCER = {"dataset": "breast_cancer", "k": 9, "scaling": "standard", "positive_label": "malignant"}


def codes(reply):
    return {warning["code"] for warning in reply["warnings"]}


def test_a_row_is_left_out_by_its_number_and_not_by_its_distance(client):
    client.ask("/datasets", name="duplicates", X=[[0], [0], [5]], y=["a", "b", "b"])
    rows = client.ask("/evaluate", dataset="duplicates", k=1, include=["rows"])["rows"]
    assert [(row["row"], row["predicted"]) for row in rows[:2]] == [(0, "b"), (1, "a")]


def test_rows_carry_their_ids(client):
    rows = [{"key": key, "x": x, "y": x / 2} for key, x in zip("pqr", (1, 2, 5), strict=True)]
    client.ask("/datasets", name="keyed", target="y", id="key", rows=rows)
    listed = client.ask("/evaluate", dataset="keyed", k=1, include=["rows"])["rows"]
    assert [(row["id"], row["predicted"]) for row in listed] == [("p", 1), ("q", 0.5), ("r", 1)]


def test_a_model_scores_as_its_own_output_does(samples):
    reply = samples.ask("/evaluate", **CANCER, threshold=0.3, include=["rows"])
    y_true, y_score = zip(*((r["actual"], r["probabilities"]) for r in reply["rows"]), strict=True)
    own = samples.ask(
        "/evaluate",
        y_true=y_true,
        y_score=y_score,
        positive_label="malignant",
        threshold=0.3,
    )
    for part in ("confusion", "metrics", "baselines"):
        assert reply[part] == own[part]
    for name, (low, high) in own["intervals"].items():  # Its rows count as independent.
        assert reply["intervals"][name][0] < low and high <= reply["intervals"][name][1]
    tp, fn = (reply["confusion"][cell] / 1.5 for cell in ("tp", "fn"))
    assert reply["intervals"]["recall"] == pytest.approx(wilson(tp, tp + fn, 0.95))
    assert reply["per_class"][1]["intervals"]["recall"] == reply["intervals"]["recall"]


@pytest.mark.parametrize(
    ("kind", "approximate"), [("leave_one_out", True), ("kfold", True), ("holdout", False)]
)
def test_intervals_on_dependent_rows_say_that_they_are_approximate(samples, kind, approximate):
    reply = samples.ask("/evaluate", **CANCER, validation={"type": kind})
    assert ("approximate_intervals" in codes(reply)) == approximate


def test_deciding_by_costs_lowers_the_risk(samples):
    costs = {"classes": ["benign", "malignant"], "matrix": [[0, 1], [20, 0]]}
    plain = samples.ask("/evaluate", **CANCER)["confusion"]
    reply = samples.ask("/evaluate", **CANCER, costs=costs)
    paid = reply["confusion"]["fp"] + 20 * reply["confusion"]["fn"]
    assert reply["metrics"]["risk"] == pytest.approx(paid / 569)
    assert paid < plain["fp"] + 20 * plain["fn"]


def test_three_routes_on_one_model_share_one_search(samples, monkeypatch):
    outcomes, cross_predict = [], inputs.cross_predict

    def watched(*arguments):
        outcome, warnings = cross_predict(*arguments)
        outcomes.append(outcome.output)
        return outcome, warnings

    monkeypatch.setattr(inputs, "cross_predict", watched)
    samples.ask("/curves", **CANCER)
    samples.ask("/thresholds", **CANCER, goal="f1")
    samples.ask("/evaluate", **CANCER, threshold=0.2)  # It goes on to look for leaks.
    assert outcomes[0] is outcomes[1] is outcomes[2]


def test_each_positive_label_and_confidence_gets_its_own_cached_figures(samples):
    model = {"dataset": "iris", "k": 21}
    asks = (("virginica", 0.95), ("versicolor", 0.95), ("virginica", 0.5))
    replies = [
        samples.ask("/evaluate", **model, positive_label=label, confidence=level)
        for label, level in asks
    ]
    assert len({tuple(reply["intervals"]["average_precision"]) for reply in replies}) == 3


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_row_order_moves_no_figure_or_interval(client, task):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 3))
    y = X[:, 0] + rng.normal(size=150)
    y = y > 0 if task == "classification" else y
    replies = []
    for name, order in (("first", np.arange(150)), ("second", rng.permutation(150))):
        client.ask("/datasets", name=name, X=X[order].tolist(), y=y[order].tolist())
        tuned = client.ask("/tune", dataset=name, scaling="none")
        replies.append(client.ask("/evaluate", dataset=name, weighting="distance") | {"t": tuned})
    first, second = replies
    assert first["metrics"] == pytest.approx(second["metrics"], rel=1e-9)
    for name, interval in first["intervals"].items():
        assert interval == pytest.approx(second["intervals"][name], rel=1e-9)
    assert first["t"]["corrected_score"] == pytest.approx(second["t"]["corrected_score"], rel=1e-9)
