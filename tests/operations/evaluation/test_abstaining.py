"""Evaluations score the answered rows, and say how many those are."""

import numpy as np
import pytest

from nearkin.core.predict import fused, voting
from tests import reference
from tests.learnable import codes, create, learnable_rows

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(160, 2))
NUMBERS = X[:, 0] + RANDOM.normal(size=160)
LABELS = (NUMBERS > 0).astype(int)
LIMITS = [{"max_distance": 0.2}, {"farthest": 0.3}, {"min_probability": 0.7, "farthest": 0.1}]


@pytest.fixture
def client(client):
    client.ask("/datasets", name="labels", X=X.tolist(), y=LABELS.tolist(), task="classification")
    client.ask("/datasets", name="numbers", X=X.tolist(), y=NUMBERS.tolist())
    return client


def answered_rows(client, **body):
    reply = client.ask("/evaluate", include=["rows"], **body)
    return reply, [row for row in reply["rows"] if row["predicted"] is not None]


@pytest.mark.parametrize("abstain", LIMITS)
def test_the_figures_are_those_of_the_answered_rows(client, abstain, monkeypatch):
    for name in ("DESIGN_EFFECT", "AUC_DESIGN_EFFECT"):  # As for another model's output.
        monkeypatch.setattr(f"nearkin.operations.evaluation.eval_set.{name}", 1)
    reply, rows = answered_rows(client, dataset="labels", abstain=abstain)
    assert (reply["n"], reply["answered"]) == (160, len(rows) / 160)
    assert 40 < len(rows) < 140
    output = {"y_true": [r["actual"] for r in rows], "y_score": [r["probabilities"] for r in rows]}
    for route, extra, names in (
        ("/evaluate", {}, ("metrics", "confusion", "baselines", "intervals")),
        ("/curves", {}, ("curves",)),
        ("/thresholds", {"goal": {"type": "cost", "fp": 1, "fn": 2}}, ("threshold", "metrics")),
    ):
        own = client.ask(route, dataset="labels", abstain=abstain, **extra)
        expected = client.ask(route, **output, **extra)
        assert [own[name] for name in names] == [expected[name] for name in names]
        assert own["answered"] == reply["answered"]


def test_each_split_measures_only_its_training_rows(client):
    groups = np.arange(160) % 2
    spread = X * np.where(groups, 1, 3)[:, None]
    rows = [
        {"a": a, "b": b, "g": int(g), "y": y}
        for (a, b), g, y in zip(spread, groups, NUMBERS, strict=True)
    ]
    client.ask("/datasets", name="d", rows=rows, target="y")
    expected = []
    for group in (0, 1):
        train, test = spread[groups != group], np.flatnonzero(groups == group)
        own, new = (reference.distance_matrix(q, train, "euclidean") for q in (train, spread[test]))
        novelty = (np.sort(own)[:, 1] < new.min(axis=1, keepdims=True)).mean(axis=1)
        expected += test[novelty < 0.75].tolist()
    validation = {"type": "kfold", "folds": 2, "group": "g"}
    found = answered_rows(
        client, dataset="d", metric="euclidean", validation=validation, abstain={"farthest": 0.25}
    )[1]
    assert [row["row"] for row in found] == sorted(expected)


@pytest.mark.slow
@pytest.mark.parametrize("validation", ["leave_one_out", "holdout"])
def test_a_learned_metric_abstains_under_validation(client, validation):
    create(client, "d", learnable_rows(300, 0, "number"))
    body = {"dataset": "d", "metric": "learned", "validation": validation}
    reply = client.ask("/evaluate", abstain={"farthest": 0.3}, **body)
    assert reply["answered"] == pytest.approx(0.7, abs=0.15)


@pytest.mark.parametrize(("dataset", "figure"), [("labels", "accuracy"), ("numbers", "rmse")])
def test_each_point_of_a_curve_is_what_its_limit_gives(client, dataset, figure):
    curves = client.ask("/curves", dataset=dataset, abstain={"farthest": 0.1}, max_points=6)
    assert (curves["abstention"]["min_probability"] is None) == (dataset == "numbers")
    for name, curve in curves["abstention"].items():
        for i, limit in enumerate(curve["limits"] if curve else ()):
            reply = client.ask("/evaluate", dataset=dataset, abstain={name: limit})
            assert curve["answered"][i] == reply["answered"]
            assert curve[figure][i] == pytest.approx(reply["metrics"][figure])
    assert len(curves["abstention"]["max_distance"]["limits"]) == 6
    assert curves["abstention"]["max_distance"]["answered"][-1] == 1


@pytest.mark.parametrize(
    ("dataset", "objective", "abstain"),
    [
        *(("labels", name, LIMITS[2]) for name in ("accuracy", "mcc", "roc_auc")),
        ("numbers", "rmse", LIMITS[0]),
    ],
)
def test_each_cell_of_a_grid_scores_as_evaluate_does(client, dataset, objective, abstain):
    body = {"dataset": dataset, "abstain": abstain, "validation": "kfold", "metric": "euclidean"}
    grid = {"k": [1, 9], "scaling": ["none", "minmax"], "weighting": ["uniform"]}
    reply = client.ask("/tune", objective=objective, grid=grid, **body)
    for cell in reply["results"]:
        own = client.ask("/evaluate", k=cell["k"], scaling=cell["scaling"], **body)
        assert (cell["score"], cell["answered"]) == (own["metrics"][objective], own["answered"])
    assert reply["best"]["abstain"] == abstain
    assert reply["corrected_score"] == pytest.approx(reply["score"], rel=0.15)
    assert ("best_answers_fewer" in codes(reply)) == (
        reply["answered"] < max(cell["answered"] for cell in reply["results"]) - 0.01
    )


