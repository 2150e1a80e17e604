import json
from contextlib import nullcontext

import numpy as np
import pytest

from nearkin.core.ingest import Roles, conform
from nearkin.errors import InvalidInputError, TooLargeError
from nearkin.formats import FileOptions, ReadLimits, delimited, read_file
from tests.formats.samples import ROOMY, TIGHT, load

CLEAN = 'size,place,y\n1.5,"Café, north",a\n-2,south,b\n,south,a\n'
ROWS = [
    {"size": 1.5, "place": "Café, north", "y": "a"},
    {"size": -2.0, "place": "south", "y": "b"},
    {"size": None, "place": "south", "y": "a"},
]


def separated_by(separator):
    return CLEAN.replace(",", separator).replace(f"é{separator.strip(' ')} ", "é, ")


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no final line end": CLEAN.rstrip(),
    "semicolons": separated_by(";"),
    "tabs": separated_by("\t"),
    "decimal commas": separated_by(";").replace("1.5", "1,5"),
    "bars": separated_by("|"),
    "spaces after separators": 'size, place, y\n1.5, "Café, north", a\n-2, south, b\n, south, a',
    "space before a quote": CLEAN.replace(',"', ', "'),
    "spaces around cells": CLEAN.replace("-2,south,b", " -2 , south\u00a0, b "),
    "spaces in the header": CLEAN.replace("size,", " size ,"),
    "blank lines": "\n" + CLEAN.replace("b\n", "b\n\n   \n") + "\n\n",
    "rows of separators": CLEAN + ",,\n,,,,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the header": CLEAN.replace("y\n", "y,\n"),
    "trailing separator in the rows": CLEAN.replace("a\n", "a,\n").replace("b\n", "b,\n"),
    "title": "Survey of 2020\n\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "separator line": "sep=;\n" + separated_by(";"),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "typographic minus": CLEAN.replace("-2", "−2"),
    "exponents": CLEAN.replace("1.5", "15E-1"),
    **{
        word: CLEAN.replace("\n,", f"\n{word},")
        for word in ["NA", "n/a", "#N/A", "nan", "NULL", "?"]
    },
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_gives_the_clean_result(form):
    assert load(SAME[form])[:2] == (load(CLEAN)[0], ROWS)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", [separated_by("\t"), json.dumps(ROWS)], ids=["tabs", "json"])
def test_a_byte_order_mark_names_the_encoding(text, encoding):
    data = ("\ufeff" + text).encode(encoding)
    assert load(data)[1] == ROWS
    with pytest.raises(InvalidInputError, match="not UTF-16"):
        load(data[:-1])


