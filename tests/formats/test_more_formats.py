import gzip
import io
import random
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from nearkin.core.ingest import Roles
from nearkin.errors import InvalidInputError, TooLargeError
from tests.formats.samples import ROOMY, TIGHT, arrow, load, parquet, workbook, zipped

ROWS = [{"x": 1.5, "y": "a"}, {"x": 2.5, "y": "b"}]
CSV = b"x,y\n1.5,a\n2.5,b\n"
FRAME = pd.DataFrame(ROWS)
ARFF = "% A note\n@relation r\n@attribute x numeric\n@attribute y {a,b}\n@data\n1.5,a\n2.5,b\n"


def npy(array):
    sink = io.BytesIO()
    np.save(sink, array)
    return sink.getvalue()


def ods(rows, repeats=1):
    def cell(value):
        kind = "string" if isinstance(value, str) else f'float" office:value="{value}'
        return (
            f'<table:table-cell office:value-type="{kind}">'
            f"<text:p>{value}</text:p></table:table-cell>"
        )

    start = f'<table:table-row table:number-rows-repeated="{repeats}">'
    body = "".join(f"{start}{''.join(map(cell, row))}</table:table-row>" for row in rows)
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    content = (
        f"<office:document-content {spaces}><office:body><office:spreadsheet>"
        '<table:table table:name="S">'
        f"{body}</table:table></office:spreadsheet></office:body></office:document-content>"
    )
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    parts = {"mimetype": kind, "META-INF/manifest.xml": "<m/>", "content.xml": content}
    return zipped(parts, zipfile.ZIP_STORED)


def rewritten(book, old, new):
    with zipfile.ZipFile(io.BytesIO(book)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in part for part in parts.values())
    return zipped({name: part.replace(old, new) for name, part in parts.items()})


FILES = {
    "gzip": (gzip.compress(CSV), None),
    "zip": (zipped({"d/t.json": FRAME.to_json(), "__MACOSX/._t.json": "x"}), None),
    "aligned": ("    x   y \r\n  1.5   a\r\n  2.5   b\r\n", None),
    "single quotes": ("'x','y'\n'1.5','a'\n'2.5','b'\n", None),
    "arff": (ARFF, "arff"),
    "npy": (npy(np.array([(1.5, "a"), (2.5, "b")], [("x", ">f8"), ("y", "U1")])), "npy"),
    "ods": (ods([["x", "y"], [1.5, "a"], [2.5, "b"]]), "ods"),
    "columns": (FRAME.to_json(), "json"),
    "split": (FRAME.to_json(orient="split"), "json"),
}


@pytest.mark.parametrize("kind", FILES)
def test_each_kind_of_file_gives_the_same_rows(kind):
    data, format = FILES[kind]
    assert load(data, format=format)[1:] == load(data)[1:] == (ROWS, {})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", FILES)
def test_a_damaged_file_gives_only_the_service_errors(kind):
    (whole, format), rng, refused = FILES[kind], random.Random(0), 0
    for _ in range(100):
        data = bytearray(whole.encode() if isinstance(whole, str) else whole)
        data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            load(data[: rng.choice([None, rng.randrange(len(data))])], None, TIGHT, format=format)
        except (InvalidInputError, TooLargeError):
            refused += 1
    assert refused > 30


@pytest.mark.parametrize("gap", " ,\t")
def test_the_row_names_of_r_are_kept_but_are_no_feature(gap):
    text = '"x"|"y"\n"Mazda RX4"|1.5|"a"\n"Fiat, 128"|2.5|"b"\n'.replace("|", gap)
    schema, rows, _ = load(text)
    assert schema.feature_names == ("x",)
    assert rows == [{"x0": "Mazda RX4"} | ROWS[0], {"x0": "Fiat, 128"} | ROWS[1]]


