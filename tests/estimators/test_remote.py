"""The estimators against a server."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

from nearkin import Client, NearkinClassifier, NearkinRegressor
from tests.learnable import learnable_rows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X, Y = np.arange(24.0).reshape(12, 2), [0, 1] * 6


@pytest.fixture
def stored(server):
    """A function that counts the estimators' datasets and models. None may be left at the end."""
    with Client(server) as api:

        def count():
            entries = api.datasets()["datasets"] + api.models()["models"]
            return sum(entry["name"].startswith("sklearn-") for entry in entries)

        yield count
        assert count() == 0


@pytest.mark.parametrize("metric", ["euclidean", pytest.param("learned", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("kind", "task", "method"),
    [(NearkinClassifier, "classes", "predict_proba"), (NearkinRegressor, "number", "predict")],
)
def test_a_server_gives_the_same_answers(server, stored, kind, task, method, metric):
    rows = pd.DataFrame(learnable_rows(120, 0, task, text=True))
    y, answers = rows.pop("y"), []
    for url in None, server:
        model = kind(metric=metric, text="note", url=url).fit(rows[:90], y[:90])
        answers.append([getattr(model, method)(rows[90:]), *model.kneighbors(rows[90:])])
        model.close()
    for local, remote in zip(*answers, strict=True):
        np.testing.assert_array_equal(local, remote)


def test_only_living_estimators_have_rows_on_the_server(server, stored):
    search = GridSearchCV(NearkinClassifier(url=server), {"k": [1, 3]}, cv=2).fit(X, Y)
    assert stored() == 2
    model = search.best_estimator_.fit(X, Y)
    assert stored() == 2
    expected, copy = model.predict(X), pickle.loads(pickle.dumps(model))
    del search, model
    assert stored() == 0
    assert (copy.predict(X) == expected).all() and stored() == 2
    copy.close()


def test_a_refused_or_interrupted_fit_leaves_nothing(server, stored, monkeypatch):
    with pytest.raises(ValueError, match="k is 50"):
        NearkinClassifier(50, url=server).fit(X, Y)
    upload = Client.upload

    def interrupted(*arguments, **options):
        upload(*arguments, **options)
        raise KeyboardInterrupt

    monkeypatch.setattr(Client, "upload", interrupted)
    with pytest.raises(KeyboardInterrupt) as kept:
        NearkinClassifier(url=server).fit(X, Y)
    assert kept.traceback and stored() == 0


@pytest.mark.slow
def test_a_program_with_worker_processes_leaves_nothing_and_loads_no_compiler(server, stored):
    program = f"""
import sys
from sklearn.model_selection import GridSearchCV
from nearkin import NearkinClassifier
search = GridSearchCV(NearkinClassifier(url={server!r}), {{"k": [1, 3]}}, cv=2, n_jobs=2)
search.fit({X.tolist()}, {Y})
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
