"""Memory follows the nonzero probabilities, and not the number of classes."""

import tracemalloc

import numpy as np
import pytest

BUDGET = 100 * 10**6
N_ROWS, N_CLASSES = 12_000, 1000


def client_with(make_client, rows, **settings):
    client = make_client(memory_budget=BUDGET, threads=1, **settings)
    labels = np.random.default_rng(1).integers(N_CLASSES, size=len(rows))
    body = {"name": "d", "X": rows.tolist(), "y": labels.tolist(), "task": "classification"}
    assert client.post("/datasets", json=body).status_code == 201
    return client


def test_a_thousand_classes_are_evaluated_in_a_small_budget(make_client):
    rows = np.random.default_rng(0).normal(size=(N_ROWS, 2))
    # The limit leaves out the confusion matrix, which would take long to check against the spec.
    reply = client_with(make_client, rows, max_reply_values=10**6).ask("/evaluate", dataset="d")
    assert sum(own["predicted"] for own in reply["per_class"]) == N_ROWS


def test_the_other_routes_score_a_thousand_classes_in_a_small_budget(make_client):
    rows = np.random.default_rng(0).normal(size=(N_ROWS, 2))
    client, model = client_with(make_client, rows), {"dataset": "d"}
    for route, body in {
        "/compare": {"a": model, "b": model | {"k": 9}, "positive_label": 3},
        "/curves": model | {"positive_label": 3},
        "/bayes-error": model,
        "/predict": model | {"rows": rows.tolist(), "include": [], "coverage": 0.001},
    }.items():
        assert client.post(route, json=body).status_code == 200, route
    assert "`include`" in client.refusal("/predict", 413, rows=rows.tolist(), **model)
    client.put("/models/m", json=model)
    file = "\n".join(
        [",".join(client.get("/models/m").json()["spec"]["features"]), *["0,1"] * N_ROWS]
    )
    listed = client.post("/models/m/predict", content=file, headers={"accept": "text/csv"})
    assert listed.status_code == 413
    assert "`probabilities`" in listed.json()["detail"]


@pytest.fixture
def tied(make_client):
    return client_with(make_client, np.random.default_rng(0).integers(2, size=(N_ROWS, 2)))


def test_tuning_holds_few_of_the_votes_of_tied_rows_at_once(tied):
    body = {
        "dataset": "d",
        "metric": "euclidean",
        "scaling": "none",
        "weighting": "uniform",
        "k": 3,
        "objective": "accuracy",
    }
    tied.post("/tune", json=body | {"ties": "first"})  # Loads or compiles the kernels.
    tracemalloc.start()
    try:
        assert tied.post("/tune", json=body).status_code == 200
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * N_ROWS * N_CLASSES / 4


def test_probabilities_that_ties_add_count_against_the_budget(tied):
    refused = tied.post("/bayes-error", json={"dataset": "d"})
    assert refused.status_code == 413
    assert '`ties: "first"`' in refused.json()["detail"]
    assert tied.post("/bayes-error", json={"dataset": "d", "ties": "first"}).status_code == 200
