"""The default validation tests a model as it will be used."""

import numpy as np
import pandas as pd
import pytest

from tests.learnable import codes


def noise(n_rows, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n_rows, 3)), columns=list("abc"))


def coins(n_rows, seed=1):
    return np.random.default_rng(seed).integers(2, size=n_rows)


def upload(client, rows, name="d", **options):
    return client.upload(name, rows.to_csv(index=False), target="y", **options)


def evaluate(client, **fields):
    """Also check that the resolved validation gives the same figures when it is sent back."""
    reply = client.ask("/evaluate", dataset="d", **fields)
    again = client.ask("/evaluate", dataset="d", **fields | {"validation": reply["validation"]})
    assert (again["metrics"], again["spec"]) == (reply["metrics"], reply["spec"])
    return reply


def holds(reply, figure, truth):
    low, high = reply["intervals"][figure]
    return low <= truth <= high


@pytest.mark.slow
@pytest.mark.parametrize("fields", [{"k": 3}, {}], ids=["plain", "learned"])
@pytest.mark.parametrize(("n_rows", "n_copies"), [(150, 4), (30, 60)])
def test_copies_do_not_predict_each_other(client, fields, n_rows, n_copies):
    upload(client, pd.concat([noise(n_rows).assign(y=coins(n_rows))] * n_copies))
    reply = evaluate(client, **fields)
    assert reply["validation"]["copies"] and "copies" in reply["validation_reason"]
    assert reply["n"] == n_rows * n_copies and holds(reply, "accuracy", 0.5)
    assert np.ptp(reply["intervals"]["accuracy"]) > 1.6 / np.sqrt(n_rows)
    textbook = client.ask("/evaluate", dataset="d", k=3, validation="leave_one_out")
    assert textbook["metrics"]["accuracy"] == 1


def test_rows_without_copies_are_still_left_out_alone(client):
    rows = noise(60).assign(y=noise(60, 1)["a"])
    upload(client, pd.concat([rows, rows[:1]]))
    auto, textbook = (
        client.ask("/evaluate", dataset="d", k=1, validation=own, include=["rows"])["rows"]
        for own in ("auto", "leave_one_out")
    )
    assert auto[1:60] == textbook[1:60] and auto[0]["predicted"] != auto[0]["actual"]


@pytest.mark.parametrize("error_rate", [0, 0.2])
def test_features_that_repeat_by_chance_are_no_copies(client, error_rate):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.integers(4, size=(600, 2)), columns=["u", "v"])
    upload(client, rows.assign(y=(rows["u"] + rows["v"] + (random.random(600) < error_rate)) % 2))
    reply = evaluate(client, k=9)
    assert reply["validation"] == {"type": "leave_one_out"}
    assert reply["metrics"]["accuracy"] > 0.95 - error_rate


def visits(is_constant):
    """Five visits of 60 patients, whose measurements are alike from visit to visit."""
    patients = np.repeat(np.arange(60), 5)
    rows = noise(60).iloc[patients].reset_index(drop=True) + 0.01 * noise(300, 2)
    y = coins(60)[patients] ^ (0 if is_constant else np.arange(300) % 25 == 0)
    return rows.assign(patient_id=[f"p{i}" for i in patients], y=y)


@pytest.mark.parametrize("fields", [{"k": 3}, {}], ids=["plain", "learned"])
def test_a_patients_rows_stay_on_one_side(client, fields):
    assert upload(client, visits(True))["group"] == "patient_id"
    reply = evaluate(client, **fields)
    assert reply["validation"]["group"] == "patient_id" and holds(reply, "accuracy", 0.5)
    assert "patient_id" in reply["spec"]["features"] and reply["leaks"] == []
    assert client.ask("/bayes-error", dataset="d", **fields)["nn_error"] > 0.3


