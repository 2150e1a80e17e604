"""The fitted model, with no server, store or request."""

import json

import numpy as np
import pytest

from nearkin.core.model import fit, load, resolve, table_of
from nearkin.core.runtime import Runtime
from nearkin.errors import InvalidInputError
from tests.learnable import learnable_rows

ROWS = json.loads(json.dumps(learnable_rows(120, 0, "regression")))
QUERIES = json.loads(json.dumps(learnable_rows(20, 1, "regression")))
FIELDS = {"metric": "learned", "coverage": 0.8, "abstain": {"farthest": 0.1}}


@pytest.fixture(scope="module")
def model():
    table = table_of(ROWS, "y")
    return fit(table, resolve(FIELDS, table))


def test_it_answers_as_the_server_does(model, client):
    client.ask("/datasets", name="d", rows=ROWS, target="y")
    reply, own = client.ask("/predict", dataset="d", rows=QUERIES, **FIELDS), model.predict(QUERIES)
    np.testing.assert_array_equal(np.array(reply["predictions"], float), own.predictions)
    assert (reply["intervals"], reply["abstained"]) == (
        own.intervals.tolist(),
        own.refused.tolist(),
    )


def test_its_bytes_give_the_same_answers_without_learning(model, monkeypatch):
    monkeypatch.delattr("nearkin.core.model.learning.learn")
    loaded = load(model.to_bytes(), table_of(ROWS, "y"))
    assert loaded.spec.fields() == model.spec.fields()
    np.testing.assert_array_equal(
        loaded.predict(QUERIES).intervals, model.predict(QUERIES).intervals
    )
    with pytest.raises(InvalidInputError, match="other columns"):
        load(model.to_bytes(), table_of(learnable_rows(60, 0, "binary"), "y"))


def test_new_rows_vote_under_the_same_fit(model):
    run = Runtime()
    grown = model.with_rows(table_of([*ROWS, *QUERIES], "y"), run)
    nearest = grown.neighbors(grown.encode(grown.read(QUERIES), run), run).positions[:, 0]
    assert grown.spec.learned is model.spec.learned
    assert (nearest == np.arange(120, 140)).mean() > 0.8


def test_stored_defaults_come_before_todays_and_after_sent_fields():
    table = table_of(ROWS, "y")
    stored = {"k": 11, "ties": "first", "metric": {"type": "manhattan"}, "features": ["signal"]}
    spec = resolve({"ties": "share"}, table, stored)
    assert (spec.k, spec.ties, spec.metric, spec.features) == (
        *(11, "share", {"type": "manhattan"}, ("signal",)),
    )
    assert resolve({"metric": "learned"}, table, stored).chosen == ("k", "weighting")
