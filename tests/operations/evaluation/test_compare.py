import pytest

CANCER = {"dataset": "breast_cancer", "k": 9, "metric": "euclidean"}


@pytest.mark.parametrize(
    ("a", "b", "shared", "name"),
    [
        (CANCER | {"scaling": "standard"}, CANCER, {"positive_label": "malignant"}, "accuracy"),
        ({"dataset": "diabetes", "k": 1}, {"dataset": "diabetes", "k": 20}, {}, "rmse"),
    ],
)
def test_each_side_is_what_evaluate_gives_and_swapping_flips_the_sign(samples, a, b, shared, name):
    shared = shared | {"validation": {"type": "kfold", "seed": 3}}
    forth = samples.ask("/compare", a=a, b=b, **shared)["differences"]
    back = samples.ask("/compare", a=b, b=a, **shared)["differences"]
    metrics = [samples.ask("/evaluate", **side, **shared)["metrics"] for side in (a, b)]
    for figure, found in forth.items():
        assert [found["a"], found["b"]] == [side[figure] for side in metrics]
        assert found["difference"] == found["a"] - found["b"]
        assert back[figure]["interval"] == pytest.approx([-end for end in found["interval"][::-1]])
        assert back[figure]["p_value"] == pytest.approx(found["p_value"])
    assert forth[name]["p_value"] < 0.05 and forth[name]["interval"][0] > 0


@pytest.mark.parametrize("dataset", ["two_gaussians", "diabetes"])
def test_a_model_does_not_differ_from_itself(samples, dataset):
    reply = samples.ask("/compare", a={"dataset": dataset}, b={"dataset": dataset})
    assert {(d["difference"], d["p_value"]) for d in reply["differences"].values()} == {(0, 1)}


def test_scores_that_are_no_probabilities_need_thresholds_for_accuracy(samples):
    a, b = {"y_score": [5, 4, 3, 2]}, {"y_score": [5, 2, 3, 1]}
    reply = samples.ask("/compare", y_true=[1, 1, 0, 0], a=a, b=b)
    assert reply["differences"]["roc_auc"]["difference"] == 0.25
    assert reply["differences"]["accuracy"]["a"] is None
    assert "`threshold`" in reply["warnings"][0]["message"]
    cut = {"threshold": 3}
    reply = samples.ask("/compare", y_true=[1, 1, 0, 0], a=a | cut, b=b | cut)
    assert reply["differences"]["accuracy"]["difference"] == 0.25


def test_without_a_positive_class_only_accuracy_is_compared(samples):
    reply = samples.ask("/compare", a={"dataset": "iris"}, b={"dataset": "iris", "k": 1})
    assert reply["differences"]["roc_auc"]["a"] is None
    assert reply["differences"]["accuracy"]["b"] == 0.96
    assert "no_positive_label" in {warning["code"] for warning in reply["warnings"]}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"a": CANCER, "b": {"dataset": "iris"}}, "different test rows"),
        ({"a": CANCER, "b": {"y_score": [1]}, "y_true": [1]}, "only one kind"),
        ({"a": {"y_score": [1]}, "b": {"y_score": [1]}}, "`y_true`"),
        ({"a": CANCER, "b": {"k": 3}}, "dataset"),
        ({"a": CANCER | {"positive_label": "benign"}, "b": CANCER, "positive_label": "x"}, "once"),
    ],
)
def test_bad_input_names_its_cause(samples, body, cause):
    assert cause in samples.refusal("/compare", **body)


def test_every_figure_of_an_evaluation_is_compared(samples):
    costs = {"classes": ["benign", "malignant"], "matrix": [[0, 1], [5, 0]]}
    shared = {"positive_label": "malignant"}
    sides = {"a": CANCER | {"costs": costs}, "b": CANCER | {"costs": costs, "scaling": "standard"}}
    found = samples.ask("/compare", **sides, **shared)["differences"]
    metrics = samples.ask("/evaluate", **sides["a"], **shared)["metrics"]
    assert {"risk", "log_loss", "recall", "precision"} < set(found)
    assert {name: own["a"] for name, own in found.items()} == pytest.approx(metrics)
    assert found["risk"]["interval"][0] > 0 and found["precision"]["p_value"] < 0.05
