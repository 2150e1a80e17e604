"""Each validation tests the rows that it says, against a model fitted on the others."""

import numpy as np
import pytest
from sklearn import model_selection

from nearkin.core.splits import Split
from nearkin.operations.validation import plan
from tests import reference

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(4, size=(120, 3)) * [1.0, 10.0, 0.1]
Y = RANDOM.integers(3, size=120)
GROUP = RANDOM.integers(11, size=120)
ALL = np.arange(120)


@pytest.fixture
def tested(client):
    """Return each test row's number and probabilities under a validation."""
    rows = [
        {"a": a, "b": b, "c": c, "group": g, "y": y}
        for (a, b, c), g, y in zip(X.tolist(), GROUP.tolist(), Y.tolist(), strict=True)
    ]
    client.ask("/datasets", name="d", target="y", rows=rows, ignore=["group"])

    def run(validation, **fields):
        reply = client.ask(
            "/evaluate", dataset="d", validation=validation, include=["rows"], **fields
        )
        return {row["row"]: row["probabilities"] for row in reply["rows"]}

    return run


def expected(splits, **rules):
    found = {}
    for train, test in splits:
        train = np.sort(train)
        distances = reference.distance_matrix(X[test], X[train], "euclidean", "standard")
        found |= dict(
            zip(test.tolist(), reference.predict(distances, Y[train], 5, **rules), strict=True)
        )
    return {row: pytest.approx(values.tolist()) for row, values in found.items()}


SHUFFLED = {"shuffle": True, "random_state": 3}


@pytest.mark.parametrize(
    ("validation", "splits"),
    [
        ({"type": "holdout"}, [model_selection.train_test_split(ALL, random_state=0, stratify=Y)]),
        (
            {"type": "holdout", "test_fraction": 0.4, "seed": 3, "stratify": False},
            [model_selection.train_test_split(ALL, test_size=0.4, random_state=3)],
        ),
        ({"type": "kfold", "seed": 3}, model_selection.StratifiedKFold(**SHUFFLED).split(X, Y)),
        (
            {"type": "kfold", "seed": 3, "folds": 3, "stratify": False},
            model_selection.KFold(3, **SHUFFLED).split(X),
        ),
        (
            {"type": "kfold", "seed": 3, "group": "group"},
            model_selection.StratifiedGroupKFold(**SHUFFLED).split(X, Y, GROUP),
        ),
        ({"type": "column", "column": "group", "test": 4}, [(ALL[GROUP != 4], ALL[GROUP == 4])]),
    ],
)
def test_splits_are_scikit_learns_and_refit_on_their_training_rows(tested, validation, splits):
    assert tested(validation, scaling="standard", ties="first") == expected(splits, ties="first")


class ListedSplits:
    """A `Splitter` that yields the given pairs of training and test positions."""

    def __init__(self, splits):
        self._splits, self.n_splits = splits, len(splits)
        self.tested = np.sort(np.concatenate([test for _, test in splits]))
        self.min_train = min(len(train) for train, _ in splits)

    def __iter__(self):
        return (Split(train, test) for train, test in self._splits)


PARTIAL_SPLITS = {
    "forward in time": list(model_selection.TimeSeriesSplit(3, test_size=20, gap=7).split(X)),
    "interleaved": [(ALL[60:90], ALL[1:50:3]), (ALL[:40:3], ALL[2:110:9]), (ALL[5:14], ALL[:1])],
}


@pytest.mark.parametrize("name", PARTIAL_SPLITS)
@pytest.mark.parametrize("rules", [{"ties": "first"}, {"weighting": "distance"}], ids=str)
def test_a_splitter_may_leave_rows_out_of_training_and_of_testing(tested, monkeypatch, name, rules):
    splits = PARTIAL_SPLITS[name]
    monkeypatch.setattr(plan, "make_splitter", lambda *_, **__: ListedSplits(splits))
    found = tested({"type": "kfold"}, scaling="standard", **rules)
    assert found == expected(splits, **rules)
    assert list(found) == sorted(found) and len(found) < len(ALL)


