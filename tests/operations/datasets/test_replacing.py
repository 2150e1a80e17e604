"""An upload that replaces a dataset keeps the types and classes of the columns that it had."""

import pytest


def put(client, content, **options):
    return client.put("/datasets/d", params={"target": "y"} | options, content=content).json()


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        ("category", ["1", "2"]),
        ("category", ["1.5", "-"]),
        ("category", ["$1", "€2"]),
        ("category", ["Jan-21", "Feb-21"]),
        ("number", ["", ""]),
        ("ignore", ["1.5", "2.5"]),
    ],
)
def test_a_column_keeps_its_type(client, kind, cells):
    put(client, "x,z,y\n1,1,a\n2,2,b\n", **{kind: "x"})
    reply = put(client, "x,z,y\n{},1,a\n{},2,b\n".format(*cells))
    assert reply["columns"][0]["type"] == kind


def test_cells_of_another_kind_or_an_option_change_the_type(client):
    assert put(client, "x,y\n1,a\n2,b\n")["columns"][0]["type"] == "number"
    assert put(client, "x,y\nred,a\nblue,b\n")["columns"][0]["type"] == "category"
    assert "`number`" in put(client, "x,y\n1,a\n2,b\n")["warnings"][0]["message"]
    assert put(client, "x,y\n1.5,a\n2,b\n")["columns"][0]["type"] == "number"
    assert put(client, "x,y\n1,a\n2,b\n", category="x")["columns"][0]["type"] == "category"


@pytest.mark.parametrize(
    ("before", "options", "after", "classes"),
    [
        ([1.5, 2], {}, [1, 2], None),
        ([1, 2], {}, range(30), list(range(30))),
        ([1, 2], {}, [1.5, 2], None),
        (["a", "1"], {}, [1, 2], ["1", "2"]),
        (["Yes", "NA"], {"missing": ""}, ["Yes", "NA"], ["NA", "Yes"]),
        (["Leeds", "York"], {}, ["LEEDS", "LEEDS", "Leeds"], ["Leeds"]),
    ],
)
def test_the_target_keeps_its_task_and_classes(client, before, options, after, classes):
    put(client, "x,y\n" + "".join(f"0.5,{label}\n" for label in before), **options)
    assert put(client, "x,y\n" + "".join(f"0.5,{label}\n" for label in after))["classes"] == classes


def test_a_header_that_looks_like_data_is_confirmed_once(client):
    assert put(client, "7,3,y\n1,2,a\n")["options"] == ["header"]
    assert put(client, "7,3,y\n1,2,a\n", header=True)["n_rows"] == 1
    assert put(client, "7,3,y\n1,2,a\n3,4,b\n")["n_rows"] == 2
