"""Spellings of one level, and numbers that are no amounts."""

import json

import numpy as np
import pytest

LEEDS = ["LEEDS", "Leeds", "Leeds", "Leeds.", "Ｌｅｅｄｓ"]


def upload(client, towns, **fields):
    rows = [{"town": town, "x": row % 2, "y": town} for row, town in enumerate(towns)]
    return client.put("/datasets/d", params={"target": "y"} | fields, json=rows).json()


def test_spellings_are_one_level_and_one_class(make_client, tmp_path):
    store = f"sqlite:///{tmp_path}/store.db"
    upload(make_client(store=store), [*LEEDS, "York"])
    client = make_client(store=store)
    reply = client.ask("/datasets/d/rows", rows=[{"town": "leeds", "x": 0, "y": "leeds"}] * 9)
    assert (reply["classes"], reply["class_counts"]) == (["Leeds", "York"], [14, 1])
    assert reply["columns"][0]["levels"][0] == {"level": "Leeds", "count": 14}
    assert "new_class" not in [warning["code"] for warning in reply["warnings"]]
    kept = client.get("/datasets/d/rows", params={"where": json.dumps({"town": "LEEDS"})}).json()
    assert [row["values"]["y"] for row in kept["rows"]] == ["LEEDS"]


@pytest.mark.parametrize("fields", [{"metric": "euclidean", "k": 1}, {"metric": "learned"}])
def test_a_query_may_use_any_spelling(client, fields):
    upload(client, 20 * [*LEEDS, "York", "York"])
    rows = [["York", 0], ["YORK ", 0], ["york.", 0], ["lEEDS", 0]]
    reply = client.ask("/predict", dataset="d", rows=rows, **fields)
    assert reply["predictions"] == ["York", "York", "York", "Leeds"]
    assert "unseen_category" not in [warning["code"] for warning in reply["warnings"]]


def test_a_model_with_a_target_of_its_own_has_the_same_classes(client):
    upload(client, [*LEEDS, "York"])
    reply = client.ask("/predict", dataset="d", target="town", k=1, rows=[[0]], metric="euclidean")
    assert reply["predictions"] == ["Leeds"]


@pytest.mark.parametrize(
    ("labels", "n_classes"),
    [(["a", "A", "other"], 3), (["AaBb", "aaBb", "none"], 3), (["y", "Y", "N", "no", "No"], 3)],
)
def test_case_tells_codes_apart(client, labels, n_classes):
    assert len(upload(client, labels)["classes"]) == n_classes


def test_a_purge_erases_the_spelling_of_a_level_that_is_gone(make_client, tmp_path):
    store = tmp_path / "store.db"
    client = make_client(store=f"sqlite:///{store}")
    upload(client, [*LEEDS, "Zanzibar"])
    client.delete("/datasets/d/rows?row=5&purge=true").raise_for_status()
    assert b"Zanzibar" not in store.read_bytes()
    client.patch("/datasets/d", json={"category": ["x"]}).raise_for_status()
    assert b"Zanzibar" not in store.read_bytes()
    assert make_client(store=f"sqlite:///{store}").get("/datasets/d").json()["classes"] == ["Leeds"]


@pytest.mark.parametrize(
    ("cells", "markers"),
    [
        ([20, 64, 999, 999], [999]),
        ([0, 17, 98, 98, 99, 99], [98, 99]),
        ([0, 5000, -999, -999], [-999]),
        ([-5, 30, -99.9, -99.9], [-99.9]),
        ([20, 64, 999], None),
        ([400, 2900, 999, 999], None),
        ([92, 95, 99, 99], None),
    ],
)
def test_numbers_far_outside_the_others_are_listed_as_markers(client, cells, markers):
    reply = client.ask("/datasets", name="d", rows=[{"x": x} for x in cells], task="none")
    column = reply["columns"][0]
    assert (column.get("markers"), column["min"], column["max"]) == (
        markers,
        min(cells),
        max(cells),
    )


def test_the_learned_metric_takes_a_marker_as_a_level(client):
    rng = np.random.default_rng(0)
    ages = np.where(rng.random(400) < 0.3, 999, rng.uniform(20, 80, 400).round())
    rows = [{"age": age, "y": 0.5 if age == 999 else age + 0.5} for age in ages.tolist()]
    client.ask("/datasets", name="d", rows=rows, target="y")
    reply = client.ask("/predict", dataset="d", rows=[[999], [50], [600]], metric="learned")
    assert reply["predictions"] == pytest.approx([0.5, 50.5, 80.5], abs=3)


def test_the_learned_metric_takes_whole_numbers_as_levels(client):
    rng = np.random.default_rng(0)
    effects = rng.normal(size=(60, 1)) + rng.normal(size=(60, 8))
    pairs = rng.integers((60, 8), size=(4000, 2)).tolist()
    rows = [
        {"store_id": store, "kind": f"k{kind}", "x": x, "y": effects[store, kind] + 0.2 * error}
        for (store, kind), (x, error) in zip(pairs, rng.normal(size=(4000, 2)), strict=True)
    ]
    queries, errors = [[store, f"k{kind}", 0] for store, kind in pairs[:500]], []
    for name, category in ("numbers", []), ("levels", ["store_id"]):
        client.ask("/datasets", name=name, rows=rows, target="y", category=category)
        found = client.ask("/predict", dataset=name, rows=queries, metric="learned")["predictions"]
        errors.append(np.std(found - effects[*np.transpose(pairs[:500])]))
    assert errors[0] < 1.2 * errors[1]
