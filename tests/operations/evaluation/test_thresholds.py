import re

import numpy as np
import pytest
from sklearn.metrics import roc_curve

SCORES = {"y_true": [1, 1, 0, 1, 0, 0, 1, 0], "y_score": [0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2]}
CANCER = {"dataset": "breast_cancer", "k": 25, "scaling": "standard", "positive_label": "malignant"}


def pick(client, source, **goal):
    return client.post("/thresholds", json=source | {"goal": goal})


def messages(reply):
    return {warning["code"]: warning["message"] for warning in reply["warnings"]}


@pytest.mark.parametrize(
    ("goal", "threshold"),
    [
        ({"type": "youden"}, 0.8),
        ({"type": "f1"}, 0.6),
        ({"type": "cost", "fp": 1, "fn": 5}, 0.3),
        ({"type": "min_recall", "value": 0.75, "confidence": None}, 0.6),
        ({"type": "min_precision", "value": 0.7, "confidence": None}, 0.6),
        ({"type": "max_fpr", "value": 0.5, "confidence": None}, 0.6),
    ],
)
def test_each_goal_gets_the_threshold_found_by_hand(samples, goal, threshold):
    assert pick(samples, SCORES, **goal).json()["threshold"] == threshold


def test_a_cost_goal_gives_its_risk(samples):
    assert pick(samples, SCORES, type="cost", fp=1, fn=5).json()["metrics"]["risk"] == 3 / 8


def test_the_reply_is_what_evaluate_gives_at_the_threshold(samples):
    picked = pick(samples, CANCER, type="f1").json()
    again = samples.post("/evaluate", json=CANCER | {"threshold": picked["threshold"]}).json()
    assert all(picked[part] == again[part] for part in ("confusion", "metrics", "intervals"))


def test_the_default_confidence_buys_a_margin(samples):
    plain = pick(samples, CANCER, type="min_recall", value=0.95, confidence=None).json()
    sure = pick(samples, CANCER, type="min_recall", value=0.95).json()
    assert sure["threshold"] < plain["threshold"]
    assert 0.95 <= sure["bound"] < sure["metrics"]["recall"] and plain["bound"] is None
    assert "optimistic_threshold" in set(messages(plain)) - set(messages(sure))


def test_calling_everyone_positive_is_pointed_out(samples):
    reply = pick(samples, CANCER | {"k": 1}, type="min_recall", value=0.99, confidence=None).json()
    assert reply["confusion"]["tn"] == 0
    assert "larger k" in messages(reply)["everyone_positive"]


@pytest.mark.parametrize(
    ("kind", "value"), [("min_recall", 0.95), ("min_precision", 0.95), ("max_fpr", 0.05)]
)
def test_a_goal_out_of_reach_names_the_best_that_is_within_it(samples, kind, value):
    refusal = pick(samples, SCORES, type=kind, value=value, confidence=0.95)
    assert refusal.status_code == 422
    detail = refusal.json()["detail"]
    assert '`"confidence": null`' in detail
    assert ("at least 59" in detail) == (kind != "min_precision")
    best = float(re.search(r"within reach is ([\d.]+);", detail)[1])
    beyond = best + (-1e-5 if kind == "max_fpr" else 1e-5)
    assert pick(samples, SCORES, type=kind, value=best, confidence=0.95).status_code == 200
    assert pick(samples, SCORES, type=kind, value=beyond, confidence=0.95).status_code == 422


@pytest.mark.parametrize(
    ("source", "goal", "cause"),
    [
        ({"dataset": "iris"}, {"type": "f1"}, "`positive_label`"),
        ({"dataset": "diabetes"}, {"type": "f1"}, "regression"),
        ({"y_true": [0], "y_score": [1], "positive_label": 1}, {"type": "f1"}, "both kinds"),
        (SCORES, {"type": "cost", "fp": 0, "fn": 0}, "both 0"),
        (SCORES, {"type": "min_recall", "value": 95}, "value"),
    ],
)
def test_bad_input_names_its_cause(samples, source, goal, cause):
    reply = pick(samples, source, **goal)
    assert reply.status_code == 422 and cause in reply.json()["detail"]


def test_closest_to_corner_is_the_nearest_point_of_the_roc_curve(samples):
    random = np.random.default_rng(0)
    y = random.random(300) < 0.3
    scores = random.normal(y, 1 + y)
    fpr, tpr, cuts = roc_curve(y, scores, drop_intermediate=False)
    body = {"y_true": y.tolist(), "y_score": scores.tolist()}
    reply = samples.ask("/thresholds", goal="closest_to_corner", **body)
    assert reply["threshold"] == cuts[np.hypot(fpr, 1 - tpr).argmin()]
    assert reply["threshold"] != samples.ask("/thresholds", goal="youden", **body)["threshold"]


@pytest.mark.parametrize(
    ("share", "flagged", "lift", "is_short"),
    [(0.2, 0.2, 2.5, False), (0.4, 0.2, 2.5, True), (0.5, 0.5, 1.5, False), (0.1, 0, None, True)],
)
def test_top_share_flags_no_more_than_the_share(samples, share, flagged, lift, is_short):
    body = {"y_true": [1, 1, 1, 0, 0, 1, 0, 0, 0, 0], "y_score": [9, 9, 7, 7, 7, 4, 3, 2, 1, 0]}
    reply = samples.ask("/thresholds", goal={"type": "top_share", "value": share}, **body)
    assert (reply["flagged"], reply["lift"]) == (flagged, lift and pytest.approx(lift))
    assert ("share_not_reached" in [warning["code"] for warning in reply["warnings"]]) == is_short
