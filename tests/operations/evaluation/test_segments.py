"""`by`, `sample_weight`, `cell` and `coverage` in `/evaluate`."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

RANDOM = np.random.default_rng(0)
Y, SIZE, WEIGHTS = RANDOM.integers(2, size=300), RANDOM.normal(size=300), RANDOM.random(300) * 9
SCORES = np.clip(RANDOM.normal(0.3 + 0.4 * Y, 0.3), 0.01, 0.99).round(2)
OUTPUT = {"y_true": Y.tolist(), "y_score": SCORES.tolist()}


def test_numbers_fall_into_the_bins_of_qcut(samples):
    segments = samples.ask("/evaluate", by=SIZE.tolist(), bins=4, **OUTPUT)["segments"]
    for code, segment in zip(range(4), segments, strict=True):
        own = pd.qcut(SIZE, 4).codes == code
        assert (segment["value"], segment["n"]) == ([SIZE[own].min(), SIZE[own].max()], own.sum())
        auc = metrics.roc_auc_score(Y[own], SCORES[own])
        assert segment["metrics"]["roc_auc"] == pytest.approx(auc)


def test_a_column_gives_each_value_its_own_rows(client):
    kinds = ["p", "q", None] * 100
    rows = [{"x": x, "kind": c, "y": y} for x, c, y in zip(SCORES, kinds, Y.tolist(), strict=True)]
    client.ask("/datasets", name="d", rows=rows, target="y", ignore=["kind"])
    reply = client.ask("/evaluate", dataset="d", by="kind", validation="holdout", include=["rows"])
    assert [segment["value"] for segment in reply["segments"]] == ["p", "q", None]
    for segment in reply["segments"]:
        own = [row for row in reply["rows"] if kinds[row["row"]] == segment["value"]]
        output = {
            "y_true": [r["actual"] for r in own],
            "y_score": [r["probabilities"] for r in own],
        }
        alone = client.ask("/evaluate", **output)
        assert all(segment[name] == alone[name] for name in ("n", "metrics", "intervals"))
    assert "(missing)" in client.post("/plots/segments", json={"dataset": "d", "by": "kind"}).text


def test_weighted_figures_are_those_of_scikit_learn(samples):
    reply = samples.ask("/evaluate", sample_weight=WEIGHTS.tolist(), threshold=0.5, **OUTPUT)
    peers = {"roc_auc": metrics.roc_auc_score, "log_loss": metrics.log_loss}
    peers |= {"average_precision": metrics.average_precision_score}
    expected = {name: peer(Y, SCORES, sample_weight=WEIGHTS) for name, peer in peers.items()}
    peers = {"mcc": metrics.matthews_corrcoef, "f1": metrics.f1_score}
    expected |= {
        name: peer(Y, SCORES >= 0.5, sample_weight=WEIGHTS) for name, peer in peers.items()
    }
    for name, value in expected.items():
        assert reply["metrics"][name] == pytest.approx(value)
        assert reply["intervals"][name][0] < value < reply["intervals"][name][1]
    output = {"y_true": SIZE.tolist(), "y_pred": SCORES.tolist(), "sample_weight": WEIGHTS.tolist()}
    r2 = metrics.r2_score(SIZE, SCORES, sample_weight=WEIGHTS)
    assert samples.ask("/evaluate", **output)["metrics"]["r2"] == pytest.approx(r2)
    equal = samples.ask("/evaluate", sample_weight=[3] * 300, **OUTPUT)
    assert equal == samples.ask("/evaluate", **OUTPUT)


def test_one_confusion_cell_is_listed(samples):
    cell = {"actual": "versicolor", "predicted": "virginica"}
    reply = samples.ask("/evaluate", dataset="iris", cell=cell)
    assert len(reply["rows"]) == reply["confusion"]["matrix"][1][2] > 0
    assert all(cell.items() <= row.items() for row in reply["rows"])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (OUTPUT | {"by": [1]}, "each of its 300 rows"),
        (OUTPUT | {"by": list(map(str, range(300)))}, "the limit is 200"),
        (OUTPUT | {"sample_weight": [0] * 300}, "0 for every test row"),
        (OUTPUT | {"coverage": 0.9}, "needs a k-NN model"),
        ({"dataset": "iris", "by": "nope"}, "`by` names 'nope'"),
    ],
)
def test_bad_fields_are_explained(samples, fields, message):
    assert message in samples.refusal("/evaluate", **fields)


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_adaptive_coverage_holds_where_plain_coverage_does_not(client, task):
    """The noise grows with x, or one class is rare. `/evaluate` agrees with `/predict`."""
    random = np.random.default_rng(0)
    x = random.random(3000)
    y = x + x * random.normal(size=3000) if task == "regression" else random.random(3000) < x**5
    for name, rows in ("d", slice(2000)), ("test", slice(2000, None)):
        client.ask("/datasets", name=name, X=x[rows, None].tolist(), y=y[rows].tolist(), task=task)
    x, y, hardest = x[2000:], y[2000:], []
    for adaptive in False, True:
        body = {"dataset": "d", "k": 50, "coverage": 0.9, "adaptive": adaptive}
        reply = client.ask("/predict", rows=x[:, None].tolist(), **body)
        if task == "regression":
            low, high = np.transpose(reply["intervals"])
            hits, sizes, hard = (low <= y) & (y <= high), high - low, x > 0.8
        else:
            hits = np.array([label in own for label, own in zip(y, reply["sets"], strict=True)])
            sizes, hard = list(map(len, reply["sets"])), y
        tested = client.ask("/evaluate", validation={"type": "dataset", "name": "test"}, **body)
        assert tested["coverage"]["reached"] == pytest.approx(hits.mean())
        assert tested["coverage"]["mean_size"] == pytest.approx(np.mean(sizes))
        hardest.append(hits[hard].mean())
    assert hardest[0] < 0.8 and hardest[1] > 0.85


def test_copies_do_not_narrow_the_intervals(client):
    X, y = np.tile(SIZE, 4)[:, None], np.tile(WEIGHTS, 4)
    client.ask("/datasets", name="d", X=X.tolist(), y=y.tolist())
    reply = client.ask("/predict", dataset="d", rows=[[0]], coverage=0.9)
    assert reply["intervals"][0][1] - reply["predictions"][0] > 4.5


def test_sets_of_nearly_all_classes_get_a_warning(client):
    client.ask("/datasets", name="d", X=SIZE[:, None].tolist(), y=list("abcde") * 60)
    reply = client.ask("/predict", dataset="d", rows=[[0]], coverage=0.9)
    assert "large_sets" in [warning["code"] for warning in reply["warnings"]]
