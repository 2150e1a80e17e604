"""`/outliers`."""

import numpy as np
import pytest

from nearkin.core.cleaning.surprise import Warp
from tests.operations.cleaning.tables import homes, store

USUAL = {"area": 180, "rooms": 5, "city": "Ely", "state": "England", "age": 30, "price": 180_000}
ERRORS = {
    "cents": ("price", 18_000_000),
    "a marker": ("age", 999),
    "a usual number": ("price", 50_000),
    "a usual level": ("state", "Scotland"),
    "an unknown level": ("state", "Englnd"),
}


@pytest.mark.parametrize(("column", "value"), ERRORS.values(), ids=ERRORS)
@pytest.mark.parametrize("n_copies", [1, 15])
def test_a_wrong_cell_comes_first_even_in_copies(client, column, value, n_copies):
    store(client, homes(500) + [USUAL | {column: value}] * n_copies)
    rows = client.ask("/outliers", dataset="d", limit=n_copies + 1)["rows"]
    assert [row["row"] for row in rows[:-1]] == list(range(500, 500 + n_copies))
    (cell,) = rows[0]["cells"]
    assert (cell["column"], cell["value"]) == (column, value)
    expected = {"state": "England", "age": pytest.approx(47, abs=20)}
    assert cell["expected"] == expected.get(column, pytest.approx(180_000, rel=0.1))
    assert type(cell["expected"]) is type(value)


@pytest.mark.parametrize("wrong", [lambda price: 100 * price, lambda price: 50_000])
def test_one_error_in_many_different_rows_does_not_hide_itself(client, wrong):
    rows = homes(600)
    changed = [i for i, row in enumerate(rows) if row["area"] > 130][:15]
    for i in changed:
        rows[i]["price"] = wrong(rows[i]["price"])
    store(client, rows, target="price")
    found = client.ask("/outliers", dataset="d", limit=15)["rows"]
    assert len({row["row"] for row in found} & set(changed)) >= 14


def test_a_usual_marker_is_neither_blamed_nor_expected(client):
    rows = homes(400)
    store(client, [row | {"age": 999} if row["city"] == "Ely" else row for row in rows])
    sent = [USUAL | {"age": 4000}, USUAL | {"age": 999}]
    wrong, marked = client.ask("/outliers", dataset="d", rows=sent, columns=["age"])["rows"]
    assert wrong["cells"][0]["expected"] == pytest.approx(47, abs=20) and marked["cells"] == []


def test_another_spelling_of_a_level_makes_no_cell_odd(client):
    rows = [
        row | {"price": row["price"] * (9 if row["city"] == "Ely" else 1)} for row in homes(300)
    ]
    store(client, rows, "plain")
    store(client, [row | {"city": row["city"].upper()} for row in rows[:6]] + rows[6:])
    for sent in None, [row | {"city": row["city"].lower()} for row in rows]:
        found, wanted = (
            client.ask("/outliers", dataset=name, rows=own, limit=300)["rows"]
            for name, own in (("d", sent), ("plain", None))
        )
        assert [row["score"] for row in found] == [row["score"] for row in wanted]


def test_an_expected_number_is_one_that_the_column_holds(client):
    bands, rng = [0, 2500, 7500, 35_000], np.random.default_rng(0)
    noisy = [row["area"] / 50 + rng.normal() for row in homes(300)]
    store(
        client,
        [
            r | {"rent": bands[int(np.clip(x, 0, 3))]}
            for r, x in zip(homes(300), noisy, strict=True)
        ],
    )
    rows = client.ask("/outliers", dataset="d", columns=["rent"])["rows"]
    assert len(expected := {row["cells"][0]["expected"] for row in rows}) > 1 and expected <= {
        *bands
    }


def test_a_wrong_unit_is_found_in_numbers_around_zero(client):
    X = np.random.default_rng(0).normal([0, 2, 2], size=(400, 3))
    X[7, 1] = 20
    client.ask("/datasets", name="d", X=X.tolist(), task="none")
    first, second = client.ask("/outliers", dataset="d", limit=2)["rows"]
    assert first["row"] == 7 and first["score"] > second["score"] + 5