def test_arff_keeps_its_declared_types():
    text = "@relation r\n@attribute k {1,2}\n@attribute x real\n@attribute y {0,1}\n"
    text += "@data\n1,?,0\n?,2,1\n"
    schema, rows, warnings = load(text, format="arff")
    assert [column.type for column in schema.columns] == ["category", "number", "target"]
    assert (rows, warnings) == ([{"k": 1, "x": None, "y": 0}, {"k": None, "x": 2, "y": 1}], {})


def test_libsvm_has_zeros_for_absent_features():
    rows = load("+1 1:0.5 3:2\r-1 2:1\r", format="libsvm")[1]
    assert rows == [{"y": 1, "x1": 0.5, "x2": 0, "x3": 2}, {"y": -1, "x1": 0, "x2": 1, "x3": 0}]


def test_a_matrix_without_a_target_shows_its_names():
    with pytest.raises(InvalidInputError, match="'x0', 'x1'"):
        load(npy(np.eye(2)), format="npy")
    assert load(npy(np.array([[1, 2], [3, 4]])), Roles("x1"), format="npy")[1][1] == {
        "x0": 3,
        "x1": 4,
    }


@pytest.mark.parametrize(
    ("data", "format", "cause"),
    [
        (npy(np.array([[1, "a"]], object)), "npy", "no Python objects"),
        (zipped({"a.csv": CSV, "b.csv": CSV}), None, "one file"),
        (ARFF.replace("numeric", "relational"), "arff", "remove it"),
        (ARFF, "csv", "`format` to arff"),
        (ARFF + "3,a,9\n", "arff", "line 8"),
        ("1 1:2 2:3\n", "csv", "`format` to libsvm"),
        ("x,z,y\n1,2,a\n3,4\n", None, "line 3"),
    ],
    ids=range(7),
)
def test_a_refusal_names_its_cause(data, format, cause):
    with pytest.raises(InvalidInputError, match=cause):
        load(data, format=format)


@pytest.mark.parametrize(
    ("make", "format"),
    [
        (lambda: gzip.compress(b"0" * 2 * 10**7, 1), None),
        (lambda: zipped({"a.csv": b"0" * 2 * 10**7}), None),
        (lambda: "1 99999:1\n" * 100, "libsvm"),
        (lambda: ods([[1, 2]], 10**6), "ods"),
    ],
)
def test_a_small_file_that_expands_too_far_is_refused(make, format):
    with pytest.raises(TooLargeError):
        load(make(), limits=TIGHT, format=format)


def test_the_upload_limit_holds_once_expanded():
    with pytest.raises(TooLargeError, match="expands"):
        load(gzip.compress(CSV), limits=replace(ROOMY, max_file_bytes=len(CSV) - 1))


@pytest.mark.parametrize(
    ("data", "format", "code"),
    [
        ("x,y\n1.5,a\nx,y\n2.5,b\n", None, "repeated_header"),
        (CSV + b"Source: the census\n", None, "footnote_skipped"),
        (CSV + b"\nSource: Smith, Jones, 2020\n", None, "footnote_skipped"),
        (CSV + b",Source: the census\n", None, "footnote_skipped"),
        (
            workbook([["x", "y"], [1.5, "a"], [2.5, "b"], ["See the notes"]]),
            "xlsx",
            "footnote_skipped",
        ),
    ],
    ids=range(5),
)
def test_rows_that_are_not_data_are_passed_over(data, format, code):
    _, rows, warnings = load(data, format=format)
    assert (rows, list(warnings)) == (ROWS, [code])


@pytest.mark.parametrize("end", [",7,36\n", "Total,7,36\nSource: the census,,\n"])
def test_a_total_gets_a_warning(end):
    assert "line 4" in load("name,x,y\na,3,16\nb,4,20\n" + end)[2]["total_row"]


def test_a_last_row_with_gaps_is_no_footnote():
    assert load("city,x,z,y\nParis,1,2,a\nNew York,,,b\n")[1][1]["city"] == "New York"


def test_an_unknown_error_cell_counts_as_empty():
    book = rewritten(workbook([["x", "y"], [1.5, "a"], ["#REF!", "b"]]), b"#REF!", b"#SPILL!")
    _, rows, warnings = load(book, format="xlsx")
    assert ([row["x"] for row in rows], list(warnings)) == ([1.5, None], ["error_cells"])


