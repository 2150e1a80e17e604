import pytest

from nearkin.core.ingest import Roles
from nearkin.errors import InvalidInputError
from tests.formats.samples import load


def column(cells, roles=None, **options):
    text = "v\ty\n" + "".join(f"{cell}\t{'ab'[i % 2]}\n" for i, cell in enumerate(cells))
    schema, rows, warnings = load(text, roles, **options)
    return schema.by_name["v"].type, [row["v"] for row in rows], warnings


@pytest.mark.parametrize(
    ("cells", "decimal", "numbers"),
    [
        (["1,250.75", "3"], None, [1250.75, 3]),
        (["$12.50", "-$1,250", "($3)"], None, [12.5, -1250, -3]),
        (["12%", "0.7 %", "NA"], None, [0.12, 0.007, None]),
        (["(30)", "5", "2.50-"], None, [-30, 5, -2.5]),
        (["1.086,23", "2,5 €"], ",", [1086.23, 2.5]),
        (["1,250", "950"], ".", [1250, 950]),
    ],
)
def test_amounts_are_numbers(cells, decimal, numbers):
    assert column(cells, decimal=decimal) == ("number", numbers, {})


def test_amounts_in_a_target_are_quantities():
    schema, rows, _ = load("x,y\n1,$10\n2,$20\n")
    assert (schema.task, [row["y"] for row in rows]) == ("regression", [10, 20])


@pytest.mark.parametrize("text", ["v;y\n1.200;a\n950;b\n12.500;a\n", 'v,y\n"1,200",a\n950,b\n'])
def test_a_mark_that_reads_both_ways_is_refused(text):
    with pytest.raises(InvalidInputError, match=r"line 2.*`decimal`"):
        load(text)
    assert {load(text, decimal=mark)[1][0]["v"] for mark in ".,"} == {1.2, 1200}


def test_a_word_among_numbers_needs_the_option():
    marker = "refused"
    cells = [marker, "1.5", "2.5"]
    with pytest.raises(InvalidInputError, match="`missing`"):
        column(cells)
    assert column(cells, Roles("y", missing=(marker,))) == ("number", [None, 1.5, 2.5], {})
    text = "x,y\n" + "".join(f"1.5,{cell}\n" for cell in cells)
    schema, rows, _ = load(text, Roles("y", missing=(marker,)))
    assert (schema.task, [row["y"] for row in rows]) == ("regression", [None, 1.5, 2.5])


def test_the_region_na_can_be_kept():
    cells = ["NA", "EU", ""]
    assert column(cells)[1] == ["NA", "EU", None]
    assert column(cells, Roles("y", missing=("NA",)))[1] == [None, "EU", None]
    assert column(cells, Roles("y", missing=())) == ("category", ["NA", "EU", None], {})


@pytest.mark.parametrize("cell", ["{1.5,2.5}", "[[1.5 2.5]]", "[np.float32(1.5), np.float32(2.5)]"])
def test_vectors_are_read_as_programs_print_them(cell):
    assert column([cell, cell]) == ("vector", [[1.5, 2.5]] * 2, {})


def test_forty_sentences_are_text_but_a_few_long_labels_are_not():
    assert column([f"this is sentence number {i}" for i in range(40)])[0] == "text"
    assert column([f"this is answer number {i % 4}" for i in range(40)])[0] == "category"


@pytest.mark.parametrize(
    ("name", "cells", "is_warned"),
    [
        ("id", [1000, 5000, 9000, 1010, 5010, 9010, 9010], True),
        ("Unnamed: 0", range(5), True),
        ("model", [f"car{i}" for i in range(32)], True),
        ("who", [f"C{i // 3}" for i in range(300)], True),
        ("who", [500 + i // 3 for i in range(300)], True),
        ("zone_id", [i % 4 for i in range(300)], False),
        ("age", [20 + i * i % 47 for i in range(300)], False),
    ],
)
def test_identifiers_get_a_warning(name, cells, is_warned):
    warnings = load(f"{name},y\n" + "".join(f"{cell},a\n" for cell in cells))[2]
    assert ("`ignore`" in warnings.get("id_like", "")) == is_warned


@pytest.mark.parametrize("cells", [["€1.200", "€950"], ["1.200 EUR", "950 EUR"]])
def test_a_point_in_euros_needs_the_decimal_mark(cells):
    with pytest.raises(InvalidInputError, match=r"line 2.*`decimal`"):
        column(cells)
    assert column(cells, decimal=",")[1] == [1200, 950]


def test_a_marker_may_have_a_decimal_comma():
    assert column(["-9,90", "4"], Roles("y", missing=("-9,9",)), decimal=",")[1] == [None, 4]


@pytest.mark.parametrize("name", ["salary", "Sale Price", "income_per_customer", "heat_index"])
def test_a_quantity_is_no_identifier(name):
    rows = "".join(f"{30_000 + 997 * i},{'ab'[i % 2]}\n" for i in range(40))
    assert load(f"{name},y\n{rows}")[2] == {}
    assert "id_like" in load(f"sales_id,y\n{rows}")[2]
