from typing import get_args

import numpy as np
import pytest

from nearkin.core.evaluation.objectives import ERRORS, LOWER_IS_BETTER
from nearkin.schemas.evaluate import Metrics
from nearkin.schemas.tune import ObjectiveName

COSTS = {"classes": [0, 1, 2], "matrix": [[0, 1, 2], [4, 0, 1], [3, 5, 0]]}


def codes(reply):
    return {warning["code"] for warning in reply["warnings"]}


def add_tied_rows(client, task="classification"):
    """Rows on a small lattice, so that most distances and many votes tie."""
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(90, 3)) * [1, 2, 5]
    y = (X[:, 0] + rng.integers(3, size=90)) // 2
    client.ask("/datasets", name="tied", X=X.tolist(), y=y.tolist(), task=task)


def assert_cells_equal_evaluate(client, fields, objective, grid):
    reply = client.ask("/tune", **fields, objective=objective, grid=grid)
    scores = []
    for cell in reply["results"]:
        scores.append(cell.pop("score"))
        assert scores[-1] == client.ask("/evaluate", **fields | cell)["metrics"][objective]
    assert reply["score"] == pytest.approx((min if objective in LOWER_IS_BETTER else max)(scores))
    return reply


def test_every_figure_is_an_objective():
    assert set(get_args(ObjectiveName)) == set(Metrics.model_fields)


@pytest.mark.parametrize("objective", get_args(ObjectiveName))
def test_each_cell_equals_evaluate_for_every_objective(client, objective):
    add_tied_rows(client, "regression" if objective in ERRORS else "classification")
    fields = {"dataset": "tied", "metric": "manhattan", "scaling": "none"}
    if objective not in ERRORS:
        fields |= {"positive_label": 1} | ({"costs": COSTS} if objective == "risk" else {})
    assert_cells_equal_evaluate(client, fields, objective, {"k": [6, 2]})


@pytest.mark.parametrize(
    "fields",
    [
        {"ties": "first", "vote_ties": "nearest"},
        {"class_weights": "balanced", "validation": {"type": "kfold", "folds": 3}},
        {"positive_label": 2, "threshold": 0.25, "strict": True, "validation": {"type": "holdout"}},
    ],
)
def test_each_cell_equals_evaluate_along_every_axis(client, fields):
    add_tied_rows(client)
    grid = {"k": [1, 4], "metric": ["euclidean", "hamming"], "scaling": ["none", "minmax"]}
    reply = assert_cells_equal_evaluate(client, {"dataset": "tied", **fields}, "macro_f1", grid)
    assert len(reply["results"]) == 16


def test_a_dataset_alone_is_enough_and_the_best_model_can_be_used_as_it_is(samples):
    reply = samples.ask("/tune", dataset="iris")
    assert reply["objective"] == "accuracy" and reply["corrected_score"] < reply["score"]
    folded = samples.ask("/tune", dataset="iris", validation="kfold")
    again = samples.ask("/evaluate", **folded["best"], validation="kfold")
    assert again["metrics"]["accuracy"] == folded["score"]
    predicted = samples.ask("/predict", **reply["best"], rows=[[5, 3.5, 1.4, 0.2]])
    assert (
        predicted["predictions"] == ["setosa"]
        and predicted["spec"].items() >= reply["spec"].items()
    )
    assert {cell["metric"] for cell in reply["results"]} == {"learned", "euclidean", "manhattan"}


def test_regression_is_tuned_for_the_lowest_rmse(samples):
    reply = samples.ask("/tune", dataset="diabetes", scaling="standard")
    assert reply["score"] == min(cell["score"] for cell in reply["results"])
    assert reply["objective"] == "rmse" and reply["corrected_score"] > reply["score"]


def test_given_fields_fix_their_axes_and_one_cell_needs_no_correction(samples):
    fields = {"k": 7, "metric": "cosine", "scaling": "none", "weighting": "uniform"}
    reply = samples.ask("/tune", dataset="iris", **fields)
    assert reply["results"] == [fields | {"score": reply["score"]}]
    assert reply["corrected_score"] == reply["score"] and "best_k_at_edge" not in codes(reply)


def test_the_earliest_cell_wins_a_tie_and_the_default_grid_fits_the_rows(client):
    client.ask("/datasets", name="few", X=[[0], [1], [2], [50], [51], [52]], y=list("aaabbb"))
    reply = client.ask("/tune", dataset="few", grid={"scaling": ["minmax", "none"]})
    assert {cell["k"] for cell in reply["results"]} == {1, 3, 5}
    assert (reply["best"]["k"], reply["best"]["scaling"]) == (1, "minmax")


@pytest.mark.parametrize(
    ("ks", "at_edge"), [([1, 9], True), ([9, 140], True), ([1, 9, 140], False)]
)
def test_a_best_k_at_the_edge_of_the_grid_is_pointed_out(samples, ks, at_edge):
    reply = samples.ask("/tune", dataset="iris", weighting="uniform", grid={"k": ks})
    assert reply["best"]["k"] == 9 and ("best_k_at_edge" in codes(reply)) == at_edge


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"objective": "rmse"}, "classification"),
        ({"objective": "roc_auc"}, "`positive_label`"),
        ({"objective": "risk"}, "`costs`"),
        ({"grid": {"k": [5, 150]}, "validation": "leave_one_out"}, "k <= 149"),
        ({"grid": {"k": []}}, "grid.k"),
        ({"grid": {"k": [1] * 1000}}, "12,000 cells"),
        ({"objective": "precision", "positive_label": "setosa", "threshold": 2}, "every cell"),
    ],
)
def test_bad_input_names_its_cause(samples, body, cause):
    assert cause in samples.refusal("/tune", dataset="iris", **body)


def test_tuning_lifts_german_credit_to_its_known_auc(client, reference_data):
    content = (reference_data / "german_credit.csv").read_bytes()
    assert client.put("/datasets/credit?target=risk", content=content).status_code == 201
    textbook = {"dataset": "credit", "grid": {"metric": ["euclidean", "manhattan"]}}
    reply = client.ask("/tune", **textbook, objective="roc_auc", positive_label="bad")
    assert reply["score"] == pytest.approx(0.77, abs=0.01)
    assert reply["score"] - 0.03 < reply["corrected_score"] < reply["score"]


@pytest.mark.parametrize(
    ("y", "fields", "objective"),
    [
        ("aaab", {}, "balanced_accuracy"),
        ("aaab", {"positive_label": "b"}, "roc_auc"),
        ("aaabc", {}, "balanced_accuracy"),
        ("aaab", {"objective": "accuracy"}, "accuracy"),
        ("aaabb", {}, "accuracy"),
        ("ab", {"costs": {"classes": ["a", "b"], "matrix": [[0, 1], [5, 0]]}}, "risk"),
    ],
)
def test_the_default_objective_suits_the_classes(client, y, fields, objective):
    client.ask("/datasets", name="d", X=[[i] for i in range(4 * len(y))], y=list(4 * y))
    assert client.ask("/tune", dataset="d", k=3, **fields)["objective"] == objective