def test_an_uncalculated_formula_is_not_zero():
    book = workbook([["x", "y"], [1.5, "a"], ["=A2*2", "b"]])
    with zipfile.ZipFile(io.BytesIO(book)) as archive:
        empty = b"<v />" if b"<v />" in archive.read("xl/worksheets/sheet1.xml") else b"<v></v>"
    assert load(rewritten(book, b'r="A3"', b'r="A3" t="str"'))[1][1]["x"] is None
    book = rewritten(book, empty, b"<v>0</v>")
    assert load(rewritten(book, b'fullCalcOnLoad="1"', b""))[1][1]["x"] == 0
    with pytest.raises(InvalidInputError, match="no saved result"):
        load(book)


def test_decimal_commas_leave_the_text_of_a_sheet_alone():
    book = workbook([["n", "c", "y"], ["1.234", "1.10", "a"], [1.234, "x", "b"], ["2,5", "x", "b"]])
    rows = load(book, format="xlsx", decimal=",")[1]
    assert [(row["n"], row["c"]) for row in rows] == [(1234, "1.10"), (1.234, "x"), (2.5, "x")]


@pytest.mark.parametrize("write", [parquet, arrow])
def test_pandas_codes_periods_and_indexes_are_not_numbers(write):
    frame = FRAME.assign(
        k=pd.Categorical([10, 20]), p=pd.period_range("2020-01", periods=2, freq="M")
    )
    frame.index = pd.Index([7, 3], name="customer")
    schema = load(write(pa.Table.from_pandas(frame)), format=write.__name__)[0]
    assert [schema.by_name[name].type for name in ("k", "p", "customer")] == [
        "category",
        "ignore",
        "ignore",
    ]


@pytest.mark.parametrize("end", ["", "Source: the census,,,\n"])
@pytest.mark.parametrize(
    "last", [["New York City", None, None, "a"], [None, None, None, "great white shark"]]
)
def test_a_last_row_with_gaps_and_several_words_is_data(last, end):
    line = ",".join(cell or "" for cell in last)
    _, rows, warnings = load(f"c,x,z,y\nParis,1,2,a\nRome,3,4,b\n{line}\n{end}")
    assert [list(row.values()) for row in rows[2:]] == [last]
    assert ("footnote_skipped" in warnings) == bool(end)


@pytest.mark.parametrize("end", ["Source: the census, 2020\n", "Notes,\nSee the census,\n"])
def test_a_footnote_with_the_width_of_the_table_is_skipped(end):
    _, rows, warnings = load(CSV.decode() + end)
    assert (rows, list(warnings)) == (ROWS, ["footnote_skipped"])


@pytest.mark.parametrize(("cell", "value"), [('"a, b"', "a, b"), ('"c"', "c"), ("'tis", "'tis")])
def test_a_chance_pair_of_apostrophes_does_not_set_the_quote(cell, value):
    rows = load("c,y\n'ok',a\n" + "p,b\n" * 1000 + f"{cell},a\n")[1]
    assert (rows[0]["c"], rows[-1]["c"]) == ("'ok'", value)


def test_a_few_cells_may_be_in_single_quotes():
    assert load("c,y\n'a, b',a\n" + "p,b\n" * 1000)[1][0] == {"c": "a, b", "y": "a"}


def test_apostrophes_in_two_cells_do_not_join_them():
    assert load("c,y\n'Tis,the dogs'\nb,cats\n")[1][0] == {"c": "'Tis", "y": "the dogs'"}


@pytest.mark.parametrize("gap", [",", ", "])
def test_arff_quotes_may_start_after_the_first_row(gap):
    text = ARFF.replace("{a,b}", "{a,'b c'}").replace(",a\n", f"{gap}a\n")
    rows = load(text.replace(",b\n", f"{gap}'b c'\n"), format="arff")[1]
    assert [row["y"] for row in rows] == ["a", "b c"]
