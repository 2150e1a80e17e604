"""`coverage` in `/predict`."""

import numpy as np
import pytest

from nearkin.core.model import calibration


def add_line(client):
    """With k = 1 the rows, each left out, miss by 1, 1, 2 and 4."""
    client.ask("/datasets", name="line", X=[[0], [1], [3], [7]], y=[0.5, 1.5, 3.5, 7.5])


@pytest.mark.parametrize(("level", "reach"), [(0.4, 1), (0.6, 2), (0.8, 4)])
def test_an_interval_reaches_as_far_as_the_left_out_rows_missed(client, level, reach):
    add_line(client)
    reply = client.ask("/predict", dataset="line", k=1, rows=[[3]], coverage=level)
    assert reply["intervals"] == [[max(3.5 - reach, 0), 3.5 + reach]]


def test_a_write_brings_a_new_calibration(client):
    add_line(client)
    ask = {"dataset": "line", "k": 1, "rows": [[3]], "coverage": 0.8}
    assert client.ask("/predict", **ask)["intervals"] == [[0, 7.5]]
    client.ask("/datasets/line/rows", X=[[20]], y=[20.5])
    assert client.ask("/predict", **ask)["intervals"] == [[0, 16.5]]


def test_too_few_rows_promise_nothing_and_say_so(client):
    add_line(client)
    reply = client.ask("/predict", dataset="line", k=1, rows=[[3]], coverage=0.9)
    assert reply["intervals"] == [[None, None]]
    assert any("needs 9 rows" in warning["message"] for warning in reply["warnings"])
    refusal = client.post(
        "/predict", json={"dataset": "line", "k": 4, "rows": [[3]], "coverage": 0.5}
    )
    assert refusal.status_code == 422 and "`coverage`" in refusal.json()["detail"]


def test_sets_grow_with_doubt_and_with_coverage(samples):
    ask = {"dataset": "iris", "k": 25, "rows": [[5, 3.5, 1.4, 0.2], [6.2, 2.8, 4.85, 1.7]]}
    assert samples.ask("/predict", **ask, coverage=0.99)["sets"] == [
        ["setosa"],
        ["versicolor", "virginica"],
    ]
    assert [len(s) for s in samples.ask("/predict", **ask, coverage=0.5)["sets"]] == [1, 1]
    assert [len(s) for s in samples.ask("/predict", **ask, coverage=0.999)["sets"]] == [3, 3]


def test_a_large_dataset_calibrates_on_a_held_out_part(client, monkeypatch):
    monkeypatch.setattr(calibration, "MAX_LEAVE_ONE_OUT_ROWS", 1000)
    monkeypatch.setattr(calibration, "HELD_OUT_ROWS", 500)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 1))
    y = X[:, 0] + rng.normal(size=4000)
    client.ask("/datasets", name="large", X=X[:3000].tolist(), y=y[:3000].tolist())
    reply = client.ask("/predict", dataset="large", rows=X[3000:].tolist(), coverage=0.9)
    low, high = np.transpose(reply["intervals"])
    assert np.mean((low <= y[3000:]) & (y[3000:] <= high)) == pytest.approx(0.9, abs=0.04)
    reply = client.ask("/predict", dataset="large", rows=[[0]], coverage=0.999)
    assert any("there are 500" in warning["message"] for warning in reply["warnings"])