def test_the_default_holdout_is_pinned(client):
    client.ask("/datasets", name="d", X=[[i] for i in range(12)], y=[0, 1] * 6)
    reply = client.ask("/evaluate", dataset="d", validation={"type": "holdout"}, include=["rows"])
    assert [row["row"] for row in reply["rows"]] == [0, 10, 11]


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("rules", [{}, {"ties": "first"}, {"weighting": "distance"}])
@pytest.mark.parametrize("n_levels", [2, 12])
def test_leave_one_out_drops_the_row_and_keeps_its_duplicates(client, task, rules, n_levels):
    random = np.random.default_rng(n_levels)
    rows, y = random.integers(n_levels, size=(500, 2)), random.integers(3, size=500)
    client.ask("/datasets", name="d", X=rows.tolist(), y=y.tolist(), task=task)
    distances = reference.distance_matrix(rows, rows, "euclidean")
    np.fill_diagonal(distances, np.inf)
    reply = client.ask("/evaluate", dataset="d", k=6, include=["rows"], **rules)
    found = [row["predicted" if task == "regression" else "probabilities"] for row in reply["rows"]]
    wanted = reference.predict(distances, y, 6, regression=task == "regression", **rules)
    np.testing.assert_allclose(found, wanted, atol=1e-12)


def test_leave_one_out_goes_by_row_and_not_by_distance(client):
    client.ask("/datasets", name="d", X=[[0], [0], [5]], y=["a", "b", "b"])
    reply = client.ask("/evaluate", dataset="d", k=1, include=["rows"])
    assert [row["predicted"] for row in reply["rows"][:2]] == ["b", "a"]
    assert "k <= 2" in client.refusal("/evaluate", dataset="d", k=3)


def test_a_test_dataset_is_matched_by_name_and_may_bring_a_new_label(client):
    client.upload("train", "u,v,y\n0,p,a\n9,q,c\n", target="y")
    client.upload("test", "Y,note,V,U\nb,x,p,1\nc,x,q,8\n", target="Y")
    validation = {"type": "dataset", "name": "test"}
    reply = client.ask("/evaluate", dataset="train", k=1, validation=validation, include=["rows"])
    assert reply["classes"] == ["a", "b", "c"]
    assert [row["probabilities"] for row in reply["rows"]] == [[1, 0, 0], [0, 0, 1]]
    assert "unseen_label" in [warning["code"] for warning in reply["warnings"]]
    client.upload("test", "u,v,y\n9,q,a\n", target="y")
    assert client.ask("/evaluate", dataset="train", k=1, validation=validation)["n"] == 1
    client.upload("test", "u,y\n9,a\n", target="y")
    assert "'v'" in client.refusal("/evaluate", dataset="train", k=1, validation=validation)


def test_a_small_test_dataset_follows_the_task_of_the_training_rows(client):
    client.ask("/datasets", name="train", X=[[i] for i in range(30)], y=list(range(30)))
    assert client.ask("/datasets", name="test", X=[[3], [7]], y=[3, 9])["task"] == "classification"
    validation = {"type": "dataset", "name": "test"}
    assert (
        client.ask("/evaluate", dataset="train", k=1, validation=validation)["metrics"]["mae"] == 1
    )


def test_a_class_that_a_fold_lacks_keeps_its_place(client):
    client.upload("d", "x,part,y\n0,train,b\n5,train,c\n1,test,a\n", target="y")
    validation = {"type": "column", "column": "part", "test": "test"}
    reply = client.ask("/evaluate", dataset="d", k=1, validation=validation, include=["rows"])
    assert (reply["rows"][0]["probabilities"], reply["spec"]["features"]) == ([0, 1, 0], ["x"])


@pytest.mark.parametrize(
    ("validation", "cause"),
    [
        ({"type": "holdout", "test_fraction": 0.999}, "none for training"),
        ({"type": "holdout", "test_fraction": 0.001, "stratify": True}, "fewer rows than the 3"),
        ({"type": "kfold", "folds": 121}, "only 120 rows"),
        ({"type": "kfold", "folds": 12, "group": "group"}, "only 11 groups"),
        ({"type": "kfold", "folds": 100, "stratify": True}, "a class has only"),
        ({"type": "kfold", "group": "team"}, "'team'"),
        ({"type": "column", "column": "group", "test": "test"}, "No row has 'test'"),
    ],
)
def test_a_split_that_cannot_be_made_says_why(client, tested, validation, cause):
    assert cause in client.refusal("/evaluate", dataset="d", validation=validation)
