"""Sets and intervals are calibrated on rows that are as new as the queries will be."""

import numpy as np
import pandas as pd
import pytest

from nearkin.core.learned import training
from tests.operations.validation.test_auto import coins, noise, upload

pytestmark = pytest.mark.slow

MODELS = pytest.mark.parametrize("fields", [{"k": 5}, {}], ids=["plain", "learned"])


def predict(client, rows, **fields):
    body = {"coverage": 0.9, "rows": rows.drop(columns="y").to_dict("records")}
    return client.ask("/predict", **body | ({} if "model" in fields else {"dataset": "d"}) | fields)


def covered(reply, rows):
    if reply.get("sets"):
        return np.mean([y in own for y, own in zip(rows["y"], reply["sets"], strict=True)])
    low, high = np.transpose(reply["intervals"])
    return np.mean((low <= rows["y"]) & (rows["y"] <= high))


def visits(n_patients, seed):
    """Each patient has eight rows that are alike, and a target that the features do not tell."""
    rows = pd.concat([noise(n_patients, seed).assign(y=noise(n_patients, seed + 1)["a"])] * 8)
    rows += 0.01 * np.random.default_rng(seed).normal(size=rows.shape)
    return rows.rename_axis("patient_id").reset_index()


@MODELS
def test_intervals_hold_for_new_patients(client, fields):
    upload(client, visits(80, 0), group="patient_id")
    new = visits(200, 5)[:200]
    assert covered(predict(client, new, features=list("abc"), **fields), new) > 0.8


def turning(n_rows):
    """The class follows the sign of `a` at first, and is a coin toss from the 400th row on."""
    rows = noise(n_rows).assign(t=np.arange(n_rows))
    return rows.assign(y=np.where(rows["t"] < 400, rows["a"] > 0, coins(n_rows)))


@pytest.mark.parametrize("fields", [{"k": 25, "features": ["a", "t"]}, {}])
def test_only_later_queries_get_the_sets_of_later_rows(client, fields):
    rows = turning(900)
    assert upload(client, rows[:500])["time"] == "t"
    later, both = rows[500:], pd.concat([rows[:100], rows[500:]])
    assert covered(predict(client, later, **fields), later) > 0.8
    sets = predict(client, both, **fields)["sets"]
    assert sets[100:] == predict(client, later, **fields)["sets"]
    upload(client, rows[:500], "timeless", time="")
    assert sets[:100] == predict(client, rows[:100], dataset="timeless", **fields)["sets"]
    tested = {"type": "time", "column": "t", "from": 500}
    upload(client, rows, "whole")
    reply = client.ask("/evaluate", dataset="whole", validation=tested, coverage=0.9, **fields)
    assert reply["coverage"]["reached"] == covered(predict(client, later, **fields), later)


@MODELS
def test_intervals_allow_for_a_drifting_level(client, fields):
    rows = noise(460).assign(day=pd.date_range("2020-01-01", periods=460).astype(str))
    rows["y"] = rows["a"] + np.arange(460) / 40 + 0.2 * noise(460, 1)["a"]
    upload(client, rows[:400])
    assert covered(predict(client, rows[400:], **fields), rows[400:]) > 0.7
    upload(client, rows[:400].drop(columns="day"))
    assert covered(predict(client, rows[400:], **fields), rows[400:]) < 0.6


def test_appended_rows_do_not_make_a_stored_model_learn_again(client, monkeypatch):
    rows = turning(520)
    upload(client, rows[:500])
    client.put("/models/m", json={"dataset": "d", "coverage": 0.9}).raise_for_status()
    predict(client, rows[510:], model="m")
    monkeypatch.setattr(training, "prepare", None)
    client.post("/datasets/d/rows", json=rows[500:510].to_dict("records")).raise_for_status()
    assert len(predict(client, rows[510:], model="m")["sets"]) == 10


@MODELS
def test_an_odd_stored_row_is_novel_however_often_it_is_stored(client, fields):
    rows = noise(100).assign(y=noise(100)["a"])
    odd = pd.DataFrame({"a": [9.0] * 3, "b": -9.0, "c": 9.0, "y": 9.0})
    upload(client, pd.concat([rows, odd]))
    asked = pd.concat([odd[:1], rows])
    found = predict(client, asked, coverage=None, include=["novelty"], **fields)["novelty"]
    assert found[0] > 0.95 and 0.3 < np.median(found) < 0.7
