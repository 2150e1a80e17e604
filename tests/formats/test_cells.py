"""A cell means the same in an upload, an append and a query."""

import json

import numpy as np
import pytest

from nearkin.core.ingest import Roles
from nearkin.errors import InvalidInputError
from tests.formats.samples import load

CSV = {"Content-Type": "text/csv"}
MARKERS = ["\\N", ".", "..", ":", "-", "***", "#DIV/0!", "None", "n.a.", "Na", "Nan"]
NUMBERS = [
    (["- $20.00", "+ $5.50", "$ -", "$ - 3"], [-20, 5.5, 0, -3]),
    (["１２", "３．５", "－４"], [12, 3.5, -4]),
    (["39.5 mm", "40mm", "2 mm"], [39.5, 40, 2]),
    ([f"{n}.5 kmpl" for n in range(25)], [n + 0.5 for n in range(25)]),
    ([f"{n} CC" for n in range(900, 925)], [*range(900, 925)]),
    (["$1.1M", "$565K", "($2 bn)", "$0", "$7"], [1_100_000, 565_000, -2e9, 0, 7]),
    *((["1.5", marker, "9"], [1.5, None, 9]) for marker in MARKERS),
]
DATES = {
    "2021/03/04 9:15:02 PM PST": "2021-03-05T05:15:02",
    "Thu Mar 04 2021 21:15:02 GMT+0100 (Central European Time)": "2021-03-04T20:15:02",
    "Thu Mar 4 21:15:02 UTC 2021": "2021-03-04T21:15:02",
    "04MAR2021": "2021-03-04",
    "04MAR21:10:15:30": "2021-03-04T10:15:30",
    "March 4th, 2021": "2021-03-04",
    "4-Mar-69": "1969-03-04",
    "Mar-21": "2021-03-01",
    "Q2 2021": "2021-04-01",
    "2021Q2": "2021-04-01",
    "20210304T101530": "2021-03-04T10:15:30",
    "2021-W09": "2021-03-01",
    "44259": "2021-03-04",
    "44259.5": "2021-03-04T12:00:00",
    "18264": "1950-01-01",
    "20210304": "2021-03-04",
    "2021-03-04T10:15:30+01:00": "2021-03-04T09:15:30",
}


def as_csv(name, cells):
    return f"{name},y\n" + "".join(f'"{cell}",c{row}\n' for row, cell in enumerate(cells))


def cells_of(client, name, **query):
    return [
        row["values"][name] for row in client.get("/datasets/d/rows", params=query).json()["rows"]
    ]


@pytest.mark.parametrize("format", ["csv", "json"])
@pytest.mark.parametrize(("cells", "numbers"), NUMBERS)
def test_numbers_are_read_however_they_are_written(client, cells, numbers, format):
    rows = [{"x": cell, "y": f"c{row}"} for row, cell in enumerate(cells)]
    content = json.dumps(rows) if format == "json" else as_csv("x", cells)
    client.put("/datasets/d?target=y", content=content).raise_for_status()
    client.put("/models/m", json={"dataset": "d", "k": 1})
    labels = [row["y"] for row in rows]
    assert (
        client.post("/models/m/predict", content=content, headers=CSV).json()["predictions"]
        == labels
    )
    assert client.ask("/models/m/predict", rows=rows)["predictions"] == labels
    client.post("/datasets/d/rows", content=content, headers=CSV).raise_for_status()
    client.ask("/datasets/d/rows", rows=rows)
    assert cells_of(client, "x") == 3 * numbers


@pytest.mark.parametrize("task", ["", "&task=regression"])
def test_a_target_may_have_a_unit(client, task):
    content = as_csv("x", ["39.5 kg", "40 kg", "2.25 kg"])
    for _ in range(2):
        assert (
            client.put(f"/datasets/d?target=x{task}", content=content).json()["task"]
            == "regression"
        )
    client.post("/datasets/d/rows", content=content, headers=CSV).raise_for_status()
    client.ask("/datasets/d/rows", rows=[{"x": 7, "y": "c0"}])
    assert cells_of(client, "x") == [39.5, 40, 2.25] * 2 + [7]
    reply = client.post("/datasets/d/rows", content=as_csv("x", ["4 lb"]), headers=CSV)
    assert "'4 lb' at line 2" in reply.json()["detail"]


def test_a_few_sizes_that_recur_are_classes():
    assert load(as_csv("x", ["36 months", "60 months"] * 5), Roles("x"))[0].task == "classification"