@pytest.mark.parametrize(
    ("data", "named", "options"),
    [
        (CLEAN.encode("cp1252"), "line 2.*`encoding`", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-32"), "`encoding`", {"encoding": "utf-32"}),
        (CLEAN.encode("utf-16-le"), "`encoding`", {"encoding": "utf-16-le"}),
        (CLEAN.replace("1.5", '"1,5"'), "'1,5' at line 2.*`decimal`", {"decimal": ","}),
        (separated_by("~"), "`delimiter`", {"delimiter": "~"}),
        ("made by,me\n" + CLEAN, "line 2.*`skip`", {"skip": 1}),
        ("shape,shape,class\n" + CLEAN, "'shape'.*`skip`", {"skip": 1}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(data, named, options):
    with pytest.raises(InvalidInputError, match=named):
        load(data)
    assert load(data, **options)[1] == ROWS


@pytest.mark.parametrize(
    ("data", "named"),
    [
        ("", "empty"),
        ("\n \n", "no rows"),
        ("x,y\n", "no rows"),
        ("x,y\n,\n", "no rows"),
        ("x,x,y\n1,2,a", "named 'x'"),
        ("x,y\n" + "1,a\n" * 2000 + "1,a,b\n", "line 2002.*3 cells where 2"),
        ('x,y\n"two\nlines",a\n\n1,ab\n1\n', "line 6.*1 cells where 2"),
        ("x,y\n1,a,b,c,d\n2,b\n", "line 2"),
        ('x,y\n1,a\n2,"b\n3,c\n', "line 3 opens a quote"),
        ('x,y\n1,"a\n2,b\n3,"c\n', "line 2 opens a quote"),
        ("x,y\n1,a\ninf,b\n", "'inf' at line 3.*finite"),
        ("x,y\n1,a\n1e999,b\n", "line 3.*finite"),
        ('x,y\n1,"a\nb"\n\n  \n' + "1,a\n" * 20 + "ca. 2,b\n", "'ca. 2' at line 26.*`category`"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(data, named):
    with pytest.raises(InvalidInputError, match=named):
        load(data)


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "nope"},
        {"encoding": "hex"},
        {"delimiter": "ab"},
        {"delimiter": '"'},
        {"decimal": ";"},
        {"skip": -1},
        {"skip": 10**30},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(InvalidInputError, match=f"`{next(iter(options))}`"):
        load(CLEAN, **options)


def test_apostrophes_hashes_and_inner_quotes_are_plain_text():
    _, rows, _ = load("x,y\n'tis,a\n#2,b\n5\" nail,a\nit',b\n")
    assert [row["x"] for row in rows] == ["'tis", "#2", '5" nail', "it'"]


def test_what_is_passed_over_gets_a_warning():
    assert "line 3" in load(SAME["title"])[2]["title_skipped"]
    assert "line 4" in load(CLEAN.replace("b\n", "b\n,,\n"))[2]["empty_rows"]
    assert not load(CLEAN)[2]


def test_a_header_of_numbers_names_the_option():
    with pytest.raises(InvalidInputError, match="`header`"):
        load("1,2,a\n3,4,b\n", Roles("a"))
    assert len(load("0,1,2\n3,4,b\n", Roles("2"))[1]) == 1
    _, rows, _ = load("1,2,a\n3,4,b\n", Roles("x2"), header=False)
    assert rows == [{"x0": 1, "x1": 2, "x2": "a"}, {"x0": 3, "x1": 4, "x2": "b"}]


@pytest.mark.parametrize(
    ("content", "target", "is_refused"),
    [
        ("red,small,no\nred,large,yes\nblue,small,no\n", "no", True),
        ("ham,see you soon\nspam,win a prize\nham,on my way\n", "ham", True),
        ("7,red,Oslo,no\n8,blue,Rome,yes\n9,green,Bonn,no\n", "no", True),
        ("kind,size,y\nkind,large,yes\nstern,small,no\n", "y", False),
        ("Email,Phone,y\nEmail,,yes\n,Phone,no\nEmail,Phone,no\n", "y", False),
        ("color,y\nred,yes\ncolor,y\nblue,no\n", "y", False),
    ],
)
def test_a_header_whose_cells_come_again_names_the_option(content, target, is_refused):
    with pytest.raises(InvalidInputError, match="`header`") if is_refused else nullcontext():
        load(content, Roles(target))
    assert load(content, Roles(target), is_header_given=True)[0].target_name == target


def test_an_unnamed_index_column_is_kept_but_is_no_feature():
    schema, rows, warnings = load(",x,y\n0,5,a\n1,6,b\n")
    assert [column.name for column in schema.features] == ["x"]
    assert list(rows[1].values()) == ["1", 6, "b"]
    assert "no name" in warnings["ignore_inferred"]


def test_limits_are_enforced():
    for limits in (ReadLimits(10, 9, 9), ReadLimits(10**6, 2, 9), ReadLimits(10**6, 9, 2)):
        with pytest.raises(TooLargeError):
            load(CLEAN, limits=limits)
    assert load(CLEAN, limits=ReadLimits(10**6, 3, 3))[1] == ROWS


def test_empty_lines_under_a_wide_header_are_not_expanded():
    header = ",".join(f"c{index}" for index in range(1000))
    with pytest.raises(TooLargeError):
        load(header + "\n" * 100_000 + header, limits=TIGHT)


class TestLargeFiles:
    """Large files turn fractions into numbers while they are parsed, which must change nothing."""

    NUMBERS = np.random.default_rng(0).normal(size=(100, 2))
    TEXT = "a,b,y\n" + "".join(f"{a},{b:.3f}0,{a:.1f}\n" for a, b in NUMBERS)

    @pytest.mark.parametrize(
        "tail", ["", "NA,nUll,1\n", ",,\n1,2,3", " 1 ,−2,3", "NA,NA,NA", "01,2,3"]
    )
    @pytest.mark.parametrize(
        "roles", [Roles("y"), Roles("y", "classification"), Roles("y", ignore=("b",))]
    )
    def test_the_result_is_the_same(self, monkeypatch, tail, roles):
        expected = load(self.TEXT + tail, roles)
        monkeypatch.setattr(delimited, "EARLY_NUMBERS_BYTES", 0)
        assert load(self.TEXT + tail, roles) == expected

    def test_appended_cells_keep_their_spelling(self, monkeypatch):
        schema, rows, _ = load(self.TEXT, Roles("y", ignore=("b",)))
        monkeypatch.setattr(delimited, "EARLY_NUMBERS_BYTES", 0)
        cells = read_file(self.TEXT.encode(), FileOptions(), ROOMY)
        assert cells.columns[1].origin == "typed"
        assert conform(cells, schema)[0].others["b"].to_pylist() == [row["b"] for row in rows]

    @pytest.mark.parametrize("cell", ["oops", "inf"])
    def test_a_late_bad_cell_is_named(self, monkeypatch, cell):
        monkeypatch.setattr(delimited, "EARLY_NUMBERS_BYTES", 0)
        with pytest.raises(InvalidInputError, match=f"{cell}'? at line 102"):
            load(f"{self.TEXT}{cell},1,1\n")


def test_a_missing_cell_in_a_file_of_one_column_keeps_its_row():
    [column] = read_file(b'x\n1\n\n2\n""\n\n', FileOptions(), ROOMY).columns
    assert column.values.to_pylist() == ["1", None, "2", None]


def test_a_header_that_was_taken_for_a_title_is_pointed_out():
    with pytest.raises(InvalidInputError, match="`skip` if the header is not line 2"):
        load("text,y\n" + "one, two, three,a\n" * 3)


def test_a_late_row_of_many_megabytes_is_named_as_the_cause():
    with pytest.raises(TooLargeError, match="4 MB"):
        load("x,y\n" + "a,b\n" * 1000 + "a" * 10**7 + ",b\n")