def test_scores_do_not_depend_on_how_a_cpu_rounds(client, monkeypatch):
    def scores(name):
        store(client, homes(300), name)
        rows = client.ask("/outliers", dataset=name, limit=300)["rows"]
        return {row["row"]: row["score"] for row in rows}

    wanted, warp = scores("here"), Warp.of
    monkeypatch.setattr(Warp, "of", lambda self, numbers: warp(self, numbers) * (1 + 2**-51))
    assert scores("there") == pytest.approx(wanted)


def test_sent_rows_are_judged_as_stored_ones_are(client):
    rows = homes(300)
    store(client, [row | {"key": f"k{i}"} for i, row in enumerate(rows)], target="state", id="key")
    first = client.ask("/outliers", dataset="d")["rows"][0]
    assert first.pop("id") == f"k{first['row']}"
    two = USUAL | {"price": 1800, "age": 4000}
    sent = [USUAL, two, rows[first["row"]], {"area": 100}, {}]
    found = {row["row"]: row for row in client.ask("/outliers", dataset="d", rows=sent)["rows"]}
    assert next(iter(found)) == 1 and found[2] == first | {"row": 2}
    assert {cell["column"] for cell in found[1]["cells"]} == {"price", "age"}
    assert found[0]["score"] < 0 and found[3]["score"] < 0 and found[4]["cells"] == []


def test_the_order_of_the_rows_does_not_change_a_score(client):
    store(client, rows := homes(200))
    store(client, rows[::-1], "reversed")
    ours, theirs = (client.ask("/outliers", dataset=n, limit=5)["rows"] for n in ("d", "reversed"))
    assert ours == [row | {"row": 199 - row["row"]} for row in theirs]


def test_rows_that_usually_repeat_are_not_outliers(client):
    rows = [{name: row[name] for name in ("city", "state")} for row in homes(300)]
    store(client, [*rows, {"city": "Ely", "state": "Scotland"}])
    first, second = client.ask("/outliers", dataset="d", limit=2)["rows"]
    assert first["row"] == 300 and second["score"] < 0


def test_a_date_is_checked_and_columns_limits_the_check(client):
    rows = [row | {"sold": f"2020-03-{i % 28 + 1:02}"} for i, row in enumerate(homes(100))]
    rows[3]["sold"], rows[4]["age"] = "2002-03-04", 10**9
    store(client, rows)
    reply = client.ask("/outliers", dataset="d", columns=["sold"], limit=1)
    (cell,) = reply["rows"][0]["cells"]
    assert reply["columns"] == ["sold"] and cell["value"] == "2002-03-04"
    assert cell["expected"].startswith("2020-03")


@pytest.mark.parametrize("n_rows", [1, 2, 12])
def test_a_tiny_table_with_odd_columns_is_ranked(client, n_rows):
    rows = [
        {"price": 10 + i, "same": 0, "huge": (-1) ** i * 1e300, "b": i > 3} for i in range(n_rows)
    ]
    rows[-1]["price"] *= 100
    store(client, rows)
    found = client.ask("/outliers", dataset="d")["rows"]
    assert len(found) == n_rows and (n_rows < 12 or found[0]["row"] == 11)


def test_refusals_name_their_cause(client):
    store(client, [row | {"note": "a b"} for row in homes(40)], text=["note"])
    store(client, [{"note": "a b"}], "notes", text=["note"])
    assert "'note'" in client.refusal("/outliers", dataset="d", columns=["note"])
    assert "has none" in client.refusal("/outliers", dataset="notes")
    assert "'prize'" in client.refusal("/outliers", dataset="d", rows=[{"prize": 1}])
    assert "'price'" in client.refusal("/outliers", dataset="d", rows=[{"price": "a"}])
