"""`/evaluate` on another model's output."""

import random

import numpy as np
import pytest

DELONG = {"y_true": [1] * 5 + [0] * 6, "y_score": [1, 0.8, 0.8, 0.6, 0.4, 0.8, 0.4, 0.4, 0.2, 0, 0]}
SICK = {"y_true": ["sick", "sick", "well", "well"], "y_score": [0.9, 0.7, 0.4, 0.1]}


def warned(reply):
    return " ".join(warning["message"] for warning in reply["warnings"])


def test_figures_match_a_count_by_hand(samples):
    reply = samples.ask("/evaluate", **DELONG, threshold=0.4)
    confusion = reply["confusion"]
    assert confusion["matrix"] == [[3, 3], [0, 5]]
    assert confusion["normalized"] == [[3 / 11, 3 / 11], [0, 5 / 11]]
    assert [confusion[cell] for cell in ("tp", "fp", "tn", "fn")] == [5, 3, 3, 0]
    expected = {"accuracy": 8 / 11, "precision": 5 / 8, "fpr": 0.5, "npv": 1, "f1": 10 / 13}
    assert {name: reply["metrics"][name] for name in expected} == pytest.approx(expected)
    assert reply["metrics"]["brier"] == pytest.approx(1.6 / 11)
    assert reply["baselines"]["majority"]["accuracy"] == 6 / 11
    assert reply["baselines"]["always_positive"]["precision"] == 5 / 11
    assert reply["baselines"]["always_negative"]["recall"] == 0
    assert reply["warnings"] == []


def test_delong_gives_the_known_interval(samples):
    reply = samples.ask("/evaluate", **DELONG, auc_method="delong")
    assert reply["metrics"]["roc_auc"] == pytest.approx(0.8666666667)
    assert reply["intervals"]["roc_auc"] == pytest.approx([0.6492470610, 1])
    assert reply["metrics"]["average_precision"] == pytest.approx(0.785)


def test_every_interval_holds_its_figure_and_narrows_with_less_confidence(samples):
    wide, narrow = (samples.ask("/evaluate", **DELONG, confidence=level) for level in (0.95, 0.6))
    for name, (low, high) in narrow["intervals"].items():
        assert wide["intervals"][name][0] < low <= wide["metrics"][name] <= high
        assert high <= wide["intervals"][name][1] <= (np.inf if name == "log_loss" else 1)


def test_a_score_on_the_threshold_is_positive_unless_strict(samples):
    body = {"y_true": [1, 0], "y_score": [0.3, 0.1], "threshold": 0.3}
    assert samples.ask("/evaluate", **body)["confusion"]["tp"] == 1
    assert samples.ask("/evaluate", **body, strict=True)["confusion"]["tp"] == 0


def test_undefined_rates_are_null_and_explained(samples):
    reply = samples.ask("/evaluate", y_true=[0, 0, 0], y_score=[0.2, 0.4, 0.6], positive_label=1)
    assert reply["classes"] == [0, 1]
    for name in ("recall", "roc_auc", "average_precision"):
        assert reply["metrics"][name] is None and reply["intervals"][name] is None
        assert f"`{name}`" in warned(reply)


def test_the_positive_class_is_never_guessed(samples):
    refusal = samples.post("/evaluate", json=SICK)
    assert refusal.status_code == 422 and "'sick', 'well'" in refusal.json()["detail"]
    reply = samples.ask("/evaluate", **SICK, positive_label="sick")
    assert reply["metrics"]["roc_auc"] == reply["metrics"]["accuracy"] == 1
    assert reply["intervals"]["roc_auc"][0] < 0.7 and reply["warnings"] == []
    reply = samples.ask("/evaluate", **SICK, positive_label="sick", auc_method="delong")
    assert [warning["code"] for warning in reply["warnings"]] == ["degenerate_interval"]


