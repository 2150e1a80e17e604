"""The estimators in this process."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from nearkin import Client, NearkinClassifier, NearkinRegressor
from nearkin.schemas.stored_models import ModelRequest
from tests.learnable import learnable_rows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X = np.random.default_rng(0).normal(size=(120, 3)) * [1, 10, 100]
NUMBERS = X[:, 0] + X[:, 1] / 10
LABELS = np.array(["low", "mid", "high"])[np.digitize(NUMBERS, [-0.5, 0.5])]


@pytest.mark.slow
@pytest.mark.parametrize("kind", [NearkinClassifier, NearkinRegressor])
def test_scikit_learns_checks_pass(kind):
    check_estimator(kind(), on_skip=None)
    check_dataframe_column_names_consistency(kind.__name__, kind())


def test_every_model_field_that_decides_a_prediction_is_a_parameter():
    names = {"dataset", "model", "min_version", "dataset_version", "model_version"}
    others = ModelRequest.model_fields.keys() - NearkinClassifier().get_params().keys()
    assert others == names | {"coverage", "adaptive", "target", "task", "refit"}


@pytest.mark.parametrize(
    ("kind", "peer", "y", "scoring"),
    [
        (NearkinClassifier, KNeighborsClassifier, LABELS, "neg_log_loss"),
        (NearkinRegressor, KNeighborsRegressor, NUMBERS, "r2"),
    ],
)
def test_a_pipeline_and_a_search_score_as_with_scikit_learns_estimators(kind, peer, y, scoring):
    ours, theirs = kind(metric="euclidean", weighting="distance"), peer(weights="distance")
    scores = [
        cross_val_score(make_pipeline(StandardScaler(), last), X, y, cv=3, scoring=scoring)
        for last in (ours, theirs)
    ]
    np.testing.assert_allclose(*scores)
    searches = [
        GridSearchCV(model, {name: [1, 7]}, cv=3).fit(X, y).cv_results_["mean_test_score"]
        for model, name in ((ours, "k"), (theirs, "n_neighbors"))
    ]
    np.testing.assert_allclose(*searches)
    found = (model.fit(X[5:], y[5:]).kneighbors(X[:5]) for model in (ours, theirs))
    np.testing.assert_allclose(*found)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_with_categories_text_and_gaps_predicts_as_the_service_does(client, library):
    frame = library.DataFrame(learnable_rows(80, 0, "classes", text=True))
    rows, api = frame[["signal", "noise", "kind", "note"]], Client(http=client)
    api.upload("d", rows[:60], frame["y"][:60], text=["note"])
    expected = api.predict(rows[60:], dataset="d", scaling="standard")
    model = NearkinClassifier(scaling="standard", text="note").fit(rows[:60], frame["y"][:60])
    assert list(model.column_types_.values()) == ["number", "number", "category", "text"]
    assert list(model.predict(rows[60:])) == list(expected["predictions"])
    np.testing.assert_array_equal(model.predict_proba(rows[60:]), expected["probabilities"])


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series])
def test_strings_are_one_text_column(wrap):
    model = NearkinClassifier(1).fit(wrap(["ripe red apple", "a long banana"]), [True, False])
    assert model.predict(wrap(["bananas", "apples"])).tolist() == [False, True]
    assert len(model.predict(wrap([None]))) == 1


def test_a_pickle_keeps_the_learned_metric_and_a_clone_keeps_nothing(monkeypatch):
    model = NearkinClassifier(metric="learned").fit(X, LABELS)
    assert model.feature_importances_.argmin() == 2
    monkeypatch.setattr("nearkin.core.learned.boosting.grow_tree", None)
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict_proba(X + 1), model.predict_proba(X + 1))
    with pytest.raises(NotFittedError):
        clone(model).predict(X)


def test_decision_fields_name_the_callers_labels():
    rows, y = [[0], [1], [2]], ["no", "no", "yes"]
    for fields in {"positive_label": "yes", "threshold": 0.3}, {"class_weights": {"yes": 3}}:
        assert NearkinClassifier(3, **fields).fit(rows, y).predict([[0]]).tolist() == ["yes"]
    careful = NearkinClassifier(1, abstain={"max_distance": 1}).fit(rows, y)
    assert careful.predict([[0], [9]]).tolist() == ["no", None]


@pytest.mark.parametrize("goal", ["f1", {"type": "cost", "fp": 1, "fn": 9}])
def test_a_goal_decides_as_the_threshold_that_meets_it(client, goal):
    y = np.where(NUMBERS + np.random.default_rng(1).normal(size=len(X)) > 1.5, "few", "many")
    client.post("/datasets", json={"name": "d", "X": X.tolist(), "y": y.tolist()})
    fields = {"k": 15, "scaling": "standard", "positive_label": "few"}
    saved = client.put("/models/m", json={"dataset": "d", "goal": goal, **fields}).json()
    found, expected, usual = (
        NearkinClassifier(**fields, **rule).fit(X, y).predict(X).tolist()
        for rule in ({"goal": goal}, {"threshold": saved["threshold"]}, {})
    )
    assert found == expected != usual


def test_a_column_can_weigh_the_votes():
    rows = pd.DataFrame({"x": [0.0, 1.0], "trust": [1.0, 3.0]})
    model = NearkinRegressor(2, row_weights="trust", ignore="trust").fit(rows, [0, 4])
    assert model.predict(rows).tolist() == [3, 3]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"k": 0}, "`k`"),
        ({"k": 500}, "k is 500"),
        ({"metric": "far"}, "`metric"),
        ({"positive_label": "top"}, "not in y"),
        ({"text": "absent"}, "absent"),
    ],
)
def test_a_bad_parameter_is_a_value_error_that_leaves_the_estimator_unfitted(fields, cause):
    model = NearkinClassifier().fit(X, LABELS).set_params(**fields)
    with pytest.raises(ValueError, match=cause):
        model.fit(X, LABELS)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_the_services_warnings_become_pythons():
    with pytest.warns(UserWarning, match="imputed"):
        NearkinRegressor().fit(X, NUMBERS).predict([[0, np.nan, 0]])
