"""What a request gets when it does not describe the neighbors."""

import numpy as np
import pytest

from nearkin.store import fits as store_fits
from nearkin.store.tables import fits
from tests.learnable import codes, create, learnable_rows
from tests.store.test_store import dump

FLOWER = [[6.1, 2.8, 4.9, 1.6]]
ROWS, QUERIES = learnable_rows(100, 0, "regression"), learnable_rows(5, 9, "regression")


def spec_of(client, path="/predict", **fields):
    return client.ask(path, **fields)["spec"]


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/predict", {"rows": FLOWER}),
        ("/predict", {"rows": FLOWER, "class_weights": "balanced", "abstain": {"farthest": 0.1}}),
        ("/neighbors", {"rows": FLOWER}),
        *((path, {}) for path in ("/evaluate", "/curves", "/audit", "/bayes-error")),
    ],
)
def test_the_metric_is_learned_by_default(samples, path, fields):
    assert spec_of(samples, path, dataset="iris", **fields)["metric"] == "learned"


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/predict", {"k": 5}),
        ("/predict", {"scaling": "none"}),
        ("/predict", {"weighting": "uniform"}),
        ("/predict", {"ties": "share"}),
        ("/predict", {"abstain": {"max_distance": 1}}),
        ("/neighbors", {"radius": 1}),
    ],
)
def test_a_request_that_describes_the_neighbors_gets_the_textbook_model(samples, path, fields):
    spec = spec_of(samples, path, dataset="iris", rows=FLOWER, **fields)
    assert [spec[name] for name in ("metric", "k", "scaling")] == ["euclidean", 5, "none"]


def test_bare_coordinates_and_tables_without_a_target_get_the_textbook_model(client):
    X, y = np.random.default_rng(0).normal(size=(60, 2)).tolist(), [0, 1] * 30
    client.ask("/datasets", name="unnamed", X=X, y=y)
    client.ask("/datasets", name="vector", target="y", rows=[{"v": x, "y": 0} for x in X])
    client.ask("/datasets", name="none", task="none", rows=[{"a": a, "b": b} for a, b in X])
    for name in "unnamed", "vector", "none":
        assert spec_of(client, "/neighbors", dataset=name, rows=X[:1])["metric"] == "euclidean"


def test_a_table_with_too_many_classes_to_learn_gets_the_textbook_model(make_client):
    client = make_client(max_width=50)
    content = "x,y\n" + "".join(f"{i},c{i}\n" for i in range(80))
    client.upload("d", content, target="y", task="classification")
    assert spec_of(client, dataset="d", rows=[[3]])["metric"] == "euclidean"
    assert "coordinates" in client.refusal(
        "/predict", 413, dataset="d", metric="learned", rows=[[3]]
    )


@pytest.mark.parametrize(
    ("fields", "scaling"),
    [
        ({}, "standard"),
        ({"metric": "euclidean"}, "none"),
        ({"scaling": "none"}, "none"),
        ({"abstain": {"max_distance": 5}}, "none"),
    ],
)
def test_columns_on_unlike_scales_are_standardized_unless_the_units_matter(client, fields, scaling):
    create(client, "d", ROWS)
    reply = client.ask("/predict", dataset="d", k=3, rows=QUERIES, **fields)
    assert reply["spec"]["scaling"] == scaling
    assert ("dominant_column" in codes(reply)) == (scaling == "none")


def test_a_stored_model_keeps_the_scaling_that_it_was_given(client):
    client.ask("/datasets", name="d", X=[[0, 0, 0], [1, 1, 1], [2, 0, 1]], y=[0, 1, 0])
    client.put("/models/m", json={"dataset": "d", "k": 1})
    client.ask("/datasets/d/rows", X=[[9000, 0, 0]], y=[1])
    assert spec_of(client, dataset="d", k=1, rows=[[0, 0, 0]])["scaling"] == "standard"
    assert spec_of(client, model="m", rows=[[0, 0, 0]])["scaling"] == "none"


def test_learning_is_never_refused_for_its_time(make_client):
    create(client := make_client(max_request_seconds=0.05), "d", ROWS)
    assert spec_of(client, dataset="d", rows=QUERIES)["metric"] == "learned"


def test_a_fit_serves_until_a_tenth_of_the_rows_have_changed(make_client, store_url):
    def ask(client, **fields):
        return client.ask("/predict", dataset="d", rows=QUERIES, **fields)

    first = create(client := make_client(store=store_url), "d", ROWS)["version"]
    original = ask(client)
    client.ask("/datasets/d/rows", rows=[*QUERIES, *learnable_rows(4, 1, "regression")])
    edited = client.delete("/datasets/d/rows?row=0").json()["version"]
    reply = ask(client)
    assert (reply["spec"]["fit_version"], reply["spec"]["dataset_version"]) == (first, edited)
    assert reply["predictions"] != original["predictions"]
    assert ask(make_client(store=store_url)) == reply
    assert ask(client, dataset_version=first) == original
    newest = client.delete("/datasets/d/rows?row=1").json()["version"]
    assert ask(client)["spec"]["fit_version"] == newest
    assert ask(make_client(store=store_url), dataset_version=edited) == reply


def test_an_evaluation_never_uses_a_fit_that_saw_deleted_rows(client):
    create(client, "d", ROWS)
    create(client, "test", ROWS[:5])
    client.ask("/predict", dataset="d", rows=QUERIES)
    version = client.delete("/datasets/d/rows", params={"row": [*range(5)]}).json()["version"]
    validation = {"type": "dataset", "name": "test"}
    assert (
        spec_of(client, "/evaluate", dataset="d", validation=validation)["fit_version"] == version
    )


def test_a_new_class_or_an_upload_gets_a_new_fit(client):
    rows = learnable_rows(60, 0)
    for write in (
        lambda: create(client, "d", rows),
        lambda: client.ask("/datasets/d/rows", rows=[rows[0] | {"y": "new"}]),
        lambda: client.ask("/datasets/d/restore", version=1),
    ):
        assert write()["version"] == spec_of(client, dataset="d", rows=QUERIES)["fit_version"]


def test_shared_fits_are_few_and_are_erased_with_their_rows(make_client, sqlite_url, monkeypatch):
    monkeypatch.setattr(store_fits, "MAX_FITS", 2)
    create(client := make_client(store=sqlite_url), "d", ROWS)
    for features in ["signal"], ["noise"], ["kind"]:
        client.ask("/predict", dataset="d", features=features, rows=QUERIES)
    assert len(dump(sqlite_url)[fits]) == 2
    purged = client.delete("/datasets/d/rows?row=0&purge=true").json()["version"]
    assert dump(sqlite_url)[fits] == []
    assert spec_of(client, dataset="d", features=["kind"], rows=QUERIES)["fit_version"] == purged
    client.delete("/datasets/d").raise_for_status()
    assert dump(sqlite_url)[fits] == []


def test_fits_of_chosen_features_never_push_out_the_default_one(
    make_client, sqlite_url, monkeypatch
):
    monkeypatch.setattr(store_fits, "MAX_FITS", 2)
    create(client := make_client(store=sqlite_url), "d", ROWS)
    client.ask("/predict", dataset="d", rows=QUERIES)
    client.ask("/datasets/d/rows", rows=QUERIES)
    reply = client.ask("/predict", dataset="d", rows=QUERIES)
    for features in ["signal"], ["noise"]:
        client.ask("/predict", dataset="d", features=features, rows=QUERIES)
    assert make_client(store=sqlite_url).ask("/predict", dataset="d", rows=QUERIES) == reply