def test_two_classes_without_a_positive_one_say_how_to_get_the_binary_figures(samples):
    reply = samples.ask("/evaluate", y_true=["a", "b", "b"], y_pred=["a", "b", "a"])
    assert reply["confusion"]["tp"] is None and reply["metrics"]["recall"] is None
    assert "set `positive_label`" in warned(reply)


def test_columns_of_scores_follow_the_classes_as_given(samples):
    reply = samples.ask(
        "/evaluate",
        y_true=["b", "a", "b"],
        y_score=[[0.1, 0.2, 0.7], [0.3, 0.6, 0.1], [0.5, 0.25, 0.25]],
        classes=["c", "a", "b"],
        include=["rows"],
    )
    assert reply["classes"] == ["a", "b", "c"]
    assert reply["rows"][2] == {
        "row": 2,
        "actual": "b",
        "predicted": "c",
        "probabilities": [0.25, 0.25, 0.5],
    }
    assert reply["metrics"]["balanced_accuracy"] == 0.75
    assert reply["per_class"][2]["recall"] is None and "'c'" in warned(reply)


def test_scores_that_are_no_probabilities_rank_but_have_no_brier(samples):
    reply = samples.ask("/evaluate", y_true=[True, False, True], y_score=[3, -2, 0.5], threshold=1)
    assert reply["positive_label"] is True
    assert reply["metrics"]["roc_auc"] == 1 and reply["metrics"]["brier"] is None


def test_costs_decide_and_give_the_risk(samples):
    reply = samples.ask(
        "/evaluate", **DELONG, costs={"classes": [1, 0], "matrix": [[0, 2], [1, 0]]}
    )
    assert reply["confusion"]["matrix"] == [[3, 3], [0, 5]]  # Positive above a third.
    assert reply["metrics"]["risk"] == 3 / 11
    assert reply["baselines"]["always_negative"]["risk"] == 10 / 11


def test_regression_gives_errors_and_the_mean_as_a_baseline(samples):
    reply = samples.ask("/evaluate", y_true=[1, 2, 6], y_pred=[1.5, 2, 4])
    expected = {"mse": 4.25 / 3, "rmse": (4.25 / 3) ** 0.5, "mae": 2.5 / 3, "r2": 1 - 4.25 / 14}
    assert reply["task"] == "regression" and reply["metrics"] == pytest.approx(expected)
    assert reply["baselines"]["mean"]["mse"] == pytest.approx(14 / 3)


@pytest.mark.parametrize(("n", "task"), [(20, "classification"), (21, "regression")])
def test_integers_classify_up_to_twenty_values_with_a_warning(samples, n, task):
    reply = samples.ask("/evaluate", y_true=list(range(n)), y_pred=[float(i) for i in range(n)])
    assert reply["task"] == task and "`task`" in warned(reply)


def test_errors_past_the_range_of_a_float_are_null_alone(samples):
    reply = samples.ask("/evaluate", y_true=[1e200, -1e200], y_pred=[0, 0], task="regression")
    assert reply["metrics"] == {"mse": None, "rmse": 1e200, "mae": 1e200, "r2": 0}
    assert "too large" in warned(reply)