def test_an_id_whose_target_varies_keeps_rows_apart_only_if_it_is_no_feature(client):
    upload(client, visits(False))
    assert "group" not in evaluate(client, k=3)["validation"]
    assert evaluate(client, k=3, features=list("abc"))["validation"]["group"] == "patient_id"
    assert client.patch("/datasets/d", json={"group": "none"}).json()["group"] is None
    assert "group" not in evaluate(client, k=3, features=list("abc"))["validation"]


def drifting(n_rows=200):
    rows = noise(n_rows).assign(sold=pd.date_range("2020-01-01", periods=n_rows))
    return rows.assign(y=rows["a"] + np.arange(n_rows) / 20).sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/evaluate", {}),
        ("/curves", {"abstain": {"farthest": 1e-9}}),
        ("/tune", {}),
        ("/compare", None),
    ],
)
def test_later_rows_are_predicted_from_earlier_ones_on_every_route(client, path, fields):
    assert upload(client, drifting())["time"] == "sold"
    side = {"dataset": "d", "k": 5} | (fields or {})
    reply = client.ask(path, **({"a": side, "b": side | {"k": 9}} if fields is None else side))
    assert reply["validation"] == {"type": "time", "column": "sold", "from": "2020-05-20"}
    assert reply["n"] == 60 and "later rows" in reply["validation_reason"]


def test_the_baseline_in_time_knows_only_earlier_rows(client):
    upload(client, rows := drifting())
    reply, earlier = evaluate(client, k=5), rows[rows["sold"] < "2020-05-20"]
    assert reply["baselines"]["mean"]["prediction"] == pytest.approx(earlier["y"].mean())
    assert reply["baselines"]["mean"]["r2"] < -5 and reply["metrics"]["r2"] < 0


def test_time_and_patients_are_kept_apart_together(client):
    days = pd.date_range("2020-01-01", periods=300)[np.random.default_rng(0).permutation(300)]
    upload(client, visits(True).assign(date=days))
    reply = evaluate(client, k=1, include=["rows"])
    assert (reply["validation"]["type"], reply["validation"]["group"]) == ("time", "patient_id")
    assert reply["n"] > 15 and reply["metrics"]["accuracy"] < 0.8


def test_a_large_table_is_tested_under_the_one_fit_that_will_serve(client, monkeypatch):
    upload(client, noise(600).assign(y=noise(600)["a"] + noise(600, 1)["a"] > 0))
    client.ask("/predict", dataset="d", rows=[[0, 0, 0]])
    monkeypatch.delattr("nearkin.core.model.learning.learn")
    reply = evaluate(client)
    assert reply["validation"] == {"type": "leave_one_out", "refit": False}
    assert holds(reply, "accuracy", 0.75)


def test_a_fit_that_may_owe_its_skill_to_chance_does_not_test_itself(client):
    upload(client, noise(600).assign(y=coins(600)))
    reply = evaluate(client)
    assert reply["validation"] == {"type": "leave_one_out"} and holds(reply, "accuracy", 0.5)


def test_the_column_of_sample_weights_is_no_feature(client):
    upload(client, noise(40).assign(w=np.arange(40) % 3 + 1.5, y=coins(40)))
    assert evaluate(client, k=3, sample_weight="w")["spec"]["features"] == list("abc")


def on_test(client, name="test"):
    return client.ask("/evaluate", dataset="d", k=1, validation={"type": "dataset", "name": name})


def test_training_rows_in_a_test_dataset_are_left_out_and_counted(client):
    rows = noise(150).assign(y=noise(150, 1)["a"])
    for name, part in (
        ("d", rows[:100]),
        ("test", rows[70:]),
        ("new", rows[100:]),
        ("old", rows[:9]),
    ):
        upload(client, part, name)
    reply, clean = on_test(client), on_test(client, "new")
    assert (reply["n"], reply["n_in_training"], clean["n_in_training"]) == (50, 30, 0)
    assert reply["metrics"] == clean["metrics"] and "test_rows_in_training" in codes(reply)
    own = on_test(client, "d")
    assert own["metrics"]["mae"] == 0 and "training error" in own["validation_reason"]
    validation = {"type": "dataset", "name": "old"}
    assert "none is left" in client.refusal("/evaluate", dataset="d", k=1, validation=validation)