def test_models_are_compared_on_the_rows_that_both_answer(client):
    sides = [{"dataset": "labels", "k": k, "abstain": LIMITS[i]} for k, i in ((1, 0), (9, 2))]
    correct = [
        {row["row"]: row["actual"] == row["predicted"] for row in answered_rows(client, **side)[1]}
        for side in sides
    ]
    both = correct[0].keys() & correct[1].keys()
    reply = client.ask("/compare", a=sides[0], b=sides[1])
    assert reply["answered"] == len(both) / 160
    for side, own in zip("ab", correct, strict=True):
        assert reply["differences"]["accuracy"][side] == np.mean([own[row] for row in both])
    assert "different_rows_answered" in codes(reply)


def test_another_models_output_abstains_by_probability_only(client):
    output = {"y_true": [0, 0, 1, 1], "y_score": [0.1, 0.55, 0.45, 0.8]}
    reply = client.ask("/evaluate", abstain={"min_probability": 0.6}, **output)
    assert (reply["answered"], reply["metrics"]["accuracy"]) == (0.5, 1)
    assert "`abstain.farthest`" in client.refusal("/evaluate", abstain={"farthest": 0.1}, **output)
    numbers = {"y_true": [0.5, 1], "y_pred": [1, 1.5], "abstain": {"max_distance": 1}}
    assert "`abstain.max_distance`" in client.refusal("/evaluate", **numbers)


@pytest.mark.parametrize("route", ["/evaluate", "/curves", "/tune"])
def test_refusing_every_row_is_an_error(client, route):
    assert "loosen `abstain`" in client.refusal(
        route, dataset="labels", abstain={"max_distance": 0}
    )


def test_the_plots_show_what_is_refused(client):
    body = {"dataset": "labels", "abstain": LIMITS[1]}
    figures = client.ask("/evaluate", **body)
    drawn = client.ask("/plots/abstention?format=vega-lite", **body)["datasets"]
    assert {row["series"] for row in drawn["curves"]} == {0, 1, 2}
    assert [drawn["point"][0][c] for c in "xy"] == [
        figures["answered"],
        figures["metrics"]["accuracy"],
    ]
    assert "answered of 160" in str(client.ask("/plots/confusion?format=vega-lite", **body))
    for dataset in ("labels", "numbers"):
        regions = client.ask("/plots/regions?format=vega-lite", **body | {"dataset": dataset})
        area = sum((s["x2"] - s["x"]) * (s["y2"] - s["y"]) for s in regions["datasets"]["strips"])
        assert 0 < area < 0.7 * np.ptp(X, axis=0).prod()


@pytest.fixture
def _within_a_radius(monkeypatch):
    """Cut every list of neighbors at the distance 0.2, so that some are short or empty."""
    count = voting.count_votes

    def count_near(neighbors, *others):
        spans = zip(neighbors.starts, neighbors.stops, strict=True)
        lengths = [np.sum(neighbors.distances[a:b] <= 0.2) for a, b in spans]
        return count(neighbors._replace(stops=neighbors.starts + lengths), *others)

    monkeypatch.setattr(voting, "count_votes", count_near)
    # That path votes in compiled code, where the cut cannot reach. Filters never take it either.
    monkeypatch.setattr(fused, "search_and_vote", lambda *_: None)


@pytest.mark.usefixtures("_within_a_radius")
@pytest.mark.parametrize("dataset", ["labels", "numbers"])
def test_a_row_without_neighbors_abstains_everywhere(client, dataset):
    is_near = (reference.distance_matrix(X, X, "euclidean") <= 0.2) & ~np.eye(160, dtype=bool)
    share, model = is_near.any(axis=1).mean(), {"dataset": dataset, "k": 20}
    figure = "accuracy" if dataset == "labels" else "rmse"
    reply, rows = answered_rows(client, **model)
    if dataset == "numbers":
        means = [NUMBERS[near].mean() for near in is_near if near.any()]
        assert [row["predicted"] for row in rows] == pytest.approx(means)
    else:
        assert client.ask("/bayes-error", **model)["answered"] == share
    tuned = client.ask("/tune", metric="euclidean", scaling="none", weighting="uniform", **model)
    curves = client.ask("/curves", abstain={}, **model)
    compared = client.ask("/compare", a=model, b=model | {"k": 1})
    assert tuned["score"] == compared["differences"][figure]["a"] == reply["metrics"][figure]
    assert reply["answered"] == tuned["answered"] == compared["answered"] == share
    assert curves["abstention"]["max_distance"]["answered"][-1] == share

    queries, model = [X[0].tolist(), [50, 50]], model | {"abstain": {}}
    reply = client.ask("/predict", rows=queries, include=["explanation"], coverage=0.5, **model)
    assert (reply["abstained"], reply["predictions"][1]) == ([False, True], None)
    assert list(map(len, reply["neighbors"])) == [is_near[0].sum() + 1, 0]
    assert (reply.get("sets") or reply["intervals"])[1] in ([0, 1], [None, None])
    assert "undefined_interval" not in codes(reply)