def test_many_classes_lose_only_their_confusion_matrix(samples):
    labels = list(range(6000))
    reply = samples.ask("/evaluate", y_true=labels, y_pred=labels, task="classification")
    assert reply["metrics"]["accuracy"] == 1 and reply["confusion"]["matrix"] is None
    assert "6,000 classes" in warned(reply)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "`dataset`"),
        ({"y_true": [0, 1]}, "neither"),
        ({"y_score": [0.5]}, "`y_true`"),
        ({"y_true": [], "y_score": []}, "at least one"),
        ({"y_true": [0, 1], "y_score": [0.5]}, "has 2 rows"),
        ({"y_true": [1, "1"], "y_pred": [1, 1]}, "item 1"),
        ({"y_true": [1, True], "y_pred": [1, 1]}, "item 1"),
        ({"y_true": [None, 1], "y_pred": [1, 1]}, "item 0"),
        ({"y_true": [1, 0], "y_pred": [True, False]}, "one type"),
        ({"y_true": [0.5, 1], "y_score": [0, 1]}, "0.5"),
        ({"y_true": [1e30, 1], "y_score": [0, 1]}, "64-bit"),
        ({"y_true": [0, 1], "y_score": [0, 1], "y_pred": [0, 1]}, "both"),
        ({"y_true": [0, 1], "y_score": [0, 2]}, "`threshold`"),
        ({"y_true": [0, 1], "y_score": [0, 1.7e308], "threshold": 1}, "rescale"),
        ({"y_true": [0, 1], "y_score": [0, True]}, "y_score"),
        ({"y_true": [0, 1], "y_score": [[1, 0], [1]]}, "Row 1"),
        ({"y_true": [0, 1], "y_pred": [0, 1], "threshold": 0.5}, "`y_score`"),
        ({"y_true": [0, 1], "y_pred": [0, 1], "classes": [0, 2]}, "not in `classes`"),
        ({"y_true": [0, 1], "y_pred": [0, 1], "classes": [0, 1, 1]}, "distinct"),
        ({"y_true": [0, 1], "y_pred": [0, 1], "positive_label": True}, "not a class"),
        ({"y_true": [0, 1, 2], "y_score": [0, 1, 1], "positive_label": 1}, "two classes"),
        ({"y_true": ["a"], "y_pred": ["a"], "task": "regression"}, "numbers"),
        ({"y_true": [0.5], "y_pred": [0.5], "threshold": 1}, "threshold"),
        ({"y_true": [0, 1], "y_score": [0, 1], "k": 3}, "`k`"),
        ({"dataset": "iris", "y_score": [0, 1]}, "`y_score`"),
        ({"dataset": "iris", "confidence": 1}, "confidence"),
    ],
)
def test_bad_input_names_its_cause(samples, body, cause):
    assert cause in samples.refusal("/evaluate", **body)


def odd_request(rng):
    n = rng.choice([1, 2, 3, 6])
    pool = rng.choice(
        [[0, 1], [1], [True, False], ["a", "b", "c"], [0.5, -1.7e308, 1.7e308, 5e-324]]
    )
    scores = rng.choice([[0, 1], [0.5], [0.1, 0.4, 0.9], [-1e300, 1e300, 0]])

    def output():
        return rng.choice(
            [
                {"y_pred": rng.choices(pool, k=n)},
                {"y_score": rng.choices(scores, k=n)},
                {"y_score": [rng.choices(scores, k=len(pool)) for _ in range(n)]},
            ]
        )

    options = {
        "positive_label": pool[0],
        "classes": pool,
        "confidence": rng.choice([1e-300, 1 - 1e-16]),
    }
    body = {name: value for name, value in options.items() if rng.random() < 0.5}
    body["y_true"] = rng.choices(pool, k=n)
    rate = rng.choice(["min_recall", "min_precision", "max_fpr"])
    goal = {"type": rate, "value": rng.choice([0, 0.5, 1]), "confidence": rng.choice([None, 0.9])}
    return rng.choice(
        [
            ("/evaluate", body | output() | {"include": ["rows"]}),
            ("/evaluate", body | output() | {"threshold": 0.5}),
            ("/curves", body | output() | {"max_fpr": 0.5, "max_points": 2}),
            ("/thresholds", body | output() | {"goal": rng.choice([goal, "f1"])}),
            ("/compare", body | {"a": output(), "b": output()}),
        ]
    )


def test_tiny_and_extreme_outputs_get_an_answer_or_a_refusal_and_every_null_a_reason(samples):
    rng, answered = random.Random(0), 0
    for _ in range(400):
        path, body = odd_request(rng)
        reply = samples.post(path, json=body)
        assert reply.status_code in (200, 422), (path, body)
        answered += reply.status_code == 200
        found = reply.json()
        if found.get("positive_label") is not None or found.get("task") == "regression":
            nulls = [name for name, value in found.get("metrics", {}).items() if value is None]
            assert all(f"`{name}`" in warned(found) for name in nulls), body
    assert answered > 100
