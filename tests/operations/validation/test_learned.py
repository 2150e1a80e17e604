"""A learned metric has seen the labels, and no figure may profit from that."""

import itertools

import numpy as np
import pytest

from nearkin import create_app
from nearkin.core.model import learning
from tests.checked_client import CheckedClient
from tests.learnable import codes, create, learnable_rows

NOISE = {"dataset": "noise", "metric": "learned"}


@pytest.fixture(scope="module")
def noise(_no_user_settings):
    """Random labels, and three copies of each of 200 rows. Chance is 0.5 ± 0.04."""
    random = np.random.default_rng(0)
    x, y = random.normal(size=(200, 6)).tolist(), random.integers(2, size=200).tolist()
    with CheckedClient(create_app()) as client:
        client.ask("/datasets", name="noise", X=x * 3, y=y * 3)
        yield client


def test_every_route_scores_chance_on_random_labels_with_copies(noise):
    reply = noise.ask("/evaluate", **NOISE)
    assert reply["metrics"]["roc_auc"] == pytest.approx(0.5, abs=0.12)
    textbook = {"validation": "leave_one_out"}
    assert "folds_for_leave_one_out" in codes(noise.ask("/evaluate", **NOISE, **textbook))
    assert noise.ask("/evaluate", dataset="noise", k=1, **textbook)["metrics"]["accuracy"] == 1
    assert noise.ask("/evaluate", **NOISE, k=1)["metrics"]["accuracy"] == pytest.approx(
        0.5, abs=0.12
    )
    assert noise.ask("/bayes-error", **NOISE)["nn_error"] == pytest.approx(0.5, abs=0.12)
    assert noise.ask("/thresholds", **NOISE, goal={"type": "youden"})["metrics"]["accuracy"] < 0.65
    compared = noise.ask("/compare", a={"dataset": "noise", "k": 1}, b=NOISE)["differences"]
    assert (
        compared["accuracy"]["a"] < 0.62 and compared["roc_auc"]["b"] == reply["metrics"]["roc_auc"]
    )
    tuned = noise.ask("/tune", dataset="noise", grid={"metric": ["euclidean", "learned"]})
    assert tuned["score"] < 0.65
    assert {cell["weighting"] for cell in tuned["results"]} > {"triangular", "gaussian"}


@pytest.mark.parametrize("validation", [{"type": "holdout"}, {"type": "kfold", "folds": 3}])
def test_a_split_keeps_copies_together_and_learns_without_its_test_rows(
    noise, monkeypatch, validation
):
    learn, trained_on = learning.learn, []

    def watched(table, positions, *rest, **options):
        trained_on.extend([] if positions is None else [set(positions % 200)])
        return learn(table, positions, *rest, **options)

    monkeypatch.setattr(learning, "learn", watched)
    reply = noise.ask("/evaluate", **NOISE, k=1, validation=validation, include=["rows"])
    assert reply["metrics"]["accuracy"] < 0.7
    assert len(trained_on) == validation.get("folds", 1)
    held_out = sorted(row for rows in trained_on for row in set(range(200)) - rows)
    assert held_out == sorted({row["row"] % 200 for row in reply["rows"]})


def test_a_holdout_is_the_model_of_its_training_rows(client):
    rows = learnable_rows(300, 0, "regression")
    create(client, "all", rows)
    fields = {"metric": "learned", "validation": "holdout", "include": ["rows"]}
    tested = client.ask("/evaluate", dataset="all", **fields)["rows"]
    numbers = [row["row"] for row in tested]
    plain = client.ask("/evaluate", dataset="all", validation="holdout", include=["rows"])["rows"]
    assert numbers == [row["row"] for row in plain]
    create(client, "train", [row for i, row in enumerate(rows) if i not in numbers])
    reply = client.ask(
        "/predict", dataset="train", metric="learned", rows=[rows[i] for i in numbers]
    )
    assert reply["predictions"] == [row["predicted"] for row in tested]


@pytest.mark.slow
def test_a_few_common_rows_are_not_taken_for_copies(client):
    x = [list(pair) for pair in itertools.product("ab", repeat=2)] * 40
    client.ask("/datasets", name="xor", X=x, y=[int(a == b) for a, b in x])
    assert client.ask("/evaluate", dataset="xor", metric="learned")["metrics"]["accuracy"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("signal", [0, 1])
@pytest.mark.parametrize("by_holdout", [False, True])
def test_intervals_cover_new_rows(client, monkeypatch, signal, by_holdout):
    if by_holdout:
        monkeypatch.setattr("nearkin.core.model.calibration.MAX_LEAVE_ONE_OUT_ROWS", 100)
        monkeypatch.setattr("nearkin.core.model.calibration.HELD_OUT_ROWS", 400)
    random = np.random.default_rng(1)
    x = random.normal(size=(4000, 10))
    y = signal * 3 * x[:, 0] * x[:, 1] + random.normal(size=4000)
    client.ask("/datasets", name="d", X=x[:1000].tolist(), y=y[:1000].tolist())
    reply = client.ask(
        "/predict", dataset="d", metric="learned", coverage=0.9, rows=x[1000:].tolist()
    )
    low, high = np.transpose(reply["intervals"])
    assert 0.87 < np.mean((low <= y[1000:]) & (y[1000:] <= high)) < 0.95


@pytest.mark.slow
def test_compare_keeps_together_the_copies_under_either_sides_features(client):
    random = np.random.default_rng(0)
    x = np.hstack([np.tile(random.normal(size=(100, 2)), (5, 1)), random.normal(size=(500, 1))])
    client.ask("/datasets", name="d", X=x.tolist(), y=random.integers(2, size=100).tolist() * 5)
    a = {"dataset": "d", "metric": "learned", "k": 1}
    accuracy = client.ask("/compare", a=a, b=a | {"features": ["x0", "x1"]})["differences"][
        "accuracy"
    ]
    assert max(accuracy["a"], accuracy["b"]) < 0.68


def test_pairs_in_a_tiny_table_are_copies(client):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(19, 3)).tolist(), random.integers(2, size=19).tolist()
    client.ask("/datasets", name="d", X=x * 2, y=y * 2)
    assert client.ask("/evaluate", dataset="d", metric="learned", k=1)["metrics"]["accuracy"] < 0.8


@pytest.mark.slow
def test_copies_do_not_shrink_the_intervals(client):
    random = np.random.default_rng(0)
    x = random.normal(size=(1300, 3))
    y = x[:, 0] + random.normal(size=1300)
    client.ask("/datasets", name="d", X=x[:300].tolist() * 4, y=y[:300].tolist() * 4)
    for votes in {}, {"k": 5}, {"weighting": "distance"}:
        fields = {"dataset": "d", "metric": "learned", "coverage": 0.9, **votes}
        low, high = np.transpose(
            client.ask("/predict", **fields, rows=x[300:].tolist())["intervals"]
        )
        assert 0.85 < np.mean((low <= y[300:]) & (y[300:] <= high)) < 0.96


def test_tune_keeps_a_scaling_that_was_sent_for_the_plain_metrics(client):
    client.ask("/datasets", name="d", X=[[i] for i in range(20)], y=[0, 1] * 10)
    grid = {"metric": ["learned", "euclidean"], "k": [3], "weighting": ["uniform"]}
    reply = client.ask("/tune", dataset="d", metric="learned", scaling="standard", grid=grid)
    assert reply["results"][1]["scaling"] == "standard"
