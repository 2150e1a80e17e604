"""Files that hold one table amid other rows, or in another program's format."""

import datetime
import io
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from nearkin.core.ingest import Roles
from nearkin.errors import InvalidInputError, TooLargeError
from nearkin.formats import ReadLimits
from tests.formats.samples import load, workbook

NAMES = ["town", "age", "kg", "y"]
GRID = [["Ely" if i % 3 else "Rye", 20 + 7 * i % 31, 10.5 + i, "nb"[i % 2]] for i in range(12)]
ROWS = [dict(zip(NAMES, row, strict=True)) for row in GRID]
AGES, KGS = (sum(row[j] for row in GRID) for j in (1, 2))
QUESTIONS = ["Where do you live?", "How old are you?", "Your weight", "Again?"]
LAYOUTS = {
    "qualtrics": ([NAMES, QUESTIONS, ['{"ImportId":"QID1"}'] * 4, *GRID], "header_rows"),
    "questions": ([NAMES, QUESTIONS, *GRID], "header_rows"),
    "survey monkey": ([NAMES, ["Response", "Open-Ended Response"] * 2, *GRID], "header_rows"),
    "rules": ([NAMES, ["----", "---", "--", "-"], *GRID, ["====="], ["Footnotes"]], "header_rows"),
    "units": ([NAMES, ["", "%", "$", ""], *GRID], "header_rows"),
    "groups of names": ([["Who", "", "How", "Result"], NAMES, *GRID], "title_skipped"),
    "fields above": ([["Account", 12, "x"], ["From", "May"], [], NAMES, *GRID], "title_skipped"),
    "long preamble": ([["Read me first"]] * 200 + [NAMES, *GRID], "title_skipped"),
    "total": ([NAMES, *GRID, ["Total", AGES, KGS, ""]], "total_row"),
    "total in another language": ([NAMES, *GRID, ["Razem", AGES, KGS, ""]], "total_row"),
    "bare total": ([NAMES, *GRID, ["", "", KGS, ""]], "total_row"),
    "bare total and mean": ([NAMES, *GRID, ["", 35, KGS, ""]], "total_row"),
    "rounded total": ([NAMES, *GRID, ["Grand Total:", "", KGS + 0.5, "n"]], "total_row"),
    "total and mean": ([NAMES, *GRID, ["Sum", "", KGS, ""], ["Mean", "", 16, ""]], "total_row"),
    "subtotals": (
        [NAMES, *GRID[:2], ["Rye Total", "", 22, ""], *GRID[2:], ["Total", "", KGS, ""]],
        "total_row",
    ),
    "notes": (
        [NAMES, *GRID, [], ["Flags"], [":", "not available"], [], [1, "revised"]],
        "footnote_skipped",
    ),
}


def as_csv(grid, sep=","):
    cells = (['"{}"'.format(c.replace('"', '""')) if '"' in str(c) else c for c in r] for r in grid)
    return "".join(sep.join(map(str, row)) + "\n" for row in cells)


def put(client, content, **options):
    return client.put("/datasets/d", params={"target": "y"} | options, content=content).json()


def assert_every_way_in(client, content, rows, code):
    """Upload, append and score a file that holds `rows`."""
    assert code in [warning["code"] for warning in put(client, content)["warnings"]]
    client.put("/models/m", json={"dataset": "d", "k": 1}).raise_for_status()
    scored = client.post("/models/m/predict", content=content, headers={"Content-Type": "text/csv"})
    assert scored.json()["predictions"] == [row["y"] for row in rows]
    client.post("/datasets/d/rows", content=content, headers={"Content-Type": "text/csv"})
    assert [row["values"] for row in client.get("/datasets/d/rows").json()["rows"]] == 2 * rows


@pytest.mark.parametrize("write", [as_csv, lambda grid: as_csv(grid, ";"), workbook])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_the_table_is_read(client, layout, write):
    grid, code = LAYOUTS[layout]
    assert_every_way_in(client, write(grid), ROWS, code)


def test_comments_are_passed_over_unless_the_last_is_the_header(client):
    comments = "# Monthly means, which may be revised, or not, at times.\n#\n" * 400
    assert_every_way_in(client, comments + as_csv([NAMES, *GRID]), ROWS, "title_skipped")
    assert list(load("# A note\n#" + as_csv([NAMES, *GRID]))[1][0]) == ["#town", *NAMES[1:]]


def test_a_header_of_years_is_found_under_a_title():
    text = '"Source","Survey",\n\n"Area","Code","2021","2022",\n' + '"A","AX","3.1","3.4",\n' * 5
    _, rows, warnings = load(text, Roles("2022"))
    assert (list(rows[0]), list(warnings)) == (["Area", "Code", "2021", "2022"], ["title_skipped"])


