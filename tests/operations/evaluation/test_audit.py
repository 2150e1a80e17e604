"""`/audit`."""

import numpy as np
import pytest
from sklearn.datasets import load_digits


def test_changed_digits_come_first(client):
    X, y = load_digits(return_X_y=True)
    random = np.random.default_rng(0)
    changed = random.choice(len(y), 90, replace=False)
    y[changed] = (y[changed] + random.integers(1, 10, 90)) % 10
    client.ask("/datasets", name="d", X=X.tolist(), y=y.tolist())
    rows = client.ask("/audit", dataset="d", limit=90)["rows"]
    assert np.isin(changed, [row["row"] for row in rows]).mean() >= 0.9


def test_a_suspect_and_a_conflict_by_hand(client):
    cells = zip([0, 1, 1, 2, 8, 9, 10, 11], "aabacccc", strict=True)
    rows = [{"key": f"k{i}", "x": x, "y": y} for i, (x, y) in enumerate(cells)]
    client.ask("/datasets", name="d", rows=rows, target="y", id="key")
    reply = client.ask("/audit", dataset="d", k=3)
    (row,) = reply["rows"]
    assert (row["id"], row["actual"], row["suggested"], row["score"]) == ("k2", "b", "a", 1)
    assert [neighbor["row"] for neighbor in row["neighbors"]] == [1, 0, 3]
    assert [[own["row"] for own in found["rows"]] for found in reply["conflicts"]] == [[1, 2]]


def test_a_wrong_number_comes_first(client):
    y = np.arange(100) + 0.5
    y[40] *= 10
    client.ask("/datasets", name="d", X=np.arange(100)[:, None].tolist(), y=y.tolist())
    (row,) = client.ask("/audit", dataset="d", k=4, limit=1)["rows"]
    assert (row["row"], row["suggested"]) == (40, pytest.approx(40.5))


@pytest.mark.parametrize("fields", [{"k": 15}, {}], ids=["plain", "learned"])
def test_a_rare_class_is_judged_against_its_own_confidence(client, fields):
    random = np.random.default_rng(0)
    y = np.arange(1500) < 45
    X = random.normal(size=(1500, 2)) + 1.2 * y[:, None]
    rows = [{"u": u, "v": v, "y": own} for (u, v), own in zip(X.tolist(), y.tolist(), strict=True)]
    client.ask("/datasets", name="d", rows=rows, target="y")
    listed = [row["row"] for row in client.ask("/audit", dataset="d", **fields)["rows"]]
    assert y[listed].sum() < 23