def test_rows_that_repeat_by_chance_are_tested_unless_they_have_the_same_id(client):
    rows = pd.DataFrame(np.random.default_rng(0).integers(9, size=(400, 2)), columns=["u", "v"])
    rows = rows.assign(y=rows["u"] % 2)
    upload(client, rows[:200].assign(key=range(200)), id="key")
    upload(client, rows[200:].assign(key=range(200)), "test", id="key")
    assert on_test(client)["n_in_training"] == 0
    upload(client, rows[150:].assign(key=range(150, 400)), "test", id="key")
    assert on_test(client)["n_in_training"] == 50


@pytest.mark.parametrize("fields", [{"k": 5}, {}], ids=["plain", "learned"])
@pytest.mark.parametrize("is_empty", [False, True])
def test_a_column_that_gives_the_answer_away_is_named(client, fields, is_empty):
    rows, y = noise(300), coins(300)
    refund = np.where(y, 40 + noise(300, 3)["a"], np.nan if is_empty else noise(300, 3)["b"])
    upload(client, rows.assign(a=rows["a"] + 0.7 * y, refund=refund, y=y))
    reply = client.ask("/evaluate", dataset="d", **fields)
    (leak,) = reply["leaks"]
    assert (leak["column"], leak["is_empty"], "leak" in codes(reply)) == ("refund", is_empty, True)
    honest = client.ask("/evaluate", dataset="d", features=list("abc"), **fields)
    assert leak["without"]["accuracy"] == pytest.approx(honest["metrics"]["accuracy"], abs=0.06)


@pytest.mark.parametrize("name", ["iris", "breast_cancer", "diabetes"])
def test_strong_columns_that_others_can_replace_are_no_leak(samples, name):
    assert samples.ask("/evaluate", dataset=name, k=5)["leaks"] == []


def test_a_copy_of_the_target_is_a_leak_beside_very_good_columns(client):
    rows = noise(800)
    y = 3 * rows["a"] + rows["b"] + 0.4 * noise(800, 1)["a"]
    upload(client, rows.assign(tax=y / 100, y=y))
    (leak,) = evaluate(client)["leaks"]
    assert leak["column"] == "tax" and leak["without"]["r2"] > 0.95


def test_a_trend_in_time_is_no_leak(client):
    upload(client, drifting().assign(y=lambda rows: rows["y"] - 0.9 * rows["a"]))
    assert client.ask("/evaluate", dataset="d")["leaks"] == []


def test_two_columns_that_give_the_same_answer_away_are_both_named(client):
    rows, y = noise(300), coins(300)
    spent = y * np.exp(noise(300, 3)["a"])
    upload(client, rows.assign(spent=spent, share=spent / np.exp(rows["a"]), y=y))
    leaks = client.ask("/evaluate", dataset="d")["leaks"]
    assert {leak["column"] for leak in leaks} == {"spent", "share"}
    assert leaks[0]["without"]["accuracy"] < 0.62


def test_the_finest_of_several_counts_of_time_is_the_time(client):
    months = 2000 + np.arange(120) // 2 / 12
    rows = noise(120).assign(year=months.astype(int), date=months, y=coins(120))
    assert upload(client, rows)["time"] == "date"


def test_a_segment_that_is_one_group_has_the_interval_of_its_rows(client):
    upload(client, noise(400).assign(site=list("pqrs") * 100, y=coins(400)))
    validation = {"type": "leave_one_out", "group": "site"}
    reply = client.ask("/evaluate", dataset="d", k=5, validation=validation, by="site")
    assert max(np.ptp(own["intervals"]["accuracy"]) for own in reply["segments"]) < 0.25