def test_each_answer_of_a_question_gets_a_name():
    top = "age,Own?,,y\nOpen-Ended Response,Bicycle,Car,Response\n"
    assert list(load(top + "23,,Car,n\n")[1][0]) == ["age", "Own?", "Own? - Car", "y"]


@pytest.mark.parametrize(
    "last", [["Total", 31, 12.5, "n"], ["Average", 35, 16.0, "n"], [None, 31, 12.5, "n"]]
)
def test_a_last_row_that_sums_up_nothing_is_data(last):
    assert list(load(workbook([NAMES, *GRID, last]))[1][-1].values()) == last


@pytest.mark.parametrize(
    "grid",
    [
        [["x", "y"], *([f"Film {i}", 10.5 + i] for i in range(12)), ["Total Recall", 99.5]],
        [["x", "n", "y"], ["Partial", 1, "a"], ["None", 2, "b"], ["Total", 3, "a"]],
        *(
            [["x", "y"], [word, "rare"], *([cell, "nb"[i % 2]] for i, cell in enumerate(cells * 3))]
            for word, cells in [
                ("Rose Cottage", ["1 High St", "2 High St"]),
                ("Under 18", ["18-24", "25-34"]),
                ("Pending", ["2021-01-15", "2021-01-16"] * 2),
            ]
        ),
        [["x", "y"], [1, "y"], [2, "n"], [3, "y"]],
        [["x", "n", "y"], *(["BP", 1 + i % 3, 1.5 + i] for i in range(15)), ["Total", 9, 2.5]],
        [["text", "y"], *([f"Call me at {i} if you can", "ny"[i % 2]] for i in range(12))],
    ],
)
def test_rows_that_resemble_totals_or_headers_are_data(grid):
    assert [list(row.values()) for row in load(as_csv(grid))[1]] == grid[1:]


@pytest.mark.parametrize("write", [as_csv, workbook])
def test_last_rows_with_gaps_are_data_after_an_empty_row(write):
    rows = load(write([NAMES, *GRID, [], ["Ely", "", "", ""], ["Rye", "", "", "n"]]))[1]
    assert [(row["town"], row["y"]) for row in rows[len(GRID) :]] == [("Ely", None), ("Rye", "n")]


def test_a_row_that_the_total_counts_is_no_subtotal():
    grid = [NAMES, ["Colgate Total", 30, 4.5, "n"], *GRID, ["Total", "", KGS + 4.5, ""]]
    assert [list(row.values()) for row in load(as_csv(grid))[1]] == grid[1:-1]


def test_a_chance_sum_and_a_last_section_of_words_are_data():
    assert len(load("a,b,c,y\n1,1,5,1\n2,2,5,0\n,3,4,1\n")[1]) == 3
    assert len(load("a,b,c,y\np,q,r,s\n\nSouth,,,\np,,r,s\n")[1]) == 3


def test_a_first_row_with_a_word_among_numbers_is_no_header():
    with pytest.raises(InvalidInputError, match="'refused' at line 2"):
        load(as_csv([NAMES, ["Ely", "refused", "refused", "n"], *GRID]))


def test_short_rows_end_in_empty_cells(client):
    grid = [[*row, *["a, b", 5 + i][: i % 3]] for i, row in enumerate(GRID)]
    names = [*NAMES, "memo", "cheque"]
    rows = [dict(zip(names, [*row, None, None], strict=False)) for row in grid]
    assert_every_way_in(
        client, as_csv([names, *grid]).replace("a, b", '"a, b"'), rows, "short_rows"
    )


def test_many_short_rows_are_no_halves_of_broken_ones():
    assert len(load("x,y,memo,cheque\n" + "1,a\n2,b,rent\n3,a,rent,7\n" * 3)[1]) == 9


@pytest.mark.parametrize(
    "rest", ["Ely,2", "Ely,2\n0,3,n\nEly,2,3,n", "El\ny,2,3,n\nEly,2,3,n", "\n2021,2\n2022,3"]
)
def test_damaged_rows_are_not_taken_for_short_ones(rest):
    with pytest.raises(InvalidInputError, match=r"line 1[45].*4 are expected"):
        load(as_csv([NAMES, *GRID]) + rest)


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("x;y\n1250,5;a\n1.200;b\n", [1250.5, 1200]),
        ("x;y\n1,50 kr;a\n2 kr;b\n", [1.5, 2]),
        ("x;y\n1,5;a\n2;b\n", [1.5, 2]),
        ('x,y\n"0,5",a\n"1,25",b\n', [0.5, 1.25]),
        (workbook([["x", "y"], ["1250,5", "a"], [1.25, "b"]]), [1250.5, 1.25]),
    ],
    ids=range(5),
)
def test_a_comma_that_reads_one_way_is_the_decimal_mark(text, numbers):
    assert [row["x"] for row in load(text)[1]] == numbers


