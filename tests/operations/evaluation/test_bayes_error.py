import pytest


def test_the_interval_holds_the_known_bayes_error_and_says_that_it_is_asymptotic(samples):
    reply = samples.ask("/bayes-error", dataset="two_gaussians")
    low, high = reply["interval"]
    assert low < reply["lower"] < reply["upper"] < high and low < 0.1587 < high
    assert "asymptotic_estimate" in {warning["code"] for warning in reply["warnings"]}


def test_the_error_is_that_of_one_neighbor_whatever_k_comes(samples):
    model = {"dataset": "breast_cancer", "scaling": "minmax"}
    reply = samples.ask("/bayes-error", **model, k=15)
    one = samples.post("/evaluate", json=model | {"k": 1}).json()
    assert reply["nn_error"] == one["metrics"]["error_rate"] and reply["spec"] == one["spec"]
    assert "unused_fields" in {warning["code"] for warning in reply["warnings"]}


def test_the_bounds_hold_when_every_row_ties(client):
    client.post("/datasets", json={"name": "flat", "X": [[0]] * 100, "y": [0] * 80 + [1] * 20})
    reply = client.ask("/bayes-error", dataset="flat")
    assert reply["nn_error"] == pytest.approx(2 * 80 * 20 / (100 * 99))
    assert reply["lower"] == pytest.approx(0.2, abs=0.005)


def test_it_needs_two_classes(client):
    for name, y, cause in (("one", ["a", "a"], "one class"), ("real", [0.5, 1.5], "regression")):
        client.post("/datasets", json={"name": name, "X": [[0], [1]], "y": y})
        reply = client.post("/bayes-error", json={"dataset": name})
        assert reply.status_code == 422 and cause in reply.json()["detail"]


def test_the_mixture_gives_its_known_ranges(client, reference_data):
    content = (reference_data / "esl_mixture_train.csv").read_bytes()
    assert client.put("/datasets/mixture?target=y", content=content).status_code == 201
    reply = client.ask("/bayes-error", dataset="mixture", metric="euclidean")
    assert [reply["lower"], reply["upper"]] == pytest.approx([0.139, 0.240], abs=5e-4)
    assert reply["interval"] == pytest.approx([0.104, 0.304], abs=5e-4)
