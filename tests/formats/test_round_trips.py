"""An export can be read back, and a scored file has a line for each of its rows."""

import csv
import io
import itertools

import pandas as pd
import pytest

from tests.formats.samples import workbook

CSV = {"Content-Type": "text/csv"}
ODD = ["".join(marks) + "4x" for n in (1, 2, 3) for marks in itertools.product("'+-=@", repeat=n)]


def rows_of(client, name):
    return [row["values"] for row in client.get(f"/datasets/{name}/rows?limit=999").json()["rows"]]


def test_a_csv_export_gives_the_same_cells_and_no_formulas(client):
    cells = ["+4420794601", "-5", "'-5", "-", "'", "'tis", *ODD]
    rows = [{"@id": cell, "=kind": cell, "note": f"\t{cell}", "y": cell} for cell in cells]
    roles = {"target": "y", "id": "@id", "category": ["=kind"], "ignore": ["note"]}
    roles["task"] = "classification"
    client.ask("/datasets", name="d", rows=rows, **roles)
    exported = client.get("/datasets/d/rows?format=csv").text
    shown = set(itertools.chain.from_iterable(csv.reader(io.StringIO(exported))))
    assert {cell for cell in shown if cell[0] in "=+-@\t"} == {"-5", "-"}
    client.post("/datasets/d/rows", content=exported, headers=CSV).raise_for_status()
    client.put("/datasets/copy", params=roles, content=exported).raise_for_status()
    assert rows_of(client, "d") == rows_of(client, "copy") == rows


def test_appending_an_export_changes_no_cell_that_csv_would_read_otherwise(client):
    keys, texts = [" a", "a", "b ", "NA"], ["NA", "null", "two words", None]
    rows = [{"id": i, "text": t, "kind": t, "y": "?"} for i, t in zip(keys, texts, strict=True)]
    client.ask("/datasets", name="d", rows=rows, target="y", id="id", text=["text"])
    exported = client.get("/datasets/d/rows?format=csv").text
    client.post("/datasets/d/rows", content=exported, headers=CSV).raise_for_status()
    assert rows_of(client, "d") == rows


@pytest.fixture
def score(client):
    rows = [
        {"town": t, "x": x, "y": y}
        for t, x, y in [("a", 0, "lo"), ("b", 8, "hi"), (None, 4, "gap")]
    ]
    client.ask("/datasets", name="d", rows=rows, target="y")
    client.put("/models/m", json={"dataset": "d", "k": 1})
    return lambda content, **options: client.post(
        "/models/m/predict", content=content, params=options
    ).json()


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(("sep", "end"), [(",", "\n"), (";", "\r\n"), ("\t", "\n")])
def test_a_row_of_bare_separators_gets_its_prediction(score, sep, end, header):
    frame = pd.DataFrame({"town": [None, "a", None, "b", None], "x": [None, 0, None, 8, None]})
    content = frame.to_csv(sep=sep, lineterminator=end, index=False, header=header)
    assert score(content, header=header)["predictions"] == ["gap", "lo", "gap", "hi", "gap"]


def test_a_blank_line_is_no_row_and_errors_still_count_it(score):
    assert score("town,x\n\na,0\n  \n,\n\nb,8\n\n\n")["predictions"] == ["lo", "gap", "hi"]
    assert "at line 7" in score('town,x\n\n"a\n",0\n,\n\nb,eight\n')["detail"]


def test_an_empty_row_of_a_sheet_gets_its_prediction(score):
    content = workbook([["town", "x"], ["a", 0], [None, None], ["b", 8]])
    assert score(content, format="xlsx")["predictions"] == ["lo", "gap", "hi"]


def test_no_query_is_passed_over_as_a_note_or_a_header(score):
    assert len(score("town,x\na,0\nb,8\nNote: a new town,\n")["predictions"]) == 3
    assert len(score("x,town\n0,a\n8,b\nSource: our own survey,\n")["predictions"]) == 2
    assert "at line 3" in score("town,x\na,0\ntown,x\nb,8\n")["detail"]
    assert score("town,x,more\na,0,1\n,\nb,8,1\n")["predictions"] == ["lo", "gap", "hi"]
