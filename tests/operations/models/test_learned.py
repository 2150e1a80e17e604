"""The metric `learned`: what it predicts, and how a stored model keeps it."""

import numpy as np
import pytest

from nearkin import create_app
from nearkin.core.model import learning
from tests.checked_client import CheckedClient
from tests.learnable import codes, create, learnable_rows, save
from tests.servers import until

ROWS, QUERIES = learnable_rows(300, 0), learnable_rows(200, 1)


@pytest.fixture(scope="module")
def saved(_no_user_settings):
    """An app with the model `m`, which is learned from the dataset `d`. Not for changing them."""
    with CheckedClient(create_app(threads=1)) as client:
        create(client, "d", ROWS)
        create(client, "test", QUERIES)
        save(client, "m", dataset="d")
        yield client


def forbid_learning(monkeypatch):
    monkeypatch.delattr(learning, "learn")


@pytest.mark.parametrize("task", ["binary", "classes", "regression"])
def test_it_beats_a_scaled_metric_on_all_column_types_together(client, task):
    create(client, "d", learnable_rows(300, 0, task, text=True))
    create(client, "test", learnable_rows(300, 1, task, text=True))
    fields = {"dataset": "d", "validation": {"type": "dataset", "name": "test"}}
    learned = client.ask("/evaluate", **fields, metric="learned")
    plain = client.ask("/evaluate", **fields, metric="euclidean", scaling="standard", k=10)
    figure = "mse" if task == "regression" else "brier"
    assert learned["metrics"][figure] < 0.7 * plain["metrics"][figure]
    importance = learned["importance"]
    assert sum(importance.values()) == pytest.approx(1)
    assert list(importance)[-1] == "noise" and importance["note"] > 5 * importance["noise"]
    assert plain["importance"] is None and "text_with_numbers" in codes(plain)


def test_a_prediction_comes_from_the_exactly_nearest_rows(saved):
    fields = {"model": "m", "rows": QUERIES[:20], "include": ["explanation", "probabilities"]}
    reply, everyone = (saved.ask("/predict", **fields, k=k) for k in (12, 300))
    for own, every in zip(reply["neighbors"], everyone["neighbors"], strict=True):
        assert [n["row"] for n in own] == [n["row"] for n in every[:12]]
        for neighbor in own:
            assert neighbor["target"] == ROWS[neighbor["row"]]["y"]
            parts = sum(neighbor["contributions"].values()) + neighbor["score_contribution"]
            assert parts == pytest.approx(neighbor["distance"])
    weights = np.array([[n["weight"] for n in own] for own in reply["neighbors"]])
    assert reply["effective_k"] == pytest.approx(
        weights.sum(axis=1) ** 2 / (weights**2).sum(axis=1)
    )
    alone = saved.ask("/predict", model="m", rows=QUERIES[:1], k=12)
    assert alone["probabilities"] == reply["probabilities"][:1]


def test_k_and_the_weighting_are_chosen_only_unless_sent(saved, monkeypatch):
    forbid_learning(monkeypatch)

    def spec(**fields):
        found = saved.ask("/predict", rows=QUERIES[:1], **fields)["spec"]
        return found["k"], found["weighting"]

    k, weighting = spec(dataset="d", metric="learned")
    assert 5 <= k <= 40 and weighting == "gaussian"
    assert spec(model="m") == (k, weighting)
    assert spec(dataset="d", metric="learned", k=7)[0] == spec(model="m", k=7)[0] == 7
    assert spec(model="m", weighting="uniform")[1] == "uniform"
    assert spec(dataset="d", metric="euclidean") == (5, "uniform")


def test_row_order_and_threads_change_no_answer(saved, make_client):
    other = make_client(threads=3)
    create(other, "d", [ROWS[i] for i in np.random.default_rng(0).permutation(len(ROWS))])
    found = other.ask("/predict", dataset="d", metric="learned", rows=QUERIES)
    assert found["probabilities"] == saved.ask("/predict", model="m", rows=QUERIES)["probabilities"]


def test_a_fit_survives_restarts_and_appends_until_it_is_saved_again(
    make_client, store_url, monkeypatch
):
    first = make_client(store=store_url)
    create(first, "d", ROWS)
    description = save(first, "m", dataset="d")
    assert description["fit"]["n_rows"] == 300 and next(iter(description["importance"])) == "signal"
    fields = {"model": "m", "rows": QUERIES, "coverage": 0.9, "include": ["explanation"]}
    expected = first.ask("/predict", **fields)
    second = make_client(store=store_url)
    with monkeypatch.context() as patch:
        forbid_learning(patch)
        assert second.get("/models/m").json() == description
        assert second.ask("/predict", **fields) == expected
        second.ask("/datasets/d/rows", rows=[QUERIES[0] | {"y": "new"}])
        after = second.ask("/predict", **fields)["neighbors"][0]
        before = {n["row"]: n["distance"] for n in expected["neighbors"][0]}
        assert [n["target"] for n in after if n["row"] == 300] == ["new"]
        assert all(before[n["row"]] == n["distance"] for n in after if n["row"] != 300)
    assert save(second, "m", model="m")["fit"]["n_rows"] == 301


