"""Which columns become categories."""

import numpy as np
import pytest

from nearkin.core.ingest import Roles, infer
from tests.core.ingest.samples import spelled, typed

ZIPF = np.random.default_rng(0).zipf(1.15, 20_000)
EVEN = np.random.default_rng(0).integers(500, size=20_000)


def type_of(make, name, cells, **roles):
    table = make(**{name: cells, "z": ["a"] * len(cells)})
    return infer(table, Roles(task="none", **roles))[0].by_name[name].type


@pytest.mark.parametrize("n_rows", [30, 200, 1000, 20_000])
def test_job_titles_are_a_category_at_every_size(n_rows):
    assert type_of(spelled, "job", [f"title {n}" for n in ZIPF[:n_rows]]) == "category"


@pytest.mark.parametrize("n_rows", [200, 1000, 20_000])
def test_long_product_names_stay_a_category_and_sentences_stay_text(n_rows):
    assert type_of(spelled, "x", [f"Steel pan no. {n} (red)" for n in EVEN[:n_rows]]) == "category"
    notes = [f"The caller said that order {n} came late and was damaged" for n in EVEN[:n_rows]]
    assert type_of(spelled, "x", notes) == "text"


@pytest.mark.parametrize(
    ("name", "odd", "kind"),
    [
        ("invoice", "C536379", "category"),
        ("customer_id", "07", "category"),
        ("customer_id", str(2**53 + 1), "category"),
        ("place", "02134", "category"),
        ("AGE", "08", "number"),
        ("count", "08", "number"),
    ],
)
def test_codes_are_told_from_quantities(name, odd, kind):
    assert type_of(spelled, name, [*map(str, range(10, 40)), odd] * 2) == kind


def test_a_padded_age_is_a_number_however_many_children_there_are():
    assert type_of(spelled, "AGE", ["08", "09", "31"]) == "number"


def test_a_column_of_one_or_blank_tells_rows_apart(client):
    client.put("/datasets/d?target=y", content="member,x,y\n1,5,a\n1,5,a\n,5,b\n,5,b\n")
    request = {"dataset": "d", "k": 2, "rows": [[1, 5], [None, 5], [1.0, 5]]}
    assert client.post("/predict", json=request).json()["predictions"] == ["a", "b", "a"]


@pytest.mark.parametrize(
    ("cells", "former", "kind"),
    [
        (["2020-01-31"] * 3, "ignore", "ignore"),
        (["Mar-2018"] * 3, "category", "category"),
        (["a", "b", "b"], "ignore", "ignore"),
        (["a", "b", "b"], "text", "text"),
        ([1, None, 1], "number", "number"),
        ([2**53 + 1, 2, 3], "number", "number"),
        ([1, None, 0], "category", "category"),
        ([1.5, 2.5, 0.5], "category", "category"),
    ],
)
def test_a_replaced_column_keeps_a_type_that_suits_its_cells(cells, former, kind):
    old = infer(typed(x=cells, z=["a"] * 3), Roles(task="none", **{former: ("x",)}))[0]
    assert type_of(typed, "x", cells, former=old) == kind


def test_every_raw_table_uploads_with_only_bookkeeping_ignored(client, reference_data):
    folder, types = reference_data / "raw-tables", {}
    for line in (folder / "manifest.csv").read_text().splitlines()[1:]:
        name, target = line.split(",")[:2]
        content = (folder / f"{name}_train.csv.gz").read_bytes()
        reply = client.put("/datasets/d", params={"target": target}, content=content).json()
        types |= {(name, column["name"]): column["type"] for column in reply["columns"]}
    assert [key for key, kind in types.items() if kind == "ignore"] == [("titanic", "PassengerId")]
    assert types["fars", "AGE"] == "number"
    assert types["loan_rate", "emp_title"] == "category"
    assert types["hotel_rates", "arrival_date"] == types["bird_strikes", "date"] == "date"
