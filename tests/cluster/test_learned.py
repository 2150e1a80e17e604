"""A learned metric gives the same answers on shards as in one process."""

import pytest

from nearkin.core.learned import cost
from tests.learnable import learnable_rows

pytestmark = pytest.mark.slow


def test_shards_learn_from_the_same_sample_and_answer_alike(pair, monkeypatch):
    monkeypatch.setattr(cost, "MAX_ROWS", 250)
    rows, queries = (
        learnable_rows(400, 0, "classes", text=True),
        learnable_rows(30, 1, "classes", text=True),
    )
    pair.ask("/datasets", name="learn", rows=rows, target="y", text=["note"])
    assert pair.n_shards("learn") > 3
    saved = pair.send("PUT", "/models/learned", json={"dataset": "learn", "metric": "learned"})
    assert saved["fit"]["n_rows"] == 250
    fields = {
        "model": "learned",
        "rows": queries,
        "coverage": 0.9,
        "include": ["explanation", "novelty", "reasons"],
    }
    pair.ask("/predict", **fields)
    pair.ask("/datasets/learn/rows", rows=queries[:5])
    assert 400 in [neighbor["row"] for neighbor in pair.ask("/predict", **fields)["neighbors"][0]]
    pair.ask("/evaluate", model="learned", validation="holdout", include=["rows"])


def test_a_purge_of_shards_learns_again_as_one_process_does(pair):
    rows = learnable_rows(300, 2)
    version = pair.ask("/datasets", name="purged", rows=rows, target="y")["version"]
    for name, pin in (("follows", {}), ("pinned", {"dataset_version": version})):
        pair.send("PUT", f"/models/{name}", json={"dataset": "purged", "metric": "learned", **pin})
    pair.send("DELETE", "/datasets/purged/rows?row=3&row=250&purge=true")
    assert pair.n_shards("purged") > 2
    for name in ("follows", "pinned"):
        assert pair.send("GET", f"/models/{name}")["fit"]["n_rows"] == 298
        pair.ask("/predict", model=name, rows=rows[:20])


def test_shards_keep_a_typo_out_of_the_vote(pair):
    rows = learnable_rows(400, 3, "regression")
    rows[7]["y"] *= 10_000
    pair.ask("/datasets", name="typo", rows=rows, target="y")
    assert pair.n_shards("typo") > 2
    fields = {"dataset": "typo", "metric": "learned", "coverage": 0.9, "include": ["neighbors"]}
    (neighbors,) = pair.ask("/predict", **fields, rows=rows[7:8])["neighbors"]
    assert [own["weight"] for own in neighbors if own["row"] == 7] == [0]