def test_a_replacement_with_another_target_needs_force_and_a_new_fit(client):
    client.upload("d", "x,a,b\n1,p,u\n2,q,v\n3,p,u\n", target="a", ignore="b")
    save(client, "m", dataset="d")
    other = {"content": "x,a,b\n1,p,u\n2,q,v\n3,p,u\n", "params": {"target": "b", "ignore": "a"}}
    assert client.put("/datasets/d", **other).status_code == 409
    client.upload("d", other["content"], **other["params"], force=True)
    assert codes(client.get("/models/m").json()) == {"broken_model"}
    assert "save the model again" in client.refusal("/predict", model="m", rows=[[1]])
    save(client, "m", model="m")
    assert client.ask("/predict", model="m", rows=[[1]])["classes"] == ["u", "v"]


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([[1.0]], ["a"]),
        ([[1.0], [9.0]], ["a", "b"]),
        ([[i, 1000 * i] for i in range(30)], [i / 2 for i in range(30)]),
        ([[i] for i in range(100)], ["a"] * 100),
        ([[i] for i in range(100)], [0.5] * 100),
        ([[7]] * 100, ["a", "b"] * 50),
    ],
)
def test_too_little_to_learn_falls_back_with_a_warning(client, x, y):
    client.ask("/datasets", name="d", X=x, y=y)
    assert codes(save(client, "m", dataset="d")) == {"too_little_to_learn"}
    reply = client.ask("/predict", model="m", rows=x[:1])
    assert reply["predictions"] == [pytest.approx(y[0], abs=1)]


@pytest.mark.parametrize("scale", [1e-300, 1e299])
def test_extreme_units_change_nothing_that_matters(client, scale):
    x, unit = np.random.default_rng(0).random((200, 2)), min(scale, 1e149)
    client.ask(
        "/datasets",
        name="d",
        X=(x * scale).tolist(),
        y=(x[:, 0] * unit).tolist(),
        task="regression",
    )
    reply = client.ask("/predict", dataset="d", metric="learned", rows=[[0.5 * scale, 0.5 * scale]])
    assert reply["predictions"][0] / unit == pytest.approx(0.5, abs=0.05)


def test_learning_counts_against_the_memory_budget_and_stores_nothing_when_refused(make_client):
    create(client := make_client(memory_budget=3_000_000), "d", ROWS)
    refused = client.put("/models/m", json={"dataset": "d", "metric": "learned"})
    assert (refused.status_code, refused.json()["code"]) == (413, "too_large")
    assert client.get("/models").json()["models"] == []


def test_a_fit_shows_progress_and_can_be_cancelled(client):
    create(client, "d", learnable_rows(3000, 0, "classes"))
    body, runner = {"dataset": "d", "metric": "learned"}, client.app.state.runner
    job = client.put("/models/m", json=body, headers={"prefer": "respond-async"}).headers[
        "location"
    ]
    until(lambda: client.get(job).json()["progress"])
    create(client, "other", ROWS)  # Writes do not wait for it.
    assert client.delete(job).json()["state"] == "cancelled"
    runner.jobs.close()
    assert client.get("/models/m").status_code == 404
    assert runner.cache.room == runner.cache.budget - runner.cache.dataset_bytes


def test_the_other_routes_take_it(saved):
    tensors = [
        {"name": "signal", "shape": [1], "datatype": "FP64", "data": [0.5]},
        {"name": "noise", "shape": [1], "datatype": "FP64", "data": [900]},
        {"name": "kind", "shape": [1], "datatype": "BYTES", "data": ["kind 1"]},
        {"name": "vector", "shape": [1, 2], "datatype": "FP64", "data": [0, 1]},
    ]
    expected = saved.ask("/predict", model="m", rows=[[0.5, 900, "kind 1", [0, 1]]])
    outputs = saved.ask("/v2/models/m/infer", inputs=tensors)["outputs"]
    assert outputs[1]["data"] == expected["probabilities"][0]
    regions = saved.post(
        "/plots/regions?format=vega-lite", json={"model": "m", "features": ["signal", "noise"]}
    )
    assert regions.status_code == 200 and "learned" in regions.text
    assert "targets" in saved.refusal("/distances", metric="learned", X=[[1, 2]])
    assert "targets" in saved.refusal("/plots/level-sets", metric="learned")


def test_a_plain_metric_on_unlike_scales_suggests_it(client):
    x = np.random.default_rng(0).normal(size=(50, 4))
    for name, scales, code in (
        ("a", [1, 1, 1, 99], "dominant_column"),
        ("b", [1, 1, 99, 99], "unlike_scales"),
    ):
        client.ask("/datasets", name=name, X=(x * scales).tolist(), y=[0, 1] * 25)
        fields = {"dataset": name, "metric": "euclidean", "rows": [[0, 0, 0, 0]]}
        (warning,) = client.ask("/predict", **fields)["warnings"]
        assert warning["code"] == code and '"learned"' in warning["message"]
        assert not codes(client.ask("/predict", **fields, scaling="standard"))
