"""Waiting rows, a model's own target, the record and refits, on shards."""

import pytest

from tests.cluster.server_pair import MIXED, mixed_rows
from tests.operations.upkeep.streams import Stream, performance, save, send
from tests.operations.upkeep.test_record import PLAIN, check_served
from tests.operations.upkeep.test_refit import check_forgetting

pytestmark = pytest.mark.slow


@pytest.fixture
def sharded(pair):
    yield pair.sharded
    assert pair.n_shards("d") > 1
    for path in "/models/m", "/datasets/d":
        pair.sharded.delete(path).raise_for_status()


@pytest.mark.parametrize(("task", "fields"), [("regression", PLAIN), ("classes", {})])
def test_performance_has_the_figures_of_what_was_served(sharded, task, fields):
    check_served(sharded, task, fields)


def test_a_refit_forgets_old_shards(sharded):
    stream, *_ = check_forgetting(sharded)
    assert sharded.ask("/datasets/d/rows", rows=stream.rows(3))["n_rows"] == 703


def test_waiting_rows_and_other_targets_give_the_same_answers(pair):
    rows = [row | {"y": None} if i % 4 == 0 else row for i, row in enumerate(mixed_rows(300, 0))]
    assert pair.ask("/datasets", name="w", rows=rows, **MIXED)["n_unlabelled"] == 75
    for name, fields in {
        "y": {},
        "a": {"target": "a"},
        "n": {"target": "n", "where": {"c": "p"}},
    }.items():
        fields = {"dataset": "w", "k": 3, "metric": "euclidean", "features": ["b", "v"]} | fields
        for client in pair.sharded, pair.single:
            client.put(f"/models/{name}", json=fields).raise_for_status()
        pair.ask("/predict", ids=["k0", "k1", "k299"], include=["neighbors"], **fields)
        pair.ask("/evaluate", **fields)
    pair.ask("/datasets/w/rows", rows=[{"key": "k0", "y": "no"}, *mixed_rows(2, 1, 900)])
    assert "2.5" in pair.ask("/datasets/w/rows", 409, rows=[{"key": "k7", "n": 2.5}])["detail"]
    pair.send("DELETE", "/datasets/w/rows", 409, params={"where": '{"n": 3, "c": "p"}'})


def test_a_purge_of_shards_keeps_the_votes_for_a_class_that_only_training_rows_have(sharded):
    stream = Stream("classification")
    rows = [row | {"note": f"row {row['key']}"} for row in stream.rows(350)]
    known = [row | {"y": "rare"} if row["key"] % 5 == 0 else row for row in rows[:300]]
    sharded.ask("/datasets", name="d", rows=known, target="y", id="key", text=["note"])
    save(sharded, "m", dataset="d", features=["a", "b"], **PLAIN)
    send(sharded, rows[300:])
    before = performance(sharded)["metrics"]["brier"]
    sharded.delete("/datasets/d/rows?id=3&purge=true").raise_for_status()
    assert performance(sharded)["metrics"]["brier"] == pytest.approx(before)
