"""`/fill`."""

import io

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.keys import KeyedClient, add_key
from tests.operations.cleaning.tables import homes, store, with_markers
from tests.servers import until

PARQUET = {"accept": "application/vnd.apache.parquet"}


def with_gaps(rows, *names, step=5):
    """Each column loses every `step`-th cell, in rows of its own."""
    return [
        row | {name: None for j, name in enumerate(names) if i % step == j}
        for i, row in enumerate(rows)
    ]


def stored_rows(client, name):
    return [row["values"] for row in client.get(f"/datasets/{name}/rows?limit=1000").json()["rows"]]


def test_gaps_get_values_that_their_columns_could_hold(client):
    truth = [row | {"size": round(row["area"] / 7, 1)} for row in homes(400)]
    store(client, with_gaps(truth, "price", "state", "rooms", "size"))
    reply = client.ask("/fill", dataset="d", include=["neighbors"])
    assert reply["n_filled"] == len(reply["cells"]) == 320 and reply["unfilled"] == []
    covered = []
    for cell in reply["cells"]:
        actual, value = truth[cell["row"]][cell["column"]], cell["value"]
        assert type(value) is type(actual)
        assert all(truth[own["row"]][cell["column"]] == own["target"] for own in cell["neighbors"])
        if cell["column"] in ("price", "size"):
            assert value == pytest.approx(actual, rel=0.25) and value == round(value, 1)
            covered.append(cell["interval"][0] <= actual <= cell["interval"][1])
        elif cell["column"] == "state":
            assert value == actual and cell["probability"] > 0.9
        else:
            assert abs(value - actual) <= 1 and "interval" not in cell
    assert 0.82 < np.mean(covered) < 0.98


def test_a_count_that_nothing_predicts_gets_a_middle_value(client):
    counts = np.random.default_rng(0).choice(5, 300, p=[0.35, 0.1, 0.1, 0.15, 0.3]).tolist()
    store(client, with_gaps([{"x": i / 7, "n": n} for i, n in enumerate(counts)], "n"))
    cells = client.ask("/fill", dataset="d")["cells"]
    assert np.mean([cell["value"] in (1, 2, 3) for cell in cells]) > 0.9


@pytest.mark.parametrize("name", ["age", "rooms"])
def test_markers_are_neither_averaged_nor_filled_in(client, name):
    truth = homes(300)
    store(client, with_gaps(with_markers(truth, name), name))
    reply = client.ask("/fill", dataset="d")
    values, actual = [cell["value"] for cell in reply["cells"]], [row[name] for row in truth]
    assert len(values) == 60 and max(values) <= max(actual)
    assert np.mean(values) == pytest.approx(np.mean(actual), rel=0.2)
    assert [(w["code"], w["columns"]) for w in reply["warnings"]] == [("markers_left_out", [name])]


def test_a_gap_among_markers_that_another_column_explains_stays(client):
    rows = [row if row["city"] == "Ely" else row | {"age": 999} for row in homes(200)]
    store(client, rows)
    sent = [rows[0] | {"age": None, "city": city} for city in ("Ayr", "Ely")]
    reply = client.ask("/fill", dataset="d", rows=sent)
    assert [cell["row"] for cell in reply["cells"]] == [1] and reply["unfilled"][0]["by"] == "city"


def test_a_gap_that_another_column_explains_stays_unless_it_is_named(client):
    rows = [row | {"garden": row["area"] if row["city"] == "Ely" else None} for row in homes(200)]
    own = next(i for i, row in enumerate(rows) if row["garden"])
    rows[own]["garden"], n_gaps = None, sum(row["city"] != "Ely" for row in rows)
    store(client, rows)
    reply = client.ask("/fill", dataset="d")
    assert [cell["row"] for cell in reply["cells"]] == [own]
    assert reply["unfilled"] == [
        {"column": "garden", "n": n_gaps, "reason": "explained", "by": "city"}
    ]
    assert client.ask("/fill", dataset="d", columns=["garden"])["n_filled"] == n_gaps + 1
    sent = [rows[own], rows[own] | {"city": "Ayr"}, rows[own] | {"city": "AYR"}]
    assert [cell["row"] for cell in client.ask("/fill", dataset="d", rows=sent)["cells"]] == [0]