@pytest.mark.parametrize("spelling", ["13/4/{}", "13-Apr-{}", "13APR{}:10:15:30", "Apr-{}"])
def test_nobody_is_born_in_the_future(client, spelling):
    cells = [spelling.format(year) for year in ("53", "68", "84", "04")]
    content = as_csv("Date of Birth", cells)
    column = client.put("/datasets/d?target=y", content=content).json()["columns"][0]
    assert (column["first"][:7], column["last"][:7]) == ("1953-04", "2004-04")
    client.put("/models/m", json={"dataset": "d", "k": 1, "features": ["Date of Birth"]})
    for row, cell in enumerate(cells):
        reply = client.ask("/models/m/predict", rows=[{"Date of Birth": cell}])
        assert reply["predictions"] == [f"c{row}"]
    client.post("/datasets/d/rows", content=content, headers=CSV).raise_for_status()
    assert client.get("/datasets/d").json()["columns"][0]["last"][:4] == "2004"


def test_years_on_both_sides_of_1969_need_four_digits():
    assert load(as_csv("due", ["13/4/28", "13/4/55"]))[0].columns[0].type == "date"
    with pytest.raises(InvalidInputError, match=r"'13/4/65' at line 3.*four digits"):
        load(as_csv("hired", ["13/4/72", "13/4/65"]))


def test_an_append_in_another_unit_is_refused(client):
    client.put("/datasets/d?target=y", content=as_csv("x", ["39.5 mm", "40 mm"]))
    reply = client.post("/datasets/d/rows", content=as_csv("x", ["4 cm"]), headers=CSV)
    assert "'4 cm' at line 2" in reply.json()["detail"]


@pytest.mark.parametrize(
    "cells",
    [
        *(["-", "+"], ["-", "***", "*"], ["1", "2", "3+"] * 3, ["０１", "０２"]),
        [f"{row}{seat}" for row in range(1, 12) for seat in "AB"],
        [f"{hour}.30 {half}" for hour in range(1, 13) for half in ("am", "pm")],
    ],
)
def test_signs_grades_and_codes_are_levels(cells):
    assert [row["x"] for row in load(as_csv("x", cells))[1]] == cells


@pytest.mark.parametrize(
    "cells",
    [
        *(["$10", "€20"], ["$1.5M", "€2M"], ["12%", "15"], ["1.5", "<0.5", "2.5"]),
        ["2.5 kg", "300 g"],
        *(
            [f"{n}.25{ends[n % 2]}" for n in range(24)]
            for ends in [(" Cr", " Dr"), ("", " p"), "Mk"]
        ),
    ],
)
def test_quantities_that_are_not_all_numbers_are_refused(cells):
    with pytest.raises(InvalidInputError, match="`category`"):
        load(as_csv("x", cells))
    with pytest.raises(InvalidInputError, match="`task`"):
        load(as_csv("x", cells), Roles("x"))
    assert [row["x"] for row in load(as_csv("x", cells), Roles("y", category=("x",)))[1]] == cells


@pytest.mark.parametrize("n_rows", [1, 30])
@pytest.mark.parametrize("cell", DATES)
def test_a_date_is_read_in_any_usual_spelling(client, cell, n_rows):
    reply = client.put("/datasets/d?target=y", content=as_csv("date", [cell] * n_rows)).json()
    assert reply["columns"][0]["first"] == DATES[cell]


@pytest.mark.parametrize("cells", [["1614816000"], ["1614816000000"] * 30])
def test_a_count_since_1970_is_a_date_on_request(client, cells):
    assert load(as_csv("date", cells))[0].columns[0].type == "number"
    reply = client.put("/datasets/d?target=y&date=x", content=as_csv("x", cells)).json()
    assert reply["columns"][0]["first"] == "2021-03-04"


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        (["order_date", "Date of Birth", "ShipDate", "created_at", "to_date"], "date"),
        (["sales_to_date", "SpendToDate", "balance at date", "due_date_amount"], "number"),
        (["add_on", "opened", "day", "date_diff", "Year-to-date"], "number"),
    ],
)
def test_only_the_name_of_a_date_makes_a_count_of_days_one(names, kind):
    for name in names:
        schema, _, warnings = load(as_csv(name, [36000, 41250, 45000]))
        assert (schema.columns[0].type, "date_inferred" in warnings) == (kind, kind == "date"), name


@pytest.mark.parametrize("marker", ["-", "NaT", "0000-00-00"])
def test_a_marker_among_dates_is_a_missing_cell(client, marker):
    content = as_csv("x", ["2021-03-04", marker])
    reply = client.put("/datasets/d?target=y", content=content).json()
    assert [warning["code"] for warning in reply["warnings"]] == ["read_as_missing"]
    client.post("/datasets/d/rows", content=content, headers=CSV)
    assert cells_of(client, "x") == ["2021-03-04", None] * 2


