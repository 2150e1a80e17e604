"""A learned metric gives the same answers on shards as in one process."""

import pytest

from nearkin.core.learned import training
from tests.learnable import learnable_rows

pytestmark = pytest.mark.slow


def test_shards_learn_from_the_same_sample_and_answer_alike(pair, monkeypatch):
    monkeypatch.setattr(training, "MAX_ROWS", 250)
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
        "include": ["explanation", "novelty"],
    }
    pair.ask("/predict", **fields)
    pair.ask("/datasets/learn/rows", rows=queries[:5])
    assert 400 in [neighbor["row"] for neighbor in pair.ask("/predict", **fields)["neighbors"][0]]
    pair.ask("/evaluate", model="learned", validation="holdout", include=["rows"])