def test_the_only_sheet_with_the_target_is_read(client):
    def add_cover(book):
        book.create_sheet("Cover", 0).append(["Exported on Monday"])
        book.create_sheet("Empty", 1)

    def add_copy(book):
        book.copy_worksheet(book["Sheet"])
        add_cover(book)

    assert_every_way_in(client, workbook([NAMES, *GRID], add_cover), ROWS, "other_sheets")
    assert "sheet" in put(client, workbook([NAMES, *GRID], add_copy))["options"]


@pytest.mark.parametrize(
    ("value", "format", "read"),
    [
        (501, "00000", "00501"),
        (5011234, "00000\\-0000", "00501-1234"),
        (501, "0", 501),
        (datetime.timedelta(hours=33, minutes=5), "[h]:mm:ss", 119_100),
        (datetime.timedelta(seconds=75.5), "mm:ss.0", 75.5),
        (datetime.time(9, 5), "h:mm", "09:05:00"),
    ],
)
def test_a_cell_is_read_as_its_format_shows_it(value, format, read):
    def change(book):
        book.active["A2"].number_format = format

    assert load(workbook([["x", "y"], [value, "a"]], change))[1][0]["x"] == read


def test_a_merged_cell_counts_for_each_of_its_rows():
    def change(book):
        book.active.merge_cells("B3:B4")

    assert load(workbook([[None, *row] for row in [NAMES, *GRID]], change))[1] == ROWS


def test_a_formula_without_a_result_is_refused_unless_it_is_a_total():
    assert load(workbook([NAMES, *GRID, ["Total", "=SUM(B2:B13)"]]))[1] == ROWS
    with pytest.raises(InvalidInputError, match=r"row 14 .* no saved result"):
        load(workbook([NAMES, *GRID, ["Ely", "=B2*2", 1, "n"]]))


def test_arff_has_escapes_strings_and_dates():
    text = (
        "@relation r\n@attribute 'the shop' {'Baker\\'s, Inc','Süd'}\n@attribute s string\n"
        "@attribute iso date\n@attribute own date 'dd/MM/yyyy'\n@attribute y {a,b}\n@data\n"
        "'Baker\\'s, Inc', '?', 2021-09-19T21:15:02, 03/04/2021, a % a note\nSüd,?,?,?,b\n"
    )
    schema, rows, _ = load(text)
    assert [column.type for column in schema.features] == ["category"] * 2 + ["date"] * 2
    assert [list(row.values()) for row in rows] == [
        ["Baker's, Inc", "?", "2021-09-19T21:15:02", datetime.datetime(2021, 4, 3), "a"],
        ["Süd", None, None, None, "b"],
    ]


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_npy_may_have_any_names():
    np.save(file := io.BytesIO(), np.array([(1.5, "a")], [("重さ", "f8"), ("y", "U1")]))
    assert load(file.getvalue())[1] == [{"重さ": 1.5, "y": "a"}]


@pytest.fixture(params=["sav", "dta", "xport"])
def statistical(request, tmp_path):
    frame = pd.DataFrame({"scale": [1, 3, 5], "age": [30, None, 41.5], "y": [0, 1, 1]})
    labels = {"scale": {1: "poor", 5: "good"}, "y": {0: "No", 1: "Yes"}}
    given = {"variable_value_labels": labels}
    if request.param == "xport":
        frame, given = frame.replace({"y": labels["y"]}), {}
    getattr(pyreadstat, f"write_{request.param}")(frame, tmp_path / "file", **given)
    return (tmp_path / "file").read_bytes()


def test_statistical_files_are_read_with_their_labels(statistical):
    rows = [list(row.values()) for row in load(statistical)[1]]
    assert rows == [[1, 30, "No"], [3, None, "Yes"], [5, 41.5, "Yes"]]
    with pytest.raises(TooLargeError):
        load(statistical, limits=ReadLimits(10**6, 2, 9))


def test_a_statistical_file_that_is_cut_off_is_refused(statistical):
    with pytest.raises(InvalidInputError, match="check that it is whole"):
        load(statistical[:300])


def test_a_statistical_file_that_expands_too_far_is_refused(tmp_path):
    pyreadstat.write_sav(pd.DataFrame({"x": np.zeros(10**5)}), tmp_path / "f", compress=True)
    with pytest.raises(TooLargeError):
        load((tmp_path / "f").read_bytes(), limits=ReadLimits(10**6, 10**6, 9))


def test_a_server_without_the_extra_names_it(statistical, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InvalidInputError, match=r"\[stats\]"):
        load(statistical)


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0", "is an image"),
        (b"%PDF-1.7\n", "is a PDF"),
        (b"<!DOCTYPE html>\n<html>", "is an HTML"),
        ("店,y\n東京,a\n".encode("cp932"), "`encoding`.*cp932"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_for_what_it_is(data, named):
    with pytest.raises(InvalidInputError, match=named):
        load(data)