@pytest.mark.parametrize(
    ("cell", "kind"), [("20-11-15", "category"), ("2021-02", "category"), ("2021-02-03", "date")]
)
def test_short_cells_under_the_name_of_a_code_are_no_dates(cell, kind):
    assert load(as_csv("order", [cell] * 3))[0].columns[0].type == kind


def test_a_space_in_a_name_matches_an_underscore(client):
    client.put("/datasets/d?target=y", content=as_csv("net_kg", [1.5]))
    client.post("/datasets/d/rows", content=as_csv("Net Kg", [2.5]), headers=CSV)
    assert cells_of(client, "net_kg") == [1.5, 2.5]


def test_genotypes_stay_apart(client):
    reply = client.put("/datasets/d?target=x", content=as_csv("x", ["AABB", "AaBb", "aabb"]))
    assert reply.json()["classes"] == ["AABB", "AaBb", "aabb"]


@pytest.mark.parametrize("cell", ["44259", "20210304", "1-2-3", "5 May", "May", "10:30", "Mary 21"])
def test_other_cells_are_no_dates(cell):
    assert load(as_csv("x", [cell] * 3))[0].columns[0].type != "date"


@pytest.mark.parametrize(
    "cells", [["Dec-20", "Jan-21", "Apr-21"], ["Q4 2020", "Q1 2021", "Q2 2021"]]
)
@pytest.mark.parametrize("role", ["date", "category"])
def test_months_and_quarters_compare_in_time(client, cells, role):
    client.put(f"/datasets/d?target=y&{role}=x", content=as_csv("x", cells))
    assert cells_of(client, "x", where=json.dumps({"x": {"lte": cells[1]}})) == cells[:2]


@pytest.mark.parametrize(
    ("labels", "missing", "classes"),
    [
        (["Yes", "NA", "No"], None, ["No", "Yes"]),
        (["YES", "NA", "NO"], None, ["NO", "YES"]),
        (["Yes", "NA", "No"], "", ["NA", "No", "Yes"]),
        (["EMEA", "NA", "APAC"], None, ["APAC", "EMEA", "NA"]),
        (["FR", "NA", "DE"], None, ["DE", "FR", "NA"]),
        (["fr", "na", "de"], None, ["de", "fr", "na"]),
        (["NY", "NA", "DE"], None, ["DE", "NY"]),
        (["K", "Na", "NA", "Ca"], None, ["Ca", "K", "Na"]),
        (["K", "Na", "Ca"], "Na", ["Ca", "K"]),
        (['"Yes"', '"NA"', '"No"'], None, ["NA", "No", "Yes"]),
        (['"Yes"', "NA", '"No"'], None, ["No", "Yes"]),
    ],
)
def test_na_is_a_class_only_where_the_file_shows_that(client, labels, missing, classes):
    content = '"x","y"\n' + "".join(f"{x}.5,{label}\n" for x, label in enumerate(labels))
    params = {"target": "y"} | ({} if missing is None else {"missing": missing})
    client.put("/datasets/d", params=params, content=content)
    reply = client.post("/datasets/d/rows", content=content, headers=CSV).json()
    assert (reply["classes"], reply["class_counts"]) == (classes, [2] * len(classes))


@pytest.mark.parametrize("word", ["Na", "Nan", "None"])
def test_a_word_that_resembles_a_marker_is_a_level_by_every_way_in(client, word):
    client.put("/datasets/d?target=y", content="x,y\nK,K\nCa,Ca\n")
    client.post("/datasets/d/rows", content=f"x,y\n{word},{word}\n,K\n", headers=CSV)
    assert cells_of(client, "x") == ["K", "Ca", word, None]
    assert cells_of(client, "y", where=json.dumps({"x": word})) == [word]
    assert client.ask("/predict", dataset="d", k=1, rows=[{"x": f" {word}"}])["predictions"] == [
        word
    ]


def test_an_export_gives_the_same_levels_in_a_new_dataset(client):
    rows = [{"x": 1.5, "kind": level, "y": level} for level in ["NA", "null", "other", None]]
    client.ask("/datasets", name="old", rows=rows, target="y")
    client.put("/datasets/d?target=y", content=client.get("/datasets/old/rows?format=csv").content)
    assert cells_of(client, "kind") == cells_of(client, "y") == ["NA", "null", "other", None]


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (np.arange(130) % 26, "classification"),
        (np.random.default_rng(0).integers(26, size=500), "classification"),
        (np.random.default_rng(0).negative_binomial(8, 0.45, 500), "regression"),
        (np.arange(130), "regression"),
    ],
)
def test_libsvm_labels_are_classes_if_they_are_equally_common(labels, task):
    assert load("".join(f"{label} 1:0.5 2:1\n" for label in labels))[0].task == task
