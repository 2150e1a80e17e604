import csv
import math

import numpy as np
import pytest


def curves(client, **body):
    return client.ask("/curves", **body)["curves"]


def test_tied_scores_make_one_point(samples):
    (curve,) = curves(samples, y_true=[1, 0, 1, 0, 0], y_score=[1, 1, 0.5, 0.5, 0])
    assert curve["thresholds"] == [math.nextafter(1, 2), 1, 0.5, 0]
    assert curve["roc"]["fpr"] == [0, 1 / 3, 2 / 3, 1] and curve["roc"]["tpr"] == [0, 0.5, 1, 1]
    assert curve["roc"]["auc"] == 2 / 3
    assert curve["pr"]["precision"] == [None, 0.5, 0.5, 0.4]
    assert (curve["pr"]["average_precision"], curve["pr"]["chance"]) == (0.5, 0.4)
    assert curve["calibration"]["count"] == [1, 0, 0, 0, 0, 2, 0, 0, 0, 2]


def test_average_precision_is_no_trapezoid(samples):
    (curve,) = curves(samples, y_true=[1] + [0] * 9, y_score=[0.5] * 10)
    assert curve["pr"]["average_precision"] == 0.1


@pytest.mark.parametrize(
    "model",
    [
        {"dataset": "breast_cancer", "positive_label": "malignant", "k": 10},
        {"dataset": "iris", "positive_label": "versicolor", "k": 9, "weighting": "distance"},
    ],
)
def test_each_threshold_gives_its_counts_in_evaluate(samples, model):
    (curve,) = curves(samples, **model, max_points=12)
    for point, threshold in enumerate(curve["thresholds"]):
        confusion = samples.post("/evaluate", json=model | {"threshold": threshold}).json()[
            "confusion"
        ]
        assert all(confusion[cell] == counts[point] for cell, counts in curve["counts"].items())


def test_without_a_positive_class_each_class_gets_a_curve(samples):
    found = curves(samples, dataset="iris")
    assert [curve["label"] for curve in found] == ["setosa", "versicolor", "virginica"]
    assert found[2] == curves(samples, dataset="iris", positive_label="virginica")[0]


def test_thinning_leaves_the_areas_exact(samples):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2500)
    body = {"y_true": y.tolist(), "y_score": (y + rng.normal(size=2500)).tolist(), "max_fpr": 0.2}
    (thin,), (full,) = curves(samples, **body), curves(samples, **body, max_points=2501)
    assert len(thin["thresholds"]) <= 2000 and len(full["thresholds"]) == 2501
    assert all(thin["roc"][area] == full["roc"][area] for area in ("auc", "partial_auc"))
    assert thin["pr"]["average_precision"] == full["pr"]["average_precision"]
    assert thin["calibration"] is None


def test_a_class_without_rows_has_null_rates_and_a_warning(samples):
    body = {"y_true": [0, 0, 0], "y_score": [0.2, 0.4, 0.6], "positive_label": 1}
    reply = samples.post("/curves", json=body).json()
    roc = reply["curves"][0]["roc"]
    assert roc["auc"] is None and roc["tpr"] == [None] * 4 and roc["fpr"][-1] == 1
    assert "no test row has the class" in reply["warnings"][0]["message"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"dataset": "diabetes"}, "regression"),
        ({"y_true": [0, 1], "y_pred": [0, 1]}, "`y_score`"),
        ({"y_true": ["a", "b"], "y_score": [0, 1]}, "`positive_label`"),
        ({"dataset": "iris", "max_points": 1}, "max_points"),
    ],
)
def test_bad_input_names_its_cause(samples, body, cause):
    assert cause in samples.refusal("/curves", **body)


def test_the_asah_figures_are_those_of_proc(samples, reference_data):
    rows = list(csv.DictReader((reference_data / "asah.csv").read_text().splitlines()))
    truth = {"y_true": [row["outcome"] for row in rows], "positive_label": "Poor"}
    scores = {n: {"y_score": [float(row[n]) for row in rows]} for n in ("s100b", "wfns", "ndka")}
    options = {"max_fpr": 0.1, "auc_method": "delong"}
    roc = {n: curves(samples, **truth, **s, **options)[0]["roc"] for n, s in scores.items()}

    def published(value):
        return pytest.approx(value, abs=1e-13)

    aucs = [0.731368563685637, 0.823678861788618, 0.611957994579946]
    assert [found["auc"] for found in roc.values()] == published(aucs)
    assert roc["ndka"]["auc_interval"] == published([0.501244999271703, 0.722670989888189])
    assert roc["wfns"]["partial_auc"] == published(0.0334417344173442)

    pair = {"a": scores["wfns"], "b": scores["s100b"]}
    paired = samples.post("/compare", json=truth | pair).json()["differences"]["roc_auc"]
    assert paired["p_value"] == published(0.0271757822291882)
    assert paired["interval"] == published([0.0104061769564846, 0.174214419249478])

    youden = truth | scores["s100b"] | {"goal": {"type": "youden"}}
    confusion = samples.post("/thresholds", json=youden).json()["confusion"]
    assert [confusion[cell] for cell in ("tn", "fp", "fn", "tp")] == [58, 14, 15, 26]
