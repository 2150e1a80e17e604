"""The estimators keep their rows, and they and `create_app` leave the process as it was."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from nearkin import NearkinClassifier, NearkinRegressor

pytestmark = pytest.mark.filterwarnings("ignore:(imputed|unseen_category)")


@pytest.mark.parametrize("kind", [NearkinClassifier, NearkinRegressor])
@pytest.mark.parametrize("is_remote", [False, True])
def test_a_marker_of_missing_cells_takes_no_row_away(request, kind, is_remote):
    url = request.getfixturevalue("server") if is_remote else None
    X, y = [[2.0], [4.0], [0.0], [12.0]], [0, 0, 1, 1]
    model = kind(k=1, missing="0", url=url).fit(X, y)
    assert model.predict(X).tolist() == y
    distances, positions = model.kneighbors([[2.0], [6.0], [-0.0], [12.0]])
    assert (positions.ravel().tolist(), distances.any()) == ([0, 2, 2, 3], False)
    model.close()


def test_markers_apply_to_every_kind_of_column():
    X = pd.DataFrame(
        {
            "count": [1, 3, -9],
            "town": pd.Categorical(["a", " -9", "-"]),
            "size": ["1.5", "2.5", "-9.0"],
        }
    )
    model = NearkinRegressor(k=1, missing=["-9", "-"], number="size").fit(X, [-9, 1, 2])
    blank = pd.DataFrame({"count": [2], "town": [None], "size": [2]})
    np.testing.assert_array_equal(model.kneighbors(blank), [[[0]], [[2]]])


@pytest.mark.parametrize("dtype", [object, "category"])
def test_strings_that_were_fitted_as_numbers_are_predicted_as_numbers(dtype):
    X = pd.DataFrame({"size": ["1", "2.5", "$8", "1,000.5"]}, dtype=dtype)
    model = NearkinRegressor(k=1, metric="euclidean", number="size").fit(X, [1, 2, 3, 4])
    assert model.predict(X).tolist() == [1, 2, 3, 4]
    with pytest.raises(ValueError, match="'big' at row 1, which is no number"):
        model.predict(pd.DataFrame({"size": ["1", "big"]}))


OVERLAPPING = """
import numpy
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info, threadpool_limits
from nearkin.core.blas import one_blas_thread

def threads():
    return {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"}

with ThreadPoolExecutor(1) as ended:
    ended.submit(threadpool_limits, 3, "blas").result()
with ThreadPoolExecutor(1) as other:
    other.submit(one_blas_thread.hold).result()
    with one_blas_thread:
        other.submit(one_blas_thread.__exit__).result()
        assert threads() == {1}
    assert threads() == {3}
    other.submit(threadpool_limits, 2, "blas").result()
    assert threads() == {2}
"""


def test_calls_that_overlap_on_two_threads_give_the_host_its_blas_threads_back():
    ended = subprocess.run([sys.executable, "-c", OVERLAPPING], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr


HOST = """
import pyarrow, scipy.linalg, time
from fastapi.testclient import TestClient
from threadpoolctl import threadpool_info, threadpool_limits
from nearkin import NearkinClassifier, create_app

def state():
    threads = {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"}
    return threads, pyarrow.default_memory_pool().backend_name

threadpool_limits(3, "blas")
before = state()
NearkinClassifier(k=1).fit([[0], [1]], [0, 1]).predict([[0]])
with TestClient(create_app(samples=True)) as client:
    while client.get("/health/ready").status_code != 200:
        time.sleep(0.05)
    client.post("/evaluate", json={"dataset": "iris", "k": 3}).raise_for_status()
    assert state() == before, (state(), before)
assert state() == before, (state(), before)
"""


@pytest.mark.slow
def test_an_app_and_an_estimator_leave_the_hosts_threads_and_allocator_alone():
    ended = subprocess.run([sys.executable, "-c", HOST], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