def test_the_target_is_neither_made_up_nor_read(client):
    rows = with_gaps([row | {"y": 2 * row["age"]} for row in homes(200)], "y", "age")
    store(client, rows, target="y")
    store(client, [row | {"y": row["y"] and 7 * i} for i, row in enumerate(rows)], "o", target="y")
    reply = client.ask("/fill", dataset="d")
    assert reply["unfilled"] == [{"column": "y", "n": 40, "reason": "target"}]
    assert reply["cells"] == client.ask("/fill", dataset="o")["cells"]
    assert client.ask("/fill", dataset="d", columns=["y"])["n_filled"] == 40
    (cell,) = client.ask("/fill", dataset="d", rows=[rows[0]])["cells"]
    assert cell["value"] == pytest.approx(2 * rows[0]["age"], rel=0.2)


def test_a_file_and_a_new_dataset_have_the_filled_cells_and_all_known_ones(client):
    rows = [
        row | {"key": f"k{i}", "new": row["age"] < 30, "band": row["rooms"] / 2, "note": None}
        for i, row in enumerate(homes(100))
    ]
    rows = with_gaps(rows, "price", "city", "new", "band")
    store(client, rows, id="key", ignore=["note"], category=["band"], target="state")
    reply = client.ask("/fill", dataset="d", into="clean")
    assert stored_rows(client, "d") == rows
    for cell in reply["cells"]:
        assert cell["id"] == f"k{cell['row']}"
        rows[cell["row"]][cell["column"]] = cell["value"]
    assert stored_rows(client, "clean") == rows and reply["n_filled"] == 80
    assert client.get("/datasets/clean").json()["version"] == reply["into"]["version"]
    file = client.post("/fill", json={"dataset": "d", "limit": 1}, headers=PARQUET)
    assert pq.read_table(io.BytesIO(file.content)).to_pylist() == rows


def test_sent_rows_come_back_completed_as_they_were_spelled(client):
    store(client, [row | {"key": i} for i, row in enumerate(homes(200))], id="key")
    row = {"key": "new", "area": 100, "rooms": 3, "city": "Unknown", "state": "England", "age": 9}
    file = client.post("/fill", json={"dataset": "d", "rows": [row]}, headers=PARQUET)
    (found,) = pq.read_table(io.BytesIO(file.content)).to_pylist()
    assert found == row | {"price": pytest.approx(100_000, rel=0.1)}


def test_a_level_is_spelled_as_the_rows_are_and_not_as_an_earlier_upload_was(client):
    rows = homes(100)
    store(client, [row | {"state": row["state"].upper()} for row in rows])
    assert client.put("/datasets/d?task=none", json=rows).status_code == 200
    (cell,) = client.ask("/fill", dataset="d", rows=[rows[0] | {"state": None}])["cells"]
    assert cell["value"] == rows[0]["state"]
    sent = [rows[0] | {"state": "Wales"}]
    (odd,) = client.ask("/outliers", dataset="d", rows=sent, columns=["state"])["rows"]
    assert odd["cells"][0]["expected"] == rows[0]["state"]


def test_sent_rows_get_levels_of_the_stored_type(client):
    rows = [{"x": i / 7, "n": i // 30, "b": i < 30, "f": i // 30 + 0.5} for i in range(60)]
    store(client, rows, category=["n", "f"])
    cells = client.ask("/fill", dataset="d", rows=[{"x": 8}, {"x": 8, "n": "new"}])["cells"]
    assert [repr(cell["value"]) for cell in cells[:3]] == ["1", "False", "1.5"]


def test_a_row_with_several_gaps_is_filled_from_the_cells_that_it_has(client):
    store(client, homes(400))
    rows = [{"area": area, "city": "Ayr", "age": 9} for area in (40, 190)]
    cells = client.ask("/fill", dataset="d", rows=rows, columns=["price"])["cells"]
    assert [cell["value"] for cell in cells] == pytest.approx([40_000, 190_000], rel=0.15)


def test_a_row_that_lacks_the_telling_cells_is_filled_with_honest_doubt(client):
    store(client, homes(400))
    truth, hidden = homes(300, seed=1), dict.fromkeys(["area", "rooms", "price", "city", "state"])
    rows = [row | hidden for row in truth] + [truth[0] | {"price": None, "age": None}]
    *cells, easy = client.ask("/fill", dataset="d", rows=rows, columns=["state", "price"])["cells"]
    states, prices = cells[::2], cells[1::2]
    is_right = [cell["value"] == row["state"] for cell, row in zip(states, truth, strict=True)]
    assert np.mean([cell["probability"] for cell in states]) < np.mean(is_right) + 0.15
    low, high = np.transpose([cell["interval"] for cell in prices])
    actual = np.array([row["price"] for row in truth])
    assert np.mean((low <= actual) & (actual <= high)) > 0.75
    assert np.ptp(easy["interval"]) < 0.6 * np.median(high - low)


def test_gaps_that_the_stored_rows_have_only_apart_are_doubted_together(client):
    store(client, with_gaps(homes(400), "area", "rooms", step=10))
    truth = homes(300, seed=1)
    rows = [row | dict.fromkeys(["area", "rooms", "price"]) for row in truth]
    cells = client.ask("/fill", dataset="d", rows=rows, columns=["price"])["cells"]
    low, high = np.transpose([cell["interval"] for cell in cells])
    actual = np.array([row["price"] for row in truth])
    assert np.mean((low <= actual) & (actual <= high)) > 0.7


def test_a_level_that_no_voting_row_has_counts_as_a_gap(client):
    rows = homes(300)
    store(client, rows + [row | {"city": "York", "state": None} for row in rows[:5]])
    sent = [row | {"city": city, "state": None} for city in ("York", None) for row in rows[:20]]
    cells = client.ask("/fill", dataset="d", rows=sent, columns=["state"])["cells"]
    found = [cell["probability"] for cell in cells]
    assert found[:20] == found[20:] and np.mean(found) < 0.65


def test_columns_that_cannot_be_learned_are_reported(client):
    rows = [{"x": i % 9, "job": f"job {i // 2}" if i else None, "once": None} for i in range(300)]
    rows[5]["once"] = 1.5
    store(client, rows, category=["job"])
    reply = client.ask("/fill", dataset="d")
    assert [own["reason"] for own in reply["unfilled"]] == [
        "too_many_levels",
        "too_little_to_learn",
    ]
    store(client, [{"a": 1.5, "b": "x"}, {"a": 2.5, "b": None}, {"a": None, "b": "x"}], "tiny")
    reply = client.ask("/fill", dataset="tiny")
    assert reply["n_filled"] == 2 and reply["warnings"][0]["code"] == "too_little_to_learn"


@pytest.fixture
def keyed(tmp_path):
    add_key(tmp_path / "keys.json", "first", "read")
    with KeyedClient(tmp_path / "keys.json") as client:
        yield client


def test_into_needs_the_right_to_write_a_free_name(keyed):
    client = keyed
    store(client, with_gaps(homes(20), "age"), "shop-d")
    tries = [("read", "shop-new", 403), ("write", "bank", 403), ("write", "shop-d", 409)]
    for scope, into, status in [*tries, ("write", "shop-new", 200), ("write", "shop-new", 409)]:
        body, key = {"dataset": "shop-d", "into": into}, client.key(scope, "shop-*")
        assert client.post("/fill", json=body, headers=key).status_code == status
    assert len(client.get("/datasets").json()["datasets"]) == 2
    assert "`rows`" in client.refusal("/fill", dataset="shop-d", into="other", rows=[{}])


def test_a_job_writes_once_however_often_it_is_sent(client):
    store(client, with_gaps(homes(60), "age"))
    body, once = {"dataset": "d", "into": "clean"}, {"idempotency-key": "a"}
    job = client.post("/fill", json=body, headers=once | {"prefer": "respond-async"})
    until(lambda: client.get(job.headers["location"]).json()["state"] == "done")
    first = client.get(f"{job.headers['location']}/result").json()
    assert client.post("/fill", json=body, headers=once).json() == first and first["n_filled"] == 12
